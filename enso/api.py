"""`enso.load().solve(puzzles)`, and `enso.load("general").solve_problem(problem)`."""

import io
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from importlib.util import find_spec
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from enso._results import InterruptedSearch, of_a_problem
from enso._results import Result as Result
from enso.errors import DataError, require
from enso.files._decoding import MAX_DOCUMENT_BYTES, open_puzzle_file
from enso.files.tables import Row
from enso.inference._backends import DEFAULT_SECONDS, DEFAULT_STEPS, NO_STEP_LIMIT, compile_simplifying
from enso.inference._rule_files import as_problem
from enso.inference._settling import Settled, settle
from enso.inference.engines import _Engine
from enso.problems.problem import Problem
from enso.solvers import _complete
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
from enso.wording import counted

Fallback = Literal["exact"] | None
_SHARE_BEFORE_EXACT = 0.05  # of the time, for a sampler that the exact solver cannot run beside
_Budget = tuple[int | None, int, float | None]  # steps, a seed and seconds


def _why_invalid(record: Record, counts_solutions: bool = True) -> str:
    """The exact solver counts a board's solutions here, and its grid is dropped."""
    if isinstance(row := record.instance, _Partial) and not (check := row.task._check_row(record.line, row.clues)):
        return f"its known cells break the learned rules {check.reason}"
    if not isinstance(puzzle := record.instance, Puzzle):
        return record.fault
    clues, rules = np.asarray(puzzle.clues, np.uint8), puzzle.rules
    can_count = counts_solutions and rules.digits <= 9  # on a larger board, that could take longer than solving
    return rules.describe_clash(clues) or (can_count and solve_exactly(clues, rules).fault) or ""


def _finished_exactly(result: Result, puzzle: Any) -> Result:
    if result.solved or not puzzle.obeys_rules(grid := solve_exactly(puzzle.clues, puzzle.rules).grid.tolist()):
        return result
    broken = None if result.broken_groups is None else 0
    return Result(1, "", "solved", puzzle.line(grid), "exact", result.steps, None, grid, broken)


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


def _rows_of(rows: Any, task: Table, header: bool | None = None, columns: Sequence[str | int] = ()) -> list[Row]:
    """What the reader left out is logged as a warning."""
    reader = task.reader(header, [columns] if isinstance(columns, str) else columns)
    found = list(reader.read(rows))
    logging.getLogger(__name__).log(logging.WARNING if reader.notes else logging.INFO, reader.account())
    return found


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
            steps is None or (isinstance(steps, Integral) and 0 < steps < 2**62),
            "steps must be a whole number, from 1.",
        )
        require(isinstance(seed, Integral) and 0 <= seed < 2**62, "seed must be a whole number, from 0.")
        require(noise is None or 0 <= noise <= 100, "noise must lie between 0 and 100.")
        require(seconds is None or (isinstance(seconds, Real) and seconds > 0), "seconds must be above 0.")
        changes = {
            "steps": int(steps or 0) or (NO_STEP_LIMIT if seconds else own.steps),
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
        simplify: bool = True,
        header: bool | None = None,
        columns: Sequence[str | int] = (),
    ) -> list[Result]:
        """One result for each puzzle, in order.

        `puzzles` is text in any form that the reader takes, a `Path`, one grid or row, or a list, array or DataFrame
        of them. With `fallback="exact"`, an exact solver may answer. `simplify` is for the general model,
        and `header` and `columns` are for a table.
        """
        if isinstance(task := self.task, GridTask):
            records = list(map(task._record, _as_entries(puzzles, task.rules.digits)))
        else:
            records = list(cast(Table, task).records(_rows_of(puzzles, cast(Table, task), header, columns)))
        return list(self._solve(records, (steps, seed, seconds), fallback, simplifies=simplify))

    def _exact(self, fallback: Fallback) -> Any:
        require(fallback in (None, "exact"), 'fallback must be None or "exact".')
        return fallback and _complete.Fallback()

    def _settle(
        self, pose: Callable[[], Problem], budget: _Budget, place: int, fallback: Fallback, simplifies: bool
    ) -> Settled:
        steps, seed, seconds = budget
        settings, backend = self._settings(steps, seed, None, seconds), cast(Any, self.engine._backend)
        return backend.settle(
            pose, settings, [int(seed), place], seconds and float(seconds), simplifies, self._exact(fallback)
        )

    def _by_search(self, posed: list[Any], budget: _Budget, fallback: Fallback, simplifies: bool) -> Iterator[Result]:
        for place, one in enumerate(posed):
            is_small = isinstance(one, Puzzle) and one.rules.digits <= 9  # Enso's own exact solver will do for it
            beside = None if is_small and not find_spec("pysat") else fallback
            settled = self._settle(one.problem, budget, place, beside, simplifies)
            result = of_a_problem(settled, one)
            if settled.is_interrupted:
                raise InterruptedSearch(result)
            yield _finished_exactly(result, one) if fallback and is_small and not result.impossible else result

    def _by_sampler(self, posed: list[Any], budget: _Budget, fallback: Fallback) -> Iterator[Result]:
        steps, seed, seconds = budget
        settings, left = self._settings(steps, seed, None, seconds), seconds and float(seconds)
        if has_learned_rules := bool(fallback) and isinstance(self.task, _Learned):
            self._exact(fallback)
            left = left or DEFAULT_SECONDS
        share = left and left * (_SHARE_BEFORE_EXACT if has_learned_rules else 1)
        attempts = self.engine.attempt([one.clues for one in posed], settings, int(seed), *[share] * bool(share))
        for one, (grid, used) in zip(posed, attempts, strict=True):
            answer, result = grid.tolist(), Result(1, "", "unsolved", steps=used, answer=grid.tolist())
            if not one.is_checked:
                yield replace(result, status="answered", solution=one.line(answer), solved_by="model")
            elif one.obeys_rules(answer):
                yield replace(result, status="solved", solution=one.line(answer), solved_by="langevin")
            elif has_learned_rules and left and share:
                compile_simplifying()
                settled = settle(one.problem, None, [], left - share, exact=self._exact(fallback))
                yield replace(of_a_problem(replace(settled, by="exact"), one), steps=used, broken_groups=None)
            else:
                result = replace(result, reason=f"no {one._right_answer} within {counted(used, 'step')}")
                yield _finished_exactly(result, one) if fallback else result

    def _solve(
        self,
        records: Sequence[Record],
        budget: _Budget,
        fallback: Fallback = None,
        counts_solutions: bool = True,
        simplifies: bool = True,
    ) -> Iterator[Result]:
        require(fallback in (None, "exact"), 'fallback must be None or "exact".')
        self._settings(budget[0], budget[1], None, budget[2])
        has_rules = self.takes_problems or isinstance(self.task, GridTask | _Learned)
        require(has_rules or not fallback, "--fallback exact needs rules, and this table has none.")
        faults = [_why_invalid(record, counts_solutions) for record in records]
        posed = [record.instance for record, fault in zip(records, faults, strict=True) if not fault]
        results = (
            self._by_search(posed, budget, fallback, simplifies)
            if self.takes_problems
            else self._by_sampler(posed, budget, fallback)
        )
        for (line, instance, _), fault in zip(records, faults, strict=True):
            one: Any = instance
            asked = one.source() if isinstance(one, Question) else ""
            if isinstance(one, Puzzle):
                asked = one.line(one.clues.tolist()) if one._alphabet else to_text(one.clues)
            try:
                result = Result(line, asked, "invalid", reason=fault) if fault else next(results)
            except InterruptedSearch as stop:
                raise InterruptedSearch(replace(stop.result, line=line, puzzle=asked)) from None
            yield replace(result, line=line, puzzle=asked)

    def _learned(self, blank: str | None = None) -> _Learned:
        require(isinstance(self.task, _Learned), "This model did not learn its rules from examples. See `enso learn`.")
        return cast(_Learned, self.task)._with_blank(blank)

    def check(self, rows: Any, *, header: bool | None = None, columns: Sequence[str | int] = ()) -> list[Check]:
        """For each row, whether it fits the learned rules, and the cells at fault. `rows` are as for `solve`."""
        task = self._learned()
        return list(task._checks(_rows_of(rows, task, header, columns)))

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
            (_, question, fault), *others = list(cast(Table, task).records(_rows_of(puzzle, cast(Table, task)))) or [
                Record(1, None, "no row")
            ]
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
        return self.engine.trace(asked, settings, int(seed), *((settings.steps, True) if internals else (detail,)))

    def solve_problem(
        self,
        problem: Problem,
        seconds: float | None = None,
        seed: int = 0,
        *,
        steps: int | None = None,
        fallback: Fallback = None,
        simplify: bool = True,
    ) -> Result:
        """Chains on each core, for ten seconds unless a budget is given.

        Ctrl-C raises a `KeyboardInterrupt` whose `result` holds the best assignment so far.
        """
        self._check_problem(problem)
        settled = self._settle(lambda: problem, (steps, seed, seconds), 0, fallback, simplify)
        if settled.is_interrupted:
            raise InterruptedSearch(of_a_problem(settled, None))
        return of_a_problem(settled, None)

    def solve_instance(
        self,
        instance: Instance,
        seconds: float | None = None,
        seed: int = 0,
        *,
        steps: int | None = None,
        fallback: Fallback = None,
        simplify: bool = True,
    ) -> Result:
        """The answer is checked against its family's own rules."""
        self._check_problem(Problem())
        return next(self._solve([Record(1, instance)], (steps, seed, seconds), fallback, False, simplify))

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
