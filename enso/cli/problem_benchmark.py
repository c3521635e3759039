"""`enso benchmark` for the general model."""

import argparse
import csv
from functools import partial
from pathlib import Path
from typing import Any

from rich.table import Table

from enso.cli.tables import print_table
from enso.errors import ConfigError, DataError, require
from enso.inference.engines import open_engine
from enso.inference.problem_benchmark import PROBLEM_SOLVERS, contender, is_installed, measure_problems
from enso.inference.problem_engine import DEFAULT_SECONDS, ProblemEngine
from enso.inference.problem_files import Posed
from enso.system.atomic import write_json
from enso.system.machine import usable_cores
from enso.system.progress import progress_bar
from enso.tasks.base import Instance

_SLOW = ("local-search", "cp-sat")


def listed_colours(folder: Path) -> dict[str, int]:
    """From a `.tsv` in the folder, with the columns `file` and `colours`."""
    colours: dict[str, int] = {}
    for table in folder.glob("*.tsv"):
        rows = csv.DictReader(table.read_text("utf-8-sig", "replace").splitlines(), delimiter="\t")
        try:
            colours |= {row["file"]: int(row["colours"]) for row in rows}
        except (KeyError, TypeError, ValueError):
            raise DataError(f"{table}, line {rows.line_num}: expected a file and a number of colours") from None
    return colours


def _instances(name: str, files: dict[str, Posed], rows: slice) -> list[Instance]:
    records = [(file, record) for file, posed in files.items() for record in posed.as_records()][rows]
    require(records, f"{name} selects no puzzle")
    for file, record in records:
        if record.fault:
            raise DataError(f"{file}, line {record.line}: {record.fault}")
    return [record.instance for _, record in records if record.instance]


def _print_set(name: str, results: dict[str, dict[str, Any]], seconds: float, cores: int) -> None:
    table = Table("Solver", "Solved", "95% interval", "Median s", "Total s")
    for solver, result in results.items():
        solved, interval = (
            f"{result['right']} of {result['problems']}",
            "{:.1%} to {:.1%}".format(*result["interval_95"]),
        )
        table.add_row(solver, solved, interval, f"{result['median_seconds']:.3f}", f"{result['total_seconds']:.1f}")
    print(f"{name}: {seconds:g} s a problem, on {cores} core(s). Kissat uses one.")
    print_table(table)


def run_problems(sets: dict[str, tuple[dict[str, Posed], slice]], options: argparse.Namespace) -> int:
    chosen = {name: _instances(name, *selection) for name, selection in sets.items()}
    engine, cores, seconds = (
        open_engine(options.checkpoint or "general"),
        usable_cores(),
        options.seconds or DEFAULT_SECONDS,
    )
    if not isinstance(engine, ProblemEngine):
        raise ConfigError("These problems need the general model. Score other models with `python -m enso.eval`.")
    require(options.steps is None, "The general model's benchmark has a budget of --seconds, not of --steps.")
    if not (options.solvers or all(map(is_installed, PROBLEM_SOLVERS))):
        print("Kissat and CP-SAT need the extra `peers`: pip install python-sat ortools")
    field = {
        name: contender(name, engine, seconds, cores)
        for name in options.solvers or filter(is_installed, PROBLEM_SOLVERS)
    }
    results: dict[str, dict[str, Any]] = {}
    for name, instances in chosen.items():
        results[name], posed = {}, [(instance, instance.problem()) for instance in instances]
        for solver, attempt in field.items():
            some = posed[: options.slow_rows] if solver in _SLOW else posed
            with progress_bar() as progress:
                advance = partial(progress.advance, progress.add_task(solver, total=len(some)))
                results[name][solver] = measure_problems(attempt, some, options.seed, advance)
        _print_set(name, results[name], seconds, cores)
        if options.out:
            write_json(options.out, {"cores": cores, "seed": options.seed, "seconds": seconds, "sets": results})
    return 0
