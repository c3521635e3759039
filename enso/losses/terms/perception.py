"""Cross-entropy on clue cells before reasoning."""

from torch import Tensor

from enso.losses.reduction import Reduction, cell_cross_entropy
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if outputs.perception is None:
        return None
    losses = cell_cross_entropy(outputs.perception.logits, outputs.perception.digits)
    return losses.sum() / max(1, len(losses) if reduction == "mean" else len(outputs.logits))
