"""Reads the arguments of a `Problem`: numbers its candidates, and says what is wrong with a malformed one."""

import math
import warnings
from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from enso.errors import DataError
from enso.tasks.factors import NO_LIMIT, Diagram

MAX_CANDIDATES = 5_000_000
MAX_MEMBERSHIPS = 50_000_000
MAX_TOTAL = 2**53  # of a sum's weights, as whole numbers
_OBJECTIVE_DIGITS = 12  # that are kept of its largest weight, if it has too many to be exact


def check_size(candidates: int, memberships: int) -> None:
    """Call it with the counts that a header promises, before anything of that size is made."""
    for count, limit, what in (
        (candidates, MAX_CANDIDATES, "candidates"),
        (memberships, MAX_MEMBERSHIPS, "group members"),
    ):
        if count > limit:
            raise DataError(f"the problem has {count:,} {what} or more, and the limit is {limit:,}")


def listed(items: object, name: str) -> Iterable[tuple[str, Any]]:
    """Each item, after the words for where it stands."""
    if items is not None and (isinstance(items, Mapping | str | bytes) or not isinstance(items, Iterable)):
        hint = " Give its .values()." * isinstance(items, Mapping)
        raise DataError(f"{name} must be a list of groups, not a {type(items).__name__}.{hint}")
    return ((f"{name}[{place}]", item) for place, item in enumerate(() if items is None else items))


def _looks_like_a_name(group: object) -> bool:
    """Such as ("a", 1) or (0, 0), where a pair of brackets was left out."""
    if not isinstance(group, tuple) or not 2 <= len(group) <= 4:
        return False
    are_text = {isinstance(part, str) for part in group if not isinstance(part, tuple)}
    return len(are_text) > 1 or len(set(group)) < len(group)


def _as_written(number: Any, where: str) -> Fraction:
    """0.1 is a tenth."""
    if not isinstance(number, Real) or not abs(float(number)) < math.inf:
        raise DataError(f"{where} needs finite numbers, not {number!r:.40}")
    return Fraction(str(int(number) if isinstance(number, bool) else number))


class Numbering:
    """Gives each new name the next number."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}
        self._memberships, self._has_warned = 0, False

    def group(self, group: Iterable[Hashable], where: str) -> list[int]:
        try:
            if isinstance(group, str | bytes | Mapping):
                raise TypeError
            # A set's order changes from one process to the next, and a seed should fix the answer.
            distinct = dict.fromkeys(sorted(group, key=repr) if isinstance(group, set | frozenset) else group)
        except TypeError:
            raise DataError(f"{where} must be a list of hashable names: {group!r:.60}") from None
        if not self._has_warned and _looks_like_a_name(group):
            self._has_warned = True
            warnings.warn(
                f"{where} is {group!r:.60}, which is read as a group of {len(distinct)} candidates. "
                "If it names one candidate, its group needs brackets: [[(...), (...)]].",
                stacklevel=3,
            )
        self._memberships += len(distinct)
        check_size(len(numbers := self.numbers), self._memberships)
        return [numbers.setdefault(name, len(numbers)) for name in distinct]

    def count(self, count: Any, where: str) -> tuple[list[int], int, int]:
        match count:
            case (group, int() | np.integer() as low, int() | np.integer() as high) if 0 <= low <= high:
                return self.group(group, f"the members of {where}"), int(low), int(high)
        raise DataError(f"{where} must be (members, low, high), with 0 <= low <= high: {count!r:.60}")

    def _terms(self, weights: object, where: str) -> tuple[list[int], list[Fraction], int]:
        """The members, their weights, and the factor that makes those whole."""
        if not isinstance(weights, Mapping):
            raise DataError(f"{where} must give a weight for each name, as a dict: {weights!r:.60}")
        exact = [_as_written(weight, where) for weight in weights.values()]
        return self.group(list(weights), where), exact, math.lcm(*(weight.denominator for weight in exact))

    def sum(self, given: object, where: str) -> tuple[list[int], list[int], int, int]:
        if not isinstance(given, tuple | list) or len(given) != 3:
            raise DataError(f"{where} must be (weights, low, high): {given!r:.60}")
        members, weights, scale = self._terms(given[0], where)
        if sum(map(abs, weights)) * scale > MAX_TOTAL:
            raise DataError(f"the weights of {where} have too many digits to be added exactly. Round them")
        low, high = (
            end * NO_LIMIT if bound is None or bound == end * math.inf else _as_written(bound, where) * scale
            for bound, end in zip(given[1:], (-1, 1), strict=True)
        )
        if low > high and None not in given[1:]:
            raise DataError(f"{where} must have low <= high, not {given[1]} and {given[2]}")
        low, high = (min(max(bound, -NO_LIMIT), NO_LIMIT) for bound in (math.ceil(low), math.floor(high)))
        return members, [int(weight * scale) for weight in weights], low, high

    def objective(self, given: object) -> tuple[list[int], list[int], Fraction]:
        """The members, their whole weights, and what one of those is worth."""
        members, weights, scale = self._terms(given, "minimise")
        unit, total = Fraction(1, scale), sum(map(abs, weights))
        if total * scale > MAX_TOTAL:
            if scale == 1:
                raise DataError(f"the weights of minimise add up to more than the limit of {MAX_TOTAL:,}")
            unit = Fraction(10) ** (math.ceil(math.log10(total)) - _OBJECTIVE_DIGITS)
        return members, [round(weight / unit) for weight in weights], unit

    def tables(self, tables: object, cells: list[list[int]]) -> list[tuple[list[int], Diagram]]:
        """A column's cell is the first of `cells` that holds all its names."""
        holders, taken, found = dict[int, list[int]](), dict[int, int](), []
        for cell, members in enumerate(cells if tables is not None else ()):
            for member in members:
                holders.setdefault(member, []).append(cell)
        for where, table in listed(tables, "tables"):
            from enso.tasks.diagrams import diagram_of_rows  # here, since it needs numba

            try:
                columns = [[self.numbers.get(name, -1) for name in column] for column in zip(*table, strict=True)]
            except (TypeError, ValueError):
                columns = []
            if not columns:
                raise DataError(f"{where} must be rows of names, all of one length: {table!r:.60}")
            scope, options = [], []
            for place, column in enumerate(columns):
                cell = next((one for one in holders.get(column[0], ()) if set(column) <= set(cells[one])), -1)
                if cell < 0 or cell in scope or any(taken.setdefault(one, cell) != cell for one in cells[cell]):
                    raise DataError(
                        f"column {place} of {where} must lie in a group of exactly_one that is its own: "
                        "the groups of columns may not overlap"
                    )
                option_of = {member: at for at, member in enumerate(cells[cell])}
                scope.append(cell)
                options.append([option_of[member] for member in column])
            found.append((scope, diagram_of_rows(np.array(options).T, [len(cells[cell]) for cell in scope])))
        return found
