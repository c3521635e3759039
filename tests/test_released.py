"""What each released format version stored must open in every later release. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import enso
from enso.data.store import PackedStore
from enso.runs.folder import RunFolder
from enso.runs.trained import load_trained
from enso.tasks.grid import Sudoku
from enso.tasks.sudoku.rules import CLASSIC
from tests.commands import ROOT, checkpoint, enso_command, evaluate, figures, train
from tests.samples import made

VERSION_1, VERSION_2, VERSION_3, VERSION_4, VERSION_5 = (ROOT / f"tests/released/v{number}" for number in range(1, 6))
# What the fourth release's own models said. Its checkpoints and weights have format version 3.
SAID = json.loads((VERSION_4 / "expected.json").read_text())


def test_a_run_folder_is_reported_and_resumed():
    shutil.copytree(VERSION_1 / "run", "run")
    enso_command("report", "run").succeeded()
    assert "Continuing from update 4" in train("resume=run", "trainer.max_steps=6").succeeded().err
    assert checkpoint("run")["global_step"] == 6


@pytest.mark.parametrize("file", ["checkpoints/best.ckpt", "weights.safetensors"])
def test_a_stored_model_gives_its_stored_figures(file):
    evaluate(f"checkpoint={VERSION_1 / 'run' / file}", "hydra.run.dir=again").succeeded()
    assert figures("again")["test/cell_acc"] == pytest.approx(figures(VERSION_1 / "run")["test/cell_acc"], abs=0.02)
    assert len(list(enso.load(VERSION_1 / "run" / file).trace(made()[0].puzzle, steps=2))) == 3


def test_a_packed_store_opens():
    puzzles, solutions = PackedStore(Path(VERSION_1, "puzzles.enso")).gather(np.arange(18))
    assert CLASSIC.is_solution(solutions, puzzles).all()
    assert (puzzles == 0).any(1).all()


def test_a_run_cut_short_goes_on_to_the_weights_that_its_own_release_reached():
    """It was stopped at update 7 of 12, in its third epoch."""
    shutil.copytree(VERSION_1 / "cut_short", "run")
    assert "Continuing from update 7" in train("resume=run").succeeded().err
    expected = safetensors.torch.load_file(VERSION_1 / "cut_short_finished.safetensors")
    torch.testing.assert_close(checkpoint("run")["state_dict"], expected, atol=1e-4, rtol=1e-3)
    assert (checkpoint("run")["epoch"], checkpoint("run")["enso"]["version"]) == (3, 4)
    assert "group_repeats" not in RunFolder(Path("run")).config()["data"]


def test_the_command_that_began_a_run_continues_it_though_keys_were_added_since():
    shutil.copytree(VERSION_1 / "cut_short", "run")
    command = [*RunFolder(Path("run")).record()["overrides"], "hydra.run.dir=run"]
    train(*command, "data.group_repeats=true").failed_with("holds another run")
    train(*command, "loss.lambda_energy=0").failed_with("holds another run")
    train(*command, "task=sudoku6").failed_with("holds another run")
    assert "Continuing from update 7" in train(*command).succeeded().err


def test_every_version_1_file_is_taken_for_classic_sudoku():
    store = PackedStore(VERSION_1 / "puzzles.enso")
    tasks = [
        load_trained(VERSION_1 / "run" / file).config["task"]
        for file in ("checkpoints/last.ckpt", "weights.safetensors")
    ]
    tasks += [store.header["task"], RunFolder(VERSION_1 / "run").config()["task"]]
    assert tasks == [{"name": "sudoku", "box_height": 3, "box_width": 3}] * 4
    assert store.repeats.shape == (2, 0)
    assert enso.EnsoModule.load_from_checkpoint(VERSION_1 / "run/checkpoints/last.ckpt").model.latent == 8


def test_version_2_models_give_their_stored_figures():
    for file in ("checkpoints/best.ckpt", "weights.safetensors"):
        evaluate(f"checkpoint={VERSION_2 / 'run' / file}", "eval.test_puzzles=2", "hydra.run.dir=again").succeeded()
        own = {
            k: v for k, v in figures("again").items() if not k.startswith(("test/no_model_", "test/learned_energy_"))
        }
        assert own == pytest.approx({k: v for k, v in figures(VERSION_2 / "run").items() if "test/" in k}, rel=1e-3)
        assert len(list(enso.load(VERSION_2 / "run" / file).trace("1.34341.2.434.21"))) == 3


@pytest.mark.slow
def test_a_version_2_run_goes_on_to_the_weights_that_its_own_release_reached():
    shutil.copytree(VERSION_2 / "cut_short", "run")
    command = [*RunFolder(Path("run")).record()["overrides"], "hydra.run.dir=run"]
    assert "Continuing from update 7" in train(*command).succeeded().err
    expected = safetensors.torch.load_file(VERSION_2 / "cut_short_finished.safetensors")
    torch.testing.assert_close(checkpoint("run")["state_dict"], expected, atol=1e-4, rtol=1e-3)
    enso_command("report", "run").succeeded()


def test_a_version_2_run_that_stopped_early_is_finished():
    shutil.copytree(VERSION_2 / "stopped_early", "run")
    train(*RunFolder(Path("run")).record()["overrides"], "hydra.run.dir=run").succeeded()
    assert (checkpoint("run")["global_step"], figures("run")) == (4, figures(VERSION_2 / "stopped_early"))


@pytest.mark.parametrize(("file", "box", "rows"), [("puzzles.enso", 2, 60), ("wide.enso", 4, 3)])
def test_version_2_stores_open(file, box, rows):
    puzzles, solutions = PackedStore(VERSION_2 / file).gather(np.arange(rows))
    assert Sudoku(box, box).rules.is_solution(solutions, puzzles).all()
    assert (puzzles == 0).any(1).all()


@pytest.mark.parametrize("name", ["table", "free6", "learn"])
def test_a_run_of_the_third_release_goes_on_to_its_own_weights_and_figures(name):
    shutil.copytree(VERSION_3, ".", dirs_exist_ok=True)
    command = [*RunFolder(Path(name)).record()["overrides"], f"hydra.run.dir={name}"]
    command = [f"resume={name}"] if name == "table" else command  # the baseline's recipe has changed since
    assert "Continuing from update" in train(*command).succeeded().err
    ours, theirs = (load_trained(file).model.state_dict() for file in (name, f"{name}_weights.safetensors"))
    torch.testing.assert_close({key: ours[key] for key in theirs}, theirs, atol=1e-3, rtol=1e-2)
    stored = json.loads(Path(f"{name}_metrics.json").read_text())
    kept = ("test/accepted", "test/completed") if name == "learn" else ("test/puzzle_acc",)  # `caught` is stricter now
    assert [figures(name)[key] for key in kept] == pytest.approx([stored[key] for key in kept])
    enso_command("report", name).succeeded()


def test_the_third_releases_store_rules_and_table_model_open():
    store = PackedStore(VERSION_3 / "table.enso")
    questions, answers = store.gather(np.arange(60))
    assert (np.sort(questions).tolist(), store.repeats.shape) == (answers.tolist(), (2, 9))
    assert len(enso.load(VERSION_3 / "table_weights.safetensors").solve("abcab")[0].solution) == 5
    rules = VERSION_3 / "learn_weights.safetensors"
    assert [one.cells for one in enso.load(rules).check("Tue,Mon,Wed,Thu\nAnn,Bo,Cy,Di\nBo,Ann,Cy,Di")] == [
        (),
        ("Mon",),
    ]
    written = json.loads(enso_command("rules", rules, "--format", "json").succeeded().out)
    assert written == json.loads((VERSION_3 / "rules.json").read_text())


@pytest.mark.filterwarnings("ignore:.*trusted")
@pytest.mark.parametrize("file", [*(f"{name}.safetensors" for name in SAID if name != "networks"), "couplings.ckpt"])
def test_a_stored_pair_model_of_each_kind_scores_checks_and_answers_as_it_did(file):
    model, said = enso.load(VERSION_4 / file), SAID[Path(file).stem]
    questions, answers = zip(*said["pairs"], strict=True)
    energies, fits = model.energy(questions, answers), np.array(said["energies"]) < 5000
    assert energies[fits] == pytest.approx(np.array(said["energies"])[fits], rel=1e-4, abs=0.01)
    assert (energies[~fits] > 90_000).all()  # a breach now costs by its distance, and no longer by its square
    assert list(map(bool, model.check([{"question": q, "answer": a} for q, a in said["pairs"]]))) == said["valid"]
    found = [one.energy for one in model.solve(questions[:6], steps=1024)]
    assert (found <= model.energy(questions[:6], said["solutions"]) + 0.5).all()


@pytest.mark.filterwarnings("ignore:.*habits")
def test_stored_rules_keep_their_networks():
    model, said = enso.load(VERSION_4 / "networks.safetensors"), SAID["networks"]
    assert list(map(bool, model.check(said["rows"]))) == said["valid"]
    asked = [row.rpartition(" ")[0] + " ?" for row in said["solutions"]]
    assert [one.solution for one in model.solve(asked)] == said["solutions"]


def test_a_run4_that_began_with_the_earlier_defaults_keeps_them():
    shutil.copytree(VERSION_4, ".", dirs_exist_ok=True)
    command = [*RunFolder(Path("run4")).record()["overrides"], "hydra.run.dir=run4"]
    train(*command, "model.target_dropout=true").failed_with("holds another run")
    assert "Continuing from update 3" in train(*command).succeeded().err
    ours, theirs = (load_trained(file).model.state_dict() for file in ("run4", "run4_weights.safetensors"))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-3)
    assert "val/no_model_puzzle_acc" in figures("run4")


@pytest.mark.parametrize("file", ["lamps.safetensors", "lamps.ckpt", "colours.safetensors"])
def test_stored_lifted_rules_are_written_as_they_were_and_answer_larger_questions(file):
    said = json.loads((VERSION_5 / "expected.json").read_text())[Path(file).stem]
    assert json.loads(enso_command("rules", VERSION_5 / file, "--format", "json").succeeded().out) == said["rules"]
    model = enso.load(VERSION_5 / file)
    assert all(model.check(said["records"]))
    assert [one.status for one in model.solve([one["question"] for one in said["records"]])] == ["answered"] * 2
