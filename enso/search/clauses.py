"""Groups of literals, and the passes over them: unit propagation, merging, elimination and recovering groups.

A literal is `2 * variable`, or one more for its negation. Each candidate starts as a variable of its own.

Each step also gives the clauses that it took out, led by the literal that `restore` may make true.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.system.compiled import compiled
from enso.tasks.problem import Flags, Numbers, starts_of

Integers = NDArray[np.integer]
NO_BOUND, UNKNOWN = 2**30, -1
_LONGEST_RESOLVENT, _MOST_PAIRS = 24, 400
Listed = tuple[Numbers, Numbers]  # the sizes of some clauses, and their literals
_WORK_FOR_AN_EDGE = 400  # so that a dense graph costs linear time; what is left stays as clauses


class Rules(NamedTuple):
    starts: Numbers  # [F + 1]
    literals: Numbers  # [E]
    low: Numbers  # [F]
    high: Numbers  # [F]
    source: Numbers  # [F], the given group that each came from

    @classmethod
    def of(cls, sizes: Integers, literals: Integers, low: int, high: int, source: Integers) -> "Rules":
        bounds = (np.full(len(sizes), bound, np.int32) for bound in (low, high))
        return cls(starts_of(sizes), literals.astype(np.int32, copy=False), *bounds, source.astype(np.int32))  # type: ignore[call-arg]

    @property
    def sizes(self) -> Numbers:
        return self.starts[1:] - self.starts[:-1]

    @property
    def is_clause(self) -> Flags:
        return np.asarray((self.low == 1) & (self.high == NO_BOUND))

    def where(self, is_kept: Flags) -> "Rules":
        sizes = self.sizes
        rest = (part[is_kept] for part in (self.low, self.high, self.source))
        return Rules(starts_of(sizes[is_kept]), self.literals[is_kept.repeat(sizes)], *rest)

    def joined(self, other: "Rules") -> "Rules":
        starts = np.concatenate([self.starts, self.starts[-1] + other.starts[1:]])
        return Rules(starts, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))


@compiled
def occurrences(variables: int, starts: Numbers, literals: Numbers) -> tuple[Numbers, Numbers]:
    """Where each literal's list starts, and the rules that hold it."""
    first, holders = np.zeros(2 * variables + 2, np.int32), np.empty_like(literals)
    for literal in literals:
        first[literal + 2] += 1
    for literal in range(2 * variables):
        first[literal + 2] += first[literal + 1]
    for rule in range(len(starts) - 1):
        for at in range(starts[rule], starts[rule + 1]):
            holders[first[literals[at] + 1]] = rule
            first[literals[at] + 1] += 1
    return first[:-1], holders


@compiled
def propagate(rules: Rules, values: Numbers) -> int:
    """Sets the `values` that a rule leaves no choice in. Gives a rule that cannot be met, or -1."""
    starts, literals, low, high, _ = rules
    first, holders = occurrences(len(values), starts, literals)
    fewest, most, queue = np.zeros(len(low), np.int32), np.empty_like(low), np.empty_like(low)
    is_queued, end = np.zeros(len(low), np.bool_), 0
    for rule in range(len(low)):
        most[rule] = starts[rule + 1] - starts[rule]
        if high[rule] == 0 or most[rule] <= low[rule]:
            queue[end], is_queued[rule], end = rule, True, end + 1
    for done in range(len(low)):
        if done == end:
            break
        rule = queue[done]
        if most[rule] < low[rule]:
            return int(rule)
        is_full = fewest[rule] == high[rule]
        for at in range(starts[rule], starts[rule + 1]):
            true = np.int64(literals[at]) ^ np.int64(is_full)
            if values[true >> 1] != UNKNOWN:
                continue
            values[true >> 1] = 1 - (true & 1)
            for is_false in range(2):
                for other in holders[first[true ^ is_false] : first[(true ^ is_false) + 1]]:
                    fewest[other], most[other] = fewest[other] + 1 - is_false, most[other] - is_false
                    if fewest[other] > high[other] or most[other] < low[other]:
                        return int(other)
                    if (fewest[other] == high[other] or most[other] == low[other]) and not is_queued[other]:
                        queue[end], is_queued[other], end = other, True, end + 1
    return -1


@compiled
def _strip(rules: Rules, values: Numbers) -> tuple[Numbers, ...]:
    starts, literals, source = rules.starts.copy(), np.empty_like(rules.literals), np.empty_like(rules.source)
    low, high = np.empty_like(source), np.empty_like(source)
    count = end = 0
    for rule in range(len(low)):
        true, begin = 0, end
        for literal in rules.literals[rules.starts[rule] : rules.starts[rule + 1]]:
            if values[literal >> 1] == UNKNOWN:
                literals[end], end = literal, end + 1
            else:
                true += values[literal >> 1] ^ (literal & 1)
        fewest, most = max(0, rules.low[rule] - true), rules.high[rule] - true
        if fewest == 0 and most >= end - begin:
            end = begin
        else:
            is_unbounded = rules.high[rule] == NO_BOUND
            low[count], high[count], source[count] = fewest, NO_BOUND if is_unbounded else most, rules.source[rule]
            starts[count + 1], count = end, count + 1
    return starts[: count + 1], literals[:end], low[:count], high[:count], source[:count]


def stripped(rules: Rules, values: Numbers) -> Rules:
    """Without the variables that are set, and the rules that are then sure to hold."""
    return Rules(*_strip(rules, values))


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
    """Drops repeated literals, and clauses that always hold or stand twice. The last array has the rules kept."""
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
    """Merges the equivalent literals of tidy clauses. The last is a group by which one equals its negation, or -1."""
    label = _components(*exclusions(len(is_frozen), clauses.starts, clauses.literals))
    if (is_circular := label[::2] == label[1::2]).any():
        pairs = clauses.where(clauses.sizes == 2)
        culprits = pairs.source[is_circular[pairs.literals >> 1].reshape(-1, 2).all(1)]
        return clauses, (label[:0], label[:0]), int(culprits[0])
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
        own = holders[first[2 * variable] : first[2 * variable + 1]]
        others = holders[first[2 * variable + 1] : first[2 * variable + 2]]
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
                has_room = tail + longest <= len(new) and last - count < len(own) + len(others)
                fits = has_room and longest <= _LONGEST_RESOLVENT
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


@compiled
def _sorted_within(first: Numbers, excluded: Numbers) -> Numbers:
    """Sorts each literal's list. Exclusion is mutual, so writing each into its neighbours' lists in turn does."""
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
    """Covers the exclusions greedily. A clique grows by the literal that covers most new pairs, while half are new."""
    sizes, found = np.empty(len(excluded) + 1, np.int32), np.empty(2 * len(excluded) + 2, np.int32)
    near, gains = np.empty(len(first), np.int32), np.empty(len(first), np.int32)
    count, end, work = 0, 0, _WORK_FOR_AN_EDGE * len(excluded)
    for one in order:
        for edge in range(first[one], first[one + 1]):
            if is_covered[edge] or work < 0:
                continue
            other = excluded[edge]
            is_shorter = first[one + 1] - first[one] <= first[other + 1] - first[other]
            scanned, new = (one, other) if is_shorter else (other, one)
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
