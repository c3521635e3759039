"""Reads Sudokus from any file that `docs/data.md` lists, and pairs them with their solutions.

It shares the way from bytes to values with the table reader, but finds its own columns and keys. That reader takes over
ten times as long for a row, and does not look for a grid under any key, or inside a sentence.
"""

import io
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, BinaryIO
from xml.parsers import expat

import numpy as np

from enso.errors import DataError
from enso.files.names import hinted_role
from enso.files.streams import MAX_DOCUMENT_BYTES, Decoding, check_document_size, limited_lines, unpacked
from enso.files.structured import (
    Broken,
    arrow_columns,
    binary_kind,
    is_json,
    json_values,
    load_arrays,
    workbook_sheets,
)
from enso.tasks.sudoku.cells import PUZZLE_NAMES, SIDE, SOLUTION_NAMES, Entry, find_named, make_entry
from enso.tasks.sudoku.layouts import read_lines
from enso.tasks.sudoku.rules import to_text

_REMEMBERED = 2**16  # puzzles, for a file that lists all its solutions afterwards


def read_json(text: str, side: int = SIDE, skipped: list[int] | None = None) -> Iterator[Entry]:
    check_document_size(text)
    for line, value in json_values(text, skipped):
        try:
            yield from (
                [Entry(line, fault=value.fault)] if isinstance(value, Broken) else record_entries(value, line, side)
            )
        except RecursionError:
            raise DataError(f"line {line}: the JSON is nested too deeply") from None


def _is_cell(value: object) -> bool:
    return value is None or (isinstance(value, str | int | float) and len(_cell_text(value)) <= 3)


def _cell_text(value: object) -> str:
    is_blank = value is None or value is False
    return (f"{value:g}" if isinstance(value, float) else "" if is_blank else str(value).strip()) or "."


def _is_row(value: object, side: int) -> bool:
    if isinstance(value, list):
        return len(value) < 2 * side and _mostly(list(map(_is_cell, value)))
    return isinstance(value, str) and len(value) < 3 * side


def _mostly(flags: list[bool]) -> bool:
    """One damaged item should not make a grid into a list of many bad puzzles."""
    return all(flags) or (len(flags) > 3 and sum(flags) >= len(flags) - 1)


def grid_entries(value: object, line: int, side: int) -> list[Entry]:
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


def _solution_in(value: object, line: int, side: int) -> dict[str, Any]:
    found = [] if value is None else grid_entries(value, line, side)
    return {"solution": found[-1].puzzle, "solution_fault": found[-1].fault} if found else {}


def _unnamed_entries(record: dict[str, Any], line: int, side: int) -> list[Entry]:
    """With keys that tell nothing, a grid with blanks is a puzzle, and a full one its solution."""
    found, nested = [], []
    for value in record.values():
        is_long = isinstance(value, str | list) and len(json.dumps(value, default=str)) > 3 * side * side // 4
        if grids := grid_entries(value, line, side) if is_long else []:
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


def record_entries(value: object, line: int, side: int = SIDE) -> Iterator[Entry]:
    if isinstance(value, dict):
        puzzle_key, solution_key = _named_keys(tuple(value))
        named = None if puzzle_key is None else list(record_entries(value[puzzle_key], line, side))
        if named and len(named) == 1 and named[0].puzzle:
            yield named[0]._replace(**_solution_in(value.get(solution_key), line, side))
        elif named and (len(named) > 1 or grid_entries(value[puzzle_key], line, side)):
            yield from named
        else:  # the named value may be only a title, or an instruction
            others = _unnamed_entries(value, line, side)
            yield from others if named is None or any(entry.puzzle for entry in others) else named
    elif grids := grid_entries(value, line, side):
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


def _workbook_lines(stream: BinaryIO, side: int, notes: list[str]) -> Iterator[str]:
    """With a form feed after each sheet, and without an empty margin."""
    for sheet in workbook_sheets(stream, notes):
        rows = [list(map(_workbook_text, row)) for _, row in sheet]
        margin = min((next(at for at, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
        yield from ("\t".join(row[min(margin, max(0, len(row) - side)) :]) for row in rows)
        yield "\f"


def _workbook_text(cell: object) -> str:
    if isinstance(cell, Broken) and not cell.shown:
        raise DataError(cell.fault)
    return cell.shown if isinstance(cell, Broken) else " ".join(str(cell).replace('"', "").split())


def read_arrow(stream: BinaryIO, side: int, decoding: Decoding) -> Iterator[Entry]:
    names, _, rows = arrow_columns(stream, decoding)
    return (entry for line, row in rows for entry in record_entries(dict(zip(names, row, strict=True)), line, side))


def _as_rows(array: Any, side: int) -> Any:  # -> [rows, C]
    if array.dtype.kind not in "iuf" or not {(side * side,), (side, side)} & {array.shape, array.shape[1:]}:
        raise DataError(f"the array holds {array.dtype} in the shape {array.shape}, not rows of {side * side} numbers")
    return array.reshape(-1, side * side)


def read_arrays(stream: BinaryIO, side: int) -> Iterator[Entry]:
    """HRM's tokens are one above the digits, with 0 for padding. Its solutions lie in the file beside."""
    name = getattr(stream, "name", None)
    if len(arrays := load_arrays(stream)) > 2 or len({np.size(array) for array in arrays.values()}) > 1:
        raise DataError(f"the file holds the arrays {', '.join(arrays)}, and not just puzzles and their solutions")
    puzzles, *labels = (
        _as_rows(arrays[key], side) for key in sorted(arrays, key=lambda key: hinted_role(key) == "answer")
    )
    lowest = int(
        str(name).endswith("__inputs.npy") or (np.median(puzzles[:99].min(1)) == 1 and puzzles[:99].max() > side)
    )
    allowed = np.arange(lowest, side + lowest + 1)

    def cells(row: Any) -> tuple[str, str]:
        if lowest <= row.min() <= row.max() <= allowed[-1] and not (row % 1).any():
            return to_text(row - lowest), ""
        return "", f"{row[~np.isin(row, allowed)][0]} is not among {lowest} to {side + lowest}"

    for at, row in enumerate(puzzles):
        (puzzle, fault), (solution, solution_fault) = cells(row), cells(labels[0][at]) if labels else ("", "")
        yield Entry(at + 1, fault=fault) if fault else Entry(at + 1, puzzle, solution, "", solution_fault)


def _solves(grid: str, puzzle: Entry, share: float = 1.0) -> bool:
    kept = [clue == digit for clue, digit in zip(puzzle.puzzle, grid, strict=False) if clue != "0"]
    return "0" in puzzle.puzzle and not puzzle.solution and bool(kept) and sum(kept) >= share * len(kept)


def _full_grid(entry: Entry) -> str:
    return entry.solution if entry.fault else "" if "0" in entry.puzzle else entry.puzzle


def pair_solutions(entries: Iterable[Entry], skipped: list[int]) -> Iterator[Entry]:
    held: Entry | None = None
    waiting: deque[Entry] = deque(maxlen=_REMEMBERED)
    is_paired = False
    for entry in entries:
        if held and not is_paired:
            if grid := _full_grid(entry):
                is_paired = True
                if _solves(grid, held, 0.8):  # a damaged solution is still this puzzle's
                    held = held._replace(solution=grid)
                    continue
                if held.fault and not held.solution and not entry.solution:
                    skipped.append(entry.line)
                    continue
            elif (grid := _full_grid(held)) and _solves(grid, entry):
                held, is_paired = entry._replace(solution=grid), True
                continue
        if held:
            yield held._replace(solution="") if held.fault else held
            if not held.solution and not _full_grid(held):
                waiting.append(held)
        held, is_paired = entry, bool(entry.puzzle and entry.solution)
        if waiting and (grid := _full_grid(entry)):
            place = next((at for at in range(min(8, len(waiting))) if _solves(grid, waiting[at])), None)
            if place is not None or waiting[0].fault:
                for _ in range((place or 0) + 1):
                    waiting.popleft()
                skipped.append(entry.line)
                held = None
    if held:
        yield held._replace(solution="") if held.fault else held


def _entries(stream: BinaryIO, max_bytes: int, side: int, skipped: list[int], decoding: Decoding) -> Iterator[Entry]:
    if (kind := binary_kind(stream)) == "workbook":
        return read_lines(_workbook_lines(stream, side, decoding.notes), side, skipped)
    if kind:
        return read_arrow(stream, side, decoding) if kind == "arrow" else read_arrays(stream, side)
    text = decoding.decode(stream)
    head = text.read(4096)
    if is_json(head):
        return read_json(head + text.read(MAX_DOCUMENT_BYTES), side, skipped)
    if re.match(r"\s*<[?!a-zA-Z]", head):
        return read_xml(head + text.read(MAX_DOCUMENT_BYTES), side)
    return read_lines(limited_lines(head, text, max_bytes), side, skipped)


def read_stream(
    stream: BinaryIO,
    max_bytes: int = MAX_DOCUMENT_BYTES,
    side: int = SIDE,
    skipped: list[int] | None = None,
    decoding: Decoding | None = None,
) -> Iterator[Entry]:
    """One entry for each puzzle, good or bad, in order. Raises `DataError` if the whole is unreadable.

    `skipped` gets the numbers of the lines that were taken for titles, comments or stray solutions.
    """
    skipped = [] if skipped is None else skipped
    with unpacked(stream, max_bytes) as inner:
        yield from pair_solutions(_entries(inner, max_bytes, side, skipped, decoding or Decoding()), skipped)


def read_text(text: str, side: int = SIDE) -> list[Entry]:
    return list(read_stream(io.BytesIO(text.encode("utf-8-sig", "replace")), side=side))


def describe_skipped(lines: list[int]) -> str:
    shown = ", ".join(map(str, sorted(lines)[:8])) + ", ..." * (len(lines) > 8)
    return f"Skipped {len(lines):,} {'line' if len(lines) == 1 else 'lines'} of titles, comments or solutions: {shown}"
