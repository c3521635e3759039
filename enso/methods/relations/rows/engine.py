"""Completes, checks and prints by the rules of valid rows. It needs no torch."""

from dataclasses import fields
from typing import Any

import numpy as np

from enso.engine import ENGINES
from enso.errors import DataError
from enso.files.cells import USUAL_BLANKS
from enso.files.layout import Row
from enso.methods.relations.answering import AnswerSettings
from enso.methods.relations.engine import LearnedEngine, why_incomplete
from enso.methods.relations.rows.prose import WRITERS, by_kind
from enso.methods.relations.rows.rules import Counts, Habits
from enso.methods.relations.rows.task import Examples, LearnedRules
from enso.tasks.problem import Array, Problem
from enso.tasks.table import Check, Table


def _from_arrays(**arrays: Any) -> tuple[Counts, Habits]:
    rules = Counts.from_arrays(**{one.name: arrays.pop(one.name) for one in fields(Counts)})
    habits = Habits.from_arrays(**arrays) if arrays else Habits.unknown(rules)
    habits.check(rules)
    return rules, habits


def _clues(row: Row, task: Table) -> Array:  # -> [C]
    """The cells that a pair's question gives. Any usual mark that is no symbol hides one."""
    words = ["" if word in USUAL_BLANKS and task.number_of(word) is None else word for word in row.question]
    try:
        return np.array(task.encode(words, task.question_cells, 0, "question"))
    except DataError as error:
        raise DataError(f"{error}. To check the answers alone, name their column with --columns") from None


@ENGINES.register("rules")
class RulesEngine(LearnedEngine):
    weights_type, settings_type = staticmethod(_from_arrays), AnswerSettings
    task: LearnedRules

    def __init__(self, weights: tuple[Counts, Habits], settings: AnswerSettings, task: Table) -> None:
        if not isinstance(task, Examples) or weights[0].shape.tolist() != [task.rules.cells, task.rules.digits]:
            raise ValueError("they do not fit their task")
        super().__init__(weights[0], settings, learned := task.with_rules(*weights), learned.energy)

    def _check(self, row: Row, task: LearnedRules) -> Check:
        words, what = (row.question, "row") if row.answer is None else (row.answer, "answer")
        unknown = [cell for cell, word in enumerate(words) if task.number_of(word) is None]
        if unknown and len(words) == task.question_cells:
            return task.broken(row.line, unknown, f": no example has the symbol {words[unknown[0]][:30]!r}")
        cells = np.array(task.encode(words, task.question_cells, 0, what))
        if row.answer is not None:
            if not cells.any():
                raise DataError("the answer is empty")
            clues = _clues(row, task)
            if len(changed := np.flatnonzero((clues > 0) & (cells > 0) & (clues != cells))):
                return task.broken(row.line, changed, ": the answer differs from its question")
            cells = np.maximum(clues, cells)
        if (check := task.check_row(row.line, cells)) and not cells.all():
            (found,) = self.settings.answer(self.energy, cells[None], 0, self.default_seconds)
            if found.energy:
                return task.broken(row.line, np.flatnonzero(cells == 0), f": {why_incomplete(found)}")
        return check

    def rules(self) -> Problem:
        return Problem(**by_kind(self.task.prose))

    def write_rules(self, form: str) -> str:
        return WRITERS[form](self.task.prose)
