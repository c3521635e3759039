"""What runs beside the loops: the target's EMA, the curves, the progress shown, and the record of a run's answers."""

import hashlib
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import RichProgressBar
from torch import Tensor

from enso.errors import optional
from enso.models.base import Batch, ReasoningModel
from enso.report.trajectory import Trajectory, save_strip
from enso.system.writing import as_text_cell, write_csv, write_json
from enso.tasks.sudoku.rules import to_text
from enso.tasks.table import Table
from enso.training.evaluator import Evaluator
from enso.training.loggers import WandbLogger
from enso.training.optimisers import Schedule
from enso.training.ranks import from_all_ranks, mean_over_ranks
from enso.wording import describe_duration

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 60
_DETAIL = 64


class TargetEma(Callback):
    def __init__(self, model: ReasoningModel, schedule: Schedule) -> None:
        self.model, self.schedule = model, schedule

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, *_: object, **__: object) -> None:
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

    def on_train_start(self, *_: object) -> None:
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

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: object, **__: object) -> None:
        self._names = list(outputs)
        self._window.append(torch.stack([value.float() for value in outputs.values()]))
        # Lightning writes a row at just these updates, with whatever was logged last.
        is_row = trainer.global_step % self.every == 0 or trainer.should_stop
        if is_row or trainer.checkpoint_callbacks:  # which name their files from these two
            self._log({"step": trainer.global_step, "epoch": self.module.schedule.epoch(trainer.global_step)})
        if is_row:
            figures = self._close_window(trainer.global_step)
            self._log({"train/loss": figures.pop("train/loss")}, prog_bar=True)
            self._log(figures)

    def on_validation_start(self, trainer: Trainer, *_: object) -> None:
        self._before_validation = self._close_window(trainer.global_step) if self._window else {}
        self._since = time.monotonic()

    def on_validation_batch_end(self, *_: object, **__: object) -> None:
        self.validation_seconds = time.monotonic() - self._since

    def on_validation_epoch_end(self, *_: object) -> None:
        """A validation between two rows gets the training figures up to it."""
        if self._before_validation:
            self.module.log_dict(
                self._before_validation | {"epoch": self.module.schedule.epoch(self.module.global_step)}, sync_dist=True
            )

    def on_validation_end(self, trainer: Trainer, *_: object, **__: object) -> None:
        self._since = time.monotonic()


class ProgressLog(Callback):
    def on_train_start(self, trainer: Trainer, *_: object) -> None:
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

    def on_train_batch_end(self, trainer: Trainer, *_: object, **__: object) -> None:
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


class Marks(Callback):
    """A puzzle goes by a digest of its cells and its solution's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.marks_by_puzzle: dict[str, bool] = {}

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Batch, *_: object, **__: object
    ) -> None:
        if outputs:
            puzzles, solutions = (batch[name].cpu().numpy() for name in ("puzzles", "solutions"))
            for puzzle, solution, is_right in zip(puzzles, solutions, outputs["solved"], strict=True):
                cells = puzzle.tobytes().rstrip(b"\0") + solution.tobytes().rstrip(b"\0")  # batches pad problems
                self.marks_by_puzzle[hashlib.blake2b(cells, digest_size=6).hexdigest()] = bool(is_right)

    def on_test_end(self, trainer: Trainer, *_: object) -> None:
        marks = sorted(mark for share in from_all_ranks(self.marks_by_puzzle) for mark in share.items())
        self.marks_by_puzzle = {}
        if trainer.is_global_zero:
            with optional("record which puzzles were right"):
                right, wrong = (" ".join(name for name, mark in marks if mark == kind) for kind in (True, False))
                write_json(self.path, {"right": right, "wrong": wrong})


def _cell(name: str, value: Any, task: Any, label: Any) -> Any:
    """Grids have a bar after each row, or a spreadsheet would round them to numbers."""
    if isinstance(value, str):
        return as_text_cell(value)
    if name == "chosen":
        return " ".join(map(str, np.flatnonzero(value)))
    if name in ("puzzle", "answer") and isinstance(task, Table):
        question = task.instance(value, "", label[: task.answer_cells] == 0 if task.padding else ())
        return as_text_cell(question.source() if name == "puzzle" else question.line(value))
    if name in ("puzzle", "answer"):
        return "|".join(to_text(row).replace("0", ".") for row in value.reshape(round(len(value) ** 0.5), -1))
    return np.asarray(value).item()


class AnswerRows(Callback):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: list[dict[str, Any]] = []

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Batch, *_: object, **__: object
    ) -> None:
        labels = batch["solutions"].cpu().numpy()
        for at, row in enumerate(batch["rows"].tolist()):
            cells = {
                name: _cell(name, values[at], pl_module.model.task, labels[at]) for name, values in outputs.items()
            }
            self._rows.append({"row": row + 1} | cells)

    def on_test_end(self, trainer: Trainer, *_: object) -> None:
        rows = sorted((row for share in from_all_ranks(self._rows) for row in share), key=lambda row: row["row"])
        self._rows = []
        if trainer.is_global_zero:
            write_csv(self.path, [list(rows[0]), *(row.values() for row in rows)])


class ValidationPicture(Callback):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._boards: dict[str, Any] = {}

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Batch, batch_idx: int, *_: object, **__: object
    ) -> None:
        if not batch_idx and not trainer.sanity_checking:
            self._boards = {name: batch[name][:1].cpu() for name in ("puzzles", "images") if name in batch}
            if not trainer.should_stop:
                self.after_run(trainer, pl_module)

    def after_run(self, trainer: Trainer, module: Evaluator) -> None:
        """The last picture waits until the weights and figures are written, and shows the best model."""
        model, settings = module.model, module.solver
        if not (self._boards and trainer.is_global_zero and settings.can_trace):
            return
        with optional(f"draw {self.path}"):
            puzzle = self._boards["images" if model.reads_images else "puzzles"][0]
            with module.solving():
                moments = list(settings.trace(model, puzzle.to(model.device, copy=True), 0, _DETAIL, False))
            save_strip(
                Trajectory(module.model.task_of({}).instance(module.cells_of(self._boards, "puzzles")[0]), moments),
                self.path,
            )
            for logger in trainer.loggers:
                if isinstance(logger, WandbLogger):
                    logger.log_picture("val/trajectory", self.path, trainer.global_step)
