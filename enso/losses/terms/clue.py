"""Cross-entropy on clue cells after reasoning. Only images can be misread."""

from torch import Tensor

from enso.losses.reduction import Reduction, cell_cross_entropy, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if outputs.perception is None:
        return None
    return reduce(cell_cross_entropy(outputs.logits, outputs.solutions), reduction, ~outputs.is_blank)
