"""The answer selector of the qAIR project (github.com/Thorfast191/qAIR-CSE499B).

Here J counts hypotheses, M options, and E is the width of both.
"""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.errors import ConfigError

Collapse = Literal["phases", "incoherent", "in_phase"]
COLLAPSES: tuple[Collapse, ...] = ("phases", "incoherent", "in_phase")
_ENERGY_LIMIT = 12.0
_ABSENT = -1e9


class Debate(NamedTuple):
    hypotheses: Tensor  # [B, J, E]
    options: Tensor  # [B, M, E]
    question: Tensor | None  # [B, E]
    align: Tensor  # [B, J, M], 1 where the hypothesis is about the option
    polarity: Tensor  # [B, J], +1 supports and -1 attacks
    has_hypothesis: Tensor  # [B, J], False for padding
    has_option: Tensor  # [B, M], False for padding


def _standardise(values: Tensor, is_pair: Tensor) -> Tensor:  # [B, J, M, 3], [B, J, M]
    share = (is_pair / is_pair.sum((1, 2), keepdim=True))[..., None]
    centred = values - (values * share).sum((1, 2), keepdim=True)
    return centred * torch.rsqrt((centred.square() * share).sum((1, 2), keepdim=True) + 1e-5)


class AnswerSelector(nn.Module):
    """`collapse` is the coherent sum with learned phases, or one of its two controls."""

    def __init__(
        self, width: int, collapse: Collapse = "phases", use_question: bool = True, dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.collapse, self.use_question = collapse, use_question
        features = (7 if use_question else 4) * width + 3
        self.project = nn.Linear(width, width, bias=False)
        self.pair_energy = nn.Sequential(
            nn.Linear(features, 2 * width),
            nn.GELU(),
            nn.LayerNorm(2 * width),
            nn.Dropout(dropout),
            nn.Linear(2 * width, width),
            nn.GELU(),
            nn.Linear(width, 1),
        )
        self.fusion = nn.Sequential(nn.Linear(features, width), nn.GELU(), nn.Linear(width, 3))
        self.temperature = nn.Parameter(torch.tensor(1.0))
        self.log_hypothesis_temperature = nn.Parameter(torch.tensor(0.0))
        self.log_option_temperature = nn.Parameter(torch.tensor(0.0))
        if collapse == "phases":
            self.phase = nn.Linear(features, 1)
            self.attack_phase = nn.Parameter(torch.tensor(math.pi))

    def _pair_features(self, debate: Debate) -> tuple[Tensor, Tensor, Tensor]:
        h = F.normalize(debate.hypotheses, dim=-1)[:, :, None]
        o = self.project(F.normalize(debate.options, dim=-1))[:, None]
        parts = [h, o, h - o, h * o]
        if self.use_question:
            if debate.question is None:
                raise ConfigError("This selector needs a question. Pass one, or build it with use_question=False.")
            q = F.normalize(debate.question, dim=-1)[:, None, None]
            parts += [q, q * o, q - o]
        align, polarity = debate.align[..., None], debate.polarity[:, :, None, None]
        parts += [align, polarity, align * polarity]
        return torch.cat([part.expand(*debate.align.shape, -1) for part in parts], -1), h, o

    def forward(self, debate: Debate) -> Tensor:  # -> [B, M], log-probabilities
        is_pair = debate.has_hypothesis[:, :, None] & debate.has_option[:, None]
        features, h, o = self._pair_features(debate)
        three = torch.stack(
            [self.pair_energy(features)[..., 0], -(h * o).sum(-1), -F.cosine_similarity(h, o, dim=-1)], -1
        )
        mixed = (self.fusion(features).softmax(-1) * _standardise(three, is_pair)).sum(-1)
        energies = (mixed / (0.5 + F.softplus(self.temperature))).clamp(-_ENERGY_LIMIT, _ENERGY_LIMIT)

        fit = (-energies).masked_fill(~debate.has_option[:, None], _ABSENT).logsumexp(-1)
        log_share = (
            (fit / self.log_hypothesis_temperature.exp()).masked_fill(~debate.has_hypothesis, _ABSENT).log_softmax(-1)
        )
        log_amplitudes = (log_share[..., None] - energies / self.log_option_temperature.exp()) / 2
        log_amplitudes = log_amplitudes.masked_fill(~is_pair, _ABSENT)
        amplitudes = (log_amplitudes - log_amplitudes.amax((1, 2), keepdim=True).detach()).exp()

        if self.collapse == "incoherent":
            intensity = amplitudes.square().sum(1)
        elif self.collapse == "in_phase":
            intensity = amplitudes.sum(1).square()
        else:
            attack = self.attack_phase * (debate.polarity < 0)[..., None]
            theta = math.pi * torch.tanh(self.phase(features)[..., 0]) + attack
            intensity = (amplitudes * theta.cos()).sum(1).square() + (amplitudes * theta.sin()).sum(1).square()
        return (intensity + 1e-20).log().masked_fill(~debate.has_option, _ABSENT).log_softmax(-1)
