"""The factor model's energy over a batch's open candidates, its gradient in closed form, and one Langevin step.

h_i = act(z_i W + x_i)        s_f = (sum of h_i over the candidates of constraint f) / 3
E   = sum_i v . h_i + 3 sum_f w_k . act(s_f A_k + b_k)
z  <- rms_normalise(z - (grad E) M + perturbation)
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.methods.factor.weights import KNEE
from enso.tasks.sudoku.rules import Rules


class CandidateGraph(NamedTuple):
    candidates: Tensor  # [N], places in the flattened [B, C * V]
    constraints: Tensor  # [N, S], places in the flattened [S, F]
    members: Tensor  # [N * S], candidates sorted by constraint
    first_member: Tensor  # [S * F]
    board_of_constraint: Tensor  # [S * F]


def open_candidates(puzzles: Tensor, rules: Rules) -> Tensor:  # [B, C] -> [B, C, V]
    """Candidates of blank cells whose digit no peer holds as a clue. Nothing is propagated."""
    clues = F.one_hot(puzzles, rules.digits + 1)[..., 1:].float()
    seen_by_peers = torch.as_tensor(rules.is_peer, device=puzzles.device).float() @ clues
    return (seen_by_peers == 0) & (puzzles == 0)[..., None]


def build_graph(is_open: Tensor, rules: Rules) -> CandidateGraph:  # [B, C, V]
    device = is_open.device
    table = torch.as_tensor(rules.constraints_of_candidate, device=device)
    sets = table.shape[1]
    candidates = is_open.flatten().nonzero().squeeze(1)
    board = candidates // len(table)
    unpacked = (board[:, None] * rules.cells + table[candidates % len(table)]).T  # [S, N]
    used = torch.zeros(sets, len(is_open) * rules.cells, dtype=torch.long, device=device).scatter_(1, unpacked, 1)
    place = used.cumsum(1)
    per_set = max(int(place[:, -1].max()), 1)
    constraints = (place.gather(1, unpacked).T - 1 + per_set * torch.arange(sets, device=device)).contiguous()
    flat = constraints.flatten()
    sizes = torch.bincount(flat, minlength=sets * per_set)
    # A set is short of the others only for a puzzle with no solution. Its spare rows belong to no board.
    boards = torch.full_like(sizes, len(is_open)).scatter_(0, flat, board.repeat_interleave(sets))
    return CandidateGraph(candidates, constraints, flat.argsort(stable=True) // sets, sizes.cumsum(0) - sizes, boards)


def _sum(values: Tensor, to_constraints: bool, constraints: Tensor, members: Tensor, first_member: Tensor) -> Tensor:
    if to_constraints:
        return F.embedding_bag(members, values.contiguous(), first_member, mode="sum")
    first, *others = (values.index_select(0, column) for column in constraints.unbind(1))
    return sum(others, first)


class _Sum(torch.autograd.Function):
    """The two sums are each other's transpose. Saying so spares autograd its slow scatters."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, to_constraints: bool, constraints: Tensor, members: Tensor, first: Tensor
    ) -> Tensor:
        ctx.to_constraints = to_constraints
        ctx.save_for_backward(constraints, members, first)
        return _sum(values, to_constraints, constraints, members, first)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        return _sum(gradient, not ctx.to_constraints, *ctx.saved_tensors), None, None, None, None


def sum_to_constraints(values: Tensor, graph: CandidateGraph) -> Tensor:  # [N, H] -> [S * F, H]
    return _Sum.apply(values, True, graph.constraints, graph.members, graph.first_member)


def sum_to_candidates(values: Tensor, graph: CandidateGraph) -> Tensor:  # [S * F, H] -> [N, H]
    return _Sum.apply(values, False, graph.constraints, graph.members, graph.first_member)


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
