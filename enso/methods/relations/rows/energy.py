"""The energy of valid rows, and how a row with hidden cells is completed by it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from enso.methods.relations.answering import Find, Found, as_found
from enso.methods.relations.answers import keeping
from enso.methods.relations.rows.rules import Count, Counts, Habits
from enso.search.driver import Outcome
from enso.tasks.problem import Array, Problem


class RowEnergy:
    """A question is a row whose known cells must stay."""

    def __init__(self, rules: Counts, habits: Habits, sentence: Callable[[Count], str]) -> None:
        self.rules, self.habits, self.numbers = rules, habits, np.arange(1, rules.symbols + 1)
        self.problem = rules.problem(sentence)

    def places(self, rows: Array) -> Array:  # the task's numbers -> from 0, with -1 for a hidden cell
        return rows - np.int64(1)

    def problems(self, questions: Array) -> Iterator[Problem]:
        return (keeping(self.problem, row) for row in self.places(questions))

    def answered(self, question: Array, outcome: Outcome, find: Find, seed: list[int]) -> Found:
        """The likeliest completion that it finds.

        Rules that the known cells break are set aside. Columns that are often empty stay so, if nothing fits them.
        """

        def completed(rules: Counts, row: Array) -> tuple[Array, Outcome]:
            return (found := as_found(find(keeping(rules.problem(), self.places(row))))).answer + 1, found.outcome

        def likeliest(rules: Counts, row: Array, last: Outcome) -> Array:
            return row if last.is_unique else self.habits.likeliest(rules, question, row, np.random.default_rng(seed))

        rules, row, last = self.rules, (first := as_found(outcome)).answer + 1, outcome
        if not first.energy:
            return first._replace(answer=likeliest(rules, row, outcome) - 1)
        if (is_broken := rules.energies(question[None])[0] > 0).any():
            rules = Counts.of(rules.cells, rules.symbols, compress(rules, ~is_broken))
            row, last = completed(rules, question)
        optional = np.flatnonzero(self.habits.is_optional & (question == 0))
        if len(optional) and not rules.accepts(row[None]):
            row, last = completed(rules.apart_from(optional), question)
            row[optional] = 0
            row = filled if rules.accepts((filled := completed(rules, row)[0])[None]) else row
            last = replace(last, is_unique=None)
        row = np.where(question > 0, question, row)
        row = likeliest(rules, row, last) if rules.accepts(row[None]) else row
        outcome = replace(last, problem=outcome.problem, is_impossible=outcome.is_impossible)
        return Found(row - 1, outcome, float(self.rules.energies(row[None]).sum()))
