"""The one LightningModule, for every model.

Its counters depend on the hook that saved them, and version 1 checkpoints count the whole run as one epoch.
All that matters follows from the number of updates, so they are set from that.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.callbacks import LearningRateFinder, StochasticWeightAveraging
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor
from torch.optim import Optimizer

from enso.data.module import EnsoData
from enso.errors import require
from enso.losses.objective import Objective
from enso.models.base import Batch
from enso.runs.folder import flatten
from enso.runs.trained import CHECKPOINT_VERSION, Trained, load_trained
from enso.samplers.base import Sampler
from enso.system.settings import build
from enso.training.callbacks import for_any_trainer
from enso.training.evaluator import EVALUATION, TRAINING, Evaluator, seed_from
from enso.training.hardware import automatic_batch_size
from enso.training.optimisers import Schedule, make_optimisers
from enso.training.ranks import copy_from_first_rank, from_all_ranks
from enso.training.rollout import Rollout, make_rollout
from enso.training.settings import EpisodeSettings, LossSettings, OptimSettings, TrainerSettings, limited, split_flags

_SETTERS_OF_THE_RATE = {StochasticWeightAveraging: "StochasticWeightAveraging", LearningRateFinder: "lr_find"}


def _all_at(count: int) -> dict[str, int]:
    return dict.fromkeys(("ready", "started", "processed", "completed"), count)


def place_loops(checkpoint: dict[str, Any], steps_per_epoch: int) -> None:
    step, loop = checkpoint["global_step"], checkpoint["loops"]["fit_loop"]
    checkpoint["epoch"], batch = divmod(step, steps_per_epoch)
    epochs = _all_at(checkpoint["epoch"]) | dict.fromkeys(("ready", "started"), checkpoint["epoch"] + bool(batch))
    loop["epoch_progress"] = {"total": epochs, "current": dict(epochs)}
    loop["epoch_loop.state_dict"] = {"_batches_that_stepped": step}
    for name, total, current in (("batch_progress", step, batch), ("val_loop.batch_progress", 0, 0)):
        loop[f"epoch_loop.{name}"] = {"total": _all_at(total), "current": _all_at(current), "is_last_batch": False}


class EnsoModule(Evaluator):
    """One batch is one update. Micro-batches are accumulated inside the step."""

    def __init__(
        self,
        rollout: Rollout,
        objective: Objective,
        schedule: Schedule,
        solver: Sampler,
        micro_batch_size: int,
        seed: int,
        about: dict[str, Any] | None = None,
    ) -> None:
        """`about` holds the run's `config` and `data_fingerprint`, from which a checkpoint rebuilds the module."""
        super().__init__(rollout.model, solver, seed)
        self.rollout, self.objective, self.schedule = rollout, objective, schedule
        self.micro_batch_size = micro_batch_size
        self.automatic_optimization = False
        self.about = about
        self.flops_per_board = 0.0
        if about:
            self.save_hyperparameters(flatten(about["config"]))

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = None, **_: Any
    ) -> "EnsoModule":
        """From a checkpoint, a weights file or a run folder. Lightning's own would run code that the file names."""
        module = cls._of(load_trained(checkpoint_path))
        return module.to(map_location) if isinstance(map_location, str | torch.device) else module

    @classmethod
    def _of(cls, trained: Trained) -> "EnsoModule":
        """With no data at hand. Sizes that depend on it are settled when fitting starts."""
        config, model, sampler = trained.config, trained.model.train(), trained.sampler
        trainer = build(TrainerSettings, split_flags(config["trainer"], TrainerSettings)[0], "trainer")
        size, micro = (config["data"][key] for key in ("batch_size", "micro_batch_size"))
        size = automatic_batch_size(0) if size == "auto" else size
        schedule = Schedule.plan(build(OptimSettings, config["optim"], "optim"), trainer, size, size)
        rollout = make_rollout(model, build(EpisodeSettings, config["episode"], "episode"), sampler)
        objective = build(LossSettings, config["loss"], "loss").objective()
        about = {"config": config, "data_fingerprint": trained.data_fingerprint}
        return cls(rollout, objective, schedule, sampler, size if micro == "auto" else micro, config["seed"], about)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        for kind, name in _SETTERS_OF_THE_RATE.items():
            require(
                stage != "fit" or not any(isinstance(one, kind) for one in self.trainer.callbacks),  # type: ignore[attr-defined]
                f"{name} cannot be used: Enso sets the learning rate in every update. Set or sweep optim.lr.",
            )

    def configure_callbacks(self) -> list[Callback]:
        trainer: Any = self.trainer
        return for_any_trainer(self, trainer.log_every_n_steps, trainer.callbacks)

    def on_fit_start(self) -> None:
        if isinstance(data := getattr(self.trainer, "datamodule", None), EnsoData):
            self.schedule = replace(self.schedule, batch_size=data.batch_size)
            self.about = self.about and self.about | {"data_fingerprint": data.fingerprint}

    def on_train_start(self) -> None:
        """The schedule follows the Trainer's length, if it has one."""
        trainer, per_epoch = self.trainer, self.trainer.num_training_batches
        lengths = [trainer.max_steps, (trainer.max_epochs or -1) * per_epoch]
        total = min((int(length) for length in lengths if 0 < length < math.inf), default=self.schedule.total_steps)
        if trainer.max_epochs != -1 and per_epoch < math.inf:
            self.schedule = replace(self.schedule, steps_per_epoch=int(per_epoch))
        self.schedule = replace(self.schedule, total_steps=total)
        self._set_learning_rate()

    def configure_optimizers(self) -> list[Optimizer]:
        return make_optimisers(self.model, self.schedule.optim)

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        step, boards = self.global_step, len(batch["puzzles"])
        # Seeding each step leaves no random state to save, and keeps validation out of the stream.
        seed = seed_from(self.seed, TRAINING, step, self.global_rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

        logged: dict[str, Any] = defaultdict(float)
        for start in range(0, boards, self.micro_batch_size):
            end = min(boards, start + self.micro_batch_size)
            # Someone else's Trainer may ask for bf16, which only dense models can take.
            with nullcontext() if self.model.is_dense else torch.autocast(self.device.type, enabled=False):
                outputs = self.rollout(batch, slice(start, end))
                outputs.rules = self.model.rules
                loss, terms = self.objective(outputs, self.schedule.epoch(step))
            share = (end - start) / boards
            with torch.autocast(self.device.type, enabled=False):
                if end == boards:
                    self.manual_backward(self._reaching_all(loss * share))  # only this one makes DDP exchange gradients
                else:
                    (loss * share).backward()
            for name, value in (terms | {"loss": loss.detach()}).items():
                logged[name] += share * value
        logged["grad_norm"] = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.schedule.optim.clip_norm)
        self._update()
        return dict(logged)

    def _reaching_all(self, loss: Tensor) -> Tensor:
        """A term with weight 0 leaves parameters unused, which a stock Trainer's DDP does not allow."""
        if getattr(self.trainer.model, "find_unused_parameters", True):
            return loss
        return loss + 0 * sum(part.sum() for part in self.model.parameters() if part.requires_grad)

    def _set_learning_rate(self) -> None:
        for optimiser in self.trainer.optimizers:
            for group in optimiser.param_groups:
                group["lr"] = self.schedule.learning_rate(self.global_step)

    def _update(self) -> None:
        wrapped = self.optimizers()
        counted = wrapped[0] if isinstance(wrapped, list) else wrapped  # Lightning counts a step for each wrapper
        optimisers: list[Any] = [counted, *self.trainer.optimizers[1:]]
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        self._set_learning_rate()
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which makes Lightning validate, whatever the interval

    def on_validation_start(self) -> None:
        for buffer in self.model.buffers():  # batch-norm statistics: score the ones that will be saved
            copy_from_first_rank(buffer)

    def validation_step(self, batch: Batch) -> None:
        super().validation_step(batch)
        if len(batch["puzzles"]):
            torch.manual_seed(seed_from(self.seed, EVALUATION, int(batch.get("number", 0))))
            with self.solving():
                outputs = self.rollout.oracle(batch)
            if outputs is not None:
                self.scoreboard.add_oracle(outputs)

    def score(self, batches: Iterable[Batch]) -> dict[str, float]:
        """A validation outside Lightning's loop, which logs nothing."""
        self.on_validation_epoch_start()
        for batch in batches:
            self.validation_step(move_data_to_device(batch, self.device))
        return self.compute_figures("val")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        shares = from_all_ranks({name: part.cpu() for name, part in self.rollout.state().items()})
        checkpoint["carried"] = {name: torch.cat([share[name] for share in shares]) for name in shares[0]}
        if self.about:
            checkpoint["enso"] = {"version": CHECKPOINT_VERSION, **self.about}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        ranks, carried = self.trainer.world_size, checkpoint["carried"]
        self.rollout.restore(
            {name: part.tensor_split(ranks)[self.global_rank].clone() for name, part in carried.items()}
        )
        if self.trainer.state.fn == "fit" and isinstance(data := getattr(self.trainer, "datamodule", None), EnsoData):
            place_loops(checkpoint, limited(data.epoch_length, self.trainer.limit_train_batches))
