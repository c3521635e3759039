"""One run from start to end: train, then test the best checkpoint."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger

from enso.data.batches import TrainingBatches
from enso.data.module import DataSettings, EvaluationSettings, SudokuData
from enso.data.sources import Source
from enso.errors import DataError, require
from enso.inference.trained import Trained, export_weights, load_trained, read_checkpoint
from enso.losses.objective import Objective
from enso.models.base import ReasoningModel
from enso.models.chain_selector import ChainSelector
from enso.models.factor import FactorModel
from enso.results.runs import RunFolder
from enso.solvers.dispatch import check_settings
from enso.solvers.settings import SolverSettings
from enso.system.atomic import write_json
from enso.system.signals import StopRequest
from enso.training.callbacks.checkpointing import Checkpointing
from enso.training.callbacks.curves import Curves
from enso.training.callbacks.ema import TargetEma
from enso.training.callbacks.progress_bar import UpdatesBar
from enso.training.checkpoint_io import AtomicCheckpointIO
from enso.training.cluster.hardware import Hardware, automatic_batch_size, compile_if_possible
from enso.training.cluster.ranks import from_all_ranks, is_first_rank
from enso.training.loggers.csv import CurvesLogger
from enso.training.loggers.wandb import WandbLogger
from enso.training.module import EnsoModule, Evaluator
from enso.training.rollouts.carried_chains import CarriedChains
from enso.training.rollouts.forward import Rollout
from enso.training.rollouts.selector import SelectorRollout
from enso.training.schedules import Schedule
from enso.training.settings import EpisodeSettings, LoggerSettings, OptimSettings, TrainerSettings

log = logging.getLogger(__name__)
_WORTH_COMPILING = 300  # updates


@dataclass(frozen=True)
class Recipe:
    """All that a run is made of. `config` is the same in plain values, for the record."""

    seed: int
    model: ReasoningModel
    objective: Objective
    solver: SolverSettings
    episode: EpisodeSettings
    source: Source
    data: DataSettings
    evaluation: EvaluationSettings
    optim: OptimSettings
    trainer: TrainerSettings
    logger: LoggerSettings
    config: dict[str, Any]


def _check_fit(model: ReasoningModel, data: SudokuData, solver: SolverSettings) -> None:
    require(data.has_images or not model.reads_images, "This model reads images. Pass data=visual.")
    require(
        model.reads_images or not data.has_images, "data=visual needs a model that reads images: visual_factor or as2."
    )
    check_settings(model, solver)


def _rollout_for(recipe: Recipe) -> Rollout:
    if isinstance(recipe.model, FactorModel):
        return CarriedChains(recipe.model, recipe.episode)
    if isinstance(recipe.model, ChainSelector):
        return SelectorRollout(recipe.model, recipe.solver, recipe.episode.misread_rate)
    return Rollout(recipe.model)


def _make_trainer(arguments: dict[str, Any], callbacks: list[Callback], **more: Any) -> Trainer:
    bars = [UpdatesBar()] if sys.stderr.isatty() else []
    return Trainer(callbacks=[*callbacks, *bars], enable_progress_bar=bool(bars), **arguments, **more)


def _prepare(recipe: Recipe, hardware: Hardware, folder: RunFolder) -> tuple[EnsoModule, SudokuData]:
    batch_size = recipe.data.batch_size
    if batch_size == "auto":  # a run that continues on another GPU keeps its size
        batch_size = int(folder.record().get("batch_size") or automatic_batch_size(hardware.gpu_bytes))
    require(
        batch_size % hardware.ranks == 0,
        f"data.batch_size={batch_size} is the total over all ranks, so it must be a multiple of {hardware.ranks}.",
    )
    data = SudokuData(recipe.source, recipe.data, recipe.evaluation, batch_size, recipe.seed)
    _check_fit(recipe.model, data, recipe.solver)
    hardware.precision(recipe.model)
    rollout, split = _rollout_for(recipe), data.split("train")
    sample = TrainingBatches(split, 2, 0, False, data.handwriting.get("train"))[0]
    micro = recipe.data.micro_batch_size
    if micro == "auto":
        micro = hardware.micro_batch_size(recipe.model, batch_size // hardware.ranks, sample)
    schedule = Schedule.plan(recipe.optim, recipe.trainer, batch_size, split.size)
    return EnsoModule(rollout, recipe.objective, schedule, recipe.solver, micro, recipe.seed), data


def _resumed_step(folder: RunFolder, fingerprint: str, total_steps: int) -> int:
    if not folder.last_checkpoint.exists():
        return 0
    checkpoint = read_checkpoint(folder.last_checkpoint)
    if checkpoint["enso"]["data_fingerprint"] != fingerprint:
        raise DataError(
            f"The data has changed since {folder.path} was trained. To go on from its weights, use checkpoint=."
        )
    step = int(checkpoint["global_step"])
    require(
        step <= total_steps, f"{folder.path} has already run {step} updates, more than the {total_steps} asked for."
    )
    log.info("Continuing from update %d", step)
    return step


def train(recipe: Recipe, folder: RunFolder, stop: StopRequest, callbacks: Sequence[Callback] = ()) -> dict[str, float]:
    """Continues from the folder's last checkpoint if it has one. Every rank calls this."""
    hardware = Hardware(recipe.trainer)
    hardware.set_threads()
    module, data = _prepare(recipe, hardware, folder)
    model, schedule, settings = recipe.model, module.schedule, recipe.trainer
    fingerprint = data.everything.store.fingerprint
    resumed_step = _resumed_step(folder, fingerprint, schedule.total_steps)
    parameters = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    log.info(
        f"Training {parameters:,} parameters on {data.split('train').size:,} puzzles: {schedule.total_steps:,} updates "
        f"of {schedule.batch_size} boards, on {hardware.ranks} {'GPU' if hardware.on_gpu else 'CPU'} rank(s)"
    )
    if settings.compile is True or (settings.compile == "auto" and schedule.total_steps >= _WORTH_COMPILING):
        compile_if_possible(model)

    loggers: list[Logger] = []
    wandb, succeeded = None, False
    if is_first_rank():
        facts = {
            "batch_size": schedule.batch_size,
            "micro_batch_size": module.micro_batch_size,
            "parameters": parameters,
        }
        folder.begin(recipe.config, facts | {"data_fingerprint": fingerprint, "total_steps": schedule.total_steps})
        loggers.append(CurvesLogger(folder.curves, resumed_step))
        if recipe.logger.wandb:
            loggers.append(wandb := WandbLogger(recipe.logger, folder.path, folder.record()["id"], recipe.config))
    writer = AtomicCheckpointIO({"config": recipe.config, "data_fingerprint": fingerprint})
    saving = Checkpointing(
        module, folder.checkpoints, writer, stop, settings.checkpoint_every_n_steps, settings.keep_best
    )
    trainer = _make_trainer(
        hardware.trainer_arguments(model, writer),
        [TargetEma(model, schedule), Curves(module, settings.log_every_n_steps), *callbacks, saving],
        logger=loggers or False,
        default_root_dir=folder.path,
        max_epochs=-1,
        max_steps=schedule.total_steps,
        val_check_interval=schedule.validate_every,
        check_val_every_n_epoch=None,
        log_every_n_steps=1,
    )
    try:
        stop.listen()
        trainer.fit(
            module, datamodule=data, ckpt_path=folder.last_checkpoint if resumed_step else None, weights_only=True
        )
        best = load_trained(folder.best_checkpoint).model.state_dict() if trainer.is_global_zero else {}
        model.load_state_dict(from_all_ranks(best)[0])
        trainer.test(module, datamodule=data, verbose=False)
        validation = {"best_step" if name == "step" else name: v for name, v in saving.ranking[0].items()}
        figures = validation | module.figures
        if trainer.is_global_zero:
            export_weights(Trained(model, recipe.config, fingerprint), folder.weights)
            if wandb:
                wandb.log_metrics(module.figures, schedule.total_steps)
                wandb.log_checkpoint(folder.best_checkpoint)
            write_json(folder.metrics, figures)  # last: it marks the run as finished
        succeeded = True
        return figures
    finally:
        if wandb:
            wandb.close(succeeded)


def evaluate(
    model: ReasoningModel, solver: SolverSettings, data: SudokuData, hardware: Hardware, seed: int
) -> dict[str, float]:
    hardware.set_threads()
    _check_fit(model, data, solver)
    data.split(data.tested)
    module = Evaluator(model, solver, seed)
    with torch.no_grad():
        _make_trainer(hardware.trainer_arguments(model), [], logger=False).test(module, datamodule=data, verbose=False)
    return module.figures
