"""Tells formulas, Latin squares and graphs by the shape of their groups, since each has hyperparameters of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from enso.methods.general.local_search import Tactic
from enso.methods.general.weights import Hyperparameters
from enso.system.settings import Count, Weight
from enso.tasks.problem import AT_LEAST_ONE, AT_MOST_ONE, EXACTLY_ONE, Problem

Form = Literal["uniform", "large", "structured", "latin", "graph"]
_FEWEST_IN_CLAUSES, _MOST_OF_ONE_SIZE = 0.05, 0.85
_LARGEST_SMALL = 500  # variables. About here, numbers tuned on large formulas overtake the uniform ones
_GROUPS_IN_A_SQUARE = 3  # that hold a candidate: its cell, its row and its column
_LOOSEST_SQUARE = 7.5  # in candidates for each cell. Past it, the usual numbers are faster
_SHARED_KEYS = ("regime", "exploration", "growth")  # with the search's settings


def _is_latin(problem: Problem) -> bool:
    """Each candidate is in three small groups that choose exactly one, and no two groups share two candidates."""
    if len(problem.members) != _GROUPS_IN_A_SQUARE * len(problem.names) or problem.sizes.mean() > _LOOSEST_SQUARE:
        return False
    is_exact = (problem.kinds == EXACTLY_ONE) & (problem.quotas == 1)
    if not (is_exact.all() and (np.bincount(problem.members) == _GROUPS_IN_A_SQUARE).all()):
        return False
    by_candidate = problem.group_of_member[problem.members.argsort(kind="stable")]
    first, second, third = by_candidate.astype(np.int64).reshape(-1, _GROUPS_IN_A_SQUARE).T
    pairs = np.concatenate([first, first, second]) * len(problem.kinds) + np.concatenate([second, third, third])
    return bool(np.diff(np.sort(pairs)).all())


def _is_graph(problem: Problem) -> bool:
    """Most members are in groups that allow at most one, and no group counts further."""
    in_conflicts = problem.sizes[problem.kinds == AT_MOST_ONE].sum()
    return bool(2 * in_conflicts > len(problem.members) and (problem.quotas == 1).all())


def form_of(problem: Problem) -> Form | None:
    """Of a reduced problem. A formula has many clauses, and is uniform if it has only clauses, mostly of one size.

    A large one is uniform, with clauses of three. Its numbers are slow on wider clauses.
    """
    if not len(problem.kinds):
        return None
    if _is_latin(problem):
        return "latin"
    if problem.kinds[-1] != AT_LEAST_ONE:
        return "graph" if _is_graph(problem) else None
    is_clause = (problem.kinds == AT_LEAST_ONE) & (problem.quotas == 1)
    sizes, others = problem.sizes[is_clause], len(problem.members) - len(problem.names)
    if sizes.sum() <= _FEWEST_IN_CLAUSES * others:
        return None
    width = (of_size := np.bincount(sizes)).argmax()
    if sizes.sum() != others or width < 3 or of_size[width] < _MOST_OF_ONE_SIZE * len(sizes):
        return "structured"
    return "large" if width == 3 and len(problem.names) > 2 * _LARGEST_SMALL else "uniform"


@dataclass(frozen=True)
class Specialist:
    """On its form, its numbers stand in for the usual ones. One that is None leaves the usual one, but for `repair`."""

    form: Form
    regime: Hyperparameters | None = None
    replies: tuple[float, ...] | None = None  # flattened
    exploration: Weight | None = None
    repair: Tactic | None = None
    stretch: Count = 1  # its restarts are so many times as long, and the repairs between them are not
    growth: Count | None = 1

    @property
    def own_settings(self) -> dict[str, Any]:
        return {key: value for key in _SHARED_KEYS if (value := getattr(self, key)) is not None}


def specialist_for(form: str | None, among: Sequence[Specialist]) -> Specialist | None:
    """A large formula is a uniform one too."""
    by_form: dict[str | None, Specialist] = {one.form: one for one in reversed(among)}
    return by_form.get(form) or (by_form.get("uniform") if form == "large" else None)


def with_changes(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**saved, **given}
    if all(isinstance(part.get("regime"), Mapping) for part in (saved, given)):
        merged["regime"] = {**saved["regime"], **given["regime"]}
    return merged


def changed_for_every_form(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's `solver` section with a user's keys, which no specialist then overrides."""

    def own(specialist: Mapping[str, Any]) -> dict[str, Any]:
        keys = (key for key in _SHARED_KEYS if specialist.get(key, getattr(Specialist, key)) is not None)
        return with_changes(specialist, {key: given[key] for key in keys if key in given})

    return with_changes({**saved, "specialists": list(map(own, saved.get("specialists", ())))}, given)
