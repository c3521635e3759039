"""Writes the `Problem` of one question from lifted rules: as counts where it can, and else as sums, tables or parts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import NO_NUMBER, Boards
from enso.methods.relations.lifted.layout import Layout, Question
from enso.methods.relations.lifted.rules import REACH, Rule, links_of, measure_of, owns_of, run_lengths, targets_of, values_of, weights_of
from enso.methods.relations.lifted.scopes import GROUPS, Slots, slots_of
from enso.tasks.factors import DEAD, NO_LIMIT, Array, Diagram, Sums, Tables, joined, unrolled
from enso.tasks.parts import Parts
from enso.tasks.problem import Problem, as_groups

_FREE = -2  # the state of a table whose anchor holds a symbol that the rule is not about
_OWNS = 1024  # a state is the fold's, times so many, plus the anchor's own number
MOST_ARCS = 2**18


class TooLargeError(Exception):
    """A rule's table has too many states to be written."""


@dataclass
class Factors:
    """Of one rule. Each comes last with its anchor."""

    counts: list[tuple[Any, int, int, int]] = field(default_factory=list)
    sums: list[tuple[Any, Any, int, int, int]] = field(default_factory=list)
    tables: list[tuple[Any, Diagram, int]] = field(default_factory=list)
    parts: list[tuple[Parts, int]] = field(default_factory=list)


@lru_cache(2**14)
def _diagram(rule: Rule, target: int, owns: bytes, values: bytes, new_arms: bytes, runs: bytes) -> Diagram | None:
    """None, if it refuses nothing. With `owns`, the first layer is the anchor's, whose values may be -1 for none."""
    own, wanted, fold = np.frombuffer(owns, np.int64), np.frombuffer(runs, np.int64).copy(), rule.feature.fold
    rows = np.frombuffer(values, np.int64).reshape(len(new_arms), -1).copy()
    is_refused = rule.refuses(np.arange(-REACH, REACH))
    last_change = np.flatnonzero(is_refused != is_refused[-1]).max(initial=-1) + 1 - REACH
    cap = max(0, target + int(own.max(initial=0)) + int(last_change))

    def step(states: Array, layer: int) -> Array:
        inner, added = np.divmod(states.clip(0), _OWNS)
        added, is_last = own[None] if len(own) and not layer else added[:, None], layer + 1 == len(rows)
        following = folds.stepped(fold, inner, rows[layer], bool(new_arms[layer]), cap, wanted, is_last)
        is_free = (added < 0) | (states[:, None] == _FREE)
        if is_last:
            return np.where(is_free | ~rule.refuses(following - target - added), 0, DEAD)
        return np.where(is_free, _FREE, following * _OWNS + added)

    if not (diagram := unrolled(len(rows), step, MOST_ARCS)):
        raise TooLargeError
    return diagram if any((arcs < 0).any() for arcs in diagram) else None


class Writer:
    """Of one question. It keeps each rule's factors, since a learner asks for them again."""

    def __init__(self, layout: Layout, question: Question) -> None:
        self.boards, self.symbols = Boards(layout, [question]), layout.symbols(question)
        self.shape, self._count = tuple(self.boards.shapes[0].tolist()), len(self.symbols)
        self._cell_of, self._written = self.boards.is_inside.cumsum() - 1, dict[Rule, Factors]()

    def _parts(self, rule: Rule) -> Parts:
        boards, count, is_inside = self.boards, self._count, self.boards.is_inside
        places, (low, high) = np.flatnonzero(is_inside).astype(np.int32), rule.bounds or (0, 0)
        targets = targets_of(boards, rule, Slots(np.zeros(2, np.int32), places, places, places, 0 * places))[:, None]
        owns = owns_of(boards.layout, rule, count)
        applies, neighbours = (targets > NO_NUMBER) & (owns >= 0), boards.neighbours[is_inside]
        bounds = np.where(applies, targets + owns + low, 0), np.where(applies, targets + owns + high, NO_LIMIT)
        neighbours = np.where(neighbours < 0, -1, self._cell_of[neighbours]).astype(np.int32)
        weights, links = measure_of(boards, rule.feature.measure)[is_inside], links_of(boards.layout, rule.feature.reader, count)
        return Parts(neighbours, *links, weights, *bounds, rule.feature.measure is None)  # type: ignore[call-arg]

    def _add(self, written: Factors, rule: Rule, anchor: int, cells: Array, values: Array, sides: Array, target: int) -> None:
        """For one set of cells. `values` is [cells, V]."""
        count, fold, (low, high) = self._count, rule.feature.fold, rule.bounds or (1, 0)
        owns, candidates = owns_of(self.boards.layout, rule, count), cells[:, None] * count + np.arange(count)
        if not (is_conditional := bool(owns.any())) and low <= high:
            if fold == folds.SUM:
                members, places = np.unique(candidates[values > 0], return_inverse=True)
                weights = np.bincount(places, values[values > 0], len(members)).astype(np.int64)
                if (weights == 1).all() and target + high >= 0:
                    return written.counts.append((members, max(0, target + low), min(target + high, 2**30), anchor))
                return written.sums.append((members, weights, target + low, target + high, anchor))
            if fold == folds.REPEATS and target + high == 0:
                is_read = values[0] >= 0 if len(cells) > 1 else np.zeros(count, bool)
                least = int(len(cells) == count == is_read.sum())  # by the pigeonhole principle
                return written.counts.extend((members, least, 1, anchor) for members in candidates.T[is_read])
            if fold == folds.LARGEST and low < -REACH:
                return written.counts.append((candidates[values > target + high], 0, 0, anchor))
        if is_conditional:
            is_own = cells == self._cell_of[anchor]
            first = values[is_own] if is_own.any() else np.full((1, count), -1)
            cells, values = np.append(self._cell_of[anchor], cells[~is_own]), np.vstack([first, values[~is_own]])
            sides = np.append(-1, sides[~is_own])
        if not len(cells):  # nothing is read, so it holds or it does not
            return written.counts.extend([(cells, 1, 1, anchor)] * bool(rule.refuses(np.array(-target))))
        lists, owners = run_lengths(self.boards, rule.feature.runs)
        runs, new_arms = lists[owners[anchor] * (fold == folds.RUNS)], np.append(True, sides[1:] != sides[:-1]) & (fold == folds.SIGHT)
        if diagram := _diagram(rule, target, owns.tobytes() * is_conditional, values.tobytes(), new_arms.tobytes(), runs.tobytes()):
            written.tables.append((cells, diagram, anchor))
        return None

    def _factors(self, rule: Rule) -> Factors:
        boards, written, reader = self.boards, Factors(), rule.feature.reader
        if rule.feature.scope.shape == "part":
            return Factors(parts=[(self._parts(rule), -1)])
        slots = slots_of(boards, rule.feature.scope)
        values, targets = values_of(boards.layout, reader, self._count).T[slots.sides], targets_of(boards, rule, slots)
        if reader.times is not None:
            places = np.arange(len(values)) + 1 - slots.starts[:-1].repeat(np.diff(slots.starts))
            values = values * (places if reader.times < 0 else weights_of(boards, reader)[slots.cells])[:, None]
        is_conditional = owns_of(boards.layout, rule, self._count).any()
        pairs = np.flatnonzero((targets > NO_NUMBER) & (boards.is_inside[slots.anchors] | ~is_conditional))
        if rule.feature.scope.shape in GROUPS and not is_conditional:
            pairs = pairs[np.unique(np.stack([slots.sets[pairs], targets[pairs]]), axis=1, return_index=True)[1]]
        cells, starts = self._cell_of[slots.cells], slots.starts.tolist()
        for anchor, at, target in zip(*(part[pairs].tolist() for part in (slots.anchors, slots.sets, targets)), strict=True):
            own = slice(starts[at], starts[at + 1])
            self._add(written, rule, anchor, cells[own], values[own], slots.sides[own], target)
        return written

    def factors(self, rule: Rule) -> Factors:
        if (key := rule._replace(is_implied=False)) not in self._written:
            self._written[key] = self._factors(key)
        return self._written[key]

    def problem(self, rules: Sequence[Rule], sentence: Callable[[Rule], str] = str) -> Problem:
        count, size = self._count, self.shape[0] * self.shape[1]
        written = list(map(self.factors, rules))

        def gathered(kind: str) -> list[Any]:
            return [factor for one in written for factor in getattr(one, kind)]

        counts: Iterable[Any] = zip(*gathered("counts"), strict=True) if gathered("counts") else [()] * 4
        members, low, high, _ = counts
        ones = np.ones(size, int)
        parts = (ones * count, list(map(len, members))), (np.arange(size * count), *members), (ones, low), (ones, high)
        groups, origin = as_groups(*map(joined, parts))

        def rule_of(factor: int) -> str:
            at = origin[factor] - size if factor < len(origin) else factor - len(origin) + len(members)
            owners = [(rule, one[-1]) for kind in ("counts", "sums", "tables", "parts") for rule, own in zip(rules, written, strict=True) for one in getattr(own, kind)]
            if at < 0:
                return "a cell holds one symbol"
            rule, anchor = owners[at]
            place = (f"{name} {own[anchor] + 1}" for name, own in (("row", self.boards.row), ("column", self.boards.column)) if own[anchor] >= 0)
            return sentence(rule) + f" (at {', '.join(place)})" * (anchor >= 0)

        sums, tables = Sums.of([one[:-1] for one in gathered("sums")]), Tables.of([one[:-1] for one in gathered("tables")])
        return Problem.from_arrays(size * count, *groups).but(sums=sums, tables=tables, parts=[one for one, _ in gathered("parts")], rule_of=rule_of)
