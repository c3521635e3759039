"""What the kernel does with a chain's choices, every few steps."""

import numpy as np

from enso.solvers.fused.graph import Floats, Graph, Ints
from enso.system.compiled import compiled


@compiled
def count_broken(graph: Graph, choices: Ints, excess: Ints) -> int:
    """`excess`, [F + 1], gets how many too many each group has chosen, or minus how many too few."""
    constraints, first_further, further, allowed = graph.constraints, graph.first_further, graph.further, graph.allowed
    excess[:] = 0
    for row in choices:
        for slot in range(constraints.shape[1]):
            excess[constraints[row, slot]] += 1
        if len(further):
            for edge in range(first_further[row], first_further[row + 1]):
                excess[further[edge]] += 1
    excess[-1] = broken = 0
    for group in range(len(excess) - 1):
        least, most = (allowed[0, group], allowed[1, group]) if allowed.size else (np.int32(0), np.int32(1))
        excess[group] -= min(max(excess[group], least), most)
        broken += excess[group] != 0
    return broken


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
