"""The factor model's training: chains that run a few steps in each update, pulled towards the solution."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from enso.methods.factor.dynamics import langevin_step, rms_normalise
from enso.methods.factor.model import Evidence, FactorModel
from enso.models.base import Batch, Outputs, Perception
from enso.training.rollout import ROLLOUTS, CarryingRollout
from enso.training.settings import EpisodeSettings

_ORACLE_STEPS = 32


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
