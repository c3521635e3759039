"""Seeded puzzles with one solution: fill a grid, strip its clues, and climb towards harder puzzles."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from enso.errors import ConfigError, require
from enso.system.compiled import compiled
from enso.system.machine import usable_cores
from enso.system.settings import Whole
from enso.tasks.sudoku.exact import NO_LIMIT, Tables, fill_singles, search_board, solve_exactly, tables_of
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules

_SWAPS_FOR_EACH_CELL = 8
_SEED_CLUES = 11  # of 81 cells: few enough that random ones nearly always have a completion
GENERATOR_VERSION = 1  # part of the cache key: raise it when a seed would give other puzzles
_ROUNDS = 3000  # a climb that takes longer is stuck, and a fresh start is quicker
_ATTEMPTS = 500
_PROOF_NODES = 100  # above 9 x 9, a clue stays unless this many guesses show that it can go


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
def _mine_each(tables: Tables, clues: NDArray[np.int64], seed: int, puzzles: Grids, solutions: Grids) -> None:
    for row in range(len(clues)):
        puzzles[row] = mine(tables, NO_LIMIT, solutions[row], seed + row, clues[row], 0, 0)[0]


def generate_with_clues(
    clues: NDArray[np.int64], seed: int, rules: Rules
) -> tuple[Grids, Grids]:  # [B] -> [B, C] twice
    """Puzzles with those numbers of clues, or the fewest that they can have, in one call that frees the GIL.

    Row `i` depends on `seed + i` alone.
    """
    puzzles, solutions = np.zeros((2, len(clues), rules.cells), np.uint8)
    _mine_each(tables_of(rules), clues, seed, puzzles, solutions)
    return puzzles, solutions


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


@dataclass(frozen=True)
class Difficulty:
    """`nodes` is the number of guesses that the exact solver needs to prove a solution unique.

    Clues are removed down to a number drawn from `min_clues` to `max_clues`, or until none can go.
    """

    min_nodes: Whole = 0
    max_nodes: Whole | None = None
    min_clues: Whole = 0
    max_clues: Whole = 0

    def __post_init__(self) -> None:
        require(self.max_nodes is None or self.max_nodes >= self.min_nodes, "max_nodes is below min_nodes")
        require(self.min_clues <= self.max_clues, "max_clues is below min_clues")
        require(not (self.min_nodes and self.max_clues), "mined puzzles are minimal: drop max_clues or min_nodes")

    def scaled_to(self, rules: Rules) -> Self:
        """Counts of clues are given for 81 cells. These are the same shares of another board."""
        least, most = (round(clues * rules.cells / CLASSIC.cells) for clues in (self.min_clues, self.max_clues))
        return replace(self, min_clues=least, max_clues=most)


DIFFICULTIES = {
    "easy": Difficulty(max_nodes=0, min_clues=32, max_clues=45),
    "medium": Difficulty(max_nodes=0),
    "minimal": Difficulty(),
    "hard": Difficulty(min_nodes=10, max_nodes=99),
    "extreme": Difficulty(min_nodes=150),
}


class Generated(NamedTuple):
    puzzle: Grids
    solution: Grids
    nodes: int  # above 9 x 9, counted no further than the generator's limit


def _eased(made: Generated, rules: Rules, most_nodes: int, random: np.random.Generator) -> Generated:
    """Each removal may be quick to prove though the whole is not, so clues go back until it is."""
    while (result := solve_exactly(made.puzzle, rules, most_nodes + 1)).solutions != 1 or result.nodes > most_nodes:
        cell = random.choice(np.flatnonzero(fill_singles(made.puzzle, rules) == 0))
        made.puzzle[cell] = made.solution[cell]
    return made._replace(nodes=result.nodes)


def generate_one(difficulty: Difficulty, seed: int, index: int, rules: Rules) -> Generated:
    require(difficulty.max_clues <= rules.cells, f"max_clues is above the board's {rules.cells} cells")
    random = np.random.default_rng([seed, index, difficulty.min_nodes, difficulty.max_clues])
    is_large, limit = rules.digits > CLASSIC.digits, NO_LIMIT
    if is_large:
        limit = max(_PROOF_NODES, 2 * difficulty.min_nodes) if difficulty.max_nodes is None else difficulty.max_nodes
    for _ in range(_ATTEMPTS):
        clues = int(random.integers(difficulty.min_clues, difficulty.max_clues + 1))
        start = random_full_grid(*rules.box, random) if is_large and rules.box else np.zeros(rules.cells, np.uint8)
        key = int(random.integers(2**32))
        made = Generated(*mine(tables_of(rules), limit, start, key, clues, difficulty.min_nodes, _ROUNDS))
        if is_large and difficulty.max_nodes is not None:
            made = _eased(made, rules, difficulty.max_nodes, random)
        if made.nodes >= difficulty.min_nodes and (difficulty.max_nodes is None or made.nodes <= difficulty.max_nodes):
            return made
    raise ConfigError(f"No puzzle in {_ATTEMPTS} attempts fitted {difficulty}. Widen the range of nodes.")


def generate(count: int, difficulty: Difficulty, seed: int, rules: Rules) -> Iterator[Generated]:
    """Puzzle `i` depends on the seed and `i` alone, whatever the count or the number of cores."""
    make = partial(generate_one, difficulty, seed, rules=rules)
    if rules.digits < CLASSIC.digits:  # quicker than handing it to a thread
        yield from map(make, range(count))
        return
    chunk = 16 * usable_cores()
    pool = ThreadPoolExecutor(usable_cores())
    try:
        for start in range(0, count, chunk):
            yield from pool.map(make, range(start, min(count, start + chunk)))
    finally:
        pool.shutdown(cancel_futures=True)
