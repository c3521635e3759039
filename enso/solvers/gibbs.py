"""A control: the pairwise Gibbs solver (CRAM, arXiv 2611.17309), with its clash count written in."""

from typing import Any

import numpy as np

from enso.system.compiled import compiled
from enso.tasks.sudoku.rules import CLASSIC, Grids

TEMPERATURE = 0.35  # the paper's. The benchmark uses the one in `weights/gibbs.json`
_PEERS = CLASSIC.peers.astype(np.uint8)
_DIGITS = CLASSIC.digits


@compiled
def _resample(grid: Grids, free: Grids, holders: Any, chances: Any, random_state: Any, moves: int) -> tuple[int, bool]:
    """`holders[cell, digit]` counts the cell's peers that hold the digit, and `chances` goes by that count."""
    state = random_state[0]
    clashing = np.empty(len(free) + 1, np.uint8)
    cumulative = np.empty(_DIGITS + 1)
    count, changed = 0, True
    for move in range(moves):
        if changed:
            count = 0
            for cell in free:
                clashing[count] = cell
                count += holders[cell, grid[cell]] > 0
        if count == 0:
            return move, True
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        cell = clashing[((state >> np.uint64(44)) * np.uint64(count)) >> np.uint64(20)]
        total = 0.0
        for digit in range(1, _DIGITS + 1):
            total += chances[holders[cell, digit]]
            cumulative[digit] = total
        threshold = total * ((state >> np.uint64(20)) & np.uint64(2**24 - 1)) / 2**24
        new = 1
        for digit in range(1, _DIGITS):
            new += cumulative[digit] <= threshold
        old, grid[cell] = grid[cell], new
        changed = new != old
        if changed:
            for slot in range(_PEERS.shape[1]):
                holders[_PEERS[cell, slot], old] -= 1
                holders[_PEERS[cell, slot], new] += 1
    random_state[0] = state
    return moves, False


class GibbsChain:
    """A step is one sweep's worth of moves: as many as the board has cells."""

    def __init__(self, puzzle: Grids, seed: list[int], temperature: float = TEMPERATURE) -> None:
        self._chances = np.exp(-np.arange(_PEERS.shape[1] + 1) / temperature)
        random = np.random.default_rng(seed)
        self.grid = np.where(puzzle > 0, puzzle, random.integers(1, _DIGITS + 1, len(puzzle))).astype(np.uint8)
        self._free = np.flatnonzero(puzzle == 0).astype(np.uint8)
        self._holders = (self.grid[CLASSIC.peers][..., None] == np.arange(_DIGITS + 1)).sum(1, dtype=np.int16)
        self._random_state = random.integers(2**63, size=1, dtype=np.uint64)
        self.steps = 0
        self.is_clash_free = False

    def advance(self, steps: int, check_every: int) -> None:
        moves, self.is_clash_free = _resample(
            self.grid, self._free, self._holders, self._chances, self._random_state, steps * CLASSIC.cells
        )
        self.steps += -(-moves // CLASSIC.cells)
