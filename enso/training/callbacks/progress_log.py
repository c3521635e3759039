"""The lines of `train.log`: loss, speed and time left, each minute and at each validation."""

import logging
import time
from typing import Any

from lightning import Callback, Trainer

from enso.wording import describe_duration

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 60


class ProgressLog(Callback):
    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        self._first: tuple[float, int] | None = None  # after the first update, which compiles
        self._spoke = time.monotonic()

    def _say(self, trainer: Trainer, *parts: str) -> None:
        step, self._spoke = trainer.global_step, time.monotonic()
        if (loss := trainer.callback_metrics.get("train/loss")) is not None:
            parts += (f"loss {loss:.4g}",)
        if self._first and step > self._first[1]:
            speed = (step - self._first[1]) / (self._spoke - self._first[0])
            parts += (f"{speed:.3g} updates/s", f"{describe_duration((trainer.max_steps - step) / speed)} left")
        log.info("Update %d of %d: %s", step, trainer.max_steps, ", ".join(parts))

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._first = self._first or (time.monotonic(), trainer.global_step)
        if time.monotonic() - self._spoke > _SECONDS_BETWEEN_LINES:
            self._say(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            puzzles, cells = (pl_module.figures[f"val/{unit}_acc"] for unit in ("puzzle", "cell"))
            control = pl_module.figures.get("val/no_model_puzzle_acc")
            beside = "" if control is None else f" ({control:.1%} with no model)"
            self._say(trainer, f"{puzzles:.1%} of puzzles{beside}", f"{cells:.1%} of cells")
