"""Solve puzzles by Langevin dynamics."""

import argparse
import csv
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import enso
from enso.cli import flags
from enso.errors import ConfigError
from enso.results.spreadsheets import as_text_cell

if TYPE_CHECKING:
    from enso.api import Result

_COLUMNS = ("line", "puzzle", "status", "solution", "solved_by", "steps", "reason")
_LONG_ENOUGH_FOR_A_BAR = 50  # puzzles


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="FILE|PUZZLE|-", help="default: standard input")
    flags.add_checkpoint(parser)
    flags.add_steps(parser)
    flags.add_seed(parser)
    parser.add_argument("--format", choices=tuple(_WRITERS), default="grid", help="default: grid")
    parser.add_argument(
        "--fallback", choices=["exact"], help="let the exact solver finish what the model cannot, and mark it"
    )
    parser.epilog = "Exit status 0: all solved. 1: some were not. 2: wrong usage, or no puzzle could be read."


def format_grid(digits: str) -> str:
    rows = [" | ".join(" ".join(digits[at : at + 3]) for at in range(row, row + 9, 3)) for row in range(0, 81, 9)]
    return "\n------+-------+------\n".join("\n".join(rows[band : band + 3]) for band in (0, 3, 6)).replace("0", ".")


def _write_grids(results: Iterable["Result"]) -> None:
    for place, result in enumerate(results):
        how = "by the exact solver" if result.solved_by == "exact" else f"in {result.steps:,} steps"
        verdict = (
            f"solved {how}\n{format_grid(result.solution)}" if result.solution else f"{result.status}: {result.reason}"
        )
        print("\n" * bool(place) + f"# line {result.line}: {verdict}", flush=True)


def _write_lines(results: Iterable["Result"]) -> None:
    for result in results:
        if result.status == "invalid":
            print(f"invalid line {result.line}: {result.reason}")
        else:
            print((result.solution or "unsolved") + " exact" * (result.solved_by == "exact"))


def _write_json(results: Iterable["Result"]) -> None:
    print("[\n" + ",\n".join(json.dumps(asdict(result)) for result in results) + "\n]")


def _write_csv(results: Iterable["Result"]) -> None:
    writer = csv.DictWriter(sys.stdout, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for result in results:
        writer.writerow(
            asdict(result) | {"puzzle": result.puzzle.replace("0", "."), "reason": as_text_cell(result.reason or "")}
        )


_WRITERS = {"grid": _write_grids, "line": _write_lines, "json": _write_json, "csv": _write_csv}


def _with_progress(results: Iterator["Result"], total: int) -> Iterator["Result"]:
    from enso.system.progress import progress_bar

    with progress_bar() as progress:
        yield from progress.track(results, total, description="Solving")


def run(options: argparse.Namespace) -> int:
    if options.source is None and sys.stdin.isatty():
        raise ConfigError("give a file or a puzzle, or - to type one. See `enso solve --help`.")
    entries = flags.read_entries("-" if options.source is None else options.source)
    results = enso.load(options.checkpoint).solve_entries(
        entries, steps=options.steps, seed=options.seed, fallback=options.fallback
    )
    if len(entries) >= _LONG_ENOUGH_FOR_A_BAR and not sys.stdout.isatty():
        results = _with_progress(results, len(entries))
    tally: Counter[str] = Counter()

    def counted() -> Iterator["Result"]:
        for result in results:
            tally["solved by the exact solver" if result.solved_by == "exact" else result.status] += 1
            yield result

    _WRITERS[options.format](counted())
    if len(entries) > 1:
        print(", ".join(f"{count:,} {status}" for status, count in tally.items()), file=sys.stderr)
    return 1 if tally["unsolved"] or tally["invalid"] else 0
