"""Fits a search's numbers to generated problems, by an evolution strategy on the time that it takes."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import astuple
from functools import partial
from typing import Any, TypeVar

import numpy as np

from enso.problems.reduction import Reduced

Numbers = TypeVar("Numbers")  # a dataclass of positive floats
StartChain = Callable[[Any, Reduced, int], Any]  # from the numbers, a problem and a seed
_POPULATION = 16
_START_SPREAD = 0.5  # of each number's logarithm
_PROBLEMS_IN_A_GENERATION = 4


def cost_of(chain: Any, seconds: float, stride: int) -> float:
    """The logarithm of the share of `seconds` used, plus that of the groups still broken."""
    start = time.thread_time()
    while (used := time.thread_time() - start) < seconds and not chain.is_clash_free:
        chain.advance(stride, 4)
    return math.log(min(1, used / seconds) + 0.02) + math.log1p(chain.fewest_broken)


def fit(
    start: Numbers,
    start_chain: StartChain,
    stride: int,
    families: Sequence[Sequence[Reduced]],
    generations: int,
    seconds: float,
    random: np.random.Generator,
    pool: Executor,
) -> tuple[Numbers, float]:
    """The fitted numbers, and the mean cost of the last quarter of the generations.

    Mirrored pairs share a generation's problems and seeds, which takes out most of the luck.
    """
    kind: Any = type(start)
    centre = np.log(np.maximum(astuple(start), 1e-4))  # type: ignore[call-overload]
    spread, costs = np.full(len(centre), _START_SPREAD), []
    shares = np.log((_POPULATION + 1) / 2 / np.arange(1, _POPULATION // 2 + 1))
    shares /= shares.sum()

    def mean_cost(problems: list[Reduced], seed: int, point: Any) -> float:
        numbers = kind(*np.exp(point).tolist())
        return float(np.mean([cost_of(start_chain(numbers, problem, seed), seconds, stride) for problem in problems]))

    start_chain(start, families[0][0], 0).advance(1, 4)  # compiles
    for generation in range(generations):
        turns = range(generation * _PROBLEMS_IN_A_GENERATION, (generation + 1) * _PROBLEMS_IN_A_GENERATION)
        problems = [
            family[int(random.integers(len(family)))] for family in (families[at % len(families)] for at in turns)
        ]
        steps = random.standard_normal((_POPULATION // 2, len(centre)))
        steps = np.concatenate([steps, -steps])
        costs.append(list(pool.map(partial(mean_cost, problems, generation), centre + spread * steps)))
        best = steps[np.argsort(costs[-1])[: len(shares)]]
        centre = centre + 0.7 * spread * (shares @ best)
        spread *= 0.985 * np.exp(0.1 * (shares @ best**2 - 1))
    return kind(*(float(f"{value:.3g}") for value in np.exp(centre))), float(
        np.mean(costs[-max(1, generations // 4) :])
    )
