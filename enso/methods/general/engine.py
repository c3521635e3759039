"""Solves one problem within a deadline: encode it, simplify it, search, and let an exact solver run beside.

The work is done in threads. The caller only waits, so that neither a deadline nor Ctrl-C has to wait for a phase.
"""

import copy
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from enso.engine import DEFAULT_SECONDS, ENGINES, NO_STEP_LIMIT, Engine, InterruptedSearch, Request, Result
from enso.methods.general.exact import Fallback
from enso.methods.general.kernel import CHAINS
from enso.methods.general.layout import Reduced, lay_out, reduce_problem
from enso.methods.general.local_search import LocalSearchChain, Tactic
from enso.methods.general.search import ChainBatch, Search, SearchSettings, best_batch
from enso.methods.general.simplify import Simplified, simplify
from enso.methods.general.weights import COUNTS, UNIT, UNITS, MessageWeights
from enso.samplers.answers import RULED_OUT, Floats, Moment, thinning_steps
from enso.samplers.race import Attempt, Deadline
from enso.system.machine import usable_cores
from enso.tasks.base import Instance
from enso.tasks.problem import Flags, Group, Numbers, Problem
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import TableTask
from enso.wording import counted

_LOOK_EVERY = 0.001  # seconds, while the exact solver waits for an assignment to start from
_LAST_STEP = 0.5  # seconds past the deadline for which a step under way is awaited
_GROUPS_NAMED, _GROUPS_LISTED = 3, 1000


@dataclass(frozen=True)
class Outcome:
    """More than an `Attempt`: a problem may also be shown impossible, or be cut short before any assignment."""

    problem: Problem | None = None  # None if the time ran out while it was being encoded
    is_chosen: Flags | None = None  # None if no step was run, or there is no solution
    steps: int = 0
    by: Literal["langevin", "repair", "simplification", "exact"] = "langevin"
    is_impossible: bool = False
    culprit: int | None = None  # a group that simplification showed cannot be met
    is_interrupted: bool = False
    set_up_seconds: float = 0.0  # of laying the problem out for the search, which solves nothing


class _Contest:
    """The search and the exact solver, each in a thread. With no `search`, the exact solver runs alone."""

    def __init__(self, search: Search | None, exact: Fallback | None, seed: list[int], seconds: float | None) -> None:
        self.search, self.exact, self.seed, self.deadline = search, exact, seed, Deadline(seconds)
        self.result, self.over, self._lock = Outcome(), threading.Event(), threading.Lock()
        self.threads: list[threading.Thread] = []
        self.errors: list[BaseException] = []
        self.batches: list[ChainBatch] = []
        self.simplified: Simplified | None = None
        self.is_decided = False

    def start(self, work: Callable[..., None], *given: object) -> None:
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
        self.result = Outcome(problem := pose())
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
            self.start(self._run_exact, self.exact, self.reduced)
        if self.search and not self.deadline.is_set():
            self.batches = self.search.make_batches(self.reduced, self.seed, repairs=True)
            with self._lock:
                self.result = replace(self.result, set_up_seconds=time.perf_counter() - began)
            found = self.search.finish(self.reduced, self.batches, True, self.deadline)
            is_chosen = self._whole(found.answer)
            if found.steps and (not self.exact or self._holds(is_chosen)):
                by = "repair" if best_batch(self.batches).is_repaired else "langevin"
                self._decide(is_chosen=is_chosen, steps=found.steps, by=by)
        return None

    def _best(self) -> Numbers | None:
        return best_batch(self.batches).best_choices.copy() if any(batch.steps for batch in self.batches) else None

    def _run_exact(self, exact: Fallback, reduced: Reduced) -> None:
        def best() -> Numbers | None:
            while (choices := self._best()) is None and self.search and not self.deadline.is_set():
                self.deadline.wait(_LOOK_EVERY)
            return choices

        if (flags := exact.decide(reduced, best, self.deadline)) is not True:
            is_chosen = None if flags is False else self._whole(reduced.expand(np.flatnonzero(flags)))
            # The reduction drops only groups that no choice affects. If one of those is broken, it always is.
            holds = is_chosen is not None and self._holds(is_chosen)
            self._decide(by="exact", is_chosen=is_chosen if holds else None, is_impossible=not holds)

    def end(self) -> Outcome:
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


def solve_within(
    pose: Callable[[], Problem],
    search: Search | None,
    seed: list[int],
    seconds: float | None,
    simplifies: bool = True,
    exact: Fallback | None = None,
) -> Outcome:
    contest = _Contest(search, exact, seed, seconds)
    try:
        contest.start(contest.run, pose, simplifies)
        contest.over.wait(None if seconds is None else min(seconds, threading.TIMEOUT_MAX))
    except KeyboardInterrupt:
        return replace(contest.end(), is_interrupted=True)
    return contest.end()


def is_impossible(pose: Callable[[], Problem], seconds: float) -> bool:
    """Whether simplification or the exact solver proves in time that there is no solution."""
    compile_simplifying()
    return solve_within(pose, None, [], seconds, exact=Fallback()).is_impossible


def as_result(outcome: Outcome, instance: Instance | None) -> Result:
    """Checks an outcome and puts it into words. With no `instance`, the answer is the chosen names."""
    problem, flags, result = outcome.problem, outcome.is_chosen, Result(1, "", "unsolved", steps=outcome.steps)

    def named(numbers: Any) -> tuple[Group, ...]:
        assert problem
        return tuple(problem.group(at, instance.name_group(problem, at) if instance else None) for at in numbers)

    if flags is None:  # nothing is chosen, and that is no solution
        result = replace(result, chosen=None if instance else frozenset(), broken_groups=1)
    if outcome.is_impossible:
        culprits = named([] if outcome.culprit is None else [outcome.culprit])
        why = f"simplification shows that {culprits[0]} cannot be met" if culprits else "the exact solver shows that"
        return replace(result, impossible=True, broken=culprits, reason=f"there is no solution; {why}")
    if problem is None or flags is None:
        ended = "it was interrupted" if outcome.is_interrupted else "the time ran out"
        return replace(result, reason=f"{ended} before the first step, so there is no assignment")
    broken = np.flatnonzero(problem.broken_groups(flags))
    answer = instance.answer(flags) if instance else None
    chosen = None if instance else frozenset(problem.names[at] for at in np.flatnonzero(flags).tolist())
    result = replace(
        result, answer=answer, chosen=chosen, broken_groups=len(broken), broken=named(broken[:_GROUPS_LISTED].tolist())
    )
    if not len(broken) and (not instance or instance.obeys_rules(answer)):
        return replace(
            result, status="solved", solution=instance.line(answer) if instance else None, solved_by=outcome.by
        )
    some = "; ".join(map(str, result.broken[:_GROUPS_NAMED])) + "; ..." * (len(broken) > _GROUPS_NAMED)
    best = f"the best assignment in {counted(outcome.steps, 'step')} breaks {counted(len(broken), 'group')}"
    return replace(result, reason=f"{best}; there may still be a solution" + f". Broken: {some}" * bool(some))


def _shares(problem: Problem, energies: Floats, is_chosen: Flags, is_open: Flags) -> Floats:  # [F], [N], [N] -> [N]
    groups, members = problem.group_of_member, problem.members
    bears = np.where(problem.counts(is_chosen)[groups], is_chosen[members], is_open[members])
    each = energies / np.bincount(groups, bears, len(energies)).clip(1)
    return np.bincount(members, bears * each[groups], len(is_chosen)).astype(np.float32)


@cache
def _compile_for(units: int) -> None:
    blank = MessageWeights(np.zeros((3, UNITS + UNIT * units), np.float32), np.zeros((3, COUNTS), np.float32))
    Search(blank, SearchSettings(steps=1)).run(reduced := reduce_problem(Problem([[0, 1]])), [0])
    LocalSearchChain(reduced, (Tactic(),), [0]).advance(1)


@cache
def compile_simplifying() -> None:
    simplify(Problem([[0, 1], [2, 3]], at_least_one=[[0, 2], [1, 3, 4]])).expand(np.zeros(0, bool))


@ENGINES.register("general")
class GeneralEngine(Engine):
    weights_type, settings_type, takes_problems = MessageWeights, SearchSettings, True

    def __init__(self, weights: MessageWeights, settings: SearchSettings, task: TableTask) -> None:
        super().__init__(weights, replace(settings, steps=NO_STEP_LIMIT, chains=CHAINS * usable_cores()), task)

    def search_board(self, clues: Grids, settings: SearchSettings, seed: list[int]) -> Attempt:
        """The search alone, with no simplification, as the benchmark sets it beside other samplers."""
        puzzle: Any = self.task.instance(clues)
        found = Search(self.weights, settings).run(reduce_problem(puzzle.problem()), seed, side_by_side=True)
        return Attempt(np.array(puzzle.answer(found.answer), np.uint8), found.steps)

    def outcome(self, pose: Callable[[], Problem], request: Request, seed: list[int]) -> Outcome:
        """With neither budget, it has `DEFAULT_SECONDS`. An exact solver takes a core, and always has a deadline."""
        settings, exact = request.settings, Fallback() if request.has_fallback else None
        _compile_for(self.weights.units)  # so that no budget pays for that
        if request.simplifies:
            compile_simplifying()
        seconds = request.seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT or exact else None)
        if exact and settings.chains > CHAINS:
            settings = replace(settings, chains=settings.chains - CHAINS)
        return solve_within(pose, Search(self.weights, settings), seed, seconds, request.simplifies, exact)

    def solve(self, questions: Sequence[Instance | Problem], request: Request) -> Iterator[Result]:
        for place, one in enumerate(questions):
            instance, pose = (None, partial(copy.copy, one)) if isinstance(one, Problem) else (one, one.problem)
            result = as_result(outcome := self.outcome(pose, request, [request.seed, place]), instance)
            if outcome.is_interrupted:
                raise InterruptedSearch(result)
            yield result

    def trace(self, puzzle: Any, settings: SearchSettings, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        shape = (-1,) if isinstance(puzzle, Problem) else (len(puzzle), -1)
        problem = puzzle if isinstance(puzzle, Problem) else self.task.instance(puzzle).problem()
        reduced = reduce_problem(problem)
        chain = ChainBatch(Search(self.weights, settings).suited_to(reduced), lay_out(reduced), [seed, 0], 1)
        is_own = reduced.origin >= 0
        for step in thinning_steps(settings.steps, detail):
            chain.advance(step - chain.steps)
            is_chosen, logits = reduced.expand(chain.choices()), np.where(reduced.is_clue, 0, RULED_OUT)
            logits[reduced.origin[is_own]] = np.log(2) * chain.beliefs[is_own, 0].astype(float)
            energies = self.weights.group_energies(problem, is_chosen)
            shares = _shares(problem, energies, is_chosen, logits > RULED_OUT)
            yield Moment(
                chain.steps,
                logits.astype(np.float32).reshape(shape),
                float(energies.sum()),
                latents=chain.beliefs.copy() if internals else None,
                cell_energies=shares.reshape(shape).sum(1) if len(shape) > 1 else None,
                group_energies=energies,
                candidates=reduced.origin,
                is_chosen=is_chosen,
                broken_groups=int(problem.broken_groups(is_chosen).sum()),
                shares=shares,
            )
            if chain.is_done:
                return
