"""From a file's bytes to text, through any compression or archive, and within stated limits."""

import codecs
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NoReturn, TextIO, cast

import charset_normalizer
import xopen

from enso.errors import ConfigError, DataError

MAX_LINE_CHARACTERS = 2**16
MAX_DOCUMENT_BYTES = 2**26  # what is held in memory at once: input to `solve`, JSON and XML
MAX_STREAM_BYTES = 2**34
MAX_ANSWER_CELLS = 40_000  # of a record
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp932", "gbk"]
ZIP = b"PK\x03\x04"
_OLD_LZMA = b"]\0\0"  # it has no signature that xopen could know it by, but this is how its writers begin
_SIDE_FILES = ("readme", "license", "licence", ".", "desktop.ini", "thumbs.db")
_TRIAL_BYTES = 2**26
_NEED_SEEKING = (ZIP, b"PAR1", b"ARROW1", b"\x93NUMPY")
_INPUTS = re.compile(r"(?i)(?<![a-z])(?:(inputs?|questions?|puzzles?|problems?|quizzes)|(x))(?![a-z])")
_LABELS = ("labels", "solutions", "answers", "outputs", "targets", "label", "solution", "answer", "output", "target")


def too_large(max_bytes: int) -> str:
    return f"larger than the limit of {max_bytes // 2**20:,} MiB; split it"


def check_document_size(text: str) -> None:
    if len(text) > MAX_DOCUMENT_BYTES:
        raise DataError(f"the input is {too_large(MAX_DOCUMENT_BYTES)}")


def _labels_beside(inputs: Path) -> list[Path]:
    """The array of answers that goes with one of questions: `labels.npy` with `inputs.npy`, or `y.npy` with `x.npy`."""
    if inputs.suffix != ".npy" or not (word := _INPUTS.search(inputs.stem)):
        return []
    names = {
        f"{inputs.stem[: word.start()]}{own}{inputs.name[word.end() :]}".lower()
        for own in (_LABELS if word[1] else "y")
    }
    found = sorted(path for path in inputs.parent.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise DataError(f"the answers to {inputs} could be in {' or '.join(one.name for one in found)}; move one away")
    return found


def files_behind(path: Path) -> list[Path]:
    """The file with the puzzles, and any other that reading it involves."""
    if path.is_dir():
        arrays = sorted(path.glob("*.npy")) or sorted(path.glob("*/*.npy"))
        found = [one for one in arrays if one.name.endswith("__inputs.npy")] or list(filter(_labels_beside, arrays))
        if len(found) != 1:
            choices = f"Name one of: {', '.join(map(str, found))}." if found else "Name a file in it."
            raise DataError(f"{path} is a directory, not a file. {choices}")
        path = found[0]
    return [path, *(_labels_beside(path) if path.exists() else ())]


def open_puzzle_file(path: Path, max_bytes: int) -> BinaryIO:
    """Of a folder of arrays, it opens the inputs."""
    try:
        path = files_behind(path)[0]
        if path.stat().st_size > max_bytes:
            raise DataError(f"{path} is {too_large(max_bytes)}")
        return path.open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}") from error


def _refuse(error: UnicodeError) -> NoReturn:
    raise DataError("the input is not text in one encoding; save it as UTF-8, or pass --encoding") from None


codecs.register_error("enso.refuse", _refuse)


@dataclass
class Decoding:
    """How bytes become text: in the user's `encoding`, or a guessed one. `notes` gets what a reader had to decide."""

    encoding: str | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf_8")
        except (LookupError, ValueError):
            raise ConfigError(f"There is no encoding {self.encoding!r}. Try utf-8, cp1252, shift_jis or gbk.") from None

    def decode(self, stream: BinaryIO) -> TextIO:
        """A guess is made from as much as is ever held in memory. A later byte that does not fit is an error."""
        buffered = io.BufferedReader(cast(io.RawIOBase, stream), MAX_DOCUMENT_BYTES)
        if (sample := buffered.peek()).startswith(codecs.BOM_UTF8):
            return io.TextIOWrapper(buffered, "utf_8_sig", "enso.refuse")
        return io.TextIOWrapper(buffered, self.encoding or self._guess(sample), "enso.refuse")

    def _guess(self, sample: bytes) -> str:
        if len(sample) == MAX_DOCUMENT_BYTES:
            sample = sample.rstrip(bytes(range(128, 256)))  # it may end inside a character
        # Rows of dots and bars look like noise to the library, so it is told to reject nothing as too noisy.
        matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
        is_utf8 = b"\0" not in sample and any("utf_8" in one.could_be_from_charset for one in matches)
        if is_utf8 or not (best := matches.best()):  # a few accents in UTF-8 also read as Shift-JIS
            return "utf_8"
        note = f"Guessed the encoding {best.encoding}; if that is wrong, pass --encoding, such as shift_jis or cp1252."
        self.notes += [note] * (not best.bom and note not in self.notes)
        return best.encoding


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


def _is_data(name: str) -> bool:
    return not PurePosixPath(name).name.lower().startswith(_SIDE_FILES)


def _only_member(names: list[str], kind: str) -> str:
    if len(wanted := list(filter(_is_data, names))) != 1:
        raise DataError(f"the {kind} file holds {len(wanted)} files ({', '.join(wanted[:5])}); unpack it, and name one")
    return wanted[0]


def zip_kind(names: list[str]) -> str | None:
    """What a zip file is by its members, unless it only wraps another file."""
    if "[Content_Types].xml" in names:
        return "workbook"
    return "array" if names and all(name.endswith(".npy") for name in names) else None


@contextmanager
def _tar_member(stream: BinaryIO) -> Iterator[BinaryIO]:
    """The one file in a tar archive. It is read as a stream, so a second file shows only afterwards."""
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            files = (member for member in archive if member.isfile() and _is_data(member.name))
            if first := next(files, None):
                yield cast(BinaryIO, _Unpacking(cast(BinaryIO, archive.extractfile(first))))
            _only_member([first.name, *(member.name for member in files)] if first else [], "tar")
    except tarfile.TarError as error:
        raise DataError(f"the tar file is damaged or cut short: {error}") from None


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
def unpacked(raw: BinaryIO, max_bytes: int, layers: int = 3) -> Iterator[BinaryIO]:
    """What a compressed file or an archive of one file holds. A workbook, or anything else, comes as it is."""
    stream: BinaryIO = io.BufferedReader(cast(io.RawIOBase, raw), 2**16)
    start, is_tar = magic(stream), cast(io.BufferedReader, stream).peek(512)[257:263] in (b"ustar\0", b"ustar ")
    if (is_compressed := _is_compressed(start)) or start.startswith(_NEED_SEEKING):
        stream = _seekable(stream, max_bytes)
    if not layers or not (is_compressed or is_tar or start.startswith(ZIP)):
        yield stream
    elif is_compressed:
        _check_unpacked_size(stream := _Nameless(cast(io.RawIOBase, stream), 2**16), max_bytes)
        with unpacked(_opened(stream), max_bytes, layers - 1) as inner:
            yield inner
    elif start.startswith(ZIP):
        try:
            archive = _checked_archive(stream, max_bytes)
            if zip_kind(names := [member.filename for member in archive.infolist() if not member.is_dir()]):
                stream.seek(0)
                yield stream
            else:
                member = cast(BinaryIO, _Unpacking(cast(BinaryIO, archive.open(_only_member(names, "zip")))))
                with unpacked(member, max_bytes, layers - 1) as inner:
                    yield inner
        except (zipfile.BadZipFile, LZMAError, zlib.error, EOFError, NotImplementedError) as error:
            raise DataError(f"the zip file is damaged or cut short: {error}") from None
    else:
        with _tar_member(stream) as member, unpacked(member, max_bytes, layers - 1) as inner:
            yield inner


def read_document(raw: BinaryIO, decoding: Decoding) -> str:
    with unpacked(raw, MAX_DOCUMENT_BYTES) as stream:
        check_document_size(text := decoding.decode(stream).read(MAX_DOCUMENT_BYTES + 1))
    return text
