"""From a file's bytes to text, through any compression or archive, and within stated limits."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NoReturn, TextIO, cast

import charset_normalizer
import xopen

from enso.errors import DataError

MAX_LINE_CHARACTERS = 2**16
MAX_DOCUMENT_BYTES = 2**26  # what is held in memory at once: input to `solve`, JSON and XML
MAX_STREAM_BYTES = 2**34
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp932", "gbk"]
ZIP = b"PK\x03\x04"
_OLD_LZMA = b"]\0\0"  # it has no signature that xopen could know it by, but this is how its writers begin
_SIDE_FILES = ("readme", "license", "licence", ".", "desktop.ini", "thumbs.db")
_TRIAL_BYTES = 2**26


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


def magic(stream: BinaryIO) -> bytes:
    return cast(io.BufferedReader, stream).peek(8)[:8]


def _seekable(stream: BinaryIO, max_bytes: int) -> BinaryIO:
    if stream.seekable():
        return stream
    if len(content := stream.read(max_bytes + 1)) > max_bytes:
        raise DataError(f"the input is {too_large(max_bytes)}")
    return io.BufferedReader(cast(io.RawIOBase, io.BytesIO(content)))


class _Nameless(io.BufferedReader):
    name = ""  # xopen would trust a suffix over the content

    def readinto(self, buffer: Any) -> int:
        """A little at a time, so that `tell` shows how much has been unpacked."""
        return super().readinto(memoryview(buffer)[: 2**14])


class _Unpacking(io.RawIOBase):
    """Whatever the format's own library raises, the cause is the file."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(cast(Any, self._stream).readinto(buffer))
        except Exception as error:
            raise DataError(f"the compressed file is damaged or cut short: {error}") from None


def _opened(stream: BinaryIO) -> BinaryIO:
    """The stream itself, unless it is compressed."""
    opened = xopen.xopen(stream, "rb", threads=0, format="xz" if magic(stream).startswith(_OLD_LZMA) else None)
    return stream if opened is stream else io.BufferedReader(_Unpacking(opened), 2**16)


def _is_compressed(start: bytes) -> bool:
    sample = io.BufferedReader(cast(io.RawIOBase, io.BytesIO(start)))
    return _opened(sample) is not sample


def _check_unpacked_size(stream: BinaryIO, max_bytes: int) -> None:
    """These formats do not state their size, so it is judged from how the start unpacks."""
    size, unpacked = stream.seek(0, io.SEEK_END), 0
    stream.seek(0)
    trial = _opened(stream)
    while unpacked <= _TRIAL_BYTES and (block := trial.read(2**20)):
        unpacked += len(block)
    if unpacked * size / stream.tell() > max_bytes:
        raise DataError(f"unpacked, the input is {too_large(max_bytes)}")
    stream.seek(0)


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    wanted = [name for name in names if not PurePosixPath(name).name.lower().startswith(_SIDE_FILES)]
    if len(wanted) != 1:
        raise DataError(f"the zip file holds {len(wanted)} files ({', '.join(wanted[:5])}); unpack it, and name one")
    return wanted[0]


def _checked_archive(stream: BinaryIO, max_bytes: int) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(stream)
    if sum(member.file_size for member in archive.infolist()) > max_bytes:
        raise DataError(f"unpacked, the input is {too_large(max_bytes)}")
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise DataError("the zip file has a password; unpack it first")
    if "mimetype" in archive.namelist():
        raise DataError("the input is an OpenDocument file; save it as .xlsx or CSV")
    return archive


@contextmanager
def unpacked(raw: BinaryIO, max_bytes: int, layers: int = 2) -> Iterator[BinaryIO]:
    """What a compressed file or a zip of one file holds. A workbook, or anything else, comes as it is."""
    stream: BinaryIO = io.BufferedReader(cast(io.RawIOBase, raw), 2**16)
    start = magic(stream)
    if (is_compressed := _is_compressed(start)) or start.startswith((ZIP, b"PAR1", b"\x93NUMPY")):
        stream = _seekable(stream, max_bytes)
    if not layers or not (is_compressed or start.startswith(ZIP)):
        yield stream
    elif is_compressed:
        _check_unpacked_size(stream := _Nameless(cast(io.RawIOBase, stream), 2**16), max_bytes)
        with unpacked(_opened(stream), max_bytes, layers - 1) as inner:
            yield inner
    else:
        try:
            archive = _checked_archive(stream, max_bytes)
            if "[Content_Types].xml" in archive.namelist():
                stream.seek(0)
                yield stream
            else:
                member = cast(BinaryIO, _Unpacking(cast(BinaryIO, archive.open(_only_member(archive)))))
                with unpacked(member, max_bytes, layers - 1) as inner:
                    yield inner
        except (zipfile.BadZipFile, LZMAError, zlib.error, EOFError, NotImplementedError) as error:
            raise DataError(f"the zip file is damaged or cut short: {error}") from None


def read_document(raw: BinaryIO) -> str:
    with unpacked(raw, MAX_DOCUMENT_BYTES) as stream:
        check_document_size(text := decode(stream).read(MAX_DOCUMENT_BYTES + 1))
    return text
