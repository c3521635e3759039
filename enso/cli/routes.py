"""Which learner gets the rows of `enso learn`: that of records, or one of tables."""

import json
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from enso.data.records import checked
from enso.errors import DataError
from enso.files.cells import symbol
from enso.files.fields import Known
from enso.files.names import column_names
from enso.files.records import RecordRow
from enso.files.sheets import SheetReader
from enso.files.streams import Decoding
from enso.files.structured import Broken
from enso.files.tables import TableReader
from enso.tasks.records import Records, wide_table

_KEYS = {1: ["row"], 2: ["question", "answer"]}
_FEW, _MANY = 100, 1000  # rows of one size: too few for the learner of pairs, and enough for it


def _table_flags(reading: dict[str, Any]) -> Any:
    return {key: value for key, value in reading.items() if key != "blank"}


def _records(rows: Any, reading: dict[str, Any], most: int | None = None) -> list[RecordRow]:
    return list(islice(Records().reader("train", **_table_flags(reading)).read(rows), most))


def _size(value: Any) -> tuple[int, ...]:
    return (len(value), *_size(value[0])) if isinstance(value, list) and value else ()


def route_of(
    rows: Any, reading: dict[str, Any], is_unique: bool, has_checker: bool
) -> Literal["records", "table", "either"]:
    """Lists and grids make records, if their sizes differ, the questions have fields, or they are few."""
    if (
        reading.get("blank") is not None
        or reading.get("columns")
        or (isinstance(rows, Path) and not rows.expanduser().is_file())
    ):
        return "table"
    if not has_checker and (reading.get("question") or reading.get("answer")):
        try:
            is_few = len(list(islice(TableReader(**_table_flags(reading)).read(rows), _MANY))) < _MANY
        except DataError:
            is_few = False
        if is_few and wide_table(rows, **_table_flags(reading)):
            return "either"
    try:
        first = _records(rows, reading, _MANY)
    except (DataError, OSError):
        return "table"  # whose reader says what is wrong
    found = [row for row in first if isinstance(row.answer, list) and row.question not in (None, {})]
    if len(found) <= len(first) / 2 or all(isinstance(row.question, str) for row in found):
        return "table"
    sizes = [_size(row.answer) for row in found]
    is_mixed = sizes.count(max(set(sizes), key=sizes.count)) < 0.9 * len(sizes)
    is_nested = any(isinstance(row.question, dict) for row in found)
    if not (is_mixed or is_nested or len(first) < (_MANY if is_unique else _FEW)):
        return "table"
    is_one_size = len(set(sizes)) == 1 and len(first) >= _FEW
    if is_one_size and (not is_nested or reading.get("question")):
        return "table" if len(first) == _MANY else "either"
    try:
        checked(first)  # so that a fault is named before the slow imports
    except DataError as error:
        raise DataError(f"{rows}: {error}" if isinstance(rows, Path) else str(error)) from None
    return "records"


def in_a_file(rows: Any, path: Path, reading: dict[str, Any], as_records: bool) -> Path:
    """Rows in memory are written as JSON Lines, so that they are read as a file's are. A row's line is its place."""
    if isinstance(rows, Path):
        return rows
    if isinstance(rows, str | bytes):
        path.write_bytes(rows.encode("utf-8-sig", "backslashreplace") if isinstance(rows, str) else rows)
        return path
    if as_records and not wide_table(rows, **_table_flags(reading)):
        values = Records().reader("train").values(rows)
        path.write_text("".join(f"{json.dumps(value)}\n" for value in values))
        return path
    names_parts = any(map(reading.get, ("columns", "question", "answer")))
    sheet = SheetReader(Known(), Decoding(), splits_in_two=names_parts).of_value(rows)
    names = column_names(sheet.names or ())
    with path.open("w") as stream:
        for line, fields in sheet.records:
            for broken in (
                one for one in (fields if isinstance(fields, list) else [fields]) if isinstance(one, Broken)
            ):
                raise DataError(f"row {line}: {broken.fault}")
            # JSON has no tuples, so a grid and a pair of lists are told apart by their keys.
            keys = names or (_KEYS.get(len(fields)) if any(isinstance(one, list | tuple) for one in fields) else None)
            print(json.dumps(dict(zip(keys, fields, strict=True)) if keys else fields, default=symbol), file=stream)
    return path
