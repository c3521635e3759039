"""What the page is told of a board, and of each moment of a chain."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from enso.errors import DataError
from enso.inference.problem_engine import Snapshot
from enso.solvers.settings import Floats
from enso.solvers.trace import Moment
from enso.tasks.base import Instance
from enso.tasks.sudoku.rules import Grids, Rules, to_text

Frame = dict[str, Any]
_MOST_COLUMNS = 40


def describe_board(instance: Instance) -> Frame:
    sketch = instance.sketch(instance.answer(np.zeros(len(instance.problem().names), bool)))
    if sketch.columns > _MOST_COLUMNS:
        raise DataError(f"the page draws at most {_MOST_COLUMNS} columns; use `enso solve`")
    return {name: getattr(sketch, name) for name in ("columns", "labels", "regions", "cages", "notes")}


class _Heat:
    """How far each place's share of the energy lies above the lowest that it has been, from 0 to 100.

    A factor model's shares mostly count a place's candidates. The general model's are 0 where all is right.
    """

    def __init__(self) -> None:
        self._lowest: Any = np.inf

    def __call__(self, shares: Floats | None, counts_from_zero: bool) -> list[int]:
        if shares is None:
            return []
        self._lowest = 0 if counts_from_zero else np.minimum(self._lowest, shares)
        above = np.nan_to_num(shares - self._lowest)
        return (100 * above / (above.max() or 1)).round().astype(int).tolist()


def board_frames(puzzle: Grids, moments: Iterator[Moment], rules: Rules) -> Iterator[Frame]:
    heat = _Heat()
    for moment in moments:
        yield {
            "step": moment.step,
            "energy": moment.energy,
            "terms": moment.terms,
            "beliefs": (100 * moment.beliefs).round().astype(int).tolist(),
            "clashes": rules.clashing_cells(moment.grid).nonzero()[0].tolist(),
            "heat": heat(moment.cell_energies, moment.group_energies is not None),
        }
    status = "solved" if rules.is_solution(moment.grid, puzzle) else "unsolved"
    yield {"status": status, "step": moment.step, "grid": to_text(moment.grid)}


def problem_frames(instance: Instance, snapshots: Iterator[Snapshot]) -> Iterator[Frame]:
    heat = _Heat()
    for now in snapshots:
        sketch = instance.sketch(answer := instance.answer(now.is_chosen))
        yield {
            "step": now.step,
            "energy": now.energy,
            "terms": {},
            "labels": sketch.labels,
            "clashes": np.flatnonzero(sketch.is_faulty).tolist(),
            "heat": heat(now.by_place(sketch.place_of_candidate), True),
        }
    yield {"status": "solved" if instance.obeys_rules(answer) else "unsolved", "step": now.step, "grid": sketch.labels}
