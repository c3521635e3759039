"""Langevin dynamics on the reference JEPA's latent."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from enso.losses.constraints import group_sum_errors
from enso.models.jepa import ReferenceJepa
from enso.parts.bounds import Count, Weight
from enso.solvers.decoding import best_digits
from enso.solvers.settings import Chains, smaller_budgets

_SHORTEST_SHARE = 0.2


@dataclass(frozen=True)
class JepaSettings:
    steps: Count = 1024
    chains: Count = 1
    select: Literal["energy", "vote", "learned"] = "energy"
    step_size: Weight = 0.01
    noise: Weight = 0.005
    noise_scale: Weight = 1.0
    latent_energy: Literal["consistency", "norm"] = "consistency"
    consistency_weight: Weight = 0.0
    constraint_weight: Weight = 0.0
    start_scale: Weight = 1.0  # of the random start, in each direction
    longest_step: Weight = 0.0  # at the start, and shrinking as the chain cools; 0 is no limit


class JepaState(NamedTuple):
    z: Tensor  # [B, R, D]
    logits: Tensor  # [B, R, C, V]
    energies: Tensor  # [B, R]


def jepa_steps(
    model: ReferenceJepa, puzzles: Tensor, settings: JepaSettings, seed: int
) -> Iterator[tuple[JepaState, dict[str, Tensor], Tensor]]:
    """The chains at the start and after every step: each state, its unweighted energies, and its gradient."""
    generator = torch.Generator(model.device).manual_seed(seed)
    with torch.no_grad():
        z_context = model.encode_context(puzzles).repeat_interleave(settings.chains, 0)
    puzzles = puzzles.repeat_interleave(settings.chains, 0)
    z = settings.start_scale * torch.randn(len(puzzles), model.latent, generator=generator, device=model.device)

    def by_board(values: Tensor) -> Tensor:
        return values.detach().unflatten(0, (-1, settings.chains))

    for step in range(settings.steps + 1):
        temperature = 1 - step / settings.steps
        with torch.enable_grad():
            logits = model.decoder(z_context, z.requires_grad_(), puzzles)
            beliefs = logits.softmax(-1)
            with torch.set_grad_enabled(settings.consistency_weight > 0):  # its backward pass is the dearest part
                mismatch = model.predictor(z_context, z)
                if settings.latent_energy == "consistency":
                    mismatch = mismatch - model.encode_target(beliefs)
                latent_term = mismatch.square().sum(-1)
            terms: dict[str, Tensor] = {settings.latent_energy: latent_term}
            energies = settings.consistency_weight * latent_term
            if model.rules:
                terms["constraint"] = constraint = group_sum_errors(beliefs, model.rules).sum(-1)
                energies = energies + settings.constraint_weight * (3 - 2 * temperature) * constraint
            (gradient,) = torch.autograd.grad(energies, z, torch.ones_like(energies))
        terms = {name: by_board(term) for name, term in terms.items()}
        yield JepaState(*map(by_board, (z, logits, energies))), terms, by_board(gradient)
        noise = torch.randn(z.shape, generator=generator, device=model.device)
        move = settings.step_size * gradient
        if settings.longest_step:
            move = move.renorm(2, 0, settings.longest_step * max(temperature, _SHORTEST_SHARE))
        z = z.detach() - move + settings.noise_scale * settings.noise * temperature * noise


def run_jepa_chains(model: ReferenceJepa, puzzles: Tensor, settings: JepaSettings, seed: int) -> Chains:
    earlier = {}
    for step, (state, *_) in enumerate(jepa_steps(model, puzzles, settings, seed)):
        if step in (0, *smaller_budgets(settings.steps)[:-1]):
            best = state.logits[torch.arange(len(puzzles)), state.energies.argmin(1)]
            earlier[step] = best_digits(best)
    steps = torch.full(state.energies.shape, settings.steps).numpy()
    logits, energies, variance = (
        part.float().cpu().numpy() for part in (state.logits, state.energies, state.z.var(-1))
    )
    return Chains(logits, energies, steps, variance, earlier=earlier, rules=model.rules)
