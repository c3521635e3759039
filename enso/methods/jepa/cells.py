"""A JEPA whose energy is wholly learned. Each cell has a latent, whose softmax is its beliefs.

    prediction_i = sum over heads h and other cells j of  mixing[h, i, j] * values[h] @ context(beliefs_j)
    energy = sum over cells i of  |prediction_i - target(beliefs_i)|^2

The predictor is linear, so the energy is convex in the beliefs, and 0 on every mixture of valid grids.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.errors import NoRulesError, require
from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction, cell_cross_entropy, reduce
from enso.methods.jepa.descent import Descent, Energy, with_the_steps_of
from enso.methods.jepa.reference import GridEncoder
from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, force_clues, frozen_copy
from enso.models.layers import compile_layers
from enso.samplers.answers import Moment
from enso.samplers.base import SAMPLERS, Controls, Sampler
from enso.system.settings import BelowOne, Count, Weight, Whole
from enso.tasks.sudoku.rules import Rules
from enso.training.rollout import ROLLOUTS, Rollout
from enso.training.settings import EpisodeSettings


class Landscape(NamedTuple):
    """The energy's weights, which stay the same while chains move."""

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
    """`sees_own_cell`, `most_hidden` and `own_chain_steps` are for the study in docs/jepa.md."""

    sampler, rollout, is_dense = "cell_langevin", "own_chains", False
    context_encoder: _Encoder
    target_encoder: _Encoder
    predictor: _Predictor

    def __init__(
        self,
        rules: Rules,
        width: Count = 32,
        layers: Count = 1,
        heads: Count = 4,
        feed_forward: Count = 64,
        predictor_heads: Count = 1,
        sees_own_cell: bool = False,
        most_hidden: BelowOne = 0.0,
        own_chain_steps: Whole = 0,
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


@SAMPLERS.register("cell_langevin")
@dataclass(frozen=True)
class CellLangevin(Descent):
    guess_scale: Weight = 1.0  # of the context encoder's guess, at which the chains start

    def check(self, model: CellJepa) -> None:
        require(isinstance(model, CellJepa), "solver.name=cell_langevin needs model=cell_jepa.")
        super().check(model)

    def controls(self, model: CellJepa) -> Controls:
        return Controls(with_the_steps_of(self), self)

    def _energy(self, model: CellJepa) -> Energy:
        landscape = model.landscape()
        return lambda beliefs, _: landscape.energies(beliefs)

    def _start(self, model: CellJepa, puzzles: Tensor) -> Tensor:
        return self.guess_scale * model.guess(model.landscape(), puzzles) * (puzzles == 0)[..., None]

    @torch.no_grad()
    def trace(
        self, model: CellJepa, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        landscape = model.landscape()
        for number, step in enumerate(replace(self, chains=1).iterate(model, puzzle[None], seed)):
            by_cell = landscape.energies(step.logits.softmax(-1))
            z, logits, slope, shares = (part[0].float().cpu().numpy() for part in (*step, by_cell))
            latents, gradient = (z, slope) if internals else (None, None)
            yield Moment(number, logits, float(shares.sum()), {}, latents, gradient, shares)


@ROLLOUTS.register("own_chains")
class OwnChains(Rollout):
    model: CellJepa

    def __init__(self, model: CellJepa, solver: Any) -> None:
        super().__init__(model)
        self.solver = solver

    @classmethod
    def for_run(cls, model: CellJepa, episode: EpisodeSettings, solver: Sampler) -> "OwnChains":
        return cls(model, solver)

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        model, outputs = self.model, super().__call__(batch, rows)
        if model.own_chain_steps:
            short = replace(self.solver, steps=model.own_chain_steps, chains=1)
            *_, (_, logits, _) = short.iterate(model, outputs.puzzles, int(torch.randint(2**31, ())))
            digits = logits.argmax(-1)
            outputs.extras["chain_grids"] = digits + 1
            outputs.extras["chain_energies"] = model.landscape().energies(F.one_hot(digits, model.rules.digits).float())
        return outputs


@LOSS_TERMS.register("guess")
def guess_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Cross-entropy of a model's guess from the puzzle alone, on blank cells."""
    if "guess" not in outputs.extras:
        return None
    return reduce(cell_cross_entropy(outputs.extras["guess"], outputs.solutions), reduction, outputs.is_blank)


@LOSS_TERMS.register("wrong_grids")
def wrong_grids_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Raises the energy of the cells that the model's own chains got wrong, up to a margin of 1."""
    if "chain_energies" not in outputs.extras:
        return None
    is_wrong = outputs.extras["chain_grids"] != outputs.solutions
    return reduce((1 - outputs.extras["chain_energies"]).relu(), reduction, is_wrong)
