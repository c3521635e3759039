"""Runs chains on several cores until the first is done, and gives the lengths of their restarts."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar


class Attempt(NamedTuple):
    """What a search found, before any check."""

    answer: Any  # a row of symbols, a problem's flags, or None
    steps: int = 0
    energy: float | None = None
    by: str | None = None  # the part that found it, where that can be other than the search
    seconds: float | None = None  # with its set-up left out, where a solver times itself
    earlier: Any = None  # the answers at smaller budgets, by their steps
    fits: bool = True  # whether it keeps a learned model's hard rules


class Deadline(threading.Event):
    """Counts as set once `seconds` have passed, or `other` is set."""

    def __init__(self, seconds: float | None, other: threading.Event | None = None) -> None:
        super().__init__()
        self._end, self._other = time.monotonic() + (seconds or math.inf), other

    def is_set(self) -> bool:
        return super().is_set() or time.monotonic() > self._end or bool(self._other and self._other.is_set())


class Runner(Protocol):
    steps: int
    is_done: bool

    def advance(self, steps: int, check_every: int, /) -> None: ...


Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
AnyRunner = TypeVar("AnyRunner", bound=Runner)


def race(
    chains: Sequence[AnyRunner],
    budget: int,
    check_every: int,
    stride: int,
    pool: Executor | None = None,
    cancelled: threading.Event | None = None,
) -> AnyRunner:
    """The chain that needs the fewest steps wins, so the result does not depend on thread timing.

    Chains look at each other every `stride` checks. With a pool, which needs a free worker for every
    chain but the first, they run side by side. Without, they take turns.
    """
    finish_lines = [budget] * len(chains)
    stop = cancelled or threading.Event()

    def take_turn(index: int) -> bool:
        chain = chains[index]
        left = min(finish_lines) - chain.steps
        if left <= 0 or stop.is_set():
            return False
        chain.advance(min(left, stride * check_every), check_every)
        if chain.is_done:
            finish_lines[index] = chain.steps
        return True

    def run(indices: Sequence[int]) -> None:
        while sum(map(take_turn, indices)):
            pass

    if pool is None:
        run(range(len(chains)))
    else:
        others = [pool.submit(run, [index]) for index in range(1, len(chains))]
        try:
            run([0])
            for other in others:
                other.result()
        except BaseException:
            stop.set()
            raise
    return min(chains, key=lambda chain: (not chain.is_done, chain.steps))


def share_out(
    work: Callable[[Item, threading.Event], Outcome], items: Iterable[Item], threads: int, in_flight: int = 1024
) -> Iterator[Outcome]:
    """Each thread takes the next item as soon as it is free. Results come in order."""
    cancelled, remaining = threading.Event(), iter(items)
    with ThreadPoolExecutor(threads) as pool:
        try:
            while some := list(islice(remaining, in_flight)):
                yield from pool.map(work, some, [cancelled] * len(some))
        finally:
            cancelled.set()  # or Ctrl-C would wait for every budget to run out


def luby(restart: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, ...: every length gets about the same time (Luby, Sinclair and Zuckerman 1993)."""
    while restart & (restart + 1):
        restart -= 2 ** (restart.bit_length() - 1) - 1
    return (restart + 1) // 2
