"""No lost work: SIGTERM, `kill -9` at random moments, and (as root) a disk that really fills up.

python benchmarks/resilience.py [--kills 20] [--ranks 1 2]
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from enso.runs.folder import RunFolder
from enso.runs.trained import read_checkpoint

RECIPE = [
    "+experiment=smoke",
    "data.batch_size=4",
    "trainer.checkpoint_every_n_steps=1",
    "trainer.val_check_interval=10",
]
RECIPE += ["trainer.max_steps=300", "trainer.compile=false", "trainer.threads=1", "eval.val_puzzles=4"]


def start(*overrides: str) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "enso.train", *overrides]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def finish(process: subprocess.Popen[str], status: int = 0) -> str:
    errors = process.communicate()[1]
    assert process.returncode == status, errors
    return errors


def wait_for_a_save(folder: RunFolder, process: subprocess.Popen[str]) -> None:
    def saved_at() -> int:
        return folder.last_checkpoint.stat().st_mtime_ns if folder.last_checkpoint.exists() else 0

    before = saved_at()
    while saved_at() == before:
        assert process.poll() is None, "the run ended early: " + process.communicate()[1]
        time.sleep(0.005)


def assert_same_weights(first: RunFolder, second: RunFolder) -> None:
    ours, theirs = (read_checkpoint(folder.last_checkpoint)["state_dict"] for folder in (first, second))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def interrupt(whole: RunFolder, folder: RunFolder, recipe: list[str], number: signal.Signals, times: int) -> None:
    steps, moments = [], random.Random(0)
    for attempt in range(times):
        process = start(f"resume={folder.path}") if attempt else start(*recipe, f"hydra.run.dir={folder.path}")
        wait_for_a_save(folder, process)
        time.sleep(moments.uniform(0, 0.4))
        os.killpg(process.pid, number)
        finish(process, 143 if number == signal.SIGTERM else -number)
        checkpoints = {path.name: read_checkpoint(path) for path in folder.checkpoints.glob("*.ckpt")}
        steps.append(checkpoints["last.ckpt"]["global_step"])
    finish(start(f"resume={folder.path}"))
    assert_same_weights(whole, folder)
    print(f"  {number.name} after updates {steps}: resumed each time, and ended with the same weights")


def fill_the_disk(whole: RunFolder, disk: Path, recipe: list[str]) -> None:
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m", "none", disk], capture_output=True, check=False
    ).returncode:
        print("  Full disk: not tried, since a small file system cannot be mounted")
        return
    try:
        folder = RunFolder(disk / "run")
        message = finish(start(*recipe, f"hydra.run.dir={folder.path}"), 1).splitlines()[-1]
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        refusal = finish(start(f"resume={folder.path}"), 1).splitlines()[-1]
        subprocess.run(["mount", "-o", "remount,rw,size=50m", disk], check=True)
        finish(start(f"resume={folder.path}"))
        assert_same_weights(whole, folder)
        print(f"  Full disk: {message}\n  Read-only: {refusal}\n  Given room, it ended with the same weights")
    finally:
        subprocess.run(["umount", disk], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="on one rank; more ranks get a tenth as many")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    for ranks in options.ranks:
        print(f"{ranks} rank(s)")
        recipe = [*RECIPE, f"trainer.devices={ranks}"]
        with tempfile.TemporaryDirectory() as scratch:
            whole, stopped, killed = (RunFolder(Path(scratch, name)) for name in ("whole", "stopped", "killed"))
            finish(start(*recipe, f"hydra.run.dir={whole.path}"))
            interrupt(whole, stopped, recipe, signal.SIGTERM, 2)
            interrupt(
                whole, killed, recipe, signal.SIGKILL, options.kills if ranks == 1 else max(1, options.kills // 10)
            )
            fill_the_disk(whole, Path(scratch, "disk"), recipe)


if __name__ == "__main__":
    main()
