"""A pair model's cells and weighted sums in the user's words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from enso.tasks.problem import Array
from enso.tasks.table import cell_names
from enso.wording import quoted

_TERMS_SHOWN, _FAINT = 40, 1e-3


class Place(str):
    """The cells that a rule is about. Rules that differ only in these are alike."""


class Rule(NamedTuple):
    kind: str
    parts: Sequence[str]
    facts: dict[str, Any]

    def __str__(self) -> str:
        return "".join(self.parts)


def cells_named(names: Sequence[int | str], cells: Iterable[int], noun: str) -> Place:
    """Such as "cells 1 to 8, 12". Named columns need no noun."""
    own = [names[cell] for cell in cells]
    if not isinstance(own[0], int):
        return Place(quoted(own))
    runs = [[name for _, name in run] for _, run in groupby(enumerate(own), lambda item: int(item[1]) - item[0])]
    spans = (f"{run[0]} to {run[-1]}" if len(run) > 2 else quoted(run) for run in runs)
    return Place(f"{noun}{'s' * (len(own) > 1)} {', '.join(spans)}")


class Names:
    """The user's words for a model, whose buffers are the `arrays`. A *mark* is a symbol of the question."""

    def __init__(self, arrays: Mapping[str, Array], task: Any) -> None:
        self._arrays, (self._size, self._width) = arrays, arrays["objective"].shape
        self._answer, self._symbols = task.cell_names, task.words(arrays["symbols"])
        self._question = cell_names(task.question_fields) or range(1, len(arrays["seen"]) + 1)
        self._marks = task.words(range(arrays["seen"].shape[1]))
        self._is_barred = arrays["bias"].reshape(self._size, -1)

    def cell(self, *cells: int) -> Place:
        return cells_named(self._answer, cells, "cell")

    def _asked(self, *cells: int) -> Place:
        return cells_named(self._question, cells, "question cell")

    def _plane(self, at: int) -> str:
        cells = cells_named(self._question, range(at * self._size, (at + 1) * self._size), "cell")
        return "the question" if len(self._question) == self._size else f"the question ({cells})"


def _line(weights: Array, words: Sequence[str], is_known: Any) -> Array | None:
    """The slope and the offset of the known symbols' weights, if those are three numbers or more, and lie on a line."""
    known = np.compress(is_known, words).tolist()
    if len(known) < 3 or not all(word.removeprefix("-").replace(".", "", 1).isdecimal() for word in known):
        return None
    line = np.polyfit(values := np.array(known, float), weights[is_known], 1)
    return line if np.allclose(np.polyval(line, values), weights[is_known], 1e-6, _FAINT) else None


def _times(weight: float) -> str:
    factor = "" if abs(abs(weight) - 1) < _FAINT else f"{round(abs(weight), 3):.10g} * "
    return (" - " if weight < 0 else " + ") + factor


def _terms(
    weights: Array, is_known: Array, words: Sequence[str], name: Callable[..., str] | str
) -> tuple[list[str], float]:
    """Of a sum over [cells, symbols], with the cells that are weighed alike together. Also its constant.

    `name` gives the words for some cells, or is the words for those that one row stands for.
    """
    alike, constant = defaultdict[tuple[str, str], list[int]](list), 0.0
    for cell, (own, known) in enumerate(zip(weights.round(5), is_known, strict=True)):
        is_near = abs(own[known, None] - own) < _FAINT
        if not is_near[:, known].all() and (line := _line(own, words, known)) is not None:
            alike[_times(line[0]), ""].append(cell)
            constant += line[1]
        elif known.any():
            constant += (usual := own[known][is_near[:, known].sum(1).argmax()])
            for flags in np.unique(is_near & known, axis=0):
                if abs(weight := own[flags][0] - usual) > _FAINT:
                    alike[_times(weight), quoted(np.compress(flags, words), " or ")].append(cell)
    parts = list[str]()
    for (times, what), cells in list(alike.items())[:_TERMS_SHOWN]:
        is_many = len(cells) > 1 or isinstance(name, str)
        parts.append(times + (f"the number of {what} in " if what else "the sum of " * is_many))
        parts.append(name if isinstance(name, str) else name(*cells))
    return parts + [" + ..."] * (len(alike) > _TERMS_SHOWN), constant


def _as_side(terms: Sequence[str]) -> list[str]:
    first, *others = terms or ["0"]
    return [first.removeprefix(" + ").replace(" - ", "-", 1), *others]


class SumWriter(Names):
    def _sides(self, weights: Array, totals: Array) -> tuple[list[str], list[str]]:  # [W, V], [Q, S]
        """Both sides' terms. What a plane adds for any answer goes to the right, and for any question to the cells."""
        steps, size, seen, left = np.diff(np.sort(weights), axis=1), self._size, self._arrays["seen"], list[str]()
        if (rows := weights[size:][weights[size:].any(1)]).size and np.ptp(rows - rows[:, :1], axis=0).any():
            steps = np.diff(np.unique(rows[:, 1:] - rows[:, :1]))
        scale = 1 / steps[steps > _FAINT * steps.max()].min() if (weights % 1).any() and steps.any() else 1.0
        weights, totals = scale * weights.astype(float), scale * totals.astype(float)
        for at, plane in enumerate(weights[size:].reshape(-1, len(self._marks), self._width)):
            cells, where = slice(at * size, (at + 1) * size), self._plane(at)
            is_known, usual = seen[cells].any(0), abs(plane).sum(0).argmin()
            totals[cells] -= plane[:, usual]
            plane = plane - plane[:, usual, None]
            lines = [_line(column, self._marks, is_known) for column in plane.T]
            if all(line is not None for line in lines):
                slopes, base = np.array(lines).T
                left += [
                    f"{_times(slope)}the sum of {where} where the answer is {word}"
                    for slope, word in zip(slopes, self._symbols, strict=True)
                    if abs(slope) > _FAINT
                ]
            else:
                base = np.median(plane[is_known], 0)
                for mark in np.flatnonzero(is_known):
                    name = Place(f"the cells where {where} holds {quoted([self._marks[mark]])}")
                    terms, constant = _terms(plane[[mark]] - base, np.ones((1, self._width), bool), self._symbols, name)
                    left, totals[cells, mark] = left + terms, totals[cells, mark] - constant
            weights[:size] += base
        own, constant = _terms(weights[:size], ~self._is_barred, self._symbols, self.cell)
        right, more = _terms(totals, seen, self._marks, self._asked)
        rest = float(round(more - constant, 2))
        return [*left, *own], right + [f" {'+' if rest > 0 else '-'} {abs(rest):.10g}"] * bool(rest)

    def _rule(self, weights: Array, totals: Array, is_bound: bool) -> Rule:
        left, right = self._sides(weights, totals)
        if is_turned := "".join(left).startswith(" - "):
            left, right = self._sides(-weights, -totals)
        relation = (" is at least " if is_turned else " is at most ") if is_bound else " is "
        facts = {"weights": weights.tolist(), "at_most" if is_bound else "equals": totals.tolist()}
        return Rule("bound" if is_bound else "equality", [*_as_side(left), relation, *_as_side(right)], facts)

    def rules(self, only: slice = slice(None)) -> list[Rule]:
        """The equalities, and then the bounds."""
        arrays = self._arrays
        sums = [(*own, False) for own in zip(arrays["balance_weights"], arrays["balance_predictor"], strict=True)]
        sums += [(*own, True) for own in zip(arrays["bound_weights"], arrays["bound_limits"], strict=True)]
        return [self._rule(*parts) for parts in sums[only]]

    def prices(self) -> Iterator[Rule]:
        if (prices := self._arrays["prices"]).any():
            terms = self._sides(prices, 0.0 * self._arrays["seen"])[0]
            yield Rule("objective", ["this is as low as can be: ", *_as_side(terms)], {"weights": prices.tolist()})
