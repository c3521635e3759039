"""A frozen factor model, and answer selectors that choose among the grids of its chains."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from enso.errors import require
from enso.models.base import MODELS, ReasoningModel
from enso.models.factor import CONTEXT_FEATURES, FactorModel
from enso.models.selector import COLLAPSES, AnswerSelector, Collapse, Debate
from enso.parts.bounds import BelowOne, Count
from enso.parts.validation import build
from enso.tasks.sudoku.rules import Rules

OPTION_FEATURES, FAULT_FEATURES, BACKING_FEATURES = 6, 5, 3


class Proposals(NamedTuple):
    """Option `m` is chain `m`'s grid. A repeat of an earlier chain's grid is padding."""

    context: Tensor  # [B, C, 4]
    cells: Tensor  # [B, M, C, 6], how the chains and the evidence view each digit of the grid
    latents: Tensor  # [B, M, C, D], pooled over the chains that reached the grid
    backing: Tensor  # [B, M, 3], the share, energy and steps of those chains
    faults: Tensor  # [B, M, C, 5], clashes and contradicted clues
    has_option: Tensor  # [B, M]


class _OverCells(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.cell, self.board = nn.Linear(inputs, width), nn.Linear(width, width)

    def forward(self, cells: Tensor) -> Tensor:  # [..., C, inputs] -> [..., E]
        # Less what an all-zero cell gives, so that a single fault is not lost among 81 cells.
        return self.board((self.cell(cells).relu() - self.cell.bias.relu()).sum(-2) / cells.shape[-2] ** 0.5)


class _Head(nn.Module):
    def __init__(self, latent: int, width: int, collapse: Collapse, use_question: bool, dropout: float) -> None:
        super().__init__()
        self.question, self.option = _OverCells(CONTEXT_FEATURES, width), _OverCells(OPTION_FEATURES, width)
        self.support, self.attack = _OverCells(latent, width), _OverCells(FAULT_FEATURES, width)
        self.backing = nn.Linear(BACKING_FEATURES, width)
        self.selector = AnswerSelector(width, collapse, use_question, dropout)

    def forward(self, proposals: Proposals) -> Tensor:  # -> [B, M]
        boards, options = proposals.has_option.shape
        support = self.support(proposals.latents) + self.backing(proposals.backing)
        about = torch.eye(options, device=support.device)
        debate = Debate(
            hypotheses=torch.cat([support, self.attack(proposals.faults)], 1),
            options=self.option(proposals.cells),
            question=self.question(proposals.context),
            align=about.repeat(boards, 2, 1),
            polarity=about.new_tensor([1, -1]).repeat_interleave(options).expand(boards, -1),
            has_hypothesis=proposals.has_option.repeat(1, 2),
            has_option=proposals.has_option,
        )
        return self.selector(debate)


@MODELS.register("selector")
class ChainSelector(ReasoningModel):
    """The three collapses train side by side and share no weights. `collapse` is the one that answers."""

    rollout, sampler, is_dense = "selector", "selected_langevin", False

    def __init__(
        self,
        base: FactorModel,
        width: Count = 32,
        collapse: Collapse = "phases",
        use_question: bool = True,
        dropout: BelowOne = 0.1,
    ) -> None:
        super().__init__()
        self.base, self.collapse = base.requires_grad_(False).eval(), collapse
        self.reads_images, self.rules = base.reads_images, base.rules
        self.heads = nn.ModuleDict({name: _Head(base.latent, width, name, use_question, dropout) for name in COLLAPSES})

    @classmethod
    def from_settings(cls, values: Mapping[str, Any], rules: Rules | None) -> "ChainSelector":
        """The frozen model's settings stand under `base`."""
        own = dict(values)
        require("base" in own, "The selector trains on a frozen model. Pass checkpoint=PATH.")
        base_values = dict(own.pop("base"))
        base = MODELS.find(base_values.pop("name", None), "model.base.name").from_settings(base_values, rules)
        require(isinstance(base, FactorModel), "The selector needs the checkpoint of a factor model, plain or visual.")
        return build(cls, own, "model", base=base)

    @classmethod
    def settings_from(cls, values: dict[str, Any], trained: dict[str, Any] | None) -> dict[str, Any]:
        return values | {"base": trained.get("base", trained)} if trained else values

    def start_from(self, trained: ReasoningModel) -> None:
        (self if isinstance(trained, ChainSelector) else self.base).load_state_dict(trained.state_dict())

    def train(self, mode: bool = True) -> "ChainSelector":
        super().train(mode)
        self.base.eval()
        return self

    def forward(self, proposals: Proposals) -> Tensor:  # -> [3, B, M], log-probabilities
        return torch.stack([head(proposals) for head in self.heads.values()])
