"""One board's open candidates, and a chain that runs on them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from enso.errors import CheckpointError
from enso.solvers.fused.graph import Floats, Graph, in_rows
from enso.solvers.fused.kernel import NOISE_TABLE, Coefficients, advance, aligned_zeros
from enso.solvers.fused.weights import FusedWeights
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules

_RULED_OUT = -1e4


@cache
def normal_table(latent: int) -> Floats:
    draws = np.random.default_rng(0).standard_normal(NOISE_TABLE + latent)
    table = draws[:NOISE_TABLE]
    return ((draws - table.mean()) / table.std()).astype(np.float32)  # a biased table would act as a pull


def open_candidates(puzzle: Grids, rules: Rules = CLASSIC) -> NDArray[np.bool_]:  # [C] -> [C, V]
    """Candidates of blank cells whose digit no peer holds as a clue. Nothing is propagated."""
    seen = np.zeros((rules.cells, rules.digits + 1), bool)
    seen[np.arange(rules.cells)[:, None], puzzle[rules.peers]] = True
    return ~seen[:, 1:] & (puzzle == 0)[:, None]


@dataclass(frozen=True)
class Board:
    clues: Grids  # [C]
    candidates: NDArray[np.int64]  # [N]
    context: Floats  # [N, H] or [H]
    graph: Graph
    rules: Rules = CLASSIC

    @classmethod
    def build(
        cls, weights: FusedWeights, clues: Grids, is_open: NDArray[np.bool_], context: Floats, rules: Rules = CLASSIC
    ) -> "Board":
        """`context` is [N, H], or [H] if it is the same for every open candidate."""
        candidates = np.flatnonzero(is_open)
        unpacked = rules.constraints_of_candidate[candidates]
        sets = np.arange(unpacked.shape[1])
        used = np.zeros((rules.cells, len(sets)), np.int32)
        used[unpacked, sets] = 1
        place = used.cumsum(0)
        per_set = in_rows(int(place.max()))
        rows = in_rows(len(candidates))
        constraints = np.full((rows, len(sets)), len(sets) * per_set, np.int32)
        constraints[: len(candidates)] = place[unpacked, sets] - 1 + sets * per_set
        padded_context = np.zeros((rows, len(weights.own)), np.float32)
        padded_context[: len(candidates)] = context
        first_of_cell = np.unique(np.append(0, is_open.sum(1).cumsum())).astype(np.int32)
        graph = Graph(weights.scaled_context(padded_context), constraints, first_of_cell, per_set)
        return cls(clues, candidates, context, graph, rules)

    @classmethod
    def from_puzzle(cls, weights: FusedWeights, puzzle: Grids, rules: Rules = CLASSIC) -> "Board":
        return cls.build(weights, puzzle, open_candidates(puzzle, rules), weights.blank_context, rules)


class Chain:
    def __init__(self, coefficients: Coefficients, board: Board, seed: list[int]) -> None:
        graph, candidates = board.graph, len(board.candidates)
        if graph.constraints.shape[1] != len(coefficients.factor_in):  # the kernel checks no bounds
            raise CheckpointError("The weights have other sets of constraints than this board.")
        self.coefficients, self.board = coefficients, board
        random = np.random.default_rng(seed)
        self._width = int(coefficients.latent_width)
        self._padded = aligned_zeros(len(graph.context), len(coefficients.readout))
        self.latents: Floats = self._padded[:candidates, : self._width]  # [N, D], a view
        start = random.standard_normal(self.latents.shape, np.float32)
        self.latents[:] = start / np.sqrt(np.square(start).mean(1, keepdims=True))
        self._random_state = random.integers(2**63, size=1, dtype=np.uint64)
        self._choices = graph.first_of_cell[:-1].copy()
        self._memory = np.zeros((coefficients.feedback.shape[1] + 1, len(self._padded)), np.float32)
        self.steps = 0
        self.is_clash_free = False

    def advance(self, steps: int, check_every: int) -> None:
        """Stops early at a check that finds no clash."""
        normals = normal_table(len(self.coefficients.readout))
        state = self._padded, self._choices, self._memory, normals, self._random_state, self.steps
        ran, self.is_clash_free = advance(self.coefficients, self.board.graph, *state, steps, check_every)
        self.steps += ran

    @property
    def scores(self) -> Floats:  # [N], the candidates' logits
        return np.asarray(self.latents @ self.coefficients.readout[: self._width])

    @property
    def grid(self) -> Grids:  # [C]
        grid = self.board.clues.copy()
        cells, digits = np.divmod(self.board.candidates[self._choices], self.board.rules.digits)
        grid[cells] = digits + 1
        return grid

    @property
    def logits(self) -> Floats:  # [C, V]
        logits = np.full((self.board.rules.cells, self.board.rules.digits), _RULED_OUT, np.float32)
        logits.ravel()[self.board.candidates] = self.scores
        given = np.flatnonzero(self.board.clues)
        logits[given] = _RULED_OUT
        logits[given, self.board.clues[given] - 1] = 0
        return logits
