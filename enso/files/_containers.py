"""Compressed files and archives, unpacked as they are read."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

import xopen

from enso.errors import DataError
from enso.files._decoding import MAX_DOCUMENT_BYTES, check_document_size, decode, too_large

ZIP = b"PK\x03\x04"
_OLD_LZMA = b"]\0\0"  # it has no signature that xopen could know it by, but this is how its writers begin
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
