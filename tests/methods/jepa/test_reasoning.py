"""The reference JEPA learns from nothing, and its instruments."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import enso
from enso.errors import ConfigError
from enso.methods.jepa.reference import JepaLangevin, ReferenceJepa
from enso.runs.trained import load_trained
from enso.tasks.sudoku.reader import read_text
from enso.tasks.sudoku.rules import CLASSIC, to_text
from tests.commands import BRIEF, TINY, TINY_JEPA, checkpoint, curve, enso_command, evaluate, figures, train
from tests.samples import batch, kaggle_csv, texts

MINI = ["+experiment=mini4", "data.limit=10000", "eval.val_puzzles=4", "eval.test_puzzles=64", "solver.chains=2"]


@pytest.mark.slow
def test_langevin_steps_raise_a_trained_jepas_accuracy():
    short = [
        "trainer.max_steps=540",
        "optim.ema_start=0.98",
        "optim.ema_end=0.98",
        "solver.steps=40",
        "eval.controls=false",
    ]
    train(*MINI, *short, "hydra.run.dir=run").succeeded()
    train(*MINI, *short, "trainer.max_steps=1", "optim.lr=1e-30", "hydra.run.dir=untrained").succeeded()
    evaluate(
        "checkpoint=run",
        "solver.constraint_weight=0",
        "eval.test_puzzles=64",
        "eval.controls=false",
        "hydra.run.dir=alone",
    ).succeeded()
    trained, alone = figures("run"), figures("alone")
    assert trained["test/puzzle_acc"] > max(
        0.8, trained["test/within_steps/0"] + 0.3, figures("untrained")["test/puzzle_acc"] + 0.6
    )
    assert alone["test/puzzle_acc"] > alone["test/within_steps/0"] + 0.15

    # A target that stayed as it began would also let it solve, so this is checked apart.
    start, end = (checkpoint(folder)["state_dict"] for folder in ("untrained", "run"))
    online, target = (f"model.{part}_encoder.transformer.layers.0.expand.weight" for part in ("context", "target"))
    assert (end[target] - end[online]).norm() < 0.2 * (start[target] - end[online]).norm()

    assert enso_command("explain", "1.34341.2.434.21", "--checkpoint", "run", "--out", "a.png").status == 0
    assert set(next(enso.load("run").trace("1.34341.2.434.21")).terms) == {"consistency", "constraint"}


def test_no_test_puzzle_of_the_mini_experiments_occurs_in_training():
    _, data = enso.build(*MINI)
    seen = {
        name: set(map(to_text, data.split(name).gather(np.arange(data.size(name)))[0]))
        for name in ("train", "val", "test")
    }
    assert data.everything.store.repeats.size
    assert not seen["train"] & (seen["val"] | seen["test"])
    assert not data.settings.augment


def test_a_jepa_chain_gives_its_latents_energies_and_gradients():
    train(*TINY_JEPA, *BRIEF, "solver.noise=0", "solver.consistency_weight=2", "hydra.run.dir=run").succeeded()
    first, second, _ = enso.load("run").trace(texts()[0][0], internals=True)
    np.testing.assert_allclose(second.latents, first.latents - 0.01 * first.gradient, atol=1e-6)
    assert first.energy == pytest.approx(2 * first.terms["consistency"] + first.terms["constraint"])


@pytest.mark.parametrize("prune", ["true", "false"])
@pytest.mark.slow
def test_a_factor_chain_gives_them_too(prune):
    train(*TINY, *BRIEF, f"model.prune={prune}", "hydra.run.dir=run").succeeded()
    moments, model = list(enso.load("run").trace(texts()[0][0], steps=3, internals=True)), load_trained("run").model
    assert [moment.step for moment in moments] == [0, 1, 2, 3]
    z = torch.tensor(moments[2].latents, requires_grad=True)
    (energy,) = model.energies(model.energy.step_weights(), z, model.scene(model.observe(batch()["puzzles"][:1])))
    assert moments[2].energy == pytest.approx(energy.item(), abs=0.05)
    np.testing.assert_allclose(moments[2].gradient, torch.autograd.grad(energy, z)[0], atol=1e-3)


def test_evaluation_writes_a_row_for_each_puzzle_failures_included():
    pairs = texts(13, "minimal")
    Path("p.txt").write_text("\n".join(puzzle for puzzle, _ in pairs))
    few = ["solver.steps=32", "eval.batch_size=3", "eval.write_answers=true"]
    evaluate("checkpoint=shipped", "data=file", "data.path=p.txt", *few, "hydra.run.dir=run").succeeded()
    rows = list(csv.DictReader(Path("run/answers.csv").read_text().splitlines()))
    assert [entry.puzzle for entry in read_text(Path("run/answers.csv").read_text())] == [puzzle for puzzle, _ in pairs]
    right = [row["answer"].replace("|", "") == solution for row, (_, solution) in zip(rows, pairs, strict=True)]
    assert [row["solved"] for row in rows] == list(map(str, right))
    assert 0 < sum(right) == figures("run")["test/puzzles_right"] < 13
    for column, name in (("steps", "test/steps"), ("energy", "test/solver_energy")):
        assert np.mean([float(row[column]) for row in rows]) == pytest.approx(figures("run")[name])


def test_a_file_can_bring_its_own_validation_and_test_files():
    header, *rows = kaggle_csv().splitlines()
    for name, some in (("all", rows), ("val", rows[:3]), ("test", rows[3:7])):
        Path(f"{name}.csv").write_text("\n".join([header, *some]))
    files = ["data=file", "data.path=all.csv", "data.val_path=val.csv", "data.test_path=test.csv"]
    said = train(*TINY, *BRIEF, *files, "hydra.run.dir=run").succeeded().err
    assert "7 rows are also in the test or validation file" in said
    assert "on 33 puzzles" in said
    assert (figures("run")["val/puzzles"], figures("run")["test/puzzles"]) == (3, 4)


def test_a_run_records_its_progress_and_its_compute(finished_run):
    line = next(line for line in (finished_run / "train.log").read_text().splitlines() if "Update 10 of 12" in line)
    assert all(words in line for words in ("loss", "updates/s", "left"))
    used = json.loads((finished_run / "run.json").read_text())["compute"]
    assert (used["boards"], used["seconds"]) == (48, pytest.approx(curve(finished_run, "compute/seconds")[-1]))
    module, _ = enso.build(*TINY_JEPA)
    width, cells, decoder = 32, 81, 16
    encoder = cells * (8 * width**2 + 2 * cells * width)  # products: four passes, for the target has only a forward one
    decoding = cells * (12 * decoder**2 + 2 * cells * decoder + 48 * decoder)
    assert module.flops_per_board == pytest.approx(2 * (4 * encoder + 3 * decoding), rel=0.05)


def test_the_keys_that_restore_the_originals_habits():
    ours, theirs = (
        ReferenceJepa(CLASSIC, 16, 2, 2, 16, 8, 16, 8, 2, 2, target_dropout=on, copy_layers=on, oracle_noise=on)
        for on in (False, True)
    )
    for model, expected in ((ours, False), (theirs, True)):
        first, second = model.decoder.transformer.layers
        assert torch.equal(first.qkv.weight, second.qkv.weight) == expected
        assert model.train().target_encoder.training == expected
        assert torch.equal(model.eval()(batch()).logits, model(batch()).logits) != expected


@pytest.mark.parametrize("is_fixed", [False, True])
def test_the_ema_reaches_all_of_the_target_but_fixed_inputs(is_fixed):
    command = [*TINY_JEPA, f"model.fixed_target_inputs={is_fixed}", "optim.ema_start=0", "optim.ema_end=0"]
    before = enso.build(*command)[0].model.target_encoder.state_dict()
    train(*command, "trainer.max_steps=2", "hydra.run.dir=run").succeeded()
    after = enso.EnsoModule.load_from_checkpoint("run").model.target_encoder.state_dict()
    assert [name for name in before if torch.equal(before[name], after[name])] == ["embed.weight"] * is_fixed


def test_the_figures_from_a_random_latent_owe_nothing_to_the_solution():
    model, boards, outputs = ReferenceJepa(CLASSIC, 16, 1, 2, 16, 8, 16, 8, 1, 2).eval(), batch(), []
    for solutions in (boards["solutions"], boards["solutions"].roll(1, 0)):
        torch.manual_seed(0)
        outputs.append(model.oracle(boards | {"solutions": solutions}))
    assert torch.equal(*(one.random_latent_logits for one in outputs))
    assert not torch.equal(*(one.logits for one in outputs))
    module, data = enso.build(*TINY_JEPA)
    assert 0 < module.score(data.val_dataloader())["val/random_latent_cell_acc"] < 0.5


def test_the_oracle_can_see_more_puzzles_than_the_solver():
    for folder, more in (("few", "null"), ("many", 40)):
        train(
            *TINY_JEPA,
            "data.val_fraction=0.5",
            f"eval.oracle_puzzles={more}",
            "trainer.max_steps=1",
            f"hydra.run.dir={folder}",
        ).succeeded()
    module, data = enso.build(*TINY_JEPA, "data.val_fraction=0.5", "checkpoint=many")
    puzzles, solutions = (torch.tensor(part).long() for part in data.split("val").gather(np.arange(40)))
    is_right = module.model.eval()({"puzzles": puzzles, "solutions": solutions}).logits.argmax(-1) + 1 == solutions
    assert figures("many")["val/oracle_cell_acc"] == pytest.approx(is_right[puzzles == 0].float().mean().item())
    assert figures("many")["val/cell_acc"] == figures("few")["val/cell_acc"]


def test_the_reference_runs_validate_before_they_train(monkeypatch):
    def refuse(*_):
        raise ConfigError("a bad setting")

    monkeypatch.setattr(JepaLangevin, "solve", refuse)
    monkeypatch.setattr(enso.EnsoModule, "training_step", lambda self, batch: pytest.fail("it trained first"))
    Path("few.csv").write_text(kaggle_csv())
    small = ["model=jepa_tiny", "data=file", "data.path=few.csv", "data.batch_size=2", "trainer.compile=false"]
    train("+experiment=run4", *small).failed_with("a bad setting")
