"""The values in files that have a structure of their own: JSON, workbooks, Parquet and NumPy's arrays."""

import importlib
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from enso.errors import DataError
from enso.files.streams import ZIP, decode, files_behind, magic

# A line of prose, a comment or a fence. One that holds a puzzle is no remark, unless it is marked as one.
_REMARK = r'[ \t]*(?:(?://|\#|```|~~~|/\*)[^\n]*|(?:(?![\d.]{16})[^"{}\[\]\n])*)'
_AT_THE_START = re.compile(r'\s*(\{|\[\s*([\[{"\]]|null|\d+\s*,))')
_AFTER_REMARKS = re.compile(r'[ \t]*(\{\s*"|\[\s*[\[{"]|\[(\s*\d+\s*,){26})')
_IS_REMARK = re.compile(_REMARK)
_NEXT = re.compile(r"[^\s,]")
_KINDS = {ZIP: "workbook", b"PAR1": "parquet", b"\x93NUMPY": "array"}


class Broken(NamedTuple):
    fault: str
    shown: str = ""  # what a spreadsheet shows in such a cell


def _first_value(text: str) -> int:
    place = 0
    while (end := text.find("\n", place)) >= 0 and _IS_REMARK.fullmatch(text, place, end):
        place = end + 1
    return place


def is_json(head: str) -> bool:
    has_records = re.search(r'(?m)^\{".*\}$', head)  # JSON Lines, even if its first line is damaged
    return bool(_AT_THE_START.match(head) or _AFTER_REMARKS.match(head, _first_value(head)) or has_records)


def _is_json_lines(text: str) -> bool:
    lines = [line.rstrip() for line in text[_first_value(text) :][: 2**18].split("\n") if line.strip()]
    is_whole = (line[0] + line[-1] in ("{}", "[]") for line in lines)
    is_document = len(lines) < 2 or lines[0].strip() == "[" or (lines[0].strip() == "{" and lines[1][0] != "{")
    return not is_document and any(is_whole) and lines[-1].strip() != "]"


def json_values(
    text: str, skipped: list[int] | None = None, parse_int: Callable[[str], Any] = str
) -> Iterator[tuple[int, Any]]:
    """Each value with its line. In JSON Lines, a damaged line gives `Broken`. `skipped` gets the remarks' lines."""
    text = re.sub(r"\r\n?", "\n", text).rstrip("\x1a")
    # By default whole numbers stay text, since a puzzle may be written as one with 81 digits.
    decoder, is_lines, place, line = json.JSONDecoder(parse_int=parse_int), _is_json_lines(text), 0, 1
    while found := _NEXT.search(text, place):
        start = found.start()
        line += text.count("\n", place, start)
        place = text.find("\n", start) % (len(text) + 1)
        if _IS_REMARK.fullmatch(text, start, place) and not re.match(r"#[A-Z/0]+[!?]|#N/A", text[start : start + 9]):
            if skipped is not None:
                skipped.append(line)
            continue
        try:
            alone = text[start:place].rstrip(", \t") if is_lines else ""
            value, place = (decoder.decode(alone), place) if is_lines else decoder.raw_decode(text, start)
        except RecursionError:
            raise DataError(f"line {line}: the JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            if not is_lines:
                raise DataError(f"line {error.lineno}: broken JSON: {error.msg}") from None
            value = Broken(f"broken JSON: {error.msg}")
        yield line, value
        line += text.count("\n", start, place)


def _library(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise DataError(f"{purpose} need the extra `tables`: pip install {name.partition('.')[0]}") from None


def binary_kind(stream: BinaryIO) -> str | None:
    if magic(stream).startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError("the input is an old .xls workbook; save it as .xlsx or CSV")
    return next((kind for mark, kind in _KINDS.items() if magic(stream).startswith(mark)), None)


def _worksheets(stream: BinaryIO, with_values: bool) -> list[Any]:
    """`load_workbook`, but a style that openpyxl refuses, such as an empty fill, costs only the dates' formats."""
    reader = _library("openpyxl.reader.excel", "workbooks").ExcelReader(stream, read_only=True, data_only=with_values)
    for part in (reader.read_manifest, reader.read_strings, reader.read_workbook):
        part()
    with suppress(TypeError, ValueError, IndexError):
        _library("openpyxl.styles.stylesheet", "workbooks").apply_stylesheet(reader.archive, reader.wb)
    reader.read_worksheets()
    for sheet in reader.wb.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    return list(reader.wb.worksheets)


def _cell_value(stored: Any, written: Any) -> Any:
    if stored.value is None and written.data_type == "f" and stored.data_type != "str":
        return Broken(f"{written.coordinate} is a formula with no stored value; open the workbook, and save it again")
    if stored.data_type == "e":
        return Broken(f"{stored.coordinate} holds the spreadsheet's error {stored.value}", stored.value)
    if isinstance(stored.value, int | float) and abs(stored.value) >= 1e15:  # a spreadsheet keeps 15 digits
        shown = f"{stored.value:.5E}"
        return Broken(f"a spreadsheet turned the cells into the number {shown}; save that column as text", shown)
    return "" if stored.value is None else stored.value


def workbook_sheets(stream: BinaryIO) -> Iterator[Iterator[tuple[int, list[Any]]]]:
    """Each sheet's rows, padded to one width. A line's number counts the rows of the earlier sheets."""
    first_line = 1
    try:
        for sheets in zip(_worksheets(stream, True), _worksheets(stream, False), strict=True):
            rows = [list(map(_cell_value, *cells)) for cells in zip(*(one.iter_rows() for one in sheets), strict=True)]
            width = max(map(len, rows), default=0)
            while rows and all(cell == "" for cell in rows[-1]):
                rows.pop()
            yield enumerate([row + [""] * (width - len(row)) for row in rows], first_line)
            first_line += len(rows) + 1
    except DataError:
        raise
    except (KeyError, OSError, ValueError, TypeError, SyntaxError) as error:
        raise DataError(f"the workbook cannot be read: {error}") from None


def parquet_columns(stream: BinaryIO) -> tuple[list[str], list[str], Iterator[tuple[int, list[Any]]]]:
    """The columns' names, those that pandas marked as its index, and the rows."""
    parquet = _library("pyarrow.parquet", "Parquet files")

    def rows() -> Iterator[Any]:
        try:
            yield (file := parquet.ParquetFile(stream)).schema_arrow
            for batch in file.iter_batches(4096):
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    yield [decode(io.BytesIO(value)).read() if isinstance(value, bytes) else value for value in row]
        except (OSError, _library("pyarrow", "").ArrowException) as error:
            raise DataError(f"the Parquet file cannot be read: {error}") from None

    schema = next(records := rows())
    index = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    return schema.names, index, enumerate(records, 1)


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


def padding_tokens(inputs: str) -> frozenset[str]:
    """Of HRM's folders: the tokens that pad an input, or mark a label as ignored."""
    about = Path(inputs).with_name("dataset.json")
    try:
        facts = dict(json.loads(about.read_bytes())) if about.exists() else {}
    except (ValueError, TypeError):
        raise DataError(f"{about} is damaged") from None
    return frozenset(
        str(token) for token in (-100, facts.get("pad_id"), facts.get("ignore_label_id")) if token is not None
    )


def augmentation_groups(path: Path) -> Any:  # -> [rows], or None
    """Of HRM's folders: a number for each row, which the augmentations of one puzzle share."""
    inputs = files_behind(path)[0]
    files = [inputs.with_name(inputs.name.replace("__inputs.", f"__{kind}_indices.")) for kind in ("puzzle", "group")]
    if not inputs.name.endswith("__inputs.npy") or not all(map(Path.exists, files)):
        return None
    try:
        first_row, first_puzzle = map(np.load, files)
        return np.searchsorted(first_row[first_puzzle], np.arange(len(np.load(inputs, "r"))), "right")
    except (ValueError, EOFError, IndexError) as error:
        raise DataError(f"the indices beside {inputs} cannot be read: {error}") from None
