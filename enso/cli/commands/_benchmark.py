"""Measure the model beside its controls: accuracy, steps and time."""

import argparse
import csv
import io
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enso.cli.commands import _flags as flags
from enso.errors import ConfigError, DataError, require
from enso.system.atomic import refuse_to_overwrite, write_json
from enso.system.machine import usable_cores

if TYPE_CHECKING:
    from enso.benchmarking._peers import Peer
    from enso.tasks.base import Record

_SELECTION = re.compile(r"(?P<file>.+?)(:rows=(?P<first>[1-9]\d*)-(?P<last>\d+))?(:clues=(?P<clues>\d+))?", re.DOTALL)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sets = "a file, or a folder of problems; rows count puzzles from 1"
    parser.add_argument("sets", nargs="+", metavar="FILE[:rows=A-B][:clues=N]", help=sets)
    flags.add_checkpoint(parser)
    flags.add_steps(parser)
    flags.add_count(parser, "--control-steps", "budget of the weakened models, which mostly use it up", 1024)
    parser.add_argument(
        "--solvers", nargs="+", metavar="NAME", help="such as enso, gibbs or kissat (default: all that apply)"
    )
    flags.add_task(parser)
    parser.add_argument(
        "--seconds", type=flags.seconds, metavar="S", help="for each problem of the general model (default: 10)"
    )
    flags.add_count(parser, "--slow-rows", "run the solvers that often use up their time on only a set's first N")
    flags.add_seed(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="also save the figures as JSON")


def listed_colours(folder: Path) -> dict[str, int]:
    """From a `.tsv` in the folder, with the columns `file` and `colours`."""
    from enso.files._containers import read_document

    colours: dict[str, int] = {}
    for table in folder.glob("*.tsv"):
        rows = csv.DictReader(read_document(io.BytesIO(table.read_bytes())).splitlines(), delimiter="\t")
        try:
            colours |= {row["file"]: int(row["colours"]) for row in rows}
        except (KeyError, TypeError, ValueError):
            raise DataError(f"{table}, line {rows.line_num}: expected a file and a number of colours") from None
    return colours


def _unpacked(file: str | Path) -> Path:
    """Its name, less a compression's suffix."""
    return Path(re.sub(r"(?i)\.(gz|bz2|xz|lzma|zst|zip)$", "", Path(file).name))


def read_set(
    selection: str, task: str | None = None, colours: int | None = None, given: "list[Record] | None" = None
) -> "list[tuple[str, Record]]":
    """Each record with its file. A folder stands for the files in it that have a task's suffix."""
    from enso.tasks.base import TASKS

    if not (parts := _SELECTION.fullmatch(selection)):
        raise ConfigError("name a file of puzzles")
    place = Path(parts["file"]).expanduser()
    suffixes = {end for kind in TASKS.everything().values() for end in kind.suffixes}
    files = [str(file) for file in sorted(place.glob("*")) if _unpacked(file).suffix.lower() in suffixes]
    listed = {_unpacked(name): count for name, count in listed_colours(place).items()} if files else {}
    records: list[Any] = [
        (file, record)
        for file in files or [parts["file"]]
        for record in given or flags.read_input(file, task, colours or listed.get(_unpacked(file)))[1]
    ][slice(int(parts["first"]) - 1, int(parts["last"])) if parts["first"] else slice(None)]
    if parts["clues"]:
        require(all(one.fault or hasattr(one.instance, "clues") for _, one in records), ":clues= is only for boards.")
        records = [
            (file, one) for file, one in records if one.fault or (one.instance.clues > 0).sum() == int(parts["clues"])
        ]
    require(records, f"{selection} selects no puzzle")
    return records


def _posed(records: "list[tuple[str, Record]]", as_problems: bool) -> list[tuple[Any, Any]]:
    from enso.api import _why_invalid

    for file, record in records:
        if (fault := _why_invalid(record, not as_problems)) and fault != "more than one solution":
            raise DataError(f"{file}, line {record.line}: {fault}")
    instances: list[Any] = [record.instance for _, record in records]
    return [(one, one.problem() if as_problems else one.clues) for one in instances]


def _print_set(title: str, results: dict[str, dict[str, Any]]) -> None:
    from rich.table import Table

    from enso.cli.tables import print_table

    budgets = sorted({steps for result in results.values() for steps in result["within_steps"] if steps >= 64})
    table = Table("Solver", "Steps", "Solved", "95% interval", "Mean ms", "Median ms", "p95 ms")
    by_steps = Table("Within steps", *(f"{steps:,}" for steps in budgets))
    for solver, result in results.items():
        times = (f"{result[f'{kind}_ms']:,.2f}" for kind in ("mean", "median", "p95"))
        steps, interval = result["step_budget"], "{:.2%} to {:.2%}".format(*result["interval_95"])
        solved = f"{result['accuracy']:.2%} ({result['right']} of {len(result['solved'])})"
        others = {by: count for by, count in result.get("solved_by", {}).items() if by != "langevin"}
        solved += "".join(f"; {count} by {by}" for by, count in others.items())
        table.add_row(solver, f"{steps:,}" if steps else "", solved, interval, *times)
        if within := result["within_steps"]:
            by_steps.add_row(solver, *(f"{within[steps]:.1%}" if steps in within else "" for steps in budgets))
    print(title)
    for one in filter(lambda one: one.rows, (table, by_steps)):
        print_table(one)


def _peers(asked: list[str] | None, kind: str) -> "dict[str, Peer]":
    from enso.benchmarking._peers import PEERS

    able = [name for name, peer in PEERS.items() if kind in peer.takes]
    advice = "the extra `peers`: pip install python-sat ortools"
    for name in asked or ():
        require(name in able, f"On {kind}, --solvers takes: {', '.join(able)}.")
        require(PEERS[name].is_installed, f"{name} needs {advice}")
    if not asked and not all(PEERS[name].is_installed for name in able):
        print(f"The complete solvers need {advice}")
    return {name: PEERS[name] for name in asked or able if PEERS[name].is_installed}


def compare(sets: "dict[str, list[tuple[str, Record]]]", options: argparse.Namespace, as_problems: bool = False) -> int:
    """9 x 9 boards have a budget of steps, unless --seconds or --solvers asks for what only problems have."""
    from enso.benchmarking._measure import measure
    from enso.benchmarking._peers import PEERS, Trial
    from enso.inference._backends import DEFAULT_SECONDS, DEFAULT_STEPS, NO_STEP_LIMIT
    from enso.inference.engines import open_engine
    from enso.solvers.fused.weights import FusedWeights
    from enso.system.progress import progress_bar
    from enso.tasks.sudoku_boards import SUDOKU

    are_classic = all(
        one.fault or getattr(one.instance, "rules", None) is SUDOKU.rules for some in sets.values() for _, one in some
    )
    engine = open_engine(options.checkpoint or ("shipped" if are_classic and not as_problems else "general"))
    cores, has_peers = (
        usable_cores(),
        any("boards" not in PEERS[name].takes for name in set(options.solvers or ()) & set(PEERS)),
    )
    as_problems |= not are_classic or bool(options.seconds) or has_peers
    if as_problems:
        require(engine.takes_problems, "These problems, --seconds and the peers need --checkpoint general.")
        require(options.steps is None, "The general model's benchmark has a budget of --seconds, not of --steps.")
    else:
        is_ours = engine.takes_problems or (isinstance(engine.weights, FusedWeights) and engine.task == SUDOKU)
        require(is_ours, "The benchmark needs a factor model. Score other models with `python -m enso.eval`.")
    seconds, steps = (
        (options.seconds or DEFAULT_SECONDS, NO_STEP_LIMIT) if as_problems else (None, options.steps or DEFAULT_STEPS)
    )
    peers = _peers(options.solvers, "problems" if as_problems else "boards")
    results: dict[str, dict[str, Any]] = {}
    for name, posed in {name: _posed(records, as_problems) for name, records in sets.items()}.items():
        for solver, peer in peers.items():
            budget = min(steps, options.control_steps) if peer.is_weak and not as_problems else steps
            some = posed[: options.slow_rows] if peer.is_weak and as_problems else posed
            with ThreadPoolExecutor(cores) as pool, progress_bar() as progress:
                advance = partial(progress.advance, progress.add_task(solver, total=len(some)))
                contender = peer.ready(Trial(engine, cores, pool, options.seed, budget, seconds))
                counted = budget if peer.counts_steps and not as_problems else None
                results.setdefault(name, {})[solver] = measure(contender, some, counted, options.seed, advance)
        each = f"{seconds:g} s a problem, with set-up left out for all. " if seconds else ""
        _print_set(f"{name}: {len(posed):,} puzzles. {each}Each sampler uses {cores} core(s).", results[name])
        if options.out:
            write_json(options.out, {"cores": cores, "seed": options.seed, "seconds": seconds, "sets": results})
    return 0


def run(options: argparse.Namespace) -> int:
    sets = {selection: read_set(selection, options.task, options.colours) for selection in options.sets}
    refuse_to_overwrite([options.out], {file for records in sets.values() for file, _ in records})
    return compare(sets, options)
