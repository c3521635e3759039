"""The one table reader: from a file or a Python value to rows of symbols. `docs/tables.md` states its rules."""

import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from enso.files.cells import Splitter, names_a_whole_row, symbol
from enso.files.columns import Choice, Columns, Head, are_numbered, column_names, differs, filled, without_later_headers
from enso.files.sheets import Record, Sheet, file_sheets, value_sheet
from enso.files.streams import MAX_DOCUMENT_BYTES, open_puzzle_file, unpacked
from enso.files.structured import Broken
from enso.wording import counted, listed

_SAMPLED_ROWS = 1000


class Row(NamedTuple):
    line: int
    question: Sequence[str] = ()  # or the cells of a table that holds no pairs
    answer: Sequence[str] | None = None
    separator: str = ""
    fault: str = ""
    padding: Collection[str] = ()  # tokens that stand for no cell


def _usual_length(rows: Sequence[Sequence[Any]]) -> int:
    """Titles come first, so a tie goes to the later rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


@dataclass
class TableReader:
    """`cells`, `symbols` and `names` are what a model knows of the rows. Without a model, the table says it."""

    cells: int = 0
    symbols: Collection[str] = ()  # in lower case
    names: Sequence[str] = ()
    separator: str | None = None
    needs_pairs: bool = False
    is_answering: bool = False  # then a row of empty fields is a row of hidden cells
    header: bool | None = None
    columns: Sequence[str | int] = ()  # by name, or by number from 1
    notes: list[str] = field(default_factory=list)
    _lengths: Counter[int] = field(default_factory=Counter)
    _empty_lines: list[int] = field(default_factory=list)

    def read(self, rows: Any) -> Iterator[Row]:
        """A `Path`, text, one row, or a list, array or DataFrame of rows."""
        if isinstance(rows, Path):
            with open_puzzle_file(rows.expanduser(), MAX_DOCUMENT_BYTES) as stream:
                yield from self.read_stream(stream, MAX_DOCUMENT_BYTES)
        elif isinstance(rows, str | bytes):
            content = rows.encode("utf-8-sig", "backslashreplace") if isinstance(rows, str) else rows
            yield from self.read_stream(io.BytesIO(content), MAX_DOCUMENT_BYTES)
        else:
            yield from self._read_sheet(value_sheet(rows, self.symbols))

    def read_stream(self, raw: BinaryIO, max_bytes: int) -> Iterator[Row]:
        remarks: list[int] = []
        with unpacked(raw, max_bytes) as stream:
            for sheet in file_sheets(stream, max_bytes, self.cells, self.symbols, self.separator, remarks):
                yield from self._read_sheet(sheet)
        self.notes += [f"Took {listed(remarks, 'line')} for remarks."] * bool(remarks)

    def account(self) -> str:
        """What was read, and what was left out."""
        cells = self.cells or max(self._lengths, key=self._lengths.__getitem__, default=0)
        named = f", {self.names[0]} to {self.names[-1]}" if self.names else ""
        empty = [f"Passed over the empty {listed(self._empty_lines, 'line')}."] * bool(self._empty_lines)
        read = f"Read {counted(self._lengths.total(), 'row')} of {counted(cells, 'cell')}{named}."
        return " ".join([read, *dict.fromkeys(self.notes), *empty])

    def _find_header(self, head: list[Record]) -> tuple[list[str], list[Record]]:
        """The columns' names, if they have any, and the records beneath."""
        rows = [list(map(symbol, fields)) if isinstance(fields, list) else [] for _, fields in head]
        if is_one_column := _usual_length(rows) == 1:
            split = Splitter([fields[0] for _, fields in head if isinstance(fields, list)], self.cells, self.separator)
            rows = [
                words if len(words) != 1 or names_a_whole_row(words[0]) else list(split(fields[0]))
                for words, (_, fields) in zip(rows, head, strict=True)
            ]
        width = self.cells if self.cells and is_one_column else _usual_length(rows)
        place, first = Head(rows, width, self.symbols).find_header(self.cells, self.names, self.header)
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
        if self.cells and not self.names and not any(map(names_a_whole_row, names)):
            self.notes.append(f"Line {line} is the header: {listed(names)}.")
        return names if is_one_column or len(filled(names)) > 1 else [], head[first:]

    def _choose(self, columns: Columns) -> Choice:
        if self.columns:
            choice = columns.as_asked(self.columns, self.names, self.needs_pairs)
        else:
            choice = columns.choose(self.names, self.needs_pairs)
        names = [*columns.names, *[""] * len(columns.words)]
        own = [names[at] or str(place) for place, at in enumerate(choice.places, 1)]
        if not (self.cells or self.names or choice.are_whole_rows or are_numbered(own)):
            self.names = own
        for at, column in enumerate(columns.words):
            if at not in choice.places and (names[at] or at not in columns.empty):
                why = (
                    "is empty"
                    if at in columns.empty
                    else "differs in every row" * (at in columns.labels and differs(column))
                )
                self.notes.append(f"Left out the column {names[at] or at + 1}{', which ' * bool(why)}{why}.")
        return choice

    def _read_sheet(self, sheet: Sheet) -> Iterator[Row]:
        names, records = column_names(sheet.names or ()), sheet.records
        if sheet.names is None and (head := list(islice(records, _SAMPLED_ROWS))):
            names, head = self._find_header(head)
            is_like_a_row = bool(self.header) or all(name.casefold() in self.symbols for name in names)
            records = without_later_headers(chain(head, records), names, is_like_a_row)
        head = list(islice(records, _SAMPLED_ROWS))
        rows = [fields for _, fields in head if isinstance(fields, list)]
        if not rows:
            yield from (Row(line, fault=broken.fault) for line, broken in chain(head, records))
            return
        width = max(len(names), _usual_length(rows))
        sample = [[*fields, *[""] * width][:width] for fields in rows]
        columns = Columns(sample, names, sheet.index_names, self.cells, self.symbols)
        for row in _Layout(self, sheet, columns, self._choose(columns)).rows(chain(head, records)):
            if row.fault or any(row.question) or any(row.answer or ()) or (self.is_answering and row.question):
                self._lengths[len(row.question)] += 1
                yield row
            else:
                self._empty_lines.append(row.line)


class _Layout:
    """Turns each record into a row, once the columns are chosen."""

    def __init__(self, reader: TableReader, sheet: Sheet, columns: Columns, choice: Choice) -> None:
        self.sheet, self.places, self.width = sheet, choice.places, len(columns.words)
        self.splitters = [
            Splitter(columns.values[at][:200], *((0, None) if is_second else (reader.cells, reader.separator)))
            for is_second, at in enumerate(choice.places if choice.are_whole_rows else ())
        ]
        is_inferred = not (reader.cells or reader.columns or choice.are_whole_rows)
        self.stay_empty = [at for at in columns.empty - {*choice.places} if is_inferred or at >= len(columns.names)]
        self.shortest = 1 + max([*choice.places, *(at for at, own in enumerate(columns.words) if all(own))])

    def _fault(self, fields: Any) -> str:
        if isinstance(fields, Broken):
            return fields.fault
        if len(fields) < self.shortest or any(map(symbol, fields[self.width :])):
            unit = "cells" if self.width == len(self.places) and not self.splitters else "columns"
            return f"the row has {len(fields)} {unit}, not {self.width}"
        for at in (at for at in self.stay_empty if at < len(fields) and symbol(fields[at])):
            return f"column {at + 1} holds {symbol(fields[at])[:30]!r}, and is empty in the first rows; see --columns"
        return next((fields[at].fault for at in self.places if isinstance(fields[at], Broken)), "")

    def rows(self, records: Iterator[Record]) -> Iterator[Row]:
        for line, fields in records:
            if fault := self._fault(fields):
                is_empty = isinstance(fields, list) and not any(map(symbol, fields))
                yield Row(line, fault=fault * (not is_empty))
            elif self.splitters:
                question, *answer = (split(fields[at]) for split, at in zip(self.splitters, self.places, strict=True))
                yield Row(line, question, next(iter(answer), None), self.splitters[0].separator, "", self.sheet.padding)
            else:
                yield Row(line, [symbol(fields[at]) for at in self.places], None, self.sheet.separator)
