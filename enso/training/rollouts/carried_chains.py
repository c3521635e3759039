"""The factor model's training: chains that run a few steps in each update, pulled towards the solution."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from enso.models.base import Batch, Outputs, Perception
from enso.models.digit_reader import has_ink
from enso.models.dynamics import langevin_step, rms_normalise
from enso.models.factor import Evidence, FactorModel
from enso.models.visual_factor import VisualFactorModel
from enso.training.rollouts.forward import Rollout
from enso.training.rollouts.misreading import misread
from enso.training.settings import EpisodeSettings

_ORACLE_STEPS = 32


class CarriedChains(Rollout):
    """Each update offers every chain a new puzzle, which it takes if its episode is over.

    So the loader's position follows from the step alone.
    """

    model: FactorModel

    def __init__(self, model: FactorModel, settings: EpisodeSettings) -> None:
        super().__init__(model)
        self.settings = settings
        self._chains: dict[str, Tensor] = {}

    def state(self) -> dict[str, Tensor]:
        return self._chains

    def restore(self, state: dict[str, Tensor]) -> None:
        self._chains = state

    def _fresh_chains(self, batch: Batch, misread_rate: float) -> tuple[dict[str, Tensor], Perception | None]:
        puzzles, perception = batch["puzzles"], None
        if isinstance(self.model, VisualFactorModel):
            logits, is_clue = self.model.reader(batch["images"]), has_ink(batch["images"])
            perception = Perception(logits[is_clue], batch["solutions"][is_clue])
            evidence = self.model.weigh(misread(logits.detach(), misread_rate), is_clue)
        else:
            evidence = self.model.observe(puzzles)
        length = torch.randint_like(puzzles[:, 0], self.settings.min_steps, self.settings.max_steps + 1)
        chains = {
            "puzzles": puzzles,
            "solutions": batch["solutions"],
            "age": torch.zeros_like(length),
            "length": length,
        }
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
        return Outputs(
            logits=logits[-1],
            puzzles=chains["puzzles"],
            solutions=chains["solutions"],
            earlier_logits=logits[:-1],
            z_context=model.context_encoder(evidence.features[0].flatten(0, 1)),  # boards differ only in the mix
            z_pred=model.predictor(z),
            z_target=model.targets()[is_true],
        )

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        settings = self.settings
        fresh, perception = self._fresh_chains(
            {name: part[rows] for name, part in batch.items()}, settings.misread_rate
        )
        if not self._chains:
            boards = len(batch["puzzles"])
            self._chains = {name: part.new_zeros(boards, *part.shape[1:]) for name, part in fresh.items()}
            self._chains["latents"] = self._fresh_latents(boards)
        self._chains = {name: part.to(self.model.device) for name, part in self._chains.items()}
        chains = {name: part[rows] for name, part in self._chains.items()}
        over = (chains["age"] >= chains["length"]).nonzero().squeeze(1)
        if len(over):
            chains["latents"][over] = self._fresh_latents(len(over))
            for name, part in fresh.items():
                chains[name][over] = part[over]

        pull = settings.pull_start + (settings.pull_end - settings.pull_start) * chains["age"] / chains["length"]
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
