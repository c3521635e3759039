"""What runs the chains behind `enso.load()`: a kernel where the model has one, and torch otherwise."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from enso.errors import CheckpointError, require
from enso.inference._backends import KERNELS, CountKernel, InTorch, MessageKernel
from enso.inference._weights_file import load_fused_form
from enso.results.runs import SHIPPED_WEIGHTS, find_checkpoint
from enso.solvers.race import Attempt
from enso.solvers.trace import Moment
from enso.tasks.base import build_task
from enso.tasks.examples import Examples
from enso.tasks.sudoku_boards import SUDOKU
from enso.tasks.table import TableTask


class _Engine:
    """`weights` are a kernel's plain arrays, or a torch model. A puzzle is a row of `task`, or else a `Problem`."""

    def __init__(self, weights: Any, settings: Any, task: TableTask) -> None:
        self._backend = KERNELS.get(type(weights), InTorch)(weights, task)
        self.weights, self.settings, self.task = weights, self._backend.for_solving(settings), self._backend.task
        self.takes_problems = isinstance(self._backend, MessageKernel)
        self.trained_on: dict[str, Any] = {}  # the `data` section of its run

    def attempt(
        self, puzzles: Sequence[Any], settings: Any, seed: int, seconds: float | None = None
    ) -> Iterator[Attempt]:
        return self._backend.attempt(puzzles, settings, seed, seconds)

    def trace(self, puzzle: Any, settings: Any, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
        return self._backend.trace(puzzle, settings, seed, detail, internals)


def _task_of(path: Path, config: dict[str, Any]) -> TableTask:
    if not isinstance(task := SUDOKU if config["task"] == SUDOKU.spec else build_task(config["task"]), TableTask):
        raise CheckpointError(f"{path} is damaged: its model needs a task with a fixed board.")
    return task


def _knowing_its_data(engine: _Engine, config: dict[str, Any]) -> _Engine:
    engine.trained_on = config.get("data") or {}
    return engine


def _on_a_kernel(path: Path, weights: Any, config: dict[str, Any]) -> _Engine:
    backend = KERNELS[type(weights)]
    own = {field.name for field in fields(backend.settings_type)}
    values = {key: value for key, value in config["solver"].items() if key in own}
    if path == SHIPPED_WEIGHTS:
        return _Engine(weights, backend.settings_type(**values), SUDOKU)
    from enso.parts.validation import build

    task = SUDOKU if backend is MessageKernel else _task_of(path, config)
    size = [task.rules.cells, task.rules.digits] if isinstance(task, Examples) else None
    if size != (weights.shape.tolist() if backend is CountKernel else None):
        raise CheckpointError(f"{path} is damaged: its weights do not fit its task.")
    return _knowing_its_data(_Engine(weights, build(backend.settings_type, values, "solver"), task), config)


def open_engine(source: str | Path) -> _Engine:
    """Torch and the settings' checker are slow to import, and the shipped weights need neither."""
    path = find_checkpoint(source)
    if path.suffix == ".safetensors" and (fused := load_fused_form(path)):
        return _on_a_kernel(path, *fused)
    from enso.inference.trained import fused_form, load_trained

    trained = load_trained(path)
    require(
        not trained.model.reads_images, f"{path} holds a model that reads images. Score it with `python -m enso.eval`."
    )
    if weights := fused_form(trained):
        return _on_a_kernel(path, weights, trained.config)
    return _knowing_its_data(_Engine(trained.model, trained.sampler, _task_of(path, trained.config)), trained.config)
