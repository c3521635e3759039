"""The features that the pieces make up for one layout, each with the cost of describing it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.layout import Layout
from enso.methods.relations.lifted.readers import Reader, Symbols
from enso.methods.relations.lifted.rules import Condition, Feature, Objective
from enso.methods.relations.lifted.scopes import GROUPS, WALKS, Scope, slots_of

_MOST_KINDS, _FEW_TOKENS, _FEW_SYMBOLS, _MOST_PATTERNS = 12, 6, 8, 5000
_PAIRS, _AROUND = ("pair", "diagonal pair", "link"), ("four", "eight", "nine", "linked", "linked and cell")
_RAYS, _SETS = ("ray", "slant", "cross"), ("line", "box", "region", "group")
_SHAPE_COSTS: dict[str, float] = dict.fromkeys(
    ("pair", "edge", "line", "region", "four", "group", "link", "linked", "linked and cell"), 1
)
_SHAPE_COSTS |= {"cell": 0, "grid": 4, "three": 3, "diagonal three": 3.5, "slant": 3}
Choice = tuple[Reader, int, float]  # with a fold and a cost


def classes_of(layout: Layout, count: int) -> dict[Symbols, float]:
    """Sets of symbols that a rule may count, or be about."""
    words, found = len(layout.words), dict[Symbols, float]()
    if layout.joins:
        joins = np.array(layout.joins)
        degrees, is_straight = joins.sum(1), (joins[:, :2] == joins[:, 2:]).all(1)
        kinds = [degrees > 0, (degrees == 2) & is_straight, (degrees == 2) & ~is_straight, *(degrees == np.c_[:5])]
        found |= {tuple(np.flatnonzero(flags).tolist()): 0 for flags in kinds if 0 < flags.sum() < count}
    singles = range(count if count <= 4 and layout.follows is None else min(words, _FEW_SYMBOLS))
    found = {(at,): 2.0 * bool(layout.joins) + 0.1 * (at == layout.commonest) for at in singles} | found
    if count > words:
        return found | dict.fromkeys(("even", "odd")[: 2 * (count > 2)], 1) | ({"numbers": 0} if words else {})
    others = (tuple(at for at in range(count) if at != other) for other in singles if not layout.joins and count > 1)
    return dict.fromkeys(others, 0.5) | found


def _linked_scopes(boards: Boards) -> Iterator[tuple[Scope, float]]:
    for at, link in enumerate(boards.layout.links):
        slots = slots_of(boards, group := Scope("group", layer=at))
        if link.form == "shared" or (np.diff(slots.starts) != 2).mean() > 0.1:
            yield group, 0
            continue
        yield Scope("link", layer=at), 0
        is_sorted = (slots.cells[slots.starts[:-1]] <= slots.cells[slots.starts[1:] - 1]).all()
        for shape, way in product(("linked", "linked and cell"), range(-1, 0 if is_sorted else 2)):
            yield Scope(shape, way, at), way >= 0


def _scopes(boards: Boards) -> Iterator[tuple[Scope, float]]:
    def ways(scope: Scope, cost: float) -> Iterator[tuple[Scope, float]]:
        count = GROUPS.get(scope.shape) or len(WALKS[scope.shape][0])
        yield scope, cost
        yield from (
            (scope._replace(way=way), cost + 1.2) for way in range(count * (count > 1 and scope.shape != "edge"))
        )

    yield from _linked_scopes(boards)
    if boards.layout.is_flat:
        yield from ((Scope(shape, -(shape == "cell")), shape == "pair") for shape in ("cell", "pair", "three", "line"))
        return
    for shape in (*WALKS, "line", "box", "grid"):
        yield from ways(Scope(shape), 0) if shape not in ("star", "cross and cell") else ()
    if any(None in layer.extra and not layer.is_spread for layer in boards.layout.layers):
        yield from ((Scope("ray", ends=ends), 2) for ends in (1, 2, 3, -1, -2, -3))
    for at, (layer, tokens) in enumerate(zip(boards.layout.layers, boards.layers, strict=True)):
        if layer.is_regions:
            yield from ((Scope(shape, layer=at), 0) for shape in ("region", "border"))
            for shape, within in product(("pair", "diagonal pair", "three", "four", "eight"), (True, False)):
                yield from ways(Scope(shape, layer=at, within=within), 1) if within or shape != "three" else ()
        elif layer.extra == (0, 0) and len(kinds := Counter(tokens.kinds[tokens.at[boards.is_inside]].tolist())) > 1:
            usual = kinds.most_common(1)[0][0]
            for open_kinds in dict.fromkeys([(usual,), (usual, *{"#"} & {*kinds} - {usual})]):
                for shape in ("line", "ray", "cross", "cross and cell") if len(open_kinds) < len(kinds) else ():
                    yield from ways(Scope(shape, layer=at, open_kinds=open_kinds), len(open_kinds))


def _weighings(boards: Boards) -> Iterator[tuple[str, int]]:
    """What a count may be multiplied by, and from which layer."""
    for at, (layer, tokens) in enumerate(zip(boards.layout.layers, boards.layers, strict=True)):
        lengths = (tokens.numbers >= 0).sum(1)[tokens.spread[boards.is_inside]]
        if (lengths == boards.counts[boards.is_inside]).mean() > 0.9:
            yield "entry", at
        elif (lengths == 1).mean() > 0.9 and not layer.is_regions:
            yield "number", at


def _counting(scope: Scope, boards: Boards, count: int, weighings: Sequence[tuple[str, int]]) -> Iterator[Choice]:
    shape, classes, layout = scope.shape, classes_of(boards.layout, count), boards.layout
    has_lists = any(None in layer.extra for layer in layout.layers)
    is_each = shape in (*_SETS, "grid") and 2 < count <= folds.PATTERN_BASE and not layout.joins
    for symbols, cost in (classes | ({"each": -0.2} if is_each else {})).items():
        yield (reader := Reader("count", symbols)), folds.SUM, cost
        if scope.ends:
            continue
        if (shape == "line" or (scope == Scope("ray") and has_lists)) and symbols not in ("even", "odd"):
            yield from ((reader, fold, cost + 1) for fold in (folds.LONGEST_RUN, folds.GAP))
        if shape in ("ray", "cross") and not scope.open_kinds:
            yield reader, folds.SIGHT, cost + 1
        if (count <= 4 or symbols == "each") and symbols not in ("even", "odd"):
            for by, layer in weighings if shape in ("ray", "grid", *_SETS, *_AROUND) else ():
                yield reader._replace(by=by, layer=layer), folds.SUM, cost + 1
            for _, layer in weighings if shape == "line" and count == 2 else ():
                yield reader._replace(by="label", layer=layer), folds.REPEATS, cost + 2
            yield from [(reader._replace(by="place"), folds.SUM, cost + 2)] * (shape == "ray")


def _reckoning(scope: Scope, layout: Layout) -> Iterator[Choice]:
    """With the answer's numbers."""
    shape, reader = scope.shape, Reader("number", "numbers")
    suited = {
        folds.SUM: (0.5, [shape]),
        folds.PRODUCT: (2, (*_PAIRS, "region", "group", "corner")),
        folds.QUOTIENT: (2, (*_PAIRS, "region")),
        folds.SPAN: (1.5, (*_PAIRS, "region", "group", "line", "corner", "linked")),
        folds.DIFFERENCE: (1, ("pair", "link")),
        folds.LARGEST: (1, ("region", "group", "line", "four", "corner", "ray")),
    }
    yield from ((reader, fold, cost) for fold, (cost, shapes) in suited.items() if shape in shapes)
    if shape == "line" and layout.is_flat and not layout.words:
        yield from ((reader._replace(by=by), folds.REPEATS, 1.5) for by in ("plus", "minus", "step"))


def _on(scope: Scope, boards: Boards, count: int, weighings: Sequence[tuple[str, int]]) -> Iterator[Choice]:
    """The readers and folds that suit a scope."""
    layout, shape, classes = boards.layout, scope.shape, classes_of(boards.layout, count)
    has_numbers = count > len(layout.words)
    if layout.joins and shape in ("cell", "edge", "block", "four", "border", "ray", "cross"):
        yield from [(Reader("joins"), folds.SUM, 0.0)] * (shape != "cross")
        yield from [(Reader("joins"), folds.PATTERN, -1.0)] * (shape == "block")
        yield from [(Reader("joins"), folds.SIGHT, 0.0)] * (shape in _RAYS)
        yield from ((Reader("joins", one), folds.SUM, 2.0) for one in classes if len(one) > 1 and shape == "four")
    if shape in ("border", "edge"):
        return
    yield from _counting(scope, boards, count, weighings)
    yield from _reckoning(scope, layout) if has_numbers and count > 2 else ()
    if (
        count > 1 + (not layout.is_flat)
        and not layout.joins
        and shape in (*_PAIRS, *_SETS, "block", "four", "eight", "linked", "grid")
    ):
        for symbols in ["numbers"] if has_numbers else ["all", *(one for one in classes if len(one) > 1)]:
            yield Reader("identity", symbols), folds.REPEATS, -0.2
    size = (
        2
        if shape == "link"
        else len(WALKS[shape][0][0])
        if shape in ("cell", *_PAIRS, "three", "diagonal three", "block")
        else 0
    )
    are_labels = size == 2 and len(layout.words) > 2 and count <= _MOST_KINDS  # numbers among several words
    is_few = (layout.follows is None or are_labels) and count <= folds.PATTERN_BASE and count**size <= _MOST_PATTERNS
    if size and is_few and (size == 1 or not has_numbers or count <= 4 or are_labels):
        yield Reader("identity"), folds.PATTERN, size - 0.5


def _of_parts(boards: Boards, conditions: Sequence[Condition], count: int) -> Iterator[tuple[Feature, float]]:
    layout = boards.layout
    if layout.joins:
        linking = [Reader("joins", one) for one in ("all", tuple(np.flatnonzero(np.any(layout.joins, 1)).tolist()))]
    else:
        linking = [Reader("count", symbols) for symbols in classes_of(layout, count) if symbols not in ("even", "odd")]
        linking += [Reader("identity", "numbers")] * (count > len(layout.words))
        linking += [
            Reader("identity", one.symbols) for one in linking if len(one.symbols) > 1 and one.symbols != "numbers"
        ]
    clues = [one for one in conditions if one.kind in ("number", "kind") and layout.layers[one.layer].extra == (0, 0)]
    measures = {None: 0, Condition(): 1, Condition("rim"): 2} | dict.fromkeys(clues, 2)
    measures |= {one._replace(kind="total"): 3 for one in clues if one.kind == "number"}
    for reader, (measure, cost) in product(linking, measures.items()):
        yield Feature(Scope("part"), reader, measure=measure), 2.0 + cost


def features_of(boards: Boards, conditions: Sequence[Condition], count: int) -> dict[Feature, float]:
    layout, weighings, found = boards.layout, list(_weighings(boards)), dict[Feature, float]()
    for scope, cost in _scopes(boards):
        for reader, fold, more in _on(scope, boards, count, weighings):
            found[Feature(scope, reader, fold)] = cost + more + _SHAPE_COSTS.get(scope.shape, 2)
    for at, (layer, tokens) in enumerate(zip(layout.layers, boards.layers, strict=True)):
        if None in layer.extra and not layer.is_spread and (tokens.numbers[:, 1] >= 0).any():
            readers = (Reader("count", symbols) for symbols in classes_of(layout, count))
            found |= {Feature(Scope("ray"), reader, folds.RUNS, runs=at): 2.0 for reader in readers}
        if layer.is_on_cells and not layer.is_regions:
            found[Feature(Scope("cell"), Reader("count", "all", "named", at))] = -0.3 if layout.words else 1.0
    for by, at in (one for one in weighings if one[0] == "entry"):
        for shape in ("cell", "line" if layout.is_flat else "grid"):
            found[Feature(Scope(shape, 0), Reader("count", "all", by, at))] = 1.0
    return found if layout.is_flat else found | dict(_of_parts(boards, conditions, count))


def objectives_of(boards: Boards, count: int) -> list[Objective]:
    """The simplest first."""
    layout, weighings, cell = boards.layout, list(_weighings(boards)), Scope("cell")
    readers = [Reader("count", symbols) for symbols in classes_of(layout, count) if symbols not in ("even", "odd")]
    readers += [Reader("number", "numbers")] * (count > max(2, len(layout.words)))
    readers += [one._replace(by=by, layer=at) for by, at in weighings if by == "number" for one in readers]
    readers += [Reader("count", "all", by, at) for by, at in weighings if by == "entry"]
    features = [Feature(cell, reader) for reader in readers]
    features += [Feature(Scope("grid"), Reader("identity"), folds.LARGEST)] * (count > 2 and not layout.words)
    links = (scope for scope, _ in _linked_scopes(boards) if scope.shape == "link")
    features += [Feature(scope, Reader("identity"), folds.REPEATS) for scope in links]
    return [Objective(feature, sign) for feature in features for sign in (1, -1)]


def conditions_of(boards: Boards) -> dict[Condition, float]:
    layout, found = boards.layout, {Condition(): 0.0}
    if not layout.is_flat:
        found |= {Condition("anywhere"): 0.2, Condition("rim"): 2.5}
        found |= {Condition("rim", value=side): 3.0 for side in range(4)}
        found |= {Condition("places", value=(-2, -2, *places)): 3.0 for places in ((0, 3), (1, 2))}
    for at, (layer, tokens) in enumerate(zip(layout.layers, boards.layers, strict=True)):
        if layer.is_regions:
            continue
        kinds = [kind for kind, _ in Counter(tokens.kinds[tokens.at[tokens.at > 0]].tolist()).most_common(_MOST_KINDS)]
        numbered = [word for word, own in zip(tokens.words, tokens.numbers, strict=True) if own[0] >= 0]
        found |= {Condition("number", at): 0.3} if numbered else {}
        found |= {Condition("token", at, word): 2.5 for word in numbered if 1 < len(numbered) <= _FEW_TOKENS}
        if len(kinds) > 1:
            found |= {
                Condition("kind", at, one): 1.0 for one in kinds if one != "#" or sum("#" in k for k in kinds) > 1
            }
            letters = Counter(letter for kind in kinds if len(kind) <= 3 for letter in dict.fromkeys(kind))
            found |= {Condition("letter", at, one): 1.2 for one, times in letters.items() if times > 1 and one != "#"}
        if len({*layout.words} & {*kinds[1:]}) > 1:
            found[Condition("symbol", at, kinds[0])] = 0.6
    return found
