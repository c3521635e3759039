"""What a rule reads in each slot of its scope."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.layout import Layout
from enso.methods.relations.lifted.scopes import NO_SIDE, Slots
from enso.tasks.factors import Array, Flags

Symbols = tuple[int, ...] | str  # some words; or "all", "numbers", "even", "odd", or "each" of them in turn
_MOST_LABELS = 2**16  # a larger number is only told from others by its remainder


class Reader(NamedTuple):
    """A cell's value: whether it holds one of some symbols, its number, its identity, its joins, or a learned weight.

    That may be changed `by` the slot's "place" as a factor, or as "plus" or "minus"; by the question's "number" or
    "label" there; by whether the question has "named" the symbol there, or its "entry" for it; or be the "step"
    from the slot before.
    """

    kind: str  # "count", "number", "identity", "joins" or "weights"
    symbols: Symbols = "all"
    by: str = ""
    layer: int = -1
    weights: tuple[int, ...] = ()  # for each symbol and side


def numbers_of(layout: Layout, count: int) -> Array:  # -> [V], with -1 for a word
    return np.where(np.arange(count) < len(layout.words), -1, np.arange(count) - len(layout.words) + layout.lowest)


@lru_cache(4096)
def flags_of(layout: Layout, symbols: Symbols, count: int) -> Flags:  # -> [V]
    if not isinstance(symbols, str):
        return np.isin(np.arange(count), symbols)
    is_number = (numbers := numbers_of(layout, count)) >= 0
    is_odd, each = is_number & (numbers % 2 == 1), is_number | ~is_number.any()
    classes = {"all": numbers > -2, "numbers": is_number, "even": is_number & ~is_odd, "odd": is_odd, "each": each}
    return np.asarray(classes[symbols])


@lru_cache(4096)
def table_of(layout: Layout, reader: Reader, count: int) -> Array:  # -> [sides, V], the last for no side
    flags = flags_of(layout, reader.symbols, count)
    if reader.kind == "joins":
        joins = np.array(layout.joins, np.int64).T
        return np.vstack([joins, *[joins.sum(0)] * (NO_SIDE - 3)]) * flags
    if reader.kind == "weights":
        weights = np.array(reader.weights, np.int64).reshape(NO_SIDE + 1, -1)[:, :count]
        return np.pad(weights, ((0, 0), (0, count - weights.shape[1])))
    own: Any = {"count": 1, "number": numbers_of(layout, count), "identity": np.arange(count)}[reader.kind]
    return np.tile(np.where(flags, own, -(reader.kind != "count")).astype(np.int64), (NO_SIDE + 1, 1))


def _factors(boards: Boards, reader: Reader, count: int) -> Array:  # -> [W, V], for each token of its layer
    tokens, layout = boards.layers[reader.layer], boards.layout
    if reader.by in ("number", "label"):
        own = tokens.numbers[:, :1].clip(0) if reader.by == "number" else np.arange(len(tokens.words))[:, None]
        return np.broadcast_to(own if reader.by == "number" else own % _MOST_LABELS, (len(own), count))
    if reader.by == "entry":
        return tokens.numbers.take([boards.rank(at) for at in range(count)], 1, mode="clip").clip(0)
    symbols = [*layout.words, *map(str, numbers_of(layout, count)[len(layout.words) :])][:count]
    lists = ({word, *word.split()} for word in tokens.words)
    return np.array([[symbol in named for symbol in symbols] for named in lists], np.int64)


def read(boards: Boards, reader: Reader, slots: Slots, count: int, symbols: Array | None = None) -> Array:
    """Each slot's value, given the symbols at all places. Without them it is [slots, V], for any symbol."""
    held = np.arange(count) if symbols is None else symbols[slots.cells, None]
    values = table_of(boards.layout, reader._replace(by="", layer=-1), count)[slots.sides[:, None], held]
    if reader.layer >= 0:
        if (key := (reader.by, reader.layer, count)) not in boards.known:
            boards.known[key] = _factors(boards, reader, count)
        factors = boards.known[key][boards.layers[reader.layer].spread[slots.cells, None], held]
        values = np.where(values > 0, factors, -1) if reader.by == "label" else values * factors
    elif reader.by:
        sizes = np.diff(slots.starts)
        places = (np.arange(len(values)) + 1 - slots.starts[:-1].repeat(sizes))[:, None]
        if reader.by == "step" and symbols is not None:
            values = np.where(places > 1, abs(values - np.roll(values, 1, 0)), -1)
        elif reader.by in ("plus", "minus"):
            values = np.where(
                values < 0, -1, values + (places if reader.by == "plus" else sizes.max(initial=0) - places)
            )
        elif reader.by == "place":
            values = values * places
    return values if symbols is None else values[:, 0]


def links_of(layout: Layout, reader: Reader, count: int) -> tuple[Flags, Flags]:  # -> [4, V, V], [V]
    """Which symbols it links on each side, and which belong to a part."""
    values = table_of(layout, reader, count)
    if reader.kind == "identity":
        return np.tile(np.diag(values[0] >= 0), (4, 1, 1)), values[0] >= 0
    sides = values[:4] > 0
    links = sides[:, :, None] & np.roll(sides, 2, 0)[:, None]
    return links.copy(), flags_of(layout, reader.symbols, count).copy()  # numba compiles anew for each memory layout
