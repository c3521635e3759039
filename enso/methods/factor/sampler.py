"""The factor model's sampler, which runs its chains in plain torch or through the kernel."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.errors import require
from enso.losses.constraints import group_sum_errors
from enso.methods.factor.dynamics import StepWeights, langevin_step, lifted_gradient, rms_normalise
from enso.methods.factor.engine import Board, FusedSolver, trace_fused
from enso.methods.factor.model import LOGIT_SCALE, Evidence, FactorModel, Scene
from enso.methods.factor.weights import FactorSettings, FusedWeights
from enso.methods.jepa.descent import as_the_reference
from enso.models.compiler import compiles_on_gpu
from enso.samplers.answers import Answers, Chains, Moment, thinning_steps
from enso.samplers.base import (
    NEEDS_SELECTOR,
    SAMPLERS,
    Choices,
    Controls,
    Sampler,
    best_digits,
    by_energy,
    by_vote,
    chosen_answers,
)
from enso.samplers.race import share_out


@torch.no_grad()
def fuse(model: FactorModel) -> FusedWeights:
    step = model.energy.step_weights()
    tensors = {name: getattr(step, name) for name in ("lift", "own", "factor_in", "descend")}
    tensors |= {"factor_bias": step.factor_bias[:, 0], "factor_out": step.factor_out[:, 0]}
    tensors |= {"noise": torch.full((model.latent,), model.noise), "kick": model.kick * model.kick_direction()}
    tensors["blank_context"] = model.blank_context()
    tensors["readout"] = LOGIT_SCALE * model.decoder(torch.eye(model.latent, device=model.device))[:, 0]
    return FusedWeights(**{name: tensor.detach().float().cpu().numpy().copy() for name, tensor in tensors.items()})


def obeys_rules(grids: Tensor, model: FactorModel) -> Tensor:  # [B, C], digits from 0 -> [B]
    groups = torch.as_tensor(model.rules.groups, device=grids.device)
    return ((1 << grids)[:, groups].sum(-1) == 2**model.rules.digits - 1).all(-1)


def _guidance(model: FactorModel, weights: StepWeights, z: Tensor, scene: Scene, settings: FactorSettings) -> Tensor:
    """The step that the reference solver's two energies add."""
    with torch.enable_grad():
        z = z.detach().requires_grad_()
        beliefs = model.decode(z, scene).softmax(-1)
        belief = beliefs.flatten()[scene.graph.candidates, None]
        false, true = model.targets()
        inconsistency = (model.predictor(z) - torch.lerp(false, true, belief)).square().mean(-1).sum()
        constraint = group_sum_errors(beliefs, model.rules).sum()
        extra = settings.consistency_weight * inconsistency + settings.constraint_weight * constraint
        return -torch.autograd.grad(extra, z)[0] @ weights.step_matrix


@cache
def _compiled_step() -> Callable[..., Tensor]:
    return torch.compile(langevin_step, dynamic=True)


def _run_torch(
    model: FactorModel, evidence: Evidence, settings: FactorSettings, seed: int, first_wins: bool, watch: Any = None
) -> tuple[Tensor, Tensor]:
    """The final latents, [B * R, C * V, D], and the steps used, [B * R]. `watch` sees every state."""
    device, chains = model.device, settings.chains
    generator = torch.Generator(device).manual_seed(seed)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device=device)

    weights, kick = model.energy.step_weights(), model.kick * model.kick_direction()
    running = torch.arange(len(evidence.clues) * chains, device=device)
    final = torch.zeros(len(running), evidence.is_open[0].numel(), model.latent, device=device)
    steps = torch.zeros_like(running)
    scene = model.scene(evidence.select(running // chains))
    z = rms_normalise(normal(len(scene.context), model.latent))
    rates, strengths = torch.as_tensor(settings.feedback_terms, device=device)
    memory, move = z.new_zeros(len(z), len(rates)), _compiled_step() if compiles_on_gpu(device) else langevin_step
    if watch:
        watch(0, z, scene)
    for step in range(1, settings.steps + 1):
        perturbation = settings.noise_scale * (model.noise * normal(*z.shape) + kick * normal(len(z), 1))
        perturbation += (memory @ strengths)[:, None] * kick
        if settings.consistency_weight or settings.constraint_weight:
            perturbation += _guidance(model, weights, z, scene, settings)
        z = move(weights, z, scene.context, scene.graph, perturbation)
        if watch:
            watch(step, z, scene)
        if step % settings.check_every and step < settings.steps:
            continue
        grids = model.decode(z, scene).argmax(-1)
        is_chosen = F.one_hot(grids, model.rules.digits).flatten()[scene.graph.candidates, None]
        memory += rates * (is_chosen - memory)
        done = obeys_rules(grids, model) | (step == settings.steps)
        if first_wins:
            done = torch.isin(running // chains, running[done] // chains)
        if done.any():
            board = model.board_of(scene)
            leaving = done[board]
            final[running[board[leaving]], scene.graph.candidates[leaving] % final.shape[1]] = z[leaving]
            steps[running[done]] = step
            running, z, memory = running[~done], z[~leaving], memory[~leaving]
            if not len(running):
                break
            scene = model.scene(evidence.select(running // chains))
    return final, steps


@torch.no_grad()
def trace_in_torch(
    model: FactorModel, evidence: Evidence, settings: FactorSettings, seed: int, steps: Iterable[int], internals: bool
) -> Iterator[Moment]:
    """For settings that the kernel cannot run. The chain runs to its end first."""
    wanted, weights, moments = {0, *steps}, model.energy.step_weights(), []

    def watch(step: int, z: Tensor, scene: Scene) -> None:
        logits = model.decode(z, scene)
        if step in wanted or obeys_rules(logits.argmax(-1), model):
            gradient = lifted_gradient(weights, z, scene.context, scene.graph) @ weights.lift.T
            latents, slope = (part.cpu().numpy() if internals else None for part in (z, gradient))
            energy, rows = float(model.energies(weights, z, scene)), scene.graph.candidates.cpu().numpy()
            moments.append(Moment(step, logits[0].cpu().numpy(), energy, {}, latents, slope, candidates=rows))

    _run_torch(model, evidence, replace(settings, chains=1), seed, True, watch)
    return iter(moments)


def _run_fused(
    model: FactorModel, evidence: Evidence, settings: FactorSettings, seed: int, first_wins: bool
) -> tuple[Tensor, Tensor]:
    solver = FusedSolver(fuse(model), settings, torch.get_num_threads())
    clues, is_open = evidence.clues.cpu().numpy().astype(np.uint8), evidence.is_open.cpu().numpy()
    context = model.context_encoder(evidence.features).cpu().numpy()
    final = np.zeros((len(clues), settings.chains, is_open[0].size, model.latent), np.float32)

    def run(row: int, cancelled: threading.Event) -> list[int]:
        board = Board.build(solver.weights, clues[row], is_open[row], context[row][is_open[row]], model.rules)
        chains = solver.chains(board, settings.chains, [seed, row])
        for rivals in [chains] if first_wins else [[chain] for chain in chains]:
            solver.race(rivals, settings.steps, cancelled)
        final[row][:, board.candidates] = [chain.latents for chain in chains]
        return [chain.steps for chain in chains]

    steps = torch.tensor(list(share_out(run, range(len(clues)), solver.threads)))
    return torch.from_numpy(final).flatten(0, 1).to(model.device), steps.flatten()


def check_backend(model: FactorModel, settings: FactorSettings) -> bool:
    """Whether the fused kernel can run these settings."""
    # The kernel checks only for clashes among open candidates, so a clue must have closed its rivals.
    fusable = model.prune or model.reads_images
    fusable &= not (settings.consistency_weight or settings.constraint_weight)
    require(
        fusable or settings.backend != "fused",
        "solver.backend=fused needs model.prune=true, solver.consistency_weight=0 and solver.constraint_weight=0.",
    )
    return fusable


@torch.no_grad()
def run_factor_chains(
    model: FactorModel, evidence: Evidence, settings: FactorSettings, seed: int, first_wins: bool
) -> Chains:
    """A chain stops once its grid obeys the rules. With `first_wins`, so do the board's other chains."""
    fusable = check_backend(model, settings)
    use_fused = settings.backend == "fused" or (settings.backend == "auto" and fusable and model.device.type == "cpu")
    final, steps = (_run_fused if use_fused else _run_torch)(model, evidence, settings, seed, first_wins)

    scene = model.scene(evidence.select(torch.arange(len(final), device=model.device) // settings.chains))
    z = final.flatten(0, 1)[scene.graph.candidates]
    logits = model.decode(z, scene)
    chosen = F.one_hot(logits.argmax(-1), model.rules.digits)[..., None]
    count = evidence.is_open.sum((1, 2)).clamp(min=1).repeat_interleave(settings.chains)[:, None]
    variance = (final.square().sum(1) / count - (final.sum(1) / count).square()).mean(-1)
    energy = model.energies(model.energy.step_weights(), z, scene)
    parts = logits, energy, steps, variance, (final.view(*logits.shape, -1) * chosen).sum(2)
    logits_, energies, steps_, variances, cell_latents = (
        part.unflatten(0, (-1, settings.chains)).cpu().numpy() for part in parts
    )
    return Chains(model.rules, logits_, energies, steps_, variances, cell_latents)


@SAMPLERS.register("factor_langevin")
@dataclass(frozen=True)
class FactorLangevin(FactorSettings, Sampler):
    def _stepped(self, model: Any) -> FactorModel:
        return model

    def _choices(self, model: Any, chains: Chains, evidence: Evidence) -> tuple[dict[str, Choices], str]:
        """Each way of choosing a chain, and the one that answers."""
        return {"energy": by_energy(chains), "vote": by_vote(chains)}, self.select

    def check(self, model: Any) -> None:
        require(hasattr(model, "observe"), "solver.name=factor_langevin needs a factor model.")
        require(self.select != "learned", NEEDS_SELECTOR)
        check_backend(model, self)

    def controls(self, model: FactorModel) -> Controls:
        """With no model, nothing could read an image."""
        if not self.constraint_weight:
            return Controls()
        return Controls(() if model.reads_images else as_the_reference(self), replace(self, constraint_weight=0.0))

    @torch.no_grad()
    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Answers:
        evidence = self._stepped(model).observe(puzzles)
        # With certain clues, any valid grid is the answer. Misread ones can lead to several.
        chains = run_factor_chains(self._stepped(model), evidence, self, seed, first_wins=not model.reads_images)
        answers = chosen_answers(chains, *self._choices(model, chains, evidence))
        if model.reads_images:
            answers.readings = best_digits(evidence.features[..., 1])
        return answers

    def trace(
        self, model: FactorModel, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        base, steps = self._stepped(model), thinning_steps(self.steps, detail)
        with torch.no_grad():
            evidence = base.observe(puzzle[None])
            context = base.context_encoder(evidence.features[evidence.is_open]).float().cpu().numpy()
        if not check_backend(base, self):
            return trace_in_torch(base, evidence, self, seed, steps, internals)
        solver = FusedSolver(fuse(base), self)
        clues, is_open = evidence.clues[0].cpu().numpy().astype(np.uint8), evidence.is_open[0].cpu().numpy()
        return trace_fused(
            solver, Board.build(solver.weights, clues, is_open, context, base.rules), seed, steps, internals
        )

    def fused(self, model: Any) -> tuple[str, dict[str, Any]] | None:
        return ("factor", asdict(fuse(model))) if not model.reads_images and check_backend(model, self) else None
