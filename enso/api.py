"""`enso.load().solve(puzzles)`, and `enso.load("general").solve_problem(problem)`."""

import io
import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from enso.errors import ConfigError, DataError, require
from enso.inference.engines import DEFAULT_STEPS, Engine
from enso.inference.problem_engine import NO_STEP_LIMIT, ProblemEngine, Snapshot
from enso.problems.problem import Problem
from enso.results.wording import counted
from enso.solvers.messages.search import Found
from enso.solvers.trace import Moment
from enso.tasks.base import Instance
from enso.tasks.grid import GridTask
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.reader import MAX_DOCUMENT_BYTES, Entry, open_puzzle_file, read_stream, read_text
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules, from_text, to_text
from enso.tasks.sudoku_boards import SUDOKU

Fallback = Literal["exact"] | None


@dataclass(frozen=True)
class Result:
    """`solution` is set only after a check against the rules and the clues."""

    line: int  # in the text or file, or the place in the list, from 1
    puzzle: str  # a symbol for each cell, with 0 for a blank; empty if unreadable
    status: Literal["solved", "unsolved", "invalid"]
    solution: str | None = None
    solved_by: Literal["langevin", "exact"] | None = None
    steps: int = 0
    reason: str | None = None

    @property
    def solved(self) -> bool:
        return self.status == "solved"


@dataclass(frozen=True)
class ProblemResult:
    """`solved` is set only after a check of every group. Otherwise `chosen` is the best assignment that was seen."""

    solved: bool
    chosen: frozenset[Hashable]
    broken_groups: int
    steps: int


@dataclass(frozen=True)
class InstanceResult:
    """As `ProblemResult`, with the answer in its family's terms, and checked against that family's own rules."""

    solved: bool
    answer: Any
    broken_groups: int
    steps: int


def find_fault(entry: Entry, rules: Rules = CLASSIC) -> str | None:
    """Why a puzzle cannot be posed. The exact solver counts solutions here, and its grid is dropped."""
    if entry.fault:
        return entry.fault
    puzzle = from_text(entry.puzzle)
    can_count = rules.digits <= CLASSIC.digits  # on a larger board, that could take longer than solving
    return rules.describe_clash(puzzle) or (solve_exactly(puzzle, rules).fault if can_count else None)


def read_one(text: str, check: bool = True, rules: Rules = CLASSIC) -> Grids:
    """Raises `DataError` unless the text holds one puzzle. With `check`, it must have one solution."""
    entries = read_text(text, rules.digits)
    if len(entries) != 1:
        raise DataError(f"expected one puzzle, and found {len(entries)}")
    if fault := find_fault(entries[0], rules) if check else entries[0].fault:
        raise DataError(fault)
    return from_text(entries[0].puzzle)


def _as_entry(place: int, puzzle: Any, side: int) -> Entry:
    try:
        text = puzzle if isinstance(puzzle, str) else json.dumps([puzzle], default=lambda array: array.tolist())
        found = read_text(text, side)
    except (DataError, AttributeError) as error:
        return Entry(place, fault=str(error) if isinstance(error, DataError) else "neither text nor numbers")
    return found[0]._replace(line=place) if len(found) == 1 else Entry(place, fault=f"{len(found)} puzzles, not 1")


def _as_entries(puzzles: Any, side: int) -> list[Entry]:
    if isinstance(puzzles, Path):
        with open_puzzle_file(puzzles.expanduser(), MAX_DOCUMENT_BYTES) as stream:
            return list(read_stream(stream, side=side))
    if isinstance(puzzles, str | bytes):
        entries = (
            read_text(puzzles, side) if isinstance(puzzles, str) else list(read_stream(io.BytesIO(puzzles), side=side))
        )
        return entries or [Entry(1, fault="no puzzle was found in the text; give a file as a Path")]
    items = puzzles.tolist() if hasattr(puzzles, "tolist") else list(puzzles)
    is_flat_grid = bool(items) and all(isinstance(item, int | np.integer) for item in items)
    is_rows = len(items) == side and all(
        hasattr(row, "__len__") and len(row) == side and np.isscalar(row[0]) for row in items
    )
    return [_as_entry(place, item, side) for place, item in enumerate([items] if is_flat_grid or is_rows else items, 1)]


class Solver:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @property
    def task(self) -> GridTask:
        """The boards that `solve` and `trace` take."""
        return getattr(self.engine, "task", SUDOKU)

    @property
    def takes_problems(self) -> bool:
        return isinstance(self.engine, ProblemEngine)

    def for_task(self, task: GridTask) -> "Solver":
        """The general model, taking the boards of another grid task."""
        if task == self.task:
            return self
        engine = self._problem_engine(Problem())
        return Solver(ProblemEngine(engine.weights, engine.settings, task))

    def _settings(self, steps: int | None, seed: int, noise: float | None = None, seconds: float | None = None) -> Any:
        own = self.engine.settings
        require(
            steps is None or (isinstance(steps, int) and 0 < steps < 2**62), "steps must be a whole number, from 1."
        )
        require(isinstance(seed, int) and 0 <= seed < 2**62, "seed must be a whole number, from 0.")
        require(noise is None or 0 <= noise <= 100, "noise must lie between 0 and 100.")
        require(seconds is None or (isinstance(seconds, int | float) and seconds > 0), "seconds must be above 0.")
        changes = {
            "steps": steps or (NO_STEP_LIMIT if seconds else own.steps),
            "noise_scale": getattr(own, "noise_scale", 1) * (1 if noise is None else noise),
        }
        return replace(own, **{field.name: changes[field.name] for field in fields(own) if field.name in changes})

    def solve(
        self,
        puzzles: str | Path | Iterable[Any],
        *,
        steps: int | None = None,
        seed: int = 0,
        fallback: Fallback = None,
        seconds: float | None = None,
    ) -> list[Result]:
        """One result for each puzzle, in order.

        `puzzles` is text in any form that the reader takes, a `Path`, one grid of numbers, or a list
        or array of puzzles. With `fallback="exact"`, the exact solver answers where the model did not.
        """
        entries = _as_entries(puzzles, self.task.rules.digits)
        return list(self.solve_entries(entries, steps=steps, seed=seed, fallback=fallback, seconds=seconds))

    def solve_entries(
        self,
        entries: Sequence[Entry],
        *,
        steps: int | None = None,
        seed: int = 0,
        fallback: Fallback = None,
        seconds: float | None = None,
    ) -> Iterator[Result]:
        require(fallback in (None, "exact"), 'fallback must be None or "exact".')
        rules, settings = self.task.rules, self._settings(steps, seed, seconds=seconds)
        faults = [find_fault(entry, rules) for entry in entries]
        posed = [from_text(entry.puzzle) for entry, fault in zip(entries, faults, strict=True) if not fault]
        attempts = zip(posed, self.engine.attempt(posed, settings, seed, *([seconds] if seconds else [])), strict=True)
        for entry, fault in zip(entries, faults, strict=True):
            if fault:
                yield Result(entry.line, entry.puzzle, "invalid", reason=fault)
                continue
            puzzle, (grid, used) = next(attempts)
            if rules.is_solution(grid, puzzle):
                yield Result(entry.line, entry.puzzle, "solved", to_text(grid), "langevin", used)
            elif fallback and rules.is_solution(grid := solve_exactly(puzzle, rules).grid, puzzle):
                yield Result(entry.line, entry.puzzle, "solved", to_text(grid), "exact", used)
            else:
                reason = f"no valid grid within {counted(used, 'step')}"
                yield Result(entry.line, entry.puzzle, "unsolved", steps=used, reason=reason)

    def trace(
        self,
        puzzle: Grids | str,
        *,
        steps: int | None = None,
        seed: int = 0,
        noise: float | None = None,
        detail: int = 2000,
        internals: bool = False,
    ) -> Iterator[Moment]:
        """One chain as it runs. `noise` scales the model's own. Moments thin out after `2 * detail` steps.

        With `internals`, no step is left out, and each moment holds the latents and the energy's gradient.
        """
        grid = (
            read_one(puzzle, False, self.task.rules)
            if isinstance(puzzle, str)
            else np.asarray(puzzle, np.uint8).ravel()
        )
        self.task.rules.check_cells(len(grid))
        settings = self._settings(steps or min(DEFAULT_STEPS, self.engine.settings.steps), seed, noise)
        return self.engine.trace(grid, settings, seed, *((settings.steps, True) if internals else (detail,)))

    def _problem_engine(self, problem: object) -> ProblemEngine:
        require(isinstance(problem, Problem), f"Expected an enso.Problem, not {type(problem).__name__}.")
        if not isinstance(self.engine, ProblemEngine):
            raise ConfigError('This model knows one kind of board. For any problem, use the model "general".')
        return self.engine

    def _search(self, problem: Problem, seconds: float | None, steps: int | None, seed: int) -> tuple[Found, int]:
        found = self._problem_engine(problem).search(
            problem, self._settings(steps, seed, None, seconds), [seed, 0], seconds
        )
        return found, int(problem.broken_groups(found.is_chosen).sum())

    def solve_problem(
        self, problem: Problem, seconds: float | None = None, seed: int = 0, *, steps: int | None = None
    ) -> ProblemResult:
        """A chain on each core, for ten seconds unless a budget is given. It never shows that there is no solution."""
        found, broken = self._search(problem, seconds, steps, seed)
        chosen = frozenset(problem.names[at] for at in np.flatnonzero(found.is_chosen).tolist())
        return ProblemResult(not broken, chosen, broken, found.steps)

    def solve_instance(
        self, instance: Instance, seconds: float | None = None, seed: int = 0, *, steps: int | None = None
    ) -> InstanceResult:
        found, broken = self._search(instance.problem(), seconds, steps, seed)
        answer = instance.answer(found.is_chosen)
        return InstanceResult(not broken and instance.obeys_rules(answer), answer, broken, found.steps)

    def trace_problem(
        self,
        problem: Problem,
        *,
        steps: int | None = None,
        seed: int = 0,
        noise: float | None = None,
        detail: int = 200,
        internals: bool = False,
    ) -> Iterator[Snapshot]:
        """As `trace`."""
        engine, settings = self._problem_engine(problem), self._settings(steps or DEFAULT_STEPS, seed, noise)
        return engine.watch(problem, settings, seed, settings.steps if internals else detail, internals)
