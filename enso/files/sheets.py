"""Any file or Python value as sheets of records. A record is a line's fields, and nothing is yet taken for a header."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from enso.errors import DataError
from enso.files.cells import DELIMITERS, HIDDEN, Splitter, names_a_whole_row
from enso.files.streams import MAX_DOCUMENT_BYTES, check_document_size, decode, limited_lines
from enso.files.structured import (
    Broken,
    binary_kind,
    is_json,
    json_values,
    load_arrays,
    padding_tokens,
    parquet_columns,
    workbook_sheets,
)

_SAMPLE, MOST_TITLES = 200, 30  # lines
_NO_DELIMITER, _END = "\x1f", "\x1e"
_FURNITURE = re.compile(r"\s*(```\w*|sep=.|(\|? *:?-{3,}:? *\|)+( *:?-{3,}:?)?)\s*")  # Markdown's, and Excel's hint
Record = tuple[int, Any]  # a line, and its fields or why it is `Broken`


class Sheet(NamedTuple):
    records: Iterator[Record]
    separator: str = " "
    names: Sequence[Any] | None = None  # where the format keeps them apart from the rows
    index_names: Collection[str] = ()  # the columns that pandas marked as its index
    padding: Collection[str] = ()  # tokens that stand for no cell


def _parsed(lines: Iterable[str], delimiter: str, skips_spaces: bool) -> Iterator[Record]:
    tidy = (line.strip() if delimiter == " " else line for line in lines)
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
            end = reader.line_num
    raise DataError(f"line {end + 1}: a quote is not closed")


def _text_sheet(lines: Iterator[str], cells: int, separator: str | None) -> Sheet:
    """The delimiter is the one beside a question's or answer's column, or else the one that fits most lines."""
    lines = ("" if _FURNITURE.fullmatch(line) else line.strip("\x1a\ufeff") for line in lines)
    head = list(islice(lines, _SAMPLE))
    texts = [line for line in head if line.strip()]
    splitter = Splitter(texts, cells, separator)
    headers = (mark for text in texts[:MOST_TITLES] for mark in DELIMITERS if _is_header_of_rows(text, mark, texts))
    delimiter = next(headers, "" if splitter.are_lists else splitter.separator)
    if not delimiter and not any(text.startswith('"') for text in texts):
        return Sheet(((at, [line]) for at, line in enumerate(chain(head, lines), 1) if line.strip()))
    skips_spaces = delimiter == " " or any(f'{delimiter} "' in text for text in texts)
    return Sheet(_parsed(chain(head, lines), delimiter or _NO_DELIMITER, skips_spaces), delimiter)


def _is_header_of_rows(text: str, delimiter: str, texts: Sequence[str]) -> bool:
    is_named = delimiter in text and any(map(names_a_whole_row, text.split(delimiter)))
    return is_named and any(delimiter in other for other in texts[-20:])


def _plain(value: object) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _value_sheet(values: Iterable[Record]) -> Sheet:
    """Each value is a row: text, a list of fields, or a mapping from the columns' names."""
    rest = ((line, _plain(value)) for line, value in values)
    head = list(islice(rest, _SAMPLE))
    keys = list(dict.fromkeys(key for _, value in head if isinstance(value, Mapping) for key in value))

    def fields(value: Any) -> Any:
        if isinstance(value, Broken):
            return value
        if not keys:
            is_flat = isinstance(value, list | tuple) and not any(isinstance(one, list | tuple) for one in value)
            return list(value) if is_flat else [value]
        if not isinstance(value, Mapping) or value.keys() - keys:
            return Broken("its keys differ from those of the first rows")
        return [_plain(value.get(key, Broken(f"it has no {key!r}"))) for key in keys]

    return Sheet(((line, fields(value)) for line, value in chain(head, rest)), names=keys or None)


def value_sheet(rows: Any, symbols: Collection[str] = ()) -> Sheet:
    """One row, or a list, array or DataFrame of rows, or a mapping of columns."""
    if hasattr(rows, "itertuples"):
        records = (list(map(_plain, row)) for row in rows.itertuples(index=False, name=None))
        return Sheet(enumerate(records, 1), names=list(rows.columns))
    if isinstance(rows, Mapping):
        tables = [one for one in rows.values() if isinstance(one, list) and one and isinstance(one[0], list | dict)]
        if rows.keys() >= {"columns", "data"}:
            return Sheet(enumerate(rows["data"], 1), names=rows["columns"])
        if len(tables) == 1 and (len(rows) == 1 or isinstance(tables[0][0], dict)):
            return value_sheet(tables[0])
        columns = [list(one.values()) if isinstance(one, Mapping) else _plain(one) for one in rows.values()]
        if all(isinstance(one, list) and len(one) == len(columns[0]) for one in columns) and (
            len(columns) > 2
            or any(len(str(item)) > 1 and str(item) not in symbols for one in columns for item in one[:1])
        ):
            return Sheet(enumerate(map(list, zip(*columns, strict=True)), 1), names=list(rows))
        rows = [rows]
    items = list(map(_plain, _plain(rows)))
    are_cells = not any(isinstance(one, Iterable) and one not in (*symbols, *HIDDEN) for one in items)
    return _value_sheet(enumerate([items] if items and are_cells else items, 1))


def _as_number(digits: str) -> int | str:
    """A long number is a whole row."""
    return int(digits) if len(digits) < 5 else digits


def file_sheets(
    stream: BinaryIO, max_bytes: int, cells: int, symbols: Collection[str], separator: str | None, remarks: list[int]
) -> Iterator[Sheet]:
    """`cells`, `symbols` and `separator` are what is known of the rows. `remarks` gets the lines of JSON's."""
    if (kind := binary_kind(stream)) == "workbook":
        yield from map(Sheet, workbook_sheets(stream))
    elif kind == "parquet":
        names, index, records = parquet_columns(stream)
        yield Sheet(records, names=names, index_names=index)
    elif kind == "array":
        arrays = load_arrays(stream)
        if len(arrays) == 1:
            yield Sheet(enumerate((row.ravel().tolist() for row in np.atleast_2d(arrays[0])), 1), names=())
        else:
            pairs = ([one.ravel().tolist() for one in pair] for pair in zip(*arrays, strict=True))
            yield Sheet(enumerate(pairs, 1), names=("question", "answer"), padding=padding_tokens(stream.name))
    elif not is_json(head := (text := decode(stream)).read(4096)):
        yield _text_sheet(limited_lines(head, text, max_bytes), cells, separator)
    else:
        check_document_size(document := head + text.read(MAX_DOCUMENT_BYTES))
        values = list(json_values(document, remarks, _as_number))
        is_whole = len(values) == 1 and isinstance(values[0][1], list | dict)
        yield value_sheet(values[0][1], symbols) if is_whole else _value_sheet(values)
