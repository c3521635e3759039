"""From a model and its puzzles to answers. The puzzles are all that a solver is given."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import singledispatch
from typing import Any

from torch import Tensor

from enso.errors import require
from enso.models.base import ReasoningModel
from enso.parts.validation import build
from enso.solvers.sampler import SAMPLERS, Sampler
from enso.solvers.settings import FactorSettings, SolverSettings

Settings = Sampler | FactorSettings
_SHARED_KEYS = {field.name for field in fields(SolverSettings)}


def sampler_keys(section: Mapping[str, Any], model: ReasoningModel) -> set[str]:
    return {field.name for field in fields(SAMPLERS.find(section.get("name") or model.sampler, "solver.name"))}


def build_sampler(section: Mapping[str, Any], model: ReasoningModel) -> Settings:
    """`section` is the `solver` section of a config. A key of `SolverSettings` that a sampler lacks is ignored."""
    if solve.dispatch(type(model)) is not solve.dispatch(object):
        return build(SolverSettings, section, "solver")
    own = sampler_keys(section, model)
    require("stop" in own or "stop" not in section, "Only the general model has solver.stop. Try checkpoint=general.")
    values = {key: value for key, value in section.items() if key in own or key not in {"name", *_SHARED_KEYS}}
    return build(SAMPLERS[section.get("name") or model.sampler], values, "solver")


def as_sampler(model: ReasoningModel, settings: Settings) -> Sampler:
    if isinstance(settings, Sampler):
        return settings
    own = sampler_keys({}, model)
    return SAMPLERS[model.sampler](**{key: value for key, value in asdict(settings).items() if key in own})


def check_settings(model: ReasoningModel, settings: Settings) -> None:
    as_sampler(model, settings).check(model)


@singledispatch
def solve(model: ReasoningModel, puzzles: Tensor, settings: Settings, seed: int) -> Any:
    """By the model's sampler, unless a function is registered here for its class."""
    return as_sampler(model, settings).solve(model, puzzles, seed)
