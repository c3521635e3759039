"""An exact backtracker with naked and hidden singles.

It makes and checks data, and is a labelled control. No learned solver imports it.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from enso.system.compiled import compiled, count_bits
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules

Masks = NDArray[np.int32]  # bit d - 1 is set while a cell may hold digit d
Cells = NDArray[np.uint16]
GAVE_UP = -1  # in place of a count of solutions
NO_LIMIT = 2**62
_MOST_NODES_ON_LARGE_BOARDS = 200_000


class Tables(NamedTuple):
    """The rules, as compiled code takes them."""

    peers: Cells  # [C, peers]
    groups: Cells  # [G, V]


@cache
def tables_of(rules: Rules) -> Tables:
    return Tables(rules.peers.astype(np.uint16), rules.groups.astype(np.uint16))


@compiled
def _propagate(tables: Tables, masks: Masks, queue: Cells, queued: int) -> bool:
    """Apply singles, starting from the newly fixed cells in `queue`. False on a contradiction."""
    peers, groups = tables
    digits = groups.shape[1]
    any_digit = (1 << digits) - 1
    while True:
        while queued:
            queued -= 1
            cell = queue[queued]
            fixed = masks[cell]
            for slot in range(peers.shape[1]):
                peer = peers[cell, slot]
                if masks[peer] & fixed:
                    rest = masks[peer] ^ fixed
                    if rest == 0:
                        return False
                    masks[peer] = rest
                    queue[queued] = peer
                    queued += rest & (rest - 1) == 0
        for group in range(len(groups)):
            once = twice = placed = 0
            for slot in range(digits):
                mask = masks[groups[group, slot]]
                twice |= once & mask
                once |= mask
                placed |= mask if mask & (mask - 1) == 0 else 0
            if once != any_digit:
                return False
            hidden = once & ~twice & ~placed
            if hidden:
                for slot in range(digits):
                    cell = groups[group, slot]
                    only = masks[cell] & hidden
                    if only & (only - 1):
                        return False
                    if only:
                        masks[cell] = only
                        queue[queued] = cell
                        queued += 1
        if queued == 0:
            return True


@compiled
def _start(tables: Tables, puzzle: Grids, masks: Masks, queue: Cells, barred_cell: int, barred_digit: int) -> bool:
    peers, cells = tables.peers, len(puzzle)
    masks[:] = (1 << tables.groups.shape[1]) - 1
    for cell in range(cells):
        if puzzle[cell]:
            for slot in range(peers.shape[1]):
                masks[peers[cell, slot]] &= ~(1 << (puzzle[cell] - 1))
    if barred_digit:
        masks[barred_cell] &= ~(1 << (barred_digit - 1))
    queued = 0
    for cell in range(cells):
        if puzzle[cell]:
            masks[cell] &= 1 << (puzzle[cell] - 1)
        elif count_bits(masks[cell]) == 1:
            queue[queued] = cell
            queued += 1
        if masks[cell] == 0:
            return False
    return _propagate(tables, masks, queue, queued)


@compiled
def _read_digits(masks: Masks, grid: Grids) -> None:
    for cell in range(len(grid)):
        grid[cell] = trailing_zeros(masks[cell]) + 1 if count_bits(masks[cell]) == 1 else 0


@compiled
def search_board(
    tables: Tables, puzzle: Grids, solution: Grids, most: int, barred_cell: int, barred_digit: int, most_nodes: int
) -> tuple[int, int]:
    """Count up to `most` solutions, and the guesses made. The first one goes to `solution`.

    A `barred_digit` other than 0 may not stand in `barred_cell`. Past `most_nodes`, the count is `GAVE_UP`.
    """
    cells, digits = len(puzzle), tables.groups.shape[1]
    stack = np.empty((cells + 1, cells), np.int32)
    branch_cell = np.empty(cells + 1, np.int64)
    untried = np.empty(cells + 1, np.int64)
    queue = np.empty(3 * cells, np.uint16)
    consistent = _start(tables, puzzle, stack[0], queue, barred_cell, barred_digit)
    found = nodes = depth = 0
    while True:
        untried[depth] = 0
        if consistent:
            fewest = digits + 1
            for cell in range(cells):
                options = count_bits(stack[depth, cell])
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
        if nodes >= most_nodes:
            return GAVE_UP, nodes
        guess = untried[depth] & -untried[depth]
        untried[depth] ^= guess
        for cell in range(cells):
            stack[depth + 1, cell] = stack[depth, cell]
        stack[depth + 1, branch_cell[depth]] = guess
        queue[0] = branch_cell[depth]
        depth += 1
        nodes += 1
        consistent = _propagate(tables, stack[depth], queue, 1)


@compiled
def count_ambiguous(tables: Tables, puzzles: Grids, most_nodes: int) -> int:  # [rows, C]
    """How many puzzles are shown to have a second solution."""
    count, scratch = 0, np.empty(puzzles.shape[1], np.uint8)
    for puzzle in puzzles:
        count += search_board(tables, puzzle, scratch, 2, 0, 0, most_nodes)[0] == 2
    return count


@compiled
def are_solutions(tables: Tables, grids: Grids, puzzles: Grids) -> NDArray[np.bool_]:  # [rows, C] -> [rows]
    """`Rules.is_solution`, fast enough for millions of rows."""
    groups, good = tables.groups, np.ones(len(grids), np.bool_)
    for row in range(len(grids)):
        grid, faults = grids[row], 0
        for cell in range(len(grid)):
            faults += (puzzles[row, cell] != 0) & (puzzles[row, cell] != grid[cell])
        for group in range(len(groups)):
            seen = 0
            for slot in range(groups.shape[1]):
                seen |= 1 << grid[groups[group, slot]]
            faults += seen != (2 << groups.shape[1]) - 2
        good[row] = faults == 0
    return good


@dataclass(frozen=True)
class ExactResult:
    solutions: int  # 0, 1, 2 for "more than one", or `GAVE_UP`
    grid: Grids  # the first solution, or blanks
    nodes: int  # guesses needed to prove the count: Enso's measure of difficulty

    @property
    def fault(self) -> str | None:
        return ("no solution", None, "more than one solution", "too hard for the exact solver")[self.solutions]


def node_limit(rules: Rules) -> int:
    """Above 9 x 9, a search can take for ever."""
    return NO_LIMIT if rules.digits <= CLASSIC.digits else _MOST_NODES_ON_LARGE_BOARDS


def solve_exactly(puzzle: Grids, rules: Rules, most_nodes: int | None = None) -> ExactResult:
    rules.check_cells(len(puzzle))
    grid, limit = np.zeros(rules.cells, np.uint8), most_nodes or node_limit(rules)
    solutions, nodes = search_board(tables_of(rules), np.array(puzzle, np.uint8), grid, 2, 0, 0, limit)
    return ExactResult(solutions, grid, nodes)


def fill_singles(puzzle: Grids, rules: Rules) -> Grids:
    """What naked and hidden singles fix with no guess. Other cells stay blank."""
    rules.check_cells(len(puzzle))
    grid, masks = np.array(puzzle, np.uint8), np.empty(rules.cells, np.int32)
    if _start(tables_of(rules), grid, masks, np.empty(3 * rules.cells, np.uint16), 0, 0):
        _read_digits(masks, grid)
    return grid
