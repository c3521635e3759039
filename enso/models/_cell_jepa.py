"""A JEPA whose energy is wholly learned. Each cell has a latent, whose softmax is its beliefs.

    prediction_i = sum over heads h and other cells j of  mixing[h, i, j] * values[h] @ context(beliefs_j)
    energy = sum over cells i of  |prediction_i - target(beliefs_i)|^2

The predictor is linear, so the energy is convex in the beliefs, and 0 on every mixture of valid grids.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.errors import NoRulesError
from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, force_clues, frozen_copy
from enso.models.jepa import GridEncoder
from enso.models.transformer import compile_layers
from enso.parts.bounds import BelowOne, Count, Whole
from enso.tasks.sudoku.rules import CLASSIC, Rules


class Landscape(NamedTuple):
    """The energy's numbers, which stay the same while chains move."""

    mixing: Tensor  # [heads, C, C]
    messages: Tensor  # [heads, V, H], what each digit tells other cells
    targets: Tensor  # [V, H]

    def predict(self, beliefs: Tensor) -> Tensor:  # [B, C, V] -> [B, C, H]
        return torch.einsum("hij,bjv->bihv", self.mixing, beliefs).flatten(-2) @ self.messages.flatten(0, 1)

    def energies(self, beliefs: Tensor) -> Tensor:  # [B, C, V] -> [B, C]
        return (self.predict(beliefs) - beliefs @ self.targets).float().square().sum(-1)

    def nearness(self, predictions: Tensor) -> Tensor:  # [B, C, H] -> [B, C, V]
        """Minus the squared distances to the targets, but for what all digits share."""
        return 2 * (predictions @ self.targets.T).float()


class _Encoder(GridEncoder):
    def cells(self, grids: Tensor) -> Tensor:  # [B, C] -> [B, C, H]
        return self.norm(self.transformer(self.embed(F.one_hot(grids, self.embed.in_features).float())))

    def digits(self, cells: int) -> Tensor:  # -> [V, H], of unit length
        """Each digit is encoded on a board that holds no other, so that a cell's code tells nothing of the rest."""
        boards = torch.eye(self.embed.in_features, device=self.embed.weight.device)[1:, None].expand(-1, cells, -1)
        codes = self(boards).float()
        return F.normalize(codes - codes.mean(0), dim=-1)


class _Predictor(nn.Module):
    def __init__(self, cells: int, width: int, heads: int) -> None:
        super().__init__()
        self.mixing = nn.Parameter(0.01 * torch.randn(heads, cells, cells))
        self.values = nn.Parameter(torch.eye(width).repeat(heads, 1, 1))
        self.from_puzzle = nn.Linear(width, width)


@MODELS.register("cell_jepa")
class CellJepa(JointEmbeddingModel):
    """`sees_own_cell`, `most_hidden` and `own_chain_steps` are for the study in docs/results/jepa.md."""

    sampler, rollout, is_dense = "cell_langevin", "own_chains", False
    context_encoder: _Encoder
    target_encoder: _Encoder
    predictor: _Predictor

    def __init__(
        self,
        width: Count = 32,
        layers: Count = 1,
        heads: Count = 4,
        feed_forward: Count = 64,
        predictor_heads: Count = 1,
        sees_own_cell: bool = False,
        most_hidden: BelowOne = 0.0,
        own_chain_steps: Whole = 0,
        rules: Rules = CLASSIC,
    ) -> None:
        super().__init__()
        if not rules:
            raise NoRulesError("Its chains keep a board's clues, and a table has none.")
        self.rules, self.sees_own_cell = rules, sees_own_cell
        self.most_hidden, self.own_chain_steps = most_hidden, own_chain_steps
        self.context_encoder = _Encoder(width, layers, heads, feed_forward, 0.0, rules)
        nn.init.normal_(self.context_encoder.embed.weight, std=2)  # or the positions drown the digits
        self.target_encoder = frozen_copy(self.context_encoder)
        self.predictor = _Predictor(rules.cells, width, predictor_heads)

    def compile_hot_path(self) -> None:
        compile_layers(self)

    def landscape(self) -> Landscape:
        cells = self.rules.cells
        mixing = self.predictor.mixing * (1 - torch.eye(cells, device=self.device) * (not self.sees_own_cell))
        messages = self.context_encoder.digits(cells) @ self.predictor.values
        return Landscape(mixing, messages, self.target_encoder.digits(cells))

    def guess(self, landscape: Landscape, puzzles: Tensor) -> Tensor:  # [B, C] -> [B, C, V]
        """Logits from the puzzle alone, where the chains start."""
        predictions = self.predictor.from_puzzle(self.context_encoder.cells(puzzles))
        return force_clues(landscape.nearness(predictions), puzzles)

    def forward(self, batch: Batch) -> Outputs:
        """Each cell is predicted from the solution's others, so these logits are an oracle's, not a solver's."""
        puzzles, solutions, landscape = batch["puzzles"], batch["solutions"], self.landscape()
        whole = F.one_hot(solutions - 1, self.rules.digits).float()
        shares = self.most_hidden * torch.rand_like(whole[:, :1, :1])
        predictions = landscape.predict(whole * (torch.rand_like(whole[..., :1]) >= shares))
        outputs = Outputs(force_clues(landscape.nearness(predictions), puzzles), puzzles, solutions)
        outputs.z_pred, outputs.z_target = predictions.flatten(0, 1), (whole @ landscape.targets).flatten(0, 1)
        outputs.extras["guess"] = self.guess(landscape, puzzles)
        return outputs
