"""The pieces of lifted rules: each fold against its definition, and each rule's factors against its measurement."""

import json
from itertools import groupby, pairwise

import numpy as np
import pytest

from enso.files.records import fields_of
from enso.methods.relations.answers import breaches
from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.fitting import fit_layout
from enso.methods.relations.lifted.grammar import conditions_of, features_of
from enso.methods.relations.lifted.layout import Layer, Layout, Link, Size
from enso.methods.relations.lifted.learned import LiftedRules
from enso.methods.relations.lifted.rules import FIRST, OWN, REACH, SIZE, ZERO, Condition, Rule, broken_at, measured
from enso.methods.relations.lifted.scopes import GROUPS, Slots
from enso.methods.relations.lifted.storing import from_plain, to_json
from enso.methods.relations.lifted.writing import Writer

DEFINITIONS = {
    "sum": sum,
    "product": np.prod,
    "largest": max,
    "span": np.ptp,
    "difference": lambda row: row[-1] - row[0],
    "quotient": lambda row: max(row) // min(row) if min(row) and not max(row) % min(row) else 0,
    "repeats": lambda row: len(row) - len(set(row)),
    "longest run": lambda row: max(len(list(run)) * is_held for is_held, run in groupby(row, bool)),
    "smallest gap": lambda row: min((b - a - 1 for a, b in pairwise(np.flatnonzero(row))), default=2**15),
    "sight": lambda row: [*row, 0].index(0),
}
GRID = (Size("grid", 0, 0), Size("grid", 1, 0))
LAYERS = (Layer("grid", (0, 0)), Layer("regions", (0, 0), True), Layer("top", (None, 0)))
PIPES = ((False,) * 4, (True, False, True, False), (False, True, False, True), (True, True, False, False))
QUESTION = {
    "grid": [["-", 2, "-"], ["x", "-", "-"], ["-", "-", 1]],
    "regions": [[1, 1, 2], [1, 3, 2], [3, 3, 2]],
    "top": [[1, 1], [2], [1]],
}
GRAPH = {"size": 4, "edges": [[0, 1], [2, 1], [1, 3]], "weight": [2, 1, 3, 1]}
FLAT = (
    (Size(None, -1, 1), Size("size", -1, 0)),
    (Layer("weight", (None, 0), is_spread=True),),
    (Link("edges", "groups", 1),),
)
CASES = {
    "words": (Layout(False, GRID, LAYERS, words=("-", "o", "x")), QUESTION),
    "numbers": (Layout(False, GRID, LAYERS, words=("-",), lowest=1, highest=3), QUESTION),
    "pipes": (Layout(False, GRID, LAYERS, words=("-", "ns", "ew", "ne"), joins=PIPES), QUESTION),
    "a list": (Layout(True, *FLAT, lowest=0, highest=3), GRAPH),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_fold_is_what_its_name_says(name):
    rows, none = np.random.default_rng(0).integers(0, 4, (200, 5)), np.zeros(1000, np.int32)
    slots = Slots(np.arange(0, 1001, 5, dtype=np.int32), none, none, none[:200], none[:200])
    results = folds.folded(folds.FOLDS.index(name), slots, rows.ravel(), np.zeros((1, 1), np.int64), none)
    assert results.tolist() == [DEFINITIONS[name](row) for row in rows.tolist()]


def some_rule(feature, values, conditions, random):
    """One that refuses about half of these values."""
    if feature.fold == folds.PATTERN:
        return Rule(feature, Condition(), "all", ZERO, tuple(np.unique(values[::2]).tolist()))
    if feature.fold == folds.RUNS:
        return Rule(
            feature._replace(scope=feature.scope._replace(way=2)),
            Condition("number", 2),
            "all",
            ZERO,
            tuple(range(1, REACH)),
        )
    if feature.scope.shape == "part" and feature.measure is None:
        return Rule(feature, Condition(), "all", ZERO, tuple(range(2, REACH)))
    condition, is_sum = conditions[random.integers(len(conditions))], feature.fold == folds.SUM
    has_own = is_sum and feature.scope.shape in ("four", "ray", "linked", "part")
    targets = [ZERO, *[FIRST] * (condition.layer >= 0), *[OWN] * has_own, *[SIZE] * (feature.scope.shape in GROUPS)]
    bound = int(random.integers(0, 3))
    refused = range(-REACH, bound) if random.random() < 0.4 else range(bound + 1, REACH)
    holder = (1,) if has_own and random.random() < 0.3 else "all"
    return Rule(feature, condition, holder, targets[random.integers(len(targets))], tuple(refused))


@pytest.mark.parametrize("case", CASES)
def test_a_rules_factors_break_just_where_it_is_measured_broken_and_it_can_be_said_and_stored(case):
    (layout, question), random = CASES[case], np.random.default_rng(0)
    boards = Boards(layout, [fields := fields_of(question)])
    count, conditions, outcomes, rules = int(boards.counts[0]), list(conditions_of(boards)), [], []
    for feature in features_of(boards, conditions, count):
        answers = random.integers(count, size=(6, *boards.shapes[0]))
        values = measured(boards, next(feature.for_each(layout, count))[0], boards.filled([answers[0]]), count)[1]
        rules.append(rule := some_rule(feature, values, conditions, random))
        problem = (writer := Writer(layout, fields)).problem([rule])
        for answer in answers:
            outcomes.append(bool(len(broken_at(boards, rule, boards.filled([answer]), count))))
            assert bool(breaches(problem, writer.whole(answer.ravel()))) == outcomes[-1], (rule, answer)
    assert 0.2 < np.mean(outcomes) < 0.8
    learned = LiftedRules(layout, tuple(rules))
    assert all("{" not in line and line.endswith(".") for line in learned.lines())
    assert from_plain(json.loads(to_json(learned))) == learned


@pytest.mark.parametrize("squares", [4, 10])
def test_one_oblong_record_shows_which_field_gives_which_side(squares):
    shapes = [*((side, side) for side in range(3, 3 + squares)), (4, 7)]
    questions = [{"top": ["1"] * width, "left": ["1"] * height} for height, width in shapes]
    layout = fit_layout(questions, [[["a"] * width] * height for height, width in shapes], False)
    assert list(map(layout.shape, questions)) == shapes
