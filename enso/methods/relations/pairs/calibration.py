"""What is fitted once the gradient steps are done: the balances, the windows, the soft pairs' weight, the search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from enso.methods.relations.pairs import kernel as at
from enso.methods.relations.pairs.landscape import ROUNDING, TOLERANCE, Graph, Landscape
from enso.methods.relations.pairs.search import Chains, draw_hyperparameters
from enso.methods.relations.pairs.windows import NO_WINDOWS, fit_windows
from enso.samplers.simd import LANES
from enso.tasks.problem import Array

_MOST_FEATURES = 2500  # candidates of the answer and of the question. The work grows with their cube
_ROWS_PER_FEATURE, _NEARLY, _EXACT = 2, 0.1, 1e-6
_TRIALS, _TRIAL_STEPS, _SEARCHED_ROWS = 6, 64, 48  # vectors of chains that are tried, their budget, and on how many
_SMALL, _FEWEST_ROWS = 1024, 4  # with more candidates, fewer rows are searched
_FEW, _MANY, _MOST = 0.03, 0.1, 0.7  # shares of the held-out questions
_CLEAR_EDGE = 0.2  # chance gives about 0.06
Cases = Iterable[tuple[Landscape, Array]]  # each with its label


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


def _firm_answers(landscape: Landscape, random: np.random.Generator) -> list[Array]:
    """Those that pay nothing firm, from a short search that is blind to the soft couplings."""
    params = draw_hyperparameters(LANES, random)
    params[at.SOFT_GAIN] = 0
    graph = landscape.graph()
    blind = graph.soft._replace(own=0 * graph.soft.own, weights=0 * graph.soft.weights)
    chains = _trial(graph._replace(soft=blind), params, random)
    return [chains.answer(lane) for lane in np.flatnonzero(chains.state.lowest[0] == 0).tolist()]


def _without_balances(landscape: Landscape) -> Landscape:
    return replace(landscape, balance_weights=landscape.balance_weights[:0], balance_targets=np.zeros(0))


def _share_ruled_out(cases: Cases, without: Callable[[Landscape], Landscape], random: np.random.Generator) -> float:
    """By a part of the energy, of the answers found `without` it. It is 0 if labels pay for that part."""
    kept, is_broken = [], []
    for landscape, label in cases:
        kept.append(landscape.firm_energy(label) <= without(landscape).firm_energy(label) + ROUNDING)
        is_broken += [landscape.firm_energy(one) > 0 for one in _firm_answers(without(landscape), random)]
    return float(np.mean(is_broken or [False]) * (np.mean(kept) > 0.9))


def _soft_edge(cases: Cases, random: np.random.Generator) -> float:
    """How much more often the soft couplings put a label below an answer that the firm ones allow, than above it."""
    edges = []
    for landscape, label in cases:
        answers = [np.where(label < 0, -1, one) for one in _firm_answers(landscape, random)]
        answers = [one for one in answers if landscape.count(one) <= landscape.count(label)]
        excess = [landscape.soft.paid(one).sum() - landscape.soft.paid(label).sum() for one in answers]
        edges += [np.sign(excess).mean()] if answers else []
    return float(np.mean(edges or [1]))


def _merit(chains: Chains, label: Array) -> int:
    """A point for an answer that pays no firm coupling, and one for the label itself."""
    return int(chains.state.lowest[0].min() == 0) + int((chains.answer(chains.leader) == label)[label >= 0].all())


def _mean_merit(cases: Cases, random: np.random.Generator) -> float:
    merits = [_merit(_trial(one.graph(), draw_hyperparameters(LANES, random), random), label) for one, label in cases]
    return float(np.mean(merits))


def _fit_hyperparameters(cases: Cases, random: np.random.Generator) -> Array:  # -> [P, R]
    """The draws that come soonest to the labels' energy. They follow the soft couplings only if that helps."""
    drawn = draw_hyperparameters(_TRIALS * LANES, random)
    graphs = [(one.graph(), label, one.energy(label)) for one, label in cases]
    outcomes = []
    for uses_soft in (False, True):
        params, lateness, points = drawn.copy(), np.zeros((_TRIALS, LANES)), []
        params[at.SOFT_GAIN] *= uses_soft
        for graph, label, energy in graphs:
            goal = energy + TOLERANCE if uses_soft else np.inf
            for trial, some in enumerate(np.hsplit(params, _TRIALS)):
                chains = _trial(graph, some, random)
                fits = chains.state.lowest[0] == 0
                lateness[trial] += np.where(fits & (chains.lowest <= goal), chains.state.lowest_at, 4 * _TRIAL_STEPS)
                points.append(_merit(chains, label))
        outcomes.append((np.mean(points), params[:, np.argsort(lateness.ravel(), kind="stable")[:LANES]]))
    (plain, without), (guided, following) = outcomes
    return following if guided > plain + 0.02 else without


def _labels_are_least(objective: Array, cases: Cases, found: Iterable[list[Array]]) -> tuple[float, float]:
    """The shares of the questions with an answer below their label's `objective`, and with one above it."""
    excess = [
        np.array([0, *(objective[one[label >= 0]].sum() - objective[label[label >= 0]].sum() for one in answers)])
        for (_, label), answers in zip(cases, found, strict=True)
    ]
    return float(np.mean([one.min() < 0 for one in excess])), float(np.mean([one.max() > 0 for one in excess]))


def _fit_objective(cases: list[tuple[Landscape, Array]], random: np.random.Generator) -> Array:  # -> [V]
    """The fewest or the most of one symbol, if answers often have a worse count than labels, and none a better."""
    found, flags = [_firm_answers(one, random) for one, _ in cases], np.eye(len(cases[0][0].objective))
    for objective in (*flags, *(1 - flags)):
        below, above = _labels_are_least(objective, cases, found)
        if below < _FEW and above > _MANY:
            striving = (_firm_answers(replace(one, objective=objective), random) for one, _ in cases)
            if _labels_are_least(objective, cases, striving)[0] < _FEW:
                return objective
    return 0 * flags[0]


class Calibrator:
    """Sets the model's buffers. It fits rules to the training rows, and makes its choices on the held-out ones."""

    def __init__(self, model: Any, training: Sequence[Array], held_out: Sequence[Array], seed: int) -> None:
        self.model, self.random = model, np.random.default_rng(seed)
        share = min(1, (_SMALL / (model.cells * len(model.symbols))) ** 2)  # a landscape grows with that square
        self.searched = max(_FEWEST_ROWS, round(share * _SEARCHED_ROWS))
        self.checked = max(4 * self.searched, round(share * len(held_out[0])))
        self.asked = torch.tensor(held_out[0].astype(np.int64), device=model.device)
        self.labels, self.training = model.as_places(held_out[1]), training

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            setattr(self.model, name, getattr(self.model, name).new_tensor(value))

    def _cases(self, count: int) -> Cases:
        return zip(self.model.landscapes(self.asked[:count]), self.labels, strict=False)

    def _drop_idle_balances(self) -> None:
        count = len(self.model.balance_weights)
        if count and not _share_ruled_out(self._cases(self.searched), _without_balances, self.random):
            self.model.balance_weights = self.model.balance_weights[:0]
            self.model.balance_predictor = self.model.balance_predictor[:0]

    def fit_rules(self) -> None:
        """Balances and windows slow the search, so they are kept only if they rule out what the rest allows."""
        model, sizes = self.model, (len(self.model.places), len(self.model.symbols))
        questions, answers = self.training[0][:, : model.question_cells], self.training[1]
        asked, labels = (self.asked.new_tensor(part.astype(np.int64)) for part in (questions, answers))
        model.firm.prune(asked, model.held(labels)[1])
        self._set(pair_scale=0, window_weights=NO_WINDOWS, objective=np.zeros(sizes[1]))
        if not model.has_couplings:
            return
        is_whole = (model.as_places(answers) >= 0).all(1)
        questions, answers = questions[is_whole], model.as_places(answers[is_whole])
        weights, predictor = fit_balances(questions, answers, *sizes)
        self._set(balance_weights=weights, balance_predictor=predictor)
        self._drop_idle_balances()
        if model.around is not None:
            kinds, weights = fit_windows(model.plane(questions), answers, model.around, sizes)
            self._set(window_kinds=kinds, window_weights=weights)
            # A few would be no proof: a window may be new merely because it is rare.
            if _share_ruled_out(self._cases(self.searched), partial(replace, windows=None), self.random) < _MANY:
                self._set(window_weights=NO_WINDOWS)
            else:
                self._drop_idle_balances()
        self._set(objective=_fit_objective(list(self._cases(self.searched)), self.random))

    def needs_soft(self) -> bool:
        """Whether the firm parts take other questions' labels for right, or the soft ones know more of the labels."""
        cases = list(self._cases(2 * self.searched))
        is_caught = [one.firm_energy(label) > 0 for (one, _), (_, label) in pairwise(cases)]
        return bool(np.mean(is_caught or [False]) < _MOST or _soft_edge(cases, self.random) > _CLEAR_EDGE)

    def fit_pair_scale(self) -> None:
        """Couplings that predict well can still make false minima, so they count only as far as they help."""
        merits = {}
        for scale in (0, 0.5, 1):
            self._set(pair_scale=scale)
            merits[scale] = _mean_merit(self._cases(2 * self.searched), self.random) - 0.04 * scale
        self._set(pair_scale=max(merits, key=merits.__getitem__))

    def fit_search(self) -> None:
        self._set(hyperparameters=_fit_hyperparameters(self._cases(self.searched), self.random))
        gains = [one.gains(label).max() for one, label in self._cases(self.checked) if not one.firm_energy(label)]
        self._set(fault_gain=1.5 * np.quantile(gains or [0], 0.99) + 1)
