"""Formulas, Latin squares and graphs, told by their groups alone."""

from typing import Literal

import numpy as np

from enso.problems.problem import AT_LEAST_ONE, AT_MOST_ONE, EXACTLY_ONE, Problem

Form = Literal["uniform", "large", "structured", "latin", "graph"]
_FEWEST_IN_CLAUSES, _MOST_OF_ONE_SIZE = 0.05, 0.85
_LARGEST_SMALL = 500  # variables. About here, numbers tuned on large formulas overtake the uniform ones
_GROUPS_IN_A_SQUARE = 3  # that hold a candidate: its cell, its row and its column
_LOOSEST_SQUARE = 7.5  # in candidates for each cell. Past it, the usual numbers are faster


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
