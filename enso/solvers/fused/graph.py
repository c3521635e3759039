"""A problem, laid out for the kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.problems.problem import ALLOWED_COUNTS, KINDS, starts_of
from enso.problems.reduction import Reduced

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
ROWS = 4  # rows multiplied at once: eight AVX2 accumulators, enough to hide the FMA latency
_NONE = np.zeros(0, np.int32)


class Graph(NamedTuple):
    """Open candidates, in cell order, and their groups, in sets that share weights.

    The first four fields are enough where each candidate is in one group of each set, as in Sudoku.
    """

    context: Floats  # [N, H]
    constraints: Ints  # [N, S], a candidate's first groups. An empty slot names the row after the last group
    first_of_cell: Ints  # [open cells + 1]
    per_set: int  # groups in each set, padding included, unless `first_of_set` says
    first_of_set: Ints = _NONE  # [S + 1]
    first_further: Ints = _NONE  # [N + 1], where in `further` a candidate's other groups start
    further: Ints = _NONE
    allowed: Ints = _NONE.reshape(2, 0)  # [2, F], the least and most chosen. Without, only clashes count


def in_rows(count: int) -> int:
    return -(-count // ROWS) * ROWS


def lay_out(reduced: Reduced, context: Floats) -> Graph:
    """With a set for each kind of group. `context` is [1, H]."""
    problem, slots = reduced.problem, len(KINDS)
    of_kind = np.bincount(problem.kinds, minlength=slots)
    first_of_set = starts_of(np.array([in_rows(count) for count in of_kind]))
    row_of_group = (np.arange(len(problem.kinds)) + (first_of_set - starts_of(of_kind))[problem.kinds]).astype(np.int32)
    allowed = np.zeros((2, first_of_set[-1]), np.int32)
    allowed[:, row_of_group] = ALLOWED_COUNTS[problem.kinds].T

    rows, order = in_rows(len(problem.names)), problem.members.argsort(kind="stable")
    candidates, groups = problem.members[order], row_of_group[problem.group_of_member[order]]
    degrees = np.bincount(candidates, minlength=rows)
    slot = np.arange(len(order), dtype=np.int32) - starts_of(degrees)[candidates]
    constraints, fits = np.full((rows, slots), first_of_set[-1], np.int32), slot < slots
    constraints[candidates[fits], slot[fits]] = groups[fits]
    further = starts_of((degrees - slots).clip(0)), groups[~fits]
    return Graph(np.tile(context, (rows, 1)), constraints, reduced.first_of_cell, 0, first_of_set, *further, allowed)
