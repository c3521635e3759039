"""One pass in bounded memory from a puzzle file to checked blocks of puzzles and solutions."""

import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from enso.errors import DataError
from enso.system.progress import progress_bar
from enso.tasks.sudoku.exact import are_solutions, count_ambiguous, solve_exactly, tables_of
from enso.tasks.sudoku.reader import (
    MAX_STREAM_BYTES,
    Entry,
    describe_skipped,
    files_behind,
    open_puzzle_file,
    read_stream,
)
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules, from_text

log = logging.getLogger(__name__)
_BLOCK_ROWS = 4096
_BLOCKS_IN_FLIGHT = 8
_FAULTS_SHOWN = 10
_NODES_TO_COUNT = 1000  # a row that has its solution is searched this far for a second


def _mend(entry: Entry, puzzle: Grids, solution: Grids, rules: Rules) -> str | None:
    """Fill in a missing solution, or say what is wrong with the row."""
    if entry.fault:
        return entry.fault
    if entry.solution_fault:
        return f"in the solution, {entry.solution_fault}"
    if clash := rules.describe_clash(puzzle):
        return clash
    if entry.solution:
        return (
            "the solution contradicts a clue"
            if rules.satisfied_groups(solution).all()
            else "the solution breaks the rules"
        )
    result = solve_exactly(puzzle, rules)
    solution[:] = result.grid
    return result.fault


def check_block(entries: list[Entry], rules: Rules = CLASSIC) -> tuple[Grids, Grids, list[str]]:
    """The good rows, and a message for each bad one."""
    no_grid = "0" * rules.cells
    puzzles = from_text("".join([entry.puzzle or no_grid for entry in entries])).reshape(len(entries), -1)
    solutions = from_text("".join([entry.solution or no_grid for entry in entries])).reshape(len(entries), -1)
    good, faults = are_solutions(tables_of(rules), solutions, puzzles), []
    for row in np.flatnonzero(~good):
        fault = _mend(entries[row], puzzles[row], solutions[row], rules)
        good[row] = fault is None
        if fault:
            faults.append(f"line {entries[row].line}: {fault}")
    return puzzles[good], solutions[good], faults


def convert(
    path: Path, offset: int, limit: int | None, skip_bad_rows: bool, notes: dict[str, Any], rules: Rules = CLASSIC
) -> Iterator[tuple[Grids, Grids]]:
    """`offset` and `limit` count the file's rows, bad ones too. `notes` gets counts of the odd ones."""
    kept = skipped = 0
    counting: deque[Future[int]] = deque()
    ambiguous = 0
    remarks: list[int] = []
    with open_puzzle_file(path, MAX_STREAM_BYTES) as stream, progress_bar() as progress, ThreadPoolExecutor(1) as pool:
        log.info("Packing %s", path)
        task = progress.add_task("Packing", total=files_behind(path)[0].stat().st_size)
        entries = islice(
            read_stream(stream, MAX_STREAM_BYTES, rules.digits, remarks),
            offset,
            None if limit is None else offset + limit,
        )
        try:
            while block := list(islice(entries, _BLOCK_ROWS)):
                puzzles, solutions, faults = check_block(block, rules)
                if faults and not skip_bad_rows:
                    raise DataError(f"{faults[0]}. Mend it, or pass data.skip_bad_rows=true.")
                for fault in faults[: max(0, _FAULTS_SHOWN - skipped)]:
                    log.warning("%s: skipped %s", path, fault)
                kept, skipped = kept + len(puzzles), skipped + len(faults)
                counting.append(pool.submit(count_ambiguous, tables_of(rules), puzzles, _NODES_TO_COUNT))
                if len(counting) > _BLOCKS_IN_FLIGHT:
                    ambiguous += counting.popleft().result()
                yield puzzles, solutions
                if not stream.closed:
                    progress.update(task, completed=stream.tell())
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
    if not kept:
        raise DataError(f"{path} holds no usable puzzle" + (f" after row {offset}." if offset else "."))
    if remarks:
        log.info("%s: %s", path, describe_skipped(remarks))
    notes |= {"skipped_rows": skipped, "ambiguous_rows": ambiguous + sum(count.result() for count in counting)}
