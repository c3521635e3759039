"""Connection: a factor over the parts that linked cells form. It is kept by cuts, which are added as answers break it.

Its cells are a problem's first C groups, each of V candidates. A *cut* is a set of candidates, none of them chosen,
of which every solution has one.
"""

from typing import NamedTuple

import numpy as np

from enso.system.compiled import compiled
from enso.tasks.factors import Array, Flags, Numbers


class Parts(NamedTuple):
    """A link needs one class of symbols at each end, or the same symbol at both."""

    neighbours: Numbers  # [C, D], or -1
    links: Flags  # [D, V, V], whether a cell is linked to its neighbour on that side
    is_member: Flags  # [V], whether a cell with this symbol is in a part
    weights: Array  # [C], from 0, which add up over a part
    low: Array  # [C, V], the least that a cell with this symbol allows its part's total
    high: Array  # [C, V]
    is_single: bool  # whether there may be only one part


@compiled
def find_parts(neighbours: Numbers, links: Flags, is_member: Flags, symbols: Numbers) -> tuple[Numbers, Numbers]:
    """Where each part starts, and its cells. A symbol at -1 is in none."""
    starts, cells, is_seen = np.zeros(len(symbols) + 1, np.int32), np.empty(len(symbols), np.int32), symbols < 0
    count = end = 0
    for root in range(len(symbols)):
        if not is_seen[root] and is_member[symbols[root]]:
            end = _flood(neighbours, links, symbols, root, is_seen, cells, end, cells[:0])
            starts[count + 1], count = end, count + 1
    return starts[: count + 1], cells[:end]


@compiled
def _flood(
    neighbours: Numbers,
    links: Flags,
    symbols: Numbers,
    root: int,
    is_seen: Flags,
    cells: Numbers,
    end: int,
    via: Numbers,
) -> int:
    """Lists a part breadth first. `via` gets, if it has room, the cell and the side by which each was reached."""
    at, cells[end], is_seen[root] = end, root, True
    end += 1
    while at < end:
        for side in range(neighbours.shape[1]):
            other = neighbours[cells[at], side]
            if other >= 0 and not is_seen[other] and links[side, symbols[cells[at]], symbols[other]]:
                if len(via):
                    via[end] = cells[at] * neighbours.shape[1] + side
                cells[end], is_seen[other] = other, True
                end += 1
        at += 1
    return end


@compiled
def _flag_ways_out(parts: Parts, symbols: Numbers, cells: Numbers, cut: Flags) -> None:
    """The candidates of which one is needed to link these cells to any other."""
    is_inside = np.zeros(len(symbols), np.bool_)
    is_inside[cells] = True
    for cell in cells:
        for side in range(parts.neighbours.shape[1]):
            other, links = parts.neighbours[cell, side], parts.links[side]
            if other < 0 or is_inside[other]:
                continue
            can_leave, can_enter = links[symbols[cell]].any(), links[:, symbols[other]].any()
            for symbol in range(len(links)):
                if not can_leave:
                    cut[cell, symbol] |= links[symbol].any()
                else:
                    cut[other, symbol] |= links[symbols[cell], symbol] if can_enter else links[:, symbol].any()
                    cut[cell, symbol] |= can_enter and symbol != symbols[cell]


@compiled
def _flag_excess(parts: Parts, symbols: Numbers, root: int, cut: Flags) -> None:
    """The candidates of which one is needed to break the links by which the root's part first gets too heavy."""
    cells, via, sides = np.empty_like(symbols), np.empty_like(symbols), parts.neighbours.shape[1]
    end = _flood(parts.neighbours, parts.links, symbols, root, np.zeros(len(symbols), np.bool_), cells, 0, via)
    total, is_needed, last = 0, np.zeros(len(symbols), np.bool_), 0
    while last < end and total <= parts.high[root, symbols[root]]:
        total, is_needed[cells[last]] = total + parts.weights[cells[last]], parts.weights[cells[last]] > 0
        last += 1
    for at in range(last - 1, 0, -1):
        if is_needed[cells[at]]:
            cell, links = via[at] // sides, parts.links[via[at] % sides]
            is_needed[cell] = True
            cut[cell] |= ~links[:, symbols[cells[at]]]
            cut[cells[at]] |= ~links[symbols[cell]]


@compiled
def _cuts(parts: Parts, symbols: Numbers, is_open: Flags) -> list[Array]:  # [C], [C, V]
    starts, cells = find_parts(parts.neighbours, parts.links, parts.is_member, symbols)
    found, others = [np.zeros(0, np.int64) for _ in range(0)], ~parts.is_member
    may_leave = (is_open & others).sum(1)
    largest = np.diff(starts).argmax() if len(cells) else 0
    for part in range(len(starts) - 1):
        own = cells[starts[part] : starts[part + 1]]
        total, ways_out = parts.weights[own].sum(), np.zeros_like(is_open)
        _flag_ways_out(parts, symbols, own, ways_out)
        if parts.is_single and len(starts) > 2:
            other = largest if part != largest else (part + 1) % (len(starts) - 1)
            far = cells[starts[other] : starts[other + 1]]
            ways_out[far[may_leave[far].argmin()]] |= others
            ways_out[own[may_leave[own].argmin()]] |= others
            found.append(np.flatnonzero(ways_out & is_open))
        for root in own[: 0 if parts.is_single else len(own)]:
            low, high = parts.low[root], parts.high[root]
            if not low[symbols[root]] <= total <= high[symbols[root]]:
                is_short = total < low[symbols[root]]
                cut = ways_out.copy() if is_short else np.zeros_like(is_open)
                if not is_short:
                    _flag_excess(parts, symbols, root, cut)
                cut[root] |= others | (low <= total if is_short else high > high[symbols[root]])
                found.append(np.flatnonzero(cut & is_open))
    return found


def cuts_of(parts: Parts, is_chosen: Flags, is_open: Flags | None = None) -> list[Array]:  # [N] twice
    """None, if the factor holds. Candidates that are not open are left out of them."""
    shape, size = parts.low.shape, parts.low.size
    flags = np.ones(shape, bool) if is_open is None else is_open[:size].reshape(shape).copy()
    return _cuts(parts, is_chosen[:size].reshape(shape).argmax(1).astype(np.int32), flags)
