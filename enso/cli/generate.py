"""`enso generate`."""

import argparse
import json
import sys
from pathlib import Path

from enso.cli import flags
from enso.errors import ConfigError
from enso.system.writing import write_text

_LEVELS = ("easy", "medium", "minimal", "hard", "extreme")


def add_generate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", "-n", type=flags.whole_number(1, 10**7), default=1, metavar="N", help="default: 1")
    parser.add_argument("--difficulty", choices=_LEVELS, default="medium", help="default: medium")
    parser.add_argument("--task", default="sudoku9", metavar="sudokuN|sudokuHxW", help="default: sudoku9")
    parser.add_argument("--plugin", action="append", default=[], metavar="MODULE", help="import it first")
    flags.add_seed(parser)
    formats = "csv and json add solutions (default: line, or --out's suffix)"
    parser.add_argument("--format", choices=("line", "grid", "csv", "json"), help=formats)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")


def run_generate(options: argparse.Namespace) -> int:
    """Make Sudokus that have exactly one solution."""
    from enso.system.machine import tracked
    from enso.tasks.detection import task_named
    from enso.tasks.grid import GridTask, format_board
    from enso.tasks.sudoku.generator import DIFFICULTIES, generate
    from enso.tasks.sudoku.rules import to_text

    if not isinstance(task := task_named(getattr(options, "task", "sudoku9")), GridTask):
        raise ConfigError("`enso generate` makes puzzles of a fixed board, such as --task sudoku16.")
    rules = task.rules
    suffix = options.out.suffix.removeprefix(".") if options.out else None
    form = options.format or (suffix if suffix in ("csv", "json") else "line")
    puzzles = generate(options.count, DIFFICULTIES[options.difficulty].scaled_to(rules), options.seed, rules)
    made = tracked(puzzles, options.count, "Generating")
    rows = [(to_text(one.puzzle).replace("0", "."), to_text(one.solution), one.nodes) for one in made]
    if form == "json":
        text = json.dumps([dict(zip(("puzzle", "solution", "nodes"), row, strict=True)) for row in rows], indent=1)
    elif form == "csv":
        text = "\n".join(["puzzle,solution,nodes", *(",".join(map(str, row)) for row in rows)])
    else:
        text = ("\n\n" if form == "grid" else "\n").join(
            format_board(p, rules) if form == "grid" else p for p, *_ in rows
        )
    if options.out:
        write_text(options.out, text + "\n")
    else:
        sys.stdout.write(text + "\n")
    return 0
