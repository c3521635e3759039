"""Seeded permutations that are computed, not stored, so any position is at hand at once."""

import numpy as np
from numpy.typing import NDArray

_ROUNDS = 6


def shuffled(positions: NDArray[np.int64], size: int, seed: list[int]) -> NDArray[np.int64]:
    """Where a permutation of `range(size)` sends each position: a Feistel network, with cycle walking."""
    half = np.uint64(max(1, -(-(size - 1).bit_length() // 2)))
    mask = (np.uint64(1) << half) - np.uint64(1)
    keys = np.random.SeedSequence(seed).generate_state(_ROUNDS, np.uint64)
    values = positions.astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ ((mixed >> np.uint64(32)) & mask)
        values[pending] = left << half | right
        pending = pending[values[pending] >= size]
    return values.astype(np.int64)
