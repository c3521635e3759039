"""A JEPA that is given rows of symbols and nothing else, and learns how each cell bears on each other.

    z_i = sum over heads h and other cells j of  mixing[h, i, j] * values[h] @ context(row[j]),  plus bias[i]
    energy of symbol a in cell i = |z_i - target(a)|^2

The predictor is linear and targets have unit length, so the energy is a table of couplings between pairs of candidates.
"""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.errors import require
from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction, cell_cross_entropy, reduce
from enso.methods.relations.answering import label_scores
from enso.methods.relations.rows.rules import Counts, Habits, Trust
from enso.methods.relations.rows.surprise import STORED
from enso.methods.relations.rows.verdict import verdict
from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, frozen_copy
from enso.system.settings import BelowOne, Count, Whole, build
from enso.tasks.base import Task
from enso.tasks.problem import Array
from enso.wording import Verdict

MAX_CANDIDATES = 2**14
_STORED = [field.name for field in fields(Counts)]
_COUNTED = ("seen", "strength", "support", *STORED)


class Symbols(nn.Module):
    """A unit vector for each symbol. A hidden cell gives zero."""

    def __init__(self, symbols: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(nn.init.orthogonal_(torch.empty(symbols, width)))

    def forward(self) -> Tensor:  # [V, D]
        return F.normalize(self.vectors, dim=-1)


class _Predictor(nn.Module):
    def __init__(self, cells: int, width: int, heads: int) -> None:
        super().__init__()
        self.raw_mixing = nn.Parameter(0.01 * torch.randn(heads, cells, cells))
        self.raw_values = nn.Parameter(torch.randn(heads, width, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(cells, width))

    @property
    def mixing(self) -> Tensor:  # [heads, C, C]
        """No cell sees itself."""
        return self.raw_mixing * (1 - torch.eye(len(self.bias), device=self.bias.device))

    @property
    def values(self) -> Tensor:  # [heads, D, D]
        """Of a fixed size, or they would grow to dodge the penalty on `mixing`."""
        return self.raw_values / self.raw_values.square().sum(1).mean(1).sqrt()[:, None, None]

    def forward(self, rows: Tensor, symbols: Tensor) -> Tensor:  # [B, C], [V, D] -> [B, C, D]
        messages = F.pad(symbols @ self.values, (0, 0, 1, 0))
        held = F.one_hot(rows.T, len(symbols) + 1).to(symbols.dtype)
        if len(symbols) < symbols.shape[1]:  # mixing is the dear part, so it is done at the smaller width
            mixed = (self.mixing @ held[..., 1:].flatten(1)).unflatten(-1, (len(rows), -1))
            return torch.einsum("hcbv,hvd->bcd", mixed, messages[:, 1:]) + self.bias
        return torch.einsum("hij,hjbd->bid", self.mixing, held @ messages[:, None]) + self.bias


@MODELS.register("relations")
class RelationJepa(JointEmbeddingModel):
    """The JEPA, and in `learned` the rules that were last read out of it. With no heads, it has no predictor."""

    sampler, is_dense = "learned_langevin", False
    predictor: _Predictor

    def __init__(
        self, cells: Count, symbols: Count, width: Count = 32, heads: Whole = 4, most_hidden: BelowOne = 0.7
    ) -> None:
        super().__init__()
        self.most_hidden = most_hidden
        self.context_encoder = Symbols(symbols, width)
        self.target_encoder = frozen_copy(self.context_encoder)
        self.predictor = _Predictor(cells, width, heads)
        self.learned, self.trust = Counts.of(cells, symbols, []), Trust()
        self.counted: dict[str, Any] = {}  # the examples' part of `Habits`

    @classmethod
    def check_task(cls, task: Task) -> None:
        require(
            not getattr(task, "has_questions", True),
            "model=relations needs task=examples or task=table. Try +experiment=learn.",
        )

    def verdict(self, figures: dict[str, float]) -> Verdict:
        return verdict(figures)

    def learned_energy(self) -> Any:
        return self.task.energy

    def facts(self) -> dict[str, float]:
        """For the figures of a test."""
        return {"rules": len(self.learned), **self.trust._asdict()}

    def plain_arrays(self) -> dict[str, Array]:
        return asdict(self.learned) | (self.habits().arrays() if self.counted else {})

    def scores(self, answers: Array, puzzles: Array, labels: Array) -> dict[str, Any]:
        energy = self.learned_energy()
        return label_scores(list(energy.problems(puzzles)), energy.places(answers), energy.places(labels))

    def callbacks(self) -> list[Any]:
        from enso.methods.relations.rows.reading import RuleReading

        return [RuleReading()]

    @classmethod
    def from_settings(cls, values: Mapping[str, Any], rules: Any) -> "RelationJepa":
        """Of the task, it takes only the size."""
        require(
            rules.cells * rules.digits <= MAX_CANDIDATES,
            f"{rules.cells:,} cells times {rules.digits:,} symbols is past the limit of {MAX_CANDIDATES:,}.",
        )
        model = build(cls, values, "model", cells=rules.cells, symbols=rules.digits)
        model.rules = rules
        return model

    @property
    def task(self) -> Any:
        return self._examples.with_rules(self.learned, self.habits())

    @task.setter
    def task(self, task: Any) -> None:
        self._examples = task

    def forward(self, batch: Batch) -> Outputs:
        """Every known cell is predicted from the others, of which a random share is hidden."""
        rows, targets = batch["solutions"], self.target_encoder()
        shares = self.most_hidden * torch.rand(len(rows), 1, device=rows.device)
        shown = rows * (torch.rand(rows.shape, device=rows.device) >= shares)
        z = self.predictor(shown, self.context_encoder())
        outputs = Outputs(2 * z @ targets.T, shown, rows)  # minus the squared distances, but for what all symbols share
        outputs.extras["mixing"] = self.predictor.mixing
        return outputs

    def oracle(self, batch: Batch) -> None:
        return None

    @torch.no_grad()
    def couplings(self) -> tuple[Array, Array]:  # -> [2 * heads, C, C], [2 * heads, V, V]
        """Factors of the symmetric table: (i, a) and (j, b) have the sum of `cells[:, i, j] * symbols[:, a, b]`.

        A constant along either axis of symbols hardly matters, so medians are taken off, and most couplings are 0.
        """
        relations = (self.target_encoder() @ (self.context_encoder() @ self.predictor.values).mT).float().cpu().numpy()
        for axis in (1, 2) if len(relations) else ():
            relations = relations - np.median(relations, axis, keepdims=True)
        mixing = self.predictor.mixing.float().cpu().numpy()
        return np.concatenate([mixing, mixing.swapaxes(1, 2)]), np.concatenate([relations, relations.swapaxes(1, 2)])

    @torch.no_grad()
    def habits(self) -> Habits:
        """The JEPA's and the examples' preferences. Rules that were stored without their counts have none."""
        if not self.counted:
            return Habits.unknown(self.learned)
        targets = 2 * self.target_encoder()
        parts: tuple[Tensor, ...] = self.predictor.bias @ targets.T, self.predictor.mixing
        parts += (targets @ (self.context_encoder() @ self.predictor.values).mT,)
        bias, mixing, relations = (part.float().cpu().numpy() for part in parts)
        return Habits.from_arrays(**self.counted, bias=bias, mixing=mixing, relations=relations)

    def strongest_couplings(self, cell: int) -> Array:  # -> [C]
        """The strongest coupling against, between any symbol of this cell and any of each other's."""
        cells, symbols = self.couplings()
        return -np.einsum("hj,hab->jab", cells[:, cell], symbols).min((1, 2))

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Stores the rules, which change in size as buffers cannot."""
        for name in _STORED:
            destination[f"{prefix}learned.{name}"] = torch.from_numpy(getattr(self.learned, name))
        destination[f"{prefix}learned.trust"] = torch.tensor(self.trust)
        for name, array in self.counted.items():
            destination[f"{prefix}counted.{name}"] = torch.tensor(array, dtype=torch.float32)

    def _load_from_state_dict(self, state: Any, prefix: str, *_: object, **__: object) -> None:  # type: ignore[override]
        stored = {name: state[f"{prefix}learned.{name}"].cpu() for name in (*_STORED, "trust")}
        learned = Counts(*(stored[name].int().numpy() for name in _STORED))
        if learned.shape.tolist() != self.learned.shape.tolist():
            raise RuntimeError("the learned rules are of another size")
        self.learned, self.trust = learned, Trust(*stored["trust"].tolist())
        self.counted = {
            name: state[key].cpu().numpy() for name in _COUNTED if (key := f"{prefix}counted.{name}") in state
        }


@LOSS_TERMS.register("prediction")
def prediction_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Cross-entropy on every known cell, shown or not. It suits a model in which no cell sees itself."""
    passes = (outputs.logits, *outputs.earlier_logits)
    losses = torch.stack([cell_cross_entropy(logits, outputs.solutions) for logits in passes]).sum(0)
    return reduce(losses, reduction, outputs.solutions > 0)


@LOSS_TERMS.register("sparsity")
def sparsity_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """How much each cell listens to the others, summed over them. Most cells bear on few."""
    mixing = outputs.extras.get("mixing")  # [heads, C, C]
    return None if mixing is None else reduce(mixing.abs().sum((0, 2))[None], reduction)
