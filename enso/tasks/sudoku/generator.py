"""Seeded puzzles with one solution, in a range of difficulty."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from enso.errors import ConfigError, require
from enso.parts.bounds import Whole
from enso.system.machine import usable_cores
from enso.tasks.sudoku.exact import NO_LIMIT, fill_singles, solve_exactly, tables_of
from enso.tasks.sudoku.full_grids import random_full_grid
from enso.tasks.sudoku.mining import mine
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules

GENERATOR_VERSION = 1  # part of the cache key: raise it when a seed would give other puzzles
_ROUNDS = 3000  # a climb that takes longer is stuck, and a fresh start is quicker
_ATTEMPTS = 500
_PROOF_NODES = 100  # above 9 x 9, a clue stays unless this many guesses show that it can go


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


def generate_one(difficulty: Difficulty, seed: int, index: int = 0, rules: Rules = CLASSIC) -> Generated:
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


def generate(count: int, difficulty: Difficulty, seed: int, rules: Rules = CLASSIC) -> Iterator[Generated]:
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
