"""Former names of `enso.tasks.sudoku`."""

import numpy as np

from enso.files import _decoding
from enso.system.compiled import compiled
from enso.tasks.sudoku.exact import NO_LIMIT, Tables, search_board, tables_of
from enso.tasks.sudoku.mining import mine
from enso.tasks.sudoku.reader.cells import BLANK_MARKS
from enso.tasks.sudoku.rules import CLASSIC, Grids

CELLS, DIGITS = CLASSIC.cells, CLASSIC.digits
CLASSIC_PEERS, CLASSIC_GROUPS = tables_of(CLASSIC)
ANY_DIGIT, CELL_CHARACTERS = (1 << DIGITS) - 1, frozenset("123456789" + BLANK_MARKS)
MAX_STREAM_BYTES, files_behind, open_puzzle_file = (
    _decoding.MAX_STREAM_BYTES,
    _decoding.files_behind,
    _decoding.open_puzzle_file,
)


@compiled
def search(puzzle: Grids, solution: Grids, most: int, barred_cell: int, barred_digit: int) -> tuple[int, int]:
    """`search_board` at 9 x 9."""
    tables = Tables(CLASSIC_PEERS.copy(), CLASSIC_GROUPS.copy())
    return search_board(tables, puzzle, solution, most, barred_cell, barred_digit, NO_LIMIT)


def make_puzzle(seed: int, fewest_clues: int, min_nodes: int, rounds: int) -> tuple[Grids, Grids, int]:
    """`mine` at 9 x 9."""
    blanks = np.zeros(len(CLASSIC_PEERS), np.uint8)
    return mine(Tables(CLASSIC_PEERS, CLASSIC_GROUPS), NO_LIMIT, blanks, seed, fewest_clues, min_nodes, rounds)
