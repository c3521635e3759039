"""Compare runs or a sweep in one HTML file, with the plots as PNG, and a table as Markdown, LaTeX and CSV."""

import argparse
import sys
from pathlib import Path

from enso.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="RUN_OR_SWEEP_FOLDER")
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="MODULE", help="accepted, though a report needs none"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: report.html in the first folder")
    parser.add_argument(
        "--axes", nargs=2, metavar="KEY", help="the heat map's keys (default: the first two that differ)"
    )


def run(options: argparse.Namespace) -> int:
    from enso.report.history import find_histories
    from enso.report.page import write_report

    out = options.out or options.folders[0] / "report.html"
    require(out.suffix.lower() in (".html", ".htm"), "--out must end in .html")
    plots = write_report(find_histories(options.folders), out, options.axes)
    print(f"Wrote {out}, and its plots in {plots}", file=sys.stderr)
    if (table := out.with_name(f"{out.stem}_table.md")).exists():
        print(f"Its table is in {table}, and beside that as .tex and .csv", file=sys.stderr)
    return 0
