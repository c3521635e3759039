"""Squared distance from the prediction to the target."""

from torch import Tensor

from enso.losses.reduction import Reduction, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if outputs.z_pred is None or outputs.z_target is None:
        return None
    return reduce((outputs.z_pred.float() - outputs.z_target.float()).square(), reduction)
