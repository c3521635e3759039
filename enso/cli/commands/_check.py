"""Say of each row whether it fits the learned rules, and if not, which cells are at fault."""

import argparse
import sys
from collections import Counter

from enso.cli.commands import _flags as flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="-", metavar="FILE|ROW|-", help="default: standard input")
    parser.add_argument("--checkpoint", required=True, metavar="P", help="what `enso learn` wrote, or `learned`")
    flags.add_table_flags(parser)
    parser.epilog = "Exit status 0: all valid. 1: some were not. 2: wrong usage, or no row could be read."


def run(options: argparse.Namespace) -> int:
    import enso

    task = enso.load(options.checkpoint)._learned(options.blank)
    checks = list(task._checks(flags.read_rows(options.source, task, options)))
    flags.require_a_readable(
        options.source, [(one.line, one.reason if one.status == "invalid" else None) for one in checks]
    )
    tally = Counter(one.status for one in checks)
    for one in checks:
        print(
            f"invalid line {one.line}: {one.reason}"
            if one.status == "invalid"
            else f"{one.status} {one.reason or ''}".strip()
        )
    print(
        ", ".join(f"{count:,} {status}" for status, count in tally.items()) + ", by the learned rules", file=sys.stderr
    )
    return int(not all(checks))
