"""Compiled steps of the generator: fill a grid, strip its clues, and climb towards harder puzzles."""

import numpy as np
from numba import njit

from enso.tasks.sudoku.exact import CELLS, DIGITS, search
from enso.tasks.sudoku.rules import CLASSIC, Grids

_PEERS = CLASSIC.peers
_SEED_CLUES = 11  # few enough that random ones nearly always have a completion


@njit(cache=True, nogil=True)
def _complete_at_random(puzzle: Grids, solution: Grids) -> bool:
    """The search tries low digits first, so relabelling the digits varies what it finds."""
    relabel = np.zeros(DIGITS + 1, np.uint8)
    relabel[1:] = np.random.permutation(DIGITS) + 1
    if search(relabel[puzzle], solution, 1, 0, 0)[0] == 0:
        return False
    restore = np.zeros(DIGITS + 1, np.uint8)
    for digit in range(DIGITS + 1):
        restore[relabel[digit]] = digit
    for cell in range(CELLS):
        solution[cell] = restore[solution[cell]]
    return True


@njit(cache=True, nogil=True)
def _fill(solution: Grids) -> None:
    while True:
        seed_clues = np.zeros(CELLS, np.uint8)
        for cell in np.random.permutation(CELLS)[:_SEED_CLUES]:
            digit = np.random.randint(1, DIGITS + 1)
            if not (seed_clues[_PEERS[cell]] == digit).any():
                seed_clues[cell] = digit
        if _complete_at_random(seed_clues, solution):
            return


@njit(cache=True, nogil=True)
def _strip(puzzle: Grids, fewest_clues: int) -> None:
    """Remove clues in random order, as long as the solution stays unique."""
    scratch = np.empty(CELLS, np.uint8)
    clues = np.count_nonzero(puzzle)
    for cell in np.random.permutation(CELLS):
        digit = np.int64(puzzle[cell])
        if digit and clues > fewest_clues:
            puzzle[cell] = 0
            if search(puzzle, scratch, 1, cell, digit)[0]:
                puzzle[cell] = digit
            else:
                clues -= 1


@njit(cache=True, nogil=True)
def _mutate(puzzle: Grids, solution: Grids, nodes_to_match: int) -> int:
    """Drop one or two clues, then add up to three. Gives the new node count, or -1 if no good."""
    for _ in range(np.random.randint(1, 3)):
        clue_cells = np.flatnonzero(puzzle)
        puzzle[clue_cells[np.random.randint(len(clue_cells))]] = 0
    _complete_at_random(puzzle, solution)
    other = np.empty(CELLS, np.uint8)
    for _ in range(3):
        # A clue where two completions differ is sure to rule one out.
        _complete_at_random(puzzle, other)
        open_cells = np.flatnonzero(other != solution)
        if len(open_cells):
            cell = open_cells[np.random.randint(len(open_cells))]
            puzzle[cell] = solution[cell]
        found, nodes = search(puzzle, other, 2, 0, 0)
        if found == 1:
            if 2 * nodes + 2 < nodes_to_match:  # stripping is the dear part, and would rarely save it
                return -1
            _strip(puzzle, 0)
            return search(puzzle, other, 2, 0, 0)[1]
    return -1


@njit(cache=True, nogil=True)
def make_puzzle(seed: int, fewest_clues: int, min_nodes: int, rounds: int) -> tuple[Grids, Grids, int]:
    """One puzzle, its solution and its node count, after at most `rounds` rounds of mining."""
    np.random.seed(seed)  # numba keeps one generator for each thread
    solution = np.empty(CELLS, np.uint8)
    _fill(solution)
    puzzle = solution.copy()
    _strip(puzzle, fewest_clues)
    nodes = search(puzzle, solution, 2, 0, 0)[1]
    for _ in range(rounds):
        if nodes >= min_nodes:
            break
        mutant, mutant_solution = puzzle.copy(), solution.copy()
        mutant_nodes = _mutate(mutant, mutant_solution, nodes)
        if mutant_nodes >= nodes:
            puzzle, solution, nodes = mutant, mutant_solution, mutant_nodes
    return puzzle, solution, nodes
