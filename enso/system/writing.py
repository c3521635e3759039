"""Writing files safely: whole or not at all, one writer at a time, never over an input, and with text kept as text."""

import csv
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, SoftFileLease

from enso.errors import ConfigError

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
_LEASE_SECONDS = 30.0


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, so that the rename never crosses file systems."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed writer left. The caller must be the folder's only writer."""
    for partial in folder.glob(".*.partial"):
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_writer(path) as stream:
        stream.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(text := io.StringIO()).writerows(rows)
    write_text(path, text.getvalue())


def refuse_to_overwrite(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Under any name: a link or another spelling of a path is the same file."""
    sources = [path for one in inputs if one and os.path.isfile(path := os.path.expanduser(one))]
    for output in (one.expanduser() for one in outputs if one):
        if output.is_file() and any(map(output.samefile, sources)):
            raise ConfigError(f"{output} is an input of this command, and would be written over. Name another output.")


def _is_formula(text: str) -> bool:
    return text.lstrip(' "').startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)


def as_text_cell(text: str) -> str:
    """A leading quote keeps a spreadsheet from running the text as a formula.

    Where the list separator is a semicolon or a tab, a cell begins after each of those too.
    """
    first, *rest = re.split(r"(?<=[;\t\r\n])", text)
    parts = (
        f"'{part}" if _is_formula(own := part.rstrip(";\t\r\n")) and own.strip() not in "+-" else part for part in rest
    )
    return "'" * (_is_formula(first.rstrip(";")) or text.startswith(("\t", "\r"))) + first + "".join(parts)


def from_text_cell(cell: str) -> str:
    """Takes off the quotes that `as_text_cell` added."""
    if "'" not in cell:
        return cell
    text = re.sub(r"""(?:^|(?<=[;\t\r\n]))'(?=[ "]*[-=+@]|[\t\r])""", "", cell)
    return text if as_text_cell(text) == cell else cell


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """A lock that a killed holder never leaves behind. Past `timeout` seconds of waiting, it raises `TimeoutError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path, timeout, fallback_to_soft=False))
        except TimeoutError:
            raise
        except (OSError, NotImplementedError):  # some clusters' file systems have no `flock`
            patience = timeout + _LEASE_SECONDS * (timeout >= 0)
            held.enter_context(SoftFileLease(f"{path}.held", lease_duration=_LEASE_SECONDS, timeout=patience))
        yield
