"""The cells that a rule reads from each place, its *anchor*.

Each slot of a scope has a side, on which a join is read: towards the anchor, the other cell, or the outside.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.layout import SIDES
from enso.system.compiled import compiled
from enso.tasks.factors import Array, Flags, Numbers, joined, starts_of

NO_SIDE = 4
_HERE = (0, 0, NO_SIDE)
_ARMS = tuple((*step, (side + 2) % 4) for side, step in enumerate(SIDES))
_CORNERS = tuple((row, column, NO_SIDE) for row in (-1, 1) for column in (-1, 1))
_FAR = 2**20
# For each way that a shape may lie, its steps. Then how often each is taken, and whether all must stay inside.
WALKS: dict[str, tuple[Any, int, bool]] = {
    "cell": ([[_HERE]], 1, True),
    "pair": ([[(0, -1, 1), (0, 0, 3)], [(-1, 0, 2), (0, 0, 0)]], 1, True),
    "edge": ([[(0, -1, 1), (0, 0, 3)], [(-1, 0, 2), (0, 0, 0)]], 1, False),
    "diagonal pair": ([[(-1, -1, NO_SIDE), _HERE], [(-1, 0, NO_SIDE), (0, -1, NO_SIDE)]], 1, True),
    "three": ([[_ARMS[3], _HERE, _ARMS[1]], [_ARMS[0], _HERE, _ARMS[2]]], 1, True),
    "block": ([[(-1, -1, 1), (-1, 0, 2), (0, 0, 3), (0, -1, 0)]], 1, True),
    "corner": ([[(-1, -1, 1), (-1, 0, 2), (0, 0, 3), (0, -1, 0)]], 1, False),
    "four": ([_ARMS], 1, False),
    "eight": ([_ARMS + _CORNERS], 1, False),
    "nine": ([(_HERE, *_ARMS, *_CORNERS)], 1, False),
    "ray": ([[arm] for arm in _ARMS], _FAR, False),
    "arms": ([_ARMS[1::2], _ARMS[::2]], _FAR, False),
    "cross": ([_ARMS], _FAR, False),
    "cross and cell": ([(_HERE, *_ARMS)], _FAR, False),
}
GROUPS = {"line": 2, "box": 2, "region": 1, "border": 1, "grid": 1}  # with the ways that each may lie


class Scope(NamedTuple):
    shape: str
    way: int = -1  # or all of them
    layer: int = -1  # that gives its regions or its walls
    within: bool | None = None  # whether it keeps the cells of the anchor's region, or of others
    open_kinds: tuple[str, ...] = ()  # any other kind of token is a wall, at which it stops
    block: tuple[int, int] = (0, 0)  # the rows and columns of the shape "tile", which starts at its anchor


class Slots(NamedTuple):
    """I counts a scope's different sets of cells. Anchors may share one."""

    starts: Numbers  # [I + 1]
    cells: Numbers
    sides: Numbers
    anchors: Numbers  # [P]
    sets: Numbers  # [P]


@compiled
def _walked(steps: Array, reach: int, must_fit: bool, places: Array, is_open: Flags, regions: Numbers, within: int) -> tuple[Numbers, ...]:
    """`places` has each one's row, column, height and width."""
    room = len(steps) * (len(is_open) if reach == 1 else int(places[2:].max()) * len(is_open))
    starts, anchors = np.zeros(len(is_open) + 1, np.int32), np.empty(len(is_open), np.int32)
    cells, sides, count, end = np.empty(room, np.int32), np.empty(room, np.int32), 0, 0
    for anchor in range(len(is_open)):
        row, column, height, width = places[0, anchor], places[1, anchor], places[2, anchor], places[3, anchor]
        for down, right, side in steps:
            for times in range(1, 2 if down == right == 0 else reach + 1):
                cell = anchor + times * (down * (width + 2) + right)
                if not (0 <= row + times * down < height and 0 <= column + times * right < width and is_open[cell]):
                    break
                if within < 0 or cell == anchor or (regions[cell] == regions[anchor]) == within:
                    cells[end], sides[end], end = cell, side, end + 1
        is_inside = 0 <= row < height and 0 <= column < width
        if end - starts[count] == len(steps) if must_fit else end > starts[count] or is_inside:
            anchors[count], starts[count + 1], count = anchor, end, count + 1
        end = starts[count]
    return starts[: count + 1], cells[:end].copy(), sides[:end].copy(), anchors[:count], np.arange(count, dtype=np.int32)


def as_sets(cells: Array, keys: Array, sides: Array | None = None) -> Slots:
    """Cells with one key are a set, and each is an anchor of it."""
    order, (_, sets, sizes) = keys.argsort(kind="stable"), np.unique(keys, return_inverse=True, return_counts=True)
    parts = cells[order], (np.full(len(cells), NO_SIDE) if sides is None else sides)[order], cells, sets
    return Slots(starts_of(sizes), *(part.astype(np.int32) for part in parts))


def _box_keys(boards: Boards, way: int) -> Array:
    """A box has as many cells as a line, and is as nearly square as that allows."""
    short = np.array([max(one for one in range(1, math.isqrt(side) + 1) if not side % one) for side in boards.shapes[:, 1]])
    short = short[boards.board]
    rows, columns = (short, boards.width // short)[:: 1 - 2 * way]
    return np.where((short > 1) & (boards.height == boards.width), boards.row // rows * boards.width + boards.column // columns, -1)


def _grouped(boards: Boards, scope: Scope, way: int, is_open: Flags) -> Slots:
    if scope.shape == "line":  # a new stretch starts after each wall
        order = np.lexsort(((boards.column, boards.row) if way == 0 else (boards.row, boards.column)) + (boards.board,))
        return as_sets(order[is_open[order]], (~is_open[order]).cumsum()[is_open[order]])
    keys = _box_keys(boards, way) if scope.shape == "box" else 0 * boards.board if scope.shape == "grid" else boards.layers[scope.layer].at
    keys, cells = np.where(keys < 0, -1, boards.board.astype(np.int64) << 32 | keys), np.flatnonzero(is_open & (keys >= 0))
    if scope.shape != "border":
        return as_sets(cells, keys[cells])
    places, sides = np.nonzero((boards.neighbours[cells] >= 0) & (keys[boards.neighbours[cells]] != keys[cells, None]))
    return as_sets(cells[places], keys[cells[places]], sides)


def _ways(boards: Boards, scope: Scope) -> Iterator[Slots]:
    tokens, is_open = boards.layers[scope.layer] if scope.layer >= 0 else None, boards.is_inside
    if tokens and scope.open_kinds:
        is_open = is_open & np.isin(tokens.kinds, scope.open_kinds)[tokens.at]
    ways, *how = WALKS.get(scope.shape) or ([[(*step, NO_SIDE) for step in np.ndindex(scope.block)]], 1, True)
    places, regions = np.stack([boards.row, boards.column, boards.height, boards.width], dtype=np.int32), tokens.at if tokens else boards.board
    for way in range(GROUPS.get(scope.shape, len(ways))) if scope.way < 0 else [scope.way]:
        if scope.shape in GROUPS:
            yield _grouped(boards, scope, way, is_open)
        else:
            yield Slots(*_walked(np.array(ways[way]), *how, places, is_open, regions, -1 if scope.within is None else int(scope.within)))


def slots_of(boards: Boards, scope: Scope) -> Slots:
    if scope not in boards.scopes:
        ways = list(_ways(boards, scope))
        firsts = starts_of([len(one.starts) - 1 for one in ways])
        cells, sides, anchors = (joined([one[at] for one in ways]) for at in (1, 2, 3))
        sets = joined([one.sets + first for one, first in zip(ways, firsts, strict=False)])
        boards.scopes[scope] = Slots(starts_of(joined([np.diff(one.starts) for one in ways])), cells, sides, anchors, sets)
    return boards.scopes[scope]
