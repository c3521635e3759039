import os
import shutil
import signal
from pathlib import Path

import pytest

from enso.runs.folder import read_curves
from enso.training.callbacks import TargetEma
from enso.training.module import EnsoModule
from tests.commands import TINY, TINY_JEPA, checkpoint, figures, same_weights, train


def train_until_signal(monkeypatch, step, *overrides, number=signal.SIGTERM, hook=(TargetEma, "on_train_batch_end")):
    original = getattr(*hook)

    def signalling(self, *given, **named):
        if (self if isinstance(self, EnsoModule) else given[0]).global_step == step:
            os.kill(os.getpid(), number)
        return original(self, *given, **named)

    with monkeypatch.context() as patch:
        patch.setattr(*hook, signalling)
        outcome = train(*overrides)
    assert outcome.status == 143, outcome.err
    assert "resume=" in outcome.err


def logged(folder):
    return [(row["step"], row.get("val/cell_acc")) for row in read_curves(Path(folder) / "metrics.csv")]


@pytest.mark.parametrize("step", [4, 5, 12])
@pytest.mark.slow
def test_a_run_stopped_at_any_update_ends_as_one_never_stopped(monkeypatch, finished_run, step):
    train_until_signal(monkeypatch, step, *TINY, "hydra.run.dir=run")
    assert step - checkpoint("run")["global_step"] in (0, 1)
    train("resume=run").succeeded()
    assert same_weights("run", finished_run)
    assert figures("run") == figures(finished_run)
    assert logged("run") == logged(finished_run)
    assert not Path("outputs").exists()


@pytest.mark.slow
def test_a_run_stopped_in_validation_and_again_in_its_test(monkeypatch, finished_run):
    train_until_signal(monkeypatch, 10, *TINY, "hydra.run.dir=run", hook=(EnsoModule, "on_validation_epoch_start"))
    train_until_signal(monkeypatch, 12, "resume=run", hook=(EnsoModule, "on_test_epoch_start"))
    train(*TINY, "resume=run").succeeded()
    assert figures("run") == figures(finished_run)
    assert logged("run") == logged(finished_run)


@pytest.mark.slow
def test_the_jepa_resumes_mid_epoch_with_its_dropout_and_target(monkeypatch):
    recipe = [*TINY_JEPA, "model.dropout=0.1", "data.micro_batch_size=2", "trainer.steps_per_epoch=null"]
    train(*recipe, "hydra.run.dir=whole").succeeded()
    train_until_signal(monkeypatch, 7, *recipe, "hydra.run.dir=run", number=signal.SIGUSR1)
    assert "Continuing from update 7" in train(*recipe, "hydra.run.dir=run").succeeded().err
    assert same_weights("run", "whole")


def test_a_finished_run_can_be_made_longer(finished_run):
    shutil.copytree(finished_run, "run")
    train("resume=run", "trainer.max_steps=16").succeeded()
    assert [step for step, score in logged("run") if score] == [5, 10, 12, 15, 16]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["resume=run", "loss.lambda_ic=9"], "keeps its settings"),
        (["resume=run", "model=jepa_tiny"], "cannot be applied"),
        (["resume=run", "trainer.max_steps=3"], "already run"),
        (["resume=absent"], "not a run folder"),
        ([*TINY, "seed=5", "hydra.run.dir=run"], "holds another run"),
    ],
)
def test_a_run_is_never_mixed_with_another(finished_run, overrides, words):
    shutil.copytree(finished_run, "run")
    train(*overrides).failed_with(words)
    assert figures("run") == figures(finished_run)
    assert os.listdir() == ["run"]


def test_under_slurm_a_warning_saves_and_then_requeues(monkeypatch):
    stand_in = Path("scontrol")
    stand_in.write_text('#!/bin/sh\ntest -f run/checkpoints/last.ckpt && echo "$@" > requeued\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    for name, value in {
        "JOB_ID": "7",
        "STEP_ID": "0",
        "NTASKS": "1",
        "PROCID": "0",
        "LOCALID": "0",
        "NODEID": "0",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    train_until_signal(monkeypatch, 3, *TINY, "hydra.run.dir=run", number=signal.SIGUSR1)
    assert Path("requeued").read_text() == "requeue 7\n"
    train(*TINY, "trainer.devices=2").failed_with("tasks per node must equal")
