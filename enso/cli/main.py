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
from enso.cli.benchmark import add_benchmark_arguments, run_benchmark
from enso.cli.generate import add_generate_arguments, run_generate
from enso.cli.learn import (
    add_check_arguments,
    add_learn_arguments,
    add_rules_arguments,
    run_check,
    run_learn,
    run_rules,
)
from enso.cli.show import add_report_arguments, add_serve_arguments, run_report, run_serve
from enso.cli.solve import add_explain_arguments, add_solve_arguments, run_explain, run_solve
from enso.errors import EnsoError, describe
from enso.system.registry import load_plugins

_USAGE_STATUS = 2


def add_doctor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="as for python -m enso.train")
    parser.add_argument("--config-dir", metavar="FOLDER", help="as for python -m enso.train")
    parser.epilog = "Exit status 0: all is well. 1: there is a problem, and its cure is printed."


def run_doctor(options: argparse.Namespace) -> int:
    """Check a training command before a long job: devices, data, folder, a few updates, a save and a resume."""
    from enso.cli.doctor import Checkup

    return 0 if Checkup(options.overrides, options.config_dir).run() else 1


_COMMANDS = {
    "learn": (add_learn_arguments, run_learn),
    "solve": (add_solve_arguments, run_solve),
    "check": (add_check_arguments, run_check),
    "rules": (add_rules_arguments, run_rules),
    "generate": (add_generate_arguments, run_generate),
    "explain": (add_explain_arguments, run_explain),
    "serve": (add_serve_arguments, run_serve),
    "report": (add_report_arguments, run_report),
    "benchmark": (add_benchmark_arguments, run_benchmark),
    "doctor": (add_doctor_arguments, run_doctor),
}


def _guard_inputs(options: argparse.Namespace) -> None:
    given = vars(options)
    if given.get("out") or given.get("folder"):
        from enso.runs.folder import RunFolder, files_of_model
        from enso.system.writing import refuse_to_overwrite

        run = RunFolder(given["folder"]).files() if given.get("folder") else []
        refuse_to_overwrite([given.get("out"), *run], [given.get("source"), *files_of_model(given.get("checkpoint"))])


def main(arguments: Sequence[str] | None = None) -> int:
    about = "Energy-based reasoning: learn an energy from questions and answers, and search it for new answers."
    parser = argparse.ArgumentParser("enso", description=about, epilog="To train: python -m enso.train")
    parser.add_argument("--version", action="version", version=f"enso {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (add_arguments, run_command) in _COMMANDS.items():
        add_arguments(command := commands.add_parser(name, help=run_command.__doc__, description=run_command.__doc__))
        command.set_defaults(run=run_command)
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
