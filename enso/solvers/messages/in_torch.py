"""The general model's search in plain torch, batched over problems and chains: the kernel's reference, and for GPUs."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from enso.models import message_weights as net
from enso.models.general import Modulation, no_messages, reply, sweep
from enso.models.problem_graph import ProblemGraph, pack_problems
from enso.problems._forms import form_of
from enso.problems.problem import ALLOWED_COUNTS, AT_LEAST_ONE, AT_MOST_ONE, KINDS
from enso.problems.reduction import Reduced
from enso.solvers.messages import numbers as at
from enso.solvers.messages.search import Found, Search

_STEPS_BETWEEN_LOOKS = 16  # a look at the results makes a GPU wait


@cache
def _compiled_reply() -> Any:
    return torch.compile(reply, dynamic=True)


class Spell:
    """Chains from a fresh start. `numbers` is [P, R], and `start` [N, R]."""

    def __init__(self, graph: ProblemGraph, numbers: Tensor, start: Tensor, is_compiled: bool = False) -> None:
        self.graph, self.numbers, self.beliefs, self._bias = graph, numbers, start, start
        self._messages, self._strain = no_messages(graph, start), start.new_zeros(len(graph.kinds), start.shape[1])
        self.weights: Tensor | None = None  # [F, R], the groups' lasting ones, if the regime has them
        self._reply = _compiled_reply() if is_compiled else reply

    def step(self, progress: float, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the choices that it began with, [N, R], and each group's count and energy under them, [F, R]."""
        graph, numbers = self.graph, self.numbers

        def ramp(row: int) -> Tensor:
            return numbers[row].lerp(numbers[row + 1], progress)

        chosen = graph.choose(self.beliefs)
        bias, counts = (
            ramp(at.NOISE) * noise + ramp(at.HOLD) * chosen,
            graph._standings(chosen).clamp(0, net.COUNTS - 1),
        )
        energies = numbers[at.ENERGIES : at.REPLIES].gather(0, net.COUNTS * graph.kinds[:, None] + counts.long())
        direction = (counts < 1).float() - numbers[at.PRESS] * (counts > 1)
        kept = (1 - 1 / numbers[at.STRAIN_TIME]).relu()
        growth, limit, standing = (
            numbers[at.STRAIN + graph.kinds] * energies * direction,
            numbers[at.LIMIT],
            0 * energies,
        )
        if self.weights is not None:
            self.weights = (1 - 1 / numbers[at._LASTING_TIME]).relu() * self.weights + energies * (counts != 1)
            to_limit, to_growth, to_push = numbers[at._LASTING : at._LASTING_TIME, None] * self.weights
            leans = (graph.kinds == AT_LEAST_ONE).float() - (graph.kinds == AT_MOST_ONE).float()
            growth, limit, standing = growth * (1 + to_growth), limit * (1 + to_limit), leans[:, None] * to_push
        self._strain = kept * self._strain + growth
        push = self._strain + standing
        gain = ramp(at.GAIN) * (1 + numbers[at._BOOST] * push.clamp(0, at._MOST_BOOSTING))
        modulation = Modulation(gain, ramp(at.RECOIL), ramp(at.FOCUS), limit)
        weights, beliefs = numbers[at.REPLIES :].unflatten(0, (len(KINDS), -1)), self.beliefs + bias - self._bias
        self.beliefs = sweep(weights, modulation, graph, beliefs, self._messages, push, self._reply)
        self._bias = bias
        return chosen, counts, energies


@torch.no_grad()
def search_in_torch(
    search: Search, problems: Sequence[Reduced], seed: int, device: torch.device, is_compiled: bool
) -> list[Found]:
    """Problems that share their numbers run together."""
    found: dict[int, Found] = {}
    forms = [form_of(one.problem) if search.settings.specialists else None for one in problems]
    for form in dict.fromkeys(forms):
        places = [place for place, own in enumerate(forms) if own == form]
        some = _search_together(search._of_form(form), [problems[place] for place in places], seed, device, is_compiled)
        found |= dict(zip(places, some, strict=True))
    return [found[place] for place in range(len(problems))]


def _search_together(
    search: Search, problems: Sequence[Reduced], seed: int, device: torch.device, is_compiled: bool
) -> list[Found]:
    settings, graph, random = search.settings, pack_problems(problems, device), np.random.default_rng(seed)
    generator, shape = torch.Generator(device).manual_seed(seed), (len(graph.cell), settings.chains)
    fewest = torch.full((len(problems),), torch.inf, device=device)
    steps, best = torch.zeros_like(fewest, dtype=torch.long), torch.zeros(len(graph.cell), device=device)
    spells, end = search.spells(len(graph.members) // len(problems), settings.chains, random), 0
    lately = fewest[:, None].repeat(1, settings.chains)
    weights = lately.new_zeros(len(graph.kinds), settings.chains) if search._has_lasting_weights else None
    for step in range(settings.steps):
        if step == end:
            # The problems share their numbers, so all that are unsolved have a say in where exploring goes.
            length, drawn = spells.send(lately[fewest > 0].log().mean(0).cpu().numpy()) if step else next(spells)
            start, end, lately = step, step + length, torch.full_like(lately, torch.inf)
            numbers = torch.as_tensor(drawn.T.copy(), device=device)
            spell = Spell(graph, numbers, torch.rand(shape, generator=generator, device=device), is_compiled)
            spell.weights = weights
        noise = torch.randn(shape, generator=generator, device=device)
        chosen, counts, faults = spell.step((step - start + 0.5) / (end - start), noise)
        weights = spell.weights
        if settings.stop == "rules":
            allowed = torch.as_tensor(ALLOWED_COUNTS, device=device)[graph.kinds]
            faults = ((counts < allowed[:, :1]) | (counts > allowed[:, 1:])).float()
        faults = torch.zeros_like(lately).index_add(0, graph.board_of_group, faults)
        (totals, leader), lately = faults.min(1), lately.minimum(faults)
        best = torch.where((totals < fewest)[graph.board], chosen.gather(1, leader[graph.board, None])[:, 0], best)
        steps, fewest = steps + (fewest > 0), fewest.minimum(totals)
        if step % _STEPS_BETWEEN_LOOKS == 0 and not fewest.any():
            break
    parts = best.cpu().split([len(one.origin) for one in problems])
    found = zip(problems, parts, steps.tolist(), strict=True)
    return [Found(one.expand(np.flatnonzero(part.numpy())), used) for one, part, used in found]
