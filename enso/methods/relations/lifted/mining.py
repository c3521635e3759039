"""Finds the rules that nearly all examples keep, and which counterexamples each refuses.

Up to 64 boards are the bits of one word. A feature's *histogram* has such a word for each condition, class of the
anchor's symbol, target and difference: the boards on which that difference occurs. Beside it is how often it does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.layout import NO_NUMBER
from enso.methods.relations.lifted.readers import Symbols, flags_of, numbers_of
from enso.methods.relations.lifted.rules import (
    FIRST,
    GIVEN,
    OWN,
    REACH,
    SECOND,
    SHARE,
    SIZE,
    VALUES,
    ZERO,
    Condition,
    Feature,
    holds_at,
    measured,
)
from enso.methods.relations.lifted.scopes import GROUPS, Slots
from enso.system.compiled import compiled, count_bits, linked_in
from enso.tasks.factors import Array, Numbers, starts_of

MOST_BOARDS, MOST_BROKEN = 64, 0.15  # the latter is the share of the examples that may be wrong
_FEWEST_BOARDS, _LEAST_REACHED = 2, 0.25  # to which a rule applies, and the share of those that reach its bound
CONDITION, HOLDER, TARGET, REFUSED, BROKEN, APPLIES, REACHED = range(7)  # the columns of a candidate
_ALL = 2 ** (2 * REACH) - 1
BELOW_0, ABOVE_0, ABOVE_1 = 2**REACH - 1, _ALL + 1 - 2 ** (REACH + 1), _ALL + 1 - 2 ** (REACH + 2)  # differences
JUST_0 = 2**REACH


class Places(NamedTuple):
    """What holds at each place."""

    bits: Array  # [A]
    counts: Array  # [A], of the symbols
    first_condition: Numbers  # [A + 1]
    conditions: Numbers
    layers: Numbers  # for each condition
    numbers: Array  # [layers, 2, A]
    symbols: Numbers  # [A]
    owns: Array  # [V + 1]
    first_holder: Numbers  # [V + 2], with the outside last
    holders: Numbers


@compiled
def _fill(
    histogram: Array, results: Array, slots: Slots, places: Places, values: Array, each: int, by_own: bool
) -> None:
    """`each` is the symbol that is read, in a feature about each in turn. `by_own` tells anchors by their symbols."""
    targets = np.empty(histogram.shape[2], np.int64)
    for pair in range(len(slots.anchors)):
        anchor, at = slots.anchors[pair], slots.sets[pair]
        if each >= places.counts[anchor]:
            continue
        symbol = places.symbols[anchor] if places.symbols[anchor] >= 0 else len(places.owns) - 1
        first, own = places.first_holder[symbol], places.owns[each if each >= 0 else symbol]
        targets[ZERO], targets[OWN] = 0, own if own >= 0 and (by_own or each >= 0) else NO_NUMBER
        targets[SIZE] = slots.starts[at + 1] - slots.starts[at]
        targets[SHARE], targets[GIVEN] = targets[SIZE] // places.counts[anchor], NO_NUMBER
        if len(slots.givens):
            targets[GIVEN] = slots.givens[at]
        for which in range(len(values)):
            targets[VALUES + which] = values[which, anchor]
        for edge in range(places.first_condition[anchor], places.first_condition[anchor + 1]):
            condition = places.conditions[edge]
            for which in range(2):
                layer = places.layers[condition]
                targets[FIRST + which] = places.numbers[layer, which, anchor] if layer >= 0 else NO_NUMBER
            for target in range(len(targets)):
                place = min(max(results[at] - targets[target], -REACH), REACH - 1) + REACH
                last = places.first_holder[symbol + 1] if by_own else first + 1
                for holder in range(first, last if targets[target] > NO_NUMBER else first):
                    histogram[condition, places.holders[holder], target, place, 0] |= places.bits[anchor]
                    histogram[condition, places.holders[holder], target, place, 1] += 1


@linked_in
def _having(words: Array, differences: int) -> int:
    boards = 0
    for at in range(2 * REACH):
        if differences >> at & 1:
            boards |= words[at, 0]
    return boards


@linked_in
def _bound(words: Array, way: int, spare: int) -> int:
    """The outermost place, from above if `way` is -1, once so many boards are spared."""
    at, boards = 2 * REACH - 1 if way < 0 else 0, 0
    while count_bits(boards | words[at, 0]) <= spare:
        boards, at = boards | words[at, 0], at + way
    return at


@linked_in
def _reached(boards: int, applies: int, smaller: int) -> int:
    """Of 64. A bound that only the smaller boards reach, or only the larger, would not hold at other sizes."""
    share = 64 * count_bits(boards) // count_bits(applies)
    for half in (applies & smaller, applies & ~smaller):
        if count_bits(half) >= 4:
            share = min(share, 128 * count_bits(boards & half) // count_bits(half))
    return share


@compiled
def _candidates(histogram: Array, allows_gaps: bool, smaller: int) -> Array:  # -> [R, 7]
    """A constant bound must be small, and any other near its target. One at a number of the question may be slack."""
    found = [[0] * 7 for _ in range(0)]
    for condition, holder, target in np.ndindex(histogram.shape[:3]):
        words = histogram[condition, holder, target]
        applies, tried = _having(words, _ALL), -1
        for spare in (0, int(MOST_BROKEN * count_bits(applies) + 0.5)):
            if count_bits(applies) < _FEWEST_BOARDS:
                break
            low, high = _bound(words, 1, spare), _bound(words, -1, spare)
            below, above, gaps = 2**low - 1, _ALL - (2 ** (high + 1) - 1), 0
            for at in range(low + 1, high):
                gaps |= (count_bits(words[at, 0]) <= spare // 2) << at
            if low > high or tried == below | above | gaps:
                continue
            tried, near = below | above | gaps, (REACH - 2 if target == ZERO else 1 + (low == high))
            at_low, at_high = _reached(words[low, 0], applies, smaller), _reached(words[high, 0], applies, smaller)
            is_narrow = allows_gaps and gaps > 0 and target != SHARE and abs(low - REACH) + abs(high - REACH) <= 6
            either = min(at_low, at_high) * is_narrow
            at_low, at_high = at_low * (abs(low - REACH) <= near), at_high * (abs(high - REACH) <= near)
            least = int(64 * _LEAST_REACHED) * (target in (FIRST, SECOND) or target >= GIVEN)
            for refused, reached in (
                (below, at_low),
                (above, at_high),
                (below | above, min(at_low, at_high)),
                (gaps, either),
                (BELOW_0, least * (low > REACH or (low == REACH and at_low < least))),
                (ABOVE_0, least * (high < REACH or (high == REACH and at_high < least))),
                (JUST_0, 2 * least * (allows_gaps and low < REACH < high and gaps != JUST_0)),
            ):
                broken = _having(words, refused)
                if reached >= 64 * _LEAST_REACHED and count_bits(broken) <= spare:
                    found.append([condition, holder, target, refused, broken, applies, reached])
    return np.array(found, np.int64) if len(found) else np.zeros((0, 7), np.int64)


@compiled
def _refusing(histogram: Array, candidates: Array) -> Array:  # -> [2, R]
    found = np.zeros((2, len(candidates)), np.int64)
    for at, row in enumerate(candidates):
        words = histogram[row[CONDITION], row[HOLDER], row[TARGET]]
        found[0, at] = _having(words, row[REFUSED])
        for place in range(2 * REACH):
            found[1, at] += words[place, 1] * (row[REFUSED] >> place & 1)
    return found


class Sample:
    """Up to 64 boards, the smallest first, with an answer on each. The first of `holders` is "all"."""

    def __init__(
        self, boards: Boards, symbols: Numbers, count: int, conditions: Sequence[Condition], holders: Sequence[Symbols]
    ) -> None:
        self.boards, self.symbols, self.count, layout = boards, symbols, count, boards.layout
        self.holds = np.stack([holds_at(boards, one) for one in conditions], 1)
        held = np.vstack([np.stack([flags_of(layout, one, count) for one in holders], 1), np.arange(len(holders)) == 0])
        numbers = np.array([[tokens.number(which) for which in range(2)] for tokens in boards.layers], np.int64)
        self._places = Places(
            np.int64(1) << boards.board.astype(np.int64),
            boards.counts,
            starts_of(self.holds.sum(1)),
            self.holds.nonzero()[1].astype(np.int32),
            np.array([one.layer for one in conditions], np.int32),
            numbers.reshape(-1, 2, len(symbols)),
            symbols,
            np.append(numbers_of(layout, count), -1),
            starts_of(held.sum(1)),
            held.nonzero()[1].astype(np.int32),
        )
        self._shape = len(conditions), len(holders), VALUES + len(layout.values), 2 * REACH, 2
        self._values = {symbol: boards.values(symbol) for symbol in range(-1, min(count, folds.PATTERN_BASE))}

    def _histogram(self, feature: Feature) -> Array:
        by_own = feature.scope.shape not in (*GROUPS, "cell", "edge", "tile", "block", "corner", "link")
        by_own |= feature.scope.shape in ("region", "group") and feature.reader.symbols == "numbers"
        by_own &= feature.fold in (folds.SUM, folds.SIGHT)
        histogram = np.zeros((self._shape[0], self._shape[1] if by_own else 1, *self._shape[2:]), np.int64)
        for form, symbol in feature.for_each(self.boards.layout, min(self.count, folds.PATTERN_BASE)):
            slots, results = measured(self.boards, form, self.symbols, self.count)
            _fill(histogram, results, slots, self._places, self._values[symbol], symbol, by_own)
        return histogram

    def candidates(self, feature: Feature) -> Array:  # -> [R, 7]
        """Only those that can be written, and that say something of their own."""
        shape, fold, sizes = feature.scope.shape, feature.fold, self.boards.shapes.prod(1)
        allows_gaps = shape not in ("part", "border", "grid", "line", "box") and fold != folds.LARGEST
        smaller = 2 ** int((sizes < np.median(sizes) + 0.5 * (sizes[0] == np.median(sizes))).sum() % len(sizes)) - 1
        found = _candidates(self._histogram(feature), allows_gaps, smaller)
        targets, refused = found[:, TARGET], found[:, REFUSED]
        has_a_size = shape in GROUPS or (shape in ("four", "eight", "linked") and targets == SIZE)
        is_kept = (targets < SIZE) | (targets >= GIVEN) | has_a_size
        if fold == folds.RUNS or (fold == folds.REPEATS and (self.count > 5 or shape in ("line", "box", "grid"))):
            is_kept &= (refused == ABOVE_0) & (targets == ZERO)
        if fold == folds.REPEATS and shape == "link":  # the two may also be equal
            is_kept |= (refused == BELOW_0 | JUST_0) & (targets == ZERO)
        if shape == "part" and feature.measure is None:  # there is one part
            is_kept &= (refused == ABOVE_1) & ~found[:, : TARGET + 1].any(1)
        if feature.reader.by == "named" or (
            shape == "cell" and feature.reader.kind == "count" and not feature.reader.by
        ):
            is_kept &= targets == ZERO
        return found[is_kept & ((targets != SECOND) | (shape != "cell") | (feature.reader.kind == "number"))]

    def refusing(self, feature: Feature, candidates: Array) -> Array:  # [R, 7] -> [2, R]
        """The boards that each refuses, and at how many anchors."""
        return np.asarray(_refusing(self._histogram(feature), candidates))

    def patterns(self, feature: Feature) -> tuple[Array, Array, Array]:  # -> [P] thrice
        """Each pattern that occurs under each condition, as the two together, and its boards and its occurrences."""
        slots, codes = measured(self.boards, feature, self.symbols, self.count)
        pairs, conditions = self.holds[slots.anchors].nonzero()
        keys = conditions << 32 | codes[slots.sets[pairs]]
        keys, places, times = np.unique(keys, return_inverse=True, return_counts=True)
        boards = np.zeros(len(keys), np.int64)
        np.bitwise_or.at(boards, places, self._places.bits[slots.anchors[pairs]])
        return keys, boards, times
