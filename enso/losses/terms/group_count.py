"""`group_sum` for problems of any shape: each group's expected count should be one that its kind allows."""

import torch
from torch import Tensor

from enso.losses.reduction import Reduction
from enso.models.base import Outputs
from enso.models.general import ProblemOutputs
from enso.models.problem_graph import sum_to_groups
from enso.problems.problem import ALLOWED_COUNTS


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if not isinstance(outputs, ProblemOutputs):
        return None
    beliefs, errors = outputs.logits.exp()[:, None], []
    for incidence, allowed in zip(outputs.graph.by_kind, ALLOWED_COUNTS.tolist(), strict=True):
        counts = sum_to_groups(beliefs, incidence)[:, 0]
        errors.append((counts - counts.clamp(*allowed)).square())
    return outputs.reduce(torch.cat(errors), torch.cat(outputs.graph.board_of_group), reduction)
