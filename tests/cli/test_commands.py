import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import enso
from enso.errors import ConfigError
from enso.methods.factor.engine import FactorEngine
from enso.report.trajectory import Trajectory
from enso.runs.comparison import wilson_interval
from enso.runs.folder import SHIPPED_WEIGHTS
from enso.samplers.race import Attempt
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.reader import read_text
from enso.tasks.sudoku.rules import CLASSIC, from_text
from tests.commands import enso_command
from tests.samples import AMBIGUOUS, CLASHING, IMPOSSIBLE, made, texts

EASY, EASY_SOLVED = texts()[0]
HARD, HARD_SOLVED = texts(1, "extreme")[0]


def solve(text, *flags):
    return enso_command("solve", "-", *flags, stdin=text.encode())


def test_a_puzzle_a_file_and_standard_input_give_the_same_line():
    Path("p.txt").write_text(HARD, "utf-16")
    for source in ([HARD], ["p.txt"], ["-"], []):
        assert (
            enso_command("solve", *source, "--format", "line", stdin=HARD.encode()).succeeded().out
            == f"{HARD_SOLVED}\n"
        )


def test_each_puzzle_gets_one_line_in_order():
    outcome = solve("\n".join([EASY, CLASHING, IMPOSSIBLE, AMBIGUOUS, EASY[1:], HARD]), "--format", "line")
    assert outcome.status == 1
    assert outcome.out.splitlines() == [
        EASY_SOLVED,
        "invalid line 2: clues clash: 5 at row 1 column 1 and at row 1 column 2",
        "invalid line 3: no solution",
        "invalid line 4: more than one solution",
        "invalid line 5: 80 cells, not 81",
        HARD_SOLVED,
    ]


def test_the_exact_fallback_is_opt_in_and_marked():
    short = ["--steps", "1", "--format", "line"]
    assert (solve(HARD, *short).status, solve(HARD, *short).out) == (1, "unsolved\n")
    assert solve(HARD, *short, "--fallback", "exact").succeeded().out == f"{HARD_SOLVED} exact\n"
    assert solve(EASY, "--format", "line", "--fallback", "exact").out == f"{EASY_SOLVED}\n"


def test_a_wrong_grid_is_never_called_solved(monkeypatch):
    monkeypatch.setattr(FactorEngine, "attempts", lambda *_: iter([Attempt(from_text(HARD_SOLVED), 1)]))
    assert enso.load().solve(EASY)[0].status == "unsolved"


def test_the_other_formats():
    both = f"{EASY}\n{CLASHING}"
    as_json = json.loads(solve(both, "--format", "json").out)
    as_csv = list(csv.DictReader(io.StringIO(solve(both, "--format", "csv").out)))
    for records in (as_json, as_csv):
        assert [record["status"] for record in records] == ["solved", "invalid"]
        assert (records[0]["solution"], records[0]["solved_by"]) == (EASY_SOLVED, "langevin")
    assert [entry.puzzle for entry in read_text(solve(both).out)] == [EASY_SOLVED]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.txt"], "absent.txt"),
        (["-"], "no puzzle"),
        ([EASY[2:]], "79 cells"),
        (["."], "directory"),
        ([EASY, "--steps", "0"], "--steps"),
    ],
    ids=range(5),
)
def test_wrong_usage_exits_with_two(arguments, words):
    outcome = enso_command("solve", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


def test_solving_loads_neither_torch_nor_hydra_and_leaves_no_folder():
    code = f"import sys; from enso.cli.main import main; main(['solve', '{EASY}'])"
    code += "; print({'torch', 'hydra'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.endswith(
        "set()\n"
    )
    assert not list(Path().iterdir())
    assert SHIPPED_WEIGHTS.stat().st_size < 10**6


def test_the_python_interface_takes_text_lists_arrays_and_paths():
    solver, cells = enso.load(), from_text(EASY)
    Path("p.txt").write_text(EASY)
    grid = cells.reshape(9, 9)
    for given in (EASY, [EASY], cells, cells[None], grid, grid.tolist(), [grid], cells.tolist(), Path("p.txt")):
        assert [result.solution for result in solver.solve(given)] == [EASY_SOLVED]
    assert [result.status for result in solver.solve(["nonsense", EASY, None])] == ["invalid", "solved", "invalid"]
    assert solver.solve([]) == []
    assert solver.solve(EASY_SOLVED)[0].solution == EASY_SOLVED
    assert solver.solve(HARD, seed=3) == solver.solve(HARD, seed=3)
    with pytest.raises(ConfigError, match="steps"):
        solver.solve(EASY, steps=0)


def test_the_shipped_model_solves_hard_puzzles():
    puzzles, solutions = zip(*texts(30, "hard"), strict=True)
    assert tuple(result.solution for result in enso.load().solve(puzzles)) == solutions


def test_a_checkpoint_and_its_weights_file_answer_alike(finished_run):
    sources = (finished_run / "checkpoints/best.ckpt", finished_run / "weights.safetensors")
    first, second = (
        [moment.energy for moment in enso.load(source).trace(from_text(EASY), steps=5)] for source in sources
    )
    assert first == second
    Path("cut.safetensors").write_bytes(sources[1].read_bytes()[:-9])
    enso_command("solve", EASY, "--checkpoint", "cut.safetensors").failed_with("cut.safetensors")


@pytest.mark.parametrize("form", ["line", "grid", "csv", "json"])
def test_generate_is_seeded_unique_and_readable(form):
    command = ["generate", "--count", "3", "--difficulty", "hard", "--format", form, "--seed"]
    text = enso_command(*command, "4").succeeded().out
    results = [solve_exactly(from_text(entry.puzzle), CLASSIC) for entry in read_text(text)]
    assert [(result.solutions, result.nodes >= 10) for result in results] == [(1, True)] * 3
    assert text == enso_command(*command, "4").out != enso_command(*command, "5").out


def test_explain_draws_an_animation_and_a_strip():
    for name in ("a.gif", "a.png"):
        assert "Solved in" in enso_command("explain", EASY, "--out", name).succeeded().err
    assert Image.open("a.gif").n_frames > 3
    assert Image.open("a.png").width > 3 * Image.open("a.png").height
    enso_command("explain", CLASHING, "--out", "b.gif").failed_with("row 1 column 2")
    enso_command("explain", EASY, "--out", "b.jpg").failed_with(".gif")


def test_a_cell_settles_when_it_changes_for_the_last_time():
    puzzle = made(1, "hard")[0].puzzle
    moments = list(enso.load().trace(puzzle))
    grids, settled = np.stack([moment.grid for moment in moments]), Trajectory(puzzle, moments).settled_at
    assert settled.max() == moments[-1].step
    for cell, step in enumerate(settled):
        assert (grids[step:, cell] == grids[-1, cell]).all()
        assert step == 0 or grids[step - 1, cell] != grids[-1, cell]


def test_the_benchmark_sets_the_model_beside_its_controls():
    Path("p.txt").write_text("\n".join(puzzle for puzzle, _ in texts(30, "hard")))
    shown = enso_command("benchmark", "p.txt:rows=3-8", "--control-steps", "64", "--out", "b.json").succeeded().out
    results = json.loads(Path("b.json").read_text())["sets"]["p.txt:rows=3-8"]
    assert all(name in shown for name in ("no-noise", "gibbs", "95% interval"))
    assert [results[name]["right"] for name in ("enso", "exact", "untrained", "singles")] == [6, 6, 0, 0]
    assert wilson_interval(81, 100) == pytest.approx((0.7222, 0.8749), abs=1e-4)
