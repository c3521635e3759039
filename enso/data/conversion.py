"""One pass in bounded memory from a puzzle file to checked blocks of puzzles and solutions."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from enso.data.store import Blocks
from enso.errors import DataError
from enso.files.cells import HIDDEN
from enso.files.layout import Row
from enso.files.streams import MAX_STREAM_BYTES, Decoding, files_behind, open_puzzle_file
from enso.files.structured import augmentation_groups
from enso.files.tables import TableReader
from enso.system.machine import progress_bar
from enso.tasks.problem import Array
from enso.tasks.sudoku.cells import Entry
from enso.tasks.sudoku.exact import are_solutions, count_ambiguous, solve_exactly, tables_of
from enso.tasks.sudoku.reader import describe_skipped, read_stream
from enso.tasks.sudoku.rules import Grids, Rules, from_text
from enso.tasks.table import Table

log = logging.getLogger(__name__)
_BLOCK_ROWS, _BLOCK_CELLS = 4096, 2**19
_BLOCKS_IN_FLIGHT = 8
_FAULTS_SHOWN = 10
_LONGEST_ACCOUNT = 1000  # characters: it must fit a store's header
_NEVER_BY_CHANCE = 50  # rows that show a symbol, if none hides it
_NODES_TO_COUNT = 1000  # a row that has its solution is searched this far for a second


def _mend(entry: Entry, puzzle: Grids, solution: Grids, rules: Rules) -> str | None:
    """Fill in a missing solution, or say what is wrong with the row."""
    if entry.fault:
        return entry.fault
    if entry.solution_fault:
        return f"in the solution, {entry.solution_fault}"
    if clash := rules.describe_clash(puzzle, entry.alphabet):
        return clash
    if entry.solution:
        return "the solution " + (
            "contradicts a clue" if rules.satisfied_groups(solution).all() else "breaks the rules"
        )
    result = solve_exactly(puzzle, rules)
    solution[:] = result.grid
    return result.fault


def check_block(entries: list[Entry], rules: Rules) -> tuple[Grids, Grids, dict[int, str]]:
    """The good rows, and a message for each bad one, by its place."""
    no_grid = "0" * rules.cells
    puzzles = from_text("".join([entry.puzzle or no_grid for entry in entries])).reshape(len(entries), -1)
    solutions = from_text("".join([entry.solution or no_grid for entry in entries])).reshape(len(entries), -1)
    good, faults = are_solutions(tables_of(rules), solutions, puzzles), {}
    for row in np.flatnonzero(~good):
        fault = _mend(entries[row], puzzles[row], solutions[row], rules)
        good[row] = fault is None
        if fault:
            faults[int(row)] = f"line {entries[row].line}: {fault}"
    return puzzles[good], solutions[good], faults


def _encode_block(rows: list[Row], task: Table) -> tuple[Array, Array, dict[int, str]]:
    pairs, faults = [], {}
    for place, row in enumerate(rows):
        try:
            if row.fault:
                raise DataError(row.fault)
            pairs.append(task.encode_pair(row))
        except DataError as error:
            faults[place] = f"line {row.line}: {str(error).removeprefix(f'line {row.line}: ')}"
    cells = np.array(pairs, np.uint16).reshape(len(pairs), 2, task.rules.cells)
    return cells[:, 0], cells[:, 1], faults


@contextmanager
def _rows_of(
    path: Path, offset: int, limit: int | None, read: Callable[[BinaryIO], Iterator[Any]], doing: str
) -> Iterator[Iterator[Any]]:
    """`offset` and `limit` count the file's rows, bad ones too."""

    def tracked() -> Iterator[Any]:
        for at, row in enumerate(islice(read(stream), offset, None if limit is None else offset + limit)):
            if not at % _BLOCK_ROWS and not stream.closed:
                progress.update(bar, completed=stream.tell())
            yield row

    with open_puzzle_file(path, MAX_STREAM_BYTES) as stream, progress_bar() as progress:
        log.info("%s %s", doing, path)
        bar = progress.add_task(doing, total=files_behind(path)[0].stat().st_size)
        try:
            yield tracked()
        except DataError as error:
            raise DataError(f"{path}: {error}") from None


def hold_questions(rows: Iterable[Row], blank: str | None) -> bool:
    """Whether the rows are pairs whose questions are more than their answers with some cells hidden.

    A question is only that if one mark does all the hiding, no answer holds it, and it hides any symbol.
    """
    marks, hidden, in_answers, shown = set[str](), set[str](), set[str](), Counter[str]()
    for row in (row for row in rows if not row.fault):
        if row.answer is None:
            return False
        for asked, held in set(zip(row.question, row.answer, strict=False)):
            if asked == held:
                shown[held] += 1
            else:
                marks.add(asked)
                hidden.add(held)
        in_answers.update(row.answer)
        has_two_marks = len((marks | {blank or ""}) - {*HIDDEN}) > 1
        if len(row.question) != len(row.answer) or has_two_marks or in_answers & {*marks - {"", blank}, *row.padding}:
            return True
    return any(
        count >= _NEVER_BY_CHANCE for word, count in shown.items() if hidden and word not in {*hidden, *HIDDEN, blank}
    )


def survey(path: Path, offset: int, limit: int | None, task: Table, reader: TableReader) -> Table:
    """A first pass, for the sizes and the alphabet."""
    with _rows_of(path, offset, limit, partial(reader.read_stream, max_bytes=MAX_STREAM_BYTES), "Reading") as rows:
        return task.fitted(rows, reader)


def convert(
    path: Path,
    offset: int,
    limit: int | None,
    skip_bad_rows: bool,
    notes: dict[str, Any],
    rules: Rules,
    table: Table | None = None,
    reader: TableReader | None = None,
    encoding: str | None = None,
) -> Blocks:
    """Boards with `rules`, or the rows of a `table`. `notes` gets counts of the odd ones."""
    kept = skipped = ambiguous = 0
    counting: deque[Future[int]] = deque()
    titles, groups = list[int](), augmentation_groups(path)
    decoding = Decoding(encoding)
    read: Any = (
        reader.read_stream if reader else partial(read_stream, side=rules.digits, skipped=titles, decoding=decoding)
    )
    with (
        _rows_of(path, offset, limit, partial(read, max_bytes=MAX_STREAM_BYTES), "Packing") as rows,
        ThreadPoolExecutor(1) as pool,
    ):
        while block := list(islice(rows, min(_BLOCK_ROWS, _BLOCK_CELLS // rules.cells))):
            puzzles, solutions, faults = _encode_block(block, table) if table else check_block(block, rules)
            if faults and not skip_bad_rows:
                raise DataError(f"{faults[min(faults)]}. Mend it, or pass data.skip_bad_rows=true.")
            for fault in list(faults.values())[: max(0, _FAULTS_SHOWN - skipped)]:
                log.warning("%s: skipped %s", path, fault)
            first = offset + kept + skipped
            kept, skipped = kept + len(puzzles), skipped + len(faults)
            if rules:
                counting.append(pool.submit(count_ambiguous, tables_of(rules), puzzles, _NODES_TO_COUNT))
            if len(counting) > _BLOCKS_IN_FLIGHT:
                ambiguous += counting.popleft().result()
            own_groups = () if groups is None else (np.delete(groups[first : first + len(block)], list(faults)),)
            yield puzzles, solutions, *own_groups
    if not kept:
        raise DataError(f"{path} holds no usable puzzle" + (f" after row {offset}." if offset else "."))
    account = reader.account() if reader else " ".join(decoding.notes + [describe_skipped(titles)] * bool(titles))
    notes["account"] = account[:_LONGEST_ACCOUNT]
    notes |= {"skipped_rows": skipped, "ambiguous_rows": ambiguous + sum(count.result() for count in counting)}
