"""Reduced problems of any shape, packed into one list of candidates and one of groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.problems.problem import KINDS, starts_of
from enso.problems.reduction import Reduced


class Incidence(NamedTuple):
    """Which candidates the groups of one kind hold, listed both ways."""

    members: Tensor  # [E], group after group
    first_member: Tensor  # [F]
    groups: Tensor  # [E], candidate after candidate
    first_group: Tensor  # [N]


class ProblemGraph(NamedTuple):
    by_kind: tuple[Incidence, ...]  # each ends with two empty groups, since compiled code treats 0 and 1 apart
    board_of_group: tuple[Tensor, ...]  # [F] for each kind; the empty groups belong to board B
    cell: Tensor  # [N]
    board: Tensor  # [N]
    board_of_cell: Tensor  # [C]


def pack_problems(problems: Sequence[Reduced], device: torch.device) -> ProblemGraph:
    counts = np.array([len(reduced.origin) for reduced in problems])
    members = np.concatenate(
        [one.problem.members + start for one, start in zip(problems, starts_of(counts), strict=False)]
    )
    kinds, sizes = (np.concatenate([getattr(one.problem, name) for one in problems]) for name in ("kinds", "sizes"))
    boards = np.arange(len(problems))
    board_of_group, kind_of_member = boards.repeat([len(one.problem.kinds) for one in problems]), kinds.repeat(sizes)

    def tensor(array: Any) -> Tensor:
        return torch.as_tensor(array, dtype=torch.long, device=device)

    def incidence(kind: int) -> Incidence:
        held, held_sizes = tensor(members[kind_of_member == kind]), np.append(sizes[kinds == kind], [0, 0])
        groups = tensor(np.arange(len(held_sizes)).repeat(held_sizes))[held.argsort(stable=True)]
        degrees = held.bincount(minlength=int(counts.sum()))
        return Incidence(held, tensor(starts_of(held_sizes)[:-1]), groups, degrees.cumsum(0) - degrees)

    cell_sizes = np.concatenate([one.problem.sizes[: one.cells] for one in problems])
    return ProblemGraph(
        tuple(map(incidence, range(len(KINDS)))),
        tuple(tensor(np.append(board_of_group[kinds == kind], [len(boards)] * 2)) for kind in range(len(KINDS))),
        tensor(np.arange(len(cell_sizes)).repeat(cell_sizes)),
        tensor(boards.repeat(counts)),
        tensor(boards.repeat([one.cells for one in problems])),
    )


class _Sum(torch.autograd.Function):
    """The sum one way has the sum the other way as its gradient, which spares autograd its slow scatters."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, places: Tensor, starts: Tensor, back: Tensor, back_starts: Tensor) -> Tensor:
        ctx.save_for_backward(back, back_starts)
        return F.embedding_bag(places, values, starts, mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        back, back_starts = ctx.saved_tensors
        return F.embedding_bag(back, gradient.contiguous(), back_starts, mode="sum"), None, None, None, None


def sum_to_groups(values: Tensor, incidence: Incidence) -> Tensor:  # [N, H] -> [F, H]
    return _Sum.apply(values, *incidence)


def sum_to_members(values: Tensor, incidence: Incidence) -> Tensor:  # [F, H] -> [N, H]
    return _Sum.apply(values, *incidence[2:], *incidence[:2])
