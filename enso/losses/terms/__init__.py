"""The loss terms that several methods share. A file dropped in this folder is a term too, by its `compute`.

A term gives None if the model lacks what it needs. `reduction` is "sum" or "mean" over a board's
cells or features. Every term is a mean over the batch.
"""

from typing import Any

import torch
from torch import Tensor, distributed

from enso.losses.constraints import group_sum_errors, normalised_entropy, tp_errors
from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction, cell_cross_entropy, reduce
from enso.models.base import Outputs

COVARIANCE_WEIGHT = 0.01


@LOSS_TERMS.register("blank")
def blank_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Cross-entropy on blank cells, averaged over the supervised steps."""
    steps = torch.stack([*outputs.earlier_logits, outputs.logits])
    losses = cell_cross_entropy(steps, outputs.solutions.expand(len(steps), -1, -1))
    return reduce(losses.mean(0), reduction, outputs.is_blank)


@LOSS_TERMS.register("energy")
def energy_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Squared distance from the prediction to the target."""
    if outputs.z_pred is None or outputs.z_target is None:
        return None
    return reduce((outputs.z_pred.float() - outputs.z_target.float()).square(), reduction)


@LOSS_TERMS.register("group_sum")
def group_sum_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Each digit's total probability in each group should be 1."""
    return reduce(group_sum_errors(outputs.logits.softmax(-1), outputs.rules), reduction)


@LOSS_TERMS.register("tp")
def tp_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Beliefs should be a fixed point of T_P. This is our reading of AS2's description."""
    return reduce(tp_errors(outputs.logits.softmax(-1), outputs.rules), reduction)


@LOSS_TERMS.register("uniqueness")
def uniqueness_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Entropy of the blank cells: 1 on uniform beliefs and 0 on certain ones."""
    return reduce(normalised_entropy(outputs.logits), reduction, outputs.is_blank)


@LOSS_TERMS.register("perception")
def perception_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Cross-entropy on clue cells before reasoning."""
    if outputs.perception is None:
        return None
    losses = cell_cross_entropy(outputs.perception.logits, outputs.perception.digits)
    return losses.sum() / max(1, len(losses) if reduction == "mean" else len(outputs.logits))


@LOSS_TERMS.register("clue")
def clue_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Cross-entropy on clue cells after reasoning. Only images can be misread."""
    if outputs.perception is None:
        return None
    return reduce(cell_cross_entropy(outputs.logits, outputs.solutions), reduction, ~outputs.is_blank)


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


@LOSS_TERMS.register("vicreg")
def vicreg_loss(outputs: Outputs, reduction: Reduction, epsilon: float = 1e-4) -> Tensor | None:
    """VICReg's variance and covariance terms on the context, over the rows of all ranks."""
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
    too_narrow = torch.relu(1 - (variance + epsilon).sqrt()).sum()
    correlated = (covariance - variance.diag()).square().sum()
    return (too_narrow + COVARIANCE_WEIGHT * correlated) / (width if reduction == "mean" else 1)


@LOSS_TERMS.register("vicreg_without_epsilon")
def vicreg_loss_without_epsilon(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """VICReg on the plain standard deviation, as the original has it. A variance of 0 still has a finite gradient."""
    return vicreg_loss(outputs, reduction, torch.finfo(torch.float32).tiny)
