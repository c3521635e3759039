"""Making clauses fewer: merging equivalent literals, and resolving away variables where that adds no clause.

Each step also gives the clauses that it took out, led by the literal that `restore` may make true.
"""

import numpy as np

from enso.problems._simplifying._rules import NO_BOUND, Rules, occurrences
from enso.problems.problem import Flags, Numbers
from enso.system.compiled import compiled

_LONGEST_RESOLVENT, _MOST_PAIRS = 24, 400
Listed = tuple[Numbers, Numbers]  # the sizes of some clauses, and their literals


def exclusions(variables: int, starts: Numbers, literals: Numbers) -> tuple[Numbers, Numbers]:
    """By the clauses of two: where each literal's list starts, and the literals that cannot be true with it."""
    firsts = starts[:-1][starts[1:] - starts[:-1] == 2]
    ends = literals[(firsts[:, None] + [0, 1]).ravel()] ^ 1
    first, places = occurrences(variables, np.arange(len(ends) + 1, dtype=np.int32), ends)
    return first, ends[places ^ 1]


@compiled
def _components(first: Numbers, excluded: Numbers) -> Numbers:
    """A label that literals share if they imply each other: Tarjan's algorithm, with a stack of its own."""
    count = len(first) - 1
    label, order, lowest = np.full(count, -1, np.int32), np.zeros(count, np.int32), np.zeros(count, np.int32)
    path, waiting, next_edge, seen, top = np.empty(count, np.int32), np.empty(count, np.int32), first.copy(), 0, 0
    for root in range(count):
        depth, path[0] = int(order[root] == 0), root
        while depth:
            node = path[depth - 1]
            if not order[node]:
                seen, waiting[top], top = seen + 1, node, top + 1
                order[node] = lowest[node] = seen
            if next_edge[node] < first[node + 1]:
                implied = excluded[next_edge[node]] ^ 1
                if not order[implied]:
                    path[depth], depth = implied, depth + 1
                    continue
                if label[implied] < 0:
                    lowest[node] = min(lowest[node], lowest[implied])
                next_edge[node] += 1
                continue
            depth -= 1
            while lowest[node] == order[node] and label[node] < 0:
                top -= 1
                label[waiting[top]] = node
    return label


@compiled
def _stand_ins(label: Numbers, is_frozen: Flags) -> Numbers:
    """For each literal, the one to write in its place. A frozen variable is never replaced, and is preferred."""
    leader, stand_in = np.full(len(label), -1, np.int32), np.empty_like(label)
    for wanted in (True, False):
        for literal in range(len(label)):
            if is_frozen[literal >> 1] == wanted:
                if leader[label[literal]] < 0:
                    leader[label[literal]] = literal
                stand_in[literal] = literal if wanted else leader[label[literal]]
    return stand_in


@compiled
def _tidy(variables: int, starts: Numbers, literals: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """With no literal twice, and no clause that always holds or stands twice. The last array has the rules kept."""
    sizes, kept, written = np.empty(len(starts) - 1, np.int32), np.empty(len(starts) - 1, np.int32), literals.copy()
    marks, slots = np.full(2 * variables, -1, np.int32), np.full(4 * len(starts) + 1, -1, np.int32)
    begins, count, end = np.empty_like(sizes), 0, 0
    for rule in range(len(sizes)):
        begin, key, is_needed = end, 0, True
        for literal in literals[starts[rule] : starts[rule + 1]]:
            is_needed &= marks[literal ^ 1] != rule
            if marks[literal] != rule:
                marks[literal], written[end], end = rule, literal, end + 1
                key += ((literal + 1) * 2654435761 & 0x7FFFFFFF) ** 2 >> 24
        slot = key % len(slots)
        while is_needed and slots[slot] >= 0:
            other, shared = slots[slot], 0
            for at in range(begins[other], begins[other] + sizes[other] * (sizes[other] == end - begin)):
                shared += marks[written[at]] == rule
            is_needed, slot = shared < end - begin, (slot + 1) % len(slots)
        if is_needed:
            slots[slot], begins[count], sizes[count], kept[count], count = count, begin, end - begin, rule, count + 1
        else:
            end = begin
    return sizes[:count], written[:end], kept[:count]


def tidied(variables: int, clauses: Rules) -> Rules:
    sizes, literals, kept = _tidy(variables, clauses.starts, clauses.literals)
    return Rules.of(sizes, literals, 1, NO_BOUND, clauses.source[kept])


def merge_equivalents(clauses: Rules, is_frozen: Flags) -> tuple[Rules, Listed, int]:
    """Of tidy clauses. The last is a given group by which some literal implies its own negation and back, or -1."""
    label = _components(*exclusions(len(is_frozen), clauses.starts, clauses.literals))
    if (is_circular := label[::2] == label[1::2]).any():
        pairs = clauses.where(clauses.sizes == 2)
        return (
            clauses,
            (label[:0], label[:0]),
            int(pairs.source[is_circular[pairs.literals >> 1].reshape(-1, 2).all(1)][0]),
        )
    stand_in = _stand_ins(label, is_frozen)
    merged = np.flatnonzero(stand_in != np.arange(len(stand_in)))
    taken = np.full(len(merged), 2, np.int32), np.column_stack([merged, stand_in[merged] ^ 1]).ravel().astype(np.int32)
    if len(merged):
        clauses = tidied(len(is_frozen), clauses._replace(literals=stand_in[clauses.literals]))
    return clauses, taken, -1


@compiled
def _resolve(
    starts: Numbers, literals: Numbers, first: Numbers, holders: Numbers, order: Numbers
) -> tuple[Flags, Numbers, Numbers, Numbers, Numbers, Numbers]:
    """One pass over the variables in `order`. One goes only if none of its clauses has changed in this pass."""
    is_touched = np.zeros(len(first), np.bool_)
    is_gone, marks = np.zeros(len(starts) - 1, np.bool_), np.full(len(first), -1, np.int32)
    sizes, parents, new = np.empty_like(starts), np.empty_like(starts), np.empty(2 * len(literals) + 1, np.int32)
    taken_sizes, taken = np.empty_like(starts), np.empty_like(literals)
    count = end = taken_count = taken_end = 0
    for variable in order:
        own, others = (
            holders[first[2 * variable] : first[2 * variable + 1]],
            holders[first[2 * variable + 1] : first[2 * variable + 2]],
        )
        if is_touched[variable]:
            continue
        last, tail, fits = count, end, True
        for one in own:
            for literal in literals[starts[one] : starts[one + 1]]:
                marks[literal] = one
            for other in others:
                if not fits:
                    break
                begin, always_holds = tail, False
                longest = starts[one + 1] - starts[one] + starts[other + 1] - starts[other] - 2
                for literal in literals[starts[other] : starts[other + 1]]:
                    always_holds |= literal >> 1 != variable and marks[literal ^ 1] == one
                if always_holds:
                    continue
                fits = (
                    longest <= _LONGEST_RESOLVENT
                    and tail + longest <= len(new)
                    and last - count < len(own) + len(others)
                )
                if fits:
                    for rule in (one, other):
                        for literal in literals[starts[rule] : starts[rule + 1]]:
                            if literal >> 1 != variable:
                                new[tail], tail = literal, tail + 1
                    sizes[last], parents[last], last = tail - begin, one, last + 1
        if fits:
            count, end = last, tail
            for rule in holders[first[2 * variable] : first[2 * variable + 2]]:
                is_gone[rule], lead = True, taken_end
                for literal in literals[starts[rule] : starts[rule + 1]]:
                    is_touched[literal >> 1], taken[taken_end], taken_end = True, literal, taken_end + 1
                    if literal >> 1 == variable:
                        taken[taken_end - 1], taken[lead] = taken[lead], literal
                taken_sizes[taken_count], taken_count = taken_end - lead, taken_count + 1
    return is_gone, sizes[:count], new[:end], parents[:count], taken_sizes[:taken_count], taken[:taken_end]


def eliminate(clauses: Rules, is_frozen: Flags) -> tuple[Rules, Listed]:
    """Bounded variable elimination (Een and Biere 2005). It takes out pure literals and most gates' outputs."""
    first, holders = occurrences(len(is_frozen), clauses.starts, clauses.literals)
    plain, negated = np.diff(first).astype(np.int64).reshape(-1, 2).T
    open_ones = np.flatnonzero(~is_frozen & (plain + negated > 0) & (plain * negated <= _MOST_PAIRS))
    order = open_ones[(plain * negated)[open_ones].argsort(kind="stable")].astype(np.int32)
    is_gone, sizes, literals, parents, *taken = _resolve(clauses.starts, clauses.literals, first, holders, order)
    if is_gone.any():
        resolvents = Rules.of(sizes, literals, 1, NO_BOUND, clauses.source[parents])
        clauses = tidied(len(is_frozen), clauses.where(~is_gone).joined(resolvents))
    return clauses, (taken[0], taken[1])


@compiled
def restore(sizes: Numbers, literals: Numbers, values: Flags) -> None:
    """Last to first, each clause that fails has its leading literal made true."""
    end = len(literals)
    for size in sizes[::-1]:
        holds = False
        for literal in literals[end - size : end]:
            holds |= values[literal >> 1] != literal & 1
        end -= size
        if not holds:
            values[literals[end] >> 1] = not literals[end] & 1
