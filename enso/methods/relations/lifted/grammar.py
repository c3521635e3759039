"""The features and conditions that the pieces make up for one layout, each with the cost of describing it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.layout import Layout
from enso.methods.relations.lifted.rules import Condition, Feature, Reader, Symbols, holds_at, measured
from enso.methods.relations.lifted.scopes import GROUPS, WALKS, Scope
from enso.tasks.factors import Numbers

_MOST_KINDS, _FEW_TOKENS, _FEW_SYMBOLS, _MOST_PATTERNS = 12, 6, 8, 5000
_FEWEST_OF_A_SIZE = 4  # records, from which rules at fixed places are read
_SMALL = ("cell", "pair", "edge", "diagonal pair", "three", "block", "corner")
_AROUND, _RAYS = ("four", "eight", "nine"), ("ray", "arms", "cross")
_SHAPE_COSTS = {"cell": 0, "pair": 1, "edge": 1, "line": 1, "region": 1, "four": 1, "part": 2, "grid": 4, "three": 3, "arms": 3}


def classes_of(layout: Layout, count: int) -> dict[Symbols, float]:
    """Sets of symbols that a rule may count, or be about."""
    words, found = len(layout.words), dict[Symbols, float]()
    if layout.joins:
        joins = np.array(layout.joins)
        degrees, is_straight = joins.sum(1), (joins[:, :2] == joins[:, 2:]).all(1)
        kinds = [degrees == degree for degree in range(5)] + [degrees > 0, (degrees == 2) & is_straight, (degrees == 2) & ~is_straight]
        found |= {tuple(np.flatnonzero(flags).tolist()): 0 for flags in kinds if 0 < flags.sum() < count}
    singles = range(count if count <= _FEW_SYMBOLS and (layout.highest == -1 or count <= 4) else min(words, _FEW_SYMBOLS))
    found = {(at,): 2.0 * bool(layout.joins) for at in singles} | found
    if count > words:
        return found | {"even": 1, "odd": 1} | ({"numbers": 0} if words else {})
    return {tuple(at for at in range(count) if at != other): 0.5 for other in singles if not layout.joins} | found


def _scopes(boards: Boards) -> Iterator[tuple[Scope, float]]:
    def ways(scope: Scope, cost: float) -> Iterator[tuple[Scope, float]]:
        count = GROUPS.get(scope.shape) or len(WALKS[scope.shape][0])
        yield scope, (cost := cost + _SHAPE_COSTS.get(scope.shape, 2))
        yield from ((scope._replace(way=way), cost + 1.5) for way in range(count * (count > 1 and scope.shape != "edge")))

    for shape in (*WALKS, "line", "box", "grid"):
        yield from ways(Scope(shape), 0)
    for at, (layer, tokens) in enumerate(zip(boards.layout.layers, boards.layers, strict=True)):
        if layer.is_regions:
            yield from ((Scope(shape, layer=at), 1.0) for shape in ("region", "border"))
            yield from ((Scope(shape, layer=at, within=within), 2.0) for shape in ("pair", "four") for within in (True, False))
        elif layer.extra == (0, 0) and len(kinds := Counter(tokens.kinds[tokens.at[boards.is_inside]].tolist())) > 1:
            usual = kinds.most_common(1)[0][0]
            for open_kinds in dict.fromkeys([(usual,), (usual, *{"#"} & {*kinds} - {usual})]):
                for shape in ("line", "ray", "cross", "cross and cell") if len(open_kinds) < len(kinds) else ():
                    yield from ways(Scope(shape, layer=at, open_kinds=open_kinds), len(open_kinds))


def _on(scope: Scope, boards: Boards, count: int) -> Iterator[tuple[Reader, int, float]]:
    """The readers and folds that suit a scope."""
    layout, shape, classes = boards.layout, scope.shape, classes_of(boards.layout, count)
    if layout.joins and shape in ("cell", "edge", "block", "four", "border", *_RAYS):
        for symbols, cost in ({"all": 0.0} | {one: 2.0 for one in classes if len(one) > 1 and shape == "four"}).items():
            yield Reader("joins", symbols), folds.SIGHT if shape in _RAYS else folds.SUM, cost
    if shape in ("border", "edge"):
        return
    weighing = [at for at, tokens in enumerate(boards.layers) if (tokens.number()[boards.is_inside] >= 0).mean() > 0.9 and not layout.layers[at].is_regions]
    for symbols, cost in classes.items():
        yield Reader("count", symbols), folds.SUM, cost
        if shape == "line":
            yield Reader("count", symbols), folds.LONGEST_RUN, cost + 1
        if shape in _RAYS and not scope.open_kinds:
            yield Reader("count", symbols), folds.SIGHT, cost + 1
        if shape in ("ray", "region", *_AROUND) and count <= 4:
            yield from ((Reader("count", symbols, times), folds.SUM, cost + 2) for times in weighing + [-1] * (shape == "ray"))
    if has_numbers := count > len(layout.words):
        yield Reader("number", "numbers"), folds.SUM, 0.5
        if shape in ("pair", "diagonal pair", "region"):
            yield Reader("number", "numbers"), folds.PRODUCT, 2
        if shape in ("pair", "diagonal pair", "region", "line"):
            yield Reader("number", "numbers"), folds.SPAN, 1.5
        if shape in ("region", "line"):
            yield Reader("number", "numbers"), folds.LARGEST, 1
    if count > 2 and not layout.joins and shape in ("pair", "diagonal pair", "block", "line", "box", "region"):
        for symbols in ["numbers"] if has_numbers else ["all", *(one for one in classes if len(one) > 1)]:
            yield Reader("identity", symbols), folds.REPEATS, 0
    if shape in _SMALL and shape != "corner" and isinstance(layout.highest, int) and count <= folds.PATTERN_BASE:
        size = len(WALKS[shape][0][0])
        if count**size <= _MOST_PATTERNS and (size == 1 or not has_numbers or count <= 4):
            yield Reader("identity"), folds.PATTERN, size - 0.5


def features_of(boards: Boards, conditions: Sequence[Condition], count: int) -> dict[Feature, float]:
    layout, classes = boards.layout, classes_of(boards.layout, count)
    found = {Feature(scope, reader, fold): cost + more for scope, cost in _scopes(boards) for reader, fold, more in _on(scope, boards, count)}
    for at, (layer, tokens) in enumerate(zip(layout.layers, boards.layers, strict=True)):
        if None in layer.extra and (tokens.numbers[:, 1] >= 0).any():
            found |= {Feature(Scope("ray"), Reader("count", symbols), folds.RUNS, runs=at): 2.0 for symbols in classes}
    if layout.joins:
        linking = [Reader("joins", one) for one in ("all", tuple(np.flatnonzero(np.any(layout.joins, 1)).tolist()))]
    else:
        linking = [Reader("count", symbols) for symbols in classes if symbols not in ("even", "odd")]
        linking += [Reader("identity", "numbers")] * (count > len(layout.words))
    clues = [one for one in conditions if one.kind in ("number", "kind") and layout.layers[one.layer].extra == (0, 0)]
    measures = {None: 0, Condition(): 1} | dict.fromkeys(clues, 2) | {one._replace(kind="total"): 3 for one in clues if one.kind == "number"}
    return found | {Feature(Scope("part"), reader, measure=measure): 2.0 + cost for reader, (measure, cost) in product(linking, measures.items())}


def conditions_of(boards: Boards) -> dict[Condition, float]:
    found = {Condition(): 0.0, Condition("anywhere"): 0.2}
    for at, (layer, tokens) in enumerate(zip(boards.layout.layers, boards.layers, strict=True)):
        if layer.is_regions:
            continue
        held = tokens.at[tokens.at > 0]
        kinds = [kind for kind, _ in Counter(tokens.kinds[held].tolist()).most_common(_MOST_KINDS)]
        found |= {Condition("number", at): 0.3} if any("#" in kind for kind in kinds) else {}
        if len(kinds) > 1:
            found |= {Condition("kind", at, kind): 1.0 for kind in kinds if kind != "#" or sum("#" in one for one in kinds) > 1}
        if len(numbered := [word for word, own in zip(tokens.words, tokens.numbers, strict=True) if own[0] >= 0]) <= _FEW_TOKENS:
            found |= {Condition("token", at, word): 2.5 for word in numbered}
    return found


def at_fixed_places(boards: Boards, symbols: Numbers, count: int) -> Iterator[tuple[Feature, Condition]]:
    """Where most records have one size: the cells that always hold one word, and the tiles that hold each number once."""
    (shape, records), numbers = Counter(map(tuple, boards.shapes.tolist())).most_common(1)[0], count - len(boards.layout.words)
    if records < max(_FEWEST_OF_A_SIZE, len(boards.shapes) / 2):
        return
    places = boards.row * boards.width + boards.column
    is_alike = holds_at(boards, Condition("places", value=(*shape, *range(math.prod(shape)))))

    def where(anchors: Numbers) -> Condition:
        is_usual = np.bincount(places[anchors[is_alike[anchors]]], minlength=math.prod(shape)) >= 0.9 * records
        return Condition("places", value=(*shape, *np.flatnonzero(is_usual).tolist()))

    if numbers < 4:
        return
    for symbols_of in [(at,) for at in range(len(boards.layout.words))] + ["numbers"] * bool(boards.layout.words):
        feature = Feature(Scope("cell"), Reader("count", symbols_of))  # type: ignore[arg-type]
        slots, values = measured(boards, feature, symbols, count)
        yield feature, where(slots.anchors[values > 0])
    for rows in (rows for rows in range(1, numbers + 1) if not numbers % rows and max(shape) > numbers):
        feature = Feature(Scope("tile", block=(rows, numbers // rows)), Reader("identity", "numbers"), folds.REPEATS)
        slots, repeats = measured(boards, feature, symbols, count)
        held = measured(boards, feature._replace(reader=Reader("count", "numbers"), fold=folds.SUM), symbols, count)[1]
        yield feature, where(slots.anchors[(repeats == 0) & (held == numbers)])
