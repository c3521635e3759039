"""What sums and tables tell the chains, in the processor's vectors. `twin.py` is the plain version.

A cell's *shares* are its beliefs as probabilities, less what the cell's own group and this factor have told it.
A table answers each candidate with the chance that the other cells then keep it, by a pass forwards and one backwards.
A sum takes the others' total for a normal variable. A broken factor also tires the choices that broke it.
"""

from typing import Any, NamedTuple

import numpy as np

from enso.samplers.answers import Floats
from enso.samplers.simd import aligned_zeros, larger, makers, rough_exp2, rough_log2, store
from enso.search.factors import Factors
from enso.system.compiled import inlined, linked_in, without_allocating
from enso.tasks.factors import Numbers

CHAINS = 8
FOCUS, GAIN, LIMIT, FATIGUE, KEPT = range(5)
MANNER = np.array([1.0, 0.7, 8.0, 0.5, 0.95], np.float32)  # chosen on generated problems
FAINTEST, LEAST_VARIANCE = -30.0, 0.05  # in bits below a cell's best; in a sum's usual weights, squared
BITS = 0.5 / np.log(2)
_load, _, spread = makers(CHAINS)


class Talk(NamedTuple):
    """Every array ends in an axis of chains."""

    manner: Floats  # [5]
    messages: Floats  # [E]
    tiredness: Floats  # [E]
    shares: Floats  # [E]
    scores: Floats  # [E], in bits
    flows: Floats  # [A, 2], at each node's first arc: the chance to get there, and to go on from there
    moments: Floats  # [L, 3]: the mean and the variance of a layer's weight, and the option that is chosen
    is_broken: Floats  # [1]


def silent(factors: Factors) -> Talk:
    rows = len(MANNER), *[factors.first_edge[-1]] * 4, 2 * len(factors.arcs), 3 * len(factors.cells), 1
    return Talk(*(aligned_zeros(int(count), CHAINS) for count in rows))


@inlined
def row(array: Floats, at: int) -> Any:
    return _load(array, CHAINS * at)


@inlined
def put(array: Floats, at: int, value: Any) -> None:
    store(array, CHAINS * at, value)


@linked_in
def _listen(talk: Talk, outer: Floats, own: Floats, first: int, own_edge: int, edge: int, width: int) -> Any:
    """Sets a layer's shares, and gives the option that is chosen."""
    top, mass, choice = spread(-np.inf), spread(0.0), spread(0.0)
    for option in range(width):
        cavity = row(outer, 2 * (first + option)) - row(own, own_edge + option) - row(talk.messages, edge + option)
        put(talk.shares, edge + option, cavity)
        top, choice = larger(top, cavity), choice + spread(option) * row(outer, 2 * (first + option) + 1)
    for at in range(edge, edge + width):
        power = row(talk.manner, FOCUS) * (row(talk.shares, at) - top)
        put(talk.shares, at, rough_exp2(larger(power, spread(FAINTEST))))
        mass = mass + row(talk.shares, at)
    for at in range(edge, edge + width):
        put(talk.shares, at, row(talk.shares, at) / mass)
    return choice


@linked_in
def _score_sum(factors: Factors, talk: Talk, factor: int) -> None:
    layers, scale = range(factors.first_layer[factor], factors.first_layer[factor + 1]), 1 / factors.scales[factor]
    total, variance, zero = spread(0.0), spread(LEAST_VARIANCE), spread(0.0)
    for layer in layers:
        mean = square = zero
        for edge in range(factors.first_edge[layer], factors.first_edge[layer + 1]):
            weight = spread(scale * factors.weights[edge])
            mean, square = mean + weight * row(talk.shares, edge), square + weight * weight * row(talk.shares, edge)
        put(talk.moments, 3 * layer, mean)
        put(talk.moments, 3 * layer + 1, square - mean * mean)
        total, variance = total + mean, variance + square - mean * mean
    low, high = spread(scale * factors.low[factor]), spread(scale * factors.high[factor])
    for layer in layers:
        others = total - row(talk.moments, 3 * layer)
        steepness = spread(-BITS) / (variance - row(talk.moments, 3 * layer + 1))
        for edge in range(factors.first_edge[layer], factors.first_edge[layer + 1]):
            reached = others + spread(scale * factors.weights[edge])
            gap = larger(larger(low - reached, reached - high), zero)
            put(talk.scores, edge, steepness * gap * gap)
    for chain in range(CHAINS):  # in whole numbers, since floats would lose a long sum's last digits
        exact = 0
        for layer in layers:
            exact += factors.weights[factors.first_edge[layer] + int(talk.moments[3 * layer + 2, chain])]
        talk.is_broken[0, chain] = not factors.low[factor] <= exact <= factors.high[factor]


@linked_in
def _score_table(factors: Factors, talk: Talk, factor: int) -> None:
    """Scores each option by the flow through it. Flows are scaled in each layer, or a long table's would vanish."""
    first, end, flows = factors.first_layer[factor], factors.first_layer[factor + 1], talk.flows
    first_edge, first_arc, arcs = factors.first_edge, factors.first_arc, factors.arcs
    zero, tiny = spread(0.0), spread(1e-18)
    mass = spread(1.0)
    put(flows, 2 * first_arc[first], mass)
    for layer in range(first, end - 1):
        width, next_width = first_edge[layer + 1] - first_edge[layer], first_edge[layer + 2] - first_edge[layer + 1]
        for node in range(first_arc[layer + 1], first_arc[layer + 2], next_width):
            put(flows, 2 * node, tiny)
        scale, mass = spread(1.0) / mass, tiny
        for node in range(first_arc[layer], first_arc[layer + 1], width):
            for option in range(width):
                if arcs[node + option] >= 0:
                    head = 2 * (first_arc[layer + 1] + arcs[node + option] * next_width)
                    flow = scale * row(flows, 2 * node) * row(talk.shares, first_edge[layer] + option)
                    put(flows, head, row(flows, head) + flow)
                    mass = mass + flow
    mass, next_width = spread(1.0), 0
    for layer in range(end - 1, first - 1, -1):
        width, scale, mass = first_edge[layer + 1] - first_edge[layer], spread(1.0) / mass, tiny
        for edge in range(first_edge[layer], first_edge[layer + 1]):
            put(talk.scores, edge, spread(1e-30))
        for node in range(first_arc[layer], first_arc[layer + 1], width):
            onward = tiny
            for option in range(width):
                if arcs[node + option] >= 0:
                    head, edge = first_arc[layer + 1] + arcs[node + option] * next_width, first_edge[layer] + option
                    flow = scale * row(flows, 2 * head + 1) if next_width else scale
                    put(talk.scores, edge, row(talk.scores, edge) + row(flows, 2 * node) * flow)
                    onward = onward + flow * row(talk.shares, edge)
            put(flows, 2 * node + 1, onward)
            mass = larger(mass, onward)
        for edge in range(first_edge[layer], first_edge[layer + 1]):
            put(talk.scores, edge, rough_log2(row(talk.scores, edge)))
        next_width = width
    put(talk.is_broken, 0, zero)
    for chain in range(CHAINS):
        at = 0
        for layer in range(first, end):
            width = first_edge[layer + 1] - first_edge[layer]
            at = arcs[first_arc[layer] + at * width + int(talk.moments[3 * layer + 2, chain])]
            if at < 0:
                talk.is_broken[0, chain] = 1
                break


@linked_in
def _tell(talk: Talk, outer: Floats, first: int, edge: int, width: int) -> None:
    """Sends a layer's messages, which are bounded, and have a mean of 0 under its shares."""
    top, mean, manner = spread(-np.inf), spread(0.0), talk.manner
    for at in range(edge, edge + width):
        top = larger(top, row(talk.scores, at))
    for option in range(width):
        at, wear = edge + option, row(manner, FATIGUE) * row(talk.is_broken, 0) * row(outer, 2 * (first + option) + 1)
        put(talk.tiredness, at, spread(1e-20) + row(manner, KEPT) * row(talk.tiredness, at) + wear)
        score = larger(row(talk.scores, at) - top, spread(0.0) - row(manner, LIMIT))
        put(talk.scores, at, row(manner, GAIN) * score - row(talk.tiredness, at))
        mean = mean + row(talk.shares, at) * row(talk.scores, at)
    for option in range(width):
        at, message = 2 * (first + option), row(talk.scores, edge + option) - mean
        put(outer, at, row(outer, at) + message - row(talk.messages, edge + option))
        put(talk.messages, edge + option, message)


@without_allocating
def sweep_factors(
    factors: Factors, talk: Talk, first_of_cell: Numbers, own_edges: Numbers, outer: Floats, own: Floats, tally: Floats
) -> None:
    """Each in turn replies to its cells. `own` has the groups' messages. A cell's own start at `own_edges`."""
    for factor in range(len(factors.first_layer) - 1):
        layers = range(factors.first_layer[factor], factors.first_layer[factor + 1])
        for layer in layers:
            cell, edge = factors.cells[layer], factors.first_edge[layer]
            width = factors.first_edge[layer + 1] - edge
            choice = _listen(talk, outer, own, first_of_cell[cell], own_edges[cell], edge, width)
            put(talk.moments, 3 * layer + 2, choice)
        if factor < len(factors.low):
            _score_sum(factors, talk, factor)
        else:
            _score_table(factors, talk, factor)
        for layer in layers:
            edge = factors.first_edge[layer]
            _tell(talk, outer, first_of_cell[factors.cells[layer]], edge, factors.first_edge[layer + 1] - edge)
        put(tally, 0, row(tally, 0) + row(talk.is_broken, 0))
