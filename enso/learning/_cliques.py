"""Clashes, gathered into sets of which a row holds at most one. A set mends a missed clash, and exposes a false one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from enso.learning._clashes import SCALE, Clashes
from enso.learning._evidence import evidence_needed
from enso.problems._counts import Count
from enso.system.compiled import compiled

_REFUTED = -10 * SCALE
_MOST_SETS = 200_000


@compiled
def _grow(odds: Any, is_covered: Any, first: int, second: int) -> Any:
    """It adds the candidate that brings most new clashes, of those that on balance clash with all the set."""
    members, totals = [first], odds[first].astype(np.int32)
    gains, is_barred = (odds[first] > 0) * (1 - is_covered[first].astype(np.int32)), odds[first] < _REFUTED
    is_barred[first], new = True, second
    while new >= 0:
        members.append(new)
        is_barred[new], row, covered, best, new = True, odds[new], is_covered[new], 0, -1
        for other in range(len(odds)):
            totals[other] += row[other]
            gains[other] += row[other] > 0 and not covered[other]
            is_barred[other] |= row[other] < _REFUTED
            if not is_barred[other] and totals[other] > 0 and totals[other] + gains[other] > best:
                best, new = totals[other] + gains[other], other
    return np.sort(np.array(members))


@compiled
def _cover(odds: Any) -> Any:
    is_covered, sets = np.zeros(odds.shape, np.bool_), [np.zeros(0, np.int64)]
    for least in (3 * SCALE, 1):  # the surest clashes start sets first
        for first in range(len(odds)):
            for second in range(first + 1, len(odds)):
                if odds[first, second] >= least and not is_covered[first, second] and len(sets) < _MOST_SETS:
                    sets.append(_grow(odds, is_covered, first, second))
                    for member in sets[-1]:
                        is_covered[member][sets[-1]] = True
    return sets[1:]


def _trimmed(sets: list[Any], odds: Any) -> Iterator[Any]:
    """A member may have joined for clashes that other sets explain. It goes if its remaining pairs say so."""
    times_tied = np.zeros(odds.shape, np.int16)
    for members in sets:
        times_tied[np.ix_(members, members)] += 1
    for members in sets:
        block = np.ix_(members, members)
        stays = ((times_tied[block] == 1) * odds[block]).sum(1)
        yield np.delete(members, stays.argmin()) if stays.min() < 0 and len(members) > 2 else members


def gather(clashes: Clashes, symbols: int) -> tuple[list[Count], int]:
    """The sets, and how many were left out for want of evidence.

    From the surest down, the pairs that a set newly ties must have more evidence than chance would give some set.
    """
    of_candidates, of_cells = evidence_needed(len(clashes.odds)), evidence_needed(len(clashes.odds) // symbols)
    is_tied = np.zeros(clashes.odds.shape, bool)
    sets, doubtful = [], 0
    for members in sorted(_cover(clashes.odds), key=lambda one: -int(clashes.odds[np.ix_(one, one)].sum())):
        block, cells = np.ix_(members, members), members // symbols
        new = tuple(members[side] for side in np.nonzero(~is_tied[block] & (cells[:, None] < cells)))
        cell_pairs = np.unique(new[0] // symbols * len(is_tied) + new[1] // symbols, return_inverse=True)[1]
        own = np.bincount(cell_pairs, clashes.likelihood[new])
        pooled = np.bincount(cell_pairs, clashes.support[new]) / np.bincount(cell_pairs)
        is_shown = np.maximum(own, pooled).sum() > SCALE * of_candidates[: len(np.unique(new))].max(initial=1)
        if is_shown or pooled.sum() > SCALE * of_cells[: len(np.unique(np.array(new) // symbols))].max(initial=1):
            sets.append(members)
            is_tied[block] = True
        else:
            doubtful += bool(len(own))
    return [Count(tuple(members.tolist()), 0, 1) for members in _trimmed(sets, clashes.odds)], doubtful
