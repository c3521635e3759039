"""Formulas get numbers of their own, by their form."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from enso.parts.bounds import Count, Weight
from enso.problems.problem import AT_LEAST_ONE, Problem
from enso.solvers.local_search import Tactic
from enso.solvers.messages.numbers import Regime

_FEWEST_IN_CLAUSES, _MOST_OF_ONE_SIZE = 0.05, 0.85


@dataclass(frozen=True)
class Specialist:
    """Numbers that were tuned on one form of problem, and stand in for the usual ones there."""

    form: Literal["uniform", "structured"]
    regime: Regime
    replies: tuple[float, ...]  # flattened
    exploration: Weight = 3.0
    repair: Tactic | None = None
    stretch: Count = 1  # its spells are so many times as long, and the repairs between them are not


def form_of(problem: Problem) -> str | None:
    """Of a reduced problem. With few clauses it has none. It is uniform if it has only clauses, mostly of one size."""
    if not len(problem.kinds) or problem.kinds[-1] != AT_LEAST_ONE:
        return None
    is_clause = (problem.kinds == AT_LEAST_ONE) & (problem.quotas == 1)
    sizes, others = problem.sizes[is_clause], len(problem.members) - len(problem.names)
    if sizes.sum() <= _FEWEST_IN_CLAUSES * others:
        return None
    is_uniform = sizes.sum() == others and np.bincount(sizes)[3:].max(initial=0) >= _MOST_OF_ONE_SIZE * len(sizes)
    return "uniform" if is_uniform else "structured"
