"""The chains in plain torch: the kernel's reference, and for GPUs."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from enso.samplers.base import STEPS_BETWEEN_LOOKS
from enso.samplers.race import Attempt
from enso.search import messages as talk
from enso.search import weights as at
from enso.search import weights as net
from enso.search.chains import COST_GAINS, Search, draw_manner
from enso.search.layout import Reduced
from enso.search.replies import (
    Modulation,
    ProblemGraph,
    no_messages,
    pack_problems,
    reply,
    rough_exp2,
    rough_log2,
    sweep,
)
from enso.search.weights import form_of
from enso.tasks.problem import ALLOWED_COUNTS, AT_LEAST_ONE, AT_MOST_ONE, KINDS, starts_of


class Factor:
    """A sum or a table, of a problem whose candidates start at `first`. Its layers are padded to one width, W."""

    def __init__(self, reduced: Reduced, number: int, board: int, first: int, device: torch.device) -> None:
        factors: Any = reduced.factors
        starts, layers, self.board = reduced.first_of_cell, factors.layers_of(number), board
        widths = np.diff(starts)[cells := factors.cells[layers]]
        is_real = np.arange(widths.max()) < widths[:, None]
        members, weights = first + starts[cells, None] + is_real * np.arange(widths.max()), np.zeros(is_real.shape, int)
        self._is_real, self._members = (torch.tensor(part, device=device) for part in (is_real[..., None], members))
        self._diagram = []
        if number < len(factors.low):
            weights[is_real] = np.concatenate(list(map(factors.weights_of, layers)))
            self._sum = torch.tensor(weights[..., None], device=device), *(part[number].item() for part in factors[-3:])
        for layer, width in zip(layers, widths * (number >= len(factors.low)), strict=True):
            if width:
                arcs = factors.arcs[factors.first_arc[layer] : factors.first_arc[layer + 1]].reshape(-1, width)
                padded = np.pad(arcs, ((0, 0), (0, widths.max() - width)), constant_values=-1)
                self._diagram.append(torch.tensor(padded, device=device).long())
        self.messages: Any = 0.0
        self.tiredness: Any = 0.0

    def _of_sum(self, shares: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:  # [L, W, R] twice -> [L, W, R], [R]
        whole, low, high, scale = self._sum
        means = (whole / scale * shares).sum(1, keepdim=True)
        variances = ((whole / scale).square() * shares).sum(1, keepdim=True) - means.square()
        reached, total = means.sum(0) - means + whole / scale, (whole * chosen.long()).sum((0, 1))
        gaps = (low / scale - reached).maximum(reached - high / scale).relu()
        of_others = talk.LEAST_VARIANCE + variances.sum(0) - variances
        return -talk.BITS * gaps.square() / of_others, (total < low) | (total > high)

    def _of_table(self, shares: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Scores the options. Each layer gets a last node, for dead ends, and the choices flow beside the shares."""
        both, scores, flows = torch.cat([shares, chosen], -1), [], [shares.new_ones(1, 2 * shares.shape[-1])]
        for arcs, own, following in zip(self._diagram, both, [*self._diagram[1:], self._diagram[0]], strict=True):
            heads = arcs.flatten() % (len(following) + 1)
            going = (flows[-1][:, None] / (1e-18 + flows[-1].sum(0)) * own).flatten(0, 1)
            flows.append(own.new_zeros(len(following) + 1, own.shape[1]).index_add(0, heads, going)[:-1])
        onward = shares.new_ones(1, chains := shares.shape[-1])
        for arcs, own, flow in reversed(list(zip(self._diagram, shares, flows, strict=False))):
            onward = torch.cat([onward / (1e-18 + onward.amax(0)), 0 * onward[:1]])[arcs]
            scores.append(rough_log2(1e-30 + (flow[:, None, :chains] * onward).sum(0)))
            onward = (onward * own).sum(1)
        return torch.stack(scores[::-1]), flows[-1][0, chains:] < 0.5

    def reply(self, beliefs: Tensor, own: Tensor, chosen: Tensor, manner: Tensor) -> tuple[Tensor, Tensor]:
        """The new beliefs, [N, R], and which chains break it. `own` has the messages of the cells' own groups."""
        cavity = ((beliefs - own)[self._members] - self.messages).masked_fill(~self._is_real, -torch.inf)
        powers = manner[talk.FOCUS] * (cavity - cavity.amax(1, keepdim=True))
        shares = rough_exp2(powers.clamp(min=talk.FAINTEST)) * self._is_real
        shares, chosen = shares / shares.sum(1, keepdim=True), chosen[self._members] * self._is_real
        scores, is_broken = (self._of_table if self._diagram else self._of_sum)(shares, chosen)
        top = scores.masked_fill(~self._is_real, -torch.inf).amax(1, keepdim=True)
        scores = (scores - top).maximum(-manner[talk.LIMIT])
        self.tiredness = manner[talk.KEPT] * self.tiredness + manner[talk.FATIGUE] * is_broken * chosen
        scores = manner[talk.GAIN] * scores - self.tiredness
        old, self.messages = self.messages, (scores - (shares * scores).sum(1, keepdim=True)) * self._is_real
        return beliefs.index_add(0, self._members.flatten(), (self.messages - old).flatten(0, 1)), is_broken


def factors_of(problems: Sequence[Reduced], device: torch.device) -> list[Factor]:
    firsts = starts_of([len(one.origin) for one in problems]).tolist()
    counts = [len(one.factors.first_layer) - 1 if one.factors else 0 for one in problems]
    places = [(board, at) for board, count in enumerate(counts) for at in range(count)]
    return [Factor(problems[board], at, board, firsts[board], device) for board, at in places]


@cache
def _compiled_reply() -> Any:
    return torch.compile(reply, dynamic=True)


class Restart:
    """Chains from a fresh start. `params` is [P, R], and `start` [N, R]."""

    def __init__(self, graph: ProblemGraph, params: Tensor, start: Tensor, is_compiled: bool = False) -> None:
        self.graph, self.params, self.beliefs, self._bias = graph, params, start, start
        self._messages, self._penalty = no_messages(graph, start), start.new_zeros(len(graph.kinds), start.shape[1])
        self.weights: Tensor | None = None  # [F, R], the groups' lasting ones, if the regime has them
        self._reply = _compiled_reply() if is_compiled else reply
        self._factors: Sequence[Factor] = ()
        self.broken_factors: list[Tensor] = []  # [R] for each, under the choices that the last step began with

    def heed(self, factors: Sequence[Factor], manner: Tensor, costs: Tensor) -> None:  # [5, R], [N, R]
        self._factors, self._manner, self.beliefs = factors, manner, self.beliefs - costs
        for factor in factors:
            factor.messages = factor.tiredness = 0.0

    def step(self, progress: float, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the choices that it began with, [N, R], and each group's count and energy under them, [F, R]."""
        graph, params = self.graph, self.params

        def ramp(row: int) -> Tensor:
            return params[row].lerp(params[row + 1], progress)

        chosen = graph.choose(self.beliefs)
        bias = ramp(at.NOISE) * noise + ramp(at.HOLD) * chosen
        counts = graph.standings(chosen).clamp(0, net.COUNTS - 1)
        energies = params[at.ENERGIES : at.REPLIES].gather(0, net.COUNTS * graph.kinds[:, None] + counts.long())
        direction = (counts < 1).float() - params[at.PRESS] * (counts > 1)
        kept = (1 - 1 / params[at.PENALTY_TIME]).relu()
        growth = params[at.PENALTY + graph.kinds] * energies * direction
        limit = params[at.LIMIT]
        standing = 0 * energies
        if self.weights is not None:
            self.weights = (1 - 1 / params[at.LASTING_TIME]).relu() * self.weights + energies * (counts != 1)
            to_limit, to_growth, to_push = params[at.LASTING : at.LASTING_TIME, None] * self.weights
            leans = (graph.kinds == AT_LEAST_ONE).float() - (graph.kinds == AT_MOST_ONE).float()
            growth, limit, standing = growth * (1 + to_growth), limit * (1 + to_limit), leans[:, None] * to_push
        self._penalty = kept * self._penalty + growth
        push = self._penalty + standing
        gain = ramp(at.GAIN) * (1 + params[at.BOOST] * push.clamp(0, at.MOST_BOOSTING))
        modulation = Modulation(gain, ramp(at.RECOIL), ramp(at.FOCUS), limit)
        weights, beliefs = params[at.REPLIES :].unflatten(0, (len(KINDS), -1)), self.beliefs + bias - self._bias
        self.broken_factors.clear()
        # The cells' own groups come last.
        own = self._messages[-1][graph.layers[-1].members.argsort()] if self._factors else beliefs
        for factor in self._factors:
            beliefs, is_broken = factor.reply(beliefs, own, chosen, self._manner)
            self.broken_factors.append(is_broken)
        self.beliefs = sweep(weights, modulation, graph, beliefs, self._messages, push, self._reply)
        self._bias = bias
        return chosen, counts, energies


@torch.no_grad()
def search_in_torch(
    search: Search, problems: Sequence[Reduced], seed: int, device: torch.device, is_compiled: bool
) -> list[Attempt]:
    """Runs the chains on many problems. Those that share their hyperparameters run together."""
    found: dict[int, Attempt] = {}
    forms = [form_of(one.problem) if search.settings.specialists else None for one in problems]
    for form in dict.fromkeys(forms):
        places = [place for place, own in enumerate(forms) if own == form]
        some = _search_together(search.of_form(form), [problems[place] for place in places], seed, device, is_compiled)
        found |= dict(zip(places, some, strict=True))
    return [found[place] for place in range(len(problems))]


def _search_together(
    search: Search, problems: Sequence[Reduced], seed: int, device: torch.device, is_compiled: bool
) -> list[Attempt]:
    settings, graph, random = search.settings, pack_problems(problems, device), np.random.default_rng(seed)
    generator, shape = torch.Generator(device).manual_seed(seed), (len(graph.cell), settings.chains)
    fewest = torch.full((len(problems),), torch.inf, device=device)
    steps, best = torch.zeros_like(fewest, dtype=torch.long), torch.zeros(len(graph.cell), device=device)
    restarts, end = search.restarts(len(graph.members) // len(problems), settings.chains, random), 0
    lately = fewest[:, None].repeat(1, settings.chains)
    weights = lately.new_zeros(len(graph.kinds), settings.chains) if search.has_lasting_weights else None
    factors, own = factors_of(problems, device), [one.costs.own if one.costs else 0 * one.origin for one in problems]
    costs = lately.new_tensor(np.outer(np.concatenate(own), np.resize(COST_GAINS, settings.chains)))
    for step in range(settings.steps):
        if step == end:
            # The problems share hyperparameters, so all unsolved ones have a say in where exploring goes.
            length, drawn = restarts.send(lately[fewest > 0].log().mean(0).cpu().numpy()) if step else next(restarts)
            start, end, lately = step, step + length, torch.full_like(lately, torch.inf)
            params = torch.as_tensor(drawn.T.copy(), device=device)
            restart = Restart(graph, params, torch.rand(shape, generator=generator, device=device), is_compiled)
            restart.weights = weights
            restart.heed(factors, lately.new_tensor(draw_manner(settings.chains if factors else 0, random)), costs)
        noise = torch.randn(shape, generator=generator, device=device)
        chosen, counts, faults = restart.step((step - start + 0.5) / (end - start), noise)
        weights = restart.weights
        if settings.stop == "rules":
            allowed = torch.as_tensor(ALLOWED_COUNTS, device=device)[graph.kinds]
            faults = ((counts < allowed[:, :1]) | (counts > allowed[:, 1:])).float()
        faults = torch.zeros_like(lately).index_add(0, graph.board_of_group, faults)
        for factor, is_broken in zip(factors, restart.broken_factors, strict=True):
            faults[factor.board] += is_broken
        (totals, leader), lately = faults.min(1), lately.minimum(faults)
        best = torch.where((totals < fewest)[graph.board], chosen.gather(1, leader[graph.board, None])[:, 0], best)
        steps, fewest = steps + (fewest > 0), fewest.minimum(totals)
        if step % STEPS_BETWEEN_LOOKS == 0 and not fewest.any():
            break
    parts = best.cpu().split([len(one.origin) for one in problems])
    found = zip(problems, parts, steps.tolist(), strict=True)
    return [Attempt(one.expand(np.flatnonzero(part.numpy())), used) for one, part, used in found]
