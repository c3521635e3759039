"""What every model gives the training module.

Shapes are written in comments, as `[B, C, V]`, with these letters throughout:

    B boards    C cells (81)    V digits (9)    G groups (27)    R chains of one board
    N open candidates of a batch    S sets of constraints (4)    F constraints in a set
    D latent width    H context width    K factor width    M options of the answer selector
"""

import copy
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# `puzzles` and `solutions`, both [B, C], and for visual boards `images`, [B, C, 28, 28].
Batch = dict[str, Tensor]
RULED_OUT = -1e4  # the logit of an impossible digit: finite, so that 0 * log 0 is never NaN

Encoder = TypeVar("Encoder", bound=nn.Module)


@dataclass
class Perception:
    """What the CNN read in the clue cells, before any reasoning."""

    logits: Tensor  # [clues, V]
    digits: Tensor  # [clues], from 1


@dataclass
class Outputs:
    """One training pass. Loss terms take what they need, and what a model lacks is None."""

    logits: Tensor  # [B, C, V], after reasoning
    puzzles: Tensor  # [B, C]
    solutions: Tensor  # [B, C]
    earlier_logits: list[Tensor] = field(default_factory=list)  # steps that are also supervised
    z_context: Tensor | None = None  # [rows, H]
    z_pred: Tensor | None = None  # [rows, H]
    z_target: Tensor | None = None  # [rows, H]
    perception: Perception | None = None
    option_log_probs: Tensor | None = None  # [heads, B, M]
    is_best_option: Tensor | None = None  # [B, M]

    @property
    def is_blank(self) -> Tensor:  # [B, C]
        return self.puzzles == 0


class ReasoningModel(nn.Module):
    reads_images = False

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """(online, target) encoders."""
        return []

    def compile_hot_path(self) -> None:
        """Wrap with `torch.compile` whatever training spends its time in."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class JointEmbeddingModel(ReasoningModel):
    """The five parts that the reference JEPA and the factor model share."""

    context_encoder: nn.Module
    target_encoder: nn.Module
    latent_encoder: nn.Module
    predictor: nn.Module
    decoder: nn.Module

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.context_encoder, self.target_encoder)]

    def train(self, mode: bool = True) -> "JointEmbeddingModel":
        super().train(mode)
        self.target_encoder.eval()  # a target has no dropout
        return self


def frozen_copy(encoder: Encoder) -> Encoder:
    return copy.deepcopy(encoder).requires_grad_(False).eval()


def force_clues(logits: Tensor, puzzles: Tensor) -> Tensor:  # [B, C, V], [B, C] -> [B, C, V]
    is_clue_digit = F.one_hot(puzzles, logits.shape[-1] + 1)[..., 1:].bool()
    return torch.where((puzzles > 0)[..., None], torch.where(is_clue_digit, 0.0, RULED_OUT), logits)
