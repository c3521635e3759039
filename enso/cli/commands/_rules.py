"""Write the rules that a model learned, for people or for other solvers."""

import argparse
import sys
from pathlib import Path

from enso.system.atomic import write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="P", help="what `enso learn` wrote, a run folder, or `learned`")
    parser.add_argument("--format", choices=("text", "json", "opb"), help="default: text, or --out's suffix")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")


def run(options: argparse.Namespace) -> int:
    import enso
    from enso.inference._rule_files import WRITERS

    suffix = options.out.suffix.removeprefix(".").lower() if options.out else ""
    text = WRITERS[options.format or (suffix if suffix in WRITERS else "text")](
        enso.load(options.checkpoint)._learned()
    )
    if options.out:
        write_text(options.out, text + "\n")
    else:
        sys.stdout.write(text + "\n")
    return 0
