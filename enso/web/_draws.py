"""New puzzles for the page."""

import secrets
from dataclasses import fields
from typing import Any

import numpy as np

from enso.api import Solver
from enso.errors import require
from enso.parts.validation import build
from enso.tasks.base import Task
from enso.tasks.grid import GridTask
from enso.tasks.sudoku.generator import DIFFICULTIES, Difficulty, generate_one
from enso.tasks.sudoku.rules import to_text
from enso.tasks.sudoku_boards import SUDOKU
from enso.tasks.table import Table

AS_TRAINED = "as in training"
# The label of each task that has no fixed board, and its size and density at the easiest level and the hardest.
OTHER_TASKS = {
    "killer": ("Killer Sudoku", (3, 1.0), (6, 1.0)),
    "latin": ("Latin square", (8, 1.8), (20, 1.8)),
    "queens": ("Queens", (8, 0.1), (24, 0.1)),
}


def trained_on(model: Solver) -> Difficulty | None:
    """The largest part of a run's generated puzzles. Kaggle's are easy ones, and so are most files'."""
    data, task = getattr(model.engine, "trained_on", None), model.task
    if not data or model.takes_problems or not isinstance(task, GridTask) or task.rules.digits > 9:
        return None
    parts = [part for part in (data.get("mix") or {}).values() if part]
    if not parts:
        return DIFFICULTIES["easy"].scaled_to(task.rules)
    largest = max(parts, key=lambda part: part.get("count", 0))
    own = {field.name: largest[field.name] for field in fields(Difficulty) if field.name in largest}
    return build(Difficulty, own, "data.mix").scaled_to(task.rules)


def draw(key: str, task: Task, level: str, served: Solver) -> str:
    require(not isinstance(task, Table), "This table has no generator. Paste a row.")
    if level == AS_TRAINED and task == served.task and (difficulty := trained_on(served)):
        return to_text(generate_one(difficulty, secrets.randbits(32), 0, served.task.rules).puzzle)
    level = "easy" if level == AS_TRAINED else level
    random, share = np.random.default_rng(), list(DIFFICULTIES).index(level) / (len(DIFFICULTIES) - 1)
    if not isinstance(task, GridTask):
        _, (smallest, density), (largest, _) = OTHER_TASKS[key]
        return task.generate(random, round(smallest + share * (largest - smallest)), density)[0].source()
    if task.rules.digits > 9 and task.rules.box:  # proving a large one unique is slow
        puzzle: Any = task.generate(random, 0, 0.65 - 0.2 * share)[0]
        return to_text(puzzle.clues)
    mined = DIFFICULTIES[level] if task == SUDOKU or not DIFFICULTIES[level].min_nodes else DIFFICULTIES["minimal"]
    return to_text(generate_one(mined.scaled_to(task.rules), secrets.randbits(32), 0, task.rules).puzzle)
