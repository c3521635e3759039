"""Teaches the general model's energy to tell a chain's groups from a solution's. No rule is consulted."""

from torch import Tensor
from torch.nn import functional as F

from enso.losses.reduction import Reduction
from enso.models.base import Outputs
from enso.models.general import ProblemOutputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if not isinstance(outputs, ProblemOutputs):
        return None
    losses = F.softplus(-outputs.chain_verdicts) + F.softplus(outputs.solution_verdicts)
    return outputs.reduce(losses, outputs.graph.board_of_group, reduction)
