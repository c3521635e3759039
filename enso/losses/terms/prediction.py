"""Cross-entropy on every known cell, shown or not. It suits a model in which no cell sees itself."""

from torch import Tensor

from enso.losses.reduction import Reduction, cell_cross_entropy, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    losses = cell_cross_entropy(outputs.logits, outputs.solutions)
    return reduce(losses, reduction, outputs.solutions > 0)
