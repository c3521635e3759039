"""The settings of a run, and the keys that pass through to Lightning's Trainer. `conf/` holds the defaults."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le
from lightning import Trainer
from torch import Tensor

from enso.errors import ConfigError, require
from enso.losses.objective import Curriculum, Objective, Term
from enso.system.settings import BelowOne, Count, Fraction, Positive, Weight, Whole, suggest

_REFUSED = {
    "accumulate_grad_batches": "one batch is one update. Set data.batch_size and data.micro_batch_size",
    "gradient_clip_val": "the module clips its own gradients. Set optim.clip_norm",
    "gradient_clip_algorithm": "the module clips its own gradients, by their norm. Set optim.clip_norm",
    "callbacks": "they have a group of their own. Use +callbacks.NAME._target_=CLASS",
    "logger": "they have a group of their own. Use logger=NAME, or +logger.NAME._target_=CLASS",
    "plugins": "Enso's own make checkpoints atomic and find the cluster. Use enso.build with your own Trainer",
    "default_root_dir": "that is the run folder. Set hydra.run.dir",
    "enable_checkpointing": "a run is tested from its checkpoints. For none, use +trainer.fast_dev_run=true",
    "barebones": "it turns off the checkpoints and logs that a run folder needs. Use enso.build with your own Trainer",
    "use_distributed_sampler": "batches are dealt to the ranks already, with no puzzle counted twice",
    "check_val_every_n_epoch": "validation is counted in updates. Set trainer.val_check_interval",
    "model_registry": "checkpoints stay in the run folder. Use enso.build with your own Trainer",
}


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
    val_check_interval: Count | Annotated[float, Gt(0), Le(1)] | None = None  # updates, or a share of an epoch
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


def split_flags(section: Mapping[str, Any], settings: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that are fields of `settings`, and the Trainer's."""
    own = [field.name for field in fields(settings)]
    known = [name for name in inspect.signature(Trainer).parameters if name not in _REFUSED]
    flags = {key: value for key, value in section.items() if key not in own}
    for key in flags:
        if key in _REFUSED:
            raise ConfigError(f"trainer.{key} cannot be set: {_REFUSED[key]}.")
        require(key in known, f"There is no setting trainer.{key}.{suggest(key, own + known)}")
    for key, part in (("limit_train_batches", "training"), ("limit_test_batches", "the test")):
        require(flags.get(key) != 0, f"trainer.{key}=0 would skip {part}, which every run needs.")
    return {key: value for key, value in section.items() if key in own}, flags


def limited(batches: int, limit: float | None) -> int:
    """As Lightning reads `limit_train_batches` and `overfit_batches`: a count, or a share."""
    if not limit:
        return batches
    require(isinstance(limit, int | float) and limit > 0, f"A limit on batches is a count or a share, not {limit!r}.")
    return min(batches, limit) if isinstance(limit, int) else max(1, int(batches * min(limit, 1)))
