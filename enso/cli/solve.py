"""Solve Sudokus and other constraint problems by Langevin dynamics."""

import argparse
import csv
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from enso.cli import flags
from enso.errors import ConfigError, require
from enso.results.spreadsheets import as_text_cell
from enso.results.wording import counted

if TYPE_CHECKING:
    from enso.api import Result, Solver
    from enso.tasks.base import Record
    from enso.tasks.sudoku.rules import Rules

_LONG_ENOUGH_FOR_A_BAR = 50  # puzzles


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="FILE|PUZZLE|-", help="default: standard input")
    flags.add_checkpoint(parser)
    flags.add_task(parser)
    flags.add_steps(parser)
    parser.add_argument(
        "--seconds", type=flags.seconds, metavar="S", help="for each problem (default: 10 for the general model)"
    )
    flags.add_seed(parser)
    parser.add_argument("--format", choices=("grid", "line", "json", "csv"), default="grid", help="default: grid")
    parser.add_argument(
        "--fallback", choices=["exact"], help="let the exact solver finish a Sudoku that the model cannot, and mark it"
    )
    parser.epilog = "Exit status 0: all solved. 1: some were not. 2: wrong usage, or no puzzle could be read."


def format_grid(digits: str) -> str:
    from enso.tasks.grid import format_board
    from enso.tasks.sudoku.rules import CLASSIC

    return format_board(digits, CLASSIC)


@dataclass(frozen=True)
class _Outcome:
    """One record, in each output format."""

    fields: dict[str, Any]
    report: str
    line: str


def _invalid(fields: dict[str, Any]) -> _Outcome:
    line, reason = fields["line"], fields["reason"]
    return _Outcome(fields, f"# line {line}: invalid: {reason}", f"invalid line {line}: {reason}")


def _board_outcome(result: "Result", rules: "Rules") -> _Outcome:
    from enso.tasks.grid import format_board

    if result.status == "invalid":
        return _invalid(asdict(result))
    if not result.solution:
        return _Outcome(asdict(result), f"# line {result.line}: unsolved: {result.reason}", "unsolved")
    is_exact = result.solved_by == "exact"
    how = "by the exact solver" if is_exact else f"in {counted(result.steps, 'step')}"
    report = f"# line {result.line}: solved {how}\n{format_board(result.solution, rules)}"
    return _Outcome(asdict(result), report, result.solution + " exact" * is_exact)


def _problem_outcome(record: "Record", solver: "Solver", options: argparse.Namespace) -> _Outcome:
    fields: dict[str, Any] = dict.fromkeys(
        ("line", "status", "solution", "best", "broken_groups", "solved_by", "steps", "reason")
    )
    fields |= {"line": record.line, "steps": 0}
    if not (instance := record.instance):
        return _invalid(fields | {"status": "invalid", "reason": record.fault})
    result = solver.solve_instance(instance, options.seconds, options.seed, steps=options.steps)
    line, steps = instance.line(result.answer), counted(result.steps, "step")
    fields |= {"broken_groups": result.broken_groups, "steps": result.steps}
    if result.solved:
        report = instance.report(result.answer, True, f"line {record.line}: solved in {steps}")
        return _Outcome(fields | {"status": "solved", "solution": line, "solved_by": "langevin"}, report, line)
    if options.fallback and (grid := _solve_exactly(instance)):
        report, line = (
            instance.report(grid, True, f"line {record.line}: solved by the exact solver"),
            instance.line(grid),
        )
        return _Outcome(
            fields | {"status": "solved", "solution": line, "solved_by": "exact", "broken_groups": 0},
            report,
            f"{line} exact",
        )
    reason = (
        f"the best assignment in {steps} breaks {counted(result.broken_groups, 'group')}; there may still be a solution"
    )
    report = instance.report(result.answer, False, f"line {record.line}: unsolved: {reason}")
    return _Outcome(
        fields | {"status": "unsolved", "best": line, "reason": reason},
        report,
        f"unsolved {result.broken_groups} broken: {line}",
    )


def _solve_exactly(puzzle: Any) -> list[int] | None:
    from enso.tasks.sudoku.exact import solve_exactly

    grid = solve_exactly(puzzle.clues, puzzle.rules).grid.tolist()
    return grid if puzzle.obeys_rules(grid) else None


def _write(outcomes: Iterable[_Outcome], form: str) -> None:
    if form == "json":
        print("[\n" + ",\n".join(json.dumps(outcome.fields) for outcome in outcomes) + "\n]")
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for place, outcome in enumerate(outcomes):
        if form == "csv":
            cells = {
                name: value.replace("0", ".") if name == "puzzle" else value for name, value in outcome.fields.items()
            }
            row = [as_text_cell(cell) if isinstance(cell, str) else cell for cell in cells.values()]
            writer.writerows([row] if place else [list(cells), row])
        else:
            print(outcome.line if form == "line" else "\n" * bool(place) + outcome.report, flush=form == "grid")


def _with_progress(outcomes: Iterator[_Outcome], total: int) -> Iterator[_Outcome]:
    from enso.system.progress import progress_bar

    with progress_bar() as progress:
        yield from progress.track(outcomes, total, description="Solving")


def run(options: argparse.Namespace) -> int:
    if options.source is None and sys.stdin.isatty():
        raise ConfigError("give a file or a puzzle, or - to type one. See `enso solve --help`.")
    posed, solver = flags.open_source_and_solver("-" if options.source is None else options.source, options)
    require(posed.entries or not options.fallback, "--fallback exact is only for Sudoku.")
    if solver.takes_problems:
        outcomes = (_problem_outcome(record, solver, options) for record in posed.as_records())
    else:
        budget = {"steps": options.steps, "seconds": getattr(options, "seconds", None)}
        results = solver.solve_entries(posed.entries, seed=options.seed, fallback=options.fallback, **budget)
        outcomes = (_board_outcome(result, solver.task.rules) for result in results)
    total = len(posed.entries) + len(posed.records)
    tally: Counter[str] = Counter()

    def tallied() -> Iterator[_Outcome]:
        has_bar = total >= _LONG_ENOUGH_FOR_A_BAR and not sys.stdout.isatty()
        for outcome in _with_progress(outcomes, total) if has_bar else outcomes:
            tally[
                "solved by the exact solver" if outcome.fields["solved_by"] == "exact" else outcome.fields["status"]
            ] += 1
            yield outcome

    _write(tallied(), options.format)
    if total > 1:
        print(", ".join(f"{count:,} {status}" for status, count in tally.items()), file=sys.stderr)
    return 1 if tally["unsolved"] or tally["invalid"] else 0
