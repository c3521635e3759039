"""What every model gives the training module.

Shapes are written in comments, as `[B, C, V]`, with these letters throughout:

    B boards    C cells    V digits    G groups of cells    R chains of one board
    N open candidates of a batch    S sets of constraints    F constraints in a set    E members of them all
    D latent width    H context width    K factor width    P hyperparameters    M options of the answer selector
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.errors import ConfigError, NoRulesError, require
from enso.samplers.answers import RULED_OUT
from enso.system.registry import Registry
from enso.system.settings import build
from enso.tasks.base import Task
from enso.tasks.grid import SUDOKU
from enso.tasks.problem import Array
from enso.tasks.records import Records
from enso.tasks.sudoku.rules import NO_RULES, Rules
from enso.wording import Verdict

# `puzzles` and `solutions`, both [B, C], and for visual boards `images`, [B, C, 28, 28].
Batch = dict[str, Tensor]
Encoder = TypeVar("Encoder", bound=nn.Module)


@dataclass
class Perception:
    """What the CNN read in the clue cells, before any reasoning."""

    logits: Tensor  # [clues, V]
    digits: Tensor  # [clues], from 1


@dataclass
class Outputs:
    """One training pass. Loss terms take what they need, and what a model lacks is None."""

    logits: Tensor  # [B, C, V], after reasoning
    puzzles: Tensor  # [B, C]
    solutions: Tensor  # [B, C]
    earlier_logits: list[Tensor] = field(default_factory=list)  # steps that are also supervised
    z_context: Tensor | None = None  # [rows, H]
    z_pred: Tensor | None = None  # [rows, H]
    z_target: Tensor | None = None  # [rows, H]
    perception: Perception | None = None
    option_log_probs: Tensor | None = None  # [heads, B, M]
    is_best_option: Tensor | None = None  # [B, M]
    rules: Rules = NO_RULES  # the module sets the model's
    extras: dict[str, Tensor] = field(default_factory=dict)  # whatever a model and its own terms agree on
    random_latent_logits: Tensor | None = None  # [B, C, V], beside an oracle's

    @property
    def is_blank(self) -> Tensor:  # [B, C]
        """The cells to train on. With no rules, those are all that have a label."""
        return self.puzzles == 0 if self.rules else self.solutions > 0


class ReasoningModel(nn.Module):
    """A model names its rollout and its sampler, and says what else the run must know of it.

    A constructor with an argument `rules` is given those of the task. A table's are false, and give only its size.
    """

    rollout = "forward"  # how a batch becomes `Outputs`
    sampler = "direct"  # how puzzles become answers, unless `solver.name` says
    reads_images = False
    takes_problems = False  # of any shape, in place of boards
    is_dense = True  # mostly large matrix products, which gain from bf16 and micro-batches
    rules: Rules
    task: Task

    @classmethod
    def from_settings(cls, values: Mapping[str, Any], rules: Rules | None) -> "ReasoningModel":
        takes_rules = "rules" in inspect.signature(cls).parameters
        if rules is None and not cls.takes_problems:
            raise ConfigError(f"{cls.__name__} needs a task with a fixed board. For others, use model=general.")
        model = build(cls, values, "model", **({"rules": rules} if takes_rules else {}))
        model.rules = NO_RULES if rules is None else rules
        return model

    @classmethod
    def check_task(cls, task: Task) -> None:
        """Raises `ConfigError` if the model cannot learn this task."""
        require(not isinstance(task, Records), "Records of any size need model=lifted.")
        require(getattr(task, "has_questions", True), "task=examples needs model=relations. Try +experiment=learn.")

    @classmethod
    def settings_from(cls, values: dict[str, Any], trained: dict[str, Any] | None) -> dict[str, Any]:
        """The settings to record, given those of the model in `checkpoint=`, if there is one."""
        return values

    @classmethod
    def settings_for(cls, values: dict[str, Any], task: Any, open_rows: Callable[[], Any]) -> dict[str, Any]:
        """The settings to record, with any that follow from a table. `open_rows` gives its packed store."""
        return values

    def start_from(self, trained: "ReasoningModel") -> None:
        self.load_state_dict(trained.state_dict())

    def read_out(self, puzzles: Tensor) -> Tensor:  # [B, C] -> [B, C, V]
        """Logits from the puzzles alone. A model with no sampler of its own needs only this."""
        raise ConfigError(f"No solver is registered for {type(self).__name__}. Give it `read_out`, or a `sampler`.")

    def forward(self, batch: Any) -> Any:
        return Outputs(self.read_out(batch["puzzles"]), batch["puzzles"], batch["solutions"])

    def oracle(self, batch: Batch) -> Outputs | None:
        """A pass whose latent is given the solution. It shows what the decoder can do, and solves nothing."""
        return None

    def task_of(self, batch: Batch) -> Any:
        """The task that scores a batch's answers."""
        return self.task

    def scores(self, answers: Array, puzzles: Array, labels: Array) -> dict[str, Any]:
        """For a batch, values whose means are further figures."""
        return {}

    def verdict(self, figures: dict[str, float]) -> Verdict | None:
        """What a test's figures say, where they need explaining. The weights keep it."""
        return None

    def callbacks(self) -> list[Any]:
        """Lightning callbacks that its training needs."""
        return []

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """(online, target) encoders."""
        return []

    def compile_hot_path(self) -> None:
        """Wrap with `torch.compile` whatever training spends its time in."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class JointEmbeddingModel(ReasoningModel):
    """The five parts that the reference JEPA and the factor model share."""

    context_encoder: nn.Module
    target_encoder: nn.Module
    latent_encoder: nn.Module
    predictor: nn.Module
    decoder: nn.Module

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.context_encoder, self.target_encoder)]

    def oracle(self, batch: Batch) -> Outputs | None:
        return self(batch)

    def train(self, mode: bool = True) -> "JointEmbeddingModel":
        super().train(mode)
        self.target_encoder.eval()  # a target has no dropout
        return self


MODELS: Registry[type[ReasoningModel]] = Registry("model")


def frozen_copy(encoder: Encoder) -> Encoder:
    return copy.deepcopy(encoder).requires_grad_(False).eval()


def force_clues(logits: Tensor, puzzles: Tensor, rules: Rules | None = None) -> Tensor:  # [B, C, V], [B, C]
    """Given the `rules` of a table, it does nothing: there, a question's symbols are no clues."""
    if rules is not None and not rules:
        return logits
    is_clue_digit = F.one_hot(puzzles, logits.shape[-1] + 1)[..., 1:].bool()
    return torch.where((puzzles > 0)[..., None], torch.where(is_clue_digit, 0.0, RULED_OUT), logits)


def build_model(spec: Mapping[str, Any], task: Task = SUDOKU) -> ReasoningModel:
    """`spec` is the `model` section of a config."""
    values = dict(spec)
    kind = MODELS.find(name := values.pop("name", None), "model.name")
    kind.check_task(task)
    try:
        model = kind.from_settings(values, getattr(task, "rules", None))
    except NoRulesError:
        raise NoRulesError(
            f"model={name} needs rules, and this task has none. Try model=relations or model=recursive."
        ) from None
    model.task = task
    return model
