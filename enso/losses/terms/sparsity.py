"""How much each cell listens to the others, summed over them. Most cells bear on few."""

from torch import Tensor

from enso.losses.reduction import Reduction, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    mixing = outputs.extras.get("mixing")  # [heads, C, C]
    return None if mixing is None else reduce(mixing.abs().sum((0, 2))[None], reduction)
