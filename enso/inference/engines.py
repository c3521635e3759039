"""What runs the chains behind `enso.load()`: the fused kernel where it can, and torch otherwise."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from enso.errors import require
from enso.results.runs import SHIPPED_WEIGHTS, find_checkpoint
from enso.solvers.fused.chain import Board
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.fused.weights import FusedWeights, load_fused_weights
from enso.solvers.settings import SolverSettings
from enso.solvers.trace import Moment, thinning_steps, trace_fused
from enso.tasks.sudoku.rules import Grids

if TYPE_CHECKING:
    from enso.models.base import ReasoningModel

DEFAULT_STEPS = 2**18
_TORCH_BATCH = 16


class Attempt(NamedTuple):
    grid: Grids  # not yet checked
    steps: int


class Engine(Protocol):
    settings: SolverSettings

    def attempt(self, puzzles: Sequence[Grids], settings: SolverSettings, seed: int) -> Iterator[Attempt]: ...

    def trace(self, puzzle: Grids, settings: SolverSettings, seed: int, detail: int) -> Iterator[Moment]: ...


class FusedEngine:
    def __init__(self, weights: FusedWeights, settings: SolverSettings) -> None:
        self.weights, self.settings = weights, replace(settings, steps=DEFAULT_STEPS, chains=1)

    def attempt(self, puzzles: Sequence[Grids], settings: SolverSettings, seed: int) -> Iterator[Attempt]:
        solver = FusedSolver(self.weights, settings)
        if len(puzzles) == 1:
            chains = solver.chains(Board.from_puzzle(self.weights, puzzles[0]), solver.threads, [seed, 0])
            winner = solver.race_on_all_cores(chains, settings.steps)
            return iter([Attempt(winner.grid, winner.steps)])

        def run(index: int, cancelled: threading.Event) -> Attempt:
            chains = solver.chains(Board.from_puzzle(self.weights, puzzles[index]), settings.chains, [seed, index])
            winner = solver.race_on_this_core(chains, settings.steps, cancelled)
            return Attempt(winner.grid, winner.steps)

        return solver.share_out(run, range(len(puzzles)))

    def trace(self, puzzle: Grids, settings: SolverSettings, seed: int, detail: int) -> Iterator[Moment]:
        board = Board.from_puzzle(self.weights, puzzle)
        return trace_fused(FusedSolver(self.weights, settings), board, seed, thinning_steps(settings.steps, detail))


class TorchEngine:
    def __init__(self, model: "ReasoningModel", settings: SolverSettings) -> None:
        import torch

        self.model, self.settings = model.to("cuda" if torch.cuda.is_available() else "cpu"), settings

    def attempt(self, puzzles: Sequence[Grids], settings: SolverSettings, seed: int) -> Iterator[Attempt]:
        import torch

        from enso.solvers.dispatch import solve

        for start in range(0, len(puzzles), _TORCH_BATCH):
            batch = torch.tensor(np.stack(puzzles[start : start + _TORCH_BATCH]), device=self.model.device).long()
            answers = solve(self.model, batch, settings, seed + start)
            yield from map(Attempt, answers.grids, answers.figures["steps"].tolist())

    def trace(self, puzzle: Grids, settings: SolverSettings, seed: int, detail: int) -> Iterator[Moment]:
        import torch

        from enso.solvers.model_trace import trace_model

        return trace_model(self.model, torch.tensor(puzzle, device=self.model.device).long(), settings, seed, detail)


def open_engine(source: str | Path) -> Engine:
    """Torch and the settings' checker are slow to import, and the shipped weights need neither."""
    path = find_checkpoint(source)
    if path.suffix == ".safetensors" and (fused := load_fused_weights(path)):
        if path == SHIPPED_WEIGHTS:
            return FusedEngine(fused[0], SolverSettings(**fused[1]))
        from enso.parts.validation import build

        return FusedEngine(fused[0], build(SolverSettings, fused[1], "solver"))

    from enso.inference.trained import load_trained
    from enso.models.factor import FactorModel
    from enso.solvers.factor_langevin import check_backend, fuse

    trained = load_trained(path)
    require(
        not trained.model.reads_images, f"{path} holds a model that reads images. Score it with `python -m enso.eval`."
    )
    if isinstance(trained.model, FactorModel) and check_backend(trained.model, trained.solver):
        return FusedEngine(fuse(trained.model), trained.solver)
    return TorchEngine(trained.model, trained.solver)
