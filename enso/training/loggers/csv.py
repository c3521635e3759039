"""`metrics.csv`: one row for each logged step."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from enso.errors import TrainingError
from enso.results.runs import read_curves
from enso.system.atomic import _write_csv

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

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        # The test's figures are in `metrics.json`.
        if row := {name: value for name, value in metrics.items() if not name.startswith("test/")}:
            self._rows.setdefault(step or 0, {}).update(row)
        if time.monotonic() - self._written > _WRITE_EVERY_SECONDS:
            self.flush()

    def finalize(self, status: str) -> None:
        if status == "success":
            self.flush()

    @rank_zero_only
    def flush(self) -> None:
        names = sorted({name for row in self._rows.values() for name in row} - {"step"})
        ordered = sorted(self._rows.items())
        rows = ([step, *(f"{row[name]:.7g}" if name in row else "" for name in names)] for step, row in ordered)
        try:
            _write_csv(self.path, [["step", *names], *rows])
        except OSError as error:
            raise TrainingError(
                f"Cannot write {self.path}: {error.strerror}. Earlier checkpoints are whole."
            ) from error
        self._written = time.monotonic()
