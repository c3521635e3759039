"""VICReg's variance and covariance terms on the context, over the rows of all ranks."""

from typing import Any

import torch
from torch import Tensor, distributed

from enso.losses.reduction import Reduction
from enso.models.base import Outputs

COVARIANCE_WEIGHT = 0.01


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _SumOverRanks.forward(ctx, gradient)


def _sum_over_ranks(values: Tensor) -> Tensor:
    """Differentiable. Pooling moments equals gathering rows, and ranks may hold unequal numbers."""
    return _SumOverRanks.apply(values) if distributed.is_available() and distributed.is_initialized() else values


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if outputs.z_context is None:
        return None
    z = outputs.z_context.float()
    width = z.shape[1]
    totals = _sum_over_ranks(torch.cat([z.sum(0), z.new_full((1,), len(z))]))
    rows = totals[-1].detach()
    centred = z - totals[:-1] / rows.clamp(min=1)
    with torch.autocast(z.device.type, enabled=False):
        covariance = _sum_over_ranks(centred.T @ centred) / (rows - 1).clamp(min=1)
    variance = covariance.diagonal()
    too_narrow = torch.relu(1 - (variance + 1e-4).sqrt()).sum()
    correlated = (covariance - variance.diag()).square().sum()
    return (too_narrow + COVARIANCE_WEIGHT * correlated) / (width if reduction == "mean" else 1)
