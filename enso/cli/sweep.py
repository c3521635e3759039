"""Multirun: each job in a process of its own, so that DDP's ranks replay one job and not the sweep."""

import atexit
import math
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from enso.cli.compose import continued_config, why_another_run
from enso.cli.hydra_app import quoted
from enso.errors import ConfigError, EnsoError, TrialFailedError, require
from enso.runs.comparison import find_jobs, rank_jobs, save_ranking
from enso.runs.folder import RunFolder, code_fingerprint
from enso.system import slurm
from enso.system.settings import suggest
from enso.system.signals import STOPPED_STATUS, WARNINGS, StopRequest

IN_SWEEP = "ENSO_SWEEP_JOB"


def _data_fingerprint(config: dict[str, Any]) -> str:
    from enso.data.module import EvaluationSettings
    from enso.tasks.base import build_task
    from enso.training.recipe import build_data, make_data

    return make_data(*build_data(config["data"], build_task(config.get("task"))), EvaluationSettings()).fingerprint


def why_stale(folder: RunFolder, config: dict[str, Any], overrides: list[str]) -> str | None:
    if change := why_another_run(folder, config, overrides, reuses=True):
        return f"holds another run, with {change}"
    if trained_on := folder.has_work() and folder.record().get("data_fingerprint"):
        as_begun = {"group_repeats": folder.config()["data"].get("group_repeats", False)}
        if trained_on != _data_fingerprint(config | {"data": config["data"] | as_begun}):
            return "was trained on other data"
    return None


def has_other_code(folder: RunFolder, config: dict[str, Any]) -> bool:
    return folder.has_work() and folder.record().get("code") != code_fingerprint(config.get("plugins") or [])


def set_aside(folder: RunFolder) -> None:
    """Out of the sweep's tables, and not lost."""
    name = f"{folder.path.name}-{time.strftime('%Y%m%d-%H%M%S')}-{folder.record().get('id')}"
    place = folder.path.parent / "replaced" / name
    place.parent.mkdir(exist_ok=True)
    folder.path.rename(place)
    folder.path.mkdir()


@dataclass(frozen=True)
class SweepSettings:
    objective: str = "val/puzzle_acc"
    redo: bool = False

    def __post_init__(self) -> None:
        require(not self.objective.startswith("test/"), "sweep.objective must not be a figure of the test: use val/.")


class SweepWatcher(Callback):
    """Hydra does not tell its caller where a sweep went."""

    folder: Path | None = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        SweepWatcher.folder = Path(config.hydra.sweep.dir)


def _wait(process: "subprocess.Popen[bytes]", folder: RunFolder) -> int:
    """Under SLURM, a task that has failed says so, or the others would wait for it until their time-out."""
    while True:
        try:
            return process.wait(timeout=1)
        except subprocess.TimeoutExpired:
            if slurm.tasks() > 1 and slurm.marker(folder.path, "failed").exists():
                process.kill()


def _run_process(folder: RunFolder, plugins: list[str]) -> int:
    command = [sys.executable, "-m", "enso.train", f"resume={quoted(folder.path)}", f"plugins=[{','.join(plugins)}]"]
    own = {IN_SWEEP: str(folder.path), slurm.TASK_PID: str(os.getpid())}
    started: list[subprocess.Popen[bytes]] = []
    with StopRequest(lambda _: started[0].terminate() if started else None) as stop:
        stop.listen()
        status = STOPPED_STATUS
        if not stop.requested:
            # An id from the environment would put all jobs into one W&B run.
            started.append(
                subprocess.Popen(command, env={k: v for k, v in os.environ.items() if k != "WANDB_RUN_ID"} | own)
            )
            status = _wait(started[0], folder)
    if (stop.requested and not (status == 0 and "SLURM_JOB_ID" in os.environ)) or status == STOPPED_STATUS:
        for warning in sorted(set(stop.received) & set(WARNINGS))[-1:]:
            handler = stop.earlier_handlers[signal.Signals(warning)]
            is_submitits = callable(handler) and not isinstance(getattr(handler, "__self__", None), StopRequest)
            slurm.requeue(folder.path, partial(cast(Any, handler), warning, None) if is_submitits else None)
        print("The sweep was stopped. Run the same command to continue it.", file=sys.stderr)
        sys.exit(STOPPED_STATUS)
    return status


def _trial_folder(folder: RunFolder, config: dict[str, Any], overrides: list[str]) -> RunFolder:
    """An optimiser numbers its trials from 0 in each study, and asks for other values."""
    name, place = folder.path.name, 0
    while why_another_run(folder, config, overrides, reuses=True):
        place += 1
        folder = RunFolder(folder.path.with_name(f"{name}.{place}"))
    return folder


def _make_current(folder: RunFolder, config: dict[str, Any], overrides: list[str], redo: bool) -> None:
    """Afterwards the folder holds this very job, or none."""
    stale, job = why_stale(folder, config, overrides), f"Job {folder.path.name}"
    if not redo:
        require(not stale, f"{folder.path} {stale}. Add sweep.redo=true to train it again, or choose another folder.")
        if has_other_code(folder, config):
            print(f"{job} ran with other code. Add sweep.redo=true to train it again.", file=sys.stderr)
    elif not slurm.is_first_task():
        slurm.wait_for(folder.path.parent, f"current-{folder.path.name}")
    else:
        if stale or has_other_code(folder, config):
            set_aside(folder)
        slurm.announce(folder.path.parent, f"current-{folder.path.name}")


def _run_or_reuse(config: dict[str, Any], folder: RunFolder, overrides: list[str], redo: bool) -> int:
    require(
        not config["trainer"].get("fast_dev_run"), "trainer.fast_dev_run keeps no figures, so a sweep cannot use it."
    )
    _make_current(folder, config, overrides, redo)
    if folder.metrics.exists():
        print(f"Job {folder.path.name} is already finished.", file=sys.stderr)
        return 0
    print(f"Job {folder.path.name}: {' '.join(overrides)}", file=sys.stderr)
    folder.write_config(continued_config(folder, config, overrides))
    if slurm.is_first_task():
        folder.note(overrides=overrides)
    return _run_process(folder, config.get("plugins") or [])


def run_sweep_job(
    config: dict[str, Any],
    folder: RunFolder,
    overrides: list[str],
    settings: SweepSettings | None = None,
    optimises: bool = False,
) -> float:
    """A failed job gives NaN, since Hydra would drop the jobs of later batches. Only an optimiser gets an error."""
    require("TORCHELASTIC_RUN_ID" not in os.environ, "A sweep cannot run under torchrun. Use trainer.devices=N.")
    settings = settings or SweepSettings()
    if config["logger"].get("wandb"):
        config["logger"]["group"] = config["logger"].get("group") or f"sweep-{folder.path.parent.name}"
    try:
        folder = _trial_folder(folder, config, overrides) if optimises else folder
        status = _run_or_reuse(config, folder, overrides, settings.redo)
    except EnsoError as error:
        print(f"Error: {error}", file=sys.stderr)
        status = 1
    if slurm.is_first_task():
        folder.note(exit_status=status)
    if status:
        slurm.announce(folder.path, "failed")
        if slurm.is_task():  # after submitit has stored the result, so that the sweep still gets its table
            atexit.register(_exit_with, status)
        if optimises:
            raise TrialFailedError(f"Job {folder.path.name} failed, so it has no value for the optimiser.")
        return math.nan
    if not slurm.is_first_task():
        slurm.wait_until(folder.metrics.exists)
    figures = folder.figures()
    hint = suggest(settings.objective, list(figures))
    if optimises and settings.objective not in figures:
        raise ConfigError(f"sweep.objective={settings.objective} is not in {folder.metrics}.{hint}")
    return float(figures.get(settings.objective, math.nan))


def _exit_with(status: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status if status > 0 else 128 - status)


def finish_sweep() -> None:
    from enso.cli.tables import print_ranking

    folder, SweepWatcher.folder = SweepWatcher.folder, None
    if folder is None:
        return
    jobs = find_jobs(folder)
    ranking = rank_jobs(jobs)
    save_ranking(ranking, folder / "sweep.csv")
    print_ranking(ranking, folder / "sweep.csv")
    if failed := [job.path.name for job in jobs if job.record().get("exit_status") or not job.metrics.exists()]:
        raise EnsoError(
            f"{len(failed)} of {len(jobs)} jobs failed: {', '.join(failed)}. The same command redoes only those."
        )
