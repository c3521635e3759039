"""`Solver`: what `enso.load` and `enso.learn` give."""

import io
import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from enso.engine import DEFAULT_STEPS, NO_STEP_LIMIT, Engine, Fallback, InterruptedSearch, Request, Result
from enso.errors import ConfigError, DataError, require
from enso.files.layout import Row
from enso.files.records import plain
from enso.files.streams import MAX_DOCUMENT_BYTES, Decoding, open_puzzle_file
from enso.files.tables import Reading, TableReader
from enso.samplers.answers import Moment
from enso.system.writing import write_bytes
from enso.tasks.base import Instance, Record
from enso.tasks.grid import GridTask, Puzzle
from enso.tasks.problem import Problem
from enso.tasks.records import RecordQuestion, Records
from enso.tasks.sudoku.cells import Entry
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.reader import read_stream, read_text
from enso.tasks.sudoku.rules import Grids, to_text
from enso.tasks.table import Check, Question, Table, TableTask

_HELD_OUT = {"held_out_exact": "test/exact", "held_out_unique": "test/only_answer"}
log = logging.getLogger(__name__)


def why_invalid(record: Record, counts_solutions: bool = True) -> str:
    """Why a record is not searched, or nothing. The exact solver counts a board's solutions, and drops its grid."""
    if not isinstance(puzzle := record.instance, Puzzle):
        return puzzle.why_invalid() if puzzle else record.fault
    clues, rules = np.asarray(puzzle.clues, np.uint8), puzzle.rules
    can_count = counts_solutions and rules.digits <= 9  # on a larger board, that could take longer than solving
    return rules.describe_clash(clues, puzzle.alphabet) or (can_count and solve_exactly(clues, rules).fault) or ""


def _finished_exactly(result: Result, puzzle: Puzzle) -> Result:
    if not puzzle.obeys_rules(grid := solve_exactly(np.asarray(puzzle.clues, np.uint8), puzzle.rules).grid.tolist()):
        return result
    broken = None if result.broken_groups is None else 0
    return Result(1, "", "solved", puzzle.line(grid), "exact", result.steps, None, grid, broken)


def _as_asked(instance: Instance | None) -> str:
    if isinstance(instance, Puzzle):
        return instance.line(instance.clues.tolist()) if instance.alphabet else to_text(instance.clues)
    return instance.source() if isinstance(instance, Question | RecordQuestion) else ""


def _as_entry(place: int, puzzle: Any, side: int) -> Entry:
    try:
        text = puzzle if isinstance(puzzle, str) else json.dumps([puzzle], default=lambda array: array.tolist())
        found = read_text(text, side)
    except (DataError, AttributeError) as error:
        return Entry(place, fault=str(error) if isinstance(error, DataError) else "neither text nor numbers")
    return found[0]._replace(line=place) if len(found) == 1 else Entry(place, fault=f"{len(found)} puzzles, not 1")


def _as_entries(puzzles: Any, side: int, decoding: Decoding) -> list[Entry]:
    if isinstance(puzzles, Path):
        with open_puzzle_file(puzzles.expanduser(), MAX_DOCUMENT_BYTES) as stream:
            return list(read_stream(stream, side=side, decoding=decoding))
    if isinstance(puzzles, str | bytes):
        content = puzzles.encode("utf-8-sig", "replace") if isinstance(puzzles, str) else puzzles
        entries = list(read_stream(io.BytesIO(content), side=side, decoding=decoding))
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
        self.task: TableTask = engine.task  # of the rows that `solve` and `trace` take
        self.figures: dict[str, Any] = engine.figures | ({"verdict": str(engine.verdict)} if engine.verdict else {})
        self.figures |= {name: self.figures[own] for name, own in _HELD_OUT.items() if own in self.figures}
        self.takes_problems = engine.takes_problems
        self.file = b""  # the weights, if they were learned in this process

    @property
    def warning(self) -> str:
        """What every use of this model should repeat, or nothing."""
        if verdict := self.engine.verdict:
            return verdict.warning
        return "This model has no verdict, so it is not known whether it can be trusted." * self.engine.is_learned

    def for_task(self, task: TableTask) -> "Solver":
        """The general model, taking the boards of another grid task."""
        if task == self.task:
            return self
        self._check_problem(Problem())
        return Solver(type(self.engine)(self.engine.weights, self.engine.settings, task))

    def _check_problem(self, problem: object) -> None:
        require(isinstance(problem, Problem), f"Expected an enso.Problem, not {type(problem).__name__}.")
        require(self.takes_problems, 'This model knows one kind of board. For any problem, use the model "general".')

    def request(
        self,
        steps: int | None = None,
        seed: int = 0,
        seconds: float | None = None,
        fallback: Fallback = None,
        simplify: bool = True,
        noise: float | None = None,
    ) -> Request:
        """Checks a budget, and puts it into the engine's settings."""
        own, is_count = self.engine.settings, isinstance(steps, Integral) and 0 < (steps or 0) < 2**62
        require(steps is None or is_count, "steps must be a whole number, from 1.")
        require(isinstance(seed, Integral) and 0 <= seed < 2**62, "seed must be a whole number, from 0.")
        require(noise is None or 0 <= noise <= 100, "noise must lie between 0 and 100.")
        require(seconds is None or (isinstance(seconds, Real) and seconds > 0), "seconds must be above 0.")
        require(fallback in (None, "exact", "none"), 'fallback must be None, "exact" or "none".')
        changes = {
            "steps": int(steps or 0) or (NO_STEP_LIMIT if seconds else own.steps),
            "noise_scale": getattr(own, "noise_scale", 1) * (1 if noise is None else noise),
        }
        settings = replace(own, **{field.name: changes[field.name] for field in fields(own) if field.name in changes})
        return Request(settings, int(seed), seconds and float(seconds), fallback, simplify)

    @property
    def table(self) -> Any:
        """Its `Table` or its `Records`."""
        if not isinstance(self.task, Table | Records):
            raise ConfigError("This model did not learn its rules from examples. See `enso learn`.")
        return self.task

    def _rows(self, rows: Any, **reading: Unpack[Reading]) -> list[Row]:
        """Reads a table. What the reader left out is logged as a warning."""
        found = list((reader := self.table.reader(**reading)).read(rows))
        log.log(logging.WARNING if reader.notes else logging.INFO, reader.account())
        if isinstance(rows, str) and os.path.isfile(rows):
            log.warning("%r was read as text. To read the file of that name, pass a Path.", rows)
        return found

    def _records(self, puzzles: Any, **reading: Unpack[Reading]) -> list[Record]:
        if not isinstance(self.task, GridTask):
            return list(self.table.records(self._rows(puzzles, **reading)))
        decoding = Decoding(TableReader(**reading).encoding)  # which refuses an unknown keyword
        entries = _as_entries(puzzles, self.task.rules.digits, decoding)
        for note in decoding.notes:
            log.warning(note)
        return list(map(self.task.to_record, entries))

    def solve(
        self,
        puzzles: str | Path | Iterable[Any],
        *,
        steps: int | None = None,
        seed: int = 0,
        fallback: Fallback = None,
        seconds: float | None = None,
        simplify: bool = True,
        **reading: Unpack[Reading],
    ) -> list[Result]:
        """One result for each puzzle, in order.

        `puzzles` is text in any form that the reader takes, a `Path`, one grid or row, or a list, array or DataFrame
        of them. With `fallback="exact"`, an exact solver may answer, as it may for a learned model unless that is
        `"none"`. `simplify` is for those and the general model.
        `question`, `answer`, `columns`, `header` and `encoding` say how to read a table.
        """
        request = self.request(steps, seed, seconds, fallback, simplify)
        return list(self.solve_records(self._records(puzzles, **reading), request))

    def solve_records(
        self, records: Sequence[Record], request: Request, counts_solutions: bool = True
    ) -> Iterator[Result]:
        faults = [why_invalid(record, counts_solutions) for record in records]
        results = self.engine.solve(
            [one.instance for one, fault in zip(records, faults, strict=True) if not fault], request
        )
        for (line, instance, _), fault in zip(records, faults, strict=True):
            try:
                result = Result(line, "", "invalid", reason=fault) if fault else next(results)
            except InterruptedSearch as stop:
                raise InterruptedSearch(replace(stop.result, line=line, puzzle=_as_asked(instance))) from None
            is_open = request.fallback == "exact" and result.status == "unsolved" and not result.impossible
            if is_open and isinstance(instance, Puzzle) and (instance.rules.digits <= 9 or not self.takes_problems):
                result = _finished_exactly(result, instance)
            yield replace(result, line=line, puzzle=_as_asked(instance))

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
        """Runs chains on each core, for ten seconds unless a budget is given.

        Ctrl-C raises a `KeyboardInterrupt` whose `result` holds the best assignment so far.
        """
        self._check_problem(problem)
        return next(self.engine.solve([problem], self.request(steps, seed, seconds, fallback, simplify)))

    def check(self, rows: Any, **reading: Unpack[Reading]) -> list[Check]:
        """For each row, whether it fits what was learned, and the cells at fault. `rows` are as for `solve`."""
        return list(self.engine.check(self._rows(rows, **reading), self.table))

    def energy(self, questions: Any, answers: Any) -> NDArray[np.float64]:
        """The learned energy of each pair; lower is better. Each argument takes what `solve` does."""
        table, encoded = self.table, []
        if isinstance(table, Records):
            asked = [self._checked(record) for record in self._records(questions)]
            answers = (
                [answers]
                if len(asked) == 1 and np.ndim(answers) == 2 - asked[0].learned.layout.is_flat
                else list(answers)
            )
            require(len(asked) == len(answers), "Give as many answers as questions.")
            return self.engine.energies(asked, plain(answers))
        for what, given, reader in (
            ("question", questions, table.reader()),
            ("answer", answers, table.answer_reader()),
        ):
            rows = []
            for row in reader.read(given):
                try:
                    if row.fault:
                        raise DataError(row.fault)
                    rows.append(table.encode(row.question, reader.known.cells, 0, what, row.padding))
                except DataError as error:
                    raise DataError(f"{what} {row.line}: {error}") from None
            encoded.append(np.array(rows, int).reshape(-1, table.rules.cells))
        require(len(encoded[0]) == len(encoded[1]), "Give as many answers as questions.")
        return self.engine.energies(*encoded)

    def rules(self) -> Problem:
        """The learned rules. A candidate is `(cell, symbol)`: a column's name or a number from 1, and text."""
        return self.engine.rules()

    def problem(self, question: Any) -> Problem:
        """The learned energy of one question's answers, with candidates as in `rules()`."""
        return self.engine.problem(self._one(question).clues)

    @staticmethod
    def _checked(record: Record) -> Any:
        if record.fault:
            raise DataError(f"question {record.line}: {record.fault}")
        return record.instance

    def _one(self, puzzle: Any) -> Any:
        (_, instance, fault), *others = self._records(puzzle) or [Record(1, None, "no row")]
        if fault or others:
            raise DataError(f"expected one puzzle, and found {1 + len(others)}" if others else fault)
        return instance

    def save(self, path: str | Path) -> None:
        """Writes what `enso.learn` gave, as a file for `enso.load` and the commands."""
        require(self.file, "This model was loaded from a file. Copy that.")
        require(str(path).endswith(".safetensors"), "The file's name must end in .safetensors")
        write_bytes(Path(path).expanduser(), self.file)

    def trace(
        self,
        puzzle: Grids | str | Instance | Problem,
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
        asked: Any = puzzle
        if not isinstance(
            puzzle, Instance | Problem if isinstance(self.task, Records) else Instance | Problem | np.ndarray
        ):
            asked = self._one(puzzle)
        if isinstance(asked, Instance):
            asked = asked.clues if isinstance(asked, Puzzle | Question | RecordQuestion) else asked.problem()
        if not isinstance(asked, Problem | RecordQuestion):
            self.task.rules.check_cells(asked.size)
            asked = asked.ravel().astype(np.min_scalar_type(self.task.rules.digits))
        settings = self.request(steps or min(DEFAULT_STEPS, self.engine.settings.steps), seed, noise=noise).settings
        return self.engine.trace(asked, settings, int(seed), settings.steps if internals else detail, internals)

    def trace_problem(self, problem: Problem, *, detail: int = 200, **options: Any) -> Iterator[Moment]:
        """As `trace`, with the same keywords."""
        self._check_problem(problem)
        return self.trace(problem, detail=detail, **options)
