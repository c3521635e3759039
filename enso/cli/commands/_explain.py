"""Draw one chain's trajectory, as an animated GIF or a PNG strip."""

import argparse
import sys
from pathlib import Path

from enso.cli.commands import _flags as flags
from enso.errors import DataError, require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PUZZLE|FILE|-", help="of a file, the first puzzle")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .gif or a .png")
    flags.add_checkpoint(parser)
    flags.add_task(parser)
    flags.add_table_flags(parser)
    flags.add_steps(parser)
    flags.add_seed(parser)
    parser.add_argument("--noise", type=float, metavar="X", help="scales the model's noise (default: 1)")


def run(options: argparse.Namespace) -> int:
    from enso.api import _why_invalid
    from enso.report.trajectory import Trajectory, save_animation, save_strip

    savers = {".gif": save_animation, ".png": save_strip}
    require(options.out.suffix.lower() in savers, "--out must end in .gif or .png")
    _, (record, *others), solver = flags.open_input(options.source, options)
    if fault := _why_invalid(record):
        raise DataError(f"line {record.line}: {fault}")
    if others:
        print(f"Drawing the first of {len(others) + 1:,} puzzles.", file=sys.stderr)
    detail = 200 if solver.takes_problems else 2000
    trajectory = Trajectory._record(
        record.instance, solver._trace(record.instance, options.steps, options.seed, options.noise, detail)
    )
    savers[options.out.suffix.lower()](trajectory, options.out)
    print(f"{trajectory.verdict}. Wrote {options.out}", file=sys.stderr)
    return 0 if trajectory.is_solved or not trajectory.instance.is_checked else 1
