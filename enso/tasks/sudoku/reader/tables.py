"""Workbooks, Parquet and NumPy arrays, through their libraries."""

import importlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from enso.errors import DataError
from enso.tasks.sudoku.reader.cells import Entry
from enso.tasks.sudoku.reader.decoding import files_behind
from enso.tasks.sudoku.reader.documents import record_entries
from enso.tasks.sudoku.reader.lines import read_lines
from enso.tasks.sudoku.rules import to_text


def _library(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise DataError(f"{purpose} need the extra `tables`: pip install {name.partition('.')[0]}") from None


def _cell_text(value: Any) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:  # a spreadsheet keeps 15 digits
        return f"{value:.5E}"
    return "" if value is None else " ".join(str(value).replace('"', "").split())


def read_workbook(stream: BinaryIO, side: int, skipped: list[int]) -> Iterator[Entry]:
    openpyxl = _library("openpyxl", "workbooks")

    def lines() -> Iterator[str]:
        """Sheet after sheet, so a line's number counts the rows of the earlier sheets."""
        try:
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state them wrongly
                rows = [list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True)]
                margin = min((next(at for at, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
                width = max(map(len, rows), default=0)
                margin = min(margin, max(0, width - side))
                yield from ("\t".join((row + [""] * (width - len(row)))[margin:]) for row in rows)
                yield "\f"
        except (KeyError, OSError, ValueError, SyntaxError) as error:
            raise DataError(f"the workbook cannot be read: {error}") from None

    return read_lines(lines(), side, skipped)


def read_parquet(stream: BinaryIO, side: int) -> Iterator[Entry]:
    parquet, rows = _library("pyarrow.parquet", "Parquet files"), count(1)
    try:
        for batch in parquet.ParquetFile(stream).iter_batches(4096):
            for record in batch.to_pylist():
                yield from record_entries(record, next(rows), side)
    except (OSError, _library("pyarrow", "").ArrowException) as error:
        raise DataError(f"the Parquet file cannot be read: {error}") from None


def _load(source: Any, side: int) -> Any:  # -> [rows, C]
    try:
        array = np.load(source, "r" if isinstance(source, Path) else None, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise DataError(f"the array cannot be read: {error}") from None
    if array.dtype.kind not in "iuf" or not {(side * side,), (side, side)} & {array.shape, array.shape[1:]}:
        raise DataError(f"the array holds {array.dtype} in the shape {array.shape}, not rows of {side * side} numbers")
    return array.reshape(-1, side * side)


def read_arrays(stream: BinaryIO, side: int) -> Iterator[Entry]:
    """HRM's tokens are one above the digits, with 0 for padding. Its solutions lie in the file beside."""
    name = getattr(stream, "name", None)
    is_file = isinstance(name, str) and name.endswith(".npy") and Path(name).is_file()
    puzzles, *labels = (_load(source, side) for source in (files_behind(Path(str(name))) if is_file else [stream]))
    if labels and len(labels[0]) != len(puzzles):
        raise DataError(f"there are {len(puzzles)} inputs but {len(labels[0])} labels")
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
