"""A trajectory of the first validation puzzle, drawn at each validation."""

import logging
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from enso.report.trajectory import Trajectory, save_strip
from enso.solvers.model_trace import can_trace, trace_model
from enso.training.loggers.wandb import WandbLogger

log = logging.getLogger(__name__)
_DETAIL = 64


class ValidationPicture(Callback):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, *_: Any, **__: Any
    ) -> None:
        model, settings = pl_module.model, pl_module.solver
        if batch_idx or trainer.sanity_checking or not trainer.is_global_zero or not can_trace(model, settings):
            return
        with pl_module.solving():
            moments = list(
                trace_model(
                    model, batch["images" if model.reads_images else "puzzles"][0].clone(), settings, 0, _DETAIL
                )
            )
        try:
            save_strip(Trajectory(batch["puzzles"][0].byte().cpu().numpy(), moments, model.rules), self.path)
        except OSError as error:
            log.warning("Cannot write %s: %s", self.path, error.strerror)
            return
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger):
                logger.log_picture("val/trajectory", self.path, trainer.global_step)
