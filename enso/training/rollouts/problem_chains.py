"""The general model's training: carried chains on problems of any shape, pulled towards a known solution."""

from typing import Any

import torch
from torch import Tensor

from enso.models.base import Batch
from enso.models.dynamics import rms_normalise
from enso.models.general import GeneralModel, ProblemOutputs
from enso.models.problem_graph import pack_problems
from enso.problems.reduction import Reduced
from enso.training.rollouts.forward import ROLLOUTS, CarryingRollout
from enso.training.settings import EpisodeSettings


@ROLLOUTS.register("problem_chains")
class ProblemChains(CarryingRollout):
    model: GeneralModel

    def __init__(self, model: GeneralModel, settings: EpisodeSettings) -> None:
        super().__init__(model)
        self.settings = settings

    @classmethod
    def for_run(cls, model: Any, episode: EpisodeSettings, solver: Any) -> "ProblemChains":
        return cls(model, episode)

    def _chains_for(self, batch: Batch, rows: slice) -> dict[str, Tensor]:
        puzzles, solutions = batch["puzzles"][rows], batch["solutions"][rows]
        length = torch.randint_like(puzzles[:, 0], self.settings.min_steps, self.settings.max_steps + 1)
        fresh = {"puzzles": puzzles, "solutions": solutions, "age": torch.zeros_like(length), "length": length}
        chains, over = self.carry_on(fresh, rows, len(batch["puzzles"]))
        if "latents" not in chains:
            self._chains["latents"] = torch.zeros(*batch["solutions"].shape, self.model.latent, device=puzzles.device)
            chains["latents"] = self._chains["latents"][rows]
        chains["latents"][over] = rms_normalise(torch.randn_like(chains["latents"][over]))
        return chains

    def __call__(self, batch: Batch, rows: slice) -> ProblemOutputs:
        model, settings, chains = self.model, self.settings, self._chains_for(batch, rows)
        problems = [Reduced.from_row(row) for row in chains["puzzles"].cpu().numpy()]
        graph = pack_problems(problems, model.device)
        places = (torch.arange(chains["solutions"].shape[1], device=model.device) < chains["puzzles"][:, :1]).nonzero(
            as_tuple=True
        )
        z, is_true = chains["latents"][places].requires_grad_(), chains["solutions"][places].float()
        weights, kick = model.energy.step_weights(), model.kick * model.kick_direction()
        signal = (settings.pull(chains["age"], chains["length"])[graph.board] * is_true)[:, None]
        # Drawing is a large part of a step's cost, so the steps share one draw, each at its own offset.
        noise, logits = model.noise * torch.randn(len(z) + settings.unroll, model.latent, device=model.device), []
        for left in reversed(range(settings.unroll)):
            z = model.step(
                weights, z, graph, torch.addcmul(noise[left : left + len(z)], torch.randn_like(signal) + signal, kick)
            )
            if left % 2 == 0:
                logits.append(model.decode(z, graph))
        chains["latents"][places] = z.detach()

        chosen = model.choose(logits[-1].detach(), graph).cpu().split([len(one.origin) for one in problems])
        is_right = [
            not one.problem.broken_groups(flags.numpy()).any() for one, flags in zip(problems, chosen, strict=True)
        ]
        stops = torch.tensor(is_right, device=model.device) & (
            torch.rand(len(problems), device=model.device) < settings.stop_when_right
        )
        chains["age"].copy_(torch.where(stops, chains["length"], chains["age"] + settings.unroll))
        return ProblemOutputs(logits[-1], chains["puzzles"], is_true, earlier_logits=logits[:-1], graph=graph)
