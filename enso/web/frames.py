"""What the page is told of a board, and of each moment of a chain."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from enso.errors import DataError
from enso.samplers.answers import Floats, Moment
from enso.tasks.base import Instance
from enso.tasks.grid import Puzzle

Frame = dict[str, Any]
_MOST_COLUMNS = 40


def describe_board(instance: Instance) -> Frame:
    one: Any = instance
    sketch = one.sketch(
        one.clues.tolist() if hasattr(one, "clues") else one.answer(np.zeros(len(one.problem().names), bool))
    )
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


def chain_frames(instance: Any, moments: Iterator[Moment], advice: str = "") -> Iterator[Frame]:
    """They end with the first answer that obeys the rules."""
    heat, is_board = _Heat(), isinstance(instance, Puzzle)
    for now in moments:
        sketch = instance.sketch(answer := now.answer_to(instance))
        shown = {"beliefs": (100 * now.beliefs).round().astype(int).tolist()} if is_board else {"labels": sketch.labels}
        yield {"step": now.step, "energy": now.energy, "terms": now.terms, **shown} | {
            "clashes": np.flatnonzero(sketch.is_faulty).tolist(),
            "heat": heat(now.by_place(sketch.place_of_candidate), now.group_energies is not None),
        }
        if not any(sketch.is_faulty) and instance.obeys_rules(answer):
            break
    last = {"status": "solved" if instance.obeys_rules(answer) else "unsolved", "step": now.step, "advice": advice}
    yield last | {"grid": instance.line(answer) if is_board else sketch.labels}
