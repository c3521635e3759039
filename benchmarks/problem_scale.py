"""A step's time and a chain's memory on one core, as a problem grows tenfold.

python benchmarks/problem_scale.py
"""

import time
import tracemalloc

import numpy as np

from enso.inference.engines import open_engine
from enso.inference.problem_engine import ProblemEngine
from enso.problems.problem import Problem
from enso.problems.reduction import reduce_problem
from enso.solvers.fused.search import Search
from enso.tasks.sat import Formula

ROUNDS = 5


def random_formula(variables: int) -> Problem:
    """With six clauses a variable it has no solution, so no chain ends early."""
    random, shape = np.random.default_rng(0), (6 * variables, 3)
    return Formula(
        variables, (random.integers(1, variables + 1, shape) * random.choice([-1, 1], shape)).tolist()
    ).problem()


def main() -> None:
    engine = open_engine("general")
    assert isinstance(engine, ProblemEngine)
    engine.warm_up()
    search, before = Search(engine.weights, engine.settings), None
    for variables in (250, 2_500, 25_000):
        problem, steps, seconds = random_formula(variables), 200_000 // variables, []
        tracemalloc.start()
        (chain,) = search.chains(reduce_problem(problem), 1, [0])
        chain.advance(4, 4)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        for _ in range(ROUNDS):
            start = time.perf_counter()
            chain.advance(steps, 4)
            seconds.append((time.perf_counter() - start) / steps)
        now = np.array([np.median(seconds), peak])
        growth = "" if before is None else " ({:.1f} and {:.1f} times as much)".format(*now / before)
        print(f"{variables:,} variables: {1000 * now[0]:.3g} ms a step, {peak / 2**20:.3g} MiB{growth}")
        before = now


if __name__ == "__main__":
    main()
