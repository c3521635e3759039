"""`python -m enso.eval checkpoint=PATH [data=file data.path=FILE] [solver.steps=N]`: score a checkpoint."""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from enso.cli.hydra_app import logging_to, run_hydra, to_plain
from enso.errors import require
from enso.runs.comparison import measure_of
from enso.runs.folder import DATA_PATHS, RunFolder, find_checkpoint
from enso.system.machine import import_lightning
from enso.system.settings import Seed, build
from enso.system.writing import refuse_to_overwrite, write_json
from enso.tasks.records import Records
from enso.tasks.table import Table

log = logging.getLogger("enso.eval")  # as a script, its name is `__main__`
_SPLIT_KEYS = ("split_seed", "val_fraction", "test_fraction", "group_repeats")


@dataclass(frozen=True)
class _Sections:
    checkpoint: str
    seed: Seed
    split: Literal["auto", "all", "test", "val"]
    eval: dict[str, Any]
    solver: dict[str, Any]
    data: dict[str, Any]
    trainer: dict[str, Any]
    task: dict[str, Any] | None = None
    plugins: list[str] | None = None


def _given(section: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if value is not None}


def _rows_of(data: dict[str, Any], count: int) -> str:
    skipped, limit = data.get("offset") or 0, data.get("limit")
    if limit == count:  # or else the file ended first
        return f"rows {skipped + 1:,} to {skipped + count:,}"
    return f"rows from {skipped + 1:,}" if skipped else "all rows"


def _share_rows(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two `data` sections take some of the same rows from one source."""
    firsts = [data.get("offset") or 0 for data in (one, other)]
    ends = [first + (data.get("limit") or math.inf) for first, data in zip(firsts, (one, other), strict=True)]
    paths = {data.get("path") and Path(data["path"]).expanduser().resolve() for data in (one, other)}
    return (
        len(paths) == 1 and all(one.get(key) == other.get(key) for key in ("name", "seed")) and max(firsts) < min(ends)
    )


def evaluate_here(config: dict[str, Any], folder: RunFolder, in_sweep: bool = False) -> dict[str, float]:
    import_lightning()
    from enso.cli.tables import print_closing_table
    from enso.data.module import EvaluationSettings
    from enso.runs.trained import load_trained
    from enso.samplers.base import rebuild_sampler
    from enso.training.hardware import Hardware
    from enso.training.ranks import is_first_rank, leave_process_group
    from enso.training.recipe import build_data, make_data
    from enso.training.run import evaluate, for_a_test
    from enso.training.settings import HardwareSettings, split_flags

    with logging_to(folder.path, "eval.log", is_first_rank()):
        require(config["checkpoint"], "Name the model with checkpoint=PATH, or checkpoint=shipped.")
        require(not folder.checkpoints.exists(), f"{folder.path} holds a training run. Choose another hydra.run.dir.")
        asked = build(_Sections, config, "")
        refuse_to_overwrite(folder.files(), [*map(asked.data.get, DATA_PATHS), find_checkpoint(asked.checkpoint)])
        own, flags = split_flags(asked.trainer, HardwareSettings)
        hardware = Hardware(build(HardwareSettings, own, "trainer"))
        require(not in_sweep or hardware.ranks == 1, "A sweep of evaluations runs on one rank.")
        trained = load_trained(asked.checkpoint)
        solver = rebuild_sampler(trained.config["solver"], _given(asked.solver), trained.model)
        if checker := _given(asked.task or {}):
            require(
                isinstance(task := trained.task, Table | Records), "task.name is for a model of a table, or of records."
            )
            trained.model.task = cast(Table, task).with_checker(checker)
        data_section, limits = dict(asked.data), dict(asked.eval)
        if data_section["name"] == "file" and isinstance(trained.task, Table | Records):
            data_section.setdefault("part", "test")
        if data_section["name"] is None:
            # A smaller store would be split anew, and training puzzles would land in its test split.
            limits["test_puzzles"] = data_section.pop("limit") or limits["test_puzzles"]
            data_section = trained.config["data"] | {"cache_dir": None} | _given(data_section)
        data = make_data(*build_data(data_section, trained.task), build(EvaluationSettings, limits, "eval"))
        is_file = asked.data["name"] in ("file", "visual") and asked.data["path"]
        is_file = is_file and not data.source.open_test_set(data.cache)
        data.tested = ("all" if is_file else "test") if asked.split == "auto" else asked.split
        fingerprint = data.fingerprint
        same_source = _share_rows(data_section, trained.config["data"])
        same_split = all(data_section.get(key) == trained.config["data"].get(key) for key in _SPLIT_KEYS)
        is_same = fingerprint == trained.data_fingerprint
        if (is_same or same_source) and not (is_same and same_split and data.tested != "all"):
            log.warning(
                "The model may have been trained on some of these puzzles. With no data=, its own test split is used."
            )
        callbacks = for_a_test(folder, data.evaluation.write_answers)
        figures = evaluate(trained.model, solver, data, hardware, asked.seed, callbacks, flags)
        leave_process_group()
        if is_first_rank():
            used = {
                "task": trained.task.spec | checker,
                "data": data_section,
                "solver": asdict(solver),
                "split": data.tested,
            }
            folder.write_config(config | used)
            folder.note(data_fingerprint=fingerprint)
            write_json(folder.metrics, figures)
            name = data_section.get("path") or f"{data_section['name']} data"
            part = _rows_of(data_section, data.size("all")) if data.tested == "all" else f"{data.tested} split"
            print_closing_table(
                figures,
                trained.model.verdict(figures),
                measure_of(used),
                f"{name}, {part}",
                find_checkpoint(asked.checkpoint),
                folder.metrics,
            )
    return figures


def run_job(composed: DictConfig) -> float:
    hydra = HydraConfig.get()
    folder = RunFolder(Path(hydra.runtime.output_dir))
    return evaluate_here(to_plain(composed), folder, hydra.mode == RunMode.MULTIRUN)["test/puzzle_acc"]


def main() -> None:
    run_hydra("eval", run_job)


if __name__ == "__main__":
    main()
