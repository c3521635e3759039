"""What runs the general model behind `enso.load("general")`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from enso.models.message_weights import COUNTS, UNIT, UNITS, MessageWeights
from enso.problems.layout import lay_out
from enso.problems.problem import Flags, Problem
from enso.problems.reduction import reduce_problem
from enso.solvers.messages.kernel import CHAINS
from enso.solvers.messages.search import Found, Search, SearchSettings, Swarm
from enso.solvers.race import Attempt, Deadline
from enso.solvers.settings import Floats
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
    is_chosen: Flags  # [N]
    broken_groups: int
    logits: Floats  # [N]
    group_energies: Floats  # [F]
    shares: Floats  # [N]: a group's energy falls to its chosen members or, with none, to its open ones
    latents: Floats | None = None  # [M, 1], the beliefs

    @property
    def energy(self) -> float:
        return float(self.group_energies.sum())

    def by_place(self, places: NDArray[np.int64] | None) -> Floats | None:
        """The energy at each place of a picture, given its `place_of_candidate`."""
        return None if places is None else np.bincount(places, self.shares[: len(places)]).astype(np.float32)


def _shares(problem: Problem, energies: Floats, is_chosen: Flags, is_open: Flags) -> Floats:  # [F], [N], [N] -> [N]
    groups, members = problem.group_of_member, problem.members
    bears = np.where(problem.counts(is_chosen)[groups], is_chosen[members], is_open[members])
    each = energies / np.bincount(groups, bears, len(energies)).clip(1)
    return np.bincount(members, bears * each[groups], len(is_chosen)).astype(np.float32)


@cache
def _compile_for(units: int) -> None:
    blank = MessageWeights(np.zeros((3, UNITS + UNIT * units), np.float32), np.zeros((3, COUNTS), np.float32))
    Search(blank, SearchSettings(steps=1)).run(reduce_problem(Problem([[0, 1]])), [0])


class ProblemEngine:
    def __init__(self, weights: MessageWeights, settings: SearchSettings, task: GridTask = SUDOKU) -> None:
        """`task` is only how `attempt` and `trace` read their grids."""
        self.weights, self.task = weights, task
        self.settings = replace(settings, steps=NO_STEP_LIMIT, chains=CHAINS * usable_cores())

    def search(self, problem: Problem, settings: SearchSettings, seed: list[int], seconds: float | None) -> Found:
        """A swarm on each core. With neither a step budget nor `seconds`, it takes `DEFAULT_SECONDS`."""
        _compile_for(self.weights.units)  # so that no budget pays for that
        deadline = Deadline(seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT else None))
        return Search(self.weights, settings).run(reduce_problem(problem), seed, True, deadline)

    def watch(
        self, problem: Problem, settings: SearchSettings, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Snapshot]:
        reduced = reduce_problem(problem)
        swarm, is_own = Swarm(Search(self.weights, settings), lay_out(reduced), [seed, 0], 1), reduced.origin >= 0
        for step in thinning_steps(settings.steps, detail):
            swarm.advance(step - swarm.steps)
            is_chosen, logits = reduced.expand(swarm.choices()), np.where(reduced.is_clue, 0, _RULED_OUT)
            logits[reduced.origin[is_own]] = np.log(2) * swarm.beliefs[is_own, 0].astype(float)
            energies = self.weights.group_energies(problem, is_chosen)
            yield Snapshot(
                swarm.steps,
                is_chosen,
                int(problem.broken_groups(is_chosen).sum()),
                logits.astype(np.float32),
                energies,
                _shares(problem, energies, is_chosen, logits > _RULED_OUT),
                swarm.beliefs.copy() if internals else None,
            )
            if swarm.is_clash_free:
                return

    def attempt(
        self, puzzles: Sequence[Grids], settings: SearchSettings, seed: int, seconds: float | None = None
    ) -> Iterator[Attempt]:
        for index, clues in enumerate(puzzles):
            yield self.attempt_one(clues, settings, [seed, index], seconds)

    def attempt_one(
        self, clues: Grids, settings: SearchSettings, seed: list[int], seconds: float | None = None
    ) -> Attempt:
        puzzle = Puzzle.of(clues, self.task.rules)
        found = self.search(puzzle.problem(), settings, seed, seconds)
        return Attempt(np.array(puzzle.answer(found.is_chosen), np.uint8), found.steps)

    def trace(
        self, puzzle: Grids, settings: SearchSettings, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        for now in self.watch(Puzzle.of(puzzle, self.task.rules).problem(), settings, seed, detail, internals):
            logits, shares = (part.reshape(len(puzzle), -1) for part in (now.logits, now.shares))
            yield Moment(now.step, logits, now.energy, {}, now.latents, None, shares.sum(1), now.group_energies)
