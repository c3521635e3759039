"""Sets of three or four symbols in their cells, of the question or the answer, that no training pair holds together.

Examples are "no three in a row", and "two stops follow each other only if a road joins them". A *feature* is a symbol
in a cell: first come the question's Q * S, and then the answer's candidates. G counts the sets.
"""

import math
from functools import reduce

import numpy as np

from enso.methods.relations.significance import evidence_needed
from enso.system.compiled import compiled, count_bits, inlined
from enso.tasks.problem import Array

LARGEST, _ALL = 4, 2**62
_MOST_SETS, _MOST_FOUND = 2**27, 2**16  # of one size, that are tried and that are weighed


def candidates_for(sets: Array, question: Array, alphabet: int) -> Array:  # [G, 4], [Q] -> [G', 4]
    """Of the sets whose other features the question has."""
    first = len(question) * alphabet
    is_met = (sets < 0) | (sets >= first) | (question.take(sets // alphabet, mode="clip") == sets % alphabet)
    return (sets[is_met.all(1)] - first).clip(-1)


@inlined
def _in_both(rows: Array, others: Array, enough: int) -> int:  # [words], [words]
    total = 0
    for word in range(len(rows)):
        total += count_bits(rows[word] & others[word])
        if total >= enough:
            break
    return total


@inlined
def _hold_all(rows: Array, bits: Array, members: Array, but: int) -> None:  # [words], [D, words], [L]
    for word in range(len(rows)):
        rows[word] = -1
    for member in members:
        for word in range(len(rows) * (member != but)):
            rows[word] &= bits[member, word]


@compiled
def _complete(
    starts: Array, may_follow: Array, labels: Array, others: Array, shares: Array, needed: float, found: Array
) -> int:
    """Adds a member to each of the `starts`, so that a counterexample holds the set and at most one label does.

    Each row of `found` gets the start's number, that member, the labels that hold the set, and how many were expected
    if any one member were independent of the rest.
    """
    count, ours, theirs, rest = 0, labels[0].copy(), others[0].copy(), labels[0].copy()
    for at, start in enumerate(starts):
        _hold_all(ours, labels, start, -1)
        _hold_all(theirs, others, start, -1)
        times = _in_both(ours, ours, _ALL)
        for last in range(start[-1] + 1, len(shares)):
            expected = times * shares[last]
            for member in start:
                expected *= may_follow[member, last]
            if expected < needed or _in_both(ours, labels[last], 2) > 1:
                continue
            if count < len(found) and _in_both(theirs, others[last], 1):
                for member in start:
                    _hold_all(rest, labels, start, member)
                    expected = min(expected, shares[member] * _in_both(rest, labels[last], _ALL))
                found[count] = at, last, _in_both(ours, labels[last], 2), int(expected)
                count += expected >= needed
    return count


def as_bits(pairs: tuple[Array, Array], sizes: tuple[int, int]) -> Array:  # [B, Q], [B, C] -> [D, words]
    """Flags the rows that hold each feature. It is `one_hot` by columns, since transposing that one is slow."""
    columns = (part.T.astype(np.int16, order="C")[:, None] for part in pairs)
    flags = (part == np.arange(size, dtype=np.int16)[:, None] for part, size in zip(columns, sizes, strict=True))
    bits = np.vstack([of_a_cell for part in flags for of_a_cell in np.packbits(part, -1)])
    return np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.int64)


def fit_nogoods(
    labels: tuple[Array, Array], others: tuple[Array, Array], sizes: tuple[int, int], largest: int
) -> tuple[Array, int]:
    """Few sets that rule out many of the counterexamples, [G, 4], and how many. The `sizes` are S and V.

    If just one label holds a set, those that were expected about as often may be missing by luck, and are left out.
    """
    bits, kept = as_bits(labels, sizes), np.zeros((0, LARGEST), int)
    times, rows = np.unpackbits(bits.view(np.uint8), 1).sum(1), len(labels[0])
    needed = evidence_needed(math.comb(np.count_nonzero(times), LARGEST))
    used = np.flatnonzero((times >= needed) & (times < rows))
    if not len(others[0]) or len(used) ** 3 > 6 * _MOST_SETS:
        return kept, 0
    ours, theirs = bits[used], as_bits(others, sizes)[used]
    flags = np.unpackbits(ours.view(np.uint8), 1).astype(np.float32)
    may_follow = np.triu(flags @ flags.T >= needed, 1)
    may_end = may_follow & (used >= labels[0].shape[1] * sizes[0])
    starts, is_left = np.arange(len(used))[:, None], np.full(theirs.shape[1], -1)
    for size in (size for size in range(3, largest + 1) if math.comb(len(used), size) <= _MOST_SETS):
        start, last = np.nonzero(may_follow[starts].all(1))
        starts, found = np.column_stack([starts[start], last]), np.zeros((_MOST_FOUND, 4), int)
        count = _complete(starts, may_end, ours, theirs & is_left, times[used] / rows, needed, found)
        start, last, held, expected = found[:count].T
        sets = np.column_stack([starts[start], last])[(held == 0) & (expected > 2 * expected[held > 0].max(initial=0))]
        hits = reduce(np.bitwise_and, (theirs[member] for member in sets.T), is_left)
        for at in np.argsort(-np.count_nonzero(hits, 1), kind="stable"):
            if (hits[at] & is_left).any():
                is_left = is_left & ~hits[at]
                kept = np.vstack([kept, np.pad(used[sets[at]], (0, LARGEST - size), constant_values=-1)])
    return kept, int(np.unpackbits((~is_left).view(np.uint8)).sum())
