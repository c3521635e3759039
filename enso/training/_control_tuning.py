"""Choosing the no-model control's rate, on rows that are not the tested ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from enso.data.module import SudokuData
from enso.errors import EnsoError
from enso.solvers.sampler import Sampler
from enso.tasks.sudoku.generator import DIFFICULTIES, generate
from enso.tasks.sudoku.rules import Grids, Rules

_FEWEST_ROWS, _MOST_ROWS, _MOST_STEPS = 32, 256, 2**17  # the steps are those of all chains, for one setting


def _rows(data: Any, rules: Rules, count: int) -> tuple[Grids, Grids]:
    """The validation split. Where there is none, or the test takes in every row, easy puzzles are generated."""
    try:
        if isinstance(data, SudokuData) and (data.tested != "all" or "val" in data._own_stores) and data.size("val"):
            return data.split("val").gather(np.arange(min(count, data.size("val"))))
    except EnsoError:
        pass  # the file is too short to have one
    puzzles, solutions, _ = zip(*generate(count, DIFFICULTIES["easy"].scaled_to(rules), 0, rules), strict=True)
    return np.stack(puzzles), np.stack(solutions)


def tuned_control(settings: Sequence[Sampler], model: Any, data: Any) -> Sampler:
    """Every rank makes the same choice."""
    count = int(np.clip(_MOST_STEPS // (settings[0].steps * settings[0].chains), _FEWEST_ROWS, _MOST_ROWS))
    puzzles, solutions = _rows(data, model.rules, count)
    asked = torch.tensor(puzzles.astype(np.int64), device=model.device)

    def score(control: Sampler) -> tuple[int, int]:
        grids = control.solve(model, asked, 0).grids
        return model.rules.is_solution(grids, puzzles).sum(), (grids == solutions).sum()

    return max(settings, key=score)
