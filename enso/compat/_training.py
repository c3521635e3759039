"""Former names of the training pipeline."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from lightning import Trainer
from torch import Tensor
from torch.utils.data import Sampler

from enso.compat._settings import SolverSettings
from enso.inference.trained import Trained
from enso.models.jepa import ReferenceJepa
from enso.parts.validation import build
from enso.solvers.jepa_langevin import JepaState, jepa_steps
from enso.system import slurm
from enso.training.module import EnsoModule


class RemainingSteps(Sampler[int]):
    """The updates that a Trainer has left, for a loader that makes the whole run one epoch."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __len__(self) -> int:
        return self.trainer.max_steps

    def __iter__(self) -> Iterator[int]:
        yield from range(self.trainer.global_step, self.trainer.max_steps)


def jepa_states(model: ReferenceJepa, puzzles: Tensor, settings: Any, seed: int) -> Iterator[JepaState]:
    return (state for state, *_ in jepa_steps(model, puzzles, settings, seed))


def module_from(trained: Trained, kind: type[EnsoModule] = EnsoModule) -> EnsoModule:
    return kind._of(trained)


def _solver(self: Trained) -> SolverSettings:
    shared = {field.name for field in fields(SolverSettings)}
    return build(SolverSettings, {k: v for k, v in self.config["solver"].items() if k in shared}, "solver")


solver = property(_solver)
is_slurm_task = slurm.is_task
