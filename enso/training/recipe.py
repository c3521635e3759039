"""From a resolved config to the typed parts of a run."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, cast

import torch

from enso.data.module import DataSettings, EvaluationSettings
from enso.data.sources import SOURCES, Source
from enso.errors import ConfigError, require
from enso.inference.trained import load_trained
from enso.losses.objective import Objective
from enso.models.base import MODELS, ReasoningModel
from enso.models.registry import build_model
from enso.parts.bounds import Seed
from enso.parts.validation import build
from enso.solvers.sampler import Sampler, build_sampler
from enso.system.machine import default_cache_folder
from enso.tasks.base import Task, build_task
from enso.tasks.sudoku_boards import SUDOKU
from enso.tasks.table import Table
from enso.training.settings import EpisodeSettings, LoggerSettings, LossSettings, OptimSettings, TrainerSettings
from enso.training.trainer_flags import split_flags

Section = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """All that a run is made of. `config` is the same in plain values, for the record."""

    seed: int
    model: ReasoningModel
    objective: Objective
    solver: Sampler
    episode: EpisodeSettings
    source: Source
    data: DataSettings
    evaluation: EvaluationSettings
    optim: OptimSettings
    trainer: TrainerSettings
    logger: LoggerSettings
    config: dict[str, Any]
    trainer_flags: dict[str, Any] = field(default_factory=dict)  # for Lightning's Trainer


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
    task: Section | None = None
    callbacks: Section | None = None
    plugins: list[str] | None = None


def build_data(section: Section, task: Task = SUDOKU) -> tuple[Source, DataSettings]:
    values = dict(section)
    kind = SOURCES.find(values.pop("name", None), "data.name")
    shared = {field.name: values.pop(field.name) for field in fields(DataSettings) if field.name in values}
    source, settings = build(kind, values, "data", task=task), build(DataSettings, shared, "data")
    if (blank := getattr(source, "blank", None)) is not None:
        require(isinstance(task, Table), "data.blank is for task=table. A board's reader knows the usual marks.")
        source = replace(source, task=replace(cast(Table, task), blank=str(blank)))
    if isinstance(source.task, Table) and not (source.task.symbols and source.task.question_cells):
        source = replace(
            source, task=source._fitted((settings.cache_dir or default_cache_folder()).expanduser(), source.task)
        )
    return source, settings


def _start_from(checkpoint: str | None, spec: Section, task: Task) -> tuple[ReasoningModel, Section]:
    """The model, and its spec as checkpoints record it."""
    if checkpoint is None:
        return build_model(spec, task), spec
    trained = load_trained(checkpoint)
    spec = MODELS.find(spec.get("name"), "model.name").settings_from(spec, trained.config["model"])
    model = build_model(spec, task)
    try:
        model.start_from(trained.model)
    except RuntimeError:
        raise ConfigError(
            f"The weights of {checkpoint} do not fit this model. Its model is {trained.config['model']}."
        ) from None
    return model, spec


def build_recipe(config: Section, has_own_weights: bool = False) -> Recipe:
    """With `has_own_weights` the run is being continued, so `checkpoint` is not needed again."""
    sections = build(_Sections, config, "")
    source, data = build_data(sections.data, build_task(sections.task))
    task, objective = source.task, build(LossSettings, sections.loss, "loss").objective()
    torch.manual_seed(sections.seed)
    model, spec = _start_from(None if has_own_weights else sections.checkpoint, sections.model, task)
    if isinstance(task, Table):
        objective._check_without_rules(task.rules)
    trainer, flags = split_flags(sections.trainer, TrainerSettings)
    # An entry with a `_target_` is a logger of Lightning's, which the entry point builds.
    logger = {key: value for key, value in sections.logger.items() if value is not None and not isinstance(value, dict)}
    return Recipe(
        seed=sections.seed,
        model=model,
        objective=objective,
        solver=build_sampler(sections.solver, model),
        episode=build(EpisodeSettings, sections.episode, "episode"),
        source=source,
        data=data,
        evaluation=build(EvaluationSettings, sections.eval, "eval"),
        optim=build(OptimSettings, sections.optim, "optim"),
        trainer=build(TrainerSettings, trainer, "trainer"),
        logger=build(LoggerSettings, logger, "logger"),
        config=config | {"model": spec, "task": task.spec},
        trainer_flags=flags,
    )
