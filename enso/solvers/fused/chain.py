"""One board's open candidates, and a chain that runs on them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from enso.solvers.fused.kernel import NOISE_TABLE, ROWS, Coefficients, Floats, Graph, advance, aligned_zeros
from enso.solvers.fused.weights import KNEE, FusedWeights
from enso.tasks.sudoku.rules import CLASSIC, Grids

_RULED_OUT = -1e4


@cache
def _normals(latent: int) -> Floats:
    draws = np.random.default_rng(0).standard_normal(NOISE_TABLE + latent)
    table = draws[:NOISE_TABLE]
    return ((draws - table.mean()) / table.std()).astype(np.float32)  # a biased table would act as a pull


def _activation(x: Floats) -> Floats:
    t = (x / KNEE).clip(-1, 1)
    return np.asarray(x * (0.5 + t * (0.75 - 0.25 * t * t)))


def open_candidates(puzzle: Grids) -> NDArray[np.bool_]:  # [C] -> [C, V]
    """Candidates of blank cells whose digit no peer holds as a clue. Nothing is propagated."""
    seen = np.zeros((CLASSIC.cells, CLASSIC.digits + 1), bool)
    seen[np.arange(CLASSIC.cells)[:, None], puzzle[CLASSIC.peers]] = True
    return ~seen[:, 1:] & (puzzle == 0)[:, None]


@dataclass(frozen=True)
class Board:
    clues: Grids  # [C]
    candidates: NDArray[np.int64]  # [N]
    context: Floats  # [N, H] or [H]
    graph: Graph

    @classmethod
    def build(cls, weights: FusedWeights, clues: Grids, is_open: NDArray[np.bool_], context: Floats) -> "Board":
        """`context` is [N, H], or [H] if it is the same for every open candidate."""
        candidates = np.flatnonzero(is_open)
        unpacked = CLASSIC.constraints_of_candidate[candidates]
        sets = np.arange(unpacked.shape[1])
        used = np.zeros((CLASSIC.cells, len(sets)), np.int32)
        used[unpacked, sets] = 1
        place = used.cumsum(0)
        per_set = -(-int(place.max()) // ROWS) * ROWS
        rows = -(-len(candidates) // ROWS) * ROWS
        constraints = np.full((rows, len(sets)), len(sets) * per_set, np.int32)
        constraints[: len(candidates)] = place[unpacked, sets] - 1 + sets * per_set
        padded_context = np.zeros((rows, len(weights.own)), np.float32)
        padded_context[: len(candidates)] = context
        first_of_cell = np.unique(np.append(0, is_open.sum(1).cumsum())).astype(np.int32)
        return cls(
            clues,
            candidates,
            context,
            Graph(weights.scaled_context(padded_context), constraints, first_of_cell, per_set),
        )

    @classmethod
    def from_puzzle(cls, weights: FusedWeights, puzzle: Grids) -> "Board":
        return cls.build(weights, puzzle, open_candidates(puzzle), weights.blank_context)

    def energy(self, weights: FusedWeights, latents: Floats) -> float:  # [N, D]
        """For pictures. The kernel needs only the gradient."""
        hidden = _activation(latents @ weights.lift + self.context)
        constraints = self.graph.constraints[: len(latents)]
        is_member = np.zeros((len(weights.factor_in) * self.graph.per_set, len(latents)), np.float32)
        is_member[constraints, np.arange(len(latents))[:, None]] = 1
        sums = (is_member @ hidden).reshape(len(weights.factor_in), self.graph.per_set, len(weights.own))
        factors = _activation(sums @ weights.factor_in + weights.factor_bias[:, None]) * weights.factor_out[:, None]
        return float((hidden @ weights.own).sum() + factors.sum(-1).ravel()[is_member.any(1)].sum())


class Chain:
    def __init__(self, coefficients: Coefficients, board: Board, seed: list[int]) -> None:
        self.coefficients, self.board = coefficients, board
        random = np.random.default_rng(seed)
        self._width = int(coefficients.latent_width)
        self._padded = aligned_zeros(len(board.graph.context), len(coefficients.readout))
        start = random.standard_normal(self.latents.shape, np.float32)
        self.latents[:] = start / np.sqrt(np.square(start).mean(1, keepdims=True))
        self._random_state = random.integers(2**63, size=1, dtype=np.uint64)
        self._choices = board.graph.first_of_cell[:-1].copy()
        self._memory = np.zeros((coefficients.feedback.shape[1] + 1, len(self._padded)), np.float32)
        self.steps = 0
        self.is_clash_free = False

    def advance(self, steps: int, check_every: int) -> None:
        """Stops early at a check that finds no clash."""
        normals = _normals(len(self.coefficients.readout))
        ran, self.is_clash_free = advance(
            self.coefficients,
            self.board.graph,
            self._padded,
            self._choices,
            self._memory,
            normals,
            self._random_state,
            self.steps,
            steps,
            check_every,
        )
        self.steps += ran

    @property
    def latents(self) -> Floats:  # [N, D], a view
        return self._padded[: len(self.board.candidates), : self._width]

    @property
    def grid(self) -> Grids:  # [C]
        grid = self.board.clues.copy()
        cells, digits = np.divmod(self.board.candidates[self._choices], CLASSIC.digits)
        grid[cells] = digits + 1
        return grid

    @property
    def logits(self) -> Floats:  # [C, V]
        logits = np.full((CLASSIC.cells, CLASSIC.digits), _RULED_OUT, np.float32)
        logits.ravel()[self.board.candidates] = self.latents @ self.coefficients.readout[: self._width]
        given = np.flatnonzero(self.board.clues)
        logits[given] = _RULED_OUT
        logits[given, self.board.clues[given] - 1] = 0
        return logits
