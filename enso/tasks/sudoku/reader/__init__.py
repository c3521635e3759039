"""The one reader of puzzle files. `docs/data.md` lists the forms that it takes."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from enso.tasks.sudoku.reader.cells import Entry
from enso.tasks.sudoku.reader.decoding import (
    MAX_DOCUMENT_BYTES,
    MAX_STREAM_BYTES,
    decode,
    limited_lines,
    open_puzzle_file,
)
from enso.tasks.sudoku.reader.documents import read_json, read_xml
from enso.tasks.sudoku.reader.lines import read_lines

__all__ = ["MAX_DOCUMENT_BYTES", "MAX_STREAM_BYTES", "Entry", "open_puzzle_file", "read_stream", "read_text"]

_JSON_START = re.compile(r'\s*(\{|\[\s*([\[{"\]]|null|\d+\s*,))')


def read_stream(stream: BinaryIO, max_bytes: int = MAX_DOCUMENT_BYTES) -> Iterator[Entry]:
    """One entry for each puzzle, good or bad, in order. Raises `DataError` if the whole is unreadable."""
    text = decode(stream)
    head = text.read(1024)
    if _JSON_START.match(head):
        yield from read_json(head + text.read(MAX_DOCUMENT_BYTES))
    elif re.match(r"\s*<[?!a-zA-Z]", head):
        yield from read_xml(head + text.read(MAX_DOCUMENT_BYTES))
    else:
        yield from read_lines(limited_lines(head, text, max_bytes))


def read_text(text: str) -> list[Entry]:
    return list(read_stream(io.BytesIO(text.encode(errors="replace"))))
