"""Lifted rules, through the commands and Python."""

import csv
import io
import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import enso
from enso.cli.routes import route_of
from tests.commands import enso_command, evaluate, figures, run, train
from tests.records import COLOURS, SUBJECTS, graphs, is_coloured, puzzles, timetables, written

pytestmark = pytest.mark.slow
LARGER = puzzles(6, 14, 18, seed=1)


def lines_of(model):
    return model.engine.write_rules("text").splitlines()[1:]


def test_a_puzzles_rules_are_printed_and_solve_larger_ones(lamps):
    lines = enso_command("rules", lamps).succeeded().out.splitlines()[1:]
    assert len(lines) == 4 and "Each number of grid says how many cells hold `o` in its four neighbours." in lines
    assert json.loads(enso_command("rules", lamps, "--format", "json").out)["text"] == lines
    enso_command("rules", lamps, "--format", "opb").failed_with("depend on the question")
    source = written([{"question": one["question"]} for one in LARGER])
    results = json.loads(enso_command("solve", source, "--checkpoint", lamps, "--format", "json").succeeded().out)
    assert [(one["solution"], one["unique"]) for one in results] == [(one["answer"], True) for one in LARGER]
    said = enso_command("solve", source, "--checkpoint", lamps, "--format", "csv", "--fallback", "none").out
    rows = list(csv.DictReader(io.StringIO(said)))
    assert "exact" not in {row["solved_by"] for row in rows} and json.loads(rows[0]["solution"]) == LARGER[0]["answer"]
    assert enso.load(lamps).figures["held_out_exact"] == enso.load(lamps).figures["held_out_unique"] == 1


def test_solving_needs_no_torch(lamps):
    Path("probe.py").write_text(
        f"import sys, enso\nenso.load({str(lamps)!r}).solve({LARGER[0]!r})\nprint('torch' in sys.modules)"
    )
    assert run("probe", is_cold=True).succeeded().out == "False\n"


def test_check_names_the_rule_and_judges_hidden_cells(lamps):
    model, (question, answer) = enso.load(lamps), LARGER[0].values()
    lamp = tuple(np.argwhere(np.array(answer) == "o")[0])

    def checked(word, others=None):
        changed = np.array(answer, object) if others is None else np.full(np.shape(answer), others, object)
        changed[lamp] = word
        return model.check([{"question": question, "answer": changed.tolist()}])[0]

    assert [checked(*how).status for how in (("o",), ("?",), ("o", None), ("-", None))] == ["valid"] * 3 + ["broken"]
    assert f"r{lamp[0] + 1}c{lamp[1] + 1}" in checked("-").cells and "`o`" in checked("-").reason
    assert "has the symbol 'z'" in checked("z").reason
    assert model.check([{"question": question, "answer": answer[1:]}])[0].status == "invalid"
    assert model.energy(question, answer).tolist() == [0]
    assert model.problem(question).is_solution((f"r{r + 1}c{c + 1}", word) for (r, c), word in np.ndenumerate(answer))


def test_it_says_when_it_does_not_know(lamps):
    questions = [{"grid": grid} for grid in ([["-", "-"]] * 2, [[4, "-"]] * 2, [["Z", "-"]] * 2, [["-", "-"], ["-"]])]
    open_one, impossible, unseen, ragged, lacking = enso.load(lamps).solve([*questions, {"a": [[1]], "b": 2}])
    assert (open_one.status, open_one.unique) == ("answered", False)
    assert (impossible.status, impossible.impossible, impossible.solution) == ("unsolved", True, None)
    assert unseen.status == "unsolved" and "outside what was seen: grid has 'Z'" in unseen.reason
    assert (ragged.status, lacking.status) == ("invalid", "invalid") and "lacks the field 'grid'" in lacking.reason
    enso_command("solve", written([{"grid": [["-"] * 300] * 300}]), "--checkpoint", lamps).failed_with("past the limit")


@pytest.mark.parametrize("change", ["renamed", "transposed", "with wrong labels"])
def test_names_directions_and_a_few_slips_do_not_matter(change):
    def changed(one):
        grid, answer = np.array(one["question"]["grid"], object), np.array(one["answer"], object)
        if change == "transposed":
            return {"question": {"grid": grid.T.tolist()}, "answer": answer.T.tolist()}
        if change == "renamed":
            grid[grid == "-"], grid[grid == "#"] = "floor", "."
            return {"question": {"regions": grid.tolist()}, "answer": (answer == "-").tolist()}
        return one

    records = list(map(changed, puzzles()))
    for one in records[::20] if change == "with wrong labels" else ():
        one["answer"] = one["answer"][::-1]
    with warnings.catch_warnings(record=True, action="always") as warned:
        model = enso.learn(records, unique=True)
    results = model.solve([changed(one)["question"] for one in LARGER])
    assert json.dumps([one.solution for one in results]) == json.dumps([changed(one)["answer"] for one in LARGER])
    assert any("look mislabelled" in str(one.message) for one in warned) == (change == "with wrong labels")


def test_answers_that_follow_no_rule_are_not_trusted_and_get_no_junk():
    random, records = np.random.default_rng(0), puzzles(24)
    for one in records:
        one["answer"] = random.choice(["a", "b"], np.shape(one["answer"])).tolist()
    with pytest.warns(UserWarning, match="cannot be trusted"):
        model = enso.learn(records, unique=True)
    assert len(lines_of(model)) <= 1 and model.figures["held_out_exact"] == 0


def test_few_records_are_all_learned_from_and_judged_by_rules_that_never_saw_them(monkeypatch):
    from enso.methods.relations.lifted import model as lifted

    lots, learn_rules = [], lifted.learn_rules
    monkeypatch.setattr(
        lifted, "learn_rules", lambda task, records, *rest: lots.append(records) or learn_rules(task, records, *rest)
    )
    model = enso.learn(graphs(20) * 2)
    assert [len(lot) for lot in lots[:1]] == [20] and "Of 20 held-out questions, by cross" in model.figures["verdict"]
    assert all(sum(record not in lot for lot in lots) == 1 for record in lots[0])


def test_a_graph_is_learned_small_and_solved_large(graph_model):
    model, (large,) = enso.load(graph_model), graphs(1, (2000, 2000))
    assert lines_of(model) == ["The two items of each pair in edges differ."]
    (result,) = model.solve([large["question"]], seconds=60)
    assert is_coloured(large["question"], result.solution) and set(result.solution) == set(COLOURS)
    assert "not from 0 to 2" in model.solve([{"vertices": 3, "edges": [[0, 3]]}])[0].reason
    enso_command("explain", written(graphs(1)), "--checkpoint", graph_model, "--out", "g.png").succeeded()


def test_an_objective_holds_at_any_size_and_is_proved():
    def knapsack(size):
        weights, values = random.integers(1, 20, (2, size))
        choices = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
        best = choices[((choices @ values) * (choices @ weights <= (limit := int(weights.sum()) // 2))).argmax()]
        return {
            "question": {"weight": weights.tolist(), "value": values.tolist(), "limit": limit},
            "answer": best.tolist(),
        }

    random = np.random.default_rng(0)
    model, test = enso.learn([knapsack(size) for size in random.integers(5, 10, 90)]), knapsack(14)
    assert lines_of(model) == [
        "The sum of weight at `1` in the answer is at most limit.",
        "The sum of value at `1` is as large as the rules allow.",
    ]
    (result,) = model.solve([test["question"]], seconds=60)
    assert result.optimal and np.dot(result.solution, test["question"]["value"]) == np.dot(
        test["answer"], test["question"]["value"]
    )
    assert "a better answer" in model.check([test | {"answer": [0] * 14}])[0].reason


def test_a_wide_table_is_lifted_over_its_names():
    Path("wide.csv").write_text(timetables())
    enso_command(
        "learn", "wide.csv", "--question", "teacher_*", "--answer", "day_*", "--out", "m.safetensors"
    ).succeeded()
    model = enso.load("m.safetensors")
    assert lines_of(model) == ["Each group of items with the same teacher has at most 1 of each symbol."]
    (result,) = model.solve("Ann,Ann,Bo,Ann,Bo")
    assert len({result.solution.split(",")[at] for at in (0, 1, 3)}) == 3
    header = ";".join(f"Teacher_{name};Day_{name}" for name in reversed(SUBJECTS))
    assert model.check(f"Term 2\n{header}\nAnn;Mon;Ann;Mon;Bo;Mon;Bo;Tue;Cy;Tue\n")[0].cells == ("Physics", "Sport")
    longer = timetables(3, [*SUBJECTS, "Drama", "Latin"], 1)
    assert all(model.check(longer)) and [len(one.answer) for one in model.solve(longer)] == [7] * 3


def test_a_checker_judges_the_answers():
    Path("my_judge.py").write_text(
        "from enso import plugins\n@plugins.task('my_graphs')\nclass Graphs(plugins.Records):\n"
        "    def check(self, question, answer):\n"
        "        return all(answer[a - 1] != answer[b - 1] for a, b in question['edges'])\n"
    )
    model = enso.learn(graphs(first=1), plugins=["my_judge"])
    assert "20 got an answer that the checker accepts" in model.figures["verdict"]
    assert model.solve([graphs(1, (40, 40), first=1)[0]["question"]])[0].solved


def test_the_training_command_resumes_and_is_evaluated_reported_and_drawn(lamps):
    overrides = [
        "task=records",
        "data=file",
        "model=lifted",
        f"data.path={written(graphs())}",
        "eval.write_answers=true",
    ]
    said = train(*overrides, "hydra.run.dir=mine").succeeded().out
    assert "Answers that match their label" in said and figures("mine")["test/accepted"] == 1
    assert json.loads(next(csv.DictReader(Path("mine/answers.csv").read_text().splitlines()))["answer"])[0] in COLOURS
    Path("mine/metrics.json").unlink()
    assert "Finding the rules" not in train("resume=mine").succeeded().err
    assert lines_of(enso.load("mine/checkpoints/last.ckpt")) == lines_of(enso.load("mine"))
    evaluate(f"checkpoint={lamps}", "data=file", f"data.path={written(LARGER)}", "hydra.run.dir=scored").succeeded()
    assert (figures("scored")["test/puzzles"], figures("scored")["test/puzzle_acc"]) == (6, 1)
    train(*overrides, "model=recursive").failed_with("model=lifted")
    enso_command("explain", written(LARGER), "--checkpoint", lamps, "--out", "lamps.gif").succeeded()
    assert Image.open("lamps.gif").width > 2 * 14 * 22
    shutil.copytree(lamps, "lamps")
    enso_command("report", "mine", "lamps", "--out", "report.html").succeeded()
    page = Path("report.html").read_text()
    assert page.index("What mine learned") < page.index("<h2>Settings") and "Puzzles solved" not in page
    assert "each pair in edges differ" in page and page.count("Fits the rules") == 16


@pytest.mark.parametrize(
    ("rows", "is_unique", "route"),
    [
        (puzzles(20), False, "records"),
        ([{"input": [[at, 1]], "output": [[1, at]]} for at in range(30)], False, "records"),
        ([{"input": [[at, 1]], "output": [[1, at]]} for at in range(300)], False, "table"),
        ([{"input": [[at, 1]], "output": [[1, at]]} for at in range(300)], True, "either"),
        ("question,answer\n12,21\n123,321\n", False, "table"),
        ([[1, 2, 3], [3, 2, 1]], False, "table"),
    ],
)
def test_rows_of_one_size_stay_with_the_learners_of_tables(rows, is_unique, route):
    assert route_of(rows, {}, is_unique, False) == route


def test_side_clues_that_were_learned_on_squares_solve_an_oblong():
    def record(answer):
        return {"question": {"top": answer.sum(0).tolist(), "left": answer.sum(1).tolist()}, "answer": answer.tolist()}

    random = np.random.default_rng(0)
    model = enso.learn([record(random.integers(2, size=(side, side))) for side in [3, 4, 5] * 30])
    asked = [record(random.integers(2, size=shape))["question"] for shape in ((3, 7), (8, 4))]
    assert [record(np.array(one.solution))["question"] for one in model.solve(asked)] == asked


def test_the_summary_counts_every_answer_and_then_those_of_each_search(lamps):
    source = written([{"question": {"grid": [["-", clue]]}} for clue in ("1", "#")])
    said = enso_command("solve", source, "--checkpoint", lamps).succeeded().err
    assert "2 answered (2 by simplification alone)" in said
