"""A batch's open candidates, packed into one list, and the constraints that join them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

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
