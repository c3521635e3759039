"""`enso learn`, and what the model that it writes remembers of its file."""

import csv
import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas
import pytest

import enso
from enso.cli import learn
from enso.errors import DataError
from tests.commands import ROOT, enso_command, evaluate, figures, train
from tests.samples import PAIRS, graphs, is_coloured, pairs_csv, texts

pytestmark = pytest.mark.filterwarnings("ignore:.*trusted")
QUICK = [*PAIRS[:3], *PAIRS[4:], "model.trial_updates=8", "trainer.max_steps=8"]
NEW, STORED = graphs(5, seed=1), ROOT / "tests/released/v4"
ORDERS = ["".join(row) for row in np.random.default_rng(0).permutation(list(permutations("-+=@a")))]
MASKED = [("".join("0" if (at + n) % 3 else mark for at, mark in enumerate(row)), row) for n, row in enumerate(ORDERS)]


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(learn, "_FOR_PAIRS", QUICK)


def wide(pairs):
    names = [f"edge_{at}" for at in range(21)] + [f"colour_{name}" for name in "ABCDEFG"]
    return pandas.DataFrame([[*question, *answer] for question, answer in pairs], columns=names)


def test_a_wide_table_is_learned_solved_and_checked_by_its_names():
    wide(graphs(1500)).to_csv("wide.csv")
    enso_command(
        "learn", "wide.csv", "--question", "edge_*", "--answer", "colour_*", "--out", "m.safetensors"
    ).succeeded()
    wide(NEW).iloc[:, ::-1].to_csv("new.csv", index=False)
    said = enso_command("solve", "new.csv", "--checkpoint", "m.safetensors", "--format", "csv", "--steps", "256")
    rows = list(csv.DictReader(said.succeeded().out.splitlines()))
    assert [is_coloured(q, row["solution"].split(",")) for (q, _), row in zip(NEW, rows, strict=True)] == [True] * 5
    assert enso_command("check", "--checkpoint", "m.safetensors", stdin=said.out.encode()).out == "valid\n" * 5
    (check,) = enso.load("m.safetensors").check(wide([("1" + "0" * 20, "ggbrgbr")]))
    assert sorted(check.cells) == ["colour_A", "colour_B"]
    _, data = enso.build(
        *PAIRS, "data.path=wide.csv", "data.question=edge_1*,edge_[02-9],edge_20", "data.answer=[colour_*]"
    )
    assert (data.source.task.question_cells, data.source.task.answer_cells) == (21, 7)


def test_python_learns_from_tuples_and_keeps_each_item_in_its_place():
    model, ((first, good), (last, fine)) = enso.learn([tuple(map(list, pair)) for pair in graphs(1500)]), NEW[:2]
    assert [one.status for one in model.solve([first, "", last], steps=64)] == ["answered", "invalid", "answered"]
    assert [one.status for one in model.check([(first, good), ("", good), (last, fine)])] == [
        "valid",
        "invalid",
        "valid",
    ]
    with pytest.raises(DataError, match="question 2: the question has 0 cells"):
        model.energy([first, "", last], [good, fine, ""])
    assert model.energy(NEW, NEW).tolist() == model.energy(*zip(*NEW, strict=True)).tolist()


@pytest.mark.slow
def test_the_blank_is_remembered_an_answer_is_held_to_its_clues_and_no_model_is_lost():
    Path("rows.csv").write_text(pairs_csv(MASKED * 3).replace("question,answer", "board,grid"))
    Path("rules.safetensors").write_bytes(earlier := (STORED / "bounds.safetensors").read_bytes())
    Path("rules.1.safetensors").write_text("mine")
    assert "is now in rules.2.safetensors" in enso_command("learn", "rows.csv").succeeded().err
    assert (Path("rules.1.safetensors").read_text(), Path("rules.2.safetensors").read_bytes()) == ("mine", earlier)
    model = ["--checkpoint", "rules.safetensors"]
    answers = enso_command("solve", *model, "--format", "csv", stdin=b"-+=@0\n=0a+-\n").succeeded().out
    assert "'-+=@a" in answers and enso_command("check", *model, stdin=answers.encode()).out == "valid\nvalid\n"
    checks = enso.load("rules.safetensors").check([("a0000", "-+=@a"), ("-0000", "?-=@a"), ("a00", "-+=@a")])
    assert [one.status for one in checks] == ["broken", "broken", "invalid"]
    assert checks[0].reason == "at cell 1: the answer differs from its question"


def test_the_shipped_rules_hold_a_sudoku_to_its_clues():
    (puzzle, solution), (_, other) = texts()[:2]
    said = enso_command(
        "check", "--checkpoint", "learned", stdin=pairs_csv([(puzzle, solution), (puzzle, other)]).encode()
    )
    assert [line.split()[0] for line in said.out.splitlines()] == ["valid", "broken"]


CHECKERS = """
from dataclasses import dataclass
from enso import plugins

@plugins.task("starts_early")
@dataclass(frozen=True)
class StartsEarly(plugins.Table):
    def check(self, question, answer):
        return answer[0] in ("r", "no")
"""


@pytest.mark.parametrize("model", ["couplings", "networks"])
def test_eval_takes_a_checker_for_a_model_that_was_learned_without_one(model, monkeypatch):
    Path("checkers.py").write_text(CHECKERS)
    monkeypatch.syspath_prepend(".")
    rows = json.loads((STORED / "expected.json").read_text())["networks"]["rows"]
    Path("rows.csv").write_text(pairs_csv(graphs(12)) if model == "couplings" else "\n".join(rows))
    command = [f"checkpoint={STORED / model}.safetensors", "data=file", "data.path=rows.csv", "plugins=[checkers]"]
    evaluate(
        *command, "task.name=starts_early", "solver.steps=16", "eval.write_answers=true", "hydra.run.dir=out"
    ).succeeded()
    found = [row["answer"] for row in csv.DictReader(Path("out/answers.csv").read_text().splitlines())]
    assert 0 < figures("out")["test/puzzles_right"] == sum(one.startswith(("r", "no")) for one in found) < 12
    evaluate(*command, "task.name=table").failed_with("no table with a `check`")


def test_eval_scores_the_test_of_a_file_that_holds_both_parts():
    records = [{"input": list(question), "output": list(answer)} for question, answer in graphs(63)]
    Path("task.json").write_text(json.dumps({"train": records[3:], "test": records[:3]}))
    train(*QUICK, "data.path=task.json", "solver.steps=4", "hydra.run.dir=run").succeeded()
    evaluate("checkpoint=run", "data=file", "data.path=task.json", "hydra.run.dir=out").succeeded()
    assert figures("out")["test/puzzles"] == 3
