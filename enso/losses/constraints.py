"""How far beliefs are from obeying the rules. Losses and solvers both use these."""

import math
from functools import cache

import torch
from torch import Tensor

from enso.tasks.sudoku.rules import Rules

_SUREST = 1 - 1e-4


@cache
def _indices(rules: Rules, device: torch.device) -> tuple[Tensor, Tensor]:
    """Kept, since each copy to a GPU would wait for it."""
    with torch.inference_mode(False):
        return torch.tensor(rules.groups, device=device), torch.tensor(rules.groups_of_cell, device=device)


def _by_group(beliefs: Tensor, rules: Rules) -> Tensor:  # [B, C, V] -> [B, G, V cells, V digits]
    rules.check_cells(beliefs.shape[1])
    cells = _indices(rules, beliefs.device)[0]
    return beliefs.index_select(1, cells.flatten()).unflatten(1, cells.shape)


def _over_own_groups(values: Tensor, rules: Rules) -> Tensor:  # [B, G, V] -> [B, C, families, V]
    groups = _indices(rules, values.device)[1]
    return values.index_select(1, groups.flatten()).unflatten(1, groups.shape)


def group_sum_errors(beliefs: Tensor, rules: Rules) -> Tensor:  # [B, C, V] -> [B, G * V]
    return (_by_group(beliefs, rules).sum(2) - 1).square().flatten(1)


def log_unclaimed(beliefs: Tensor, rules: Rules) -> Tensor:  # [B, C, V] -> [B, C, families, V]
    """For each of a cell's groups, the log-probability that no other cell takes the digit."""
    log_absent = torch.log1p(-beliefs.clamp(max=_SUREST))
    return _over_own_groups(_by_group(log_absent, rules).sum(2), rules) - log_absent[:, :, None]


def tp_errors(beliefs: Tensor, rules: Rules) -> Tensor:  # [B, C, V] -> [B, C]
    """The squared distance from `p` to `T_G(p)`, summed over each cell's groups."""
    return (beliefs[:, :, None] * (1 - log_unclaimed(beliefs, rules).exp())).square().sum((2, 3))


def normalised_entropy(logits: Tensor) -> Tensor:  # [..., V] -> [...], from 0 to 1
    return -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1) / math.log(logits.shape[-1])
