"""Seeded puzzles with one solution, in a range of difficulty."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from enso.errors import ConfigError, require
from enso.parts.bounds import Whole
from enso.system.machine import usable_cores
from enso.tasks.sudoku.mining import make_puzzle
from enso.tasks.sudoku.rules import CLASSIC, Grids

GENERATOR_VERSION = 1  # part of the cache key: raise it when a seed would give other puzzles
_ROUNDS = 3000  # a climb that takes longer is stuck, and a fresh start is quicker
_ATTEMPTS = 500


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
        require(self.min_clues <= self.max_clues <= CLASSIC.cells, "need min_clues <= max_clues <= 81")
        require(not (self.min_nodes and self.max_clues), "mined puzzles are minimal: drop max_clues or min_nodes")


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
    nodes: int


def generate_one(difficulty: Difficulty, seed: int, index: int = 0) -> Generated:
    random = np.random.default_rng([seed, index, difficulty.min_nodes, difficulty.max_clues])
    for _ in range(_ATTEMPTS):
        clues = int(random.integers(difficulty.min_clues, difficulty.max_clues + 1))
        made = Generated(*make_puzzle(int(random.integers(2**32)), clues, difficulty.min_nodes, _ROUNDS))
        if made.nodes >= difficulty.min_nodes and (difficulty.max_nodes is None or made.nodes <= difficulty.max_nodes):
            return made
    raise ConfigError(f"No puzzle in {_ATTEMPTS} attempts fitted {difficulty}. Widen the range of nodes.")


def generate(count: int, difficulty: Difficulty, seed: int) -> Iterator[Generated]:
    """Puzzle `i` depends on the seed and `i` alone, whatever the count or the number of cores."""
    chunk = 16 * usable_cores()
    pool = ThreadPoolExecutor(usable_cores())
    try:
        for start in range(0, count, chunk):
            yield from pool.map(partial(generate_one, difficulty, seed), range(start, min(count, start + chunk)))
    finally:
        pool.shutdown(cancel_futures=True)
