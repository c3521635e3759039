"""All that a plugin needs. Each decorator registers a part under a name; `docs/extending.md` shows them at work."""

from enso.data.sources import SOURCES, Source
from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction, reduce
from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, ReasoningModel, force_clues, frozen_copy
from enso.samplers.answers import Answers, Moment
from enso.samplers.base import SAMPLERS, Sampler, answers_from
from enso.system.settings import BelowOne, Count, Fraction, Positive, Weight, Whole
from enso.tasks.base import TASKS, Instance, Record, Sketch, Task
from enso.tasks.grid import GridTask
from enso.tasks.problem import Problem
from enso.tasks.records import Records
from enso.tasks.sudoku.rules import Family, Rules
from enso.tasks.table import Table, TableTask
from enso.training.rollout import ROLLOUTS, CarryingRollout, Rollout

model = MODELS.register
loss_term = LOSS_TERMS.register
sampler = SAMPLERS.register
rollout = ROLLOUTS.register
task = TASKS.register
source = SOURCES.register

__all__ = [
    "LOSS_TERMS",
    "MODELS",
    "ROLLOUTS",
    "SAMPLERS",
    "SOURCES",
    "TASKS",
    "Answers",
    "Batch",
    "BelowOne",
    "CarryingRollout",
    "Count",
    "Family",
    "Fraction",
    "GridTask",
    "Instance",
    "JointEmbeddingModel",
    "Moment",
    "Outputs",
    "Positive",
    "Problem",
    "ReasoningModel",
    "Record",
    "Records",
    "Reduction",
    "Rollout",
    "Rules",
    "Sampler",
    "Sketch",
    "Source",
    "Table",
    "TableTask",
    "Task",
    "Weight",
    "Whole",
    "answers_from",
    "force_clues",
    "frozen_copy",
    "loss_term",
    "model",
    "reduce",
    "rollout",
    "sampler",
    "source",
    "task",
]
