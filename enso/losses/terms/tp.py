"""Beliefs should be a fixed point of T_P. This is our reading of AS2's description."""

from torch import Tensor

from enso.losses.constraints import tp_errors
from enso.losses.reduction import Reduction, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    return reduce(tp_errors(outputs.logits.softmax(-1), outputs.rules), reduction)
