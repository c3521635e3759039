"""Candidates, and groups of them of which exactly one, at most one or at least one is chosen."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enso.errors import DataError

Numbers = NDArray[np.int32]
Flags = NDArray[np.bool_]
Groups = Iterable[Iterable[Hashable]]
KINDS = ("exactly_one", "at_most_one", "at_least_one")
EXACTLY_ONE, AT_MOST_ONE, AT_LEAST_ONE = range(3)
ALLOWED_COUNTS = np.array([[1, 1], [0, 1], [1, 2**30]], np.int32)  # the least and the most, for each kind
MAX_CANDIDATES = 5_000_000
MAX_MEMBERSHIPS = 50_000_000


def check_size(candidates: int, memberships: int) -> None:
    """Call it with the counts that a header promises, before anything of that size is made."""
    for count, limit, what in (
        (candidates, MAX_CANDIDATES, "candidates"),
        (memberships, MAX_MEMBERSHIPS, "group members"),
    ):
        if count > limit:
            raise DataError(f"the problem has {count:,} {what} or more, and the limit is {limit:,}")


def starts_of(sizes: NDArray[np.integer]) -> Numbers:  # [F] -> [F + 1]
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)


class Problem:
    """A candidate is any hashable name. Inside, candidates are numbered, and groups are sorted by kind."""

    names: Sequence[Hashable]  # [N]
    kinds: Numbers  # [F]
    sizes: Numbers  # [F]
    members: Numbers  # [E], group after group

    _bounded: Sequence[tuple[list[int], int, int]] = ()  # the `counts`

    def __init__(
        self,
        exactly_one: Groups = (),
        at_most_one: Groups = (),
        at_least_one: Groups = (),
        counts: Iterable[tuple[Iterable[Hashable], int, int]] = (),
    ) -> None:
        """Each of `counts` is its members, and the fewest and the most of them that may be chosen."""
        numbers: dict[Hashable, int] = {}
        kinds, sizes, members, bounded = [], [], list[int](), []

        def numbered(group: Iterable[Hashable], where: str) -> list[int]:
            try:
                if isinstance(group, str | bytes):
                    raise TypeError
                # A set's order changes from one process to the next, and a seed should fix the answer.
                distinct = dict.fromkeys(sorted(group, key=repr) if isinstance(group, set | frozenset) else group)
            except TypeError:
                raise DataError(f"{where} must be a list of hashable names: {group!r:.60}") from None
            check_size(len(numbers), len(members) + len(distinct))
            return [numbers.setdefault(name, len(numbers)) for name in distinct]

        for kind, groups in enumerate((exactly_one, at_most_one, at_least_one)):
            for place, group in enumerate(groups):
                members += (own := numbered(group, f"{KINDS[kind]}[{place}]"))
                kinds.append(kind)
                sizes.append(len(own))
        for place, count in enumerate(counts):
            match count:
                case (group, int() | np.integer() as low, int() | np.integer() as high) if 0 <= low <= high:
                    bounded.append((numbered(group, f"the members of counts[{place}]"), int(low), int(high)))
                case _:
                    raise DataError(
                        f"counts[{place}] must be (members, low, high), with 0 <= low <= high: {count!r:.60}"
                    )
        self._bounded = bounded
        self._fill(list(numbers), kinds, sizes, members)

    def _without_counts(self) -> "Problem":
        """A count gets a slot for each member that it allows. Further candidates put the chosen members in them."""
        tables, end = [list[Any]() for _ in KINDS], len(self.names)
        for kind, group in zip(self.kinds, np.split(self.members, np.cumsum(self.sizes)), strict=False):
            tables[kind].append(group)
        for members, low, high in self._bounded:
            size, slots = len(members), max(min(low, len(members) + 1), min(high, len(members)))
            check_size(end + size * (slots + 1), 0)
            places = end + np.arange(size * (slots + 1)).reshape(size, slots + 1)  # the last is for "not chosen"
            tables[EXACTLY_ONE] += [
                places,
                np.column_stack([np.array(members, int), places[:, -1]]),
                places.T[: min(low, slots)],
            ]
            tables[AT_MOST_ONE].append(places.T[low:slots])
            end += places.size
        return Problem.from_tables(end, *tables)

    def _fill(self, names: Sequence[Hashable], *arrays: Sequence[int] | NDArray[np.integer]) -> None:
        self.names = names
        self.kinds, self.sizes, self.members = (np.asarray(array, np.int32) for array in arrays)
        check_size(len(names), len(self.members))

    @classmethod
    def from_arrays(
        cls, candidates: int, kinds: NDArray[np.integer], sizes: NDArray[np.integer], members: NDArray[np.integer]
    ) -> "Problem":
        """Candidates are named by their numbers. `kinds` is sorted, and no group repeats a member."""
        problem = cls.__new__(cls)
        problem._fill(range(candidates), kinds, sizes, members)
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
        return f"<Problem of {len(self.names):,} candidates in {len(self.kinds) + len(self._bounded):,} groups>"

    @cached_property
    def group_of_member(self) -> Numbers:  # [E]
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    def counts(self, is_chosen: Flags) -> NDArray[np.int64]:  # [N] -> [F]
        return np.bincount(self.group_of_member[is_chosen[self.members]], minlength=len(self.sizes))

    def broken_groups(self, is_chosen: Flags) -> Flags:  # [N] -> [F], and then the counts
        (least, most), counts = ALLOWED_COUNTS[self.kinds].T, self.counts(is_chosen)
        bounded = [not low <= is_chosen[members].sum() <= high for members, low, high in self._bounded]
        return np.append((counts < least) | (counts > most), np.array(bounded, bool))

    def flags(self, chosen: Iterable[Hashable]) -> Flags:  # -> [N]
        wanted = set(chosen)
        is_chosen = np.array([name in wanted for name in self.names], bool)
        if is_chosen.sum() < len(wanted):
            raise DataError(f"{next(iter(wanted - set(self.names)))!r} is not a candidate of this problem")
        return is_chosen

    def is_solution(self, chosen: Iterable[Hashable]) -> bool:
        return not self.broken_groups(self.flags(chosen)).any()
