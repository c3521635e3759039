"""Entropy of the blank cells: 1 on uniform beliefs and 0 on certain ones."""

from torch import Tensor

from enso.losses.constraints import normalised_entropy
from enso.losses.reduction import Reduction, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    return reduce(normalised_entropy(outputs.logits), reduction, outputs.is_blank)
