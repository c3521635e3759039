"""Measure the model beside its controls: accuracy, steps and time."""

import argparse
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enso.cli import flags
from enso.errors import ConfigError, DataError, require
from enso.system.atomic import write_json
from enso.system.machine import usable_cores

if TYPE_CHECKING:
    from enso.inference.problem_files import Posed
    from enso.tasks.sudoku.reader import Entry
    from enso.tasks.sudoku.rules import Grids

_SOLVERS = ("enso", "no-noise", "no-feedback", "untrained", "singles", "gibbs", "exact")
_SELECTION = re.compile(r"(?P<file>.+?)(:rows=(?P<first>[1-9]\d*)-(?P<last>\d+))?(:clues=(?P<clues>\d+))?", re.DOTALL)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sets",
        nargs="+",
        metavar="FILE[:rows=A-B][:clues=N]",
        help="a file, or a folder of problems; rows count puzzles from 1",
    )
    flags.add_checkpoint(parser)
    flags.add_steps(parser)
    parser.add_argument(
        "--control-steps",
        type=flags.whole_number(1),
        default=1024,
        metavar="N",
        help="budget of the weakened models, which use it up on most hard puzzles (default: 1024)",
    )
    parser.add_argument(
        "--solvers", nargs="+", choices=(*_SOLVERS, "local-search", "kissat", "cp-sat"), help="default: all that apply"
    )
    flags.add_task(parser)
    parser.add_argument(
        "--seconds", type=flags.seconds, metavar="S", help="for each problem of the general model (default: 10)"
    )
    parser.add_argument(
        "--slow-rows",
        type=flags.whole_number(1),
        metavar="N",
        help="run local-search and cp-sat on only a set's first N",
    )
    flags.add_seed(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="also save the figures as JSON")


def _parse(selection: str) -> tuple[re.Match[str], slice]:
    if not (parts := _SELECTION.fullmatch(selection)):
        raise ConfigError("name a file of puzzles")
    return parts, slice(int(parts["first"]) - 1, int(parts["last"])) if parts["first"] else slice(None)


def _read_files(selection: str, options: argparse.Namespace) -> "tuple[dict[str, Posed], slice]":
    """A folder stands for the files in it that have a task's suffix."""
    from enso.cli.problem_benchmark import listed_colours
    from enso.tasks.base import TASKS

    parts, rows = _parse(selection)
    place, suffixes = (
        Path(parts["file"]).expanduser(),
        {end for kind in TASKS.everything().values() for end in kind.suffixes},
    )
    files = sorted(file for file in place.glob("*") if file.suffix.lower() in suffixes) if place.is_dir() else []
    colours = listed_colours(place) if files else {}
    read = {
        str(file): flags.read_source(str(file), options.task, options.colours or colours.get(file.name))
        for file in files
    }
    return read or {parts["file"]: flags.read_source(parts["file"], options.task, options.colours)}, rows


def read_set(selection: str, entries: "list[Entry] | None" = None) -> "list[Grids]":
    from enso.api import find_fault
    from enso.tasks.sudoku.rules import from_text

    parts, rows = _parse(selection)
    entries = (flags.read_entries(parts["file"]) if entries is None else entries)[rows]
    if parts["clues"]:
        entries = [entry for entry in entries if entry.fault or 81 - entry.puzzle.count("0") == int(parts["clues"])]
    require(entries, f"{selection} selects no puzzle")
    for entry in entries:
        if (fault := find_fault(entry)) and fault != "more than one solution":
            raise DataError(f"{parts['file']}, line {entry.line}: {fault}")
    return [from_text(entry.puzzle) for entry in entries]


def _print_set(name: str, results: dict[str, dict[str, Any]], cores: int) -> None:
    from rich.table import Table

    from enso.cli.tables import print_table

    budgets = sorted({steps for result in results.values() for steps in result["within_steps"] if steps >= 64})
    table = Table("Solver", "Steps", "Solved", "95% interval", "Mean ms", "Median ms", "p95 ms")
    by_steps = Table("Within steps", *(f"{steps:,}" for steps in budgets))
    for solver, result in results.items():
        times = (f"{result[f'{kind}_ms']:,.2f}" for kind in ("mean", "median", "p95"))
        interval = "{:.2%} to {:.2%}".format(*result["interval_95"])
        table.add_row(
            solver,
            f"{result['step_budget']:,}" if result["step_budget"] else "",
            f"{result['accuracy']:.2%}",
            interval,
            *times,
        )
        if within := result["within_steps"]:
            by_steps.add_row(solver, *(f"{within[steps]:.1%}" if steps in within else "" for steps in budgets))
    print(f"{name}: {result['puzzles']:,} puzzles. Each sampler uses {cores} core(s).")
    print_table(table)
    print_table(by_steps)


def run(options: argparse.Namespace) -> int:
    from enso.cli.problem_benchmark import run_problems
    from enso.inference.benchmark import contenders, measure
    from enso.inference.engines import DEFAULT_STEPS, FusedEngine, open_engine
    from enso.inference.problem_engine import ProblemEngine
    from enso.system.progress import progress_bar
    from enso.tasks.sudoku_boards import SUDOKU

    read = {selection: _read_files(selection, options) for selection in options.sets}
    engine, cores = open_engine(options.checkpoint or "shipped"), usable_cores()
    solvers, is_classic = (
        options.solvers or _SOLVERS,
        all(one.task == SUDOKU for files, _ in read.values() for one in files.values()),
    )
    by_steps = set(solvers) <= set(_SOLVERS) and not options.seconds
    if not is_classic or (isinstance(engine, ProblemEngine) and not by_steps):
        require(
            not any(_parse(selection)[0]["clues"] for selection in read),
            ":clues= is only for a budget of steps at 9 x 9.",
        )
        return run_problems(read, options)
    if not isinstance(engine, FusedEngine | ProblemEngine) or engine.task != SUDOKU:
        raise ConfigError("The benchmark needs a factor model. Score other models with `python -m enso.eval`.")
    require(by_steps, "--seconds and the peers need --checkpoint general.")
    sets = {
        name: read_set(name, [entry for one in files.values() for entry in one.entries])
        for name, (files, _) in read.items()
    }
    results: dict[str, dict[str, Any]] = {}
    with ThreadPoolExecutor(cores) as pool:
        steps = options.steps or DEFAULT_STEPS
        field = contenders(engine, steps, min(steps, options.control_steps), cores, pool, options.seed)
        for name, puzzles in sets.items():
            results[name] = {}
            for solver in solvers:
                with progress_bar() as progress:
                    advance = partial(progress.advance, progress.add_task(solver, total=len(puzzles)))
                    results[name][solver] = measure(field[solver], puzzles, options.seed, advance)
            _print_set(name, results[name], cores)
            if options.out:
                write_json(options.out, {"cores": cores, "seed": options.seed, "sets": results})
    return 0
