"""9 x 9 Sudokus that mislead a given search, for tuning. Those mined only for a backtracker's nodes seldom do."""

from typing import NamedTuple

import numpy as np

from enso.problems.layout import lay_out
from enso.problems.reduction import Reduced, reduce_problem
from enso.solvers.messages.kernel import CHAINS
from enso.solvers.messages.search import ChainBatch, Search
from enso.tasks.grid import Puzzle
from enso.tasks.sudoku.exact import NO_LIMIT, tables_of
from enso.tasks.sudoku.mining import harden, mine
from enso.tasks.sudoku.rules import CLASSIC, Grids
from enso.tasks.sudoku.symmetry import moved_cells

_VIEWS, _FIRST_ROUNDS, _ROUNDS_TO_A_NEIGHBOUR = 4, 8000, 40
_KEPT, _FINISHERS, _ENOUGH_STEPS = 8, 2, 512


class _Trap(NamedTuple):
    steps: int
    puzzle: Grids
    solution: Grids
    reduced: Reduced


def mine_traps(search: Search, neighbours: int, seed: list[int]) -> list[Reduced]:
    """One lineage: it keeps the puzzles on which a batch takes longest, and tries their neighbours."""
    random, tables = np.random.default_rng(seed), tables_of(CLASSIC)
    views = moved_cells(_VIEWS, 3, 3, random) % CLASSIC.cells

    def tried(puzzle: Grids, solution: Grids, to_match: int) -> _Trap:
        """A second run keeps one unlucky batch from passing for a hard puzzle."""
        reduced, steps = reduce_problem(Puzzle.of(puzzle, CLASSIC).problem()), _ENOUGH_STEPS
        for _ in range(2):
            if steps >= to_match:
                batch = ChainBatch(search, lay_out(reduced), [int(random.integers(2**32))], CHAINS, _FINISHERS)
                batch.advance(steps)
                steps = batch.steps
        return _Trap(steps, puzzle, solution, reduced)

    puzzle, solution, _ = mine(
        tables, NO_LIMIT, np.zeros(CLASSIC.cells, np.uint8), int(random.integers(2**32)), 0, 0, 0
    )
    harden(tables, puzzle, solution, views, _FIRST_ROUNDS)
    kept = [tried(puzzle, solution, 0)]
    for _ in range(neighbours):
        parent = kept[int(len(kept) * random.random() ** 2)]
        puzzle, solution = parent.puzzle.copy(), parent.solution.copy()
        harden(tables, puzzle, solution, views, _ROUNDS_TO_A_NEIGHBOUR)
        if not any((puzzle == one.puzzle).all() for one in kept):
            kept = sorted([tried(puzzle, solution, kept[-1].steps), *kept], key=lambda one: -one.steps)[:_KEPT]
        if len(kept) == _KEPT and kept[-1].steps == _ENOUGH_STEPS:
            break
    return [one.reduced for one in kept if one.steps >= _ENOUGH_STEPS // 8] or [kept[0].reduced]
