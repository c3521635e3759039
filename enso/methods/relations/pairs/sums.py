"""Linear equalities: sums over the answer that the question fixes, such as a row's total or a letter's count.

They are found in closed form, by least squares, and then brought into their simplest form. K counts them.
"""

from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from enso.system.compiled import compiled
from enso.tasks.problem import Array

_MOST_FEATURES = 2500  # candidates of the answer and of the question. The work grows with their cube
_ROWS_PER_FEATURE, _NEARLY, _EXACT = 2, 0.1, 1e-6
_TRIMMINGS = (_NEARLY, 1e-3, *[_EXACT] * 6)  # the worst rows hide the others, as a wrong first digit hides a wrong last
_NO_ERROR = 1e-20
_NO_STEP, _FINE_STEP = 1e-8, 1e-2  # beside a usual change of a cell, which is 1
_LARGEST_SUM = 2**24  # that a 32-bit float holds exactly
_CHANGED = 1e-3
_PIVOTINGS = 24
_DIVISORS, _WHOLE = np.arange(1, 25), 2e-3  # of a sum's finest step, and how near a weight must then be to a whole one
_FINE_UNITS, _FAINT = 2**14, 1e-4  # in the largest weight of a sum that has no such step; and a share that is none


class Equalities(NamedTuple):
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
    errors = errors_of(*nearly)
    for tolerance in _TRIMMINGS:
        if (worst := errors[is_kept].max()) <= _NO_ERROR:
            break
        is_kept &= errors <= max(np.quantile(errors * is_kept, 0.9), 0.03 * worst)
        errors = errors_of(*(nearly := _predictable(asked[is_kept], held[is_kept], cell_of, tolerance)))
    exact = nearly if is_kept.all() else _predictable(asked, held, cell_of, _EXACT)
    return *exact, (errors > _NO_ERROR) & (nearly[0].size > exact[0].size)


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


def _in_whole_steps(weights: Array, predictor: Array, cell_of: Array, asked_cell_of: Array) -> Equalities:
    """Counts sums in their units, where beside a number's first digit its last would be lost in rounding.

    Nothing changes unless a unit is that fine. The question's digits may show units that the answer's weights hide.
    """
    both = np.vstack([weights, predictor]), np.append(cell_of, 1 + cell_of[-1] + asked_cell_of)
    for rows, cells in ((weights, cell_of), both):
        if (units := _units(rows, cells)) is not None and np.linalg.norm(units, axis=1).min() > _FINE_STEP:
            return Equalities(weights, predictor)
    if units is None:
        return Equalities(weights, predictor, loses_digits=True)
    (held, least), (asked, wanted) = (
        _from_first(part @ np.linalg.pinv(units), cells)
        for part, cells in ((weights, cell_of), (predictor, asked_cell_of))
    )
    asked[asked_cell_of == 0] += wanted - least
    largest = np.maximum.reduceat(abs(held), np.unique(cell_of, return_index=True)[1]).sum(0).max()
    return Equalities(held.round(), asked.round(), bool(largest > _LARGEST_SUM))


def _with_unheld(weights: Array, is_held: Array) -> Array:  # [K, C, V], [C, V] -> [K, C, V]
    """Gives weights to the candidates that no label holds, if the sums count each symbol alike in all cells."""
    cells, symbols = np.nonzero(is_held)
    if is_held.all() or not len(weights) or len(cells) < 2 * sum(is_held.shape):
        return weights
    design = np.hstack([np.eye(size)[places] for size, places in zip(is_held.shape, (cells, symbols), strict=True)])
    fitted = np.linalg.lstsq(design, weights[:, cells, symbols].T, rcond=None)[0]
    of_cell, of_symbol = np.split(fitted.T, [len(is_held)], 1)
    alike = of_cell[:, :, None] + of_symbol[:, None]
    is_alike = np.allclose(alike[:, is_held], weights[:, is_held], atol=_CHANGED)
    return np.where(is_held, weights, alike).astype(weights.dtype) if is_alike else weights


def fit_equalities(questions: Array, answers: Array, question_symbols: int, symbols: int) -> tuple[Equalities, Array]:
    """The K sums of the answer that a linear function of the question predicts without error.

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
            weights, predictor = weights / scale, predictor / scale
            weights, predictor, loses_digits = _in_whole_steps(weights, predictor, cell_of, asked_cell_of)
    whole = [np.zeros((weights.shape[1], flags.size), np.float32) for flags in (is_held, is_asked)]
    whole[0][:, is_held], whole[1][:, is_asked] = weights.T, predictor.T
    weights = _with_unheld(whole[0].reshape(-1, answers.shape[1], symbols), is_held.reshape(-1, symbols))
    return Equalities(weights, whole[1].reshape(-1, questions.shape[1], question_symbols), loses_digits), is_suspect


def _simplest_mixes(weights: Array) -> Array:  # [K, W, V] -> [K', K]
    """Mixes over few cells that span the same sums. Elimination from random pivots makes some sparse each time."""
    from scipy.linalg import qr

    is_known: Any = weights.any(0)
    random, found = np.random.default_rng(0), dict[bytes, tuple[float, Array]]()
    for _ in range(_PIVOTINGS):
        bases = (is_known * random.uniform(1, 2, is_known.shape[1])).argmax(1)
        flat = ((weights - weights[:, np.arange(len(bases)), bases, None]) * is_known).reshape(len(weights), -1)
        triangle, pivots = qr(flat * random.lognormal(0, 2, flat.shape[1]), mode="r", pivoting=True)
        if len(pivots) < len(weights) or abs(triangle[-1, len(weights) - 1]) < _NO_STEP * abs(triangle[0, 0]):
            continue
        mixes = np.linalg.inv(flat[:, pivots[: len(weights)]])
        rows = np.where(is_known, (mixes @ flat).reshape(weights.shape), np.nan)[:, is_known.any(1)]
        for mix, row in zip(mixes, abs(rows - np.nanmedian(rows, 2, keepdims=True)) > _CHANGED, strict=True):
            found.setdefault(row.tobytes(), (row.sum(), mix))
    kept, basis, largest = list[Array](), np.zeros((0, len(weights))), 0.0
    for size, mix in sorted(found.values(), key=lambda one: one[0]):
        rest = mix - basis.T @ (basis @ mix)
        if is_new := np.linalg.norm(rest) > _CHANGED * np.linalg.norm(mix):
            basis, largest = np.vstack([basis, rest / np.linalg.norm(rest)]), size
        if is_new or (len(kept) < 2 * len(weights) and (size <= largest)):  # an implied one helps the search
            kept.append(mix)
    return np.array(kept) if len(basis) == len(weights) else np.eye(len(weights))


def in_simplest_form(weights: Array, predictor: Array) -> tuple[Array, Array]:  # [K, W, V], [K, Q, S] -> the same
    """Equalities that say the same, each over few cells. A candidate with no weight gets its cell's usual one."""
    if not len(weights) or not (weights % 1).any():
        return weights, predictor
    mixes, is_known = _simplest_mixes(weights.astype(float)), weights.any(0)
    weights, predictor = (np.tensordot(mixes, part, 1) for part in (weights, predictor))
    ranked = np.sort(np.where(is_known, weights, np.inf))
    usual = np.take_along_axis(ranked, (is_known.sum(1)[None, :, None] - 1) // 2, 2)
    return np.where(is_known, weights, np.nan_to_num(usual, posinf=0)), predictor


def plainest_predictor(predictor: Array, questions: Array) -> Array:  # [K, Q, S], [B, Q] -> [K, Q, S]
    """Uses just one cell of the question for each total that it gives. Least squares spreads that over all."""
    totals, predictor = predictor[:, np.arange(questions.shape[1]), questions].sum(2), predictor.copy()
    for cell, column in enumerate(questions.T):
        lookup = np.zeros_like(predictor[:, 0])
        lookup[:, column] = totals
        is_told = (abs(lookup[:, column] - totals) < _CHANGED).all(1)
        is_constant = np.ptp(totals, axis=1, keepdims=True) < _CHANGED
        predictor[is_told] = 0
        predictor[is_told, cell] = np.where(is_constant, totals[:, :1], lookup)[is_told]
    return predictor


class WholeSums(NamedTuple):
    weights: Array  # [K, C, V], from 0 in each cell
    offsets: Array  # [K], what was taken off them, in their old size
    units: Array  # [K]
    slack: Array  # [K], by which rounding may have moved a total


@compiled
def _unit_of(weights: Array) -> float:  # [N], from 0
    """One of which all are nearly multiples, or 0."""
    finest, largest = np.inf, 0.0
    for weight in weights:
        finest, largest = min(finest, weight) if weight else finest, max(largest, weight)
    for divisor in _DIVISORS:
        for weight in weights:
            if abs(weight * divisor / finest - np.rint(weight * divisor / finest)) >= _WHOLE:
                break
        else:
            return largest / np.rint(largest * divisor / finest) if largest else 1.0
    return 0.0


@compiled
def _make_whole(weights: Array, is_open: Array, offsets: Array, units: Array, slack: Array) -> None:  # [K, C * V]
    cells, symbols = is_open.shape
    for at, own in enumerate(weights):
        faint = largest = 0.0
        is_whole = True
        for weight in own:
            faint, is_whole = max(faint, _FAINT * abs(weight)), is_whole and weight == np.rint(weight)
        for cell in range(cells):
            least, first = np.inf, cell * symbols
            for symbol in range(symbols):
                least = min(least, own[first + symbol]) if is_open[cell, symbol] else least
            for symbol in range(symbols):
                above = own[first + symbol] - least if is_open[cell, symbol] else 0.0
                own[first + symbol], largest = above if is_whole or above >= faint else 0.0, max(largest, above)
            offsets[at] += least if least < np.inf else 0.0
        units[at] = 1.0 if is_whole else _unit_of(own)
        if not units[at]:
            slack[at], units[at] = 1 + cells, largest / _FINE_UNITS


def in_whole_units(weights: Array, is_open: Array) -> WholeSums:  # [K, C, V], [C, V]
    """Makes the weights whole numbers. Candidates that are not open get none."""
    flat = np.array(weights, float, order="C").reshape(len(weights), is_open.size)
    offsets, units, slack = np.zeros((3, len(weights)))
    _make_whole(flat, is_open, offsets, units, slack)
    return WholeSums(np.rint(flat / units[:, None]).astype(np.int64).reshape(weights.shape), offsets, units, slack)


def whole_sums(weights: Array, totals: Array, is_open: Array, equalities: int) -> tuple[Array, Array, Array]:
    """Of [K, C, V], the whole weights, [K, C * V], and the bounds. Past the first `equalities`, totals are limits."""
    weights, offsets, units, slack = in_whole_units(weights, is_open)
    totals = (totals - offsets) / units
    low, high = np.maximum(np.ceil(totals - slack - 0.05), 0), np.floor(totals + slack + 0.05)
    low[equalities:] = 0
    return weights.reshape(len(weights), is_open.size), low.astype(np.int64), high.astype(np.int64)
