"""A lifted rule, and where it applies.

    wherever CONDITION holds:   FOLD(READER(cell) for cell in SCOPE) - TARGET   is never one of some numbers

In place of a scope of fixed shape, a rule may take the connected part that its anchor is in.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import NO_NUMBER, Boards
from enso.methods.relations.lifted.layout import Layout
from enso.methods.relations.lifted.scopes import NO_SIDE, Scope, Slots, slots_of
from enso.tasks.factors import Array, Flags, Numbers, owners_of
from enso.tasks.parts import find_parts

Symbols = tuple[int, ...] | str  # some words; or "all", "numbers", "even" or "odd"
TARGETS = ZERO, FIRST, SECOND, OWN, SIZE, HALF, VALUES = range(7)  # the last is that of the first single value
REACH = 16  # differences are told apart from -16 to 15


class Reader(NamedTuple):
    """A cell's value: whether it holds one of some symbols, its number, its identity, or its joins."""

    kind: str  # "count", "number", "identity" or "joins"
    symbols: Symbols = "all"
    times: int | None = None  # the question's number there, in this layer; or with -1, its place in the scope


class Condition(NamedTuple):
    kind: str = "cells"  # or "anywhere", "number", "kind", "token" or "places"
    layer: int = -1
    value: Any = None  # of places: the grid's height and width, and then the places


class Feature(NamedTuple):
    """With the shape "part", cells are linked by the reader, and `measure` says what a part adds up."""

    scope: Scope
    reader: Reader
    fold: int = folds.SUM
    measure: Condition | None = None  # each place where it holds; or if its kind is "total", the numbers. None: parts
    runs: int = -1  # the layer that has the lengths of the runs


class Rule(NamedTuple):
    feature: Feature
    condition: Condition
    holder: Symbols  # what the anchor holds
    target: int
    refused: tuple[int, ...]  # differences, of which the outermost stand for all beyond; or patterns
    is_implied: bool = False

    @property
    def bounds(self) -> tuple[int, int] | None:
        """Of the differences that it allows, if they have no gap."""
        allowed = sorted(set(range(-REACH, REACH)) - set(self.refused))
        if self.feature.fold == folds.PATTERN or not allowed or allowed[-1] - allowed[0] >= len(allowed):
            return None
        return -(2**40) if allowed[0] == -REACH else allowed[0], 2**40 if allowed[-1] == REACH - 1 else allowed[-1]

    def refuses(self, differences: Array) -> Flags:
        if self.feature.fold == folds.PATTERN:
            return np.isin(differences, self.refused)
        return _refusals(self.refused)[differences.clip(-REACH, REACH - 1) + REACH]


@lru_cache(256)
def _refusals(refused: tuple[int, ...]) -> Flags:
    return np.isin(np.arange(-REACH, REACH), refused)


def numbers_of(layout: Layout, count: int) -> Array:  # -> [V], with -1 for a word
    return np.where(np.arange(count) < len(layout.words), -1, np.arange(count) - len(layout.words) + layout.lowest)


@lru_cache(4096)
def flags_of(layout: Layout, symbols: Symbols, count: int) -> Flags:  # -> [V]
    if not isinstance(symbols, str):
        return np.isin(np.arange(count), symbols)
    numbers = numbers_of(layout, count)
    return np.asarray({"all": numbers > -2, "numbers": numbers >= 0, "even": (numbers >= 0) & (numbers % 2 == 0), "odd": (numbers >= 0) & (numbers % 2 == 1)}[symbols])


@lru_cache(4096)
def values_of(layout: Layout, reader: Reader, count: int) -> Array:  # -> [V, 5], for each side and for none
    flags = flags_of(layout, reader.symbols, count)[:, None]
    if reader.kind == "joins":
        joins = np.array(layout.joins, np.int64)
        return np.column_stack([joins, joins.sum(1)]) * flags
    own = {"count": 1, "number": numbers_of(layout, count)[:, None], "identity": np.arange(count)[:, None]}[reader.kind]
    return np.where(flags, own, -(reader.kind != "count")).repeat(NO_SIDE + 1, 1).astype(np.int64)


def weights_of(boards: Boards, reader: Reader) -> Array:  # -> [A], or [0]
    return boards.layers[reader.times].number().clip(0) if reader.times is not None and reader.times >= 0 else np.zeros(0, np.int64)


def run_lengths(boards: Boards, layer: int) -> tuple[Array, Numbers]:  # -> for each token, and each place's token
    if layer < 0:
        return np.zeros((1, 1), np.int64), boards.board
    return np.pad(boards.layers[layer].numbers.clip(0), ((0, 0), (0, 1))), boards.layers[layer].at


def holds_at(boards: Boards, condition: Condition) -> Flags:  # -> [A]
    kind, layer, value = condition
    if kind in ("cells", "anywhere"):
        return boards.is_inside | (kind == "anywhere")
    if kind == "places":
        is_alike = (boards.height == value[0]) & (boards.width == value[1])
        return boards.is_inside & is_alike & np.isin(boards.row * boards.width + boards.column, value[2:])
    tokens = boards.layers[layer]
    flags = tokens.numbers[:, 0] >= 0 if kind == "number" else (tokens.kinds if kind == "kind" else np.array(tokens.words)) == value
    return flags[tokens.at] & (tokens.at > 0)


def links_of(layout: Layout, reader: Reader, count: int) -> tuple[Flags, Flags]:  # -> [4, V, V], [V]
    values = values_of(layout, reader, count)
    if reader.kind == "identity":
        return np.tile(np.diag(values[:, 0] >= 0), (4, 1, 1)), values[:, 0] >= 0
    sides = values.T[:4] > 0
    return sides[:, :, None] & np.roll(sides, 2, 0)[:, None], flags_of(layout, reader.symbols, count).copy()


def measure_of(boards: Boards, measure: Condition | None) -> Array:  # -> [A]
    if measure and measure.kind == "total":
        return boards.layers[measure.layer].number().clip(0)
    return holds_at(boards, measure or Condition()).astype(np.int64)


def measured(boards: Boards, feature: Feature, symbols: Numbers, count: int) -> tuple[Slots, Array]:  # [A] -> [I]
    """The scope's sets, and the feature's value on each."""
    layout, reader = boards.layout, feature.reader
    if feature.scope.shape != "part":
        slots, table = slots_of(boards, feature.scope), values_of(layout, reader, count)
        how = weights_of(boards, reader), reader.times == -1, *run_lengths(boards, feature.runs)
        return slots, folds.folded(feature.fold, slots, symbols, table, *how)
    starts, cells = find_parts(boards.neighbours, *links_of(layout, reader, count), symbols)
    slots, owners = Slots(starts, cells, cells, cells, owners_of(starts)), boards.board[cells[starts[:-1]]]
    if feature.measure is None:
        return slots, np.bincount(owners)[owners]
    return slots, np.bincount(slots.sets, measure_of(boards, feature.measure)[cells], len(owners)).astype(np.int64)


def targets_of(boards: Boards, rule: Rule, slots: Slots) -> Array:  # -> [P]
    """For each anchor, and `NO_NUMBER` where the rule does not apply. The anchor's own number is not in it."""
    sizes, target = np.diff(slots.starts).astype(np.int64)[slots.sets], rule.target
    if target in (FIRST, SECOND):
        targets = boards.layers[rule.condition.layer].number(target - FIRST)[slots.anchors]
    else:
        targets = boards.values[target - VALUES, slots.anchors] if target >= VALUES else sizes * (target >= SIZE) >> (target == HALF)
    return np.where(holds_at(boards, rule.condition)[slots.anchors], targets, NO_NUMBER)


def owns_of(layout: Layout, rule: Rule, count: int) -> Array:  # -> [V]
    """What each symbol at the anchor adds to the target, and -1 if the rule does not apply to it."""
    return np.where(flags_of(layout, rule.holder, count), numbers_of(layout, count) * (rule.target == OWN), -1)


def broken_at(boards: Boards, rule: Rule, symbols: Numbers, count: int) -> Numbers:  # [A] -> anchors
    slots, values = measured(boards, rule.feature, symbols, count)
    targets, held = targets_of(boards, rule, slots), symbols[slots.anchors]
    owns = np.append(owns_of(boards.layout, rule, count), -(rule.holder != "all" or rule.target == OWN))[held]
    return slots.anchors[(targets > NO_NUMBER) & (owns >= 0) & rule.refuses(values[slots.sets] - targets - owns)]
