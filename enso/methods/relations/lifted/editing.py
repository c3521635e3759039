"""What a page needs to edit a question: how its fields lie, another size, and where a rule applies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.drawing import background_of, edges_of, laid_layers
from enso.methods.relations.lifted.layout import NO_NUMBER, Layer, Link, Question, as_list
from enso.methods.relations.lifted.learned import LiftedRules
from enso.methods.relations.lifted.rules import Rule, holds_at, targets_of
from enso.methods.relations.lifted.scopes import slots_of
from enso.tasks.factors import Array

_FIRST_SIDE, _MOST_VERTICES, _SPRING_STEPS = 6, 300, 80


def _blank(learned: LiftedRules, layer: Layer) -> str:
    """The commonest kind of token, if the rules know it."""
    kinds = [
        own for one, own in zip(learned.layout.layers, learned.kinds, strict=True) if one.field == layer.field and own
    ]
    return kinds[0][0].replace("#", "1") if kinds else "1"


def _points(count: int, edges: Sequence[tuple[int, int]]) -> Array:  # -> [N, 2], from 6 to 94
    """By springs and repulsion (Fruchterman and Reingold), from a ring."""
    points, pull = np.exp(2j * np.pi * np.arange(count) / count), np.full((count, count), 0.5 / count)
    pull[tuple(np.array([*edges, *(edge[::-1] for edge in edges)]).T)] = 1
    for heat in np.linspace(0.3, 0.005, _SPRING_STEPS):
        gaps = points[:, None] - points
        force = (gaps * (4 / count / (abs(gaps) ** 2 + 1e-9) - pull * abs(gaps) * count**0.5 / 2)).sum(1)
        points += force / (abs(force) + 1e-9) * np.minimum(abs(force), heat)
    both = np.column_stack([points.real, points.imag])
    return np.asarray(6 + 88 * (both - both.min(0)) / (np.ptp(both, axis=0) + 1e-9))


def describe(learned: LiftedRules, question: Question) -> dict[str, Any]:
    layout, (height, width) = learned.layout, learned.layout.shape(question)
    fields = {name: {"name": name, "side": "text"} for name in question}
    listing = {link.field for link in layout.links if link.form in ("groups", "members")}
    for layer in (layer for layer in laid_layers(learned) if layer.field not in listing):
        blank, (down, right) = _blank(learned, layer), layer.extra
        kinds = learned.kinds[layout.layers.index(layer)]
        own: dict[str, Any] = {"blank": blank, "background": background_of([blank])}
        are_clues = layout.highest > 0 and set(kinds) <= {"#", blank} and layer.extra == (0, 0)
        words = [kind for kind in kinds if not any(other.startswith(f"{kind}#") for other in kinds) and "#" not in kind]
        own["symbols"] = [word.replace("\uff03", "#") for word in words] + layout.symbols(question) * are_clues
        if down is not None and right is not None:
            own |= {"side": "regions" if layer.is_regions else "between" if down or right else "cells"}
            own |= {"columns": width + right, "start": [(1 - down) / 2, (1 - right) / 2]}
        elif not (down or right):
            own["side"] = "items" if layout.is_flat else "top" if down is None else "left"
        fields[layer.field] |= own
    edges = edges_of(learned, question) if width <= _MOST_VERTICES else []
    first = next((link.first for link in layout.links if link.form != "shared"), 1)
    names = (
        question[first]
        if isinstance(first, str)
        else learned.items
        if len(learned.items) == width
        else range(first, first + width)
    )
    about = {"question": question, "fields": list(fields.values()), "shape": [height, width], "isFlat": layout.is_flat}
    about |= {
        "symbols": layout.symbols(question),
        "joins": layout.joins,
        "background": background_of(list(layout.words)),
    }
    return about | {
        "captions": list(map(str, names)),
        "edges": edges,
        "points": _points(width, edges).round(1).tolist() if edges else [],
    }


def _padded(items: Any, length: int, blank: Any) -> list[Any]:
    return [*as_list(items or [])[:length], *[blank] * length][:length]


def _relinked(link: Link, old: Question, new: dict[str, Any], items: int) -> dict[str, Any]:
    """Without what names an item that is gone."""
    rows = list(map(as_list, as_list(old.get(link.field, []))))
    if link.form in ("matrix", "members"):
        rows = [_padded(row, items, "0") for row in _padded(rows, items if link.form == "matrix" else len(rows), [])]
        return {link.field: rows} | ({link.given: old.get(link.given, [])} if link.given else {})
    names = set(new[link.first] if isinstance(link.first, str) else map(str, range(link.first, link.first + items)))
    if link.form == "neighbours":
        return {link.field: [[one for one in row if one in names] for row in _padded(rows, items, [])]}
    kept = [at for at, row in enumerate(rows) if names >= set(row[: len(row) - (link.given == link.field)])]
    fields = dict.fromkeys(filter(None, (link.field, link.given)))
    return {link.field: []} | {name: [old[name][at] for at in kept] for name in fields}


def resized(learned: LiftedRules, question: Question, shape: Sequence[int] | None = None) -> dict[str, Any]:
    """What fits of the question stays, and the rest is blank."""
    layout = learned.layout
    shape = shape or learned.only_shape or (1 if layout.is_flat else _FIRST_SIDE, _FIRST_SIDE)
    new = dict.fromkeys(layout.fields, "1") | dict(question)
    for layer in laid_layers(learned):
        blank, old = _blank(learned, layer), question.get(layer.field)
        lengths = [side + more for side, more in zip(shape, layer.extra, strict=True) if more is not None]
        new[layer.field] = (
            _padded(old, lengths[0], blank)
            if len(lengths) == 1
            else [_padded(row, lengths[1], blank) for row in _padded(old, lengths[0], [])]
        )
    for link in (link for link in layout.links if link.form != "shared"):
        if isinstance(link.first, str):
            old = as_list(question.get(link.first, []))
            new[link.first] = [*old, *(name for at in range(2 * shape[link.axis]) if (name := str(at + 1)) not in old)][
                : shape[link.axis]
            ]
        new |= _relinked(link, question, new, shape[link.axis])
    for size, length in zip(layout.sizes, shape, strict=True):
        if size.field is not None and size.axis < 0:
            new[size.field] = str(length - size.plus)
        elif size.field is not None and size.of(new) != length and size.axis == 0:
            new[size.field] = _padded(question.get(size.field), length - size.plus, "1")
    for name in (name for name in layout.values if len(as_list(new[name])) > 1):
        new[name] = _padded(new[name], len(layout.symbols(new)), "1")
    return new


def where(learned: LiftedRules, question: Question, rules: Sequence[Rule]) -> tuple[list[int], list[int]]:
    """The cells at which these rules apply, and those that the first reads from its middle anchor."""
    boards, applies, example = Boards(learned.layout, [question]), set[int](), list[int]()
    cell_of = np.where(boards.is_inside, boards.is_inside.cumsum() - 1, -1)
    for rule in rules:
        if rule.feature.scope.shape == "part":
            applies.update(cell_of[holds_at(boards, rule.condition)].tolist())
            continue
        slots = slots_of(boards, rule.feature.scope)
        pairs = np.flatnonzero(
            (targets_of(boards, rule, slots, 0) > NO_NUMBER) & (np.diff(slots.starts)[slots.sets] > 0)
        )
        read = [cell_of[slots.cells[slots.starts[at] : slots.starts[at + 1]]].tolist() for at in slots.sets[pairs]]
        anchors = cell_of[slots.anchors[pairs]].tolist()
        applies.update(
            cell for anchor, cells in zip(anchors, read, strict=True) for cell in ([anchor] if anchor >= 0 else cells)
        )
        example = example or (read[len(read) // 2] if read else [])
    return sorted(applies - {-1}), example
