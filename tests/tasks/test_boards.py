"""Sudoku of other sizes than 9 x 9."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

import enso
from enso.data.sources import FileSource
from enso.errors import ConfigError
from enso.losses.objective import find_term
from enso.models.base import Outputs
from enso.tasks.grid import Sudoku, format_board
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.generator import DIFFICULTIES, generate_one
from enso.tasks.sudoku.reader import read_text
from enso.tasks.sudoku.rules import to_text
from tests.commands import TINY, TINY_JEPA, enso_command, evaluate, figures, train

SHAPES = [(2, 2), (2, 3), (3, 2), (2, 4), (3, 4), (4, 4), (5, 5)]


def easy(task):
    return generate_one(DIFFICULTIES["easy"].scaled_to(task.rules), 1, rules=task.rules, index=0)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_generator_exact_solver_symmetries_reader_and_store(shape):
    task = Sudoku(*shape)
    rules, (puzzle, solution, _) = task.rules, easy(task)
    assert rules.is_solution(solution, puzzle)
    assert 0.3 < (puzzle > 0).mean() < 0.6
    puzzles, solutions = task.augment(np.tile(puzzle, (6, 1)), np.tile(solution, (6, 1)), np.random.default_rng(0))
    assert len(np.unique(puzzles, axis=0)) == 6
    for one, solved in zip(puzzles, solutions, strict=True):
        result = solve_exactly(one, rules)
        assert (result.solutions, result.grid.tolist()) == (1, solved.tolist())

    text, rows = to_text(puzzle), puzzle.reshape(rules.digits, -1).tolist()
    forms = [text, text.replace("0", ".").lower(), format_board(text, rules), " ".join(map(str, puzzle)), str(rows)]
    forms += [
        "\n".join(mark.join(str(digit or blank) for digit in row) for row in rows)
        for mark, blank in (",0", " .", (";", ""))
    ]
    for form in forms:
        assert [entry.puzzle for entry in read_text(f"Title\n{form}\n", rules.digits)] == [text], form

    Path("p.txt").write_text("\n".join(map(to_text, puzzles)))
    store = FileSource(path=Path("p.txt"), task=task).open(Path("cache"))
    np.testing.assert_array_equal(store.gather(np.arange(6)), (puzzles, solutions))
    assert store.header["task"] == task.spec


@pytest.mark.parametrize("term", ["tp", "group_sum"])
def test_constraint_terms_use_the_boards_own_groups(term):
    task = Sudoku(4, 4)
    grids = torch.tensor(easy(task).solution[None]).long()
    outputs = Outputs(100.0 * F.one_hot(grids - 1), grids, grids, rules=task.rules)
    assert find_term(term)(outputs, "sum") == pytest.approx(0, abs=1e-5)
    with pytest.raises(ConfigError, match="256 cells"):
        find_term(term)(Outputs(outputs.logits, grids, grids), "sum")


@pytest.mark.parametrize(("recipe", "side"), [(TINY, 6), (TINY, 16), (TINY_JEPA, 6), (TINY_JEPA, 25)], ids=range(4))
@pytest.mark.slow
def test_models_train_evaluate_solve_and_draw(recipe, side):
    small = [f"task=sudoku{side}", "data.limit=9", "trainer.max_steps=2"]
    train(*recipe, *small, "hydra.run.dir=run").succeeded()
    evaluate("checkpoint=run", "hydra.run.dir=again").succeeded()
    assert figures("again").items() <= figures("run").items()
    puzzle, solution, _ = easy(Sudoku.of_side(side))
    blanks = np.flatnonzero(puzzle == 0)[:2]
    Path("p.txt").write_text(to_text(solution * ~np.isin(np.arange(side**2), blanks)))
    (result,) = enso.load("run").solve(Path("p.txt"), steps=2)
    assert (result.puzzle.count("0"), np.delete(result.answer, blanks).tolist()) == (
        2,
        np.delete(solution, blanks).tolist(),
    )
    assert result.solved == (result.answer == solution.tolist())
    assert result.solved or recipe is TINY_JEPA  # two updates teach a JEPA nothing, and the factor model prunes
    shown = enso_command("solve", "p.txt", "--checkpoint", "run", "--format", "line", "--steps", "2").out
    assert shown == f"{to_text(solution) if result.solved else 'unsolved'}\n"
    assert Image.open("run/trajectory.png").height > 20 * side


@pytest.mark.parametrize("model", ["visual_factor", "as2"])
def test_visual_models_and_the_selector_take_a_smaller_board(model, mnist_dir):
    small = [*TINY, "task=sudoku4", "data=visual", f"data.mnist_dir={mnist_dir}", "trainer.max_steps=2"]
    train(*small, f"model={model}", "model.channels=4", "hydra.run.dir=run").succeeded()
    assert figures("run")["test/puzzles"] == 5
    if model == "visual_factor":
        train(*small, "model=selector", "loss.lambda_ic=0", "checkpoint=run", "hydra.run.dir=chooser").succeeded()
        assert "test/by_phases/puzzle_acc" in figures("chooser")


def test_hexadecimal_digits_are_not_misread():
    hexadecimal = "".join("." if at % 2 else f"{digit - 1:X}" for at, digit in enumerate(easy(Sudoku(4, 4)).solution))
    clues = easy(Sudoku(4, 4)).solution * (np.arange(256) % 2 == 0)
    assert read_text(hexadecimal, 16)[0].puzzle == to_text(clues)


def test_a_task_that_does_not_fit_is_refused():
    train(*TINY, "task=sat").failed_with("model=general")
    train(*TINY, "task.box_width=9").failed_with("at most 25")
