"""One chain of a torch model, watched step by step."""

from collections.abc import Iterator

from torch import Tensor

from enso.models.base import ReasoningModel
from enso.solvers.dispatch import Settings, as_sampler
from enso.solvers.trace import Moment


def can_trace(model: ReasoningModel, settings: Settings) -> bool:
    return as_sampler(model, settings).can_trace


def trace_model(
    model: ReasoningModel, puzzle: Tensor, settings: Settings, seed: int, detail: int, internals: bool = False
) -> Iterator[Moment]:
    return as_sampler(model, settings).trace(model, puzzle, seed, detail, internals)
