"""The words for each piece of a lifted rule."""

from collections.abc import Iterable, Sequence

import numpy as np

from enso.methods.relations.lifted.layout import Layout
from enso.methods.relations.lifted.readers import Reader, Symbols
from enso.methods.relations.lifted.rules import FIRST, GIVEN, OWN, SECOND, SHARE, SIZE, VALUES, Condition, Rule
from enso.methods.relations.lifted.scopes import NO_SIDE, Scope

_CLASSES = {
    "all": "any symbol",
    "numbers": "a number",
    "even": "an even number",
    "odd": "an odd number",
    "each": "each symbol",
}
_SIDES = ("above", "right", "below", "left", "up and right", "down and right", "down and left", "up and left")
# For each shape, its name in any way that it may lie, and then in each way.
_SHAPES = {
    "pair": ("pair of neighbours", "pair of neighbours in a row", "pair of neighbours in a column"),
    "edge": ("pair of neighbours, or a cell and the outside",),
    "diagonal pair": ("pair that touches at a corner", "falling diagonal pair", "rising diagonal pair"),
    "three": ("run of three", "run of three in a row", "run of three in a column"),
    "diagonal three": ("diagonal run of three", "falling run of three", "rising run of three"),
    "block": ("2 x 2 block",),
    "line": ("row and column", "row", "column"),
    "box": ("box", "wide box", "tall box"),
    "grid": ("grid",),
}
_AROUND = {
    "cell": "it",
    "corner": "the cells around its upper left corner",
    "four": "its four neighbours",
    "eight": "its eight neighbours",
    "nine": "its 3 x 3 block",
    "cross": "the rest of its row and column",
    "cross and cell": "its row and column",
    "star": "the rest of its row, column and diagonals",
}
_RIMS = ("first row", "last column", "last row", "first column")
_MOST_PLACES = 12


def in_ticks(word: str) -> str:
    return f"`{word}`" if word.isprintable() and word.strip() else ascii(word)


def joined_by(last: str, words: Iterable[str]) -> str:
    *others, final = list(words) or ["nothing"]
    return f"{', '.join(others)} {last} {final}" if others else final


class Phrases:
    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self.layout, self.names, self.cell = layout, names, "item" if layout.is_flat else "cell"

    def all_symbols(self) -> list[str]:
        return [*self.layout.words, *map(str, range(self.layout.lowest, self.layout.highest + 1))]

    def field(self, layer: int) -> str:
        return self.layout.layers[layer].field or "the question"

    def _of_regions(self, layer: int) -> str:
        return f" of {self.field(layer)}" * (sum(one.is_regions for one in self.layout.layers) > 1)

    def link(self, scope: Scope) -> str:
        return self.layout.links[scope.layer].field or "the question"

    def symbols(self, symbols: Symbols) -> str:
        if isinstance(symbols, str):
            return _CLASSES[symbols]
        words = self.all_symbols()
        others = [word for at, word in enumerate(words) if at not in symbols]
        if len(others) < len(symbols) - 1 and others and not self.layout.follows:
            return f"anything but {joined_by('or', map(in_ticks, others))}"
        return joined_by("or", (in_ticks(words[at]) if at < len(words) else "a larger number" for at in symbols))

    def values(self, reader: Reader) -> str:
        """What a reader reads, as a plural."""
        symbols, field = self.symbols(reader.symbols), self.field(reader.layer) if reader.layer >= 0 else ""
        if reader.kind == "weights":
            weights = np.reshape(reader.weights, (NO_SIDE + 1, -1)).T
            shown = [
                f"{in_ticks(word)} {weight}" + f" if {_SIDES[(side - 2) % 4 + 4 * (side >= 4)]}" * (side < NO_SIDE)
                for word, own in zip(
                    [*self.all_symbols(), *map(str, range(self.layout.highest + 1, self.layout.highest + 17))],
                    weights,
                    strict=False,
                )
                for side, weight in (
                    [(NO_SIDE, own.max())] if len(set(own[own > 0])) == 1 and (own > 0).sum() > 3 else enumerate(own)
                )
                if weight
            ]
            return f"the weights ({', '.join(shown)})"
        if reader.kind == "joins":
            return "joins" + f" of {symbols}" * (reader.symbols != "all")
        own = symbols if reader.kind == "count" else "the numbers" if reader.symbols == "numbers" else "the symbols"
        own += f" {symbols.replace('anything but', 'other than')}" * (
            reader.kind == "identity" and isinstance(reader.symbols, tuple)
        )
        at = f" at {own}" * (reader.symbols != "all")
        return {
            "place": f"the places of {own}",
            "plus": f"{own} plus their places",
            "minus": f"{own} less their places",
            "step": f"the distances between {own} side by side",
            "number": f"{field}{at}" if reader.kind == "count" else f"{field} times {own}",
            "label": f"the tokens of {field}{at}",
            "entry": f"the entries of {field} for the symbols chosen",
        }.get(reader.by, own)

    def _places(self, height: int, width: int, *places: int) -> list[str]:
        if self.layout.is_flat:
            return [self.names[at] if at < len(self.names) else f"item {at + 1}" for at in places]
        return [f"r{at // width + 1}c{at % width + 1}" for at in places]

    def condition(self, condition: Condition) -> str:
        kind, layer, value = condition
        if kind == "places" and value[0] < 0:
            return "whose row and column add up to an " + ("odd" if value[2] else "even") + " number"
        if kind == "places":
            shown = self._places(*value)
            return (
                f"at {joined_by('or', shown)}" if len(shown) <= _MOST_PLACES else f"at one of {len(shown)} fixed places"
            )
        if layer < 0:
            return ("on the rim" if value is None else f"in the {_RIMS[value]}") * (kind == "rim")
        shown_value = in_ticks(str(value).replace("#", "N" if kind == "kind" else "#").replace("\uff03", "#"))
        has = {"number": "has a number", "letter": f"has {shown_value} in it", "symbol": "gives a symbol"}
        return f"where {self.field(layer)} {has.get(kind, f'is {shown_value}')}"

    def anchors(self, rule: Rule) -> str:
        condition, holder = rule.condition, f" that holds {self.symbols(rule.holder)}" * (rule.holder != "all")
        layer = self.layout.layers[condition.layer] if condition.layer >= 0 else None
        is_a_clue = layer and condition.kind == "number" and (rule.target == FIRST or not layer.is_on_cells)
        if is_a_clue and rule.feature.scope.shape != "cell":
            return f"each number of {self.field(condition.layer)}{holder}"
        if condition.kind == "places" and self.layout.is_flat and len(condition.value) == 3 and not holder:
            return self._places(*condition.value)[0]
        return f"each {self.cell}{holder} {self.condition(condition)}".strip()

    def _of_a_link(self, scope: Scope, is_anchored: bool) -> str:
        link = self.layout.links[scope.layer]
        items = self.cell if self.layout.is_flat else ("row", "column")[link.axis]
        within = "" if self.layout.is_flat else f", within one {('column', 'row')[link.axis]}"
        if scope.shape.startswith("linked"):
            way = ("that it leads to", "that lead to it", "next to it")[scope.way]
            return "it and " * (scope.shape != "linked") + f"the {items}s {way} by {self.link(scope)}{within}"
        group = (
            f"group of {items}s with the same"
            if link.form == "shared"
            else "pair in"
            if scope.shape == "link"
            else "group in"
        )
        return f"{'its' if is_anchored else 'each'} {group} {self.link(scope)}{within}"

    def scope(self, rule: Rule, is_anchored: bool) -> str:
        scope, condition, each = rule.feature.scope, rule.condition, "its" if is_anchored else "each"
        shape, way, layer = scope.shape, scope.way, scope.layer
        if shape.startswith(("link", "group")):
            return self._of_a_link(scope, is_anchored)
        if shape == "tile" and self.layout.is_flat:
            first = condition.value[2]
            return "the pair of " + " and ".join(self._places(1, 1, *(first + right for _, right in scope.steps)))
        if shape == "tile":
            height, width = np.add(scope.steps[-1], 1)
            return f"each {height} x {width} block that starts {self.condition(condition)}"
        if shape in ("region", "border"):
            return "the border of " * (shape == "border") + f"{each} region{self._of_regions(layer)}"
        if shape in ("ray", "slant"):
            text = f"the cells {_SIDES[way + 4 * (shape == 'slant')]} of it".replace("e of", "e").replace("w of", "w")
            text = text if way >= 0 else f"each of its four {'arms' if shape == 'ray' else 'diagonal arms'}"
            extra = self.layout.layers[condition.layer].extra if condition.layer >= 0 else ()
            if None in extra and shape == "ray" and way in (-1, (2, 1)[extra.index(None)]):
                text = "its " + ("column", "row")[extra.index(None)]
        elif shape == "pair" and is_anchored:
            before = (
                "before it" if self.layout.is_flat else ("on its left", "above it", "on its left, or above it,")[way]
            )
            text = f"the pair of it and the {self.cell} {before}"
        elif shape == "line" and self.layout.is_flat:
            text = "the answer"
        elif shape in _AROUND:
            text = _AROUND[shape]
        else:
            name = _SHAPES[shape][0 if self.layout.is_flat else (way + 1) % len(_SHAPES[shape])]
            text = f"{'the' if shape == 'grid' else each} {name}"
        if scope.ends:
            text = f"the {'first' if scope.ends > 0 else 'last'} {abs(scope.ends)} of {text}"
        if scope.open_kinds:
            kinds = joined_by("or", (in_ticks(kind.replace("#", "N")) for kind in scope.open_kinds))
            text += f", as far as {self.field(layer)} is {kinds},"
        return (
            text
            if scope.within is None
            else f"{text} {'within a region' if scope.within else 'across a border'}{self._of_regions(layer)}"
        )

    def target(self, rule: Rule) -> str:
        """Nothing, for zero."""
        scope = rule.feature.scope
        if rule.target >= VALUES:
            return self.layout.values[rule.target - VALUES]
        if rule.target == GIVEN:
            return f"its number in {self.layout.links[scope.layer].given or self.link(scope)}"
        if rule.target in (FIRST, SECOND):
            is_named = rule.condition.kind == "number" and rule.target == FIRST
            return "that number" if is_named else f"its {'first' if rule.target == FIRST else 'second'} number"
        own = "that symbol's number" if rule.feature.reader.symbols == "each" else "its own number"
        return {OWN: own, SIZE: f"its number of {self.cell}s", SHARE: "an even share"}.get(rule.target, "")
