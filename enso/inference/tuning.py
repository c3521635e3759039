"""An evolution strategy that fits a search's numbers to generated problems, on the time that it takes."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.solvers.messages.kernel import CHAINS

Vector = NDArray[Any]
FINISHERS = CHAINS // 2  # a heat ends when this many have a solution
_LAST_RATE = 0.05  # of the first
_TRUST_IN_NEAR_MISSES = 0.25  # few broken groups also reward a search that only gets stuck


class Heat(NamedTuple):
    """How eight settings did on one problem."""

    finished_at: Vector  # [8], in any unit of time; infinite without a solution
    fewest_broken: Vector  # [8]
    share_used: float  # of the heat's budget

    def scores(self) -> Vector:  # [8]
        """Ranks around 0. A long heat counts for more, as it does in the total time."""
        keys = list(zip(self.finished_at.tolist(), self.fewest_broken.tolist(), strict=True))
        wins = np.array([sum((one < other) - (one > other) for other in keys) for one in keys])
        trust = 1 if np.isfinite(self.finished_at).any() else _TRUST_IN_NEAR_MISSES
        return np.asarray(wins / CHAINS * trust * self.share_used**0.75)


RunHeat = Callable[[Vector, Any, int], Heat]  # from eight shifts, [8, P], a problem and a seed


@dataclass(frozen=True)
class Budget:
    seconds: float  # of processor time, over all threads
    threads: int
    heat: float  # the seconds that a setting may take on one problem
    rate: float


def fit(
    run_heat: RunHeat, spreads: Vector, families: Sequence[Sequence[Any]], budget: Budget, random: np.random.Generator
) -> Vector:
    """The shift of the numbers that did best. Each family gets the same time.

    A heat runs four random shifts and their mirror images, and the centre moves towards those that finish first.
    """
    centre, spent = np.zeros(len(spreads)), np.zeros(len(families))
    run_heat(np.zeros((CHAINS, len(spreads))), families[0][0], 0)  # compiles
    lock, stop = threading.Lock(), threading.Event()

    def work() -> None:
        nonlocal centre
        while (left := 1 - spent.sum() / budget.seconds) > 0 and not stop.is_set():
            with lock:
                family, seed = int(spent.argmin()), int(random.integers(2**32))
                problem = families[family][int(random.integers(len(families[family])))]
                shifts = spreads * random.standard_normal((CHAINS // 2, len(spreads)))
            shifts, began = np.concatenate([shifts, -shifts]), time.thread_time()
            scores = run_heat(centre + shifts, problem, seed).scores()
            with lock:
                centre = centre + budget.rate * max(left, _LAST_RATE) * scores @ shifts
                spent[family] += time.thread_time() - began

    with ThreadPoolExecutor(budget.threads) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(budget.threads)]:
                worker.result()
        finally:
            stop.set()
    return centre
