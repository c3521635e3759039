"""The packed store: a JSON header, then one byte for each cell, memory-mapped."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from enso.errors import DataError
from enso.system.atomic import atomic_writer, remove_partial_files
from enso.tasks.sudoku.rules import CLASSIC, Grids

STORE_VERSION = 1
_MAGIC = b"ENSO-PACKED\n"
_HEADER_BYTES = 2**14

Blocks = Iterable[tuple[Grids, Grids]]  # puzzles and solutions, each [rows, C]


class PackedStore:
    """A cell's high four bits are the clue, and its low four the solution."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            header = stream.read(_HEADER_BYTES)
            try:
                self.header: dict[str, Any] = json.loads(header.removeprefix(_MAGIC))
                version, rows = self.header["version"], self.header["rows"]
            except (ValueError, KeyError, TypeError):
                raise DataError(f"{path} is not a packed store.") from None
            if version != STORE_VERSION:
                raise DataError(f"{path} has format version {version}. Upgrade Enso to read it.")
            if stream.seek(0, 2) != _HEADER_BYTES + rows * CLASSIC.cells:
                raise DataError(f"{path} is cut short.")
            self._cells = np.memmap(stream, np.uint8, "r", _HEADER_BYTES, (rows, CLASSIC.cells)).view(np.ndarray)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return PackedStore, (self.path,)  # loader workers map the file, and copy nothing

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def fingerprint(self) -> str:
        return str(self.header["fingerprint"])

    def gather(self, rows: NDArray[np.int64]) -> tuple[Grids, Grids]:
        cells = self._cells.take(rows, axis=0)
        return cells >> np.uint8(4), cells & np.uint8(15)


def write_store(path: Path, blocks: Blocks, notes: dict[str, Any]) -> None:
    """`notes` goes into the header after the last block, so the blocks' maker can still add to it."""
    digest, rows = hashlib.sha256(), 0
    with atomic_writer(path) as stream:
        stream.seek(_HEADER_BYTES)
        for puzzles, solutions in blocks:
            packed = (puzzles << 4 | solutions).tobytes()
            stream.write(packed)
            digest.update(packed)
            rows += len(puzzles)
        header = {"version": STORE_VERSION, "rows": rows, "fingerprint": digest.hexdigest()[:16], **notes}
        stream.seek(0)
        stream.write((_MAGIC + json.dumps(header).encode()).ljust(_HEADER_BYTES))


def cached_store(
    cache: Path, identity: dict[str, Any], stamp: list[int], make: Callable[[dict[str, Any]], Blocks]
) -> PackedStore:
    """Open the store for `identity`, first building it if it is missing, damaged or has another `stamp`."""
    folder = cache / "packed" / hashlib.sha256(json.dumps([STORE_VERSION, identity]).encode()).hexdigest()[:16]
    path = folder / "puzzles.enso"

    def open_if_current() -> PackedStore | None:
        try:
            store = PackedStore(path)
        except (OSError, DataError):
            return None
        return store if store.header.get("stamp") == stamp else None

    if (store := open_if_current()) is not None:
        return store
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if open_if_current() is None:  # another job may have built it while this one waited
                remove_partial_files(folder)
                notes = {"source": identity, "stamp": stamp}
                write_store(path, make(notes), notes)
            return PackedStore(path)
    except OSError as error:
        raise DataError(
            f"Cannot write to the cache {cache}: {error.strerror}. Choose another with data.cache_dir=."
        ) from error
