"""The model for any `Problem`: a small network for each kind of group, and nothing for a family or a size.

cavity_i  = belief_i - message_i                    what member i believes, apart from this group
rival_i   = soft maximum of the other members' cavities
message_i = scale * network(rival_i, cavity_i),     belief_i = cavity_i + message_i
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from enso.errors import require
from enso.methods.general import weights as net
from enso.methods.general.layout import SHAPES, Reduced, lay_out
from enso.methods.general.weights import MessageWeights
from enso.models.base import MODELS, Batch, Outputs, ReasoningModel
from enso.system.settings import Count
from enso.tasks.base import Task
from enso.tasks.problem import KINDS, Array, starts_of

_LIMIT = 40.0  # of a message in training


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
        return cells.scatter_reduce(0, self.cell[:, None].expand_as(values), values, "amax", include_self=False)[
            self.cell
        ]

    def choose(self, beliefs: Tensor) -> Tensor:  # [N, R] -> [N, R], 1 for each cell's first best candidate
        rows = -torch.arange(len(beliefs), device=beliefs.device)[:, None]
        leading = torch.where(beliefs < self.best_in_cell(beliefs), -len(beliefs), rows)
        return (self.best_in_cell(leading) == rows).to(beliefs.dtype)


def pack_problems(problems: Sequence[Reduced], device: torch.device) -> ProblemGraph:
    """Each problem's groups keep the order of its `Layout`."""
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
        layers.append(
            Layer(
                int(kinds[order[a]]),
                slice(a, b),
                held[own],
                groups[own] - a,
                shapes[a:b],
                tensor(quotas[a:b]) if (quotas[a:b] > 1).any() else None,
            )
        )
    cell_sizes = np.concatenate([np.diff(one.first_of_cell) for one in layouts])
    board_of_group = boards.repeat([len(one.layers) for one in layouts])[order]
    cell, board_of_cell = np.arange(len(cell_sizes)).repeat(cell_sizes), boards.repeat([one.cells for one in problems])
    owners = kinds[order], board_of_group, cell, boards.repeat(counts), board_of_cell
    return ProblemGraph(layers, held, groups, *map(tensor, owners), tensor(quotas - 1) if (quotas > 1).any() else 0)  # type: ignore[call-arg]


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
    """How the search scales the replies (see `Hyperparameters`). Each is [R]; the gain and the limit may be [F, R]."""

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


@dataclass(frozen=True)
class Mixed(Task):
    """Scores a mixture's batches: a row is a reduced problem, and an answer flags its candidates."""

    def describe(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        pairs = zip(questions, answers, strict=True)
        broken = np.array([Reduced.from_row(row).problem.broken_groups(flags).sum() for row, flags in pairs])
        chosen = [flags[: row[0]] for row, flags in zip(questions, answers, strict=True)]
        return {"solved": broken == 0, "broken_groups": broken, "chosen": chosen}

    def scores(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        broken = self.describe(answers, questions, labels)["broken_groups"]
        found = (answers & labels[:, : answers.shape[1]]).sum(1) / labels.sum(1)
        groups_satisfied = 1 - broken / questions[:, 1]
        return {"puzzle_acc": broken == 0, "cell_acc": np.where(broken, found, 1), "groups_satisfied": groups_satisfied}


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

    def task_of(self, batch: Batch) -> Task:
        return Mixed() if "families" in batch else self.task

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
        counts = graph.standings(is_chosen).long().clamp(0, net.COUNTS - 1)
        return self.verdicts.flatten().index_select(0, graph.kinds * net.COUNTS + counts)

    def plain_weights(self) -> MessageWeights:
        return MessageWeights(*(part.detach().float().cpu().numpy().copy() for part in (self.replies, self.verdicts)))
