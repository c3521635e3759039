"""Former names of `enso.training.metrics`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import MeanMetric, SumMetric

from enso.problems.problem import Flags
from enso.solvers.settings import Answers
from enso.tasks._mixed import Mixed
from enso.tasks.grid import _OfRules
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules


class Ratio(MeanMetric):
    """In float64, so that counts are exact whatever the batching."""

    def __init__(self) -> None:
        super().__init__(nan_strategy=math.nan)  # a NaN shows, where the default would drop it
        self.set_dtype(torch.float64)

    def update(self, total: float, count: float) -> None:  # type: ignore[override]
        super().update(total / (count or 1), count)

    def compute(self) -> Tensor:
        return self.mean_value / self.weight.clamp(min=1)


class Count(SumMetric):
    def __init__(self) -> None:
        super().__init__(nan_strategy=math.nan)  # a NaN shows, where the default would drop it
        self.set_dtype(torch.float64)

    def update(self, total: float, count: float = 0) -> None:  # type: ignore[override]
        super().update(total)

    def compute(self) -> Tensor:
        return self.sum_value.clone()


def is_right(grids: Grids, puzzles: Grids, solutions: Grids, rules: Rules = CLASSIC) -> Flags:
    return _OfRules(rules).is_right(grids, puzzles, solutions)


def add_problem(self: Any, family: str, reduced: Any, found: Any, solution: Flags, budget: int) -> None:
    answers = Answers(found.is_chosen[None], np.zeros((1, 0), np.float32), {"steps": np.array([found.steps])})
    own, self.task = self.task, Mixed()
    self.add_answers(answers, reduced.to_row()[None], solution[None], budget, [family])
    self.task = own
