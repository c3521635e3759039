"""The order in which a step visits a problem's groups, and what it is told of their shapes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.problems.problem import EXACTLY_ONE, KINDS, Numbers, starts_of
from enso.problems.reduction import Reduced
from enso.system.compiled import compiled

Floats = NDArray[np.float32]
SHAPES = 4
_FIRST_FIT_LAYERS = 62  # as many as a mask holds
_MOST_NEIGHBOURS = 64  # of a member's groups that count towards overlap, so that the work stays linear


class Layout(NamedTuple):
    """Groups are sorted by kind, then layer, both falling, so the cells come last. A layer's groups share no member."""

    first_of_cell: Numbers  # [C + 1]
    end_of_kind: Numbers  # [4]: kind k runs from `end_of_kind[k + 1]` to `end_of_kind[k]`
    first_member: Numbers  # [F + 1]
    members: Numbers  # [E]
    shapes: Floats  # [F, 4], see `_shapes`
    layers: Numbers  # [F]
    quotas: Numbers = np.zeros(0, np.int32)  # [F], or empty where all are 1


@compiled
def _layers(candidates: int, kinds: Numbers, first_member: Numbers, members: Numbers) -> Numbers:
    layers, used, above = np.empty_like(kinds), np.zeros(candidates, np.int64), np.zeros(candidates, np.int32)
    for group in range(len(kinds)):
        if group and kinds[group] != kinds[group - 1]:
            used[:], above[:] = 0, 0
        held = members[first_member[group] : first_member[group + 1]]
        taken, layer, overflow = 0, 0, _FIRST_FIT_LAYERS
        for member in held:
            taken, overflow = taken | used[member], max(overflow, above[member])
        while taken >> layer & 1:
            layer += 1
        layers[group] = layer if layer < _FIRST_FIT_LAYERS else overflow
        for member in held:
            if layer < _FIRST_FIT_LAYERS:
                used[member] |= 1 << layer
            else:
                above[member] = overflow + 1
    return layers


@compiled
def _shapes(candidates: int, kinds: Numbers, first_member: Numbers, members: Numbers) -> Floats:
    """Four numbers from 0 to 1. They grow as a group is smaller, as its members share more other groups in pairs,
    as they are in more groups, and as more of those are not of the kind exactly-one.
    """
    groups, first_group = len(first_member) - 1, np.zeros(candidates + 1, np.int32)
    for member in members:
        first_group[member + 1] += 1
    for candidate in range(candidates):
        first_group[candidate + 1] = first_group[candidate] + min(first_group[candidate + 1], _MOST_NEIGHBOURS)
    filled, groups_of = first_group.copy(), np.empty(first_group[-1], np.int32)
    for group in range(groups):
        for member in members[first_member[group] : first_member[group + 1]]:
            if filled[member] < first_group[member + 1]:
                groups_of[filled[member]] = group
                filled[member] += 1

    shapes, shared, seen_by = np.empty((groups, SHAPES), np.float32), np.zeros(groups, np.int32), np.full(groups, -1)
    for group in range(groups):
        size, pairs, links, loose = max(2, first_member[group + 1] - first_member[group]), 0, 0, 0
        for member in members[first_member[group] : first_member[group + 1]]:
            for other in groups_of[first_group[member] : first_group[member + 1]]:
                if other != group:
                    shared[other] = shared[other] + 1 if seen_by[other] == group else 0
                    seen_by[other], pairs = group, pairs + shared[other]
                    links, loose = links + 1, loose + (kinds[other] != EXACTLY_ONE)
        shapes[group, 0], shapes[group, 1] = 2 / size, pairs / (pairs + size * (size - 1) / 2)
        shapes[group, 2], shapes[group, 3] = links / (links + 4 * size), loose / max(1, links)
    return shapes


def lay_out(reduced: Reduced) -> Layout:
    problem, candidates = reduced.problem, len(reduced.origin)
    starts = starts_of(problem.sizes)
    layers = _layers(candidates, problem.kinds, starts, problem.members)
    order = np.lexsort((problem.sizes, -layers, -problem.kinds))  # runs of one size suit the branch predictor
    sizes = problem.sizes[order]
    first_member = starts_of(sizes)
    members = problem.members[np.arange(first_member[-1]) + (starts[order] - first_member[:-1]).repeat(sizes)]
    end_of_kind = len(order) - starts_of(np.bincount(problem.kinds, minlength=len(KINDS)))
    shapes = _shapes(candidates, problem.kinds, starts, problem.members)[order]
    quotas = problem.quotas[order] if (problem.quotas != 1).any() else np.zeros(0, np.int32)
    if len(quotas):
        shapes[:, 0] = (shapes[:, 0] * quotas).clip(max=1)
    return Layout(starts[: reduced.cells + 1], end_of_kind, first_member, members, shapes, layers[order], quotas)
