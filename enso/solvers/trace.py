"""One chain, watched step by step."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from enso.solvers.fused.chain import Board
from enso.solvers.fused.landscape import Landscape
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.settings import Floats
from enso.tasks.sudoku.rules import Grids


@dataclass(frozen=True)
class Moment:
    step: int
    logits: Floats  # [C, V]
    energy: float
    terms: dict[str, float] = field(default_factory=dict)  # unweighted, where the energy is a sum of named ones
    latents: Floats | None = None  # the JEPA's [D], or a factor model's [N, D]
    gradient: Floats | None = None  # of the energy, at those latents
    cell_energies: Floats | None = None  # [C], where the energy is a sum over the board
    group_energies: Floats | None = None  # [F], where a group's energy is 0 once it is right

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


def trace_fused(
    solver: FusedSolver, board: Board, seed: int, steps: Iterable[int], internals: bool = False
) -> Iterator[Moment]:
    """The start, then each of `steps`, until no two cells clash."""
    (chain,), cells = solver.chains(board, 1, [seed, 0]), board.candidates // board.rules.digits
    landscape = Landscape(solver.weights, board.graph, board.context)
    for step in itertools.chain([0], steps):
        if step:
            chain.advance(step - chain.steps, solver.check_every)
        shares = landscape.shares(chain.latents)
        by_cell = np.bincount(cells, shares, board.rules.cells).astype(np.float32)
        latents, gradient = (chain.latents.copy(), landscape.gradient(chain.latents)) if internals else (None, None)
        yield Moment(chain.steps, chain.logits, float(shares.sum()), {}, latents, gradient, by_cell)
        if chain.is_clash_free:
            return
