"""What runs the chains behind `enso.load()`: the fused kernel where it can, and torch otherwise."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from enso.errors import CheckpointError, require
from enso.inference.problem_engine import ProblemEngine
from enso.models.message_weights import MessageWeights
from enso.results.runs import SHIPPED_WEIGHTS, find_checkpoint
from enso.solvers.fused.chain import Board
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.fused.weights import FusedWeights, load_fused_form
from enso.solvers.messages.search import SearchSettings
from enso.solvers.race import Attempt, Deadline
from enso.solvers.settings import FactorSettings, SolverSettings
from enso.solvers.trace import Moment, thinning_steps, trace_fused
from enso.tasks.base import build_task
from enso.tasks.grid import GridTask
from enso.tasks.sudoku.rules import Grids
from enso.tasks.sudoku_boards import SUDOKU

if TYPE_CHECKING:
    from enso.models.base import ReasoningModel

DEFAULT_STEPS = 2**18
_TORCH_BATCH = 16


class Engine(Protocol):
    """An engine may also have `task`, the boards that it takes, and else they are 9 x 9."""

    settings: Any

    def attempt(self, puzzles: Sequence[Grids], settings: Any, seed: int) -> Iterator[Attempt]: ...

    def trace(self, puzzle: Grids, settings: Any, seed: int, detail: int) -> Iterator[Moment]: ...


class FusedEngine:
    def __init__(self, weights: FusedWeights, settings: FactorSettings, task: GridTask = SUDOKU) -> None:
        self.weights, self.settings, self.task = weights, replace(settings, steps=DEFAULT_STEPS, chains=1), task

    def attempt(
        self, puzzles: Sequence[Grids], settings: FactorSettings, seed: int, seconds: float | None = None
    ) -> Iterator[Attempt]:
        solver, is_alone = FusedSolver(self.weights, settings), len(puzzles) == 1

        def run(index: int, cancelled: threading.Event) -> Attempt:
            board = Board.from_puzzle(self.weights, puzzles[index], self.task.rules)
            chains = solver.chains(board, solver.threads if is_alone else settings.chains, [seed, index])
            if seconds:
                solver.chains(board, 1, [0])[0].advance(1, 1)  # compiling is not on the clock
            stop = Deadline(seconds, cancelled)
            winner = (
                solver.race_on_all_cores(chains, settings.steps, stop)
                if is_alone
                else solver.race_on_this_core(chains, settings.steps, stop)
            )
            return Attempt(winner.grid, winner.steps)

        return iter([run(0, threading.Event())]) if is_alone else solver.share_out(run, range(len(puzzles)))

    def trace(
        self, puzzle: Grids, settings: FactorSettings, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        board, steps = Board.from_puzzle(self.weights, puzzle, self.task.rules), thinning_steps(settings.steps, detail)
        return trace_fused(FusedSolver(self.weights, settings), board, seed, steps, internals)


class TorchEngine:
    def __init__(self, model: "ReasoningModel", settings: Any, task: GridTask = SUDOKU) -> None:
        import torch

        self.model, self.settings, self.task = model.to("cuda" if torch.cuda.is_available() else "cpu"), settings, task

    def attempt(
        self, puzzles: Sequence[Grids], settings: Any, seed: int, seconds: float | None = None
    ) -> Iterator[Attempt]:
        import torch

        from enso.solvers.dispatch import solve

        require(seconds is None, "This model's budget is counted in steps, not in seconds.")
        for start in range(0, len(puzzles), _TORCH_BATCH):
            batch = torch.tensor(np.stack(puzzles[start : start + _TORCH_BATCH]), device=self.model.device).long()
            answers = solve(self.model, batch, settings, seed + start)
            yield from map(Attempt, answers.grids, answers.figures.get("steps", np.ones(len(batch), int)).tolist())

    def trace(self, puzzle: Grids, settings: Any, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
        import torch

        from enso.solvers.model_trace import trace_model

        cells = torch.tensor(puzzle, device=self.model.device).long()
        return trace_model(self.model, cells, settings, seed, detail, internals)


def _grid_task(path: Path, spec: dict[str, Any]) -> GridTask:
    if not isinstance(task := SUDOKU if spec == SUDOKU.spec else build_task(spec), GridTask):
        raise CheckpointError(f"{path} is damaged: its model needs a task with a fixed board.")
    return task


def _fused_engine(path: Path, weights: FusedWeights, config: dict[str, Any]) -> Engine:
    if path == SHIPPED_WEIGHTS:
        return FusedEngine(weights, SolverSettings(**config["solver"]))
    from enso.parts.validation import build

    solver = {key: value for key, value in config["solver"].items() if key != "name"}
    return FusedEngine(weights, build(SolverSettings, solver, "solver"), _grid_task(path, config["task"]))


def _general_engine(weights: MessageWeights, config: dict[str, Any]) -> Engine:
    from enso.parts.validation import build

    solver = {key: value for key, value in config["solver"].items() if key not in ("name", "backend")}
    return ProblemEngine(weights, build(SearchSettings, solver, "solver"))


def _engine_of(path: Path, weights: FusedWeights | MessageWeights, config: dict[str, Any]) -> Engine:
    return (
        _fused_engine(path, weights, config) if isinstance(weights, FusedWeights) else _general_engine(weights, config)
    )


def open_engine(source: str | Path) -> Engine:
    """Torch and the settings' checker are slow to import, and the shipped weights need neither."""
    path = find_checkpoint(source)
    if path.suffix == ".safetensors" and (fused := load_fused_form(path)):
        return _engine_of(path, *fused)

    from enso.inference.trained import fused_form, load_trained

    trained = load_trained(path)
    require(
        not trained.model.reads_images, f"{path} holds a model that reads images. Score it with `python -m enso.eval`."
    )
    if weights := fused_form(trained):
        return _engine_of(path, weights, trained.config)
    return TorchEngine(trained.model, trained.sampler, _grid_task(path, trained.config["task"]))
