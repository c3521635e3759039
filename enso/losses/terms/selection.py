"""Cross-entropy of each answer selector on the best option. Tied options share the credit."""

from torch import Tensor

from enso.losses.reduction import Reduction
from enso.models.base import Outputs


def compute(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    if outputs.option_log_probs is None or outputs.is_best_option is None:
        return None
    losses = -outputs.option_log_probs.masked_fill(~outputs.is_best_option, -1e9).logsumexp(-1).mean(-1)
    return losses.mean() if reduction == "mean" else losses.sum()
