"""What runs beside the training loop: the target's EMA, the curves, and the progress shown."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import RichProgressBar
from torch import Tensor

from enso.models.base import ReasoningModel
from enso.training.optimisers import Schedule
from enso.training.ranks import mean_over_ranks
from enso.wording import describe_duration

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 60


class TargetEma(Callback):
    def __init__(self, model: ReasoningModel, schedule: Schedule) -> None:
        self.model, self.schedule = model, schedule

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        module: Any = trainer.lightning_module
        if hasattr(module, "schedule"):  # which follows the Trainer's length
            self.model, self.schedule = module.model, module.schedule
        share = 1 - self.schedule.ema_momentum(trainer.global_step - 1)
        for online, target in self.model.ema_pairs():
            torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), share)


class Curves(Callback):
    """Training figures are means since the last row. They stay on the device until then."""

    def __init__(self, module: Any, every: int) -> None:
        self.module, self.every = module, every
        self.seconds = 0.0  # of updates alone, over all resumptions
        self.validation_seconds = 0.0  # of the latest
        self._window: list[Tensor] = []
        self._names: list[str] = []
        self._since = time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds + time.monotonic() - self._since}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self.module = pl_module

    def on_train_start(self, *_: Any) -> None:
        self._since = time.monotonic()

    def _close_window(self, step: int) -> dict[str, float]:
        schedule, means = self.module.schedule, mean_over_ranks(torch.stack(self._window).mean(0)).tolist()
        elapsed, self._since = time.monotonic() - self._since, time.monotonic()
        self.seconds += elapsed
        figures = {
            name if "/" in name else f"train/{name}": mean for name, mean in zip(self._names, means, strict=True)
        }
        scales = self.module.objective.curriculum.scales(schedule.epoch(step - 1))
        figures |= {f"curriculum/{name}": scale for name, scale in scales.items()}
        figures |= {
            "train/lr": schedule.learning_rate(step - 1),
            "train/ema_momentum": schedule.ema_momentum(step - 1),
            "train/updates_per_second": len(self._window) / elapsed,
            "compute/seconds": self.seconds,
            "compute/boards": float(step * schedule.batch_size),
        }
        if self.module.flops_per_board:
            figures["compute/flops"] = step * schedule.batch_size * self.module.flops_per_board
        self._window.clear()
        return figures

    def _log(self, figures: dict[str, float], prog_bar: bool = False) -> None:
        """As the host's tensors: Lightning would copy a plain number to the device, and wait for it."""
        self.module.log_dict({name: torch.tensor(float(value)) for name, value in figures.items()}, prog_bar)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        self._names = list(outputs)
        self._window.append(torch.stack([value.float() for value in outputs.values()]))
        # Checkpoints are named from these two, so they must never be stale.
        self._log({"step": trainer.global_step, "epoch": self.module.schedule.epoch(trainer.global_step)})
        # Lightning writes a row at just these updates, with whatever was logged last.
        if trainer.global_step % self.every == 0 or trainer.should_stop:
            figures = self._close_window(trainer.global_step)
            self._log({"train/loss": figures.pop("train/loss")}, prog_bar=True)
            self._log(figures)

    def on_validation_start(self, trainer: Trainer, *_: Any) -> None:
        self._before_validation = self._close_window(trainer.global_step) if self._window else {}
        self._since = time.monotonic()

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        self.validation_seconds = time.monotonic() - self._since

    def on_validation_epoch_end(self, *_: Any) -> None:
        """A validation between two rows gets the training figures up to it."""
        if self._before_validation:
            self.module.log_dict(
                self._before_validation | {"epoch": self.module.schedule.epoch(self.module.global_step)}, sync_dist=True
            )

    def on_validation_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._since = time.monotonic()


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


class UpdatesBar(RichProgressBar):
    def __init__(self) -> None:
        super().__init__(refresh_rate=1, console_kwargs={"stderr": True})

    def _get_train_description(self, current_epoch: int) -> str:
        return f"Epoch {current_epoch + 1}"

    def get_metrics(self, *arguments: Any, **named: Any) -> dict[str, Any]:
        return {name: value for name, value in super().get_metrics(*arguments, **named).items() if name != "v_num"}


def not_among(wanted: Sequence[Callback], given: Sequence[Callback]) -> list[Callback]:
    return [new for new in wanted if not any(isinstance(old, type(new)) for old in given)]


def for_any_trainer(module: Any, log_every: int, given: Sequence[Callback]) -> list[Callback]:
    return not_among(
        [TargetEma(module.model, module.schedule), Curves(module, log_every), *module.model.callbacks()], given
    )
