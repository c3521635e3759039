"""What Hydra calls for each training job."""

import math
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from enso.cli.jobs._compose import fitted_config
from enso.cli.jobs._hydra_app import logging_to, to_plain
from enso.cli.jobs._resume import continued_config, resumed_config
from enso.cli.jobs._sweep import IN_SWEEP, SweepSettings, run_sweep_job
from enso.errors import Interrupted, require
from enso.parts.validation import build
from enso.results.runs import DATA_PATHS, RunFolder
from enso.system import slurm
from enso.system.atomic import refuse_to_overwrite
from enso.system.imports import import_lightning
from enso.system.signals import WARNINGS, StopRequest


def _train_and_requeue(
    config: dict[str, Any], folder: RunFolder, stop: StopRequest, overrides: list[str] | None
) -> dict[str, float]:
    from lightning import Callback
    from lightning.pytorch.loggers import Logger

    from enso.cli.jobs._targets import build_targets
    from enso.training.cluster.ranks import is_first_rank
    from enso.training.recipe import build_recipe
    from enso.training.run import train

    recipe = build_recipe(config, has_own_weights=folder.has_work())
    callbacks = build_targets(config.get("callbacks"), "callbacks", Callback, folder.path)
    loggers = build_targets(config["logger"], "logger", Logger, folder.path)
    try:
        with folder.claimed() if is_first_rank() else nullcontext():
            if is_first_rank() and overrides is not None and not recipe.trainer_flags.get("fast_dev_run"):
                folder.note(overrides=overrides)
            return train(recipe, folder, stop, callbacks, loggers)
    except Interrupted:
        # A sweep's launcher requeues its own jobs. Ranks that Lightning or torchrun started are not SLURM's tasks.
        if stop.was_warned and IN_SWEEP not in os.environ and (is_first_rank() or slurm.is_task()):
            slurm.requeue(folder.path)
        raise


def train_here(
    config: dict[str, Any], folder: RunFolder, overrides: list[str], resumes: bool = False
) -> dict[str, float]:
    # Imported late, so that a sweep's own process and `--help` load no torch.
    import_lightning()
    from enso.cli.jobs._targets import check_targets
    from enso.cli.tables import print_closing_table
    from enso.training.cluster.ranks import is_first_rank, leave_process_group

    asked, is_first = config | {"plugins": config.get("plugins") or []}, is_first_rank()
    with logging_to(folder.path, "train.log", is_first), StopRequest() as stop:
        stop.listen(WARNINGS)
        config = resumed_config(folder, config, overrides) if resumes else continued_config(folder, config, overrides)
        if os.environ.get(IN_SWEEP) != str(folder.path):  # else the sweep has just written it, from the command
            check_targets(config, asked)
        figures = _train_and_requeue(config, folder, stop, None if resumes else overrides)
        leave_process_group()
    if is_first:
        kept = next(filter(Path.exists, (folder.best_checkpoint, folder.last_checkpoint)), None)
        is_trial = config["trainer"].get("fast_dev_run")
        files = (None, None) if is_trial else (kept, folder.metrics)
        print_closing_table(figures, f"{config['data']['name']} data, test split", *files)
    return figures


def run_job(composed: DictConfig) -> float:
    """Gives the figure that `sweep.objective` names, for sweepers that optimise."""
    hydra, config = HydraConfig.get(), to_plain(composed)
    folder, overrides = RunFolder(Path(hydra.runtime.output_dir)), list(hydra.overrides.task)
    resume, sweep = config.pop("resume"), build(SweepSettings, config.pop("sweep", {}), "sweep")
    refuse_to_overwrite(folder.files(), map(config["data"].get, DATA_PATHS))
    if resume is None:
        own_conf = [source.path for source in hydra.runtime.config_sources if source.provider == "command-line"]
        config = fitted_config(config, overrides, next(iter(own_conf), None), folder)
    if hydra.mode == RunMode.MULTIRUN:
        require(resume is None, "To continue a sweep, run its command again, with no resume=.")
        optimises = "BasicSweeper" not in hydra.sweeper._target_
        return run_sweep_job(config, folder, overrides, sweep, optimises)
    if resume is not None:
        same = Path(str(resume)).resolve() == folder.path.resolve()
        require(same, "A resumed run stays in its folder: drop hydra.run.dir. To branch off, copy the folder first.")
    return train_here(config, folder, overrides, resumes=resume is not None).get(sweep.objective, math.nan)
