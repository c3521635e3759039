"""What was learned, as plain arrays: the rules, and the habits that choose among the rows that they allow.

A rule says that a row holds between so many and so many of a set of candidates. A candidate is `cell * V + symbol - 1`.
A row's energy is how far its counts lie outside their bounds, summed.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np

from enso.methods.relations.rows.surprise import STORED, Surprise
from enso.system.compiled import compiled, inlined
from enso.tasks.factors import listed_by
from enso.tasks.problem import Array, Flags, Numbers, Problem, as_groups, starts_of

MOST_CANDIDATES_FOR_COUNTS = 4096  # with more, only pairs of cells are tied
Rows = Array  # [B, C], symbols from 1, with 0 for a hidden cell
_DRAWS, _POLISHING_ROUNDS, _MENDING_ROUNDS = 64, 32, 12
_OFTEN_EMPTY = 0.8  # of the fullest column's examples


class Count(NamedTuple):
    members: tuple[int, ...]  # in rising order
    low: int
    high: int

    def cells(self, symbols: int) -> set[int]:
        return {member // symbols for member in self.members}


class Trust(NamedTuple):
    noise: float = 0.0  # the share of the examples' cells that seem to be wrong
    doubt: float = 0.0  # the share of the proposed sets that had too little evidence to be kept
    plenty: float = 0.0  # the examples, over how many it takes to show that two cells always differ
    told_apart: float = 0.5  # how often a classifier tells the examples from the rules' own rows
    past_limit: float = 0.0  # 1 if there were too many candidates to look for counts


@inlined
def _held_and_hidden(row: Rows, cells: Numbers, digits: Numbers, first: int, last: int) -> tuple[int, int]:
    held = hidden = 0
    for at in range(first, last):
        held += row[cells[at]] == digits[at]
        hidden += row[cells[at]] == 0 and (at == first or cells[at] != cells[at - 1])
    return held, hidden


@compiled
def _count(rows: Rows, symbols: int, starts: Numbers, members: Numbers) -> tuple[Numbers, Numbers]:
    held, hidden = np.zeros((len(rows), len(starts) - 1), np.int32), np.zeros((len(rows), len(starts) - 1), np.int32)
    cells, digits = members // symbols, members % symbols + 1
    for row in range(len(rows)):
        for rule in range(len(starts) - 1):
            first, end = starts[rule], starts[rule + 1]
            held[row, rule], hidden[row, rule] = _held_and_hidden(rows[row], cells, digits, first, end)
    return held, hidden


@compiled
def _accepts(rows: Rows, symbols: int, starts: Numbers, members: Numbers, low: Numbers, high: Numbers) -> Flags:
    """Flags the rows that fit. It leaves a row at its first broken rule, since most that are tried break one."""
    flags, cells, digits = np.ones(len(rows), np.bool_), members // symbols, members % symbols + 1
    for row in range(len(rows)):
        for rule in range(len(low)):
            held, hidden = _held_and_hidden(rows[row], cells, digits, starts[rule], starts[rule + 1])
            if held > high[rule] or held + hidden < low[rule]:
                flags[row] = False
                break
    return flags


@compiled
def _descend(row: Rows, cells: Array, energies: Array, rooms: Numbers, first: Numbers, rules: Numbers) -> None:
    """Lowers a row's energy. `rooms`, [2, F], has how far counts may rise and fall, and `rules` each candidate's."""
    symbols, change = energies.shape[1], np.zeros(rooms.shape[1], np.int32)
    for _ in range(_POLISHING_ROUNDS):
        most, best = 1e-3, (0, 0)
        for at, cell in enumerate(cells):
            old = cell * symbols + row[cell] - 1
            left = rules[first[old] : first[old + 1]]
            for new in range(cell * symbols, (cell + 1) * symbols):
                gain = energies[at, old % symbols] - energies[at, new % symbols]
                if gain > most:
                    entered, fits = rules[first[new] : first[new + 1]], True
                    for sign, some in ((1, entered), (-1, left)):
                        for rule in some:
                            change[rule] += sign
                    for some in (entered, left):
                        for rule in some:
                            fits, change[rule] = fits and -rooms[1, rule] <= change[rule] <= rooms[0, rule], 0
                    if fits:
                        most, best = gain, (old, new)
        if best[0] == best[1]:
            break
        for sign, candidate in ((-1, best[0]), (1, best[1])):
            for rule in rules[first[candidate] : first[candidate + 1]]:
                rooms[0, rule], rooms[1, rule] = rooms[0, rule] - sign, rooms[1, rule] + sign
        row[best[1] // symbols] = best[1] % symbols + 1


@dataclass(frozen=True, eq=False)
class Counts:
    shape: Numbers  # C and V
    sizes: Numbers  # [F]
    members: Numbers  # [E], rule after rule
    low: Numbers  # [F]
    high: Numbers  # [F]

    def __post_init__(self) -> None:
        """The kernel checks no bounds, so a file's numbers must be right."""
        fits: Any = self.shape.shape == (2,) and self.sizes.shape == self.low.shape == self.high.shape == (len(self),)
        fits = fits and self.shape.min() > 0 and self.members.shape == (self.sizes.sum(),) and (self.sizes > 0).all()
        if not (fits and ((self.members >= 0) & (self.members < self.cells * self.symbols)).all()):
            raise ValueError("the learned rules do not fit together")

    @classmethod
    def of(cls, cells: int, symbols: int, rules: Iterable[Count]) -> "Counts":
        listed = list(rules)
        sizes, members = [len(one.members) for one in listed], [member for one in listed for member in one.members]
        parts = (cells, symbols), sizes, members, [one.low for one in listed], [one.high for one in listed]
        return cls(*(np.array(part, np.int32) for part in parts))

    @classmethod
    def from_arrays(cls, **arrays: Any) -> "Counts":
        return cls(**{name: np.asarray(array).astype(np.int32) for name, array in arrays.items()})

    @property
    def cells(self) -> int:
        return int(self.shape[0])

    @property
    def symbols(self) -> int:
        return int(self.shape[1])

    @cached_property
    def starts(self) -> Numbers:  # [F + 1]
        return starts_of(self.sizes)

    @cached_property
    def rule_of_member(self) -> Numbers:  # [E]
        return np.arange(len(self), dtype=np.int32).repeat(self.sizes)

    def __bool__(self) -> bool:
        """No rules at all are still a result."""
        return True

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Count]:
        for at, (low, high) in enumerate(zip(self.low.tolist(), self.high.tolist(), strict=True)):
            yield Count(tuple(self.members[self.starts[at] : self.starts[at + 1]].tolist()), low, high)

    def apart_from(self, cells: Array) -> "Counts":
        """What the rules say of the other cells, whatever these hold."""
        rules, gone = [], set(np.asarray(cells).tolist())
        for members, low, high in self:
            free = len(gone & {member // self.symbols for member in members})
            if kept := tuple(member for member in members if member // self.symbols not in gone):
                rules.append(Count(kept, max(0, low - free), high))
        return Counts.of(self.cells, self.symbols, rules)

    def held_and_hidden(self, rows: Rows) -> tuple[Numbers, Numbers]:  # -> [B, F] twice
        """How many members each row holds, and how many of the rule's cells it hides."""
        return _count(np.ascontiguousarray(rows, np.int32), self.symbols, self.starts, self.members)

    def energies(self, rows: Rows) -> Numbers:  # -> [B, F]
        """How far each count lies outside its bounds. Hidden cells get the benefit of the doubt."""
        held, hidden = self.held_and_hidden(rows)
        return np.asarray((held - self.high).clip(0) + (self.low - held - hidden).clip(0))

    def accepts(self, rows: Rows) -> Flags:  # -> [B]
        rows = np.ascontiguousarray(rows, np.int32)
        return _accepts(rows, self.symbols, self.starts, self.members, self.low, self.high)

    @cached_property
    def _by_candidate(self) -> list[Array]:  # -> [C * V + 1], [E]
        return listed_by(self.members, self.cells * self.symbols, self.rule_of_member)

    def descended(self, row: Rows, cells: Array, energies: Array) -> Rows:  # [C], [H], [H, V] -> [C]
        """Changes one of these cells at a time in a row that fits, by the best change after which it still does."""
        (held,), (hidden,) = self.held_and_hidden(row[None])
        rooms, row = np.stack([self.high - held, held + hidden - self.low]), row.astype(np.int32)
        _descend(row, cells, energies.astype(float), rooms, *self._by_candidate)
        return row

    def problem(self, sentence: Callable[[Count], str] = str) -> Problem:
        """The rules as a `Problem`, with a group for each cell before them."""
        ones, candidates = np.ones(self.cells, int), self.cells * self.symbols
        cells = ones * self.symbols, np.arange(candidates), ones, ones
        groups, origin = as_groups(*map(np.append, cells, (self.sizes, self.members, self.low, self.high)))

        def rule_of(factor: int) -> str:
            at = origin[factor] - self.cells
            return sentence(next(islice(self, at, None))) if at >= 0 else "a cell holds one symbol"

        return Problem.from_arrays(candidates, *groups).but(rule_of=rule_of)


@dataclass(frozen=True, eq=False)
class Habits:
    """What the examples show besides rules: each column's values, and the JEPA's guess at hidden cells."""

    seen: Array  # [C, V], the examples that hold each candidate
    strength: Array  # [F], for each rule, the share of rows with shuffled columns that break it
    support: Array  # [F], the examples that meet one of its bounds, and so could have broken it
    bias: Array  # [C, V]
    mixing: Array  # [heads, C, C]
    relations: Array  # [heads, V, V]
    surprise: Surprise | None = None  # only where rules are missing

    @classmethod
    def from_arrays(cls, **arrays: Any) -> "Habits":
        parts = [arrays.pop(name) for name in STORED if name in arrays]
        return cls(**arrays, surprise=Surprise(*parts) if parts else None)

    def arrays(self) -> dict[str, Array]:
        own = {name: part for name, part in vars(self).items() if name != "surprise"}
        return own | (dict(zip(STORED, vars(self.surprise).values(), strict=True)) if self.surprise else {})

    @classmethod
    def unknown(cls, rules: Counts) -> "Habits":
        """Habits that prefer nothing, for rules that were stored without their examples' counts."""
        shape, none = (rules.cells, rules.symbols), np.zeros(len(rules))
        mixing, relations = (np.zeros((0, size, size)) for size in shape)
        return cls(np.ones(shape), none, none, np.zeros(shape), mixing, relations)

    def check(self, rules: Counts) -> None:
        heads, (cells, symbols) = len(self.mixing), rules.shape
        wanted = [(cells, symbols), (len(rules),), (len(rules),), (cells, symbols)]
        wanted += [(heads, cells, cells), (heads, symbols, symbols)]
        if [part.shape for part in self.arrays().values()][: len(wanted)] != wanted:
            raise ValueError("the learned habits do not fit the rules")
        if self.surprise:
            self.surprise.check(cells, symbols)

    def excess(self, rows: Rows) -> Array:  # [B, C] -> [B, C]
        """How much more surprising each cell is than an example's may be."""
        return self.surprise.excess(rows) if self.surprise else np.zeros(rows.shape)

    @property
    def is_optional(self) -> Array:  # [C]
        """The columns that examples often leave empty, where others are filled."""
        known = self.seen.sum(1)
        return known < _OFTEN_EMPTY * known.max() - 2 * np.sqrt(known.max())  # by more than chance

    def energies(self, row: Rows) -> Array:  # [C] -> [C, V]
        """Of each symbol in each cell, given the row's shown cells."""
        shown = np.flatnonzero(row)
        logits = self.bias + (self.mixing[:, :, shown] @ self.relations[:, :, row[shown] - 1].swapaxes(1, 2)).sum(0)
        if self.surprise:
            cells, places = np.nonzero(self.surprise.values > 0)
            symbols = self.surprise.values[cells, places].astype(int) - 1
            logits[cells, symbols] -= self.surprise.energies(row[None])[cells, 0, places]
        logits = np.where((self.seen > 0) | ~self.seen.any(1, keepdims=True), logits, logits - 30)
        return logits.max(1, keepdims=True) - logits

    def likeliest(self, rules: Counts, row: Rows, found: Rows, random: np.random.Generator) -> Rows:
        """The completion of lowest energy that obeys the rules: of `found`, the JEPA's draws, and their neighbours.

        If that one is surprising, the draws are mended until one is not.
        """
        hidden = np.flatnonzero((row == 0) & (found > 0))
        if not (len(hidden) and len(self.mixing) and (row.any() or self.surprise)):
            return found
        energies, rows = self.energies(row)[hidden], np.tile(found, (1 + _DRAWS, 1))
        if not row.any():  # a blank row is to get a new answer for each seed
            energies = np.where(self.seen[hidden] > 0, 0.0, 30.0)
        ends = np.exp(energies.min(1) - energies.T).cumsum(0)  # [V, H], of each symbol's share
        rows[1:, hidden] = 1 + (ends[:-1, None] < ends[-1] * random.random((_DRAWS, len(hidden)))).sum(0)
        if row.any():
            rows[1, hidden] = energies.argmin(1) + 1

        def lowest_of(some: Rows) -> Rows:  # [B, C] -> [C]
            return some[energies[np.arange(len(hidden)), some[:, hidden] - 1].sum(1).argmin()]

        rows[0] = found = rules.descended(lowest_of(rows[rules.accepts(rows)]), hidden, energies)
        for _ in range(_MENDING_ROUNDS if self.excess(found[None]).any() else 0):
            if len(usual := rows[rules.accepts(rows) & ~self.excess(rows).any(1)]):
                return lowest_of(usual)
            rows = cast(Surprise, self.surprise).mended(rows, hidden)
        return found
