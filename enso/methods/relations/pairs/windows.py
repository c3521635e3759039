"""Firm rules over the 3 x 3 windows of a grid, such as "a cell of the path has two neighbours on it".

A cell's *kind* is what the question and the answer hold there. Kind 0 lies outside the grid. Written one-hot, the
training windows around one kind span a subspace, and a window pays if it leaves it: some sum over its cells has then
changed, which no training window changed. M counts the kinds.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from enso.tasks.problem import Array

SIZE, _CENTRE = 9, 4
_SUMS = 3  # random mixes of the fixed sums stand for them all
NO_WINDOWS = np.zeros((0, SIZE, 0, _SUMS), np.float32)
_MOST_KINDS, _MOST_WINDOWS, _WINDOWS_PER_FEATURE = 32, 2**20, 10
_MOST_PATTERNS = 4096  # of a window's open candidates. The search does not see a window with more
_CHANGED = 1e-3


def cells_around(cells: int, columns: int) -> Array:  # -> [C, 9], with `cells` for those outside
    padded = np.pad(np.arange(cells).reshape(-1, columns), 1, constant_values=cells)
    return sliding_window_view(padded, (3, 3)).reshape(cells, SIZE)


def fit_windows(plane: Array, answers: Array, around: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The kind of each pair of symbols, [S, V], and the sums' weights, [M, 9, M, 3]. With too many kinds, M is 0."""
    plane, answers = (part[: _MOST_WINDOWS // len(around)] for part in (plane, answers))
    is_seen = np.zeros(shape, bool)
    is_seen[plane, answers] = True
    kind_of, count = is_seen.cumsum().reshape(shape) * is_seen, is_seen.sum() + 1
    if count > _MOST_KINDS:
        return kind_of, NO_WINDOWS
    windows = np.pad(kind_of[plane, answers], ((0, 0), (0, 1)))[:, around.T].swapaxes(0, 1).reshape(SIZE, -1)
    together = np.zeros((count, SIZE, count, SIZE, count))
    for one, other in combinations_with_replacement(range(SIZE), 2):
        triples = (windows[_CENTRE] * count + windows[one]) * count + windows[other]
        counts = np.bincount(triples, minlength=count**3).reshape(count, count, count)
        together[:, one, :, other], together[:, other, :, one] = counts, counts.swapaxes(1, 2)
    weights, random = np.zeros((count, SIZE * count, _SUMS)), np.random.default_rng(0)
    for kind, gram in enumerate(together.reshape(count, SIZE * count, -1)):
        if gram.trace() > SIZE * _WINDOWS_PER_FEATURE * np.count_nonzero(gram.diagonal()):
            variances, axes = np.linalg.eigh(gram)
            fixed = axes[:, variances < 1e-6]
            weights[kind] = fixed @ (fixed.T @ random.normal(size=(len(gram), _SUMS)))
    return kind_of, weights.reshape(count, SIZE, count, _SUMS)


class Windows(NamedTuple):
    """The rules, for one question. A window with a cell at -1 pays nothing."""

    kinds: Array  # [C, V]
    around: Array  # [C, 9]
    weights: Array  # [M, 9, M, 3]

    def _is_broken(self, windows: Array) -> Array:  # [..., 9], of kinds -> [...]
        sums = self.weights[windows[..., _CENTRE, None], np.arange(SIZE), windows].sum(-2)
        return (abs(sums) > _CHANGED).any(-1) & (windows >= 0).all(-1)

    def _of(self, answer: Array) -> Array:  # [C] -> [C, 9]
        return np.append(np.where(answer >= 0, self.kinds[np.arange(len(answer)), answer], -1), 0)[self.around]

    def paid(self, answer: Array) -> Array:  # [C] -> [C], by the windows' centres
        return self._is_broken(self._of(answer))

    def field(self, answer: Array) -> Array:  # [C] -> [C, V]
        """How many of its windows would pay if a cell took each symbol."""
        kinds = np.pad(self.kinds, ((0, 1), (0, 0)))
        is_changed = np.eye(SIZE, dtype=bool)[:, None]
        changed = np.where(is_changed, kinds[self.around][..., None], self._of(answer)[:, None, None])
        field = np.zeros(kinds.shape)
        np.add.at(field, self.around, self._is_broken(changed))
        return field[:-1]

    def nogoods(self, is_open: Array) -> Array:  # [C, V] -> [G, 9]
        """The sets of open candidates that break a window, by their places among the open ones, padded with -1."""
        cells, symbols = np.nonzero(is_open)
        kinds, sizes = np.append(self.kinds[cells, symbols], 0), np.append(is_open.sum(1), 1)
        starts = sizes.cumsum() - sizes
        firsts, counts = starts[self.around[cells]], sizes[self.around[cells]]  # [N, 9], with each as the centre
        firsts[:, _CENTRE], counts[:, _CENTRE] = np.arange(len(cells)), 1
        options = kinds[firsts[..., None] + np.minimum(np.arange(sizes.max()), counts[..., None] - 1)]
        weights = self.weights[kinds[:-1, None, None], np.arange(SIZE)[:, None], options]
        counts[np.ptp(weights, axis=2).max(-1) < _CHANGED] = 1  # a cell that makes no difference is left out
        patterns = counts.prod(1) * (counts.prod(1, dtype=float) <= _MOST_PATTERNS)
        centres = np.arange(len(cells)).repeat(patterns)
        numbers = np.arange(len(centres)) - (patterns.cumsum() - patterns)[centres]
        places = firsts[centres] + numbers[:, None] // (counts.cumprod(1) // counts)[centres] % counts[centres]
        is_member = (counts[centres] > 1) | (np.arange(SIZE) == _CENTRE)
        return np.where(is_member, places, -1)[self._is_broken(kinds[places])]
