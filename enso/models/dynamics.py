"""The factor model's energy, its gradient in closed form, and one Langevin step.

h_i = act(z_i W + x_i)        s_f = (sum of h_i over the candidates of constraint f) / 3
E   = sum_i v . h_i + 3 sum_f w_k . act(s_f A_k + b_k)
z  <- rms_normalise(z - (grad E) M + perturbation)
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from enso.models.candidate_graph import CandidateGraph, sum_to_candidates, sum_to_constraints
from enso.tasks.sudoku.rules import Rules

KNEE = 3.0  # beyond it, the activation is exactly a ReLU


def activation(x: Tensor) -> Tensor:
    """SiLU with a cubic in place of the sigmoid: the same shape, and no exponential."""
    t = (x / KNEE).clamp(-1, 1)
    return x * (0.5 + t * (0.75 - 0.25 * t * t))


def activation_slope(x: Tensor) -> Tensor:
    t = (x / KNEE).clamp(-1, 1)
    return 0.5 + t * (1.5 - t * t)


def rms_normalise(z: Tensor) -> Tensor:
    return z * torch.rsqrt(z.square().mean(-1, keepdim=True) + 1e-6)


class StepWeights(NamedTuple):
    """Products of parameters, worked out once for a run of steps."""

    lift: Tensor  # [D, H]
    own: Tensor  # [H]
    factor_in: Tensor  # [S, H, K], the division of the sum included
    factor_bias: Tensor  # [S, 1, K]
    factor_out: Tensor  # [S, 1, K], the factor of 3 included
    factor_back: Tensor  # [S, K, H]
    step_matrix: Tensor  # [D, D]
    descend: Tensor  # [H, D]


def _uniform(*shape: int, fan_in: int) -> nn.Parameter:
    return nn.Parameter((2 * torch.rand(shape) - 1) / math.sqrt(fan_in))


class FactorEnergy(nn.Module):
    def __init__(self, latent: int, width: int, factor_width: int, rules: Rules) -> None:
        super().__init__()
        self.kinds: list[int] = rules.constraint_kinds.tolist()
        self.sum_scale = math.sqrt(rules.digits)
        kinds = max(self.kinds) + 1
        self.lift = _uniform(latent, width, fan_in=latent)
        self.own = nn.Parameter(0.3 * torch.randn(width))
        self.factor_in = nn.ParameterList(_uniform(width, factor_width, fan_in=width) for _ in range(kinds))
        self.factor_bias = _uniform(kinds, factor_width, fan_in=width)
        self.factor_out = nn.Parameter(0.5 * torch.randn(kinds, factor_width))
        self.descent_root = nn.Parameter(torch.eye(latent))
        self.rotation = nn.Parameter(0.1 * torch.randn(latent, latent))

    def step_weights(self) -> StepWeights:
        factor_in = torch.stack([self.factor_in[kind] for kind in self.kinds]) / self.sum_scale
        factor_out = self.sum_scale * self.factor_out[self.kinds, None]
        step_matrix = self.descent_root @ self.descent_root.T + self.rotation - self.rotation.T
        return StepWeights(
            lift=self.lift,
            own=self.own,
            factor_in=factor_in,
            factor_bias=self.factor_bias[self.kinds, None],
            factor_out=factor_out,
            factor_back=(factor_in * factor_out).mT.contiguous(),
            step_matrix=step_matrix,
            descend=self.lift.T @ step_matrix,
        )


def _factor_inputs(weights: StepWeights, hidden: Tensor, graph: CandidateGraph) -> Tensor:  # -> [S, F, K]
    sums = sum_to_constraints(hidden, graph).unflatten(0, (len(weights.factor_in), -1))
    return sums @ weights.factor_in + weights.factor_bias


def energy(
    weights: StepWeights, z: Tensor, context: Tensor, graph: CandidateGraph, boards: int, board: Tensor
) -> Tensor:
    """The energy of each board, [B]. `board`, [N], says where each candidate belongs."""
    hidden = activation(z @ weights.lift + context)
    factors = (activation(_factor_inputs(weights, hidden, graph)) * weights.factor_out).sum(-1).flatten()
    totals = z.new_zeros(boards + 1).index_add(0, board, hidden @ weights.own)
    return totals.index_add(0, graph.board_of_constraint, factors)[:boards]


def lifted_gradient(weights: StepWeights, z: Tensor, context: Tensor, graph: CandidateGraph) -> Tensor:  # -> [N, H]
    """The gradient of the energy with respect to `z W`. Times `W^T`, it is `grad E`."""
    lifted = z @ weights.lift + context
    replies = activation_slope(_factor_inputs(weights, activation(lifted), graph)) @ weights.factor_back
    return (weights.own + sum_to_candidates(replies.flatten(0, 1), graph)) * activation_slope(lifted)


def langevin_step(
    weights: StepWeights, z: Tensor, context: Tensor, graph: CandidateGraph, perturbation: Tensor
) -> Tensor:
    return rms_normalise(z - lifted_gradient(weights, z, context, graph) @ weights.descend + perturbation)
