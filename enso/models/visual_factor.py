"""The factor model behind a CNN. Clues are soft evidence, so reasoning can overrule a misread digit."""

import torch
from torch import Tensor

from enso.models.base import MODELS, Batch, Perception
from enso.models.digit_reader import DigitReader, has_ink
from enso.models.factor import SUREST, Evidence, FactorModel, context_features
from enso.models.misreading import misread
from enso.parts.bounds import Count, Weight
from enso.tasks.sudoku.rules import CLASSIC, Rules


@MODELS.register("visual_factor")
class VisualFactorModel(FactorModel):
    reads_images = True

    def __init__(
        self,
        channels: Count = 24,
        latent: Count = 16,
        width: Count = 16,
        factor_width: Count = 32,
        noise: Weight = 0.05,
        kick: Weight = 0.2,
        rules: Rules = CLASSIC,
    ) -> None:
        super().__init__(latent, width, factor_width, noise, kick, prune=False, rules=rules)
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
