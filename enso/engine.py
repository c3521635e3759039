"""What searches for a loaded model's answers, and the result that it gives for each question."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from enso.errors import CheckpointError, ConfigError, require
from enso.files.layout import Row
from enso.runs.folder import SHIPPED_WEIGHTS, find_checkpoint
from enso.runs.weights import FUSED_PREFIX, read_weights, with_prefix
from enso.samplers.answers import Moment
from enso.samplers.race import Attempt
from enso.system.registry import Registry
from enso.system.settings import build
from enso.tasks.base import build_task
from enso.tasks.grid import SUDOKU
from enso.tasks.problem import Array, Group, Problem
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import Check, Table, TableTask
from enso.wording import Verdict, counted

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_STEPS, DEFAULT_SECONDS, NO_STEP_LIMIT = 2**18, 10.0, 2**61
Fallback = Literal["exact", "none"] | None  # None leaves it to the model: only a learned one has the exact search
_TORCH_BATCH = 16
_NOT_LEARNED = "This model did not learn its rules from examples. See `enso learn`."


@dataclass(frozen=True)
class Result:
    """It is `solved` only after a check of the rules and clues. A table that has no checker is only `answered`."""

    line: int  # in the text or file, or the place in the list, from 1
    puzzle: str  # a symbol for each cell, on a board with 0 for a blank; empty if unreadable, or a problem
    status: Literal["solved", "answered", "unsolved", "invalid"]
    solution: Any = None  # as a line of text. Of a record, it is nested as the labels were
    solved_by: Literal["langevin", "repair", "simplification", "exact", "model"] | None = None
    steps: int = 0
    reason: str | None = None
    answer: Any = None  # as plain lists, in the family's terms. If unsolved, the best that was seen
    broken_groups: int | None = None  # of a problem. With no assignment, it is 1
    chosen: frozenset[Hashable] | None = None  # from `solve_problem`
    impossible: bool = False  # simplification or the exact solver showed that there is no solution
    broken: tuple[Group, ...] = ()  # the first 1,000 that the best assignment breaks, or one that cannot be met
    energy: float | None = None  # of the answer, by a learned model
    unique: bool | None = None  # whether no other answer fits and is as cheap. None if that is not known
    cost: float | None = None  # by the objective, if there is one
    optimal: bool | None = None  # with an objective, whether it is proved that no answer is cheaper

    @property
    def solved(self) -> bool:
        return self.status == "solved"


class InterruptedSearch(KeyboardInterrupt):
    """Ctrl-C during a search. `result` holds the best assignment up to then."""

    def __init__(self, result: Result) -> None:
        self.result = result


class Request(NamedTuple):
    """How to search. `settings` are the engine's own, with the user's step budget."""

    settings: Any
    seed: int = 0
    seconds: float | None = None
    fallback: Fallback = None
    simplifies: bool = True


class Engine:
    """Runs one model's chains. A method that has a kernel registers a subclass, whose `weights` are plain arrays."""

    weights_type: ClassVar[Any]
    settings_type: ClassVar[Any]
    takes_problems = False  # of any shape, in place of one task's rows
    is_learned = False  # from a user's rows, so that it should have a verdict
    is_compiled = True  # by numba, on its first use

    def __init__(self, weights: Any, settings: Any, task: TableTask) -> None:
        self.weights, self.settings, self.task = weights, settings, task
        self.trained_on: dict[str, Any] = {}  # the `data` section of its run
        self.figures: dict[str, float] = {}
        self.verdict: Verdict | None = None

    def attempts(self, rows: Sequence[Grids], request: Request) -> Iterator[Attempt]:
        raise NotImplementedError

    def trace(self, question: Any, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        raise NotImplementedError

    def solve(self, questions: Sequence[Any], request: Request) -> Iterator[Result]:
        """Searches for an answer to each `Instance`, and checks it by the instance's own rules, if it has any."""
        require(
            self.task.rules or request.fallback != "exact", "--fallback exact needs rules, and this table has none."
        )
        for one, found in zip(questions, self.attempts([one.clues for one in questions], request), strict=True):
            yield self._judged(one, found, request)

    def _judged(self, one: Any, found: Attempt, request: Request) -> Result:
        result = Result(1, "", "unsolved", steps=found.steps, answer=found.answer.tolist(), energy=found.energy)
        if not one.is_checked:
            return replace(result, status="answered", solution=one.line(result.answer), solved_by="model")
        if one.obeys_rules(result.answer):
            return replace(result, status="solved", solution=one.line(result.answer), solved_by="langevin")
        return replace(
            result, reason=one.why_unsolvable() or f"no {one.right_answer} within {counted(found.steps, 'step')}"
        )

    def why_refused(self, question: Grids, answer: Sequence[int]) -> str:
        """Why a learned model with no checker does not stand by its own answer, or nothing."""
        return ""

    def check(self, rows: Iterable[Row], task: Table) -> Iterator[Check]:
        raise ConfigError(_NOT_LEARNED)

    def energies(self, questions: Any, answers: Any) -> Array:  # [B, C] twice, or B records' parts -> [B]
        raise ConfigError("This model has no energy of questions and answers. See `enso learn`.")

    def ties(self, question: Grids, cell: int) -> Array:  # -> [C]
        """How strongly each cell of the answer is coupled to this one, from 0 to 1."""
        raise ConfigError(_NOT_LEARNED)

    def another(self, question: Any, words: Sequence[str], seed: int) -> Any:
        """An answer that fits and is as cheap as the one with these cells, and differs from it; or None."""
        raise ConfigError(_NOT_LEARNED)

    def problem(self, question: Grids) -> Problem:
        raise ConfigError(_NOT_LEARNED)

    def rules(self) -> Problem:
        raise ConfigError(_NOT_LEARNED)

    def write_rules(self, form: str) -> str:
        raise ConfigError(_NOT_LEARNED)


ENGINES: Registry[type[Engine]] = Registry("engine")


@ENGINES.register("torch")
class TorchEngine(Engine):
    """Runs a model by its own sampler."""

    is_compiled = False

    def __init__(self, weights: Any, settings: Any, task: TableTask) -> None:
        import torch

        super().__init__(weights.to("cuda" if torch.cuda.is_available() else "cpu"), settings, task)

    def tensor(self, cells: Any) -> "Tensor":
        import torch

        return torch.tensor(np.asarray(cells, np.int64), device=self.weights.device)

    def attempts(self, rows: Sequence[Grids], request: Request) -> Iterator[Attempt]:
        require(request.seconds is None, "This model's budget is counted in steps, not in seconds.")
        for start in range(0, len(rows), _TORCH_BATCH):
            batch = self.tensor(rows[start : start + _TORCH_BATCH])
            answers = request.settings.solve(self.weights, batch, request.seed + start)
            yield from map(Attempt, answers.grids, answers.figures.get("steps", np.ones(len(batch), int)).tolist())

    def trace(self, question: Grids, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        return settings.trace(self.weights, self.tensor(question), seed, detail, internals)


def _task_of(config: dict[str, Any]) -> TableTask:
    if not isinstance(task := SUDOKU if config["task"] == SUDOKU.spec else build_task(config["task"]), TableTask):
        raise TypeError("its model needs a task with a fixed board")
    return task


def _on_a_kernel(path: Path, name: str, arrays: dict[str, Any], config: dict[str, Any]) -> Engine:
    kind = ENGINES.find(name, "engine")
    values = {
        one.name: config["solver"][one.name] for one in fields(kind.settings_type) if one.name in config["solver"]
    }
    # The settings' checker is slow to import, and the default weights need none.
    settings = kind.settings_type(**values) if path == SHIPPED_WEIGHTS else build(kind.settings_type, values, "solver")
    return kind(kind.weights_type(**arrays), settings, SUDOKU if kind.takes_problems else _task_of(config))


def open_engine(source: str | Path) -> Engine:
    """From a checkpoint, a weights file, a run folder or a shipped model's name. Torch is imported only if needed."""
    path = find_checkpoint(source)
    arrays, about = read_weights(path) if path.suffix == ".safetensors" else ({}, {})
    try:
        if about.get("engine"):
            fused = {name: array.astype(np.float32) for name, array in with_prefix(arrays, FUSED_PREFIX).items()}
            engine = _on_a_kernel(path, about["engine"], fused, about["config"])
        else:
            from enso.runs.trained import fused_form, load_trained

            about["config"] = (trained := load_trained(path)).config
            message = f"{path} holds a model that reads images. Score it with `python -m enso.eval`."
            require(not trained.model.reads_images, message)
            if kernel := fused_form(trained):
                engine = _on_a_kernel(path, *kernel, trained.config)
            else:
                kind = ENGINES.find(trained.sampler.engine, "engine")
                engine = kind(trained.model, trained.sampler, _task_of(trained.config))
                about["verdict"] = trained.verdict  # with the cautions that an earlier release did not give
    except ConfigError:
        raise
    except (TypeError, ValueError, LookupError) as error:
        raise CheckpointError(f"The weights {path} are damaged: {error}") from None
    engine.trained_on = {} if path == SHIPPED_WEIGHTS else about["config"].get("data") or {}
    engine.figures = about.get("figures", {})
    engine.verdict = Verdict(*about["verdict"]) if about.get("verdict") else None
    return engine
