"""Draw one chain's trajectory, as an animated GIF or a PNG strip."""

import argparse
import sys
from pathlib import Path

from enso.cli import flags
from enso.errors import DataError, require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PUZZLE|FILE|-", help="of a file, the first puzzle")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .gif or a .png")
    flags.add_checkpoint(parser)
    flags.add_task(parser)
    flags.add_steps(parser)
    flags.add_seed(parser)
    parser.add_argument("--noise", type=float, metavar="X", help="scales the model's noise (default: 1)")


def run(options: argparse.Namespace) -> int:
    from enso.api import find_fault
    from enso.report.trajectory import ProblemTrajectory, Trajectory, save_animation, save_strip
    from enso.tasks.sudoku.rules import from_text

    savers = {".gif": save_animation, ".png": save_strip}
    require(options.out.suffix.lower() in savers, "--out must end in .gif or .png")
    posed, solver = flags.open_source_and_solver(options.source, options)
    (record, *others), asked = (
        posed.as_records(),
        {"steps": options.steps, "seed": options.seed, "noise": options.noise},
    )
    if fault := find_fault(posed.entries[0], solver.task.rules) if posed.entries else record.fault:
        raise DataError(f"line {record.line}: {fault}")
    if others:
        print(f"Drawing the first of {len(others) + 1:,} puzzles.", file=sys.stderr)
    trajectory: Trajectory | ProblemTrajectory
    if posed.entries:
        puzzle, detail = from_text(posed.entries[0].puzzle), 200 if solver.takes_problems else 2000
        trajectory = Trajectory(puzzle, list(solver.trace(puzzle, detail=detail, **asked)), solver.task.rules)
    else:
        assert record.instance
        trajectory = ProblemTrajectory.record(record.instance, solver.trace_problem(record.instance.problem(), **asked))
    savers[options.out.suffix.lower()](trajectory, options.out)
    print(f"{trajectory.verdict}. Wrote {options.out}", file=sys.stderr)
    return 0 if trajectory.is_solved else 1
