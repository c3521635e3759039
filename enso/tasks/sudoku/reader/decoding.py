"""Bytes to lines of text, within stated limits."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from enso.errors import DataError

MAX_LINE_CHARACTERS = 2**16
MAX_DOCUMENT_BYTES = 2**26  # what is held in memory at once: input to `solve`, JSON and XML
MAX_STREAM_BYTES = 2**34

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ARCHIVES = {b"PK\x03\x04": "a zip file or a workbook", b"\x1f\x8b": "a gzip file", b"\xd0\xcf\x11\xe0": "a workbook"}


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("enso-cp1252", _as_windows_text)


def _too_large(max_bytes: int) -> str:
    return f"larger than the limit of {max_bytes // 2**20:,} MiB; split it"


def check_document_size(text: str) -> None:
    if len(text) > MAX_DOCUMENT_BYTES:
        raise DataError(f"the input is {_too_large(MAX_DOCUMENT_BYTES)}")


def open_puzzle_file(path: Path, max_bytes: int) -> BinaryIO:
    try:
        if path.stat().st_size > max_bytes:
            raise DataError(f"{path} is {_too_large(max_bytes)}")
        return path.open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}") from error


def decode(stream: BinaryIO) -> TextIO:
    buffered = io.BufferedReader(cast(io.RawIOBase, stream), 2**16)
    head = buffered.peek(1024)[:1024]
    for magic, kind in _ARCHIVES.items():
        if head.startswith(magic):
            raise DataError(f"the input is {kind}; unpack it, or save it as CSV or text")
    encoding = next((name for mark, name in _MARKS if head.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and 0 in head.rstrip(b"\0"):
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) < len(head) // 3 or min(even, odd) > len(head) // 20:
            raise DataError("the input is not text")
        encoding = "utf-16-be" if even > odd else "utf-16-le"
    return io.TextIOWrapper(buffered, encoding, "enso-cp1252")


def limited_lines(head: str, rest: TextIO, max_bytes: int) -> Iterator[str]:
    """The lines of `head + rest`. An endless line is refused without being read to its end."""
    pending, size, count = head, len(head), 0
    while True:
        block = rest.read(2**18)
        size += len(block)
        if size > max_bytes:
            raise DataError(f"the input is {_too_large(max_bytes)}")
        lines = (pending + block).split("\n")
        if max(map(len, lines)) > MAX_LINE_CHARACTERS:
            number = count + next(n for n, line in enumerate(lines, 1) if len(line) > MAX_LINE_CHARACTERS)
            raise DataError(f"line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        if not block:
            yield from lines
            return
        pending = lines.pop()
        count += len(lines)
        yield from lines
