"""A reduced problem as python-sat takes it, and the exact fallback."""

import threading
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from enso.methods.general.layout import Reduced
from enso.tasks.problem import Flags, Numbers

_LARGEST_PAIRWISE = 32  # a larger at-most-one group gets a counter
_FIRST_CONFLICTS = 2000  # before the model's best assignment is taken up again; they double each time


class Encoded(NamedTuple):
    """Lists are made one at a time, since the garbage collector would take longer over all of them than a solver."""

    literals: Numbers  # [N], from 1 and signed. A cell of two is one variable
    held: list[int]  # [E], the members' literals
    spans: Numbers  # [F, 4]: where a group starts and ends in `held`, and the fewest and the most that may be true

    @classmethod
    def of(cls, reduced: Reduced) -> "Encoded":
        problem, literals = reduced.problem, np.arange(1, len(reduced.origin) + 1, dtype=np.int32)
        is_pair, starts = (np.arange(len(problem.kinds)) < reduced.cells) & (problem.sizes == 2), problem.starts
        literals[starts[:-1][is_pair] + 1] = -literals[starts[:-1][is_pair]]
        spans = np.column_stack([starts[:-1], starts[1:], *problem.bounds])
        return cls(literals, literals[problem.members].tolist(), spans[~is_pair])

    def groups(self) -> Iterator[tuple[list[int], int, int]]:
        starts, ends, lows, highs = self.spans.T.tolist()
        return zip(map(self.held.__getitem__, map(slice, starts, ends)), lows, highs, strict=True)

    def clauses(self, natively: Callable[[list[int], int], object] | None = None) -> Iterator[list[int]]:
        """A solver with counts of its own takes each "at most so many" through `natively`."""
        from pysat.card import CardEnc, EncType

        top = len(self.literals)
        for held, low, high in self.groups():
            if low == 1 <= len(held) <= high:  # most groups of a formula
                yield held
                continue
            limits = [([-literal for literal in held], len(held) - low)] if 1 < low <= len(held) else []
            if low > len(held):
                yield from ([1], [-1])
            elif low == 1:
                yield held
            if high == 1 and len(held) <= _LARGEST_PAIRWISE:
                yield from ([-first, -second] for first, second in combinations(held, 2))
            elif high < len(held):
                limits.append((held, high))
            for literals, most in limits:
                if natively:
                    natively(literals, most)
                else:
                    counter = CardEnc.atmost(literals, most, top, encoding=EncType.seqcounter)
                    top = max(top, counter.nv)
                    yield from counter.clauses

    def flags(self, model: list[int]) -> Flags:  # -> [N]
        true = np.array(model, int)
        return np.asarray(np.isin(abs(self.literals), true[true > 0]) == (self.literals > 0))


class Fallback:
    """MiniSat with native counts. It lets go of the interpreter while it works, so a search can run beside it."""

    def __init__(self) -> None:
        from pysat.solvers import Minicard

        self._solver: Any = Minicard()  # Glucose heeds an interrupt only when it restarts

    def interrupt(self) -> None:
        self._solver.interrupt()

    def decide(self, reduced: Reduced, best: Callable[[], Numbers | None], cancelled: threading.Event) -> Flags | bool:
        """The reduced problem's flags, False if it has no solution, or True if cancelled before that was known.

        `best` gives the candidates of the model's best assignment so far, which each round starts from.
        """
        encoded, solver, conflicts = Encoded.of(reduced), self._solver, _FIRST_CONFLICTS
        for number, clause in enumerate(encoded.clauses(solver.add_atmost)):
            solver.add_clause(clause)
            if not number % 2**12 and cancelled.is_set():
                return True
        while not cancelled.is_set():
            if (choices := best()) is not None:
                is_chosen = np.bincount(choices, minlength=len(encoded.literals)) > 0
                solver.set_phases(np.where(is_chosen, encoded.literals, -encoded.literals).tolist())
            solver.conf_budget(conflicts := 2 * conflicts)
            if (is_solved := solver.solve_limited(expect_interrupt=True)) is not None:
                return is_solved and encoded.flags(solver.get_model())
        return True
