"""How a question's fields lie over its answer, and what the answer's symbols are. A list is one row."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from enso.errors import DataError
from enso.files.streams import MAX_ANSWER_CELLS
from enso.tasks.factors import Array

Question = Mapping[str, Any]  # each field is a token, a list of tokens, or a list of such lists. A token is text
Grid = Sequence[Sequence[str]]
MOST_SYMBOLS, MOST_CANDIDATES = 256, 2**20
SIDES = ((-1, 0), (0, 1), (1, 0), (0, -1), (-1, 1), (1, 1), (1, -1), (-1, -1))
NO_NUMBER = -(2**40)
ABSENT = ("0", "false", "", "-", ".")  # in a matrix
_LARGEST = 10**9
_DIGITS = re.compile(r"[0-9]+")


def is_number(word: Any) -> bool:
    return isinstance(word, str) and bool(_DIGITS.fullmatch(word)) and len(word) < 10 and str(int(word)) == word


def number_in(word: Any) -> int:
    return int(word) if is_number(word) else NO_NUMBER


@lru_cache(2**14)
def parsed(token: str) -> tuple[str, tuple[int, ...]]:
    """Its kind and its numbers: `12,7` has the kind `#,#`. Any list of numbers has the kind `#`."""
    kind = _DIGITS.sub("#", token.replace("#", "\uff03"))
    return re.sub("#( #)+", "#", kind), tuple(min(int(one[:12]), _LARGEST) for one in _DIGITS.findall(token))


def shape_of(value: Any) -> tuple[int, ...]:
    """A ragged list of lists has one axis."""
    if not isinstance(value, list):
        return ()
    widths = {len(row) if isinstance(row, list) else -1 for row in value}
    return (len(value), *widths) if len(widths) == 1 and widths != {-1} else (len(value),)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Size(NamedTuple):
    """A field's length along an axis, or its value, plus so much."""

    field: str | None
    axis: int  # -1 for the value
    plus: int

    def of(self, question: Question) -> int | None:
        value = "0" if self.field is None else question.get(self.field)
        if self.axis >= 0:
            return shape[self.axis] + self.plus if len(shape := shape_of(value)) > self.axis else None
        return int(str(value)) + self.plus if is_number(value) else None


class Layer(NamedTuple):
    """A field on the answer's cells, edges or corners. An edge or a corner belongs to the cell that follows it.

    A list lies in a ring of outside cells, before its rows or its columns, unless it is spread over them too.
    """

    field: str
    extra: tuple[int | None, int | None]  # its rows and columns beyond the answer's, and None across a list
    is_regions: bool = False
    is_spread: bool = False

    @property
    def is_on_cells(self) -> bool:
        return self.extra == (0, 0) or self.is_spread

    def extra_in(self, question: Question, shape: Sequence[int]) -> tuple[int | None, ...] | None:
        own = shape_of(question.get(self.field))
        if None in self.extra:
            return tuple(None if self.extra[at] is None else own[0] - shape[at] for at in range(2)) if own else None
        return (own[0] - shape[0], own[1] - shape[1]) if len(own) == 2 else None

    def tokens(self, question: Question) -> list[str]:
        """In reading order. A list within a list is one token."""
        if None in self.extra:
            return [" ".join(as_list(item)) for item in question[self.field]]
        return [token for row in question[self.field] for token in row]


class Link(NamedTuple):
    """A field that puts the answer's items into groups. In a grid, the items are its rows or its columns.

    It may list "groups" or each item's "neighbours", be a "matrix" of items by items or of groups by "members", or
    have values that are "shared".
    """

    field: str
    form: str
    axis: int
    first: int | str = 0  # the first item's number, or the field that names the items
    given: str | None = None  # the field with a number for each group. If it is its own, each group ends in one

    def groups(self, question: Question, items: int) -> tuple[list[list[int]], list[int]]:
        """Each one's items, from 0, and its number. Raises `DataError` if the field does not fit."""
        rows, numbers = list(map(as_list, as_list(question.get(self.field)))), None
        is_per_item = self.form not in ("groups", "members")
        if not isinstance(question.get(self.field), list) or (is_per_item and len(rows) != items):
            raise DataError(f"{self.field} should be a list" + f" of {items:,} items" * is_per_item)
        if self.form in ("matrix", "members"):
            if any(len(row) != items for row in rows):
                raise DataError(f"{self.field} is ragged or of the wrong size: each row should have {items:,} items")
            groups = [[at for at, token in enumerate(row) if token not in ABSENT] for row in rows]
        elif self.form == "shared":
            holders = defaultdict(list)
            for at, token in ((at, token) for at, row in enumerate(rows) for token in dict.fromkeys(row)):
                holders[token].append(at)
            groups = list(holders.values())
        else:
            if self.given == self.field:
                rows, numbers = [row[:-1] for row in rows], [number_in("".join(row[-1:])) for row in rows]
            groups = self._numbered(rows, question, items)
        if self.form in ("matrix", "neighbours"):
            groups = [[at, other] for at, row in enumerate(groups) for other in row if other != at]
            numbers = [number_in(rows[at][other]) for at, other in groups] if self.form == "matrix" else None
        if self.given not in (None, self.field):
            numbers = list(map(number_in, as_list(question.get(self.given or ""))))
            if len(numbers) != len(groups):
                raise DataError(f"{self.given} should have a number for each of the {len(groups):,} in {self.field}")
        return groups, [NO_NUMBER] * len(groups) if numbers is None else numbers

    def _numbered(self, rows: Grid, question: Question, items: int) -> list[list[int]]:
        first = self.first
        names = as_list(question.get(first)) if isinstance(first, str) else range(first, first + items)
        places = {str(name): at for at, name in enumerate(names[:items])}
        try:
            return [[places[token] for token in dict.fromkeys(row)] for row in rows]
        except KeyError as error:
            known = f"in {first}" if isinstance(first, str) else f"from {first} to {first + items - 1}"
            raise DataError(f"{self.field} has the item {error.args[0][:30]}, which is not {known}") from None


@dataclass(frozen=True)
class Layout:
    is_flat: bool  # whether an answer is a list
    sizes: tuple[Size, Size]
    layers: tuple[Layer, ...] = ()
    links: tuple[Link, ...] = ()
    values: tuple[str, ...] = ()  # the fields that are single numbers, or have one for each symbol
    words: tuple[str, ...] = ()  # the symbols that are no numbers. The numbers follow them
    lowest: int = 0
    highest: int = -1  # of the numbers, unless the question gives more
    follows: str | Size | None = None  # what in the question gives that: one of `MEASURES`, or a field
    commonest: int = 0  # symbol. Of two rules that say the same, the one about another reads better
    joins: tuple[tuple[bool, ...], ...] = ()  # for each word and side, if words join like pipes

    @property
    def fields(self) -> list[str]:
        sizes = (*self.sizes, *[self.follows] * isinstance(self.follows, Size))
        parts: tuple[Any, ...] = (*sizes, *self.layers, *self.links)
        names = [*(part.field for part in parts), *self.values, *(link.given for link in self.links)]
        return [name for name in dict.fromkeys(names) if name is not None]

    def shape(self, question: Question) -> tuple[int, int]:
        """Of its answer. Raises `DataError` unless the fields fit each other."""
        for field in (field for field in self.fields if field not in question):
            raise DataError(f"the question lacks the field {field!r}")
        shape: Any = tuple(size.of(question) for size in self.sizes)
        for size, length in zip(self.sizes, shape, strict=True):
            if not length or length < 1:
                raise DataError(f"{size.field or 'the question'} gives no size: it is empty, ragged or no number")
        if shape[0] * shape[1] > MAX_ANSWER_CELLS:
            raise DataError(f"an answer of {shape[0] * shape[1]:,} cells is past the limit of {MAX_ANSWER_CELLS:,}")
        for layer in (layer for layer in self.layers if layer.extra_in(question, shape) != layer.extra):
            sides = (str(side + more) for side, more in zip(shape, layer.extra, strict=True) if more is not None)
            name = layer.field or "the question"
            raise DataError(f"{name} is ragged or of the wrong size: it should have {' x '.join(sides)} items")
        return shape

    def symbols(self, question: Question) -> list[str]:
        """Those that its answer may hold."""
        highest = max(self.highest, self.measure(self.follows, question))
        count, cells = len(self.words) + highest + 1 - self.lowest, int(np.prod(self.shape(question)))
        if count > (most := min(MOST_SYMBOLS, MOST_CANDIDATES // cells)):
            raise DataError(f"the answer could hold {count:,} symbols, and at its size the limit is {most}")
        return [*self.words, *map(str, range(self.lowest, max(highest, self.lowest - bool(self.words)) + 1))]

    def check(self, question: Question) -> list[str]:
        """As `symbols`, once every field is found to fit."""
        symbols, shape = self.symbols(question), self.shape(question)
        for link in self.links:
            link.groups(question, shape[link.axis])
        for field in self.values:
            if not all(map(is_number, as_list(question[field]))) or shape_of(question[field]) not in (
                (),
                (len(symbols),),
            ):
                raise DataError(
                    f"{field or 'the question'} should be a whole number from 0, "
                    f"or one for each of {len(symbols)} symbols"
                )
        return symbols

    def measure(self, what: str | Size | None, question: Question) -> int:
        return (
            -1 if what is None else MEASURES[what](self, question) if isinstance(what, str) else what.of(question) or 0
        )

    def places(self, answer: Grid) -> Array:  # -> [H, W]
        """Each cell's symbol, from 0, and -1 for one that no example has."""
        known, first = {word: at for at, word in enumerate(self.words)}, len(self.words) - self.lowest
        for word in {word for row in answer for word in row} - set(known):
            known[word] = first + int(word) if self.lowest <= number_in(word) < self.lowest + MOST_SYMBOLS else -1
        return np.array([[known[word] for word in row] for row in answer], np.int32)


def _largest_region(layout: Layout, question: Question) -> int:
    return max((max(Counter(one.tokens(question)).values()) for one in layout.layers if one.is_regions), default=0)


def _largest_clue(layout: Layout, question: Question) -> int:
    tokens = {token for layer in layout.layers if not layer.is_regions for token in layer.tokens(question)}
    return max((number for token in tokens for number in parsed(token)[1]), default=0)


MEASURES: dict[str, Callable[[Layout, Question], int]] = {
    "the longer side": lambda layout, question: max(layout.shape(question)) - (not layout.lowest),
    "the size of the largest region": _largest_region,
    "the number of cells": lambda layout, question: int(np.prod(layout.shape(question))) - (not layout.lowest),
    "the largest number of the question": _largest_clue,
}
