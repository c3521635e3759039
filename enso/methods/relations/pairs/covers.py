"""Covers: at least one of some candidates is held, where the question says which of them count.

Examples are "each item is in a chosen set", and "a vertex is marked, or one that it is joined to". A *term* is a
candidate that counts under one feature of the question, or always. F counts those features, with "always" last.
"""

import numpy as np

from enso.methods.relations.pairs.sums import one_hot
from enso.methods.relations.significance import evidence_needed
from enso.tasks.problem import Array, Flags

Rows = tuple[Flags, Flags]  # [B, F], [B, N]
_MOST_WORK, _MOST_TERMS = 2**31, 32  # rows times terms times candidates; and in one cover
_MIXES = 2  # other questions' labels for each question, which show what chance gives
_BROKEN = 0.02  # of the counterexamples. A cover that fewer break adds nothing to the rules so far


def _flags(pairs: tuple[Array, Array], sizes: tuple[int, int]) -> Rows:
    asked, held = map(one_hot, pairs, sizes)
    return np.pad(asked, ((0, 0), (0, 1)), constant_values=True), held


def _met(cover: Flags, asked: Flags, held: Flags) -> Flags:  # [F, N], [B, F], [B, N] -> [B, terms]
    features, candidates = cover.nonzero()
    return np.asarray(asked[:, features] & held[:, candidates])


def _grown(start: Flags, ours: Rows, theirs: Rows) -> Flags | None:  # [F, N]
    """Adds the term that the labels left over hold most, beside chance, until none is left. Then drops idle terms."""
    cover, left = start.copy(), [ours, theirs]
    for _ in range(_MOST_TERMS):
        left = [(asked[rows := ~_met(cover, asked, held).any(1)], held[rows]) for asked, held in left]
        if not len(left[0][0]):
            break
        times, others = (asked.T.astype(np.float32) @ held for asked, held in left)
        expected = 1 + others * len(left[0][0]) / max(1, len(left[1][0]))
        if (merits := times / (expected + 2 * np.sqrt(expected))).max() < 1:
            return None
        cover.flat[merits.argmax()] = True
    if not (met := _met(cover, *ours)).any(1).all():
        return None
    for term, place in sorted(enumerate(np.flatnonzero(cover)), key=lambda one: met[:, one[0]].sum()):
        if (met.sum(1) > met[:, term]).all():
            cover.flat[place] = met[:, term] = False
    return cover


def fit_covers(labels: tuple[Array, Array], others: tuple[Array, Array], sizes: tuple[int, int]) -> Flags:
    """Finds covers that every label keeps, and that counterexamples and other labels break, [G, F, N].

    The `sizes` are S and V. A cover starts from nothing, or from all of a cell's candidates but one.
    """
    shape = labels[0].shape[1] * sizes[0] + 1, labels[1].shape[1] * sizes[1]
    if len(labels[0]) * shape[0] * shape[1] ** 2 > _MOST_WORK:
        return np.zeros((0, *shape), bool)
    (asked, held), wrong, found, left = _flags(labels, sizes), _flags(others, sizes), list[Flags](), list[Flags]()
    starts, cells = np.zeros((shape[1] + 1, *shape), bool), np.arange(shape[1]) // sizes[1]
    starts[1:, -1] = (cells[:, None] == cells) & ~np.eye(len(cells), dtype=bool)
    shifts = [(at + 1) * len(held) // (_MIXES + 1) for at in range(_MIXES)]
    mixed = np.tile(asked, (_MIXES, 1)), np.vstack([np.roll(held, shift, 0) for shift in shifts])

    def merit(cover: Flags) -> float:
        """The labels that chance would have had break it and no earlier cover, over the evidence that it needs."""
        return (~_met(cover, *mixed).any(1)).sum() / _MIXES / (cover.sum() * evidence_needed(cover.size))

    def is_telling(cover: Flags) -> bool:
        """Whether counterexamples break it, and it rests on the question. Others are left to bounds and nogoods."""
        return bool(cover[:-1].sum() > cover[-1].sum() and _met(cover, *wrong).any(1).mean() < 1 - _BROKEN)

    while True:  # a poor cover waits, since a later round may grow the plain ones that imply it
        grown = (_grown(start, (asked, held), mixed) for start in starts)
        left += [one for one in grown if one is not None and is_telling(one)]
        count, least = len(found), max(1, max(map(merit, left), default=0) / 2)
        while left and merit(best := max(left, key=merit)) > least:
            found.append(best)
            mixed = mixed[0][is_kept := _met(best, *mixed).any(1)], mixed[1][is_kept]
        if len(found) == count:
            return np.array(found, bool).reshape(-1, *shape)
