"""JSON, JSON Lines and OpenSudoku's XML."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from xml.parsers import expat

from enso.errors import DataError
from enso.files._decoding import check_document_size
from enso.files._json_values import Broken, json_values
from enso.tasks.sudoku.reader.cells import PUZZLE_NAMES, SIDE, SOLUTION_NAMES, Entry, find_named, make_entry
from enso.tasks.sudoku.reader.lines import read_lines


def read_json(text: str, side: int = SIDE, skipped: list[int] | None = None) -> Iterator[Entry]:
    check_document_size(text)
    for line, value in json_values(text, skipped):
        try:
            yield from (
                [Entry(line, fault=value.fault)] if isinstance(value, Broken) else record_entries(value, line, side)
            )
        except RecursionError:
            raise DataError(f"line {line}: the JSON is nested too deeply") from None


def _is_cell(value: Any) -> bool:
    return value is None or (isinstance(value, str | int | float) and len(_cell_text(value)) <= 3)


def _cell_text(value: Any) -> str:
    is_blank = value is None or value is False
    return (f"{value:g}" if isinstance(value, float) else "" if is_blank else str(value).strip()) or "."


def _is_row(value: Any, side: int) -> bool:
    if isinstance(value, list):
        return len(value) < 2 * side and _mostly(list(map(_is_cell, value)))
    return isinstance(value, str) and len(value) < 3 * side


def _mostly(flags: list[bool]) -> bool:
    """One damaged item should not make a grid into a list of many bad puzzles."""
    return all(flags) or (len(flags) > 3 and sum(flags) >= len(flags) - 1)


def _grid_entries(value: Any, line: int, side: int) -> list[Entry]:
    """What a value holds as one grid, or as text with grids in it. Empty if it is neither."""
    if isinstance(value, str):
        if not (entry := make_entry(line, value, side=side)).fault:
            return [entry]
        return [found._replace(line=line) for found in read_lines(value.splitlines(), side)]
    if not isinstance(value, list) or not value:
        return []
    shape = f"a list must hold {side * side} cells, or {side} rows of {side}"
    if _mostly(list(map(_is_cell, value))):
        rows = [value] if len(value) == side * side else None
    elif all(_is_row(row, side) for row in value) or (
        len(value) == side and _mostly([_is_row(row, side) for row in value])
    ):
        are_whole = all(isinstance(row, str) or (isinstance(row, list) and len(row) == side) for row in value)
        rows = value if are_whole else None
    else:
        return []
    if rows is None:
        return [Entry(line, fault=shape)]
    text = " ".join(row if isinstance(row, str) else " ".join(map(_cell_text, row)) for row in rows)
    return [make_entry(line, text, side=side)]


@lru_cache(64)
def _named_keys(keys: tuple[str, ...]) -> tuple[str | None, ...]:
    return tuple(
        next((keys[at] for at in find_named(list(keys), names)), None) for names in (PUZZLE_NAMES, SOLUTION_NAMES)
    )


def _solution_in(value: Any, line: int, side: int) -> dict[str, Any]:
    found = [] if value is None else _grid_entries(value, line, side)
    return {"solution": found[-1].puzzle, "solution_fault": found[-1].fault} if found else {}


def _unnamed_entries(record: dict[str, Any], line: int, side: int) -> list[Entry]:
    """With keys that tell nothing, a grid with blanks is a puzzle, and a full one its solution."""
    found, nested = [], []
    for value in record.values():
        is_long = isinstance(value, str | list) and len(json.dumps(value, default=str)) > 3 * side * side // 4
        if grids := _grid_entries(value, line, side) if is_long else []:
            found += grids
        elif isinstance(value, list | dict):
            inner = list(record_entries(value, line, side))
            nested += inner if any(entry.puzzle for entry in inner) else []
    puzzles = list({entry.puzzle: entry for entry in found if "0" in entry.puzzle}.values())
    solutions = [entry.puzzle for entry in found if entry.puzzle and "0" not in entry.puzzle]
    if len(puzzles) > 1 and all(
        a in ("0", b) or b == "0" for a, b in zip(puzzles[0].puzzle, puzzles[1].puzzle, strict=True)
    ):
        raise DataError(f'line {line}: an object holds two states of one grid; name the one to solve "puzzle"')
    if len(puzzles) == 1 and not nested and (solutions or len(found) == 1 or len(record) > len(found)):
        return [puzzles[0]._replace(solution=solutions[0] if solutions else "")]
    if puzzles or nested:
        return nested or found
    fault = next((entry.fault for entry in found if entry.fault), "an object holds no puzzle")
    is_chat = "role" in record and not found
    return (
        [] if is_chat else [Entry(line, solution=solutions[0] if solutions and "role" in record else "", fault=fault)]
    )


def record_entries(value: Any, line: int, side: int = SIDE) -> Iterator[Entry]:
    if isinstance(value, dict):
        puzzle_key, solution_key = _named_keys(tuple(value))
        named = None if puzzle_key is None else list(record_entries(value[puzzle_key], line, side))
        if named and len(named) == 1 and named[0].puzzle:
            yield named[0]._replace(**_solution_in(value.get(solution_key), line, side))
        elif named and (len(named) > 1 or _grid_entries(value[puzzle_key], line, side)):
            yield from named
        else:  # the named value may be only a title, or an instruction
            others = _unnamed_entries(value, line, side)
            yield from others if named is None or any(entry.puzzle for entry in others) else named
    elif grids := _grid_entries(value, line, side):
        yield from grids
    elif isinstance(value, list):
        for item in value:
            yield from record_entries(item, line, side)
    else:
        fault = make_entry(line, value, side=side).fault if isinstance(value, str) else "is not a puzzle"
        yield Entry(line, fault=f"{json.dumps(value, default=str)[:40]}: {fault}")


def read_xml(text: str, side: int = SIDE) -> Iterator[Entry]:
    check_document_size(text)
    parser = expat.ParserCreate()
    entries = []

    def on_element(name: str, attributes: dict[str, str]) -> None:
        if name.lower() == "game":
            entries.append(make_entry(parser.CurrentLineNumber, attributes.get("data", ""), side=side))

    def on_entity(*_: object) -> None:
        raise DataError(f"line {parser.CurrentLineNumber}: XML entities are not accepted")

    parser.StartElementHandler = on_element
    parser.EntityDeclHandler = on_entity
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise DataError(f"broken XML: {error}") from None
    yield from entries
