"""Any file as sheets of records. A record is a line's fields, and nothing is yet taken for a header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np

from enso.errors import DataError
from enso.files.cells import Words
from enso.files.fields import DELIMITERS, Field, Known, Splitter
from enso.files.streams import MAX_DOCUMENT_BYTES, Decoding, check_document_size, limited_lines
from enso.files.structured import (
    arrow_columns,
    binary_kind,
    is_json,
    json_values,
    load_arrays,
    padding_tokens,
    workbook_sheets,
)
from enso.files.values import Record, Sheet, of_one_split, records_sheet, value_sheet
from enso.wording import listed

_SAMPLE, MOST_TITLES = 200, 30  # lines
_NO_DELIMITER, _END = "\x1f", "\x1e"
_LISTS_IN_FIELDS = re.compile(r'(?m)^\[[^{}"\n]*\] *[;|\t] *[^\s]')  # which JSON never has
_FURNITURE = re.compile(r"\s*(```\w*|sep=.|(\|? *:?-{3,}:? *\|)+( *:?-{3,}:?)?)\s*")  # Markdown's, and Excel's hint


def _parsed(lines: Iterable[str], delimiter: str, skips_spaces: bool) -> Iterator[Record]:
    tidy = (line.strip() if delimiter == " " or (skips_spaces and not line.strip(" ")) else line for line in lines)
    reader = csv.reader(
        (line + "\n" for line in chain(tidy, [_END])), delimiter=delimiter, skipinitialspace=skips_spaces
    )
    end = 0
    with suppress(csv.Error):
        for fields in reader:
            if fields == [_END]:
                return
            if fields and fields[-1].endswith(f"{_END}\n"):
                break
            if len(fields) > 1 or "".join(fields).strip():
                yield end + 1, fields
            elif fields == [""]:  # written as `""`, which is a missing value and no empty line
                yield end + 1, [None]
            end = reader.line_num
    raise DataError(f"line {end + 1}: a quote is not closed")


def _is_regular(lines: Words, delimiter: str) -> bool:
    """Whether the delimiter gives nearly all records the same number of fields, and cuts no list apart."""
    records: list[Any] = []
    with suppress(DataError):  # the lines may end inside a field
        records.extend(fields for _, fields in _parsed(lines, delimiter, True) if fields != [None])
    width, count = max(Counter(map(len, records)).items(), key=lambda item: item[::-1], default=(0, 0))
    are_whole = all(len(re.findall(r"[\[(]", one)) == len(re.findall(r"[\])]", one)) for row in records for one in row)
    return width > 1 and count >= 0.9 * len(records) and are_whole


def _as_number(digits: str) -> int | str:
    """A long number is a whole row."""
    return int(digits) if len(digits) < 5 else digits


@dataclass
class SheetReader:
    """Turns a file or a Python value into sheets."""

    known: Known
    decoding: Decoding
    separator: str | None = None
    split: str = "train"  # of a file that holds both `train` and `test`
    splits_in_two: bool = False  # whether a record of two lists is a question and its answer

    def _delimiter(self, head: Words) -> str:
        """The one beside a question's or answer's name, or else the one that fits most lines."""
        texts = [line for line in head if line.strip()]
        for text, mark in ((text, mark) for text in texts[:MOST_TITLES] for mark in DELIMITERS):
            if (
                mark in text
                and any(map(self.known.is_name, text.split(mark)))
                and any(mark in other for other in texts[-20:])
            ):
                return mark
        splitter = Splitter(texts, Field(cells=self.known.cells), self.separator)
        found = "" if splitter.are_printed else splitter.separator
        if len(texts) > 1 and any(
            self.known.is_name(text.strip()) for text in texts[: min(MOST_TITLES, len(texts) - 1)]
        ):
            return ""  # the header of one column
        if self.separator is not None:
            return found
        marks = [mark for mark in DELIMITERS if not any(mark in symbol for symbol in self.known.symbols)]
        return next((mark for mark in (*found.strip(" "), *marks) if _is_regular(head, mark)), found)

    def _of_lines(self, lines: Iterator[str]) -> Sheet:
        lines = ("" if _FURNITURE.fullmatch(line) else line.strip("\x1a\ufeff") for line in lines)
        head = list(islice(lines, _SAMPLE))
        for field in self.known.question[:1] if 1 < len(head) < _SAMPLE else ():
            is_row = field.shape and self.known.is_row(text := "\n".join(head), field.cells)
            if is_row and Splitter([text], field).fitted([text]).shape == field.shape:
                return Sheet(iter([(1, [text])]), names=())  # one grid, typed as a grid
        if not (delimiter := self._delimiter(head)) and not any(line.startswith('"') for line in head):
            return Sheet(((at, [line]) for at, line in enumerate(chain(head, lines), 1) if line.strip()))
        skips_spaces = delimiter == " " or any(f'{delimiter} "' in line for line in head)
        return Sheet(_parsed(chain(head, lines), delimiter or _NO_DELIMITER, skips_spaces), delimiter)

    def _of_arrays(self, stream: BinaryIO) -> Sheet:
        arrays = of_one_split(load_arrays(stream), self.split, self.decoding.notes)
        if len(arrays) == 1:
            (array,) = arrays.values()
            is_grid = array.size == self.known.cells
            rows = (
                [row.tolist()] if row.ndim > 1 else row.tolist()
                for row in (array[None] if is_grid else np.atleast_2d(array))
            )
            return Sheet(enumerate(rows, 1), names=(), has_items=True)
        if len({len(np.atleast_1d(array)) for array in arrays.values()}) > 1:
            raise DataError(
                f"the arrays differ in length: {listed([f'{name} {one.shape}' for name, one in arrays.items()])}"
            )
        records = ([one.tolist() for one in row] for row in zip(*map(np.atleast_1d, arrays.values()), strict=True))
        padding = padding_tokens(getattr(stream, "name", ""))
        return Sheet(enumerate(records, 1), names=list(arrays), padding=padding, has_items=True)

    def of_value(self, value: Any) -> Sheet:
        if isinstance(value, Mapping):
            value = of_one_split(value, self.split, self.decoding.notes)
        return value_sheet(value, self.known, self.splits_in_two)

    def _of_json(self, document: str) -> Sheet:
        check_document_size(document)
        values = list(json_values(document, remarks := list[int](), _as_number))
        self.decoding.notes += [f"Took {listed(remarks, 'line')} for remarks."] * bool(remarks)
        if len(values) == 1 and isinstance(values[0][1], list | dict):
            return self.of_value(values[0][1])
        return records_sheet(values, self.known, self.splits_in_two)

    def of_stream(self, stream: BinaryIO, max_bytes: int) -> Iterator[Sheet]:
        if (kind := binary_kind(stream)) == "workbook":
            yield from map(Sheet, workbook_sheets(stream, self.decoding.notes))
        elif kind == "arrow":
            names, index, records = arrow_columns(stream, self.decoding)
            yield Sheet(records, names=names, index_names=index, has_items=True)
        elif kind == "array":
            yield self._of_arrays(stream)
        elif is_json(head := (text := self.decoding.decode(stream)).read(4096)) and not _LISTS_IN_FIELDS.search(head):
            yield self._of_json(head + text.read(MAX_DOCUMENT_BYTES))
        else:
            yield self._of_lines(limited_lines(head, text, max_bytes))
