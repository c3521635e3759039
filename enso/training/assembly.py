"""From a recipe to the LightningModule and DataModule."""

import copy
from dataclasses import replace

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from enso.data.module import DataSettings, EnsoData, EvaluationSettings, SudokuData, check_batch_size
from enso.data.problem_module import ProblemData
from enso.data.sources import Source
from enso.errors import ConfigError, require
from enso.models.base import RULED_OUT, Batch, ReasoningModel
from enso.solvers.sampler import Sampler, as_sampler
from enso.system._optional import optional
from enso.training.cluster.hardware import Hardware, automatic_batch_size
from enso.training.module import EnsoModule
from enso.training.recipe import Recipe
from enso.training.rollouts.forward import make_rollout
from enso.training.schedules import Schedule
from enso.training.trainer_flags import limited

SAMPLE_BOARDS = 4


def make_data(
    source: Source, settings: DataSettings, evaluation: EvaluationSettings, batch_size: int = 1, seed: int = 0
) -> EnsoData:
    return (ProblemData if source.holds_problems else SudokuData)(source, settings, evaluation, batch_size, seed)


def check_fit(model: ReasoningModel, data: EnsoData, solver: Sampler, is_training: bool = True) -> None:
    as_sampler(model, solver).check(model)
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
