"""Bytes to lines of text, within stated limits."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NoReturn, TextIO, cast

import charset_normalizer

from enso.errors import DataError

MAX_LINE_CHARACTERS = 2**16
MAX_DOCUMENT_BYTES = 2**26  # what is held in memory at once: input to `solve`, JSON and XML
MAX_STREAM_BYTES = 2**34

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp932", "gbk"]


def too_large(max_bytes: int) -> str:
    return f"larger than the limit of {max_bytes // 2**20:,} MiB; split it"


def check_document_size(text: str) -> None:
    if len(text) > MAX_DOCUMENT_BYTES:
        raise DataError(f"the input is {too_large(MAX_DOCUMENT_BYTES)}")


def files_behind(path: Path) -> list[Path]:
    """The file with the puzzles, and any other that reading it involves."""
    if path.is_dir():
        found = sorted(path.glob("*__inputs.npy")) or sorted(path.glob("*/*__inputs.npy"))
        if len(found) != 1:
            choices = f"Name one of: {', '.join(map(str, found))}." if found else "Name a file in it."
            raise DataError(f"{path} is a directory, not a file. {choices}")
        path = found[0]
    labels = path.with_name(path.name.replace("__inputs.npy", "__labels.npy"))
    return [path, labels] if labels != path and labels.exists() else [path]


def open_puzzle_file(path: Path, max_bytes: int) -> BinaryIO:
    """Of a folder of HRM's arrays, it opens the inputs."""
    try:
        path = files_behind(path)[0]
        if path.stat().st_size > max_bytes:
            raise DataError(f"{path} is {too_large(max_bytes)}")
        return path.open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}") from error


def _refuse(error: UnicodeError) -> NoReturn:
    raise DataError("the input is not text in one encoding; save it as UTF-8") from None


codecs.register_error("enso.refuse", _refuse)


def decode(stream: BinaryIO) -> TextIO:
    """The encoding is judged from as much as is ever held in memory. A later byte that does not fit is an error."""
    buffered = io.BufferedReader(cast(io.RawIOBase, stream), MAX_DOCUMENT_BYTES)
    sample = buffered.peek()
    if len(sample) == MAX_DOCUMENT_BYTES:
        sample = sample.rstrip(bytes(range(128, 256)))  # it may end inside a character
    # Rows of dots and bars look like noise to the library, so it is told to reject nothing as too noisy.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
    is_utf8 = b"\0" not in sample and any("utf_8" in one.could_be_from_charset for one in matches)
    best = None if is_utf8 else matches.best()  # a few accents in UTF-8 also read as Shift-JIS
    return io.TextIOWrapper(buffered, best.encoding if best else "utf_8_sig", "enso.refuse")


def limited_lines(head: str, rest: TextIO, max_bytes: int) -> Iterator[str]:
    """The lines of `head + rest`. An endless line is refused without being read to its end."""
    pending, size, count = head, len(head), 0
    while True:
        block = rest.read(2**18)
        size += len(block)
        if size > max_bytes:
            raise DataError(f"the input is {too_large(max_bytes)}")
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
