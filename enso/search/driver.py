"""Solves a problem within a deadline: simplifies it, races the searches, lowers its cost and seeks a second answer.

The search that needs the fewest steps wins. Unless the problem is small, the work is done in a thread, and the caller
only waits, so that neither a deadline nor Ctrl-C has to wait for a phase.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from enso.samplers.race import Deadline, race
from enso.search.chains import ChainBatch, Search, SearchSettings, best_of, moves_in_a_step, stride_on
from enso.search.encoding import Encoding
from enso.search.exact import Exact
from enso.search.layout import Reduced, reduce_problem
from enso.search.local_search import FOR_COSTS, LocalSearch, Tactic
from enso.search.simplify import NO_CULPRIT, Simplified, simplify
from enso.search.weights import COUNTS, UNIT, UNITS, MessageWeights
from enso.system.machine import usable_cores
from enso.tasks.problem import Array, Flags, Problem

_NO_BUDGET = 2**61
_LAST_STEP = 0.5  # seconds past the deadline for which a step under way is awaited
_SMALL = 2**15  # members and arcs. No phase is then long, and a thread would add a fifth to the usual time
_HEAD_START = 32  # steps of the chains alone, on learned rules, in which most easy questions end
_STEPS_FOR_A_SECOND_ANSWER = 4096, 8  # so many, and so many times those that the first took
_EASY = 16  # steps. Where the chains need no more, they find a second answer sooner than the exact search is set up
_MOVES_FOR_COSTS = 16  # more in each step, or a small problem would get hardly any
_SIZE_FOR_PATIENCE = 512  # with an objective, the wait grows by one share for each so many. It was chosen on mazes
_FOR_SUMS = replace(FOR_COSTS, increment=0.1)  # a sum's weight must settle near its price. Chosen on knapsacks
_WORK_FOR_A_BOUND = 2**20  # steps times the problem's size, in which the exact search may beat a learned objective


class Plan(NamedTuple):
    """Which searches run. With no `chains`, the exact one runs alone."""

    chains: Search | None
    simplifies: bool = True
    exact: Literal["none", "beside", "to the deadline"] = "none"  # beside the chains, it shares their budget of steps
    repairs: bool = True
    patience: int | None = None  # steps with no cheaper answer that end the search of a learned model
    persists: bool = False  # whether that search goes on all the same, until its objective is proved lowest


@dataclass(frozen=True)
class Outcome:
    """How a search ended: with an assignment, with a proof that there is none, or cut short before any."""

    problem: Problem | None = None  # None if the time ran out while it was being encoded
    is_chosen: Flags | None = None  # None if no step was run, or there is no solution
    steps: int = 0
    by: Literal["langevin", "repair", "simplification", "exact"] = "langevin"
    is_impossible: bool = False
    culprit: int | None = None  # a group that simplification showed cannot be met
    is_interrupted: bool = False
    set_up_seconds: float = 0.0  # of laying the problem out for the search, which solves nothing
    is_unique: bool | None = None  # whether no other solution is as cheap by the objective
    is_optimal: bool = False  # whether it is proved that none is cheaper


class _Contest:
    reduced: Reduced
    _best: Array  # [C]

    def __init__(self, plan: Plan, seed: list[int], seconds: float | None) -> None:
        self.plan, self.seed, self.deadline = plan, seed, Deadline(seconds)
        self.result, self.runners, self.errors = Outcome(), list[Any](), list[BaseException]()
        self.simplified: Simplified | None = None
        self.exact: Exact | None = None
        self.is_decided = False

    def _whole(self, choices: Array) -> Flags:
        is_chosen = self.reduced.expand(choices)
        return self.simplified.expand(is_chosen) if self.simplified else is_chosen

    def _decide(self, **facts: Any) -> None:
        self.result, self.is_decided = replace(self.result, **facts), True

    def _accept(self, choices: Array, by: str, steps: int) -> None:
        """Takes an answer. If it breaks a factor that the reduction dropped, which no choice affects, none fits."""
        is_chosen, problem = self._whole(choices), self.result.problem
        may_prove = self.plan.exact != "none" or (self.simplified and problem and problem.has_factors)
        if problem and may_prove and problem.broken_groups(is_chosen).any():
            return self._decide(by="simplification" if self.simplified else "exact", is_impossible=True)
        if self.is_decided:  # an earlier answer that is as cheap is another, and a dearer says nothing
            self._decide(is_unique=None if self._cost(choices) != self._cost(self._best) else False)
        self._best = choices.copy()
        return self._decide(is_chosen=is_chosen, by=by, steps=steps)

    def _local_search(self) -> LocalSearch:
        has_sums = self.reduced.factors and len(self.reduced.factors.low) and self.reduced.objective is not None
        tactic = _FOR_SUMS if has_sums else FOR_COSTS if self.reduced.costs else Tactic()
        moves = moves_in_a_step(self.reduced) + _MOVES_FOR_COSTS * bool(self.reduced.costs)
        return LocalSearch(self.reduced, (tactic,), self.seed, moves=moves)

    def _alone(self, exact: Exact, budget: int) -> Any:
        return race([exact], budget, 1, 1024, None, self.deadline)

    def _race(self, budget: int) -> Any:
        """Gives the search that ends first. On formulas and graphs, each restart of the chains has its own repair."""
        plan, reduced, stride = self.plan, self.reduced, stride_on(self.reduced)
        is_plain = plan.patience is None and not reduced.factors and not reduced.costs
        if self.exact and reduced.cuts_of_whole:  # the chains do not feel connection, and it keeps its cuts
            return self._alone(self.exact, budget)
        if plan.chains:
            self.runners = plan.chains.make_batches(reduced, self.seed, repairs=is_plain)
        self.result = replace(self.result, set_up_seconds=time.perf_counter() - self._began)
        others = [self.exact] if self.exact else []
        if plan.chains and not is_plain:  # most such problems end before threads would have started
            for steps, joins in ((_HEAD_START * (not reduced.costs), plan.repairs), (8 * _HEAD_START, False)):
                first = race(self.runners, min(budget, steps), 1, min(_HEAD_START, stride), None, self.deadline)
                if first.is_done:
                    return first
                self.runners, others = others + self.runners + ([self._local_search()] if joins else []), []
        self.runners = self.runners + others
        with ThreadPoolExecutor(max(1, len(self.runners) - 1)) as pool:
            return race(self.runners, budget, 1, stride, pool if usable_cores() > 1 else None, self.deadline)

    def _cost(self, choices: Array) -> int:
        return 0 if self.reduced.objective is None else int(self.reduced.objective[choices].sum())

    def _descend(self, local: LocalSearch, patience: int, budget: int) -> None:
        """Lowers the cost by the local search, until it has found nothing cheaper for so many steps."""
        costs, size = self.reduced.costs, len(self.reduced.origin)
        local.go_to(self._best)
        start = local.steps - self.result.steps
        while costs and (left := min(patience - local.idle_steps, start + budget - local.steps)) > 0:
            if self.deadline.is_set():
                return
            local.advance(min(left, 8 * stride_on(self.reduced)))
            best, found = (np.bincount(one, minlength=size) > 0 for one in (self._best, local.best_choices))
            if costs.paid(found) < costs.paid(best) and not self.reduced.cuts(local.best_choices):
                self._accept(local.best_choices, "repair", local.steps - local.idle_steps - start)

    def _compare(self, exact: Exact, steps: int) -> bool:
        """Asks the exact search for another answer as cheap, and then for a cheaper. Gives whether it found that."""
        for margin in (0, 1)[self.result.is_unique is False :]:
            exact.refuse(self._best)
            exact.keep_below(self._best, margin)
            if (is_found := exact.decide(steps)) is None:
                break
            if is_found and self._cost(exact.best_choices) < self._cost(self._best):
                self._accept(exact.best_choices, "exact", self.result.steps)
                return True
            self._decide(is_unique=not (is_found or margin), is_optimal=self.result.is_optimal or not is_found)
            if self.result.is_optimal:
                break
        return False

    def _chains_find_another(self, winner: Any) -> bool:
        if not isinstance(winner, ChainBatch) or winner.steps > _EASY:
            return False
        winner.run_again(2 * winner.steps)
        problem: Any = self.result.problem
        is_new = winner.is_done and (winner.best_choices != self._best).any()
        return bool(is_new and not problem.distances(self._whole(winner.best_choices)).any())

    def _waits(self, budget: int, has_both: bool) -> list[int]:
        """The local search's patience in each turn. A stated objective gets ever longer ones, up to the budget."""
        plan, reduced = self.plan, self.reduced
        wait = (plan.patience or 256) * (1 + (reduced.objective is not None) * reduced.size // _SIZE_FOR_PATIENCE)
        if plan.persists:  # the local search is slow in long tables, so there the exact one need not wait for it
            wait = wait // 8 if reduced.factors and len(reduced.factors.tables.first_layer) > 1 else wait * 8
        if reduced.objective is None:
            return [wait]
        if plan.persists or not plan.patience:
            return [wait << times for times in range(max(1, (budget // max(1, wait)).bit_length()))]
        return [wait // 8] * has_both + [wait]  # an early proof spares the long wait

    def _improve(self, winner: Any, budget: int) -> None:
        """Seeks a cheaper answer and a second one, by the local and the exact search in turns."""
        plan, reduced, persists = self.plan, self.reduced, self.plan.persists or not self.plan.patience
        problem: Any = self.result.problem
        effort = _STEPS_FOR_A_SECOND_ANSWER[0] + _STEPS_FOR_A_SECOND_ANSWER[1] * self.result.steps
        effort = effort if reduced.objective is None else 1 + _WORK_FOR_A_BOUND // (256 + reduced.size)
        local = self._local_search() if reduced.costs and plan.repairs else None
        exact = self.exact if not self.simplified or self.simplified.keeps_all else None
        if exact and reduced.objective is None and self._chains_find_another(winner):
            self._decide(is_unique=False)
        for wait in self._waits(budget, bool(local and exact)):
            while not self.deadline.is_set():
                if local:
                    self._descend(local, wait, budget)
                if reduced.objective is None or self._cost(self._best) == self._least:
                    self._decide(is_optimal=True)
                is_settled = self.result.is_optimal and self.result.is_unique is not None
                if is_settled or not (exact and self._compare(exact, max(effort, wait) if persists else effort)):
                    break
            if self.result.is_unique or (self.result.is_optimal and (persists or not problem.soft)):
                break

    @property
    def _least(self) -> int:
        objective: Any = self.reduced.objective
        return int(np.minimum.reduceat(objective, self.reduced.first_of_cell[:-1]).sum())

    def _search(self, problem: Problem) -> None:
        """Races the searches. Where an answer is wrongly connected, they race again with the cuts that it breaks."""
        winner = self._race(budget := self.plan.chains.settings.steps if self.plan.chains else _NO_BUDGET)
        while winner.is_done and winner is not self.exact and (cuts := self.reduced.cuts(winner.best_choices)):
            if (budget := budget - winner.steps) <= 0 or self.deadline.is_set():
                return
            ones, members = np.ones(len(cuts), int), self.reduced.origin[np.concatenate(cuts)]
            problem = problem.with_counts(np.array(list(map(len, cuts))), members, ones, ones << 30)
            self.runners, self.seed, self.reduced = [], [*self.seed[:2], budget], reduce_problem(problem)
            winner = self._race(budget)
        if self.exact and self.plan.exact == "to the deadline" and not winner.is_done:
            winner = self._alone(self.exact, _NO_BUDGET)
        if winner.is_done and winner.fewest_broken:
            self._decide(by="exact", is_impossible=True)
        elif winner.is_done:
            self._accept(winner.best_choices, winner.name, winner.steps)
            if not self.result.is_impossible:
                self._improve(winner, budget)

    def run(self, pose: Callable[[], Problem]) -> None:
        self.result, plan, simplified = Outcome(problem := pose()), self.plan, None
        if plan.simplifies and not self.deadline.is_set():
            self.simplified = simplified = simplify(problem, self.deadline, keeps_all=plan.patience is not None)
            if simplified.impossible is not None:
                culprit = None if simplified.impossible == NO_CULPRIT else simplified.impossible
                self._decide(by="simplification", is_impossible=True, culprit=culprit)
            problem = simplified.problem
        if self.is_decided or self.deadline.is_set():
            return
        self._began, self.reduced = time.perf_counter(), reduce_problem(problem)
        if (simplified or plan.exact != "none") and not self.reduced.cells:
            self._accept(np.zeros(0, int), "simplification" if simplified else "exact", 0)
            is_known = not self.result.is_impossible and (not simplified or simplified.keeps_all or simplified.is_whole)
            self._decide(is_unique=is_known or None, is_optimal=is_known)
        elif not self.deadline.is_set():
            self.exact = Exact(self.reduced, self.deadline, self.seed) if plan.exact != "none" else None
            self._search(problem)

    def guarded(self, pose: Callable[[], Problem], over: threading.Event) -> None:
        try:
            self.run(pose)
        except BaseException as error:
            self.errors.append(error)
        over.set()

    def end(self, thread: threading.Thread | None = None) -> Outcome:
        """Stops the searches, and gives the best so far. A phase before the first step finishes unheeded."""
        self.deadline.set()
        if thread and self.runners:
            thread.join(_LAST_STEP)
        for error in self.errors:
            raise error
        stepped = [one for one in self.runners if one.steps and one is not self.exact]
        if not (self.is_decided or stepped) and self.exact and self.exact.near_miss is not None:
            return replace(self.result, is_chosen=self._whole(self.exact.near_miss), steps=self.exact.steps)
        if self.is_decided or not stepped:
            return self.result
        is_chosen = self._whole(best_of(stepped).best_choices)
        return replace(self.result, is_chosen=is_chosen, steps=max(one.steps for one in stepped))


def solve_within(pose: Callable[[], Problem], plan: Plan, seed: list[int], seconds: float | None) -> Outcome:
    contest = _Contest(plan, seed, seconds)
    thread = threading.Thread(target=contest.guarded, args=(pose, over := threading.Event()), daemon=True)
    try:
        thread.start()
        over.wait(None if seconds is None else min(seconds, threading.TIMEOUT_MAX))
    except KeyboardInterrupt:
        return replace(contest.end(thread), is_interrupted=True)
    return contest.end(thread)


def solve(problem: Problem, plan: Plan, seed: list[int], seconds: float | None) -> Outcome:
    """Solves a problem that is already posed. Ctrl-C is raised."""
    if len(problem.members) + len(problem.sums.members) + len(problem.tables.arcs) <= _SMALL:
        (contest := _Contest(plan, seed, seconds)).run(lambda: problem)
        return contest.end()
    if (outcome := solve_within(lambda: problem, plan, seed, seconds)).is_interrupted:
        raise KeyboardInterrupt
    return outcome


@cache
def compile_search(units: int, simplifies: bool, has_factors: bool) -> None:
    """Runs every kernel once, so that no budget pays for compiling it."""
    blank = MessageWeights(np.zeros((3, UNITS + UNIT * units), np.float32), np.zeros((3, COUNTS), np.float32))
    cells, rows, sums = [[0, 1], [2, 3]], [[(0, 2), (1, 3)]], [({0: 1, 2: 2}, 0, 2)]
    plain = Problem(cells, at_least_one=[[0, 2], [1, 3, 4]])
    for problem in [plain] + [Problem(cells, [[0, 3], [1, 2], [1, 2]], sums=sums, tables=rows)] * has_factors:
        Search(blank, SearchSettings(steps=1)).run(reduced := reduce_problem(problem), [0])
        LocalSearch(reduced, (Tactic(),), [0]).advance(1)
        list(Encoding(reduced, lambda *_: None).clauses())
        if simplifies:
            simplify(problem).expand(np.zeros(len(simplify(problem).literals), bool))
