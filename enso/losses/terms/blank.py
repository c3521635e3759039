"""Cross-entropy on blank cells, averaged over the supervised steps."""

import torch
from torch import Tensor

from enso.losses.reduction import Reduction, cell_cross_entropy, reduce
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    steps = torch.stack([*outputs.earlier_logits, outputs.logits])
    losses = cell_cross_entropy(steps, outputs.solutions.expand(len(steps), -1, -1))
    return reduce(losses.mean(0), reduction, outputs.is_blank)
