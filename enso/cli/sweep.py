"""Multirun: each job in a process of its own, so that DDP's ranks replay one job and not the sweep."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from enso.cli.resume import continued_config
from enso.errors import EnsoError, require
from enso.results.runs import RunFolder
from enso.results.sweeps import find_jobs, rank_jobs, save_ranking
from enso.system.signals import STOPPED_STATUS, WARNINGS, StopRequest

IN_SWEEP = "ENSO_SWEEP_JOB"


class SweepWatcher(Callback):
    """Hydra does not tell its caller where a sweep went."""

    folder: Path | None = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        SweepWatcher.folder = Path(config.hydra.sweep.dir)


def _run_process(folder: RunFolder) -> int:
    quoted = str(folder.path).replace("'", "\\'")
    process = subprocess.Popen(
        [sys.executable, "-m", "enso.train", f"resume='{quoted}'"], env=os.environ | {IN_SWEEP: "1"}
    )
    with StopRequest(lambda _: process.send_signal(signal.SIGTERM)) as stop:
        stop.listen()
        status = process.wait()
    if stop.requested and not (status == 0 and "SLURM_JOB_ID" in os.environ):
        for warning in set(stop.received) & set(WARNINGS):
            if callable(requeue := stop.earlier_handlers[signal.Signals(warning)]):
                requeue(warning, None)  # submitit's handler, now that the checkpoint is safe
        print("The sweep was stopped. Run the same command to continue it.", file=sys.stderr)
        sys.exit(STOPPED_STATUS)
    return status


def run_sweep_job(config: dict[str, Any], folder: RunFolder, overrides: list[str]) -> float:
    """Never raises for a failed job, since Hydra would drop the jobs of later batches."""
    require("TORCHELASTIC_RUN_ID" not in os.environ, "A sweep cannot run under torchrun. Use trainer.devices=N.")
    is_first = os.environ.get("SLURM_PROCID", "0") == "0"
    if config["logger"]["wandb"]:
        config["logger"]["group"] = config["logger"].get("group") or f"sweep-{folder.path.parent.name}"
    try:
        config = continued_config(folder, config)
        if folder.metrics.exists():
            print(f"Job {folder.path.name} is already finished.", file=sys.stderr)
            status = 0
        else:
            print(f"Job {folder.path.name}: {' '.join(overrides)}", file=sys.stderr)
            folder.write_config(config)
            if is_first:
                folder.note(overrides=overrides)
            status = _run_process(folder)
    except EnsoError as error:
        print(f"Error: {error}", file=sys.stderr)
        status = 1
    if is_first:
        folder.note(exit_status=status)
    return float(folder.figures().get("val/puzzle_acc", 0.0)) if status == 0 else 0.0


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
