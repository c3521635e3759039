"""One pass of a model that reads its answer out."""

from dataclasses import dataclass

import torch
from torch import Tensor

from enso.models.base import ReasoningModel, force_clues
from enso.solvers.decoding import answers_from
from enso.solvers.sampler import SAMPLERS, Sampler
from enso.solvers.settings import Answers


@SAMPLERS.register("direct")
@dataclass(frozen=True)
class Direct(Sampler):
    @torch.no_grad()
    def solve(self, model: ReasoningModel, puzzles: Tensor, seed: int) -> Answers:
        logits = model.read_out(puzzles)
        return answers_from(logits if model.reads_images else force_clues(logits, puzzles, model.rules))
