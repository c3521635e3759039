"""An energy of questions and answers, through `enso learn`, `solve`, `check` and the Python interface."""

import json
import threading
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
from enso.methods.relations.pairs import kernel
from enso.methods.relations.pairs.couplings import FirmCouplings
from enso.methods.relations.pairs.landscape import FIRM_WEIGHT, LEAST_FIRM, Couplings, Landscape
from enso.methods.relations.pairs.nogoods import Forbidden
from enso.methods.relations.pairs.repair import Repair, _fuse
from enso.methods.relations.pairs.sampler import TorchChains
from enso.methods.relations.pairs.search import Chains, SearchSettings, draw_hyperparameters, search
from enso.methods.relations.pairs.sums import Windows, cells_around, fit_balances, fit_windows
from enso.runs.trained import load_trained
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
    cells, rule = clash.removeprefix("broken at cells ").split(": ")
    assert (said.status, valid, sorted(cells.split(", "))) == (1, "valid", ["1", "2"])
    assert rule == "never cell 1 is g with cell 2 is g, for this question"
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
    couplings.clue[1, 1] = couplings.alike[0, 3] = couplings.alike[0, :, 3] = True
    own, cells, *_ = couplings.given(question, True)
    assert (own.nonzero().tolist(), cells.tolist()) == ([[0, 1]], [])


def test_balances_are_the_sums_that_the_question_fixes_even_with_a_few_wrong_labels():
    random = np.random.default_rng(0)
    answers = random.integers(0, 2, (1000, 9))
    questions = np.column_stack([answers[:, :5].sum(1), answers[:, 3:] @ np.arange(1, 7)])
    answers[:10, 4] ^= 1
    is_kept = ~fit_balances(questions, answers, 22, 2)[1]
    (weights, predictor, _), _ = fit_balances(questions[is_kept], answers[is_kept], 22, 2)
    errors = weights[:, np.arange(9), answers].sum(-1) - predictor[:, np.arange(2), questions].sum(-1)
    errors = np.square(errors).sum(0)
    assert (len(weights), errors[:10].min() > 0.1, np.quantile(errors[10:], 0.98) < 1e-6) == (2, True, True)


def test_a_balance_that_is_missed_by_very_little_is_still_broken():
    free, bits = Couplings.alone(np.zeros((10, 2))), np.arange(10) % 2
    weights = np.outer(0.5 ** np.arange(10), [0, 1])
    landscape = Landscape(free, free, weights[None], np.array([weights[:, 1] @ bits]), np.zeros((10, 2)))
    assert landscape.energy(bits) == 0 < 100 < landscape.energy(bits ^ (np.arange(10) == 9))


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
    assert np.flatnonzero(fit_balances(questions, answers, 10, 10)[1]).tolist() == list(range(12))


def test_two_sums_are_each_counted_in_their_own_units():
    questions, answers = (
        np.array([list(map(int, row)) for row in part]) for part in zip(*additions(3000, 4), strict=True)
    )
    (weights, _, loses_digits), _ = fit_balances(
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
    fitted, _ = fit_balances(totals[:, None] // 10 ** np.arange(digits + 2) % 10, taken, 10, 2)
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


def random_landscape(random):
    def couplings(tables, own):
        cells, others = np.array(list(combinations(range(6), 2))).T
        both = np.r_[cells, others], np.r_[others, cells], np.concatenate([tables, tables.swapaxes(1, 2)])
        return Couplings(own, *(part[np.argsort(both[0], kind="stable")] for part in both))

    firm = couplings(1.0 * (random.random((15, 3, 3)) < 0.15), 1.0 * (random.random((6, 3)) < 0.15))
    soft = couplings(random.normal(size=(15, 3, 3)), random.random((6, 3)))
    weights = random.choice([-1.0, 0, 0, 0, 0, 1], (4, 9, 4, 1))
    windows = Windows(np.tile([1, 2, 3], (6, 1)), cells_around(6, 3), weights)
    balances = 0.2 * random.normal(size=(2, 6, 3)), 0.2 * random.normal(size=2)
    forbidden = Forbidden(np.array([[0, 4, 16, -1], [2, 7, 9, 13], [-1, 5, 11, -1]]), 3)
    return Landscape(firm, soft, *balances, np.outer(1 + np.arange(6) / 500, [0, 1, 0]), windows, forbidden)


@pytest.mark.parametrize(
    ("seed", "is_whole", "bounds"),
    [(0, False, 0), (1, False, 0), (2, False, 0), (3, True, 0), (4, False, 2), (5, True, 1)],
)
def test_the_kernel_and_torch_take_the_same_steps_down_the_landscapes_energy(seed, is_whole, bounds):
    random = np.random.default_rng(seed)
    landscape, numbers = replace(random_landscape(random), bounds=bounds), draw_hyperparameters(16, random)
    if is_whole:  # which gives each chain a pace of its own
        landscape = replace(landscape, balance_weights=(4 * landscape.balance_weights).round())
    numbers[kernel.NOISE], numbers[kernel.BALANCE_GAIN] = 0, 2
    graph = landscape.graph()
    ours, plain = Chains(graph, random), TorchChains([graph], 3, "cpu")
    ours.restart(numbers)
    plain.restart(torch.tensor(numbers))
    cells = np.arange(6).repeat(np.diff(graph.first_of_cell))
    for _ in range(4):
        ours.advance(1)
        choices, (firm, soft) = plain.step(torch.zeros(plain.beliefs.shape))
        np.testing.assert_allclose(ours.state.beliefs, plain.beliefs[0, cells, graph.symbols], atol=5e-3)
    # Each part by itself, since the firm one's weight would hide an error in the rest.
    for answers, (paid, rest) in (
        (choices[0].T.numpy(), (firm[0], soft[0])),
        (map(ours.answer, range(16)), ours.state.lowest),
    ):
        terms = list(map(landscape.terms, answers))
        np.testing.assert_allclose(paid, [one["firm"] / FIRM_WEIGHT for one in terms], atol=1e-5)
        np.testing.assert_allclose(rest, [one["objective"] + one["soft"] for one in terms], atol=0.01)
    energies = [landscape.energy(ours.answer(lane)) for lane in range(16)]
    np.testing.assert_allclose(ours.lowest, energies, atol=2e-5 * FIRM_WEIGHT)


def test_a_cells_gain_is_what_changing_it_would_save():
    landscape = random_landscape(random := np.random.default_rng(0))
    firm = replace(landscape, balance_weights=np.zeros((0, 6, 3)), balance_targets=np.zeros(0))
    answer = random.integers(0, 3, 6)

    def energy(row):
        return firm.energy(row) - FIRM_WEIGHT * LEAST_FIRM * firm.paid(row).any()

    changed = [[energy(np.where(np.arange(6) == at, new, answer)) for new in range(3)] for at in range(6)]
    assert firm.gains(answer) == pytest.approx(energy(answer) - np.min(changed, 1), abs=1e-3)


@pytest.mark.parametrize("wrong_labels", [0, 3])
def test_windows_learn_that_a_number_counts_the_mines_around_it(wrong_labels):
    random, around = np.random.default_rng(0), cells_around(16, 4)
    mines = 1 * (random.random((2100, 16)) < 0.25)
    counts = np.pad(mines, ((0, 0), (0, 1)))[:, around].sum(-1)
    shown = np.where((mines == 0) & (counts < 3) & (random.random(mines.shape) < 0.5), 1 + counts, 0)
    mines[np.arange(wrong_labels), shown[:wrong_labels].argmin(1)] ^= 1
    kinds, weights = fit_windows(shown[:2000], mines[:2000], around, (4, 2), 3 * wrong_labels / 2000)
    for question, label, count in zip(shown[2000:], mines[2000:], counts[2000:], strict=True):
        windows, changed = Windows(kinds[question], around, weights), label ^ (np.arange(16) == question.argmin())
        is_off = (question > 0) & (np.append(changed, 0)[around].sum(-1) != count)
        assert not windows.paid(label).any() and windows.paid(changed)[is_off].all()
        assert windows.paid(changed).any() == is_off.any()


@pytest.mark.parametrize(("wrong_labels", "is_kept"), [(0, False), (200, True)])
def test_a_few_rows_refute_a_coupling_unless_wrong_labels_break_all_of_them_as_often(wrong_labels, is_kept):
    couplings, random = FirmCouplings(1, 1, 40, 2), np.random.default_rng(0)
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
        is_refused = enso.load("run").energy(*zip(*pairs[:600], strict=True)) > FIRM_WEIGHT
    assert is_refused.tolist() == (is_turned[:600, 0] & (not is_foretold)).tolist()


def test_counting_in_parts_gives_the_same_couplings(monkeypatch):
    questions, answers = (
        torch.tensor([list(map("01rgb".index, row)) for row in part]) for part in zip(*graphs(1500), strict=True)
    )
    whole, in_parts = FirmCouplings(21, 2, 7, 3), FirmCouplings(21, 2, 7, 3)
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
    assert (sizes[np.arange(30), found] == sizes[:30].max(1)).all() and figures("run")["best_step"] == 60
    assert "the fewest cells with o that" in enso.load("run").figures["verdict"]


@pytest.mark.parametrize("seed", range(4))
def test_the_repair_ends_on_the_lowest_answer_that_pays_nothing_firm(seed):
    random = np.random.default_rng(seed)
    landscape = replace(random_landscape(random), balance_weights=np.zeros((0, 6, 3)), balance_targets=np.zeros(0))
    landscape, planted = (
        replace(landscape, soft=Couplings.alone(landscape.soft.own), windows=None, forbidden=None),
        random.choice(3, 6),
    )
    own, cells, others, tables = landscape.firm
    own[np.arange(6), planted] = tables[np.arange(len(cells)), planted[cells], planted[others]] = 0
    graph, lowest = landscape.graph(), min(map(landscape.energy, np.indices([3] * 6).reshape(6, -1).T))
    chains = Chains(graph, random)
    chains.offer(Repair(graph, random).advance(2000))
    assert (landscape.energy(chains.answer(chains.leader)), chains.lowest.min()) == pytest.approx((lowest, lowest))


def test_the_repair_keeps_each_candidates_price_as_it_moves():
    repair = Repair(random_landscape(random := np.random.default_rng(0)).graph(), random)
    members, walk = repair._nogoods.members, repair._walk
    for _ in range(20):
        repair.advance(5)
        for candidate, cost in enumerate(walk.costs):
            holds = np.isin(members, [*walk.choices, candidate, -1]).all(1) & (members == candidate).any(1)
            assert walk.prices[candidate] == pytest.approx(cost + walk.weights[holds].sum())


def test_fusion_takes_each_part_whole_from_the_answer_where_it_costs_less():
    """Two stars of three cells. A centre rules out its tips, and as many cells as possible are wanted."""
    cells, others = np.array([[0, 0, 1, 2, 3, 3, 4, 5], [1, 2, 0, 0, 4, 5, 3, 3]])
    firm = Couplings(np.zeros((6, 2)), cells, others, np.tile([[0, 0], [0, 1]], (8, 1, 1)))
    parts = Couplings.alone(0 * firm.own), np.zeros((0, 6, 2)), np.zeros(0), np.tile([1.0, 0], (6, 1))
    repair = Repair(Landscape(firm, *parts).graph(), np.random.default_rng(0))
    repair._walk.best[:], repair._walk.choices[:] = 2 * np.arange(6) + [[1, 0, 0, 0, 1, 1], [0, 1, 1, 1, 0, 0]]
    _fuse(repair._nogoods, repair._walk)
    assert (repair.advance(0) % 2).tolist() == [0, 1, 1, 0, 1, 1]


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
    for question, label in zip(*numbered(mazes(4, 24, random)), strict=True):
        # No coupling stops the start and the goal from taking any symbol.
        firm = Couplings.alone(1.0 * (kinds[question] == 0) * (question < 2)[:, None])
        parts = Couplings.alone(0 * firm.own), np.zeros((0, 576, 5)), np.zeros(0), np.tile(np.eye(5)[4], (576, 1))
        graph = Landscape(firm, *parts, Windows(kinds[question], cells_around(576, 24), weights)).graph()
        found = search(graph, draw_hyperparameters(16, random), SearchSettings(steps=128), [0], threading.Event())
        assert np.bincount(found.answer).tolist() == np.bincount(label).tolist()


@pytest.mark.slow
def test_the_encoder_learns_which_cell_to_copy_where_no_coupling_can():
    rows = np.random.default_rng(0).integers(0, [4] + [5] * 6, (3000, 7))
    pairs = [("".join(map(str, row)), "".join(map(str, np.roll(row[1:], row[0])))) for row in rows]
    Path("pairs.csv").write_text(pairs_csv(pairs))
    longer = ["model.width=32", "model.trial_updates=0", "trainer.steps_per_epoch=100", "optim.lr=0.01"]
    train(*PAIRS, *longer, "hydra.run.dir=run").succeeded()
    assert figures("run")["test/puzzle_acc"] > 0.95


def test_a_rare_symbol_may_stand_in_a_cell_where_no_label_had_it():
    random = np.random.default_rng(0)
    rows = np.where(np.eye(40)[[*random.integers(0, 40, 100), *range(40)]], "S", random.choice(["a", "b"], (140, 40)))
    pairs = [("".join(row), "".join(row).swapcase()) for row in rows]
    Path("pairs.csv").write_text(pairs_csv(pairs[:100]))
    train(*PAIRS, *FEW, "model.trial_updates=24", "data.val_fraction=0.1", "hydra.run.dir=run").succeeded()
    with pytest.warns(UserWarning, match="only 4 pairs were held out.$"):
        assert (enso.load("run").energy(*zip(*pairs[100:], strict=True)) < FIRM_WEIGHT).all()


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
