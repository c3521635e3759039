"""From a resolved config to the typed parts of a run, and from those to its LightningModule and DataModule."""

import copy
from dataclasses import dataclass, field, fields, replace
from typing import Any, cast

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from enso.data.module import DataSettings, EnsoData, EvaluationSettings, RecordData, RowData, check_batch_size
from enso.data.sources import SOURCES, Source
from enso.errors import ConfigError, optional, require
from enso.losses.objective import Objective
from enso.models.base import MODELS, RULED_OUT, Batch, ReasoningModel, build_model
from enso.runs.trained import load_trained
from enso.samplers.base import Sampler, build_sampler
from enso.system.machine import default_cache_folder
from enso.system.settings import Seed, build
from enso.tasks.base import Task, build_task
from enso.tasks.grid import SUDOKU
from enso.tasks.records import Records
from enso.tasks.table import Table
from enso.training.hardware import Hardware, automatic_batch_size
from enso.training.module import EnsoModule
from enso.training.optimisers import Schedule
from enso.training.rollout import make_rollout
from enso.training.settings import (
    EpisodeSettings,
    LoggerSettings,
    LossSettings,
    OptimSettings,
    TrainerSettings,
    limited,
    split_flags,
)

Section = dict[str, Any]
SAMPLE_BOARDS = 4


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
    is_unfitted = isinstance(source.task, Records) and not source.task.answer_keys + source.task.fields
    if is_unfitted or (isinstance(source.task, Table) and not (source.task.symbols and source.task.question_cells)):
        source = replace(
            source, task=source.fitted((settings.cache_dir or default_cache_folder()).expanduser(), source.task)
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
    spec, kind = sections.model, MODELS.find(sections.model.get("name"), "model.name")
    kind.check_task(task)
    spec = kind.settings_for(spec, task, lambda: source.open((data.cache_dir or default_cache_folder()).expanduser()))
    torch.manual_seed(sections.seed)
    model, spec = _start_from(None if has_own_weights else sections.checkpoint, spec, task)
    if isinstance(task, Table):
        objective.check_without_rules(task.rules)
    trainer, flags = split_flags(sections.trainer, TrainerSettings)
    # An entry with a `_target_` is a logger of Lightning's, which the entry point builds.
    logger = {key: value for key, value in sections.logger.items() if value is not None and not isinstance(value, dict)}
    return Recipe(
        seed=sections.seed,
        model=model,
        objective=objective,
        solver=build_sampler(sections.solver, model, is_stored=has_own_weights),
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


def make_data(
    source: Source, settings: DataSettings, evaluation: EvaluationSettings, batch_size: int = 1, seed: int = 0
) -> EnsoData:
    kind = source.data_module or (RecordData if isinstance(source.task, Records) else RowData)
    return kind(source, settings, evaluation, batch_size, seed)


def check_fit(model: ReasoningModel, data: EnsoData, solver: Sampler, is_training: bool = True) -> None:
    solver.check(model)
    require(data.has_images or not model.reads_images, "This model reads images. Pass data=visual.")
    require(
        model.reads_images or not data.has_images, "data=visual needs a model that reads images: visual_factor or as2."
    )
    if model.takes_problems != data.source.holds_problems and (is_training or not model.takes_problems):
        raise ConfigError("model=general goes with data=general or data=problems, and other models go with boards.")


def count_flops(recipe: Recipe, sample: Batch) -> float:
    """The matrix products of one board's forward and backward pass, counted on a copy of the model."""
    model, counter = copy.deepcopy(recipe.model), FlopCounterMode(display=False)
    with torch.random.fork_rng([]), sdpa_kernel(SDPBackend.MATH), counter:
        outputs = make_rollout(model, recipe.episode, recipe.solver)(sample, slice(None))
        tensors = [*vars(outputs).values(), *outputs.extras.values(), outputs.perception and outputs.perception.logits]
        if trained := [part.sum() for part in tensors if isinstance(part, torch.Tensor) and part.requires_grad]:
            torch.stack(trained).sum().backward()
    return counter.get_total_flops() / len(sample["puzzles"])


def _check_copying(recipe: Recipe, sample: Batch) -> None:
    with torch.random.fork_rng([]):
        outputs = make_rollout(copy.deepcopy(recipe.model), recipe.episode, recipe.solver)(sample, slice(None))
    if (outputs.logits.gather(-1, outputs.solutions[..., None].clamp(min=1) - 1) <= RULED_OUT).any():
        raise ConfigError("The model copies a table's question into its answer. Give `force_clues` the rules.")


def assemble(recipe: Recipe, hardware: Hardware, recorded_batch_size: int | None = None) -> tuple[EnsoModule, EnsoData]:
    batch_size, model, flags = recipe.data.batch_size, recipe.model, recipe.trainer_flags
    if batch_size == "auto":  # a run that continues on another GPU keeps its size
        batch_size = recorded_batch_size or automatic_batch_size(hardware.gpu_bytes)
    check_batch_size(batch_size, hardware.ranks)
    data = make_data(recipe.source, recipe.data, recipe.evaluation, batch_size, recipe.seed)
    data.steps_per_epoch = recipe.trainer.steps_per_epoch
    check_fit(model, data, recipe.solver)
    hardware.precision(model)
    rollout, sample = make_rollout(model, recipe.episode, recipe.solver), data.training_batches(SAMPLE_BOARDS)[0]
    if not model.rules and model.rules.digits:
        _check_copying(recipe, sample)
    micro = recipe.data.micro_batch_size
    if micro == "auto":
        micro = hardware.micro_batch_size(model, batch_size // hardware.ranks, sample)
    per_epoch = limited(data.epoch_length, flags.get("overfit_batches") or flags.get("limit_train_batches"))
    schedule = Schedule.plan(
        recipe.optim, replace(recipe.trainer, steps_per_epoch=per_epoch), batch_size, data.size("train")
    )
    about = {"config": recipe.config, "data_fingerprint": data.fingerprint}
    module = EnsoModule(rollout, recipe.objective, schedule, recipe.solver, micro, recipe.seed, about)
    with optional("count the operations of an update"):
        module.flops_per_board = count_flops(recipe, sample)
    return module, data
