"""Counts: their energy, their completion by each search, and counts in a `Problem`."""

from itertools import product

import numpy as np
import pytest
import safetensors.numpy
import torch

import enso
from enso.errors import CheckpointError, DataError
from enso.methods.relations.rows.energy import RowEnergy
from enso.methods.relations.rows.rules import Count, Counts, Habits
from enso.methods.relations.sampler import LearnedSearch
from enso.runs.folder import SHIPPED

ALL_ROWS = np.array(list(product((1, 2, 3), repeat=6)))


def random_rules(seed):
    random, rules = np.random.default_rng(seed), []
    for size in random.integers(2, 9, 5):
        low = int(random.integers(3))
        rules.append(
            Count(tuple(sorted(random.choice(18, size, replace=False).tolist())), low, low + int(random.integers(3)))
        )
    return Counts.of(6, 3, rules), random.integers(1, 4, 6) * (random.random(6) < 0.3)


def obeys(rules, row):
    return all(
        low <= sum(row[member // 3] == member % 3 + 1 for member in members) <= high for members, low, high in rules
    )


@pytest.mark.parametrize("seed", range(30))
def test_every_solver_of_counts_agrees_with_brute_force(seed):
    rules, clues = random_rules(seed)
    is_valid = np.array([obeys(rules, row) for row in ALL_ROWS.tolist()])
    assert (rules.accepts(ALL_ROWS) == is_valid).all()
    can_be = (is_valid & ((clues == ALL_ROWS) | (clues == 0)).all(1)).any()
    assert rules.accepts(clues[None]) or not can_be
    energy, settings = RowEnergy(rules, Habits.unknown(rules), str), LearnedSearch(steps=40, fallback="none")
    for found in (
        *settings.answer(energy, clues[None], 0),
        *settings._in_torch(energy, clues[None], 0, torch.device("cpu")),
    ):
        answer = found.answer + 1
        assert (obeys(rules, answer), found.energy) == (can_be, rules.energies(answer[None]).sum())
        assert ((answer == clues) | (clues == 0)).all()
    problem = enso.Problem(np.arange(18).reshape(6, 3).tolist(), counts=rules)
    assert [problem.is_solution(3 * np.arange(6) + row - 1) for row in ALL_ROWS[::7]] == is_valid[::7].tolist()
    result = enso.load("general").solve_problem(problem, steps=2000)
    assert result.solved == is_valid.any()
    assert not result.solved or obeys(rules, [member % 3 + 1 for member in sorted(result.chosen)])


def test_the_torch_path_solves_a_sudoku_too():
    solver = enso.load("learned")
    (whole,) = solver.solve("." * 81)
    clues = torch.tensor(whole.answer) * (torch.rand(81, generator=torch.Generator().manual_seed(0)) < 0.4)
    (found,) = LearnedSearch(steps=100)._in_torch(solver.task.energy, clues[None].numpy(), 0, torch.device("cpu"))
    assert (found.energy, bool(solver.check(found.answer[None] + 1)[0])) == (0, True)


@pytest.mark.parametrize(
    "counts", [[("ab", 1, 1)], [([1, 2], 2, 1)], [([1, 2], -1, 1)], [([1, 2], 1)], [([1], 0.5, 1)]]
)
def test_a_bad_count_is_named(counts):
    with pytest.raises(DataError, match=r"counts\[0\]"):
        enso.Problem(counts=counts)


@pytest.mark.parametrize(("name", "value"), [("members", 729), ("members", -1), ("sizes", 10), ("shape", 82)])
def test_damaged_rules_never_reach_the_kernel(name, value):
    arrays, metadata = (
        safetensors.numpy.load_file(SHIPPED["learned"]),
        safetensors.safe_open(SHIPPED["learned"], "np").metadata(),
    )
    arrays[f"fused.{name}"][0] = value
    safetensors.numpy.save_file(arrays, "bad.safetensors", metadata)
    with pytest.raises(CheckpointError, match="damaged"):
        enso.load("bad.safetensors")
