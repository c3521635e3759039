"""Solves stated problems by the general model, and puts the outcome into words."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from enso.engine import DEFAULT_SECONDS, ENGINES, NO_STEP_LIMIT, Engine, InterruptedSearch, Request, Result
from enso.samplers.answers import Moment
from enso.samplers.race import Attempt
from enso.search.chains import Search, SearchSettings
from enso.search.driver import Outcome, Plan, compile_search, solve_within
from enso.search.kernel import CHAINS
from enso.search.layout import reduce_problem
from enso.search.watching import watch
from enso.search.weights import MessageWeights
from enso.system.machine import usable_cores
from enso.tasks.base import Instance
from enso.tasks.problem import Group, Problem
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import TableTask
from enso.wording import counted

_GROUPS_NAMED, _GROUPS_LISTED = 3, 1000


def as_result(outcome: Outcome, instance: Instance | None) -> Result:
    """Checks an outcome and puts it into words. With no `instance`, the answer is the chosen names."""
    problem, flags, result = outcome.problem, outcome.is_chosen, Result(1, "", "unsolved", steps=outcome.steps)

    def named(numbers: Any) -> tuple[Group, ...]:
        assert problem
        return tuple(problem.group(at, instance.name_group(problem, at) if instance else None) for at in numbers)

    if flags is None:  # nothing is chosen, and that is no solution
        result = replace(result, chosen=None if instance else frozenset(), broken_groups=1)
    if outcome.is_impossible:
        culprits = named([] if outcome.culprit is None else [outcome.culprit])
        why = "the exact solver shows that" if outcome.by == "exact" else "simplification shows that"
        why += f" {culprits[0]} cannot be met" if culprits else ""
        return replace(result, impossible=True, broken=culprits, reason=f"there is no solution; {why}")
    if problem is None or flags is None:
        ended = "it was interrupted" if outcome.is_interrupted else "the time ran out"
        return replace(result, reason=f"{ended} before the first step, so there is no assignment")
    broken = np.flatnonzero(problem.broken_groups(flags))
    answer = instance.answer(flags) if instance else None
    chosen = None if instance else frozenset(problem.names[at] for at in np.flatnonzero(flags).tolist())
    listed = named(broken[:_GROUPS_LISTED].tolist())
    result = replace(result, answer=answer, chosen=chosen, broken_groups=len(broken), broken=listed)
    if not len(broken) and (not instance or instance.obeys_rules(answer)):
        if problem.objective is not None:
            cost = instance.cost(problem, flags) if instance else problem.cost(flags)
            result = replace(result, cost=cost, optimal=outcome.is_optimal)
        solution = instance.line(answer) if instance else None
        return replace(result, status="solved", solution=solution, solved_by=outcome.by, unique=outcome.is_unique)
    some = "; ".join(map(str, result.broken[:_GROUPS_NAMED])) + "; ..." * (len(broken) > _GROUPS_NAMED)
    best = f"the best assignment in {counted(outcome.steps, 'step')} breaks {counted(len(broken), 'group')}"
    return replace(result, reason=f"{best}; there may still be a solution" + f". Broken: {some}" * bool(some))


@ENGINES.register("general")
class GeneralEngine(Engine):
    weights_type, settings_type, takes_problems = MessageWeights, SearchSettings, True

    def __init__(self, weights: MessageWeights, settings: SearchSettings, task: TableTask) -> None:
        super().__init__(weights, replace(settings, steps=NO_STEP_LIMIT, chains=CHAINS * usable_cores()), task)

    def search_board(self, clues: Grids, settings: SearchSettings, seed: list[int]) -> Attempt:
        """The search alone, with no simplification, as the benchmark sets it beside other samplers."""
        puzzle: Any = self.task.instance(clues)
        found = Search(self.weights, settings).run(reduce_problem(puzzle.problem()), seed, side_by_side=True)
        return Attempt(np.array(puzzle.answer(found.answer), np.uint8), found.steps)

    def outcome(
        self, pose: Callable[[], Problem], request: Request, seed: list[int], has_factors: bool = False
    ) -> Outcome:
        """Searches, by default for `DEFAULT_SECONDS`. An exact solver takes a core, and always has a deadline."""
        settings, is_exact = request.settings, request.fallback == "exact"
        compile_search(self.weights.units, request.simplifies, has_factors)
        seconds = request.seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT or is_exact else None)
        if is_exact and settings.chains > CHAINS:
            settings = replace(settings, chains=settings.chains - CHAINS)
        plan = Plan(Search(self.weights, settings), request.simplifies, "to the deadline" if is_exact else "none")
        return solve_within(pose, plan, seed, seconds)

    def solve(self, questions: Sequence[Instance | Problem], request: Request) -> Iterator[Result]:
        for place, one in enumerate(questions):
            instance, pose = (None, partial(copy.copy, one)) if isinstance(one, Problem) else (one, one.problem)
            result = as_result(outcome := self.outcome(pose, request, [request.seed, place], one.has_factors), instance)
            if outcome.is_interrupted:
                raise InterruptedSearch(result)
            yield result

    def trace(self, puzzle: Any, settings: SearchSettings, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        shape = (-1,) if isinstance(puzzle, Problem) else (len(puzzle), -1)
        problem = puzzle if isinstance(puzzle, Problem) else self.task.instance(puzzle).problem()
        return watch(problem, Search(self.weights, settings), shape, seed, detail, internals)
