"""Langevin dynamics on each cell's logits, and the control that descends the written rules with no model."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.errors import require
from enso.losses.constraints import group_sum_errors
from enso.models.base import ReasoningModel, force_clues
from enso.samplers.answers import Answers, Chains, smaller_budgets
from enso.samplers.base import NEEDS_SELECTOR, Sampler, best_digits, by_energy, by_vote, chosen_answers
from enso.system.settings import BelowOne, Count, Weight

Energy = Callable[[Tensor, float], Tensor]  # of beliefs, [B, C, V], at a temperature from 1 to 0; it gives [B, parts]
_SHARPENING_SHARES = (0.25, 0.5, 1.0)  # of the rate


class Step(NamedTuple):
    """Its rows are each board's chains in turn."""

    z: Tensor  # [B * R, C, V]
    logits: Tensor  # the same, with the clues forced
    gradient: Tensor


@dataclass(frozen=True)
class Descent(Sampler):
    """With `gradient=natural` it is taken at the beliefs, where it does not fade as a cell grows sure.

    Chains are then compared on the grids that they stand for, since a mixture of grids can have a low energy too.
    """

    steps: Count = 50
    chains: Count = 8
    select: Literal["energy", "vote", "learned"] = "energy"
    step_size: Weight = 0.4
    gradient: Literal["natural", "plain"] = "natural"
    momentum: BelowOne = 0.8
    sharpening: Weight = 0.15  # a push along the cell's own beliefs
    noise: Weight = 0.1
    noise_scale: Weight = 1.0
    start_scale: Weight = 0.3

    def check(self, model: Any) -> None:
        require(self.select != "learned", NEEDS_SELECTOR)

    def _energy(self, model: Any) -> Energy:
        raise NotImplementedError

    def _start(self, model: Any, puzzles: Tensor) -> Tensor:  # [B, C] -> [B, C, V]
        return torch.zeros(*puzzles.shape, model.rules.digits, device=puzzles.device)

    @torch.no_grad()
    def iterate(self, model: ReasoningModel, puzzles: Tensor, seed: int) -> Iterator[Step]:
        """The start, and then each step."""
        generator, energy = torch.Generator(puzzles.device).manual_seed(seed), self._energy(model)
        z, puzzles = (part.repeat_interleave(self.chains, 0) for part in (self._start(model, puzzles), puzzles))
        is_blank, velocity = (puzzles == 0)[..., None].float(), torch.zeros_like(z)
        clues = force_clues(velocity, puzzles)
        z = z + self.start_scale * torch.randn(z.shape, generator=generator, device=z.device)
        for step in range(self.steps + 1):
            temperature, logits = 1 - step / self.steps, clues.addcmul(z, is_blank)
            beliefs = logits.softmax(-1)
            with torch.enable_grad():
                total = energy(at := beliefs.detach().requires_grad_(), temperature).sum()
                (gradient,) = torch.autograd.grad(total, at)
            if self.gradient == "plain":
                gradient = beliefs * (gradient - (beliefs * gradient).sum(-1, keepdim=True))
            yield Step(z, logits, gradient)
            velocity = self.momentum * velocity - self.step_size * gradient + self.sharpening * beliefs
            z = z + velocity
            if noise := self.noise_scale * self.noise * temperature:
                z = z + noise * torch.randn(z.shape, generator=generator, device=z.device)

    def _faults(self, energy: Energy, logits: Tensor) -> Tensor:  # [B, C, V] -> [B, parts]
        is_plain = self.gradient == "plain"
        return energy(logits.softmax(-1) if is_plain else F.one_hot(logits.argmax(-1), logits.shape[-1]).float(), 0.0)

    @torch.no_grad()
    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Answers:
        energy, earlier, shape = self._energy(model), {}, (len(puzzles), self.chains)
        for step, (z, logits, _) in enumerate(self.iterate(model, puzzles, seed)):  # noqa: B007 (the last z is used)
            if step in (0, *smaller_budgets(self.steps)):
                energies, by_board = self._faults(energy, logits).sum(-1).view(shape), logits.unflatten(0, shape)
                earlier[step] = best_digits(by_board[torch.arange(len(puzzles)), energies.argmin(1)])
        del earlier[self.steps]
        ends, faults, variance = (part.cpu().numpy() for part in (by_board, energies, z.var(-1).mean(-1).view(shape)))
        chains = Chains(model.rules, ends, faults, np.full(shape, self.steps), variance, earlier=earlier)
        return chosen_answers(chains, {"energy": by_energy(chains, False), "vote": by_vote(chains, False)}, self.select)


@dataclass(frozen=True)
class NoModel(Descent):
    def _energy(self, model: Any) -> Energy:
        """Plain steps get the reference's annealing, which makes up for their fading."""
        growth = 2 * (self.gradient == "plain")
        return lambda beliefs, temperature: (1 + growth * (1 - temperature)) * group_sum_errors(beliefs, model.rules)


def as_the_reference(sampler: Any) -> list[Descent]:
    """The settings to tune among, for a sampler that takes plain steps."""
    shared = {name: getattr(sampler, name) for name in ("steps", "chains", "noise_scale")}
    shared["select"] = "vote" if sampler.select == "learned" else sampler.select
    plain: dict[str, Any] = {"gradient": "plain", "momentum": 0, "sharpening": 0, "noise": 0.005}
    return [NoModel(**shared, **plain, step_size=rate) for rate in (0.25, 0.5, 0.75, 1.0, 1.5, 2.0)]


def with_the_steps_of(sampler: Descent) -> list[Descent]:
    """The settings to tune among. The energies differ in scale, and the best sharpening with them."""
    shared = {name: value for name, value in asdict(sampler).items() if name in NoModel.__dataclass_fields__}
    rates = (0.1, 0.2, 0.4) if sampler.gradient == "natural" else (0.25, 0.75, 1.5)
    pairs = list(product(rates, _SHARPENING_SHARES))
    own = sampler.sharpening / (sampler.step_size or 1)
    if not min(_SHARPENING_SHARES) <= own <= max(_SHARPENING_SHARES):  # or only the model would have such steps
        pairs += [(2 * rate, own) for rate in rates]
    return [replace(NoModel(**shared), step_size=rate, sharpening=share * rate) for rate, share in pairs]
