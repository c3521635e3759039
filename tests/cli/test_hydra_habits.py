"""Callbacks, loggers and Trainer flags from the command line."""

import warnings
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import enso
from enso.losses.objective import LOSS_TERMS, find_term
from enso.runs.folder import read_curves
from enso.training.module import EnsoModule
from tests.commands import TINY, TINY_JEPA, checkpoint, curve, figures, same_weights, train
from tests.training.test_resume import train_until_signal

HERE = [*TINY, "hydra.run.dir=run"]
STOPS_EARLY = ["callbacks=early_stopping", "callbacks.early_stopping.patience=1", "trainer.val_check_interval=2"]
STOPS_EARLY += ["+callbacks.early_stopping.min_delta=2"]


def test_early_stopping_ends_the_run_and_the_best_is_tested():
    strict = ["callbacks.early_stopping.patience=1", "+callbacks.early_stopping.min_delta=2"]
    assert "Stopped early, at update 10" in train(*HERE, "callbacks=early_stopping", *strict).succeeded().err
    assert (checkpoint("run")["global_step"], figures("run")["test/puzzles"]) == (10, 5)


def test_several_loggers_and_callbacks_at_once_change_no_weight(finished_run):
    second = "+logger.plain._target_=lightning.pytorch.loggers.CSVLogger"
    train(*HERE, "logger=[csv,tensorboard]", second, "callbacks=[lr_monitor,early_stopping]").succeeded()
    assert same_weights("run", finished_run)
    events = EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in events.Scalars("val/cell_acc")] == [5, 10, 12]
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(curve("run", "train/loss"))
    assert [event.value for event in events.Scalars("lr-Muon")][:2] == pytest.approx(curve("run", "train/lr")[:2])
    assert any("test/puzzle_acc" in row for row in read_curves(Path("run/lightning_logs/version_0/metrics.csv")))
    train("resume=run", "trainer.max_steps=14").succeeded()


@pytest.mark.parametrize("flag", ["+trainer.fast_dev_run=true", "debug=default"])
def test_a_fast_dev_run_tries_each_stage_and_keeps_nothing(flag):
    assert "Puzzles right" in train(*HERE, flag).succeeded().out
    assert not [path for path in Path("run").rglob("*") if path.suffix in (".ckpt", ".json", ".safetensors")]


def test_overfitting_repeats_one_batch():
    still = ["model.latent_noise=0", "optim.lr=1e-30", "trainer.max_steps=6", "hydra.run.dir=run"]
    train(*TINY_JEPA, *still, "+trainer.overfit_batches=1").succeeded()
    assert len(curve("run", "train/loss")) == 4
    assert len({round(loss, 4) for loss in curve("run", "train/loss")}) == 1


def test_limits_shorten_the_epochs_validation_and_test():
    limits = ["+trainer.limit_train_batches=3", "+trainer.limit_val_batches=1", "+trainer.limit_test_batches=2"]
    train(*HERE, *limits, "trainer.max_steps=null", "trainer.max_epochs=2", "eval.batch_size=2").succeeded()
    assert (checkpoint("run")["global_step"], figures("run")["val/puzzles"], figures("run")["test/puzzles"]) == (
        6,
        2,
        4,
    )


def test_with_no_validation_the_last_weights_are_tested(finished_run):
    train(*HERE, "+trainer.limit_val_batches=0").succeeded()
    assert same_weights("run", finished_run)
    assert "val/puzzle_acc" not in figures("run")


def test_a_time_limit_and_the_profiler():
    train(*HERE, "+trainer.max_time={microseconds:1}", "+trainer.profiler=simple").succeeded()
    assert checkpoint("run")["global_step"] < 12
    assert figures("run")["test/puzzles"] == 5


def test_anomaly_detection_names_the_operation(monkeypatch):
    compute = find_term("blank")
    monkeypatch.setitem(LOSS_TERMS, "blank", lambda *given: (0 * compute(*given)).sqrt())
    with pytest.raises(RuntimeError, match="MulBackward"):
        train(*HERE, "debug=anomaly")


@pytest.mark.parametrize("option", ["limit", "overfit", "profiler"])
def test_the_other_debug_options_run(option):
    train(*HERE, f"debug={option}", "trainer.max_steps=3").succeeded()
    assert checkpoint("run")["global_step"] == 3


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("+trainer.gradient_clip_val=1", "optim.clip_norm"),
        ("+trainer.accumulate_grad_batches=2", "micro_batch_size"),
        ("+trainer.max_tiem=1", "Did you mean max_time?"),
        ("trainer.fast_dev_run=true", "+trainer.fast_dev_run="),
        ("+trainer.profiler=slow", "profiler"),
        ("+callbacks.mine._target_=absent.Probe", "absent.Probe"),
        ("+callbacks.mine._target_=builtins.dict", "no Callback"),
        ("+callbacks.mine.patience=1", "needs a _target_"),
    ],
)
def test_what_cannot_be_passed_on_is_refused_with_the_reason(override, words):
    train(*HERE, override).failed_with(words)


def test_a_constant_schedule():
    train(*HERE, "trainer.max_steps=4", "optim.schedule=constant").succeeded()
    assert set(curve("run", "train/lr")) == {0.004}


def test_warnings_from_torch_and_lightning_are_not_hidden(monkeypatch):
    compute = find_term("blank")

    def warning(*given):
        warnings.warn_explicit("look at this", UserWarning, "file.py", 1, module="torch.nn.functional")
        return compute(*given)

    monkeypatch.setitem(LOSS_TERMS, "blank", warning)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always", UserWarning)
        train(*HERE).succeeded()
    assert {str(one.message) for one in seen if issubclass(one.category, UserWarning)} == {"look at this"}


@pytest.mark.slow
def test_a_run_that_stopped_early_is_finished():
    train(*HERE, *STOPS_EARLY).succeeded()
    before = {path: path.read_bytes() for path in Path("run").rglob("*") if path.suffix in (".ckpt", ".json", ".csv")}
    for again in ([*HERE, *STOPS_EARLY], ["resume=run"]):
        assert "Puzzles right" in train(*again).succeeded().out
    assert {path: path.read_bytes() for path in before} == before
    train("resume=run", "eval.test_puzzles=3").succeeded()
    assert (checkpoint("run")["global_step"], figures("run")["test/puzzles"]) == (4, 3)
    train("resume=run", "callbacks=none").succeeded()
    assert checkpoint("run")["global_step"] == 12


def test_stopped_early_and_then_in_its_test_it_goes_on_with_the_test(monkeypatch):
    train_until_signal(monkeypatch, 4, *HERE, *STOPS_EARLY, hook=(EnsoModule, "on_test_epoch_start"))
    train(*HERE, *STOPS_EARLY).succeeded()
    assert (checkpoint("run")["global_step"], figures("run")["test/puzzles"]) == (4, 5)


@pytest.mark.parametrize(("interval", "updates"), [("1.0", 6), ("0.5", 3), ("1", 1), ("4", 4)])
def test_a_fractional_validation_interval_is_a_share_of_an_epoch(interval, updates):
    module, _ = enso.build(*TINY, "trainer.steps_per_epoch=6", f"trainer.val_check_interval={interval}")
    assert module.schedule.validate_every == updates
