"""Former names of `enso.tasks.sudoku.exact`."""

from enso.system.compiled import compiled
from enso.tasks.sudoku.exact import CLASSIC_GROUPS, CLASSIC_PEERS, DIGITS, NO_LIMIT, Tables, search_board
from enso.tasks.sudoku.rules import Grids

ANY_DIGIT = (1 << DIGITS) - 1


@compiled
def search(puzzle: Grids, solution: Grids, most: int, barred_cell: int, barred_digit: int) -> tuple[int, int]:
    """`search_board` at 9 x 9."""
    tables = Tables(CLASSIC_PEERS.copy(), CLASSIC_GROUPS.copy())
    return search_board(tables, puzzle, solution, most, barred_cell, barred_digit, NO_LIMIT)
