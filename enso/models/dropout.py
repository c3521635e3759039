"""Dropout. On a CPU, drawing the mask is most of its cost, so the draws are made cheaply."""

import torch
from torch import Tensor
from torch.nn import functional as F


def hashed_draws(count: int) -> Tensor:
    """Uniform int32 from a keyed hash of the position. Compiled, it fuses into the loop that uses it."""
    offset, key = torch.randint(-(2**31), 2**31 - 1, (2,), dtype=torch.int32)
    bits = (torch.arange(count, dtype=torch.int32) + offset) * 0x2C1B3C6D
    bits = ((bits ^ (bits >> 16) & 0xFFFF) + key) * 0x297A2D39
    return (bits ^ (bits >> 15) & 0x1FFFF) * 0x7FEB352D


def _split_draws(count: int) -> Tensor:
    """Uniform int16, four from each number that the generator gives."""
    return torch.randint(-(2**63), 2**63 - 1, ((count + 3) // 4,)).view(torch.int16)[:count]


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0 or values.device.type != "cpu":
        return F.dropout(values, rate)
    draws = (hashed_draws if torch.compiler.is_compiling() else _split_draws)(values.numel()).view(values.shape)
    levels = 2 ** (8 * draws.element_size())
    dropped = min(round(rate * levels), levels - 1)
    return values * ((draws >= dropped - levels // 2).to(values.dtype) * (levels / (levels - dropped)))
