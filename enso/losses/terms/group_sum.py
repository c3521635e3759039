"""Each digit's total probability in each group should be 1."""

from torch import Tensor

from enso.losses.constraints import group_sum_errors
from enso.losses.reduction import Reduction, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    return reduce(group_sum_errors(outputs.logits.softmax(-1), outputs.rules), reduction)
