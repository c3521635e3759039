"""One solver on one set: accuracy, steps and time."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from enso.benchmarking._peers import Contender
from enso.problems.problem import Problem
from enso.results.intervals import wilson_interval
from enso.solvers.settings import smaller_budgets
from enso.tasks.base import Instance


def measure(
    contender: Contender,
    posed: Sequence[tuple[Instance, Any]],
    budget: int | None,
    seed: int,
    after_each: Callable[[], None],
) -> dict[str, Any]:
    """Each instance comes with its clues or its problem, and each answer is checked against its family's own rules.

    Times are wall-clock for one at a time, failures included, and compilation left out. On problems they
    leave out each solver's set-up, which `total_seconds_with_set_up` counts for all.
    """
    are_problems = isinstance(posed[0][1], Problem)
    contender(Problem([[0, 1, 2], [3, 4, 5]], [[0, 3]], [[1, 2, 4]]) if are_problems else posed[0][1], [seed, 0])
    right, steps, seconds, whole = (np.zeros(len(posed)) for _ in range(4))
    by: Counter[str] = Counter()
    for index, (instance, asked) in enumerate(posed):
        start = time.perf_counter()
        found, steps[index], own_seconds, solver = contender(asked, [seed, index])
        whole[index] = time.perf_counter() - start
        seconds[index] = whole[index] if own_seconds is None else own_seconds
        right[index] = found is not None and instance.obeys_rules(instance.answer(found) if are_problems else found)
        by.update([solver] if solver and right[index] else [])
        after_each()
    budgets = smaller_budgets(budget) if budget else []
    return {"problems" if are_problems else "puzzles": len(posed), "right": int(right.sum()), "step_budget": budget} | {
        "accuracy": right.mean(),
        "interval_95": wilson_interval(int(right.sum()), len(posed)),
        "within_steps": {most: (right * (steps <= most)).mean() for most in budgets},
        "mean_ms": 1000 * seconds.mean(),
        "median_ms": 1000 * np.median(seconds),
        "p95_ms": 1000 * np.percentile(seconds, 95),
        "median_seconds": np.median(seconds),
        "total_seconds": seconds.sum().round(4),
        "total_seconds_with_set_up": whole.sum().round(4),
        "solved_by": dict(by),
        "solved": "".join(map(str, right.astype(int))),
        "seconds": seconds.round(4).tolist(),
    }
