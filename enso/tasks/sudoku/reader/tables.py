"""Workbooks, Parquet and NumPy arrays, through their libraries."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from enso.errors import DataError
from enso.files._json_values import Broken
from enso.files._records import load_arrays, parquet_columns, workbook_sheets
from enso.tasks.sudoku.reader.cells import Entry
from enso.tasks.sudoku.reader.documents import record_entries
from enso.tasks.sudoku.reader.lines import read_lines
from enso.tasks.sudoku.rules import to_text


def _workbook_lines(stream: BinaryIO, side: int) -> Iterator[str]:
    """With a form feed after each sheet, and without an empty margin."""
    for sheet in workbook_sheets(stream):
        rows = [list(map(_cell_text, row)) for _, row in sheet]
        margin = min((next(at for at, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
        yield from ("\t".join(row[min(margin, max(0, len(row) - side)) :]) for row in rows)
        yield "\f"


def _cell_text(cell: Any) -> str:
    if isinstance(cell, Broken) and not cell.shown:
        raise DataError(cell.fault)
    return cell.shown if isinstance(cell, Broken) else " ".join(str(cell).replace('"', "").split())


def read_workbook(stream: BinaryIO, side: int, skipped: list[int]) -> Iterator[Entry]:
    return read_lines(_workbook_lines(stream, side), side, skipped)


def read_parquet(stream: BinaryIO, side: int) -> Iterator[Entry]:
    names, _, rows = parquet_columns(stream)
    return (entry for line, row in rows for entry in record_entries(dict(zip(names, row, strict=True)), line, side))


def _as_rows(array: Any, side: int) -> Any:  # -> [rows, C]
    if array.dtype.kind not in "iuf" or not {(side * side,), (side, side)} & {array.shape, array.shape[1:]}:
        raise DataError(f"the array holds {array.dtype} in the shape {array.shape}, not rows of {side * side} numbers")
    return array.reshape(-1, side * side)


def read_arrays(stream: BinaryIO, side: int) -> Iterator[Entry]:
    """HRM's tokens are one above the digits, with 0 for padding. Its solutions lie in the file beside."""
    name = getattr(stream, "name", None)
    puzzles, *labels = (_as_rows(array, side) for array in load_arrays(stream))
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
