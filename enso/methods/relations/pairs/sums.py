"""Sums that no label changes, found in closed form.

A *balance* sums over the whole answer, and the question fixes its value: a row's total, or a letter's count.
A *window* sums over 3 x 3 cells of a grid: "a cell of the path has two neighbours on it".

A cell's *kind* is what the question and the answer hold there. Kind 0 lies outside the grid. Written one-hot, the
training windows around one kind span a subspace, and a window pays if it leaves it: some sum over its cells has then
changed, which no training window changed. M counts the kinds.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from enso.tasks.problem import Array

_MOST_FEATURES = 2500  # candidates of the answer and of the question. The work grows with their cube
_ROWS_PER_FEATURE, _NEARLY, _EXACT = 2, 0.1, 1e-6
_NO_STEP, _FINE_STEP = 1e-8, 1e-2  # beside a usual change of a cell, which is 1
_UNSEEN_STEPS, _LARGEST_SUM = (1e-5, 3e-4), 2**24  # smaller steps are rounding errors themselves
SIZE, _CENTRE = 9, 4
_SUMS = 3  # random mixes of the fixed sums stand for them all
NO_WINDOWS = np.zeros((0, SIZE, 0, _SUMS), np.float32)
_MOST_KINDS, _MOST_WINDOWS, _WINDOWS_PER_FEATURE = 32, 2**20, 10
_MOST_PATTERNS = 4096  # of a window's open candidates. The search does not see a window with more
_CHANGED = 1e-3


def _one_hot(rows: Array, symbols: int) -> Array:  # [B, C], from 0 -> [B, C * symbols]
    return (rows[:, :, None] == np.arange(symbols)).reshape(len(rows), rows.shape[1] * symbols)


def _predictable(asked: Array, held: Array, cell_of: Array, tolerance: float) -> tuple[Array, Array]:
    """The directions whose error is below `tolerance` of their variance in independent cells, and their predictors."""
    inverse = np.linalg.pinv((asked.T @ asked).astype(float), 1e-9, hermitian=True)
    together, counts = (asked.T @ held).astype(float), held.sum(0, dtype=float)
    errors = held.T @ held - together.T @ inverse @ together
    independent = np.diag(counts) - np.outer(counts, counts) / len(held) * (cell_of[:, None] == cell_of)
    variances, axes = np.linalg.eigh(independent)
    whitening = axes[:, variances > 1e-6] / np.sqrt(variances[variances > 1e-6])
    shares, directions = np.linalg.eigh(whitening.T @ errors @ whitening)
    weights = whitening @ directions[:, shares < tolerance]
    return weights, inverse @ together @ weights


def _from_first(rows: Array, cell_of: Array) -> tuple[Array, Array]:  # [N, K], [N] -> [N, K], [K]
    """Each row less its cell's first, and the sum of those."""
    firsts = np.searchsorted(cell_of, cell_of)
    return rows - rows[firsts], rows[np.unique(firsts)].sum(0)


def _in_whole_steps(weights: Array, predictor: Array, cell_of: Array, asked_cell_of: Array) -> tuple[Array, Array]:
    """Beside a number's first digit, its last would be lost in rounding. Counted in its finest steps, a sum is exact.

    Nothing changes unless some step is that fine, and all the weights are whole multiples of the finest.
    """
    one, other = np.nonzero(np.triu(cell_of[:, None] == cell_of, 1))
    steps, finest = weights[one] - weights[other], list[Array]()
    sizes, rest = np.linalg.norm(steps, axis=1), steps
    if not ((sizes > _NO_STEP) & (sizes < _FINE_STEP)).any():
        return weights, predictor
    for _ in range(weights.shape[1]):
        at = np.where(np.linalg.norm(rest, axis=1) > _NO_STEP, sizes, np.inf).argmin()
        finest.append(steps[at])
        rest = rest - np.outer(rest @ rest[at], rest[at]) / (rest[at] @ rest[at])
    units = np.linalg.pinv(finest)
    (held, least), (asked, wanted) = (
        _from_first(weights @ units, cell_of),
        _from_first(predictor @ units, asked_cell_of),
    )
    asked[asked_cell_of == 0] += wanted - least
    is_whole = all(abs(part - part.round()).max() < 0.05 for part in (held, asked))
    return (held.round(), asked.round()) if is_whole else (weights, predictor)


def fit_balances(questions: Array, answers: Array, question_symbols: int, symbols: int) -> tuple[Array, Array]:
    """A linear JEPA, solved in closed form.

    The answer's embedding is `weights @ answer`, its prediction is linear in the question, and only the K directions
    that are predicted without error are kept.

    Gives the weights, [K, C, V], and the predictor, [K, Q, S], scaled so that changing a cell costs about 1.
    """
    asked, held = _one_hot(questions, question_symbols), _one_hot(answers, symbols)
    is_asked, is_held = asked.any(0), held.any(0)
    weights, predictor = np.zeros((is_held.sum(), 0)), np.zeros((is_asked.sum(), 0))
    features = is_asked.sum() + is_held.sum()
    if 0 < features <= min(_MOST_FEATURES, len(answers) / _ROWS_PER_FEATURE):
        asked, held = asked[:, is_asked].astype(np.float32), held[:, is_held].astype(np.float32)
        cell_of = np.flatnonzero(is_held) // symbols
        weights, predictor = _predictable(asked, held, cell_of, _NEARLY)
        errors = np.square(held @ weights - asked @ predictor).sum(1)
        if errors.sum() > _EXACT:  # some rows may be mislabelled, so the worst are left out
            is_kept = errors <= max(np.quantile(errors, 0.9), 0.03 * errors.max())
            weights, predictor = _predictable(asked[is_kept], held[is_kept], cell_of, _EXACT)
        if weights.size:
            changes = answers.shape[1] - np.square(held.mean(0)).sum()  # cells in which two answers differ
            scale = np.sqrt(2 * weights.shape[1] / len(held) / changes)
            asked_cell_of = np.flatnonzero(is_asked) // question_symbols
            weights, predictor = _in_whole_steps(weights / scale, predictor / scale, cell_of, asked_cell_of)
    whole = [np.zeros((weights.shape[1], flags.size), np.float32) for flags in (is_held, is_asked)]
    whole[0][:, is_held], whole[1][:, is_asked] = weights.T, predictor.T
    return (whole[0].reshape(-1, answers.shape[1], symbols), whole[1].reshape(-1, questions.shape[1], question_symbols))


def loses_digits(weights: Array) -> bool:  # [K, C, V]
    """Whether a change of some cell is too small beside the balances' sums to show in 32-bit floats."""
    steps = (np.linalg.norm(cell[:, :, None] - cell[:, None], axis=0) for cell in weights.swapaxes(0, 1))
    is_unseen = any(((one > _UNSEEN_STEPS[0]) & (one < _UNSEEN_STEPS[1])).any() for one in steps)
    return bool(is_unseen or (abs(weights).max(2).sum(1) > _LARGEST_SUM).any())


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
    weights[0, _CENTRE * count] = 1  # a pair of symbols that no label had
    return kind_of, weights.reshape(count, SIZE, count, _SUMS)


class Windows(NamedTuple):
    """The rules, for one question. A window with a cell at -1 pays nothing."""

    kinds: Array  # [C, V]
    around: Array  # [C, 9]
    weights: Array  # [M, 9, M, 3]

    def _is_broken(self, windows: Array) -> Array:  # [..., 9], of kinds -> [...]
        places = (windows[..., _CENTRE, None] * SIZE + np.arange(SIZE)) * len(self.weights) + windows
        sums = np.einsum("...ps->...s", self.weights.reshape(-1, self.weights.shape[-1]).take(places, 0, mode="clip"))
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
