"""What a learned model says where its answer does not fit, a cell is hidden, or a question is unlike those seen."""

import json
from itertools import combinations, combinations_with_replacement
from pathlib import Path

import numpy as np
import pytest

import enso
from enso.methods.relations.pairs.bounds import fit_counts
from tests.commands import ROOT, enso_command, train
from tests.samples import PAIRS, pairs_csv

pytestmark = pytest.mark.filterwarnings("ignore:.*trusted")
STORED = ROOT / "tests/released/v4"
BRIEF = [*PAIRS, "model.trial_updates=8", "trainer.max_steps=8", "eval.test_puzzles=4", "hydra.run.dir=run"]


def learned(pairs):
    Path("pairs.csv").write_text(pairs_csv(pairs))
    train(*BRIEF).succeeded()
    return enso.load("run")


def test_a_graph_that_cannot_be_coloured_is_not_answered():
    command = ["1" * 21, "--checkpoint", STORED / "couplings.safetensors"]
    said = enso_command("solve", *command, "--format", "json")
    (result,) = json.loads(said.out)
    assert (said.status, result["status"], result["solution"], len(result["best"])) == (1, "unsolved", None, 7)
    assert result["reason"].startswith(
        "no answer fits the learned rules; the best answer breaks a learned rule: never cell"
    )
    drawn = enso_command("explain", *command, "--steps", "32", "--out", "a.png")  # too few for the exact search
    assert (drawn.status, "Unsolved after 32 steps: the best answer breaks" in drawn.err) == (1, True)
    assert enso.load(command[2]).solve("1" * 21)[0].impossible


def test_a_sum_that_cannot_be_met_is_impossible_and_is_named():
    (result,) = enso.load(STORED / "weighted_balances.safetensors").solve("1 1 1 1 1 1 1 12", seconds=0.2)
    assert (result.status, result.impossible) == ("unsolved", True)
    assert result.reason.endswith(": the sum of the question (cells 1 to 7) where the answer is 1 is question cell 8")


def test_a_partial_answer_is_valid_only_if_it_can_be_completed():
    model = enso.load(STORED / "balances.safetensors")
    checks = model.check([("1234", answer) for answer in ("0?6", "???", "0?7", "?99")])
    assert [(one.status, one.cells) for one in checks] == [("valid", ())] * 2 + [("broken", (2,)), ("broken", (1,))]
    no_room = "12345678." + "." * 8 + "9" + "." * 63  # which breaks no rule as it stands
    checks = enso.load("learned").check([no_room, "." + no_room[1:]])
    assert [one.status for one in checks] == ["broken", "valid"] and checks[0].reason.endswith("no completion fits")


def test_a_question_outside_what_was_seen_is_neither_valid_nor_answered():
    numbers = np.random.default_rng(0).integers(50, size=(1500, 2))
    model = learned([(f"{one:02}+{other:02}", f"{one + other:02}") for one, other in numbers])
    said = enso_command("check", "--checkpoint", "run", stdin=b"50+01,01\n50+01,51\n40+01,41\n")
    why = "the question is outside what was seen: in training, cell 1 never held '5'"
    assert (said.status, said.out.splitlines()) == (1, [f"unknown {why}"] * 2 + ["valid"])
    assert [(one.status, one.reason) for one in model.solve(["50+01", "40+01"])] == [
        ("unsolved", why),
        ("answered", None),
    ]


def test_every_sorted_word_is_valid_though_some_never_occurred():
    words = ["".join(row) for row in np.random.default_rng(0).choice(list("abcdef"), (2000, 6))]
    model, every = (
        learned([(word, "".join(sorted(word))) for word in words]),
        combinations_with_replacement("abcdef", 6),
    )
    assert "aaaaaa" not in words and all(model.check([(word[::-1], word) for word in map("".join, every)]))
    assert not any(model.check([("aaaaab", "aaaaaa"), ("ffffef", "ffffef")]))


def test_the_edges_of_a_vertex_that_few_graphs_have_are_learned():
    random, pairs = np.random.default_rng(0), []
    for size in random.choice([4, 5, 6, 7], 1200, p=[0.3, 0.3, 0.25, 0.15]):
        colours = [*random.choice(list("rgb"), size), *"x" * (7 - size)]
        edges = (
            "x" if "x" in ends else "01"[int(ends[0] != ends[1] and random.random() < 0.5)]
            for ends in combinations(colours, 2)
        )
        pairs.append(("".join(edges), "".join(colours)))
    model, whole = learned(pairs[200:]), [pair for pair in pairs[:200] if "x" not in pair[1]]
    clashing = [
        (edges, colours[:6] + colours[other])
        for edges, colours in whole
        for edge, (other, last) in zip(edges, combinations(range(7), 2), strict=True)
        if (edge, last) == ("1", 6)
    ]
    assert all(model.check(whole)) and not any(model.check(clashing)) and len(clashing) > 20


def test_symbols_pool_their_evidence_for_a_limit_and_a_habit_gives_none():
    random = np.random.default_rng(0)
    drawn, rivals = random.integers(12, size=(2, 1000, 8))
    labels = drawn[(drawn[..., None] == np.arange(12)).sum(1).max(1) <= 2]
    assert fit_counts(labels, rivals, 12) == [(symbol, 1, 2) for symbol in range(12)]
    assert fit_counts(1 * (random.random((3000, 16)) < 0.2), random.integers(2, size=(1000, 16)), 2) == []
