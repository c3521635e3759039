"""The GPU's branches, on the stand-in accelerator or, with `make test-gpu`, on a real one."""

import json
import os
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import StochasticWeightAveraging
from lightning.pytorch.tuner import Tuner

import enso
from enso.cli.compose import compose
from enso.cli.doctor import loss_on
from enso.errors import ConfigError
from enso.methods.relations import sampler as pair_sampler
from enso.training.recipe import build_recipe, make_data
from tests.commands import ROOT, TINY, TINY_JEPA, enso_command, evaluate, figures, train
from tests.methods.relations.test_learning import rota_file
from tests.samples import PAIRS, graphs, kaggle_csv, pairs_csv, texts
from tests.stand_in import PEAK_BYTES, stand_in_gpu
from tests.training.test_lightning import QUIET
from tests.training.test_resume import train_until_signal

EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf/experiment").glob("*.yaml"))
FEW = ["trainer.max_steps=3", "trainer.val_check_interval=2", "data.batch_size=2", "data.num_workers=0"]
FEW += ["eval.val_puzzles=2", "eval.test_puzzles=2", "solver.steps=2", "trainer.compile=true"]
FROM_A_FILE = ["data=file", "data.path=few.csv"]
NARROW_JEPA = ["model.width=16", "model.feed_forward=16", "model.layers=1", "model.decoder_width=16"]
IS_REAL = bool(os.environ.get("ENSO_TEST_GPU"))
# Every experiment on a real GPU. On the stand-in, one for each model and way of training it.
TRIED = EXPERIMENTS if IS_REAL else ["as2", "free6", "general", "learn", "maze", "run4", "selector", "visual"]
needs_the_stand_in = pytest.mark.skipif(IS_REAL, reason="it reads the stand-in's counts")


@pytest.fixture
def gpu():
    Path("few.csv").write_text(kaggle_csv())
    Path("rotas.csv").write_text(rota_file())
    if IS_REAL:
        assert torch.cuda.is_available(), "ENSO_TEST_GPU is set, and torch sees no GPU"
        torch.compiler.reset()
    with nullcontext() if IS_REAL else stand_in_gpu() as device:
        yield device


def cut_down(experiment, mnist_dir):
    visual = [f"data.mnist_dir={mnist_dir}", "data.limit=20", "model.channels=4"]
    own = {
        "as2": [*visual, "model.layers=1"],
        "as2_paper": [*visual, "model.layers=1"],
        "visual": [*visual, "episode.unroll=2"],
        "general": ["data.limit=30", "data.mix.sudoku9.sizes=[0,0]", "solver.backend=torch"],
        "selector": [*FROM_A_FILE, "checkpoint=shipped"],
        "hard": FROM_A_FILE,
        "free9": FROM_A_FILE,
        "learn": ["data.path=rotas.csv", "solver.backend=torch"],
        "maze": ["data.path=few.csv", "model.width=8", "model.cycles=2", "model.thoughts=1"],
        "default": FROM_A_FILE,
    }
    usual = [*FROM_A_FILE, *NARROW_JEPA] if experiment.startswith("run") else ["data.limit=90"]
    return [f"+experiment={experiment}", *FEW, *own.get(experiment, usual)]


@needs_the_stand_in
def test_the_stand_in_holds_tensors_to_a_gpus_rules(gpu):
    here, there = torch.arange(3.0), torch.arange(3.0, device="cuda")
    assert (there.device.type, there.is_cuda, (2 * there).cpu().numpy().tolist()) == ("cuda", True, [0, 2, 4])
    for fault in (
        lambda: here + there,
        lambda: torch.cat([there, here]),
        lambda: here[there.long()],
        there.numpy,
        lambda: np.asarray(there),
        there.double,
        lambda: torch.randn(2, device="cuda", generator=torch.Generator()),
        lambda: torch.ones(1, device="cuda:1"),
        lambda: torch.cuda.max_memory_allocated(torch.device("cpu")),
    ):
        with pytest.raises((RuntimeError, TypeError, ValueError)):
            fault()
    layer = torch.nn.Linear(3, 1).to("cuda")
    layer(there).backward()
    assert layer.weight.grad.is_cuda
    assert not layer.cpu().weight.is_cuda
    gpu.waits.clear()
    assert (float(there[1]), there[there > 0].sum().item(), torch.tensor(1.0, device="cuda").is_cuda) == (1, 3, True)
    assert gpu.waits.total() == 4
    torch.manual_seed(0)
    assert not torch.equal(torch.rand(4), torch.rand(4, device="cuda").cpu())


@pytest.mark.parametrize("experiment", TRIED)
@pytest.mark.slow
def test_every_experiment_goes_from_fit_to_picture(experiment, gpu, mnist_dir, monkeypatch):
    train_until_signal(monkeypatch, 1, *cut_down(experiment, mnist_dir), "hydra.run.dir=run")
    said = train("resume=run").succeeded().err
    assert ("1 GPU rank" in said, "Continuing from update 1" in said, "Could not" in said) == (True, True, False)
    assert IS_REAL or gpu.calls["_fused_adamw_"] == 3  # every update ran on the device
    peak = json.loads(Path("run/run.json").read_text())["compute"]["peak_bytes"]
    assert 0 < peak <= torch.cuda.max_memory_allocated() if IS_REAL else peak == PEAK_BYTES
    assert Path("run/trajectory.png").exists() == (experiment not in ("as2", "as2_paper", "general"))
    evaluate("checkpoint=run/weights.safetensors", "eval.test_puzzles=2", "hydra.run.dir=again").succeeded()
    assert figures("again")["test/cell_acc"] == figures("run")["test/cell_acc"]


@pytest.mark.parametrize("experiment", sorted({*EXPERIMENTS} - {*TRIED}))
def test_the_other_experiments_differ_only_in_their_settings(experiment, mnist_dir):
    Path("few.csv").write_text(kaggle_csv())
    config = compose(cut_down(experiment, mnist_dir))
    assert build_recipe({key: value for key, value in config.items() if key != "resume"}).trainer.max_steps == 3


@pytest.mark.slow
def test_run4_finishes_and_its_weights_solve_and_draw(gpu):
    """On a real GPU, at its full width. `tests/test_docs.py` runs that on the CPU."""
    once = ["solver.chains=1", "eval.controls=false", "trainer.max_steps=1", "hydra.run.dir=run"]
    train("+experiment=run4", *FROM_A_FILE, *FEW, *NARROW_JEPA * (not IS_REAL), *once).succeeded()
    assert (figures("run")["test/puzzles"], figures("run")["val/solver_energy"] > 0) == (2, True)
    assert enso.load("run").engine.weights.device.type == "cuda"
    assert enso_command("solve", texts()[0][0], "--checkpoint", "run", "--format", "line").out == "unsolved\n"
    assert "Unsolved" in enso_command("explain", texts()[0][0], "--checkpoint", "run", "--out", "a.png").err


@pytest.mark.slow
def test_pairs_are_searched_by_the_kernel_unless_torch_is_asked_for(gpu):
    """Torch goes from cell to cell, which is slower on a GPU than the kernel is on one core."""
    Path("pairs.csv").write_text(pairs_csv(graphs(1500)))
    with mock.patch.object(pair_sampler, "search_in_torch", wraps=pair_sampler.search_in_torch) as in_torch:
        said = train(*PAIRS, "trainer.max_steps=2", "eval.test_puzzles=4", "hydra.run.dir=run").succeeded().err
        assert ("1 GPU rank" in said, "Could not" in said, in_torch.called) == (True, False, False)
        evaluate("checkpoint=run", "solver.backend=torch", "eval.test_puzzles=4", "hydra.run.dir=torch").succeeded()
        assert in_torch.called
    assert figures("run")["test/answer_fits"] == figures("torch")["test/answer_fits"] == 1


class Waits(lightning.Callback):
    """The waits from the start of each update to the start of the next."""

    device, by_update = None, None

    def on_train_batch_start(self, trainer, *_):
        self.by_update[trainer.global_step] = dict(self.device.waits)
        self.device.waits.clear()


@pytest.mark.slow
@needs_the_stand_in
def test_a_run4_update_waits_for_the_device_only_every_tenth_time(gpu, monkeypatch):
    monkeypatch.setattr(Waits, "device", gpu)
    monkeypatch.setattr(Waits, "by_update", {})
    longer = [
        "trainer.max_steps=44",
        "trainer.val_check_interval=44",
        "+callbacks.waits._target_=tests.training.test_devices.Waits",
    ]
    train(
        "+experiment=run4", *FROM_A_FILE, *NARROW_JEPA, *FEW, *longer, "eval.controls=false", "data.micro_batch_size=1"
    ).succeeded()
    waiting = {update: why for update, why in Waits.by_update.items() if why and 1 < update < 43}
    assert list(waiting) == [10, 20, 30, 40], waiting


@pytest.mark.parametrize("experiment", ["general", "selector", "visual", "as2", "run4", "recursive6", "smoke", "learn"])
@pytest.mark.slow
def test_a_healthy_gpu_gets_the_loss_that_the_cpu_gets(experiment, gpu, mnist_dir):
    overrides = [one for one in cut_down(experiment, mnist_dir) if one != "solver.backend=torch"]
    overrides += ["solver.steps=16"] * (experiment == "selector")
    recipe = build_recipe({key: value for key, value in compose(overrides).items() if key != "resume"})
    sample = make_data(recipe.source, recipe.data, recipe.evaluation).training_batches(4)[0]
    assert loss_on("cuda:0", recipe, sample) == pytest.approx(loss_on("cpu", recipe, sample), rel=1e-4)


@pytest.mark.slow
def test_the_doctor_passes_a_healthy_gpu(gpu, mnist_dir, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("enso.cli.doctor._MOST_TIMED_UPDATES", 3)
    overrides = [*cut_down("smoke", mnist_dir), "plugins=[tests.on_the_stand_in]"]
    shown = enso_command("doctor", *overrides)
    assert shown.status == 0, shown.out
    device = [f"on {torch.cuda.get_device_name()}"] if IS_REAL else ["on Stand-in", "0.11 GiB"]
    assert all(words in shown.out for words in (*device, "on the GPU and"))


@pytest.mark.parametrize(
    "optional",
    ["torch.cuda.max_memory_allocated", "enso.training.callbacks.save_strip"],
    ids=["memory", "picture"],
)
def test_nothing_optional_costs_a_finished_run(optional, gpu, monkeypatch):
    def fail(*_):
        found.append(Path("run/metrics.json").exists() and Path("run/weights.safetensors").exists())
        raise ValueError("it broke")

    found = []
    monkeypatch.setattr(optional, fail)
    assert "it broke" in train(*TINY_JEPA, "trainer.max_steps=1", "hydra.run.dir=run").succeeded().err
    assert found == [True]


@pytest.mark.parametrize("precision", ["16-mixed", "16-true", "bf16-true", "64-true"])
def test_a_stock_trainers_other_precisions_are_refused_by_name(precision, gpu):
    with pytest.raises(ConfigError, match=precision):
        lightning.Trainer(max_steps=1, precision=precision, **QUIET).fit(*enso.build(*TINY_JEPA))


@pytest.mark.parametrize("recipe", [TINY, TINY_JEPA], ids=["factor", "jepa"])
def test_a_stock_trainer_trains_in_bf16_mixed(recipe, gpu):
    module, data = enso.build(*recipe)
    lightning.Trainer(max_steps=2, precision="bf16-mixed", **QUIET).fit(module, data)
    assert module.figures["val/puzzles"] == 5
    assert all(part.isfinite().all() for part in module.parameters())


@pytest.mark.parametrize("experiment", ["smoke", "general", "free6", "learn"])
def test_a_model_that_needs_float32_keeps_it_under_a_stock_trainers_bf16(experiment, gpu, mnist_dir):
    """A GPU's autocast promotes fewer operations than the CPU's, so mixed types would fail only there."""
    (module, data), is_mixed = enso.build(*cut_down(experiment, mnist_dir)), []
    rollout, kind = module.rollout, "cuda" if IS_REAL else "cpu"
    module.rollout = mock.Mock(wraps=rollout)
    module.rollout.side_effect = lambda *given: is_mixed.append(torch.is_autocast_enabled(kind)) or rollout(*given)
    lightning.Trainer(max_steps=1, precision="bf16-mixed", limit_val_batches=0, **QUIET).fit(module, data)
    assert is_mixed == [False]


def test_what_would_set_the_learning_rate_in_vain_is_refused_by_name():
    module, data = enso.build(*TINY)
    with pytest.raises(ConfigError, match="StochasticWeightAveraging"):
        lightning.Trainer(max_epochs=2, callbacks=[StochasticWeightAveraging(0.01)], **QUIET).fit(module, data)
    with pytest.raises(ConfigError, match="lr_find"):
        Tuner(lightning.Trainer(max_epochs=2, **QUIET)).lr_find(module, datamodule=data, num_training=3)
