"""What SLURM says of this process, and requeueing. Nothing here imports torch."""

import logging
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from enso.errors import describe

log = logging.getLogger(__name__)
_INTERACTIVE_STEPS = ("4294967290", "-6")  # salloc's own shell
_LONGEST_WAIT = 120  # seconds
TASK_PID = "ENSO_TASK_PID"  # set for a child that does a task's work


def is_interactive() -> bool:
    """Started from the shell of `salloc` or `srun --pty`, and not by `srun` itself."""
    if os.environ.get("SLURM_STEP_ID") in _INTERACTIVE_STEPS:
        return True
    is_shell = "SLURM_PTY_PORT" in os.environ or os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive")
    return is_shell and os.environ.get("SLURM_TASK_PID") not in (str(os.getpid()), os.environ.get(TASK_PID, ""))


def is_task() -> bool:
    """Started by `srun`, and not as an interactive shell or a wrapper of torchrun."""
    return "SLURM_STEP_ID" in os.environ and not is_interactive() and "TORCHELASTIC_RUN_ID" not in os.environ


def tasks() -> int:
    return int(os.environ.get("SLURM_NTASKS", "1")) if is_task() else 1


def is_first_task() -> bool:
    return not is_task() or os.environ.get("SLURM_PROCID", "0") == "0"


def job_name() -> str | None:
    """As `scontrol` takes it. For one task of each array, `SLURM_JOB_ID` names the whole array."""
    array, task = (os.environ.get(f"SLURM_ARRAY_{part}_ID") for part in ("JOB", "TASK"))
    return f"{array}_{task}" if array and task else os.environ.get("SLURM_JOB_ID")


def marker(folder: Path, event: str) -> Path:
    """A file by which the tasks of this very step tell each other of an event."""
    attempt = "-".join(os.environ.get(f"SLURM_{name}", "0") for name in ("JOB_ID", "RESTART_COUNT", "STEP_ID"))
    return folder / f".{event}-{attempt}"


def announce(folder: Path, event: str) -> None:
    if tasks() > 1:
        with suppress(OSError):
            marker(folder, event).touch()


def wait_until(happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    while not happened() and time.monotonic() < deadline:
        time.sleep(0.1)


def wait_for(folder: Path, event: str) -> None:
    wait_until(marker(folder, event).exists)


def requeue(folder: Path, ask: Callable[[], object] | None = None) -> None:
    """Every task calls it. The first asks, and the others wait, since a task that exits can end the step."""
    job = job_name()
    if not job or is_interactive():
        return
    if not is_first_task():
        wait_for(folder, "requeued")
        return
    try:
        (ask or (lambda: subprocess.run(["scontrol", "requeue", job], check=True)))()
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("The job was not requeued (%s). Its work is saved, so submit it again.", describe(error))
    finally:
        announce(folder, "requeued")
