"""Writes the `Problem` of one question, from the rules that a pair model learned."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from enso.methods.relations.answering import Find, Found, as_found
from enso.methods.relations.answers import as_flags
from enso.methods.relations.pairs.nogoods import candidates_for
from enso.methods.relations.pairs.parities import nogoods_for
from enso.methods.relations.pairs.prose import Prose
from enso.methods.relations.pairs.sums import in_whole_units, whole_sums
from enso.methods.relations.pairs.windows import cells_around, window_tables
from enso.search.driver import Outcome
from enso.tasks.factors import NO_LIMIT, SoftCosts, Sums, Tables, joined
from enso.tasks.problem import OBJECTIVE_WEIGHT, Array, Problem, as_groups, starts_of


class PairEnergy:
    """Writes problems from the model's buffers, its `arrays`. `soft` gives the network's costs, if it has a say."""

    def __init__(
        self, arrays: Mapping[str, Array], task: Any, columns: int, soft: Callable[[Array], Iterable[SoftCosts]] | None
    ) -> None:
        self.arrays, self.task, self._soft, self.numbers = arrays, task, soft, arrays["symbols"]
        (self.cells, self.symbols), (self.asked, self.alphabet) = arrays["objective"].shape, arrays["unseen"].shape
        self.around = cells_around(self.cells, columns) if columns and len(arrays["window_weights"]) else None
        self._fixed_ends = np.array(np.divmod(np.flatnonzero(arrays["fixed"]), self.cells * self.symbols))
        self._fixed_ends = self._fixed_ends[:, self._fixed_ends[0] < self._fixed_ends[1]]
        self._has_ties = arrays["tie"].any()
        self._alike = [(at, alike) for at, alike in enumerate(arrays["alike"]) if alike.any()]
        self._weights = np.concatenate([arrays["balance_weights"], arrays["bound_weights"]], dtype=float)
        self._totals = np.concatenate([arrays["balance_predictor"], arrays["bound_limits"]], dtype=float)

    @cached_property
    def prose(self) -> Prose:
        return Prose(self.arrays, self.task)

    def places(self, rows: Array) -> Array:  # the task's numbers -> from 0, with -1 for any other
        return self.arrays["places"][rows[..., : self.cells]]

    def _planes(self, question: Array) -> Array:  # -> [planes, C]
        return question[: len(self.arrays["local"]) * self.cells].reshape(-1, self.cells)

    def _features(self, question: Array) -> Array:  # -> [Q]
        return self.alphabet * np.arange(self.asked) + question[: self.asked]

    def _ruled_out(self, question: Array) -> Array:  # -> [C, V]
        is_out = (self.arrays["bias"] | self.arrays["clue"][self._features(question)].any(0)).reshape(self.cells, -1)
        for plane, local in zip(self._planes(question), self.arrays["local"], strict=True):
            is_out |= local[plane]
        return is_out

    def is_padding(self, question: Array) -> Array:  # -> [C]
        """The cells in which no label holds any symbol, where rows are padded."""
        return np.asarray(self._ruled_out(question).all(1) & bool(self.task.padding))

    def _clashes(self, question: Array, is_open: Array) -> Array:  # [C, V] -> [P, 2]
        """Pairs that never stand together. One with a closed candidate is left out, as it would blame a right cell."""
        flags, symbols, found = is_open.ravel(), self.symbols, [self._fixed_ends]
        for at, alike in self._alike:
            kinds = (self._planes(question)[at, :, None] * symbols + np.arange(symbols)).ravel()
            some = np.flatnonzero(flags & alike[:, np.unique(kinds[flags])].any(1)[kinds])
            found.append(some[np.array(np.nonzero(alike[kinds[some]][:, kinds[some]]))])
        if self._has_ties:
            tie, cell, *held = np.nonzero(self.arrays["tie"][:, self._features(question)])
            found.append(self.arrays["ends"][:, tie, cell] * symbols + held)
        ends = np.hstack(found)
        one, other = ends[:, flags[ends[0]] & flags[ends[1]] & (ends[0] // symbols != ends[1] // symbols)]
        keys = np.unique(np.minimum(one, other) * len(flags) + np.maximum(one, other))
        return np.column_stack(np.divmod(keys, len(flags)))

    def _given(self, table: Array, question: Array) -> Array:  # [..., W, V] -> [..., C, V]
        """A candidate's weight is its cell's, and that of what each plane of the question holds there."""
        rows = (self.cells + at * self.alphabet + plane for at, plane in enumerate(self._planes(question)))
        return sum((table[..., some, :] for some in rows), table[..., : self.cells, :])

    def _sums(self, question: Array, is_open: Array, is_padding: Array) -> tuple[Array, Array, Array]:
        """The sums' whole weights, [K, N], and their bounds. One over padding says nothing."""
        if not len(self._weights):
            return np.zeros((0, is_open.size), np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)
        weights = self._given(self._weights, question)
        is_void = np.ptp(weights[:, is_padding], axis=2).any(1)
        totals = self._totals[:, np.arange(self.asked), question].sum(1)
        weights, low, high = whole_sums(weights, totals, is_open, len(self.arrays["balance_weights"]))
        return weights, low * ~is_void, np.where(is_void, NO_LIMIT, high)

    def _covers(self, question: Array, is_padding: Array) -> tuple[Array, Array, Array]:
        """The covers, as `_sums` gives the sums."""
        covers: Any = self.arrays["covers"]
        low = ~covers[..., is_padding.repeat(self.symbols)].any((1, 2))
        return covers[:, np.append(self._features(question), -1)].any(1), low, np.full(len(low), NO_LIMIT)

    def _problem(self, question: Array, soft: SoftCosts | None) -> Problem:
        arrays, is_out = self.arrays, self._ruled_out(question)
        is_padding = self.is_padding(question) if self.task.padding else np.zeros(self.cells, bool)
        is_open, is_out[is_padding, 0] = ~is_out, False
        sets = [candidates_for(arrays["nogoods"], question, self.alphabet)] if len(arrays["nogoods"]) else []
        if len(arrays["parity_nogoods"]):
            sets.append(nogoods_for(arrays["parity_asked"], arrays["parity_nogoods"], question))
        if arrays["has_couplings"] and (self._fixed_ends.size or self._alike or self._has_ties):
            sets.append(self._clashes(question, is_open))
        sets = [some[np.append(is_open, True)[some].all(1)] for some in sets]
        sizes = joined([(some >= 0).sum(1) for some in sets])
        weights, low, high = self._sums(question, is_open, is_padding)
        if len(arrays["covers"]):
            both = zip((weights, low, high), self._covers(question, is_padding), strict=True)
            weights, low, high = map(np.concatenate, both)
        is_count = (weights.max(1) == 1) & (low <= high)
        nothing, counted = np.zeros(self.cells, int), weights[is_count] > 0
        counts = (
            (nothing + self.symbols, np.arange(is_out.size), nothing + 1, nothing + 1),
            (is_out.sum(1), np.flatnonzero(is_out), nothing, np.where(is_out.any(1), 0, 1)),
            (sizes, joined([some[some >= 0] for some in sets]), 0 * sizes, sizes - 1),
            (counted.sum(1), counted.nonzero()[1], low[is_count], high[is_count].clip(max=is_out.size)),
        )
        groups, origin = as_groups(*map(joined, zip(*counts, strict=True)))
        problem, others = Problem.from_arrays(is_out.size, *groups), weights[~is_count]
        parts = others.nonzero()[1].astype(np.int32), others[others > 0], low[~is_count], high[~is_count]
        problem.sums = Sums(starts_of((others > 0).sum(1)), *parts)
        if self.around is not None:
            plane = question[: self.cells] if self.asked >= self.cells else nothing
            kinds = np.where(is_open, arrays["window_kinds"][plane], -1)
            problem.tables = Tables.of(window_tables(kinds, self.around, arrays["window_weights"]))
        if arrays["objective"].any() or arrays["prices"].any():
            level, lean = np.divmod(arrays["objective"], 1)
            prices = level + self._given(arrays["prices"], question)
            (whole,), (offset,), (unit,), _ = in_whole_units(prices[None], is_open)
            problem = problem.but(objective=whole.ravel(), objective_unit=float(unit), objective_offset=float(offset))
            soft = SoftCosts(OBJECTIVE_WEIGHT * lean.ravel().astype(float)) if lean.any() else soft
        sums = np.append(origin - 2 * self.cells - len(sizes), len(counted) + np.arange(len(others)))
        problem.rule_of = partial(self._rule_of, problem.but(), question, sums, np.argsort(~is_count, kind="stable"))
        problem.soft = soft
        return problem

    def _rule_of(self, problem: Problem, question: Array, places: Array, sums: Array, factor: int) -> str:
        """A factor's rule in words. `places` has its place among the `sums`, or less than 0 for a nogood."""
        members = problem.members_of(factor)
        if factor >= len(places):
            return self.prose.window(members[0] // self.symbols)
        if places[factor] >= 0:
            return self.prose.sum(int(sums[places[factor]]))
        if factor >= self.cells:
            return self.prose.never(members, question)
        return f"{self.prose.cell(factor)} holds one symbol"

    def problems(self, questions: Array) -> Iterator[Problem]:  # [B, Q or more]
        asked = questions[:, : self.asked].astype(np.int64) if len(questions) else questions
        return map(self._problem, asked, self._soft(asked) if self._soft and len(asked) else [None] * len(asked))

    def answered(self, question: Array, outcome: Outcome, find: Find, seed: list[int]) -> Found:
        return as_found(outcome)

    def gains(self, problem: Problem, answer: Array) -> Array:  # [C] -> [C]
        """How far the soft costs would fall if a cell took the best symbol that leaves the answer fitting."""
        gains, (is_chosen, is_hidden) = np.zeros(len(answer)), as_flags(problem, answer)
        if problem.soft and self._soft:
            field = problem.soft.field(is_chosen).reshape(len(answer), -1)
            savings = (field[np.arange(len(answer)), answer, None] - field) * (answer >= 0)[:, None]
            for cell, symbol in np.argwhere(savings > 1):
                changed = as_flags(problem, np.where(np.arange(len(answer)) == cell, symbol, answer))[0]
                if savings[cell, symbol] > gains[cell] and problem.cost(changed) <= problem.cost(is_chosen):
                    gains[cell] = gains[cell] if problem.distances(changed, is_hidden).any() else savings[cell, symbol]
        return gains

    def surprises(self, problem: Problem, answer: Array) -> Array:  # [C] -> [C]
        """By how much each cell's gain is past what nearly all held-out labels keep within."""
        return (self.gains(problem, answer) - self.arrays["fault_gain"]).clip(0)
