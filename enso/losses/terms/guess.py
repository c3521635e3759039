"""Cross-entropy of a model's guess from the puzzle alone, on blank cells."""

from torch import Tensor

from enso.losses.reduction import Reduction, cell_cross_entropy, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if "guess" not in outputs.extras:
        return None
    return reduce(cell_cross_entropy(outputs.extras["guess"], outputs.solutions), reduction, outputs.is_blank)
