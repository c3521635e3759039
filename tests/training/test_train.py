import errno
import json
import math
import os
import shutil
from pathlib import Path

import pytest
import torch
import yaml

from enso.losses import terms
from enso.losses.objective import LOSS_TERMS, find_term
from enso.methods.jepa.reference import ReferenceJepa
from enso.runs.trained import load_trained
from enso.tasks.sudoku.rules import CLASSIC
from enso.training.hardware import activation_bytes, automatic_batch_size, even_share
from enso.training.optimisers import Schedule
from enso.training.settings import OptimSettings
from tests.commands import ROOT, SMALL_EVALUATION, TINY, TINY_JEPA, checkpoint, curve, figures, same_weights, train
from tests.samples import batch

EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf/experiment").glob("*.yaml"))


@pytest.mark.slow
def test_smoke_learns_and_names_its_checkpoint():
    outcome = train("+experiment=smoke").succeeded()
    (folder,) = Path("outputs").glob("*/*")
    assert str(folder / "checkpoints/best.ckpt") in outcome.out
    assert checkpoint(folder)["global_step"] == 100
    assert figures(folder)["test/cell_acc"] > 0.7


def test_a_run_folder_holds_the_record(finished_run):
    record = json.loads((finished_run / "run.json").read_text())
    assert {"version", "commit", "versions", "data_fingerprint"} <= set(record)
    terms = yaml.safe_load((finished_run / "config.yaml").read_text())["loss"]["terms"]
    assert (terms["energy"]["weight"], terms["constraint"]["weight"]) == (0, 0.3)
    assert all(isinstance(value, int | float) for value in figures(finished_run).values())
    assert {"test/puzzle_acc", "test/cell_acc", "val/oracle_cell_acc", "val/energy"} <= set(figures(finished_run))
    assert "Update 12 of 12" in (finished_run / "train.log").read_text()
    assert (finished_run / "trajectory.png").read_bytes().startswith(b"\x89PNG")
    assert len(curve(finished_run, "val/puzzle_acc")) == 3
    for name in (
        "loss_raw/constraint",
        "loss_weighted/constraint",
        "curriculum/ramp",
        "train/lr",
        "train/ema_momentum",
    ):
        assert len(curve(finished_run, name)) == 7


def test_best_is_ranked_on_the_solver_and_last_is_the_latest():
    train(*TINY, "trainer.val_check_interval=2", "trainer.keep_best=2", "optim.lr=0.5", "hydra.run.dir=run").succeeded()
    scores = zip(curve("run", "val/puzzle_acc"), curve("run", "val/cell_acc"), range(2, 13, 2), strict=True)
    first, second = (step for *_, step in sorted(scores, reverse=True)[:2])
    assert set(os.listdir("run/checkpoints")) == {"best.ckpt", "last.ckpt", f"step-{first}.ckpt", f"step-{second}.ckpt"}
    assert (checkpoint("run", "best")["global_step"], checkpoint("run")["global_step"]) == (first, 12)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_run():
    for folder, change in (("a", "seed=0"), ("b", "data.num_workers=1"), ("c", "seed=1")):
        train(*TINY, "trainer.max_steps=4", change, f"hydra.run.dir={folder}").succeeded()
    assert same_weights("a", "b")
    assert figures("a") == figures("b")
    assert not same_weights("a", "c")


@pytest.mark.slow
def test_micro_batches_keep_the_update_and_move_the_target_once():
    exact = [
        "trainer.max_steps=1",
        "loss.lambda_vicreg=0",
        "model.latent_noise=0",
        "loss.lambda_blank=0",
        "optim.ema_start=0.5",
    ]
    for folder, change in (("whole", "seed=0"), ("split", "data.micro_batch_size=3"), ("start", "optim.lr=1e-30")):
        train(*TINY_JEPA, *exact, change, f"hydra.run.dir={folder}").succeeded()
    for name in ("train/loss", "train/grad_norm"):
        assert curve("split", name) == pytest.approx(curve("whole", name), rel=1e-4)
    start, end = (checkpoint(folder)["state_dict"] for folder in ("start", "split"))
    online, target = "model.context_encoder.embed.weight", "model.target_encoder.embed.weight"
    torch.testing.assert_close(end[target], (start[online] + end[online]) / 2, atol=1e-6, rtol=0)


def test_bf16_trains_the_reference_jepa():
    train(*TINY_JEPA, "trainer.precision=bf16-mixed", "trainer.max_steps=2", "hydra.run.dir=run").succeeded()
    assert math.isfinite(curve("run", "train/loss")[-1])


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_lambda_ic_weighs_the_constraint_in_every_experiment(experiment):
    shown = train(f"+experiment={experiment}", "loss.lambda_ic=0.77", "--cfg", "job", "--resolve").succeeded().out
    assert yaml.safe_load(shown)["loss"]["terms"]["constraint"]["weight"] == 0.77


def test_batch_size_and_learning_rate_rules():
    assert [automatic_batch_size(size * 2**30) for size in (0, 8, 12, 24, 80)] == [256, 256, 512, 1024, 2048]
    assert (even_share(2048, 700), even_share(64, 700)) == (683, 64)
    schedule = Schedule(OptimSettings(), 2048, 20_000, 1000, 1000)
    assert [schedule.learning_rate(step) for step in (999, 2000, 11_000)] == pytest.approx([3e-4, 6e-4, 3e-4])
    assert (schedule.ema_momentum(0), schedule.ema_momentum(20_000)) == (0.996, 1)
    shallow, deep = (activation_bytes(ReferenceJepa(CLASSIC, layers=layers), batch(2)) for layers in (2, 4))
    assert 1e6 < shallow < deep < 2 * shallow


def test_with_no_compiler_training_is_eager_and_says_so(monkeypatch, finished_run):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "eagerly" in train(*TINY, "trainer.compile=true", "hydra.run.dir=run").succeeded().err
    assert same_weights("run", finished_run)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.slow
def test_the_compiled_path_follows_the_eager_one(finished_run, monkeypatch):
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", True)  # or it first compiles a probe for each
    assert "Compiling" in train(*TINY, "trainer.compile=true", "hydra.run.dir=run").succeeded().err
    assert curve("run", "train/loss")[:2] == pytest.approx(curve(finished_run, "train/loss")[:2], rel=1e-2)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("loss.lamda_ic=1", "Did you mean loss.lambda_ic?"),
        ("+loss.lamda_ic=1", "Did you mean lambda_ic?"),
        ("+colour=red", "no setting colour"),
        ("loss.lambda_ic=-1", "loss.lambda_ic=-1"),
        ("optim.lr=nan", "optim.lr"),
        ("data.batch_size=0", "data.batch_size=0"),
        ("solver.select=best", "solver.select"),
        ("solver.select=learned", "+experiment=selector"),
        ("model=none", "factor"),
        ("model=as2", "data=visual"),
        ("model=selector", "checkpoint=PATH"),
        ("data=file", "data.path"),
        ("data=file data.path=absent.csv", "absent.csv"),
        ("data.limit=2", "none for training"),
        ("checkpoint=absent.ckpt", "absent.ckpt"),
        ("trainer.accelerator=gpu", "GPU"),
        ("trainer.devices=3", "multiple of 3"),
        ("loss.lambda_perception=1", "does not apply"),
        ("hydra.run.dir=/dev/null/run", "/dev/null/run"),
    ],
)
def test_a_bad_setting_gets_one_clear_message(overrides, words):
    train(*TINY, *overrides.split()).failed_with(words)
    assert not list(Path().rglob("*.ckpt"))


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(monkeypatch):

    compute, calls = find_term("blank"), iter(range(99))
    monkeypatch.setitem(LOSS_TERMS, "blank", lambda *given: compute(*given) * (math.nan if next(calls) == 6 else 1))
    train(*TINY, "hydra.run.dir=run").failed_with("finite", "last.ckpt")
    assert checkpoint("run")["global_step"] == 5
    assert all(tensor.isfinite().all() for tensor in checkpoint("run")["state_dict"].values())


def test_a_full_disk_is_a_clear_error_and_the_run_can_go_on(monkeypatch, finished_run):
    sync = os.fsync

    def fill_up(descriptor):
        if Path("run/checkpoints/step-10.ckpt").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        train(*TINY, "hydra.run.dir=run").failed_with("No space left")
    assert checkpoint("run")["global_step"] == 9
    train("resume=run").succeeded()
    assert same_weights("run", finished_run)


def test_a_new_loss_term_takes_one_file_and_one_config_entry(monkeypatch):
    """The file and the override are the ones in `docs/extending.md`."""
    page = (ROOT / "docs/extending.md").read_text()
    Path("margin.py").write_text(page.split("```python\n")[-1].split("```")[0])
    monkeypatch.setattr(terms, "__path__", [*terms.__path__, str(Path.cwd())])
    override = next(part for part in page.split("'") if part.startswith("+loss.terms.margin"))
    train(*TINY, override, "hydra.run.dir=run").succeeded()
    assert curve("run", "loss_weighted/margin")[0] > 0


@pytest.mark.parametrize("experiment", ["visual", "as2"])
@pytest.mark.slow
def test_the_visual_models_learn_to_read(experiment, mnist_dir):
    small = ["data.limit=90", "data.batch_size=4", "model.channels=4", "trainer.max_steps=40", *SMALL_EVALUATION]
    small += ["model.layers=1", "model.width=16", "optim.lr=0.02"] if experiment == "as2" else ["episode.unroll=2"]
    train(f"+experiment={experiment}", f"data.mnist_dir={mnist_dir}", *small, "hydra.run.dir=run").succeeded()
    results = figures("run")
    assert results["test/clue_acc_before_reasoning"] > 0.8
    assert {"test/clues_corrected", "test/control_cnn_then_exact_solver/puzzle_acc"} <= set(results)
    stages = ("raw", "refined", "greedy") if experiment == "as2" else ("energy", "vote")
    assert all(f"test/by_{stage}/cell_acc" in results for stage in stages)
    if experiment == "visual":
        selector = [
            "+experiment=selector",
            "checkpoint=run",
            "data=visual",
            f"data.mnist_dir={mnist_dir}",
            "data.limit=90",
        ]
        train(
            *selector, "data.batch_size=2", "trainer.max_steps=2", *SMALL_EVALUATION, "hydra.run.dir=chooser"
        ).succeeded()
        assert "test/by_phases/puzzle_acc" in figures("chooser")


@pytest.mark.slow
def test_the_selectors_train_and_their_model_stays_frozen():
    small = [
        "data=generated",
        "data.limit=90",
        "data.batch_size=8",
        "trainer.max_steps=12",
        "trainer.log_every_n_steps=4",
        "optim.weight_decay=0",
    ]
    train("+experiment=selector", "checkpoint=shipped", *small, *SMALL_EVALUATION, "hydra.run.dir=run").succeeded()
    losses, results = curve("run", "loss_raw/selection"), figures("run")
    assert min(losses) > 0
    for way in ("energy", "vote", "phases", "incoherent", "in_phase"):
        assert results[f"test/by_{way}/cell_acc"] <= results["test/oracle_choice/cell_acc"]
    # With no weight decay, only a gradient can move a weight.
    assert all(abs(head.selector.temperature - 1) > 1e-4 for head in load_trained("run").model.heads.values())
    torch.testing.assert_close(load_trained("run").model.base.state_dict(), load_trained("shipped").model.state_dict())
