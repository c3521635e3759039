"""Attention-Based Soft Answer Sets (AbdAlmageed, arXiv 2603.18436). The layer sizes are ours."""

import torch
from torch import Tensor, nn

from enso.models.base import MODELS, Batch, Outputs, Perception, ReasoningModel
from enso.models.digit_reader import DigitReader, has_ink
from enso.models.transformer import CellTransformer, compile_layers
from enso.parts.bounds import BelowOne, Count
from enso.tasks.sudoku.rules import CLASSIC, Rules


@MODELS.register("as2")
class SoftAnswerSets(ReasoningModel):
    sampler, reads_images = "refinement", True

    def __init__(
        self,
        channels: Count = 24,
        width: Count = 96,
        layers: Count = 6,
        heads: Count = 4,
        feed_forward: Count = 192,
        dropout: BelowOne = 0.0,
        rules: Rules = CLASSIC,
    ) -> None:
        super().__init__()
        self.rules = rules
        self.reader = DigitReader(channels, rules.digits)
        self.embed = nn.Linear(rules.digits + 1, width)
        nn.init.normal_(self.embed.weight)  # as loud as a group's embedding
        self.transformer = CellTransformer(width, layers, heads, feed_forward, dropout, rules)
        self.out = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, rules.digits))

    def compile_hot_path(self) -> None:
        compile_layers(self)

    def reason(self, read_logits: Tensor, is_clue: Tensor) -> Tensor:  # [B, C, V], [B, C] -> [B, C, V]
        clue = is_clue[..., None].float()
        cells = self.embed(torch.cat([1 - clue, clue * read_logits.softmax(-1)], -1))
        return self.out(self.transformer(cells)).float()

    def forward(self, batch: Batch) -> Outputs:
        read_logits, is_clue = self.reader(batch["images"]), has_ink(batch["images"])
        perception = Perception(read_logits[is_clue], batch["solutions"][is_clue])
        return Outputs(self.reason(read_logits, is_clue), batch["puzzles"], batch["solutions"], perception=perception)
