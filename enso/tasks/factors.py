"""The factors of a `Problem` besides its groups: weighted sums, tables and soft costs.

A *cell* is a group of which exactly one is chosen. A table over cells is a decision diagram, with a layer for each.
S counts the sums, T the tables, L their layers and A their arcs.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int32]
Array = NDArray[Any]
Flags = NDArray[np.bool_]
Diagram = list[Array]  # for each layer, [nodes, options]: the node of the next layer, or -1 for a dead end
DEAD = np.iinfo(np.int64).min  # the state of an automaton that has refused its input
NO_LIMIT = 2**61


def starts_of(sizes: Sequence[int] | NDArray[np.integer]) -> Numbers:  # [F] -> [F + 1]
    starts = np.zeros(len(sizes) + 1, np.int32)
    np.add.accumulate(np.asarray(sizes, np.int32), out=starts[1:])
    return starts


def owners_of(starts: Numbers) -> Numbers:  # [F + 1] -> [E]
    return np.arange(len(starts) - 1, dtype=np.int32).repeat(starts[1:] - starts[:-1])


def listed_by(keys: Array, count: int, *values: Array) -> list[Array]:
    """Where each key's list starts, and the values in the order of their keys."""
    order = keys.argsort(kind="stable")
    return [starts_of(np.bincount(keys, minlength=count)), *(part[order] for part in values)]


def joined(parts: Sequence[Any], kind: Any = np.int32) -> Array:
    return np.concatenate([np.zeros(0, kind), *parts], axis=None, dtype=kind, casting="unsafe")


class Sums(NamedTuple):
    """The weights of the chosen members add up to between `low` and `high`. All are whole numbers."""

    starts: Numbers  # [S + 1]
    members: Numbers  # [E]
    weights: Array  # [E]
    low: Array  # [S]
    high: Array  # [S]

    @classmethod
    def of(cls, sums: Sequence[tuple[Any, Any, int, int]] = ()) -> "Sums":
        """Each is its members, their weights, and its bounds."""
        members, *rest = zip(*sums, strict=True) if sums else [()] * 4
        return cls(starts_of(list(map(len, members))), joined(members), *(joined(one, np.int64) for one in rest))

    def terms(self, number: int) -> tuple[Numbers, Array]:
        own = slice(self.starts[number], self.starts[number + 1])
        return self.members[own], self.weights[own]

    def totals(self, values: Array) -> Array:  # [E] -> [S]
        return np.diff(np.append(0, values.cumsum())[self.starts])

    def distances(self, is_chosen: Flags) -> Array:  # [N] -> [S]
        """How far each lies outside its bounds, in its largest weights, rounded up."""
        totals, largest = self.totals(self.weights * is_chosen[self.members]), np.ones_like(self.low)
        np.maximum.at(largest, owners_of(self.starts), abs(self.weights))
        return -(np.minimum(totals - self.low, self.high - totals).clip(max=0) // largest)


def diagram_clauses(diagram: Diagram, literals: Sequence[Sequence[int]], top: int) -> tuple[list[list[int]], int]:
    """Clauses that hold on just its paths, and the last variable in them. Nodes become variables past `top`."""
    clauses = [[top + 1]]
    for layer, (arcs, options) in enumerate(zip(diagram, literals, strict=True), 1):
        first, top, is_last = top + 1, top + len(arcs), layer == len(diagram)
        for node, row in enumerate(arcs.tolist(), first):
            clauses += [[-node, -literal] for literal, to in zip(options, row, strict=True) if to < 0]
            heads = [] if is_last else sorted(set(row) - {-1})
            for head in heads:  # unless an option that leads elsewhere is taken
                clauses.append(
                    [-node, top + 1 + head, *(one for one, to in zip(options, row, strict=True) if head != to >= 0)]
                )
            if len(heads) > 1:  # it is implied, and lets a dead end be seen from afar
                clauses.append([-node, *(top + 1 + head for head in heads)])
    return clauses, top


class Tables(NamedTuple):
    """The chosen options of a table's cells must lead from its first node through all its layers."""

    first_layer: Numbers  # [T + 1]
    cells: Numbers  # [L], as numbers of groups
    first_arc: Numbers  # [L + 1]
    arcs: Numbers  # [A], node after node

    @classmethod
    def of(cls, tables: Sequence[tuple[Any, Diagram]] = ()) -> "Tables":
        """Each is its cells, and its diagram. Several tables may share one, with a row of cells each."""
        lots = [(np.atleast_2d(cells), diagram) for cells, diagram in tables]
        lengths = joined([np.full(len(cells), cells.shape[1]) for cells, _ in lots])
        sizes = joined([np.tile([layer.size for layer in diagram], len(cells)) for cells, diagram in lots])
        arcs = joined([np.tile(joined(diagram), len(cells)) for cells, diagram in lots])
        return cls(starts_of(lengths), joined([cells for cells, _ in lots]), starts_of(sizes), arcs)

    def diagrams(self, widths: Numbers) -> Iterator[tuple[Numbers, Diagram]]:  # for each cell
        for first, end in zip(self.first_layer[:-1].tolist(), self.first_layer[1:].tolist(), strict=True):
            spans = zip(
                self.cells[first:end], self.first_arc[first:end], self.first_arc[first + 1 : end + 1], strict=True
            )
            yield self.cells[first:end], [self.arcs[a:b].reshape(-1, widths[cell]) for cell, a, b in spans]

    def refuse(self, options: Array, widths: Numbers) -> Flags:  # for each cell, twice -> [T]
        nodes: Array = np.zeros(len(lengths := np.diff(self.first_layer)), int)
        for depth in range(lengths.max(initial=0)):
            live: Array = np.flatnonzero((lengths > depth) & (nodes >= 0))
            layers: Array = self.first_layer[live] + depth
            cells: Array = self.cells[layers]
            arcs: Array = self.first_arc[layers] + nodes[live] * widths[cells] + options[cells]
            nodes[live] = self.arcs[arcs]
        return nodes < 0


class SoftCosts(NamedTuple):
    """They rank the answers that are equally good by the rules and the objective, and rule nothing out."""

    own: Array  # [N]
    pairs: Array = np.zeros((0, 2), int)  # [P, 2], of candidates in different cells
    of_pairs: Array = np.zeros(0)  # [P]

    def paid(self, is_chosen: Flags) -> float:  # [N]
        return float(self.own[is_chosen].sum() + self.of_pairs[is_chosen[self.pairs].all(1)].sum())

    def field(self, is_chosen: Flags) -> Array:  # [N] -> [N]
        """What each candidate would pay beside those that are chosen."""
        beside = self.of_pairs[:, None] * is_chosen[self.pairs[:, ::-1]]
        return self.own + np.bincount(self.pairs.ravel(), beside.ravel(), len(self.own))
