"""Learn the rules of anything from valid rows."""

import argparse
import os
import sys
from pathlib import Path

from enso.cli.commands import _flags as flags
from enso.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="FILE|-", help="one example in each row; . or ? is a hidden cell")
    parser.add_argument(
        "--out", type=Path, default=Path("rules.safetensors"), metavar="FILE", help="default: rules.safetensors"
    )
    flags.add_table_flags(parser)
    flags.add_seed(parser)
    parser.add_argument(
        "--run", dest="folder", type=Path, metavar="FOLDER", help="keep the run there, for `enso report`"
    )
    parser.epilog = "For other settings: python -m enso.train +experiment=learn data.path=FILE"


def run(options: argparse.Namespace) -> int:
    from enso.cli.jobs._learn import learned_run
    from enso.results._verdict import verdict
    from enso.system.atomic import write_bytes

    out = options.out.expanduser()
    require(out.suffix == ".safetensors", "--out must end in .safetensors")
    nearest = next(filter(Path.exists, out.absolute().parents))
    require(nearest.is_dir() and os.access(nearest, os.W_OK) and not out.is_dir(), f"Cannot write {out}.")
    rows = flags.standard_input() if options.source == "-" else Path(options.source)
    reading = {"blank": options.blank, "header": options.header, "columns": options.columns or None}
    with learned_run(rows, reading, options.seed, options.folder) as (folder, figures):
        write_bytes(out, folder.weights.read_bytes())
    print(verdict(figures))
    print(f"Wrote {out}. Use it with `enso solve`, `enso check` and `enso rules`.", file=sys.stderr)
    return 0
