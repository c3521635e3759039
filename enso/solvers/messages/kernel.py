"""Eight chains of the general model on one problem, each in a lane of the processor's vectors.

Every array ends in an axis of chains. `in_torch` is the plain version that this is tested against.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from enso.models import message_weights as net
from enso.problems.layout import SHAPES, Layout
from enso.problems.problem import ALLOWED_COUNTS, KINDS, Numbers
from enso.solvers.fused.kernel import NOISE_TABLE, next_random
from enso.solvers.fused.simd import is_above, larger, makers, rough_exp2, rough_log2, smaller, store
from enso.solvers.messages import numbers as at
from enso.solvers.settings import Floats
from enso.system.compiled import compiled

CHAINS = 8
_KINDS, _DEEPEST_RANKING = len(KINDS), 96  # past that depth, a selection for each chain is quicker
_LEANS = at._LEANS
_load, _load_spread, _spread = makers(CHAINS)
_inline = njit(inline="always", error_model="numpy")


class State(NamedTuple):
    numbers: Floats  # [P], see `enso.solvers.messages.numbers`
    outer: Floats  # [N, 2]: belief, and whether chosen. Groups read both, so they share a cache line
    inner: Floats  # [N, 2]: bias, and the belief that the choice was made on
    messages: Floats  # [E]
    strain: Floats  # [F]
    scratch: Floats  # [the largest group, 3]
    tally: Floats  # [3]: the faults now, the fewest so far, and the fewest in this spell. Broken groups, or energy
    solved_at: NDArray[np.int64]
    best_choices: Numbers  # [C], of whichever chain had the fewest faults
    random_state: NDArray[np.uint64]
    weights: Floats = np.zeros((0, CHAINS), np.float32)  # [F], or empty if the regime has no lasting weights


@_inline
def _row(array: Floats, row: int) -> Any:
    return _load(array, CHAINS * row)


@_inline
def _put(array: Floats, row: int, value: Any) -> None:
    store(array, CHAINS * row, value)


@_inline
def _ramp(numbers: Floats, row: int, phase: Any) -> Any:
    return _row(numbers, row) + phase * (_row(numbers, row + 1) - _row(numbers, row))


@compiled
def _choose(first_of_cell: Numbers, state: State, normals: Floats, progress: float) -> None:
    """Each cell takes its first best candidate, and each candidate gets a new bias."""
    outer, inner, random = state.outer, state.inner, state.random_state[0]
    noise, hold = _ramp(state.numbers, at.NOISE, _spread(progress)), _ramp(state.numbers, at.HOLD, _spread(progress))
    for cell in range(len(first_of_cell) - 1):
        best, untaken = _spread(-np.inf), _spread(1.0)
        for row in range(first_of_cell[cell], first_of_cell[cell + 1]):
            best = larger(_row(outer, 2 * row), best)
        for row in range(first_of_cell[cell], first_of_cell[cell + 1]):
            belief, random = _row(outer, 2 * row), next_random(random)
            chosen = larger(untaken - is_above(best, belief), _spread(0.0))
            untaken = untaken - chosen
            bias = noise * _load(normals, np.int64(random >> np.uint64(52)) & (NOISE_TABLE - 1)) + hold * chosen
            _put(outer, 2 * row, belief + bias - _row(inner, 2 * row))
            _put(outer, 2 * row + 1, chosen)
            _put(inner, 2 * row, bias)
            _put(inner, 2 * row + 1, belief)
    state.random_state[0] = random


@compiled
def _rank_rivals(scratch: Floats, size: int, quota: int) -> None:
    """In a count, a member's rival is the cavity at rank `quota` among the others'. It goes to the third of its rows.

    The ranking is kept in the second rows, from whichever end is nearer.
    """
    if size <= quota:
        scratch[2 : 3 * size : 3] = -net.LARGEST_POWER
        return
    sign = _spread(1.0 if 2 * quota <= size else -1.0)
    depth = min(quota, size - quota)
    if depth > _DEEPEST_RANKING:
        for chain in range(CHAINS):
            ranked = np.partition(scratch[: 3 * size : 3, chain] * (-1 if 2 * quota <= size else 1), depth)
            scratch[3 * depth - 2, chain], scratch[3 * depth + 1, chain] = -ranked[:depth].max(), -ranked[depth]
    else:
        scratch[1 : 3 * depth + 2 : 3] = -np.inf
        for place in range(size):
            moving = sign * _row(scratch, 3 * place)
            for rank in range(min(place, depth) + 1):
                held = _row(scratch, 3 * rank + 1)
                _put(scratch, 3 * rank + 1, larger(held, moving))
                moving = smaller(held, moving)
    one, other = sign * _row(scratch, 3 * depth - 2), sign * _row(scratch, 3 * depth + 1)
    last_in, first_out = larger(one, other), smaller(one, other)
    for place in range(size):
        _put(scratch, 3 * place + 2, first_out + is_above(last_in, _row(scratch, 3 * place)) * (last_in - first_out))


@compiled
def _sweep(layout: Layout, state: State, units: tuple[int, ...], kind: int, progress: float, by_energy: bool) -> None:
    """Each group of this kind in turn replies to its members. Their faults are added to the tally."""
    numbers, outer, messages, strain, scratch = state.numbers, state.outer, state.messages, state.strain, state.scratch
    first_member, members, shapes = layout.first_member, layout.members, layout.shapes
    zero, one, phase = _spread(0.0), _spread(1.0), _spread(progress)
    own = at.REPLIES + kind * (net.UNITS + net.UNIT * len(units))
    focus = _ramp(numbers, at.FOCUS, phase) * rough_exp2(_row(numbers, own + net.SHARPNESS))
    blur, gain = one / focus, _ramp(numbers, at.GAIN, phase)
    by_own = _row(numbers, own + net.OWN) - _ramp(numbers, at.RECOIL, phase)
    limit, kept = _row(numbers, at.LIMIT), larger(one - one / _row(numbers, at.STRAIN_TIME), zero)
    lasts, has_quotas = len(state.weights) > 0, len(layout.quotas) > 0
    remembered = larger(one - one / _row(numbers, at._LASTING_TIME), zero)

    energies, strength = at.ENERGIES + kind * net.COUNTS, _row(numbers, at.STRAIN + kind)
    lift, press = strength * _row(numbers, energies), strength * _row(numbers, at.PRESS) * _row(numbers, energies + 2)
    if by_energy:
        if_none, if_one, if_more = _row(numbers, energies), _row(numbers, energies + 1), _row(numbers, energies + 2)
    else:
        if_none, if_one, if_more = _spread(ALLOWED_COUNTS[kind, 0]), zero, _spread(ALLOWED_COUNTS[kind, 1] < 2)
    nones, mores = zero, zero

    for group in range(layout.end_of_kind[kind + 1], layout.end_of_kind[kind]):
        first = np.int64(first_member[np.uint32(group)])
        size = first_member[np.uint32(group + 1)] - first
        before, count = _spread(2.0**-net.LARGEST_POWER), zero
        for place in range(size):
            member = 2 * np.int64(members[np.uint32(first + place)])
            cavity = _row(outer, member) - _row(messages, first + place)
            weight = rough_exp2(
                larger(smaller(cavity * focus, _spread(net.LARGEST_POWER)), _spread(-net.LARGEST_POWER))
            )
            _put(scratch, 3 * place, cavity)
            _put(scratch, 3 * place + 1, weight)
            _put(scratch, 3 * place + 2, before)
            before, count = before + weight, count + _row(outer, member + 1)

        quota = layout.quotas[group] if has_quotas else 1
        if quota > 1:
            _rank_rivals(scratch, size, quota)
            count = count - _spread(quota - 1)
        none, more = is_above(one, count), is_above(count, one)
        nones, mores = nones + none, mores + more
        growth, ceiling, standing = lift * none - press * more, limit, zero
        if lasts:
            energy = none * _row(numbers, energies) + more * _row(numbers, energies + 2)
            weight = _spread(1e-20) + remembered * _row(state.weights, group) + energy
            _put(state.weights, group, weight)
            ceiling = limit + limit * weight * _row(numbers, at._LASTING)
            growth = growth + growth * weight * _row(numbers, at._LASTING + 1)
            standing = weight * _row(numbers, at._LASTING + 2) * _spread(_LEANS[kind])
        push = _spread(1e-20) + kept * _row(strain, group) + growth  # clear of subnormal numbers
        _put(strain, group, push)
        push, floor = push + standing, zero - ceiling
        scale, echo, bias = one, by_own, push + _row(numbers, own + net.BIAS)
        for place in range(SHAPES):
            shape = _load_spread(shapes, SHAPES * group + place)
            scale = scale + shape * _row(numbers, own + net.GAIN_BY_SHAPE + place)
            echo = echo + shape * _row(numbers, own + net.OWN_BY_SHAPE + place)
            bias = bias + shape * _row(numbers, own + net.BIAS_BY_SHAPE + place)
        scale = gain * scale

        after = zero  # the others are summed from both ends, since total less own would lose them to rounding
        for place in range(size - 1, -1, -1):
            cavity, rival = _row(scratch, 3 * place), blur * rough_log2(_row(scratch, 3 * place + 2) + after)
            if quota > 1:
                rival = _row(scratch, 3 * place + 2)
            after = after + _row(scratch, 3 * place + 1)
            reply = bias + echo * cavity + _row(numbers, own + net.RIVAL) * rival
            for unit in range(len(units)):
                row = own + net.UNITS + net.UNIT * unit
                inside = _row(numbers, row + 2) + _row(numbers, row + 1) * cavity + _row(numbers, row) * rival
                reply = reply + _row(numbers, row + 3) * larger(inside, zero)
            message = larger(smaller(scale * reply, ceiling), floor)
            _put(messages, first + place, message)
            _put(outer, 2 * np.int64(members[np.uint32(first + place)]), cavity + message)

    ones = _spread(layout.end_of_kind[kind] - layout.end_of_kind[kind + 1]) - nones - mores
    _put(state.tally, 0, _row(state.tally, 0) + if_none * nones + if_one * ones + if_more * mores)


@compiled
def _keep_score(first_of_cell: Numbers, state: State, chains: int, step: int) -> int:
    """Gives the number of chains that have reached a state with no fault."""
    faults, fewest, lately, solved, record = state.tally[0], state.tally[1], state.tally[2], 0, np.inf
    for chain in range(chains):
        record = min(record, fewest[chain])
    for chain in range(chains):
        if faults[chain] < record:
            record = faults[chain]
            for cell in range(len(state.best_choices)):
                for row in range(first_of_cell[cell], first_of_cell[cell + 1]):
                    if state.outer[2 * row + 1, chain]:
                        state.best_choices[cell] = row
        if faults[chain] == 0 < fewest[chain]:
            state.solved_at[chain] = step
        fewest[chain], lately[chain] = min(fewest[chain], faults[chain]), min(lately[chain], faults[chain])
        solved += fewest[chain] == 0
    return solved


@compiled
def _restart(state: State, numbers: Floats, start: Floats) -> None:  # [R, P], [N, CHAINS]
    """In numpy this would take turns with the other batches' threads, and cost a small problem as much as its steps."""
    for place in range(len(state.numbers)):
        for lane in range(CHAINS):  # spare lanes run, and are not read
            state.numbers[place, lane] = numbers[lane % len(numbers), place]
    state.messages[:], state.strain[:], state.tally[2] = 0, 0, np.inf
    for candidate in range(len(start)):
        belief = _row(start, candidate)
        _put(state.outer, 2 * candidate, belief)
        _put(state.inner, 2 * candidate, belief)
        _put(state.inner, 2 * candidate + 1, belief)


@compiled
def advance(
    layout: Layout,
    state: State,
    units: tuple[int, ...],
    normals: Floats,
    clock: tuple[int, int, int],
    steps: int,
    chains: int,
    enough: int,
    by_energy: bool,
) -> tuple[int, bool]:
    """Run up to `steps` steps in place. Gives the steps run, and whether `enough` of the first `chains` are done.

    `clock` holds the steps done, and the steps at which this spell starts and ends. `units` has an item for each
    hidden unit: a tuple's length is part of its numba type, so each width gets its own unrolled code.
    """
    done, start, end = clock
    for step in range(steps):
        progress = (done + step - start + 0.5) / (end - start)
        _choose(layout.first_of_cell, state, normals, progress)
        _put(state.tally, 0, _spread(0.0))
        for kind in range(_KINDS - 1, -1, -1):
            _sweep(layout, state, units, kind, progress, by_energy)
        if _keep_score(layout.first_of_cell, state, chains, done + step + 1) >= enough:
            return step + 1, True
    return steps, False
