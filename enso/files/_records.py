"""The records of workbooks, Parquet files, NumPy arrays and JSON, through their libraries."""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from enso.errors import DataError
from enso.files._containers import ZIP, magic
from enso.files._decoding import MAX_DOCUMENT_BYTES, check_document_size, decode, files_behind, limited_lines
from enso.files._json_values import is_json, json_values

_KINDS = {ZIP: "workbook", b"PAR1": "parquet", b"\x93NUMPY": "array"}


def _library(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise DataError(f"{purpose} need the extra `tables`: pip install {name.partition('.')[0]}") from None


def _cell_text(value: Any) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:  # a spreadsheet keeps 15 digits
        return f"{value:.5E}"
    return "" if value is None else " ".join(str(value).replace('"', "").split())


def binary_kind(stream: BinaryIO) -> str | None:
    if magic(stream).startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError("the input is an old .xls workbook; save it as .xlsx or CSV")
    return next((kind for mark, kind in _KINDS.items() if magic(stream).startswith(mark)), None)


def workbook_lines(stream: BinaryIO, narrowest: int) -> Iterator[str]:
    """Sheet after sheet, so a line's number counts the rows of the earlier sheets. An empty margin is left out."""
    try:
        for sheet in _library("openpyxl", "workbooks").load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = [list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True)]
            margin = min((next(at for at, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
            width = max(map(len, rows), default=0)
            margin = min(margin, max(0, width - narrowest))
            yield from ("\t".join((row + [""] * (width - len(row)))[margin:]) for row in rows)
            yield "\f"
    except DataError:
        raise
    except (KeyError, OSError, ValueError, SyntaxError) as error:
        raise DataError(f"the workbook cannot be read: {error}") from None


def parquet_records(stream: BinaryIO) -> Iterator[tuple[int, Any]]:
    parquet = _library("pyarrow.parquet", "Parquet files")
    try:
        batches = parquet.ParquetFile(stream).iter_batches(4096)
        yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)
    except (OSError, _library("pyarrow", "").ArrowException) as error:
        raise DataError(f"the Parquet file cannot be read: {error}") from None


def load_arrays(stream: BinaryIO) -> list[Any]:
    """The array and, if it is HRM's inputs, the labels from the file beside."""
    name = getattr(stream, "name", None)
    is_file = isinstance(name, str) and name.endswith(".npy") and Path(name).is_file()
    try:
        arrays = [np.load(path, "r") for path in files_behind(Path(str(name)))] if is_file else [np.load(stream)]
    except (ValueError, EOFError, MemoryError) as error:
        raise DataError(f"the array cannot be read: {error}") from None
    if arrays[0].shape[:1] != arrays[-1].shape[:1]:
        raise DataError(f"there are {len(arrays[0])} inputs but {len(arrays[1])} labels")
    return arrays


def read_records(stream: BinaryIO, max_bytes: int, skipped: list[int]) -> tuple[bool, Iterator[tuple[int, Any]]]:
    """Whether they are lines of text, and each with its number."""
    if (kind := binary_kind(stream)) == "parquet":
        return False, parquet_records(stream)
    if kind == "array":
        rows = zip(*map(np.atleast_2d, load_arrays(stream)), strict=True)
        pairs = (zip(("question", "answer"), (one.ravel().tolist() for one in row), strict=False) for row in rows)
        return False, enumerate(map(dict, pairs), 1)
    if kind:
        return True, enumerate((line.strip("\f") for line in workbook_lines(stream, 2**30)), 1)
    text = decode(stream)
    if not is_json(head := text.read(4096)):
        return True, enumerate((line.strip("\x1a\ufeff") for line in limited_lines(head, text, max_bytes)), 1)
    check_document_size(document := head + text.read(MAX_DOCUMENT_BYTES))
    if len(values := list(json_values(document, skipped))) == 1 and isinstance(values[0][1], list):
        return False, enumerate(values[0][1], 1)
    return False, iter(values)
