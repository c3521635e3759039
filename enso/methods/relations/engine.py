"""Solves and checks rows by learned rules, without torch."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import fields, replace
from typing import Any

import numpy as np

from enso.engine import DEFAULT_SECONDS, ENGINES, NO_STEP_LIMIT, Engine, Request, Result
from enso.files.layout import Row
from enso.methods.relations.export import WRITERS, by_kind
from enso.methods.relations.rules import Counts, Habits
from enso.methods.relations.search import LangevinSettings, complete_row, watch
from enso.methods.relations.task import Examples, LearnedRules
from enso.samplers.answers import Moment
from enso.samplers.race import Attempt
from enso.samplers.simd import LANES
from enso.system.machine import usable_cores
from enso.tasks.problem import Array, Problem
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import Check, TableTask

_SHARE_BEFORE_EXACT = 0.05  # of the time, since the exact solver cannot run beside this search


def _from_arrays(**arrays: Any) -> tuple[Counts, Habits]:
    rules = Counts.from_arrays(**{one.name: arrays.pop(one.name) for one in fields(Counts)})
    habits = Habits.from_arrays(**arrays) if arrays else Habits.unknown(rules)
    habits.check(rules)
    return rules, habits


@ENGINES.register("rules")
class RulesEngine(Engine):
    weights_type, settings_type = staticmethod(_from_arrays), LangevinSettings
    is_learned = True
    task: LearnedRules

    def __init__(self, weights: tuple[Counts, Habits], settings: LangevinSettings, task: TableTask) -> None:
        if not isinstance(task, Examples) or weights[0].shape.tolist() != [task.rules.cells, task.rules.digits]:
            raise ValueError("they do not fit their task")
        super().__init__(
            weights[0], replace(settings, steps=NO_STEP_LIMIT, chains=2 * LANES), task.with_rules(*weights)
        )

    def attempts(self, rows: Sequence[Grids], request: Request) -> Iterator[Attempt]:
        """With neither budget, a row gets `DEFAULT_SECONDS`. The number of cores does not change an answer."""
        seconds = request.seconds or (DEFAULT_SECONDS if request.settings.steps == NO_STEP_LIMIT else None)
        with ThreadPoolExecutor(1) if usable_cores() > 1 else nullcontext() as pool:
            for index, row in enumerate(rows):
                search = request.settings, [request.seed, index], pool, seconds
                yield Attempt(*complete_row(self.weights, self.task.habits, row, *search))

    def solve(self, questions: Sequence[Any], request: Request) -> Iterator[Result]:
        if not request.has_fallback:
            yield from super().solve(questions, request)
            return
        from enso.methods.general.engine import Fallback, as_result, compile_simplifying, solve_within

        seconds = request.seconds or DEFAULT_SECONDS
        first = request._replace(seconds=_SHARE_BEFORE_EXACT * seconds, has_fallback=False)
        for one, result in zip(questions, super().solve(questions, first), strict=True):
            if not result.solved and not one.why_unsolvable():
                compile_simplifying()
                outcome = solve_within(one.problem, None, [], (1 - _SHARE_BEFORE_EXACT) * seconds, exact=Fallback())
                result = replace(as_result(replace(outcome, by="exact"), one), steps=result.steps, broken_groups=None)
            yield result

    def trace(
        self, question: Grids, settings: LangevinSettings, seed: int, detail: int, internals: bool
    ) -> Iterator[Moment]:
        return watch(self.weights, question, settings, seed, detail, internals)

    def check(self, rows: Iterable[Row], task: Any) -> Iterator[Check]:
        return task.check_rows(rows, self._why_no_completion)

    def _why_no_completion(self, row: Grids) -> str:
        """Nothing, if the row's hidden cells can be filled so that it fits."""
        clues = row.astype(np.min_scalar_type(self.weights.symbols))
        (result,) = self.solve([self.task.instance(clues)], Request(self.settings, has_fallback=True))
        return (
            "" if result.solved else "no completion fits" if result.impossible else "no completion was found that fits"
        )

    def ties(self, question: Grids, cell: int) -> Array:
        rules, ties = self.weights, np.zeros(self.weights.cells)
        cells = rules.members // rules.symbols
        ties[cells[np.isin(rules.rule_of_member, rules.rule_of_member[cells == cell])]] = 1
        return ties * (np.arange(len(ties)) != cell)

    def rules(self) -> Problem:
        return Problem(**by_kind(self.task.prose))

    def write_rules(self, form: str) -> str:
        return WRITERS[form](self.task.prose)
