"""Check a training command before a long job: devices, data, folder, a few updates, a save and a resume."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="as for python -m enso.train")
    parser.add_argument("--config-dir", metavar="FOLDER", help="as for python -m enso.train")
    parser.epilog = "Exit status 0: all is well. 1: there is a problem, and its cure is printed."


def run(options: argparse.Namespace) -> int:
    from enso.cli.commands._checkup import Checkup

    return 0 if Checkup(options.overrides, options.config_dir).run() else 1
