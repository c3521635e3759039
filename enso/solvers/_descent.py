"""Langevin dynamics on each cell's logits, down any energy of their beliefs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.errors import require
from enso.models.base import force_clues
from enso.parts.bounds import BelowOne, Count, Weight
from enso.solvers.decoding import best_digits
from enso.solvers.sampler import Sampler
from enso.solvers.selection import NEEDS_SELECTOR, by_energy, by_vote, chosen_answers
from enso.solvers.settings import Answers, Chains, smaller_budgets

Energy = Callable[[Tensor, float], Tensor]  # of beliefs, [B, C, V], at a temperature from 1 to 0; it gives [B, parts]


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
    def _steps(self, model: Any, puzzles: Tensor, seed: int) -> Iterator[Step]:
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
        for step, (z, logits, _) in enumerate(self._steps(model, puzzles, seed)):  # noqa: B007 (the last z is used)
            if step in (0, *smaller_budgets(self.steps)):
                energies, by_board = self._faults(energy, logits).sum(-1).view(shape), logits.unflatten(0, shape)
                earlier[step] = best_digits(by_board[torch.arange(len(puzzles)), energies.argmin(1)])
        del earlier[self.steps]
        ends, faults, variance = (part.cpu().numpy() for part in (by_board, energies, z.var(-1).mean(-1).view(shape)))
        chains = Chains(ends, faults, np.full(shape, self.steps), variance, earlier=earlier, rules=model.rules)
        return chosen_answers(chains, {"energy": by_energy(chains, False), "vote": by_vote(chains, False)}, self.select)
