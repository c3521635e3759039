"""Raises the energy of the cells that the model's own chains got wrong, up to a margin of 1."""

from torch import Tensor

from enso.losses.reduction import Reduction, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if "chain_energies" not in outputs.extras:
        return None
    is_wrong = outputs.extras["chain_grids"] != outputs.solutions
    return reduce((1 - outputs.extras["chain_energies"]).relu(), reduction, is_wrong)
