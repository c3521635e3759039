"""The model for any `Problem`: a small network for each kind of group, and nothing for a family or a size.

cavity_i  = belief_i - message_i                    what member i believes, apart from this group
rival_i   = soft maximum of the other members' cavities
message_i = scale * network(rival_i, cavity_i),     belief_i = cavity_i + message_i
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from enso.errors import require
from enso.models import message_weights as net
from enso.models.base import MODELS, Outputs, ReasoningModel
from enso.models.message_weights import MessageWeights
from enso.models.problem_graph import ProblemGraph
from enso.parts.bounds import Count
from enso.problems.layout import SHAPES
from enso.problems.problem import KINDS

_LIMIT = 40.0  # of a message in training


@dataclass(kw_only=True)
class ProblemOutputs(Outputs):
    """`logits` are log-probabilities within each cell, [N]. `solutions` marks the true candidates, [N]."""

    graph: ProblemGraph
    chain_verdicts: Tensor  # [F], the energy's log-odds for each group as the chain left it
    solution_verdicts: Tensor  # [F]

    def reduce(self, values: Tensor, board: Tensor, reduction: str) -> Tensor:
        """A mean over the problems, of each one's sum or of its sum over its number of cells."""
        boards = len(self.puzzles)
        totals = values.new_zeros(boards).index_add(0, board, values)
        cells = self.graph.board_of_cell.bincount(minlength=boards).clamp(min=1)
        return (totals / cells if reduction == "mean" else totals).mean()


class Modulation(NamedTuple):
    """How the search bends the replies: see `Regime`. Each is [R], though the gain and the limit may be [F, R]."""

    gain: Tensor
    recoil: Tensor
    focus: Tensor
    limit: Tensor


def _exp2(power: Tensor) -> Tensor:
    """The kernel's: exact at whole numbers, and straight between them."""
    whole = power.detach().floor()
    return whole.exp2() * (1 + power - whole)


def _log2(value: Tensor) -> Tensor:
    whole = value.detach().log2().floor()
    return whole + value * (-whole).exp2() - 1


def _ranked_rivals(cavity: Tensor, groups: Tensor, quotas: Tensor) -> Tensor:  # [E, R], [E], [F] -> [E, R]
    """In a count, a member's rival is the cavity at the quota's rank among the others'."""
    by_value = cavity.argsort(0, descending=True)
    ranked = cavity.gather(0, by_value.gather(0, groups[by_value].argsort(dim=0, stable=True)))
    sizes = torch.zeros_like(quotas).index_add(0, groups, torch.ones_like(groups))
    places = (sizes.cumsum(0) - sizes + quotas)[groups]
    last_in, first_out = (ranked[(places - back).clamp(max=len(ranked) - 1)] for back in (1, 0))
    return torch.where(
        (sizes <= quotas)[groups, None], -net.LARGEST_POWER, torch.where(cavity < last_in, last_in, first_out)
    )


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
    focus = manner.focus * _exp2(weights[net.SHARPNESS])
    weight = _exp2((cavity * focus).clamp(-net.LARGEST_POWER, net.LARGEST_POWER))

    def of_group(values: Tensor) -> Tensor:
        return values.new_zeros(len(shapes), values.shape[1]).index_add(0, groups, values).index_select(0, groups)

    # Total less own would lose the others to rounding, where one member far outweighs them.
    total = of_group(weight)
    leads = weight > 0.75 * total
    others = torch.where(leads, of_group(weight * ~leads), total - weight)
    rival = _log2(others + 2**-net.LARGEST_POWER) / focus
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


@MODELS.register("general")
class GeneralModel(ReasoningModel):
    rollout, sampler = "hinted_sweeps", "problem_search"
    takes_problems, is_dense = True, False

    def __init__(self, units: Count = 3) -> None:
        super().__init__()
        require(units <= net.MOST_UNITS, f"model.units is at most {net.MOST_UNITS}.")
        hidden = torch.randn(len(KINDS), units, net.UNIT) * torch.tensor([0.5, 0.15, 1.0, 0.1])
        self.replies = nn.Parameter(torch.cat([torch.zeros(len(KINDS), net.UNITS), hidden.flatten(1)], 1))
        self.verdicts = nn.Parameter(0.1 * torch.randn(len(KINDS), net.COUNTS))
        self._reply: Callable[..., Tensor] = reply

    def compile_hot_path(self) -> None:
        self._reply = torch.compile(reply, dynamic=True)

    def step(self, graph: ProblemGraph, beliefs: Tensor, messages: list[Tensor]) -> Tensor:  # [N, 1]
        """A sweep with no search in it."""
        manner = Modulation(*(beliefs.new_full((1,), value) for value in (1, 0, 1, _LIMIT)))
        push = beliefs.new_zeros(len(graph.kinds), 1)
        return sweep(self.replies[..., None], manner, graph, beliefs, messages, push, self._reply)

    def decode(self, beliefs: Tensor, graph: ProblemGraph) -> Tensor:  # [N, 1], in bits -> [N], log-probabilities
        logits = math.log(2) * (beliefs - graph.best_in_cell(beliefs.detach()))[:, 0]
        totals = logits.new_zeros(len(graph.board_of_cell)).index_add(0, graph.cell, logits.exp())
        return logits - totals.log().index_select(0, graph.cell)

    def judge(self, is_chosen: Tensor, graph: ProblemGraph) -> Tensor:  # [N] -> [F]
        counts = graph._standings(is_chosen).long().clamp(0, net.COUNTS - 1)
        return self.verdicts.flatten().index_select(0, graph.kinds * net.COUNTS + counts)

    def plain_weights(self) -> MessageWeights:
        return MessageWeights(*(part.detach().float().cpu().numpy().copy() for part in (self.replies, self.verdicts)))
