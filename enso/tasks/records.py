"""The task of records: questions and answers of any size. In a batch, each is its JSON, as bytes padded with zeros."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from enso.errors import DataError, require
from enso.files.fields import Field, Known
from enso.files.records import RecordReader, RecordRow, depth_of, fields_of, tokens
from enso.files.tables import Reading, TableReader
from enso.files.wide import WideReader, field_name, find_axis
from enso.system.settings import Whole
from enso.tasks.base import TASKS, Instance, Record
from enso.tasks.problem import Array, Flags
from enso.tasks.sudoku.rules import NO_RULES, Grids, Rules
from enso.tasks.table import TableTask, joined_cells


def as_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def as_block(value: list[Any]) -> str:
    """A list as a line, or a grid with its columns aligned."""
    rows = [row if isinstance(row, list) else [row] for row in tokens(value if depth_of(value) > 1 else [value])]
    width = max((len(word) for row in rows for word in row), default=0) * (len(rows) > 1)
    return "\n".join(" ".join((word or ".").rjust(width) for word in row) for row in rows)


def packed(texts: Sequence[bytes]) -> Grids:  # -> [B, the longest]
    longest = max(map(len, texts), default=0)
    return (
        np.frombuffer(b"".join(text.ljust(longest, b"\0") for text in texts), np.uint8)
        .reshape(len(texts), longest)
        .copy()
    )


def unpacked_rows(rows: Array) -> list[Any]:  # [B, bytes]
    return [json.loads(row.astype(np.uint8).tobytes().rstrip(b"\0")) for row in rows]


@dataclass
class _WideRecords:
    """Gives a `WideReader` the methods of a `RecordReader`."""

    table: WideReader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.table, "records" if name == "read" else name)


@TASKS.register("records")
@dataclass(frozen=True)
class Records(TableTask):
    """Its fields, but for `checker`, come from the training file."""

    checker: str | None = None  # the registered task whose `check(question, answer)` says what is right
    fields: tuple[str, ...] = ()  # of a question
    depth: Whole = 0  # of a question that is a bare list or grid
    question_keys: tuple[str, ...] = ()
    answer_keys: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()  # of a wide table

    has_questions: ClassVar[bool] = True
    check: ClassVar[Any] = None  # a plugin's subclass has one

    @property
    def rules(self) -> Rules:
        return NO_RULES

    @cached_property
    def judge(self) -> Any:
        """The user's `check`, or None."""
        return self.check or (TASKS.find(self.checker, "task.checker")().check if self.checker else None)  # type: ignore[attr-defined]

    @cached_property
    def axis(self) -> tuple[list[str], list[str]]:
        """Of a wide table, as from `find_axis`."""
        return find_axis(self.question_keys, self.answer_keys) if self.symbols else ([], [])

    def with_blank(self, blank: str | int | None) -> Self:
        require(blank is None, "--blank is for tables. In a record, an answer's hidden cell is null or ?.")
        return self

    def with_checker(self, spec: Mapping[str, Any]) -> Self:
        require(
            getattr(TASKS.find(spec["name"], "task.name"), "check", None), f"task.name={spec['name']} has no `check`."
        )
        return replace(self, checker=spec["name"])

    def reader(self, split: str = "test", **reading: Unpack[Reading]) -> Any:
        table = TableReader(**reading)  # which refuses an unknown keyword
        if self.symbols:
            question, answer = ([Field(name, 1) for name in keys] for keys in (self.question_keys, self.answer_keys))
            known = Known(
                len(question), len(answer), frozenset(map(str.casefold, self.symbols)), (), question, answer, True
            )
            return _WideRecords(
                WideReader(known, None, split == "test", split, **reading, patterns=self.axis[0], items=self.axis[1])
            )
        require(not table.columns, "--columns is for tables. Name a record's parts with --question and --answer.")
        remembered = self.question_keys, self.answer_keys
        return RecordReader(self.fields, self.depth, split, table.question, table.answer, table.encoding, remembered)

    def fitted(self, source: Any, split: str, **reading: Unpack[Reading]) -> Self:
        """As the first rows of a file show it."""
        if wide := wide_table(source, split, **reading):
            names = tuple(map(field_name, find_axis(*wide[:2])[0][:-1]))
            return replace(self, fields=names, question_keys=wide[0], answer_keys=wide[1], symbols=wide[2])
        reader = self.reader(split, **reading)
        rows = [row for row in reader.read(source) if not row.fault]
        fields = dict.fromkeys(name for row in rows for name in fields_of(row.question))
        depth = max((depth_of(row.question) for row in rows if isinstance(row.question, list)), default=0)
        asked, answered = map(tuple, reader.keys)
        return replace(self, fields=tuple(fields), depth=depth, question_keys=asked, answer_keys=answered)

    def fields_in(self, question: Any) -> dict[str, Any]:
        """A question of one field may come bare, and a bare one under any name."""
        own = fields_of(question)
        is_lone = len(own) == len(self.fields) == 1 and "" in (*own, *self.fields)
        return dict.fromkeys(self.fields, *own.values()) if is_lone else own

    def posed_by(self, pose: Callable[[RecordRow], "RecordQuestion"]) -> Self:
        """A copy whose questions a model poses."""
        vars(posing := copy.copy(self))["instance"] = pose
        return posing

    def records(self, rows: Iterable[Any]) -> Iterator[Record]:
        for row in rows:
            try:
                yield Record(row.line, fault=row.fault) if row.fault else Record(row.line, self.instance(row))
            except DataError as error:
                yield Record(row.line, fault=str(error))

    def read(self, text: str) -> Iterator[Record]:
        try:
            return iter(list(self.records(self.reader().read(text))))
        except DataError as error:
            return iter([Record(1, fault=str(error))])

    def is_right(self, answers: Grids, questions: Grids, labels: Grids | None) -> Flags:
        pairs = zip(
            unpacked_rows(questions if self.judge or labels is None else labels), unpacked_rows(answers), strict=True
        )
        is_right = self.judge or (lambda label, answer: labels is not None and tokens(label) == tokens(answer))
        return np.array([answer is not None and bool(is_right(other, answer)) for other, answer in pairs], bool)

    def scores(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        right, cells = self.is_right(answers, questions, labels), list[bool]()
        for is_right, *both in zip(right, unpacked_rows(answers), unpacked_rows(labels), strict=True):
            ours, theirs = (np.ravel(tokens(one)) for one in both)
            cells += list(is_right | (ours == theirs if ours.shape == theirs.shape else np.zeros(len(theirs), bool)))
        return {"puzzle_acc": right, "cell_acc": cells}

    def describe(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        texts = {
            name: list(map(as_json, unpacked_rows(rows))) for name, rows in (("puzzle", questions), ("answer", answers))
        }
        return texts | {"solved": self.is_right(answers, questions, labels)}


@dataclass(frozen=True, eq=False)
class RecordQuestion(Instance):
    """An answer is nested as the labels were. A wide table's is written as its row."""

    row: RecordRow
    task: Records

    @property
    def clues(self) -> "RecordQuestion":
        """What an engine takes."""
        return self

    @property
    def is_checked(self) -> bool:  # type: ignore[override]
        return self.task.judge is not None

    def obeys_rules(self, answer: Any) -> bool:
        return self.is_checked and bool(self.task.judge(self.row.question, answer))

    def solution(self, answer: Any) -> Any:
        return self.line(answer) if self.row.items else answer

    def line(self, answer: Any) -> str:
        return joined_cells(answer, self.row.separator or " ") if self.row.items else as_json(answer)

    def text(self, answer: Any) -> str:
        return self.line(answer) if self.row.items else as_block(answer)

    def source(self) -> str:
        return as_json(self.row.question)


def wide_table(source: Any, split: str = "train", **reading: Unpack[Reading]) -> tuple[tuple[str, ...], ...]:
    """The columns of the question and of the answer, and the symbols, if the columns lie along a named axis."""
    reader, symbols = TableReader(split=split, **reading), set[str]()
    if not (reader.question or reader.answer):
        return ()
    try:
        for count, row in enumerate(reader.read(source)):
            parts = reader.known.question, reader.known.answer
            names = [tuple(one.name for one in part if one.cells == 1) for part in parts]
            if not count and (len(names[0]) < len(parts[0]) or not find_axis(*names)[0]):
                return ()
            symbols.update(row.question, row.answer or ())
    except DataError:
        return ()
    return (*names, tuple(sorted(symbols - {""}))) if symbols else ()
