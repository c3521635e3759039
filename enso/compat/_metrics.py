"""Former names of `enso.training.metrics`."""

import math

import torch
from torch import Tensor
from torchmetrics import MeanMetric, SumMetric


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
