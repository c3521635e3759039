"""Tasks whose questions and answers are rows of symbols. Inside, a symbol is its place in the alphabet, from 1."""

import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack, cast

import numpy as np

from enso.errors import DataError, require
from enso.files.arrays import grid_columns
from enso.files.cells import HIDDEN, symbol
from enso.files.fields import Field, Known
from enso.files.layout import Row
from enso.files.tables import Reading, TableReader
from enso.system.settings import Whole, build
from enso.tasks.base import TASKS, Instance, Record, Sketch, Task
from enso.tasks.problem import Array, Flags
from enso.tasks.sudoku.rules import Grids, Rules
from enso.wording import listed

log = logging.getLogger(__name__)
_TYPOGRAPHIC, _RARE = str.maketrans("–—\u2212\u2018\u2019", "---''"), 5
MAX_CELLS = MAX_SYMBOLS = 4096
_MOST_HUES, _LONGEST_LINE = 12, 24
_MOST_GRIDS = 4
_FIELDS = ("question_fields", "answer_fields")


@dataclass(frozen=True)
class TableTask(Task):
    """Rows of one size, which `rules` gives even where there are none. 0 is a hidden cell of a question."""

    @property
    def rules(self) -> Rules:
        """Read often, so keep it: `functools.cached_property` will do."""
        raise NotImplementedError

    def instance(self, clues: Grids) -> Instance:  # [C]
        raise NotImplementedError

    def is_right(self, answers: Grids, questions: Grids, labels: Grids | None) -> Flags:  # [B, C] -> [B]
        raise NotImplementedError

    def asked(self, questions: Grids) -> Flags:  # [B, C] -> [B, C]
        """The cells that are scored."""
        return np.asarray(questions == 0)

    def scores(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        right = self.is_right(answers, questions, labels)
        is_right = (answers == labels) | right[:, None]
        return {"puzzle_acc": right, "cell_acc": is_right[self.asked(questions) & (labels > 0)]}

    def describe(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        return {"puzzle": questions, "answer": answers, "solved": self.is_right(answers, questions, labels)}

    def augment(self, puzzles: Grids, solutions: Grids, random: np.random.Generator) -> tuple[Grids, Grids]:  # [B, C]
        return puzzles, solutions


@dataclass(frozen=True)
class Check:
    """The verdict on one row. It is true if the row is valid, which with hidden cells means it can be completed."""

    line: int
    status: str  # valid, broken, unknown if the question is unlike any seen, or invalid if it cannot be read
    cells: tuple[int | str, ...] = ()  # at fault, the likeliest first: by name, or by number from 1
    reason: str | None = None

    @classmethod
    def broken(cls, line: int, names: Sequence[int | str], why: str = "") -> "Check":
        return cls(line, "broken", tuple(names), f"at cell{'s' * (len(names) != 1)} {', '.join(map(str, names))}{why}")

    @property
    def valid(self) -> bool:
        return self.status == "valid"

    def __bool__(self) -> bool:
        return self.valid


@dataclass(frozen=True, eq=False)
class Question(Instance):
    """One row of a `Table`. An answer is a number for each cell, and is written with the row's own separator."""

    clues: Grids
    task: "Table"
    separator: str = ""
    is_ignored: Sequence[bool] = ()  # the cells of the answer that are only padding

    @property
    def is_checked(self) -> bool:  # type: ignore[override]
        return self.task.check is not None

    @property
    def cell_names(self) -> Sequence[int | str]:
        return self.task.cell_names

    def obeys_rules(self, answer: list[int]) -> bool:
        return bool(self.task.is_right(np.array([answer]), self.clues[None], None)[0])

    def _joined(self, words: list[str]) -> str:
        return joined_cells(words, self.separator or " " * any(len(symbol) > 1 for symbol in self.task.symbols))

    def line(self, answer: list[int]) -> str:
        """Padding at the end is left out, and elsewhere it is shown as a hidden cell."""
        cells = list(answer[: self.task.answer_cells or None])
        for cell in np.flatnonzero(self.is_ignored):
            cells[cell] = 0
        while len(self.is_ignored) and cells and not cells[-1]:
            cells.pop()
        return self._joined(self.task.words(cells))

    def source(self) -> str:
        return self._joined(self.task.words(self.clues[: self.task.question_cells or None]))

    def sketch(self, answer: list[int], is_question: bool = False) -> Sketch:
        """Named cells stand in lines, each under its name. Only a grid's are drawn as one."""
        task = self.task
        answer = answer[: (task.question_cells if is_question else task.answer_cells) or None]
        names = list(task.names or cell_names(task.question_fields if is_question else task.answer_fields))
        cells, across = len(answer), task.drawn_columns
        columns = (
            across
            if across and not cells % across and not (is_question and names)
            else min(cells, _LONGEST_LINE // (3 if names else 1))
        )
        labels = [task.symbols[number - 1] if number else "" for number in answer]
        hues = answer if len(task.symbols) <= _MOST_HUES else ()
        return Sketch(columns, labels, (), [False] * cells, notes=dict(enumerate(names)), hues=hues)


def joined_cells(words: list[str], separator: str) -> str:
    if separator.strip():
        words = ['"{}"'.format(word.replace('"', '""')) if {separator, '"'} & set(word) else word for word in words]
    return ("," if separator == " " and any(" " in word for word in words) else separator).join(words)


def drawn_parts(length: int, cells: int, columns: int) -> list[tuple[int, int, int]]:
    """A row as grids of the answer's `cells`, and then the rest. Each part has a start, a length and columns."""
    fills_grids = not length % cells and length <= _MOST_GRIDS * cells
    grids = (length // cells if fills_grids else int(cells < length < 3 * cells)) * bool(columns)
    rest = [(cells * grids, length - cells * grids, 0)] * (cells * grids < length)
    return [(cells * grid, cells, columns) for grid in range(grids)] + rest


def cell_names(fields: Sequence[Field]) -> list[str]:
    """The columns' names, if each cell has a named column of its own."""
    return [one.name for one in fields] if all(one.name and one.cells == 1 for one in fields) else []


def _sized(fields: Sequence[Field], cells: int) -> tuple[Field, ...]:
    """A lone field has the size that all rows showed, and not just the first."""
    return (replace(fields[0], cells=cells),) if len(fields) == 1 else tuple(fields)


@TASKS.register("table")
@dataclass(frozen=True)
class Table(TableTask):
    """Questions and answers, with no rules. The sizes and the alphabet come from the data unless they are given."""

    symbols: tuple[str, ...] = ()
    question_cells: Whole = 0
    answer_cells: Whole = 0
    blank: str | None = None  # a further mark for a hidden cell
    separator: str | None = None  # in the training files; None finds it out
    columns: Whole = 0  # of a picture
    names: tuple[str, ...] = ()  # of the cells
    padding: tuple[str, ...] = ()  # tokens that stand for no cell, where the training rows had any
    question_fields: tuple[Field, ...] = ()  # the columns that training read
    answer_fields: tuple[Field, ...] = ()

    has_questions: ClassVar[bool] = True
    check: ClassVar[Any] = None  # a subclass's `check(question, answer)` says what is right, whatever the label

    def __post_init__(self) -> None:
        _check_limits(max(self.question_cells, self.answer_cells), len(self.symbols), "the task")

    @property
    def spec(self) -> dict[str, Any]:
        """Keys that earlier releases lacked are left out while they are empty, so that their runs go on."""
        spec = {key: value for key, value in super().spec.items() if value or key not in ("padding", *_FIELDS)}
        for key in spec.keys() & _FIELDS:
            spec[key] = [{name: value for name, value in field.items() if value} for field in spec[key]]
        return spec

    @cached_property
    def rules(self) -> Rules:
        return Rules(len(self.symbols), (), length=max(self.question_cells, self.answer_cells))

    def with_blank(self, blank: str | int | None) -> Self:
        require(str(blank) not in self.symbols or blank is None, f"--blank {blank} is one of this model's symbols.")
        return self if blank is None else replace(self, blank=str(blank))

    def with_checker(self, spec: Mapping[str, Any]) -> "Table":
        """This table, judged by the `check` of the registered task that `spec` names. It holds that task's settings."""
        values = self.spec | dict(spec)
        kind = TASKS.find(name := values.pop("name"), "task.name")
        require(issubclass(kind, Table) and kind.check, f"task.name={name} is no table with a `check`.")
        return build(kind if self.has_questions else type(kind.__name__, (kind, type(self)), {}), values, "task")

    @property
    def cell_names(self) -> Sequence[int | str]:
        return self.names or cell_names(self.answer_fields) or range(1, self.rules.cells + 1)

    @property
    def drawn_columns(self) -> int:
        """Of an answer that is drawn as a grid, and else 0."""
        side, has_names = math.isqrt(self.answer_cells), self.names or cell_names(self.answer_fields)
        return self.columns or side * (side**2 == self.answer_cells and not has_names)

    def broken(self, line: int, cells: Iterable[Any], why: str = "") -> Check:
        return Check.broken(line, [self.cell_names[cell] for cell in cells], why)

    def words(self, numbers: Iterable[Any]) -> list[str]:
        return [self.symbols[number - 1] if number else self.blank or "." for number in numbers]

    def instance(self, clues: Grids, separator: str = "", is_ignored: Sequence[bool] = ()) -> Question:
        return Question(clues, self, separator, is_ignored)

    def asked(self, questions: Grids) -> Flags:
        return np.broadcast_to(np.arange(self.rules.cells) < self.answer_cells, questions.shape)

    def is_right(self, answers: Grids, questions: Grids, labels: Grids | None) -> Flags:
        answers, questions = answers[:, : self.answer_cells], questions[:, : self.question_cells]
        if self.check:
            pairs = zip(questions, answers, strict=True)
            return np.array([self.check(*map(self.words, pair)) for pair in pairs], bool)
        if labels is None:
            return np.zeros(len(answers), bool)
        return np.asarray(((answers == labels[:, : self.answer_cells]) | (labels[:, : self.answer_cells] == 0)).all(-1))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """Each word's number. Another spelling of a symbol will do, where that is unambiguous."""
        exact, alike = {word: at for at, word in enumerate(self.symbols, 1)}, Counter(map(_plain, self.symbols))
        plain = {_plain(word): at for word, at in exact.items() if alike[_plain(word)] == 1}
        return plain | dict.fromkeys((*HIDDEN, self.blank or "", *self.padding), 0) | exact

    def number_of(self, word: str) -> int | None:
        return self._numbers.get(word, self._numbers.get(_plain(word)))

    def encode(
        self, words: Sequence[str], cells: int, filler: int, what: str, padding: Collection[str] = ()
    ) -> list[int]:
        if len(words) < cells or any(words[cells:]):
            raise DataError(f"the {what} has {len(words):,} cells, not {cells:,}")
        numbers = list(map(self._numbers.get, words[:cells]))
        for at in [at for at, number in enumerate(numbers) if number is None] if None in numbers else ():
            numbers[at] = 0 if words[at] in padding else self.number_of(words[at])
            if numbers[at] is None:
                hint = ". If it marks a hidden cell, pass --blank 0" * (what == "row" and words[at] == "0")
                raise DataError(f"the {what} has the symbol {words[at][:30]!r}, which training never saw{hint}")
        return cast(list[int], numbers) + [filler] * (self.rules.cells - cells)

    def _parts(self, row: Row) -> tuple[Sequence[str], Sequence[str]]:
        if row.answer is None:
            raise DataError(
                f"line {row.line}: there is no answer. Name the columns with data.question and data.answer. "
                "To learn the rules from examples alone, use `enso learn`."
            )
        return row.question, row.answer

    def encode_pair(self, row: Row) -> tuple[list[int], list[int]]:
        question, answer = self._parts(row)
        asked = self.encode(question, self.question_cells, 0, "question", row.padding)
        label = self.encode(answer, self.answer_cells, 1, "answer", row.padding)
        for at in (
            (at for at, number in enumerate(label) if not number and answer[at] not in row.padding)
            if 0 in label
            else ()
        ):
            raise DataError(f"cell {at + 1} of the answer is empty")
        return asked, label

    def fitted(self, rows: Iterable[Row], reader: TableReader) -> Self:
        """With the usual sizes of the rows, and the symbols of all that have those sizes."""
        counts: Counter[tuple[int, int]] = Counter()
        seen: dict[tuple[int, int], tuple[set[str], set[str]]] = {}
        rows_with: Counter[str] = Counter()
        padding: Collection[str] = ()
        fault = ""
        for row in rows:
            if not row.fault:
                padding = row.padding
                question, answer = self._parts(row)
                counts[sizes := (len(question), len(answer))] += 1
                in_questions, in_answers = seen.setdefault(sizes, (set(), set()))
                in_questions.update(question)
                in_answers.update(answer)
                rows_with.update({*question, *answer})
                _check_limits(
                    max(sizes), max(len(in_questions) - len(HIDDEN), len(in_answers)), f"by line {row.line}, it"
                )
            else:
                fault = fault or f"; line {row.line}: {row.fault}"
        if not counts or not all(sizes := counts.most_common(1)[0][0]):
            raise DataError(f"no row can be read, or most are empty{fault}")
        found = self._alphabet(*seen[sizes])
        symbols = sorted(
            _usual_spellings(found - {*padding}, rows_with),
            key=lambda word: (len(word) if word.isdigit() else math.inf, word),
        )
        sized = replace(self, question_cells=sizes[0], answer_cells=sizes[1], padding=tuple(sorted(found & {*padding})))
        question_fields, answer_fields = map(_sized, (reader.known.question, reader.known.answer), sizes)
        answers = answer_fields or question_fields
        return replace(
            sized,
            symbols=self.symbols or tuple(symbols),
            names=tuple(reader.known.names),
            columns=self.columns or (grid_columns(answers[0].shape) if len(answers) == 1 else 0),
            question_fields=question_fields,
            answer_fields=answer_fields,
        )

    def _alphabet(self, in_questions: set[str], in_answers: set[str]) -> set[str]:
        """A mark that stands in answers, such as a maze's dot, hides nothing."""
        return (in_questions - {*HIDDEN, self.blank or ""}) | (in_answers - {""})

    def reader(self, is_answering: bool = True, **reading: Unpack[Reading]) -> TableReader:
        """It knows as much of the rows as this task does."""
        symbols = frozenset(word.casefold() for word in self._numbers if self.symbols and word not in HIDDEN)
        fields = self.question_fields, self.answer_fields
        known = Known(self.question_cells, self.answer_cells, symbols, self.names, *fields, self.has_questions)
        if is_answering:
            return TableReader(known, is_answering=True, split="test", **reading)
        return TableReader(known, self.separator, **reading)

    def answer_reader(self) -> TableReader:
        """A reader that gives each answer as the row, from pairs or from answers alone."""
        reader = self.reader()
        known = replace(reader.known, cells=self.answer_cells, question=self.answer_fields, answer=())
        return replace(reader, known=known, wants_answers=True)

    def _is_ignored(self, row: Row) -> list[bool]:
        """By the row's label, or where it has none, by the padding of its question."""
        words = row.question if row.answer is None else row.answer
        return [word in self.padding for word in words] if self.padding and len(words) == self.answer_cells else []

    def records(self, rows: Iterable[Row]) -> Iterator[Record]:
        for row in rows:
            try:
                if row.fault:
                    raise DataError(row.fault)
                clues = self.encode(row.question, self.question_cells, 0, "row", row.padding)
                numbers = np.array(clues, np.min_scalar_type(len(self.symbols)))
                yield Record(row.line, self.instance(numbers, row.separator, self._is_ignored(row)))
            except DataError as error:
                yield Record(row.line, fault=str(error))

    def read(self, text: str) -> Iterator[Record]:
        return self.records(self.reader().read(text))


def _plain(word: str) -> str:
    """Without its letter case, typographic forms, a closing full stop, or a number's leading zeros."""
    word = symbol(unicodedata.normalize("NFKC", word)).translate(_TYPOGRAPHIC).casefold()
    return word.lstrip("0") or "0" if word.isdecimal() else word.removesuffix(".") or word


def _usual_spellings(words: set[str], rows_with: Counter[str]) -> list[str]:
    """A rare spelling of a common symbol is that symbol. Where both are common, as Q and q may be, both stay."""
    usual: dict[str, str] = {}
    kept = []
    for word in sorted(words, key=lambda word: (-rows_with[word], word)):
        common = usual.setdefault(_plain(word), word)
        if word == common or (not word.isdecimal() and _RARE * rows_with[word] > rows_with[common]):
            kept.append(word)
        else:
            log.warning("Reading %r as %r.", word, common)
    if 0 < len(lone := [word for word in kept if rows_with[word] == 1]) < len(kept) / 3:
        log.warning("Only one row has the %s. Is it mistyped?", listed(list(map(repr, lone)), "symbol"))
    return kept


def _check_limits(cells: int, symbols: int, subject: str) -> None:
    for count, limit, what in ((cells, MAX_CELLS, "cells in a row"), (symbols, MAX_SYMBOLS, "symbols")):
        if count > limit:
            raise DataError(f"{subject} has {count:,} {what}, and the limit is {limit:,}")
