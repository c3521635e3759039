"""What can be concluded before searching, with no branching, in a bounded number of linear passes."""

import threading
from dataclasses import dataclass, field, replace

import numpy as np

from enso.search.clauses import (
    NO_BOUND,
    UNKNOWN,
    Listed,
    Rules,
    eliminate,
    merge_equivalents,
    propagate,
    recover_groups,
    restore,
    stripped,
    tidied,
)
from enso.search.factors import narrow
from enso.search.layout import reduce_problem
from enso.tasks.problem import AT_LEAST_ONE, AT_MOST_ONE, EXACTLY_ONE, Array, Flags, Numbers, Problem

_MOST_ROUNDS, _LEAST_GAIN = 40, 0.002  # rounds end once one takes out less than this share of the variables
_TIGHT = 10  # with this many clauses for the average variable, and none short, the passes take out only a few in 100
_EMPTY = Problem()
NO_CULPRIT = -1  # where sums or tables had a part


@dataclass
class Simplified:
    values: Numbers  # of each given candidate: 1, 0 or UNKNOWN
    problem: Problem = _EMPTY
    literals: Numbers = field(default_factory=lambda: np.zeros(0, np.int32))  # what its candidates stand for
    taken: list[Listed] = field(default_factory=list)
    impossible: int | None = None  # a given group that cannot be met, once the others' consequences are drawn
    keeps_all: bool = False  # whether each given solution is still one

    @property
    def is_whole(self) -> bool:
        """Whether propagation alone has set every candidate."""
        return not self.taken and bool((self.values != UNKNOWN).all())

    def expand(self, is_chosen: Flags) -> Flags:  # [N] -> the given problem's flags
        values, is_plain = self.values == 1, self.literals & 1 == 0
        values[self.literals[~is_plain] >> 1] = ~is_chosen[~is_plain]
        values[self.literals[is_plain] >> 1] = is_chosen[is_plain]
        for sizes, literals in reversed(self.taken):
            restore(sizes, literals, values)
        return values


class _Impossible(Exception):  # noqa: N818 (it is a result)
    pass


def _propagated(rules: Rules, values: Numbers, culprit: int | None = None) -> Rules:
    if (rule := propagate(rules, values)) >= 0:
        raise _Impossible(culprit or int(rules.source[rule]))
    return stripped(rules, values)


def _variables_in(rules: Rules, variables: int) -> Flags:
    flags = np.zeros(variables, bool)
    flags[rules.literals >> 1] = True
    return flags


def _split(rules: Rules, is_pair: Flags) -> tuple[Rules, Rules]:
    """The clauses, with those that the flagged groups of two amount to, and the other groups."""
    pairs, is_clause = rules.where(is_pair), rules.is_clause
    needed = pairs.where(pairs.low == 1)
    at_least = Rules.of(needed.sizes, needed.literals, 1, NO_BOUND, needed.source)
    at_most = Rules.of(pairs.sizes, pairs.literals ^ 1, 1, NO_BOUND, pairs.source)
    return rules.where(is_clause).joined(at_least).joined(at_most), rules.where(~is_clause & ~is_pair)


def _on_clauses(clauses: Rules, groups: Rules, result: Simplified, cancelled: threading.Event) -> Rules:
    """Runs the passes over clauses until they gain little. Only propagation takes out a variable of `groups`."""
    variables, is_recovered = len(result.values), False
    clauses, left = tidied(variables, clauses), _variables_in(clauses, variables).sum()
    for _ in range(_MOST_ROUNDS):
        is_frozen = _variables_in(groups, variables)
        if is_recovered:
            clauses, taken = eliminate(clauses, is_frozen)
            result.taken.append(taken)
        clauses, taken, circular = merge_equivalents(clauses, is_frozen)
        if circular >= 0:
            raise _Impossible(circular)
        result.taken.append(taken)
        if (clauses.sizes < 2).any():
            rules = _propagated(clauses.joined(groups), result.values)
            clauses, groups = tidied(variables, rules.where(rules.is_clause)), rules.where(~rules.is_clause)
        before, left = left, _variables_in(clauses, variables).sum()
        is_settled = before - left <= _LEAST_GAIN * before
        if cancelled.is_set() or (is_settled and is_recovered):
            break
        if is_settled:  # before any elimination, which would blur them
            clauses, found = recover_groups(variables, clauses, smallest=4)
            groups, is_recovered, left = groups.joined(found), True, _variables_in(clauses, variables).sum()
    clauses, found = recover_groups(variables, clauses, smallest=3)
    return _with_few_negations(clauses, groups.joined(found), variables)


def _negated_pairs(clauses: Rules) -> Rules:
    """Writes clauses of two as at-most-one of their negations."""
    return Rules.of(clauses.sizes, clauses.literals ^ 1, 0, 1, clauses.source)


def _with_few_negations(clauses: Rules, groups: Rules, variables: int) -> Rules:
    """Joins clauses and groups. A clause of two becomes a group, if others hold its negations already."""
    is_held = np.zeros(2 * variables, bool)
    is_held[groups.literals] = True
    is_turned, firsts = clauses.sizes == 2, clauses.starts[:-1]
    is_turned[is_turned] = (
        is_held[clauses.literals[firsts[is_turned]] ^ 1] & is_held[clauses.literals[firsts[is_turned] + 1] ^ 1]
    )
    turned = clauses.where(is_turned)
    return groups.joined(_negated_pairs(turned)).joined(clauses.where(~is_turned))


def _as_problem(rules: Rules, variables: int) -> tuple[Problem, Numbers]:
    """A candidate for each literal in use, and a group for each variable that has both in use."""
    is_used = np.zeros(2 * variables, bool)
    is_used[rules.literals] = True
    both = 2 * np.flatnonzero(is_used[::2] & is_used[1::2])
    if len(both):
        rules = Rules.of(np.full(len(both), 2), np.column_stack([both, both + 1]).ravel(), 1, 1, both).joined(rules)
    kinds = np.where(rules.low == rules.high, EXACTLY_ONE, np.where(rules.low, AT_LEAST_ONE, AT_MOST_ONE))
    quotas = np.where(rules.low, rules.low, rules.high)
    sizes = rules.sizes
    members = (is_used.cumsum() - 1)[rules.literals]
    if (np.diff(kinds) < 0).any():
        order = kinds.argsort(kind="stable")
        members = members[kinds.astype(np.int8).repeat(sizes).argsort(kind="stable")]
        kinds, sizes, quotas = kinds[order], sizes[order], quotas[order]
    literals = np.flatnonzero(is_used).astype(np.int32)
    return Problem.from_arrays(len(literals), kinds, sizes, members, quotas), literals


def _is_tight(problem: Problem) -> bool:
    """Nothing but variables and many clauses of three or more, as in a random formula."""
    sizes, kinds = problem.sizes, problem.kinds
    if not len(kinds) or kinds[-1] != AT_LEAST_ONE:
        return False
    is_pair = (kinds == EXACTLY_ONE) & (sizes == 2)
    if not ((is_pair | ((kinds == AT_LEAST_ONE) & (sizes > 2))) & (problem.quotas == 1)).all():
        return False
    pairs_of_each = np.bincount(problem.members[is_pair.repeat(sizes)], minlength=len(problem.names))
    return bool((pairs_of_each == 1).all() and sizes[~is_pair].sum() >= _TIGHT * is_pair.sum())


def _rules_of(problem: Problem) -> Rules:
    return Rules(problem.starts, 2 * problem.members, *problem.bounds, np.arange(len(problem.kinds), dtype=np.int32))


def _as_counts(values: Numbers) -> tuple[Array, ...]:
    """Two counts: all of the candidates that are true, and none of those that are false."""
    sizes = np.array(list(map(len, members := (np.flatnonzero(values == 1), np.flatnonzero(values == 0)))))
    return sizes, np.concatenate(members), sizes * [1, 0], sizes * [1, 0]


def _narrow_by_factors(problem: Problem, values: Numbers) -> None:
    """Sums, tables and groups take turns to set `values`. What is left of a cell is known only once it is reduced."""
    if (reduced := reduce_problem(problem.with_counts(*_as_counts(values)))).factors is None:
        return
    rules, own = _rules_of(reduced.problem), np.full(len(reduced.origin), UNKNOWN, np.int32)
    while True:
        narrow(reduced.factors, reduced.first_of_cell, is_open := own != 0)
        if not len(closed := np.flatnonzero(~is_open & (own != 0))):
            break
        if (own[closed] == 1).any():
            raise _Impossible(NO_CULPRIT)
        none_of_them = Rules.of(np.array([len(closed)]), 2 * closed, 0, 0, closed[:1])
        rules = _propagated(rules.joined(none_of_them), own, NO_CULPRIT)
    values[reduced.origin[reduced.origin >= 0]] = own[reduced.origin >= 0]


def _propagated_alone(problem: Problem, values: Numbers) -> Problem:
    """Propagates, and gathers pairs that exclude each other into groups. Candidates and solutions stay."""
    rules = _propagated(_rules_of(problem), values)
    if problem.has_factors:
        _narrow_by_factors(problem, values)
        rules = stripped(rules, values)
    rules = rules.where(problem.kinds[rules.source] != EXACTLY_ONE)
    if (is_pair := (rules.sizes == 2) & (rules.low == 0)).sum() > 2:
        clauses = (pairs := rules.where(is_pair))._replace(literals=pairs.literals ^ 1)
        clauses, cliques = recover_groups(len(values), tidied(len(values), clauses), 3)
        rules = rules.where(~is_pair).joined(cliques).joined(_negated_pairs(clauses))
    counts = rules.sizes, rules.literals >> 1, rules.low, rules.high
    sizes, members, low, high = map(np.append, counts, _as_counts(values))
    return problem.with_counts(sizes, members, low, high, problem.kinds == EXACTLY_ONE)


def simplify(problem: Problem, cancelled: threading.Event | None = None, keeps_all: bool = False) -> Simplified:
    """Gives a smaller problem. With `keeps_all`, and where there is more than groups, no solution is lost."""
    variables = len(problem.names)
    result = Simplified(np.full(variables, UNKNOWN, np.int32), problem, 2 * np.arange(variables, dtype=np.int32))
    result.keeps_all = keeps_all or problem.has_costs or problem.has_factors
    if not result.keeps_all and _is_tight(problem):
        return replace(result, keeps_all=True)
    try:
        if result.keeps_all:
            return replace(result, problem=_propagated_alone(problem, result.values))
        rules = _propagated(_rules_of(problem), result.values)
        # A group that was larger keeps its form: taking a board's cells apart would cost the search more than it gains.
        is_pair = (problem.sizes[rules.source] == 2) & (rules.high == 1)
        if rules.is_clause.any() or (
            is_pair.any() and not _variables_in(rules.where(~is_pair), variables)[rules.literals >> 1].all()
        ):
            clauses, groups = _split(rules, is_pair)
            rules = _on_clauses(clauses, groups, result, cancelled or threading.Event())
    except _Impossible as found:
        return Simplified(result.values, impossible=found.args[0])
    result.problem, result.literals = _as_problem(rules, variables)
    return result
