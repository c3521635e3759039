"""A puzzle's result, and how a problem's outcome is put into words."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from enso.inference._settling import Settled
from enso.problems.problem import Group
from enso.tasks.base import Instance
from enso.wording import counted

_GROUPS_NAMED, _GROUPS_LISTED = 3, 1000


@dataclass(frozen=True)
class Result:
    """It is `solved` only after a check of the rules and clues. A table that has no checker is only `answered`."""

    line: int  # in the text or file, or the place in the list, from 1
    puzzle: str  # a symbol for each cell, on a board with 0 for a blank; empty if unreadable, or a problem
    status: Literal["solved", "answered", "unsolved", "invalid"]
    solution: str | None = None
    solved_by: Literal["langevin", "repair", "simplification", "exact", "model"] | None = None
    steps: int = 0
    reason: str | None = None
    answer: Any = None  # as plain lists, in the family's terms. If unsolved, the best that was seen
    broken_groups: int | None = None  # of a problem. With no assignment, it is 1
    chosen: frozenset[Hashable] | None = None  # from `solve_problem`
    impossible: bool = False  # simplification or the exact solver showed that there is no solution
    broken: tuple[Group, ...] = ()  # the first 1,000 that the best assignment breaks, or one that cannot be met

    @property
    def solved(self) -> bool:
        return self.status == "solved"


class InterruptedSearch(KeyboardInterrupt):
    """Ctrl-C during a search. `result` holds the best assignment up to then."""

    def __init__(self, result: Result) -> None:
        self.result = result


def of_a_problem(settled: Settled, instance: Instance | None, line: int = 1, asked: str = "") -> Result:
    """With no `instance`, the answer is the chosen names."""
    problem, flags, result = settled.problem, settled.is_chosen, Result(line, asked, "unsolved", steps=settled.steps)

    def named(numbers: Any) -> tuple[Group, ...]:
        assert problem
        return tuple(problem._group(at, instance._name_group(problem, at) if instance else None) for at in numbers)

    if flags is None:  # nothing is chosen, and that is no solution
        result = replace(result, chosen=None if instance else frozenset(), broken_groups=1)
    if settled.is_impossible:
        culprits = named([] if settled.culprit is None else [settled.culprit])
        why = f"simplification shows that {culprits[0]} cannot be met" if culprits else "the exact solver shows that"
        return replace(result, impossible=True, broken=culprits, reason=f"there is no solution; {why}")
    if problem is None or flags is None:
        ended = "it was interrupted" if settled.is_interrupted else "the time ran out"
        return replace(result, reason=f"{ended} before the first step, so there is no assignment")
    broken = np.flatnonzero(problem.broken_groups(flags))
    answer = instance.answer(flags) if instance else None
    chosen = None if instance else frozenset(problem.names[at] for at in np.flatnonzero(flags).tolist())
    result = replace(
        result, answer=answer, chosen=chosen, broken_groups=len(broken), broken=named(broken[:_GROUPS_LISTED].tolist())
    )
    if not len(broken) and (not instance or instance.obeys_rules(answer)):
        return replace(
            result, status="solved", solution=instance.line(answer) if instance else None, solved_by=settled.by
        )
    some = "; ".join(map(str, result.broken[:_GROUPS_NAMED])) + "; ..." * (len(broken) > _GROUPS_NAMED)
    best = f"the best assignment in {counted(settled.steps, 'step')} breaks {counted(len(broken), 'group')}"
    return replace(result, reason=f"{best}; there may still be a solution" + f". Broken: {some}" * bool(some))
