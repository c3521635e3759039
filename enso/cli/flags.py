"""Flags and inputs that several commands share."""

import argparse
import io
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from enso.errors import DataError

if TYPE_CHECKING:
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
        "--checkpoint", metavar="P", help="a checkpoint, weights file or run folder (default: the shipped model)"
    )


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole_number(0, 2**32 - 1), default=0, metavar="N", help="default: 0")


def add_steps(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--steps",
        type=whole_number(1),
        metavar="N",
        help="Langevin steps for each chain (default: 262144 for a factor model)",
    )


def _names_a_file(source: str) -> bool:
    """A missing file should be reported as one, and not as a bad puzzle."""
    has_cells = len(re.findall(r"[\d._*?xX-]", source)) >= max(20, len(source) / 4)
    return os.path.exists(source) or not has_cells or bool(re.search(r"\.[a-w]\w+$", source))


def read_entries(source: str) -> "list[Entry]":
    """`source` is a file, `-` for standard input, or the puzzle itself. At least one entry is readable."""
    from enso.tasks.sudoku.reader import MAX_DOCUMENT_BYTES, open_puzzle_file, read_stream

    if source == "-":
        name, stream = "standard input", sys.stdin.buffer
    elif _names_a_file(source):
        name, stream = source, open_puzzle_file(Path(source), MAX_DOCUMENT_BYTES)
    else:
        name, stream = "the argument", io.BytesIO(source.encode(errors="replace"))
    try:
        entries = list(read_stream(stream))
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    if not entries:
        raise DataError(f"no puzzle was found in {name}")
    if all(entry.fault for entry in entries):
        raise DataError(f"no puzzle could be read from {name}; line {entries[0].line}: {entries[0].fault}")
    return entries
