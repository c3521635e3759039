"""One chain, watched step by step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from enso.solvers.fused.chain import Board
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.settings import Floats
from enso.tasks.sudoku.rules import Grids


@dataclass(frozen=True)
class Moment:
    step: int
    logits: Floats  # [C, V]
    energy: float

    @property
    def grid(self) -> Grids:  # [C]
        return np.asarray(self.logits.argmax(-1) + 1, np.uint8)

    @property
    def beliefs(self) -> Floats:  # [C, V]
        weights = np.exp(self.logits - self.logits.max(-1, keepdims=True))
        return np.asarray(weights / weights.sum(-1, keepdims=True))


def thinning_steps(budget: int, detail: int) -> Iterator[int]:
    """Every step up to twice `detail`, and then ever wider gaps."""
    step = 0
    while step < budget:
        step = min(budget, step + max(1, step // detail))
        yield step


def trace_fused(solver: FusedSolver, board: Board, seed: int, steps: Iterable[int]) -> Iterator[Moment]:
    """The start, then each of `steps`, until the grid has no clash."""
    (chain,) = solver.chains(board, 1, [seed, 0])
    yield Moment(0, chain.logits, board.energy(solver.weights, chain.latents))
    for step in steps:
        chain.advance(step - chain.steps, solver.check_every)
        yield Moment(chain.steps, chain.logits, board.energy(solver.weights, chain.latents))
        if chain.is_clash_free:
            return
