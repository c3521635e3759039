import csv
import signal
import statistics
from pathlib import Path
from unittest import mock

import hydra
import pytest
import yaml

from enso.cli import sweep
from enso.cli.hydra_app import CONF
from enso.system.writing import as_text_cell
from tests.commands import BRIEF, TINY, checkpoint, enso_command, figures, finish, start, train, wait_for
from tests.samples import kaggle_csv

pytestmark = pytest.mark.slow


def test_a_failed_job_spares_the_others_and_alone_is_redone():
    Path("there.csv").write_text(kaggle_csv())
    command = ["-m", *TINY, *BRIEF, "data=file", "data.path=late.csv,there.csv", "seed=0,1"]
    train(*command).failed_with("2 of 4 jobs failed")
    (folder,) = Path("outputs/sweeps").iterdir()
    finished = (folder / "3/metrics.json").stat().st_mtime_ns
    assert enso_command("report", folder).status == 0
    assert "failed, with nothing logged" in (folder / "report.html").read_text()

    Path("late.csv").write_text(kaggle_csv(30))
    train(*command).succeeded()
    assert (folder / "3/metrics.json").stat().st_mtime_ns == finished
    with (folder / "sweep.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    scores = [(float(row["val/puzzle_acc_mean"]), float(row["val/cell_acc_mean"])) for row in rows]
    assert scores == sorted(scores, reverse=True)
    (row,) = [row for row in rows if row["data.path"] == "there.csv"]
    by_seed = [figures(folder / job)["val/cell_acc"] for job in "23"]
    assert float(row["val/cell_acc_mean"]) == pytest.approx(statistics.mean(by_seed))
    assert float(row["val/cell_acc_std"]) == pytest.approx(statistics.stdev(by_seed))


def test_each_job_has_its_batch_size_and_a_wandb_run_in_the_sweeps_group():
    fixed = [override for override in TINY if not override.startswith("data.batch_size")]
    train(
        "-m", *fixed, *BRIEF, "data.batch_size=2,4", "logger=wandb", "logger.offline=true", "hydra.sweep.dir=mine"
    ).succeeded()
    assert [len(checkpoint(f"mine/{job}")["carried"]["latents"]) for job in "01"] == [2, 4]
    assert len({path.name for path in Path("mine").glob("*/wandb/offline-*/*.wandb")}) == 2
    groups = {yaml.safe_load(path.read_text())["logger"]["group"] for path in Path("mine").glob("*/config.yaml")}
    assert groups == {"sweep-mine"}


def test_sigterm_saves_the_running_job_and_starts_no_other():
    longer = [
        "trainer.max_steps=5000",
        "trainer.compile=false",
        "trainer.val_check_interval=5000",
        "trainer.checkpoint_every_n_steps=5",
    ]
    fixed = [override for override in TINY if not override.startswith("trainer")]
    process = start("enso.train", "-m", *fixed, *longer, "seed=0,1", "hydra.sweep.dir=sweep")
    wait_for("sweep/0/checkpoints/last.ckpt", process)
    process.send_signal(signal.SIGTERM)
    outcome = finish(process)
    assert (outcome.status, "Stopped at update" in outcome.err) == (143, True)
    assert not Path("sweep/1").exists()


def test_the_slurm_config_starts_one_task_for_each_device():
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        launcher = hydra.compose("train", ["hydra/launcher=slurm", "trainer.devices=4"], True).hydra.launcher
    assert (launcher["tasks_per_node"], launcher["gpus_per_node"]) == (4, 4)
    assert launcher["max_num_timeout"] > 0


def test_a_job_runs_through_submitit():
    outcome = finish(start("enso.train", "-m", *TINY, *BRIEF, "hydra/launcher=submitit_local", "hydra.sweep.dir=sweep"))
    assert "Ranked on validation" in outcome.succeeded().out
    assert figures("sweep/0")["test/puzzles"] == 5


def test_formulas_stay_text_in_spreadsheets():
    assert [as_text_cell(text) for text in ("=1+1", "@x", "-0.5", "plain")] == ["'=1+1", "'@x", "-0.5", "plain"]


def test_a_sweep_over_experiments_is_checked_against_each_jobs_own_config():
    small = ["data.limit=60", "trainer.max_steps=1", "solver.steps=1", "eval.val_puzzles=1", "eval.test_puzzles=1"]
    train("-m", "+experiment=mini4,smoke", "model.heads=2", *small).failed_with("+experiment=smoke", "model.heads")
    train("-m", "+experiment=mini4,mini6", "model.haeds=2", *small).failed_with("Did you mean model.heads?")
    assert not Path("outputs").exists()
    with mock.patch.object(sweep, "_run_process", return_value=0):
        train("-m", "+experiment=mini4,mini6", "model.heads=2", *small, "hydra.sweep.dir=sweep")
    models = [yaml.safe_load(Path(f"sweep/{job}/config.yaml").read_text())["model"] for job in "01"]
    assert [(model["width"], model["heads"]) for model in models] == [(48, 2), (128, 2)]


def test_a_glob_over_a_group_and_a_config_of_ones_own():
    Path("own").mkdir()
    Path("own/mine.yaml").write_text("defaults: [train, _self_]\ntrainer:\n  limit_val_batches: 1\n")
    own = ["--config-dir", "own", "--config-name", "mine", "trainer.limit_val_batches=2"]
    with mock.patch.object(sweep, "_run_process", return_value=1):
        train("-m", *own, *TINY, "model=glob(jepa*)", "solver.step_size=0.5", "hydra.sweep.dir=grid")
    configs = [yaml.safe_load(path.read_text()) for path in sorted(Path("grid").glob("*/config.yaml"))]
    assert [one["model"]["width"] for one in configs] == [256, 512, 32]
    assert {(one["trainer"]["limit_val_batches"], one["solver"]["step_size"]) for one in configs} == {(2, 0.5)}
