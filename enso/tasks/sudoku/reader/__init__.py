"""The one reader of puzzle files. `docs/data.md` lists the forms that it takes."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from enso.files._containers import unpacked
from enso.files._decoding import MAX_DOCUMENT_BYTES, decode, limited_lines
from enso.files._json_values import is_json
from enso.files._records import binary_kind
from enso.tasks.sudoku.reader.cells import SIDE, Entry
from enso.tasks.sudoku.reader.documents import read_json, read_xml
from enso.tasks.sudoku.reader.lines import read_lines
from enso.tasks.sudoku.reader.pairing import pair_solutions
from enso.tasks.sudoku.reader.tables import read_arrays, read_parquet, read_workbook


def _entries(stream: BinaryIO, max_bytes: int, side: int, skipped: list[int]) -> Iterator[Entry]:
    if (kind := binary_kind(stream)) == "workbook":
        return read_workbook(stream, side, skipped)
    if kind:
        return (read_parquet if kind == "parquet" else read_arrays)(stream, side)
    text = decode(stream)
    head = text.read(4096)
    if is_json(head):
        return read_json(head + text.read(MAX_DOCUMENT_BYTES), side, skipped)
    if re.match(r"\s*<[?!a-zA-Z]", head):
        return read_xml(head + text.read(MAX_DOCUMENT_BYTES), side)
    return read_lines(limited_lines(head, text, max_bytes), side, skipped)


def read_stream(
    stream: BinaryIO, max_bytes: int = MAX_DOCUMENT_BYTES, side: int = SIDE, skipped: list[int] | None = None
) -> Iterator[Entry]:
    """One entry for each puzzle, good or bad, in order. Raises `DataError` if the whole is unreadable.

    `skipped` gets the numbers of the lines that were taken for titles, comments or stray solutions.
    """
    skipped = [] if skipped is None else skipped
    with unpacked(stream, max_bytes) as inner:
        yield from pair_solutions(_entries(inner, max_bytes, side, skipped), skipped)


def read_text(text: str, side: int = SIDE) -> list[Entry]:
    return list(read_stream(io.BytesIO(text.encode("utf-8-sig", "replace")), side=side))


def describe_skipped(lines: list[int]) -> str:
    shown = ", ".join(map(str, sorted(lines)[:8])) + ", ..." * (len(lines) > 8)
    return f"Skipped {len(lines):,} {'line' if len(lines) == 1 else 'lines'} of titles, comments or solutions: {shown}"
