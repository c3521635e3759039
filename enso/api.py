"""`enso.load().solve(puzzles)`."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from enso.errors import DataError, require
from enso.inference.engines import Engine
from enso.solvers.settings import SolverSettings
from enso.solvers.trace import Moment
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.reader import MAX_DOCUMENT_BYTES, Entry, open_puzzle_file, read_stream, read_text
from enso.tasks.sudoku.rules import CLASSIC, Grids, from_text, to_text

Fallback = Literal["exact"] | None


@dataclass(frozen=True)
class Result:
    """`solution` is set only after a check against the rules and the clues."""

    line: int  # in the text or file, or the place in the list, from 1
    puzzle: str  # 81 digits, with 0 for a blank; empty if unreadable
    status: Literal["solved", "unsolved", "invalid"]
    solution: str | None = None
    solved_by: Literal["langevin", "exact"] | None = None
    steps: int = 0
    reason: str | None = None

    @property
    def solved(self) -> bool:
        return self.status == "solved"


def find_fault(entry: Entry) -> str | None:
    """Why a puzzle cannot be posed. The exact solver counts solutions here, and its grid is dropped."""
    if entry.fault:
        return entry.fault
    puzzle = from_text(entry.puzzle)
    return CLASSIC.describe_clash(puzzle) or solve_exactly(puzzle).fault


def read_one(text: str, check: bool = True) -> Grids:
    """Raises `DataError` unless the text holds one puzzle. With `check`, it must have one solution."""
    entries = read_text(text)
    if len(entries) != 1:
        raise DataError(f"expected one puzzle, and found {len(entries)}")
    if fault := find_fault(entries[0]) if check else entries[0].fault:
        raise DataError(fault)
    return from_text(entries[0].puzzle)


def _as_entry(place: int, puzzle: Any) -> Entry:
    try:
        text = puzzle if isinstance(puzzle, str) else json.dumps([puzzle], default=lambda array: array.tolist())
        found = read_text(text)
    except (DataError, AttributeError) as error:
        return Entry(place, fault=str(error) if isinstance(error, DataError) else "neither text nor numbers")
    return found[0]._replace(line=place) if len(found) == 1 else Entry(place, fault=f"{len(found)} puzzles, not 1")


def _as_entries(puzzles: Any) -> list[Entry]:
    if isinstance(puzzles, Path):
        with open_puzzle_file(puzzles, MAX_DOCUMENT_BYTES) as stream:
            return list(read_stream(stream))
    if isinstance(puzzles, str | bytes):
        entries = read_text(puzzles) if isinstance(puzzles, str) else list(read_stream(io.BytesIO(puzzles)))
        return entries or [Entry(1, fault="no puzzle was found in the text; give a file as a Path")]
    items = puzzles.tolist() if hasattr(puzzles, "tolist") else list(puzzles)
    is_flat_grid = bool(items) and all(isinstance(item, int | np.integer) for item in items)
    is_rows = len(items) == CLASSIC.digits and all(
        hasattr(row, "__len__") and len(row) == CLASSIC.digits and np.isscalar(row[0]) for row in items
    )
    return [_as_entry(place, item) for place, item in enumerate([items] if is_flat_grid or is_rows else items, 1)]


class Solver:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def _settings(self, steps: int | None, seed: int, noise: float | None = None) -> SolverSettings:
        own = self.engine.settings
        require(
            steps is None or (isinstance(steps, int) and 0 < steps < 2**62), "steps must be a whole number, from 1."
        )
        require(isinstance(seed, int) and 0 <= seed < 2**62, "seed must be a whole number, from 0.")
        require(noise is None or 0 <= noise <= 100, "noise must lie between 0 and 100.")
        return replace(own, steps=steps or own.steps, noise_scale=own.noise_scale * (1 if noise is None else noise))

    def solve(
        self, puzzles: str | Path | Iterable[Any], *, steps: int | None = None, seed: int = 0, fallback: Fallback = None
    ) -> list[Result]:
        """One result for each puzzle, in order.

        `puzzles` is text in any form that the reader takes, a `Path`, one grid of numbers, or a list
        or array of puzzles. With `fallback="exact"`, the exact solver answers where the model did not.
        """
        return list(self.solve_entries(_as_entries(puzzles), steps=steps, seed=seed, fallback=fallback))

    def solve_entries(
        self, entries: Sequence[Entry], *, steps: int | None = None, seed: int = 0, fallback: Fallback = None
    ) -> Iterator[Result]:
        require(fallback in (None, "exact"), 'fallback must be None or "exact".')
        settings, faults = self._settings(steps, seed), [find_fault(entry) for entry in entries]
        posed = [from_text(entry.puzzle) for entry, fault in zip(entries, faults, strict=True) if not fault]
        attempts = zip(posed, self.engine.attempt(posed, settings, seed), strict=True)
        for entry, fault in zip(entries, faults, strict=True):
            if fault:
                yield Result(entry.line, entry.puzzle, "invalid", reason=fault)
                continue
            puzzle, (grid, used) = next(attempts)
            if CLASSIC.is_solution(grid, puzzle):
                yield Result(entry.line, entry.puzzle, "solved", to_text(grid), "langevin", used)
            elif fallback and CLASSIC.is_solution(grid := solve_exactly(puzzle).grid, puzzle):
                yield Result(entry.line, entry.puzzle, "solved", to_text(grid), "exact", used)
            else:
                yield Result(
                    entry.line, entry.puzzle, "unsolved", steps=used, reason=f"no valid grid within {used:,} steps"
                )

    def trace(
        self, puzzle: Grids, *, steps: int | None = None, seed: int = 0, noise: float | None = None, detail: int = 2000
    ) -> Iterator[Moment]:
        """One chain as it runs. `noise` scales the model's own. Moments thin out after `2 * detail` steps."""
        return self.engine.trace(puzzle, self._settings(steps, seed, noise), seed, detail)
