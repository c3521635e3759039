"""Langevin dynamics on the reference JEPA's latent."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from enso.losses.constraints import group_sum_errors
from enso.models.jepa import ReferenceJepa
from enso.solvers.settings import Chains, SolverSettings, smaller_budgets


class JepaState(NamedTuple):
    z: Tensor  # [B, R, D]
    logits: Tensor  # [B, R, C, V]
    energies: Tensor  # [B, R]


def jepa_states(model: ReferenceJepa, puzzles: Tensor, settings: SolverSettings, seed: int) -> Iterator[JepaState]:
    """The chains at the start and after every step, each with the energy of that very state."""
    generator = torch.Generator(model.device).manual_seed(seed)
    with torch.no_grad():
        z_context = model.encode_context(puzzles).repeat_interleave(settings.chains, 0)
    puzzles = puzzles.repeat_interleave(settings.chains, 0)
    z = torch.randn(len(puzzles), model.latent, generator=generator, device=model.device)
    for step in range(settings.steps + 1):
        temperature = 1 - step / settings.steps
        with torch.enable_grad():
            z = z.detach().requires_grad_()
            logits = model.decoder(z_context, z, puzzles)
            beliefs, z_pred = logits.softmax(-1), model.predictor(z_context, z)
            mismatch = z_pred - model.encode_target(beliefs) if settings.latent_energy == "consistency" else z_pred
            energies = settings.consistency_weight * mismatch.square().sum(-1)
            energies = energies + settings.constraint_weight * (3 - 2 * temperature) * group_sum_errors(
                beliefs, model.rules
            ).sum(-1)
        yield JepaState(*(part.detach().unflatten(0, (-1, settings.chains)) for part in (z, logits, energies)))
        if step < settings.steps:
            (gradient,) = torch.autograd.grad(energies, z, torch.ones_like(energies))
            noise = torch.randn(z.shape, generator=generator, device=model.device)
            z = z.detach() - settings.step_size * gradient + settings.noise_scale * settings.noise * temperature * noise


def run_jepa_chains(model: ReferenceJepa, puzzles: Tensor, settings: SolverSettings, seed: int) -> Chains:
    earlier = {}
    for step, state in enumerate(jepa_states(model, puzzles, settings, seed)):
        if step in smaller_budgets(settings.steps)[:-1]:
            best = state.logits[torch.arange(len(puzzles)), state.energies.argmin(1)]
            earlier[step] = (best.argmax(-1) + 1).byte().cpu().numpy()
    steps = torch.full(state.energies.shape, settings.steps).numpy()
    logits, energies, variance = (
        part.float().cpu().numpy() for part in (state.logits, state.energies, state.z.var(-1))
    )
    return Chains(logits, energies, steps, variance, earlier=earlier)
