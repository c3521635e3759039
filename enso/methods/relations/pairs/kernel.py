"""Langevin steps on each cell's logits, with one chain in each lane of a vector. `sampler.TorchChains` is the same.

Cells move in turn. A candidate's logit goes part of the way towards minus the energy's slope, plus noise. Hold keeps a
belief, fatigue wears it down, and each balance has a Lagrange multiplier.
"""

from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.pairs.landscape import (
    LEAST_FIRM,
    OBJECTIVE_WEIGHT,
    ROUNDING,
    TOLERANCE,
    Edges,
    Graph,
    Nogoods,
)
from enso.samplers.simd import (
    LANES,
    NOISE_TABLE,
    is_above,
    larger,
    load,
    load_spread,
    next_random,
    rough_exp2,
    smaller,
    spread,
    store,
    total,
)
from enso.system.compiled import inlined, without_allocating
from enso.tasks.problem import Array

GAIN, BALANCE_GAIN, SOFT_GAIN, NOISE, RATE, HOLD, FATIGUE, BLAME, FATIGUE_RATE, MULTIPLIER_RATE, OBJECTIVE_GAIN = range(
    11
)
LOWEST_LOGIT = -60.0  # in bits below the cell's highest


class State(NamedTuple):
    """Each row has a number for each lane."""

    logits: Array  # [N, R]
    beliefs: Array  # [N, R]
    tiredness: Array  # [N, R]
    chosen: Array  # [N, R], 1 or 0
    errors: Array  # [K, R], of the balances under the beliefs
    multipliers: Array  # [K, R]
    energies: Array  # [2, R], firm and the rest, of the latest choices
    lowest: Array  # [2, R]
    lowest_at: Array  # [R], the step
    best: Array  # [N, R], the choices there
    random: Array  # [1]


@inlined
def _slope(edges: Edges, beliefs: Array, at: int) -> Any:
    first, second = load_spread(edges.own, at), spread(np.float32(0))
    edge, end = edges.starts[at], edges.starts[at + 1]
    while edge + 1 < end:  # two sums, so that neither waits for the other
        first = first + load_spread(edges.weights, edge) * load(beliefs, edges.neighbours[edge] * LANES)
        second = second + load_spread(edges.weights, edge + 1) * load(beliefs, edges.neighbours[edge + 1] * LANES)
        edge += 2
    if edge < end:
        first = first + load_spread(edges.weights, edge) * load(beliefs, edges.neighbours[edge] * LANES)
    return first + second


@inlined
def _paid(edges: Edges, chosen: Array) -> Any:
    energy = spread(np.float32(0))
    for at in range(len(edges.own)):
        cost = load_spread(edges.own, at)
        for edge in range(edges.starts[at], edges.starts[at + 1]):
            if edges.neighbours[edge] > at:
                break
            cost = cost + load_spread(edges.weights, edge) * load(chosen, edges.neighbours[edge] * LANES)
        energy = energy + cost * load(chosen, at * LANES)
    return energy


@inlined
def _beyond_firm(graph: Graph, chosen: Array) -> Any:
    count = spread(np.float32(0))
    for at in range(len(graph.objective)):
        count = count + load_spread(graph.objective, at) * load(chosen, at * LANES)
    return spread(np.float32(OBJECTIVE_WEIGHT)) * count + _paid(graph.soft, chosen)


@inlined
def _all_hold(nogoods: Nogoods, one: int, beliefs: Array, but: int) -> Any:
    product = spread(np.float32(1))
    for place in range(nogoods.members.shape[1]):
        member = nogoods.members[one, place]
        if member < 0:
            break
        if member != but:
            product = product * load(beliefs, member * LANES)
    return product


@inlined
def _add_to_errors(weights: Array, state: State, first: int, last: int, sign: float) -> None:
    count = weights.shape[1]
    for at in range(first + 1, last):
        belief = spread(np.float32(sign)) * load(state.beliefs, at * LANES)
        for one in range(count):
            moved = load(state.errors, one * LANES) + belief * load_spread(weights, at * count + one)
            store(state.errors, one * LANES, moved)


@inlined
def _move_cell(graph: Graph, params: Array, state: State, noise: Array, first: int, last: int, uses_soft: bool) -> None:
    zero, one, weights = spread(np.float32(0)), spread(np.float32(1)), graph.balance_weights
    count, top = weights.shape[1], spread(np.float32(-1e30))
    balance_gain, exact = load(graph.balance_paces, 0) * load(params, BALANCE_GAIN * LANES), count - graph.bounds
    objective_gain = load(graph.objective_paces, 0) * load(params, OBJECTIVE_GAIN * LANES)
    _add_to_errors(weights, state, first, last, -1.0)
    for at in range(first, last):
        belief, tiredness = load(state.beliefs, at * LANES), load(state.tiredness, at * LANES)
        slope, imbalance, excess = _slope(graph.firm, state.beliefs, at), zero, zero
        for place in range(graph.nogoods.starts[at], graph.nogoods.starts[at + 1]):
            slope = slope + _all_hold(graph.nogoods, graph.nogoods.sets[place], state.beliefs, at)
        for k in range(exact if at > first else 0):
            weight, error = load_spread(weights, at * count + k), load(state.errors, k * LANES)
            imbalance = imbalance + weight * (error + error + weight + load(state.multipliers, k * LANES))
        for k in range(exact, count if at > first else 0):
            error = load(state.errors, k * LANES) + spread(np.float32(0.5)) * load(state.multipliers, k * LANES)
            before, after = larger(error, zero), larger(error + load_spread(weights, at * count + k), zero)
            excess = excess + (after - before) * (after + before)
        state.random[0] = next_random(state.random[0])
        drive = load(params, NOISE * LANES) * load(noise, np.int64(state.random[0] >> np.uint64(40)) % NOISE_TABLE)
        drive = drive + load(params, HOLD * LANES) * belief - tiredness
        drive = drive - load(params, GAIN * LANES) * slope - balance_gain * imbalance
        drive = drive - load(params, BALANCE_GAIN * LANES) * excess
        drive = drive - objective_gain * load_spread(graph.objective, at)
        if uses_soft:
            drive = drive - load(params, SOFT_GAIN * LANES) * _slope(graph.soft, state.beliefs, at)
        logit = load(state.logits, at * LANES)
        logit = logit + load(params, RATE * LANES) * (drive - logit)
        store(state.logits, at * LANES, logit)
        wear = belief * (load(params, FATIGUE * LANES) + load(params, BLAME * LANES) * smaller(slope, one))
        store(state.tiredness, at * LANES, tiredness + load(params, FATIGUE_RATE * LANES) * (wear - tiredness))
        top = larger(top, logit)
    mass, is_free = zero, one
    for at in range(first, last):
        logit = load(state.logits, at * LANES)
        belief = rough_exp2(larger(logit - top, spread(np.float32(LOWEST_LOGIT))))
        store(state.beliefs, at * LANES, belief)
        is_chosen = is_free * (one - is_above(top, logit))
        store(state.chosen, at * LANES, is_chosen)
        mass, is_free = mass + belief, is_free - is_chosen
    share = one / mass
    for at in range(first, last):
        store(state.beliefs, at * LANES, share * load(state.beliefs, at * LANES))
    _add_to_errors(weights, state, first, last, 1.0)


@inlined
def _imbalance(graph: Graph, params: Array, state: State, share: float) -> Any:
    """The squared errors of the choices. The beliefs' errors are summed afresh, and move the multipliers."""
    energy = zero = spread(np.float32(0))
    count = len(graph.balance_targets)
    rate = spread(np.float32(share)) * load(params, MULTIPLIER_RATE * LANES)
    for k in range(count):
        hard = soft = spread(-graph.balance_targets[k])
        for cell in range(len(graph.first_of_cell) - 1):
            for at in range(graph.first_of_cell[cell] + 1, graph.first_of_cell[cell + 1]):
                weight = load_spread(graph.balance_weights, at * count + k)
                hard = hard + weight * load(state.chosen, at * LANES)
                soft = soft + weight * load(state.beliefs, at * LANES)
        store(state.errors, k * LANES, soft)
        multiplier = load(state.multipliers, k * LANES) + rate * soft
        if k >= count - graph.bounds:
            multiplier, hard = larger(multiplier, zero), larger(hard, zero)
        store(state.multipliers, k * LANES, multiplier)
        energy = energy + hard * hard
    return energy


@without_allocating
def advance(graph: Graph, params: Array, state: State, noise: Array, start: int, steps: int) -> None:
    """Each chain keeps the choices of its lowest energy, and the step at which it met them."""
    uses_soft, lowest = total(load(params, SOFT_GAIN * LANES)) > 0, state.lowest
    _imbalance(graph, params, state, 0.0)
    for step in range(start + 1, start + steps + 1):
        for cell in range(len(graph.first_of_cell) - 1):
            first, last = graph.first_of_cell[cell], graph.first_of_cell[cell + 1]
            if last - first > 1:
                _move_cell(graph, params, state, noise, first, last, uses_soft)
        firm = _paid(graph.firm, state.chosen) + _imbalance(graph, params, state, 1.0)
        for one in range(len(graph.nogoods.members)):
            firm = firm + _all_hold(graph.nogoods, one, state.chosen, -1)
        store(state.energies, 0, (firm + spread(np.float32(LEAST_FIRM))) * is_above(firm, spread(np.float32(ROUNDING))))
        has_soft = False  # it is the dear part, and matters only to choices that may be the best
        for lane in range(LANES):
            paid = state.energies[0, lane]
            if paid == 0 or paid < lowest[0, lane] - TOLERANCE:
                if not has_soft:
                    store(state.energies, LANES, _beyond_firm(graph, state.chosen))
                    has_soft = True
                if paid < lowest[0, lane] or state.energies[1, lane] < lowest[1, lane] - TOLERANCE:
                    lowest[0, lane], lowest[1, lane], state.lowest_at[lane] = paid, state.energies[1, lane], step
                    for at in range(len(state.best)):
                        state.best[at, lane] = state.chosen[at, lane]
