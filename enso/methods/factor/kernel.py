"""One Langevin chain of the factor model, over a puzzle's open candidates, in vector instructions.

Every width is a multiple of 16 and every row count a multiple of 4: `FusedWeights` and `Graph`'s makers pad them.
`enso.methods.factor.dynamics` is the plain version that this is tested against.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.samplers.answers import Floats
from enso.samplers.simd import (
    LANES,
    NOISE_TABLE,
    aligned_zeros,
    clamp_to_unit,
    load,
    load_spread,
    next_random,
    spread,
    store,
    total,
)
from enso.system.compiled import compiled, inlined

Ints = NDArray[np.int32]
ROWS = 4  # rows multiplied at once: eight AVX2 accumulators, enough to hide the FMA latency
_BLOCK = 64  # groups whose gates are kept at once, so that they stay in the first cache


class Graph(NamedTuple):
    """A puzzle's open candidates, in cell order, and the constraints that they join."""

    context: Floats  # [N, H]
    constraints: Ints  # [N, S], numbered set * per_set + place. Padding names the row after the last
    first_of_cell: Ints  # [open cells + 1]
    per_set: int  # constraints in each set, padding included


def in_rows(count: int) -> int:
    return -(-count // ROWS) * ROWS


@compiled
def has_clash(graph: Graph, choices: Ints, taken: Ints) -> bool:
    """Whether two choices share a constraint. `taken`, [S * F + 1], is scratch."""
    taken[:] = clashes = 0
    for row in choices:
        for s in range(1, graph.constraints.shape[1]):
            clashes += taken[graph.constraints[row, s]]
            taken[graph.constraints[row, s]] = 1
    return clashes > 0


@compiled
def remember(choices: Ints, feedback: Floats, memory: Floats) -> None:
    """Update the running averages of the choices, and the push in the last row of `memory`."""
    push = memory[-1]
    push[:] = 0
    for scale in range(feedback.shape[1]):
        rate, strength, average = feedback[0, scale], feedback[1, scale], memory[scale]
        kept = np.float32(1) - rate
        for row in range(len(push)):
            average[row] = average[row] * kept + np.float32(1e-20)  # clear of slow subnormal numbers
        for row in choices:
            average[row] += rate
        for row in range(len(push)):
            push[row] += strength * average[row]


class Coefficients(NamedTuple):
    """The weights, with the activation's input scale and the step matrix multiplied in."""

    lift: Floats  # [D, H]
    own_pull: Floats  # [H]
    factor_in: Floats  # [S, H, K]
    factor_bias: Floats  # [S, K]
    factor_back: Floats  # [S, K, H]
    descend: Floats  # [H, D]
    noise: Floats  # [D]
    kick: Floats  # [D]
    readout: Floats  # [D]
    feedback: Floats  # [2, T]: see `FactorSettings.feedback_terms`
    noise_scale: float
    latent_width: float  # D before padding
    # S, then D, H and K in vectors, as lengths of tuples: a tuple's length is part of its numba
    # type, so each size of model gets its own unrolled code, and that code can be cached.
    sizes: tuple[tuple[int, ...], ...]


@inlined
def _product(rows: Floats, row: int, inner: int, weights: Floats, start: int, width: int, accumulators: Any) -> Any:
    """Add 4 rows, times the 16 columns at `start` of an `inner` x `width` matrix."""
    a, b, c, d = accumulators
    first = row * inner
    for k in range(inner):
        w = load(weights, start + k * width)
        a = a + load_spread(rows, first + k) * w
        b = b + load_spread(rows, first + inner + k) * w
        c = c + load_spread(rows, first + 2 * inner + k) * w
        d = d + load_spread(rows, first + 3 * inner + k) * w
    return a, b, c, d


@inlined
def _load_rows(array: Floats, at: int, width: int) -> Any:
    return load(array, at), load(array, at + width), load(array, at + 2 * width), load(array, at + 3 * width)


@inlined
def _store_rows(array: Floats, at: int, width: int, rows: Any) -> None:
    store(array, at, rows[0])
    store(array, at + width, rows[1])
    store(array, at + 2 * width, rows[2])
    store(array, at + 3 * width, rows[3])


@inlined
def _slope(scaled: Any) -> Any:
    t = clamp_to_unit(scaled)
    return spread(0.5) + t * (spread(1.5) - t * t)


@inlined
def _activate(scaled: Any) -> Any:
    t = clamp_to_unit(scaled)
    return scaled * (spread(0.5) + t * (spread(0.75) - spread(0.25) * t * t))


@compiled
def _decode(latents: Floats, readout: Floats, first_of_cell: Ints, choices: Ints) -> None:
    """Pick each cell's best candidate."""
    width = len(readout)
    for cell in range(len(choices)):
        best, choice = np.float32(-np.inf), first_of_cell[cell]
        for row in range(first_of_cell[cell], first_of_cell[cell + 1]):
            products = spread(0.0)
            for column in range(0, width, LANES):
                products = products + load(latents, row * width + column) * load(readout, column)
            logit = total(products)
            choice = row if logit > best else choice
            best = max(best, logit)
        choices[cell] = choice


@compiled
def advance(
    weights: Coefficients,
    graph: Graph,
    latents: Floats,
    choices: Ints,
    memory: Floats,
    normals: Floats,
    random_state: NDArray[np.uint64],
    steps_done: int,
    steps: int,
    check_every: int,
) -> tuple[int, bool]:
    """Run up to `steps` steps in place. Gives the steps run, and whether `choices` has no clash."""
    lift, own_pull, factor_in, factor_bias, factor_back, descend, noise, kick, readout, feedback = weights[:10]
    noise_scale, latent_width, sizes = weights.noise_scale, weights.latent_width, weights.sizes
    context, constraints, first_of_cell, per_set = graph
    count, sets = len(latents), len(sizes[0])
    latent, hidden, factor = LANES * len(sizes[1]), LANES * len(sizes[2]), LANES * len(sizes[3])
    slopes = aligned_zeros(count, hidden)
    sums = aligned_zeros(sets * per_set + 1, hidden)  # the last row takes the padding candidates
    replies = aligned_zeros(len(sums), hidden)
    gates = aligned_zeros(_BLOCK, factor)
    squares = np.empty(count, np.float32)
    taken = np.empty(len(sums), np.int32)
    state, push = random_state[0], memory[-1]
    zero = spread(0.0)
    zeros = (zero, zero, zero, zero)
    step, clash_free = 0, False

    while step < steps and not clash_free:
        for column in range(0, hidden, LANES):
            for row in range(0, count, ROWS):
                at = row * hidden + column
                lifted = _product(latents, row, latent, lift, column, hidden, _load_rows(context, at, hidden))
                _store_rows(slopes, at, hidden, lifted)
            for row in range(count):
                value = _activate(load(slopes, row * hidden + column))
                for s in range(sets):
                    at = constraints[row, s] * hidden + column
                    store(sums, at, load(sums, at) + value)

        for s in range(sets):
            start = s * hidden * factor
            for first in range(s * per_set, (s + 1) * per_set, _BLOCK):
                rows = min(_BLOCK, (s + 1) * per_set - first)
                for column in range(0, factor, LANES):
                    bias = load(factor_bias, s * factor + column)
                    for row in range(0, rows, ROWS):
                        a, b, c, d = _product(
                            sums, first + row, hidden, factor_in, start + column, factor, (bias, bias, bias, bias)
                        )
                        _store_rows(gates, row * factor + column, factor, (_slope(a), _slope(b), _slope(c), _slope(d)))
                for column in range(0, hidden, LANES):
                    for row in range(0, rows, ROWS):
                        at = (first + row) * hidden + column
                        back = _product(gates, row, factor, factor_back, start + column, hidden, zeros)
                        _store_rows(replies, at, hidden, back)
                        _store_rows(sums, at, hidden, zeros)

        for column in range(0, hidden, LANES):
            for row in range(count):
                gradient = load(own_pull, column)
                for s in range(sets):
                    gradient = gradient + load(replies, constraints[row, s] * hidden + column)
                store(slopes, row * hidden + column, gradient * _slope(load(slopes, row * hidden + column)))

        for column in range(0, latent, LANES):
            for row in range(0, count, ROWS):
                at = row * latent + column
                moved = _product(slopes, row, hidden, descend, column, latent, _load_rows(latents, at, latent))
                _store_rows(latents, at, latent, moved)

        for row in range(count):
            state = next_random(state)
            window = np.int64(state >> np.uint64(52))
            draw = normals[np.int64(state >> np.uint64(40)) & (NOISE_TABLE - 1)]
            impulse = spread(np.float32(noise_scale) * draw + push[row])
            square = zero
            for column in range(0, latent, LANES):
                z = load(latents, row * latent + column)
                z = z + load(noise, column) * load(normals, window + column) + load(kick, column) * impulse
                store(latents, row * latent + column, z)
                square = square + z * z
            squares[row] = total(square)
        for row in range(count):
            squares[row] = np.float32(1) / np.sqrt(squares[row] / np.float32(latent_width) + np.float32(1e-6))
        for column in range(0, latent, LANES):
            for row in range(count):
                at = row * latent + column
                store(latents, at, load(latents, at) * load_spread(squares, row))

        step += 1
        is_check = (steps_done + step) % check_every == 0
        if is_check or step == steps:
            _decode(latents, readout, first_of_cell, choices)
            clash_free = not has_clash(graph, choices, taken)
            if is_check:
                remember(choices, feedback, memory)

    random_state[0] = state
    return step, clash_free
