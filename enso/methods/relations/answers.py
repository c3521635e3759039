"""An answer in a learned model's `Problem`: what it pays, which cells are at fault, and which others fit.

Such a problem's first groups are the answer's C cells, so a candidate is `cell * V + symbol`. An answer is [C]. Here
its symbols count from 0, and a hidden cell is -1.
"""

import threading

import numpy as np

from enso.search.exact import Exact
from enso.search.layout import reduce_problem
from enso.search.local_search import FOR_COSTS, LocalSearch, Tactic
from enso.tasks.problem import EXACTLY_ONE, Array, Flags, Problem

_MOVES_FOR_A_CANDIDATE = 8  # from each random start
_STEPS_FOR_A_PROOF = 4096


def as_flags(problem: Problem, answer: Array) -> tuple[Flags, Flags]:  # -> [N] twice
    """The candidates that are chosen, and those of hidden cells."""
    symbols = problem.sizes[0]
    return (answer[:, None] == np.arange(symbols)).ravel(), (answer < 0).repeat(symbols)


def as_answer(problem: Problem, is_chosen: Flags) -> Array:  # [N] -> [C]
    return is_chosen.reshape(-1, problem.sizes[0]).argmax(1)


def breaches(problem: Problem, answer: Array) -> int:
    return int(problem.distances(*as_flags(problem, answer)).sum())


def cost_of(problem: Problem, answer: Array) -> float:
    return problem.cost(as_flags(problem, answer)[0])


def energy_of(problem: Problem, answer: Array) -> float:
    return sum(problem.terms(*as_flags(problem, answer)).values())


def keeping(problem: Problem, answer: Array) -> Problem:
    """The problem of its completions."""
    size = np.array([len(chosen := np.flatnonzero(as_flags(problem, answer)[0]))])
    added, rule_of = np.count_nonzero(problem.kinds == EXACTLY_ONE), problem.rule_of or str

    def shifted_rule_of(factor: int) -> str:
        return "the known cells stay" if factor == added else rule_of(factor - bool(factor > added))

    return problem.with_counts(size, chosen, size, size).but(rule_of=shifted_rule_of)


def broken_rule(problem: Problem, answer: Array) -> str:
    """The broken rule over the fewest candidates, in words, or nothing."""
    broken = np.flatnonzero(problem.distances(*as_flags(problem, answer))).tolist()
    return str(problem.group(min(broken, key=lambda at: len(problem.members_of(at))))) if broken else ""


def _menders(problem: Problem, number: int, answer: Array) -> Array:  # -> cells
    """The cells that could each bring a sum within its bounds."""
    weights = np.zeros((len(answer), problem.sizes[0]), np.int64)
    weights.put(*problem.sums.terms(number))
    held = weights[np.arange(len(answer)), answer]
    totals = held.sum() - held[:, None] + weights
    return np.flatnonzero(((problem.sums.low[number] <= totals) & (totals <= problem.sums.high[number])).any(1))


def blame(problem: Problem, answer: Array) -> Array:  # -> [C]
    """Each cell's share of the breaches. An excess falls to the cells that hold members.

    Any other breach falls to the cells that could mend it, but only to those that bear an excess too, if any does.
    """
    (is_chosen, is_hidden), symbols, shares = as_flags(problem, answer), problem.sizes[0], np.zeros(len(answer))
    distances, groups = problem.distances(is_chosen, is_hidden), len(problem.kinds)
    is_over, has_excess = problem.counts(is_chosen) > problem.bounds[1], np.zeros(len(answer), bool)
    for at in sorted(np.flatnonzero(distances).tolist(), key=lambda at: not (at < groups and is_over[at])):
        members = np.array(problem.members_of(at), int)
        cells, holders = np.unique(members[~is_hidden[members]] // symbols), members[is_chosen[members]] // symbols
        if at < groups and is_over[at]:
            cells, has_excess[holders] = holders, True
        elif at < groups:
            cells = others if len(others := np.setdiff1d(cells, holders)) else cells
        elif at >= problem.factors - len(problem.parts):
            cells = np.unique(min(problem.cuts(is_chosen)[at - problem.factors], key=len) // symbols)
        elif at - groups < len(problem.sums.low) and len(menders := _menders(problem, at - groups, answer)):
            cells = menders
        cells = cells[has_excess[cells]] if has_excess[cells].any() else cells
        shares[cells] += distances[at] / max(1, len(cells))
    return shares


def worst_first(shares: Array) -> Array:  # [C] -> the cells whose share is above 0
    return np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0)]


def counterexamples(problem: Problem, count: int, random: np.random.Generator, effort: int = 1) -> Array:  # -> [R, C]
    """Up to so many answers that fit, and are cheap, by the local search from random starts. Some may be right.

    Where that finds none, the exact search has a short try.
    """
    reduced, seed = reduce_problem(problem), [int(random.integers(2**32))]
    if not reduced.cells:
        found = np.zeros((count, 0), np.int32)
    else:
        search = LocalSearch(reduced, (FOR_COSTS if reduced.costs else Tactic(),), seed)
        found = search.sample(count, effort * _MOVES_FOR_A_CANDIDATE * (16 + len(reduced.origin)))
        if not len(found) and (exact := Exact(reduced, threading.Event(), seed)).decide(_STEPS_FOR_A_PROOF // 16):
            found = exact.best_choices[None]
    if len(found) and problem.broken_groups(reduced.expand(found[0])).any():  # by a factor that no choice affects
        found = found[:0]
    answers = np.tile(as_answer(problem, reduced.is_clue), (len(found), 1))
    cells, symbols = np.divmod(reduced.origin[found], problem.sizes[0])
    answers[np.arange(len(found))[:, None], cells] = symbols
    return answers


def is_only_answer(problem: Problem, answer: Array) -> bool:
    """Whether it fits, and the exact search soon proves that no other is as cheap."""
    if breaches(problem, answer):
        return False
    if not (reduced := reduce_problem(problem)).cells:
        return True
    exact = Exact(reduced, threading.Event(), [0])
    choices = np.flatnonzero(reduced.restrict(as_flags(problem, answer)[0]))
    exact.refuse(choices)
    exact.keep_below(choices, 0)
    return exact.decide(_STEPS_FOR_A_PROOF if problem.objective is None else _STEPS_FOR_A_PROOF // 16) is False
