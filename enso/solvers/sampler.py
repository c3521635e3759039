"""A sampler turns a model's puzzles into answers. Its fields are its settings, and it never sees a solution."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from enso.errors import ConfigError
from enso.models.message_weights import MessageWeights
from enso.parts.registry import Registry
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.trace import Moment


@dataclass(frozen=True)
class Sampler:
    # Reported as the budget. A sampler that has a budget makes them fields.
    steps = 1
    chains = 1

    def check(self, model: Any) -> None:
        """Raise `ConfigError` if these settings cannot run this model."""

    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Any:
        """`Answers` to `puzzles`: [B, C], or [B, C, 28, 28] for a model that reads images."""
        raise NotImplementedError

    def trace(self, model: Any, puzzle: Tensor, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
        """One chain. Moments may thin out after `2 * detail` steps. `internals` adds latents and gradients."""
        raise ConfigError("This model's sampler has no chain to watch.")

    @property
    def can_trace(self) -> bool:
        return type(self).trace is not Sampler.trace

    def fused(self, model: Any) -> FusedWeights | MessageWeights | None:
        """The model as plain arrays, if the fused kernel can do all that this sampler does."""
        return None


SAMPLERS: Registry[type[Sampler]] = Registry("sampler", "enso.solvers.samplers")
