"""How a chain regulates its own search. The same rule and numbers serve every family and size.

A thermostat sets the pull towards the current choices, so that about `changes` cells change between checks.
A broken group builds up strain, which lifts its members if it is short of one, and else presses them down.
"""

from typing import NamedTuple

import numpy as np

from enso.solvers.fused.graph import Floats, Graph, Ints
from enso.system.compiled import compiled

HOLD, FEWEST_BROKEN, PHASE = range(3)
_MOST_HOLD = 3.0


class Regulator(NamedTuple):
    changes: float
    swing: float  # the target falls from `changes * swing` to `changes / swing`, again and again
    pace: float  # of one such fall, in each check
    gain: float
    strain_kept: float  # at each check
    crowded: float  # strain added by a group with too many chosen
    short: float  # by an exactly-one group with none
    unmet: float  # by an at-least-one group with none
    state: Floats  # at `HOLD`, `FEWEST_BROKEN` and `PHASE`
    strain: Floats  # [F + 1]
    best_choices: Ints  # [C], when the fewest groups were broken


@compiled
def regulate(
    regulator: Regulator, graph: Graph, choices: Ints, changed: int, excess: Ints, broken: int, push: Floats
) -> None:
    changes, swing, pace, gain, strain_kept, crowded, short, unmet, state, strain, best_choices = regulator
    if broken < state[FEWEST_BROKEN]:
        state[FEWEST_BROKEN] = broken
        best_choices[:] = choices
    state[PHASE] = (state[PHASE] + pace) % 1
    target = changes * swing ** (1 - 2 * state[PHASE])
    state[HOLD] = min(_MOST_HOLD, max(0, state[HOLD] + gain * min(2, changed / target - 1)))
    for row in choices:
        push[row] += state[HOLD]

    kept, most = np.float32(strain_kept), graph.allowed[1]
    for group in range(len(most)):
        lift = np.float32(short) if most[group] == 1 else np.float32(unmet)
        added = lift if excess[group] < 0 else np.float32(-crowded) if excess[group] > 0 else np.float32(1e-20)
        strain[group] = kept * strain[group] + added
    constraints, first_further, further = graph.constraints, graph.first_further, graph.further
    for row in range(len(push)):
        total = push[row]
        for slot in range(1, constraints.shape[1]):  # the first is its cell, which is never broken
            total += strain[np.uint32(constraints[row, slot])]
        for edge in range(first_further[row], first_further[row + 1]):
            total += strain[np.uint32(further[edge])]
        push[row] = total
