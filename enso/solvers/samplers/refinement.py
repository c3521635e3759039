"""AS2's three outputs: raw, refined, and decoded greedily."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from enso.losses.constraints import normalised_entropy
from enso.models.as2 import SoftAnswerSets
from enso.models.digit_reader import has_ink
from enso.parts.bounds import Whole
from enso.solvers.decoding import best_digits, decode_greedily, refine
from enso.solvers.sampler import SAMPLERS, Sampler
from enso.solvers.settings import Answers


@SAMPLERS.register("refinement")
@dataclass(frozen=True)
class Refinement(Sampler):
    tp_iterations: Whole = 10
    decode: Literal["raw", "refined", "greedy"] = "greedy"

    @torch.no_grad()
    def solve(self, model: SoftAnswerSets, puzzles: Tensor, seed: int) -> Answers:
        read_logits = model.reader(puzzles)
        logits = model.reason(read_logits, has_ink(puzzles))
        refined = refine(logits, self.tp_iterations, model.rules)
        greedy = decode_greedily(refined, model.rules).byte().cpu().numpy()
        stages = {"raw": best_digits(logits), "refined": best_digits(refined), "greedy": greedy}
        entropy = normalised_entropy(logits).cpu().numpy()
        return Answers(
            stages[self.decode], entropy, {}, stages, readings=best_digits(read_logits), reasoned=stages["raw"]
        )
