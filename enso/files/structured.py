"""The values in files that have a structure of their own: JSON, workbooks, Parquet, Feather and NumPy's arrays."""

import importlib
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from enso.errors import DataError
from enso.files.streams import ZIP, Decoding, files_behind, magic, zip_kind

# A line of prose, a comment or a fence. One that holds a puzzle is no remark, unless it is marked as one.
_REMARK = r'[ \t]*(?:(?://|\#|```|~~~|/\*)[^\n]*|(?:(?![\d.]{16})[^"{}\[\]\n])*)'
_AT_THE_START = re.compile(r'\s*(\{|\[\s*([\[{"\]]|null|\d+\s*,))')
_AFTER_REMARKS = re.compile(r'[ \t]*(\{\s*"|\[\s*[\[{"]|\[(\s*\d+\s*,){26})')
_IS_REMARK = re.compile(_REMARK)
_NEXT = re.compile(r"[^\s,]")
_KINDS = {b"PAR1": "arrow", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow", b"\x93NUMPY": "array"}
_REFUSED = {
    (b"\xd0\xcf\x11\xe0",): "an old .xls workbook, or one with a password; save it as .xlsx with none, or as CSV",
    (
        b"\x80\x02",
        b"\x80\x03",
        b"\x80\x04\x95",
        b"\x80\x05\x95",
    ): "a pickle, which could run code; save it as CSV or .npz",
    (b"\x89HDF",): "an HDF5 file; save its arrays as .npz",
    (b"SQLite f",): "a database; export its table as CSV",
    (b"FEA1",): "in Feather's first version; save it as Parquet",
    (b"7z\xbc\xaf", b"Rar!\x1a"): "a 7z or RAR archive; unpack it",
}


class Broken(NamedTuple):
    fault: str
    shown: str = ""  # what a spreadsheet shows in such a cell
    is_missing: bool = False  # the record lacks this key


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
    """The kind of a file that is not text: "workbook", "arrow" or "array". Other known formats are refused."""
    start = magic(stream)
    for marks, what in _REFUSED.items():
        if start.startswith(marks):
            raise DataError(f"the input is {what}")
    if not start.startswith(ZIP):
        return next((kind for mark, kind in _KINDS.items() if start.startswith(mark)), None)
    kind = zip_kind(zipfile.ZipFile(stream).namelist())
    stream.seek(0)
    return kind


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


def workbook_sheets(stream: BinaryIO, notes: list[str]) -> Iterator[Iterator[tuple[int, list[Any]]]]:
    """Each visible sheet's rows, padded to one width. A line's number counts the rows of the earlier sheets."""
    first_line = 1
    try:
        for sheets in zip(_worksheets(stream, True), _worksheets(stream, False), strict=True):
            if sheets[0].sheet_state != "visible":
                notes.append(f"Left out the hidden sheet {sheets[0].title}.")
                continue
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


def _python_values(column: Any) -> list[Any]:
    """Times in nanoseconds are cut to the microseconds that Python holds."""
    arrow = _library("pyarrow", "")
    if getattr(kind := column.type, "unit", None) == "ns":
        coarser = arrow.time64 if arrow.types.is_time(kind) else arrow.duration
        column = column.cast(arrow.timestamp("us", kind.tz) if hasattr(kind, "tz") else coarser("us"), safe=False)
    return list(column.to_pylist())


def arrow_columns(stream: BinaryIO, decoding: Decoding) -> tuple[list[str], list[str], Iterator[tuple[int, list[Any]]]]:
    """Of a Parquet, Feather or Arrow file: the columns' names, those that pandas marked as its index, and the rows."""
    arrow, start = _library("pyarrow", "Parquet and Feather files"), magic(stream)

    def batches() -> Iterator[Any]:
        if start.startswith(b"PAR1"):
            yield (file := _library("pyarrow.parquet", "").ParquetFile(stream)).schema_arrow
            yield from file.iter_batches(4096)
        elif start.startswith(b"ARROW1"):
            yield (file := arrow.ipc.open_file(stream)).schema
            yield from map(file.get_batch, range(file.num_record_batches))
        else:
            yield (file := arrow.ipc.open_stream(stream)).schema
            yield from file

    def rows() -> Iterator[Any]:
        try:
            yield next(parts := batches())
            for row in (row for batch in parts for row in zip(*map(_python_values, batch.columns), strict=True)):
                yield [decoding.decode(io.BytesIO(one)).read() if isinstance(one, bytes) else one for one in row]
        except (OSError, arrow.ArrowException) as error:
            raise DataError(
                f"the {'Parquet' if start.startswith(b'PAR1') else 'Arrow'} file cannot be read: {error}"
            ) from None

    schema = next(records := rows())
    index = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    return schema.names, index, enumerate(records, 1)


def load_arrays(stream: BinaryIO) -> dict[str, Any]:
    """The arrays of an `.npz` by name. Or those of an `.npy` and of the labels beside it, as question and answer."""
    name = getattr(stream, "name", None)
    is_file = isinstance(name, str) and name.endswith(".npy") and Path(name).is_file()
    try:
        if magic(stream).startswith(ZIP):
            return dict(np.load(stream))
        arrays = [np.load(path, "r") for path in files_behind(Path(str(name)))] if is_file else [np.load(stream)]
    except (ValueError, EOFError, MemoryError) as error:
        raise DataError(f"the array cannot be read: {error}") from None
    if arrays[0].shape[:1] != arrays[-1].shape[:1]:
        raise DataError(f"there are {len(arrays[0])} inputs but {len(arrays[1])} labels")
    return dict(zip(("question", "answer"), arrays, strict=False))


def padding_tokens(inputs: str) -> frozenset[str]:
    """Of HRM's folders: the tokens that pad an input, or mark a label as ignored."""
    about = Path(str(inputs)).parent / "dataset.json"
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
