"""A model that learns from examples gets its rules read out before each validation, and when training ends."""

import logging
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
from lightning import Callback, Trainer

from enso.data.module import SudokuData
from enso.learning._reading import MOST_EXAMPLES, read_rules
from enso.results.runs import RunFolder
from enso.system._optional import optional
from enso.system.atomic import write_json
from enso.training.cluster.ranks import from_all_ranks

log = logging.getLogger(__name__)


def _training_rows(trainer: Any) -> Any:  # -> [B, C]
    if isinstance(data := trainer.datamodule, SudokuData):
        return data.split("train").gather(np.arange(min(MOST_EXAMPLES, data.size("train"))))[1]
    rows = (row for batch in trainer.train_dataloader for row in batch["solutions"].numpy())
    return np.unique(np.stack(list(islice(rows, MOST_EXAMPLES))), axis=0)


class RuleReading(Callback):
    """It also keeps, for the report, what the middle cell knows of the others each time the updates double."""

    def __init__(self) -> None:
        self._read_at, self._bearings = 0, dict[int, list[float]]()

    def state_dict(self) -> dict[str, Any]:
        return {"read_at": self._read_at, "bearings": self._bearings}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._read_at, self._bearings = state_dict["read_at"], state_dict["bearings"]

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        step, model = trainer.global_step, pl_module.model
        if (step >= 8 and step.bit_count() == 1) or step == pl_module.schedule.total_steps:
            self._bearings[step] = model.bearing_on(model.rules.cells // 2).astype(float).round(3).tolist()

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and trainer.global_step != self._read_at:
            model, reading = pl_module.model, cast(Any, None)
            if trainer.is_global_zero:
                log.info("Reading the rules out")
                reading = read_rules(_training_rows(trainer), model.rules.digits, model.couplings(), pl_module.seed)
            (model.learned, model.trust), self._read_at = from_all_ranks(reading)[0], trainer.global_step

    on_train_end = on_validation_start

    def _after_run(self, trainer: Trainer, module: Any) -> None:
        task, path = module.model._task, RunFolder(Path(trainer.default_root_dir)).bearings
        with optional(f"write {path}"):
            cell, columns = (
                task.rules.cells // 2,
                task.instance(blank := np.zeros(task.rules.cells, int)).sketch(blank).columns,
            )
            write_json(path, {"cell": cell, "columns": columns, "by_update": self._bearings})
