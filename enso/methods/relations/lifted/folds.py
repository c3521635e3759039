"""Folds: small automata that turn a scope's values into a number. One definition both measures and writes tables.

A state starts at 0. A value below 0 is passed over.
"""

import numpy as np

from enso.methods.relations.lifted.scopes import Slots
from enso.system.compiled import compiled, linked_in
from enso.tasks.factors import Array, Numbers

FOLDS = (
    *("sum", "product", "largest", "span", "difference", "quotient", "repeats"),
    *("longest run", "smallest gap", "sight", "runs", "pattern"),
)
SUM, PRODUCT, LARGEST, SPAN, DIFFERENCE, QUOTIENT, REPEATS, LONGEST_RUN, GAP, SIGHT, RUNS, PATTERN = range(len(FOLDS))
PATTERN_BASE = 32
_HALF, _MISMATCH, _UNCAPPED, _NO_GAP = 2**16, 2**40, 2**28, 2**15


@linked_in
def step(fold: int, state: int, value: int, is_new_arm: bool, cap: int, wanted: Array) -> int:
    """Results past `cap` are not told apart. `wanted` has the lengths of the runs, and then a number below 1."""
    high, low = state >> 16, state & 0xFFFF
    if fold == SUM:
        return min(state + max(value, 0), cap)
    if fold == SIGHT:  # the cells seen, and whether this arm is blocked
        is_blocked = value <= 0 or (state & 1 and not is_new_arm)
        return 2 * min((state >> 1) + (not is_blocked), cap) + is_blocked
    if fold == LONGEST_RUN:
        low = min(low + 1, cap) if value > 0 else 0
        return max(high, low) * _HALF + low
    if fold == GAP:  # the least distance so far, and that to the last one read. 0 is none, or past the cap
        if value > 0:
            return (min(high, low) if high and low else max(high, low)) * _HALF + 1
        return high * _HALF + (low + 1) * (0 < low < cap)
    if fold == RUNS:
        if state == _MISMATCH or (low >= wanted[high] if value > 0 else 0 < low < wanted[high]):
            return _MISMATCH
        return state + 1 if value > 0 else (high + (low > 0)) * _HALF
    if fold == PATTERN:
        return state * PATTERN_BASE + value
    if value < 0:
        return state
    if fold == PRODUCT:
        return 1 + min((state - 1 if state else 1) * value, cap)
    if fold == LARGEST:
        return min(max(state, value), cap)
    if fold == DIFFERENCE:  # the first, and the last
        return (high or value + 1) * _HALF + value + 1
    if fold == REPEATS:
        bit = np.int64(1) << (8 + value % 54)
        return int((state | bit) + (state & bit > 0 and state & 255 < min(cap, 255)))
    return max(high, value + 1) * _HALF + (min(low, value) if state else value)  # the most, and the least


@linked_in
def result(fold: int, state: int, wanted: Array) -> int:
    high, low = state >> 16, state & 0xFFFF
    if fold == RUNS:  # 0 if they are the wanted ones
        return int(state == _MISMATCH or (wanted[high] != low or wanted[high + 1] > 0 if low else wanted[high] > 0))
    if fold in (SPAN, DIFFERENCE):
        return max(0, high - 1 - low) if fold == SPAN else low - high
    if fold == QUOTIENT:
        return (high - 1) // low if low and not (high - 1) % low else 0
    if fold == GAP:
        return high - 1 if high else _NO_GAP
    if fold == PRODUCT:
        return max(0, state - 1)
    return state >> 1 if fold == SIGHT else high if fold == LONGEST_RUN else state & 255 if fold == REPEATS else state


@compiled
def folded(fold: int, slots: Slots, values: Array, lists: Array, owners: Numbers) -> Array:  # [slots] -> [I]
    """`lists` has the wanted runs for each token, and `owners` each place's token."""
    results = np.empty(len(slots.starts) - 1, np.int64)
    last_in = np.full(1 + values.max() if fold == REPEATS and len(values) else 0, -1)  # a state holds too few values
    for at in range(len(results)):
        state, first, wanted = 0, slots.starts[at], lists[owners[slots.anchors[at]] if fold == RUNS else 0]
        for slot in range(first, slots.starts[at + 1]):
            if fold != REPEATS:
                is_new_arm = slot == first or slots.sides[slot] != slots.sides[slot - 1]
                state = step(fold, state, values[slot], is_new_arm, _UNCAPPED, wanted)
            elif values[slot] >= 0:
                state, last_in[values[slot]] = min(255, state + (last_in[values[slot]] == at)), at
        results[at] = result(fold, state, wanted)
    return results


@compiled
def stepped(fold: int, states: Array, values: Array, is_new_arm: bool, cap: int, wanted: Array, is_last: bool) -> Array:
    """From each state by each value. After the last slot, it gives the results."""
    following = np.empty((len(states), len(values)), np.int64)
    for at, state in enumerate(states):
        for option, value in enumerate(values):
            after = step(fold, state, value, is_new_arm, cap, wanted)
            following[at, option] = result(fold, after, wanted) if is_last else after
    return following
