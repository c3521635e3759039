"""A model of a large random formula, for its generator alone. The walk is probSAT's (Balint and Schöning 2012)."""

import numpy as np

from enso.problems.problem import Flags, Numbers, starts_of
from enso.system.compiled import compiled

_FLIPS_FOR_A_VARIABLE = 8000
_OFFSET, _POWER = 0.9, -2.06  # probSAT's defaults for clauses of three


@compiled
def _walk(clauses: Numbers, first_use: Numbers, uses: Numbers, is_true: Flags, counts: Numbers, flips: int) -> bool:
    """Literals come in pairs that differ in their last bit. `counts` are each clause's true ones."""
    np.random.seed(0)
    broken, chances = [clause for clause in range(len(counts)) if not counts[clause]], np.zeros(clauses.shape[1])
    while broken and flips:
        place, total = np.random.randint(len(broken)), 0.0
        clause, broken[place] = broken[place], broken[-1]
        broken.pop()
        if counts[clause]:  # another flip has mended it
            continue
        for at, literal in enumerate(clauses[clause]):
            breaks = 0
            for other in uses[first_use[literal ^ 1] : first_use[(literal ^ 1) + 1]]:
                breaks += counts[other] == 1
            chances[at] = total = total + (_OFFSET + breaks) ** _POWER
        literal, flips = clauses[clause, np.searchsorted(chances, total * np.random.random())], flips - 1
        is_true[literal], is_true[literal ^ 1] = True, False
        for other in uses[first_use[literal] : first_use[literal + 1]]:
            counts[other] += 1
        for other in uses[first_use[literal ^ 1] : first_use[(literal ^ 1) + 1]]:
            counts[other] -= 1
            if not counts[other]:
                broken.append(int(other))
    return bool(counts.all())


def model_by_walking(variables: int, signed: list[list[int]]) -> Flags | None:  # [variables]
    clauses = np.array([[2 * abs(one) - 2 + (one < 0) for one in clause] for clause in signed], np.int32).reshape(-1, 3)
    first_use = starts_of(np.bincount(clauses.ravel(), minlength=2 * variables))
    uses, is_true = clauses.ravel().argsort(kind="stable") // 3, np.arange(2 * variables) % 2 == 0
    is_found = _walk(clauses, first_use, uses, is_true, is_true[clauses].sum(1), _FLIPS_FOR_A_VARIABLE * variables)
    return is_true[::2] if is_found else None
