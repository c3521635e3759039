"""Sums and tables over the cells of a reduced problem, and which candidates they leave possible.

Both have a layer for each of their cells, and an edge for each of its candidates. K counts them, the sums first.
"""

from typing import Any, NamedTuple

import numpy as np

from enso.system.compiled import compiled, linked_in
from enso.tasks.factors import Array, Flags, Numbers, Sums, Tables, owners_of, starts_of

_REACHED, _LIVE = 1, 2  # a live node is on a path from the first layer through the last


class Factors(NamedTuple):
    first_layer: Numbers  # [K + 1]
    cells: Numbers  # [L]
    first_edge: Numbers  # [L + 1]
    first_arc: Numbers  # [L + 1]
    arcs: Numbers  # [A], as in `Tables`
    weights: Array  # for the sums' edges, from 0 in each layer
    low: Array  # [S]
    high: Array  # [S]
    scales: Array  # [S], a usual weight of each

    @property
    def tables(self) -> Tables:
        return Tables(self.first_layer[len(self.low) :], self.cells, self.first_arc, self.arcs)

    def layers_of(self, factor: int) -> range:
        return range(self.first_layer[factor], self.first_layer[factor + 1])

    def weights_of(self, layer: int) -> Array:
        return self.weights[self.first_edge[layer] : self.first_edge[layer + 1]]


@compiled
def _mark(tables: Tables, table: int, starts: Numbers, members: Numbers, is_open: Flags, marks: Numbers) -> bool:
    """Marks the nodes, each at its first arc, and gives whether there is a path over open candidates."""
    first, end = tables.first_layer[table], tables.first_layer[table + 1]
    marks[tables.first_arc[first] : tables.first_arc[end]] = 0
    marks[tables.first_arc[first]] = _REACHED
    for is_back in (False, True):
        for layer in range(end - 1, first - 1, -1) if is_back else range(first, end - 1, 1):
            cell, following = tables.cells[layer], tables.cells[min(layer + 1, end - 1)]
            width, next_width = starts[cell + 1] - starts[cell], starts[following + 1] - starts[following]
            for node in range(tables.first_arc[layer], tables.first_arc[layer + 1], width):
                for option in range(width if marks[node] else 0):
                    to = tables.arcs[node + option]
                    if to >= 0 and is_open[members[starts[cell] + option]]:
                        head = tables.first_arc[layer + 1] + to * next_width
                        if not is_back:
                            marks[head] = _REACHED
                        elif layer == end - 1 or marks[head] == _LIVE:
                            marks[node] = _LIVE
    return bool(marks[tables.first_arc[first]] == _LIVE)


@linked_in
def _live_head(tables: Tables, starts: Numbers, marks: Numbers, layer: int, end: int, arc: int) -> Any:
    """Where the live node that an arc leads to starts. It is 0 past the last layer, and -1 if there is none."""
    to, cell = np.int64(tables.arcs[arc]), tables.cells[min(layer + 1, end - 1)]
    head = tables.first_arc[layer + 1] + to * (starts[cell + 1] - starts[cell])
    return min(to, 0) if to < 0 or layer == end - 1 else head if marks[head] == _LIVE else -1


@compiled
def _restricted(
    tables: Tables, starts: Numbers, members: Numbers, is_open: Flags, cell_of: Numbers
) -> tuple[Numbers, ...]:
    """Keeps only open options and live nodes, and drops the cells at -1, which have one option.

    A table that no choice can break, or none can keep, is left out.
    """
    marks, numbers, arcs = np.zeros_like(tables.arcs), np.zeros_like(tables.arcs), np.empty_like(tables.arcs)
    first_layer, first_arc = np.zeros_like(tables.first_layer), np.zeros_like(tables.first_arc)
    cells, count = np.empty_like(tables.cells), 0
    for table in range(len(first_layer) - 1):
        first, end = tables.first_layer[table], tables.first_layer[table + 1]
        if not _mark(tables, table, starts, members, is_open, marks):
            continue
        kept, can_break = first_layer[count], False
        for is_writing in (False, True):  # first the nodes get their numbers, from the last layer back
            for layer in range(first, end, 1) if is_writing else range(end - 1, first - 1, -1):
                cell, nodes, written = tables.cells[layer], 0, first_arc[kept]
                width = starts[cell + 1] - starts[cell]
                for node in range(tables.first_arc[layer], tables.first_arc[layer + 1], width):
                    for option in range(width if marks[node] == _LIVE else 0):
                        if is_open[members[starts[cell] + option]]:
                            head = _live_head(tables, starts, marks, layer, end, node + option)
                            to = head if head <= 0 else numbers[head]
                            numbers[node] = nodes if cell_of[cell] >= 0 else max(to, 0)
                            if is_writing and cell_of[cell] >= 0:
                                arcs[written], written, can_break = to, written + 1, can_break or to < 0
                    nodes += marks[node] == _LIVE
                if is_writing and cell_of[cell] >= 0:
                    cells[kept], first_arc[kept + 1], kept = cell_of[cell], written, kept + 1
        if can_break:
            first_layer[count + 1], count = kept, count + 1
    layers = first_layer[count]
    return first_layer[: count + 1], cells[:layers], first_arc[: layers + 1], arcs[: first_arc[layers]]


def restricted(tables: Tables, starts: Numbers, members: Numbers, is_open: Flags, cell_of: Numbers) -> Tables:
    return Tables(*_restricted(tables, starts, members, is_open, cell_of)) if len(tables.cells) else tables


def over_cells(sums: Sums, tables: Tables, numbers: Numbers, is_clue: Flags, first_of_cell: Numbers) -> Factors | None:
    """Lays out the factors that a choice affects. `numbers` has each candidate's in the reduced problem, or -1."""
    if not len(sums.low) and not len(tables.cells):
        return None
    widths, is_open = np.diff(first_of_cell), numbers[sums.members] >= 0
    members, owners = numbers[sums.members[is_open]], owners_of(sums.starts)[is_open].astype(np.int64)
    keys, layers = np.unique(owners * len(widths) + owners_of(first_of_cell)[members], return_inverse=True)
    owners, cells = np.divmod(keys, max(1, len(widths)))
    weights = np.zeros((first_edge := starts_of(widths[cells]))[-1], np.int64)
    weights[first_edge[layers] + members - first_of_cell[cells[layers]]] = sums.weights[is_open]
    least, most = (side.reduceat(weights, first_edge[:-1]) for side in (np.minimum, np.maximum))
    fixed, reach = sums.totals(sums.weights * is_clue[sums.members]), np.zeros_like(sums.low)
    np.add.at(fixed, owners, least)
    np.add.at(reach, owners, most - least)
    low, high = (sums.low - fixed).clip(min=0), np.minimum(sums.high - fixed, reach)
    is_kept = ((low > 0) | (high < reach)) & (reach > 0)
    is_layer = is_kept[owners] & (most > least)
    lengths = np.bincount(owners[is_layer], minlength=len(low))[is_kept]
    weights = (weights - least.repeat(widths[cells]))[is_layer.repeat(widths[cells])]
    cells = np.append(cells[is_layer], tables.cells).astype(np.int32)
    first_layer = starts_of(np.append(lengths, np.diff(tables.first_layer)))
    first_arc = np.pad(tables.first_arc, (len(cells) - len(tables.cells), 0))
    parts = first_arc, tables.arcs, weights, low[is_kept], high[is_kept], reach[is_kept] / lengths
    return Factors(first_layer, cells, starts_of(widths[cells]), *parts) if len(cells) else None


@compiled
def _narrow_sum(factors: Factors, factor: int, starts: Numbers, is_open: Flags, is_held: Flags) -> None:
    """Flags the edges whose weight leaves the other cells a way to keep within the bounds."""
    least = most = 0
    for is_flagging in (False, True):
        for layer in range(factors.first_layer[factor], factors.first_layer[factor + 1]):
            edges, shift = range(factors.first_edge[layer], factors.first_edge[layer + 1]), starts[factors.cells[layer]]
            lightest, heaviest, shift = 2**53, 0, shift - factors.first_edge[layer]
            for edge in edges:
                if is_open[shift + edge]:
                    lightest, heaviest = min(lightest, factors.weights[edge]), max(heaviest, factors.weights[edge])
            if not is_flagging:
                least, most = least + min(lightest, heaviest), most + heaviest
                continue
            for edge in edges:
                weight = factors.weights[edge]
                is_held[edge] = factors.low[factor] <= most - heaviest + weight
                is_held[edge] &= least - lightest + weight <= factors.high[factor]


@compiled
def narrow(factors: Factors, starts: Numbers, is_open: Flags) -> None:
    """Closes the candidates that a sum or a table cannot be kept with, until that closes no more."""
    tables = Tables(factors.first_layer, factors.cells, factors.first_arc, factors.arcs)
    members, marks = np.arange(len(is_open), dtype=np.int32), np.zeros_like(factors.arcs)
    is_held = np.zeros(factors.first_edge[-1], np.bool_)
    changed_at, seen_at = np.ones(len(starts), np.int64), np.zeros(len(tables.first_layer), np.int64)
    clock, swept = 1, 0
    while swept < clock:
        swept = clock
        for factor in range(len(tables.first_layer) - 1):
            first, end = tables.first_layer[factor], tables.first_layer[factor + 1]
            if changed_at[tables.cells[first:end]].max() <= seen_at[factor]:
                continue
            seen_at[factor], is_held[factors.first_edge[first] : factors.first_edge[end]] = clock, False
            if factor < len(factors.low):
                _narrow_sum(factors, factor, starts, is_open, is_held)
            else:
                _mark(tables, factor, starts, members, is_open, marks)
            for layer in range(first, end):
                cell, edge = tables.cells[layer], factors.first_edge[layer]
                width = starts[cell + 1] - starts[cell]
                for node in range(tables.first_arc[layer], tables.first_arc[layer + 1], width):
                    for option in range(width if marks[node] == _LIVE else 0):
                        is_held[edge + option] |= _live_head(tables, starts, marks, layer, end, node + option) >= 0
                for option in range(width):
                    if is_open[starts[cell] + option] and not is_held[edge + option]:
                        is_open[starts[cell] + option], changed_at[cell], clock = False, clock + 1, clock + 1
