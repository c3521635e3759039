"""From a resolved config to the typed parts of a run."""

from dataclasses import dataclass, fields
from typing import Any

import torch

from enso.data.module import DataSettings, EvaluationSettings
from enso.data.sources import SOURCES, Source
from enso.errors import ConfigError, require
from enso.inference.trained import load_trained
from enso.models.base import ReasoningModel
from enso.models.chain_selector import ChainSelector
from enso.models.registry import build_model
from enso.parts.bounds import Seed
from enso.parts.validation import build
from enso.solvers.settings import SolverSettings
from enso.training.run import Recipe
from enso.training.settings import EpisodeSettings, LoggerSettings, LossSettings, OptimSettings, TrainerSettings

Section = dict[str, Any]


@dataclass(frozen=True)
class _Sections:
    seed: Seed
    checkpoint: str | None
    model: Section
    loss: Section
    solver: Section
    episode: Section
    data: Section
    eval: Section
    optim: Section
    trainer: Section
    logger: Section


def build_data(section: Section) -> tuple[Source, DataSettings]:
    values = dict(section)
    name = values.pop("name", None)
    require(name in SOURCES, f"data.name={name!r} is not a source. Choose from: {', '.join(SOURCES)}.")
    shared = {field.name: values.pop(field.name) for field in fields(DataSettings) if field.name in values}
    return build(SOURCES[name], values, "data"), build(DataSettings, shared, "data")


def _start_from(checkpoint: str | None, spec: Section) -> tuple[ReasoningModel, Section]:
    """The model, and its spec as checkpoints record it."""
    if checkpoint is None:
        require(
            spec.get("name") != "selector" or "base" in spec,
            "The selector trains on a frozen model. Pass checkpoint=PATH.",
        )
        return build_model(spec), spec
    trained = load_trained(checkpoint)
    if spec.get("name") == "selector":
        spec = spec | {"base": trained.config["model"].get("base", trained.config["model"])}
    model = build_model(spec)
    receiver = (
        model.base if isinstance(model, ChainSelector) and not isinstance(trained.model, ChainSelector) else model
    )
    try:
        receiver.load_state_dict(trained.model.state_dict())
    except RuntimeError:
        raise ConfigError(
            f"The weights of {checkpoint} do not fit this model. Its model is {trained.config['model']}."
        ) from None
    return model, spec


def build_recipe(config: Section, has_own_weights: bool = False) -> Recipe:
    """With `has_own_weights` the run is being continued, so `checkpoint` is not needed again."""
    sections = build(_Sections, config, "")
    source, data = build_data(sections.data)
    torch.manual_seed(sections.seed)
    model, spec = _start_from(None if has_own_weights else sections.checkpoint, sections.model)
    return Recipe(
        seed=sections.seed,
        model=model,
        objective=build(LossSettings, sections.loss, "loss").objective(),
        solver=build(SolverSettings, sections.solver, "solver"),
        episode=build(EpisodeSettings, sections.episode, "episode"),
        source=source,
        data=data,
        evaluation=build(EvaluationSettings, sections.eval, "eval"),
        optim=build(OptimSettings, sections.optim, "optim"),
        trainer=build(TrainerSettings, sections.trainer, "trainer"),
        logger=build(LoggerSettings, sections.logger, "logger"),
        config=config | {"model": spec},
    )
