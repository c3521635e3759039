"""Each script in `benchmarks/`, cut down. These tests show that it runs, and nothing of speed."""

import importlib
import json
import lzma
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

from enso.cli.compose import compose
from enso.data.store import PackedStore
from enso.tasks.sudoku.rules import CLASSIC
from tests.commands import ROOT, TINY, checkpoint, curve, train
from tests.records import as_lines, puzzles
from tests.samples import PAIRS, kaggle_csv, pairs_csv
from tests.stand_in import stand_in_gpu

pytestmark = pytest.mark.slow
FOLDER = ROOT / "benchmarks"
NARROW = ["model.width=16", "model.feed_forward=16", "model.layers=1", "model.decoder_width=16"]
IN_A_THREAD = {"ProcessPoolExecutor": lambda *_, **__: ThreadPoolExecutor(1)}
# For each script: its arguments, the constants that are cut down, and what it must print.
SCRIPTS = {
    "any_problem_tables": ([], {}, r"\| Killers \| 52 \| 51 "),
    "data_scale": (["--rows", "2000"], {"BLOCK": 1000, "BATCH": 16, "BATCHES": 2, **IN_A_THREAD}, r"puzzles/s"),
    "energy_vs_truth": (["few.csv:rows=1-2", "--steps", "2", "--chains", "8"], {}, r"pairs"),
    "fused_step": (["few.csv"], {"BOARDS": 1, "STEPS": 4, "ROUNDS": 1}, r"1\.0 times the fused step"),
    "general_ablations": (["--data", "problems", "--count", "2", "--seconds", "0.001"], {}, r"\| No hold \| \d"),
    "jepa_energy": ([], {"MIX": "data=problems", "PROBLEMS": 4, "UPDATES": 2, "SEEDS": 2}, r"frozen target \| \d"),
    "problem_scale": ([], {"ROUNDS": 1, "TURNS": 1000, "SIZES": (20, 40), "OTHER_UNITS": [2]}, r"40 variables: "),
    "startup": ([], {"ROUNDS": 2}, r"times as long as importing numba"),
    "tables": (["100"], {}, r"100 rows: [\d.]+ s"),
    "training_step": (["--batch", "2", "--rounds", "1", *NARROW], {"compile_if_possible": id}, r"Ours is [\d.]+ times"),
}
OWN_TESTS = {"families", "jepa_tables", "learn_pairs", "learn_rules", "pair_rules", "real_tables", "resilience"}
OWN_TESTS |= {"array_tasks", "learn_arrays", "learn_puzzles", "pair_tasks", "puzzle_peers", "run4_curve", "selection"}


@pytest.fixture
def script(monkeypatch):
    def load(name, *arguments, **constants):
        monkeypatch.syspath_prepend(FOLDER)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        module = importlib.import_module(name)
        for constant, value in constants.items():
            monkeypatch.setattr(module, constant, value)
        return module

    Path("few.csv").write_text(kaggle_csv())
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    for fit in ("rows.surprise", "pairs.half_spaces"):
        monkeypatch.setattr(f"enso.methods.relations.{fit}._UPDATES", 20)
    return load


def test_no_script_is_left_out():
    assert {path.stem for path in FOLDER.glob("*.py")} == {*SCRIPTS, *OWN_TESTS}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs(name, script, capfd):
    arguments, constants, expected = SCRIPTS[name]
    script(name, *arguments, **constants).main()
    assert re.search(expected, capfd.readouterr().out)


def test_the_pairs_benchmark_measures_checks_and_draws(script, capsys):
    Path("pairs/sorting").mkdir(parents=True)
    rows = [(word, "".join(sorted(word))) for word in map("{:07b}".format, range(128))]
    Path("pairs/sorting/train.csv.xz").write_bytes(lzma.compress(pairs_csv(rows[8:]).encode()))
    Path("pairs/sorting/test.csv").write_text(pairs_csv(rows[:8]))
    common = [".", "--sets", "sorting", "--seeds", "0", "--results", "r.jsonl", "--picture", "p.png"]
    for part in ("run", "show"):
        script("learn_pairs", part, *common, "--overrides", *PAIRS[4:], "trainer.steps_per_epoch=10").main()
    assert re.search(r"\| sorting \| 8 \| \d+ s \| [\d.]+% \| [\d.]+% ", capsys.readouterr().out)
    assert Path("p.png").exists()
    script("learn_pairs", "tune", *common, TUNING_SECONDS=0.1, TRIED={}).main()
    tuned = json.loads(capsys.readouterr().out)
    assert (tuned["method"], tuned["setting"], list(tuned["shares"])) == ("tune", [], ["sorting"])
    assert 0 <= tuned["shares"]["sorting"] <= 1
    assert json.loads(Path("r.jsonl").read_text().splitlines()[-1]) == tuned


def test_the_pairs_benchmark_spoils_two_labels_in_a_hundred(script):
    Path("given.csv").write_text(pairs_csv([(str(at), f"{at % 2}" * 4) for at in range(10_000, 18_000)]))
    script("learn_pairs").with_wrong_labels(["data.path=given.csv"], ".")
    labels = [line.split(",")[1].split() for line in Path("rows.csv").read_text().splitlines()[1:]]
    wrong = [4 - label.count(str(at % 2)) for at, label in enumerate(labels)]
    # Half the other rows have the same label.
    assert (len(wrong), set(wrong)) == (8000, {0, 1, 4}) and 25 < wrong.count(1) < 55 and 25 < wrong.count(4) < 55


def test_each_generated_task_accepts_its_own_labels_and_few_of_the_others(script):
    tasks = script("pair_tasks")
    for name in tasks.TASKS:
        (questions, labels), is_right = (
            zip(*(map(str.split, row) for row in tasks.rows(name, 20, 0)), strict=True),
            tasks.checker(name),
        )
        assert all(map(is_right, questions, labels)) and sum(map(is_right, questions[1:], labels)) < 8


def test_the_puzzles_benchmark_scores_each_search_beside_its_peer_and_draws(script, capsys):
    Path("Akari").mkdir()
    for part, records in (("train", puzzles()), ("test", puzzles(2, seed=9))):
        text = as_lines(records).replace('"#"', '"x"')
        Path(f"Akari/{part}.jsonl.xz").write_bytes(lzma.compress(text.encode()))
    script("learn_puzzles", "ours", "20", "show", ".", "--results", "r.jsonl", "--picture", "p.png").main()
    ours, peer, few = map(json.loads, Path("r.jsonl").read_text().splitlines())
    assert (ours["right"], peer["peer_right"], few["right"], ours["is_warned"]) == (2, 2, 2, False)
    assert "| Akari | 100.0% | 100.0% |" in capsys.readouterr().out and Path("p.png").exists()


def test_each_task_on_arrays_accepts_its_label_and_the_benchmark_scores_one(script, capsys):
    tasks = script("array_tasks")
    for kind in tasks.TASKS.values():
        (one,) = tasks.records(kind, 1, 0)
        assert tasks.is_right(kind, one["question"], one["answer"], one["answer"])
    assert not tasks.is_right(tasks.Colouring, {"vertices": 2, "edges": [[0, 1]]}, ["red", "red"])
    script("learn_arrays", ".", "--sets", "colouring", "--seeds", 0, GENERATED_TESTS=2).main()
    assert json.loads(capsys.readouterr().out)["right"] == 2


def test_the_rule_learners_benchmarks_run(script, capsys):
    rules = script("learn_rules")
    truth = rules.families.talks(2, 2)
    rows = rules.families.examples(truth, 200, 0)
    found = rules.measure(rules.Trial(rows, truth, rows[:3] * [1, 0, 0, 1]), 0, ["trainer.max_steps=40"])
    assert (found["solved"], found["of"]) == (3, 3)
    Path("uci/talks").mkdir(parents=True)
    for part in ("train", "test"):
        Path(f"uci/talks/{part}.csv").write_text(
            "a,b,c,d\n" + "".join("{},{},{},{}\n".format(*row) for row in rows[:60])
        )
    script("real_tables", "uci", BOOSTINGS=[{"max_iter": 2}]).main()
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["accepted"] == 1


def test_the_scripts_that_read_runs(script, finished_run, capsys):
    script("selection", finished_run, "few.csv", "--steps", "2").main()
    subprocess.run(
        ["sh", "-c", f"mkdir -p study/models/factor && cp -r {finished_run} study/models/factor/0"], check=True
    )
    script("jepa_tables", "study", "--out", "study.csv").main()
    said = capsys.readouterr().out
    assert ("| vote |" in said, "models/factor |" in said) == (True, True)


@pytest.mark.parametrize("device", [nullcontext, stand_in_gpu])
def test_the_curve_of_run4_goes_on_in_pieces_on_the_full_schedule(device, script, capsys, monkeypatch):
    Path("kaggle9m_10k.csv").write_text(kaggle_csv())
    monkeypatch.setenv("ENSO_CACHE", "cache")
    small = [*NARROW, "data.batch_size=16", "solver.steps=1", "solver.chains=1", "trainer.compile=false"]
    for seconds, ending in ((0, "again to go on."), (500, "is complete."), (500, "is complete.")):
        with device():
            script("run4_curve", "out", ".", *small, "--rows", 36, "--seconds", seconds, BLOCK=10).main()
        assert capsys.readouterr().out.strip().endswith(ending)
    (store,) = (one for one in map(PackedStore, Path("cache").rglob("*.enso")) if "like" in one.header["source"])
    puzzles, solutions = store.gather(np.arange(len(store)))
    blanks = {line.split(",")[0].count("0") for line in kaggle_csv().split()[1:]}
    assert len(np.unique(solutions, axis=0)) == 36 and {*(puzzles == 0).sum(1)} <= blanks
    assert CLASSIC.is_solution(solutions, puzzles).all()
    heading, _, _, _, *epochs = Path("out/run4_curve.md").read_text().splitlines()
    cells = curve("out/run4_curve", "val/oracle_cell_acc")
    assert [line.split(" | ")[1] for line in epochs] == [f"{share:.1%}" for share in cells] and len(cells) == 6
    assert "generated rows" in heading and epochs[5].endswith("| 95.0% | 63.1% | NO |")
    assert (
        checkpoint("out/run4_curve")["global_step"],
        checkpoint("out/run4_curve")["enso"]["config"]["trainer"]["max_epochs"],
    ) == (13, 20)


def test_the_gpu_study_starts_a_piece_of_the_curve(monkeypatch):
    Path("kaggle9m_10k.csv").touch()
    monkeypatch.setenv("PYTHON", "echo")
    said = subprocess.check_output(["bash", FOLDER / "gpu_study.sh", "out", ".", "run4_curve"], text=True)
    assert said.split() == [str(FOLDER / "run4_curve.py"), "out", "."]


def test_the_resilience_script_stops_and_resumes_a_run(script, capsys, monkeypatch):
    resilience = script("resilience")
    monkeypatch.setattr(resilience.random.Random, "uniform", lambda *_: 0)
    monkeypatch.setattr(resilience.os, "killpg", resilience.os.kill)  # a warm process has no group of its own
    recipe = [*TINY, "trainer.checkpoint_every_n_steps=1"]
    train(*recipe, "hydra.run.dir=whole").succeeded()
    resilience.interrupt(
        *(resilience.RunFolder(Path(name)) for name in ("whole", "cut")), recipe, resilience.signal.SIGKILL, 1
    )
    assert "ended with the same weights" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["free_study", "gpu_study", "jepa_study", "loss_sweep", "solver_ablations", "any_problem"]
)
def test_a_study_runs_and_the_config_of_each_training_command_composes(name, monkeypatch):
    """Its `python` only notes what it was asked, since the runs themselves take hours."""
    Path("kaggle9m_10k.csv").write_text(kaggle_csv(2))
    Path("out").mkdir()
    notes = Path("asked").resolve()
    Path("python").write_text(f'#!/bin/bash\necho "${{@@Q}}" >> {notes}\n[ "$1" = - ] || echo Puzzles right\n')
    Path("python").chmod(0o755)
    monkeypatch.setenv("PYTHON", str(Path("python").resolve()))
    arguments = {"jepa_study": ["out"], "any_problem": ["."]}.get(name, ["out", "."])
    subprocess.run(["bash", FOLDER / f"{name}.sh", *arguments], check=True, capture_output=True)
    asked = [shlex.split(line) for line in Path("asked").read_text().splitlines()]
    assert any(words[:2] in (["-m", "enso.train"], ["-m", "enso.eval"], ["-m", "enso"]) for words in asked)
    for words in (words[2:] for words in asked if words[:2] == ["-m", "enso.train"]):
        assert compose([word.split(",")[0] for word in words if word != "-m" and not word.startswith("hydra.")])[
            "model"
        ]


def test_the_slurm_script_parses_and_its_recipe_composes():
    """Running it takes root and a SLURM of its own."""
    subprocess.run(["bash", "-n", path := FOLDER / "slurm_one_node.sh"], check=True)
    assert compose(re.search(r"recipe=\((.*?)\)", path.read_text(), re.DOTALL)[1].split())["trainer"]["devices"] == 2
