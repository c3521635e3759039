"""Sends training and validation figures to the loggers."""

import logging
import time
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from enso.training.cluster.ranks import mean_over_ranks
from enso.training.module import EnsoModule

log = logging.getLogger(__name__)


class Curves(Callback):
    """Training figures are means since the last row. They stay on the device until then."""

    def __init__(self, module: EnsoModule, every: int) -> None:
        self.module, self.every = module, every
        self._window: list[Tensor] = []
        self._since = time.monotonic()

    def _send(self, trainer: Trainer, figures: dict[str, float]) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(figures, trainer.global_step)
        self._since = time.monotonic()

    def on_train_start(self, *_: Any) -> None:
        self._since = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        step, schedule = trainer.global_step, self.module.schedule
        self._window.append(torch.stack([value.float() for value in outputs.values()]))
        if step % self.every and not schedule.validates_after(step):
            return
        means = mean_over_ranks(torch.stack(self._window).mean(0)).tolist()
        figures = {name if "/" in name else f"train/{name}": mean for name, mean in zip(outputs, means, strict=True)}
        scales = self.module.objective.curriculum.scales(schedule.epoch(step - 1))
        figures |= {f"curriculum/{name}": scale for name, scale in scales.items()}
        figures |= {
            "epoch": schedule.epoch(step),
            "train/lr": schedule.learning_rate(step - 1),
            "train/ema_momentum": schedule.ema_momentum(step - 1),
            "train/updates_per_second": len(self._window) / (time.monotonic() - self._since),
        }
        self._window.clear()
        trainer.progress_bar_metrics["loss"] = figures["train/loss"]
        self._send(trainer, figures)

    def on_validation_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        figures = self.module.figures
        self._send(trainer, figures)
        accuracies = (100 * figures[f"val/{unit}_acc"] for unit in ("puzzle", "cell"))
        log.info(
            "Update %d of %d: %.1f%% of puzzles, %.1f%% of cells", trainer.global_step, trainer.max_steps, *accuracies
        )
