"""Compiled steps of the generator: fill a grid, strip its clues, and climb towards harder puzzles."""

import numpy as np
from numpy.typing import NDArray

from enso.system.compiled import compiled
from enso.tasks.sudoku.exact import NO_LIMIT, Tables, search_board
from enso.tasks.sudoku.rules import Grids

_SEED_CLUES = 11  # of 81 cells: few enough that random ones nearly always have a completion


@compiled
def _complete_at_random(tables: Tables, most_nodes: int, puzzle: Grids, solution: Grids) -> bool:
    """The search tries low digits first, so relabelling the digits varies what it finds."""
    digits = tables.groups.shape[1]
    relabel = np.zeros(digits + 1, np.uint8)
    relabel[1:] = np.random.permutation(digits) + 1
    if search_board(tables, relabel[puzzle], solution, 1, 0, 0, most_nodes)[0] != 1:
        return False
    restore = np.zeros(digits + 1, np.uint8)
    for digit in range(digits + 1):
        restore[relabel[digit]] = digit
    for cell in range(len(solution)):
        solution[cell] = restore[solution[cell]]
    return True


@compiled
def _fill(tables: Tables, most_nodes: int, solution: Grids) -> None:
    digits = tables.groups.shape[1]
    while True:
        seed_clues = np.zeros(len(solution), np.uint8)
        for cell in np.random.permutation(len(solution))[: _SEED_CLUES * len(solution) // 81]:
            digit = np.random.randint(1, digits + 1)
            if not (seed_clues[tables.peers[cell]] == digit).any():
                seed_clues[cell] = digit
        if _complete_at_random(tables, most_nodes, seed_clues, solution):
            return


@compiled
def _strip(tables: Tables, most_nodes: int, puzzle: Grids, fewest_clues: int) -> None:
    """Remove clues in random order, as long as the solution is proved to stay unique."""
    scratch = np.empty_like(puzzle)
    clues = np.count_nonzero(puzzle)
    for cell in np.random.permutation(len(puzzle)):
        digit = np.int64(puzzle[cell])
        if digit and clues > fewest_clues:
            puzzle[cell] = 0
            if search_board(tables, puzzle, scratch, 1, cell, digit, most_nodes)[0]:
                puzzle[cell] = digit
            else:
                clues -= 1


@compiled
def _mutate(tables: Tables, most_nodes: int, puzzle: Grids, solution: Grids, nodes_to_match: int) -> int:
    """Drop one or two clues, then add up to three. Gives the new node count, or -1 if no good."""
    for _ in range(np.random.randint(1, 3)):
        clue_cells = np.flatnonzero(puzzle)
        puzzle[clue_cells[np.random.randint(len(clue_cells))]] = 0
    _complete_at_random(tables, most_nodes, puzzle, solution)
    other = np.empty(len(solution), np.uint8)
    for _ in range(3):
        # A clue where two completions differ is sure to rule one out.
        _complete_at_random(tables, most_nodes, puzzle, other)
        open_cells = np.flatnonzero(other != solution)
        if len(open_cells):
            cell = open_cells[np.random.randint(len(open_cells))]
            puzzle[cell] = solution[cell]
        found, nodes = search_board(tables, puzzle, other, 2, 0, 0, most_nodes)
        if found == 1:
            if 2 * nodes + 2 < nodes_to_match:  # stripping is the dear part, and would rarely save it
                return -1
            _strip(tables, most_nodes, puzzle, 0)
            return search_board(tables, puzzle, other, 2, 0, 0, most_nodes)[1]
    return -1


@compiled
def mine(
    tables: Tables, most_nodes: int, solution: Grids, seed: int, fewest_clues: int, min_nodes: int, rounds: int
) -> tuple[Grids, Grids, int]:
    """One puzzle, its solution and its node count, after at most `rounds` rounds of mining.

    `solution` is a full grid to start from, or blanks.
    """
    np.random.seed(seed)  # numba keeps one generator for each thread
    if not solution.any():
        _fill(tables, most_nodes, solution)
    puzzle = solution.copy()
    _strip(tables, most_nodes, puzzle, fewest_clues)
    nodes = search_board(tables, puzzle, solution.copy(), 2, 0, 0, most_nodes)[1]
    for _ in range(rounds):
        if nodes >= min_nodes:
            break
        mutant, mutant_solution = puzzle.copy(), solution.copy()
        mutant_nodes = _mutate(tables, most_nodes, mutant, mutant_solution, nodes)
        if mutant_nodes >= nodes:
            puzzle, solution, nodes = mutant, mutant_solution, mutant_nodes
    return puzzle, solution, nodes


@compiled
def _usual_nodes(tables: Tables, puzzle: Grids, views: NDArray[np.int64]) -> int:
    """The geometric mean over several orders of the cells."""
    logarithms, scratch = 0.0, np.empty_like(puzzle)
    for view in views:
        logarithms += np.log(1 + search_board(tables, puzzle[view], scratch, 2, 0, 0, NO_LIMIT)[1])
    return int(np.exp(logarithms / len(views)))


@compiled
def harden(tables: Tables, puzzle: Grids, solution: Grids, views: NDArray[np.int64], rounds: int) -> int:
    """Mines on in place, and gives the nodes that the puzzle takes under the symmetries `views`, [count, C].

    `mine` counts under one order of the cells, so most of what it finds is hard only for that order.
    """
    reached = _usual_nodes(tables, puzzle, views)
    for _ in range(rounds):
        mutant, mutant_solution = puzzle.copy(), solution.copy()
        if 2 * _mutate(tables, NO_LIMIT, mutant, mutant_solution, reached) >= reached:
            usual = _usual_nodes(tables, mutant, views)
            if usual >= reached * (1 - 0.6 * np.random.random() ** 2):  # a little downhill, or the climb sticks
                puzzle[:], solution[:], reached = mutant, mutant_solution, usual
    return reached
