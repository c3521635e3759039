"""What the examples show besides rules: each column's values, and the JEPA's guess at hidden cells."""

from dataclasses import dataclass

import numpy as np

from enso.methods.relations.rules import Counts, Rows
from enso.samplers.answers import Array

_DRAWS, _POLISHING_ROUNDS = 64, 32
_OFTEN_EMPTY = 0.8  # of the fullest column's examples


@dataclass(frozen=True, eq=False)
class Habits:
    seen: Array  # [C, V], the examples that hold each candidate
    strength: Array  # [F], for each rule, the share of rows with shuffled columns that break it
    support: Array  # [F], the examples that meet one of its bounds, and so could have broken it
    bias: Array  # [C, V]
    mixing: Array  # [heads, C, C]
    relations: Array  # [heads, V, V]

    @classmethod
    def unknown(cls, rules: Counts) -> "Habits":
        """For rules that were stored without their examples' counts."""
        shape, none = (rules.cells, rules.symbols), np.zeros(len(rules))
        return cls(np.ones(shape), none, none, np.zeros(shape), *(np.zeros((0, size, size)) for size in shape))

    def check(self, rules: Counts) -> None:
        heads, (cells, symbols) = len(self.mixing), rules.shape
        wanted = [(cells, symbols), (len(rules),), (len(rules),), (cells, symbols)]
        if [part.shape for part in vars(self).values()] != [*wanted, (heads, cells, cells), (heads, symbols, symbols)]:
            raise ValueError("the learned habits do not fit the rules")

    @property
    def is_optional(self) -> Array:  # [C]
        """The columns that examples often leave empty, where others are filled."""
        known = self.seen.sum(1)
        return known < _OFTEN_EMPTY * known.max() - 2 * np.sqrt(known.max())  # by more than chance

    def energies(self, row: Rows) -> Array:  # [C] -> [C, V]
        """Of each symbol in each cell, given the row's shown cells."""
        shown = np.flatnonzero(row)
        logits = self.bias + (self.mixing[:, :, shown] @ self.relations[:, :, row[shown] - 1].swapaxes(1, 2)).sum(0)
        logits = np.where((self.seen > 0) | ~self.seen.any(1, keepdims=True), logits, logits - 30)
        return logits.max(1, keepdims=True) - logits

    def likeliest(self, rules: Counts, row: Rows, found: Rows, random: np.random.Generator) -> Rows:
        """The completion of lowest energy that obeys the rules: of `found`, the JEPA's draws, and their neighbours."""
        hidden = np.flatnonzero((row == 0) & (found > 0))
        if not (row.any() and len(hidden) and len(self.mixing)):  # a blank row is to get a new answer for each seed
            return found
        energies, each = self.energies(row)[hidden], np.arange(len(hidden))
        noise = random.gumbel(size=(_DRAWS, *energies.shape)) * (np.arange(_DRAWS) > 0)[:, None, None]
        rows = np.tile(found, (_DRAWS, 1))
        rows[:, hidden] = (energies - noise).argmin(-1) + 1
        for _ in range(_POLISHING_ROUNDS):
            rows = np.vstack([found, rows[rules.accepts(rows)]])
            best = int(energies[each, rows[:, hidden] - 1].sum(1).argmin())
            if not best and len(noise) == 0:
                break
            found, noise = rows[best], noise[:0]
            cells, symbols = np.nonzero(energies < energies[each, found[hidden] - 1, None] - 1e-3)
            rows = np.tile(found, (len(cells), 1))
            rows[np.arange(len(cells)), hidden[cells]] = symbols + 1
        return found
