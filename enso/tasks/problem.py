"""The one form of energy. Every family compiles to it, every learner writes it, and every search reads it.

Its hard factors are numbered in a row: the groups, which bound how many of their candidates are chosen, then the
weighted sums, the tables, and those on connected parts. An objective and soft costs rank the answers that keep all.
"""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enso.errors import DataError
from enso.tasks.factors import NO_LIMIT, SoftCosts, Sums, Tables, diagram_clauses, joined, owners_of
from enso.tasks.factors import Array as Array
from enso.tasks.factors import Flags as Flags
from enso.tasks.factors import Numbers as Numbers
from enso.tasks.factors import starts_of as starts_of
from enso.tasks.stating import Numbering, listed
from enso.tasks.stating import check_size as check_size

Groups = Iterable[Iterable[Hashable]]
Terms = Iterable[tuple[int, str]]  # weights, and the names of their literals
KINDS = ("exactly_one", "at_most_one", "at_least_one")
EXACTLY_ONE, AT_MOST_ONE, AT_LEAST_ONE = range(3)
ALLOWED_COUNTS = np.array([[1, 1], [0, 1], [1, 2**30]], np.int32)  # the least and the most, for each kind
HARD_WEIGHT, OBJECTIVE_WEIGHT = 1e5, 100.0  # so that soft costs do not outweigh the objective, nor either a rule
_WORDS, _NAMES_SHOWN = ("exactly", "at most", "at least"), 8


def opb_text(
    variables: int, sums: Iterable[tuple[Terms, int, int]], comment: str = "", spare: str = "x1", objective: Terms = ()
) -> str:
    """Each sum has its terms and its bounds. OPB has only = and >=.

    A constraint needs a term, so an empty one that cannot be met asks too much of the variable `spare`.
    """
    lines: list[str] = []
    for given, low, high in sums:
        if not (terms := list(given)):
            is_broken = not low <= 0 <= high
            lines, variables = lines + [f"+1 {spare} >= 2 ;"] * is_broken, max(variables, is_broken)
            continue
        plus, minus = (" ".join(f"{sign * weight:+} {name}" for weight, name in terms) for sign in (1, -1))
        least, most = (sum(side(weight, 0) for weight, _ in terms) for side in (min, max))
        sides = [f"{plus} >= {low} ;"] * (low > least) + [f"{minus} >= {-high} ;"] * (high < most)
        lines += [f"{plus} = {low} ;"] if low == high else sides
    head = [f"* #variable= {variables:d} #constraint= {len(lines)}", *[f"* {comment}"] * bool(comment)]
    costs = " ".join(f"{weight:+} {name}" for weight, name in objective)
    return "\n".join([*head, *[f"min: {costs} ;"] * bool(costs), *lines])


class Group(tuple[Hashable, ...]):
    """A factor's members, whose count or sum may be from `low` to `high`. Printed, it says which rule it is."""

    low: int
    high: int
    label: str

    def __str__(self) -> str:
        return self.label


def as_groups(sizes: Array, members: Array, low: Array, high: Array) -> tuple[list[Array], Array]:  # [F], [E], [F], [F]
    """Counts as the kinds, sizes, members and quotas of groups, in order of kind. Also the count that each came from.

    A count may need two groups, or none. A quota past the size says no more than one just past it.
    """
    is_exact = low == high
    kinds, origin = np.nonzero([is_exact, ~is_exact & (high < sizes), ~is_exact & (low > 0)])
    quotas = np.where(kinds == AT_LEAST_ONE, np.minimum(low, sizes + 1)[origin], high[origin])
    shifts = starts_of(sizes)[origin] - (starts := starts_of(sizes[origin]))[:-1]
    return [kinds, sizes[origin], members[np.arange(starts[-1]) + shifts.repeat(sizes[origin])], quotas], origin


class Problem:
    """A candidate is any hashable name. Inside, candidates are numbered, and groups are sorted by kind."""

    names: Sequence[Hashable]  # [N]
    kinds: Numbers  # [F]
    sizes: Numbers  # [F]
    members: Numbers  # [E], group after group
    quotas: Numbers  # [F], which stand for the "one" of each kind
    sums, tables = Sums.of(), Tables.of()
    parts: Sequence[Any] = ()  # each a `Parts`
    objective: Array | None = None  # [N], whole numbers
    objective_unit: Fraction | float = 1.0
    objective_offset = 0.0
    soft: SoftCosts | None = None
    rule_of: Callable[[int], str] | None = None  # the learned rule that a factor came from, in words

    def __init__(
        self,
        exactly_one: Groups | None = (),
        at_most_one: Groups | None = (),
        at_least_one: Groups | None = (),
        counts: Iterable[tuple[Iterable[Hashable], int, int]] | None = (),
        *,
        sums: Iterable[tuple[Mapping[Any, float], float | None, float | None]] | None = None,
        tables: Iterable[Groups] | None = None,
        minimise: Mapping[Any, float] | None = None,
    ) -> None:
        """Each of `counts` is its members, and the fewest and the most of them that may be chosen.

        Each of `sums` is its members' weights, and its bounds. Each of `tables` lists the rows that may be chosen.
        """
        numbering = Numbering()
        stated = [
            [numbering.group(group, where) for where, group in listed(groups, kind)]
            for kind, groups in zip(KINDS, (exactly_one, at_most_one, at_least_one), strict=True)
        ]
        held = [(kind, own, 1) for kind, groups in enumerate(stated) for own in groups]
        for own, low, high in (numbering.count(count, where) for where, count in listed(counts, "counts")):
            sides = [(AT_MOST_ONE, own, high)] * (high < len(own)) + [(AT_LEAST_ONE, own, min(low, len(own) + 1))] * (
                low > 0
            )
            held += [(EXACTLY_ONE, own, low)] if low == high <= len(own) else sides
        held.sort(key=lambda group: group[0])
        self.sums = Sums.of([numbering.sum(given, where) for where, given in listed(sums, "sums")])
        self.tables = Tables.of(numbering.tables(tables, stated[EXACTLY_ONE]))
        if minimise is not None:
            members, weights, self.objective_unit = numbering.objective(minimise)
            self.objective = np.zeros(len(numbering.numbers), np.int64)
            self.objective[members] = weights
        kinds, groups, quotas = zip(*held, strict=True) if held else [()] * 3
        self._fill(list(numbering.numbers), kinds, list(map(len, groups)), [at for own in groups for at in own], quotas)

    def _fill(self, names: Sequence[Hashable], *arrays: Sequence[int] | NDArray[np.integer]) -> None:
        self.names = names
        self.kinds, self.sizes, self.members, self.quotas = (np.asarray(array, np.int32) for array in arrays)
        check_size(len(names), len(self.members))

    @classmethod
    def from_arrays(
        cls,
        candidates: int,
        kinds: NDArray[np.integer],
        sizes: NDArray[np.integer],
        members: NDArray[np.integer],
        quotas: NDArray[np.integer] | None = None,
    ) -> "Problem":
        """Candidates are named by their numbers. `kinds` is sorted, and no group repeats a member."""
        problem = cls.__new__(cls)
        problem._fill(range(candidates), kinds, sizes, members, np.ones_like(kinds) if quotas is None else quotas)
        return problem

    @classmethod
    def from_tables(cls, candidates: int, *tables_of_kind: Iterable[NDArray[np.integer]]) -> "Problem":
        """For each kind, arrays of candidate numbers: one group, or a row for each of several."""
        tables = [(kind, np.atleast_2d(table)) for kind, given in enumerate(tables_of_kind) for table in given]
        rows = np.array([len(table) for _, table in tables], int)
        kinds, sizes = np.repeat([kind for kind, _ in tables], rows), np.repeat([t.shape[1] for _, t in tables], rows)
        return cls.from_arrays(candidates, kinds, sizes, joined([table for _, table in tables]))

    def with_counts(
        self, sizes: Array, members: Array, low: Array, high: Array, is_kept: Flags | None = None
    ) -> "Problem":
        """A copy with further counts, and with only the groups that are kept. Tables need all of exactly one."""
        own = self.sizes, self.members, *self.bounds
        if is_kept is not None:
            own = own[0][is_kept], own[1][is_kept[self.group_of_member]], own[2][is_kept], own[3][is_kept]
        counts = map(np.append, own, (sizes, members, low, high))
        problem = Problem.from_arrays(len(self.names), *as_groups(*counts)[0])
        for name in ("names", "sums", "tables", "parts", "objective", "objective_unit", "objective_offset", "soft"):
            setattr(problem, name, getattr(self, name))
        return problem

    def but(self, **parts: Any) -> "Problem":
        """A copy with other sums, tables, costs or names."""
        vars(problem := copy.copy(self)).update(parts)
        return problem

    def __repr__(self) -> str:
        return f"<Problem of {len(self.names):,} candidates in {self.factors:,} groups>"

    @property
    def factors(self) -> int:
        return len(self.kinds) + len(self.sums.low) + len(self.tables.first_layer) - 1 + len(self.parts)

    @property
    def has_factors(self) -> bool:
        """Besides groups."""
        return self.factors > len(self.kinds)

    @property
    def has_costs(self) -> bool:
        return self.objective is not None or self.soft is not None

    @cached_property
    def starts(self) -> Numbers:  # [F + 1]
        return starts_of(self.sizes)

    @cached_property
    def group_of_member(self) -> Numbers:  # [E]
        return owners_of(self.starts)

    @cached_property
    def bounds(self) -> tuple[Numbers, Numbers]:  # [F] twice
        """The fewest and the most that may be chosen."""
        low = np.where(self.kinds == AT_MOST_ONE, 0, self.quotas)
        return low.astype(np.int32), np.where(self.kinds == AT_LEAST_ONE, 2**30, self.quotas).astype(np.int32)

    def counts(self, is_chosen: Flags) -> NDArray[np.int64]:  # [N] -> [F]
        return np.bincount(self.group_of_member.compress(is_chosen.take(self.members)), minlength=len(self.sizes))

    def distances(self, is_chosen: Flags, is_hidden: Flags | None = None) -> Array:  # [N] twice -> [F + S + T]
        """How far each hard factor is from holding. Hidden candidates get the benefit of the doubt."""
        (least, most), counts, sums, tables = self.bounds, self.counts(is_chosen), self.sums, self.tables
        is_hidden = is_hidden if is_hidden is not None and is_hidden.any() else None
        reach = counts if is_hidden is None else counts + self.counts(is_hidden)
        parts = [np.maximum(counts - most, 0) + np.maximum(least - reach, 0)]
        if len(sums.low):
            is_open = is_hidden is not None and sums.totals(is_hidden[sums.members]) > 0
            parts.append(np.where(is_open, 0, sums.distances(is_chosen)))
        if len(tables.cells):
            options, edges = np.zeros(len(counts), int), np.flatnonzero(is_chosen[self.members])
            options[self.group_of_member[edges]] = edges - self.starts[self.group_of_member[edges]]
            is_whole = np.minimum.reduceat(counts[tables.cells] == 1, tables.first_layer[:-1])
            parts.append(tables.refuse(options, self.sizes) & is_whole)
        if self.parts:
            parts.append([is_hidden is None and len(cuts) for cuts in self.cuts(is_chosen)])
        return np.concatenate(parts)

    def cuts(self, is_chosen: Flags, is_open: Flags | None = None) -> list[list[Array]]:
        """For each of `parts`, sets of which every solution has a member, and this choice has none."""
        from enso.tasks.parts import cuts_of  # here, since it needs numba

        return [cuts_of(one, is_chosen, is_open) for one in self.parts]

    def broken_groups(self, is_chosen: Flags) -> Flags:  # [N] -> [F + S + T]
        return np.asarray(self.distances(is_chosen) > 0)

    def cost(self, is_chosen: Flags) -> float:
        """By the objective."""
        units = 0 if self.objective is None else int(self.objective[is_chosen].sum())
        return float(units * self.objective_unit) + self.objective_offset

    def terms(self, is_chosen: Flags, is_hidden: Flags | None = None) -> dict[str, float]:
        """The parts of the energy."""
        terms = {"hard": HARD_WEIGHT * float(self.distances(is_chosen, is_hidden).sum())}
        terms |= {} if self.objective is None else {"objective": OBJECTIVE_WEIGHT * self.cost(is_chosen)}
        return terms | ({} if self.soft is None else {"soft": self.soft.paid(is_chosen)})

    def members_of(self, factor: int) -> list[int]:
        if factor < len(self.kinds):
            return self.members[self.starts[factor] : self.starts[factor + 1]].tolist()
        if factor >= self.factors - len(self.parts):
            return list(range(self.parts[factor - self.factors].low.size))
        if (table := factor - len(self.kinds) - len(self.sums.low)) < 0:
            return self.sums.terms(factor - len(self.kinds))[0].tolist()
        cells = self.tables.cells[self.tables.first_layer[table] : self.tables.first_layer[table + 1]]
        return [member for cell in cells for member in self.members_of(cell)]

    def group(self, factor: int, label: str | None = None) -> Group:
        group, at = Group(self.names[at] for at in self.members_of(factor)), factor - len(self.kinds)
        shown = ", ".join(f"{name!r:.40}" for name in group[:_NAMES_SHOWN]) + ", ..." * (len(group) > _NAMES_SHOWN)
        if at < 0:
            low, high = (int(bound[factor]) for bound in self.bounds)
            group.low, group.high = low, min(high, max(len(group), low))
            own = f"{_WORDS[self.kinds[factor]]} {self.quotas[factor]} of [{shown}]"
        elif at < len(self.sums.low):
            group.low, group.high, own = int(self.sums.low[at]), int(self.sums.high[at]), f"sum {at} over [{shown}]"
        elif factor >= self.factors - len(self.parts):
            group.low, group.high, own = 0, 0, f"the connected parts of [{shown}]"
        else:
            group.low = group.high = int(np.diff(self.tables.first_layer)[at := at - len(self.sums.low)])
            own = f"table {at} over [{shown}]"
        group.label = label or (self.rule_of(factor) if self.rule_of else own)
        return group

    def flags(self, chosen: Iterable[Hashable]) -> Flags:  # -> [N]
        wanted = set(chosen)
        is_chosen = np.array([name in wanted for name in self.names], bool)
        if is_chosen.sum() < len(wanted):
            raise DataError(f"{next(iter(wanted - set(self.names)))!r} is not a candidate of this problem")
        return is_chosen

    def is_solution(self, chosen: Iterable[Hashable]) -> bool:
        return not self.broken_groups(self.flags(chosen)).any()

    def to_opb(self) -> str:
        """`xN` is the N-th of `names`. Further variables stand for the nodes of tables. Soft costs are left out."""
        if self.parts:
            raise DataError("OPB cannot hold a rule on connected parts.")
        top, clauses = len(self.names), list[list[int]]()
        for cells, diagram in self.tables.diagrams(self.sizes):
            more, top = diagram_clauses(diagram, [[at + 1 for at in self.members_of(cell)] for cell in cells], top)
            clauses += more

        def terms(members: Iterable[int], weights: Iterable[int]) -> Terms:
            return [(int(weight), f"x{member + 1}") for member, weight in zip(members, weights, strict=True) if weight]

        def sums() -> Iterator[tuple[Terms, int, int]]:
            for at, (low, high) in enumerate(zip(*(bounds.tolist() for bounds in self.bounds), strict=True)):
                yield terms(self.members_of(at), [1] * self.sizes[at]), low, high
            for at, (low, high) in enumerate(zip(self.sums.low.tolist(), self.sums.high.tolist(), strict=True)):
                yield terms(*self.sums.terms(at)), low, high
            for clause in clauses:
                yield [(1, "~" * (literal < 0) + f"x{abs(literal)}") for literal in clause], 1, NO_LIMIT

        costs = () if self.objective is None else terms(range(len(self.names)), self.objective)
        return opb_text(top, sums(), objective=costs)
