"""Builds the decision diagrams of tables, from an automaton or from rows."""

from collections.abc import Callable, Sequence

import numpy as np

from enso.system.compiled import compiled
from enso.tasks.factors import DEAD, NO_LIMIT, Array, Diagram


@compiled
def _numbered(following: Array) -> tuple[Array, Array]:  # [nodes, options]
    """The different states, rising, and each arc's place among them, or -1."""
    flat = following.ravel()
    states = np.unique(flat[flat != DEAD])
    return states, np.where(flat == DEAD, -1, np.searchsorted(states, flat)).reshape(following.shape)


@compiled
def _merged(arcs: Array, later: Array) -> tuple[Array, Array]:  # [nodes, options], for each node of the next layer
    """A layer without the nodes that repeat another or lead nowhere, and what each node has become, or -1."""
    rows, merged = np.full((max(1, len(arcs)), arcs.shape[1]), -1, np.int32), np.full(len(arcs), -1)
    table, count = np.full(2 * len(arcs) + 1, -1), 0  # of hashes, with linear probing
    for node in range(len(arcs)):
        row, slot = rows[count], 0
        for option in range(len(row)):
            row[option] = later[arcs[node, option]] if arcs[node, option] >= 0 else -1
            slot = (slot * 1_000_003 + row[option] + 1) % len(table)
        while table[slot] >= 0 and (rows[table[slot]] != row).any():
            slot = (slot + 1) % len(table)
        if table[slot] < 0 and row.max() >= 0:
            table[slot] = count
            count += 1
        merged[node] = table[slot]
    return rows[: max(1, count)].copy(), merged


def unrolled(layers: int, step: Callable[[Array, int], Array], most_arcs: int = NO_LIMIT) -> Diagram | None:
    """An automaton's runs as a diagram, with equal futures merged, or None if that is too large.

    It starts in the state 0. `step(states, layer)` gives each one's next states, [nodes, options], or `DEAD`.
    """
    states, diagram = np.zeros(1, np.int64), list[Array]()
    for layer in range(layers):
        following = np.ascontiguousarray(step(states, layer), np.int64)
        if (most_arcs := most_arcs - following.size) < 0:
            return None
        states, arcs = _numbered(following)
        diagram.append(arcs)
    merged = np.zeros(len(states), np.int64)
    for layer in reversed(range(layers)):
        diagram[layer], merged = _merged(diagram[layer], merged)
    return diagram


def diagram_of_rows(rows: Array, widths: Sequence[int]) -> Diagram:  # [R, L], each a cell's option
    """It allows just these rows. A state is the first row that starts as the run has."""
    first = np.zeros(len(rows), np.int64)

    def step(states: Array, layer: int) -> Array:
        keys, firsts, places = np.unique(first * widths[layer] + rows[:, layer], return_index=True, return_inverse=True)
        following = np.full((len(states), widths[layer]), DEAD)
        following[states.searchsorted(keys // widths[layer]), keys % widths[layer]] = firsts
        first[:] = firsts[places]
        return following

    return unrolled(len(widths), step) or []
