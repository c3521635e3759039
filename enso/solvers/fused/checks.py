"""What the kernel does with a chain's choices, every few steps."""

import numpy as np

from enso.solvers.fused.graph import Floats, Graph, Ints
from enso.system.compiled import compiled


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
