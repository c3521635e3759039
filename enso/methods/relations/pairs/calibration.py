"""What is fitted once the gradient steps are done: the balances, the soft pairs' weight, and the search."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from enso.methods.relations.pairs import kernel as at
from enso.methods.relations.pairs.landscape import ROUNDING, TOLERANCE, Graph, Landscape
from enso.methods.relations.pairs.search import Chains, draw_hyperparameters
from enso.samplers.simd import LANES
from enso.tasks.problem import Array

_MOST_FEATURES = 2500  # candidates of the answer and of the question. The work grows with their cube
_ROWS_PER_FEATURE, _NEARLY, _EXACT = 2, 0.1, 1e-6
FITTED = ("balance_weights", "balance_predictor", "pair_scale", "hyperparameters", "fault_gain")
_TRIALS, _TRIAL_STEPS, _SEARCHED_ROWS = 6, 64, 48  # vectors of chains that are tried, their budget, and on how many
_SMALL, _FEWEST_ROWS = 1024, 4  # with more candidates, fewer rows are searched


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
    """Sums over the answer that the question fixes exactly, such as a row's total or a letter's count.

    This is a linear JEPA, solved in closed form: the answer's embedding is `weights @ answer`, its prediction is linear
    in the question, and only the K directions that are predicted without error are kept.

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
            weights, predictor = weights / scale, predictor / scale
    whole = [np.zeros((weights.shape[1], flags.size), np.float32) for flags in (is_held, is_asked)]
    whole[0][:, is_held], whole[1][:, is_asked] = weights.T, predictor.T
    return (whole[0].reshape(-1, answers.shape[1], symbols), whole[1].reshape(-1, questions.shape[1], question_symbols))


def _trial(graph: Graph, params: Array, random: np.random.Generator) -> Chains:
    chains = Chains(graph, random)
    chains.restart(params)
    chains.advance(_TRIAL_STEPS)
    return chains


def _needs_balances(landscapes: Iterable[Landscape], labels: Array, random: np.random.Generator) -> bool:
    """Whether the labels keep them, and answers that pay no firm coupling do not. Each balance slows the search."""
    kept, is_broken = [], []
    for landscape, label in zip(landscapes, labels, strict=False):
        kept.append(np.square(landscape.errors(label)).sum() <= ROUNDING)
        without = replace(landscape, balance_weights=landscape.balance_weights[:0], balance_targets=np.zeros(0))
        params = draw_hyperparameters(LANES, random)
        params[at.SOFT_GAIN] = 0
        chains = _trial(without.graph(), params, random)
        fitting = np.flatnonzero(chains.state.lowest[0] == 0).tolist()
        is_broken += [landscape.firm_energy(chains.answer(lane)) > 0 for lane in fitting]
    return bool(np.mean(kept) > 0.9 and any(is_broken))


def _merit(chains: Chains, label: Array) -> int:
    """A point for an answer that pays no firm coupling, and one for the label itself."""
    return int(chains.state.lowest[0].min() == 0) + int((chains.answer(chains.leader) == label)[label >= 0].all())


def _mean_merit(landscapes: Iterable[Landscape], labels: Array, random: np.random.Generator) -> float:
    trials = (_trial(one.graph(), draw_hyperparameters(LANES, random), random) for one in landscapes)
    return float(np.mean(list(map(_merit, trials, labels))))


def _fit_hyperparameters(
    landscapes: Iterable[Landscape], labels: Array, random: np.random.Generator
) -> Array:  # -> [P, R]
    """The draws that come soonest to the labels' energy. They follow the soft couplings only if that helps."""
    drawn = draw_hyperparameters(_TRIALS * LANES, random)
    cases = [(one.graph(), label, one.energy(label)) for one, label in zip(landscapes, labels, strict=False)]
    outcomes = []
    for uses_soft in (False, True):
        params, lateness, points = drawn.copy(), np.zeros((_TRIALS, LANES)), []
        params[at.SOFT_GAIN] *= uses_soft
        for graph, label, energy in cases:
            goal = energy + TOLERANCE if uses_soft else np.inf
            for trial, some in enumerate(np.hsplit(params, _TRIALS)):
                chains = _trial(graph, some, random)
                fits = chains.state.lowest[0] == 0
                lateness[trial] += np.where(fits & (chains.lowest <= goal), chains.state.lowest_at, 4 * _TRIAL_STEPS)
                points.append(_merit(chains, label))
        outcomes.append((np.mean(points), params[:, np.argsort(lateness.ravel(), kind="stable")[:LANES]]))
    (plain, without), (guided, following) = outcomes
    return following if guided > plain + 0.02 else without


def calibrate(model: Any, training: Sequence[Array], held_out: Sequence[Array], seed: int) -> None:
    """Fits the balances to the training rows, and the rest of `FITTED` to the held-out ones."""
    share = min(1, (_SMALL / (model.cells * len(model.symbols))) ** 2)  # a landscape grows with that square
    searched, checked = (max(_FEWEST_ROWS, round(share * rows)) for rows in (_SEARCHED_ROWS, len(held_out[0])))
    random, asked = np.random.default_rng(seed), torch.tensor(held_out[0].astype(np.int64), device=model.device)
    questions, answers = training[0][:, : model.question_cells], model.as_places(training[1])
    labels, is_whole = model.as_places(held_out[1]), (answers >= 0).all(1) & model.has_couplings

    def landscapes_with(count: int, **values: Any) -> Iterator[Landscape]:
        for name, value in values.items():
            setattr(model, name, torch.tensor(value, dtype=torch.float32, device=model.device))
        return model.landscapes(asked[:count])

    weights, predictor = fit_balances(questions[is_whole], answers[is_whole], len(model.places), len(model.symbols))
    some = landscapes_with(searched, balance_weights=weights, balance_predictor=predictor, pair_scale=0)
    if not _needs_balances(some, labels, random):
        landscapes_with(0, balance_weights=weights[:0], balance_predictor=predictor[:0])
    # Couplings that predict well can still make false minima, so they count only as far as they help.
    merits = {
        scale: _mean_merit(landscapes_with(2 * searched, pair_scale=scale), labels, random) - 0.04 * scale
        for scale in (0, 0.5, 1)
    }
    some = landscapes_with(searched, pair_scale=max(merits, key=merits.__getitem__))
    landscapes = landscapes_with(max(checked, 4 * searched), hyperparameters=_fit_hyperparameters(some, labels, random))
    gains = [
        one.gains(label).max() for one, label in zip(landscapes, labels, strict=False) if not one.firm_energy(label)
    ]
    model.fault_gain = model.hyperparameters.new_tensor(1.5 * np.quantile(gains or [0], 0.99) + 1)
