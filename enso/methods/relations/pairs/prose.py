"""A pair model's rules as sentences in the user's names and symbols, and as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from enso.search.clauses import NO_BOUND, Rules, recover_groups
from enso.tasks.problem import Array
from enso.tasks.table import cell_names
from enso.wording import counted, quoted

_VERSION, _LIKE_RULES_SHOWN, _LINES_OF_A_KIND, _TERMS_SHOWN, _FAINT = 1, 8, 20, 40, 1e-3


class Place(str):
    """The cells that a rule is about. Rules that differ only in these are alike."""


class Rule(NamedTuple):
    kind: str
    parts: Sequence[str]
    facts: dict[str, Any]

    def __str__(self) -> str:
        return "".join(self.parts)


def _number(word: str) -> float:
    return float(word) if word.lstrip("-").replace(".", "", 1).isdecimal() else np.nan


def _cells(names: Sequence[int | str], cells: Iterable[int], noun: str) -> Place:
    """Such as "cells 1 to 8, 12". Named columns need no noun."""
    own = [names[cell] for cell in cells]
    if not isinstance(own[0], int):
        return Place(quoted(own))
    runs = [[name for _, name in run] for _, run in groupby(enumerate(own), lambda item: int(item[1]) - item[0])]
    return Place(
        f"{noun}{'s' * (len(own) > 1)} "
        + ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else quoted(run) for run in runs)
    )


def _slope(weights: Array, values: Array, is_known: Array) -> tuple[float, float] | None:
    """Of the line through the known symbols' weights, if they are three numbers or more. Also its offset."""
    if is_known.sum() < 3 or np.isnan(values[is_known]).any():
        return None
    slope, offset = np.polyfit(values[is_known], weights[is_known], 1)
    return (slope, offset) if np.allclose(slope * values[is_known] + offset, weights[is_known], 1e-6, _FAINT) else None


def _times(weight: float) -> str:
    return (
        " - " * (weight < 0)
        + " + " * (weight > 0)
        + f"{round(abs(weight), 3):.10g} * " * (abs(abs(weight) - 1) > _FAINT)
    )


class Prose:
    """Its `arrays` are the model's buffers."""

    def __init__(self, arrays: Mapping[str, Array], task: Any) -> None:
        self._arrays, (self._size, self._width) = arrays, arrays["objective"].shape
        self._answer, self._symbols = task.cell_names, task.words(arrays["symbols"])
        self._question = cell_names(task.question_fields) or range(1, len(arrays["unseen"]) + 1)
        self._marks = task.words(range(arrays["unseen"].shape[1]))
        self._is_barred = arrays["bias"].reshape(self._size, -1)

    def cell(self, *cells: int) -> Place:
        return _cells(self._answer, cells, "cell")

    def _asked(self, *cells: int) -> Place:
        return _cells(self._question, cells, "question cell")

    def _any_of(self, flags: Array) -> str:  # [V]
        some, rest = (
            [word for word, flag in zip(self._symbols, flags, strict=True) if flag == side] for side in (1, 0)
        )
        return f"not {quoted(rest, ' or ')}" if rest and (len(rest) < len(some) or not some) else quoted(some, " or ")

    def _plane(self, at: int) -> str:
        is_all = len(self._question) == self._size
        return (
            "the question"
            if is_all
            else f"the question's part in {self._asked(*range(at * self._size, (at + 1) * self._size))}"
        )

    def _feature(self, feature: int) -> list[str]:
        return [self._asked(feature // len(self._marks)), f" is {quoted([self._marks[feature % len(self._marks)]])}"]

    def why_unseen(self, question: Array) -> str:
        for cell in np.flatnonzero(
            self._arrays["unseen"][np.arange(len(self._question)), question[: len(self._question)]]
        ):
            name = _cells(self._question, [cell], "cell")
            return (
                f"the question is outside what was seen: in training, {name} never held {self._marks[question[cell]]!r}"
            )
        return ""

    def never(self, members: Sequence[int], question: Array) -> str:
        """For candidates of one cell, or of several, that this question rules out."""
        arrays, (cells, symbols) = self._arrays, np.divmod(sorted(members), self._width)
        features = len(self._marks) * np.arange(len(question)) + question
        if cells[0] == cells[-1]:
            return (
                f"{self.cell(cells[0])} is {self._any_of(~np.isin(np.arange(self._width), symbols))}, for this question"
            )
        first, *others = (f"{self.cell(cell)} is {self._symbols[at]}" for cell, at in zip(cells, symbols, strict=True))
        rule = f"never {first} with {' and '.join(others)}"
        if len(cells) == 2 and arrays["fixed"][tuple(members)]:
            return rule
        is_cause = (
            (arrays["ends"].T == cells[:2]).all(2).T & arrays["tie"][:, features, *symbols[:2]] & (len(cells) == 2)
        )
        causes = features[is_cause.any(0)]
        return f"{rule}, if {''.join(self._feature(causes[0]))}" if len(causes) else f"{rule}, for this question"

    def window(self, cell: int) -> str:
        return f"the cells around {self.cell(cell)} must keep the sums that every label keeps"

    def _of_single_cells(self) -> Iterator[Rule]:
        """What the question rules out through another rule is left out."""
        arrays, size, marks = self._arrays, self._size, len(self._marks)

        def barring(is_barred: Array, start: Sequence[str], facts: dict[str, Any]) -> Iterator[Rule]:
            for flags in np.unique(is_barred[is_barred.any(1)], axis=0):
                cells = np.flatnonzero((is_barred == flags).all(1))
                never = {
                    "cells": [self._answer[cell] for cell in cells],
                    "never": np.compress(flags, self._symbols).tolist(),
                }
                yield Rule("symbols", [*start, self.cell(*cells), f" must be {self._any_of(~flags)}"], facts | never)

        yield from barring(self._is_barred, [], {})
        for at, local in enumerate(arrays["local"]):
            is_same = np.array([mark in self._symbols for mark in self._marks]) & (
                local != (np.array(self._marks)[:, None] == self._symbols)
            ).all(1)
            for mark in np.flatnonzero(local.any(1)):
                held, then = quoted([self._marks[mark]]), "the same" if is_same[mark] else self._any_of(~local[mark])
                facts = {
                    "plane": at,
                    "holds": self._marks[mark],
                    "never": np.compress(local[mark], self._symbols).tolist(),
                }
                yield Rule("local", [f"where {self._plane(at)} holds ", Place(held), f", the answer is {then}"], facts)
        for feature in np.flatnonzero(arrays["clue"].any(1)).tolist():
            (cell, mark), known = divmod(feature, marks), self._is_barred.copy()
            if cell // size < len(arrays["local"]):
                known[cell % size] |= arrays["local"][cell // size, mark]
            is_left = ~known & (is_forced := (~known).sum(1, keepdims=True) == 1)
            known |= arrays["fixed"][is_left.ravel()].any(0).reshape(known.shape) & ~is_forced
            facts = {"if": [self._question[cell], self._marks[mark]]}
            yield from barring(
                arrays["clue"][feature].reshape(known.shape) & ~known,
                ["if ", *self._feature(feature), ", then "],
                facts,
            )

    def _relation(self, is_barred: Array, is_possible: Array) -> tuple[str, dict[str, Any]]:  # [V, V] twice
        one, other = np.indices(is_barred.shape)
        never = [[self._symbols[at] for at in pair] for pair in np.argwhere(is_barred & is_possible)]
        named = {"differ": one == other, "are the same": one != other, "rise": one >= other, "fall": one <= other}
        named |= {"never fall": one > other, "never rise": one < other}
        fitting = (
            words for words, flags in named.items() if len(never) > 1 and (flags == is_barred)[is_possible].all()
        )
        return next(fitting, "never hold " + "; ".join(quoted(pair, " and ") for pair in never)), {"never": never}

    def _of_two_cells(self) -> Iterator[Rule]:
        arrays, size, width, is_free = self._arrays, self._size, self._width, ~self._is_barred
        fixed = (arrays["fixed"] & np.outer(is_free, is_free)).reshape(size, width, size, width).swapaxes(1, 2)
        ends = np.argwhere(np.triu(fixed.any((2, 3)), 1))
        codes = np.packbits(np.hstack([fixed[tuple(ends.T)].reshape(len(ends), width**2), *is_free[ends.T]]), 1)
        kinds = np.unique(codes.view(f"S{codes.shape[1]}"), return_inverse=True)[1].ravel()
        for own in (ends[kinds == kind] for kind in np.unique(kinds)):
            words, facts = self._relation(is_barred := fixed[tuple(own[0])], np.outer(*is_free[own[0]]))
            sets: Iterable[Array] = [np.unique(own)]
            if 2 * len(own) < len(sets[0]) * (len(sets[0]) - 1):  # type: ignore[index]
                pairs = Rules.of(np.full(len(own), 2), 2 * own.ravel() + 1, 1, NO_BOUND, own[:, 0])
                rest, cliques = recover_groups(size, pairs, 3 if (is_barred == is_barred.T).all() else size + 1)
                sets = np.split((both := cliques.joined(rest)).literals >> 1, both.starts[1:-1])
            for cells in sorted(sorted(some.tolist()) for some in sets):
                named = facts | {"cells": [self._answer[cell] for cell in cells]}
                yield Rule("pair", ["any two of " * (len(cells) > 2), self.cell(*cells), f" {words}"], named)
        for at, (alike, local) in enumerate(zip(arrays["alike"], arrays["local"], strict=True)):
            tables = alike.reshape(len(local), width, len(local), width).swapaxes(1, 2)
            for one, other in np.argwhere(np.triu((tables & ~local[:, None, :, None] & ~local[:, None]).any((2, 3)))):
                words, facts = self._relation(tables[one, other], np.outer(~local[one], ~local[other]))
                marks = [self._marks[one], self._marks[other]]
                held = Place(quoted(marks[: 1 + (one != other)], " and "))
                yield Rule(
                    "alike",
                    [f"two cells where {self._plane(at)} holds ", held, f" {words}"],
                    facts | {"plane": at, "holds": marks},
                )
        for tie, feature in sorted(np.argwhere(arrays["tie"].any((2, 3))).tolist(), key=lambda pair: pair[::-1]):
            cells = arrays["ends"][:, tie, feature // len(self._marks)]
            is_possible = np.outer(*is_free[cells]) & ~fixed[tuple(cells)]
            if (arrays["tie"][tie, feature] & is_possible).any():
                words, facts = self._relation(arrays["tie"][tie, feature], is_possible)
                facts |= {"if": self._named(feature), "cells": [self._answer[cell] for cell in cells]}
                yield Rule("tie", ["if ", *self._feature(feature), ", then ", self.cell(*cells), f" {words}"], facts)

    def _named(self, feature: int) -> list[Any]:
        return [self._question[feature // len(self._marks)], self._marks[feature % len(self._marks)]]

    def _of_sets(self) -> Iterator[Rule]:
        arrays, first = self._arrays, self._arrays["unseen"].size
        for row in arrays["nogoods"]:
            asked, (cells, symbols) = row[(row >= 0) & (row < first)], np.divmod(row[row >= first] - first, self._width)
            start = [part for at, one in enumerate(asked) for part in (" and " if at else "if ", *self._feature(one))]
            held = [self._symbols[at] for at in symbols]
            facts = {
                "if": list(map(self._named, asked)),
                "cells": [self._answer[cell] for cell in cells],
                "never": [held],
            }
            yield Rule(
                "nogood", [*start, ", then " * bool(start), self.cell(*cells), f" never hold {quoted(held)}"], facts
            )
        for at, asked in enumerate(arrays["parity_asked"]):
            own = arrays["parity_nogoods"][arrays["parity_nogoods"][:, 0] == at]
            cells, features = own[0, 2:][own[0, 2:] >= 0] // self._width, np.flatnonzero(asked)
            patterns = [
                [[self._symbols[one % self._width] for one in row[2:] if one >= 0] for row in own if row[1] == odd]
                for odd in (0, 1)
            ]
            by = self._asked(*np.unique(features // len(self._marks))) if len(features) else "nothing"
            facts = {"count": list(map(self._named, features)), "cells": [self._answer[cell] for cell in cells]}
            facts |= {"never_if_even": patterns[0], "never_if_odd": patterns[1]}
            yield Rule("parity", ["a count over ", self.cell(*cells), " is odd or even, as ", by, " says"], facts)

    def _side(
        self, weights: Array, is_known: Array, is_asked: bool
    ) -> tuple[list[str], float]:  # [cells, symbols] twice
        """Its terms, with the cells that are weighed alike together, and its constant."""
        words, name = (self._marks, self._asked) if is_asked else (self._symbols, self.cell)
        alike, constant, values = (
            defaultdict[tuple[str, str], list[int]](list),
            0.0,
            np.array(list(map(_number, words))),
        )
        for cell, (own, known) in enumerate(zip(weights, is_known, strict=True)):
            levels, counts = np.unique(own[known].round(3), return_counts=True)
            if len(levels) > 1 and (line := _slope(own, values, known)):
                alike[_times(line[0]), ""].append(cell)
                constant += line[1]
            elif len(levels):
                constant += (
                    usual := min(levels[counts == counts.max()], key=lambda level: own[known][0].round(3) != level)
                )
                for level in levels[levels != usual]:
                    alike[
                        _times(level - usual), quoted(np.compress(known & (own.round(3) == level), words), " or ")
                    ].append(cell)
        terms = [
            (times + (f"the number of {what} in " if what else "the sum of " * (len(cells) > 1)), name(*cells))
            for (times, what), cells in alike.items()
        ]
        return [part for term in terms[:_TERMS_SHOWN] for part in term] + [" + ..."] * (
            len(terms) > _TERMS_SHOWN
        ), constant

    def _weighed(self, weights: Array) -> tuple[list[str], float, float]:  # [W, V]
        """The answer's terms, their constant, and the factor that makes the first term's weight plain."""
        steps = np.diff(np.sort(weights), axis=1)
        scale = (
            1 / steps[steps > _FAINT * steps.max()].min(initial=np.inf) if (weights % 1).any() and steps.any() else 1.0
        )
        own, planes = (
            scale * weights[: self._size],
            scale * weights[self._size :].reshape(-1, len(self._marks), self._width),
        )
        terms, values = [], np.array(list(map(_number, self._marks)))
        for at, plane in enumerate(planes):
            for symbol, column in enumerate((plane - plane[:, :1] * plane.any()).T):
                if np.ptp(column[known := plane.any(1)] if plane.any() else 0) > _FAINT:
                    line, where = _slope(column, values, known), f" where the answer is {self._symbols[symbol]}"
                    own[:, symbol] += line[1] if line else 0
                    terms.append(
                        f"{_times(line[0])}the sum of {self._plane(at)}{where}"
                        if line
                        else f" + a weight by {self._plane(at)}{where}"
                    )
        parts, constant = self._side(own, ~self._is_barred, False)
        return [*terms, *parts], constant, scale

    def _sum(self, weights: Array, totals: Array, is_bound: bool) -> Rule:  # [W, V], [Q, S]
        facts = {"weights": weights.tolist(), "at_most" if is_bound else "equals": totals.tolist()}
        is_turned = "".join(self._weighed(weights)[0]).startswith(" - ")
        weights, totals = (-part if is_turned else part for part in (weights.astype(float), totals.astype(float)))
        left, constant, scale = self._weighed(weights)
        right, more = self._side(scale * totals, ~self._arrays["unseen"], True)
        right += [f" {'+' if more > constant else '-'} {round(abs(more - constant), 3):.10g}"] * (
            abs(more - constant) > 10 * _FAINT
        )
        left, right = ([(side or [" + 0"])[0].removeprefix(" + ").lstrip(), *side[1:]] for side in (left, right))
        relation = (" is at least " if is_turned else " is at most ") if is_bound else " is "
        return Rule("bound" if is_bound else "equality", [*left, relation, *right], facts)

    def _sums(self) -> list[tuple[Array, Array, bool]]:
        parts = ("balance_weights", "balance_predictor", False), ("bound_weights", "bound_limits", True)
        return [(*own, kind) for *names, kind in parts for own in zip(*map(self._arrays.get, names), strict=True)]  # type: ignore[misc,arg-type]

    def sum(self, number: int) -> str:
        return str(self._sum(*self._sums()[number]))

    def _of_the_rest(self) -> Iterator[Rule]:
        arrays = self._arrays
        if len(arrays["window_weights"]):
            facts = {"kinds": arrays["window_kinds"].tolist(), "weights": arrays["window_weights"].tolist()}
            yield Rule(
                "windows", ["the 3 x 3 cells around each cell keep the sums that they keep in every label"], facts
            )
        if (costly := arrays["objective"][0] > 0).any():
            lean = ", and ties go to one side" * bool(np.ptp(arrays["objective"], axis=0).any())
            yield Rule(
                "objective",
                [f"as few cells as can be are {self._any_of(costly)}{lean}"],
                {"costs": arrays["objective"].tolist()},
            )
        if arrays["prices"].any():
            terms = "".join(self._weighed(arrays["prices"].astype(float))[0]).removeprefix(" + ").lstrip()
            yield Rule("objective", [f"this is as low as can be: {terms}"], {"weights": arrays["prices"].tolist()})

    def rules(self) -> list[Rule]:
        sums = (self._sum(*parts) for parts in self._sums())
        return [*self._of_single_cells(), *self._of_two_cells(), *sums, *self._of_sets(), *self._of_the_rest()]

    def text(self) -> str:
        """Like rules are one line."""
        kinds = defaultdict[str, defaultdict[Any, list[Rule]]](lambda: defaultdict(list))
        for rule in (rules := self.rules()):
            kinds[rule.kind][tuple(None if isinstance(part, Place) else part for part in rule.parts)].append(rule)
        lines = [
            f"{counted(len(rules), 'rule')} learned from questions and answers. A cell holds one of: {quoted(self._symbols)}.",
            "",
        ]
        for alike in (sorted(own.values(), key=len, reverse=True) for own in kinds.values()):
            for first, *others in alike[:_LINES_OF_A_KIND]:
                shown = (
                    " and ".join(part for part in rule.parts if isinstance(part, Place))
                    for rule in others[:_LIKE_RULES_SHOWN]
                )
                more = f" Likewise for {'; '.join(shown)}{'; ...' * (len(others) > _LIKE_RULES_SHOWN)} ({counted(1 + len(others), 'rule')})."
                text = str(first)
                is_name = isinstance(start := next(filter(None, first.parts)), Place) and not start.startswith("cell")
                lines.append(f"{text if is_name else text[0].upper() + text[1:]}." + more * bool(others))
            if left := sum(map(len, alike[_LINES_OF_A_KIND:])):
                lines.append(f"And {left:,} more of this kind, which --format json lists.")
        lines += ["A network ranks the answers that these rules allow."] * bool(self._arrays["has_network"])
        return "\n".join(lines).strip()

    def as_json(self) -> str:
        head = {"format": "enso-pair-rules", "version": _VERSION, "question_cells": list(self._question)}
        head |= {"question_symbols": self._marks, "cells": list(self._answer[: self._size]), "symbols": self._symbols}
        rules = (json.dumps({"kind": rule.kind, "text": str(rule), **rule.facts}) for rule in self.rules())
        return json.dumps(head)[:-1] + ', "rules": [' + ",".join(f"\n {rule}" for rule in rules) + "]}"
