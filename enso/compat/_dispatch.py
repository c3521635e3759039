"""`enso.solvers.dispatch` and `model_trace`, on top of the registry of samplers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from torch import Tensor

from enso.compat._settings import SolverSettings
from enso.solvers.sampler import SAMPLERS, Sampler, as_sampler
from enso.solvers.sampler import build_sampler as build_sampler
from enso.solvers.sampler import sampler_keys as sampler_keys
from enso.solvers.settings import FactorSettings
from enso.solvers.trace import Moment

Settings = Sampler | FactorSettings


@singledispatch
def solve(model: Any, puzzles: Tensor, settings: Settings, seed: int) -> Any:
    """By the model's sampler, unless a function is registered here for its class."""
    return as_sampler(model, settings).solve(model, puzzles, seed)


@dataclass(frozen=True)
class _Registered(SolverSettings, Sampler):
    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Any:
        return solve(model, puzzles, self, seed)


def _register(kind: Any, function: Any = None, register: Any = solve.register) -> Any:
    """A class that gets a function also gets the sampler that calls it."""
    if function is None and not isinstance(kind, type(_register)):
        return lambda given: _register(kind, given)
    registered, SAMPLERS["registered"] = register(kind, function), _Registered
    for model in set(solve.registry) - {object}:
        model.sampler = "registered"
    return registered


solve.register = _register  # type: ignore[method-assign,assignment]


def check_settings(model: Any, settings: Settings) -> None:
    as_sampler(model, settings).check(model)


def can_trace(model: Any, settings: Settings) -> bool:
    return as_sampler(model, settings).can_trace


def trace_model(
    model: Any, puzzle: Tensor, settings: Settings, seed: int, detail: int, internals: bool = False
) -> Iterator[Moment]:
    return as_sampler(model, settings).trace(model, puzzle, seed, detail, internals)
