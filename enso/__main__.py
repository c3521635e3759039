"""`python -m enso`, the same as `enso`."""

from enso.cli.main import run

run()
