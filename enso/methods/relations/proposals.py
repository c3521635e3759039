"""Sets of candidates whose count the examples keep within bounds, and the chains' own rows do not.

Members of such a set crowd each other out. So a set grows by the candidate that is most at odds with its members, and
each stage is tried on the examples and on the samples.
"""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numba import typed, types

from enso.methods.relations.evidence import LARGEST_SET, Evidence, evidence_needed
from enso.methods.relations.rules import Count
from enso.system.compiled import compiled

_PARTNERS, _LARGEST_PATTERN = 3, 5
_RIDGE = 0.1
FOR_A_FAMILIAR_SHAPE = 4.0  # of evidence
Shape = tuple[int, int, int]


def shape_of(rule: Count) -> Shape:
    return len(rule.members), rule.low, rule.high


class Proposal(NamedTuple):
    rule: Count
    evidence: float  # the log-likelihood that examples and samples differ in how often they break it
    noise: float  # the share of wrong cells that its breaches in the examples imply


def affinities(examples: Evidence, samples: Evidence, with_inverse: bool) -> list[Any]:  # -> each [C * V, C * V]
    """How much more two candidates avoid each other in examples than in samples: outright, and given all others."""
    (ours, rows), (theirs, other_rows) = examples.covariance(), samples.covariance()
    spread = np.sqrt((ours.diagonal() + theirs.diagonal()) / 2 + 1e-4)
    ours, theirs = (part / spread / spread[:, None] for part in (ours, theirs))
    found = [(theirs - ours) / np.sqrt(1 / rows + 1 / other_rows)]
    if with_inverse:
        (values, vectors), (other_values, other_vectors) = np.linalg.eigh(ours), np.linalg.eigh(theirs)
        ridge = _RIDGE - min(0, values[0], other_values[0])  # hidden cells can make an estimate indefinite
        found.append(
            standardised(
                (vectors / (values + ridge)) @ vectors.T - (other_vectors / (other_values + ridge)) @ other_vectors.T
            )
        )
    return found


def standardised(affinity: Any) -> Any:
    return affinity / (1.48 * np.median(abs(affinity[:: 1 + len(affinity) // 256])) + 1e-6)


@compiled
def _best_bound(
    held: Any, shown: Any, examples: int, cells: int, entering: float, noise: float, few: float
) -> tuple[int, float, float]:
    """The upper bound with most evidence, that evidence, and its implied noise. Examples come before samples."""
    ours, theirs, exposed = np.zeros(cells + 1), np.zeros(cells + 1), np.zeros(cells + 1)
    for row in range(examples):
        ours[held[row]] += 1
        exposed[held[row]] += shown[row] - held[row]
    for row in range(examples, len(held)):
        theirs[held[row]] += 1
    best, breaches, others, share = (cells, 0.0, 0.0), 0.0, 0.0, examples / len(held)
    for bound in range(cells - 1, -1, -1):
        breaches, others = breaches + ours[bound + 1], others + theirs[bound + 1]
        expected, both = noise * entering * exposed[bound], breaches + others
        allowed = 1.3 * expected + 3.5 * np.sqrt(expected) + (expected > 0.02)
        allowed += few * others * share / (1 - share) * (others > 0.1 * (len(held) - examples))
        if breaches <= allowed and breaches < 0.7 * share * both:
            evidence = others * np.log(others / both / (1 - share)) + breaches * np.log(
                max(breaches, 1e-9) / both / share
            )
            # A rule is a cliff. Where the examples thin out gradually, few breaches were to be expected anyway.
            at_bound = (ours[bound] + 0.5) / (theirs[bound] + 0.5)
            before = (ours[bound - 1] + 0.5) / (theirs[bound - 1] + 0.5)
            foreseen = others * at_bound * (min(1, at_bound / before) if bound else 1)
            evidence = min(evidence, foreseen - breaches * (1 + np.log(max(1, foreseen / max(1, breaches)))))
            if evidence > best[1]:
                best = (bound, evidence, breaches / max(1e-9, entering * exposed[bound]))
    return best


@compiled
def _bounds(
    held: Any, shown: Any, examples: int, cells: int, inside: float, symbols: int, noise: float, few: float
) -> Any:
    """Low, high, their evidence and its noise, for a set with `inside` members in each of its cells."""
    high, above, noise_above = _best_bound(held, shown, examples, cells, inside / (symbols - 1), noise, few)
    rest, below, noise_below = _best_bound(
        shown - held, shown, examples, cells, (symbols - inside) / (symbols - 1), noise, few
    )
    return float(cells - rest), float(high), above + below, noise_above if above > below else noise_below


@compiled
def _grow(
    affinity: Any, columns: Any, examples: int, symbols: int, start: Any, noise: float, few: float, seen: Any
) -> Any:
    """The members as they joined, and for each stage: low, high, evidence and noise. `columns` is [C, B]."""
    members, stages = np.zeros(LARGEST_SET, np.int64), np.zeros((LARGEST_SET, 4))
    held, shown = np.zeros(columns.shape[1], np.int16), np.zeros(columns.shape[1], np.int16)
    totals, in_cell = np.zeros(len(affinity), np.float32), np.zeros(len(columns), np.int64)
    new, cells, inner, ties, key = start[0], 0, 0.0, 0, np.uint64(0)
    for size in range(1, LARGEST_SET + 1):
        cell, column = new // symbols, columns[new // symbols]
        for row in range(len(held)):
            held[row] += column[row] == new % symbols + 1
            shown[row] += column[row] > 0 and in_cell[cell] == 0
        members[size - 1], cells, inner, ties = (
            new,
            cells + (in_cell[cell] == 0),
            inner + totals[new],
            ties + size - 1 - in_cell[cell],
        )
        in_cell[cell] += 1
        totals += affinity[new]
        totals[new] = -np.inf
        if in_cell[cell] == symbols - 1:
            totals[cell * symbols : (cell + 1) * symbols] = -np.inf
        mixed = np.uint64(new + 1) * np.uint64(0x9E3779B97F4A7C15)
        key += (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
        if size >= len(start) and key in seen:  # from here on it grows as an earlier set did
            return members[: size - 1], stages[: size - 1]
        seen[key] = True
        if cells > 1:
            stages[size - 1] = _bounds(held, shown, examples, cells, size / cells, symbols, noise, few)
        new = start[size] if size < len(start) else totals.argmax()
        others = max(1, size - in_cell[new // symbols])
        if size >= len(start) and (totals[new] < 2 * np.sqrt(others) or totals[new] / others < 0.15 * inner / ties):
            return members[:size], stages[:size]
    return members, stages


def _plainest(rule: Count, symbols: int) -> Count:
    """A count of some symbols in some cells is also one of the other symbols there."""
    cells = sorted({member // symbols for member in rule.members})
    others = tuple(sorted({cell * symbols + at for cell in cells for at in range(symbols)} - set(rule.members)))
    flipped = Count(others, len(cells) - rule.high, len(cells) - rule.low)
    return min(rule, flipped, key=lambda one: (len(one.members), -one.members[0]))


def _pairs(affinity: Any, symbols: int, partners: int) -> Any:  # -> [S, 2]
    """Each candidate with those of other cells that it avoids most."""
    cells = np.arange(len(affinity)) // symbols
    affinity[cells[:, None] == cells] = 0
    best = np.argpartition(-affinity, min(partners, len(affinity) - 1))[:, :partners]
    pairs = np.column_stack([np.arange(len(best)).repeat(best.shape[1]), best.ravel()])
    return pairs[affinity[tuple(pairs.T)] > 2]


def _rare_together(examples: Evidence, samples: Evidence, needed: Any) -> Iterator[Any]:  # -> each [S, members]
    """A forbidden three may not show in pairs. So a pair takes the third that its rows most lack, and so on."""
    covariance, rows = examples.covariance()
    spread, held = np.sqrt(covariance.diagonal() + 1e-4), [examples.one_hot(), samples.one_hot()]
    sets = np.unique(
        np.sort(_pairs(-covariance / spread / spread[:, None] * np.sqrt(rows), examples.symbols, 2 * _PARTNERS)), axis=0
    )
    while (
        len(sets)
        and sets.shape[1] < _LARGEST_PATTERN
        and len(held[0]) * examples.shares.max() * held[0].mean() ** sets.shape[1] > needed[sets.shape[1]]
    ):
        ours, theirs = (part.T[sets].min(1) @ part for part in held)
        foreseen = theirs * (ours.max(1) / theirs.max(1).clip(1))[:, None]
        lack = np.sqrt(foreseen) - np.sqrt(ours)
        sets = np.column_stack([sets, lack.argmax(1)])[lack.max(1) > 1.5]
        yield sets


def _blocks(examples: Evidence) -> list[list[int]]:
    """The whole row, and each set of three or more columns that hold the same values."""
    kinds = np.unique(examples.shares > 0.2 * examples.shares.max(1, keepdims=True), axis=0, return_inverse=True)[1]
    alike = [np.flatnonzero(kinds == kind).tolist() for kind in np.unique(kinds)]
    return [list(range(examples.cells)), *(cells for cells in alike if 2 < len(cells) < examples.cells)]


def propose(
    examples: Evidence, samples: Evidence, guides: list[Any], noise: float, few: float, familiar: Collection[Shape] = ()
) -> list[Proposal]:
    """With more evidence than chance gives the best of so many sets, the most for their size first.

    Examples may break a rule as often as `noise` explains, and `few` times as often as the samples do besides.
    """
    symbols, found = examples.symbols, {}
    columns = np.ascontiguousarray(np.concatenate([examples.rows, samples.rows]).T, np.int16)
    needed = evidence_needed(examples.seen.size)
    least = np.where(
        np.isin(np.arange(1, len(needed) + 1), [size for size, *_ in familiar]), FOR_A_FAMILIAR_SHAPE, needed
    )
    for guide in guides:
        affinity, seen = guide.astype(np.float32), typed.Dict.empty(types.uint64, types.boolean)
        starts = [
            _pairs(affinity, symbols, _PARTNERS),
            *(_rare_together(examples, samples, needed) if guide is guides[0] else ()),
        ]
        for start in chain.from_iterable(starts):
            members, stages = _grow(affinity, columns, len(examples.rows), symbols, np.array(start), noise, few, seen)
            for at in np.flatnonzero((stages[:, 2] > least[: len(stages)]) & (stages[:, 0] <= stages[:, 1])):
                low, high, evidence, implied = stages[at]
                rule = _plainest(Count(tuple(sorted(members[: at + 1].tolist())), int(low), int(high)), symbols)
                if evidence > needed[at] or shape_of(rule) in familiar:
                    found[rule.members] = Proposal(rule, evidence, implied)
    for cells in _blocks(examples):  # these may be too large, or too faintly tied, to grow
        for symbol in range(symbols):
            counts = (columns[cells] == symbol + 1).sum(0, np.int16), (columns[cells] > 0).sum(0, np.int16)
            low, high, evidence, implied = _bounds(*counts, len(examples.rows), len(cells), 1.0, symbols, noise, few)
            if evidence > needed[-1] and low <= high:
                rule = _plainest(Count(tuple(cell * symbols + symbol for cell in cells), int(low), int(high)), symbols)
                found[rule.members] = Proposal(rule, evidence, implied)
    return sorted(found.values(), key=lambda one: -one.evidence / needed[: len(one.rule.members)].max())
