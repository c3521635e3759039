"""Sixteen chains on one row, each in a lane of the processor's vectors. `_in_torch` is the plain version.

Each open candidate has a logit, and each cell's beliefs are their softmax. A rule's soft count is the sum of its
members' beliefs. With `others` the count without a member's cell, the energy falls along its belief as

    push * log((room + a) / (1 + a)) - pull * log((1 - need + b) / (1 + b))
    room = clamp(high - others, 0, 1)        need = clamp(low - others, 0, 1)

Cell after cell, the logits move towards the sum of these slopes, with noise.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.samplers.answers import Floats
from enso.samplers.simd import (
    LANES,
    NOISE_TABLE,
    aligned_zeros,
    is_above,
    larger,
    load,
    load_spread,
    next_random,
    rough_exp2,
    rough_log2,
    smaller,
    spread,
    store,
    total,
)
from enso.system.compiled import compiled, inlined
from enso.tasks.problem import Numbers

RATE, PUSH, PULL, ROOM_FLOOR, NEED_FLOOR, NOISE, HOLD, FATIGUE, FATIGUE_RATE, PRESS, LIFT, PENALTY_RATE = range(12)
PARAMS = 12
LOGIT, BELIEF, CHOSEN, TIREDNESS, BEST = range(5)  # a candidate's rows
SOFT, HARD, PENALTY = range(3)  # a rule's rows
FASTEST = 1.6  # above 1 a logit overshoots, and from 2 it would never settle
FAINTEST = -60.0  # of a logit under its cell's best, in bits


class Graph(NamedTuple):
    """What a row's clues leave open. N counts the open candidates, and F the rules that can still break."""

    candidates: Numbers  # [N], in cell order
    first_of_cell: Numbers  # [open cells + 1]
    first_rule: Numbers  # [N + 1]
    rules: Numbers  # [E], candidate after candidate
    bounds: Floats  # [F, 2], less what the clues hold
    fixed_energy: float  # of the rules that no choice can mend


class State(NamedTuple):
    params: Floats  # [PARAMS]; every array ends in an axis of chains
    of_candidates: Floats  # [N * 5]
    of_rules: Floats  # [F * 3]
    energies: Floats  # [3]: now, the lowest so far, and the step at which a chain reached 0
    order: Numbers  # [open cells], in which a step visits them
    random_state: NDArray[np.uint64]


@compiled
def open_graph(row: Numbers, symbols: int, starts: Numbers, members: Numbers, low: Numbers, high: Numbers) -> Graph:
    """A candidate is dropped if the clues alone have filled one of its rules. Nothing is propagated."""
    rules, is_open = len(low), np.repeat(row == 0, symbols)
    held, cells, digits = np.zeros(rules, np.int32), members // symbols, members % symbols + 1
    for rule in range(rules):
        for at in range(starts[rule], starts[rule + 1]):
            held[rule] += row[cells[at]] == digits[at]
        if held[rule] >= high[rule]:
            is_open[members[starts[rule] : starts[rule + 1]]] = False
    for cell in range(len(row)):
        if row[cell] == 0 and not is_open[cell * symbols : (cell + 1) * symbols].any():
            is_open[cell * symbols : (cell + 1) * symbols] = True
    candidates, place = np.flatnonzero(is_open).astype(np.int32), np.cumsum(is_open) - 1
    first_rule = np.zeros(len(candidates) + 1, np.int32)
    number = np.full(rules, -1)
    bounds = np.empty((rules, 2), np.float32)
    kept, fixed_energy = 0, 0.0
    for rule in range(rules):
        reach, last = 0, -1
        for at in range(starts[rule], starts[rule + 1]):
            if is_open[members[at]]:
                reach, last = reach + (cells[at] != last), cells[at]
        if not reach:
            fixed_energy += max(0, held[rule] - high[rule]) + max(0, low[rule] - held[rule])
        elif held[rule] < low[rule] or held[rule] + reach > high[rule]:
            bounds[kept, 0], bounds[kept, 1], number[rule], kept = (
                low[rule] - held[rule],
                high[rule] - held[rule],
                kept,
                kept + 1,
            )
            for member in members[starts[rule] : starts[rule + 1]]:
                first_rule[place[member] + 1] += is_open[member]
    first_rule = np.cumsum(first_rule).astype(np.int32)
    filled, rules_of = first_rule.copy(), np.empty(first_rule[-1], np.int32)
    for rule in range(rules):
        for member in members[starts[rule] : starts[rule + 1]]:
            if is_open[member] and number[rule] >= 0:
                rules_of[filled[place[member]]] = number[rule]
                filled[place[member]] += 1
    first_of_cell = np.append(np.searchsorted(candidates, np.flatnonzero(row == 0) * symbols), len(candidates))
    return Graph(candidates, first_of_cell.astype(np.int32), first_rule, rules_of, bounds[:kept].copy(), fixed_energy)


@compiled
def new_state(graph: Graph, seed: int) -> State:
    """Every belief starts at 0, so the first step fills the cells in one by one."""
    energies = aligned_zeros(3, LANES)
    energies[:2] = np.inf
    of_candidates = aligned_zeros(5 * len(graph.candidates), LANES)
    of_rules = aligned_zeros(3 * len(graph.bounds), LANES)
    order = np.arange(len(graph.first_of_cell) - 1).astype(np.int32)
    return State(aligned_zeros(PARAMS, LANES), of_candidates, of_rules, energies, order, np.full(1, seed, np.uint64))


@inlined
def _get(array: Floats, row: int) -> Any:
    return load(array, LANES * row)


@inlined
def _put(array: Floats, row: int, value: Any) -> None:
    store(array, LANES * row, value)


@compiled
def _sweep(graph: Graph, state: State, normals: Floats) -> None:
    params, own, of_rules, random = state.params, state.of_candidates, state.of_rules, state.random_state[0]
    first_of_cell, first_rule, rules, bounds = graph.first_of_cell, graph.first_rule, graph.rules, graph.bounds
    zero, one = spread(0.0), spread(1.0)
    rate, push, pull = smaller(_get(params, RATE), spread(FASTEST)), _get(params, PUSH), _get(params, PULL)
    room_floor, need_top = _get(params, ROOM_FLOOR), one + _get(params, NEED_FLOOR)
    level = pull * rough_log2(need_top) - push * rough_log2(one + room_floor)
    for cell in state.order:
        first, end = np.int64(first_of_cell[cell]), np.int64(first_of_cell[cell + 1])
        best = spread(-np.inf)
        for row in range(first, end):  # a cell does not hear its own beliefs back
            for at in range(first_rule[np.uint32(row)], first_rule[np.uint32(row + 1)]):
                rule = 3 * np.int64(rules[np.uint32(at)]) + SOFT
                _put(of_rules, rule, _get(of_rules, rule) - _get(own, 5 * row + BELIEF))
        for row in range(first, end):
            belief, field = _get(own, 5 * row + BELIEF), zero
            for at in range(first_rule[np.uint32(row)], first_rule[np.uint32(row + 1)]):
                rule = np.int64(rules[np.uint32(at)])
                others = _get(of_rules, 3 * rule + SOFT)
                room = smaller(larger(load_spread(bounds, 2 * rule + 1) - others, zero), one)
                need = smaller(larger(load_spread(bounds, 2 * rule) - others, zero), one)
                slope = level + push * rough_log2(room + room_floor) - pull * rough_log2(need_top - need)
                field = field + slope + _get(of_rules, 3 * rule + PENALTY)
            random = next_random(random)
            field = field + _get(params, NOISE) * load(normals, np.int64(random >> np.uint64(52)) & (NOISE_TABLE - 1))
            field = field + _get(params, HOLD) * belief - _get(params, FATIGUE) * _get(own, 5 * row + TIREDNESS)
            logit = _get(own, 5 * row + LOGIT)
            logit = logit + rate * (field - logit)
            _put(own, 5 * row + LOGIT, logit)
            best = larger(logit, best)
        weights, untaken = zero, one
        for row in range(first, end):
            weights = weights + rough_exp2(larger(_get(own, 5 * row + LOGIT) - best, spread(FAINTEST)))
        scale = one / weights
        for row in range(first, end):
            logit, tiredness = _get(own, 5 * row + LOGIT), _get(own, 5 * row + TIREDNESS)
            belief = scale * rough_exp2(larger(logit - best, spread(FAINTEST)))
            chosen = larger(untaken - is_above(best, logit), zero)
            harder, untaken = chosen - _get(own, 5 * row + CHOSEN), untaken - chosen
            _put(own, 5 * row + BELIEF, belief)
            _put(own, 5 * row + CHOSEN, chosen)
            _put(own, 5 * row + TIREDNESS, tiredness + smaller(_get(params, FATIGUE_RATE), one) * (belief - tiredness))
            for at in range(first_rule[np.uint32(row)], first_rule[np.uint32(row + 1)]):
                rule = 3 * np.int64(rules[np.uint32(at)])
                _put(of_rules, rule + SOFT, _get(of_rules, rule + SOFT) + belief)
                _put(of_rules, rule + HARD, _get(of_rules, rule + HARD) + harder)
    state.random_state[0] = random


@compiled
def _score(graph: Graph, state: State, step: int) -> None:
    """The energy of each chain's choices. A broken rule's penalty grows, and pushes its members the other way."""
    params = state.params
    of_rules = state.of_rules
    own = state.of_candidates
    energies = state.energies
    zero = spread(0.0)
    energy, kept = spread(graph.fixed_energy), larger(spread(1.0) - _get(params, PENALTY_RATE), zero)
    for rule in range(len(graph.bounds)):
        count = _get(of_rules, 3 * rule + HARD)
        lack = larger(load_spread(graph.bounds, 2 * rule) - count, zero)
        excess = larger(count - load_spread(graph.bounds, 2 * rule + 1), zero)
        penalty = spread(1e-20) + kept * _get(of_rules, 3 * rule + PENALTY)  # clear of slow subnormal numbers
        _put(of_rules, 3 * rule + PENALTY, penalty + _get(params, LIFT) * lack - _get(params, PRESS) * excess)
        energy = energy + lack + excess
    is_better = is_above(_get(energies, 1), energy)
    _put(energies, 0, energy)
    if total(is_better):
        _put(energies, 1, smaller(energy, _get(energies, 1)))
        _put(energies, 2, _get(energies, 2) + is_better * is_above(spread(0.5), energy) * spread(step))
        for row in range(len(graph.candidates)):
            best = _get(own, 5 * row + BEST)
            _put(own, 5 * row + BEST, best + is_better * (_get(own, 5 * row + CHOSEN) - best))


@compiled
def advance(
    graph: Graph, state: State, normals: Floats, done: int, steps: int, chains: int, enough: int
) -> tuple[int, bool]:
    """Up to `steps` steps, in place. Gives the steps run, and whether `enough` of the first `chains` have reached 0."""
    for step in range(1, steps + 1):
        _sweep(graph, state, normals)
        _score(graph, state, done + step)
        finished = 0
        for chain in range(chains):
            finished += state.energies[1, chain] == 0
        if finished >= enough:
            return step, True
    return steps, False
