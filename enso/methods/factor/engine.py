"""Runs the kernel's chains on all cores. This is what `enso solve` uses for a factor model."""

import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from enso.engine import DEFAULT_STEPS, ENGINES, Engine, Request
from enso.errors import CheckpointError
from enso.methods.factor.kernel import Coefficients, Graph, advance, in_rows
from enso.methods.factor.weights import FactorSettings, FusedWeights, Landscape
from enso.samplers.answers import RULED_OUT, Floats, Moment, thinning_steps
from enso.samplers.race import Attempt, Deadline, race, share_out
from enso.samplers.simd import aligned_zeros, normal_table
from enso.system.machine import usable_cores
from enso.tasks.sudoku.rules import Grids, Rules
from enso.tasks.table import TableTask

_STRIDE = 32  # checks between two looks at the other chains: a millisecond or two


def _open_candidates(puzzle: Grids, rules: Rules) -> NDArray[np.bool_]:  # [C] -> [C, V]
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
    rules: Rules

    @classmethod
    def build(
        cls, weights: FusedWeights, clues: Grids, is_open: NDArray[np.bool_], context: Floats, rules: Rules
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
    def from_puzzle(cls, weights: FusedWeights, puzzle: Grids, rules: Rules) -> "Board":
        return cls.build(weights, puzzle, _open_candidates(puzzle, rules), weights.blank_context, rules)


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
        self.is_done = False

    def advance(self, steps: int, check_every: int) -> None:
        """Stops early at a check that finds no clash."""
        normals = normal_table(len(self.coefficients.readout))
        state = self._padded, self._choices, self._memory, normals, self._random_state, self.steps
        ran, self.is_done = advance(self.coefficients, self.board.graph, *state, steps, check_every)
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
        logits = np.full((self.board.rules.cells, self.board.rules.digits), RULED_OUT, np.float32)
        logits.ravel()[self.board.candidates] = self.scores
        given = np.flatnonzero(self.board.clues)
        logits[given] = RULED_OUT
        logits[given, self.board.clues[given] - 1] = 0
        return logits


class FusedSolver:
    def __init__(self, weights: FusedWeights, settings: FactorSettings, threads: int | None = None) -> None:
        self.weights, self.check_every = weights, settings.check_every
        self.threads = threads or usable_cores()
        self._coefficients = weights.coefficients(settings)

    def chains(self, board: Board, count: int, seed: list[int]) -> list[Chain]:
        return [Chain(self._coefficients, board, [*seed, index]) for index in range(count)]

    def race(self, chains: list[Chain], steps: int, cancelled: threading.Event, pool: Executor | None = None) -> Chain:
        return race(chains, steps, self.check_every, _STRIDE, pool, cancelled)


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
        if chain.is_done:
            return


@ENGINES.register("factor")
class FactorEngine(Engine):
    weights_type, settings_type = FusedWeights, FactorSettings

    def __init__(self, weights: FusedWeights, settings: FactorSettings, task: TableTask) -> None:
        if not task.rules:
            raise ValueError("they do not fit their task")
        super().__init__(weights, replace(settings, steps=DEFAULT_STEPS, chains=1), task)

    def attempts(self, rows: Sequence[Grids], request: Request) -> Iterator[Attempt]:
        """One puzzle gets a chain on each core. Many get one chain each, and share the cores."""
        settings, is_alone = request.settings, len(rows) == 1
        solver = FusedSolver(self.weights, settings)

        def run(index: int, cancelled: threading.Event) -> Attempt:
            board = Board.from_puzzle(self.weights, rows[index], self.task.rules)
            chains = solver.chains(board, solver.threads if is_alone else settings.chains, [request.seed, index])
            if request.seconds:
                solver.chains(board, 1, [0])[0].advance(1, 1)  # compiling is not on the clock
            with ThreadPoolExecutor(max(1, len(chains) - 1)) if is_alone else nullcontext() as pool:
                winner = solver.race(chains, settings.steps, Deadline(request.seconds, cancelled), pool)
            return Attempt(winner.grid, winner.steps)

        return iter([run(0, threading.Event())]) if is_alone else share_out(run, range(len(rows)), solver.threads)

    def trace(
        self, question: Grids, settings: FactorSettings, seed: int, detail: int, internals: bool
    ) -> Iterator[Moment]:
        board = Board.from_puzzle(self.weights, question, self.task.rules)
        steps = thinning_steps(settings.steps, detail)
        return trace_fused(FusedSolver(self.weights, settings), board, seed, steps, internals)
