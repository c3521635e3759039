"""Attention-Based Soft Answer Sets (AbdAlmageed, arXiv 2603.18436). The layer sizes are ours."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from enso.losses.constraints import log_unclaimed, normalised_entropy
from enso.models.base import MODELS, Batch, Outputs, Perception, ReasoningModel
from enso.models.layers import CellTransformer, DigitReader, compile_layers, has_ink
from enso.samplers.answers import Answers
from enso.samplers.base import SAMPLERS, Sampler, best_digits
from enso.system.settings import BelowOne, Count, Whole
from enso.tasks.sudoku.rules import Rules


@MODELS.register("as2")
class SoftAnswerSets(ReasoningModel):
    sampler, reads_images = "refinement", True

    def __init__(
        self,
        rules: Rules,
        channels: Count = 24,
        width: Count = 96,
        layers: Count = 6,
        heads: Count = 4,
        feed_forward: Count = 192,
        dropout: BelowOne = 0.0,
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


def refine(logits: Tensor, iterations: int, rules: Rules) -> Tensor:  # [B, C, V] -> [B, C, V]
    """Apply T_P, averaged over a cell's groups, and renormalise. Works on logarithms."""
    log_beliefs = logits.log_softmax(-1)
    for _ in range(iterations):
        log_beliefs = (log_beliefs + log_unclaimed(log_beliefs.exp(), rules).logsumexp(2)).log_softmax(-1)
    return log_beliefs


def decode_greedily(logits: Tensor, rules: Rules) -> Tensor:  # [B, C, V] -> [B, C], digits from 1
    """Fix the most confident cell, remove its digit from its peers, and repeat."""
    device, peers, boards = logits.device, torch.as_tensor(rules.peers), torch.arange(len(logits))
    logits = logits.log_softmax(-1).clamp(min=-1e3).cpu().double()  # not every device has float64
    grids = torch.zeros(logits.shape[:2], dtype=torch.long)
    for _ in range(rules.cells):
        confidence, digits = logits.log_softmax(-1).max(-1)
        cell = confidence.masked_fill(grids > 0, -torch.inf).argmax(-1)
        digit = digits[boards, cell]
        grids[boards, cell] = digit + 1
        logits[boards[:, None], peers[cell], digit[:, None]] = -1e4
    return grids.to(device)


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
