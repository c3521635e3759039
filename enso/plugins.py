"""All that a plugin needs. Each decorator registers a part under a name; `docs/extending.md` shows them at work."""

from enso.data.sources import SOURCES, Source
from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction, reduce
from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, ReasoningModel, force_clues, frozen_copy
from enso.parts.bounds import BelowOne, Count, Fraction, Positive, Weight, Whole
from enso.problems.problem import Problem
from enso.solvers.decoding import answers_from
from enso.solvers.sampler import SAMPLERS, Sampler
from enso.solvers.settings import Answers
from enso.solvers.trace import Moment
from enso.tasks.base import TASKS, Instance, Record, Task
from enso.tasks.grid import GridTask
from enso.tasks.pictures import Sketch
from enso.tasks.sudoku.rules import Family, Rules
from enso.tasks.table import Table, TableTask
from enso.training.rollouts.forward import ROLLOUTS, CarryingRollout, Rollout

model = MODELS.register
loss_term = LOSS_TERMS.register
sampler = SAMPLERS.register
rollout = ROLLOUTS.register
task = TASKS.register
source = SOURCES.register
