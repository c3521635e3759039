"""`answers.csv`: one row for each tested puzzle."""

from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer

from enso.results.spreadsheets import as_text_cell
from enso.system.atomic import _write_csv
from enso.tasks.sudoku.rules import to_text
from enso.tasks.table import Table
from enso.training.cluster.ranks import from_all_ranks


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
                name: _cell(name, values[at], pl_module.model._task, labels[at]) for name, values in outputs.items()
            }
            self._rows.append({"row": row + 1} | cells)

    def on_test_end(self, trainer: Trainer, *_: Any) -> None:
        rows = sorted((row for share in from_all_ranks(self._rows) for row in share), key=lambda row: row["row"])
        self._rows = []
        if trainer.is_global_zero:
            _write_csv(self.path, [list(rows[0]), *(row.values() for row in rows)])
