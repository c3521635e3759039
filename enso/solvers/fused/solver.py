"""Fused chains on all cores."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from enso.solvers.fused.chain import Board, Chain
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.race import race
from enso.solvers.settings import FactorSettings
from enso.system.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
_STRIDE = 32  # checks between two looks at the other chains: a millisecond or two
_IN_FLIGHT = 1024


class FusedSolver:
    def __init__(self, weights: FusedWeights, settings: FactorSettings, threads: int | None = None) -> None:
        self.weights, self.check_every = weights, settings.check_every
        self.threads = threads or usable_cores()
        self._coefficients = weights.coefficients(settings)

    def chains(self, board: Board, count: int, seed: list[int]) -> list[Chain]:
        return [Chain(self._coefficients, board, [*seed, index]) for index in range(count)]

    def race_on_all_cores(self, chains: list[Chain], steps: int, cancelled: threading.Event | None = None) -> Chain:
        with ThreadPoolExecutor(max(1, len(chains) - 1)) as pool:
            return race(chains, steps, self.check_every, _STRIDE, pool, cancelled)

    def race_on_this_core(self, chains: list[Chain], steps: int, cancelled: threading.Event) -> Chain:
        return race(chains, steps, self.check_every, _STRIDE, cancelled=cancelled)

    def share_out(self, work: Callable[[Item, threading.Event], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Each core takes the next item as soon as it is free. Results come in order."""
        cancelled, remaining = threading.Event(), iter(items)
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                while some := list(islice(remaining, _IN_FLIGHT)):
                    yield from pool.map(work, some, [cancelled] * len(some))
            finally:
                cancelled.set()  # or Ctrl-C would wait for every budget to run out
