"""The factor model: a latent for each candidate, and an energy that sums over constraints. It may read images.

Its chains run a few steps in each update of training, pulled towards the solution.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.methods.factor.dynamics import (
    CandidateGraph,
    FactorEnergy,
    StepWeights,
    build_graph,
    energy,
    langevin_step,
    open_candidates,
    rms_normalise,
)
from enso.models.base import (
    MODELS,
    RULED_OUT,
    Batch,
    JointEmbeddingModel,
    Outputs,
    Perception,
    force_clues,
    frozen_copy,
)
from enso.models.layers import DigitReader, has_ink
from enso.system.settings import Count, Weight
from enso.tasks.sudoku.rules import Rules
from enso.training.rollout import ROLLOUTS, CarryingRollout
from enso.training.settings import EpisodeSettings

LOGIT_SCALE = 3.0
SUREST = 10.0  # log-odds beyond this count the same, so that any reading can be overruled
CONTEXT_FEATURES = 4  # in a blank cell, given, another digit is given, doubt
_MEAN_MARGIN = 2.5  # log-odds by which the wrong digit leads
_ORACLE_STEPS = 32


class Evidence(NamedTuple):
    """All that a chain knows of its boards."""

    clues: Tensor  # [B, C], digits that are certain, or 0
    features: Tensor  # [B, C, V, 4]
    is_open: Tensor  # [B, C, V]

    def select(self, rows: Tensor | slice) -> "Evidence":
        return Evidence(*(part[rows] for part in self))


class Scene(NamedTuple):
    """Evidence, packed and encoded for a run of steps."""

    clues: Tensor  # [B, C]
    graph: CandidateGraph
    context: Tensor  # [N, H]


def context_features(is_blank: Tensor, beliefs: Tensor, doubt: Tensor) -> Tensor:  # -> [B, C, V, 4]
    blank = is_blank[..., None].expand_as(beliefs).float()
    return torch.stack([blank, (1 - blank) * beliefs, (1 - blank) * (1 - beliefs), (1 - blank) * doubt], -1)


@MODELS.register("factor")
class FactorModel(JointEmbeddingModel):
    """It is told which candidates form a constraint, and learns what the constraint demands."""

    rollout, sampler, is_dense = "carried_chains", "factor_langevin", False

    def __init__(
        self,
        rules: Rules,
        latent: Count = 16,
        width: Count = 16,
        factor_width: Count = 32,
        noise: Weight = 0.05,
        kick: Weight = 0.2,
        prune: bool = True,
    ) -> None:
        super().__init__()
        self.rules, self.latent, self.noise, self.kick, self.prune = rules, latent, noise, kick, prune
        self.context_encoder = nn.Linear(CONTEXT_FEATURES, width, bias=False)
        nn.init.normal_(self.context_encoder.weight, std=0.5)
        self.target_encoder = frozen_copy(self.context_encoder)
        self.latent_encoder = nn.Linear(width, latent, bias=False)
        self.predictor = nn.Sequential(nn.Linear(latent, width), nn.GELU(), nn.Linear(width, width))
        self.decoder = nn.Linear(latent, 1, bias=False)
        self.energy = FactorEnergy(latent, width, factor_width, rules)
        self.training_step: Callable[..., Tensor] = langevin_step

    def compile_hot_path(self) -> None:
        self.training_step = torch.compile(langevin_step, dynamic=True)

    def observe(self, puzzles: Tensor) -> Evidence:  # [B, C]
        given = F.one_hot(puzzles, self.rules.digits + 1)[..., 1:].float()
        is_open = open_candidates(puzzles, self.rules) if self.prune else torch.ones_like(given, dtype=torch.bool)
        return Evidence(puzzles, context_features(puzzles == 0, given, torch.zeros_like(given)), is_open)

    def scene(self, evidence: Evidence) -> Scene:
        graph = build_graph(evidence.is_open, self.rules)
        features = evidence.features.flatten(0, 2).index_select(0, graph.candidates)
        return Scene(evidence.clues, graph, self.context_encoder(features))

    def perceive(self, batch: Batch, misread_rate: float) -> tuple[Evidence, Perception | None]:
        """The evidence for training, with what was read if anything was."""
        return self.observe(batch["puzzles"]), None

    @torch.no_grad()
    def targets(self) -> Tensor:  # [2, H]
        """The target of a false candidate, then of a true one: its EMA context in the solved grid."""
        truth = torch.tensor([[0.0, 1.0]], device=self.device)
        features = context_features(torch.tensor([False], device=self.device), truth, torch.zeros_like(truth))
        encoded = self.target_encoder(features[0])
        return F.layer_norm(encoded, encoded.shape[-1:])

    def blank_context(self) -> Tensor:  # [H]
        return self.context_encoder(torch.eye(CONTEXT_FEATURES, device=self.device)[0])

    def kick_direction(self) -> Tensor:  # [D]
        false, true = self.latent_encoder(self.targets())
        return rms_normalise(true - false)

    def board_of(self, scene: Scene) -> Tensor:  # [N]
        return scene.graph.candidates // (self.rules.cells * self.rules.digits)

    def energies(self, weights: StepWeights, z: Tensor, scene: Scene) -> Tensor:  # [B]
        return energy(weights, z, scene.context, scene.graph, len(scene.clues), self.board_of(scene))

    def decode(self, z: Tensor, scene: Scene) -> Tensor:  # [N, D] -> [B, C, V]
        logits = z.new_full((scene.clues.numel() * self.rules.digits,), RULED_OUT)
        logits = logits.index_copy(0, scene.graph.candidates, LOGIT_SCALE * self.decoder(z).squeeze(1))
        logits = logits.view(*scene.clues.shape, -1)
        return force_clues(logits, scene.clues)


def misread(logits: Tensor, rate: float) -> Tensor:  # [B, C, V] -> [B, C, V]
    """In a share `rate` of the cells, put the runner-up ahead."""
    best, digits = logits.topk(2)
    margin = torch.empty_like(best[..., :1]).exponential_(1 / _MEAN_MARGIN)
    flipped = logits.scatter(-1, digits[..., 1:], best[..., :1] + margin)
    return torch.where(torch.rand_like(margin) < rate, flipped, logits)


@MODELS.register("visual_factor")
class VisualFactorModel(FactorModel):
    reads_images = True

    def __init__(
        self,
        rules: Rules,
        channels: Count = 24,
        latent: Count = 16,
        width: Count = 16,
        factor_width: Count = 32,
        noise: Weight = 0.05,
        kick: Weight = 0.2,
    ) -> None:
        super().__init__(rules, latent, width, factor_width, noise, kick, prune=False)
        self.reader = DigitReader(channels, rules.digits)

    def weigh(self, logits: Tensor, is_clue: Tensor) -> Evidence:  # [B, C, V], [B, C]
        """No clue is certain, so every candidate stays open."""
        log_beliefs = logits.log_softmax(-1)
        features = context_features(~is_clue, log_beliefs.exp(), (-log_beliefs / SUREST).clamp(max=1))
        return Evidence(
            torch.zeros_like(is_clue, dtype=torch.long), features, torch.ones_like(logits, dtype=torch.bool)
        )

    def observe(self, puzzles: Tensor) -> Evidence:  # [B, C, 28, 28]
        return self.weigh(self.reader(puzzles), has_ink(puzzles))

    def perceive(self, batch: Batch, misread_rate: float) -> tuple[Evidence, Perception | None]:
        logits, is_clue = self.reader(batch["images"]), has_ink(batch["images"])
        perception = Perception(logits[is_clue], batch["solutions"][is_clue])
        return self.weigh(misread(logits.detach(), misread_rate), is_clue), perception


@ROLLOUTS.register("carried_chains")
class CarriedChains(CarryingRollout):
    model: FactorModel

    def __init__(self, model: FactorModel, settings: EpisodeSettings) -> None:
        super().__init__(model)
        self.settings = settings

    def _fresh_chains(self, batch: Batch, misread_rate: float) -> tuple[dict[str, Tensor], Perception | None]:
        puzzles, (evidence, perception) = batch["puzzles"], self.model.perceive(batch, misread_rate)
        length = torch.randint_like(puzzles[:, 0], self.settings.min_steps, self.settings.max_steps + 1)
        chains = {"puzzles": puzzles, "solutions": batch["solutions"], "age": 0 * length, "length": length}
        return chains | evidence._asdict(), perception

    def _fresh_latents(self, boards: int) -> Tensor:  # [B, C * V, D]
        candidates = self.model.rules.cells * self.model.rules.digits
        return rms_normalise(torch.randn(boards, candidates, self.model.latent, device=self.model.device))

    def _unroll(self, chains: dict[str, Tensor], pull: Tensor, steps: int, step: Callable[..., Tensor]) -> Outputs:
        """Moves `chains["latents"]` on in place. Every second step is supervised, the last among them."""
        model, latents = self.model, chains["latents"].flatten(0, 1)
        evidence = Evidence(*(chains[name] for name in Evidence._fields))
        scene, weights, kick = model.scene(evidence), model.energy.step_weights(), model.kick * model.kick_direction()
        candidates = scene.graph.candidates
        is_true = F.one_hot(chains["solutions"] - 1, model.rules.digits).flatten()[candidates]
        signal = (pull[model.board_of(scene)] * (is_true - 1 / model.rules.digits))[:, None]
        z, logits = latents[candidates], []
        for left in reversed(range(steps)):
            perturbation = (torch.randn_like(signal) + signal) * kick
            if model.noise:
                perturbation = perturbation + model.noise * torch.randn_like(z)
            z = step(weights, z, scene.context, scene.graph, perturbation)
            if left % 2 == 0:
                logits.append(model.decode(z, scene))
        latents[candidates] = z.detach()
        outputs = Outputs(logits[-1], chains["puzzles"], chains["solutions"], logits[:-1])
        outputs.z_context = model.context_encoder(evidence.features[0].flatten(0, 1))  # boards differ only in the mix
        outputs.z_pred, outputs.z_target = model.predictor(z), model.targets()[is_true]
        return outputs

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        settings = self.settings
        fresh, perception = self._fresh_chains(
            {name: part[rows] for name, part in batch.items()}, settings.misread_rate
        )
        chains, over = self.carry_on(fresh, rows, len(batch["puzzles"]))
        if "latents" not in chains:
            self._chains["latents"] = self._fresh_latents(len(batch["puzzles"]))
            chains["latents"] = self._chains["latents"][rows]
        if len(over):
            chains["latents"][over] = self._fresh_latents(len(over))

        pull = settings.pull(chains["age"], chains["length"])
        outputs = self._unroll(chains, pull, settings.unroll, self.model.training_step)
        outputs.perception = perception
        is_right = (outputs.logits.argmax(-1) + 1 == outputs.solutions).all(-1)
        stops = is_right & (torch.rand_like(pull) < settings.stop_when_right)
        chains["age"].copy_(torch.where(stops, chains["length"], chains["age"] + settings.unroll))
        return outputs

    def oracle(self, batch: Batch) -> Outputs:
        chains, _ = self._fresh_chains(batch, 0.0)
        chains["latents"] = self._fresh_latents(len(batch["puzzles"]))
        return self._unroll(chains, torch.ones_like(chains["age"]).float(), _ORACLE_STEPS, langevin_step)
