"""Finds the rules that nearly all examples keep, and which counterexamples each refuses.

Up to 64 boards are the bits of one word. A feature's *histogram* has such a word for each condition, class of the
anchor's symbol, target and difference: the boards on which that difference occurs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import NO_NUMBER, Boards
from enso.methods.relations.lifted.rules import FIRST, HALF, OWN, REACH, SECOND, SIZE, VALUES, ZERO, Condition, Feature, Symbols, flags_of, holds_at, measured, numbers_of
from enso.methods.relations.lifted.scopes import GROUPS, Slots
from enso.system.compiled import compiled, count_bits, linked_in
from enso.tasks.factors import Array, Numbers, starts_of

MOST_BOARDS, MOST_BROKEN = 64, 0.1  # the latter is the share of the examples that may be wrong
_FEWEST_BOARDS, _LEAST_REACHED = 3, 0.3  # to which a rule applies, and the share of those that reach its bound
CONDITION, HOLDER, TARGET, REFUSED, BROKEN, APPLIES, REACHED = range(7)  # the columns of a candidate


class Places(NamedTuple):
    """What holds at each place."""

    bits: Array  # [A]
    first_condition: Numbers  # [A + 1]
    conditions: Numbers
    layers: Numbers  # for each condition
    numbers: Array  # [layers, 2, A]
    values: Array  # [fields, A]
    symbols: Numbers  # [A]
    owns: Array  # [V + 1]
    first_holder: Numbers  # [V + 2], with the outside last
    holders: Numbers


@linked_in
def _note(histogram: Array, condition: int, holder: int, target: int, difference: int, bit: int) -> None:
    histogram[condition, holder, target, min(max(difference, -REACH), REACH - 1) + REACH] |= bit


@compiled
def _fill(histogram: Array, results: Array, slots: Slots, places: Places, by_holder: bool) -> None:
    histogram[:] = 0
    for pair in range(len(slots.anchors)):
        anchor, at = slots.anchors[pair], slots.sets[pair]
        value, size, bit = results[at], slots.starts[at + 1] - slots.starts[at], places.bits[anchor]
        symbol = places.symbols[anchor] if places.symbols[anchor] >= 0 else len(places.owns) - 1
        first, own = places.first_holder[symbol], places.owns[symbol]
        for edge in range(places.first_condition[anchor], places.first_condition[anchor + 1]):
            condition = places.conditions[edge]
            layer = places.layers[condition]
            for holder in places.holders[first : places.first_holder[symbol + 1] if by_holder else first + 1]:
                _note(histogram, condition, holder, ZERO, value, bit)
                _note(histogram, condition, holder, SIZE, value - size, bit)
                _note(histogram, condition, holder, HALF, value - size // 2, bit)
                if own >= 0 and by_holder:
                    _note(histogram, condition, holder, OWN, value - own, bit)
                for which in range(2 * (layer >= 0)):
                    if places.numbers[layer, which, anchor] > NO_NUMBER:
                        _note(histogram, condition, holder, FIRST + which, value - places.numbers[layer, which, anchor], bit)
                for which in range(len(places.values)):
                    _note(histogram, condition, holder, VALUES + which, value - places.values[which, anchor], bit)


@linked_in
def _having(words: Array, differences: int) -> int:
    boards = 0
    for at in range(2 * REACH):
        if differences >> at & 1:
            boards |= words[at]
    return boards


@linked_in
def _bound(words: Array, way: int, spare: int) -> int:
    """The outermost place, from above if `way` is -1, once so many boards are spared."""
    at, boards = 2 * REACH - 1 if way < 0 else 0, 0
    while count_bits(boards | words[at]) <= spare:
        boards, at = boards | words[at], at + way
    return at


@compiled
def _candidates(histogram: Array, allows_gaps: bool) -> Array:  # -> [R, 7]
    """A constant bound must be small, and any other near its target."""
    found, everything = [[0] * 7 for _ in range(0)], 2 ** (2 * REACH) - 1
    for condition, holder, target in np.ndindex(histogram.shape[:3]):
        words = histogram[condition, holder, target]
        applies = _having(words, everything)
        count, tried = count_bits(applies), -1
        for spare in (0, int(MOST_BROKEN * count + 0.3)):
            if count < _FEWEST_BOARDS:
                break
            low, high = _bound(words, 1, spare), _bound(words, -1, spare)
            below, above, gaps = 2**low - 1, everything - (2 ** (high + 1) - 1), 0
            for at in range(low + 1, high):
                gaps |= (count_bits(words[at]) <= spare // 2) << at
            if low > high or tried == below | above | gaps:
                continue
            tried, near = below | above | gaps, (REACH - 2 if target == ZERO else 1 + (low == high))
            at_low = count_bits(words[low]) * (abs(low - REACH) <= near)
            at_high = count_bits(words[high]) * (abs(high - REACH) <= near)
            is_narrow = allows_gaps and gaps > 0 and target != HALF and abs(low - REACH) + abs(high - REACH) <= 6
            either = min(count_bits(words[low]), count_bits(words[high]))
            for refused, reached in ((below, at_low), (above, at_high), (below | above, min(at_low, at_high)), (gaps, either * is_narrow)):
                broken = _having(words, refused)
                if reached >= _LEAST_REACHED * count and count_bits(broken) <= spare:
                    found.append([condition, holder, target, refused, broken, applies, reached])
    return np.array(found, np.int64) if len(found) else np.zeros((0, 7), np.int64)


@compiled
def _refusing(histogram: Array, candidates: Array) -> Array:  # -> [R], boards
    boards = np.empty(len(candidates), np.int64)
    for at, row in enumerate(candidates):
        boards[at] = _having(histogram[row[CONDITION], row[HOLDER], row[TARGET]], row[REFUSED])
    return boards


class Sample:
    """Up to 64 boards with an answer on each. The first of `holders` is "all"."""

    def __init__(self, boards: Boards, symbols: Numbers, count: int, conditions: Sequence[Condition], holders: Sequence[Symbols]) -> None:
        self.boards, self.symbols, self.count, layout = boards, symbols, count, boards.layout
        self.holds = np.stack([holds_at(boards, one) for one in conditions], 1)
        held = np.vstack([np.stack([flags_of(layout, one, count) for one in holders], 1), np.arange(len(holders)) == 0])
        numbers = np.array([[tokens.number(which) for which in range(2)] for tokens in boards.layers], np.int64)
        self._places = Places(
            np.int64(1) << boards.board.astype(np.int64),
            *(starts_of(self.holds.sum(1)), self.holds.nonzero()[1].astype(np.int32)),
            np.array([one.layer for one in conditions], np.int32),
            *(numbers.reshape(-1, 2, len(symbols)), boards.values, symbols, np.append(numbers_of(layout, count), -1)),
            *(starts_of(held.sum(1)), held.nonzero()[1].astype(np.int32)),
        )
        self._histogram = np.zeros((len(conditions), len(holders), VALUES + len(layout.values), 2 * REACH), np.int64)

    def _filled(self, feature: Feature) -> Array:
        slots, results = measured(self.boards, feature, self.symbols, self.count)
        shape = feature.scope.shape
        by_holder = shape not in (*GROUPS, "cell", "edge", "tile", "block", "corner") and feature.fold in (folds.SUM, folds.SIGHT)
        _fill(self._histogram, results, slots, self._places, by_holder)
        return self._histogram

    def candidates(self, feature: Feature) -> Array:  # -> [R, 7]
        """Only those that can be written, and that say something of their own."""
        shape, fold = feature.scope.shape, feature.fold
        found = _candidates(self._filled(feature), shape not in ("part", "border", "grid", "line", "box") and fold != folds.LARGEST)
        targets, is_plain = found[:, TARGET], found[:, REFUSED] == 2 ** (2 * REACH) - 2 ** (REACH + 1)  # "at most 0"
        is_kept = (targets < SIZE) | (targets >= VALUES) | (shape in GROUPS) | ((shape in ("four", "eight")) & (targets == SIZE))
        if fold == folds.RUNS or (fold == folds.REPEATS and (self.count > 5 or shape in ("line", "box"))):
            is_kept &= is_plain & (targets == ZERO)
        if shape == "part" and feature.measure is None:  # there is one part
            is_kept &= (found[:, REFUSED] == 2 ** (2 * REACH) - 2 ** (REACH + 2)) & ~found[:, : TARGET + 1].any(1)
        return found[is_kept & ((targets != SECOND) | (shape != "cell"))]

    def refusing(self, feature: Feature, candidates: Array) -> Array:  # [R, 7] -> [R], boards
        return _refusing(self._filled(feature), candidates)

    def patterns(self, feature: Feature) -> tuple[Array, Array, Array]:  # -> [P] thrice
        """Each pattern that occurs under each condition, as the two together, and its boards and its occurrences."""
        slots, codes = measured(self.boards, feature, self.symbols, self.count)
        pairs, conditions = self.holds[slots.anchors].nonzero()
        keys, places, times = np.unique(conditions << 32 | codes[slots.sets[pairs]], return_inverse=True, return_counts=True)
        boards = np.zeros(len(keys), np.int64)
        np.bitwise_or.at(boards, places, self._places.bits[slots.anchors[pairs]])
        return keys, boards, times
