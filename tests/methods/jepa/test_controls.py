"""The no-model control, the JEPA that needs no written-in energy, and the tables that compare them."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import enso
from enso.cli.compose import compose
from enso.losses import constraints
from enso.methods.jepa import descent as _no_model
from enso.methods.jepa.reference import JepaLangevin, JepaSettings, jepa_steps
from enso.models.base import build_model
from enso.report.history import best_of, find_histories
from enso.report.plots import make_plots
from enso.training import evaluator as _control_tuning
from enso.training.recipe import build_recipe
from enso.training.rollout import make_rollout
from tests.commands import ROOT, TINY_JEPA, enso_command, evaluate, figures, same_weights, train
from tests.report.test_report import copy_with
from tests.samples import batch, kaggle_csv

CONTROLS = ("no_model_puzzle_acc", "learned_energy_puzzle_acc")
TINY_MODEL = {"name": "jepa", "width": 8, "layers": 1, "heads": 1, "feed_forward": 8, "decoder_width": 8}


@pytest.mark.slow
def test_the_controls_stand_beside_the_result_and_change_no_other_figure():
    said = train(*TINY_JEPA, "trainer.max_steps=6", "hydra.run.dir=with").succeeded().out
    train(*TINY_JEPA, "trainer.max_steps=6", "eval.controls=false", "hydra.run.dir=without").succeeded()
    both, plain = figures("with"), figures("without")
    assert {f"{stage}/{name}" for stage in ("val", "test") for name in CONTROLS} <= both.keys() - plain.keys()
    assert all(both[name] == value for name, value in plain.items())
    assert same_weights("with", "without")
    assert ("Control: no model" in said, "By the learned energy alone" in said) == (True, True)
    enso_command("report", "with").succeeded()
    assert "No model, %" in Path("with/report.html").read_text()
    enso_command("report", "with", "without", "--out", "both.html").succeeded()
    assert Path("both_table.md").read_text().count("| none: eval.controls is false ") == 2
    train(*TINY_JEPA, "trainer.max_steps=6", "eval.controls=test", "hydra.run.dir=last").succeeded()
    assert figures("last") == {name: value for name, value in both.items() if name in plain or "test/" in name}

    Path("p.csv").write_text(kaggle_csv(8))
    evaluate(
        "checkpoint=with", "data=file", "data.path=p.csv", "solver.constraint_weight=0", "hydra.run.dir=alone"
    ).succeeded()
    assert not any("no_model" in name for name in figures("alone"))


def test_the_control_solves_with_no_weights_and_its_rate_is_tuned_on_other_rows(monkeypatch):
    model, boards = build_model(TINY_MODEL), batch(8)
    settings, _ = JepaLangevin(steps=50, chains=4, constraint_weight=1.0).controls(model)
    for parameter in model.parameters():
        parameter.data.fill_(torch.nan)
    monkeypatch.setattr(_control_tuning, "_MOST_ROWS", 32)
    tuned = _control_tuning.tuned_control([replace(settings[0], step_size=0.01), settings[2]], model, None)
    assert (tuned.step_size, tuned.steps, tuned.chains) == (0.75, 50, 4)
    assert (tuned.solve(model, boards["puzzles"], 0).grids == boards["solutions"].numpy()).all(-1).sum() >= 6


@pytest.mark.parametrize(
    ("sharpening", "shares"), [(0.15, [0.25, 0.5, 1]), (0.02, [0.05, 0.25, 0.5, 1]), (0.8, [0.25, 0.5, 1, 2])]
)
def test_the_control_may_sharpen_as_little_or_as_much_as_the_model(sharpening, shares):
    settings = _no_model.with_the_steps_of(_no_model.NoModel(step_size=0.4, sharpening=sharpening))
    assert sorted({round(one.sharpening / one.step_size, 3) for one in settings}) == shares


def test_the_tested_rows_never_tune_the_control():
    Path("p.csv").write_text(kaggle_csv())
    _, data = enso.build("model=jepa_tiny", "data=file", "data.path=p.csv")
    rules, held = data.source.rules, {row.tobytes() for row in batch(40)["puzzles"].byte().numpy()}
    own = _control_tuning._rows(data, rules, 32)[0]
    assert own.tolist() == data.split("val").gather(torch.arange(data.size("val")).numpy())[0].tolist()
    data.tested = "all"
    assert not held & {row.tobytes() for row in _control_tuning._rows(data, rules, 32)[0]}


@pytest.mark.slow
def test_free6_solves_by_its_learned_energy_and_uses_no_written_one(monkeypatch):
    for module in (constraints, _no_model):
        monkeypatch.setattr(module, "group_sum_errors", lambda *_: pytest.fail("the written-in energy ran"))
    short = [
        "+experiment=free6",
        "data.limit=2000",
        "data.test_fraction=0.05",
        "eval.controls=false",
        "solver.steps=30",
    ]
    for folder, steps in (("untrained", 1), ("run", 100)):
        train(*short, f"trainer.max_steps={steps}", f"hydra.run.dir={folder}").succeeded()
    assert figures("untrained")["test/puzzle_acc"] < 0.1 < 0.9 < figures("run")["test/puzzle_acc"]


def test_no_cell_sees_itself_unless_asked():
    beliefs = torch.rand(1, 81, 9, requires_grad=True)
    for sees in (False, True):
        predictions = build_model({"name": "cell_jepa", "sees_own_cell": sees}).landscape().predict(beliefs)
        (gradient,) = torch.autograd.grad(predictions[0, 5].square().sum(), beliefs)
        assert gradient[0].any(-1).tolist() == [sees or cell != 5 for cell in range(81)]


@pytest.mark.parametrize("step", sorted(path.stem for path in (ROOT / "conf/experiment/steps6").iterdir())[1:])
def test_each_step_of_the_study_gives_its_terms_a_gradient(step):
    config = compose([f"+experiment=steps6/{step}", "task=sudoku9"])
    recipe = build_recipe({key: value for key, value in config.items() if key not in ("resume", "sweep")})
    outputs = make_rollout(recipe.model, recipe.episode, recipe.solver)(batch(2), slice(None))
    outputs.rules = recipe.model.rules
    loss, terms = recipe.objective(outputs, 0)
    used = {name.split("/")[1] for name, value in terms.items() if "weighted" in name and value}
    assert used == {"energy", *["blank"] * (step >= "3"), *["wrong_grids"] * (step >= "5")}
    assert torch.autograd.grad(loss, recipe.model.predictor.mixing)[0].any()


def test_a_step_is_no_longer_than_its_limit():
    settings = JepaSettings(steps=3, constraint_weight=1, step_size=99, noise=0, longest_step=0.1)
    first, second, *_ = (
        state.z for state, *_ in jepa_steps(build_model(TINY_MODEL).eval(), batch(2)["puzzles"], settings, 0)
    )
    assert (second - first).norm(dim=-1).flatten().tolist() == pytest.approx([0.1, 0.1], rel=1e-3)


def job(run, number, overrides, right, flops=1.0, **loss):
    """A copy of the run, which solved the first `right` of 100 puzzles."""
    copy_with(run, folder := Path(f"sweep/{number}"), **loss)
    marks = {"right": " ".join(map(str, range(right))), "wrong": " ".join(map(str, range(right, 100)))}
    shares = dict.fromkeys(["val/puzzle_acc", "test/puzzle_acc"], right / 100)
    for name, changes in (("run", {"overrides": overrides}), ("metrics", shares), ("marks", marks)):
        (folder / f"{name}.json").write_text(json.dumps(json.loads((folder / f"{name}.json").read_text()) | changes))
    (folder / "metrics.csv").write_text(
        f"step,val/puzzle_acc,compute/flops\n1,0.25,{flops}\n2,{right / 100},{2 * flops}\n"
    )


def test_the_table_names_rows_by_what_was_swept_and_pairs_them(finished_run):
    for number, (name, right) in enumerate([("gnn", 90), ("gnn", 80), ("=re_c|%", 50), ("=re_c|%", 50)]):
        flops = 1e9 if name == "gnn" else 1e12
        job(finished_run, number, [f"model={name}"], right, flops, lambda_ic=flops, lambda_uniq=flops)
    enso_command("report", "sweep").succeeded()
    best, other = csv.DictReader(Path("sweep/report_table.csv").read_text().splitlines())
    assert (list(best)[:3], other["model"], best["seeds"]) == (["model", "parameters", "seeds"], "'=re_c|%", "2")
    assert [float(other[name]) for name in ("paired_difference", "paired_low", "paired_high")] == pytest.approx(
        [-0.35, -0.439, -0.261], abs=1e-3
    )
    assert [row["val/puzzle_acc_at_equal_flops_mean"][:4] for row in (best, other)] == ["0.85", "0.25"]
    assert "85.0 ± 7.1" in (markdown := Path("sweep/report_table.md").read_text())
    assert ("| =re_c\\|% |" in markdown, r"=re\_c\textbar{}\% &" in Path("sweep/report_table.tex").read_text()) == (
        True,
        True,
    )
    assert "lambda_ic" not in Path("sweep/report.html").read_text()

    (plot,) = (one for one in make_plots(find_histories([Path("sweep")]), []) if one.name == "compute")
    plot.figure.draw_without_rendering()
    labels = [label.get_text() for label in plot.figure.axes[0].get_xticklabels(which="both")]
    assert ("10G" in labels, any("$" in label for label in labels)) == (True, False)


def test_one_seed_has_an_interval_and_the_caption_says_why_there_is_no_control(finished_run):
    job(finished_run, 0, [], 80)
    enso_command("report", "sweep").succeeded()
    (row,) = csv.DictReader(Path("sweep/report_table.csv").read_text().splitlines())
    assert [float(row[f"test/puzzle_acc_{end}"]) for end in ("low", "high")] == pytest.approx([0.376, 0.964], abs=1e-3)
    for name in ("report_table.md", "report_table.tex", "report.html"):
        table = Path("sweep", name).read_text()
        assert "80.0 (37.6 to 96.4)" in table and "no controls: the search uses no written-in energy" in table


def test_a_tie_has_one_winner_in_the_table_and_the_heat_map(finished_run):
    for number in range(4):
        job(finished_run, number, [], 70, lambda_ic=1 - number // 2, lambda_uniq=number % 2)
    histories = find_histories([Path("sweep")])
    (plot,) = (one for one in make_plots(histories, ["loss.lambda_ic", "loss.lambda_uniq"]) if one.name == "sweep")
    (frame,) = plot.figure.axes[0].patches
    assert (
        [round(place) for place in frame.get_center()[::-1]] == list(best_of(histories).differences.values()) == [1, 0]
    )


def test_a_run_marks_each_tested_puzzle(finished_run):
    (history,) = find_histories([finished_run])
    assert (len(history.marks), sum(history.marks.values())) == (5, figures(finished_run)["test/puzzles_right"])
