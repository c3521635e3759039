"""Cross-entropy of each cell's choice in a problem of any shape, averaged over the supervised steps."""

import torch
from torch import Tensor

from enso.losses.reduction import Reduction
from enso.models.base import Outputs
from enso.models.general import ProblemOutputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if not isinstance(outputs, ProblemOutputs):
        return None
    losses = -torch.stack([*outputs.earlier_logits, outputs.logits]).mean(0) * outputs.solutions
    return outputs.reduce(losses, outputs.graph.board, reduction)
