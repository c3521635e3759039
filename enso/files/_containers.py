"""Compressed files and archives, unpacked as they are read."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

from enso.errors import DataError
from enso.files._decoding import MAX_DOCUMENT_BYTES, check_document_size, decode, too_large

ZIP = b"PK\x03\x04"
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh9": bz2.open}
_SIDE_FILES = ("readme", "license", "licence", ".", "desktop.ini", "thumbs.db")
_TRIAL_BYTES = 2**26


def magic(stream: BinaryIO) -> bytes:
    return cast(io.BufferedReader, stream).peek(8)[:8]


def _seekable(stream: BinaryIO, max_bytes: int) -> BinaryIO:
    if stream.seekable():
        return stream
    if len(content := stream.read(max_bytes + 1)) > max_bytes:
        raise DataError(f"the input is {too_large(max_bytes)}")
    return io.BufferedReader(cast(io.RawIOBase, io.BytesIO(content)))


def _decompressed(stream: BinaryIO, opener: Callable[[BinaryIO], Any], max_bytes: int) -> BinaryIO:
    """These formats do not state their size, so it is judged from how the start unpacks."""
    size, unpacked = stream.seek(0, io.SEEK_END), 0
    stream.seek(0)
    with opener(stream) as trial:
        while unpacked <= _TRIAL_BYTES and (block := trial.read(2**20)):
            unpacked += len(block)
    if unpacked * size / stream.tell() > max_bytes:
        raise DataError(f"unpacked, the input is {too_large(max_bytes)}")
    stream.seek(0)
    return cast(BinaryIO, opener(stream))


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    wanted = [name for name in names if not PurePosixPath(name).name.lower().startswith(_SIDE_FILES)]
    if len(wanted) != 1:
        raise DataError(f"the zip file holds {len(wanted)} files ({', '.join(wanted[:5])}); unpack it, and name one")
    return wanted[0]


@contextmanager
def unpacked(raw: BinaryIO, max_bytes: int) -> Iterator[BinaryIO]:
    """What a compressed file or a zip of one file holds. A workbook, or anything else, comes as it is."""
    stream: BinaryIO = io.BufferedReader(cast(io.RawIOBase, raw), 2**16)
    start, kind = magic(stream), "zip" if magic(stream).startswith(ZIP) else "compressed"
    opener = next((opener for mark, opener in _COMPRESSIONS.items() if start.startswith(mark)), None)
    if start.startswith((ZIP, b"PAR1", b"\x93NUMPY")) or opener:
        stream = _seekable(stream, max_bytes)
    if not opener and not start.startswith(ZIP):
        yield stream
        return
    try:
        if opener:
            yield _decompressed(stream, opener, max_bytes)
            return
        archive = zipfile.ZipFile(stream)
        if sum(member.file_size for member in archive.infolist()) > max_bytes:
            raise DataError(f"unpacked, the input is {too_large(max_bytes)}")
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise DataError("the zip file has a password; unpack it first")
        if "mimetype" in archive.namelist():
            raise DataError("the input is an OpenDocument file; save it as .xlsx or CSV")
        if "[Content_Types].xml" in archive.namelist():
            stream.seek(0)
            yield stream
        else:
            yield cast(BinaryIO, archive.open(_only_member(archive)))
    except (zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError, NotImplementedError) as error:
        raise DataError(f"the {kind} file is damaged or cut short: {error}") from None


def read_document(raw: BinaryIO) -> str:
    with unpacked(raw, MAX_DOCUMENT_BYTES) as stream:
        check_document_size(text := decode(stream).read(MAX_DOCUMENT_BYTES + 1))
    return text
