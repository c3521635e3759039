"""Callbacks that keep what a run answered: `marks.json`, `answers.csv` and `trajectory.png`."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer

from enso.errors import optional
from enso.report.trajectory import Trajectory, save_strip
from enso.system.writing import as_text_cell, write_csv, write_json
from enso.tasks.sudoku.rules import to_text
from enso.tasks.table import Table
from enso.training.loggers import WandbLogger
from enso.training.ranks import from_all_ranks

_DETAIL = 64


class Marks(Callback):
    """A puzzle goes by a digest of its cells and its solution's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.marks_by_puzzle: dict[str, bool] = {}

    def on_test_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, *_: Any, **__: Any) -> None:
        if outputs:
            puzzles, solutions = (batch[name].cpu().numpy() for name in ("puzzles", "solutions"))
            for puzzle, solution, is_right in zip(puzzles, solutions, outputs["solved"], strict=True):
                cells = puzzle.tobytes().rstrip(b"\0") + solution.tobytes().rstrip(b"\0")  # batches pad problems
                self.marks_by_puzzle[hashlib.blake2b(cells, digest_size=6).hexdigest()] = bool(is_right)

    def on_test_end(self, trainer: Trainer, *_: Any) -> None:
        marks = sorted(mark for share in from_all_ranks(self.marks_by_puzzle) for mark in share.items())
        self.marks_by_puzzle = {}
        if trainer.is_global_zero:
            with optional("record which puzzles were right"):
                right, wrong = (" ".join(name for name, mark in marks if mark == kind) for kind in (True, False))
                write_json(self.path, {"right": right, "wrong": wrong})


def _cell(name: str, value: Any, task: Any, label: Any) -> Any:
    """Grids have a bar after each row, or a spreadsheet would round them to numbers."""
    if name == "chosen":
        return " ".join(map(str, np.flatnonzero(value)))
    if name in ("puzzle", "answer") and isinstance(task, Table):
        question = task.instance(value, "", label[: task.answer_cells] == 0 if task.padding else ())
        return as_text_cell(question.source() if name == "puzzle" else question.line(value))
    if name in ("puzzle", "answer"):
        return "|".join(to_text(row).replace("0", ".") for row in value.reshape(round(len(value) ** 0.5), -1))
    return as_text_cell(value) if isinstance(value, str) else np.asarray(value).item()


class AnswerRows(Callback):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: list[dict[str, Any]] = []

    def on_test_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, *_: Any, **__: Any) -> None:
        labels = batch["solutions"].cpu().numpy()
        for at, row in enumerate(batch["rows"].tolist()):
            cells = {
                name: _cell(name, values[at], pl_module.model.task, labels[at]) for name, values in outputs.items()
            }
            self._rows.append({"row": row + 1} | cells)

    def on_test_end(self, trainer: Trainer, *_: Any) -> None:
        rows = sorted((row for share in from_all_ranks(self._rows) for row in share), key=lambda row: row["row"])
        self._rows = []
        if trainer.is_global_zero:
            write_csv(self.path, [list(rows[0]), *(row.values() for row in rows)])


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
                self.after_run(trainer, pl_module)

    def after_run(self, trainer: Trainer, module: Any) -> None:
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
