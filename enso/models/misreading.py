"""Misread clues for training. The CNN seldom errs on its own training images, so some errors are added."""

import torch
from torch import Tensor

_MEAN_MARGIN = 2.5  # log-odds by which the wrong digit leads


def misread(logits: Tensor, rate: float) -> Tensor:  # [B, C, V] -> [B, C, V]
    """In a share `rate` of the cells, put the runner-up ahead."""
    best, digits = logits.topk(2)
    margin = torch.empty_like(best[..., :1]).exponential_(1 / _MEAN_MARGIN)
    flipped = logits.scatter(-1, digits[..., 1:], best[..., :1] + margin)
    return torch.where(torch.rand_like(margin) < rate, flipped, logits)
