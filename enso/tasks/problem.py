"""The form that every family compiles to: candidates, and groups that bound how many of them are chosen."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enso.errors import DataError

Numbers = NDArray[np.int32]
Array = NDArray[Any]
Flags = NDArray[np.bool_]
Groups = Iterable[Iterable[Hashable]]
KINDS = ("exactly_one", "at_most_one", "at_least_one")
EXACTLY_ONE, AT_MOST_ONE, AT_LEAST_ONE = range(3)
ALLOWED_COUNTS = np.array([[1, 1], [0, 1], [1, 2**30]], np.int32)  # the least and the most, for each kind
_WORDS, _NAMES_SHOWN = ("exactly", "at most", "at least"), 8
MAX_CANDIDATES = 5_000_000
MAX_MEMBERSHIPS = 50_000_000


def opb_text(variables: int, counts: Iterable[tuple[list[str], int, int]], comment: str = "", spare: str = "x1") -> str:
    """Each count has its literals' names, and the fewest and the most that may be true. OPB has only = and >=.

    A constraint needs a term, so an empty group that cannot be met asks too much of the variable `spare`.
    """
    lines: list[str] = []
    for names, low, high in counts:
        if not names:
            lines, variables = lines + [f"+1 {spare} >= 2 ;"] * (low > 0), max(variables, min(low, 1))
            continue
        plus, minus = (" ".join(f"{sign}1 {name}" for name in names) for sign in "+-")
        sides = [f"{plus} >= {low} ;"] * (low > 0) + [f"{minus} >= {-high} ;"] * (high < len(names))
        lines += [f"{plus} = {low} ;"] if low == high else sides
    return "\n".join([f"* #variable= {variables} #constraint= {len(lines)}", *[f"* {comment}"] * bool(comment), *lines])


def check_size(candidates: int, memberships: int) -> None:
    """Call it with the counts that a header promises, before anything of that size is made."""
    for count, limit, what in (
        (candidates, MAX_CANDIDATES, "candidates"),
        (memberships, MAX_MEMBERSHIPS, "group members"),
    ):
        if count > limit:
            raise DataError(f"the problem has {count:,} {what} or more, and the limit is {limit:,}")


def starts_of(sizes: NDArray[np.integer]) -> Numbers:  # [F] -> [F + 1]
    starts = np.zeros(len(sizes) + 1, np.int32)
    np.add.accumulate(sizes, dtype=np.int32, out=starts[1:])
    return starts


class Group(tuple[Hashable, ...]):
    """A group's members, of which `low` to `high` may be chosen. Printed, it says which rule it is."""

    low: int
    high: int
    label: str

    def __str__(self) -> str:
        return self.label


def _listed(groups: object, name: str) -> Iterable[Any]:
    if groups is not None and (isinstance(groups, Mapping | str | bytes) or not isinstance(groups, Iterable)):
        hint = " Give its .values()." * isinstance(groups, Mapping)
        raise DataError(f"{name} must be a list of groups, not a {type(groups).__name__}.{hint}")
    return () if groups is None else groups


def _looks_like_a_name(group: object) -> bool:
    """Such as ("a", 1) or (0, 0), where a pair of brackets was left out."""
    if not isinstance(group, tuple) or not 2 <= len(group) <= 4:
        return False
    are_text = {isinstance(part, str) for part in group if not isinstance(part, tuple)}
    return len(are_text) > 1 or len(set(group)) < len(group)


def _sides(size: int, low: int, high: int) -> list[tuple[int, int]]:
    """A count as the kinds and quotas of up to two groups. A quota past the size says no more than one just past it."""
    if low == high <= size:
        return [(EXACTLY_ONE, low)]
    return [(AT_MOST_ONE, high)] * (high < size) + [(AT_LEAST_ONE, min(low, size + 1))] * (low > 0)


class Problem:
    """A candidate is any hashable name. Inside, candidates are numbered, and groups are sorted by kind."""

    names: Sequence[Hashable]  # [N]
    kinds: Numbers  # [F]
    sizes: Numbers  # [F]
    members: Numbers  # [E], group after group
    quotas: Numbers  # [F], which stand for the "one" of each kind

    def __init__(
        self,
        exactly_one: Groups | None = (),
        at_most_one: Groups | None = (),
        at_least_one: Groups | None = (),
        counts: Iterable[tuple[Iterable[Hashable], int, int]] | None = (),
    ) -> None:
        """Each of `counts` is its members, and the fewest and the most of them that may be chosen."""
        numbers: dict[Hashable, int] = {}
        of_kind: list[list[tuple[list[int], int]]] = [[] for _ in KINDS]
        slips, memberships = list[str](), 0

        def numbered(group: Iterable[Hashable], where: str) -> list[int]:
            nonlocal memberships
            try:
                if isinstance(group, str | bytes | Mapping):
                    raise TypeError
                # A set's order changes from one process to the next, and a seed should fix the answer.
                distinct = dict.fromkeys(sorted(group, key=repr) if isinstance(group, set | frozenset) else group)
            except TypeError:
                raise DataError(f"{where} must be a list of hashable names: {group!r:.60}") from None
            if not slips and _looks_like_a_name(group):
                slips.append(f"{where} is {group!r:.60}, which is read as a group of {len(distinct)} candidates.")
            check_size(len(numbers), memberships := memberships + len(distinct))
            return [numbers.setdefault(name, len(numbers)) for name in distinct]

        for kind, groups in enumerate((exactly_one, at_most_one, at_least_one)):
            for place, group in enumerate(_listed(groups, KINDS[kind])):
                of_kind[kind].append((numbered(group, f"{KINDS[kind]}[{place}]"), 1))
        for place, count in enumerate(_listed(counts, "counts")):
            match count:
                case (group, int() | np.integer() as low, int() | np.integer() as high) if 0 <= low <= high:
                    own = numbered(group, f"the members of counts[{place}]")
                    for kind, quota in _sides(len(own), int(low), int(high)):
                        of_kind[kind].append((own, quota))
                case _:
                    raise DataError(
                        f"counts[{place}] must be (members, low, high), with 0 <= low <= high: {count!r:.60}"
                    )
        for slip in slips:
            warnings.warn(
                f"{slip} If it names one candidate, its group needs brackets: [[(...), (...)]].", stacklevel=2
            )
        held = [group for groups in of_kind for group in groups]
        kinds, members = np.arange(len(KINDS)).repeat(list(map(len, of_kind))), [at for own, _ in held for at in own]
        self._fill(list(numbers), kinds, [len(own) for own, _ in held], members, [quota for _, quota in held])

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
        members = np.concatenate([np.zeros(0, int), *(table.ravel() for _, table in tables)])
        return cls.from_arrays(candidates, kinds, sizes, members)

    def __repr__(self) -> str:
        return f"<Problem of {len(self.names):,} candidates in {len(self.kinds):,} groups>"

    @cached_property
    def group_of_member(self) -> Numbers:  # [E]
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    def counts(self, is_chosen: Flags) -> NDArray[np.int64]:  # [N] -> [F]
        return np.bincount(self.group_of_member[is_chosen[self.members]], minlength=len(self.sizes))

    @cached_property
    def bounds(self) -> tuple[Numbers, Numbers]:  # [F] twice
        """The fewest and the most that may be chosen."""
        low = np.where(self.kinds == AT_MOST_ONE, 0, self.quotas)
        return low.astype(np.int32), np.where(self.kinds == AT_LEAST_ONE, 2**30, self.quotas).astype(np.int32)

    def broken_groups(self, is_chosen: Flags) -> Flags:  # [N] -> [F]
        (least, most), counts = self.bounds, self.counts(is_chosen)
        return np.asarray((counts < least) | (counts > most))

    @cached_property
    def starts(self) -> Numbers:  # [F + 1]
        return starts_of(self.sizes)

    def members_of(self, group: int) -> list[int]:
        return self.members[self.starts[group] : self.starts[group + 1]].tolist()

    def group(self, number: int, label: str | None = None) -> Group:
        group, (low, high) = Group(self.names[at] for at in self.members_of(number)), self.bounds
        group.low, group.high = int(low[number]), int(min(high[number], max(len(group), low[number])))
        shown = ", ".join(f"{name!r:.40}" for name in group[:_NAMES_SHOWN]) + ", ..." * (len(group) > _NAMES_SHOWN)
        group.label = label or f"{_WORDS[self.kinds[number]]} {self.quotas[number]} of [{shown}]"
        return group

    def flags(self, chosen: Iterable[Hashable]) -> Flags:  # -> [N]
        wanted = set(chosen)
        is_chosen = np.array([name in wanted for name in self.names], bool)
        if is_chosen.sum() < len(wanted):
            raise DataError(f"{next(iter(wanted - set(self.names)))!r} is not a candidate of this problem")
        return is_chosen

    def to_opb(self) -> str:
        """`xN` is the N-th of `names`."""
        groups = ([f"x{member + 1}" for member in self.members_of(group)] for group in range(len(self.kinds)))
        return opb_text(len(self.names), zip(groups, *(bounds.tolist() for bounds in self.bounds), strict=True))

    def is_solution(self, chosen: Iterable[Hashable]) -> bool:
        return not self.broken_groups(self.flags(chosen)).any()
