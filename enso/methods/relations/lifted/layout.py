"""How a question's fields lie over its answer's grid, and what the answer's symbols are. Names mean nothing here."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from enso.errors import DataError
from enso.tasks.problem import Array

Question = Mapping[str, Any]  # each field is text, a list of it, or a list of such lists
Grid = Sequence[Sequence[str]]
MOST_CELLS, MOST_SYMBOLS = 40_000, 256
SIDES = ((-1, 0), (0, 1), (1, 0), (0, -1))
_NEARLY_ALL, _LARGEST = 0.9, 10**9
_DIGITS = re.compile(r"[0-9]+")


class Size(NamedTuple):
    """A side of the answer is a field's length along an axis, or its value, plus so much."""

    field: str | None
    axis: int  # -1 for the value
    plus: int

    def of(self, question: Question) -> int | None:
        value = 0 if self.field is None else question.get(self.field)
        if self.axis >= 0:
            value = shape[self.axis] if len(shape := shape_of(value)) > self.axis else None
        return int(value) + self.plus if is_number(str(value)) else None


class Layer(NamedTuple):
    """A field on the answer's cells, edges or corners. An edge or a corner belongs to the cell that follows it.

    A list lies in the ring of outside cells, before its rows or its columns.
    """

    field: str
    extra: tuple[int | None, int | None]  # its rows and columns beyond the answer's, and None across a list
    is_regions: bool = False


def is_number(word: str) -> bool:
    return bool(_DIGITS.fullmatch(word)) and len(word) < 10 and str(int(word)) == word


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


def _extra(value: Any, shape: tuple[int, int], like: Layer) -> tuple[int | None, ...] | None:
    own = shape_of(value)
    if None in like.extra:
        axis = like.extra.index(None)
        return tuple(None if at == axis else own[0] - shape[at] for at in range(2)) if own else None
    return tuple(np.subtract(own, shape).tolist()) if len(own) == 2 else None


@dataclass(frozen=True)
class Layout:
    sizes: tuple[Size, Size]
    layers: tuple[Layer, ...]
    values: tuple[str, ...]  # the fields that are single numbers
    words: tuple[str, ...]  # the symbols that are no numbers. The numbers follow them
    lowest: int
    highest: int | str  # of the numbers; or what it follows, in `_HIGHEST`
    joins: tuple[tuple[bool, ...], ...] = ()  # for each word and side, if words join like pipes

    def shape(self, question: Question) -> tuple[int, int]:
        """Of its answer. Raises `DataError` unless the fields fit each other."""
        for field in (*(layer.field for layer in self.layers), *self.values, *(size.field for size in self.sizes)):
            if field is not None and field not in question:
                raise DataError(f"the question lacks the field {field!r}")
        shape: Any = tuple(size.of(question) for size in self.sizes)
        for size, length in zip(self.sizes, shape, strict=True):
            if not length or length < 1:
                raise DataError(f"{size.field or 'the question'} gives no size: it is empty, ragged or no number")
        if shape[0] * shape[1] > MOST_CELLS:
            raise DataError(f"an answer of {shape[0]:,} x {shape[1]:,} is past the limit of {MOST_CELLS:,} cells")
        for layer in self.layers:
            if _extra(question[layer.field], shape, layer) != layer.extra:
                wanted = " x ".join(str(side + more) for side, more in zip(shape, layer.extra, strict=True) if more is not None)
                raise DataError(f"{layer.field or 'the question'} is ragged or of the wrong size: it should have {wanted} items")
        return shape

    def symbols(self, question: Question) -> list[str]:
        """Those that its answer may hold."""
        highest = self.highest if isinstance(self.highest, int) else _HIGHEST[self.highest](self, question)
        if (count := len(self.words) + highest + 1 - self.lowest) > MOST_SYMBOLS:
            raise DataError(f"the answer could hold {count:,} symbols, and the limit is {MOST_SYMBOLS}")
        return [*self.words, *map(str, range(self.lowest, max(highest, self.lowest - bool(self.words)) + 1))]

    def places(self, answer: Grid) -> Array:  # -> [H, W]
        """Each cell's symbol, from 0, and -1 for one that no example has."""
        known, first = {word: at for at, word in enumerate(self.words)}, len(self.words) - self.lowest
        for word in {word for row in answer for word in row} - set(known):
            known[word] = first + int(word) if is_number(word) and self.lowest <= int(word) < MOST_SYMBOLS else -1
        return np.array([[known[word] for word in row] for row in answer], np.int32)


def tokens_of(layer: Layer, question: Question) -> list[str]:
    """In reading order. A list within a list is one token."""
    value = question[layer.field]
    if None in layer.extra:
        return [" ".join(item) if isinstance(item, list) else item for item in value]
    return [token for row in value for token in row]


def _largest_region(layout: Layout, question: Question) -> int:
    return max((max(Counter(tokens_of(one, question)).values()) for one in layout.layers if one.is_regions), default=0)


def _largest_clue(layout: Layout, question: Question) -> int:
    tokens = {token for layer in layout.layers if not layer.is_regions for token in tokens_of(layer, question)}
    return max((number for token in tokens for number in parsed(token)[1]), default=0)


_HIGHEST: dict[str, Callable[[Layout, Question], int]] = {
    "the longer side": lambda layout, question: max(layout.shape(question)),
    "the size of the largest region": _largest_region,
    "the largest number of the question": _largest_clue,
    "the number of cells": lambda layout, question: int(np.prod(layout.shape(question))),
}


def _size(questions: Sequence[Question], lengths: Sequence[int], axis: int) -> Size:
    """The way that fits most records. Of equals, a grid's own axis comes first, and a constant last."""
    tried = [Size(field, along, 0) for along in (axis, 1 - axis, -1) for field in questions[0]] + [Size(None, -1, 0)]
    tried.sort(key=lambda size: len(shape_of(questions[0].get(size.field or ""))) != 2 or size.axis != axis)
    found = []
    for size in tried:
        gaps = Counter(length - own for one, length in zip(questions, lengths, strict=True) if (own := size.of(one)) is not None)
        found += [(count, -abs(plus) * (size.field is not None) - 9 * (size.field is None), size._replace(plus=plus)) for plus, count in gaps.most_common(1)]
    count, _, best = max(found, key=lambda one: (one[0] >= _NEARLY_ALL * len(lengths) and one[0] // 2, *one[:2]))
    if count < _NEARLY_ALL * len(lengths):
        raise DataError(f"no field of the questions gives the answers' number of {('rows', 'columns')[axis]}")
    return best


def _are_regions(grids: Sequence[Grid]) -> bool:
    """Whether equal tokens lie together, and none is a background."""
    arrays = [np.array(grid) for grid in grids[:32]]
    together = np.mean([np.r_[(one[1:] == one[:-1]).ravel(), (one[:, 1:] == one[:, :-1]).ravel(), 0].mean() for one in arrays])
    shares = [np.unique(one, return_counts=True)[1] / one.size for one in arrays]
    return bool(np.mean([one.max() for one in shares]) < 0.45 and together > 2 * np.mean([one @ one for one in shares]))


def _layers(field: str, questions: Sequence[Question], shapes: Sequence[tuple[int, int]]) -> Iterator[Layer]:
    """A list that fits both the rows and the columns is tried on both."""
    for like in (Layer(field, (0, 0)), Layer(field, (None, 0)), Layer(field, (0, None))):
        extras = [_extra(one.get(field), shape, like) for one, shape in zip(questions, shapes, strict=True)]
        extra, count = Counter(extras).most_common(1)[0]
        if extra and count >= _NEARLY_ALL * len(shapes) and all(more is None or abs(more) <= 1 for more in extra):
            grids = [one[field] for one, own in zip(questions, extras, strict=True) if own == extra]
            yield Layer(field, extra, extra == (0, 0) and _are_regions(grids))  # type: ignore[arg-type]
            if None not in extra:
                return


def _joins(grids: Sequence[Array], count: int) -> tuple[tuple[bool, ...], ...]:
    """A symbol joins on a side if it never faces the outside there, and then meets only symbols that join back."""
    from scipy.sparse.csgraph import connected_components

    joins = np.zeros((count + 1, 4), bool)
    for before, after, turned in ((1, 3, grids), (2, 0, [grid.T for grid in grids])):
        met = np.zeros((2, count + 1, 2, count + 1))
        for padded in (np.pad(grid, ((0, 0), (1, 1)), constant_values=count) for grid in turned):
            is_met = np.zeros((count + 1, count + 1), bool)
            is_met[padded[:, :-1], padded[:, 1:]] = True
            met[0, :, 1] += is_met
        usual = np.minimum.outer(met[0, :, 1].max(1), met[0, :, 1].max(0))
        met[0, :, 1] *= met[0, :, 1] > 0.15 * usual
        blocks = connected_components(met.reshape(2 * count + 2, -1), directed=False)[1].reshape(2, -1)
        is_paired = np.isin(blocks, np.intersect1d(*blocks))
        joins[:, [before, after]] = (is_paired & ~np.isin(blocks, blocks[:, count])).T
    return tuple(map(tuple, joins[:count].tolist())) if joins.any(0).all() else ()


def fit_layout(questions: Sequence[Question], answers: Sequence[Grid]) -> Layout:
    shapes = [(len(answer), len(answer[0])) for answer in answers]
    rows, columns = (_size(questions, lengths, axis) for axis, lengths in enumerate(zip(*shapes, strict=True)))
    fields = [field for field, count in Counter(field for one in questions for field in one).items() if count >= _NEARLY_ALL * len(questions)]
    layers = tuple(layer for field in fields for layer in _layers(field, questions, shapes))
    values = tuple(field for field in fields if np.mean([is_number(str(one.get(field))) for one in questions]) >= _NEARLY_ALL)
    held = [{word for row in answer for word in row} for answer in answers]
    holders = Counter(word for own in held for word in own)
    words = sorted((word for word, count in holders.items() if not is_number(word) and count > len(held) // 32), key=lambda word: (-holders[word], word))
    numbers = [[int(word) for word in own if is_number(word)] for own in held]
    if sum(map(bool, numbers)) < len(held) / 2:
        words += sorted(word for word, count in holders.items() if is_number(word) and count > len(held) // 32)
        layout = Layout((rows, columns), layers, values, tuple(words), 0, -1)
        grids = [grid for grid in map(layout.places, answers[:64]) if (grid >= 0).all() and grid.max() < len(words)]
        return Layout((rows, columns), layers, values, tuple(words), 0, -1, _joins(grids, len(words)))
    least, most = (np.array([side(own) for own in numbers if own]) for side in (min, max))
    lowest, constant = int(np.quantile(least, 0.05, method="lower")), int(np.quantile(most, 0.97, method="higher"))
    layout = Layout((rows, columns), layers, values, tuple(words), lowest, constant)
    asked, scores = [one for one, own in zip(questions, numbers, strict=True) if own], dict[Any, float]()
    scores[constant] = (most <= constant).mean() + (most == constant).mean() / 20 - 0.02
    for name, measure in _HIGHEST.items():  # it should hold the most, and be reached by many
        limits = np.array([_or_zero(measure, layout, one) for one in asked])
        scores[name] = (most <= limits).mean() + (most == limits).mean() / 20 - ((most == limits).mean() < 0.5)
    return replace(layout, highest=max(scores, key=scores.__getitem__))


def _or_zero(measure: Callable[[Layout, Question], int], layout: Layout, question: Question) -> int:
    try:
        layout.shape(question)
    except DataError:
        return 0
    return measure(layout, question)
