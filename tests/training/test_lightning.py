"""The module and its data in a stock Trainer."""

import signal
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import enso
from tests.commands import TINY, TINY_JEPA, checkpoint, code_blocks, enso_command, run, train
from tests.samples import batch, texts

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")


@pytest.mark.parametrize("recipe", [TINY, [*TINY_JEPA, "model.dropout=0.1"]], ids=["factor", "jepa"])
@pytest.mark.slow
def test_a_stock_trainer_reaches_the_commands_weights_target_included(recipe):
    train(*recipe, "trainer.steps_per_epoch=4", "hydra.run.dir=run").succeeded()
    module, data = enso.build(*recipe, "trainer.steps_per_epoch=4", "trainer.max_steps=999")
    start = {name: tensor.clone() for name, tensor in module.model.target_encoder.state_dict().items()}
    trainer = lightning.Trainer(max_epochs=3, **QUIET)
    trainer.fit(module, data)
    assert (trainer.current_epoch, trainer.global_step) == (3, 12)
    torch.testing.assert_close(module.state_dict(), checkpoint("run")["state_dict"], atol=0, rtol=0)
    assert not any(torch.equal(start[name], now) for name, now in module.model.target_encoder.state_dict().items())


def test_the_example_in_the_docs_fits_logs_reloads_and_predicts():
    handler, names = signal.getsignal(signal.SIGUSR1), {}
    exec(code_blocks("extending.md", "python")[1], names)
    assert names["trainer"].global_step == 20
    assert names["batches"][0]["answer"].shape == (32, 81)
    assert list(Path("lightning_logs").glob("*/events.*"))
    assert (signal.getsignal(signal.SIGUSR1), Path("outputs").exists()) == (handler, False)
    assert enso_command("solve", texts()[0][1], "--checkpoint", "mine.ckpt").status == 0


def test_the_jepa_validates_tests_and_predicts_in_inference_mode():
    module, data = enso.build(*TINY_JEPA)
    trainer = lightning.Trainer(max_epochs=1, log_every_n_steps=5, **QUIET)
    trainer.fit(module, data)
    during = {name: float(value) for name, value in trainer.callback_metrics.items()}
    assert {"train/loss", "loss_raw/vicreg", "val/oracle_cell_acc"} <= set(during)
    (after,), (tested,) = trainer.validate(module, data, verbose=False), trainer.test(module, data, verbose=False)
    assert after["val/solver_energy"] == pytest.approx(during["val/solver_energy"])
    assert tested["test/puzzles"] == 5
    (rows,) = trainer.predict(module, DataLoader(batch(3)["puzzles"], 3))
    assert ((rows["answer"] == rows["puzzle"]) == (rows["puzzle"] > 0)).all()


@pytest.mark.parametrize("stopped_at", [4, 6])
def test_a_stock_checkpoint_resumes_exactly_within_or_between_epochs(stopped_at):
    def fit(folder, **resume):
        module, data = enso.build(*TINY, "trainer.steps_per_epoch=4")
        saving = ModelCheckpoint(folder, "{step}", every_n_train_steps=2, save_top_k=-1)
        lightning.Trainer(max_epochs=3, callbacks=[saving], **QUIET).fit(module, data, **resume)
        return module.state_dict()

    whole = fit("whole")
    torch.testing.assert_close(fit("again", ckpt_path=f"whole/step={stopped_at}.ckpt"), whole, atol=0, rtol=0)


@pytest.mark.slow
def test_a_stock_trainer_on_two_ranks_counts_each_puzzle_once():
    Path("mine.py").write_text(
        f"import enso, lightning\nmodule, data = enso.build(*{[*TINY, 'eval.batch_size=2']})\n"
        "trainer = lightning.Trainer(max_epochs=1, devices=2, strategy='ddp', logger=False)\n"
        # One string, so that the other rank cannot write into the middle of it.
        "trainer.fit(module, data)\nprint('counted {} {}'.format(trainer.global_step, module.figures['val/puzzles']))\n"
    )
    assert run("mine").succeeded().out.count("counted 10 5") == 2


def test_the_loaders_work_with_no_trainer():
    _, data = enso.build(*TINY)
    loader = data.train_dataloader()
    first, second = list(loader), list(loader)
    assert len(first) == len(loader) == 10
    assert first[0]["puzzles"].shape == (4, 81)
    assert torch.equal(second[0]["puzzles"], data.training_batches(4)[10]["puzzles"])
    assert [len(one["puzzles"]) for one in (*data.val_dataloader(), *data.test_dataloader())] == [5, 5]


def test_loading_runs_nothing_that_the_file_names(finished_run):
    Path("planted.py").write_text("open('ran', 'w')\n")
    saved = checkpoint(finished_run)
    saved["hyper_parameters"] = {"_instantiator": "planted.go"}
    saved["enso"]["config"] |= {"plugins": ["planted"], "callbacks": {"one": {"_target_": "planted.go"}}}
    torch.save(saved, "planted.ckpt")
    module = enso.EnsoModule.load_from_checkpoint("planted.ckpt")
    torch.testing.assert_close(module.state_dict(), saved["state_dict"])
    assert enso_command("solve", texts()[0][1], "--checkpoint", "planted.ckpt").status == 0
    assert not Path("ran").exists()
