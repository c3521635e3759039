"""The one table reader: from a file or a Python value to rows of symbols. `docs/tables.md` states its rules."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

from enso.errors import DataError, require
from enso.files.cells import Words, filled, symbol
from enso.files.choice import Choice, by_columns, by_content, by_roles
from enso.files.columns import Sample, differs
from enso.files.fields import Field, Known, Splitter
from enso.files.header import Head, without_later_headers
from enso.files.layout import Layout, Row
from enso.files.names import ANSWER, QUESTION, Columns, are_numbered, column_names
from enso.files.sheets import SheetReader
from enso.files.streams import MAX_DOCUMENT_BYTES, Decoding, open_puzzle_file, unpacked
from enso.files.values import Record, Sheet
from enso.wording import counted, listed

_SAMPLED_ROWS = 1000


class Reading(TypedDict, total=False):
    """What a user may say of a table. The flags, the keys of `data=file` and Python's keywords have these names."""

    header: bool | None
    columns: Columns | None
    question: Columns | None
    answer: Columns | None
    encoding: str | None


def _usual_length(rows: Sequence[Sequence[Any]]) -> int:
    """Titles come first, so a tie goes to the later rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _span(fields: Sequence[Field]) -> str:
    first, last = (one.name or f"column {one.number}" for one in (fields[0], fields[-1]))
    return first if len(fields) == 1 else f"{first} to {last}"


@dataclass
class TableReader:
    """Reads a table for a model, or with none, finds out what the table holds and keeps that in `known`."""

    known: Known = field(default_factory=Known)
    separator: str | None = None
    is_answering: bool = False  # then every row keeps its place, and one of empty fields is a row of hidden cells
    split: str = "train"  # of a file that holds both `train` and `test`
    wants_answers: bool = False  # then a table of one part holds answers, and not questions
    header: bool | None = None
    columns: Columns | None = None
    question: Columns | None = None
    answer: Columns | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        require(not (self.columns and (self.question or self.answer)), "Pass --columns, or --question and --answer.")
        self.notes: list[str] = []
        self._sizes, self._empty_lines, self._columns_read = Counter[tuple[int, int]](), list[int](), ""

    def _sheets(self) -> SheetReader:
        splits_in_two = bool(self.question or self.answer or self.columns)
        return SheetReader(self.known, Decoding(self.encoding, self.notes), self.separator, self.split, splits_in_two)

    def read(self, rows: Any) -> Iterator[Row]:
        """A `Path`, text, one row, or a list, array or DataFrame of rows."""
        if isinstance(rows, Path):
            with open_puzzle_file(rows.expanduser(), MAX_DOCUMENT_BYTES) as stream:
                yield from self.read_stream(stream, MAX_DOCUMENT_BYTES)
        elif isinstance(rows, str | bytes):
            content = rows.encode("utf-8-sig", "backslashreplace") if isinstance(rows, str) else rows
            yield from self.read_stream(io.BytesIO(content), MAX_DOCUMENT_BYTES)
        else:
            yield from self._read_sheet(self._sheets().of_value(rows))

    def read_stream(self, raw: BinaryIO, max_bytes: int) -> Iterator[Row]:
        with unpacked(raw, max_bytes) as stream:
            for sheet in self._sheets().of_stream(stream, max_bytes):
                yield from self._read_sheet(sheet)

    def account(self) -> str:
        """What was read, and what was left out."""
        cells, answer_cells = max(self._sizes, key=self._sizes.__getitem__, default=(0, 0))
        size, count = counted(self.known.cells or cells, "cell"), self._sizes.total()
        read = f"Read {counted(count, 'row')} of {size}{self._columns_read}."
        if answer_cells:
            read = f"Read {counted(count, 'question')} of {size}, with answers of {answer_cells:,}{self._columns_read}."
        empty = [f"Passed over the empty {listed(self._empty_lines, 'line')}."] * bool(self._empty_lines)
        return " ".join([read, *dict.fromkeys(self.notes), *empty])

    def _is_name(self, word: str) -> bool:
        return self.known.is_name(word) or word in self.known.names

    def _find_header(self, head: list[Record], has_items: bool) -> tuple[list[str], list[Record]]:
        """The columns' names, if they have any, and the records beneath."""
        known, rows = self.known, [list(map(symbol, fields)) if isinstance(fields, list) else [] for _, fields in head]
        if (
            has_items
            and not self.header
            and (self.is_answering or len(rows[0]) < 3)
            and not any(map(self._is_name, rows[0]))
        ):
            return [], head
        if is_one_column := _usual_length(rows) == 1:
            values = [fields[0] for _, fields in head if isinstance(fields, list)]
            split = Splitter(values[:200], Field(cells=known.cells), self.separator)
            rows = [
                words if len(words) != 1 or self._is_name(words[0]) else list(split(fields[0]))
                for words, (_, fields) in zip(rows, head, strict=True)
            ]
        width = known.cells if known.cells and is_one_column else _usual_length(rows)
        place, first = Head(rows, width, known).find_header(self.header)
        if place is not None and is_one_column and self.is_answering and len(rows[place]) > 1 and not self.header:
            first, place = place, None  # a run of unseen symbols is a row, and keeps its place among the answers
        if titles := [line for at, (line, _) in enumerate(head[:first]) if at != place and any(rows[at])]:
            self.notes.append(f"Took {listed(titles, 'line')} for a title.")
        if place is None:
            if self.header is None and len(rows[first]) > 2 and are_numbered(rows[first]):
                self.notes.append(f"Line {head[first][0]} is read as a row. If it numbers the columns, pass --header.")
            return [], head[first:]
        line, fields = head[place]
        names = column_names(fields[fields[0] == "#" and len(fields) > width :])
        if known.cells and not known.names and not any(map(self._is_name, names)):
            self.notes.append(f"Line {line} is the header: {listed(names)}.")
        return names if is_one_column or len(filled(names)) > 1 else [], head[first:]

    def choose(self, sample: Sample) -> Choice:
        if self.question or self.answer:
            choice = by_roles(sample, self.question or (), self.answer or ())
        else:
            choice = by_columns(sample, self.columns) if self.columns else by_content(sample)
        if self.wants_answers:
            choice = Choice([*choice.answer] or choice.question)
        elif not choice.question and self.known.needs_pairs:
            answer = listed([sample.title(at) for at in choice.answer], "column")
            raise DataError(f"there is no question, only the answer in the {answer}. If that is wrong, pass --question")
        for at in sorted(set(range(sample.width)) - {*choice.question, *choice.answer}):
            is_label = at in sample.labels and differs(sample.words[at])
            why = ", which is empty" if at in sample.empty else ", which differs in every row" * is_label
            self.notes += [f"Left out the column {sample.title(at)}{why}."] * bool(
                sample.name(at) or at not in sample.empty
            )
        return choice if choice.question else Choice([*choice.answer])

    def _remember(self, layout: Layout) -> None:
        """Keeps what the first sheet shows, for the later ones and for the model."""
        question, answer = layout.question.fields, layout.answer.fields
        names: Words = [one.name or str(place) for place, one in enumerate(question, 1)]
        if answer:
            is_plain = QUESTION.fullmatch(question[0].name) and ANSWER.fullmatch(answer[0].name)
            self._columns_read = "" if is_plain else f": {_span(question)}, and {_span(answer)}"
        elif layout.question.are_cells:
            names, question = self.known.names or (() if are_numbered(names) else names), []
            self._columns_read = f", {names[0]} to {names[-1]}" if names else ""
        else:
            question = [replace(one, name="", number=0) for one in question]  # another file's may be an answer
        if not (self.known.cells or self.known.headers):
            self.known = replace(self.known, names=() if question else names, question=question, answer=answer)

    def _read_sheet(self, sheet: Sheet) -> Iterator[Row]:
        names, records = column_names(sheet.names or ()), sheet.records
        if sheet.names is None and (head := list(islice(records, _SAMPLED_ROWS))):
            names, head = self._find_header(head, sheet.has_items)
            is_like_a_row = bool(self.header) or all(name.casefold() in self.known.symbols for name in names)
            records = without_later_headers(chain(head, records), names, is_like_a_row)
        head = list(islice(records, _SAMPLED_ROWS))
        if not (rows := [fields for _, fields in head if isinstance(fields, list)]):
            yield from (Row(line, fault=broken.fault) for line, broken in chain(head, records))
            return
        width = max(len(names), _usual_length(rows), 1)
        sample = Sample([[*fields, *[""] * width][:width] for fields in rows], names, sheet.index_names, self.known)
        is_inferred = not (self.is_answering or self.columns or self.question or self.answer)
        self._remember(layout := Layout(sheet, sample, self.choose(sample), self.separator, is_inferred))
        for row, is_gap in layout.rows(chain(head, records)):
            if self.is_answering:
                is_empty = is_gap and not sheet.has_items and not (row.question and row.answer is None)
            else:
                is_empty = is_gap or not (row.fault or any(row.question) or any(row.answer or ()))
            if is_empty:
                self._empty_lines.append(row.line)
            else:
                self._sizes[len(row.question), len(row.answer or ())] += 1
                yield row
