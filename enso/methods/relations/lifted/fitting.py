"""Finds the layout of some records, by their shapes and their contents. Names mean nothing here."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from enso.errors import DataError
from enso.methods.relations.lifted.layout import (
    ABSENT,
    MEASURES,
    MOST_SYMBOLS,
    Grid,
    Layer,
    Layout,
    Link,
    Question,
    Size,
    as_list,
    is_number,
    parsed,
    shape_of,
)
from enso.tasks.factors import Array

_NEARLY_ALL, _SAMPLE = 0.9, 64
_RARE = 32  # a symbol that only one record in so many has is a slip


def _mostly(test: Callable[..., Any], *columns: Sequence[Any]) -> bool:
    """Whether nearly all records pass. One that does not fit its layout fails."""

    def passes(*row: Any) -> bool:
        try:
            return bool(test(*row))
        except DataError:
            return False

    return bool(np.mean(list(map(passes, *(column[:_SAMPLE] for column in columns)))) >= _NEARLY_ALL)


def _sizes(fields: Sequence[str], questions: Sequence[Question], lengths: Sequence[int]) -> Iterator[tuple[int, Size]]:
    """Each way in which a field could give these lengths, after the number of records that it fits."""
    for field, axis in [*product(fields, (0, 1, -1)), (None, -1)]:
        owns = map(Size(field, axis, 0).of, questions)
        gaps = Counter(length - own for own, length in zip(owns, lengths, strict=True) if own is not None)
        yield from ((count, Size(field, axis, plus)) for plus, count in gaps.most_common(1))


def _size(fields: Sequence[str], questions: Sequence[Question], lengths: Sequence[int], axis: int) -> Size:
    """The way that fits most records. Of equals, a grid's own axis comes first, and a constant last."""

    def merit(found: tuple[int, Size]) -> tuple[Any, ...]:
        count, (field, along, plus) = found
        is_grid = len(shape_of(questions[0].get(field or ""))) == 2
        nearness = field is not None and abs(plus) <= 2, -abs(plus) * bool(field)
        return count // 2, nearness, is_grid and along == axis, count

    if not (ways := [way for way in _sizes(fields, questions, lengths) if way[0] >= _NEARLY_ALL * len(lengths)]):
        raise DataError(f"no field of the questions gives the size of their answers, along its axis {axis + 1}")
    return max(ways, key=merit)[1]


def _are_regions(grids: Sequence[Grid]) -> bool:
    """Whether equal tokens lie together, and none is a background."""
    arrays = [np.array(grid) for grid in grids[:_SAMPLE]]
    together = [np.r_[(one[1:] == one[:-1]).ravel(), (one[:, 1:] == one[:, :-1]).ravel(), 0].mean() for one in arrays]
    shares = [np.unique(one, return_counts=True)[1] / one.size for one in arrays]
    by_chance = np.mean([one @ one for one in shares])
    return bool(np.mean([one.max() for one in shares]) < 0.45 and np.mean(together) > 2 * by_chance)


def _layers(field: str, questions: Sequence[Question], shapes: Sequence[Any], is_flat: bool) -> Iterator[Layer]:
    """A list that fits the rows as often as the columns is tried on both. A list of words is spread over its cells."""
    likes = [(None, 0)] if is_flat else [(0, 0), (None, 0), (0, None)]
    tried = [list(map(Layer(field, like).extra_in, questions, shapes)) for like in likes]
    usual: list[tuple[Any, int]] = [Counter(extras).most_common(1)[0] for extras in tried]
    counts = [count * bool(extra and all(abs(more or 0) <= (not is_flat) for more in extra)) for extra, count in usual]
    for extras, (extra, _), count in zip(tried, usual, counts, strict=True):
        if count >= _NEARLY_ALL * len(shapes) and (None not in extra or count == max(counts)):
            own = [one for one, its in zip(questions, extras, strict=True) if its == extra]
            if None not in extra:
                yield Layer(field, extra, extra == (0, 0) and _are_regions([one[field] for one in own]))
                return
            has_numbers = any(parsed(token)[1] for one in own for token in Layer(field, extra).tokens(one))
            yield Layer(field, extra, is_spread=not any(extra) and (is_flat or not has_numbers))


def _is_list_of_numbers(field: str, question: Question) -> bool:
    return isinstance(question[field], list) and all(map(is_number, question[field]))


def _links(field: str, axis: int, layout: Layout, questions: Sequence[Question], items: list[int]) -> Iterator[Link]:
    def fits(link: Link) -> bool:
        return _mostly(link.groups, questions, items)

    def with_numbers(link: Link) -> Link:
        return next(filter(fits, (link._replace(given=name) for name in numeric if not link.given)), link)

    numeric = [name for name in questions[0] if _mostly(partial(_is_list_of_numbers, name), questions)]
    values = [as_list(one.get(field)) for one in questions[:_SAMPLE]]
    rows = [row for value in values for row in value if isinstance(row, list)]
    is_laid = any(layer.field == field for layer in layout.layers)
    if rows and (layout.is_flat or not is_laid):
        is_sparse = np.mean([token in ABSENT for row in rows for token in row] or 0) > 0.3
        if is_sparse and (form := next((one for one in ("matrix", "members") if fits(Link(field, one, axis))), None)):
            yield Link(field, form, axis) if form == "matrix" else with_numbers(Link(field, form, axis))
            return
        names = [name for name in questions[0] if name not in (field, *numeric)]
        has_zero = any("0" in row[: 2 if len(row) == 3 else None] for row in rows)
        ends_in_a_number = {len(row) for row in rows} == {3} and any(row[2] in row[:2] for row in rows)
        for first, given in product((0 if has_zero else 1, *names), (None, field)[ends_in_a_number:]):
            if fits(link := Link(field, "groups", axis, first, given)):
                yield with_numbers(link)
                yield from filter(fits, [link._replace(form="neighbours")] * (not given))
                break
    tokens = [[token for row in value for token in as_list(row)] for value in values]
    repeats = sum(map(len, map(set, tokens))) < 0.75 * sum(map(len, tokens))
    is_spread = any(one.field == field and one.is_spread and one.extra[axis] == 0 for one in layout.layers)
    if repeats and is_spread:
        yield Link(field, "shared", axis)


def _joins(grids: Sequence[Array], count: int) -> tuple[tuple[bool, ...], ...]:
    """A symbol joins on a side if it never faces the outside there, and then meets only symbols that join back."""
    from scipy.sparse.csgraph import connected_components

    joins = np.zeros((count + 1, 4), bool)
    for before, after, turned in ((1, 3, grids), (2, 0, [grid.T for grid in grids])):
        met = np.zeros((2, count + 1, 2, count + 1))
        for padded in (np.pad(grid, ((0, 0), (1, 1)), constant_values=count) for grid in turned):
            met[0, padded[:, :-1], 1, padded[:, 1:]] += 1  # once for each grid
        usual = np.minimum.outer(met[0, :, 1].max(1), met[0, :, 1].max(0))
        met[0, :, 1] *= met[0, :, 1] > 0.15 * usual
        blocks = connected_components(met.reshape(2 * count + 2, -1), directed=False)[1].reshape(2, -1)
        is_paired = np.isin(blocks, np.intersect1d(*blocks))
        joins[:, [before, after]] = (is_paired & ~np.isin(blocks, blocks[:, count])).T
    return tuple(map(tuple, joins[:count].tolist())) if joins.any(0).all() else ()


def _is_a_spelling(word: str, layout: Layout, questions: Sequence[Question], answers: Sequence[Grid]) -> bool:
    """Whether a few records write this word under every token of some kind, where all the others write another."""
    for layer in (layer for layer in layout.layers if layer.extra == (0, 0)):
        always, never = Counter[str](), Counter[str]()
        for question, answer in zip(questions[: 4 * _SAMPLE], answers, strict=False):
            if layer.extra_in(question, shape_of(answer)) == layer.extra:
                kinds = np.array([parsed(token)[0] for token in layer.tokens(question)])
                with_it, without = set(kinds[np.ravel(answer) == word]), set(kinds[np.ravel(answer) != word])
                always.update(with_it - without)
                never.update(without - with_it)
                never.update({kind: -len(answers) // _RARE for kind in with_it & without})
        if any(never[kind] > count > 1 for kind, count in always.items()):
            return True
    return False


def _with_numbers(layout: Layout, questions: Sequence[Question], numbers: Sequence[list[int]]) -> Layout:
    """The highest number follows whatever holds the most records' and is reached by many, or else it is constant."""
    least, most = (np.array(list(map(side, numbers))) for side in (min, max))

    def nearly_all_of(highs: Array) -> int:
        return int(np.sort(highs)[-1 - min(len(highs) - 1, len(most) // _RARE)])

    layout = replace(layout, lowest=int(np.sort(least)[len(least) // 20]), highest=nearly_all_of(most))
    fields = [field for field in questions[0] if shape_of(questions[0][field])[1:] == ()]
    sizes = [size for _, size in _sizes(fields, questions, most.tolist()) if size.field and size.plus in (0, -1)]
    options: list[str | Size] = [*MEASURES, *sizes]
    best = (most <= layout.highest).mean() + (most == layout.highest).mean() / 20 - 0.02
    for what in options if layout.highest > 2 or most.max() > 3 else ():
        limits = np.array([layout.measure(what, one) for one in questions])
        score = (most <= limits).mean() + (most == limits).mean() / 20 - ((most == limits).mean() < 0.4)
        score += 0.1 * (most == limits).mean() * (len(set(most[most == limits])) > 3) - 0.01 * (what == options[3])
        if score > best:
            best, exceeding = score, most[most > limits]
            floor = nearly_all_of(exceeding) if len(exceeding) > len(most) // _RARE else layout.lowest
            layout = replace(layout, follows=what, highest=floor)
    return layout


def _with_symbols(layout: Layout, questions: Sequence[Question], answers: Sequence[Grid]) -> Layout:
    held = [{word for row in answer for word in row} for answer in answers]
    holders, numbers = (
        Counter(word for own in held for word in own),
        [list(map(int, filter(is_number, own))) for own in held],
    )
    is_numbered = sum(map(bool, numbers)) >= len(held) / 2
    words = [
        word for word, count in holders.items() if count > len(held) // _RARE and not (is_numbered and is_number(word))
    ]
    if len(words) > MOST_SYMBOLS:
        raise DataError(f"the answers hold {len(words):,} symbols, and the limit is {MOST_SYMBOLS}")
    rare = [word for word in words if holders[word] < len(held) / 2][:8]
    words = sorted({*words} - {word for word in rare if _is_a_spelling(word, layout, questions, answers)})
    layout = replace(layout, words=tuple(words))
    if is_numbered:
        return _with_numbers(
            layout, [one for one, own in zip(questions, numbers, strict=True) if own], list(filter(None, numbers))
        )
    grids = [grid for grid in map(layout.places, answers[:_SAMPLE]) if (grid >= 0).all() and grid.max() < len(words)]
    return replace(layout, joins=_joins(grids, len(words)) if grids and not layout.is_flat else ())


def fit_layout(questions: Sequence[Question], answers: Sequence[Grid], is_flat: bool) -> Layout:
    shapes = [(len(answer), len(answer[0])) for answer in answers]
    holders, lengths = Counter(field for one in questions for field in one), np.array(shapes).T.tolist()
    fields = [field for field, count in holders.items() if count >= _NEARLY_ALL * len(questions)]
    rows = Size(None, -1, 1) if is_flat else _size(fields, questions, lengths[0], 0)
    layers = tuple(layer for field in fields for layer in _layers(field, questions, shapes, is_flat))
    layout = Layout(is_flat, (rows, _size(fields, questions, lengths[1], 1 - is_flat)), layers)
    kept = [
        at
        for at, one in enumerate(questions)
        if _mostly(lambda shape, one=one: layout.shape(one) == shape, [shapes[at]])
    ]
    if not kept:
        layout.shape(questions[0])
    questions = [{field: questions[at].get(field) for field in fields} for at in kept]
    layout = _with_symbols(layout, questions, [answers[at] for at in kept])
    held = np.concatenate([layout.places(answers[at]) for at in kept[:_SAMPLE]], axis=None)
    layout = replace(layout, commonest=int(np.bincount(held + 1).argmax()) - 1)
    places = product(fields, (0, 1)[is_flat:])
    links = [
        one
        for field, axis in places
        for one in _links(field, axis, layout, questions, [lengths[axis][at] for at in kept])
    ]

    def is_value(field: str, question: Question) -> bool:
        value = question[field]
        return all(map(is_number, as_list(value))) and shape_of(value) in ((), (len(layout.symbols(question)),))

    laid = {layer.field for layer in layers}
    values = [field for field in fields if field not in laid and _mostly(partial(is_value, field), questions)]
    return replace(layout, links=tuple(links), values=tuple(values))


def with_lists_settled(layout: Layout, layers: set[Layer], links: set[Link]) -> Layout:
    """On squares, a list fits either axis. Where the rules use it on one alone, it lies there and gives that side.

    Its other placing becomes a copy of that one, since rules know a layer or a link by its place in the layout.
    """
    used = {(one.field, one.extra.index(None) ^ 1) for one in layers if None in one.extra}
    used |= {(one.field, one.axis) for one in links}
    lists = [(one.field, one.extra.index(None) ^ 1, one) for one in layout.layers if None in one.extra]
    settled = {name: (axis, one) for name, axis, one in lists if (name, axis) in used and (name, 1 - axis) not in used}
    sizes = list(layout.sizes)
    for axis, size in enumerate(layout.sizes):
        givers = [Size(name, 0, -(one.extra[axis] or 0)) for name, (own, one) in settled.items() if own == axis]
        if givers and size.axis == 0 and size.field in {name for name, *_ in lists}:
            sizes[axis] = givers[0]
    return replace(
        layout,
        sizes=(sizes[0], sizes[1]),
        layers=tuple(settled.get(one.field, (0, one))[1] for one in layout.layers),
        links=tuple(
            one._replace(axis=settled[one.field][0]) if one.field in settled and one.form == "shared" else one
            for one in layout.links
        ),
    )
