"""Sums over the answer that the question fixes exactly, such as a row's total or a letter's count.

This is a linear JEPA, solved in closed form: the answer's embedding is `weights @ answer`, its prediction is linear in
the question, and only the directions that are predicted without error are kept. K counts those.
"""

import numpy as np

from enso.samplers.answers import Array

MOST_FEATURES = 2500  # candidates of the answer and of the question. The work grows with their cube
_ROWS_PER_FEATURE, _NEARLY, _EXACT = 2, 0.1, 1e-6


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


def fit_balances(questions: Array, answers: Array, question_symbols: int, symbols: int) -> tuple[Array, Array]:
    """The weights, [K, C, V], and the predictor, [K, Q, S]. They are scaled so that changing a cell costs about 1."""
    asked, held = _one_hot(questions, question_symbols), _one_hot(answers, symbols)
    is_asked, is_held = asked.any(0), held.any(0)
    weights, predictor = np.zeros((is_held.sum(), 0)), np.zeros((is_asked.sum(), 0))
    features = is_asked.sum() + is_held.sum()
    if 0 < features <= min(MOST_FEATURES, len(answers) / _ROWS_PER_FEATURE):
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
            weights, predictor = weights / scale, predictor / scale
    whole = [np.zeros((weights.shape[1], flags.size), np.float32) for flags in (is_held, is_asked)]
    whole[0][:, is_held], whole[1][:, is_asked] = weights.T, predictor.T
    return (whole[0].reshape(-1, answers.shape[1], symbols), whole[1].reshape(-1, questions.shape[1], question_symbols))
