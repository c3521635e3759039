"""Flags and inputs that several commands share."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enso.errors import DataError, require

if TYPE_CHECKING:
    from enso.api import Solver
    from enso.tasks.base import Record, Task
_BOARD_SIDES = (4, 6, 8, 10, 12, 14, 15, 16, 18, 20, 21, 22, 24, 25)


def whole_number(least: int, most: int = 2**62 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,30}", text) or not least <= int(text) <= most:
            upper = f" to {most}" if most < 2**62 - 1 else ""
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least}{upper}")
        return int(text)

    return parse


def add_count(parser: argparse.ArgumentParser, flag: str, meaning: str, default: int | None = None) -> None:
    meaning += f" (default: {default})" * bool(default)
    parser.add_argument(flag, type=whole_number(1), default=default, metavar="N", help=meaning)


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    choices = (
        "a checkpoint, weights or run folder, `shipped`, `learned`, `general` or `general9` (default: by the input)"
    )
    parser.add_argument("--checkpoint", metavar="P", help=choices)
    add_plugin(parser)


def add_plugin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="MODULE", help="import it first; may be repeated"
    )


def add_task(parser: argparse.ArgumentParser) -> None:
    choices = (
        "sudoku, sudokuN, sudokuHxW, killer, latin, sat, opb, colouring, queens, exact_cover (default: from the file)"
    )
    parser.add_argument("--task", metavar="NAME", help=choices)
    parser.add_argument("--colours", "--colors", type=whole_number(1), metavar="N", help="for a graph")


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--blank", metavar="MARK", help="in a table's rows, a hidden cell besides . and ?, such as 0")
    first_row = "whether a table's first row names its columns (default: by how it looks)"
    parser.add_argument("--header", action=argparse.BooleanOptionalAction, help=first_row)
    which = "by name, by a pattern such as 'day_*', or by number from 1"
    parser.add_argument("--question", metavar="A,B", help=f"the question's columns, {which} (default: the model's)")
    parser.add_argument("--answer", metavar="A,B", help="the answer's columns, likewise")
    parser.add_argument(
        "--columns", metavar="A,B", help="the columns of rows that are no pairs (default: all but ids and empty ones)"
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="such as shift_jis (default: UTF-8, or a guess that is named)"
    )


def reading(options: argparse.Namespace) -> dict[str, Any]:
    """What the table flags say, as keywords of a reader."""
    from enso.files.tables import Reading

    return {key: getattr(options, key) for key in Reading.__annotations__}


def seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return float(text)


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole_number(0, 2**32 - 1), default=0, metavar="N", help="default: 0")


def add_steps(parser: argparse.ArgumentParser) -> None:
    add_count(parser, "--steps", "Langevin steps for each chain (default: 262144 for the shipped model)")


def _names_a_file(source: str) -> bool:
    """A missing file should be reported as one, and not as a bad puzzle."""
    has_cells = len(re.findall(r"[\d._*?xXo-]", source)) >= max(20, len(source) / 4)
    if re.fullmatch(r"\d+x\d+\w*:[\w:]+|(?i:queens \d+|\d+ queens)|[\d.]{16}", source):
        return os.path.exists(source)
    return os.path.exists(source) or not has_cells or bool(re.search(r"\.[a-w]\w+$", source))


def standard_input() -> bytes:
    from enso.files.streams import MAX_DOCUMENT_BYTES, too_large

    if len(content := sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1)) > MAX_DOCUMENT_BYTES:
        raise DataError(f"standard input: the input is {too_large(MAX_DOCUMENT_BYTES)}")
    return content


def read_input(
    source: str, task: "Task | str | None" = None, colours: int | None = None, encoding: str | None = None
) -> "tuple[Task, list[Record]]":
    """`source` is a file, `-` for standard input, or the puzzle itself. At least one record is readable."""
    from enso.files.streams import MAX_DOCUMENT_BYTES, Decoding, open_puzzle_file, too_large
    from enso.tasks.detection import read_problems
    from enso.tasks.sudoku.reader import describe_skipped

    if source == "-":
        name, path, content = "standard input", "", standard_input()
    elif _names_a_file(source):
        with open_puzzle_file(Path(os.path.expanduser(source)), MAX_DOCUMENT_BYTES) as stream:
            name, path, content = source, stream.name, stream.read(MAX_DOCUMENT_BYTES + 1)
    else:
        name, path, content = "the argument", "", source.encode("utf-8-sig", "replace")
    skipped, decoding = list[int](), Decoding(encoding)
    try:
        if len(content) > MAX_DOCUMENT_BYTES:
            raise DataError(f"the input is {too_large(MAX_DOCUMENT_BYTES)}")
        found, records = read_problems(content, path, task, colours, skipped, decoding)
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    if not records:
        raise DataError(
            f"no puzzle was found in {name}" + ". If it is no Sudoku, say what it is with --task" * (not task)
        )
    if all(record.fault for record in records):
        line, _, fault = records[0]
        place = "" if fault.startswith("line ") else f"line {line}: "
        cells = int(count[1]) if (count := re.match(r"(\d+) cells, not", fault)) and not task else 0
        side = next((side for side in _BOARD_SIDES if side**2 == cells or side == cells == len(records)), None)
        advice = f". For a {side} x {side} board, add --task sudoku{side}" * bool(side)
        raise DataError(f"no puzzle could be read from {name}; {place}{fault}{advice}")
    notes = (note for record in records if record.instance for note in record.instance.notes)
    for note in dict.fromkeys([*decoding.notes, *notes]):
        print(f"Note: {note}", file=sys.stderr)
    if skipped:
        print(describe_skipped(skipped), file=sys.stderr)
    return found, records


def read_rows(source: str, task: Any, options: argparse.Namespace) -> list[Any]:
    """`source` is a file, `-` for standard input, or the row itself. It says what the reader decided."""
    reader, path = task.reader(**reading(options)), Path(os.path.expanduser(source))
    is_typed = not os.path.exists(path) and not (_names_a_file(source) and all(one.fault for one in task.read(source)))
    try:
        rows = list(reader.read(standard_input() if source == "-" else source if is_typed else path))
    except DataError as error:
        raise DataError(
            str(error) if source == "-" or is_typed or str(path) in str(error) else f"{source}: {error}"
        ) from None
    if len(rows) > 1 or reader.notes or not is_typed:
        print(reader.account(), file=sys.stderr)
    return rows


def require_a_readable(source: str, faults: "Sequence[tuple[int, str | None]]") -> None:
    if all(fault for _, fault in faults):
        cause = "".join(f"; line {line}: {fault}" for line, fault in faults[:1])
        raise DataError(f"no row could be read from {'standard input' if source == '-' else source[:80]}{cause}")


def load_model(checkpoint: str) -> "Solver":
    """As `enso.load`, with its warning on standard error."""
    from enso.api import Solver
    from enso.engine import open_engine

    if (model := Solver(open_engine(checkpoint))).warning:
        print(f"Warning: {model.warning}", file=sys.stderr)
    return model


def open_input(source: str, options: argparse.Namespace) -> "tuple[Task, list[Record], Solver]":
    """A model that knows one kind of row says how the file is read. Otherwise the file says which model is needed."""
    from enso.tasks.grid import SUDOKU, GridTask
    from enso.tasks.records import Records
    from enso.tasks.table import Table

    solver = load_model(options.checkpoint) if options.checkpoint else None
    asked, colours, blank, encoding = (
        getattr(options, name, None) for name in ("task", "colours", "blank", "encoding")
    )
    if solver and isinstance(own := solver.task, Table | Records):
        require(asked in (None, own.spec["name"]), f"{options.checkpoint} knows only its own table. Drop --task.")
        table = own.with_blank(blank)
        records = list(table.records(read_rows(source, table, options)))
        require_a_readable(source, [(one.line, one.fault) for one in records])
        return table, records, solver
    for flag in ("question", "answer"):
        require(
            not getattr(options, flag, None), f"--{flag} is for a model that learned from a table: pass --checkpoint."
        )
    if solver and not solver.takes_problems:
        task, records = read_input(source, asked or solver.task, colours, encoding)
        require(task == solver.task, f"{options.checkpoint} knows only {solver.task}. Drop --checkpoint or --task.")
        return task, records, solver
    task, records = read_input(source, asked, colours, encoding)
    require(colours is None or hasattr(task, "colours"), "--colours is only for graphs.")
    solver = solver or load_model("shipped" if task == SUDOKU else "general")
    return task, records, solver.for_task(task) if isinstance(task, GridTask) else solver
