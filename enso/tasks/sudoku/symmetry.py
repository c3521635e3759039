"""Sudoku's symmetries: relabel digits, reorder bands, stacks and the lines in them, and transpose."""

import numpy as np
from numpy.typing import NDArray

from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules


def _line_orders(count: int, bands: int, lines: int, random: np.random.Generator) -> NDArray[np.int64]:  # [B, V]
    band_orders = random.random((count, bands, 1)).argsort(1)
    return (lines * band_orders + random.random((count, bands, lines)).argsort(2)).reshape(count, bands * lines)


def transform(
    puzzles: Grids, solutions: Grids, random: np.random.Generator, rules: Rules = CLASSIC
) -> tuple[Grids, Grids]:  # [B, C]
    """A random symmetry for each board. Other rules than Sudoku's are only relabelled."""
    rules.check_cells(puzzles.shape[1])
    count, side = len(puzzles), rules.digits
    cells = (
        np.arange(puzzles.size).reshape(puzzles.shape) if rules.box is None else moved_cells(count, *rules.box, random)
    )
    labels = (random.random((count, side)).argsort(1) + 1).astype(np.uint8)
    new_solutions = labels.take(solutions.take(cells) + (side * np.arange(count)[:, None] - 1))
    return new_solutions * (puzzles.take(cells) > 0), new_solutions


def moved_cells(count: int, height: int, width: int, random: np.random.Generator) -> NDArray[np.int64]:  # [B, C]
    side = height * width
    transposed = (random.random((count, 1)) < 0.5) & (height == width)
    rows = (
        _line_orders(count, width, height, random) * np.where(transposed, 1, side) + side**2 * np.arange(count)[:, None]
    )
    columns = _line_orders(count, height, width, random) * np.where(transposed, side, 1)
    return (rows[:, :, None] + columns[:, None]).reshape(count, -1)
