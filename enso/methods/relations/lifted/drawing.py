"""How a question and its answer are drawn: as a grid with its clues on their sides, a graph, or a row of items."""

from collections import Counter
from typing import Any

import numpy as np

from enso.methods.relations.lifted.layout import Layer, Question
from enso.methods.relations.lifted.learned import LiftedRules
from enso.tasks.base import Sketch
from enso.tasks.factors import Array

_MOST_HUES, _LONGEST_LINE = 12, 20


def edges_of(learned: LiftedRules, question: Question) -> list[tuple[int, int]]:
    """Of the first field that joins a list's items in pairs."""
    layout = learned.layout
    for link in (link for link in layout.links if layout.is_flat and link.form != "shared"):
        if (groups := link.groups(question, layout.shape(question)[1])[0]) and all(len(one) == 2 for one in groups):
            return [(first, second) for first, second in groups]
    return []


def laid_layers(learned: LiftedRules) -> list[Layer]:
    """A list that fits both axes is drawn on the one where a rule reads it, or else on the first that is free."""
    layers, used, kept = learned.layout.layers, learned.used_parts()[0], dict[str, Layer]()
    for layer in sorted(layers, key=lambda one: one not in used):
        is_taken = any(other.extra == layer.extra for other in kept.values()) and None in layer.extra
        if not is_taken or sum(other.field == layer.field for other in layers) == 1 or layer == layers[-1]:
            kept.setdefault(layer.field, layer)
    return [layer for layer in dict.fromkeys(layers) if layer in kept.values()]


def background_of(tokens: list[str]) -> str | None:
    """The token that stands for no clue."""
    marks = Counter(word for word in tokens if not any(map(str.isalnum, word)))
    return max(marks, key=marks.__getitem__, default=None)


def sketch_of(learned: LiftedRules, question: Question, answer: Array) -> Sketch:  # [H * W], with -1 for an empty cell
    layout, words = learned.layout, [*learned.layout.symbols(question), ""]
    width, labels = layout.shape(question)[1], [words[at] for at in answer]
    has_hues = layout.is_flat and len(words) <= _MOST_HUES
    hues, faults = (answer + 1).tolist() * has_hues, [False] * len(labels)
    if edges := edges_of(learned, question):
        return Sketch(
            0, [str(at + 1) if has_hues else one for at, one in enumerate(labels)], (), faults, hues=hues, edges=edges
        )
    if layout.is_flat:
        return Sketch(min(width, _LONGEST_LINE), labels, (), faults, hues=hues)
    parts: dict[str, Any] = {"notes": {}, "is_given": faults.copy(), "margins": {}}
    blank = background_of(list(layout.words)) if len(layout.words) > 1 or layout.highest > 0 else None
    labels = ["" if layout.joins or one == blank else one for one in labels]
    for layer in laid_layers(learned):
        tokens = layer.tokens(question)
        clues = {at: word for at, word in enumerate(tokens) if word != background_of(tokens[:512]) and word}
        if layer.is_regions:
            parts["regions"] = (np.unique(tokens, return_inverse=True)[1] + 1).tolist()
        elif layer.extra == (0, 0):
            for at, word in clues.items():
                is_alone = labels[at] in ("", word) and not (
                    layout.joins and answer[at] >= 0 and any(layout.joins[answer[at]])
                )
                labels[at], parts["is_given"][at] = word if is_alone else labels[at], is_alone
                parts["notes"] |= {} if is_alone else {at: word}
        else:  # each clue's place is its middle, in cells from the upper left corner
            across = 1 if layer.extra[1] is None else width + layer.extra[1]
            start = [-0.5 if more is None else (1 - more) / 2 for more in layer.extra]
            parts["margins"] |= {(start[0] + at // across, start[1] + at % across): word for at, word in clues.items()}
    joins = [layout.joins[at] if at >= 0 else () for at in answer] if layout.joins else ()
    return Sketch(width, labels, is_faulty=faults, joins=joins, **parts)
