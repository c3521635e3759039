"""Training, validation and test splits that share no puzzle."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from enso.data.store import PackedStore, occur_in
from enso.errors import DataError
from enso.tasks.sudoku.rules import Grids

FEWEST_HELD_OUT = 20  # rows, for a verdict. With fewer, a learner is cross-validated
_ROUNDS, _LARGEST_TABLE = 6, 2**16
_NO_ROWS = np.zeros(0, np.int64)
log = logging.getLogger(__name__)


def _permuted(positions: NDArray[np.int64], size: int, seed: Sequence[int]) -> NDArray[np.int64]:
    """A Feistel network, with cycle walking. It needs no table of the rows."""
    half = np.uint64(max(1, -(-(size - 1).bit_length() // 2)))
    mask = (np.uint64(1) << half) - np.uint64(1)
    keys = np.random.SeedSequence(seed).generate_state(_ROUNDS, np.uint64)
    values = positions.astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ ((mixed >> np.uint64(32)) & mask)
        values[pending] = left << half | right
        pending = pending[values[pending] >= size]
    return values.astype(np.int64)


@lru_cache(8)
def _table(size: int, *seed: int) -> NDArray[np.int64]:
    return _permuted(np.arange(size), size, seed)


def shuffled(positions: NDArray[np.int64], size: int, seed: list[int]) -> NDArray[np.int64]:
    """Where a seeded permutation of `range(size)` sends each position."""
    return _table(size, *seed)[positions] if size <= _LARGEST_TABLE else _permuted(positions, size, seed)


@dataclass(frozen=True)
class Split:
    """A stretch of a seeded permutation of the store's rows, or of the rows in order.

    `left_out` rows take no part in the permutation. `copies` follow the stretch, and count towards `size`.
    """

    store: PackedStore
    start: int
    size: int
    seed: int | None
    left_out: NDArray[np.int64] = field(default_factory=_NO_ROWS.copy, compare=False)
    copies: NDArray[np.int64] = field(default_factory=_NO_ROWS.copy, compare=False)

    @cached_property
    def _kept_before(self) -> NDArray[np.int64]:  # for each row that is left out
        return self.left_out - np.arange(len(self.left_out))

    def rows(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        stretch = self.size - len(self.copies)
        rows, is_copy = self.start + positions, positions >= stretch
        if self.seed is not None:
            rows[~is_copy] = shuffled(rows[~is_copy], len(self.store) - len(self.left_out), [self.seed])
        rows += np.searchsorted(self._kept_before, rows, "right")
        rows[is_copy] = self.copies[positions[is_copy] - stretch]
        return rows

    def gather(self, positions: NDArray[np.int64]) -> tuple[Grids, Grids]:
        return self.store.gather(self.rows(positions))


def make_splits(
    store: PackedStore,
    given: dict[str, PackedStore],
    fractions: dict[str, float],
    seed: int,
    group_repeats: bool,
    scores_copies: bool = True,
) -> dict[str, Split]:
    """`given` holds the splits that have a store of their own. `fractions` are for `test` and `val`.

    Without `scores_copies`, a held-out row counts once, however often it is repeated.
    """
    copies, firsts = store.repeats if group_repeats else np.zeros((2, 0), np.int64)
    left_out = copies
    if group_repeats and given:
        is_held_out = occur_in(store.hashes, np.unique(np.concatenate([other.hashes for other in given.values()])))
        if is_held_out.any():
            log.warning("%d rows are also in the test or validation file, so they are left out.", is_held_out.sum())
        left_out = np.union1d(copies, np.flatnonzero(is_held_out))
        copies, firsts = copies[~is_held_out[copies]], firsts[~is_held_out[copies]]
    if not (count := len(store) - len(left_out)):
        raise DataError("Every row is also in the test or validation file, which leaves none for training.")
    test, val = (0 if name in given else max(1, round(count * fractions[name])) for name in ("test", "val"))
    if val + test >= count:
        raise DataError(f"{count} puzzles leave none for training after {val} for validation and {test} for the test.")

    splits, is_unplaced = {}, np.ones(len(copies), bool)
    for name, start, size in (("test", 0, test), ("val", test, val), ("train", test + val, count - test - val)):
        split = Split(store, start, size, seed, left_out)
        follows = is_unplaced if name == "train" or not len(copies) else np.isin(firsts, split.rows(np.arange(size)))
        own = copies[follows]
        if len(own) and name != "train" and not scores_copies:
            rows = np.append(np.unique(firsts[follows]), own)
            own = np.intersect1d(own, rows[np.unique(np.hstack(store.gather(rows)), axis=0, return_index=True)[1]])
        splits[name] = replace(split, size=size + len(own), copies=own)
        is_unplaced = is_unplaced & ~follows
    return splits | {name: Split(other, 0, len(other), seed) for name, other in given.items()}
