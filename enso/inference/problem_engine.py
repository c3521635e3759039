"""What runs the general model behind `enso.load("general")`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from enso.problems.problem import Flags, Problem
from enso.problems.reduction import reduce_problem
from enso.solvers.fused.graph import Floats
from enso.solvers.fused.landscape import Landscape
from enso.solvers.fused.search import Found, Search, SearchSettings
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.race import Attempt, Deadline
from enso.solvers.trace import Moment, thinning_steps
from enso.system.machine import usable_cores
from enso.tasks.grid import GridTask, Puzzle
from enso.tasks.sudoku.rules import Grids
from enso.tasks.sudoku_boards import SUDOKU

DEFAULT_SECONDS = 10.0
NO_STEP_LIMIT = 2**61
_RULED_OUT = -1e4


@dataclass(frozen=True)
class Snapshot:
    """One moment of a chain on any problem. N counts the whole problem's candidates, and M the open ones."""

    step: int
    energy: float
    is_chosen: Flags  # [N]
    broken_groups: int
    logits: Floats  # [N]
    shares: Floats  # [N], of the energy
    latents: Floats | None = None  # [M, D]
    gradient: Floats | None = None  # [M, D]


class ProblemEngine:
    def __init__(self, weights: FusedWeights, settings: SearchSettings, task: GridTask = SUDOKU) -> None:
        """`task` is only how `attempt` and `trace` read their grids."""
        self.weights, self.task = weights, task
        self.settings = replace(settings, steps=NO_STEP_LIMIT, chains=usable_cores())

    def warm_up(self) -> None:
        """Compiles the kernel, if it must, so that no budget pays for that."""
        Search(self.weights, replace(self.settings, steps=1, chains=1)).run(reduce_problem(Problem([[0, 1]])), [0])

    def search(self, problem: Problem, settings: SearchSettings, seed: list[int], seconds: float | None) -> Found:
        """A chain on each core. With neither a step budget nor `seconds`, it takes `DEFAULT_SECONDS`."""
        self.warm_up()
        deadline = Deadline(seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT else None))
        return Search(self.weights, settings).run(reduce_problem(problem), seed, True, deadline)

    def watch(
        self, problem: Problem, settings: SearchSettings, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Snapshot]:
        reduced = reduce_problem(problem)
        (chain,), is_own = Search(self.weights, settings).chains(reduced, 1, [seed, 0]), reduced.origin >= 0
        landscape = Landscape(self.weights, chain.graph, self.weights.blank_context)
        for step in itertools.chain([0], thinning_steps(settings.steps, detail)):
            chain.advance(step - chain.steps, settings.check_every)
            is_chosen, of_open = reduced.expand(chain.choices), landscape.shares(chain.latents)
            logits, shares = (
                np.where(reduced.is_clue, 0, _RULED_OUT).astype(np.float32),
                np.zeros(len(is_chosen), np.float32),
            )
            logits[reduced.origin[is_own]], shares[reduced.origin[is_own]] = chain.scores[is_own], of_open[is_own]
            inner = (chain.latents.copy(), landscape.gradient(chain.latents)) if internals else (None, None)
            broken = int(problem.broken_groups(is_chosen).sum())
            yield Snapshot(chain.steps, float(of_open.sum()), is_chosen, broken, logits, shares, *inner)
            if chain.is_clash_free:
                return

    def attempt(
        self, puzzles: Sequence[Grids], settings: SearchSettings, seed: int, seconds: float | None = None
    ) -> Iterator[Attempt]:
        for index, clues in enumerate(puzzles):
            puzzle = Puzzle.of(clues, self.task.rules)
            found = self.search(puzzle.problem(), settings, [seed, index], seconds)
            yield Attempt(np.array(puzzle.answer(found.is_chosen), np.uint8), found.steps)

    def trace(
        self, puzzle: Grids, settings: SearchSettings, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        for now in self.watch(Puzzle.of(puzzle, self.task.rules).problem(), settings, seed, detail, internals):
            logits, shares = (part.reshape(len(puzzle), -1) for part in (now.logits, now.shares))
            yield Moment(now.step, logits, now.energy, {}, now.latents, now.gradient, shares.sum(1))
