"""Models by name. A checkpoint stores a name and plain values, never code to run."""

from collections.abc import Mapping
from typing import Any

from enso.errors import ConfigError, require
from enso.models.as2 import SoftAnswerSets
from enso.models.base import ReasoningModel
from enso.models.chain_selector import ChainSelector
from enso.models.factor import FactorModel
from enso.models.jepa import ReferenceJepa
from enso.models.visual_factor import VisualFactorModel
from enso.parts.validation import build

MODELS: dict[str, type[ReasoningModel]] = {
    "factor": FactorModel,
    "visual_factor": VisualFactorModel,
    "jepa": ReferenceJepa,
    "as2": SoftAnswerSets,
    "selector": ChainSelector,
}


def build_model(spec: Mapping[str, Any]) -> ReasoningModel:
    """`spec` is the `model` section of a config. A selector's has its frozen model's under `base`."""
    values = dict(spec)
    name = values.pop("name", None)
    require(name in MODELS, f"model.name={name!r} is not a model. Choose from: {', '.join(MODELS)}.")
    if MODELS[name] is not ChainSelector:
        return build(MODELS[name], values, "model")
    base = build_model(values.pop("base"))
    if not isinstance(base, FactorModel):
        raise ConfigError("The selector needs the checkpoint of a factor model, plain or visual.")
    return build(ChainSelector, values, "model", base=base)
