"""`group_sum` for problems of any shape: each group's expected count should be one that its kind allows."""

import torch
from torch import Tensor

from enso.losses.reduction import Reduction
from enso.models.base import Outputs
from enso.models.general import ProblemOutputs
from enso.problems.problem import ALLOWED_COUNTS


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if not isinstance(outputs, ProblemOutputs):
        return None
    graph, counts = outputs.graph, outputs.graph._standings(outputs.logits.exp())
    least, most = torch.as_tensor(ALLOWED_COUNTS).to(counts)[graph.kinds].T
    least = torch.where(least > 0, least, -torch.inf)  # a count may lie far below its quota
    return outputs.reduce((counts - counts.clamp(least, most)).square(), graph.board_of_group, reduction)
