"""Pieces that are read off the examples: a weight for each symbol, and rules at fixed places."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.readers import Reader, Symbols
from enso.methods.relations.lifted.rules import Condition, Feature, holds_at, measured
from enso.methods.relations.lifted.scopes import NO_SIDE, Scope, slots_of
from enso.tasks.factors import Array, Numbers, owners_of

_FEWEST_OF_A_SIZE, _MOST_PAIRED = 4, 16  # records; and items of a list, of which any two may be tied
_MOST_WORDS, _MOST_EQUATIONS, _NEARLY_ALL = 16, 1500, 0.95


def weighted_sums(boards: Boards, conditions: Sequence[Condition], symbols: Numbers, count: int) -> Iterator[Feature]:
    """Solves for whole weights, by symbol and side, whose sum around a number of the question is that number."""
    layout = boards.layout
    clues = [one for one in conditions if one.kind == "number" and None not in layout.layers[one.layer].extra]
    if layout.is_flat or not 2 < len(layout.words) <= _MOST_WORDS or not clues:
        return
    from scipy.optimize import nnls

    for clue, scope in ((clue, Scope(shape)) for clue in clues for shape in ("four", "corner", "star")):
        slots = slots_of(boards, scope)
        sets = np.flatnonzero(holds_at(boards, clue)[slots.anchors])[:_MOST_EQUATIONS]
        rows = np.full(len(slots.anchors), len(sets))
        rows[sets] = np.arange(len(sets))
        held: Array = np.zeros((len(sets) + 1, NO_SIDE + 1, count))
        np.add.at(held, (rows[owners_of(slots.starts)], slots.sides, symbols[slots.cells]), 1)
        held[..., count if count <= _MOST_WORDS else len(layout.words) :] = 0  # a few numbers may be mere labels
        held, wanted = held[:-1].reshape(len(sets), -1), boards.layers[clue.layer].number()[slots.anchors[sets]]
        if len(sets) > 2 * held.any(0).sum():
            weights = nnls(held, wanted.astype(float), maxiter=10**4)[0].round()
            if (held @ weights == wanted).mean() >= _NEARLY_ALL:
                yield Feature(scope, Reader("weights", weights=tuple(weights.astype(int).tolist())))


def at_fixed_places(boards: Boards, symbols: Numbers, count: int) -> Iterator[tuple[Feature, Condition]]:
    """Where most records have one size: cells that always hold one word, and tiles that hold each number once.

    In a short list, any two items may also be tied to each other.
    """
    layout, (shape, records) = boards.layout, Counter(map(tuple, boards.shapes.tolist())).most_common(1)[0]
    numbers, places = count - len(layout.words), boards.row * boards.width + boards.column
    if records < max(_FEWEST_OF_A_SIZE, len(boards.shapes) / 2):
        return
    is_alike = holds_at(boards, Condition("places", value=(*shape, *range(math.prod(shape)))))

    def where(anchors: Numbers) -> Condition:
        is_usual = np.bincount(places[anchors[is_alike[anchors]]], minlength=math.prod(shape)) >= 0.9 * records
        return Condition("places", value=(*shape, *np.flatnonzero(is_usual).tolist()))

    if layout.is_flat and shape[1] <= _MOST_PAIRED and records == len(boards.shapes):
        for first, second in combinations(range(shape[1]), 2):
            scope, condition = (
                Scope("tile", steps=((0, 0), (0, second - first))),
                Condition("places", value=(*shape, first)),
            )
            if numbers:
                yield Feature(scope, Reader("number", "numbers"), folds.DIFFERENCE), condition
            elif count <= folds.PATTERN_BASE:
                yield Feature(scope, Reader("identity"), folds.PATTERN), condition
    if numbers < 4 or layout.is_flat:
        return
    classes: list[Symbols] = [(at,) for at in range(len(layout.words))]
    for feature in (Feature(Scope("cell"), Reader("count", one)) for one in classes + ["numbers"] * bool(classes)):
        slots, values = measured(boards, feature, symbols, count)
        yield feature, where(slots.anchors[values > 0])
    for rows in (rows for rows in range(1, numbers + 1) if not numbers % rows):
        scope = Scope("tile", steps=tuple(np.ndindex(rows, numbers // rows)))
        slots, repeats = measured(
            boards, feature := Feature(scope, Reader("identity", "numbers"), folds.REPEATS), symbols, count
        )
        held = measured(boards, Feature(scope, Reader("count", "numbers")), symbols, count)[1]
        yield feature, where(slots.anchors[(repeats == 0) & (held == numbers)])
