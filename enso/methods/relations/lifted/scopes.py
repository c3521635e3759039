"""The cells that a rule reads from each place, its *anchor*.

Each slot of a scope has a side, on which a join is read: towards the anchor, the other cell, or the outside.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.layout import NO_NUMBER, SIDES
from enso.system.compiled import compiled
from enso.tasks.factors import Array, Flags, Numbers, joined, owners_of, starts_of

NO_SIDE = len(SIDES)
_HERE = (0, 0, NO_SIDE)
_STEPS = tuple((*step, SIDES.index((-step[0], -step[1]))) for step in SIDES)
_ARMS, _SLANTS, _FAR = _STEPS[:4], _STEPS[4:], 2**20
_PAIRS, _BLOCK = [[(0, -1, 1), (0, 0, 3)], [(-1, 0, 2), (0, 0, 0)]], [[(-1, -1, 1), (-1, 0, 2), (0, 0, 3), (0, -1, 0)]]
# For each way that a shape may lie, its steps. Then how often each is taken, and whether all must stay inside.
WALKS: dict[str, tuple[Any, int, bool]] = {
    "cell": ([[_HERE]], 1, True),
    "pair": (_PAIRS, 1, True),
    "edge": (_PAIRS, 1, False),
    "diagonal pair": ([[(-1, -1, NO_SIDE), _HERE], [(-1, 0, NO_SIDE), (0, -1, NO_SIDE)]], 1, True),
    "three": ([[_ARMS[3], _HERE, _ARMS[1]], [_ARMS[0], _HERE, _ARMS[2]]], 1, True),
    "diagonal three": ([[_SLANTS[3], _HERE, _SLANTS[1]], [_SLANTS[0], _HERE, _SLANTS[2]]], 1, True),
    "block": (_BLOCK, 1, True),
    "corner": (_BLOCK, 1, False),
    "four": ([_ARMS], 1, False),
    "eight": ([_STEPS], 1, False),
    "nine": ([(_HERE, *_STEPS)], 1, False),
    "ray": ([[arm] for arm in _ARMS], _FAR, False),
    "slant": ([[slant] for slant in _SLANTS], _FAR, False),
    "cross": ([_ARMS], _FAR, False),
    "cross and cell": ([(_HERE, *_ARMS)], _FAR, False),
    "star": ([_STEPS], _FAR, False),
}
GROUPS = {"line": 2, "box": 2, "region": 1, "border": 1, "grid": 1, "group": 1}  # with the ways that each may lie
LINKED = ("group", "link", "linked", "linked and cell")  # given by a `Link`. The last two may follow one direction


class Scope(NamedTuple):
    shape: str
    way: int = -1  # or all of them
    layer: int = -1  # that gives its regions or its walls, or its link
    within: bool | None = None  # whether it keeps the cells of the anchor's region, or of others
    open_kinds: tuple[str, ...] = ()  # any other kind of token is a wall, at which it stops
    steps: tuple[tuple[int, int], ...] = ()  # from the anchor to each cell, for the shape "tile"
    ends: int = 0  # it keeps only so many cells from its start, or below 0, from its end


class Slots(NamedTuple):
    """I counts a scope's different sets of cells. Anchors may share one."""

    starts: Numbers  # [I + 1]
    cells: Numbers
    sides: Numbers
    anchors: Array  # [P]
    sets: Array  # [P]
    givens: Array = np.zeros(0, np.int64)  # [I], the question's number for each set, if it has any


@compiled
def _walked(
    steps: Array, reach: int, must_fit: bool, places: Array, is_open: Flags, regions: Numbers, within: int
) -> tuple[Numbers, ...]:
    """`places` has each one's row, column, height and width."""
    room = len(steps) * len(is_open) * min(reach, int(places[2:].max()))
    starts, anchors = np.zeros(len(is_open) + 1, np.int32), np.empty(len(is_open), np.int32)
    cells, sides, count, end = np.empty(room, np.int32), np.empty(room, np.int32), 0, 0
    for anchor in range(len(is_open)):
        row, column, height, width = places[0, anchor], places[1, anchor], places[2, anchor], places[3, anchor]
        for at in range(len(steps)):
            down, right, side = steps[at, 0], steps[at, 1], steps[at, 2]
            for times in range(1, 2 if down == right == 0 else reach + 1):
                cell = anchor + times * (down * (width + 2) + right)
                if not (0 <= row + times * down < height and 0 <= column + times * right < width and is_open[cell]):
                    break
                cells[end], sides[end] = cell, side
                own = cells[starts[count]] if must_fit else anchor
                end += within < 0 or cell == own or (regions[cell] == regions[own]) == within
        is_inside = 0 <= row < height and 0 <= column < width
        if end - starts[count] == len(steps) if must_fit else end > starts[count] or is_inside:
            anchors[count], starts[count + 1], count = anchor, end, count + 1
        end = starts[count]
    return (
        starts[: count + 1],
        cells[:end].copy(),
        sides[:end].copy(),
        anchors[:count],
        np.arange(count, dtype=np.int32),
    )


def _as_sets(cells: Array, keys: Array, sides: Array | None = None) -> Slots:
    """Cells with one key are a set, and each is an anchor of it."""
    order, (_, sets, sizes) = keys.argsort(kind="stable"), np.unique(keys, return_inverse=True, return_counts=True)
    sides = np.full(len(cells), NO_SIDE) if sides is None else sides
    return Slots(starts_of(sizes), cells[order], sides[order], cells, sets)


def _box_keys(boards: Boards, way: int) -> Array:
    """A box has as many cells as a line, and is as nearly square as that allows."""
    sides = boards.shapes[:, 1].tolist()
    short = np.array([max(at for at in range(1, math.isqrt(one) + 1) if not one % at) for one in sides])[boards.board]
    rows, columns = (short, boards.width // short)[:: 1 - 2 * way]
    keys = boards.row // rows * boards.width + boards.column // columns
    return np.where((short > 1) & (boards.height == boards.width), keys, -1)


def _grouped(boards: Boards, scope: Scope, way: int, is_open: Flags) -> Slots:
    if scope.shape == "line":  # a new stretch starts after each wall
        order = np.lexsort((*(boards.column, boards.row)[:: 1 - 2 * way], boards.board))
        return _as_sets(order[is_open[order]], (~is_open[order]).cumsum()[is_open[order]])
    keys = boards.layers[scope.layer].at if scope.shape in ("region", "border") else 0 * boards.board
    keys = _box_keys(boards, way) if scope.shape == "box" else keys
    keys, cells = boards.board.astype(np.int64) << 32 | keys, np.flatnonzero(is_open & (keys >= 0))
    if scope.shape != "border":
        return _as_sets(cells, keys[cells])
    places, sides = np.nonzero((boards.neighbours[cells] >= 0) & (keys[boards.neighbours[cells]] != keys[cells, None]))
    return _as_sets(cells[places], keys[cells[places]], sides)


def _linked(boards: Boards, scope: Scope) -> Slots:
    """In a grid, each group of rows is a set in every column, and the other way round."""
    link, sizes, members, givens = boards.layout.links[scope.layer], list[int](), [], list[int]()
    for question, start, shape in zip(boards.questions, boards.starts, boards.shapes.tolist(), strict=False):
        (groups, numbers), strides = link.groups(question, shape[link.axis]), (shape[1] + 2, 1)
        across = np.arange(1, shape[1 - link.axis] + 1)[:, None] * strides[1 - link.axis]
        members.append(start + across + (np.array([at for one in groups for at in one], int) + 1) * strides[link.axis])
        sizes, givens = sizes + list(map(len, groups)) * len(across), givens + numbers * len(across)
    cells, starts = joined(members), starts_of(sizes)
    sets, is_filled = owners_of(starts), np.diff(starts) > 0
    if scope.shape in ("group", "link"):
        kept = slice(None) if scope.shape == "group" else starts[:-1][is_filled]
        return Slots(starts, cells, np.full(len(cells), NO_SIDE), cells[kept], sets[kept], np.array(givens, np.int64))
    ends = cells[starts[:-1][np.diff(starts) == 2, None] + np.arange(2)]
    inside = np.flatnonzero(boards.is_inside)
    pairs = [[ends], [ends[:, ::-1]], [ends, ends[:, ::-1]]][scope.way]
    pairs += [np.column_stack([inside, inside])] * (scope.shape == "linked and cell")
    anchors, cells = np.divmod(np.unique(np.vstack(pairs) @ [2**32, 1]), 2**32)
    starts = np.append(anchors.searchsorted(inside), len(cells))
    return Slots(starts, cells, np.full(len(cells), NO_SIDE), inside, np.arange(len(inside)))


def _ways(boards: Boards, scope: Scope) -> Iterator[Slots]:
    if scope.shape in LINKED:
        yield _linked(boards, scope)
        return
    tokens, is_open = boards.layers[scope.layer] if scope.layer >= 0 else None, boards.is_inside
    if tokens and scope.open_kinds:
        is_open = is_open & np.isin(tokens.kinds, scope.open_kinds)[tokens.at]
    ways, *how = WALKS.get(scope.shape) or ([[(*step, NO_SIDE) for step in scope.steps]], 1, True)
    places = np.stack([boards.row, boards.column, boards.height, boards.width], dtype=np.int32)
    regions = tokens.at if tokens else boards.board, -1 if scope.within is None else int(scope.within)
    for way in range(GROUPS.get(scope.shape, len(ways))) if scope.way < 0 else [scope.way]:
        if scope.shape in GROUPS:
            yield _grouped(boards, scope, way, is_open)
        else:
            yield Slots(*_walked(np.array(ways[way]), *how, places, is_open, *regions))


def _shortened(slots: Slots, ends: int) -> Slots:
    sets, sizes = owners_of(slots.starts), np.diff(slots.starts)
    places = np.arange(len(sets)) - slots.starts[sets]
    is_kept = places < ends if ends > 0 else places >= sizes[sets] + ends
    return slots._replace(
        starts=starts_of(sizes.clip(max=abs(ends))), cells=slots.cells[is_kept], sides=slots.sides[is_kept]
    )


def slots_of(boards: Boards, scope: Scope) -> Slots:
    if scope not in boards.known and scope.ends:
        boards.known[scope] = _shortened(slots_of(boards, scope._replace(ends=0)), scope.ends)
    if scope not in boards.known:
        ways = list(_ways(boards, scope))
        firsts = starts_of([len(one.starts) - 1 for one in ways])
        cells, sides, anchors = (joined([one[at] for one in ways]) for at in (1, 2, 3))
        sets = joined([one.sets + first for one, first in zip(ways, firsts, strict=False)])
        givens = ways[0].givens[: len(ways[0].givens) * (ways[0].givens > NO_NUMBER).any()].copy()
        starts = starts_of(joined([np.diff(one.starts) for one in ways]))
        boards.known[scope] = Slots(starts, cells, sides, anchors, sets, givens)
    return boards.known[scope]
