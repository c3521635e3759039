"""Valid rows of anything, with no questions and no rules; and the same task once rules have been learned from them."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from enso.errors import DataError
from enso.files.cells import HIDDEN
from enso.files.layout import Row
from enso.files.tables import TableReader
from enso.methods.relations.answers import blame, broken_rule, worst_first
from enso.methods.relations.rows.energy import RowEnergy
from enso.methods.relations.rows.prose import Prose
from enso.methods.relations.rows.rules import Counts, Habits
from enso.tasks.base import TASKS, Sketch
from enso.tasks.problem import Array, Flags, Problem
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import MAX_SYMBOLS, Check, Question, Table


def _random_for(row: Array) -> np.random.Generator:
    """The same for the same row, so that copies share a split and any number of ranks agree."""
    return np.random.default_rng(zlib.crc32(np.asarray(row, np.uint16).tobytes()))


@TASKS.register("examples")
@dataclass(frozen=True)
class Examples(Table):
    """A row's question hides half of its known cells. Of a file of pairs, the answers are the examples."""

    has_questions = False

    def _parts(self, row: Row) -> tuple[Sequence[str], Sequence[str]]:
        cells = row.question if row.answer is None else row.answer
        return cells, cells

    def encode_pair(self, row: Row) -> tuple[list[int], list[int]]:
        whole = np.array(self.encode(self._parts(row)[1], self.question_cells, 0, "row", row.padding))
        known, half = _random_for(whole).permutation(np.flatnonzero(whole)), whole.copy()
        half[known[len(known) // 2 :]] = 0
        return half.tolist(), whole.tolist()

    def fitted(self, rows: Iterable[Row], reader: TableReader) -> Self:
        """If the rows have questions, the one mark that only those hold is the blank."""
        marks, sizes = set[str](), set[int]()

        def watched() -> Iterator[Row]:
            for row in rows:
                if row.answer is not None and len(marks) <= MAX_SYMBOLS:
                    marks.update(row.question)
                    sizes.add(len(row.question))
                yield row

        task = super().fitted(watched(), reader)
        if sizes and task.answer_cells not in sizes:  # such questions are no rows with cells hidden
            return replace(task, question_fields=tuple(replace(one, name="", number=0) for one in task.answer_fields))
        unknown = [mark for mark in marks if task.number_of(mark) is None]
        return replace(task, blank=unknown[0]) if len(unknown) == 1 and not task.blank else task

    def _alphabet(self, in_questions: set[str], in_answers: set[str]) -> set[str]:
        if len(symbols := in_answers - {*HIDDEN, self.blank or ""}) < 2:
            raise DataError(
                "the examples need two symbols or more. A dot, a question mark or an empty field is a hidden cell"
            )
        return symbols

    def asked(self, questions: Grids) -> Flags:
        return np.asarray(questions == 0)

    @property
    def _settings(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(Examples)}

    def with_rules(self, learned: Counts, habits: Habits) -> "LearnedRules":
        return LearnedRules(**self._settings, learned=learned, habits=habits, checker=self.check)


@dataclass(frozen=True, eq=False)
class PartialRow(Question):
    task: "LearnedRules"

    is_checked, is_learned, right_answer = True, True, "answer that fits the learned rules"

    def problem(self) -> Problem:
        return next(self.task.energy.problems(self.clues[None]))

    def why_unsolvable(self) -> str:
        if not (count := int(np.count_nonzero(self.task.learned.energies(self.clues[None])))):
            return ""
        more = f" and {count - 1:,} more" * (count > 1)
        return f"its known cells break a learned rule{more} {self.task.check_row(1, self.clues).reason}"

    def answer(self, is_chosen: Flags) -> list[int]:
        return (is_chosen.reshape(len(self.clues), -1).argmax(1) + 1).tolist()

    def sketch(self, answer: list[int], is_question: bool = False) -> Sketch:
        is_faulty = blame(self.task.energy.problem, np.array(answer) - 1) > 0
        return replace(super().sketch(answer), is_given=(self.clues > 0).tolist(), is_faulty=is_faulty.tolist())

    def report(self, answer: list[int], solved: bool, remark: str) -> str:
        return super().report(answer, solved, remark + "; it fits the learned rules" * solved)


@dataclass(frozen=True, kw_only=True)
class LearnedRules(Examples):
    """The same task, where an answer is right if it fits the learned rules."""

    learned: Counts = field(compare=False, repr=False)
    habits: Habits = field(compare=False, repr=False)
    checker: Any = field(default=None, compare=False, repr=False)  # a user's, which alone decides `puzzle_acc`

    @cached_property
    def prose(self) -> Prose:
        return Prose(self.learned, self.habits, self.cell_names, self.symbols)

    @cached_property
    def energy(self) -> RowEnergy:
        return RowEnergy(self.learned, self.habits, lambda rule: self.prose.sentence(rule).rstrip("."))

    @property
    def spec(self) -> dict[str, Any]:
        return Examples(**self._settings).spec

    def instance(self, clues: Grids, separator: str = "", is_ignored: Sequence[bool] = ()) -> Question:
        return PartialRow(clues, self, separator)

    def is_right(self, answers: Grids, questions: Grids, labels: Grids | None) -> Flags:
        is_whole = ((answers > 0) | self.habits.is_optional).all(1)
        return self.learned.accepts(answers) & ((answers == questions) | (questions == 0)).all(1) & is_whole

    def _changed(self, row: Grids) -> Grids:
        """With one cell changed to another value of its column."""
        random, wrong, others = _random_for(row), row.astype(int), self.habits.seen > 0
        others[np.arange(len(row)), wrong - 1] = False
        for cell in random.permutation(np.flatnonzero((row > 0) & others.any(1)))[:1]:
            wrong[cell] = random.choice(np.flatnonzero(others[cell])) + 1
        return wrong

    def _swapped(self, row: Grids) -> Grids:
        """With two cells exchanged, each of whose values the other's column has too."""
        wrong, fits = row.astype(int), (self.habits.seen > 0)[:, row.astype(int) - 1] & (row > 0)
        pairs = np.argwhere(fits & fits.T & (row[:, None] != row))
        if len(pairs):
            cells = pairs[_random_for(row).integers(len(pairs))]
            wrong[cells] = wrong[cells[::-1]]
        return wrong

    def scores(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        """Scores held-out rows. An empty set of rules accepts all, so `puzzle_acc` also asks to catch a change."""
        changed, swapped = (np.stack(list(map(corrupt, labels))) for corrupt in (self._changed, self._swapped))
        before, *after = (
            self.learned.energies(rows).sum(1) + self.habits.excess(rows).any(1) for rows in (labels, changed, swapped)
        )
        completed = self.is_right(answers, questions, None)
        shares = {"accepted": before == 0, "completed": completed, "caught": after[0] > before}
        judged = (self.checker(*map(self.words, pair)) for pair in zip(questions, answers, strict=True))
        return shares | {
            "puzzle_acc": np.fromiter(judged, bool) if self.checker else np.all(list(shares.values()), 0),
            "swaps_caught": (after[1] > before)[(swapped != labels).any(1)],
            "cell_acc": (answers == labels)[(questions == 0) & (labels > 0)],
            "known_cells": (labels > 0).sum(1),
        }

    def check_row(self, line: int, row: Array) -> Check:  # [C]
        if not self.learned.accepts(row[None]):
            problem, answer = self.energy.problem, self.energy.places(row)
            cells, rule = worst_first(blame(problem, answer)), broken_rule(problem, answer)
            return self.broken(line, cells, f", against the rule: {rule}")
        if len(cells := worst_first(self.habits.excess(row[None])[0])):
            return self.broken(line, cells, ": no rule is broken, but the examples make another value far likelier")
        return Check(line, "valid")
