"""Sudoku's symmetries: relabel digits, reorder bands, stacks and the lines in them, and transpose."""

import math

import numpy as np
from numpy.typing import NDArray

from enso.tasks.sudoku.rules import CLASSIC, Grids

_SIDE = CLASSIC.digits
_BOX = math.isqrt(_SIDE)


def _line_orders(count: int, random: np.random.Generator) -> NDArray[np.int64]:  # [B, V]
    bands = random.random((count, _BOX, 1)).argsort(1)
    return (_BOX * bands + random.random((count, _BOX, _BOX)).argsort(2)).reshape(count, _SIDE)


def transform(puzzles: Grids, solutions: Grids, random: np.random.Generator) -> tuple[Grids, Grids]:  # [B, C]
    """A random symmetry for each board."""
    count = len(puzzles)
    transposed = random.random((count, 1)) < 0.5
    rows = _line_orders(count, random) * np.where(transposed, 1, _SIDE) + CLASSIC.cells * np.arange(count)[:, None]
    columns = _line_orders(count, random) * np.where(transposed, _SIDE, 1)
    cells = (rows[:, :, None] + columns[:, None]).reshape(count, -1)
    labels = (random.random((count, _SIDE)).argsort(1) + 1).astype(np.uint8)
    new_solutions = labels.take(solutions.take(cells) + (_SIDE * np.arange(count)[:, None] - 1))
    return new_solutions * (puzzles.take(cells) > 0), new_solutions
