"""The real entry points, called in this process or started as new ones."""

import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import torch

import enso.eval
import enso.train
from enso.cli.main import main
from enso.runs.folder import read_curves
from tests.warm_start import ColdPopen

ROOT = Path(__file__).parents[1]
SMALL_EVALUATION = ["eval.val_puzzles=5", "eval.test_puzzles=5", "solver.steps=8"]
TINY = [
    "+experiment=smoke",
    "data.limit=90",
    "loss.lambda_ic=0.3",
    "data.batch_size=4",
    "episode.unroll=2",
    "trainer.max_steps=12",
    "trainer.val_check_interval=5",
    "trainer.log_every_n_steps=2",
    *SMALL_EVALUATION,
]
BRIEF = ["trainer.max_steps=2"]  # where the updates are beside the point
TINY_JEPA = [*TINY, "model=jepa_tiny", "solver.chains=2", "solver.steps=2"]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def succeeded(self):
        assert self.status == 0, self.err
        return self

    def failed_with(self, *words):
        assert self.status != 0
        assert "Traceback" not in self.err, self.err
        assert self.err.count("Error: ") == 1, self.err
        for word in words:
            assert word in self.err, self.err
        return self


def _call(entry, arguments, stdin=b""):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["enso", *map(str, arguments)]),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        mock.patch.dict(os.environ),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            status = entry() or 0
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def train(*overrides):
    return _call(enso.train.main, overrides)


def evaluate(*overrides):
    return _call(enso.eval.main, overrides)


def enso_command(*arguments, stdin=b""):
    return _call(main, arguments, stdin)


def start(*arguments, env=None, is_cold=False, is_session=False):
    """A cold process starts from nothing, and is this one's own child."""
    return (ColdPopen if is_cold else subprocess.Popen)(
        [sys.executable, "-m", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=is_session,
        env=os.environ | (env or {}),
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return Outcome(process.returncode, out, err)


def run(*arguments, **how):
    return finish(start(*arguments, **how))


def wait_for(path, process):
    deadline = time.monotonic() + 200
    while not Path(path).exists():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def figures(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def checkpoint(folder, name="last"):
    return torch.load(Path(folder) / "checkpoints" / f"{name}.ckpt", weights_only=True)


def same_weights(first, second):
    ours, theirs = checkpoint(first)["state_dict"], checkpoint(second)["state_dict"]
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def curve(folder, name):
    return [row[name] for row in read_curves(Path(folder) / "metrics.csv") if name in row]


def code_blocks(page, language):
    return [part.split("```")[0] for part in (ROOT / "docs" / page).read_text().split(f"```{language}\n")[1:]]
