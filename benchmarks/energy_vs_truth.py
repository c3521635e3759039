"""How well a low energy predicts a right answer, among chains of the same puzzle.

python benchmarks/energy_vs_truth.py FILE [--steps 256] [--chains 16]
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

from enso.cli.benchmark import read_set
from enso.inference.trained import load_trained
from enso.models.factor import FactorModel
from enso.solvers.factor_langevin import run_factor_chains
from enso.tasks.sudoku.exact import solve_exactly


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("puzzles", metavar="FILE[:rows=A-B]")
    parser.add_argument("--checkpoint", default="shipped")
    parser.add_argument("--steps", type=int, default=256)
    parser.add_argument("--chains", type=int, default=16)
    options = parser.parse_args()
    puzzles, trained = np.stack(read_set(options.puzzles)), load_trained(options.checkpoint)
    assert isinstance(trained.model, FactorModel)
    settings = replace(trained.solver, steps=options.steps, chains=options.chains)
    chains = run_factor_chains(
        trained.model, trained.model.observe(torch.tensor(puzzles).long()), settings, 0, first_wins=False
    )
    wrong_cells = (chains.grids != np.stack([solve_exactly(puzzle).grid for puzzle in puzzles])[:, None]).sum(-1)
    first, second = wrong_cells[:, :, None], wrong_cells[:, None]
    is_lower = chains.energies[:, :, None] < chains.energies[:, None]
    print(f"{len(puzzles)} puzzles, {options.chains} chains of {options.steps} steps. Chance is 0.5.")
    for name, pairs in (
        ("a right grid and a wrong one", (first == 0) & (second > 0)),
        ("two wrong grids", (first > 0) & (first < second)),
    ):
        print(
            f"Of {name}, the better has the lower energy in {is_lower[pairs].mean():.3f} of {pairs.sum():,} pairs,",
            end=" ",
        )
        print(f"from {pairs.any((1, 2)).sum()} puzzles")


if __name__ == "__main__":
    main()
