"""Puzzles that occur more than once, found by 64-bit hashes. A collision only keeps two puzzles in one split."""

import numpy as np
from numpy.typing import NDArray

from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import MAX_CELLS

Hashes = NDArray[np.uint64]
_KEYS = np.random.SeedSequence(0).generate_state(MAX_CELLS, np.uint64)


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
