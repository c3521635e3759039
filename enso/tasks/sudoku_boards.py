"""Sudoku of any box shape, from 4 x 4 to 25 x 25. `enso.tasks.sudoku` holds its machinery."""

import math
from dataclasses import dataclass

from enso.errors import ConfigError
from enso.parts.bounds import Count
from enso.tasks.base import TASKS
from enso.tasks.grid import GridTask
from enso.tasks.sudoku.rules import SYMBOLS, Rules


@TASKS.register("sudoku")
@dataclass(frozen=True)
class Sudoku(GridTask):
    box_height: Count = 3
    box_width: Count = 3

    def __post_init__(self) -> None:
        if min(self.box_height, self.box_width) < 2 or self.box_height * self.box_width >= len(SYMBOLS):
            raise ConfigError(f"A Sudoku's boxes are at least 2 x 2, with at most {len(SYMBOLS) - 1} cells.")

    @classmethod
    def of_side(cls, side: int) -> "Sudoku":
        """With the usual boxes: as near to square as can be, and wider than high."""
        height = max(height for height in range(1, math.isqrt(side) + 1) if side % height == 0)
        return cls(height, side // height)

    @property
    def rules(self) -> Rules:
        return Rules.standard(self.box_height, self.box_width)


SUDOKU = Sudoku()
