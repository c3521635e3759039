"""One run from start to end: train, then test the best checkpoint."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger

from enso.data.module import EnsoData, RecordData, RowData
from enso.errors import ConfigError, optional
from enso.models.base import ReasoningModel
from enso.runs.folder import MARKS, RunFolder
from enso.runs.trained import Trained, export_weights, load_trained
from enso.samplers.base import Sampler
from enso.system.machine import peak_memory
from enso.system.signals import StopRequest
from enso.system.writing import write_json
from enso.tasks.table import Table
from enso.training.callbacks import (
    AnswerRows,
    Curves,
    Marks,
    ProgressLog,
    UpdatesBar,
    ValidationPicture,
    for_any_trainer,
    not_among,
)
from enso.training.checkpointing import (
    AtomicCheckpointIO,
    Checkpointing,
    find_start,
    has_stopped_early,
    stopping_rule,
)
from enso.training.evaluator import Evaluator
from enso.training.hardware import Hardware, compile_if_possible
from enso.training.loggers import CurvesLogger, WandbLogger
from enso.training.module import EnsoModule
from enso.training.ranks import from_all_ranks, is_first_rank
from enso.training.recipe import Recipe, assemble, check_fit

log = logging.getLogger(__name__)
_WORTH_COMPILING = 300  # updates


def for_a_test(folder: RunFolder, write_answers: bool) -> list[Callback]:
    return [Marks(folder.path / MARKS), *[AnswerRows(folder.answers)] * write_answers]


def for_a_run(
    module: Any, log_every: int, folder: RunFolder, given: Sequence[Callback], keeping: Sequence[Callback]
) -> list[Callback]:
    """Those `keeping` files come last, so that a checkpoint holds what all the others have done."""
    own = not_among([ValidationPicture(folder.path / "trajectory.png"), ProgressLog()], given)
    return [*for_any_trainer(module, log_every, given), *given, *own, *keeping]


def _make_trainer(callbacks: list[Callback], **arguments: Any) -> Trainer:
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    arguments = {"enable_progress_bar": has_bar or sys.stderr.isatty()} | arguments
    bars = [UpdatesBar()] if arguments["enable_progress_bar"] and not has_bar else []
    try:
        return Trainer(callbacks=[*callbacks, *bars], **arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise ConfigError(f"Lightning refuses the trainer's settings: {error}") from None


def should_compile(recipe: Recipe, total_steps: int) -> bool:
    if recipe.trainer.compile == "auto":
        return total_steps >= _WORTH_COMPILING and not recipe.trainer_flags.get("fast_dev_run")
    return recipe.trainer.compile is True


def _begin(recipe: Recipe, module: EnsoModule, hardware: Hardware, data: EnsoData) -> dict[str, Any]:
    """Says what is about to run, compiles it, and gives the facts for the record."""
    schedule = module.schedule
    parameters = sum(parameter.numel() for parameter in recipe.model.parameters() if parameter.requires_grad)
    log.log(
        logging.DEBUG if isinstance(data, RecordData) else logging.INFO,  # whose rules take no updates
        f"Training {parameters:,} parameters on {data.size('train'):,} puzzles: {schedule.total_steps:,} updates "
        f"of {schedule.batch_size} boards, on {hardware.ranks} {'GPU' if hardware.on_gpu else 'CPU'} rank(s)",
    )
    if isinstance(task := recipe.source.task, Table) and task.has_questions:
        has_symmetries = type(task).augment is not Table.augment
        unused = ", and data.augment does nothing" * (recipe.data.augment and not has_symmetries)
        log.info("The task has no rules, so the terms and energies that need them are off%s.", unused)
    if should_compile(recipe, schedule.total_steps):
        compile_if_possible(recipe.model, hardware.device)
    facts = {"batch_size": schedule.batch_size, "micro_batch_size": module.micro_batch_size, "parameters": parameters}
    if isinstance(data, RowData) and (account := data.everything.store.header.get("account")):
        facts["account"] = account
    return facts | {"data_fingerprint": data.fingerprint, "total_steps": schedule.total_steps}


def _start_wandb(recipe: Recipe, folder: RunFolder) -> WandbLogger:
    """A sweep agent hands out the id. A run that goes on keeps the one that it has."""
    record = folder.record()
    run_id = os.environ.get("WANDB_RUN_ID") or record.get("wandb_id") or record["id"]
    folder.note(wandb_id=run_id)
    return WandbLogger(recipe.logger, folder.path, run_id, recipe.config)


def _note_compute(folder: RunFolder, module: EnsoModule, curves: Curves) -> None:
    boards, device = module.global_step * module.schedule.batch_size, module.trainer.strategy.root_device
    used = {"seconds": curves.seconds, "boards": boards, "flops": boards * module.flops_per_board}
    with optional("measure the memory used"):
        used["peak_bytes"] = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else peak_memory()
    with optional("record the compute used"):
        folder.note(compute=used | {"validation_seconds": curves.validation_seconds})


def train(
    recipe: Recipe,
    folder: RunFolder,
    stop: StopRequest,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
) -> dict[str, float]:
    """Continues from the folder's newest checkpoint if it has one. Every rank calls this."""
    model, settings, is_trial = recipe.model, recipe.trainer, bool(recipe.trainer_flags.get("fast_dev_run"))
    with stop.nothing_to_lose() if is_first_rank() else nullcontext():
        hardware = Hardware(recipe.trainer)
        hardware.set_threads()
        module, data = assemble(recipe, hardware, folder.record().get("batch_size"))
    schedule = module.schedule
    start, resumed_step = (None, 0) if is_trial else find_start(folder, data.fingerprint, schedule.total_steps)
    has_ended = 0 < resumed_step < schedule.total_steps and has_stopped_early(folder, recipe.config)
    if has_ended:
        log.info("The run stopped early, and is finished. To train on, change its callbacks or its length.")
        if folder.metrics.exists() and recipe.config["eval"] | folder.config().get("eval", {}) == recipe.config["eval"]:
            return folder.figures()
    elif start:
        log.info("Continuing from update %d, in %s", resumed_step, start.name)
    facts = _begin(recipe, module, hardware, data)

    writer = AtomicCheckpointIO({"config": recipe.config, "data_fingerprint": data.fingerprint})
    saving = Checkpointing(
        module, folder.checkpoints, writer, stop, settings.checkpoint_every_n_steps, settings.keep_best
    )
    every = 1 if is_trial else settings.log_every_n_steps
    keeping = [saving, *for_a_test(folder, recipe.evaluation.write_answers)]
    callbacks = for_a_run(module, every, folder, callbacks, [] if is_trial else keeping)
    arguments = hardware.trainer_arguments(model, writer) | {
        "logger": [CurvesLogger(folder.curves, resumed_step), *loggers],
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "default_root_dir": folder.path,
        "max_epochs": -1,
        "max_steps": resumed_step if has_ended else schedule.total_steps,
        "val_check_interval": schedule.validate_every,
        "check_val_every_n_epoch": None,
        "log_every_n_steps": every,
        "num_sanity_val_steps": settings.num_sanity_val_steps,
    }
    trainer = _make_trainer(callbacks, **arguments | recipe.trainer_flags)
    wandb, succeeded = None, False
    if is_first_rank() and not is_trial:
        folder.begin(recipe.config, facts | {"stopped_early": has_ended and stopping_rule(recipe.config)})
        if recipe.logger.wandb:
            trainer.loggers = [*trainer.loggers, wandb := _start_wandb(recipe, folder)]
    try:
        stop.listen()
        trainer.fit(module, datamodule=data, ckpt_path=start, weights_only=True)
        if trainer.global_step < trainer.max_steps and trainer.is_global_zero and not is_trial:
            log.info("Stopped early, at update %d", trainer.global_step)
            folder.note(stopped_early=stopping_rule(recipe.config))
        validation = dict(module.figures) if is_trial else {}
        if saving.ranking:
            saving.mend_best(trainer)
            best = load_trained(folder.best_checkpoint).model.state_dict() if trainer.is_global_zero else {}
            model.load_state_dict(from_all_ranks(best)[0])
            validation = {"best_step" if name == "step" else name: v for name, v in saving.ranking[0].items()}
        trainer.test(module, datamodule=data, verbose=False)
        figures = validation | module.figures
        if trainer.is_global_zero and not is_trial:
            export_weights(Trained(model, recipe.config, data.fingerprint, figures), folder.weights)
            write_json(folder.metrics, figures)  # it marks the run as finished, and all that follows is optional
            _note_compute(folder, module, next(one for one in callbacks if isinstance(one, Curves)))
            for callback in callbacks:
                getattr(callback, "after_run", lambda *_: None)(trainer, module)
            if wandb:
                wandb.log_checkpoint(folder.best_checkpoint if saving.ranking else folder.last_checkpoint)
        succeeded = True
        return figures
    finally:
        if wandb:
            wandb.close(succeeded)


def evaluate(
    model: ReasoningModel,
    solver: Sampler,
    data: EnsoData,
    hardware: Hardware,
    seed: int,
    callbacks: Sequence[Callback] = (),
    trainer_flags: dict[str, Any] | None = None,
) -> dict[str, float]:
    hardware.set_threads()
    check_fit(model, data, solver, is_training=False)
    data.size(data.tested)
    module, arguments = Evaluator(model, solver, seed), hardware.trainer_arguments(model) | (trainer_flags or {})
    _make_trainer(list(callbacks), logger=False, **arguments).test(module, datamodule=data, verbose=False)
    return module.figures
