"""The energy of every answer to one question, as plain arrays.

    energy = FIRM_WEIGHT * (firm couplings, windows and nogoods paid + squared error of the balances and bounds)
           + OBJECTIVE_WEIGHT * objective + soft couplings paid

Symbols count from 0 here. A candidate is `cell * V + symbol`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from enso.methods.relations.pairs.nogoods import Forbidden
from enso.methods.relations.pairs.sums import SIZE, Windows
from enso.samplers.simd import LANES
from enso.tasks.problem import Array

FIRM_WEIGHT, OBJECTIVE_WEIGHT = 1e5, 100.0  # so that no habit outweighs the objective, and neither outweighs a rule
TOLERANCE = 1e-3  # energies that are closer count as equal
ROUNDING = 1e-7  # a firm energy below this is 0
LEAST_FIRM = 0.1  # is added to any other, since a balance may be missed by very little
_CLOSED = 0.5
_USUAL_COST, _LEAST_COST = 0.5, 0.03  # of changing a cell. They were chosen on generated additions and subset sums
_EVEN_PACES = np.ones(LANES, np.float32)
# Balances would hold a chain at its first answer. These were chosen on generated assignments and knapsacks.
_PACES_AGAINST_BALANCES = np.geomspace(2, 32, LANES, dtype=np.float32)


class Couplings(NamedTuple):
    """Each pair of cells is listed both ways, in order of `cells`."""

    own: Array  # [C, V]
    cells: Array  # [E]
    others: Array  # [E]
    tables: Array  # [E, V, V]

    @classmethod
    def alone(cls, own: Array) -> "Couplings":
        return cls(own, np.zeros(0, int), np.zeros(0, int), np.zeros((0, own.shape[1], own.shape[1]), own.dtype))

    def field(self, answer: Array) -> Array:  # [C] -> [C, V]
        """What each symbol would pay in each cell, with the other cells as they are. A cell at -1 is left out."""
        shown = np.flatnonzero(answer[self.others] >= 0)
        cells, costs = self.cells[shown], self.tables[shown, :, answer[self.others[shown]]]
        return self.own + np.column_stack([np.bincount(cells, column, len(answer)) for column in costs.T])

    def paid(self, answer: Array) -> Array:  # [C] -> [C]
        """A pair's cost is shared by its cells."""
        ours, theirs = answer[self.cells], answer[self.others]
        pairs = np.bincount(self.cells, self.tables[np.arange(len(ours)), ours, theirs] * (theirs >= 0), len(answer))
        return np.where(answer >= 0, self.own[np.arange(len(answer)), answer] + pairs / 2, 0)

    def among(self, is_open: Array) -> "Edges":
        place = is_open.cumsum().reshape(is_open.shape) - 1
        pair, ours, theirs = np.nonzero((self.tables != 0) & is_open[self.cells, :, None] & is_open[self.others, None])
        heads, tails = place[self.cells[pair], ours], place[self.others[pair], theirs]
        order = np.lexsort((tails, heads))
        starts = np.append(0, np.bincount(heads, minlength=is_open.sum()).cumsum())
        weights = self.tables[pair, ours, theirs][order].astype(np.float32)
        return Edges(self.own[is_open].astype(np.float32), starts, tails[order], weights)


class Edges(NamedTuple):
    """Couplings among the open candidates. Each candidate's neighbours are in rising order."""

    own: Array  # [N]
    starts: Array  # [N + 1]
    neighbours: Array  # [E]
    weights: Array  # [E]

    @property
    def heads(self) -> Array:  # [E]
        return np.arange(len(self.own)).repeat(np.diff(self.starts))

    def paid(self, is_chosen: Array) -> float:  # [N]
        pairs = self.weights[is_chosen[self.heads] & is_chosen[self.neighbours]]
        return float(self.own[is_chosen].sum() + pairs.sum() / 2)


class Nogoods(NamedTuple):
    """Sets of open candidates that pay if all are chosen, and the sets that each candidate is in."""

    members: Array  # [G, 9], padded with -1
    starts: Array  # [N + 1]
    sets: Array  # [E]

    @classmethod
    def of(cls, members: Array, candidates: int) -> "Nogoods":
        sets, candidate = np.nonzero(members >= 0)[0], members[members >= 0]
        starts = np.append(0, np.bincount(candidate, minlength=candidates).cumsum())
        return cls(np.ascontiguousarray(np.sort(members)[:, ::-1]), starts, sets[candidate.argsort(kind="stable")])


def padded_together(parts: Iterable[Array]) -> Array:  # each [G, 9 or fewer] -> [G, 9]
    padded = (np.pad(part, ((0, 0), (0, SIZE - part.shape[1])), constant_values=-1) for part in parts)
    return np.concatenate([np.zeros((0, SIZE), int), *padded])


class Graph(NamedTuple):
    """What a search reads. A cell's first candidate has no weight in the balances: their targets hold it."""

    symbols: Array  # [N]
    first_of_cell: Array  # [C + 1]
    firm: Edges
    soft: Edges
    nogoods: Nogoods
    objective: Array  # [N]
    objective_paces: Array  # [R], which scale its slope for each chain
    balance_weights: Array  # [N, K]
    balance_targets: Array  # [K]
    balance_paces: Array  # [R], which scale their slope for each chain
    bounds: int  # the last so many balances are bounds: only an excess is an error

    @property
    def cell_of(self) -> Array:  # [N]
        return np.arange(len(self.first_of_cell) - 1).repeat(np.diff(self.first_of_cell))


def _paces(weights: Array) -> Array:  # [N, K] -> [R]
    """Sums in whole units would freeze the chains. So the first heeds only a usual change, the last the least."""
    costs = np.square(weights[weights.any(1)]).sum(1)
    if not costs.size or (weights % 1).any():
        return _EVEN_PACES
    return np.geomspace(_USUAL_COST / costs.mean(), _LEAST_COST / costs.min(), LANES, dtype=np.float32)


@dataclass(frozen=True)
class Landscape:
    firm: Couplings
    soft: Couplings
    balance_weights: Array  # [K, C, V]
    balance_targets: Array  # [K]
    objective: Array  # [C, V]
    windows: Windows | None = None
    forbidden: Forbidden | None = None
    bounds: int = 0  # the last so many balances are bounds: only an excess is an error

    @property
    def _beyond_pairs(self) -> list[Windows | Forbidden]:
        return [part for part in (self.windows, self.forbidden) if part]

    def _nogoods(self, is_open: Array) -> Array:  # [C, V] -> [G, 9]
        return padded_together(part.nogoods(is_open) for part in self._beyond_pairs)

    def paid(self, answer: Array) -> Array:  # [C] -> [C]
        """For firm couplings, windows and nogoods."""
        return self.firm.paid(answer) + sum(part.paid(answer) for part in self._beyond_pairs)

    def errors(self, answer: Array) -> Array:  # [C] -> [K]
        """None, if a cell is left out."""
        held = self.balance_weights[:, np.arange(len(answer)), answer]
        return (held.sum(1, dtype=float) - self.balance_targets) * (answer >= 0).all()

    def imbalance(self, errors: Array) -> Array:  # [K, ...] -> [...]
        exact, bounded = np.split(errors, [len(errors) - self.bounds])
        return np.square(exact).sum(0) + np.square(bounded.clip(0)).sum(0)

    def firm_energy(self, answer: Array) -> float:
        energy = float(self.paid(answer).sum() + self.imbalance(self.errors(answer)))
        return energy + LEAST_FIRM if energy > ROUNDING else 0.0

    def count(self, answer: Array) -> float:
        return float(self.objective[np.arange(len(answer)), answer].sum(where=answer >= 0, dtype=float))

    def terms(self, answer: Array) -> dict[str, float]:
        terms = {"firm": FIRM_WEIGHT * self.firm_energy(answer), "soft": float(self.soft.paid(answer).sum())}
        return terms | ({"objective": OBJECTIVE_WEIGHT * self.count(answer)} if self.objective.any() else {})

    def energy(self, answer: Array) -> float:
        return sum(self.terms(answer).values())

    def gains(self, answer: Array) -> Array:  # [C] -> [C]
        """How far the energy would fall if each cell alone took its best symbol."""
        at, weights = np.arange(len(answer)), self.balance_weights
        errors = self.errors(answer)[:, None, None] + weights - weights[:, at, answer, None]
        firm = self.firm.field(answer) + sum(part.field(answer) for part in self._beyond_pairs) + self.imbalance(errors)
        field = FIRM_WEIGHT * firm + OBJECTIVE_WEIGHT * self.objective + self.soft.field(answer)
        return np.where(answer >= 0, field[at, answer] - field.min(1), 0)

    def at_fault(self, answer: Array, fault_gain: float) -> Array:  # [C] -> cells, the likeliest first
        """Those that pay a firm coupling or could mend a balance. With none, those far from their lowest energy."""
        gains, paid = self.gains(answer), self.paid(answer)
        is_faulty = (paid > 0) | (gains > fault_gain)
        if not paid.any() and self.imbalance(self.errors(answer)) > ROUNDING:
            is_faulty = gains >= gains.max() / 2
        order = np.argsort(-gains, kind="stable")
        return order[is_faulty[order]]

    def keeping(self, answer: Array) -> "Landscape":  # [C]
        """The landscape of the completions of an answer, whose hidden cells are at -1."""
        is_other = (answer[:, None] >= 0) & (answer[:, None] != np.arange(self.objective.shape[1]))
        return replace(self, firm=self.firm._replace(own=self.firm.own + is_other))

    def ties(self, cell: int) -> Array:  # -> [C]
        """How strongly each cell is coupled to this one, from 0 to 1."""
        ties = np.zeros(len(self.firm.own))
        is_open = self.firm.own == 0
        for part, scale in ((self.soft, 0.1), (self.firm, 1.0)):
            others, tables = part.others[part.cells == cell], part.tables[part.cells == cell]
            tables = abs(tables) * is_open[cell, :, None] * is_open[others, None]
            np.maximum.at(ties, others, scale * tables.max((1, 2), initial=0))
        if self.balance_weights.size:
            flat = self.balance_weights - self.balance_weights[..., :1]
            shared = abs(np.einsum("ku,kjv->juv", flat[:, cell], flat)).max((1, 2))
            shared[cell] = 0
            ties = np.maximum(ties, np.square(shared / (shared.max() or 1)) * (shared > TOLERANCE))
        members, cells = self._nogoods(is_open), np.append(is_open.nonzero()[0], cell)
        ties[np.setdiff1d(cells[members[((members >= 0) & (cells[members] == cell)).any(1)]], cell)] = 1
        return ties.clip(0, 1)

    def graph(self) -> Graph:
        """A candidate is closed if it pays by itself, or beside a cell with only one left. Nothing is propagated."""
        is_open = self.firm.own < self.firm.own.min(1, keepdims=True) + _CLOSED
        field = self.firm.field(np.where(is_open.sum(1) == 1, is_open.argmax(1), -1))
        field[~is_open] = np.inf
        is_open = field < field.min(1, keepdims=True) + _CLOSED
        cells, symbols = np.nonzero(is_open)
        first = self.balance_weights[:, np.arange(len(is_open)), is_open.argmax(1)]
        weights = np.ascontiguousarray((self.balance_weights[:, cells, symbols] - first[:, cells]).T, np.float32)
        return Graph(
            symbols,
            np.append(0, is_open.sum(1).cumsum()),
            self.firm.among(is_open),
            self.soft.among(is_open),
            Nogoods.of(self._nogoods(is_open), len(cells)),
            self.objective[cells, symbols].astype(np.float32),
            _PACES_AGAINST_BALANCES if weights.size else _EVEN_PACES,
            weights,
            (self.balance_targets - first.sum(1)).astype(np.float32),
            _paces(weights[:, : weights.shape[1] - self.bounds]),
            self.bounds,
        )
