"""An energy of questions and answers, through `enso learn`, `solve`, `check` and the Python interface."""

import json
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import enso
from enso.cli.learn import _holds_questions
from enso.errors import ConfigError, DataError
from enso.methods.relations.answering import AnswerSettings, as_found
from enso.methods.relations.answers import blame, breaches
from enso.methods.relations.pairs.couplings import Couplings
from enso.methods.relations.pairs.model import PairJepa
from enso.methods.relations.pairs.sums import fit_equalities
from enso.methods.relations.pairs.windows import cells_around, fit_windows
from enso.runs.trained import load_trained
from enso.tasks.problem import HARD_WEIGHT
from enso.tasks.table import Table
from tests.commands import enso_command, evaluate, figures, run, same_weights, train
from tests.samples import PAIRS, graphs, is_coloured, kaggle_csv, pairs_csv
from tests.stand_in import stand_in_gpu
from tests.training.test_resume import train_until_signal

FEW = [
    "trainer.max_steps=24",
    "model.trial_updates=8",
    "trainer.steps_per_epoch=4",
    "eval.val_puzzles=4",
    "eval.test_puzzles=4",
]
NEW = graphs(30, seed=1)


def solved(model, questions, **budget):
    return [one.solution for one in model.solve(questions, steps=256, **budget)]


def energy_with(asked, cells, alphabet, symbols, columns=0, **buffers):
    """Of a model that has no rules but these."""
    model = PairJepa(asked, cells, alphabet, range(1, symbols + 1), columns)
    model.task = Table(tuple(map(str, range(alphabet))), asked, cells)
    return model.learned_energy(has_network=False, **buffers)


def test_it_colours_new_graphs_and_the_file_keeps_its_verdict(colouring):
    model = enso.load(colouring)
    assert all(map(is_coloured, [question for question, _ in NEW], solved(model, [question for question, _ in NEW])))
    assert (model.warning, model.figures["test/answer_fits"], model.figures["held_out_unique"]) == ("", 1, 0)
    assert "the label is the only answer that fits for 0," in model.figures["verdict"]
    assert figures(colouring)["best_step"] == 1  # the network had nothing to add


def test_the_command_answers_in_the_users_symbols_and_checks_pairs(colouring):
    Path("new.csv").write_text(pairs_csv(NEW))
    said = enso_command("solve", "new.csv", "--checkpoint", colouring, "--format", "json", "--seconds", "1").succeeded()
    assert all(is_coloured(one["puzzle"], one["solution"]) and one["energy"] < 500 for one in json.loads(said.out))
    edge = "1" + "0" * 20
    Path("pairs.csv").write_text(pairs_csv([(edge, "rgbrgbr"), (edge, "ggbrgbr"), (edge, "rgbrgb1"), (edge, "rgb")]))
    said = enso_command("check", "pairs.csv", "--checkpoint", colouring, "--plugin", "json")
    valid, clash, strange, short = said.out.splitlines()
    cells, rule = clash.removeprefix("broken at cells ").split(": ")
    assert (said.status, valid, sorted(cells.split(", "))) == (1, "valid", ["1", "2"])
    assert rule == "never cell 1 is g with cell 2 is g, if question cell 1 is 1"
    assert strange == "broken at cell 7: no answer has the symbol '1'"
    assert short == "invalid line 5: the answer has 3 cells, not 7"
    assert enso_command("explain", edge, "--checkpoint", colouring, "--out", "a.png").status == 0


def test_the_energy_is_low_on_just_the_right_answers(colouring):
    model, random = enso.load(colouring), np.random.default_rng(0)
    questions = [question for question, _ in NEW] * 5
    answers = [answer for _, answer in NEW] + ["".join(random.choice(list("rgb"), 7)) for _ in questions[30:]]
    assert ((model.energy(questions, answers) < 500) == list(map(is_coloured, questions, answers))).all()
    (result,) = model.solve(questions[0], steps=64)
    assert model.energy([questions[0]], [result.solution]) == pytest.approx([result.energy], abs=1e-3)
    with pytest.raises(DataError, match="answer 1: the answer has the symbol 'z'"):
        model.energy(questions[:1], ["rgbrgbz"])


def test_a_checker_only_judges_and_the_best_answer_is_printed_anyway(colouring, monkeypatch):
    plain = solved(enso.load(colouring), [NEW[0][0]])[0]
    monkeypatch.setattr(enso.load(colouring).task.__class__, "check", lambda *_: False)
    said = enso_command("solve", NEW[0][0], "--checkpoint", colouring, "--format", "line", "--steps", "256")
    assert (said.status, said.out) == (1, f"unsolved best: {plain}\n")


@pytest.mark.slow
def test_renamed_symbols_and_shuffled_cells_leave_the_result_as_good():
    random, names = np.random.default_rng(0), str.maketrans("01rgb", "yxBAC")
    asked, answered = random.permutation(21), random.permutation(7)

    def disguised(text, order):
        return "".join(np.array(list(text))[order]).translate(names)

    Path("pairs.csv").write_text(pairs_csv([(disguised(q, asked), disguised(a, answered)) for q, a in graphs(1500)]))
    train(*PAIRS, "hydra.run.dir=run").succeeded()
    for (question, _), answer in zip(NEW, solved(enso.load("run"), [disguised(q, asked) for q, _ in NEW]), strict=True):
        assert is_coloured(question, np.array(list(answer))[answered.argsort()])


def test_a_symbol_that_the_question_rules_out_blames_only_its_own_cell():
    arrays = (energy := energy_with(3, 3, 2, 2)).arrays
    arrays["clue"][1, 1] = arrays["alike"][0, 3] = arrays["alike"][0, :, 3] = True
    (problem,) = energy.problems(np.array([[1, 2, 2]]))
    assert blame(problem, np.array([1, 0, 1])).tolist() == [1, 0, 0]


def test_equalities_are_the_sums_that_the_question_fixes_even_with_a_few_wrong_labels():
    random = np.random.default_rng(0)
    answers = random.integers(0, 2, (1000, 9))
    questions = np.column_stack([answers[:, :5].sum(1), answers[:, 3:] @ np.arange(1, 7)])
    answers[:10, 4] ^= 1
    is_kept = ~fit_equalities(questions, answers, 22, 2)[1]
    (weights, predictor, _), _ = fit_equalities(questions[is_kept], answers[is_kept], 22, 2)
    errors = weights[:, np.arange(9), answers].sum(-1) - predictor[:, np.arange(2), questions].sum(-1)
    errors = np.square(errors).sum(0)
    assert (len(weights), errors[:10].min() > 0.1, np.quantile(errors[10:], 0.98) < 1e-6) == (2, True, True)


def test_an_equality_that_is_missed_by_very_little_is_still_broken():
    weights, bits = np.outer(0.5 ** np.arange(10), [0, 1]), np.arange(10) % 2
    totals = np.full((1, 1, 3), weights[:, 1] @ bits)
    (problem,) = energy_with(1, 10, 2, 2, balance_weights=weights[None], balance_predictor=totals).problems(
        np.ones((1, 1))
    )
    assert (breaches(problem, bits), breaches(problem, bits ^ (np.arange(10) == 9))) == (0, 1)


def additions(count, digits):
    numbers = np.random.default_rng(0).integers(10**digits, size=(count, 2))
    return [(f"{one:0{digits}}{other:0{digits}}", f"{one + other:0{digits + 1}}") for one, other in numbers]


def test_it_learns_to_add_down_to_the_last_digit():
    pairs = additions(1530, 6)
    Path("pairs.csv").write_text(pairs_csv(pairs[30:]))
    train(*PAIRS, *FEW, "hydra.run.dir=run").succeeded()
    model, (questions, sums) = enso.load("run"), zip(*pairs[:30], strict=True)
    assert solved(model, list(questions)) == list(sums) and "more digits" not in model.warning
    assert not any(model.check([{"question": one, "answer": f"{int(total) ^ 1:07}"} for one, total in pairs[:30]]))


def test_a_wrong_last_digit_is_found_behind_a_wrong_first():
    questions, answers = (
        np.array([list(map(int, row)) for row in part]) for part in zip(*additions(2000, 5), strict=True)
    )
    answers[np.arange(12), np.arange(12) % 6] ^= 1
    assert np.flatnonzero(fit_equalities(questions, answers, 10, 10)[1]).tolist() == list(range(12))


def test_two_sums_are_each_counted_in_their_own_units():
    questions, answers = (
        np.array([list(map(int, row)) for row in part]) for part in zip(*additions(3000, 4), strict=True)
    )
    (weights, _, loses_digits), _ = fit_equalities(
        np.hstack(np.split(questions, 2)), np.hstack(np.split(answers, 2)), 10, 10
    )
    places = [10_000, 1000, 100, 10, 1]
    assert sorted(abs(weights[:, :, 1]).tolist()) == [[0] * 5 + places, places + [0] * 5]
    assert not loses_digits


@pytest.mark.parametrize(("digits", "loses_digits"), [(5, False), (9, True)])
def test_a_sum_is_counted_in_a_unit_that_no_weight_has(digits, loses_digits):
    random = np.random.default_rng(0)
    coins, taken = random.integers(10 ** (digits - 1), 10**digits, 16), random.integers(0, 2, (2000, 16))
    totals = taken @ coins
    fitted, _ = fit_equalities(totals[:, None] // 10 ** np.arange(digits + 2) % 10, taken, 10, 2)
    assert fitted.loses_digits == loses_digits
    assert loses_digits or abs(fitted.weights[0, :, 1]).tolist() == coins.tolist()


def test_the_search_meets_a_subset_sum_exactly():
    random = np.random.default_rng(0)
    coins, taken = random.integers(1000, 10_000, 16), random.integers(0, 2, (1510, 16))
    pairs = [(f"{row @ coins:06}", "".join(np.where(row, "i", "o"))) for row in taken]
    Path("pairs.csv").write_text(pairs_csv(pairs[10:]))
    train(*PAIRS, *FEW, "hydra.run.dir=run").succeeded()
    with pytest.warns(UserWarning, match="only 4 pairs were held out"):
        results = enso.load("run").solve([question for question, _ in pairs[:10]], steps=2**16)
    assert [coins[np.array(list(one.solution)) == "i"].sum() for one in results] == (taken[:10] @ coins).tolist()


def test_sums_with_too_many_digits_cannot_be_trusted():
    Path("pairs.csv").write_text(pairs_csv(additions(1500, 10)))
    train(*PAIRS, *FEW, "hydra.run.dir=run").succeeded()
    with pytest.warns(UserWarning, match="more digits than it can hold"):
        enso.load("run")


@pytest.mark.parametrize("wrong_labels", [0, 3])
def test_windows_learn_that_a_number_counts_the_mines_around_it(wrong_labels):
    random, around = np.random.default_rng(0), cells_around(16, 4)
    mines = 1 * (random.random((2100, 16)) < 0.25)
    counts = np.pad(mines, ((0, 0), (0, 1)))[:, around].sum(-1)
    shown = np.where((mines == 0) & (counts < 3) & (random.random(mines.shape) < 0.5), 1 + counts, 0)
    mines[np.arange(wrong_labels), shown[:wrong_labels].argmin(1)] ^= 1
    kinds, weights = fit_windows(shown[:2000], mines[:2000], around, (4, 2), 3 * wrong_labels / 2000)
    problems = energy_with(16, 16, 3, 2, 4, window_kinds=kinds, window_weights=weights).problems(shown[2000:])
    for problem, question, label, count in zip(problems, shown[2000:], mines[2000:], counts[2000:], strict=True):
        changed = label ^ (np.arange(16) == question.argmin())
        is_off = (question > 0) & (np.append(changed, 0)[around].sum(-1) != count)
        assert not breaches(problem, label) and breaches(problem, changed) >= is_off.sum()
        assert bool(breaches(problem, changed)) == is_off.any()


@pytest.mark.parametrize(("wrong_labels", "is_kept"), [(0, False), (200, True)])
def test_a_few_rows_refute_a_coupling_unless_wrong_labels_break_all_of_them_as_often(wrong_labels, is_kept):
    couplings, random = Couplings(1, 1, 40, 2), np.random.default_rng(0)
    answers = random.integers(0, 2, (2000, 20)).repeat(2, 1)
    answers[:3, :2] = 0, 1
    answers[3 + np.arange(wrong_labels), random.integers(2, 40, wrong_labels)] ^= 1
    pairs, firsts = (torch.zeros(2000, 1, dtype=torch.long), torch.eye(2)[answers]), 4 * np.arange(20)
    _, is_suspect = couplings.fit(*pairs)
    couplings.fit(*(part[~is_suspect] for part in pairs))
    assert couplings.fixed[firsts, firsts + 3].tolist() == [is_kept] + [True] * 19


@pytest.mark.parametrize("is_foretold", [False, True])
def test_rows_that_the_question_marks_as_exceptions_are_not_mislabelled(is_foretold):
    bits, is_turned = np.random.default_rng(0).integers(0, 2, (3000, 14)), np.arange(3000)[:, None] % 60 == 0
    parts = np.hstack([bits, is_turned * is_foretold]) + 1, (bits ^ is_turned) + 3
    pairs = [tuple("".join(map(str, row)) for row in pair) for pair in zip(*parts, strict=True)]
    Path("pairs.csv").write_text(pairs_csv(pairs))
    train(*PAIRS, *FEW, "hydra.run.dir=run").succeeded()
    with pytest.warns(UserWarning, match="only 4 pairs were held out"):
        is_refused = enso.load("run").energy(*zip(*pairs[:600], strict=True)) > HARD_WEIGHT
    assert is_refused.tolist() == (is_turned[:600, 0] & (not is_foretold)).tolist()


def test_counting_in_parts_gives_the_same_couplings(monkeypatch):
    questions, answers = (
        torch.tensor([list(map("01rgb".index, row)) for row in part]) for part in zip(*graphs(1500), strict=True)
    )
    whole, in_parts = Couplings(21, 2, 7, 3), Couplings(21, 2, 7, 3)
    whole.fit(questions, torch.eye(3)[answers - 2])
    monkeypatch.setattr("enso.methods.relations.pairs.couplings._COUNTED_TOGETHER", 20_000)
    in_parts.fit(questions, torch.eye(3)[answers - 2])
    assert whole.tie.sum() == 21 * 3 and all(map(torch.equal, whole.buffers(), in_parts.buffers()))


def test_a_few_labels_in_the_wrong_rows_cost_no_rule():
    pairs = graphs(4000)
    moved = [(question, answer) for (question, _), (_, answer) in pairwise(pairs[:61])]
    Path("pairs.csv").write_text(pairs_csv(moved + pairs[60:]))
    said = train(*PAIRS, *FEW, "hydra.run.dir=run").succeeded()
    with pytest.warns(
        UserWarning, match=r"only 4 pairs were held out.* ignore \d+ training rows that look mislabelled"
    ):
        model, questions = enso.load("run"), [question for question, _ in NEW]
    assert all(map(is_coloured, questions, solved(model, questions))) and "look mislabelled" in said.out
    assert 40 < model.engine.weights.mislabelled <= sum(not is_coloured(*pair) for pair in moved)


@pytest.mark.slow
def test_it_finds_the_largest_party_in_which_no_two_quarrel_and_stops_training_early():
    parties, ends = (np.arange(256)[:, None] >> np.arange(8)) & 1, np.array(list(combinations(range(8), 2)))
    quarrels = (random := np.random.default_rng(0)).random((1530, 28)) < 0.3
    sizes = parties.sum(1) * (1 * quarrels @ parties[:, ends].prod(-1).T == 0)
    labels = parties[(sizes + random.random(sizes.shape) / 2).argmax(1)]
    pairs = [
        ("".join(np.where(q, "q", "f")), "".join(np.where(a, "i", "o"))) for q, a in zip(quarrels, labels, strict=True)
    ]
    Path("pairs.csv").write_text(pairs_csv(pairs[30:]))
    train(*PAIRS, "model.trial_updates=60", "trainer.steps_per_epoch=15", "hydra.run.dir=run").succeeded()
    answers = solved(enso.load("run"), [question for question, _ in pairs[:30]])
    found = [sum((cell == "i") << at for at, cell in enumerate(answer)) for answer in answers]
    assert (sizes[np.arange(30), found] == sizes[:30].max(1)).all() and figures("run")["best_step"] <= 60
    assert "the fewest cells with o that" in enso.load("run").figures["verdict"]


def mazes(count, side, random):
    """With the path that a breadth-first search finds first."""
    while count:
        maze = np.pad(np.where(random.random((side, side)) < 0.3, "W", "-"), 1, constant_values="W").ravel()
        start, goal = random.choice(np.flatnonzero(maze == "-"), 2, replace=False)
        maze[[start, goal]], before, queue = ("S", "G"), {start: None}, [start]
        for at in queue:
            for near in (at + side + 2, at - 1, at + 1, at - side - 2):
                if maze[near] != "W" and before.setdefault(near, at) == at and near not in queue:
                    queue.append(near)
        path, at = maze.copy(), before.get(goal, start)
        while at != start:
            path[at], at = "o", before[at]
        if "o" in path:
            count -= 1
            yield tuple("".join(grid.reshape(side + 2, -1)[1:-1, 1:-1].ravel()) for grid in (maze, path))


@pytest.mark.slow
def test_it_finds_shortest_paths_and_breaks_their_ties_as_the_labels_do():
    pairs = list(mazes(1540, 6, np.random.default_rng(0)))
    Path("pairs.csv").write_text(pairs_csv(pairs[40:]))
    train(*PAIRS, "eval.test_puzzles=4", "hydra.run.dir=run").succeeded()
    with pytest.warns(UserWarning, match="only 4 pairs were held out.$"):
        answers = solved(enso.load("run"), [question for question, _ in pairs[:40]])
    assert answers == [label for _, label in pairs[:40]] and figures("run")["best_step"] == 1


def test_windows_from_small_mazes_give_the_shortest_paths_of_large_ones():
    def numbered(pairs):
        return np.array([[list(map("W-SGo".index, grid)) for grid in pair] for pair in pairs]).swapaxes(0, 1)

    random = np.random.default_rng(0)
    kinds, weights = fit_windows(*numbered(mazes(1500, 6, random)), cells_around(36, 6), (4, 5))
    local = ((kinds == 0) & (np.arange(4) < 2)[:, None])[None]  # no coupling keeps the start and the goal as they are
    buffers = {"window_kinds": kinds, "window_weights": weights, "objective": np.tile(np.eye(5)[4], (576, 1))}
    energy = energy_with(576, 576, 5, 5, 24, local=np.pad(local, ((0, 0), (0, 2), (0, 0))), **buffers)
    questions, labels = numbered(mazes(4, 24, random))
    for problem, label in zip(energy.problems(questions), labels, strict=True):
        found = as_found(AnswerSettings(patience=32, fallback="none").finder([0])(problem))
        assert np.bincount(found.answer).tolist() == np.bincount(label).tolist()


@pytest.mark.slow
def test_the_encoder_learns_which_cell_to_copy_where_no_coupling_can():
    rows = np.random.default_rng(0).integers(0, [4] + [5] * 6, (3000, 7))
    pairs = [("".join(map(str, row)), "".join(map(str, np.roll(row[1:], row[0])))) for row in rows]
    Path("pairs.csv").write_text(pairs_csv(pairs))
    longer = ["model.width=32", "model.trial_updates=0", "trainer.steps_per_epoch=100", "optim.lr=0.01"]
    train(*PAIRS, *longer, "model.contrast_rounds=0", "hydra.run.dir=run").succeeded()
    assert figures("run")["test/puzzle_acc"] > 0.95


def test_a_rare_symbol_may_stand_in_a_cell_where_no_label_had_it():
    random = np.random.default_rng(0)
    rows = np.where(np.eye(40)[[*random.integers(0, 40, 100), *range(40)]], "S", random.choice(["a", "b"], (140, 40)))
    pairs = [("".join(row), "".join(row).swapcase()) for row in rows]
    Path("pairs.csv").write_text(pairs_csv(pairs[:100]))
    train(*PAIRS, *FEW, "model.trial_updates=24", "data.val_fraction=0.1", "hydra.run.dir=run").succeeded()
    assert ((model := enso.load("run")).energy(*zip(*pairs[100:], strict=True)) < HARD_WEIGHT).all()
    assert (model.warning, "held-out questions, most by cross-validation" in model.figures["verdict"]) == ("", True)


def test_the_torch_search_colours_graphs_too(colouring):
    trained = load_trained(colouring)
    asked = torch.tensor([trained.task.encode(question, 21, 0, "question") for question, _ in NEW])
    grids = replace(trained.sampler, backend="torch", patience=4).solve(trained.model, asked, 0).grids
    assert all(is_coloured(question, grid[:7]) for (question, _), grid in zip(NEW, grids, strict=True))


@pytest.mark.slow
def test_it_resumes_exactly_and_runs_on_two_ranks_and_on_the_stand_in(monkeypatch):
    letters = np.random.default_rng(0).choice(list("abc"), (300, 9))
    Path("pairs.csv").write_text(
        pairs_csv([("".join(row), "".join(sorted(other))) for row, other in pairwise(letters)])
    )
    brief = [*PAIRS, *FEW, "model.contrast_rounds=1"]  # there is no rule that more rounds could find
    train(*brief, "hydra.run.dir=whole").succeeded()
    train_until_signal(monkeypatch, 10, *brief, "hydra.run.dir=cut")
    train("resume=cut").succeeded()
    assert (
        same_weights("whole", "cut") and figures("cut")["best_step"] == 24
    )  # it went on, since no firm rule was found
    evaluate("checkpoint=cut", "eval.test_puzzles=4", "hydra.run.dir=again").succeeded()
    assert figures("again")["test/solver_energy"] == figures("cut")["test/solver_energy"]
    run("enso.train", *brief, "trainer.devices=2", "hydra.run.dir=two").succeeded()
    with stand_in_gpu():
        said = train(*brief, "solver.steps=4", "solver.backend=torch", "hydra.run.dir=gpu").succeeded().err
    assert ("1 GPU rank" in said, "Could not" in said) == (True, False)
    assert figures("two")["test/puzzles"] == figures("gpu")["test/puzzles"] == 4


@pytest.mark.parametrize(
    ("text", "columns", "holds_questions"),
    [
        (pairs_csv(NEW), None, True),
        (pairs_csv([("cab", "abc"), ("bba", "abb")]), None, True),
        (pairs_csv([("S--G", "SooG"), ("-S-G", "-SoG")]), None, True),
        (pairs_csv(NEW), ["answer"], False),
        (kaggle_csv(5), None, False),
        (pairs_csv([("a.c", "abc"), ("?ba", "cba")]), None, False),
        (pairs_csv([("S..G.", "SooG."), (".S.G.", ".SoG.")]), None, True),
        (pairs_csv([("abc", "abc")] * 1500 + [("cab", "abc")]), None, True),
        (pairs_csv([("1--", "1ox"), ("-1-", "x1o")] * 30), None, True),
        (pairs_csv([("a.c", "abc"), ("a.", "abc")]), None, True),
    ],
    ids=range(10),
)
def test_learn_uses_the_questions_where_they_say_more_than_clues(text, columns, holds_questions):
    Path("rows.csv").write_text(text)
    assert _holds_questions(Path("rows.csv"), {"blank": None, "header": None, "columns": columns}) == holds_questions


@pytest.mark.slow
def test_answers_that_the_questions_do_not_explain_cannot_be_trusted(monkeypatch):
    monkeypatch.setattr("enso.cli.learn._FOR_PAIRS", [*PAIRS[:3], *PAIRS[4:]])
    rows = ["".join(row) for row in np.random.default_rng(0).choice(list("abc"), (1600, 7))]
    with pytest.warns(UserWarning, match="cannot be trusted.*another question's"):
        enso.learn(pd.DataFrame({"question": rows[:800], "answer": rows[800:]})).save("mine.safetensors")
    assert "cannot be trusted" in enso_command("solve", rows[0], "--checkpoint", "mine.safetensors").succeeded().err


def test_a_task_past_the_limit_is_refused_before_training():
    rows = [" ".join(map(str, np.roll(range(100), at))) for at in range(60)]
    Path("pairs.csv").write_text(pairs_csv(list(zip(rows, reversed(rows), strict=True))))
    with pytest.raises(ConfigError, match="limit of 33,554,432 couplings"):
        enso.build(*PAIRS)


def test_the_report_shows_held_out_questions_and_accuracy_against_steps(colouring):
    enso_command("report", colouring, "--out", "report.html").succeeded()
    page = Path("report.html").read_text()
    assert ("Held-out question" in page, "exactly their label" in page, page.count("<td><pre>")) == (True, True, 12)
    assert Path("report_plots/steps.png").exists()
