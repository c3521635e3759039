"""A long run loses no work, and reports nothing stale."""

import argparse
import contextlib
import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import enso
from enso.cli import sweep as staleness
from enso.data.module import DataSettings, EvaluationSettings, RowData
from enso.data.sources import FileSource
from enso.system import writing
from enso.system.compiled import compiled
from enso.tasks.sudoku.rules import to_text
from enso.training.module import EnsoModule
from tests.commands import (
    BRIEF,
    TINY,
    TINY_JEPA,
    checkpoint,
    evaluate,
    figures,
    finish,
    start,
    train,
    wait_for,
)
from tests.samples import AMBIGUOUS, kaggle_csv

ENDLESS = [*TINY, "trainer.max_steps=5000", "trainer.val_check_interval=5000", "trainer.compile=false"]
ENDLESS += ["trainer.checkpoint_every_n_steps=3", "hydra.run.dir=run"]


@pytest.fixture
def copied_run(finished_run):
    return shutil.copytree(finished_run, Path("run"))


@pytest.mark.parametrize("lost", [["last"], ["last", "best"], ["last", "step-*"]], ids=str)
def test_with_checkpoints_missing_a_run_goes_on_from_the_newest(copied_run, finished_run, lost):
    for name in lost:
        for path in Path("run/checkpoints").glob(f"{name}.ckpt"):
            path.unlink()
    newest = max(checkpoint("run", path.stem)["global_step"] for path in Path("run/checkpoints").iterdir())
    assert f"Continuing from update {newest}" in train("resume=run").succeeded().err
    assert figures("run") == figures(finished_run)
    assert checkpoint("run", "best")["global_step"] == figures(finished_run)["best_step"]


def test_with_results_and_no_checkpoint_it_refuses(copied_run, finished_run):
    shutil.rmtree("run/checkpoints")
    for command in (["resume=run"], [*TINY, "hydra.run.dir=run"]):
        train(*command).failed_with("no checkpoint")
    assert Path("run/weights.safetensors").read_bytes() == (finished_run / "weights.safetensors").read_bytes()


def test_an_old_last_checkpoint_does_not_undo_newer_ones(copied_run):
    shutil.copy("run/checkpoints/step-5.ckpt", "run/checkpoints/last.ckpt")
    assert "Continuing from update 12" in train("resume=run", "trainer.max_steps=13").succeeded().err


def test_with_other_validation_puzzles_the_kept_checkpoints_are_scored_again(copied_run):
    train("resume=run", "eval.val_puzzles=2", "trainer.max_steps=13").succeeded()
    ranking = checkpoint("run")["callbacks"]["Checkpointing"]["ranking"]
    assert [entry["val/puzzles"] for entry in ranking] == [2, 2, 2]
    assert checkpoint("run", "best")["global_step"] == ranking[0]["step"] == figures("run")["best_step"]
    evaluate("checkpoint=run", "split=val", "eval.test_puzzles=2", "hydra.run.dir=again").succeeded()
    assert figures("again")["test/cell_acc"] == figures("run")["val/cell_acc"]


@pytest.mark.slow
def test_a_sweep_reuses_a_result_only_for_the_same_config_and_data(monkeypatch):
    for name, count in (("a.csv", 40), ("copy.csv", 40), ("b.csv", 30)):
        Path(name).write_text(kaggle_csv(count))
    sweep = ["-m", *TINY, *BRIEF, "data=file", "hydra.sweep.dir=sweep"]
    train(*sweep, "data.path=a.csv").succeeded()
    first = figures("sweep/0")
    assert "other code" not in train(*sweep, "data.path=copy.csv").succeeded().err

    with monkeypatch.context() as patch:
        patch.setattr(staleness, "code_fingerprint", lambda _: "edited")
        assert "ran with other code. Add sweep.redo=true" in train(*sweep, "data.path=a.csv").succeeded().err
    for changed, words in (
        (["data.path=b.csv"], "other data"),
        (["data.path=a.csv", "eval.test_puzzles=1"], "test_puzzles=5"),
    ):
        outcome = train(*sweep, *changed)
        assert (outcome.status, words in outcome.err, "(1 failed)" in outcome.out) == (1, True, True)

    train(*sweep, "data.path=b.csv", "sweep.redo=true").succeeded()
    assert "on 26 puzzles" in Path("sweep/0/train.log").read_text()
    assert [figures(folder) for folder in Path("sweep/replaced").iterdir()] == [first]


@pytest.mark.slow
def test_a_second_optuna_study_in_one_folder_reports_only_what_it_trained():
    study = [
        "-m",
        *TINY,
        *BRIEF,
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=1",
        "hydra.sweeper.n_jobs=1",
        "optim.lr=interval(0.001,0.1)",
    ]
    study += ["hydra.sweeper.direction=maximize", "sweep.objective=val/cell_acc", "hydra.sweep.dir=sweep"]
    for seed, job in enumerate(["0", "0.1"]):
        train(*study, f"hydra.sweeper.sampler.seed={seed}").succeeded()
        best = yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())
        assert best["best_value"] == figures(f"sweep/{job}")["val/cell_acc"] > 0
        assert (
            best["best_params"]["optim.lr"]
            == yaml.safe_load(Path(f"sweep/{job}/config.yaml").read_text())["optim"]["lr"]
        )
    train(*TINY, "sweep.objective=test/puzzle_acc").failed_with("must not be a figure of the test")


def test_repeats_are_counted_and_share_a_split(caplog):
    header, *rows = kaggle_csv(36).splitlines()
    Path("p.csv").write_text(
        "\n".join(
            [
                header,
                *rows,
                *rows[::-1],
                rows[0],
                f"{AMBIGUOUS},{rows[0][82:].translate({49: ord(rows[0][82]), ord(rows[0][82]): 49})}",
            ]
        )
    )

    def splits(**settings):
        data = RowData(FileSource(path=Path("p.csv")), DataSettings(8, 8, 0.25, 0.25, **settings), EvaluationSettings())
        return [
            list(map(to_text, data.split(name).gather(np.arange(data.size(name)))[0]))
            for name in ("train", "val", "test")
        ]

    grouped = splits(group_repeats=True)
    assert (sum(map(len, grouped)), sum(len(set(part)) for part in grouped)) == (74, 37)
    assert "repeat an earlier puzzle: 37" in caplog.text
    assert "several solutions: 1" in caplog.text
    assert [len(part) for part in splits()] == [38, 18, 18]  # as runs that began without it were split


@pytest.mark.slow
def test_sigterm_to_loader_workers_too_still_saves():
    process = start("enso.train", *ENDLESS, "data.num_workers=2", is_session=True)
    wait_for("run/checkpoints/last.ckpt", process)
    os.killpg(process.pid, signal.SIGTERM)
    outcome = finish(process)
    assert outcome.status == 143, outcome.err
    assert f"Stopped at update {checkpoint('run')['global_step']}." in outcome.err


@pytest.mark.slow
def test_a_warning_while_torch_is_imported_does_not_kill():
    process = start("enso.train", *ENDLESS, is_cold=True)
    while "libtorch" not in Path(f"/proc/{process.pid}/maps").read_text():
        time.sleep(0.01)
    process.send_signal(signal.SIGUSR1)
    outcome = finish(process)
    assert (outcome.status, "Stopped before" in outcome.err) == (143, True)


@pytest.mark.slow
def test_a_killed_rank_gets_a_message():
    Path("telling.py").write_text("import os\nopen(f\"rank{os.getenv('LOCAL_RANK')}\", 'w').write(str(os.getpid()))\n")
    process = start("enso.train", *ENDLESS, "trainer.devices=2", "plugins=[telling]")
    wait_for("run/checkpoints/last.ckpt", process)
    os.kill(int(Path("rank1").read_text()), signal.SIGKILL)
    finish(process).failed_with("Another rank has died")


def test_a_batch_too_large_for_memory_gets_a_message(monkeypatch):
    monkeypatch.setattr(EnsoModule, "training_step", lambda self, batch: torch.empty(2**50))
    train(*TINY).failed_with("not enough memory", "data.micro_batch_size")


def test_without_flock_a_dead_holder_blocks_nobody_and_a_living_one_does(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(writing, "_LEASE_SECONDS", 0.6)
    holder = "from enso.system.writing import SoftFileLease as Lease; lease = Lease('lock.held', lease_duration=0.6); "
    subprocess.run([sys.executable, "-c", holder + "lease.acquire(); import os; os._exit(0)"], check=True)
    assert Path("lock.held").exists()
    with (
        writing.locked(Path("lock"), timeout=5),
        pytest.raises(TimeoutError),
        writing.locked(Path("lock"), timeout=0.5),
    ):
        pass
    assert not Path("lock.held").exists()


@pytest.mark.parametrize("name", ["données a=(b) it's, [1].csv", "2024", "~/mine.csv"])
@pytest.mark.slow
def test_paths_are_taken_as_typed(monkeypatch, name):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path(name).expanduser().write_text(kaggle_csv())
    train(*TINY, "data=file", f"data.path={name}", "trainer.max_steps=1", "hydra.run.dir=~/run é=1").succeeded()
    assert "from update 1" in train("resume=run é=1/checkpoints/last.ckpt", "trainer.max_steps=2").succeeded().err
    assert not Path("~").exists()


def test_resuming_from_an_older_checkpoint_is_explained(copied_run):
    train("resume=run/checkpoints/step-5.ckpt").failed_with("newest checkpoint", "checkpoint=")


def test_a_kernel_needs_nowhere_to_be_cached(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert compiled(lambda value: value + 1)(1) == 2


def test_validation_compiles_nothing():
    graphs = []
    module, data = enso.build(*TINY_JEPA)
    module.model.decoder.compile(backend=lambda graph, _: graphs.append(graph) or graph.forward)
    module.score(data.val_dataloader())
    assert not graphs
    module.model(data.training_batches(2)[0])
    assert graphs


@pytest.mark.slow
def test_loader_workers_under_forkserver_train_obey_the_run_and_survive_a_schedulers_signal():
    """It is how Python 3.14 starts them."""
    Path("served.py").write_text(
        "import multiprocessing\nfrom enso import train\n"
        "if __name__ == '__main__':\n    multiprocessing.set_start_method('forkserver')\n"
        "    multiprocessing.set_forkserver_preload(['enso.data.batches'])\n    train.main()\n"
    )
    process = start(
        "served", *ENDLESS, "data.num_workers=2", "trainer.steps_per_epoch=2", is_cold=True, is_session=True
    )
    wait_for("run/checkpoints/last.ckpt", process)
    os.killpg(process.pid, signal.SIGTERM)
    outcome = finish(process)
    assert (outcome.status, "Traceback" in outcome.err) == (143, False), outcome.err


@pytest.mark.slow
def test_a_program_ends_while_its_loader_workers_live_under_forkserver():
    """Python ends them with SIGTERM, and waits. They get it blocked if the tracker already runs, as on Python 3.14."""
    Path("live.py").write_text(
        "import multiprocessing.resource_tracker\nfrom enso.data.batches import BatchLoader\n"
        "if __name__ == '__main__':\n    multiprocessing.set_start_method('forkserver')\n"
        "    multiprocessing.resource_tracker.ensure_running()\n"
        "    batches = iter(BatchLoader(range(100), num_workers=1))\n    print(int(next(batches)))\n"
    )
    process = start("live", is_cold=True, is_session=True)
    try:
        assert process.communicate(timeout=60)[0] == "0\n"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_hydras_parser_starts_where_argparse_checks_help_texts(monkeypatch):
    """As Python 3.14's does."""
    add = argparse.ArgumentParser.add_argument

    def checking(self, *given, **named):
        action = add(self, *given, **named)
        self._check_help(action)
        return action

    monkeypatch.setattr(argparse.ArgumentParser, "_check_help", lambda _, one: "%" in (one.help or ""), raising=False)
    monkeypatch.setattr(argparse.ArgumentParser, "add_argument", checking)
    assert "max_steps: 12" in train(*TINY, "--cfg", "job").succeeded().out
