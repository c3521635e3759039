"""A lifted rule, and where it applies.

    wherever CONDITION holds:   FOLD(READER(cell) for cell in SCOPE) - TARGET   is never one of some numbers

In place of a scope of fixed shape, a rule may take the connected part that its anchor is in.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.layout import NO_NUMBER, Layout
from enso.methods.relations.lifted.readers import Reader, Symbols, flags_of, links_of, numbers_of, read
from enso.methods.relations.lifted.scopes import Scope, Slots, slots_of
from enso.tasks.factors import Array, Flags, Numbers, owners_of
from enso.tasks.parts import find_parts

# The anchor's numbers in the question and in the answer; the scope's size, and a symbol's even share of it; its
# number in the question; and from `VALUES` on, the layout's values.
TARGETS = ("zero", "first", "second", "own", "size", "share", "given")
ZERO, FIRST, SECOND, OWN, SIZE, SHARE, GIVEN, VALUES = range(len(TARGETS) + 1)
REACH = 16  # differences are told apart from -16 to 15
UNBOUNDED = 2**40


class Condition(NamedTuple):
    """Anchors: all "cells"; those and the ring, "anywhere"; the "rim", or one side of it; or some "places".

    Or those where a layer has a "number", a token of some "kind" or with some "letter", that "token", or a "symbol".
    """

    kind: str = "cells"
    layer: int = -1
    value: Any = None  # of places: a height and a width, below 0 if they repeat, and then the places within those


class Feature(NamedTuple):
    """With the shape "part", cells are linked by the reader, and `measure` says what a part adds up."""

    scope: Scope
    reader: Reader
    fold: int = folds.SUM
    measure: Condition | None = None  # each place where it holds; or if its kind is "total", the numbers. None: parts
    runs: int = -1  # the layer that has the lengths of the runs

    def for_each(self, layout: Layout, count: int) -> Iterator[tuple["Feature", int]]:
        """Itself with -1; or if it is about each symbol, its form for each one, with that symbol."""
        if self.reader.symbols != "each":
            yield self, -1
        for symbol in np.flatnonzero(flags_of(layout, "each", count) & (self.reader.symbols == "each")).tolist():
            yield self._replace(reader=self.reader._replace(symbols=(symbol,))), symbol


class Rule(NamedTuple):
    feature: Feature
    condition: Condition
    holder: Symbols  # what the anchor holds
    target: int
    refused: tuple[int, ...]  # differences, of which the outermost stand for all beyond; or patterns

    @property
    def bounds(self) -> tuple[int, int] | None:
        """Of the differences that it allows, if they have no gap."""
        allowed = sorted(set(range(-REACH, REACH)) - set(self.refused))
        if self.feature.fold == folds.PATTERN or not allowed or allowed[-1] - allowed[0] >= len(allowed):
            return None
        low, high = allowed[0], allowed[-1]
        return -UNBOUNDED if low == -REACH else low, UNBOUNDED if high == REACH - 1 else high

    def refuses(self, differences: Array) -> Flags:
        if self.feature.fold == folds.PATTERN:
            return np.isin(differences, self.refused)
        return _refusals(self.refused)[differences.clip(-REACH, REACH - 1) + REACH]


class Objective(NamedTuple):
    """An answer costs the sum of a feature over its scope's sets, times the sign."""

    feature: Feature
    sign: int


@lru_cache(256)
def _refusals(refused: tuple[int, ...]) -> Flags:
    return np.isin(np.arange(-REACH, REACH), refused)


def run_lengths(boards: Boards, layer: int) -> tuple[Array, Numbers]:  # -> for each token, and each place's token
    if layer < 0:
        return np.zeros((1, 1), np.int64), 0 * boards.board
    return np.pad(boards.layers[layer].numbers.clip(0), ((0, 0), (0, 1))), boards.layers[layer].at


def holds_at(boards: Boards, condition: Condition) -> Flags:  # -> [A]
    kind, layer, value = condition
    if kind in ("cells", "anywhere"):
        return boards.is_inside | (kind == "anywhere")
    if kind == "rim":
        return boards.is_inside & (boards.neighbours[:, slice(None) if value is None else [value]] < 0).any(1)
    if kind == "places":
        height, width = map(abs, value[:2])
        is_alike = (value[0] < 0) | ((boards.height == height) & (boards.width == width))
        return boards.is_inside & is_alike & np.isin(boards.row % height * width + boards.column % width, value[2:])
    tokens, words = boards.layers[layer], boards.layout.words
    flags: Any = {
        "number": lambda: tokens.numbers[:, 0] >= 0,
        "kind": lambda: tokens.kinds == value,
        "letter": lambda: [value in one for one in tokens.kinds],
        "token": lambda: [value == one for one in tokens.words],
        "symbol": lambda: [not {one, *one.split()}.isdisjoint(words) and one != value for one in tokens.words],
    }[kind]()
    return np.asarray(np.array(flags)[tokens.at] & (tokens.at > 0))


def measure_of(boards: Boards, measure: Condition | None) -> Array:  # -> [A]
    if measure and measure.kind == "total":
        return boards.layers[measure.layer].number().clip(0)
    return holds_at(boards, measure or Condition()).astype(np.int64)


def measured(boards: Boards, feature: Feature, symbols: Numbers, count: int) -> tuple[Slots, Array]:  # [A] -> [I]
    """The scope's sets, and the feature's value on each."""
    if feature.scope.shape != "part":
        values = read(boards, feature.reader, slots := slots_of(boards, feature.scope), count, symbols)
        return slots, folds.folded(feature.fold, slots, values.copy(), *run_lengths(boards, feature.runs))
    starts, cells = find_parts(boards.neighbours, *links_of(boards.layout, feature.reader, count), symbols)
    slots, owners = Slots(starts, cells, cells, cells, owners_of(starts)), boards.board[cells[starts[:-1]]]
    if feature.measure is None:
        return slots, np.bincount(owners)[owners]
    return slots, np.bincount(slots.sets, measure_of(boards, feature.measure)[cells], len(owners)).astype(np.int64)


def targets_of(boards: Boards, rule: Rule, slots: Slots, symbol: int = -1) -> Array:  # -> [P]
    """For each anchor, and `NO_NUMBER` where the rule does not apply. The anchor's own number is not in it."""
    sizes, target, anchors = np.diff(slots.starts).astype(np.int64)[slots.sets], rule.target, slots.anchors
    if target in (FIRST, SECOND):
        targets = boards.layers[rule.condition.layer].number(target - FIRST)[anchors]
    elif target >= VALUES:
        targets = boards.values(symbol)[target - VALUES, anchors]
    elif target == GIVEN:
        targets = slots.givens[slots.sets] if len(slots.givens) else 0 * sizes + NO_NUMBER
    elif target in (SIZE, SHARE):
        targets = sizes // (boards.counts[anchors] if target == SHARE else 1)
    else:
        targets = 0 * sizes + (numbers_of(boards.layout, symbol + 1)[symbol] if target == OWN and symbol >= 0 else 0)
    return np.where((holds_at(boards, rule.condition) & (symbol < boards.counts))[anchors], targets, NO_NUMBER)


def owns_of(layout: Layout, rule: Rule, count: int) -> Array:  # -> [V + 1], with the outside last
    """What each symbol at the anchor adds to the target, and -1 if the rule does not apply to it."""
    is_own = rule.target == OWN and rule.feature.reader.symbols != "each"
    owns = np.where(flags_of(layout, rule.holder, count), numbers_of(layout, count) * is_own, -1)
    return np.append(owns, -(rule.holder != "all" or is_own))


def broken_at(boards: Boards, rule: Rule, symbols: Numbers, count: int) -> Numbers:  # [A] -> anchors
    found = []
    for feature, symbol in rule.feature.for_each(boards.layout, count):
        slots, values = measured(boards, feature, symbols, count)
        targets, owns = targets_of(boards, rule, slots, symbol), owns_of(boards.layout, rule, count)
        applies = (targets > NO_NUMBER) & ((owns := owns[symbols[slots.anchors]]) >= 0)
        found.append(slots.anchors[applies & rule.refuses(values[slots.sets] - targets - owns)])
    return np.concatenate(found)


def costs_of(boards: Boards, objective: Objective, symbols: Numbers, count: int) -> Array:  # [A] -> for each board
    slots, values = measured(boards, objective.feature, symbols, count)
    return objective.sign * np.bincount(boards.board[slots.anchors], values[slots.sets], len(boards.shapes))
