"""The general model's kernel on one core: its share of the core's peak, and its cost as a problem grows tenfold.

python benchmarks/problem_scale.py
"""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from enso.engine import open_engine
from enso.samplers.simd import load, spread, store
from enso.search.chains import ChainBatch, Search
from enso.search.kernel import CHAINS
from enso.search.layout import Layout, lay_out, reduce_problem
from enso.search.weights import UNIT, UNITS
from enso.system.compiled import compiled
from enso.tasks.problem import Problem
from enso.tasks.sat import Formula

ROUNDS, TURNS, SIZES, OTHER_UNITS = 7, 5_000_000, (250, 2_500, 25_000), (1, 2, 6)


def random_formula(variables: int) -> Problem:
    """With six clauses a variable it has no solution, so no chain ends early."""
    random, shape = np.random.default_rng(0), (6 * variables, 3)
    literals = random.integers(1, variables + 1, shape) * random.choice([-1, 1], shape)
    return Formula(variables, literals.tolist()).problem()


@compiled
def multiply_and_add(values: np.ndarray) -> None:
    """Five independent chains of 16 lanes, which keep the multipliers full."""
    a, b, c, d, e = load(values, 0), load(values, 1), load(values, 2), load(values, 3), load(values, 4)
    half = spread(0.5)
    for _ in range(TURNS):
        a, b, c, d, e = a * half + half, b * half + half, c * half + half, d * half + half, e * half + half
    store(values, 0, a + b + c + d + e)


def median_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def step_seconds(search: Search, layout: Layout) -> float:
    swarm, steps = ChainBatch(search, layout, [0]), 2 + 5_000_000 // len(layout.members)
    return median_seconds(lambda: swarm.advance(steps)) / steps


def operations(layout: Layout, units: int) -> int:
    """Of one step, counted in the kernel's source, with two for a multiply-add and one for a comparison."""
    return CHAINS * (len(layout.members) * (22 + 7 * units) + 40 * len(layout.layers) + 10 * layout.first_of_cell[-1])


def main() -> None:
    engine = open_engine("general")
    search, before, units = Search(engine.weights, engine.settings), None, engine.weights.units
    small = lay_out(reduce_problem(random_formula(250)))
    peak = 5 * 16 * 2 * TURNS / median_seconds(lambda: multiply_and_add(np.ones(32, np.float32)))
    usual = step_seconds(search, small)
    rate = operations(small, units) / usual
    print(f"{rate / 1e9:.1f} GFLOP/s, which is {rate / peak:.0%} of this core's {peak / 1e9:.1f}")
    for other in OTHER_UNITS:
        weights = replace(engine.weights, replies=np.resize(engine.weights.replies, (3, UNITS + UNIT * other)))
        rival = Search(weights, engine.settings)
        ratio = np.median([step_seconds(rival, small) / step_seconds(search, small) for _ in range(3)])
        print(f"With {other} hidden units in place of {units}, a step takes {ratio:.2f} times as long")

    for variables in SIZES:
        problem = random_formula(variables)
        tracemalloc.start()
        layout = lay_out(reduce_problem(problem))
        ChainBatch(search, layout, [0]).advance(1)
        memory = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        now = np.array([step_seconds(search, layout), memory])
        growth = "" if before is None else " ({:.1f} and {:.1f} times as much)".format(*now / before)
        print(f"{variables:,} variables: {1000 * now[0]:.3g} ms a step, {memory / 2**20:.3g} MiB{growth}")
        before = now


if __name__ == "__main__":
    main()
