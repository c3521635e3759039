"""The cell JEPA's training: one pass and, if the model asks, the grids that its own chains reach."""

from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional as F

from enso.models._cell_jepa import CellJepa
from enso.models.base import Batch, Outputs
from enso.training.rollouts.forward import ROLLOUTS, Rollout
from enso.training.settings import EpisodeSettings


@ROLLOUTS.register("own_chains")
class OwnChains(Rollout):
    model: CellJepa

    def __init__(self, model: CellJepa, solver: Any) -> None:
        super().__init__(model)
        self.solver = solver

    @classmethod
    def for_run(cls, model: Any, episode: EpisodeSettings, solver: Any) -> "OwnChains":
        return cls(model, solver)

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        model, outputs = self.model, super().__call__(batch, rows)
        if model.own_chain_steps:
            short = replace(self.solver, steps=model.own_chain_steps, chains=1)
            *_, (_, logits, _) = short._steps(model, outputs.puzzles, int(torch.randint(2**31, ())))
            digits = logits.argmax(-1)
            outputs.extras["chain_grids"] = digits + 1
            outputs.extras["chain_energies"] = model.landscape().energies(F.one_hot(digits, model.rules.digits).float())
        return outputs
