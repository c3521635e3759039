"""Writes learned rules out: in words, with those that rule out the most first, or as JSON, OPB or a `Problem`."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.rows.rules import Count, Counts, Habits
from enso.tasks.problem import KINDS, opb_text
from enso.wording import counted, quoted

_FEW_CELLS, _MOST_COMPARED, _COLUMN_LINES_AT_THE_TOP = 5, 2000, 8
Terms = dict[int, frozenset[int]]  # for each cell, the symbols that count
_VERSION = 1


class _Rule(NamedTuple):
    terms: Terms
    low: int
    high: int
    strength: float = 0.0
    support: int = 0


def _is_implied(terms: Terms, high: int, others: Iterable[tuple[Terms, int]]) -> bool:
    """Whether one of the other upper bounds keeps this one, even if every term that it lacks is true."""
    return any(
        most + sum(not some <= other.get(cell, frozenset()) for cell, some in terms.items()) <= high
        for other, most in others
    )


class Prose:
    def __init__(self, rules: Counts, habits: Habits, cells: Sequence[int | str], symbols: Sequence[str]) -> None:
        self.rules, self.habits, self.cells, self.symbols = rules, habits, cells, symbols
        self.values = [frozenset(range(len(symbols)))] * len(cells)  # that each cell may hold
        for terms in (self._terms(rule) for rule in rules if not rule.high):
            for cell, some in terms.items():
                self.values[cell] -= some

    def _terms(self, rule: Count) -> Terms:
        terms = defaultdict[int, frozenset[int]](frozenset)
        for cell, symbol in (divmod(member, len(self.symbols)) for member in rule.members):
            terms[cell] |= {symbol}
        return terms

    def _plain(self, rule: Count) -> _Rule:
        """The rule without the terms that are never true, or always."""
        terms = {cell: some & self.values[cell] for cell, some in self._terms(rule).items() if some & self.values[cell]}
        always = sum(some == self.values[cell] for cell, some in terms.items())
        terms = {cell: some for cell, some in terms.items() if some != self.values[cell]}
        return _Rule(terms, max(0, rule.low - always), min(len(terms), rule.high - always))

    def _ceilings(self, rule: _Rule) -> Iterator[tuple[Terms, int]]:
        """A rule as upper bounds alone. A lower one is an upper one on the other values."""
        if rule.high < len(rule.terms):
            yield rule.terms, rule.high
        if rule.low:
            yield {cell: self.values[cell] - some for cell, some in rule.terms.items()}, len(rule.terms) - rule.low

    def _telling(self) -> list[_Rule]:
        """The rules that no other implies, the strongest first."""
        figures = zip(self.habits.strength.tolist(), self.habits.support.astype(int).tolist(), strict=True)
        backed = zip(self.rules, figures, strict=True)
        rules = [_Rule(*self._plain(rule)[:3], *own) for rule, own in backed if rule.high]
        kept, on_cell = list[_Rule](), defaultdict[int, list[tuple[Terms, int]]](list)
        for rule in sorted(rules, key=lambda one: (-round(one.strength, 3), len(one.terms))):
            ceilings = list(self._ceilings(rule))
            if not all(_is_implied(terms, high, chain(*map(on_cell.__getitem__, terms))) for terms, high in ceilings):
                kept.append(rule)
                for ceiling in ceilings if len(rules) <= _MOST_COMPARED else ():
                    on_cell[min(ceiling[0])].append(ceiling)
        return kept

    def _name(self, cell: int) -> str:
        return f"cell {name}" if isinstance(name := self.cells[cell], int) else quoted([name])

    def _any_of(self, some: Iterable[int]) -> str:
        return quoted((self.symbols[symbol] for symbol in sorted(some)), " or ")

    def _term(self, cell: int, some: frozenset[int]) -> str:
        rest = self.values[cell] - some
        values = f"not {self._any_of(rest)}" if 2 * len(rest) < len(some) else self._any_of(some)
        return f"{self._name(cell)} is {values}"

    def _is_short(self, rule: _Rule) -> bool:
        """Whether it forbids just one combination, of a few cells."""
        ceilings = list(self._ceilings(rule))
        return len(ceilings) == 1 and ceilings[0][1] + 1 == len(rule.terms) <= _FEW_CELLS

    def _sentence(self, rule: _Rule) -> str:
        if not self._is_short(rule):
            verb = "must" if rule.low else "may"
            terms = "; ".join(self._term(*term) for term in rule.terms.items())
            return f"Of these, {_amount(rule)} {verb} be true: {terms}."
        ((terms_of, _),) = self._ceilings(rule)
        last = min(reversed(terms_of), key=lambda cell: len(self.values[cell] - terms_of[cell]) / len(terms_of[cell]))
        given = " and ".join(self._term(cell, some) for cell, some in terms_of.items() if cell != last)
        if not given or len(left := self.values[last] - terms_of[last]) > len(terms_of[last]):
            return f"Never {given}{' with ' * bool(given)}{self._term(last, terms_of[last])}."
        return f"If {given}, then {self._term(last, left)}."

    def sentence(self, rule: Count) -> str:
        if not rule.high:
            return " ".join(f"{self._name(cell)} is {self._any_of(self.values[cell])}." for cell in self._terms(rule))
        return self._sentence(self._plain(rule))

    def _rule_lines(self, rules: list[_Rule]) -> Iterator[str]:
        """Writes the rules. Those that differ only in their symbols share a line."""
        lines = defaultdict[Any, list[_Rule]](list)
        for at, rule in enumerate(rules):
            is_even = len(set(rule.terms.values())) == 1
            lines[(tuple(rule.terms), rule.low, rule.high) if is_even else at].append(rule)
        for first, *others in lines.values():
            sets = [next(iter(rule.terms.values())) for rule in (first, *others)]
            if len(set(first.terms.values())) > 1 or (not others and self._is_short(first)):
                text = self._sentence(first)
            else:
                every = frozenset().union(*(self.values[cell] for cell in first.terms))
                what = "each of: " * bool(others) + "; ".join(map(self._any_of, sorted(sets, key=sorted)))
                what = "each symbol" if set(sets) == {frozenset([symbol]) for symbol in every} else what
                text = f"Cells {quoted(self.cells[cell] for cell in first.terms)}: {_amount(first)} of {what}."
            support = min(rule.support for rule in (first, *others))
            notes = [counted(len(sets), "rule")] * bool(others) + [counted(support, "example")] * bool(support)
            yield text + f" ({', '.join(notes)})" * bool(notes)

    def _column_lines(self) -> list[str]:
        alike = defaultdict[frozenset[int], list[int]](list)
        for cell, values in enumerate(self.values):
            alike[values].append(cell)
        if len(alike) == 1:
            return [f"The symbols are {quoted(self.symbols[at] for at in sorted(self.values[0]))}. A cell holds one."]
        return [
            f"{quoted(map(self._name, cells))}: {self._any_of(values)}." for values, cells in alike.items() if values
        ]

    def text(self) -> str:
        rules, columns = self._telling(), self._column_lines()
        head = f"{counted(len(rules), 'rule')} learned from examples, besides the values of each cell."
        head += " The strongest come first, with the examples that back them." * bool(np.any(self.habits.support))
        lines = list(self._rule_lines(rules))
        is_short = len(columns) <= _COLUMN_LINES_AT_THE_TOP
        return "\n".join([head, *columns, "", *lines] if is_short else [head, *lines, "", *columns]).strip()


def _amount(rule: _Rule) -> str:
    low, high = rule.low, rule.high
    if low == high:
        return f"exactly {low}" if low else "none"
    return f"at most {high}" if not low else f"at least {low}" if high >= len(rule.terms) else f"{low} to {high}"


def _all_rules(prose: Prose) -> list[Count]:
    """With the rules that each cell holds one symbol."""
    size = len(prose.symbols)
    return [*(Count(tuple(range(at * size, (at + 1) * size)), 1, 1) for at in range(len(prose.cells))), *prose.rules]


def by_kind(prose: Prose) -> dict[str, Any]:
    """The arguments of a `Problem`."""
    names = [(cell, symbol) for cell in prose.cells for symbol in prose.symbols]
    kinds = {kind: list[Any]() for kind in (*KINDS, "counts")}
    for members, low, high in _all_rules(prose):
        named, cells = [names[member] for member in members], len({member // len(prose.symbols) for member in members})
        kind = KINDS[1 - low] if high == 1 else KINDS[2] if (low, high) == (1, cells) else "counts"
        kinds[kind].append((named, low, high) if kind == "counts" else named)
    return kinds


def _as_json(prose: Prose) -> str:
    kinds = by_kind(prose)
    kinds["counts"] = [dict(zip(Count._fields, rule, strict=True)) for rule in kinds["counts"]]
    head = {"format": "enso-rules", "version": _VERSION, "cells": list(prose.cells), "symbols": prose.symbols}
    lines = [f' "{key}": {json.dumps(value)}' for key, value in head.items()]
    lines += [
        f' "{kind}": [' + ",".join(f"\n  {json.dumps(rule)}" for rule in rules) + "]" for kind, rules in kinds.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}"


def _as_opb(prose: Prose) -> str:
    size = len(prose.symbols)
    counts = (([(1, f"x{member + 1}") for member in members], low, high) for members, low, high in _all_rules(prose))
    meaning = f"x({size} * (c - 1) + s) is true if cell c holds the s-th of {json.dumps(prose.symbols)}"
    return opb_text(len(prose.cells) * size, counts, meaning)


WRITERS: dict[str, Callable[[Prose], str]] = {"text": Prose.text, "json": _as_json, "opb": _as_opb}
