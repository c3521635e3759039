"""Random full grids of boards too large to fill by search."""

import numpy as np

from enso.system.compiled import compiled
from enso.tasks.sudoku.rules import Grids

_SWAPS_FOR_EACH_CELL = 8


@compiled
def _swap_along_cycles(grid: Grids, box_height: int, box_width: int, seed: int) -> None:  # [V, V]
    """Two lines of one band trade the digits of one cycle, which keeps every row, column and box whole."""
    np.random.seed(seed)
    side = len(grid)
    for swap in range(_SWAPS_FOR_EACH_CELL * side * side):
        lines, band = (grid[:, :], box_height) if swap % 2 else (grid.T[:, :], box_width)
        start = band * np.random.randint(side // band)
        first, second = lines[start + np.random.randint(band)], lines[start + np.random.randint(band)]
        place = np.random.randint(side)
        leaving = first[place]
        while True:
            first[place], second[place] = second[place], first[place]
            if first[place] == leaving:
                break
            for other in range(side):
                if other != place and first[other] == first[place]:
                    place = other
                    break


def random_full_grid(box_height: int, box_width: int, random: np.random.Generator) -> Grids:  # [C]
    side = box_height * box_width
    row, column = np.indices((side, side))
    grid = (random.permutation(side) + 1).astype(np.uint8)[
        (box_width * (row % box_height) + row // box_height + column) % side
    ]
    _swap_along_cycles(grid, box_height, box_width, int(random.integers(2**32)))
    return grid.ravel()
