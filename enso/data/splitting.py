"""Training, validation and test splits that share no puzzle."""

import logging
from dataclasses import replace

import numpy as np

from enso.data.batches import Split
from enso.data.repeats import occur_in
from enso.data.store import PackedStore
from enso.errors import DataError

log = logging.getLogger(__name__)


def make_splits(
    store: PackedStore, given: dict[str, PackedStore], fractions: dict[str, float], seed: int, group_repeats: bool
) -> dict[str, Split]:
    """`given` holds the splits that have a store of their own. `fractions` are for `test` and `val`."""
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
        splits[name] = replace(split, size=size + int(follows.sum()), copies=copies[follows])
        is_unplaced = is_unplaced & ~follows
    return splits | {name: Split(other, 0, len(other), seed) for name, other in given.items()}
