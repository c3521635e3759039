"""`enso COMMAND`. A command imports what it needs when it runs, so that `enso solve` starts quickly."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import cast

from enso import __version__
from enso.cli.commands import _benchmark, _check, _doctor, _explain, _generate, _learn, _report, _rules, _serve, _solve
from enso.errors import EnsoError, describe
from enso.parts.registry import load_plugins

_USAGE_STATUS = 2


def _guard_inputs(options: argparse.Namespace) -> None:
    given = vars(options)
    if given.get("out") or given.get("folder"):
        from enso.results.runs import RunFolder, files_of_model
        from enso.system.atomic import refuse_to_overwrite

        run = RunFolder(given["folder"]).files() if given.get("folder") else []
        refuse_to_overwrite([given.get("out"), *run], [given.get("source"), *files_of_model(given.get("checkpoint"))])


def main(arguments: Sequence[str] | None = None) -> int:
    about = "Energy-based reasoning: learn rules from examples, and solve Sudoku and other constraint problems."
    parser = argparse.ArgumentParser("enso", description=about, epilog="To train: python -m enso.train")
    parser.add_argument("--version", action="version", version=f"enso {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (_learn, _solve, _check, _rules, _generate, _explain, _serve, _report, _benchmark, _doctor):
        command = commands.add_parser(
            module.__name__.rpartition("._")[2], help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    try:
        load_plugins(getattr(options, "plugin", []))
        _guard_inputs(options)
        status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (EnsoError, OSError) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        return _USAGE_STATUS
    return status


def run() -> None:
    gc.set_threshold(200_000)  # importing numba makes many objects, and no garbage
    if sys.stdout.encoding != "utf-8":  # the locale may lack one of a user's symbols
        cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    notices = logging.getLogger("enso.system.compiled")
    notices.setLevel(logging.INFO)
    notices.addHandler(logging.StreamHandler())
    notices.propagate = False
    status = main()
    gc.freeze()  # nor need they be searched at exit
    sys.exit(status)
