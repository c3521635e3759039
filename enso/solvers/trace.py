"""One chain, watched step by step."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enso.solvers.fused.chain import Board
from enso.solvers.fused.landscape import Landscape
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.settings import Floats
from enso.tasks.base import Instance
from enso.tasks.sudoku.rules import Grids


@dataclass(frozen=True)
class Moment:
    """On a `Problem`, its candidates stand in place of [C, V]."""

    step: int
    logits: Floats  # [C, V]
    energy: float
    terms: dict[str, float] = field(default_factory=dict)  # unweighted, where the energy is a sum of named ones
    latents: Floats | None = None  # the JEPA's [D], a row for each cell, or a row for each of `candidates`
    gradient: Floats | None = None  # of the energy, at those latents
    cell_energies: Floats | None = None  # [C], where the energy is a sum over the board
    group_energies: Floats | None = None  # [F], where a group's energy is 0 once it is right
    candidates: NDArray[np.integer] | None = None  # [N]: cell * V + symbol - 1, or a problem's own numbers, or -1
    is_chosen: Any = None  # of a problem: each candidate's flag
    broken_groups: int | None = None
    shares: Any = None  # of a problem: each candidate's share of the energy

    @property
    def latent_cells(self) -> NDArray[np.integer] | None:  # [N], from 0
        """The cell of each row of `latents`. None where one latent stands for the whole."""
        if self.candidates is not None:
            return self.candidates // self.logits.shape[-1] if self.logits.ndim > 1 else None
        return np.arange(len(self.latents)) if self.latents is not None and self.latents.ndim > 1 else None

    @property
    def latent_symbols(self) -> NDArray[np.integer] | None:  # [N], from 1
        return None if self.candidates is None or self.logits.ndim == 1 else self.candidates % self.logits.shape[1] + 1

    def by_place(self, places: NDArray[np.int64] | None) -> Floats | None:
        """The energy at each place of a picture, given its `place_of_candidate`."""
        if places is None or self.shares is None:
            return self.cell_energies
        return np.bincount(places, self.shares[: len(places)]).astype(np.float32)

    @property
    def grid(self) -> Grids:  # [C]
        return np.asarray(self.logits.argmax(-1) + 1, np.min_scalar_type(self.logits.shape[-1]))

    def _answer_to(self, instance: Instance) -> Any:
        return self.grid.tolist() if self.logits.ndim > 1 else instance.answer(self.is_chosen)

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
        yield Moment(
            chain.steps, chain.logits, float(shares.sum()), {}, latents, gradient, by_cell, None, board.candidates
        )
        if chain.is_clash_free:
            return
