"""Groups of literals with bounds, and unit propagation over them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.problems.problem import Flags, Numbers, starts_of
from enso.system.compiled import compiled

Integers = NDArray[np.integer]
NO_BOUND, UNKNOWN = 2**30, -1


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
