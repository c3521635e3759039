"""How a term's values for each cell or feature become one number."""

from typing import Literal

from torch import Tensor
from torch.nn import functional as F

Reduction = Literal["sum", "mean"]


def reduce(values: Tensor, reduction: Reduction, where: Tensor | None = None) -> Tensor:  # [B, items] -> []
    """With no item selected the result is 0, never NaN."""
    if where is None:
        return values.mean() if reduction == "mean" else values.sum() / len(values)
    return (values * where).sum() / (where.sum().clamp(min=1) if reduction == "mean" else len(values))


def cell_cross_entropy(logits: Tensor, solutions: Tensor) -> Tensor:  # [..., V], [...] -> [...]
    """It is 0 in a cell that has no label."""
    losses = F.cross_entropy(logits.flatten(0, -2), solutions.flatten() - 1, ignore_index=-1, reduction="none")
    return losses.view_as(solutions)
