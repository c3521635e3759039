"""A trajectory of the first validation puzzle, drawn at each validation."""

from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from enso.report.trajectory import Trajectory, save_strip
from enso.system._optional import optional
from enso.training.loggers.wandb import WandbLogger

_DETAIL = 64


class ValidationPicture(Callback):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._boards: dict[str, Any] = {}

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, *_: Any, **__: Any
    ) -> None:
        if not batch_idx and not trainer.sanity_checking:
            self._boards = {name: batch[name][:1].cpu() for name in ("puzzles", "images") if name in batch}
            if not trainer.should_stop:
                self._after_run(trainer, pl_module)

    def _after_run(self, trainer: Trainer, module: Any) -> None:
        """The last picture waits until the weights and figures are written, and shows the best model."""
        model, settings = module.model, module.solver
        if not (self._boards and trainer.is_global_zero and settings.can_trace):
            return
        with optional(f"draw {self.path}"):
            puzzle = self._boards["images" if model.reads_images else "puzzles"][0]
            with module.solving():
                moments = list(settings.trace(model, puzzle.to(model.device, copy=True), 0, _DETAIL, False))
            save_strip(
                Trajectory(module._task_of({}).instance(module._cells(self._boards, "puzzles")[0]), moments), self.path
            )
            for logger in trainer.loggers:
                if isinstance(logger, WandbLogger):
                    logger.log_picture("val/trajectory", self.path, trainer.global_step)
