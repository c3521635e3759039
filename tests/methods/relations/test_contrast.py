"""What a pair model learns from its own mistakes: bounds, nogoods, parities, covers, prices and sums over planes."""

import json
from itertools import combinations, pairwise, product
from pathlib import Path

import numpy as np
import pytest
import torch

import enso
from enso.methods.relations.pairs.bounds import _steady_sums, fit_bounds
from enso.methods.relations.pairs.calibration import Calibrator
from enso.methods.relations.pairs.half_spaces import gradient_of
from enso.methods.relations.pairs.linear import Examples
from enso.methods.relations.pairs.nogoods import candidates_for, fit_nogoods
from enso.tasks.problem import HARD_WEIGHT
from tests.commands import figures, run, train
from tests.samples import PAIRS, pairs_csv
from tests.stand_in import stand_in_gpu

BRIEF = [*PAIRS, "model.trial_updates=8", "trainer.max_steps=12", "trainer.steps_per_epoch=4", "hydra.run.dir=run"]
SUBSETS = np.array(list(product((0, 1), repeat=7)))


def text(cells):
    return " ".join(map(str, cells))


def learned(questions, answers, *more):
    """From all but the first 30 pairs. Also gives its answers to those."""
    Path("pairs.csv").write_text(pairs_csv(list(zip(map(text, questions[30:]), map(text, answers[30:]), strict=True))))
    train(*BRIEF, *more).succeeded()
    results = (model := enso.load("again" if more else "run")).solve(list(map(text, questions[:30])), steps=1024)
    return model, np.array([model.task.words(one.answer[: answers.shape[1]]) for one in results], int)


def rooms(count, random):
    """Eight guests each accept some of three rooms, which hold three."""
    taken = random.permuted(np.tile(np.arange(9) % 3, (count, 1)), axis=1)[:, :8]
    return (np.eye(3, dtype=int)[taken] | (random.random((count, 8, 3)) < 0.6)).reshape(count, -1), taken


def fullest(answers):
    return np.eye(3, dtype=int)[answers].sum(-2).max(-1)


def test_it_learns_how_many_a_room_holds_and_refuses_just_the_crowded_answers():
    questions, answers = rooms(1530, random := np.random.default_rng(0))
    model, found = learned(questions, answers)
    assert (fullest(found) == 3).all() and questions[:30].reshape(30, 8, 3)[*np.indices((30, 8)), found].all()
    tried = random.integers(3, size=(200, 8))
    assert (
        (model.energy([text([1] * 24)] * 200, list(map(text, tried))) > HARD_WEIGHT / 20) == (fullest(tried) > 3)
    ).all()


@pytest.mark.slow
def test_training_on_from_its_weights_forgets_the_bounds_that_new_labels_break():
    questions, answers = rooms(1530, random := np.random.default_rng(0))
    learned(questions, answers)
    answers = (questions.reshape(-1, 8, 3) * random.random((1530, 8, 3))).argmax(2)
    model, _ = learned(questions, answers, "checkpoint=run", "hydra.run.dir=again")
    assert (model.energy(list(map(text, questions[:30])), list(map(text, answers[:30]))) < HARD_WEIGHT / 20).all()


def test_a_balance_takes_its_weights_from_the_question():
    random = np.random.default_rng(0)
    coins, taken = random.integers(1, 6, (1530, 7)), random.integers(2, size=(1530, 7))
    model, found = learned(np.column_stack([coins, (coins * taken).sum(1)]), taken)
    assert ((coins[:30] * found).sum(1) == (coins * taken)[:30].sum(1)).all()
    assert (len(model.engine.weights.balance_weights), len(model.engine.weights.bound_weights)) == (1, 0)


def test_it_learns_counts_that_the_question_makes_odd_or_even():
    random = np.random.default_rng(0)
    checks, words = random.integers(2, size=(12, 10)), random.integers(2, size=(1530, 12))
    model, found = learned(words @ checks % 2, words)
    assert (found @ checks % 2 == words[:30] @ checks % 2).all()
    changed = [
        {"question": text(word @ checks % 2), "answer": text(word ^ (np.arange(12) == 5))} for word in words[:30]
    ]
    assert not any(model.check(changed))


@pytest.mark.slow
def test_it_fills_a_knapsack_with_the_most_value_and_check_refuses_less():
    random = np.random.default_rng(0)
    questions = np.column_stack([random.integers(1, 6, (2030, 14)), random.integers(7, 11, 2030)])
    values = np.where(questions[:, :7] @ SUBSETS.T <= questions[:, 14:], questions[:, 7:14] @ SUBSETS.T, -1)
    best = SUBSETS[(values + random.random(values.shape) / 2).argmax(1)]
    model, found = learned(questions, best)
    assert (values[np.arange(30), found @ 2 ** np.arange(7)[::-1]] == values[:30].max(1)).all()
    lesser = SUBSETS[np.where(values < values.max(1, keepdims=True), values, -1).argmax(1)]
    pairs = [{"question": text(questions[at]), "answer": text(one[at])} for one in (best, lesser) for at in range(30)]
    checks = list(model.check(pairs))
    assert list(map(bool, checks)) == [True] * 30 + [False] * 30 and "a better answer" in str(checks)
    assert (model.warning, "prices that it learned" in model.figures["verdict"]) == ("", True)


@pytest.mark.slow
def test_it_learns_that_the_fewest_sets_cover_each_item_and_names_the_item_that_is_left_out():
    holds = (random := np.random.default_rng(0)).random((4000, 4, 7)) < 0.35
    holds = holds[holds.any(2).all(1)]
    sizes = SUBSETS.sum(1) + 99 * (holds @ SUBSETS.T == 0).any(1)
    model, found = learned(1 * holds.reshape(-1, 28), SUBSETS[(sizes + random.random(sizes.shape) / 2).argmin(1)])
    assert (sizes[np.arange(30), found @ 2 ** np.arange(7)[::-1]] == sizes[:30].min(1)).all()
    rules = json.loads(model.engine.write_rules("json"))["rules"]
    assert sorted([term["if"][0] for term in rule["any"]] for rule in rules if rule["kind"] == "cover") == [
        [[7 * item + at, "1"] for at in range(1, 8)] for item in range(4)
    ]
    last_in_the_second, last_in_none = ("1 0 0 0 0 0 0 " * 3 + f"0 {held} 0 0 0 0 0" for held in (1, 0))
    (check,) = model.check([{"question": last_in_the_second, "answer": "1 0 0 0 0 0 0"}])
    assert (check.cells, "cell 2 is 1 and question cell 23 is 1" in check.reason) == ((2,), True)
    (result,) = model.solve([last_in_none])
    assert (result.impossible, "question cell 23 is 1" in result.reason) == (True, True)


def test_it_learns_that_a_road_joins_each_stop_to_the_next():
    random, (one, other) = np.random.default_rng(0), np.triu_indices(6, 1)
    orders, roads = random.random((3030, 6)).argsort(1), random.random((3030, 6, 6)) < 0.1
    roads[np.arange(3030)[:, None], orders[:, :-1], orders[:, 1:]] = True
    roads |= roads.swapaxes(1, 2)
    model, found = learned(1 * roads[:, one, other], orders)
    assert all(len(set(row)) == 6 and all(roads[at][step] for step in pairwise(row)) for at, row in enumerate(found))
    assert len(model.engine.weights.nogoods)


@pytest.mark.slow
def test_two_ranks_and_the_stand_in_learn_the_same_rooms_and_stop_early():
    Path("pairs.csv").write_text(
        pairs_csv([tuple(map(text, pair)) for pair in zip(*rooms(1500, np.random.default_rng(0)), strict=True)])
    )
    run("enso.train", *BRIEF, "trainer.devices=2").succeeded()
    with stand_in_gpu():
        train(*BRIEF, "solver.backend=torch", "solver.steps=16", "hydra.run.dir=gpu").succeeded()
    for folder in ("run", "gpu"):
        assert (figures(folder)["best_step"], figures(folder)["test/answer_fits"]) == (8, 1)
        assert len(enso.load(folder).engine.weights.bound_weights) == 3


def unasked(labels, symbols, noise=0.0):
    return Examples(np.zeros((len(labels), 1), int), labels, torch.Size([0, 1, symbols]), noise)


def test_a_habit_is_no_bound_no_nogood_and_no_price():
    """Labels have far fewer ones than their rivals, and now and then have many."""
    random, rows = np.random.default_rng(0), np.arange(1000)
    labels, rivals = 1 * (random.random((3000, 16)) < 0.3), random.integers(2, size=(1000, 16, 16))
    examples, nothing = unasked(labels, 2), np.zeros((3000, 1), int)
    bounds, is_left = fit_bounds(examples, rows, rivals, 0)
    assert (len(bounds), is_left.all(), examples.prices(rows, rivals)) == (0, True, None)
    assert fit_nogoods((nothing, labels), (nothing[:1000], rivals[:, 0]), (1, 2), 4)[1] == 0


def test_a_bound_has_the_exact_weights():
    random, sizes = np.random.default_rng(0), np.array([3, 7, 2, 9, 4, 5, 8, 1, 6, 4, 3, 2, 1, 5])
    drawn, rivals = random.integers(2, size=(6000, 14)), random.integers(2, size=(1000, 16, 14))
    _, is_left = fit_bounds(unasked(drawn[drawn @ sizes <= 30], 2), np.arange(1000), rivals, 0)
    assert (is_left == (rivals @ sizes <= 30).ravel()).all()


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_count_is_bounded_despite_wrong_labels_only_if_some_are_expected(noise):
    drawn = (random := np.random.default_rng(0)).integers(2, size=(6000, 14))
    labels, rivals = drawn[(drawn.sum(1) <= 6) | (np.arange(6000) < 20)], random.integers(2, size=(1000, 16, 14))
    _, is_left = fit_bounds(unasked(labels, 2, noise), np.arange(1000), rivals, 0)
    assert (is_left == (rivals.sum(2) <= 6).ravel()).all() == bool(noise)


def test_the_steady_sums_of_a_roster_are_its_rows():
    random = np.random.default_rng(0)
    labels = 1 * (random.random((3000, 5, 8)).argsort(2) < random.integers(4, 6, (3000, 5, 1)))
    examples = unasked(labels.reshape(3000, 40), 2)
    sums = _steady_sums(examples, examples.pairs(np.arange(500), random.integers(2, size=(500, 16, 40))))
    cells = examples.as_tables(sums)[0].any(-1).view(-1, 5, 8)
    assert sorted(cells.sum(2).tolist()) == sorted(2 * (8 * np.eye(5, dtype=int)).tolist())


@pytest.mark.parametrize("exceptions", [0, 1])
def test_nogoods_are_the_sets_that_no_label_holds_and_one_exception_casts_doubt_on_the_like(exceptions):
    random, nothing = np.random.default_rng(0), np.zeros((4000, 1), int)
    drawn = random.integers(2, size=(4000, 6))
    is_right = ~(drawn[:, :-2] & drawn[:, 1:-1] & drawn[:, 2:]).any(1)
    labels = np.vstack([drawn[is_right], *[[1, 1, 1, 0, 0, 0]] * exceptions])
    sets, ruled_out = fit_nogoods((nothing[: len(labels)], labels), (nothing, drawn), (1, 2), 3)
    members = candidates_for(sets, nothing[0], 1)
    assert sorted(members.tolist()) == [[at, at + 2, at + 4, -1] for at in (1, 3, 5, 7) if not exceptions]
    is_held = drawn[:, members[:, :3] // 2] == members[:, :3] % 2
    assert ruled_out == is_held.all(2).any(1).sum() == (~is_right).sum() * (not exceptions)


def test_a_nogood_holds_only_for_the_questions_that_have_its_symbols():
    sets = np.array([[*some, 6, 9] for some in combinations(range(6), 2) if some[0] < 3 <= some[1]])
    assert candidates_for(sets, np.array([2, 0]), 3).tolist() == [[-1, -1, 0, 3]]


def test_the_half_spaces_gradient_equals_autograds():
    random = np.random.default_rng(0)
    weights, usual = random.normal(0, 0.25, (20, 48)).astype(np.float32), random.random(20, np.float32)
    contests, labels = (
        random.integers(20, size=(6, 4, 5), dtype=np.int32),
        random.integers(20, size=(7, 5), dtype=np.int32),
    )
    leaf = torch.tensor(weights, requires_grad=True)
    of_contests, of_labels = (
        torch.nn.functional.softplus(leaf[pairs].sum(-2) - torch.tensor(usual) @ leaf).sum(-1)
        for pairs in (contests, labels)
    )
    (0.3 * of_labels.mean() - (-of_contests).log_softmax(1)[:, 0].mean()).backward()
    np.testing.assert_allclose(gradient_of(weights, usual, contests, labels, 0.3), leaf.grad, atol=1e-5)


@pytest.mark.parametrize(("never", "share"), [([1, 3], 0), ([0, 2], 1)])
def test_a_doubtful_rule_is_judged_by_the_best_answers_where_short_searches_reach_none(never, share, monkeypatch):
    """Each of two cells costs 1 with its second symbol. The label pays once."""
    cells, label = [[0, 1], [2, 3]], np.array([0, 1])
    lesser, problem = (enso.Problem(cells, rules, minimise={1: 1, 3: 1}) for rules in ([], [never]))
    monkeypatch.setattr(Calibrator, "_cases", lambda _: [(problem, label)])
    monkeypatch.setattr(Calibrator, "_counterexamples", lambda *_: np.zeros((0, 2), int))
    (calibrator := object.__new__(Calibrator)).random = np.random.default_rng(0)
    assert calibrator._ruled_out([(lesser, label)], if_none=not share) == share
