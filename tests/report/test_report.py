import json
import shutil
from pathlib import Path

import numpy as np
import yaml
from matplotlib.backends.backend_agg import FigureCanvasAgg

from enso.report.history import History, _as_text, find_histories
from enso.report.plots import make_plots
from enso.report.trajectory import draw_sketch, font
from enso.runs.comparison import MEASURES, at_equal_compute
from enso.tasks.table import Field, Question, Table
from tests.commands import enso_command, figures
from tests.records import COLOURS, graphs, written


def copy_with(run, folder, **loss):
    shutil.copytree(run, folder)
    config = yaml.safe_load(Path(folder, "config.yaml").read_text())
    Path(folder, "config.yaml").write_text(yaml.safe_dump(config | {"loss": config["loss"] | loss}))


def test_a_sweep_gets_one_page_with_every_plot_and_a_heat_map(finished_run):
    for job in range(4):
        copy_with(finished_run, f"sweep/{job}", lambda_ic=job // 2, lambda_uniq=job % 2)
    enso_command("report", "sweep").succeeded()
    page, plots = Path("sweep/report.html").read_text(), {path.stem for path in Path("sweep/report_plots").iterdir()}
    assert plots == {"sweep", "accuracy", "steps", "difficulty", "loss_raw", "loss_weighted", "schedules", "variance"}
    assert page.count("src=") == page.count('src="data:image/png') == 8
    assert "loss.<wbr>lambda_<wbr>ic" in page  # a heading breaks only between its words
    assert "optim.lr" not in page
    assert "may have collapsed" not in page
    enso_command("report", "sweep", "--axes", "optim.lr", "seed").failed_with("do not differ in optim.lr")


def test_crashed_and_collapsed_runs_are_shown_and_text_stays_text(finished_run):
    copy_with(finished_run, "<i>crashed", constraint=r"<script>$\broken{$")
    Path("<i>crashed/metrics.json").unlink()
    Path("<i>crashed/metrics.csv").write_text(
        "step,train/loss,val/puzzle_acc,val/z_context_variance\n2,1.5,0,1e-9\n4,nan\n6"
    )
    enso_command("report", "<i>crashed", finished_run, "--out", "r.html").succeeded()
    page = Path("r.html").read_text()
    for words in (
        "unfinished at update 6",
        "may have collapsed",
        "stopped being finite",
        "&lt;script&gt;",
        "&lt;i&gt;crashed",
    ):
        assert words in page
    assert "<script>" not in page


def test_a_folder_with_no_run_is_a_clear_error():
    enso_command("report", ".").failed_with("holds no run")
    enso_command("report", "absent").failed_with("absent")


def test_intervals_the_best_run_and_an_honest_caption(finished_run):
    for job in range(4):
        copy_with(finished_run, f"sweep/{job}", lambda_ic=job // 2, lambda_uniq=job % 2)
    Path("sweep/2/metrics.json").write_text(
        json.dumps(figures(finished_run) | {"val/puzzle_acc": 0.81, "val/puzzles": 100})
    )
    enso_command("report", "sweep").succeeded()
    page = Path("sweep/report.html").read_text()
    assert "81.0% (72.2 to 87.5)" in page
    assert (page.count("★"), "2 ★ best" in page) == (1, True)
    assert ("One run in each cell" in page, "deviation" in page) == (True, False)


def test_identical_curves_take_turns_in_one_line(finished_run):
    for job in range(2):
        copy_with(finished_run, f"sweep/{job}", lambda_ic=job)
    plot = next(plot for plot in make_plots(find_histories([Path("sweep")]), []) if plot.name == "loss_raw")
    (canvas := FigureCanvasAgg(plot.figure)).draw()
    left, bottom, right, top = plot.figure.axes[0].bbox.extents.astype(int)
    pixels = np.asarray(canvas.buffer_rgba())[::-1][bottom:top, left:right, :3]
    blue, orange = ((abs(pixels - np.array(colour)).sum(-1) < 40).sum() for colour in ((31, 119, 180), (255, 127, 14)))
    assert min(blue, orange) > 0.25 * max(blue, orange) > 0


def test_runs_are_compared_within_what_all_have_spent():
    def run(*points):
        return [{"compute/flops": flops, "val/puzzle_acc": score} for flops, score in points]

    runs = [run((1, 0.2), (2, 0.5)), run((2, 0.4), (9, 0.9)), run((5, 1.0))]
    assert at_equal_compute(runs[:2], "flops") == (2, [0.5, 0.4])
    assert at_equal_compute(runs, "flops") == (5, [0.5, 0.4, 1.0])  # until each has validated once


def test_a_flat_curve_has_a_readable_axis_and_no_share_goes_below_zero():
    for share in (0.0, 0.5, 1.0):
        curves = [{"step": step, "val/puzzle_acc": share} for step in (1, 2)]
        (plot,) = make_plots([History("flat", {}, curves, {}, "finished", [])], [])
        plot.figure.draw_without_rendering()
        low, high = (axes := plot.figure.axes[0]).get_ylim()
        ticks = [tick.get_text() for tick in axes.get_yticklabels()]
        assert (low >= 0, high - low > 0.04, len(set(ticks))) == (True, True, len(ticks))


def test_runs_are_named_in_the_plot_against_compute():
    def history(name, cost):
        curves = [{"step": 1, "val/puzzle_acc": 0.5, **dict.fromkeys((f"compute/{one}" for one in MEASURES), cost)}]
        return History(name, {}, curves, {}, "finished", [])

    (plot,) = [one for one in make_plots([history("cheap", 1), history("dear", 9)], []) if one.name == "compute"]
    assert [text.get_text() for text in plot.figure.axes[0].texts] == ["cheap", "dear"]


def test_axes_hold_just_their_points_and_only_an_oracle_is_explained():
    shares = {
        f"test/{name}": 0.5 for name in ("within_steps/4", "within_steps/1024", "acc_by_nodes/0", "acc_by_nodes/300+")
    }
    history = History("run", {}, [{"step": 1, "val/puzzle_acc": 0.5}], shares, "finished", [])
    plots = {plot.name: plot for plot in make_plots([history], [])}
    assert 2 < plots["steps"].figure.axes[0].get_xlim()[0] < 4
    assert -1 < plots["difficulty"].figure.axes[0].get_xlim()[0] <= 0
    assert plots["accuracy"].note == ""


def test_a_question_begins_with_its_grid():
    example = {"question": list("1..2<>."), "answer": list("1212"), "columns": 2}
    assert _as_text(example, "question") == "1 .\n. 2\n\n< > ."


def test_a_learned_run_leads_with_its_verdict_and_rules_and_names_its_figures(colouring, lamps):
    enso_command("report", colouring, "--out", "pairs.html").succeeded()
    enso_command("report", lamps, "--out", "records.html").succeeded()
    for name, rule in (("pairs", "differ"), ("records", "says how many cells hold")):
        page = Path(f"{name}.html").read_text()
        assert page.index("Trusted.") < page.index(rule) < page.index("Fits the rules") < page.index("<h2>Settings")
        assert "Puzzles solved" not in page + Path(f"{name}_table.md").read_text()
        assert "Answers that match their label" in Path(f"{name}_table.tex").read_text()


def test_distrust_reaches_every_export_and_unlike_runs_go_by_name(colouring, lamps):
    random = np.random.default_rng(0)
    noise = [one | {"answer": random.choice(COLOURS, len(one["answer"])).tolist()} for one in graphs()]
    enso_command("learn", written(noise), "--run", "noise").succeeded()
    enso_command("report", "noise", colouring, lamps, "--out", "all.html").succeeded()
    for suffix in ("md", "tex", "csv"):
        marked = [line for line in Path(f"all_table.{suffix}").read_text().splitlines() if "Not trusted" in line]
        assert len(marked) == 1 and "noise" in marked[0]
    assert Path("all_table.md").read_text().count("|---") < 20
    assert "noise (not trusted)" in Path("all.html").read_text()


def test_sixteen_named_fields_are_drawn_in_lines_and_not_as_a_square():
    names = tuple(f"teacher_of_subject_{at}" for at in range(16))
    task = Table(("Ann", "Bo"), 16, 4, question_fields=tuple(Field(name, 1) for name in names))
    sketch = Question(np.ones(16, np.uint8), task).sketch([1] * 16, True)
    assert (sketch.columns != 4, tuple(sketch.notes.values())) == (True, names)
    assert draw_sketch(sketch).width / sketch.columns > font(11).getlength(names[-1])
