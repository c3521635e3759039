"""Solves, checks and prints by a learned energy, whichever learner wrote it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from enso.engine import DEFAULT_SECONDS, NO_STEP_LIMIT, Engine, Request, Result
from enso.errors import ConfigError, DataError, require
from enso.methods.relations.answering import Found, as_found, as_row, ties_of
from enso.methods.relations.answers import (
    as_flags,
    blame,
    breaches,
    broken_rule,
    cost_of,
    keeping,
    worst_first,
)
from enso.samplers.answers import Moment
from enso.tasks.problem import Array, Flags, Problem
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import Check, Table
from enso.wording import counted

_STEPS_TO_BEAT = 256  # an answer that is checked, by the objective
_NO_FIT = "no answer fits the learned rules"


class LearnedEngine(Engine):
    is_learned = True
    default_seconds = DEFAULT_SECONDS
    task: Table

    def __init__(self, weights: Any, settings: Any, task: Any, energy: Any) -> None:
        super().__init__(weights, replace(settings, steps=NO_STEP_LIMIT), task)
        self.energy = energy

    def _problem(self, question: Grids) -> Problem:
        return next(self.energy.problems(np.asarray(question)[None]))

    def problem(self, question: Grids) -> Problem:
        symbols, problem = self.task.words(self.energy.numbers), self._problem(question)
        cells = self.task.cell_names[: len(problem.names) // len(symbols)]
        return problem.but(names=[(cell, symbol) for cell in cells for symbol in symbols])

    def why_unseen(self, question: Grids) -> str:
        return ""

    def _why_refused(self, question: Any, rule: str) -> str:
        return self.why_unseen(question) or f"the best answer breaks a learned rule: {rule}" * bool(rule)

    def why_refused(self, question: Grids, answer: Sequence[int]) -> str:
        return self._why_refused(question, broken_rule(self._problem(question), self.energy.places(np.array(answer))))

    def _result(self, one: Any, found: Found, answer: Any) -> Result:
        """Puts an answer into words. With no checker, it stands if it fits rules that are known to apply."""
        outcome = found.outcome
        result = Result(1, "", "unsolved", steps=outcome.steps, answer=answer, energy=found.energy)
        problem: Any = outcome.problem
        if (fits := not breaches(problem, found.answer)) and not (why := self.why_unseen(one.clues)):
            result = replace(result, unique=outcome.is_unique)
            if problem.objective is not None:
                result = replace(result, cost=cost_of(problem, found.answer), optimal=outcome.is_optimal)
        if one.obeys_rules(answer) if one.is_checked else fits and not why:
            status: Any = "solved" if one.is_checked else "answered"
            return replace(result, status=status, solution=one.solution(answer), solved_by=outcome.by)
        is_impossible, steps = outcome.is_impossible and not self.why_unseen(one.clues), counted(outcome.steps, "step")
        why = one.why_unsolvable() or self.why_refused(one.clues, answer) or f"no {one.right_answer} within {steps}"
        if not fits and not one.why_unsolvable() and not self.why_unseen(one.clues):
            why = f"{_NO_FIT}; {why}" if is_impossible else f"after {steps}, {why}"
        return replace(result, impossible=is_impossible, reason=why)

    def _budget(self, request: Request) -> tuple[float | None, dict[str, Any]]:
        """The seconds for a question, and changes to the `Plan`. With neither budget, it gets `default_seconds`."""
        is_timed = request.settings.steps == NO_STEP_LIMIT or request.fallback == "exact"
        changes: dict[str, Any] = {"simplifies": request.simplifies}
        changes |= {"exact": "to the deadline" if request.fallback == "exact" else "none"} if request.fallback else {}
        return request.seconds or (self.default_seconds if is_timed else None), changes

    def solve(self, questions: Sequence[Any], request: Request) -> Iterator[Result]:
        """Answers each question. The number of cores does not change an answer."""
        asked, (seconds, changes) = np.array([one.clues for one in questions]), self._budget(request)
        answers = request.settings.answer(self.energy, asked, request.seed, seconds, **changes)
        for one, found in zip(questions, answers, strict=True):
            yield self._result(one, found, as_row(self.energy, found.answer).tolist())

    def _another(self, problem: Problem, answer: Array, seed: int) -> Array | None:  # [C] -> [C]
        if len(answer) * problem.sizes[0] != len(problem.names):
            raise DataError("the answer is of the wrong size")
        size = np.array([len(chosen := np.flatnonzero(as_flags(problem, answer)[0]))])
        others = problem.with_counts(size, chosen, 0 * size, size - 1)
        other = as_found(self.settings.finder([seed], self.default_seconds)(others)).answer
        is_good = not breaches(problem, other) and cost_of(problem, other) <= cost_of(problem, answer)
        return other if is_good and (other != answer).any() else None

    def another(self, question: Any, words: Sequence[str], seed: int) -> Any:
        answer = self.energy.places(np.array([self.task.number_of(word) or 0 for word in words]))
        other = self._another(self._problem(question), answer, seed)
        return None if other is None else as_row(self.energy, other).tolist()

    def _surprises(self, problem: Problem, answer: Array) -> Array:  # -> [C]
        return np.zeros(len(answer))

    def _faults(self, problem: Problem, answer: Array, is_hidden: Flags) -> tuple[Array, str]:  # [C] twice
        """The cells at fault, and why. With no reason, the answer fits, or can be completed."""
        if is_hidden.any() and not breaches(problem, answer):
            completions = keeping(problem.but(objective=None, soft=None), answer)
            found = as_found(self.settings.finder([0], self.default_seconds)(completions))
            rule = broken_rule(problem, np.where(is_hidden, found.answer, answer))
            return np.flatnonzero(is_hidden), f"{why_incomplete(found)}; {rule}" * bool(rule)
        if rule := broken_rule(problem, answer):
            return worst_first(blame(problem, answer)), rule
        if len(cells := worst_first(self._surprises(problem, answer))):
            return cells, "no rule is broken, but another value is far likelier"
        if problem.objective is not None and (answer >= 0).all():
            best = as_found(replace(self.settings, steps=_STEPS_TO_BEAT).finder([0])(problem)).answer
            if not breaches(problem, best) and cost_of(problem, best) < cost_of(problem, answer):
                return np.flatnonzero(best != answer), "a better answer differs there"
        return cells, ""

    def _check(self, row: Any, task: Any) -> Check:
        raise NotImplementedError

    def check(self, rows: Iterable[Any], task: Any) -> Iterator[Check]:
        for row in rows:
            try:
                yield Check(row.line, "invalid", reason=row.fault) if row.fault else self._check(row, task)
            except DataError as error:
                yield Check(row.line, "invalid", reason=str(error))

    def rules(self) -> Problem:
        raise ConfigError("This model's rules depend on the question. For one question's, use problem(question).")

    def _refuse_opb(self, form: str) -> None:
        require(form != "opb", "This model's rules depend on the question, so OPB cannot hold them. Use text or json.")

    def trace(self, question: Grids, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        return settings.watch(self.energy, question, self.task.rules.digits, seed, detail, internals)

    def ties(self, question: Grids, cell: int) -> Array:
        return ties_of(self._problem(question), cell)


def why_incomplete(found: Found) -> str:
    return "no completion fits" if found.outcome.is_impossible else "no completion was found that fits"
