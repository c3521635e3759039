"""The reference JEPA, after github.com/MVPandey/Enso, and Langevin dynamics on its latent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.errors import require
from enso.losses.constraints import group_sum_errors
from enso.methods.jepa.descent import as_the_reference
from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, force_clues, frozen_copy
from enso.models.layers import CellTransformer, compile_layers
from enso.samplers.answers import Answers, Chains, Moment, smaller_budgets
from enso.samplers.base import (
    NEEDS_SELECTOR,
    SAMPLERS,
    Controls,
    Sampler,
    best_digits,
    by_energy,
    by_vote,
    chosen_answers,
)
from enso.system.settings import BelowOne, Count, Weight
from enso.tasks.sudoku.rules import Rules

_SHORTEST_SHARE = 0.2


class GridEncoder(nn.Module):
    def __init__(self, width: int, layers: int, heads: int, feed_forward: int, dropout: float, rules: Rules) -> None:
        super().__init__()
        self.embed = nn.Linear(rules.digits + 1, width)
        self.transformer = CellTransformer(width, layers, heads, feed_forward, dropout, rules)
        self.norm = nn.LayerNorm(width)

    def forward(self, cells: Tensor) -> Tensor:  # [B, C, V + 1] -> [B, H]
        return self.norm(self.transformer(self.embed(cells))).mean(1)


class Predictor(nn.Module):
    def __init__(self, width: int, latent: int, hidden: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width + latent, hidden), nn.Linear(hidden, hidden)
        self.norm, self.out = nn.LayerNorm(hidden), nn.Linear(hidden, width)

    def forward(self, z_context: Tensor, z: Tensor) -> Tensor:  # [B, H], [B, D] -> [B, H]
        hidden = F.gelu(self.first(torch.cat([z_context, z], -1)))
        return self.out(self.norm(hidden + F.gelu(self.second(hidden))))


class GridDecoder(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int, heads: int, dropout: float, rules: Rules) -> None:
        super().__init__()
        self.width, self.rules = width, rules
        self.to_cells = nn.Linear(inputs, rules.cells * width)
        self.transformer = CellTransformer(width, layers, heads, 4 * width, dropout, rules)
        self.out = nn.Linear(width, rules.digits)

    def forward(self, z_context: Tensor, z: Tensor, puzzles: Tensor) -> Tensor:  # -> [B, C, V]
        cells = self.to_cells(torch.cat([z_context, z], -1)).unflatten(-1, (-1, self.width))
        return force_clues(self.out(self.transformer(cells)).float(), puzzles, self.rules)


@MODELS.register("jepa")
class ReferenceJepa(JointEmbeddingModel):
    """With `target_dropout`, `copy_layers`, `fixed_target_inputs` and `oracle_noise`, it is as the original is."""

    sampler = "jepa_langevin"
    context_encoder: GridEncoder
    target_encoder: GridEncoder

    def __init__(
        self,
        rules: Rules,
        width: Count = 256,
        layers: Count = 6,
        heads: Count = 8,
        feed_forward: Count = 1024,
        latent: Count = 128,
        predictor_width: Count = 512,
        decoder_width: Count = 64,
        decoder_layers: Count = 2,
        decoder_heads: Count = 4,
        dropout: BelowOne = 0.1,
        normalise_latent: bool = True,
        latent_noise: Weight = 0.1,
        target_dropout: bool = False,
        copy_layers: bool = False,
        oracle_noise: bool = False,
        fixed_target_inputs: bool = False,
    ) -> None:
        super().__init__()
        self.rules, self.latent = rules, latent
        self.normalise_latent, self.latent_noise = normalise_latent, latent_noise
        self.context_encoder = GridEncoder(width, layers, heads, feed_forward, dropout, rules)
        self.target_encoder = frozen_copy(self.context_encoder)
        self.latent_encoder = nn.Linear(width, latent)
        self.predictor = Predictor(width, latent, predictor_width)
        self.decoder = GridDecoder(width + latent, decoder_width, decoder_layers, decoder_heads, dropout, rules)
        self.target_dropout, self.oracle_noise = target_dropout, oracle_noise
        self.target_encoder.train(target_dropout)
        for part in (self.context_encoder, self.target_encoder, self.decoder) if copy_layers else ():
            first, *others = part.transformer.layers
            for layer in others:
                layer.load_state_dict(first.state_dict())
        self.fixed_target_inputs = fixed_target_inputs
        if fixed_target_inputs:  # the original's target has no channel for a blank, so its EMA passes over this matrix
            self.target_encoder.embed.weight[:, 1:] = nn.Linear(rules.digits, width).weight.detach()

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        if not self.fixed_target_inputs:
            return super().ema_pairs()
        online, target = (
            nn.ParameterList(part for part in encoder.parameters() if part is not encoder.embed.weight)
            for encoder in (self.context_encoder, self.target_encoder)
        )
        return [(online, target)]

    def train(self, mode: bool = True) -> "ReferenceJepa":
        super().train(mode)
        self.target_encoder.train(mode and self.target_dropout)
        return self

    def compile_hot_path(self) -> None:
        compile_layers(self)

    def encode_context(self, puzzles: Tensor) -> Tensor:  # [B, C] -> [B, H]
        return self.context_encoder(F.one_hot(puzzles, self.rules.digits + 1).float())

    def encode_target(self, beliefs: Tensor) -> Tensor:  # [B, C, V] -> [B, H]
        return self.target_encoder(F.pad(beliefs, (1, 0)))

    def forward(self, batch: Batch) -> Outputs:
        """The latent comes from the solution, so these logits are an oracle's, not a solver's."""
        puzzles, solutions = batch["puzzles"], batch["solutions"]
        z_context = self.encode_context(puzzles)
        with torch.no_grad():
            z_target = self.encode_target(F.one_hot(solutions, self.rules.digits + 1)[..., 1:].float())
        z = self.latent_encoder(z_target)
        if self.normalise_latent:
            z = F.normalize(z, dim=-1)
        if self.training or self.oracle_noise:
            z = z + self.latent_noise * torch.randn_like(z)
        logits = self.decoder(z_context, z, puzzles)
        return Outputs(
            logits, puzzles, solutions, z_context=z_context, z_pred=self.predictor(z_context, z), z_target=z_target
        )

    def oracle(self, batch: Batch) -> Outputs:
        """Adds what the decoder gives from a standard normal latent, which shows how far it leans on the solution."""
        outputs = self(batch)
        z = torch.randn(len(outputs.puzzles), self.latent, device=self.device)
        return replace(outputs, random_latent_logits=self.decoder(outputs.z_context, z, outputs.puzzles))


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
    return Chains(model.rules, logits, energies, steps, variance, earlier=earlier)


@SAMPLERS.register("jepa_langevin")
@dataclass(frozen=True)
class JepaLangevin(JepaSettings, Sampler):
    def check(self, model: ReferenceJepa) -> None:
        require(hasattr(model, "encode_target"), "solver.name=jepa_langevin needs a model like the reference JEPA.")
        require(self.select != "learned", NEEDS_SELECTOR)
        require(
            model.rules or (self.consistency_weight and not self.constraint_weight),
            "This task has no rules, so solver.constraint_weight must be 0, and solver.consistency_weight above 0.",
        )

    def controls(self, model: ReferenceJepa) -> Controls:
        alone = replace(self, constraint_weight=0.0, consistency_weight=self.consistency_weight or 1.0)
        return Controls(as_the_reference(self), alone) if self.constraint_weight else Controls()

    def solve(self, model: ReferenceJepa, puzzles: Tensor, seed: int) -> Answers:
        chains = run_jepa_chains(model, puzzles, self, seed)
        return chosen_answers(chains, {"energy": by_energy(chains, False), "vote": by_vote(chains, False)}, self.select)

    def trace(
        self, model: ReferenceJepa, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        for step, (state, terms, gradient) in enumerate(jepa_steps(model, puzzle[None], replace(self, chains=1), seed)):
            z, logits, slope = (part[0, 0].float().cpu().numpy() for part in (state.z, state.logits, gradient))
            named = {name: float(term) for name, term in terms.items()}
            yield Moment(step, logits, float(state.energies), named, *((z, slope) if internals else ()))
