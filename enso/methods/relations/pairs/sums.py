"""Sums that no label changes, found in closed form.

A *balance* sums over the whole answer, and the question fixes its value: a row's total, or a letter's count.
A *window* sums over 3 x 3 cells of a grid: "a cell of the path has two neighbours on it".

A cell's *kind* is what the question and the answer hold there. Kind 0 lies outside the grid. Written one-hot, the
training windows around one kind span a subspace, and a window pays if it leaves it: some sum over its cells has then
changed, which no training window changed. M counts the kinds.
"""

from itertools import combinations_with_replacement, takewhile
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from enso.tasks.problem import Array

_MOST_FEATURES = 2500  # candidates of the answer and of the question. The work grows with their cube
_ROWS_PER_FEATURE, _NEARLY, _EXACT = 2, 0.1, 1e-6
_TRIMMINGS = (_NEARLY, 1e-3, *[_EXACT] * 6)  # the worst rows hide the others, as a wrong first digit hides a wrong last
_NO_ERROR = 1e-20
_NO_STEP, _FINE_STEP = 1e-8, 1e-2  # beside a usual change of a cell, which is 1
_LARGEST_SUM = 2**24  # that a 32-bit float holds exactly
SIZE, _CENTRE = 9, 4
_SUMS = 3  # random mixes of the fixed sums stand for them all
NO_WINDOWS = np.zeros((0, SIZE, 0, _SUMS), np.float32)
_MOST_KINDS, _MOST_WINDOWS, _WINDOWS_PER_FEATURE = 32, 2**20, 10
_MOST_PATTERNS = 4096  # of a window's open candidates. The search does not see a window with more
_CHANGED = 1e-3
_PER_NOISE, _NEARLY_FIXED = 0.04, 3e-4  # a fixed sum's mean square, for each share of wrong labels, and at most
_FAR = 0.05  # a window that is further off such sums is wrong. All three were chosen on generated mazes and mines


class Balances(NamedTuple):
    weights: Array
    predictor: Array
    loses_digits: bool = False  # whether a sum may be missed by too little to show in 32-bit floats


def can_eliminate(features: int, rows: int) -> bool:
    """Whether exact sums over so many features are quick to find, and would not hold by luck."""
    return 0 < features <= min(_MOST_FEATURES, rows / _ROWS_PER_FEATURE)


def one_hot(rows: Array, symbols: int) -> Array:  # [B, C], from 0 -> [B, C * symbols]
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


def _exact(asked: Array, held: Array, cell_of: Array) -> tuple[Array, Array, Array]:
    """The directions with no error and their predictors, and which rows alone keep further ones from being exact."""

    def errors_of(weights: Array, predictor: Array) -> Array:  # -> [B]
        return np.square(held @ weights - asked @ predictor).sum(1)

    nearly, is_kept = _predictable(asked, held, cell_of, _NEARLY), np.ones(len(held), bool)
    for tolerance in _TRIMMINGS:
        if (errors := errors_of(*nearly) * is_kept).max() > _NO_ERROR:
            is_kept &= errors <= max(np.quantile(errors, 0.9), 0.03 * errors.max())
            nearly = _predictable(asked[is_kept], held[is_kept], cell_of, tolerance)
    exact = nearly if is_kept.all() else _predictable(asked, held, cell_of, _EXACT)
    return *exact, (errors_of(*nearly) > _NO_ERROR) & (nearly[0].size > exact[0].size)


def _from_first(rows: Array, cell_of: Array) -> tuple[Array, Array]:  # [N, K], [N] -> [N, K], [K]
    """Each row less its cell's first, and the sum of those."""
    firsts = np.searchsorted(cell_of, cell_of)
    return rows - rows[firsts], rows[np.unique(firsts)].sum(0)


def _denominator(values: Array) -> float:  # [N]
    """The least number that makes them all whole, or 0. Their errors grow with the largest."""
    largest = abs(values).max()
    for most in (1, 64, _LARGEST_SUM / largest):
        tried = np.arange(1.0, most + 1)
        for value in values[abs(values - values.round()) > _NO_STEP]:
            tried = tried[abs((tried * value + 0.5) % 1 - 0.5) < np.minimum(_EXACT * largest * tried, 0.25)]
        if len(tried):
            return float(tried[0])
    return 0.0


def _units(rows: Array, cell_of: Array) -> Array | None:  # [N, K], [N] -> [K, K]
    """Steps of which every change of a cell is a whole mix: the finest changes, each divided as far as that needs."""
    one, other = np.nonzero(np.triu(cell_of[:, None] == cell_of, 1))
    steps, finest = rows[one] - rows[other], list[Array]()
    sizes, rest = np.linalg.norm(steps, axis=1), steps
    for _ in range(rows.shape[1]):
        at = np.where(np.linalg.norm(rest, axis=1) > _NO_STEP, sizes, np.inf).argmin()
        finest.append(steps[at])
        rest = rest - np.outer(rest @ rest[at], rest[at]) / (rest[at] @ rest[at])
    parts = list(takewhile(bool, map(_denominator, (_from_first(rows, cell_of)[0] @ np.linalg.pinv(finest)).T)))
    return np.array(finest) / np.array(parts)[:, None] if len(parts) == len(finest) else None


def _in_whole_steps(weights: Array, predictor: Array, cell_of: Array, asked_cell_of: Array) -> Balances:
    """Beside a number's first digit, its last would be lost in rounding. Counted in its units, a sum is exact.

    Nothing changes unless a unit is that fine. The question's digits may show units that the answer's weights hide.
    """
    for rows, cells in (
        (weights, cell_of),
        (np.vstack([weights, predictor]), np.append(cell_of, 1 + cell_of[-1] + asked_cell_of)),
    ):
        if (units := _units(rows, cells)) is not None and np.linalg.norm(units, axis=1).min() > _FINE_STEP:
            return Balances(weights, predictor)
    if units is None:
        return Balances(weights, predictor, loses_digits=True)
    (held, least), (asked, wanted) = (
        _from_first(part @ np.linalg.pinv(units), cells)
        for part, cells in ((weights, cell_of), (predictor, asked_cell_of))
    )
    asked[asked_cell_of == 0] += wanted - least
    largest = np.maximum.reduceat(abs(held), np.unique(cell_of, return_index=True)[1]).sum(0).max()
    return Balances(held.round(), asked.round(), bool(largest > _LARGEST_SUM))


def _with_unheld(weights: Array, is_held: Array) -> Array:  # [K, C, V], [C, V] -> [K, C, V]
    """Gives weights to the candidates that no label holds, if the sums count each symbol alike in all cells."""
    cells, symbols = np.nonzero(is_held)
    if is_held.all() or not len(weights) or len(cells) < 2 * sum(is_held.shape):
        return weights
    design = np.hstack([np.eye(size)[places] for size, places in zip(is_held.shape, (cells, symbols), strict=True)])
    of_cell, of_symbol = np.split(
        np.linalg.lstsq(design, weights[:, cells, symbols].T, rcond=None)[0].T, [len(is_held)], 1
    )
    alike = of_cell[:, :, None] + of_symbol[:, None]
    return (
        np.where(is_held, weights, alike).astype(weights.dtype)
        if np.allclose(alike[:, is_held], weights[:, is_held], atol=_CHANGED)
        else weights
    )


def fit_balances(questions: Array, answers: Array, question_symbols: int, symbols: int) -> tuple[Balances, Array]:
    """A linear JEPA, solved in closed form.

    The answer's embedding is `weights @ answer`, its prediction is linear in the question, and only the K directions
    that are predicted without error are kept.

    The weights, [K, C, V], and the predictor, [K, Q, S], are scaled so that changing a cell costs about 1. It also
    gives which rows look mislabelled, [B]: they break sums that all the others keep.
    """
    asked, held = one_hot(questions, question_symbols), one_hot(answers, symbols)
    is_asked, is_held = asked.any(0), held.any(0)
    weights, predictor, loses_digits = np.zeros((is_held.sum(), 0)), np.zeros((is_asked.sum(), 0)), False
    features, is_suspect = is_asked.sum() + is_held.sum(), np.zeros(len(held), bool)
    if can_eliminate(features, len(answers)):
        asked, held = asked[:, is_asked].astype(np.float32), held[:, is_held].astype(np.float32)
        cell_of = np.flatnonzero(is_held) // symbols
        weights, predictor, is_suspect = _exact(asked, held, cell_of)
        if weights.size:
            changes = answers.shape[1] - np.square(held.mean(0)).sum()  # cells in which two answers differ
            scale = np.sqrt(2 * weights.shape[1] / len(held) / changes)
            asked_cell_of = np.flatnonzero(is_asked) // question_symbols
            weights, predictor, loses_digits = _in_whole_steps(
                weights / scale, predictor / scale, cell_of, asked_cell_of
            )
    whole = [np.zeros((weights.shape[1], flags.size), np.float32) for flags in (is_held, is_asked)]
    whole[0][:, is_held], whole[1][:, is_asked] = weights.T, predictor.T
    shapes = (-1, answers.shape[1], symbols), (-1, questions.shape[1], question_symbols)
    return Balances(
        _with_unheld(whole[0].reshape(shapes[0]), is_held.reshape(-1, symbols)),
        whole[1].reshape(shapes[1]),
        loses_digits,
    ), is_suspect


def cells_around(cells: int, columns: int) -> Array:  # -> [C, 9], with `cells` for those outside
    padded = np.pad(np.arange(cells).reshape(-1, columns), 1, constant_values=cells)
    return sliding_window_view(padded, (3, 3)).reshape(cells, SIZE)


def _fixed_sums(windows: Array, count: int, tolerance: float) -> Array:  # [9, W], of kinds -> [M, 9, M, 3]
    """Those whose mean square is below the `tolerance`, around each kind."""
    together = np.zeros((count, SIZE, count, SIZE, count))
    for one, other in combinations_with_replacement(range(SIZE), 2):
        triples = (windows[_CENTRE] * count + windows[one]) * count + windows[other]
        counts = np.bincount(triples, minlength=count**3).reshape(count, count, count)
        together[:, one, :, other], together[:, other, :, one] = counts, counts.swapaxes(1, 2)
    weights, random = np.zeros((count, SIZE * count, _SUMS)), np.random.default_rng(0)
    for kind, gram in enumerate(together.reshape(count, SIZE * count, -1)):
        if gram.trace() > SIZE * _WINDOWS_PER_FEATURE * np.count_nonzero(gram.diagonal()):
            variances, axes = np.linalg.eigh(gram)
            fixed = axes[:, variances < _EXACT + tolerance * gram.trace() / SIZE]
            weights[kind] = fixed @ (fixed.T @ random.normal(size=(len(gram), _SUMS)))
    return weights.reshape(count, SIZE, count, _SUMS)


def fit_windows(
    plane: Array, answers: Array, around: Array, shape: tuple[int, int], noise: float = 0.0
) -> tuple[Array, Array]:
    """The kind of each pair of symbols, [S, V], and the sums' weights, [M, 9, M, 3]. With too many kinds, M is 0.

    A rare window looks just like a wrong one, so none is left out unless some share of the labels, `noise`, is wrong.
    """
    plane, answers = (part[: _MOST_WINDOWS // len(around)] for part in (plane, answers))
    is_seen = np.zeros(shape, bool)
    is_seen[plane, answers] = True
    kind_of, count = is_seen.cumsum().reshape(shape) * is_seen, is_seen.sum() + 1
    if count > _MOST_KINDS:
        return kind_of, NO_WINDOWS
    windows = np.pad(kind_of[plane, answers], ((0, 0), (0, 1)))[:, around.T].swapaxes(0, 1).reshape(SIZE, -1)
    if noise:
        weights = _fixed_sums(windows, count, min(_PER_NOISE * noise, _NEARLY_FIXED))
        sums = sum(weights[windows[_CENTRE], at, kinds] for at, kinds in enumerate(windows))
        windows = windows[:, np.linalg.norm(sums, axis=1) < _FAR]
    weights = _fixed_sums(windows, count, 0)
    weights[0, _CENTRE, 0] = 1  # a pair of symbols that no label had
    return kind_of, weights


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
