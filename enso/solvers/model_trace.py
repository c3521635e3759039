"""One chain of a torch model, watched step by step."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from enso.errors import ConfigError
from enso.models.base import ReasoningModel
from enso.models.chain_selector import ChainSelector
from enso.models.factor import FactorModel
from enso.models.jepa import ReferenceJepa
from enso.solvers.factor_langevin import check_backend, fuse
from enso.solvers.fused.chain import Board
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.jepa_langevin import jepa_states
from enso.solvers.settings import SolverSettings
from enso.solvers.trace import Moment, thinning_steps, trace_fused


def can_trace(model: ReasoningModel, settings: SolverSettings) -> bool:
    base = model.base if isinstance(model, ChainSelector) else model
    return isinstance(base, ReferenceJepa) or (isinstance(base, FactorModel) and check_backend(base, settings))


def trace_model(
    model: ReasoningModel, puzzle: Tensor, settings: SolverSettings, seed: int, detail: int
) -> Iterator[Moment]:
    base = model.base if isinstance(model, ChainSelector) else model
    if isinstance(base, ReferenceJepa):
        for step, state in enumerate(jepa_states(base, puzzle[None], replace(settings, chains=1), seed)):
            yield Moment(step, state.logits[0, 0].float().cpu().numpy(), float(state.energies))
        return
    if not isinstance(base, FactorModel) or not can_trace(base, settings):
        raise ConfigError("Only the reference JEPA, and a factor model that the fused solver can run, can be watched.")
    with torch.no_grad():
        evidence = base.observe(puzzle[None])
        context = base.context_encoder(evidence.features[evidence.is_open]).float().cpu().numpy()
    solver = FusedSolver(fuse(base), settings)
    clues, is_open = evidence.clues[0].cpu().numpy().astype(np.uint8), evidence.is_open[0].cpu().numpy()
    yield from trace_fused(
        solver, Board.build(solver.weights, clues, is_open, context), seed, thinning_steps(settings.steps, detail)
    )
