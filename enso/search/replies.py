"""The groups' messages in plain torch, for a batch of problems. The general model is trained through these.

cavity_i  = belief_i - message_i                    what member i believes, apart from this group
rival_i   = soft maximum of the other members' cavities
message_i = scale * network(rival_i, cavity_i),     belief_i = cavity_i + message_i
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from enso.search import weights as net
from enso.search.layout import SHAPES, Reduced, lay_out
from enso.tasks.problem import KINDS, starts_of


class Layer(NamedTuple):
    """Groups of one kind that share no member, so that they can reply at once."""

    kind: int
    span: slice  # among the graph's groups
    members: Tensor  # [E]
    groups: Tensor  # [E], from the span's start
    shapes: Tensor  # [F, 4]
    quotas: Tensor | None = None  # [F], where any is above 1


class ProblemGraph(NamedTuple):
    layers: list[Layer]
    members: Tensor  # [E]
    groups: Tensor  # [E]
    kinds: Tensor  # [F]
    board_of_group: Tensor  # [F]
    cell: Tensor  # [N]
    board: Tensor  # [N]
    board_of_cell: Tensor  # [C]
    excess: Tensor | int = 0  # [F], of each group's quota over 1

    def counts(self, values: Tensor) -> Tensor:  # [N, ...] -> [F, ...], summed over each group
        return values.new_zeros(len(self.kinds), *values.shape[1:]).index_add(0, self.groups, values[self.members])

    def standings(self, values: Tensor) -> Tensor:  # [N, ...] -> [F, ...]
        """The counts as groups of one would have them: 1 at the quota, less below it, and more above it."""
        counts = self.counts(values)
        return counts if isinstance(self.excess, int) else counts - self.excess.view(-1, *[1] * (values.ndim - 1))

    def best_in_cell(self, values: Tensor) -> Tensor:  # [N, R] -> [N, R]
        cells = values.new_zeros(len(self.board_of_cell), values.shape[1])
        cells = cells.scatter_reduce(0, self.cell[:, None].expand_as(values), values, "amax", include_self=False)
        return cells[self.cell]

    def choose(self, beliefs: Tensor) -> Tensor:  # [N, R] -> [N, R], 1 for each cell's first best candidate
        rows = -torch.arange(len(beliefs), device=beliefs.device)[:, None]
        leading = torch.where(beliefs < self.best_in_cell(beliefs), -len(beliefs), rows)
        return (self.best_in_cell(leading) == rows).to(beliefs.dtype)


def pack_problems(problems: Sequence[Reduced], device: torch.device) -> ProblemGraph:
    """Joins problems into one graph. Each one's groups keep the order of its `Layout`."""
    layouts, boards = list(map(lay_out, problems)), np.arange(len(problems))
    counts = np.array([len(reduced.origin) for reduced in problems])
    members = np.concatenate([one.members + start for one, start in zip(layouts, starts_of(counts), strict=False)])
    kinds = np.concatenate([np.arange(len(KINDS)).repeat(-np.diff(one.end_of_kind))[::-1] for one in layouts])
    sizes = np.concatenate([np.diff(one.first_member) for one in layouts])
    depths = np.concatenate([one.layers for one in layouts])
    ranks = -(kinds * (1 + depths.max(initial=0)) + depths)
    order = ranks.argsort(kind="stable")

    def tensor(array: Any) -> Tensor:
        return torch.as_tensor(array, dtype=torch.long, device=device)

    held, first = tensor(members[ranks.repeat(sizes).argsort(kind="stable")]), starts_of(sizes[order])
    groups = tensor(np.arange(len(order)).repeat(sizes[order]))
    shapes = torch.as_tensor(np.concatenate([one.shapes for one in layouts])[order], device=device)
    quotas = np.concatenate([one.quotas if len(one.quotas) else np.ones_like(one.layers) for one in layouts])[order]
    layers = []
    for a, b in pairwise([*np.unique(ranks[order], return_index=True)[1].tolist(), len(order)]):
        own = slice(first[a], first[b])
        counted = tensor(quotas[a:b]) if (quotas[a:b] > 1).any() else None
        layers.append(Layer(int(kinds[order[a]]), slice(a, b), held[own], groups[own] - a, shapes[a:b], counted))
    cell_sizes = np.concatenate([np.diff(one.first_of_cell) for one in layouts])
    board_of_group = boards.repeat([len(one.layers) for one in layouts])[order]
    cell, board_of_cell = np.arange(len(cell_sizes)).repeat(cell_sizes), boards.repeat([one.cells for one in problems])
    owners = kinds[order], board_of_group, cell, boards.repeat(counts), board_of_cell
    return ProblemGraph(layers, held, groups, *map(tensor, owners), tensor(quotas - 1) if (quotas > 1).any() else 0)  # type: ignore[call-arg]


class Modulation(NamedTuple):
    """How the search scales the replies (see `Hyperparameters`). Each is [R]; the gain and the limit may be [F, R]."""

    gain: Tensor
    recoil: Tensor
    focus: Tensor
    limit: Tensor


def rough_exp2(power: Tensor) -> Tensor:
    """The kernel's: exact at whole numbers, and straight between them."""
    whole = power.detach().floor()
    return whole.exp2() * (1 + power - whole)


def rough_log2(value: Tensor) -> Tensor:
    whole = value.detach().log2().floor()
    return whole + value * (-whole).exp2() - 1


def _ranked_rivals(cavity: Tensor, groups: Tensor, quotas: Tensor) -> Tensor:  # [E, R], [E], [F] -> [E, R]
    """In a count, a member's rival is the cavity at the quota's rank among the others'."""
    by_value = cavity.argsort(0, descending=True)
    ranked = cavity.gather(0, by_value.gather(0, groups[by_value].argsort(dim=0, stable=True)))
    sizes = torch.zeros_like(quotas).index_add(0, groups, torch.ones_like(groups))
    places = (sizes.cumsum(0) - sizes + quotas)[groups]
    last_in, first_out = (ranked[(places - back).clamp(max=len(ranked) - 1)] for back in (1, 0))
    rivals = torch.where(cavity < last_in, last_in, first_out)
    return torch.where((sizes <= quotas)[groups, None], -net.LARGEST_POWER, rivals)


def reply(
    weights: Tensor,
    manner: Modulation,
    cavity: Tensor,
    groups: Tensor,
    shapes: Tensor,
    push: Tensor,
    quotas: Tensor | None = None,
) -> Tensor:
    """A layer's new messages, [E, R]. `weights` is [P, R], `cavity` [E, R], `shapes` [F, 4] and `push` [F, R]."""
    focus = manner.focus * rough_exp2(weights[net.SHARPNESS])
    weight = rough_exp2((cavity * focus).clamp(-net.LARGEST_POWER, net.LARGEST_POWER))

    def of_group(values: Tensor) -> Tensor:
        return values.new_zeros(len(shapes), values.shape[1]).index_add(0, groups, values).index_select(0, groups)

    # Total less own would lose the others to rounding, where one member far outweighs them.
    total = of_group(weight)
    leads = weight > 0.75 * total
    others = torch.where(leads, of_group(weight * ~leads), total - weight)
    rival = rough_log2(others + 2**-net.LARGEST_POWER) / focus
    if quotas is not None:
        rival = torch.where((quotas > 1)[groups, None], _ranked_rivals(cavity, groups, quotas), rival)

    by_rival, by_own, bias, out = weights[net.UNITS :].unflatten(0, (-1, net.UNIT)).unbind(1)
    hidden = (rival[:, None] * by_rival + cavity[:, None] * by_own + bias).relu()
    scale, echo, offset = (shapes @ weights[net.GAIN_BY_SHAPE : net.UNITS].unflatten(0, (-1, SHAPES))).unbind()
    scale, echo = manner.gain * (1 + scale), weights[net.OWN] - manner.recoil + echo
    linear = (push + weights[net.BIAS] + offset)[groups] + echo[groups] * cavity + weights[net.RIVAL] * rival
    limit = manner.limit[groups] if manner.limit.ndim > 1 else manner.limit
    return (scale[groups] * (linear + (hidden * out).sum(1))).clamp(-limit, limit)


def sweep(
    weights: Tensor,  # [3, P, R]
    manner: Modulation,
    graph: ProblemGraph,
    beliefs: Tensor,  # [N, R]
    messages: list[Tensor],  # [E, R] for each layer, replaced in place
    push: Tensor,  # [F, R]
    replying: Callable[..., Tensor] = reply,
) -> Tensor:
    """Each layer in turn replies to its members. Gives the new beliefs."""
    of_kind = weights.unbind()
    for place, (kind, span, members, groups, shapes, quotas) in enumerate(graph.layers):
        cavity = beliefs.index_select(0, members) - messages[place]
        own = Modulation(*(part[span] if part.ndim > 1 else part for part in manner))
        new = replying(of_kind[kind], own, cavity, groups, shapes, push[span], *[quotas] * (quotas is not None))
        beliefs, messages[place] = beliefs.index_add(0, members, new - messages[place]), new
    return beliefs


def no_messages(graph: ProblemGraph, beliefs: Tensor) -> list[Tensor]:
    return [beliefs.new_zeros(len(layer.members), beliefs.shape[1]) for layer in graph.layers]
