"""A board, laid out for the kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
ROWS = 4  # rows multiplied at once: eight AVX2 accumulators, enough to hide the FMA latency


class Graph(NamedTuple):
    """A puzzle's open candidates, in cell order, and the constraints that they join."""

    context: Floats  # [N, H]
    constraints: Ints  # [N, S], numbered set * per_set + place. Padding names the row after the last
    first_of_cell: Ints  # [open cells + 1]
    per_set: int  # constraints in each set, padding included


def in_rows(count: int) -> int:
    return -(-count // ROWS) * ROWS
