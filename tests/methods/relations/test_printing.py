"""A pair model's rules in words and as JSON, its `Problem`, and what `--unique` and a checker add to its verdict."""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest

import enso
from enso.errors import ConfigError
from tests.commands import ROOT, enso_command
from tests.samples import graphs, is_coloured, pairs_csv

STORED = ROOT / "tests/released/v4"
CHECKER = """
from dataclasses import dataclass
from itertools import combinations
from enso import plugins

@plugins.task("{name}")
@dataclass(frozen=True)
class Checked(plugins.Table):
    def check(self, edges, colours):
        return {more} and all(edge == "0" or a != b for edge, (a, b) in zip(edges, combinations(colours, 2)))
"""


def lines(model):
    return enso_command("rules", model).succeeded().out.splitlines()[2:]


def test_like_rules_are_one_line(colouring):
    (line,) = lines(colouring)
    assert line.startswith(
        "If question cell 1 is 1, then cells 1, 2 differ. Likewise for question cell 2 and cells 1, 3;"
    )
    assert line.endswith("(21 rules).")


def test_the_json_and_the_problem_refuse_just_the_wrong_answers(colouring):
    written, model = (
        json.loads(enso_command("rules", colouring, "--format", "json").succeeded().out),
        enso.load(colouring),
    )
    assert (written["format"], written["version"]) == ("enso-pair-rules", 1)
    for question, _ in graphs(3, seed=2):
        rules = [one for one in written["rules"] if all(question[cell - 1] == mark for cell, mark in one["if"])]
        problem = model.problem(question)
        for answer in list(product("rgb", repeat=7))[::7]:
            fits = not any([answer[cell - 1] for cell in one["cells"]] in one["never"] for one in rules)
            assert fits == is_coloured(question, answer) == problem.is_solution(enumerate(answer, 1))
    assert "OPB cannot hold them" in enso_command("rules", colouring, "--format", "opb").err
    with pytest.raises(ConfigError, match=r"problem\(question\)"):
        model.rules()


def test_sums_are_printed_in_the_columns_names_without_the_rules_that_they_imply():
    marks, names = np.random.default_rng(0).integers(2, size=(900, 2, 3)), ["top", "low", "left", *"abcdef"]
    rows = np.column_stack([marks.sum(2), marks[:, :, 0] @ [1, 2], np.where(marks, "x", "o").reshape(-1, 6)])
    Path("wide.csv").write_text("\n".join(map(",".join, [names, *rows.tolist()])))
    enso_command("learn", "wide.csv", "--question", "top,low,left", "--answer", "a,b,c,d,e,f").succeeded()
    model = enso.load("rules.safetensors")
    said = "\n".join(lines("rules.safetensors"))
    assert "The number of x in a" in said and "question cell" not in said and "never hold" not in said
    (check,) = model.check([dict(zip(names, "100oooooo", strict=True))])
    assert (check.status, "x in" in check.reason, "top" in check.reason) == ("broken", True, True)


@pytest.mark.filterwarnings("ignore:.*trusted")
@pytest.mark.parametrize(
    "path", sorted(set(STORED.glob("*.safetensors")) - set(STORED.glob("run4*"))), ids=lambda path: path.stem
)
def test_every_stored_model_prints_its_rules(path):
    written = json.loads(enso.load(path).engine.write_rules("json"))
    assert written["format"] == "enso-rules" or all(rule["text"] for rule in written["rules"])
    assert len(enso.load(path).engine.write_rules("text").splitlines()) > 2


def test_each_result_says_whether_another_answer_fits_and_which_search_found_it():
    model, hard = (
        enso.load("learned"),
        "8..........36......7..9.2...5...7.......457.....1...3...1....68..85...1..9....4..",
    )
    one, many = model.solve([hard, "." + hard[1:]])
    (alone,) = model.solve(hard, fallback="none")
    assert (one.unique, many.unique, alone.unique, alone.solution) == (True, False, None, one.solution)
    assert alone.solved_by in ("langevin", "repair")
    said = enso_command("solve", "." + hard[1:], "--checkpoint", "learned", "--format", "json").succeeded().out
    assert json.loads(said)[0]["unique"] is False
    assert enso_command("solve", hard, "--checkpoint", "learned", "--format", "line").out == f"{one.solution}\n"


@pytest.mark.slow
def test_with_unique_a_second_answer_shows_a_missing_rule(monkeypatch):
    brief = [
        "task=table",
        "data=file",
        "model=relations",
        "model.trial_updates=4",
        "trainer.max_steps=4",
        "model.contrast_rounds=1",
    ]
    monkeypatch.setattr("enso.cli.learn._FOR_PAIRS", brief)
    Path("pairs.csv").write_text(pairs_csv(graphs(1500)))
    said = enso_command("learn", "pairs.csv", "--unique").succeeded().out
    assert "cannot be trusted: each question has one answer, but its rules allow others" in said
    words = ["".join(row) for row in np.random.default_rng(0).choice(list("abc"), (900, 7))]
    model = enso.learn([(word, word[::-1].upper()) for word in words], unique=True)
    assert (model.warning, model.figures["held_out_exact"], model.figures["held_out_unique"]) == ("", 1, 1)


@pytest.mark.parametrize(
    ("name", "more", "is_trusted"), [("lenient", "True", True), ("strict", "colours[0] == '?'", False)]
)
def test_a_checker_judges_the_answers_of_learn(name, more, is_trusted):
    Path(f"{name}_checker.py").write_text(CHECKER.format(name=name, more=more))
    Path("pairs.csv").write_text(pairs_csv(graphs(1500)))
    said = enso_command("learn", "pairs.csv", "--plugin", f"{name}_checker").succeeded().out
    assert ("got an answer that the checker accepts" in said, "the checker rejects" in said) == (True, not is_trusted)
    assert "must register one table" in enso_command("learn", "pairs.csv", "--plugin", "json").err


def test_a_repeated_row_is_held_out_once():
    pairs = [("".join(row), "".join(row).upper()) for row in combinations("abcdefghijklm", 4)]
    model = enso.learn(pairs * 9)
    assert model.figures["test/puzzles"] == round(0.04 * len(pairs))
