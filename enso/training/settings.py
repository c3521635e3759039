"""The settings of a run. `conf/` holds the defaults, and `docs/config.md` the meanings."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge
from torch import Tensor

from enso.errors import require
from enso.losses.curriculum import Curriculum
from enso.losses.objective import Objective, Term
from enso.parts.bounds import BelowOne, Count, Fraction, Positive, Weight, Whole


@dataclass(frozen=True, kw_only=True)
class LossSettings:
    """The `lambda_*` keys and `constraint` are short names that `terms` refers to."""

    lambda_energy: Weight = 0.0
    lambda_vicreg: Weight = 0.0
    lambda_blank: Weight = 0.0
    lambda_ic: Weight = 0.0
    lambda_uniq: Weight = 0.0
    lambda_perception: Weight = 0.0
    lambda_clue: Weight = 0.0
    constraint: Literal["tp", "group_sum"] = "tp"
    blank_decay_epochs: Whole = 0
    ic_warmup_epochs: Whole = 0
    terms: dict[str, Term | None]  # null drops a term

    def objective(self) -> Objective:
        curriculum = Curriculum(self.blank_decay_epochs, self.ic_warmup_epochs)
        return Objective({name: term for name, term in self.terms.items() if term}, curriculum)


@dataclass(frozen=True)
class OptimSettings:
    name: Literal["adamw", "muon"] = "adamw"
    lr: Positive = 3e-4
    reference_batch_size: Count | None = 512
    betas: tuple[BelowOne, BelowOne] = (0.9, 0.999)
    weight_decay: Weight = 0.01
    clip_norm: Positive = 1.0
    warmup_steps: Whole = 2000
    schedule: Literal["cosine", "trapezoid", "constant"] = "cosine"
    ema_start: Fraction = 0.996
    ema_end: Fraction = 1.0


@dataclass(frozen=True)
class EpisodeSettings:
    """How the factor model's carried chains are trained."""

    unroll: Count = 8
    min_steps: Count = 32
    max_steps: Count = 192
    pull_start: Weight = 0.0
    pull_end: Weight = 0.6
    stop_when_right: Fraction = 0.7
    misread_rate: Fraction = 0.0

    def __post_init__(self) -> None:
        require(self.min_steps <= self.max_steps, "episode.min_steps is above episode.max_steps.")

    def pull(self, age: Tensor, length: Tensor) -> Tensor:  # [B]
        return self.pull_start + (self.pull_end - self.pull_start) * age / length


@dataclass(frozen=True)
class HardwareSettings:
    accelerator: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    devices: Count | Literal["auto"] = 1
    num_nodes: Count = 1
    strategy: Literal["auto", "ddp"] = "auto"
    precision: Literal["auto", "32-true", "bf16-mixed"] = "auto"
    threads: Count | Literal["auto"] = "auto"


@dataclass(frozen=True)
class TrainerSettings(HardwareSettings):
    max_epochs: Count = 1
    steps_per_epoch: Count | None = None
    max_steps: Count | None = None
    val_check_interval: Count | None = None
    log_every_n_steps: Count = 20
    checkpoint_every_n_steps: Count = 200
    keep_best: Count = 3
    compile: bool | Literal["auto"] = "auto"
    num_sanity_val_steps: Annotated[int, Ge(-1)] = 0


@dataclass(frozen=True)
class LoggerSettings:
    wandb: bool = False
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    offline: bool = False
    timeout: Positive = 20.0
