"""One problem within one deadline: encode it, simplify it, search, and let an exact solver run beside the search.

The work is done in threads. The caller only waits, so that neither a deadline nor Ctrl-C has to wait for a phase.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from enso.problems._simplifying._passes import Simplified, simplify
from enso.problems.problem import Flags, Numbers, Problem
from enso.problems.reduction import Reduced, reduce_problem
from enso.solvers.messages.search import ChainBatch, Search, _leader
from enso.solvers.race import Deadline

_LOOK_EVERY = 0.001  # seconds, while the exact solver waits for an assignment to start from
_LAST_STEP = 0.5  # seconds past the deadline for which a step under way is awaited


@dataclass(frozen=True)
class Settled:
    problem: Problem | None = None  # None if the time ran out while it was being encoded
    is_chosen: Flags | None = None  # None if no step was run, or there is no solution
    steps: int = 0
    by: Literal["langevin", "repair", "simplification", "exact"] = "langevin"
    is_impossible: bool = False
    culprit: int | None = None  # a group that simplification showed cannot be met
    is_interrupted: bool = False
    set_up_seconds: float = 0.0  # of laying the problem out for the search, which solves nothing


class _Contest:
    """`exact` is a `Fallback`. With no `search`, it runs alone."""

    def __init__(self, search: Search | None, exact: Any, seed: list[int], seconds: float | None) -> None:
        self.search, self.exact, self.seed, self.deadline = search, exact, seed, Deadline(seconds)
        self.result, self.over, self._lock = Settled(), threading.Event(), threading.Lock()
        self.threads: list[threading.Thread] = []
        self.errors: list[BaseException] = []
        self.batches: list[ChainBatch] = []
        self.simplified: Simplified | None = None
        self.is_decided = False

    def start(self, work: Callable[..., None], *given: Any) -> None:
        def guarded() -> None:
            try:
                work(*given)
            except BaseException as error:
                self.errors.append(error)
                self.over.set()

        (thread := threading.Thread(target=guarded, daemon=True)).start()
        self.threads.append(thread)

    def _decide(self, **facts: Any) -> None:
        with self._lock:
            if not self.is_decided:
                self.result, self.is_decided = replace(self.result, **facts), True
        self.over.set()

    def _whole(self, is_chosen: Flags) -> Flags:
        return self.simplified.expand(is_chosen) if self.simplified else is_chosen

    def _holds(self, is_chosen: Flags) -> bool:
        return self.result.problem is not None and not self.result.problem.broken_groups(is_chosen).any()

    def run(self, pose: Callable[[], Problem], simplifies: bool) -> None:
        self.result = Settled(problem := pose())
        if simplifies and not self.deadline.is_set():
            self.simplified = simplify(problem, self.deadline)
            if (culprit := self.simplified.impossible) is not None:
                return self._decide(by="simplification", is_impossible=True, culprit=culprit)
            if not len((problem := self.simplified.problem).kinds):
                return self._decide(by="simplification", is_chosen=self._whole(np.zeros(0, bool)))
        if self.deadline.is_set():
            return None
        began, self.reduced = time.perf_counter(), reduce_problem(problem)
        if self.exact:
            self.start(self._run_exact, self.reduced)
        if self.search and not self.deadline.is_set():
            self.batches = self.search._batches(self.reduced, self.seed, repairs=True)
            with self._lock:
                self.result = replace(self.result, set_up_seconds=time.perf_counter() - began)
            found = self.search._finish(self.reduced, self.batches, True, self.deadline)
            is_chosen = self._whole(found.is_chosen)
            if found.steps and (not self.exact or self._holds(is_chosen)):
                by = "repair" if _leader(self.batches).is_repaired else "langevin"
                self._decide(is_chosen=is_chosen, steps=found.steps, by=by)
        return None

    def _best(self) -> Numbers | None:
        return _leader(self.batches).best_choices.copy() if any(batch.steps for batch in self.batches) else None

    def _run_exact(self, reduced: Reduced) -> None:
        def best() -> Numbers | None:
            while (choices := self._best()) is None and self.search and not self.deadline.is_set():
                self.deadline.wait(_LOOK_EVERY)
            return choices

        if (flags := self.exact.decide(reduced, best, self.deadline)) is not True:
            is_chosen = None if flags is False else self._whole(reduced.expand(np.flatnonzero(flags)))
            # The reduction drops only groups that no choice affects. If one of those is broken, it always is.
            holds = is_chosen is not None and self._holds(is_chosen)
            self._decide(by="exact", is_chosen=is_chosen if holds else None, is_impossible=not holds)

    def end(self) -> Settled:
        """A phase before the first step is left to finish on its own, and its result is dropped."""
        self.deadline.set()
        if self.exact:
            self.exact.interrupt()
        for thread in self.threads if self.batches or len(self.threads) > 1 else ():
            thread.join(_LAST_STEP)
        for error in self.errors:
            raise error
        if not self.is_decided and (best := self._best()) is not None:
            self._decide(is_chosen=self._whole(self.reduced.expand(best)))
        return replace(self.result, steps=self.result.steps or max((batch.steps for batch in self.batches), default=0))


def settle(
    pose: Callable[[], Problem],
    search: Search | None,
    seed: list[int],
    seconds: float | None,
    simplifies: bool = True,
    exact: Any = None,
) -> Settled:
    contest = _Contest(search, exact, seed, seconds)
    try:
        contest.start(contest.run, pose, simplifies)
        contest.over.wait(None if seconds is None else min(seconds, threading.TIMEOUT_MAX))
    except KeyboardInterrupt:
        return replace(contest.end(), is_interrupted=True)
    return contest.end()
