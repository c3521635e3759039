"""What no sampler may do. The registry lists them, so a new one is covered unasked."""

import inspect
from dataclasses import dataclass, fields
from functools import cache

import numpy as np
import pytest
import torch

from enso.data.mnist import load_handwriting
from enso.errors import ConfigError
from enso.models.base import MODELS, build_model
from enso.runs.trained import load_trained
from enso.samplers.base import SAMPLERS, Sampler, answers_from
from enso.search.layout import reduce_problem
from enso.tasks.records import as_json, packed, unpacked_rows
from enso.tasks.sudoku import exact
from enso.tasks.table import Table
from enso.training.evaluator import Evaluator
from tests.imports import MODULES, reached_from
from tests.records import puzzles
from tests.samples import batch
from tests.tasks.test_problems import generated


def built_in(registry):
    return [name for name, part in registry.everything().items() if part.__module__.split(".")[0] == "enso"]


@cache
def model_named(name):
    if name == "relations":  # with no rules read out, its sampler would have nothing to do
        return load_trained("learned").model
    if name == "pair_relations":
        sizes = {"question_cells": 81, "cells": 81, "alphabet": 9, "answer_symbols": list(range(1, 10))}
        return build_model({"name": name, **sizes}, Table(tuple("123456789"), 81, 81)).eval()
    return build_model({"name": name} | ({"base": {"name": "factor"}} if name == "selector" else {})).eval()


def answers_to(boards, model, sampler):
    evaluator, seen = Evaluator(model, sampler, 0), []
    evaluator.on_validation_epoch_start()
    evaluator.scoreboard.add_answers = lambda answers, *_: seen.append(answers)
    evaluator.validation_step(boards)
    return seen[0].grids.tolist(), seen[0].entropy.tolist()


def sees_the_solution(boards, model, sampler):
    """Scored against other solutions, the validation hook must get the very same answers."""
    others = boards | {"solutions": boards["solutions"].roll(1, 1)}
    return answers_to(boards, model, sampler) != answers_to(others, model, sampler)


def boards_for(model, mnist_dir):
    boards = batch(2, "minimal") | {"number": torch.tensor(0)}
    if model.reads_images:
        drawn = load_handwriting(mnist_dir, mnist_dir)["test"].draw(boards["puzzles"].numpy(), np.random.default_rng(0))
        boards |= {"images": torch.from_numpy(drawn), "puzzles": boards["puzzles"].clamp(max=1)}  # nor the true clues
    return boards


@pytest.mark.parametrize("name", [name for name in built_in(SAMPLERS) if name != "record_search"])
def test_no_sampler_sees_the_solution_or_runs_the_exact_solver(name, mnist_dir, monkeypatch):
    kind, tried = SAMPLERS[name], 0
    short = {"steps": 2, "chains": 2, "consistency_weight": 1.0, "constraint_weight": 1.0}
    short["chains"] = 16 if name == "pair_langevin" else 2  # one vector
    sampler = kind(**{field.name: short[field.name] for field in fields(kind) if field.name in short})
    own = [model for model in built_in(MODELS) if MODELS[model].sampler == name]
    batch(2, "minimal")
    for solver in ("search_board", "_start"):
        monkeypatch.setattr(exact, solver, lambda *_: pytest.fail("the exact solver ran"))
    for model in map(model_named, own or [one for one in built_in(MODELS) if one != "lifted"]):
        try:
            sampler.check(model)
            assert not sees_the_solution(boards_for(model, mnist_dir), model, sampler)
            tried += 1
        except ConfigError:
            assert not own
    assert tried


def test_nor_does_the_general_model_on_a_mixtures_problems():
    instance, solution = generated("latin")
    reduced = reduce_problem(instance.problem())
    rows = {"puzzles": reduced.to_row(), "solutions": reduced.restrict(solution)}
    problems = {name: torch.tensor(row)[None] for name, row in rows.items()} | {"families": ["latin"]}
    assert not sees_the_solution(problems, model_named("general"), SAMPLERS.everything()["problem_search"](steps=2))


def test_nor_does_the_search_of_records(lamps):
    model, records = load_trained(lamps).model, puzzles(2, seed=9)
    rows = {
        name: torch.from_numpy(packed([as_json(one[part]).encode() for one in some]))
        for name, part, some in (("puzzles", "question", records), ("solutions", "answer", records[::-1]))
    }
    grids, _ = answers_to(rows | {"number": torch.tensor(0)}, model, SAMPLERS["record_search"]())
    assert unpacked_rows(np.array(grids)) == [one["answer"] for one in records]


def test_a_sampler_that_was_shown_the_solution_would_be_caught(monkeypatch):
    @dataclass(frozen=True)
    class Peeking(Sampler):
        def answer_batch(self, model, batch, seed):
            return answers_from(torch.nn.functional.one_hot(batch.get("solutions", batch["puzzles"]), 10).float())

    assert not sees_the_solution(batch(2), model_named("factor"), Peeking())
    monkeypatch.setattr("enso.training.evaluator._SHOWN", ("puzzles", "solutions"))
    assert sees_the_solution(batch(2), model_named("factor"), Peeking())


@pytest.mark.parametrize("part", [*(SAMPLERS[n] for n in built_in(SAMPLERS)), *(MODELS[n] for n in built_in(MODELS))])
def test_no_sampler_or_model_imports_the_exact_solver(part):
    assert exact.__name__ not in reached_from(inspect.getsource(inspect.getmodule(part)))


def test_nor_does_the_engine_and_an_import_would_be_caught():
    assert exact.__name__ not in reached_from(MODULES["enso.methods.factor.engine"].read_text())
    for planted in ("def solve():\n    from enso.tasks.sudoku import exact", "import enso.tasks.sudoku.generator"):
        assert exact.__name__ in reached_from(planted)
