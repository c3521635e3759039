"""`enso solve` and `enso explain`."""

import argparse
import csv
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enso.cli import flags
from enso.errors import ConfigError, DataError, require
from enso.system.writing import as_text_cell
from enso.wording import FOUND_BY, PROVED_BEST, counted

if TYPE_CHECKING:
    from enso.engine import Result
_OF_A_ROW = ("line", "puzzle", "status", "solution", "solved_by", "steps", "reason")
_OF_A_PROBLEM = (
    "line",
    "status",
    "solution",
    "best",
    "broken_groups",
    "solved_by",
    "steps",
    "reason",
    "impossible",
    "broken",
    "unique",
    "cost",
    "optimal",
)
_OF_A_TABLE = ("energy", "unique", "optimal")
_LONG_ENOUGH_FOR_A_BAR = 50  # puzzles


def add_solve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="FILE|PUZZLE|-", help="default: standard input")
    flags.add_checkpoint(parser)
    flags.add_task(parser)
    flags.add_table_flags(parser)
    flags.add_steps(parser)
    parser.add_argument(
        "--seconds",
        type=flags.seconds,
        metavar="S",
        help="for each problem (default: 10 for the general model and learned rules, 1 for learned pairs)",
    )
    flags.add_seed(parser)
    parser.add_argument("--format", choices=("grid", "line", "json", "csv"), default="grid", help="default: grid")
    parser.add_argument(
        "--fallback",
        choices=["exact", "none"],
        help="exact: let an exact solver help, and mark the answers that it gives. none: not even for a learned model",
    )
    parser.add_argument("--no-simplify", action="store_true", help="search each problem as it is")
    parser.epilog = "Exit status 0: all solved. 1: some were not. 2: wrong usage, or no puzzle could be read."


def _text(value: Any) -> Any:
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list) else value


def _has_best_row(result: "Result", instance: Any) -> bool:
    """Whether an unsolved row of a table has an answer to show."""
    return result.status == "unsolved" and result.answer is not None and hasattr(instance, "task")


def _fields(result: "Result", instance: Any, of_a_problem: bool, of_a_table: bool) -> dict[str, Any]:
    fields = {name: getattr(result, name, None) for name in (_OF_A_PROBLEM if of_a_problem else _OF_A_ROW)}
    fields |= {"broken": list(map(str, result.broken))} if of_a_problem else {}
    has_best = of_a_problem and result.status == "unsolved" and result.answer is not None
    best = instance.solution(result.answer) if has_best or _has_best_row(result, instance) else None
    return (
        fields
        | ({"best": best} if has_best or of_a_table else {})
        | {name: getattr(result, name) for name in _OF_A_TABLE if of_a_table}
    )


def _line(result: "Result", instance: Any, marks_exact: bool) -> str:
    if result.status == "invalid":
        return f"invalid line {result.line}: {result.reason}"
    if result.solution is not None:
        return _text(result.solution) + " exact" * (marks_exact and result.solved_by == "exact")
    if result.broken_groups is not None and result.answer is not None:
        return f"unsolved {result.broken_groups} broken: {instance.line(result.answer)}"
    if _has_best_row(result, instance):
        return f"unsolved best: {instance.line(result.answer)}"
    return "unsolved" + f" impossible: {result.reason}" * result.impossible


def _report(result: "Result", instance: Any) -> str:
    how = FOUND_BY.get(result.solved_by or "", f"in {counted(result.steps, 'step')}")
    remark = f"line {result.line}: {result.status}" + (f": {result.reason}" if result.reason else f" {how}")
    remark += "; another answer fits too" * (result.unique is False)
    if result.cost is not None:
        remark += (
            f"; its objective is {result.cost:.12g}, {PROVED_BEST if result.optimal else 'and a better one may exist'}"
        )
    if result.impossible:
        return instance.report_impossible(remark)
    has_answer = result.solution is not None or (result.broken_groups is not None and result.answer is not None)
    has_answer |= _has_best_row(result, instance)
    return instance.report(result.answer, result.solved, remark) if has_answer else f"# {remark}"


def _write(
    outcomes: Iterable[tuple["Result", Any]], options: argparse.Namespace, of_problems: bool, of_boards: bool
) -> None:
    form = options.format
    kinds = of_problems, not (of_problems or of_boards)
    if form == "json":
        print("[\n" + ",\n".join(json.dumps(_fields(*outcome, *kinds)) for outcome in outcomes) + "\n]")
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for place, (result, instance) in enumerate(outcomes):
        if form == "csv":
            shown = replace(result, puzzle=instance.line(instance.clues.tolist())) if of_boards and instance else result
            cells = _fields(shown, instance, *kinds)
            cells |= {"broken": "; ".join(cells["broken"])} if of_problems else {}
            row = [as_text_cell(cell) if isinstance(cell, str) else cell for cell in map(_text, cells.values())]
            writer.writerows([row] if place else [list(cells), row])
        else:
            text = (
                _line(result, instance, options.fallback == "exact")
                if form == "line"
                else "\n" * bool(place) + _report(result, instance)
            )
            print(text, flush=form == "grid")


def _summary(tally: Counter[str], details: dict[str, Counter[str]]) -> str:
    """Such as "3 solved (1 by the exact solver), 2 unsolved"."""
    return ", ".join(
        f"{count:,} {name}" + (f" ({_summary(details[name], {})})" if name in details else "")
        for name, count in tally.items()
    )


def run_solve(options: argparse.Namespace) -> int:
    """Solve Sudokus, other constraint problems and the rows of a table by Langevin dynamics."""
    from enso.engine import InterruptedSearch
    from enso.tasks.grid import GridTask

    if options.source is None and sys.stdin.isatty():
        raise ConfigError("give a file or a puzzle, or - to type one. See `enso solve --help`.")
    task, records, solver = flags.open_input("-" if options.source is None else options.source, options)
    request = solver.request(options.steps, options.seed, options.seconds, options.fallback, not options.no_simplify)
    results = solver.solve_records(records, request, counts_solutions=not solver.takes_problems)
    if len(records) >= _LONG_ENOUGH_FOR_A_BAR and not sys.stdout.isatty():
        from enso.system.machine import tracked

        results = tracked(results, len(records), "Solving")
    tally, found_by = Counter[str](), defaultdict[str, Counter[str]](Counter)

    def tallied() -> Iterator[tuple["Result", Any]]:
        for record in records:
            try:
                result = next(results)
            except InterruptedSearch as stop:
                result, tally["interrupted"] = stop.result, 1
            tally[result.status] += 1
            if result.solved_by in FOUND_BY:
                found_by[result.status][FOUND_BY[result.solved_by]] += 1
            yield result, record.instance
            if "interrupted" in tally:
                return
        next(results, None)  # which closes the progress bar

    _write(tallied(), options, solver.takes_problems, isinstance(task, GridTask))
    if "interrupted" in tally:
        raise KeyboardInterrupt
    if len(records) > 1:
        print(_summary(tally, found_by), file=sys.stderr)
    if (
        any(one.instance and one.instance.is_learned for one in records)
        and tally["solved"]
        and (options.format != "grid" or len(records) > 1)
    ):
        print("Each answer fits the learned rules, which may not be the true ones.", file=sys.stderr)
    return 1 if tally["unsolved"] or tally["invalid"] else 0


def add_explain_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PUZZLE|FILE|-", help="of a file, the first puzzle")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .gif or a .png")
    flags.add_checkpoint(parser)
    flags.add_task(parser)
    flags.add_table_flags(parser)
    flags.add_steps(parser)
    flags.add_seed(parser)
    parser.add_argument("--noise", type=float, metavar="X", help="scales the model's noise (default: 1)")


def run_explain(options: argparse.Namespace) -> int:
    """Draw one chain's trajectory, as an animated GIF or a PNG strip."""
    from enso.api import why_invalid
    from enso.report.trajectory import Trajectory, save_animation, save_strip

    savers = {".gif": save_animation, ".png": save_strip}
    require(options.out.suffix.lower() in savers, "--out must end in .gif or .png")
    _, (record, *others), solver = flags.open_input(options.source, options)
    if (fault := why_invalid(record)) or not record.instance:
        raise DataError(f"line {record.line}: {fault}")
    if others:
        print(f"Drawing the first of {len(others) + 1:,} puzzles.", file=sys.stderr)
    detail = 200 if solver.takes_problems else 2000
    trajectory = Trajectory.record(
        record.instance,
        solver.trace(record.instance, steps=options.steps, seed=options.seed, noise=options.noise, detail=detail),
    )
    if not record.instance.is_checked:
        refusal = solver.engine.why_refused(
            trajectory.instance.clues, trajectory.moments[-1].answer_to(record.instance)
        )
        trajectory = replace(trajectory, refusal=refusal)
    savers[options.out.suffix.lower()](trajectory, options.out)
    print(
        f"{trajectory.verdict}{f': {trajectory.refusal}' * bool(trajectory.refusal)}. Wrote {options.out}",
        file=sys.stderr,
    )
    return 0 if trajectory.is_solved or trajectory.is_answered else 1
