"""`enso.load().solve(puzzles)`, and `enso.load("general").solve_problem(problem)`."""

import io
import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from enso.errors import DataError, require
from enso.files._decoding import MAX_DOCUMENT_BYTES, open_puzzle_file
from enso.inference._backends import DEFAULT_STEPS, NO_STEP_LIMIT
from enso.inference._rule_files import as_problem
from enso.inference.engines import _Engine
from enso.problems.problem import Problem
from enso.results.wording import counted
from enso.solvers.trace import Moment
from enso.system.atomic import write_bytes
from enso.tasks.base import Instance, Record
from enso.tasks.examples import Check, _Learned, _Partial
from enso.tasks.grid import GridTask, Puzzle, _OfRules
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.reader import Entry, read_stream, read_text
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules, from_text, to_text
from enso.tasks.sudoku_boards import SUDOKU
from enso.tasks.table import Question, Table, TableTask

Fallback = Literal["exact"] | None
_Budget = tuple[int | None, int, float | None]  # steps, a seed and seconds


@dataclass(frozen=True)
class Result:
    """It is `solved` only after a check of the rules and clues. A table that has no checker is only `answered`."""

    line: int  # in the text or file, or the place in the list, from 1
    puzzle: str  # a symbol for each cell, on a board with 0 for a blank; empty if unreadable, or a problem
    status: Literal["solved", "answered", "unsolved", "invalid"]
    solution: str | None = None
    solved_by: Literal["langevin", "exact", "model"] | None = None
    steps: int = 0
    reason: str | None = None
    answer: Any = None  # as plain lists, in the family's terms. If unsolved, the best that was seen
    broken_groups: int | None = None  # of a problem
    chosen: frozenset[Hashable] | None = None  # from `solve_problem`

    @property
    def solved(self) -> bool:
        return self.status == "solved"


def _why_invalid(record: Record, counts_solutions: bool = True) -> str:
    """The exact solver counts a board's solutions here, and its grid is dropped."""
    if isinstance(row := record.instance, _Partial) and not (check := row.task._check_row(record.line, row.clues)):
        return f"its known cells break the learned rules {check.reason}"
    if not isinstance(puzzle := record.instance, Puzzle):
        return record.fault
    clues, rules = np.asarray(puzzle.clues, np.uint8), puzzle.rules
    can_count = counts_solutions and rules.digits <= 9  # on a larger board, that could take longer than solving
    return rules.describe_clash(clues) or (can_count and solve_exactly(clues, rules).fault) or ""


def read_one(text: str, check: bool = True, rules: Rules = CLASSIC) -> Grids:
    """Raises `DataError` unless the text holds one puzzle. With `check`, it must have one solution."""
    entries = read_text(text, rules.digits)
    if len(entries) != 1:
        raise DataError(f"expected one puzzle, and found {len(entries)}")
    if fault := _why_invalid(_OfRules(rules)._record(entries[0])) if check else entries[0].fault:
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


def _as_records(rows: Any, task: Table) -> list[Record]:
    return list(task._records(task._reader([]).of_anything(rows)))


class Solver:
    def __init__(self, engine: _Engine) -> None:
        self.engine = engine
        self.figures: dict[str, float] = {}  # on held-out examples, after `enso.learn`
        self._file = b""

    @property
    def task(self) -> TableTask:
        """The rows that `solve` and `trace` take."""
        return getattr(self.engine, "task", SUDOKU)

    @property
    def takes_problems(self) -> bool:
        return getattr(self.engine, "takes_problems", False)

    def for_task(self, task: TableTask) -> "Solver":
        """The general model, taking the boards of another grid task."""
        if task == self.task:
            return self
        self._check_problem(Problem())
        return Solver(_Engine(self.engine.weights, self.engine.settings, task))

    def _check_problem(self, problem: object) -> None:
        require(isinstance(problem, Problem), f"Expected an enso.Problem, not {type(problem).__name__}.")
        require(self.takes_problems, 'This model knows one kind of board. For any problem, use the model "general".')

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

        `puzzles` is text in any form that the reader takes, a `Path`, one grid or row, or a list, array or DataFrame
        of them. With `fallback="exact"`, the exact solver answers a Sudoku where the model did not.
        """
        if isinstance(task := self.task, GridTask):
            records = list(map(task._record, _as_entries(puzzles, task.rules.digits)))
        else:
            records = _as_records(puzzles, cast(Table, task))
        return list(self._solve(records, (steps, seed, seconds), fallback))

    def _attempts(self, posed: list[Any], *how: Any) -> Iterator[tuple[Any, int, int | None]]:
        """Each instance's answer, its steps, and on a problem its broken groups."""
        if not self.takes_problems:
            attempts = self.engine.attempt([one.clues for one in posed], *how)
            yield from ((grid.tolist(), steps, None) for grid, steps in attempts)
        for one in posed if self.takes_problems else ():
            ((flags, steps),) = self.engine.attempt([problem := one.problem()], *how)
            yield one.answer(flags), steps, int(problem.broken_groups(flags).sum())

    def _solve(
        self, records: Sequence[Record], budget: _Budget, fallback: Fallback = None, counts_solutions: bool = True
    ) -> Iterator[Result]:
        steps, seed, seconds = budget
        require(fallback in (None, "exact"), 'fallback must be None or "exact".')
        are_boards = all(isinstance(record.instance, Puzzle | None) for record in records)
        require(are_boards or not fallback, "--fallback exact is only for Sudoku.")
        faults = [_why_invalid(record, counts_solutions) for record in records]
        posed = [record.instance for record, fault in zip(records, faults, strict=True) if not fault]
        attempts = self._attempts(posed, self._settings(steps, seed, None, seconds), seed, *[seconds] * bool(seconds))
        for (line, instance, _), fault in zip(records, faults, strict=True):
            one: Any = instance
            asked = to_text(one.clues) if isinstance(one, Puzzle) else one.source() if isinstance(one, Question) else ""
            if fault:
                yield Result(line, asked, "invalid", reason=fault)
                continue
            answer, used, broken = next(attempts)
            if not one.is_checked:
                yield Result(line, asked, "answered", one.line(answer), "model", used, None, answer)
            elif not broken and one.obeys_rules(answer):
                yield Result(line, asked, "solved", one.line(answer), "langevin", used, None, answer, broken)
            elif fallback and one.obeys_rules(grid := solve_exactly(one.clues, one.rules).grid.tolist()):
                yield Result(line, asked, "solved", one.line(grid), "exact", used, None, grid, broken and 0)
            else:
                within = counted(used, "step")
                what = "valid grid" if isinstance(one, Puzzle) else "valid answer"
                reason = (
                    f"no {'answer that fits the learned rules' if isinstance(one, _Partial) else what} within {within}"
                )
                if broken is not None:
                    groups = counted(broken, "group")
                    reason = f"the best assignment in {within} breaks {groups}; there may still be a solution"
                yield Result(line, asked, "unsolved", None, None, used, reason, answer, broken)

    def _learned(self, blank: str | None = None) -> _Learned:
        require(isinstance(self.task, _Learned), "This model did not learn its rules from examples. See `enso learn`.")
        return cast(_Learned, self.task)._with_blank(blank)

    def check(self, rows: Any) -> list[Check]:
        """For each row, whether it fits the learned rules, and the cells at fault. `rows` are as for `solve`."""
        task = self._learned()
        return list(task._checks(task._reader([]).of_anything(rows)))

    def save(self, path: str | Path) -> None:
        """What `enso.learn` gave, as a file for `enso.load` and the commands."""
        require(self._file, "This model was loaded from a file. Copy that.")
        require(str(path).endswith(".safetensors"), "The file's name must end in .safetensors")
        write_bytes(Path(path).expanduser(), self._file)

    def rules(self) -> Problem:
        """The learned rules. A candidate is `(cell, symbol)`: a column's name or a number from 1, and text."""
        return as_problem(self._learned())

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
        task = self.task
        if not isinstance(task, GridTask) and not isinstance(puzzle, np.ndarray):
            (_, question, fault), *others = _as_records(puzzle, cast(Table, task)) or [Record(1, None, "no row")]
            if fault or others:
                raise DataError(fault or f"expected one row, and found {1 + len(others)}")
            puzzle = cast(Question, question).clues
        row = read_one(puzzle, False, task.rules) if isinstance(puzzle, str) else np.ravel(puzzle)
        task.rules.check_cells(len(row))
        return self._trace(row.astype(np.min_scalar_type(task.rules.digits)), steps, seed, noise, detail, internals)

    def _trace(
        self, asked: Any, steps: int | None, seed: int, noise: float | None, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        if isinstance(asked, Instance):
            asked = cast(Any, asked).clues if isinstance(asked, Puzzle | Question) else asked.problem()
        settings = self._settings(steps or min(DEFAULT_STEPS, self.engine.settings.steps), seed, noise)
        return self.engine.trace(asked, settings, seed, *((settings.steps, True) if internals else (detail,)))

    def solve_problem(
        self, problem: Problem, seconds: float | None = None, seed: int = 0, *, steps: int | None = None
    ) -> Result:
        """Chains on each core, for ten seconds unless a budget is given. It never shows that there is no solution."""
        self._check_problem(problem)
        ((flags, used),) = self.engine.attempt([problem], self._settings(steps, seed, None, seconds), seed, seconds)
        broken = int(problem.broken_groups(flags).sum())
        chosen = frozenset(problem.names[at] for at in np.flatnonzero(flags).tolist())
        return Result(1, "", "unsolved" if broken else "solved", steps=used, broken_groups=broken, chosen=chosen)

    def solve_instance(
        self, instance: Instance, seconds: float | None = None, seed: int = 0, *, steps: int | None = None
    ) -> Result:
        """The answer is checked against its family's own rules."""
        self._check_problem(Problem())
        return next(self._solve([Record(1, instance)], (steps, seed, seconds), counts_solutions=False))

    def trace_problem(
        self,
        problem: Problem,
        *,
        steps: int | None = None,
        seed: int = 0,
        noise: float | None = None,
        detail: int = 200,
        internals: bool = False,
    ) -> Iterator[Moment]:
        """As `trace`."""
        self._check_problem(problem)
        return self._trace(problem, steps, seed, noise, detail, internals)
