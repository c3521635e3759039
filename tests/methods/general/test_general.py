"""The general model: its training, its tuning, and the commands that use it."""

import gzip
import json
import lzma
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import enso
import enso.tune
from enso.errors import ConfigError
from enso.methods.general.data import MixtureSource
from enso.methods.general.peers import control_tactics
from enso.methods.general.tuning import Budget, Trial, as_belief_propagation, fit
from enso.report.trajectory import _HOT
from enso.runs.trained import load_trained
from enso.search.chains import Search
from enso.search.layout import Reduced
from enso.search.local_search import Tactic
from enso.tasks.sat import Formula
from tests.commands import (
    _call,
    code_blocks,
    curve,
    enso_command,
    evaluate,
    figures,
    run,
    same_weights,
    train,
)
from tests.samples import texts
from tests.tasks.test_problems import GENERATED, generated, pigeons
from tests.training.test_resume import train_until_signal

SMALL = [
    "+experiment=general",
    "data.limit=30",
    "data.batch_size=4",
    "episode.unroll=2",
    "episode.max_steps=3",
    "solver.steps=8",
    "trainer.max_steps=8",
]
SMALL += ["trainer.val_check_interval=4", "loss.lambda_ic=0.1", "data.mix.sudoku9.sizes=[0,0]"]
UNSATISFIABLE = Formula.of(pigeons(4, 3)).source()  # simplification does not show it


@pytest.mark.slow
def test_the_mixture_trains_validates_each_family_and_resumes_exactly(monkeypatch):
    train(*SMALL, "hydra.run.dir=whole").succeeded()
    assert len([name for name in figures("whole") if name.startswith("val/family/") and name.endswith("_acc")]) == 11
    assert curve("whole", "loss_weighted/constraint")[0] > 0
    train_until_signal(monkeypatch, 5, *SMALL, "hydra.run.dir=run")
    train("resume=run").succeeded()
    assert same_weights("run", "whole")
    evaluate("checkpoint=run", "eval.write_answers=true", "hydra.run.dir=again").succeeded()
    assert figures("again").items() <= figures("run").items()


@pytest.mark.slow
def test_it_trains_on_two_ranks():
    assert "on 2 CPU rank(s)" in run("enso.train", *SMALL, "trainer.devices=2", "hydra.run.dir=run").succeeded().err
    assert figures("run")["test/puzzles"] == 11


@pytest.mark.slow
def test_it_learns_one_task_from_nothing():
    one = [
        "model=general",
        "task=latin",
        "data.mix.own.sizes=[7,7]",
        "data.mix.own.densities=[1.4,1.4]",
        "solver.steps=64",
    ]
    for folder, steps in (("untrained", 1), ("run", 120)):
        train(*one, f"trainer.max_steps={steps}", f"hydra.run.dir={folder}").succeeded()
    assert figures("run")["test/puzzle_acc"] > figures("untrained")["test/puzzle_acc"] + 0.5
    none, one, more = load_trained("run").model.plain_weights().energies[0]
    assert one == 0 < min(none, more)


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


@pytest.mark.parametrize("name", ["sudoku", "killer"])
def test_the_picture_shows_where_the_energy_lies(name):
    Path("p.txt").write_text(generated(name, 1)[0].source())
    assert enso_command("explain", "p.txt", "--steps", "1", "--out", "a.png").status == 1
    for left in (0, 360):  # the board, then the groups
        assert _HOT in {colour for _, colour in Image.open("a.png").crop((left, 0, left + 340, 400)).getcolors(2**16)}


@pytest.mark.parametrize("weights", ["general", "general9"])
def test_boards_are_scored_with_no_rule_check_in_the_loop(weights):
    Path("p.txt").write_text("\n".join(puzzle for puzzle, _ in texts(30, "hard")))
    common = ["data=file", "data.path=p.txt", "solver.stop=energy", "solver.chains=1", "solver.steps=4096"]
    evaluate(f"checkpoint={weights}", *common, "hydra.run.dir=run").succeeded()
    assert (figures("run")["test/puzzles_right"], figures("run")["test/solver_energy"]) == (30, 0)
    assert "test/blank_entropy" not in figures("run")
    evaluate("checkpoint=shipped", *common).failed_with("checkpoint=general")
    train("model=general", "data=smoke").failed_with("data=general")


def test_a_key_given_to_eval_holds_for_every_form_and_changes_nothing_else(monkeypatch):
    used, run_one = [], Search.run
    monkeypatch.setattr(Search, "run", lambda self, *given: used.append(self) or run_one(self, *given))
    Path("p.txt").write_text(texts(30, "hard")[0][0])
    keys = ["+solver.regime.hold=[1,0.5]", "+solver.exploration=2", "+solver.growth=4", "solver.steps=4"]
    evaluate("checkpoint=general", "data=file", "data.path=p.txt", *keys).succeeded()
    engine = enso.load("general").engine
    for form in (None, "uniform", "large", "structured", "latin", "graph"):
        saved, given = (search.of_form(form).settings for search in (Search(engine.weights, engine.settings), used[0]))
        assert (given.regime, given.exploration, given.growth) == (replace(saved.regime, hold=(1, 0.5)), 2, 4)
        assert given.repair == saved.repair


def test_the_benchmark_sets_it_beside_gibbs_at_9_by_9():
    Path("p.txt").write_text("\n".join(puzzle for puzzle, _ in texts(30, "hard")))
    enso_command("benchmark", "p.txt:rows=1-4", "--checkpoint", "general", "--out", "b.json").succeeded()
    results = json.loads(Path("b.json").read_text())["sets"]["p.txt:rows=1-4"]
    assert [results[name]["right"] for name in ("enso", "gibbs", "untrained")] == [4, 4, 0]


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
    assert "s UNKNOWN" in enso_command("solve", "--seconds", "0.1", stdin=UNSATISFIABLE.encode()).out
    outcome = enso_command("solve", "--seconds", "0.1", "--no-simplify", stdin=UNSATISFIABLE.encode())
    assert (outcome.status, outcome.out.splitlines()[1]) == (1, "s UNKNOWN")
    assert "breaks 1 group;" in outcome.out
    assert outcome.out.splitlines()[2].startswith("c v ")


def test_a_faulty_encoding_is_caught_by_the_files_own_rules(monkeypatch):
    encode = Formula.problem
    monkeypatch.setattr(Formula, "problem", lambda self: encode(replace(self, clauses=self.clauses[1:])))
    assert "s UNKNOWN" in enso_command("solve", stdin=UNSATISFIABLE.encode()).out


def test_a_wrong_assignment_is_never_called_solved(monkeypatch):
    monkeypatch.setattr(Reduced, "expand", lambda *_: np.ones(3, bool))
    assert not enso.load("general").solve_problem(enso.Problem([["a", "b", "c"]])).solved


def test_a_folder_stands_for_its_compressed_files_too():
    Path("set").mkdir()
    graph = generated("colouring", 0)[0].source().encode()
    Path("set/a.col").write_bytes(graph)
    Path("set/b.col.gz").write_bytes(gzip.compress(graph))
    Path("set/c.COL.XZ").write_bytes(lzma.compress(graph))
    Path("set/a.col.log").write_text("not a graph")
    Path("set/colours.tsv").write_text("file\tcolours\na.col\t4\nb.col\t4\nc.COL.XZ\t4\n")
    enso_command("benchmark", "set", "--solvers", "enso", "--out", "b.json").succeeded()
    assert json.loads(Path("b.json").read_text())["sets"]["set"]["enso"]["solved"] == "111"


def test_the_benchmark_runs_the_controls_and_every_peer():
    Path("set").mkdir()
    for seed in range(2):
        Path(f"set/{seed}.col").write_text(generated("colouring", seed)[0].source())
    Path("set/colours.tsv").write_text("file\tcolours\n0.col\t4\n1.col\t4\n")
    Path("set/none.cnf").write_text(UNSATISFIABLE)
    run("enso", "benchmark", "set", "--seconds", "0.3", "--out", "b.json").succeeded()
    results = json.loads(Path("b.json").read_text())["sets"]["set"]
    assert {name: result["solved"] for name, result in results.items()} == dict.fromkeys(
        [
            "enso",
            "no-simplify",
            "no-repair",
            "with-fallback",
            "propagation",
            "local-search",
            "minisat",
            "cadical",
            "kissat",
            "cp-sat",
        ],
        "110",
    )


@pytest.mark.slow
def test_tuning_writes_what_each_search_was_fitted_to(monkeypatch):
    monkeypatch.setattr("enso.methods.general.tuning._GIBBS_STEPS", 2048)
    few = ["data=problems", "+data.mix.own.task={name:sudoku}", "data.limit=3", "minutes=0.004", "heat=0.002"]
    _call(enso.tune.main, [*few, "traps=1", "trap_neighbours=5", "out=tuned.safetensors"]).succeeded()
    before, after = (enso.load(source).engine for source in ("general", "tuned.safetensors"))
    assert after.settings.regime != before.settings.regime
    assert (after.weights.replies != before.weights.replies).all()
    assert (after.weights.replies == load_trained("tuned.safetensors").model.plain_weights().replies).all()
    assert (after.weights.verdicts == before.weights.verdicts).all()
    formulas = ["data=structured", "data.limit=3", "specialist=structured", *few[3:]]
    formulas += [f"data.mix.{name}=null" for name in ("circuit", "counter", "planning", "delivery", "isotopy")]
    first = ["search=model", "stretch=3", "boost=0.1", "checkpoint=tuned.safetensors", "out=next.safetensors"]
    for asked in (first, ["search=repair", "checkpoint=next.safetensors", "out=last.safetensors"]):
        _call(enso.tune.main, [*formulas, *asked]).succeeded()
    last = enso.load("last.safetensors").engine
    old, new = ({one.form: one for one in engine.settings.specialists} for engine in (after, last))
    assert (last.settings.regime, new["uniform"]) == (after.settings.regime, old["uniform"])
    assert all(getattr(new["structured"], part) != getattr(old["structured"], part) for part in ("replies", "repair"))
    assert new["structured"].stretch == 3
    assert new["structured"].regime.boost > 0
    squares = ["data=latin", "data.limit=3", "data.mix.larger=null", "specialist=latin", "growth=3", *few[3:]]
    _call(enso.tune.main, [*squares, "out=latin.safetensors"]).succeeded()
    settings = enso.load("latin.safetensors").engine.settings
    assert (settings.growth, {one.form: one.growth for one in settings.specialists}["latin"]) == (8, 3)
    mended = ["search=repair", "out=mended.safetensors"]
    _call(enso.tune.main, [*few, "checkpoint=general9", "specialist=graph", *mended]).succeeded()
    (graph,) = enso.load("mended.safetensors").engine.settings.specialists
    assert (graph.regime, graph.replies, graph.exploration, graph.growth, bool(graph.repair)) == (*[None] * 4, True)
    _call(enso.tune.main, [*few, "specialist=uniform", *mended]).succeeded()
    kept = {one.form: one for one in enso.load("mended.safetensors").engine.settings.specialists}["uniform"]
    assert replace(kept, repair=None) == replace(old["uniform"], repair=None)
    _call(enso.tune.main, [*few, "search=propagation", "growth=2", "out=peer.safetensors"]).succeeded()
    peer = enso.load("peer.safetensors").engine
    assert (peer.weights.replies == as_belief_propagation(last.weights).replies).all()
    assert (peer.settings.growth, last.settings.growth) == (2, 8)
    _call(enso.tune.main, [*few, "search=control", "tactics=[[own]]", "out=tuned.json"]).succeeded()
    assert Tactic(**json.loads(Path("tuned.json").read_text())[0]) != control_tactics()[0]
    _call(enso.tune.main, [*few, "search=gibbs", "out=tuned.json"]).succeeded()
    assert 0.22 <= json.loads(Path("tuned.json").read_text())["temperature"] <= 0.66


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (["specialist=graph", "repair={tabo:5}"], "tabo"),
        (["specialist=graph", "repair={tabu:-1}"], "repair.tabu"),
        (["search=repair"], "needs specialist="),
        (["specialist=graph", "search=repair", "boost=0.1"], "not the repair's"),
        (["repair={tabu:5}", "stretch=2"], "repair= and stretch="),
        (["search=control", "out=never.json", "tactics=[[sudoku9],[sudoko]]"], "Each of tactics="),
        (["out=never.json"], "must end in .safetensors"),
    ],
)
def test_tuning_refuses_a_slip_before_it_makes_any_problem(monkeypatch, asked, cause):
    monkeypatch.setattr(MixtureSource, "pools", lambda *_: pytest.fail("The problems were made first."))
    _call(enso.tune.main, ["out=never.safetensors", *asked]).failed_with(cause)


def test_the_evolution_strategy_moves_towards_what_finishes_first():
    def run_trial(shifts, goal, _):
        return Trial(np.square(shifts - goal).sum(1), np.zeros(8), 1.0)

    found = fit(run_trial, np.full(2, 0.2), [[np.array([1, -2])]], Budget(0.2, 1, 1, 0.2), np.random.default_rng(0))
    np.testing.assert_allclose(found, [1, -2], atol=0.2)
