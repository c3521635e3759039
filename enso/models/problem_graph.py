"""Reduced problems of any shape, packed into one list of candidates and one of groups."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from enso.problems.layout import lay_out
from enso.problems.problem import KINDS, starts_of
from enso.problems.reduction import Reduced


class Layer(NamedTuple):
    """Groups of one kind that share no member, so that they can reply at once."""

    kind: int
    span: slice  # among the graph's groups
    members: Tensor  # [E]
    groups: Tensor  # [E], from the span's start
    shapes: Tensor  # [F, 4]
    quotas: Tensor | None = None  # [F], where any is above 1


class ProblemGraph(NamedTuple):
    layers: list[Layer]
    members: Tensor  # [E]
    groups: Tensor  # [E]
    kinds: Tensor  # [F]
    board_of_group: Tensor  # [F]
    cell: Tensor  # [N]
    board: Tensor  # [N]
    board_of_cell: Tensor  # [C]
    excess: Tensor | int = 0  # [F], of each group's quota over 1

    def counts(self, values: Tensor) -> Tensor:  # [N, ...] -> [F, ...], summed over each group
        return values.new_zeros(len(self.kinds), *values.shape[1:]).index_add(0, self.groups, values[self.members])

    def _standings(self, values: Tensor) -> Tensor:  # [N, ...] -> [F, ...]
        """The counts as groups of one would have them: 1 at the quota, less below it, and more above it."""
        counts = self.counts(values)
        return counts if isinstance(self.excess, int) else counts - self.excess.view(-1, *[1] * (values.ndim - 1))

    def best_in_cell(self, values: Tensor) -> Tensor:  # [N, R] -> [N, R]
        cells = values.new_zeros(len(self.board_of_cell), values.shape[1])
        return cells.scatter_reduce(0, self.cell[:, None].expand_as(values), values, "amax", include_self=False)[
            self.cell
        ]

    def choose(self, beliefs: Tensor) -> Tensor:  # [N, R] -> [N, R], 1 for each cell's first best candidate
        rows = -torch.arange(len(beliefs), device=beliefs.device)[:, None]
        leading = torch.where(beliefs < self.best_in_cell(beliefs), -len(beliefs), rows)
        return (self.best_in_cell(leading) == rows).to(beliefs.dtype)


def pack_problems(problems: Sequence[Reduced], device: torch.device) -> ProblemGraph:
    """Each problem's groups keep the order of its `Layout`."""
    layouts, boards = list(map(lay_out, problems)), np.arange(len(problems))
    counts = np.array([len(reduced.origin) for reduced in problems])
    members = np.concatenate([one.members + start for one, start in zip(layouts, starts_of(counts), strict=False)])
    kinds = np.concatenate([np.arange(len(KINDS)).repeat(-np.diff(one.end_of_kind))[::-1] for one in layouts])
    sizes = np.concatenate([np.diff(one.first_member) for one in layouts])
    depths = np.concatenate([one.layers for one in layouts])
    ranks = -(kinds * (1 + depths.max(initial=0)) + depths)
    order = ranks.argsort(kind="stable")

    def tensor(array: Any) -> Tensor:
        return torch.as_tensor(array, dtype=torch.long, device=device)

    held, first = tensor(members[ranks.repeat(sizes).argsort(kind="stable")]), starts_of(sizes[order])
    groups = tensor(np.arange(len(order)).repeat(sizes[order]))
    shapes = torch.as_tensor(np.concatenate([one.shapes for one in layouts])[order], device=device)
    quotas = np.concatenate([one.quotas if len(one.quotas) else np.ones_like(one.layers) for one in layouts])[order]
    layers = []
    for a, b in pairwise([*np.unique(ranks[order], return_index=True)[1].tolist(), len(order)]):
        own = slice(first[a], first[b])
        layers.append(
            Layer(
                int(kinds[order[a]]),
                slice(a, b),
                held[own],
                groups[own] - a,
                shapes[a:b],
                tensor(quotas[a:b]) if (quotas[a:b] > 1).any() else None,
            )
        )
    cell_sizes = np.concatenate([np.diff(one.first_of_cell) for one in layouts])
    board_of_group = boards.repeat([len(one.layers) for one in layouts])[order]
    cell, board_of_cell = np.arange(len(cell_sizes)).repeat(cell_sizes), boards.repeat([one.cells for one in problems])
    owners = kinds[order], board_of_group, cell, boards.repeat(counts), board_of_cell
    return ProblemGraph(layers, held, groups, *map(tensor, owners), tensor(quotas - 1) if (quotas > 1).any() else 0)  # type: ignore[call-arg]
