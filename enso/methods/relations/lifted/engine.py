"""Solves, checks and prints by lifted rules. It needs no torch."""

import json
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from enso.engine import ENGINES, Request, Result
from enso.errors import DataError
from enso.files.records import RecordRow, token
from enso.methods.relations.answering import AnswerSettings, as_found
from enso.methods.relations.answers import broken_rule, energy_of
from enso.methods.relations.engine import LearnedEngine
from enso.methods.relations.lifted import editing
from enso.methods.relations.lifted.learned import LiftedRules
from enso.methods.relations.lifted.question import LiftedQuestion, Posed
from enso.methods.relations.lifted.storing import from_plain, to_json
from enso.samplers.answers import Moment
from enso.tasks.problem import HARD_WEIGHT, Array, Problem
from enso.tasks.records import Records
from enso.tasks.table import Check
from enso.wording import counted


def _from_arrays(text: Array) -> LiftedRules:
    return from_plain(json.loads(text.astype(np.uint8).tobytes()))


@ENGINES.register("lifted")
class LiftedEngine(LearnedEngine):
    weights_type, settings_type, default_seconds = staticmethod(_from_arrays), AnswerSettings, 1.0
    task: Any

    def __init__(self, weights: LiftedRules, settings: AnswerSettings, task: Records) -> None:
        super().__init__(weights, settings, task.posed_by(partial(LiftedQuestion.of, weights, task)), None)

    def problem(self, question: Any) -> Problem:
        problem, size = (posed := Posed(question)).problem, posed.writer.size
        cells = (
            question.cell_names[at] if at < size else f"derived {at - size + 1}"
            for at in range(len(problem.names) // len(question.words))
        )
        return problem.but(names=[(cell, symbol) for cell in cells for symbol in question.words])

    def why_unseen(self, question: Any) -> str:
        return str(question.why_unseen)

    def why_refused(self, question: Any, answer: Any) -> str:
        posed = Posed(question)
        return self._why_refused(question, broken_rule(posed.problem, posed.writer.whole(question.places(answer)[0])))

    def solve(self, questions: Sequence[Any], request: Request) -> Iterator[Result]:
        """Writing a question's problem counts towards its time, but takes at most half of it."""
        seconds, changes = self._budget(request)
        changes["persists"] = True
        for place, one in enumerate(questions):
            began = time.perf_counter()
            try:
                problem = Posed(one).problem
            except DataError as error:
                yield Result(1, "", "invalid", reason=str(error))
                continue
            if problem.parts and not place:
                problem.cuts(np.zeros(len(problem.names), bool))  # so that the budget does not pay for compiling that
            left = seconds and max(seconds / 2, seconds - (time.perf_counter() - began))
            found = as_found(request.settings.finder([request.seed, place], left, **changes)(problem))
            yield self._result(one, found, one.nested(found.answer))

    def trace(self, question: Any, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        for now in settings.watch(Posed(question), np.zeros(0), len(question.words), seed, detail, internals):
            yield now.of_cells(int(np.prod(question.shape)))

    def energies(self, questions: Any, answers: Any) -> Array:
        energies = []
        for question, answer in zip(questions, answers, strict=True):
            (places, is_hidden), posed = question.places(answer), Posed(question)
            energies.append(
                energy_of(posed.problem, posed.writer.whole(places)) + HARD_WEIGHT * ((places < 0) & ~is_hidden).sum()
            )
        return np.array(energies)

    def faults(self, question: LiftedQuestion, answer: Any) -> tuple[Array, str]:
        """The cells at fault, and why. With no reason, it fits."""
        places, is_hidden = question.places(answer)
        if len(strange := np.flatnonzero((places < 0) & ~is_hidden)):
            cell = (
                answer[strange[0]]
                if self.weights.layout.is_flat
                else answer[strange[0] // question.shape[1]][strange[0] % question.shape[1]]
            )
            return strange, f"no answer to this question has the symbol {token(cell)[:30]!r}"
        whole = (posed := Posed(question)).writer.whole(places)
        cells, why = self._faults(posed.problem, whole, whole < 0)
        return posed.writer.own_cells(cells), why

    def _check(self, row: RecordRow, task: Any) -> Check:
        (question := task.instance(row)).places(row.answer)
        if question.why_unseen:
            return Check(row.line, "unknown", reason=question.why_unseen)
        cells, why = self.faults(question, row.answer)
        names = [question.cell_names[at] for at in cells]
        return Check.broken(row.line, names, f": {why}") if why else Check(row.line, "valid")

    def another(self, question: Any, words: Sequence[str], seed: int) -> Any:
        posed = Posed(question)
        other = self._another(posed.problem, posed.writer.whole(question.places(question.shaped(words))[0]), seed)
        return None if other is None else question.nested(other)

    def describe(self, question: LiftedQuestion) -> dict[str, Any]:
        return editing.describe(self.weights, question.fields)

    def resized(self, fields: dict[str, Any], shape: Sequence[int] | None = None) -> dict[str, Any]:
        return editing.resized(self.weights, fields, shape)

    def where(self, question: LiftedQuestion, line: int) -> tuple[list[int], list[int]]:
        """For a line of the printed rules. An objective applies everywhere."""
        rules = list(self.weights.prose.groups(self.weights.rules).values())[line : line + 1]
        return (
            editing.where(self.weights, question.fields, rules[0])
            if rules
            else (list(range(len(question.cell_names))), [])
        )

    def write_rules(self, form: str) -> str:
        self._refuse_opb(form)
        lines = self.weights.lines() or ["No rule was found."]
        heading = f"Learned from {counted(self.weights.examples, 'record')}:"
        return to_json(self.weights) if form == "json" else "\n".join([heading, *lines])


def engine_of(learned: LiftedRules, task: Records, settings: AnswerSettings | None = None) -> LiftedEngine:
    return LiftedEngine(learned, settings or AnswerSettings(), task)


def question_of(engine: LiftedEngine, question: Any) -> LiftedQuestion | None:
    """None, if it does not fit the layout."""
    try:
        return engine.task.instance(RecordRow(1, question, items=engine.weights.items))
    except DataError:
        return None
