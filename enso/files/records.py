"""Reads records of any size: a question, which may have named fields, and its answer, a list or a grid."""

import ast
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from enso.errors import DataError
from enso.files.cells import symbol
from enso.files.fields import Known
from enso.files.names import ANSWER, QUESTION, Columns, column_names, hinted_role, select
from enso.files.sheets import SheetReader
from enso.files.streams import MAX_DOCUMENT_BYTES, Decoding, check_document_size, open_puzzle_file, unpacked
from enso.files.structured import Broken, binary_kind, is_json, json_values
from enso.files.values import Sheet, of_one_split
from enso.wording import counted, listed

_DEEPEST = 8


class RecordRow(NamedTuple):
    """Its parts are plain values, as JSON has them."""

    line: int
    question: Any = None
    answer: Any = None
    fault: str = ""
    items: Sequence[str] = ()  # of a wide table: the names along its axis
    separator: str = ""


def plain(value: Any, depth: int = 0) -> Any:
    """Lists and mappings of text, whole numbers, truth values and None. Any other number keeps its value."""
    if depth > _DEEPEST:
        raise DataError("the record is nested too deeply")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key).strip(): plain(one, depth + 1) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [one if type(one) in (str, int) else plain(one, depth + 1) for one in value]
    if isinstance(value, float) and symbol(value):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, str | int) else symbol(value) or None


def token(value: Any) -> str:
    """A cell as text. What is nested within a cell is joined by spaces."""
    if isinstance(value, dict | list):
        return " ".join(map(token, value.values() if isinstance(value, dict) else value))
    return str(value).lower() if isinstance(value, bool) else symbol(value)


def tokens(value: Any, depth: int = 2) -> Any:
    return [tokens(one, depth - 1) for one in value] if depth and isinstance(value, list) else token(value)


def fields_of(question: Any, name: str = "") -> dict[str, Any]:
    """Each field in tokens. A bare list is the field with no name, and a list of mappings is a field for each key."""
    if isinstance(question, list) and question and all(isinstance(one, dict) for one in question):
        keys = dict.fromkeys(key for one in question for key in one)
        question = {key: [one.get(key) for one in question] for key in keys}
    if not isinstance(question, dict):
        return {name: tokens(question)}
    parts = (fields_of(one, f"{name}.{key}" if name else key) for key, one in question.items() if one is not None)
    return {key: value for part in parts for key, value in part.items()}


def depth_of(value: Any) -> int:
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list) else int(isinstance(value, dict))


def _parsed(cell: Any) -> Any:
    """A list or a mapping that a CSV file holds as text."""
    if isinstance(cell, str) and re.match(r"\s*[\[{]", cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
    return None if isinstance(cell, str) and not cell else cell


@dataclass
class RecordReader:
    """`known` names a model's fields, and `depth` is that of its questions if they are bare lists."""

    known: Sequence[str] = ()
    depth: int = 0
    split: str = "train"  # of a file that holds both `train` and `test`
    question: Columns | None = None
    answer: Columns | None = None
    encoding: str | None = None
    remembered: Sequence[Sequence[str]] = ((), ())  # the keys of the question and of the answer in training
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._spellings = {name.partition(".")[0].casefold(): name.partition(".")[0] for name in self.known}
        self._count, self.keys = 0, (list[str](), list[str]())

    def account(self) -> str:
        return " ".join([f"Read {counted(self._count, 'record')}.", *dict.fromkeys(self.notes)])

    def _named(self, keys: list[str], part: int) -> list[str]:
        """The keys of the question, or of the answer, as far as their names tell."""
        if asked := (self.question, self.answer)[part]:
            with suppress(*[DataError] * bool(part and self.known)):  # a question may come without its answer
                return [keys[at] for at in select(asked, keys, len(keys))]
        own, role = {name.casefold() for name in self.remembered[part]}, ("question", "answer")[part]
        free = [key for key in keys if not self.known or key.casefold() not in self._spellings]
        named = [key for key in free if key.casefold() in own and len(own) == 1]
        named = named or [key for key in free if (QUESTION, ANSWER)[part].fullmatch(key)]
        return named[:1] or [key for key in free if hinted_role(key) == role and part][:1]

    def _parts(self, value: Any) -> tuple[Any, Any]:
        if not isinstance(value, dict):
            return value, None
        keys = list(value)
        asked, answer = self._named(keys, 0), self._named(keys, 1)
        rest = [key for key in keys if key not in answer and (depth_of(value[key]) or hinted_role(key) != "id")]
        if not asked or (not self.question and not isinstance(value[asked[0]], dict) and len(rest) > 1):
            is_whole = asked and (
                self.depth if self.known else not any(depth_of(value[key]) for key in {*rest} - {*asked})
            )
            asked = asked if is_whole else rest
        if len(answer) > 1:
            raise DataError(f"the answer is one list or grid, and not the {listed(answer, 'key')}")
        self.keys = self.keys if self.keys[0] else (asked, answer)
        self.notes += [
            f"Left out the key {key[:30]}." for key in keys if key not in asked + answer and self._count < 100
        ]
        is_one = len(asked) == 1 and (isinstance(value[asked[0]], dict) or bool(self._named(asked, 0)))
        return value[asked[0]] if is_one else {key: value[key] for key in asked}, value[answer[0]] if answer else None

    def _with_keys(self, value: Any) -> Any:
        """Two parts are a question and its answer if they are a tuple, or the first has fields."""
        if not (isinstance(value, tuple | list) and len(value) == 2 and isinstance(plain(value[1]), list)):
            return value
        is_pair = isinstance(value[0], Mapping) or (isinstance(value, tuple) and depth_of(plain(value)) > self.depth)
        return dict(zip(("question", "answer"), value, strict=True)) if is_pair else value

    def _row(self, line: int, value: Any) -> RecordRow:
        try:
            if isinstance(value, Broken):
                raise DataError(value.fault)
            question, answer = self._parts(plain(self._with_keys(value)))
        except DataError as error:
            return RecordRow(line, fault=str(error))
        if isinstance(question, dict):
            question = {self._spellings.setdefault(key.casefold(), key): one for key, one in question.items()}
        return RecordRow(line, question, answer)

    def _items(self, value: Any) -> Sequence[Any]:
        """The records or questions that one value holds, or is."""
        if hasattr(value, "itertuples"):
            return [dict(zip(value.columns, row, strict=True)) for row in value.itertuples(index=False, name=None)]
        if not isinstance(value, Mapping):
            items = (
                value.tolist()
                if hasattr(value, "tolist")
                else value
                if isinstance(value, list | tuple)
                else list(value)
            )
            is_one = (
                self.depth
                and not any(isinstance(one, Mapping) for one in items)
                and depth_of(plain(items[:1])) <= self.depth
            )
            return [items] if is_one and items else items
        if any(
            str(key).casefold() in self._spellings or (QUESTION.fullmatch(str(key)) and not isinstance(one, list))
            for key, one in value.items()
        ):
            return [value]
        value = of_one_split(value, self.split, self.notes)
        holders = [one for one in (value, *value.values()) if _holds_mappings(one)]
        if not holders:
            return [value]
        return list(holders[0].values()) if isinstance(holders[0], Mapping) else holders[0]

    def values(self, source: Any) -> list[Any]:
        """The records of a Python value, as plain ones."""
        return [plain(self._with_keys(one)) for one in self._items(source)]

    def _of_a_sheet(self, sheet: Sheet) -> Iterator[tuple[int, Any]]:
        names = column_names(sheet.names or ())
        for line, cells in sheet.records:
            if names and isinstance(cells, list) and len(cells) == len(names):
                if any(one not in (None, "") for one in cells):
                    yield line, {name: _parsed(one) for name, one in zip(names, cells, strict=True) if name}
            elif names:
                yield line, Broken(f"the row does not have {len(names)} columns")
            elif isinstance(cells, list) and any(self._is_a_name(symbol(one)) for one in cells):
                names = column_names(cells)
            elif line < 30:
                self.notes.append(f"Took line {line} for a title.")
            else:
                break
        if not names:
            raise DataError("no record was found. Give JSON, or a table whose columns are named question and answer")

    def _is_a_name(self, word: str) -> bool:
        is_asked = word and word.casefold() in f"{self.question} {self.answer} {self.remembered}".casefold()
        return bool(
            is_asked or QUESTION.fullmatch(word) or ANSWER.fullmatch(word) or word.casefold() in self._spellings
        )

    def _of_a_file(self, source: Path | bytes) -> Iterator[tuple[int, Any]]:
        raw = (
            io.BytesIO(source)
            if isinstance(source, bytes)
            else open_puzzle_file(source.expanduser(), MAX_DOCUMENT_BYTES)
        )
        decoding = Decoding(self.encoding, self.notes)
        with raw, unpacked(raw, MAX_DOCUMENT_BYTES) as stream:
            if binary_kind(stream):
                sheets = SheetReader(Known(), decoding, split=self.split).of_stream(stream, MAX_DOCUMENT_BYTES)
                yield from (one for sheet in sheets for one in self._of_a_sheet(sheet))
                return
            check_document_size(text := decoding.decode(stream).read(MAX_DOCUMENT_BYTES + 1))
        if not is_json(text[:4096]):
            for sheet in SheetReader(Known(), Decoding()).of_stream(
                io.BufferedReader(io.BytesIO(text.encode())), MAX_DOCUMENT_BYTES
            ):
                yield from self._of_a_sheet(sheet)
            return
        values = list(json_values(text, remarks := list[int](), _whole_number))
        self.notes += [f"Took {listed(remarks, 'line')} for remarks."] * bool(remarks)
        is_document = (
            len(values) == 1 and isinstance(values[0][1], list | dict) and not isinstance(values[0][1], Broken)
        )
        yield from enumerate(self._items(values[0][1]), 1) if is_document else values

    def read(self, source: Any) -> Iterator[RecordRow]:
        """A `Path`, text, one record or question, or a list or DataFrame of them."""
        source = source.encode("utf-8-sig", "backslashreplace") if isinstance(source, str) else source
        for line, value in (
            self._of_a_file(source) if isinstance(source, Path | bytes) else enumerate(self._items(source), 1)
        ):
            self._count += 1
            yield self._row(line, value)


def _whole_number(digits: str) -> int | str:
    return int(digits) if len(digits) < 19 else digits


def _holds_mappings(value: Any) -> bool:
    items = list(value.values()) if isinstance(value, Mapping) else value if isinstance(value, list) else []
    return bool(items) and all(isinstance(one, Mapping) for one in items)
