"""The former engines, results and moments, as cases of today's one of each."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from enso.api import Fallback, Result, Solver, _why_invalid
from enso.inference import _backends, _weights_file
from enso.inference._weights_file import load_fused_form
from enso.inference.engines import _Engine
from enso.solvers.fused.landscape import Landscape
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.messages.search import ChainBatch, Found
from enso.solvers.race import Attempt
from enso.solvers.trace import Moment
from enso.tasks.grid import _OfRules
from enso.tasks.sudoku.reader import Entry
from enso.tasks.sudoku.rules import CLASSIC, Rules
from enso.tasks.sudoku_boards import SUDOKU

DEFAULT_STEPS, DEFAULT_SECONDS, NO_STEP_LIMIT = (
    _backends.DEFAULT_STEPS,
    _backends.DEFAULT_SECONDS,
    _backends.NO_STEP_LIMIT,
)
WEIGHTS_FORMAT, WEIGHTS_VERSION = _weights_file.WEIGHTS_FORMAT, _weights_file.WEIGHTS_VERSION
FUSED_PREFIX, read_safetensors = _weights_file.FUSED_PREFIX, _weights_file.read_safetensors
Swarm = ChainBatch
model = property(lambda engine: engine.weights)


class Engine(Protocol):
    """What `Solver` needs. An engine may also have `task`, the boards that it takes, and else they are 9 x 9."""

    settings: Any

    def attempt(self, puzzles: Sequence[Any], settings: Any, seed: int) -> Iterator[Attempt]: ...

    def trace(self, puzzle: Any, settings: Any, seed: int, detail: int) -> Iterator[Moment]: ...


class _ByTest(type):
    """`isinstance` asks the class's `_fits`, since Enso itself makes only the one kind."""

    def __instancecheck__(cls, value: Any) -> bool:
        return super().__instancecheck__(value) or bool(vars(cls).get("_fits", lambda _: False)(value))


def search(self: Any, problem: Any, settings: Any, seed: list[int], seconds: float | None) -> Found:
    return Found(*self._backend.attempt_one(problem, settings, seed, seconds))


def watch(self: Any, problem: Any, settings: Any, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
    return self._backend.trace(problem, settings, seed, detail, internals)


def attempt_one(self: Any, clues: Any, settings: Any, seed: list[int], seconds: float | None = None) -> Attempt:
    return self._backend.attempt_one(clues, settings, seed, seconds)


def _runs_on(backend: type) -> Any:
    return lambda value: isinstance(value, _Engine) and isinstance(value._backend, backend)


class FusedEngine(_Engine, metaclass=_ByTest):
    _fits = _runs_on(_backends.FactorKernel)

    def __init__(self, weights: Any, settings: Any, task: Any = SUDOKU) -> None:
        super().__init__(weights, settings, task)


class ProblemEngine(_Engine, metaclass=_ByTest):
    _fits = _runs_on(_backends.MessageKernel)

    def __init__(self, weights: Any, settings: Any, task: Any = SUDOKU) -> None:
        super().__init__(weights, settings, task)


class TorchEngine(_Engine, metaclass=_ByTest):
    _fits = _runs_on(_backends.InTorch)

    def __init__(self, model: Any, settings: Any, task: Any = SUDOKU) -> None:
        super().__init__(model, settings, task)


@dataclass(frozen=True)
class ProblemResult(metaclass=_ByTest):
    solved: bool
    chosen: frozenset[Hashable]
    broken_groups: int
    steps: int

    @staticmethod
    def _fits(value: Any) -> bool:
        return isinstance(value, Result) and value.chosen is not None


@dataclass(frozen=True)
class InstanceResult(metaclass=_ByTest):
    solved: bool
    answer: Any
    broken_groups: int
    steps: int

    @staticmethod
    def _fits(value: Any) -> bool:
        return isinstance(value, Result) and value.chosen is None and value.broken_groups is not None


class Snapshot(Moment, metaclass=_ByTest):
    def __init__(
        self,
        step: int,
        is_chosen: Any,
        broken_groups: int,
        logits: Any,
        group_energies: Any,
        shares: Any,
        latents: Any = None,
    ) -> None:
        energy = float(group_energies.sum())
        super().__init__(
            step, logits, energy, {}, latents, None, None, group_energies, None, is_chosen, broken_groups, shares
        )

    @staticmethod
    def _fits(value: Any) -> bool:
        return isinstance(value, Moment) and value.logits.ndim == 1


def find_fault(entry: Entry, rules: Rules = CLASSIC) -> str | None:
    return _why_invalid(_OfRules(rules)._record(entry)) or None


def solve_entries(
    self: Solver,
    entries: Sequence[Entry],
    *,
    steps: int | None = None,
    seed: int = 0,
    fallback: Fallback = None,
    seconds: float | None = None,
) -> Iterator[Result]:
    return self._solve(list(map(_OfRules(self.task.rules)._record, entries)), (steps, seed, seconds), fallback)


def load_fused_weights(path: Path) -> tuple[FusedWeights, dict[str, Any]] | None:
    """`load_fused_form` for a factor model, with only the solver's settings."""
    weights, config = load_fused_form(path) or (None, {})
    return (weights, config["solver"]) if isinstance(weights, FusedWeights) else None


def energy(self: Any, weights: FusedWeights, latents: Any) -> float:
    return float(Landscape(weights, self.graph, self.context).shares(latents).sum())
