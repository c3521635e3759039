"""The exact search: MiniCard, which is MiniSat with counts. It lets go of the interpreter while it works.

Its work is counted in propagations, and never by the clock, so that a seed fixes which search wins.
"""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

import numpy as np

from enso.search.encoding import Encoding
from enso.search.layout import Reduced
from enso.tasks.factors import Array, Numbers

_MEMBERS_FOR_A_PROPAGATION, _FEWEST_PROPAGATIONS = 12, 20  # in a step, so that one costs about what the chains' does
_STEPS_FOR_CUTS = 4
_BRIEF, _BETWEEN_LOOKS = 2**20, 0.01  # propagations, which take about a tenth of a second; and seconds
_SLOWING = 2.5  # of propagation past a brief search, by the learned clauses. Measured on killers and large formulas
# Small groups as pairs halve a long search of a killer, but would cost a short search more than all its work.
_WORK_FOR_PAIRS, _WORK_FOR_A_MEMBER = 2**17, 32  # propagations, after which they are added
_FIRST_TURN, _GROWTH = 40, 1.3  # steps. Set-up is not charged, since `unique` needs it whichever search wins


class Exact:
    """It races as a `ChainBatch` does. A turn counts only once it is over, and builds on what earlier ones learned."""

    name, fewest_broken = "exact", math.inf
    best_choices: Numbers
    near_miss: Numbers | None = None  # the last answer that only a cut refused

    def __init__(self, reduced: Reduced, cancelled: threading.Event, seed: list[int]) -> None:
        self._seed, self._most = seed, math.inf
        self._spell_out_at: float = max(_WORK_FOR_PAIRS, _WORK_FOR_A_MEMBER * reduced.size)
        self._reduced, self._cancelled, self._solver = reduced, cancelled, None
        self.steps, self.is_done, self._turn = 0, False, range(_FIRST_TURN)

    def _add(self, clauses: Iterator[list[int]]) -> None:
        solver: Any = self._solver
        while not self._cancelled.is_set() and list(map(solver.add_clause, islice(clauses, 2**12))):
            pass

    def _loaded(self, starts_at_random: bool = True) -> Any:
        if self._solver is None:
            from pysat.solvers import Minicard

            self._solver = solver = Minicard()  # Glucose heeds an interrupt only when it restarts
            self._encoding = Encoding(self._reduced, solver.add_atmost)
            self._add(self._encoding.clauses())
            if starts_at_random:  # so that each seed has its own answer, where there are many
                starts = self._reduced.first_of_cell
                self.start_from(np.random.default_rng(self._seed).integers(starts[:-1], starts[1:]))
        return self._solver

    @property
    def work(self) -> int:
        """The propagations so far."""
        return int(self._solver.accum_stats()["propagations"]) if self._solver else 0

    def _solve(self, propagations: int) -> Any:
        """Runs the solver, in a thread unless that is brief, since it heeds neither the clock nor Ctrl-C."""
        (solver := self._loaded()).prop_budget(min(2**62, propagations))
        if propagations <= _BRIEF:
            return solver.solve_limited(expect_interrupt=True)
        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(solver.solve_limited, expect_interrupt=True)
            try:
                while wait([work], _BETWEEN_LOOKS).not_done and not self._cancelled.is_set():
                    pass
            finally:
                if not work.done():
                    solver.interrupt()
            return work.result()

    def decide(self, steps: int) -> bool | None:
        """Whether there is a solution, which becomes `best_choices`, or None if so many steps cannot tell."""
        solver, in_a_step = self._loaded(), _FEWEST_PROPAGATIONS + self._reduced.size // _MEMBERS_FOR_A_PROPAGATION
        while steps > 0 and not self._cancelled.is_set():
            if (before := self.work) > self._spell_out_at:
                self._spell_out_at = math.inf
                self._add(self._encoding.exclusions())
            if not (is_solved := self._solve(steps * in_a_step)):
                return is_solved
            choices = np.flatnonzero(self._encoding.flags(solver.get_model())).astype(np.int32)
            if not self.add_cuts(choices):
                self.best_choices, self.fewest_broken = choices, 0
                return True
            self.near_miss, steps = choices, steps - _STEPS_FOR_CUTS - (self.work - before) // in_a_step
        return None

    def add_cuts(self, choices: Array) -> bool:
        """Adds the cuts that these choices break, and gives whether there were any."""
        if cuts := self._reduced.cuts(choices):
            self._loaded()
            self._add(self._encoding.of_cuts(cuts))
        return bool(cuts)

    def start_from(self, choices: Array) -> None:
        self._loaded(starts_at_random=False).set_phases(self._encoding.literals[choices].tolist())

    def advance(self, steps: int, check_every: int = 1) -> None:
        end = self.steps + steps
        while self._turn.stop <= end and not self.is_done:
            effort = len(self._turn) if self.work < _BRIEF else round(len(self._turn) / _SLOWING)
            self.is_done, self.steps = self.decide(effort) is not None, self._turn.stop
            self._turn = range(self.steps, round(_GROWTH * self.steps))
        self.steps = self.steps if self.is_done else end
        if self.is_done and self.fewest_broken:
            self._cancelled.set()  # no other search can win

    def refuse(self, choices: Array, stays_near: bool = True) -> None:
        """Rules one solution out."""
        self.start_from(choices) if stays_near else self._loaded()
        self._add(iter([(-self._encoding.literals[choices]).tolist()]))

    def keep_below(self, choices: Array, margin: int) -> None:
        """Rules out what is not cheaper by the objective than these choices, by the `margin`."""
        if (objective := self._reduced.objective) is not None:
            self._loaded()
            starts = self._reduced.first_of_cell
            weights = objective - np.minimum.reduceat(objective, starts[:-1]).repeat(np.diff(starts))
            most = int(weights[choices].sum()) - margin
            if most < self._most:
                self._add(self._encoding.of_sum(range(len(choices)), np.split(weights, starts[1:-1]), 0, most))
                self._most = most
