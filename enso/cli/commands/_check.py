"""Say of each row whether it fits the learned rules, and if not, which cells are at fault."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from enso.cli.commands import _flags as flags
from enso.errors import DataError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="-", metavar="FILE|ROW|-", help="default: standard input")
    parser.add_argument("--checkpoint", required=True, metavar="P", help="what `enso learn` wrote, or `learned`")
    flags.add_blank(parser)
    parser.epilog = "Exit status 0: all valid. 1: some were not. 2: wrong usage, or no row could be read."


def run(options: argparse.Namespace) -> int:
    import enso
    from enso.tasks.sudoku.reader import describe_skipped

    task, source, skipped = enso.load(options.checkpoint)._learned(options.blank), options.source, list[int]()
    is_a_row = not os.path.exists(source) and any(record.instance for record in task.read(source))
    rows = (
        flags.standard_input()
        if source == "-"
        else source
        if is_a_row or not flags._names_a_file(source)
        else Path(source)
    )
    checks = list(task._checks(task._reader(skipped).of_anything(rows)))
    if not (tally := Counter(one.status for one in checks)).keys() - {"invalid"}:
        raise DataError("no row could be read" + "".join(f"; line {one.line}: {one.reason}" for one in checks[:1]))
    for one in checks:
        print(
            f"invalid line {one.line}: {one.reason}"
            if one.status == "invalid"
            else f"{one.status} {one.reason or ''}".strip()
        )
    if skipped:
        print(describe_skipped(skipped), file=sys.stderr)
    print(
        ", ".join(f"{count:,} {status}" for status, count in tally.items()) + ", by the learned rules", file=sys.stderr
    )
    return int(not all(checks))
