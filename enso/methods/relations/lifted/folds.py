"""Folds: small automata that turn a scope's values into a number. One definition both measures and writes tables.

A state starts at 0. A value below 0 is passed over.
"""

import numpy as np

from enso.methods.relations.lifted.scopes import Slots
from enso.system.compiled import compiled, linked_in
from enso.tasks.factors import Array, Numbers

FOLDS = ("sum", "product", "largest", "span", "repeats", "longest run", "sight", "runs", "pattern")
SUM, PRODUCT, LARGEST, SPAN, REPEATS, LONGEST_RUN, SIGHT, RUNS, PATTERN = range(len(FOLDS))
UNCAPPED, PATTERN_BASE = 2**40, 32
_HALF, _MISMATCH = 2**16, 2**40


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
    if fold == SPAN:
        return max(high, value + 1) * _HALF + (min(low, value) if state else value)
    bit = np.int64(1) << (8 + value % 54)
    return (state | bit) + (state & bit > 0 and state & 255 < min(cap, 255))


@linked_in
def result(fold: int, state: int, wanted: Array) -> int:
    high, low = state >> 16, state & 0xFFFF
    if fold == RUNS:  # 0 if they are the wanted ones
        return int(state == _MISMATCH or (wanted[high] != low or wanted[high + 1] > 0 if low else wanted[high] > 0))
    if fold == SPAN:
        return max(0, high - 1 - low)
    if fold == PRODUCT:
        return max(0, state - 1)
    return state >> 1 if fold == SIGHT else high if fold == LONGEST_RUN else state & 255 if fold == REPEATS else state


@compiled
def folded(fold: int, slots: Slots, symbols: Numbers, table: Array, weights: Array, by_place: bool, lists: Array, owners: Numbers) -> Array:
    """For each set. `table` has a value for each symbol and side, and `weights` a factor for each cell, if any."""
    results = np.empty(len(slots.starts) - 1, np.int64)
    for at in range(len(results)):
        state, first, wanted = 0, slots.starts[at], lists[owners[slots.anchors[at]] if fold == RUNS else 0]
        for slot in range(first, slots.starts[at + 1]):
            value = table[symbols[slots.cells[slot]], slots.sides[slot]]
            value *= weights[slots.cells[slot]] if len(weights) else slot - first + 1 if by_place else 1
            state = step(fold, state, value, slot == first or slots.sides[slot] != slots.sides[slot - 1], UNCAPPED >> 12, wanted)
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
