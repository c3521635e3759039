"""One Langevin step of one chain on one core: the fused kernel against compiled torch.

python benchmarks/fused_step.py FILE
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from enso.cli.benchmark import read_set
from enso.methods.factor.dynamics import langevin_step, rms_normalise
from enso.methods.factor.engine import Board, FusedSolver
from enso.methods.factor.model import FactorModel
from enso.methods.factor.sampler import fuse
from enso.runs.trained import load_trained
from enso.tasks.sudoku.rules import CLASSIC

BOARDS, STEPS, ROUNDS = 16, 64, 7


def torch_steps(model: FactorModel, puzzles: torch.Tensor, prune: bool) -> Callable[[], object]:
    """All boards in one batch, which is torch's best case. The grids are not even checked."""
    evidence = model.observe(puzzles)
    scene = model.scene(evidence if prune else evidence._replace(is_open=torch.ones_like(evidence.is_open)))
    weights, kick = model.energy.step_weights(), model.kick * model.kick_direction()
    step = torch.compile(langevin_step, dynamic=False)

    def run() -> None:
        z = rms_normalise(torch.randn(len(scene.context), model.latent))
        for _ in range(STEPS):
            z = step(
                weights,
                z,
                scene.context,
                scene.graph,
                model.noise * torch.randn_like(z) + kick * torch.randn(len(z), 1),
            )

    return run


def fused_steps(solver: FusedSolver, boards: list[Board]) -> None:
    for board in boards:
        (chain,) = solver.chains(board, 1, [0])
        while chain.steps < STEPS:
            chain.advance(STEPS - chain.steps, solver.check_every)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("puzzles", metavar="FILE[:rows=A-B]")
    puzzles = np.stack([record.instance.clues for _, record in read_set(parser.parse_args().puzzles)[:BOARDS]])
    torch.set_num_threads(1)
    shipped = load_trained("shipped")
    model, batch = shipped.model, torch.tensor(puzzles).long()
    assert isinstance(model, FactorModel)
    solver = FusedSolver(fuse(model), shipped.sampler)
    boards = [Board.from_puzzle(solver.weights, puzzle, CLASSIC) for puzzle in puzzles]
    runs = {
        "compiled torch, all 729 candidates": torch_steps(model, batch, prune=False),
        "compiled torch, open candidates": torch_steps(model, batch, prune=True),
        "fused, open candidates": partial(fused_steps, solver, boards),
    }
    seconds = np.zeros((ROUNDS + 1, len(runs)))
    for round_, (place, run) in ((round_, entry) for round_ in range(ROUNDS + 1) for entry in enumerate(runs.values())):
        start = time.perf_counter()
        run()
        seconds[round_, place] = time.perf_counter() - start
    micros = 1e6 * np.median(seconds[1:], 0) / (STEPS * len(puzzles))
    print(f"{np.mean([len(board.candidates) for board in boards]):.0f} open candidates on average")
    for name, taken in zip(runs, micros, strict=True):
        print(f"{name}: {taken:.1f} us a step, {taken / micros[-1]:.1f} times the fused step")


if __name__ == "__main__":
    main()
