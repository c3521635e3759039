"""A pair model's rules as sentences in the user's names and symbols, and as JSON."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from enso.methods.relations.pairs.implied import are_implied
from enso.methods.relations.pairs.naming import Names, Place, Rule, SumWriter, cells_named
from enso.search.clauses import NO_BOUND, Rules, recover_groups
from enso.tasks.problem import Array
from enso.wording import counted, quoted

_VERSION, _LIKE_RULES_SHOWN, _LINES_OF_A_KIND = 1, 4, 20
_UNNAMED = "never hold "
_KINDS = (
    "symbols",
    "local",
    "equality",
    "bound",
    "pair",
    "alike",
    "tie",
    "clue",
    "nogood",
    "parity",
    "cover",
    "windows",
    "objective",
)


def _line_for(alike: Sequence[Rule]) -> str:
    """The first rule in full, and the places of some others."""
    first, *others = alike
    start, text = next(filter(None, first.parts)), f"{first}."
    is_a_name = isinstance(start, Place) and not start.startswith("cell")
    shown = [" and ".join(part for part in rule.parts if isinstance(part, Place)) for rule in others]
    shown[_LIKE_RULES_SHOWN:] = ["..."] * (len(shown) > _LIKE_RULES_SHOWN)
    likewise = f" Likewise for {'; '.join(shown)} ({counted(len(alike), 'rule')})."
    return (text if is_a_name else text[0].upper() + text[1:]) + likewise * bool(others)


class Prose(Names):
    def __init__(self, arrays: Mapping[str, Array], task: Any) -> None:
        super().__init__(arrays, task)
        self._sums = SumWriter(arrays, task)

    def _any_of(self, flags: Array) -> str:  # [V]
        some, rest = (np.compress(flags == side, self._symbols).tolist() for side in (1, 0))
        return f"not {quoted(rest, ' or ')}" if rest and (len(rest) < len(some) or not some) else quoted(some, " or ")

    def _feature(self, feature: int) -> list[str]:
        return [self._asked(feature // len(self._marks)), f" is {quoted([self._marks[feature % len(self._marks)]])}"]

    def why_unseen(self, question: Array) -> str:
        for cell in np.flatnonzero(self._arrays["unseen"][range(len(self._question)), question[: len(self._question)]]):
            name, mark = cells_named(self._question, [int(cell)], "cell"), self._marks[question[cell]]
            return f"the question is outside what was seen: in training, {name} never held {mark!r}"
        return ""

    def never(self, members: Sequence[int], question: Array) -> str:
        """Says in words that this question rules out some candidates of one cell, or a set over several."""
        arrays, (cells, symbols) = self._arrays, np.divmod(sorted(members), self._width)
        features = len(self._marks) * np.arange(len(question)) + question
        if cells[0] == cells[-1]:
            is_left = ~np.isin(np.arange(self._width), symbols)
            return f"{self.cell(cells[0])} is {self._any_of(is_left)}, for this question"
        first, *others = (f"{self.cell(cell)} is {self._symbols[at]}" for cell, at in zip(cells, symbols, strict=True))
        rule = f"never {first} with {' and '.join(others)}"
        if len(cells) == 2 and arrays["fixed"][tuple(members)]:
            return rule
        is_tied = np.equal(arrays["ends"].T, cells[:2]).all(2).T & (len(cells) == 2)
        is_cause = is_tied & arrays["tie"][:, features, symbols[0], symbols[1]]
        causes = features[is_cause.any(0)]
        return f"{rule}, if {''.join(self._feature(causes[0]))}" if len(causes) else f"{rule}, for this question"

    def window(self, cell: int) -> str:
        return f"the cells around {self.cell(cell)} must keep the sums that every label keeps"

    def _of_single_cells(self) -> Iterator[Rule]:
        def never(flags: Array) -> dict[str, Any]:
            return {"never": [[word] for word in np.compress(flags, self._symbols).tolist()]}

        def barring(is_barred: Array, start: Sequence[str], facts: dict[str, Any]) -> Iterator[Rule]:
            for flags in np.unique(is_barred[is_barred.any(1)], axis=0):
                cells = np.flatnonzero((is_barred == flags).all(1))
                parts = [*start, self.cell(*cells), f" {'are' if len(cells) > 1 else 'is'} {self._any_of(~flags)}"]
                yield Rule("clue" if start else "symbols", parts, facts | {"cells": self._names(cells)} | never(flags))

        yield from barring(self._is_barred, [], {})
        for at, mark in np.argwhere(self._arrays["local"].any(2)).tolist():
            flags, word = self._arrays["local"][at, mark], self._marks[mark]
            then = "the same" if np.compress(~flags, self._symbols).tolist() == [word] else self._any_of(~flags)
            parts = [f"where {self._plane(at)} holds ", Place(quoted([word])), f", the answer is {then}"]
            yield Rule("local", parts, {"plane": at, "holds": [word]} | never(flags))
        for feature in np.flatnonzero(self._arrays["clue"].any(1)).tolist():
            is_barred = self._arrays["clue"][feature].reshape(self._size, -1) & ~self._is_barred
            yield from barring(is_barred, ["if ", *self._feature(feature), ", then "], {"if": [self._named(feature)]})

    def _names(self, cells: Iterable[int]) -> list[int | str]:
        return [self._answer[cell] for cell in cells]

    def _relation(self, is_barred: Array, is_possible: Array) -> tuple[str, dict[str, Any]]:  # [V, V] twice
        one, other = np.ogrid[: len(is_barred), : len(is_barred)]
        never = [[self._symbols[at] for at in pair] for pair in np.argwhere(is_barred & is_possible)]
        named = {"differ": one == other, "are the same": one != other}
        if len(is_barred) > 2:
            named |= {"rise": one >= other, "fall": one <= other, "never fall": one > other, "never rise": one < other}
        fitting = [words for words, flags in named.items() if (flags == is_barred)[is_possible].all()]
        pairs = "; ".join(quoted(pair, " and ") for pair in never)
        return fitting[0] if fitting and len(never) > 1 else _UNNAMED + pairs, {"never": never}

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
                start = "any two of " * (len(cells) > 2 and not words.endswith(("rise", "fall")))
                yield Rule("pair", [start, self.cell(*cells), f" {words}"], facts | {"cells": self._names(cells)})
        for at, (alike, local) in enumerate(zip(arrays["alike"], arrays["local"], strict=True)):
            tables = alike.reshape(len(local), width, len(local), width).swapaxes(1, 2)
            for one, other in np.argwhere(np.triu((tables & ~local[:, None, :, None] & ~local[:, None]).any((2, 3)))):
                words, facts = self._relation(tables[one, other], np.outer(~local[one], ~local[other]))
                marks = [self._marks[one], self._marks[other]]
                held = Place(quoted(marks[: 1 + (one != other)], " and "))
                facts |= {"plane": at, "holds": marks}
                yield Rule("alike", [f"two cells where {self._plane(at)} holds ", held, f" {words}"], facts)
        for tie, feature in sorted(np.argwhere(arrays["tie"].any((2, 3))).tolist(), key=lambda pair: pair[::-1]):
            cells = arrays["ends"][:, tie, feature // len(self._marks)].tolist()
            is_possible = np.outer(*is_free[cells]) & ~fixed[tuple(cells)]
            if (arrays["tie"][tie, feature] & is_possible).any():
                words, facts = self._relation(arrays["tie"][tie, feature], is_possible)
                facts |= {"if": [self._named(feature)], "cells": self._names(cells)}
                yield Rule("tie", ["if ", *self._feature(feature), ", then ", self.cell(*cells), f" {words}"], facts)

    def _named(self, feature: Any) -> list[Any]:
        return [self._question[feature // len(self._marks)], self._marks[feature % len(self._marks)]]

    def _of_sets(self) -> Iterator[Rule]:
        arrays, first = self._arrays, self._arrays["unseen"].size
        for row in arrays["nogoods"]:
            asked, (cells, symbols) = row[(row >= 0) & (row < first)], np.divmod(row[row >= first] - first, self._width)
            start = [part for at, one in enumerate(asked) for part in (" and " if at else "if ", *self._feature(one))]
            held = [self._symbols[at] for at in symbols]
            facts = {"if": list(map(self._named, asked)), "cells": self._names(cells), "never": [held]}
            parts = [*start, ", then " * bool(start), self.cell(*cells), f" never hold {quoted(held)}"]
            yield Rule("nogood", parts, facts)
        for at, asked in enumerate(arrays["parity_asked"]):
            own = arrays["parity_nogoods"][arrays["parity_nogoods"][:, 0] == at]
            cells, features = own[0, 2:][own[0, 2:] >= 0] // self._width, np.flatnonzero(asked)
            patterns = [
                [[self._symbols[one % self._width] for one in row[2:] if one >= 0] for row in own if row[1] == odd]
                for odd in (0, 1)
            ]
            by = self._asked(*np.unique(features // len(self._marks))) if len(features) else "nothing"
            facts = {"count": list(map(self._named, features)), "cells": self._names(cells)}
            facts |= {"never_if_even": patterns[0], "never_if_odd": patterns[1]}
            yield Rule("parity", ["a count over ", self.cell(*cells), " is odd or even, as ", by, " says"], facts)

    def _covers(self) -> Iterator[Rule]:
        for cover in self._arrays["covers"]:
            parts, terms = ["at least one of these holds: "], list[Any]()
            for feature, candidate in sorted(np.argwhere(cover).tolist(), key=lambda term: term[::-1]):
                (cell, symbol), asked = divmod(candidate, self._width), [feature] * (feature < len(cover) - 1)
                parts += ["; " * bool(terms), self.cell(cell), f" is {quoted([self._symbols[symbol]])}"]
                parts += [" and ", *self._feature(feature)] if asked else []
                held = {"cell": self._answer[cell], "is": self._symbols[symbol]}
                terms.append({"if": list(map(self._named, asked))} | held)
            yield Rule("cover", parts, {"any": terms})

    def sum(self, number: int) -> str:
        """The sum with this number in words. Covers come after the sums."""
        sums = len(self._arrays["balance_weights"]) + len(self._arrays["bound_weights"])
        if number < sums:
            return str(self._sums.rules(slice(number, number + 1))[0])
        return str([*self._covers()][number - sums])

    def _of_the_rest(self) -> Iterator[Rule]:
        arrays = self._arrays
        if len(arrays["window_weights"]):
            facts = {"kinds": arrays["window_kinds"].tolist(), "weights": arrays["window_weights"].tolist()}
            text = "the 3 x 3 cells around each cell keep the sums that they keep in every label"
            yield Rule("windows", [text], facts)
        if (costly := arrays["objective"][0] > 0).any():
            lean = ", and ties go to one side" * bool(np.ptp(arrays["objective"], axis=0).any())
            text = f"as few cells as can be are {self._any_of(costly)}{lean}"
            yield Rule("objective", [text], {"costs": arrays["objective"].tolist()})
        yield from self._sums.prices()

    def rules(self) -> list[Rule]:
        return [
            *self._of_single_cells(),
            *self._of_two_cells(),
            *self._sums.rules(),
            *self._of_sets(),
            *self._covers(),
            *self._of_the_rest(),
        ]

    def _telling(self, rules: Sequence[Rule]) -> Iterator[list[Rule]]:
        """Sets of like rules, without those that others imply. The plainest kinds and the largest sets come first."""
        alike = defaultdict[Any, list[Rule]](list)
        for rule in rules:
            alike[rule.kind, *(None if isinstance(part, Place) else part for part in rule.parts)].append(rule)
        ranked = sorted(alike.values(), key=lambda some: (_KINDS.index(some[0].kind), -len(some)))
        ranked.sort(key=lambda some: some[0].kind == "tie" and _UNNAMED in str(some[0]))
        ranked = [sorted(some, key=lambda rule: list(map(int, re.findall(r"\d+", str(rule))))) for some in ranked]
        is_implied = are_implied((rule.facts for some in ranked for rule in some), self._head(), self._arrays)
        return filter(None, ([rule for rule in some if not next(is_implied)] for some in ranked))

    def text(self) -> str:
        """The rules that no others imply, with like ones on one line."""
        sets = list(self._telling(self.rules()))
        head = f"{counted(sum(map(len, sets)), 'rule')} learned from questions and answers."
        lines = [f"{head} A cell holds one of: {quoted(self._symbols)}.", ""]
        for alike in (list(own) for _, own in groupby(sets, lambda some: some[0].kind)):
            lines += map(_line_for, alike[:_LINES_OF_A_KIND])
            if left := sum(map(len, alike[_LINES_OF_A_KIND:])):
                lines.append(f"And {left:,} more of this kind, which --format json lists.")
        lines += ["A network ranks the answers that these rules allow."] * bool(self._arrays["has_network"])
        return "\n".join(lines).strip()

    def _head(self) -> dict[str, Any]:
        asked = {"question_cells": list(self._question), "question_symbols": self._marks}
        return asked | {"cells": list(self._answer[: self._size]), "symbols": self._symbols}

    def as_json(self) -> str:
        head = {"format": "enso-pair-rules", "version": _VERSION, **self._head()}
        rules = (json.dumps({"kind": rule.kind, "text": str(rule), **rule.facts}) for rule in self.rules())
        return json.dumps(head)[:-1] + ', "rules": [' + ",".join(f"\n {rule}" for rule in rules) + "]}"
