"""VICReg's variance and covariance terms on the context, over the rows of all ranks."""

import torch
from torch import Tensor, distributed
from torch.distributed.nn.functional import all_reduce

from enso.losses.reduction import Reduction
from enso.models.base import Outputs

COVARIANCE_WEIGHT = 0.01


def _sum_over_ranks(values: Tensor) -> Tensor:
    """Differentiable. Pooling moments equals gathering rows, and ranks may hold unequal numbers."""
    return all_reduce(values) if distributed.is_available() and distributed.is_initialized() else values


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if outputs.z_context is None:
        return None
    z = outputs.z_context.float()
    width = z.shape[1]
    totals = _sum_over_ranks(torch.cat([z.sum(0), z.new_tensor([len(z)])]))
    rows = totals[-1].detach()
    centred = z - totals[:-1] / rows.clamp(min=1)
    covariance = _sum_over_ranks(centred.T @ centred) / (rows - 1).clamp(min=1)
    variance = covariance.diagonal()
    too_narrow = torch.relu(1 - (variance + 1e-4).sqrt()).sum()
    correlated = (covariance - variance.diag()).square().sum()
    return (too_narrow + COVARIANCE_WEIGHT * correlated) / (width if reduction == "mean" else 1)
