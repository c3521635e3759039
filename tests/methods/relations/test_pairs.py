"""An energy of questions and answers, through `enso learn`, `solve`, `check` and the Python interface."""

import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import enso
from enso.cli.learn import _holds_questions
from enso.errors import ConfigError, DataError
from enso.methods.relations.pairs import kernel
from enso.methods.relations.pairs.calibration import fit_balances
from enso.methods.relations.pairs.couplings import FirmCouplings, firm_couplings
from enso.methods.relations.pairs.landscape import Couplings, Landscape
from enso.methods.relations.pairs.sampler import TorchChains
from enso.methods.relations.pairs.search import Chains, draw_hyperparameters
from enso.runs.trained import load_trained
from tests.commands import enso_command, evaluate, figures, run, same_weights, train
from tests.samples import PAIRS, graphs, is_coloured, kaggle_csv, pairs_csv
from tests.stand_in import stand_in_gpu
from tests.training.test_resume import train_until_signal

FEW = ["trainer.max_steps=24", "trainer.steps_per_epoch=4", "eval.val_puzzles=4", "eval.test_puzzles=4"]
NEW = graphs(30, seed=1)


def solved(model, questions, **budget):
    return [one.solution for one in model.solve(questions, steps=256, **budget)]


def test_it_colours_new_graphs_and_the_file_keeps_its_verdict(colouring):
    model = enso.load(colouring)
    assert all(map(is_coloured, [question for question, _ in NEW], solved(model, [question for question, _ in NEW])))
    assert (model.warning, model.figures["test/answer_fits"], model.figures["test/below_label"] > 0.3) == ("", 1, True)
    assert "ended below their label's energy" in model.figures["verdict"]


def test_the_command_answers_in_the_users_symbols_and_checks_pairs(colouring):
    Path("new.csv").write_text(pairs_csv(NEW))
    said = enso_command("solve", "new.csv", "--checkpoint", colouring, "--format", "json", "--seconds", "1").succeeded()
    assert all(is_coloured(one["puzzle"], one["solution"]) and one["energy"] < 500 for one in json.loads(said.out))
    edge = "1" + "0" * 20
    Path("pairs.csv").write_text(pairs_csv([(edge, "rgbrgbr"), (edge, "ggbrgbr"), (edge, "rgbrgb1"), (edge, "rgb")]))
    said = enso_command("check", "pairs.csv", "--checkpoint", colouring, "--plugin", "json")
    valid, clash, strange, short = said.out.splitlines()
    assert (said.status, valid, sorted(clash.removeprefix("broken at cells ").split(", "))) == (1, "valid", ["1", "2"])
    assert strange == "broken at cell 7: no answer has the symbol '1'"
    assert short == "invalid line 5: the answer has 3 cells, not 7"
    assert enso_command("explain", edge, "--checkpoint", colouring, "--out", "a.png").status == 0
    assert "no list of rules" in enso_command("rules", colouring).err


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
    question = torch.tensor([1, 2, 2])
    couplings = FirmCouplings(3, 3, 3, 2)
    couplings.amounts["clue"].data[0, 1, 1] = couplings.amounts["alike"].data[0, 3] = 1
    own, cells, *_ = firm_couplings(couplings.rounded(), question, True)
    assert (own.nonzero().tolist(), cells.tolist()) == ([[0, 1]], [])


def test_balances_are_the_sums_that_the_question_fixes_even_with_a_few_wrong_labels():
    random = np.random.default_rng(0)
    answers = random.integers(0, 2, (1000, 9))
    questions = np.column_stack([answers[:, :5].sum(1), answers[:, 3:] @ np.arange(1, 7)])
    answers[:10, 4] ^= 1
    weights, predictor = fit_balances(questions, answers, 22, 2)
    errors = weights[:, np.arange(9), answers].sum(-1) - predictor[:, np.arange(2), questions].sum(-1)
    errors = np.square(errors).sum(0)
    assert (len(weights), errors[:10].min() > 0.1, np.quantile(errors[10:], 0.98) < 1e-6) == (2, True, True)


def test_a_balance_that_is_missed_by_very_little_is_still_broken():
    none, bits = np.zeros(0, int), np.arange(10) % 2
    free, weights = (
        Couplings(np.zeros((10, 2)), none, none, np.zeros((0, 2, 2))),
        np.outer(0.5 ** np.arange(10), [0, 1]),
    )
    landscape = Landscape(free, free, weights[None], np.array([weights[:, 1] @ bits]))
    assert landscape.energy(bits) == 0 < 100 < landscape.energy(bits ^ (np.arange(10) == 9))


def random_landscape(random):
    def couplings(tables, own):
        cells, others = np.array(list(combinations(range(5), 2))).T
        both = np.r_[cells, others], np.r_[others, cells], np.concatenate([tables, tables.swapaxes(1, 2)])
        return Couplings(own, *(part[np.argsort(both[0], kind="stable")] for part in both))

    firm = couplings(1.0 * (random.random((10, 3, 3)) < 0.15), 1.0 * (random.random((5, 3)) < 0.15))
    soft = couplings(random.normal(size=(10, 3, 3)), random.random((5, 3)))
    return Landscape(firm, soft, 0.2 * random.normal(size=(2, 5, 3)), 0.2 * random.normal(size=2))


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_and_torch_take_the_same_steps_down_the_landscapes_energy(seed):
    random = np.random.default_rng(seed)
    landscape, numbers = random_landscape(random), draw_hyperparameters(16, random)
    numbers[kernel.NOISE], numbers[kernel.BALANCE_GAIN] = 0, 2
    graph = landscape.graph()
    ours, plain = Chains(graph, random), TorchChains([graph], 3, "cpu")
    ours.restart(numbers)
    plain.restart(torch.tensor(numbers))
    cells = np.arange(5).repeat(np.diff(graph.first_of_cell))
    for _ in range(4):
        ours.advance(1)
        choices, (firm, soft) = plain.step(torch.zeros(plain.beliefs.shape))
        np.testing.assert_allclose(ours.state.beliefs, plain.beliefs[0, cells, graph.symbols], atol=5e-3)
    energies = [landscape.energy(answer) for answer in choices[0].T.numpy()]
    np.testing.assert_allclose(1000 * firm[0] + soft[0], energies, rtol=1e-4, atol=0.01)
    np.testing.assert_allclose(ours.lowest, [landscape.energy(ours.answer(lane)) for lane in range(16)], atol=0.02)


def test_the_torch_search_colours_graphs_too(colouring):
    trained = load_trained(colouring)
    asked = torch.tensor([trained.task.encode(question, 21, 0, "question") for question, _ in NEW])
    grids = replace(trained.sampler, backend="torch", patience=4).solve(trained.model, asked, 0).grids
    assert all(is_coloured(question, grid[:7]) for (question, _), grid in zip(NEW, grids, strict=True))


@pytest.mark.slow
def test_it_resumes_exactly_and_runs_on_two_ranks_and_on_the_stand_in(monkeypatch):
    letters = np.random.default_rng(0).choice(list("abc"), (300, 9))
    Path("pairs.csv").write_text(pairs_csv([("".join(row), "".join(sorted(row))) for row in letters]))
    train(*PAIRS, *FEW, "hydra.run.dir=whole").succeeded()
    train_until_signal(monkeypatch, 10, *PAIRS, *FEW, "hydra.run.dir=cut")
    train("resume=cut").succeeded()
    assert same_weights("whole", "cut")
    evaluate("checkpoint=cut", "eval.test_puzzles=4", "hydra.run.dir=again").succeeded()
    assert figures("again")["test/solver_energy"] == figures("cut")["test/solver_energy"]
    run("enso.train", *PAIRS, *FEW, "trainer.devices=2", "hydra.run.dir=two").succeeded()
    with stand_in_gpu():
        said = train(*PAIRS, *FEW, "solver.steps=4", "hydra.run.dir=gpu").succeeded().err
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
    ],
    ids=range(6),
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
