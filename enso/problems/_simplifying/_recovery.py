"""Finding the groups that a formula spells out as clauses of two."""

import numpy as np

from enso.problems._simplifying._clauses import exclusions
from enso.problems._simplifying._rules import Rules
from enso.problems.problem import Flags, Numbers
from enso.system.compiled import compiled

_WORK_FOR_AN_EDGE = 400  # so that a dense graph costs linear time; what is left stays as clauses


@compiled
def _sorted_within(first: Numbers, excluded: Numbers) -> Numbers:
    """Exclusion is mutual, so writing each literal into its neighbours' lists, in turn, sorts them."""
    ordered, filled = np.empty_like(excluded), first.copy()
    for literal in range(len(first) - 1):
        for other in excluded[first[literal] : first[literal + 1]]:
            ordered[filled[other]] = literal
            filled[other] += 1
    return ordered


@compiled
def _edge(first: Numbers, excluded: Numbers, one: int, other: int) -> int:
    low, high = first[one], first[one + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if excluded[middle] < other else (low, middle)
    return int(low) if low < first[one + 1] and excluded[low] == other else -1


@compiled
def _cover(first: Numbers, excluded: Numbers, clique: Numbers, is_covered: Flags) -> None:
    for one in clique:
        for other in clique:
            if one != other:
                is_covered[_edge(first, excluded, one, other)] = True


@compiled
def _whole_clauses(starts: Numbers, literals: Numbers, first: Numbers, excluded: Numbers, is_covered: Flags) -> Flags:
    """The longer clauses whose literals all exclude each other."""
    is_whole = np.zeros(len(starts) - 1, np.bool_)
    for rule in range(len(is_whole)):
        own = literals[starts[rule] : starts[rule + 1]]
        is_whole[rule] = len(own) > 2
        for place in range(len(own)):
            for other in own[:place]:
                is_whole[rule] = is_whole[rule] and _edge(first, excluded, own[place], other) >= 0
            if not is_whole[rule]:
                break
        if is_whole[rule]:
            _cover(first, excluded, own, is_covered)
    return is_whole


@compiled
def _cliques(
    smallest: int, order: Numbers, first: Numbers, excluded: Numbers, is_covered: Flags
) -> tuple[Numbers, Numbers]:
    """Greedily. A clique grows by the literal that covers most new pairs, while half are new."""
    sizes, found = np.empty(len(excluded) + 1, np.int32), np.empty(2 * len(excluded) + 2, np.int32)
    near, gains = np.empty(len(first), np.int32), np.empty(len(first), np.int32)
    count, end, work = 0, 0, _WORK_FOR_AN_EDGE * len(excluded)
    for one in order:
        for edge in range(first[one], first[one + 1]):
            if is_covered[edge] or work < 0:
                continue
            other = excluded[edge]
            scanned, new = (
                (one, other) if first[one + 1] - first[one] <= first[other + 1] - first[other] else (other, one)
            )
            left, tail, found[end] = first[scanned + 1] - first[scanned], end + 1, scanned
            for place in range(left):
                near[place], gains[place] = excluded[first[scanned] + place], not is_covered[first[scanned] + place]
            while new >= 0:
                found[tail], tail, work, kept, best = new, tail + 1, work - left, 0, -1
                for place in range(left):
                    link = _edge(first, excluded, new, near[place])
                    if link >= 0:
                        near[kept], gains[kept] = near[place], gains[place] + (not is_covered[link])
                        best, kept = kept if best < 0 or gains[kept] > gains[best] else best, kept + 1
                left, new = kept, near[best] if kept and 2 * gains[best] >= tail - end else -1
            if tail - end >= smallest:
                _cover(first, excluded, found[end:tail], is_covered)
                sizes[count], count, end = tail - end, count + 1, tail
    return sizes[:count], found[:end]


@compiled
def _is_spelled_out(starts: Numbers, literals: Numbers, first: Numbers, excluded: Numbers, is_covered: Flags) -> Flags:
    flags = np.zeros(len(starts) - 1, np.bool_)
    for rule in range(len(flags)):
        if starts[rule + 1] - starts[rule] == 2:
            flags[rule] = is_covered[_edge(first, excluded, literals[starts[rule]] ^ 1, literals[starts[rule] + 1] ^ 1)]
    return flags


def recover_groups(variables: int, clauses: Rules, smallest: int) -> tuple[Rules, Rules]:
    """The clauses that are left, and the groups: exactly-one, and at-most-one from `smallest`. Tidy them first."""
    first, excluded = exclusions(variables, clauses.starts, clauses.literals)
    graph = first, _sorted_within(first, excluded), np.zeros(len(excluded), bool)
    is_whole = _whole_clauses(clauses.starts, clauses.literals, *graph)
    groups = clauses.where(is_whole)
    groups.high[:] = 1
    sizes, literals = _cliques(smallest, (-np.diff(first)).argsort(kind="stable").astype(np.int32), *graph)
    groups = groups.joined(Rules.of(sizes, literals, 0, 1, np.zeros_like(sizes)))
    return clauses.where(~is_whole & ~_is_spelled_out(clauses.starts, clauses.literals, *graph)), groups
