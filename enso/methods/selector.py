"""The answer selector of the qAIR project (github.com/Thorfast191/qAIR-CSE499B), over a frozen factor model's chains.

Here J counts hypotheses, M options, and E is the width of both.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.errors import ConfigError, require
from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction
from enso.methods.factor.model import CONTEXT_FEATURES, Evidence, FactorModel
from enso.methods.factor.sampler import FactorLangevin, check_backend, run_factor_chains
from enso.methods.factor.weights import FactorSettings
from enso.models.base import MODELS, Batch, Outputs, ReasoningModel
from enso.samplers.answers import Chains
from enso.samplers.base import (
    SAMPLERS,
    Choices,
    breaks_rules,
    same_grids,
)
from enso.system.settings import BelowOne, Count, build
from enso.tasks.sudoku.rules import Rules
from enso.training.rollout import ROLLOUTS, Rollout
from enso.training.settings import EpisodeSettings

Collapse = Literal["phases", "incoherent", "in_phase"]
COLLAPSES: tuple[Collapse, ...] = ("phases", "incoherent", "in_phase")
_ENERGY_LIMIT = 12.0
_ABSENT = -1e9
OPTION_FEATURES, FAULT_FEATURES, BACKING_FEATURES = 6, 5, 3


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


def propose(chains: Chains, evidence: Evidence) -> Proposals:
    device = evidence.features.device
    same = torch.as_tensor(same_grids(chains), device=device).float()
    pooling = same / same.sum(-1, keepdim=True)
    parts = chains.logits, chains.cell_latents, chains.energies, chains.steps
    logits, latents, energies, steps = (torch.as_tensor(part, device=device).float() for part in parts)
    chosen, beliefs = F.one_hot(logits.argmax(-1), logits.shape[-1]).float(), logits.softmax(-1)
    blank, read, misread, doubt = (chosen[..., None] * evidence.features[:, None]).sum(3).unbind(-1)
    votes, mean_belief = ((chosen * view.mean(1, keepdim=True)).sum(-1) for view in (chosen, beliefs))
    rivals = (chosen * (torch.as_tensor(chains.rules.is_peer, device=device).float() @ chosen)).sum(-1)
    is_broken = rivals.amax(-1, keepdim=True).clamp(max=1).expand_as(rivals)
    relative_energy = (energies - energies.mean(1, keepdim=True)) / (energies.std(1, correction=0, keepdim=True) + 1e-3)
    backing = [same.mean(-1), relative_energy, (steps / steps.amax(1, keepdim=True)).log()]
    return Proposals(
        context=evidence.features.mean(2),
        cells=torch.stack([1 - votes, 1 - mean_belief, 1 - beliefs.amax(-1), rivals, misread, doubt], -1),
        latents=torch.einsum("bmr,brcd->bmcd", pooling, latents),
        backing=pooling @ torch.stack(backing, -1),
        faults=torch.stack([rivals * blank, rivals * read, is_broken / 9, 3 * misread, 9 * doubt], -1),
        has_option=same.tril(-1).sum(-1) == 0,
    )


@torch.no_grad()
def by_selectors(model: ChainSelector, chains: Chains, evidence: Evidence) -> dict[str, Choices]:
    scores = model(propose(chains, evidence)).cpu().numpy()
    broken = np.broadcast_to(breaks_rules(chains), scores.shape)
    return dict(zip(COLLAPSES, np.lexsort((-scores, broken))[..., 0], strict=True))


@SAMPLERS.register("selected_langevin")
@dataclass(frozen=True)
class SelectedLangevin(FactorLangevin):
    def _stepped(self, model: ChainSelector) -> FactorModel:
        return model.base

    def _choices(self, model: ChainSelector, chains: Chains, evidence: Evidence) -> tuple[dict[str, Choices], str]:
        choices, select = super()._choices(model, chains, evidence)
        return choices | by_selectors(model, chains, evidence), model.collapse if select == "learned" else select

    def check(self, model: ChainSelector) -> None:
        check_backend(model.base, self)

    def fused(self, model: ChainSelector) -> None:
        return None


@ROLLOUTS.register("selector")
class SelectorRollout(Rollout):
    model: ChainSelector

    def __init__(self, model: ChainSelector, solver: FactorSettings, misread_rate: float) -> None:
        super().__init__(model)
        require(solver.chains > 1, "The selector needs a choice: set solver.chains to 2 or more.")
        self.solver, self.misread_rate = solver, misread_rate

    @classmethod
    def for_run(cls, model: Any, episode: EpisodeSettings, solver: Any) -> "SelectorRollout":
        return cls(model, solver, episode.misread_rate)

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        base, puzzles, solutions = self.model.base, batch["puzzles"][rows], batch["solutions"][rows]
        evidence, _ = base.perceive({name: part[rows] for name, part in batch.items()}, self.misread_rate)
        seed = int(torch.randint(2**31, ()))
        chains = run_factor_chains(base, evidence, self.solver, seed, first_wins=not base.reads_images)
        proposals = propose(chains, evidence)
        log_probs = self.model(proposals)
        logits = torch.as_tensor(chains.logits, device=base.device)
        right_cells = (logits.argmax(-1) + 1 == solutions[:, None]).sum(-1)
        is_best = proposals.has_option & (right_cells == right_cells.amax(1, keepdim=True))
        chosen = logits[torch.arange(len(logits)), log_probs[0].argmax(-1)]
        return Outputs(chosen, puzzles, solutions, option_log_probs=log_probs, is_best_option=is_best)


@LOSS_TERMS.register("selection")
def selection_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Cross-entropy of each answer selector on the best option. Tied options share the credit."""
    if outputs.option_log_probs is None or outputs.is_best_option is None:
        return None
    losses = -outputs.option_log_probs.masked_fill(~outputs.is_best_option, -1e9).logsumexp(-1).mean(-1)
    return losses.mean() if reduction == "mean" else losses.sum()
