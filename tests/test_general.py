"""The general model: its kernel, its training, and the commands that use it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import enso
from enso.errors import ConfigError
from enso.inference.problem_engine import ProblemEngine
from enso.models.general import GeneralModel
from enso.models.problem_graph import pack_problems, sum_to_groups, sum_to_members
from enso.problems.reduction import reduce_problem
from enso.solvers.factor_langevin import fuse
from enso.solvers.fused.landscape import Landscape
from enso.solvers.fused.search import Found, Regime, Search, SearchSettings
from enso.tasks.sat import Formula
from tests.commands import (
    _call,
    checkpoint,
    code_blocks,
    curve,
    enso_command,
    evaluate,
    figures,
    run,
    same_weights,
    train,
)
from tests.test_problems import GENERATED, generated
from tests.test_resume import train_until_signal

SMALL = [
    "+experiment=general",
    "data.limit=30",
    "data.batch_size=4",
    "episode.unroll=2",
    "solver.steps=8",
    "trainer.max_steps=8",
]
SMALL += ["trainer.val_check_interval=4", "loss.lambda_ic=0.1", "data.mix.sudoku9.sizes=[0,0]"]
UNSATISFIABLE = "p cnf 2 4\n1 2 0\n-1 2 0\n1 -2 0\n-1 -2 0\n"
CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["sat", "colouring", "killer", "exact_cover"])
def test_the_kernel_follows_plain_torch_on_ragged_problems(name):
    torch.manual_seed(0)
    model, reduced = GeneralModel(16, 32, 32), reduce_problem(generated(name)[0].problem())
    regime = Regime(noise=0, gain=0, fatigue=0, slow_fatigue=0, crowded=0.3, short=0.2, unmet=0.5, strain_time=4)
    search = Search(fuse(model), SearchSettings(check_every=2, regimes=(regime,)))
    (chain,), problem, graph = search.chains(reduced, 1, [0]), reduced.problem, pack_problems([reduced], CPU)
    weights, push, strain = model.energy.step_weights(), torch.zeros(1, 1), 0
    for step in range(1, 6):
        z = model.step(weights, torch.tensor(chain.latents), graph, push * model.kick * model.kick_direction())
        chain.advance(1, 2)
        np.testing.assert_allclose(chain.latents, z.detach(), atol=2e-3)
        if step % 2 == 0:
            chosen = model.choose(model.decode(z, graph), graph).numpy()
            assert (chain.choices == np.flatnonzero(chosen)).all()
            added = np.where(problem.counts(chosen), -0.3, np.where(problem.kinds == 2, 0.5, 0.2))
            strain = strain / 2 + added * problem.broken_groups(chosen)
            push = torch.tensor(np.bincount(problem.members, strain[problem.group_of_member])).float()[:, None]

    z, landscape = (
        torch.tensor(chain.latents, requires_grad=True),
        Landscape(search.weights, chain.graph, search.weights.blank_context),
    )
    (energy,) = model.energies(weights, z, graph, 1)
    assert landscape.shares(chain.latents).sum() == pytest.approx(energy.item(), rel=1e-3)
    np.testing.assert_allclose(landscape.gradient(chain.latents), torch.autograd.grad(energy, z)[0], atol=2e-3)


def test_the_ragged_sums_backward_passes_are_right():
    graph = pack_problems([reduce_problem(generated(name)[0].problem()) for name in ("sat", "queens")], CPU)
    values = torch.randn(len(graph.cell), 1, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: sum(sum_to_members(sum_to_groups(x, one).sin(), one) for one in graph.by_kind), values
    )


def test_the_mixture_trains_validates_each_family_and_resumes_exactly(monkeypatch):
    train(*SMALL, "hydra.run.dir=whole").succeeded()
    assert len([name for name in figures("whole") if name.startswith("val/family/") and name.endswith("_acc")]) == 9
    assert curve("whole", "loss_weighted/constraint")[0] > 0
    train_until_signal(monkeypatch, 5, *SMALL, "hydra.run.dir=run")
    train("resume=run").succeeded()
    assert same_weights("run", "whole")
    evaluate("checkpoint=run", "eval.write_answers=true", "hydra.run.dir=again").succeeded()
    assert figures("again").items() <= figures("run").items()


def test_it_sweeps_on_two_ranks():
    train("-m", *SMALL, "trainer.devices=2", "hydra.sweep.dir=sweep").succeeded()
    assert (len(checkpoint("sweep/0")["carried"]["latents"]), figures("sweep/0")["test/puzzles"]) == (4, 9)


def test_it_learns_one_task_from_nothing():
    one = [
        "model=general",
        "task=latin",
        "data.mix.own.sizes=[7,7]",
        "data.mix.own.densities=[1.4,1.4]",
        "solver.steps=64",
    ]
    for folder, steps in (("untrained", 1), ("run", 120)):
        train(*one, f"trainer.max_steps={steps}", "episode.unroll=4", f"hydra.run.dir={folder}").succeeded()
    assert figures("run")["test/puzzle_acc"] > figures("untrained")["test/puzzle_acc"] + 0.5


def test_the_examples_in_the_docs():
    names = {}
    exec(code_blocks("problems.md", "python")[0], names)
    assert names["result"].solved
    assert names["problem"].is_solution(names["result"].chosen)
    problem = enso.Problem(exactly_one=[["a", "b"], ["c", "d"]], at_most_one=[["a", "c"]], at_least_one=[])
    assert enso.load("general").solve_problem(problem, seconds=10, seed=0).chosen in (
        {"a", "d"},
        {"b", "c"},
        {"b", "d"},
    )
    with pytest.raises(ConfigError, match="general"):
        enso.load().solve_problem(problem)


@pytest.mark.parametrize(
    "problem",
    [enso.Problem(), enso.Problem([["a"]]), enso.Problem([[]]), enso.Problem([["a"], ["b"]], [["a", "b"]])],
    ids=range(4),
)
def test_problems_that_leave_nothing_to_search(problem):
    result = enso.load("general").solve_problem(problem, steps=8)
    assert result.solved == (len(problem.members) < 2 and problem.sizes.all()) == (not result.broken_groups)


@pytest.mark.parametrize("name", GENERATED)
def test_the_shipped_weights_solve_and_draw_each_family(name):
    instance, _ = generated(name, 1)
    Path("p.txt").write_text(instance.source())
    flags = [
        "p.txt",
        *{"latin": ["--task", name], "exact_cover": ["--task", name], "colouring": ["--colours", "4"]}.get(name, []),
    ]
    (result,) = json.loads(enso_command("solve", *flags, "--steps", "200000", "--format", "json").succeeded().out)
    symbols = result["solution"].split() if " " in result["solution"] else result["solution"]
    assert instance.obeys_rules([int(symbol, 10 if name != "sudoku" else 36) for symbol in symbols])
    assert "Solved in" in enso_command("explain", *flags, "--out", "a.png").succeeded().err
    assert Image.open("a.png").width > 1000


def test_answers_keep_each_fields_habits():
    lines = enso_command("solve", stdin=b"p cnf 3 3\n1 2 0\n-1 0\n-2 3 0\n").succeeded().out.splitlines()
    assert lines[1:] == ["s SATISFIABLE", "v -1 2 3 0"]
    lines = enso_command("solve", "--colours", "2", stdin=b"p edge 2 1\ne 1 2\n").succeeded().out.splitlines()
    assert (lines[1], {line[-1] for line in lines[2:]}) == ("s col 2", {"1", "2"})
    assert enso_command("solve", stdin=b"order 2\n0 -1\n-1 -1\n").succeeded().out.splitlines()[1:] == [
        "order 2",
        "0 1",
        "1 0",
    ]
    enso_command("solve", stdin=b"p edge 2 1\ne 1 2\n").failed_with("--colours")


def test_out_of_time_it_gives_its_best_and_claims_nothing():
    outcome = enso_command("solve", "--seconds", "0.1", stdin=UNSATISFIABLE.encode())
    assert (outcome.status, outcome.out.splitlines()[1]) == (1, "s UNKNOWN")
    assert "breaks 1 group;" in outcome.out
    assert outcome.out.splitlines()[2].startswith("c v ")


def test_a_faulty_encoding_is_caught_by_the_files_own_rules(monkeypatch):
    encode = Formula.problem
    monkeypatch.setattr(Formula, "problem", lambda self: encode(replace(self, clauses=self.clauses[1:])))
    assert "s UNKNOWN" in enso_command("solve", stdin=UNSATISFIABLE.encode()).out


def test_a_wrong_assignment_is_never_called_solved(monkeypatch):
    monkeypatch.setattr(ProblemEngine, "search", lambda *_: Found(np.ones(2, bool), 1))
    assert not enso.load("general").solve_problem(enso.Problem([["a", "b"]])).solved


def test_the_benchmark_runs_the_control_and_both_peers():
    Path("set").mkdir()
    for seed in range(2):
        Path(f"set/{seed}.col").write_text(generated("colouring", seed)[0].source())
    Path("set/colours.tsv").write_text("file\tcolours\n0.col\t4\n1.col\t4\n")
    Path("set/none.cnf").write_text(UNSATISFIABLE)
    run("enso", "benchmark", "set", "--seconds", "2", "--out", "b.json").succeeded()
    results = json.loads(Path("b.json").read_text())["sets"]["set"]
    assert {name: result["solved"] for name, result in results.items()} == dict.fromkeys(
        ["enso", "local-search", "kissat", "cp-sat"], "110"
    )


def test_tuning_writes_weights_that_carry_the_fitted_search():
    import enso.tune

    few = ["data.limit=24", "data.mix.sudoku9=null", "regimes=[[queens]]", "generations=1", "seconds=0.002"]
    _call(enso.tune.main, [*few, "out=tuned.safetensors"]).succeeded()
    before, after = (enso.load(source).engine for source in ("general", "tuned.safetensors"))
    (regime,) = after.settings.regimes
    assert 0 < abs(np.log(regime.noise / before.settings.regimes[0].noise)) < 1.5
    assert (after.weights.lift == before.weights.lift).all()
    _call(enso.tune.main, [*few, "search=control", "out=tuned.json"]).succeeded()
    assert json.loads(Path("tuned.json").read_text())[0]["tabu"] > 0
