"""Sums over 3 x 3 cells of a grid that no label changes: "a cell of the path has two neighbours on it".

A cell's *kind* is what the question and the answer hold there. Kind 0 lies outside the grid. Written one-hot, the
training windows around one kind span a subspace, and a window is broken if it leaves it. M counts the kinds.
"""

from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from enso.tasks.diagrams import unrolled
from enso.tasks.factors import DEAD, Diagram
from enso.tasks.problem import Array

SIZE, _CENTRE, _EXACT = 9, 4, 1e-6
_SUMS = 3  # random mixes of the fixed sums stand for them all
NO_WINDOWS = np.zeros((0, SIZE, 0, _SUMS), np.float32)
_MOST_KINDS, _MOST_WINDOWS, _WINDOWS_PER_FEATURE = 32, 2**20, 10
_MOST_ARCS = 2**21  # on the way to a window's table. One that needs more is left out
_UNITS, _ROUNDING = 2**18, 6  # in a weight, and in a window's total
_PER_NOISE, _NEARLY_FIXED = 0.04, 3e-4  # a fixed sum's mean square, for each share of wrong labels, and at most
_FAR = 0.05  # a window that is further off such sums is wrong. All three were chosen on generated mazes and mines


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


@lru_cache(2**14)
def _table(all_weights: bytes, count: int, all_options: bytes) -> tuple[list[int], Diagram] | None:
    """The places that matter, the centre first, and their diagram. A state is a total, and the centre's option."""
    options = np.frombuffer(all_options, np.int8).reshape(SIZE, -1)  # kinds, and -1 for a symbol that is ruled out
    weights = (_UNITS * np.frombuffer(all_weights, np.float32).reshape(count, SIZE, count, _SUMS)[..., 0]).round()
    centres, symbols = np.flatnonzero(options[_CENTRE] >= 0), options.shape[1]
    weights = np.where(options >= 0, weights[options[_CENTRE, centres]][:, np.arange(SIZE)[:, None], options], np.nan)
    weights[:, _CENTRE][centres[:, None] != np.arange(symbols)] = np.nan  # [centres, 9, V]
    least = np.nanmin(weights, 2, keepdims=True)
    places = [_CENTRE, *np.flatnonzero(np.nanmax(weights - least, (0, 2)) > 1)]

    def step(states: Array, layer: int) -> Array:
        totals, centre = np.divmod(states[:, None], symbols)
        if layer:
            totals = totals + (weights - least)[centre[:, 0], places[layer]]
        else:
            totals, centre = np.full((1, symbols), np.nan), (options[_CENTRE] >= 0).cumsum() - 1
            totals[0, centres] = least.sum((1, 2))
        is_live = totals <= _ROUNDING if layer + 1 < len(places) else abs(totals) <= _ROUNDING
        return np.where(is_live, totals * symbols + centre, DEAD)

    diagram = unrolled(len(places), step, _MOST_ARCS)
    can_break = diagram and any((arcs[:, options[at] >= 0] < 0).any() for at, arcs in zip(places, diagram, strict=True))
    return (places, diagram) if diagram and can_break else None


def window_tables(kinds: Array, around: Array, weights: Array) -> list[tuple[Array, Diagram]]:  # [C, V], [C, 9]
    """Writes a question's windows. `kinds` is -1 for a ruled-out symbol. A window over an empty cell is left out."""
    outside = np.where(np.arange(kinds.shape[1]), -1, 0)
    options, key = np.vstack([kinds, outside]).astype(np.int8)[around], weights.astype(np.float32).tobytes()
    is_whole = (options.max(2) >= 0).all(1)
    tables = (_table(key, len(weights), own.tobytes()) for own in options[is_whole])
    return [(cells[table[0]], table[1]) for cells, table in zip(around[is_whole], tables, strict=True) if table]
