"""`enso benchmark`: each solver's accuracy, steps and time on sets of problems."""

import argparse
import csv
import io
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from enso.cli import flags
from enso.errors import ConfigError, DataError, require
from enso.runs.comparison import wilson_interval
from enso.samplers.answers import smaller_budgets
from enso.system.machine import usable_cores
from enso.system.registry import Registry
from enso.system.writing import refuse_to_overwrite, write_json
from enso.tasks.base import Instance
from enso.tasks.problem import Problem

if TYPE_CHECKING:
    from enso.engine import Engine
    from enso.samplers.race import Attempt
    from enso.tasks.base import Record


_SELECTION = re.compile(r"(?P<file>.+?)(:rows=(?P<first>[1-9]\d*)-(?P<last>\d+))?(:clues=(?P<clues>\d+))?", re.DOTALL)
Contender = Callable[[Any, list[int]], "Attempt"]  # from a 9 x 9 puzzle or a problem, and a seed


class Conditions(NamedTuple):
    """Every sampler uses every core. The budget is `seconds` for a problem, and else `steps`."""

    engine: "Engine"
    cores: int
    pool: Executor
    seed: int
    steps: int
    seconds: float | None


class Peer(NamedTuple):
    ready: Callable[[Conditions], Contender]
    counts_steps: bool = False
    is_weak: bool = False  # it uses up its budget on most hard cases, so it may be given less
    package: str | None = None


PEERS: Registry[Callable[[], dict[str, Peer]]] = Registry("peer")  # for "boards", and for "problems"


def measure(
    contender: Contender,
    posed: Sequence[tuple[Instance, Any]],
    budget: int | None,
    seed: int,
    after_each: Callable[[], None],
) -> dict[str, Any]:
    """Each instance comes with its clues or its problem, and each answer is checked against its family's own rules.

    Times are wall-clock for one at a time, failures included, and compilation left out. On problems they
    leave out each solver's set-up, which `total_seconds_with_set_up` counts for all.
    """
    are_problems = isinstance(posed[0][1], Problem)
    contender(Problem([[0, 1, 2], [3, 4, 5]], [[0, 3]], [[1, 2, 4]]) if are_problems else posed[0][1], [seed, 0])
    right, steps, seconds, whole = (np.zeros(len(posed)) for _ in range(4))
    by: Counter[str] = Counter()
    for index, (instance, asked) in enumerate(posed):
        start = time.perf_counter()
        found, steps[index], _, solver, own_seconds, *_ = contender(asked, [seed, index])
        whole[index] = time.perf_counter() - start
        seconds[index] = whole[index] if own_seconds is None else own_seconds
        right[index] = found is not None and instance.obeys_rules(instance.answer(found) if are_problems else found)
        by.update([solver] if solver and right[index] else [])
        after_each()
    budgets = smaller_budgets(budget) if budget else []
    return {"problems" if are_problems else "puzzles": len(posed), "right": int(right.sum()), "step_budget": budget} | {
        "accuracy": right.mean(),
        "interval_95": wilson_interval(int(right.sum()), len(posed)),
        "within_steps": {most: (right * (steps <= most)).mean() for most in budgets},
        "mean_ms": 1000 * seconds.mean(),
        "median_ms": 1000 * np.median(seconds),
        "p95_ms": 1000 * np.percentile(seconds, 95),
        "median_seconds": np.median(seconds),
        "total_seconds": seconds.sum().round(4),
        "total_seconds_with_set_up": whole.sum().round(4),
        "solved_by": dict(by),
        "solved": "".join(map(str, right.astype(int))),
        "seconds": seconds.round(4).tolist(),
    }


def add_benchmark_arguments(parser: argparse.ArgumentParser) -> None:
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
    from enso.files.streams import Decoding, read_document

    colours: dict[str, int] = {}
    for table in folder.glob("*.tsv"):
        rows = csv.DictReader(read_document(io.BytesIO(table.read_bytes()), Decoding()).splitlines(), delimiter="\t")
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
    from enso.api import why_invalid

    for file, record in records:
        if (fault := why_invalid(record, not as_problems)) and fault != "more than one solution":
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


def _peers(asked: list[str] | None, kind: str) -> dict[str, Peer]:
    able, advice = PEERS.find(kind, "peers")(), "the extra `peers`: pip install python-sat ortools"
    installed = {name: peer for name, peer in able.items() if not peer.package or find_spec(peer.package)}
    for name in asked or ():
        require(name in able, f"On {kind}, --solvers takes: {', '.join(able)}.")
        require(name in installed, f"{name} needs {advice}")
    if not asked and installed != able:
        print(f"The complete solvers need {advice}")
    return {name: installed[name] for name in asked or installed}


def compare(sets: "dict[str, list[tuple[str, Record]]]", options: argparse.Namespace) -> int:
    """9 x 9 boards have a budget of steps, unless --seconds or --solvers asks for what only problems have."""
    from enso.engine import DEFAULT_SECONDS, DEFAULT_STEPS, NO_STEP_LIMIT, open_engine
    from enso.system.machine import progress_bar
    from enso.tasks.grid import SUDOKU

    are_classic = all(
        one.fault or getattr(one.instance, "rules", None) is SUDOKU.rules for some in sets.values() for _, one in some
    )
    engine, cores = open_engine(options.checkpoint or ("shipped" if are_classic else "general")), usable_cores()
    only_for_problems = PEERS.find("problems", "peers")().keys() - PEERS.find("boards", "peers")().keys()
    as_problems = not are_classic or bool(options.seconds or only_for_problems & {*(options.solvers or ())})
    if as_problems:
        require(engine.takes_problems, "These problems, --seconds and the peers need --checkpoint general.")
        require(options.steps is None, "The general model's benchmark has a budget of --seconds, not of --steps.")
    else:
        is_ours = engine.takes_problems or (engine.is_compiled and engine.task == SUDOKU)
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
                contender = peer.ready(Conditions(engine, cores, pool, options.seed, budget, seconds))
                counted = budget if peer.counts_steps and not as_problems else None
                results.setdefault(name, {})[solver] = measure(contender, some, counted, options.seed, advance)
        each = f"{seconds:g} s a problem, with set-up left out for all. " if seconds else ""
        _print_set(f"{name}: {len(posed):,} puzzles. {each}Each sampler uses {cores} core(s).", results[name])
        if options.out:
            write_json(options.out, {"cores": cores, "seed": options.seed, "seconds": seconds, "sets": results})
    return 0


def run_benchmark(options: argparse.Namespace) -> int:
    """Measure the model beside its controls: accuracy, steps and time."""
    sets = {selection: read_set(selection, options.task, options.colours) for selection in options.sets}
    refuse_to_overwrite([options.out], {file for records in sets.values() for file, _ in records})
    return compare(sets, options)
