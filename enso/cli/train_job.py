"""What Hydra calls for each training job."""

import os
import subprocess
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from enso.cli.hydra_app import logging_to, to_plain
from enso.cli.resume import continued_config, resumed_config
from enso.cli.sweep import IN_SWEEP, run_sweep_job
from enso.errors import Interrupted, require
from enso.results.runs import RunFolder
from enso.system.signals import StopRequest


def _requeue() -> None:
    """A sweep's launcher does this for its own jobs."""
    if (job := os.environ.get("SLURM_JOB_ID")) and IN_SWEEP not in os.environ:
        subprocess.run(["scontrol", "requeue", job], check=False)


def train_here(
    config: dict[str, Any], folder: RunFolder, overrides: list[str], resumes: bool = False
) -> dict[str, float]:
    # Imported late, so that a sweep's own process and `--help` load no torch.
    from enso.cli.tables import print_closing_table
    from enso.report.validation_picture import ValidationPicture
    from enso.training.cluster.ranks import is_first_rank, leave_process_group
    from enso.training.recipe import build_recipe
    from enso.training.run import train

    is_first, stop = is_first_rank(), StopRequest()
    with logging_to(folder.path, "train.log", is_first), stop:
        config = resumed_config(folder, config, overrides) if resumes else continued_config(folder, config)
        recipe = build_recipe(config, has_own_weights=folder.last_checkpoint.exists())
        try:
            with folder.claimed() if is_first else nullcontext():
                if is_first and not resumes:
                    folder.note(overrides=overrides)
                figures = train(recipe, folder, stop, [ValidationPicture(folder.path / "trajectory.png")])
        except Interrupted:
            if is_first and stop.was_warned:
                _requeue()
            raise
        leave_process_group()
    if is_first:
        print_closing_table(
            figures, f"{config['data']['name']} data, test split", folder.best_checkpoint, folder.metrics
        )
    return figures


def run_job(composed: DictConfig) -> float:
    """Gives the validation accuracy, for sweepers that optimise."""
    hydra, config = HydraConfig.get(), to_plain(composed)
    folder, overrides, resume = (
        RunFolder(Path(hydra.runtime.output_dir)),
        list(hydra.overrides.task),
        config.pop("resume"),
    )
    if hydra.mode == RunMode.MULTIRUN:
        require(resume is None, "To continue a sweep, run its command again, with no resume=.")
        return run_sweep_job(config, folder, overrides)
    if resume is not None:
        same = Path(str(resume)).resolve() == folder.path.resolve()
        require(same, "A resumed run stays in its folder: drop hydra.run.dir. To branch off, copy the folder first.")
    return train_here(config, folder, overrides, resumes=resume is not None)["val/puzzle_acc"]
