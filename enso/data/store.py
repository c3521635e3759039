"""The packed store: a JSON header, the cells of each row, and then which rows repeat others. It is memory-mapped."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enso.errors import DataError
from enso.system.versions import STORES, with_task
from enso.system.writing import atomic_writer, locked, remove_partial_files
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import MAX_CELLS

Hashes = NDArray[np.uint64]
_KEYS = np.random.SeedSequence(0).generate_state(MAX_CELLS, np.uint64)
STORE_VERSION = STORES.version
_CACHE_LAYOUT = 1  # part of the cache key. Stores of every version open, so a new one leaves it alone
_MAGIC = b"ENSO-PACKED\n"
_HEADER_BYTES = 2**14  # at least
_BLOCK_CELLS = 2**22
# Puzzles and solutions, each [rows, C]. A third array, [rows], may number the groups of rows that must share a split.
Blocks = Iterable[tuple[NDArray[Any], ...]]


def hash_rows(puzzles: Grids) -> Hashes:  # [rows, C] -> [rows]
    return np.asarray(puzzles @ _KEYS[: puzzles.shape[1]])


def find_repeats(hashes: Hashes) -> NDArray[np.int64]:  # -> [2, repeats]
    ordered = np.sort(hashes)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    del ordered
    rows = np.flatnonzero(occur_in(hashes, repeated))
    _, first, which = np.unique(hashes[rows], return_index=True, return_inverse=True)
    pairs = np.stack([rows, rows[first][which]])
    return pairs[:, pairs[0] != pairs[1]]


def join_groups(one: NDArray[np.int64], other: NDArray[np.int64], rows: int) -> NDArray[np.int64]:  # [2, repeats]
    """Two lists of repeats as one. Rows that either ties together lead to the first of them all."""
    (later, earlier), first = np.concatenate([one, other], 1), np.arange(rows)
    while (first[later] != first[earlier]).any():
        lowest = np.minimum(first[later], first[earlier])
        np.minimum.at(first, later, lowest)
        np.minimum.at(first, earlier, lowest)
    repeats = np.flatnonzero(first != np.arange(rows))
    return np.stack([repeats, first[repeats]])


def occur_in(hashes: Hashes, ordered: Hashes) -> NDArray[np.bool_]:
    """`np.isin`, without its copies of the larger array."""
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    return np.asarray(ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes)


class PackedStore:
    """A cell's high half is the clue, and its low half the solution. It takes 1, 2 or 4 bytes, by the alphabet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            try:
                text = stream.read(_HEADER_BYTES).removeprefix(_MAGIC)
                is_whole = b"\n" in text or b'"header_bytes"' not in text  # from version 3, it is a line of any length
                header = json.loads(text if is_whole else text + stream.readline())
                self.header: dict[str, Any] = STORES.upgraded(header, header["version"], path)
                shape, kind = (self.header["rows"], self.header["cells"]), np.dtype(f"<u{self.header['cell_bytes']}")
                self._cells_end = self.header["header_bytes"] + shape[0] * shape[1] * kind.itemsize
            except DataError:
                raise
            except (ValueError, KeyError, TypeError):
                raise DataError(f"{path} is not a packed store.") from None
            if stream.seek(0, 2) != self._cells_end + 16 * (self.header["repeats"] or 0):
                raise DataError(f"{path} is cut short.")
            self._cells = np.memmap(stream, kind, "r", self.header["header_bytes"], shape).view(np.ndarray)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return PackedStore, (self.path,)  # loader workers map the file, and copy nothing

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def fingerprint(self) -> str:
        return str(self.header["fingerprint"])

    def gather(self, rows: NDArray[np.int64]) -> tuple[Grids, Grids]:
        cells = self._cells.take(rows, axis=0)
        half, kind = 4 * cells.itemsize, np.uint8 if cells.itemsize <= 2 else np.uint16
        return (cells >> half).astype(kind, copy=False), (cells & (2**half - 1)).astype(kind, copy=False)

    @cached_property
    def hashes(self) -> Hashes:  # [rows], of the puzzles
        blocks = np.array_split(np.arange(len(self)), 1 + self._cells.size // _BLOCK_CELLS)
        return np.concatenate([hash_rows(self.gather(rows)[0]) for rows in blocks])

    @cached_property
    def repeats(self) -> NDArray[np.int64]:  # [2, repeats]
        """Each row whose puzzle, or an augmentation of it, an earlier row has, in order, and the first such row."""
        if self.header["repeats"] is None:
            return find_repeats(self.hashes)
        return np.fromfile(self.path, "<i8", offset=self._cells_end).reshape(2, -1)


def write_store(path: Path, blocks: Blocks, notes: dict[str, Any], symbols: int = 0) -> None:
    """`notes` goes into the header after the last block, so the blocks' maker can still add to it.

    Without the number of `symbols`, the first block's largest, or any that its type could hold above a byte, stands in.
    """
    digest, hashes, cells, cell_bytes = hashlib.sha256(), bytearray(), 0, 0
    groups: list[NDArray[Any]] = []
    start = _HEADER_BYTES * (1 + 2 * len(json.dumps(notes)) // _HEADER_BYTES)
    with atomic_writer(path) as stream:
        stream.seek(start)
        for puzzles, solutions, *own_groups in blocks:
            groups += own_groups
            cells, largest = puzzles.shape[1], int(max(puzzles.max(initial=0), solutions.max(initial=0)))
            symbols = symbols or (largest if solutions.itemsize == 1 else 2**16 - 1)
            cell_bytes = 1 if symbols < 2**4 else 2 if symbols < 2**8 else 4
            if largest >> 4 * cell_bytes:
                raise DataError(f"The symbol {largest} does not fit a store that was sized for {symbols}.")
            kind = np.dtype(f"<u{cell_bytes}")
            stream.write(packed := (puzzles.astype(kind) << 4 * cell_bytes | solutions.astype(kind)).tobytes())
            digest.update(packed)
            hashes += hash_rows(puzzles.astype(kind, copy=False)).tobytes()
        repeats = find_repeats(np.frombuffer(hashes, np.uint64))
        notes = notes | {"copies": repeats.shape[1]}
        if groups:
            repeats = join_groups(repeats, find_repeats(np.concatenate(groups).astype(np.uint64)), len(hashes) // 8)
        stream.write(repeats.astype("<i8").tobytes())
        header: dict[str, Any] = {"version": STORE_VERSION, "header_bytes": start, "rows": len(hashes) // 8}
        header |= {"cells": cells, "cell_bytes": cell_bytes or 1, "repeats": repeats.shape[1]}
        header |= {"fingerprint": digest.hexdigest()[:16], **with_task(notes)}
        stream.seek(0)
        stream.write((_MAGIC + json.dumps(header).encode() + b"\n").ljust(start))


def cache_folder(cache: Path, identity: dict[str, Any]) -> Path:
    return cache / "packed" / hashlib.sha256(json.dumps([_CACHE_LAYOUT, identity]).encode()).hexdigest()[:16]


@contextmanager
def building_in(folder: Path) -> Iterator[None]:
    """One job at a time. Another may have built the store while this one waited."""
    try:
        with locked(folder / "lock"):
            remove_partial_files(folder)
            yield
    except OSError as error:
        raise DataError(
            f"Cannot write to the cache {folder.parents[1]}: {error.strerror}. Choose another with data.cache_dir=."
        ) from error


def cached_store(
    cache: Path, identity: dict[str, Any], stamp: list[int], make: Callable[[dict[str, Any]], Blocks], symbols: int = 0
) -> PackedStore:
    """Open the store for `identity`, first building it if it is missing, damaged or has another `stamp`."""
    path = cache_folder(cache, identity) / "puzzles.enso"

    def open_if_current() -> PackedStore | None:
        try:
            store = PackedStore(path)
        except (OSError, DataError):
            return None
        return store if store.header.get("stamp") == stamp else None

    if (store := open_if_current()) is not None:
        return store
    with building_in(path.parent):
        if open_if_current() is None:
            notes = {"source": identity, "stamp": stamp} | ({"task": identity["task"]} if "task" in identity else {})
            write_store(path, make(notes), notes, symbols)
        return PackedStore(path)
