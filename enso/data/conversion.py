"""One pass in bounded memory from a puzzle file to checked blocks of puzzles and solutions."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from enso.errors import DataError
from enso.system.progress import progress_bar
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.reader import MAX_STREAM_BYTES, Entry, open_puzzle_file, read_stream
from enso.tasks.sudoku.rules import CLASSIC, Grids, from_text

log = logging.getLogger(__name__)
_BLOCK_ROWS = 4096
_FAULTS_SHOWN = 10
_NO_GRID = "0" * CLASSIC.cells


def _mend(entry: Entry, puzzle: Grids, solution: Grids) -> str | None:
    """Fill in a missing solution, or say what is wrong with the row."""
    if entry.fault:
        return entry.fault
    if entry.solution_fault:
        return f"in the solution, {entry.solution_fault}"
    if clash := CLASSIC.describe_clash(puzzle):
        return clash
    if entry.solution:
        return (
            "the solution contradicts a clue"
            if CLASSIC.satisfied_groups(solution).all()
            else "the solution breaks the rules"
        )
    result = solve_exactly(puzzle)
    solution[:] = result.grid
    return result.fault


def check_block(entries: list[Entry]) -> tuple[Grids, Grids, list[str]]:
    """The good rows, and a message for each bad one."""
    puzzles = from_text("".join([entry.puzzle or _NO_GRID for entry in entries])).reshape(len(entries), -1)
    solutions = from_text("".join([entry.solution or _NO_GRID for entry in entries])).reshape(len(entries), -1)
    good, faults = CLASSIC.is_solution(solutions, puzzles), []
    for row in np.flatnonzero(~good):
        fault = _mend(entries[row], puzzles[row], solutions[row])
        good[row] = fault is None
        if fault:
            faults.append(f"line {entries[row].line}: {fault}")
    return puzzles[good], solutions[good], faults


def convert(
    path: Path, offset: int, limit: int | None, skip_bad_rows: bool, notes: dict[str, Any]
) -> Iterator[tuple[Grids, Grids]]:
    """`offset` and `limit` count the file's rows, bad ones too. `notes` gets the number skipped."""
    kept = skipped = 0
    with open_puzzle_file(path, MAX_STREAM_BYTES) as stream, progress_bar() as progress:
        log.info("Packing %s", path)
        task = progress.add_task("Packing", total=path.stat().st_size)
        entries = islice(read_stream(stream, MAX_STREAM_BYTES), offset, None if limit is None else offset + limit)
        try:
            while block := list(islice(entries, _BLOCK_ROWS)):
                puzzles, solutions, faults = check_block(block)
                if faults and not skip_bad_rows:
                    raise DataError(f"{faults[0]}. Mend it, or pass data.skip_bad_rows=true.")
                for fault in faults[: max(0, _FAULTS_SHOWN - skipped)]:
                    log.warning("%s: skipped %s", path, fault)
                kept, skipped = kept + len(puzzles), skipped + len(faults)
                yield puzzles, solutions
                if not stream.closed:
                    progress.update(task, completed=stream.tell())
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
    if not kept:
        raise DataError(f"{path} holds no usable puzzle" + (f" after row {offset}." if offset else "."))
    notes["skipped_rows"] = skipped
