"""Eight Langevin chains on one problem, each in a lane of the processor's vectors.

Every array ends in an axis of chains. A sweep takes two groups at once, in vectors twice as wide.
`twin.py` is the plain version that this is tested against.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.samplers.answers import Floats
from enso.samplers.simd import (
    NOISE_TABLE,
    halves,
    is_above,
    join,
    larger,
    makers,
    next_random,
    rough_exp2,
    rough_log2,
    smaller,
    store,
)
from enso.search import weights as at
from enso.search import weights as net
from enso.search.factors import Factors
from enso.search.layout import SHAPES, Layout
from enso.search.messages import CHAINS as CHAINS
from enso.search.messages import Talk, spread, sweep_factors
from enso.search.messages import put as _put
from enso.search.messages import row as _row
from enso.system.compiled import compiled, inlined, without_allocating
from enso.tasks.problem import ALLOWED_COUNTS, KINDS, Numbers

_KINDS, _DEEPEST_RANKING = len(KINDS), 96  # past that depth, a selection for each chain is quicker
LEANS = at.LEANS
_load, _load_spread, _ = makers(CHAINS)
_load_wide, _, _wide = makers(2 * CHAINS)


class State(NamedTuple):
    params: Floats  # [P], see `enso.search.weights`
    outer: Floats  # [N, 2]: belief, and whether chosen. Groups read both, so they share a cache line
    inner: Floats  # [N, 2]: bias, and the belief that the choice was made on
    messages: Floats  # [E]
    penalty: Floats  # [F]
    scratch: Floats  # [the largest group, 3], with two groups' chains in a row
    tally: Floats  # [3]: the faults now, the fewest so far, and the fewest in this restart. Broken groups, or energy
    solved_at: NDArray[np.int64]
    best_choices: Numbers  # [C], of whichever chain had the fewest faults
    random_state: NDArray[np.uint64]
    weights: Floats = np.zeros((0, CHAINS), np.float32)  # [F], or empty if the regime has no lasting weights


@inlined
def _row_of(members: Numbers, edge: int) -> Any:
    """In `outer`. An unsigned index is not checked for a sign."""
    return 2 * np.int64(members[np.uint32(edge)])


@inlined
def _doubled(value: Any) -> Any:
    return join(value, value)


@inlined
def _twice(array: Floats, row: int) -> Any:
    return _doubled(_row(array, row))


@inlined
def _rows(array: Floats, one: int, other: int) -> Any:
    return join(_row(array, one), _row(array, other))


@inlined
def _put_rows(array: Floats, one: int, other: int, value: Any) -> None:
    low, high = halves(value)
    _put(array, other, high)
    _put(array, one, low)


@inlined
def _noted(scratch: Floats, row: int) -> Any:
    return _load_wide(scratch, 2 * CHAINS * row)


@inlined
def _note(scratch: Floats, row: int, value: Any) -> None:
    store(scratch, 2 * CHAINS * row, value)


@inlined
def _ramp(params: Floats, row: int, phase: Any) -> Any:
    return _row(params, row) + phase * (_row(params, row + 1) - _row(params, row))


@without_allocating
def _choose(first_of_cell: Numbers, state: State, normals: Floats, progress: float) -> None:
    """Each cell takes its first best candidate, and each candidate gets a new bias."""
    outer, inner, random = state.outer, state.inner, state.random_state[0]
    noise, hold = _ramp(state.params, at.NOISE, spread(progress)), _ramp(state.params, at.HOLD, spread(progress))
    for cell in range(len(first_of_cell) - 1):
        best, untaken = spread(-np.inf), spread(1.0)
        for row in range(first_of_cell[cell], first_of_cell[cell + 1]):
            best = larger(_row(outer, 2 * row), best)
        for row in range(first_of_cell[cell], first_of_cell[cell + 1]):
            belief, random = _row(outer, 2 * row), next_random(random)
            chosen = larger(untaken - is_above(best, belief), spread(0.0))
            untaken = untaken - chosen
            bias = noise * _load(normals, np.int64(random >> np.uint64(52)) & (NOISE_TABLE - 1)) + hold * chosen
            _put(outer, 2 * row, belief + bias - _row(inner, 2 * row))
            _put(outer, 2 * row + 1, chosen)
            _put(inner, 2 * row, bias)
            _put(inner, 2 * row + 1, belief)
    state.random_state[0] = random


@partial(compiled, _nrt=True)  # it allocates, unlike its caller
def _rank_rivals(scratch: Floats, size: int, quota: int) -> None:
    """In a count, a member's rival is the cavity at rank `quota` among the others'. It goes to the third of its rows.

    The ranking is kept in the second rows, from whichever end is nearer.
    """
    if size <= quota:
        scratch[2 : 3 * size : 3] = -net.LARGEST_POWER
        return
    sign = _wide(1.0 if 2 * quota <= size else -1.0)
    depth = min(quota, size - quota)
    if depth > _DEEPEST_RANKING:
        for chain in range(2 * CHAINS):
            ranked = np.partition(scratch[: 3 * size : 3, chain] * (-1 if 2 * quota <= size else 1), depth)
            scratch[3 * depth - 2, chain], scratch[3 * depth + 1, chain] = -ranked[:depth].max(), -ranked[depth]
    else:
        scratch[1 : 3 * depth + 2 : 3] = -np.inf
        for place in range(size):
            moving = sign * _noted(scratch, 3 * place)
            for rank in range(min(place, depth) + 1):
                held = _noted(scratch, 3 * rank + 1)
                _note(scratch, 3 * rank + 1, larger(held, moving))
                moving = smaller(held, moving)
    one, other = sign * _noted(scratch, 3 * depth - 2), sign * _noted(scratch, 3 * depth + 1)
    last_in, first_out = larger(one, other), smaller(one, other)
    for place in range(size):
        _note(scratch, 3 * place + 2, first_out + is_above(last_in, _noted(scratch, 3 * place)) * (last_in - first_out))


@inlined
def _has_twin(layout: Layout, group: int, end: int) -> bool:
    """Whether the next group has the same size and quota, and shares no member with this one."""
    this, following, starts = np.uint32(group), np.uint32(group + 1), layout.first_member
    return bool(
        following < end
        and layout.layers[following] == layout.layers[this]
        and starts[np.uint32(group + 2)] - starts[following] == starts[following] - starts[this]
        and (len(layout.quotas) == 0 or layout.quotas[following] == layout.quotas[this])
    )


@without_allocating
def _sweep(
    layout: Layout, state: State, scratch: Floats, units: tuple[int, ...], kind: int, progress: float, by_energy: bool
) -> None:
    """The groups of this kind reply to their members, two at a time. Their faults are added to the tally.

    A group with no twin fills both halves of the vector, and counts once.
    """
    params, outer, messages, penalty = state.params, state.outer, state.messages, state.penalty
    first_member, members, shapes = layout.first_member, layout.members, layout.shapes
    zero, one, phase = _wide(0.0), _wide(1.0), spread(progress)
    own = at.REPLIES + kind * (net.UNITS + net.UNIT * len(units))
    focus = _doubled(_ramp(params, at.FOCUS, phase)) * rough_exp2(_twice(params, own + net.SHARPNESS))
    blur, gain = one / focus, _doubled(_ramp(params, at.GAIN, phase))
    by_own = _twice(params, own + net.OWN) - _doubled(_ramp(params, at.RECOIL, phase))
    limit, kept = _twice(params, at.LIMIT), larger(one - one / _twice(params, at.PENALTY_TIME), zero)
    lasts, has_quotas = len(state.weights) > 0, len(layout.quotas) > 0
    remembered = larger(one - one / _twice(params, at.LASTING_TIME), zero)

    energies, strength = at.ENERGIES + kind * net.COUNTS, _twice(params, at.PENALTY + kind)
    of_none, of_one, of_more = _twice(params, energies), _twice(params, energies + 1), _twice(params, energies + 2)
    lift, press = strength * of_none, strength * _twice(params, at.PRESS) * of_more
    boost = gain * _twice(params, at.BOOST)
    nones, mores, first_half = zero, zero, join(spread(1.0), spread(0.0))

    def reply_to(group: Any, twin: int, size: int) -> tuple[Any, Any]:
        """Gives 1 where too few members are chosen, and 1 where too many are."""
        first, second = np.int64(first_member[np.uint32(group)]), np.int64(first_member[np.uint32(twin)])
        before, count = _wide(2.0**-net.LARGEST_POWER), zero
        for place in range(size):
            member, other = _row_of(members, first + place), _row_of(members, second + place)
            cavity = _rows(outer, member, other) - _rows(messages, first + place, second + place)
            power = larger(smaller(cavity * focus, _wide(net.LARGEST_POWER)), _wide(-net.LARGEST_POWER))
            _note(scratch, 3 * place, cavity)
            _note(scratch, 3 * place + 1, rough_exp2(power))
            _note(scratch, 3 * place + 2, before)
            before, count = before + rough_exp2(power), count + _rows(outer, member + 1, other + 1)

        quota = layout.quotas[np.uint32(group)] if has_quotas else 1
        if quota > 1:
            _rank_rivals(scratch, size, quota)
            count = count - _wide(quota - 1)
        none, more = is_above(one, count), is_above(count, one)
        growth, ceiling, standing = lift * none - press * more, limit, zero
        if lasts:
            weight = _wide(1e-20) + remembered * _rows(state.weights, group, twin) + (none * of_none + more * of_more)
            _put_rows(state.weights, group, twin, weight)
            ceiling = limit + limit * weight * _twice(params, at.LASTING)
            growth = growth + growth * weight * _twice(params, at.LASTING + 1)
            standing = weight * _twice(params, at.LASTING + 2) * _wide(LEANS[kind])
        push = _wide(1e-20) + kept * _rows(penalty, group, twin) + growth  # clear of subnormal numbers
        _put_rows(penalty, group, twin, push)
        push, floor = push + standing, zero - ceiling
        boosted = gain + boost * larger(smaller(push, _wide(at.MOST_BOOSTING)), zero)
        scale, echo, bias = one, by_own, push + _twice(params, own + net.BIAS)
        for place in range(SHAPES):
            shape = join(_load_spread(shapes, SHAPES * group + place), _load_spread(shapes, SHAPES * twin + place))
            scale = scale + shape * _twice(params, own + net.GAIN_BY_SHAPE + place)
            echo = echo + shape * _twice(params, own + net.OWN_BY_SHAPE + place)
            bias = bias + shape * _twice(params, own + net.BIAS_BY_SHAPE + place)
        scale = boosted * scale

        after = zero  # the others are summed from both ends, since total less own would lose them to rounding
        for place in range(size - 1, -1, -1):
            cavity, rival = _noted(scratch, 3 * place), blur * rough_log2(_noted(scratch, 3 * place + 2) + after)
            if quota > 1:
                rival = _noted(scratch, 3 * place + 2)
            after = after + _noted(scratch, 3 * place + 1)
            reply = bias + echo * cavity + _twice(params, own + net.RIVAL) * rival
            for unit in range(len(units)):
                row = own + net.UNITS + net.UNIT * unit
                inside = _twice(params, row + 2) + _twice(params, row + 1) * cavity + _twice(params, row) * rival
                reply = reply + _twice(params, row + 3) * larger(inside, zero)
            message = larger(smaller(scale * reply, ceiling), floor)
            _put_rows(messages, first + place, second + place, message)
            _put_rows(outer, _row_of(members, first + place), _row_of(members, second + place), cavity + message)
        return none, more

    group, end = np.int64(layout.end_of_kind[kind + 1]), layout.end_of_kind[kind]
    while group < end:
        twin = group + _has_twin(layout, group, end)
        size = first_member[np.uint32(group + 1)] - first_member[np.uint32(group)]
        none, more = reply_to(group, twin, size)
        counted = one if twin > group else first_half
        nones, mores, group = nones + counted * none, mores + counted * more, twin + 1

    if by_energy:
        if_none, if_one, if_more = of_none, of_one, of_more
    else:
        if_none, if_one, if_more = _wide(ALLOWED_COUNTS[kind, 0]), zero, _wide(ALLOWED_COUNTS[kind, 1] < 2)
    ones = first_half * _wide(end - layout.end_of_kind[kind + 1]) - nones - mores
    low, high = halves(if_none * nones + if_one * ones + if_more * mores)
    _put(state.tally, 0, _row(state.tally, 0) + low + high)


@without_allocating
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
def restart(state: State, params: Floats, start: Floats) -> None:  # [R, P], [N, CHAINS]
    """In numpy this would take turns with the other batches' threads, and cost a small problem as much as its steps."""
    for place in range(len(state.params)):
        for lane in range(CHAINS):  # spare lanes run, and are not read
            state.params[place, lane] = params[lane % len(params), place]
    state.messages[:], state.penalty[:], state.tally[2] = 0, 0, np.inf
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
    factors: Factors | None = None,
    talk: Talk | None = None,
) -> tuple[int, bool]:
    """Run up to `steps` steps in place. Gives the steps run, and whether `enough` of the first `chains` are done.

    `clock` holds the steps done, and the steps at which this restart starts and ends. `units` has an item for each
    hidden unit: a tuple's length is part of its numba type, so each width gets its own unrolled code.
    """
    done, start, end = clock
    for step in range(steps):
        progress = (done + step - start + 0.5) / (end - start)
        _choose(layout.first_of_cell, state, normals, progress)
        _put(state.tally, 0, spread(0.0))
        if factors is not None and talk is not None:
            sweep_factors(
                factors, talk, layout.first_of_cell, layout.own_edges, state.outer, state.messages, state.tally
            )
        for kind in range(_KINDS - 1, -1, -1):
            _sweep(layout, state, state.scratch, units, kind, progress, by_energy)
        if _keep_score(layout.first_of_cell, state, chains, done + step + 1) >= enough:
            return step + 1, True
    return steps, False
