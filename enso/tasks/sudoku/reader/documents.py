"""JSON, JSON Lines and OpenSudoku's XML."""

import json
import re
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from enso.errors import DataError
from enso.tasks.sudoku.reader.cells import CELLS, PUZZLE_NAMES, SIDE, SOLUTION_NAMES, Entry, find_named, make_entry
from enso.tasks.sudoku.reader.decoding import check_document_size

_VALUE_START = re.compile(r"\S")


def read_json(text: str) -> Iterator[Entry]:
    check_document_size(text)
    # Whole numbers stay text, since a puzzle may be written as one with 81 digits.
    decoder = json.JSONDecoder(parse_int=str)
    place, line = 0, 1
    while found := _VALUE_START.search(text, place):
        start = found.start()
        line += text.count("\n", place, start)
        try:
            value, place = decoder.raw_decode(text, start)
            entries = list(_entries(value, line))
        except RecursionError:
            raise DataError(f"line {line}: the JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            place = text.find("\n", start) % (len(text) + 1)
            if not _is_json_lines(text):
                raise DataError(f"line {error.lineno}: broken JSON: {error.msg}") from None
            entries = [Entry(line, fault=f"broken JSON: {error.msg}")]
        yield from entries
        line += text.count("\n", start, place)


def _is_json_lines(text: str) -> bool:
    first = text[: 2**16].split("\n")[:20]
    return sum(line.startswith("{") for line in first) > 1


def _is_cell(value: Any) -> bool:
    return value is None or isinstance(value, float) or (isinstance(value, str) and len(value) <= 2)


def _is_row(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) < 2 * SIDE and all(map(_is_cell, value))
    return isinstance(value, str) and len(value) < 3 * SIDE


def _is_grid(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and (all(map(_is_cell, value)) or all(map(_is_row, value)))
    return isinstance(value, str)


def _cell_text(value: Any) -> str:
    text = "" if value is None else f"{value:g}" if isinstance(value, float) else value.strip()
    return text or "0"


def _rows(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    return ["".join(map(_cell_text, row)) if isinstance(row, list) else _cell_text(row) for row in value]


def _grid_entry(line: int, puzzle: Any, solution: Any = None) -> Entry:
    if not _is_grid(puzzle):
        return Entry(line, fault=f"{json.dumps(puzzle)[:40]} is not a puzzle")
    if isinstance(puzzle, list):
        lengths = {len(row) for row in puzzle if isinstance(row, list)}
        if lengths - {SIDE} or (not lengths and all(map(_is_cell, puzzle)) and len(puzzle) != CELLS):
            return Entry(line, fault=f"a list must hold {CELLS} cells, or {SIDE} rows of {SIDE}")
    return make_entry(line, "".join(_rows(puzzle)), "".join(_rows(solution)) if _is_grid(solution) else "")


def _entries(value: Any, line: int) -> Iterator[Entry]:
    if isinstance(value, list) and not _is_grid(value):
        for item in value:
            yield from _entries(item, line)
    elif isinstance(value, dict):
        values = list(value.values())
        puzzles, solutions = (find_named(list(value), names) for names in (PUZZLE_NAMES, SOLUTION_NAMES))
        nested = [
            item for item in values if isinstance(item, list | dict) or (isinstance(item, str) and len(item) == CELLS)
        ]
        if puzzles and _is_grid(values[puzzles[0]]):
            yield _grid_entry(line, values[puzzles[0]], values[solutions[0]] if solutions else None)
        elif puzzles or len(nested) == 1:
            yield from _entries(values[puzzles[0]] if puzzles else nested[0], line)
        else:
            yield Entry(line, fault='an object has no key "puzzle"')
    else:
        yield _grid_entry(line, value)


def read_xml(text: str) -> Iterator[Entry]:
    check_document_size(text)
    parser = expat.ParserCreate()
    entries = []

    def on_element(name: str, attributes: dict[str, str]) -> None:
        if name.lower() == "game":
            entries.append(make_entry(parser.CurrentLineNumber, attributes.get("data", "")))

    def on_entity(*_: object) -> None:
        raise DataError(f"line {parser.CurrentLineNumber}: XML entities are not accepted")

    parser.StartElementHandler = on_element
    parser.EntityDeclHandler = on_entity
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise DataError(f"broken XML: {error}") from None
    yield from entries
