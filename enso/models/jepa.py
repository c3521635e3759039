"""The reference JEPA, after github.com/MVPandey/Enso."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, force_clues, frozen_copy
from enso.models.transformer import CellTransformer, compile_layers
from enso.parts.bounds import BelowOne, Count, Weight
from enso.tasks.sudoku.rules import CLASSIC, Rules


class GridEncoder(nn.Module):
    def __init__(self, width: int, layers: int, heads: int, feed_forward: int, dropout: float, rules: Rules) -> None:
        super().__init__()
        self.embed = nn.Linear(rules.digits + 1, width)
        self.transformer = CellTransformer(width, layers, heads, feed_forward, dropout, rules)
        self.norm = nn.LayerNorm(width)

    def forward(self, cells: Tensor) -> Tensor:  # [B, C, V + 1] -> [B, H]
        return self.norm(self.transformer(self.embed(cells))).mean(1)


class Predictor(nn.Module):
    def __init__(self, width: int, latent: int, hidden: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width + latent, hidden), nn.Linear(hidden, hidden)
        self.norm, self.out = nn.LayerNorm(hidden), nn.Linear(hidden, width)

    def forward(self, z_context: Tensor, z: Tensor) -> Tensor:  # [B, H], [B, D] -> [B, H]
        hidden = F.gelu(self.first(torch.cat([z_context, z], -1)))
        return self.out(self.norm(hidden + F.gelu(self.second(hidden))))


class GridDecoder(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int, heads: int, dropout: float, rules: Rules) -> None:
        super().__init__()
        self.width, self.rules = width, rules
        self.to_cells = nn.Linear(inputs, rules.cells * width)
        self.transformer = CellTransformer(width, layers, heads, 4 * width, dropout, rules)
        self.out = nn.Linear(width, rules.digits)

    def forward(self, z_context: Tensor, z: Tensor, puzzles: Tensor) -> Tensor:  # -> [B, C, V]
        cells = self.to_cells(torch.cat([z_context, z], -1)).unflatten(-1, (-1, self.width))
        return force_clues(self.out(self.transformer(cells)).float(), puzzles, self.rules)


@MODELS.register("jepa")
class ReferenceJepa(JointEmbeddingModel):
    """`target_dropout`, `copy_layers` and `oracle_noise` each restore a habit of the original."""

    sampler = "jepa_langevin"

    def __init__(
        self,
        width: Count = 256,
        layers: Count = 6,
        heads: Count = 8,
        feed_forward: Count = 1024,
        latent: Count = 128,
        predictor_width: Count = 512,
        decoder_width: Count = 64,
        decoder_layers: Count = 2,
        decoder_heads: Count = 4,
        dropout: BelowOne = 0.1,
        normalise_latent: bool = True,
        latent_noise: Weight = 0.1,
        rules: Rules = CLASSIC,
        target_dropout: bool = False,
        copy_layers: bool = False,
        oracle_noise: bool = False,
    ) -> None:
        super().__init__()
        self.rules, self.latent = rules, latent
        self.normalise_latent, self.latent_noise = normalise_latent, latent_noise
        self.context_encoder = GridEncoder(width, layers, heads, feed_forward, dropout, rules)
        self.target_encoder = frozen_copy(self.context_encoder)
        self.latent_encoder = nn.Linear(width, latent)
        self.predictor = Predictor(width, latent, predictor_width)
        self.decoder = GridDecoder(width + latent, decoder_width, decoder_layers, decoder_heads, dropout, rules)
        self.target_dropout, self.oracle_noise = target_dropout, oracle_noise
        self.target_encoder.train(target_dropout)
        for part in (self.context_encoder, self.target_encoder, self.decoder) if copy_layers else ():
            first, *others = part.transformer.layers
            for layer in others:
                layer.load_state_dict(first.state_dict())

    def train(self, mode: bool = True) -> "ReferenceJepa":
        super().train(mode)
        self.target_encoder.train(mode and self.target_dropout)
        return self

    def compile_hot_path(self) -> None:
        compile_layers(self)

    def encode_context(self, puzzles: Tensor) -> Tensor:  # [B, C] -> [B, H]
        return self.context_encoder(F.one_hot(puzzles, self.rules.digits + 1).float())

    def encode_target(self, beliefs: Tensor) -> Tensor:  # [B, C, V] -> [B, H]
        return self.target_encoder(F.pad(beliefs, (1, 0)))

    def forward(self, batch: Batch) -> Outputs:
        """The latent comes from the solution, so these logits are an oracle's, not a solver's."""
        puzzles, solutions = batch["puzzles"], batch["solutions"]
        z_context = self.encode_context(puzzles)
        with torch.no_grad():
            z_target = self.encode_target(F.one_hot(solutions, self.rules.digits + 1)[..., 1:].float())
        z = self.latent_encoder(z_target)
        if self.normalise_latent:
            z = F.normalize(z, dim=-1)
        if self.training or self.oracle_noise:
            z = z + self.latent_noise * torch.randn_like(z)
        logits = self.decoder(z_context, z, puzzles)
        return Outputs(
            logits, puzzles, solutions, z_context=z_context, z_pred=self.predictor(z_context, z), z_target=z_target
        )
