"""How well a low energy predicts a right answer, among chains of the same puzzle.

python benchmarks/energy_vs_truth.py FILE [--checkpoint general] [--steps 256] [--chains 16]
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

from enso.cli.benchmark import read_set
from enso.methods.factor.model import FactorModel
from enso.methods.factor.sampler import run_factor_chains
from enso.methods.general.engine import GeneralEngine
from enso.runs.trained import Trained, load_trained
from enso.tasks.grid import SUDOKU, Puzzle
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.rules import CLASSIC, Grids


def factor_chains(trained: Trained, puzzles: Grids, steps: int, chains: int) -> tuple[Grids, np.ndarray]:
    settings, evidence = (
        replace(trained.sampler, steps=steps, chains=chains),
        trained.model.observe(torch.tensor(puzzles).long()),
    )
    ended = run_factor_chains(trained.model, evidence, settings, 0, first_wins=False)
    return ended.grids, ended.energies


def general_chains(trained: Trained, puzzles: Grids, steps: int, chains: int) -> tuple[Grids, np.ndarray]:
    """Each chain's last state. It stops by its energy, and no rule is checked."""
    settings = replace(trained.sampler, steps=steps, stop="energy")
    engine, boards = (
        GeneralEngine(trained.model.plain_weights(), settings, SUDOKU),
        [Puzzle.of(one, CLASSIC) for one in puzzles],
    )
    grids, energies = np.zeros((len(boards), chains, CLASSIC.cells), np.uint8), np.zeros((len(boards), chains))
    for place, chain in np.ndindex(energies.shape):
        *_, last = engine.trace(boards[place].problem(), settings, place * chains + chain, 1, False)
        grids[place, chain], energies[place, chain] = boards[place].answer(last.is_chosen), last.energy
    return grids, energies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("puzzles", metavar="FILE[:rows=A-B]")
    parser.add_argument("--checkpoint", default="general", help="or shipped, for the factor model")
    parser.add_argument("--steps", type=int, default=256)
    parser.add_argument("--chains", type=int, default=16)
    options = parser.parse_args()
    puzzles, trained = (
        np.stack([record.instance.clues for _, record in read_set(options.puzzles)]),
        load_trained(options.checkpoint),
    )
    run = factor_chains if isinstance(trained.model, FactorModel) else general_chains
    grids, energies = run(trained, puzzles, options.steps, options.chains)
    wrong_cells = (grids != np.stack([solve_exactly(puzzle, CLASSIC).grid for puzzle in puzzles])[:, None]).sum(-1)
    first, second = wrong_cells[:, :, None], wrong_cells[:, None]
    is_lower = energies[:, :, None] < energies[:, None]
    print(f"{len(puzzles)} puzzles, {options.chains} chains of {options.steps} steps. A tie counts as a miss.")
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
