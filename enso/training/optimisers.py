"""AdamW alone, or Muon on the matrices with AdamW on the rest."""

import torch
from torch import nn
from torch.optim import Optimizer

from enso.training.muon import Muon
from enso.training.settings import OptimSettings

_SMALLEST_MATRIX = 8


def make_optimisers(model: nn.Module, settings: OptimSettings) -> list[Optimizer]:
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            is_matrix = parameter.ndim == 2 and min(parameter.shape) >= _SMALLEST_MATRIX
            for_muon = settings.name == "muon" and is_matrix and not name.startswith("reader.")
            (matrices if for_muon else others).append(parameter)
    optimisers: list[Optimizer] = []
    if others:
        optimisers.append(
            torch.optim.AdamW(others, settings.lr, settings.betas, weight_decay=settings.weight_decay, fused=True)
        )
    if matrices:
        optimisers.append(Muon(matrices, settings.lr, settings.weight_decay, adjust_lr_fn="match_rms_adamw"))
    return optimisers
