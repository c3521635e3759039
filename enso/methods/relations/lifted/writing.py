"""Writes the `Problem` of one question from lifted rules.

Its cells are the answer's, and then any *derived* ones, which hold what a rule or the objective works out from those.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.layout import NO_NUMBER, Layout, Question
from enso.methods.relations.lifted.readers import links_of, read
from enso.methods.relations.lifted.rules import Feature, Objective, Rule, measure_of, owns_of, run_lengths, targets_of
from enso.methods.relations.lifted.scopes import GROUPS, Slots, slots_of
from enso.methods.relations.lifted.templates import Template, diagram_of_a_value, template_of
from enso.tasks.factors import NO_LIMIT, Array, Diagram, Sums, Tables, joined, owners_of, starts_of
from enso.tasks.parts import Parts
from enso.tasks.problem import Problem, as_groups


@dataclass
class Factors:
    """Of one rule, in lots that are alike. Each lot starts with an anchor for each of its factors."""

    counts: list[tuple[Array, Array, int, int]] = field(default_factory=list)  # members are [factors, size]
    sums: list[tuple[Array, Array, Array, int, int]] = field(default_factory=list)
    tables: list[tuple[Array, Array, Diagram]] = field(default_factory=list)
    parts: list[tuple[Array, Parts]] = field(default_factory=list)

    def add(self, template: Template, anchors: Array, cells: Array, count: int) -> None:  # [N], [N, L]
        def placed(members: Array) -> Array:
            return np.asarray(cells[:, members // count] * count + members % count)

        self.counts += [(anchors, placed(members), *rest) for members, *rest in template.counts]  # type: ignore[misc]
        self.sums += [(anchors, placed(members), *rest) for members, *rest in template.sums]  # type: ignore[misc]
        self.tables += [(anchors, cells, template.diagram)] if template.diagram else []


class Writer:
    """Of one question. It keeps each rule's factors, since a learner asks for them again."""

    def __init__(self, layout: Layout, question: Question) -> None:
        self.boards = Boards(layout, [question])
        self.symbols, self.shape = self.boards.symbols[0], tuple(self.boards.shapes[0].tolist())
        self.size = self._cells = self.shape[0] * self.shape[1]
        self._count, self._cell_of = len(self.symbols), self.boards.is_inside.cumsum() - 1
        self._written, self._derived = dict[Any, Any](), Factors()

    def _derive(self, fold: int, cells: Array, values: Array) -> Array:  # [N, L], [L, V] -> [N], new cells
        new, self._cells = self._cells + np.arange(len(cells)), self._cells + len(cells)
        self._derived.tables.append((0 * new - 1, np.column_stack([cells, new]), diagram_of_a_value(fold, values)))
        return new

    def whole(self, answer: Array) -> Array:  # [H * W] -> for all cells. A hidden one is -1
        whole = np.append(answer, np.zeros(self._cells - self.size, int))
        for _, cells, diagram in self._derived.tables:
            nodes = np.zeros(len(cells), int)
            for layer, arcs in enumerate(diagram[:-1]):
                nodes = arcs[nodes, whole[cells[:, layer]]]
            whole[cells[:, -1]] = np.where((whole[cells[:, :-1]] < 0).any(1), -1, diagram[-1][nodes].argmax(1))
        return whole

    def own_cells(self, cells: Array) -> Array:
        """With the answer's cells that a derived one is worked out from, in its place."""
        sources = {row[-1]: row[:-1] for _, rows, _ in self._derived.tables for row in rows.tolist()}
        return np.array(list(dict.fromkeys(own for cell in cells.tolist() for own in sources.get(cell, [cell]))), int)

    def _parts(self, rule: Rule) -> Parts:
        boards, count, is_inside = self.boards, self._count, self.boards.is_inside
        places, (low, high) = np.flatnonzero(is_inside).astype(np.int32), rule.bounds or (0, 0)
        targets = targets_of(boards, rule, Slots(np.zeros(2, np.int32), places, places, places, 0 * places))[:, None]
        owns, neighbours = owns_of(boards.layout, rule, count)[:-1], boards.neighbours[is_inside]
        applies, (links, is_member) = (
            (targets > NO_NUMBER) & (owns >= 0),
            links_of(boards.layout, rule.feature.reader, count),
        )
        least, most = np.where(applies, targets + owns + low, 0), np.where(applies, targets + owns + high, NO_LIMIT)
        neighbours = np.where(neighbours < 0, -1, self._cell_of[neighbours]).astype(np.int32)
        weights = measure_of(boards, rule.feature.measure)[is_inside]
        return Parts(neighbours, links, is_member, weights, least, most, rule.feature.measure is None)

    def _readings(self, feature: Feature) -> tuple[Slots, Array]:  # -> with the problem's cells; [slots, V]
        slots = slots_of(self.boards, feature.scope)
        values, slots = (
            read(self.boards, feature.reader, slots, self._count),
            slots._replace(cells=self._cell_of[slots.cells]),
        )
        if feature.scope.shape == "border":  # a cell has a slot for each of its sides
            keys, places = np.unique(owners_of(slots.starts).astype(int) * self.size + slots.cells, return_inverse=True)
            np.add.at(merged := np.zeros((len(keys), self._count), np.int64), places, values)
            starts = starts_of(np.bincount(keys // self.size))
            return slots._replace(starts=starts, cells=keys % self.size, sides=0 * keys), merged
        if feature.reader.by == "step":
            later = np.setdiff1d(np.arange(len(values)), slots.starts)
            cells = self._derive(folds.SPAN, slots.cells[later[:, None] - [1, 0]], values[[0, 0]])
            slots = slots._replace(starts=starts_of(np.diff(slots.starts) - 1), cells=cells, sides=0 * cells)
            return slots, np.tile(np.arange(self._count), (len(cells), 1))
        return slots, values

    def _lots(self, rule: Rule, feature: Feature, symbol: int) -> Iterator[tuple[Template, Array, Array]]:
        """Each template, with its anchors and the cells of their sets. An anchor that matters leads its set."""
        boards, (slots, values) = self.boards, self._readings(feature)
        targets, owns = (
            targets_of(boards, rule, slots_of(boards, feature.scope), symbol),
            owns_of(boards.layout, rule, self._count),
        )
        has_own = bool(owns.any())
        pairs = np.flatnonzero((targets > NO_NUMBER) & (boards.is_inside[slots.anchors] | (not has_own)))
        if feature.scope.shape in GROUPS and not has_own:
            pairs = pairs[np.unique(targets[pairs] * len(slots.starts) + slots.sets[pairs], return_index=True)[1]]
        lists, owners = run_lengths(boards, feature.runs)
        new_arms = (slots.sides != np.roll(slots.sides, 1)) & (feature.fold == folds.SIGHT)
        starts, cells, lots = slots.starts.tolist(), slots.cells.tolist(), defaultdict[Any, list[list[int]]](list)
        anchors = slots.anchors[pairs]
        columns = anchors, self._cell_of[anchors], slots.sets[pairs], targets[pairs], owners[anchors]
        for anchor, own, at, target, token in zip(*(one.tolist() for one in columns), strict=True):
            held = cells[(span := slice(starts[at], starts[at + 1]))]
            place = held.index(own) if has_own and own in held else -1
            lot = lots[target, token, place, values[span].tobytes(), new_arms[span].tobytes()]
            lot.append([anchor, own, *(one for one in held if one != own)] if has_own else [anchor, *held])
        for (target, token, place, read_bytes, arms), rows in lots.items():
            if has_own:
                table = np.vstack([np.frombuffer(read_bytes, np.int64).reshape(-1, self._count), 0 * owns[:-1] - 1])
                order = [place, *(at for at in range(len(arms)) if at != place)]
                read_bytes, arms = table[order].tobytes(), bytes([0, *(arms[at] or at == 0 for at in order[1:])])
            template = template_of(
                rule, target, owns[:-1].tobytes() * has_own, read_bytes, arms, lists[token].tobytes()
            )
            yield template, (placed := np.array(rows))[:, 0], placed[:, 1:]

    def factors(self, rule: Rule) -> Factors:
        if rule not in self._written:
            written = Factors()
            if rule.feature.scope.shape == "part":
                written.parts.append((np.array([-1]), self._parts(rule)))
            for form in () if written.parts else rule.feature.for_each(self.boards.layout, self._count):
                for lot in self._lots(rule, *form):
                    written.add(*lot, self._count)
            self._written[rule] = written
        return self._written[rule]

    def prices(self, objective: Objective) -> Array:  # -> [N]
        if objective not in self._written:
            slots, values = self._readings(objective.feature)
            cells, sizes = slots.cells, np.diff(slots.starts)
            if objective.feature.fold != folds.SUM:
                lots = [
                    slots.starts[:-1][sizes == size, None] + np.arange(size) for size in np.unique(sizes[sizes > 0])
                ]
                cells = joined([self._derive(objective.feature.fold, cells[lot], values[lot[0]]) for lot in lots])
                values = np.tile(np.arange(self._count), (len(cells), 1))
            self._written[objective] = cells, objective.sign * values.clip(0)
        np.add.at(prices := np.zeros((self._cells, self._count), np.int64), *self._written[objective])
        return prices.ravel()

    def _where(self, anchor: int) -> str:
        row, column = self.boards.row[anchor] + 1, self.boards.column[anchor] + 1
        if self.boards.layout.is_flat:
            return f"item {column}"
        return ", ".join([f"row {row}"] * bool(row) + [f"column {column}"] * bool(column)) or "the first corner"

    def problem(
        self, rules: Sequence[Rule], objective: Objective | None = None, sentence: Callable[[Rule], str] = str
    ) -> Problem:
        written, prices = [*map(self.factors, rules), self._derived], objective and self.prices(objective)
        cells = np.arange(self._cells * self._count).reshape(self._cells, -1)
        counts = [(np.full(len(cells), -1), cells, 1, 1), *(lot for one in written for lot in one.counts)]
        sizes, low, high = np.repeat(
            [(lot[1].shape[1], *lot[2:]) for lot in counts], [len(lot[0]) for lot in counts], 0
        ).T
        groups, origin = as_groups(sizes, joined([lot[1] for lot in counts]), low, high)
        sums = Sums.of([(members, *lot[2:]) for one in written for lot in one.sums for members in lot[1]])
        tables, parts = (
            Tables.of([lot[1:] for one in written for lot in one.tables]),
            [lot[1] for one in written for lot in one.parts],
        )

        def rule_of(factor: int) -> str:
            at = (origin[factor] if factor < len(origin) else factor - len(origin) + len(sizes)) - len(cells)
            for kind in vars(self._derived) if at >= 0 else ():
                for rule, own in zip([*rules, None], written, strict=True):
                    for anchors, *_ in getattr(own, kind):
                        if 0 <= at < len(anchors) and rule:
                            return sentence(rule).rstrip(".") + f" (at {self._where(anchors[at])})" * bool(
                                anchors[at] >= 0
                            )
                        at -= len(anchors)
            return "a cell holds one symbol"

        problem = Problem.from_arrays(cells.size, *groups)
        return problem.but(sums=sums, tables=tables, parts=parts, objective=prices, rule_of=rule_of)
