"""An exact backtracker with naked and hidden singles.

It makes and checks data, and is a labelled control. No learned solver imports it.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from enso.tasks.sudoku.rules import CLASSIC, Grids

Masks = NDArray[np.int16]  # bit d - 1 is set while a cell may hold digit d

CELLS, DIGITS = CLASSIC.cells, CLASSIC.digits
ANY_DIGIT = (1 << DIGITS) - 1
_PEERS = CLASSIC.peers.astype(np.uint8)
_GROUPS = CLASSIC.groups.astype(np.uint8)
_OPTION_COUNT = np.array([mask.bit_count() for mask in range(ANY_DIGIT + 1)], np.uint8)


@njit(cache=True, nogil=True)
def _propagate(masks: Masks, queue: Grids, queued: int) -> bool:
    """Apply singles, starting from the newly fixed cells in `queue`. False on a contradiction."""
    while True:
        while queued:
            queued -= 1
            cell = queue[queued]
            fixed = masks[cell]
            for slot in range(_PEERS.shape[1]):
                peer = _PEERS[cell, slot]
                if masks[peer] & fixed:
                    rest = masks[peer] ^ fixed
                    if rest == 0:
                        return False
                    masks[peer] = rest
                    queue[queued] = peer
                    queued += rest & (rest - 1) == 0
        for group in range(len(_GROUPS)):
            once = twice = placed = 0
            for slot in range(DIGITS):
                mask = masks[_GROUPS[group, slot]]
                twice |= once & mask
                once |= mask
                placed |= mask if mask & (mask - 1) == 0 else 0
            if once != ANY_DIGIT:
                return False
            hidden = once & ~twice & ~placed
            if hidden:
                for slot in range(DIGITS):
                    cell = _GROUPS[group, slot]
                    only = masks[cell] & hidden
                    if only & (only - 1):
                        return False
                    if only:
                        masks[cell] = only
                        queue[queued] = cell
                        queued += 1
        if queued == 0:
            return True


@njit(cache=True, nogil=True)
def _start(puzzle: Grids, masks: Masks, queue: Grids, barred_cell: int, barred_digit: int) -> bool:
    masks[:] = ANY_DIGIT
    for cell in range(CELLS):
        if puzzle[cell]:
            for slot in range(_PEERS.shape[1]):
                masks[_PEERS[cell, slot]] &= ~(1 << (puzzle[cell] - 1))
    if barred_digit:
        masks[barred_cell] &= ~(1 << (barred_digit - 1))
    queued = 0
    for cell in range(CELLS):
        if puzzle[cell]:
            masks[cell] &= 1 << (puzzle[cell] - 1)
        elif _OPTION_COUNT[masks[cell]] == 1:
            queue[queued] = cell
            queued += 1
        if masks[cell] == 0:
            return False
    return _propagate(masks, queue, queued)


@njit(cache=True, nogil=True)
def _read_digits(masks: Masks, grid: Grids) -> None:
    for cell in range(CELLS):
        grid[cell] = trailing_zeros(masks[cell]) + 1 if _OPTION_COUNT[masks[cell]] == 1 else 0


@njit(cache=True, nogil=True)
def search(puzzle: Grids, solution: Grids, most: int, barred_cell: int, barred_digit: int) -> tuple[int, int]:
    """Count up to `most` solutions, and the guesses made. The first one goes to `solution`.

    A `barred_digit` other than 0 may not stand in `barred_cell`.
    """
    stack = np.empty((CELLS + 1, CELLS), np.int16)
    branch_cell = np.empty(CELLS + 1, np.int64)
    untried = np.empty(CELLS + 1, np.int64)
    queue = np.empty(2 * CELLS, np.uint8)
    consistent = _start(puzzle, stack[0], queue, barred_cell, barred_digit)
    found = nodes = depth = 0
    while True:
        untried[depth] = 0
        if consistent:
            fewest = DIGITS + 1
            for cell in range(CELLS):
                options = _OPTION_COUNT[stack[depth, cell]]
                if 1 < options < fewest:
                    fewest, branch_cell[depth], untried[depth] = options, cell, stack[depth, cell]
                    if options == 2:
                        break
            if untried[depth] == 0:
                if found == 0:
                    _read_digits(stack[depth], solution)
                found += 1
                if found == most:
                    return found, nodes
        while untried[depth] == 0:
            depth -= 1
            if depth < 0:
                return found, nodes
        guess = untried[depth] & -untried[depth]
        untried[depth] ^= guess
        for cell in range(CELLS):
            stack[depth + 1, cell] = stack[depth, cell]
        stack[depth + 1, branch_cell[depth]] = guess
        queue[0] = branch_cell[depth]
        depth += 1
        nodes += 1
        consistent = _propagate(stack[depth], queue, 1)


@dataclass(frozen=True)
class ExactResult:
    solutions: int  # 0, 1, or 2 for "more than one"
    grid: Grids  # the first solution, or blanks
    nodes: int  # guesses needed to prove the count: Enso's measure of difficulty

    @property
    def fault(self) -> str | None:
        return ("no solution", None, "more than one solution")[self.solutions]


def solve_exactly(puzzle: Grids) -> ExactResult:
    grid = np.zeros(CELLS, np.uint8)
    solutions, nodes = search(np.array(puzzle, np.uint8), grid, 2, 0, 0)
    return ExactResult(solutions, grid, nodes)


def fill_singles(puzzle: Grids) -> Grids:
    """What naked and hidden singles fix with no guess. Other cells stay blank."""
    grid = np.array(puzzle, np.uint8)
    masks = np.empty(CELLS, np.int16)
    if _start(grid, masks, np.empty(2 * CELLS, np.uint8), 0, 0):
        _read_digits(masks, grid)
    return grid
