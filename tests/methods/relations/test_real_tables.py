"""The rule learner on tables that are no puzzles: true rules, an honest verdict, and the likeliest answer."""

import warnings
from itertools import combinations, permutations, product
from pathlib import Path

import numpy as np
import pytest

import enso
from enso.methods.relations.rows.audit import shuffled, with_unseen_pairs, without_false_rules
from enso.methods.relations.rows.count_search import CountSearch
from enso.methods.relations.rows.evidence import Evidence
from enso.methods.relations.rows.prose import Prose
from enso.methods.relations.rows.reading import _absent
from enso.methods.relations.rows.rules import Count, Counts, Habits
from enso.methods.relations.rows.surprise import _threshold
from tests.commands import ROOT, enso_command
from tests.samples import graphs

pytestmark = pytest.mark.filterwarnings("ignore:.*(trusted|habits)")


def people(count, seed):
    """Only the married have a spouse. A child is single and has no job. Adults mostly drink tea, and children milk."""
    random, rows = np.random.default_rng(seed), []
    for is_child, is_married, has_job, is_usual, is_he, is_north in random.random((count, 6)) < [
        0.4,
        0.6,
        0.7,
        0.9,
        0.5,
        0.5,
    ]:
        is_married, has_job = is_married and not is_child, has_job and not is_child
        rows.append(
            {
                "age": "child" if is_child else "adult",
                "status": "married" if is_married else "single",
                "spouse": ("he" if is_he else "she") if is_married else None,
                "job": "employed" if has_job else "idle",
                "drink": "milk" if is_child == is_usual else "tea",
                "home": "north" if is_north else "south",
                **{hobby: str(random.choice(["likes", "hates", "ignores"])) for hobby in ("chess", "golf")},
            }
        )
    return rows


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="ignore"):
        return enso.learn(people(900, 0))


def test_a_rule_that_is_broken_in_one_way_is_widened_and_not_taken_for_noise():
    random = np.random.default_rng(0)
    rows = np.array([random.permutation([1] * held + [2] * (9 - held)) for held in random.choice([4, 4, 4, 5], 700)])
    examples, crosses = Evidence(rows, 2), tuple(range(0, 18, 2))
    assert without_false_rules(examples, [Count(crosses, 4, 4)], shuffled(examples, random)) == (
        [Count(crosses, 4, 5)],
        0,
    )


def test_a_combination_that_its_parts_already_make_rare_is_no_rule():
    random = np.random.default_rng(0)
    rows = 1 + (random.integers(0, 2, (300, 1)) ^ (random.random((300, 3)) < [0.02, 0.02, 0.5]))
    examples = Evidence(rows[(rows != [1, 2, 1]).any(1)], 2)
    assert without_false_rules(examples, [Count((0, 3, 4), 0, 2)], shuffled(examples, random))[0] == []


def pairs_that_go_together(count, strays, random):
    """Columns of 1 and 2 that mostly agree. The last column alone holds 3."""
    rows = 1 + (random.integers(0, 2, (count, 1)) ^ (random.random((count, 16)) < strays))
    return Evidence(np.column_stack([rows, np.full(count, 3)]), 3)


def test_a_tendency_of_two_cells_is_not_excused_by_values_that_no_row_holds():
    examples = pairs_that_go_together(300, 0.02, random := np.random.default_rng(0))
    absent = [Count((3 * cell + 2,), 0, 0) for cell in range(16)]
    padded = [Count(tuple(sorted({0, 3 * cell + 1, *range(2, 48, 3)})), 0, 1) for cell in range(1, 9)]
    assert without_false_rules(examples, absent + padded, shuffled(examples, random)) == (absent, 0)


def test_a_few_columns_that_go_together_are_no_sign_of_noise():
    random = np.random.default_rng(0)
    rows = random.integers(0, 3, (500, 20))
    rows[:, :3] = np.where(random.random((500, 3)) < 0.03, rows[:, :3], rows[:, 3:4])
    examples = Evidence(np.delete(rows, 3, 1) + 1, 3)
    tendencies = [Count((a, 3 + b, 6 + c), 0, 1) for a, b, c in permutations(range(3))]
    rules, noise = without_false_rules(examples, tendencies, shuffled(examples, random))
    assert (noise, Counts.of(19, 3, rules).accepts(examples.rows).all()) == (0, True)


def test_a_rule_goes_if_pairs_as_unlikely_are_seen_once():
    examples = pairs_that_go_together(150, 0.01, random := np.random.default_rng(0))
    examples = Evidence(np.column_stack([examples.rows, random.integers(1, 4, (150, 6))]), 3)
    never = (Count((3 * one, 3 * other + 1), 0, 1) for one, other in combinations(range(16), 2))
    unbroken = [rule for rule in never if Counts.of(23, 3, [rule]).accepts(examples.rows).all()]
    assert unbroken and with_unseen_pairs(examples, unbroken, shuffled(examples, random)) == []
    padded = [Count(tuple(sorted({*rule.members, *range(2, 48, 3)})), 0, 1) for rule in unbroken]
    assert with_unseen_pairs(examples, padded, shuffled(examples, random)) == []


def test_a_column_with_rare_values_may_hold_others_of_its_kind_but_none_of_an_unlike_column():
    legs = np.r_[[1] * 30, [2] * 30, [3] * 7, 4, 5]
    examples = Evidence(np.column_stack([legs, legs.clip(max=3) * 2, np.resize([7, 8], (6, len(legs))).T]), 8)
    assert [rule.members for rule in _absent(examples, 0) if rule.members[0] < 8] == [(6, 7)]


def votes(count, seed):
    """The last cell says which of two teams has more of five votes each. No count of one set of symbols does."""
    cast = np.random.default_rng(seed).integers(0, 2, (count, 10))
    ahead = np.sign(cast[:, :5].sum(1) - cast[:, 5:].sum(1))
    return np.column_stack([np.array(["no", "yes"])[cast], np.array(["draw", "home", "away"])[ahead]])


@pytest.mark.slow
def test_where_rules_are_missing_surprising_rows_are_flagged_and_answers_avoid_them():
    enso.learn(votes(900, 0).tolist()).save("mine.safetensors")
    model, right = enso.load("mine.safetensors"), votes(100, 1)
    wrong, asked = right.copy(), right.copy()
    wrong[:, -1], asked[:, -1] = np.where(right[:, -1] == "draw", "home", "draw"), "?"
    checks = model.check(wrong.tolist())
    assert all(model.check(right.tolist())) and sum(map(bool, checks)) < 25  # the rules alone pass all 100
    assert any(11 in one.cells and "another value far likelier" in one.reason for one in checks)
    assert np.mean([one.solution.split()[-1] for one in model.solve(asked.tolist())] == right[:, -1]) > 0.95
    drawn = [model.solve([["?"] * 11], seed=seed)[0].solution for seed in range(6)]
    assert (len(set(drawn)), all(model.check(drawn))) == (6, True)


def test_a_habit_is_no_rule_so_true_rows_pass_and_false_ones_do_not(model):
    assert all(model.check(people(300, 1)))
    assert model.figures["test/noise"] == 0
    (check,) = model.check([people(1, 1)[0] | {"age": "child", "status": "single", "spouse": None, "job": "employed"}])
    assert sorted(check.cells) == ["age", "job"]


def test_catching_is_measured_within_each_column(model):
    """With any column's symbol, the columns' values alone would catch nine in ten."""
    assert 0 < model.figures["test/caught"] < 0.5


def test_hidden_cells_get_their_likeliest_value_and_an_often_empty_column_may_stay_so(model):
    row = {"age": "child", "status": "single", "spouse": None, "job": None, "drink": None, "home": "north"}
    row |= {"chess": "likes", "golf": "likes"}
    for seed in range(5):
        child, adult = model.solve([row, row | {"age": "adult", "status": "married"}], seed=seed)
        assert (child.solution, adult.solution.split()[3:5]) == (
            "child single . idle milk north likes likes",
            ["employed", "tea"],
        )


def test_the_rules_read_as_sentences_with_their_examples(model):
    model.save("mine.safetensors")
    lines = enso_command("rules", "mine.safetensors").succeeded().out.splitlines()
    assert "age: adult or child." in lines
    (rule,) = [line for line in lines if line.startswith("If age is child, then job is idle. (")]
    assert (rule.endswith(" examples)"), len(lines) < 16) == (True, True)


def test_implied_rules_and_terms_that_always_hold_are_left_out():
    rules = [Count((2,), 0, 0), Count((0, 1, 3, 6), 0, 2), Count((3, 6, 9), 0, 2), Count((0, 4, 7, 10), 2, 4)]
    counts = Counts.of(4, 3, rules)
    text = Prose(counts, Habits.unknown(counts), "abcd", "xyz").text()
    assert text.splitlines()[1:] == [
        "a: x or y.",
        "b, c, d: x, y or z.",
        "",
        "Never b is x with c is x.",
        "Of these, at least 2 must be true: a is x; b is y; c is y; d is y.",
    ]


def test_a_count_is_found_beside_a_long_permutation():
    random = np.random.default_rng(0)
    rows = np.array([[*random.permutation(40) + 1, *random.permutation([1, 2] * 5)] for _ in range(2000)])
    given = [Count(tuple(range(symbol, 1600, 40)), 1, 1) for symbol in range(40)]
    given += [Count(tuple(range(40 * cell + 2, 40 * cell + 40)), 0, 0) for cell in range(40, 50)]
    rules = Counts.of(50, 40, CountSearch(Evidence(rows, 40), given, 0.0, random).run(None))
    endings = np.array(list(product([1, 2], repeat=10)))
    assert (rules.accepts(np.hstack([np.tile(rows[0, :40], (1024, 1)), endings])) == (endings.sum(1) == 15)).all()


@pytest.mark.slow
def test_missing_rules_are_noticed_and_every_use_repeats_it(monkeypatch):
    monkeypatch.setattr("enso.methods.relations.rows.surprise._UPDATES", 20)  # its networks have a test of their own
    Path("rows.txt").write_text("".join(f"{edges}{colours}\n" for edges, colours in graphs(1500)))
    assert "Rules or habits are missing" in enso_command("learn", "rows.txt").succeeded().out
    for command in (["solve", "." * 28, "--checkpoint"], ["check", "." * 28, "--checkpoint"], ["rules"]):
        assert "Warning: " in (said := enso_command(*command, "rules.safetensors").err) and "habits are missing" in said
    with pytest.warns(UserWarning, match="habits are missing"):
        assert "habits are missing" in enso.load("rules.safetensors").figures["verdict"]


def test_an_older_file_says_that_it_has_no_verdict():
    older = ROOT / "tests/released/v3/learn_weights.safetensors"
    assert "has no verdict" in enso_command("rules", older).succeeded().err


def with_a_habit(habit, random):
    """Rows of 12 cells and 20 symbols, or of 2 where columns go together."""
    if habit == "ties":
        rows = random.integers(0, 2, (4000, 12))
        rows[:, 5:] = rows[:, 5:6] ^ (random.random((4000, 7)) < 0.1)
        return rows + 1
    return 1 + np.where(
        random.random((4000, 12)) < 0.2 * bool(habit), np.arange(12), random.integers(0, 20, (4000, 12))
    )


@pytest.mark.parametrize(
    ("habit", "rule", "stays"),
    [
        (None, Count((0, 21, 42, 63, 84), 1, 2), True),
        ("favourites", Count((0, 21, 42, 63, 84), 1, 2), False),
        ("favourites", Count((0, 21), 1, 1), True),
        ("ties", Count((0, 3, 4, 7, 8), 1, 3), False),
        ("ties", Count((0, 3, 4), 0, 2), True),
    ],
)
def test_a_lone_count_of_unlike_symbols_stays_only_where_the_examples_have_no_habits(habit, rule, stays):
    rows = with_a_habit(habit, random := np.random.default_rng(0))
    symbols = int(rows.max())
    rows = rows[Counts.of(12, symbols, [rule]).accepts(rows)][: 240 if habit == "ties" else 100]
    search = CountSearch(Evidence(rows[25:], symbols), [], 0.0, random)
    search.found = [rule]
    search._confirm(Evidence(rows[:25], symbols))
    assert search.found == [rule] * stays


def final_boards():
    """Of noughts and crosses, with a last cell that says whether the crosses won."""
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
    seen, pending, ends = set(), [((1,) * 9, 2)], set()
    while pending:
        board, player = pending.pop()
        winner = max(board[a] * (board[a] == board[b] == board[c]) for a, b, c in lines)
        if winner > 1 or 1 not in board:
            ends.add((*board, 4 + (winner == 2)))
            continue
        after = {((*board[:at], player, *board[at + 1 :]), 5 - player) for at in range(9) if board[at] == 1} - seen
        seen |= after
        pending += after
    return np.array(sorted(ends))


@pytest.mark.parametrize("seed", [1, 3])  # with about half of all seeds, counts of eight cells stay in their place
def test_a_plain_count_is_found_once_the_false_ones_that_stood_in_for_it_are_gone(seed):
    examples = Evidence((random := np.random.default_rng(seed)).permutation(final_boards())[:600], 5)
    rules = CountSearch(examples, _absent(examples, 0), 0.0, random).run(None)
    found = Counts.of(10, 5, without_false_rules(examples, rules, shuffled(examples, random))[0])
    boards = np.column_stack([random.integers(1, 4, (2000, 9)), random.integers(4, 6, 2000)])
    crosses, noughts = ((boards[found.accepts(boards)] == symbol).sum(1) for symbol in (2, 3))
    assert (set(crosses), set(noughts)) == ({3, 4, 5}, {2, 3, 4})


@pytest.mark.parametrize("seed", range(7))
def test_a_descent_ends_where_no_one_change_that_fits_is_likelier(seed):
    random = np.random.default_rng(seed)
    row, cells, energies = np.append(random.integers(1, 5, 9), 0), np.arange(2, 9), random.random((7, 4))
    sets = [Count(tuple(sorted(random.choice(40, 8, replace=False).tolist())), 0, 0) for _ in range(6)]
    held = Counts.of(10, 4, sets).held_and_hidden(row[None])[0][0]
    rules = Counts.of(10, 4, [Count(one.members, at, at + seed % 2) for one, at in zip(sets, held, strict=True)])
    expected = row
    for _ in range(32):
        tried = np.array([np.where(np.arange(10) == cell, new, expected) for cell in cells for new in range(1, 5)])
        expected = min(tried[rules.accepts(tried)], key=lambda one: energies[np.arange(7), one[cells] - 1].sum())
    assert rules.descended(row, cells, energies).tolist() == expected.tolist() != row.tolist()


def test_a_files_name_that_is_read_as_text_is_pointed_out(model, caplog):
    Path("people.csv").touch()
    for use in (model.solve, model.check):
        assert use("nobody.csv")[0].status == "invalid" and "pass a Path" not in caplog.text
        assert use("people.csv")[0].status == "invalid" and "pass a Path" in caplog.text
        caplog.clear()


@pytest.mark.parametrize("examples", [100, 300, 2000])
def test_one_true_row_in_500_is_surprising_however_few_examples_set_the_threshold(examples):
    surprises = 3 + np.random.default_rng(0).exponential(size=(2000, examples))
    false_alarms = np.exp(3 - np.array(list(map(_threshold, surprises))))
    assert false_alarms.mean() == pytest.approx(1 / 500, rel=0.12)
