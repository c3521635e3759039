"""Energy-based reasoning on Sudoku. `enso.load().solve(puzzles)` is the Python interface."""

from pathlib import Path
from typing import TYPE_CHECKING

from enso import compat as compat

if TYPE_CHECKING:
    from enso.api import Solver

__version__ = "0.1.0"


def load(checkpoint: str | Path | None = None) -> "Solver":
    """The shipped model, or the one in a checkpoint, a weights file or a run folder."""
    from enso.api import Solver  # late, so that `import enso` costs nothing
    from enso.inference.engines import open_engine

    return Solver(open_engine(checkpoint or "shipped"))
