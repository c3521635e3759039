"""`metrics.csv`: one row for each logged step."""

import csv
import io
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from enso.errors import TrainingError
from enso.results.runs import read_curves
from enso.system.atomic import write_text

_WRITE_EVERY_SECONDS = 5


class CurvesLogger(Logger):
    """Lightning's own CSV logger deletes a resumed run's history, and rewrites its file in place."""

    name, version = "csv", None

    def __init__(self, path: Path, resumed_step: int) -> None:
        self.path = path
        self._rows = {int(row["step"]): row for row in read_curves(path) if row["step"] <= resumed_step}
        self._written = time.monotonic()

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """They are in `config.yaml`."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._rows.setdefault(step or 0, {}).update(metrics)
        if time.monotonic() - self._written > _WRITE_EVERY_SECONDS:
            self.flush()

    def flush(self) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(
            text, ["step", *sorted({name for row in self._rows.values() for name in row} - {"step"})]
        )
        writer.writeheader()
        for step, row in sorted(self._rows.items()):
            writer.writerow({name: f"{value:.7g}" for name, value in row.items()} | {"step": str(step)})
        try:
            write_text(self.path, text.getvalue())
        except OSError as error:
            raise TrainingError(
                f"Cannot write {self.path}: {error.strerror}. Earlier checkpoints are whole."
            ) from error
        self._written = time.monotonic()
