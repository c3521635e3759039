"""The factor model for any `Problem`: one set of factor weights for each kind of group, and nothing for a family."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from enso.models.base import MODELS, Outputs, ReasoningModel
from enso.models.dynamics import FactorEnergy, StepWeights, activation, activation_slope, rms_normalise
from enso.models.factor import LOGIT_SCALE
from enso.models.problem_graph import ProblemGraph, sum_to_groups, sum_to_members
from enso.parts.bounds import Count, Weight

_SUREST_LOGIT = 40.0  # so that its exponential is finite


@dataclass(kw_only=True)
class ProblemOutputs(Outputs):
    """`logits` are log-probabilities within each cell, [N]. `solutions` marks the true candidates, [N]."""

    graph: ProblemGraph

    def reduce(self, values: Tensor, board: Tensor, reduction: str) -> Tensor:
        """A mean over the problems, of each one's sum or of its sum over its number of cells."""
        boards = len(self.puzzles)
        totals = values.new_zeros(boards + 1).index_add(0, board, values)[:boards]
        cells = self.graph.board_of_cell.bincount(minlength=boards).clamp(min=1)
        return (totals / cells if reduction == "mean" else totals).mean()


def _lift(z: Tensor, lift: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:  # -> [N, H], [N, H]
    lifted = z @ lift + context
    return activation(lifted), activation_slope(lifted)


def _reply(sums: Tensor, factor_in: Tensor, bias: Tensor, factor_back: Tensor) -> Tensor:  # [F, H] -> [F, H]
    return activation_slope(sums @ factor_in + bias) @ factor_back


def _move(
    z: Tensor, own: Tensor, replies: list[Tensor], slope: Tensor, descend: Tensor, perturbation: Tensor
) -> Tensor:
    return rms_normalise(z - (sum(replies, own) * slope) @ descend + perturbation)


@MODELS.register("general")
class GeneralModel(ReasoningModel):
    rollout, sampler = "problem_chains", "problem_search"
    takes_problems, is_dense = True, False

    def __init__(
        self, latent: Count = 16, width: Count = 16, factor_width: Count = 32, noise: Weight = 0.05, kick: Weight = 0.2
    ) -> None:
        super().__init__()
        self.latent, self.noise, self.kick = latent, noise, kick
        self.context = nn.Parameter(0.5 * torch.randn(width))
        self.direction = nn.Parameter(torch.randn(latent))
        self.decoder = nn.Linear(latent, 1, bias=False)
        self.energy = FactorEnergy(latent, width, factor_width, None)
        self._stages: tuple[Callable[..., Any], ...] = (_lift, _reply, _move)

    def compile_hot_path(self) -> None:
        """Only the dense stages. With the sums between them, each empty kind of group would compile anew."""
        self._stages = tuple(torch.compile(stage, dynamic=True) for stage in self._stages)

    def step(self, weights: StepWeights, z: Tensor, graph: ProblemGraph, perturbation: Tensor) -> Tensor:  # [N, D]
        """`enso.models.dynamics.langevin_step`, for groups of any size."""
        lift, reply, move = self._stages
        hidden, slope = lift(z, weights.lift, self.context)
        factors = zip(weights.factor_in, weights.factor_bias, weights.factor_back, strict=True)
        replies = [
            sum_to_members(reply(sum_to_groups(hidden, incidence), *factor), incidence)
            for incidence, factor in zip(graph.by_kind, factors, strict=True)
        ]
        return move(z, weights.own, replies, slope, weights.descend, perturbation)

    def blank_context(self) -> Tensor:  # [H]
        return self.context

    def kick_direction(self) -> Tensor:  # [D]
        return rms_normalise(self.direction)

    def energies(self, weights: StepWeights, z: Tensor, graph: ProblemGraph, boards: int) -> Tensor:  # [B]
        hidden = activation(z @ weights.lift + self.context)
        totals = z.new_zeros(boards + 1).index_add(0, graph.board, hidden @ weights.own)
        for kind, incidence in enumerate(graph.by_kind):
            inputs = sum_to_groups(hidden, incidence) @ weights.factor_in[kind] + weights.factor_bias[kind]
            totals = totals.index_add(0, graph.board_of_group[kind], activation(inputs) @ weights.factor_out[kind, 0])
        return totals[:boards]

    def decode(self, z: Tensor, graph: ProblemGraph) -> Tensor:  # [N, D] -> [N], log-probabilities
        logits = (LOGIT_SCALE * self.decoder(z).squeeze(1)).clamp(-_SUREST_LOGIT, _SUREST_LOGIT)
        totals = logits.new_zeros(len(graph.board_of_cell)).index_add(0, graph.cell, logits.exp())
        return logits - totals.log().index_select(0, graph.cell)

    def choose(self, logits: Tensor, graph: ProblemGraph) -> Tensor:  # [N] -> [N], whether each leads its cell
        best = logits.new_zeros(len(graph.board_of_cell)).scatter_reduce(
            0, graph.cell, logits, "amax", include_self=False
        )
        return logits >= best[graph.cell]
