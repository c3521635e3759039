"""One record's question, posed by lifted rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from enso.data.records import why_no_answer
from enso.errors import DataError
from enso.files.cells import HIDDEN
from enso.files.records import RecordRow, depth_of
from enso.methods.relations.answering import Found, as_found
from enso.methods.relations.lifted.drawing import sketch_of
from enso.methods.relations.lifted.learned import LiftedRules, as_grid
from enso.methods.relations.lifted.writing import Writer
from enso.search.driver import Outcome
from enso.tasks.base import Sketch
from enso.tasks.problem import Array, Flags, Problem
from enso.tasks.records import RecordQuestion, Records


@dataclass(frozen=True, eq=False)
class LiftedQuestion(RecordQuestion):
    learned: LiftedRules

    @classmethod
    def of(cls, learned: LiftedRules, task: Records, row: RecordRow) -> "LiftedQuestion":
        """Raises `DataError` unless its fields fit."""
        (question := cls(row, task, learned)).words  # noqa: B018
        return question

    @cached_property
    def fields(self) -> dict[str, Any]:
        return self.task.fields_in(self.row.question)

    @cached_property
    def words(self) -> list[str]:
        """The symbols that its answer may hold."""
        return self.learned.layout.check(self.fields)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.learned.layout.shape(self.fields)

    @cached_property
    def why_unseen(self) -> str:
        for name in (name for name, value in self.fields.items() if name not in self.task.fields and depth_of(value)):
            return f"the question is outside what was seen: no example has the field {name[:30]!r}"
        return self.learned.why_unseen(self.fields, self.row.items)

    @cached_property
    def cell_names(self) -> Sequence[int | str]:
        if self.learned.layout.is_flat:
            return self.row.items or range(1, self.shape[1] + 1)
        return [f"r{row + 1}c{column + 1}" for row, column in np.ndindex(self.shape)]

    def shaped(self, words: Sequence[str]) -> list[Any]:
        """An answer's cells, from reading order."""
        width = self.shape[1]
        return (
            list(words)
            if self.learned.layout.is_flat
            else [list(words[at : at + width]) for at in range(0, len(words), width)]
        )

    def nested(self, answer: Array) -> Any:  # [C], from 0
        return self.learned.nested(self.words, answer[: self.shape[0] * self.shape[1]].reshape(self.shape))

    def answer_in(self, grid: Array) -> Any:
        return self.nested(grid.astype(int) - 1)

    def places(self, answer: Any) -> tuple[Array, Flags]:  # -> [H * W] twice
        """Each cell's symbol, or -1 if it has none of this question's; and whether it is then hidden."""
        if why := why_no_answer(answer):
            raise DataError(why)
        is_flat = self.learned.layout.is_flat
        if np.shape(grid := as_grid(answer, is_flat)) != self.shape:
            raise DataError(f"the answer should have {' x '.join(map(str, self.shape[is_flat:]))} items")
        known = {word.casefold(): at for at, word in enumerate(self.words)} | {
            word: at for at, word in enumerate(self.words)
        }
        places = np.array([known.get(word, known.get(word.casefold(), -1)) for row in grid for word in row])
        return places, (places < 0) & np.isin(np.ravel(grid), HIDDEN)

    def sketch(self, answer: Any) -> Sketch:
        places = np.full(np.prod(self.shape), -1) if answer is None else self.places(answer)[0]
        return sketch_of(self.learned, self.fields, places)


class Posed:
    """The energy of one question."""

    def __init__(self, question: LiftedQuestion) -> None:
        learned, self.writer = question.learned, Writer(question.learned.layout, question.fields)
        self.problem = self.writer.problem(learned.rules, learned.objective, learned.prose.sentence)
        self.numbers = np.arange(1, len(question.words) + 1)

    def problems(self, questions: Array) -> Iterator[Problem]:
        yield self.problem

    def places(self, rows: Array) -> Array:
        return rows - 1

    def answered(self, question: Array, outcome: Outcome, *_: object) -> Found:
        return as_found(outcome)
