"""Flags and inputs that several commands share."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from enso.errors import DataError, require

if TYPE_CHECKING:
    from enso.api import Solver
    from enso.inference.problem_files import Posed
    from enso.tasks.base import Task
    from enso.tasks.sudoku.reader import Entry


def whole_number(least: int, most: int = 2**62 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,30}", text) or not least <= int(text) <= most:
            upper = f" to {most}" if most < 2**62 - 1 else ""
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least}{upper}")
        return int(text)

    return parse


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--checkpoint",
        metavar="P",
        help="a checkpoint, weights file or run folder, `shipped`, `general` or `general9` (default: by the input)",
    )
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="MODULE", help="import it first; may be repeated"
    )


def add_task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--task",
        metavar="NAME",
        help="sudoku, sudokuN, sudokuHxW, killer, latin, sat, colouring, queens, exact_cover (default: from the file)",
    )
    parser.add_argument("--colours", "--colors", type=whole_number(1), metavar="N", help="for a graph")


def seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return float(text)


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole_number(0, 2**32 - 1), default=0, metavar="N", help="default: 0")


def add_steps(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--steps",
        type=whole_number(1),
        metavar="N",
        help="Langevin steps for each chain (default: 262144 for the shipped model)",
    )


def _names_a_file(source: str) -> bool:
    """A missing file should be reported as one, and not as a bad puzzle."""
    has_cells = len(re.findall(r"[\d._*?xXo-]", source)) >= max(20, len(source) / 4)
    if re.fullmatch(r"\d+x\d+\w*:\w+|(?i:queens \d+|\d+ queens)|[\d.]{16}", source):
        return os.path.exists(source)
    return os.path.exists(source) or not has_cells or bool(re.search(r"\.[a-w]\w+$", source))


def read_source(source: str, task: "Task | str | None" = None, colours: int | None = None) -> "Posed":
    """`source` is a file, `-` for standard input, or the puzzle itself. At least one record is readable."""
    from enso.inference.problem_files import read_posed
    from enso.tasks.sudoku.reader import MAX_DOCUMENT_BYTES, describe_skipped, open_puzzle_file
    from enso.tasks.sudoku.reader.decoding import too_large

    if source == "-":
        name, path, content = "standard input", "", sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1)
    elif _names_a_file(source):
        with open_puzzle_file(Path(os.path.expanduser(source)), MAX_DOCUMENT_BYTES) as stream:
            name, path, content = source, stream.name, stream.read(MAX_DOCUMENT_BYTES + 1)
    else:
        name, path, content = "the argument", "", source.encode("utf-8-sig", "replace")
    try:
        if len(content) > MAX_DOCUMENT_BYTES:
            raise DataError(f"the input is {too_large(MAX_DOCUMENT_BYTES)}")
        posed = read_posed(content, path, task, colours)
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    found = [(one.line, one.fault) for one in posed.entries] + [(one.line, one.fault) for one in posed.records]
    hint = "" if task else ". If it is no Sudoku, say what it is with --task"
    if not found:
        raise DataError(f"no puzzle was found in {name}{hint}")
    if all(fault for _, fault in found):
        line, fault = found[0]
        place = "" if fault.startswith("line ") else f"line {line}: "
        raise DataError(f"no puzzle could be read from {name}; {place}{fault}")
    if posed.skipped:
        print(describe_skipped(posed.skipped), file=sys.stderr)
    return posed


def read_entries(source: str) -> "list[Entry]":
    """`read_source`, for 9 x 9 Sudoku."""
    return read_source(source, "sudoku9").entries


def open_source_and_solver(source: str, options: argparse.Namespace) -> "tuple[Posed, Solver]":
    """A model that knows one board says how the file is read. Otherwise the file says which model is needed."""
    import enso
    from enso.tasks.grid import GridTask
    from enso.tasks.sudoku_boards import SUDOKU

    solver = enso.load(options.checkpoint) if options.checkpoint else None
    task, colours = getattr(options, "task", None), getattr(options, "colours", None)
    if solver and not solver.takes_problems:
        posed = read_source(source, task or solver.task, colours)
        require(
            posed.task == solver.task, f"{options.checkpoint} knows only {solver.task}. Drop --checkpoint or --task."
        )
        return posed, solver
    posed = read_source(source, task, colours)
    require(colours is None or hasattr(posed.task, "colours"), "--colours is only for graphs.")
    solver = solver or enso.load("shipped" if posed.task == SUDOKU else "general")
    return posed, solver.for_task(posed.task) if isinstance(posed.task, GridTask) else solver
