"""What short searches on held-out rows decide: which parts of the energy stay, its objective, and how to search it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from enso.methods.relations.pairs import kernel as at
from enso.methods.relations.pairs.contrast import Contrast
from enso.methods.relations.pairs.couplings import Doubt
from enso.methods.relations.pairs.landscape import ROUNDING, TOLERANCE, Couplings, Graph, Landscape
from enso.methods.relations.pairs.repair import Repair
from enso.methods.relations.pairs.search import Chains, SearchSettings, draw_hyperparameters, run_chains
from enso.methods.relations.pairs.sums import NO_WINDOWS, fit_balances, fit_windows
from enso.samplers.race import share_out
from enso.samplers.simd import LANES
from enso.tasks.problem import Array

_TRIALS, _TRIAL_STEPS, _SEARCHED_ROWS = 6, 64, 48  # vectors of chains that are tried, their budget, and on how many
_SMALL, _FEWEST_ROWS = 1024, 16  # with more candidates, fewer rows are searched
_FEW, _MANY, _MOST = 0.03, 0.1, 0.7  # shares of the held-out questions
_CLEAR_EDGE = 0.2  # chance gives about 0.06
_FEWEST_WORSE = 10  # questions with a worse answer. With no objective, a few may all fall that way by luck
_LEAN = 0.01  # from one side to the other, so that it seldom outweighs a whole cell
_CLEANINGS = 3  # a rule may show only once the plainest wrong labels are gone
_MOST_WEIGHTS, _MOST_ASKED = 2500, 8192  # of a bound, and the question's cells times symbols. A larger task has none
_BRIEF = SearchSettings(steps=256, patience=32)
Cases = Iterable[tuple[Landscape, Array]]  # each with its label


def _trial(graph: Graph, params: Array, random: np.random.Generator) -> Chains:
    chains = Chains(graph, random)
    chains.restart(params)
    chains.advance(_TRIAL_STEPS)
    return chains


def _fitting(chains: Chains) -> list[Array]:
    return [chains.answer(lane) for lane in np.flatnonzero(chains.state.lowest[0] == 0).tolist()]


def _without_soft(landscape: Landscape) -> Landscape:
    return replace(landscape, soft=Couplings.alone(0 * landscape.soft.own))


def _firm_answers(landscape: Landscape, random: np.random.Generator) -> list[Array]:
    """Those that pay nothing firm, from a short search that is blind to the soft couplings."""
    params = draw_hyperparameters(LANES, random)
    params[at.SOFT_GAIN] = 0
    graph = _without_soft(landscape).graph()
    chains = _trial(graph, params, random)
    if _BRIEF.repairs(graph) and (found := Repair(graph, random).advance(_TRIAL_STEPS)) is not None:
        chains.offer(found)
    return _fitting(chains)


def _excess(landscape: Landscape, answer: Array, label: Array) -> float:
    """Of the answer's objective over the label's, in the cells that the label holds."""
    return round(landscape.count(np.where(label < 0, -1, answer)) - landscape.count(label), 5)


def _rivals(landscape: Landscape, label: Array, random: np.random.Generator) -> list[Array]:
    """Answers that pay nothing firm, and are as good as the label by the objective."""
    return [one for one in _firm_answers(landscape, random) if _excess(landscape, one, label) <= 0]


def _without_balances(landscape: Landscape) -> Landscape:
    return replace(landscape, balance_weights=landscape.balance_weights[:0], balance_targets=np.zeros(0))


def _share_ruled_out(
    cases: Cases, without: Iterable[Landscape], random: np.random.Generator, if_none: bool = False
) -> float:
    """By a part of the energy, of the answers found `without` it. It is 0 if labels pay for that part."""
    kept, is_broken = [], []
    for (landscape, label), lesser in zip(cases, without, strict=True):
        kept.append(landscape.firm_energy(label) <= lesser.firm_energy(label) + ROUNDING)
        rivals = _rivals(lesser, label, random) if kept[-1] else []
        is_broken += [landscape.firm_energy(one) > 0 for one in rivals]
    return float(np.mean(is_broken or [if_none]) * (np.mean(kept) > 0.9))


def _soft_edge(cases: Cases, random: np.random.Generator) -> float:
    """How much more often the soft couplings put a label below an answer that the firm ones allow, than above it."""
    edges = []
    for landscape, label in cases:
        answers = [np.where(label < 0, -1, one) for one in _rivals(landscape, label, random)]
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


def _labels_are_least(cases: Cases, found: Iterable[list[Array]]) -> tuple[float, float]:
    """The shares of the questions with an answer below their label's objective, and with one above it."""
    excess = [
        np.array([0, *(_excess(landscape, one, label) for one in answers)])
        for (landscape, label), answers in zip(cases, found, strict=True)
    ]
    return float(np.mean([one.min() < 0 for one in excess])), float(np.mean([one.max() > 0 for one in excess]))


def _fit_objective(cases: list[tuple[Landscape, Array]], random: np.random.Generator) -> Array:  # -> [C, V]
    """The fewest or the most of one symbol, if answers often have a worse count than labels, and none a better."""
    found, (cells, symbols) = [_firm_answers(one, random) for one, _ in cases], cases[0][0].objective.shape
    for flags in (*np.eye(symbols), *(1 - np.eye(symbols))):
        counted = [(replace(one, objective=np.tile(flags, (cells, 1))), label) for one, label in cases]
        below, above = _labels_are_least(counted, found)
        striving = (_firm_answers(one, random) for one, _ in counted)
        if (
            below < _FEW
            and above >= min(_FEWEST_WORSE / len(cases), _MOST)
            and _labels_are_least(counted, striving)[0] < _FEW
        ):
            return counted[0][0].objective
    return np.zeros((cells, symbols))


def _is_upset(landscape: Landscape, answers: list[Array], label: Array) -> bool:
    """Whether the objective fails to put the label below one of these other answers."""
    return any((one != label)[label >= 0].any() and _excess(landscape, one, label) <= 0 for one in answers)


def _searched(landscapes: Sequence[Landscape], random: np.random.Generator) -> list[list[Array]]:
    """For each, the answers that fit, after a search that waits for a low objective."""

    def run(item: tuple[Landscape, np.random.Generator], _: object) -> list[Array]:
        chains = Chains(item[0].graph(), item[1])
        list(run_chains(chains, draw_hyperparameters(LANES, item[1]), _BRIEF, item[1]))
        return _fitting(chains)

    return list(share_out(run, zip(landscapes, random.spawn(len(landscapes)), strict=True), torch.get_num_threads()))


def _leaning(cases: list[tuple[Landscape, Array]], columns: int, random: np.random.Generator) -> Array:  # -> [C, V]
    """The objective, made to rise a little towards one side if the labels break its ties that way.

    Labels that a program made often do. Under a third as many of them must then be upset by a search.
    """

    def upsets(objective: Array, answers: Sequence[list[Array]] = ()) -> int:
        leaned = [replace(one, objective=objective) for one, _ in cases]
        return sum(map(_is_upset, leaned, answers or _searched(leaned, random), (label for _, label in cases)))

    level, found = cases[0][0].objective, _searched([one for one, _ in cases], random)
    if (blind := upsets(level, found)) <= _MANY * len(cases):
        return level
    slopes = [part / part.max() for part in np.divmod(np.arange(len(level))[:, None], columns or 1) if part.any()]
    tried = [level * (1 + _LEAN * one) for slope in slopes for one in (slope, 1 - slope)]
    counts = [(upsets(one), one) for one in tried if upsets(one, found) < blind / 3]  # the rest have failed already
    count, best = min(counts, key=itemgetter(0), default=(blind, level))
    return best if count < blind / 3 else level


def _unless_foretold(is_suspect: Array, questions: Array) -> Array:  # [B], [B, Q] -> [B]
    """Rows that some cell of the question foretells are exceptions, and no wrong labels."""
    for column in questions.T if is_suspect.any() else ():
        expected = np.bincount(column) * is_suspect.mean()
        if (np.bincount(column, is_suspect) > 1.5 * expected + 6 * np.sqrt(expected) + 5).any():
            return np.zeros_like(is_suspect)
    return is_suspect


class Calibrator:
    """Sets the model's buffers. It fits rules to the training rows, and makes its choices on the held-out ones."""

    def __init__(self, model: Any, training: Sequence[Array], held_out: Sequence[Array], seed: int) -> None:
        self.model, self.random = model, np.random.default_rng(seed)
        share = min(1, (_SMALL / (model.cells * len(model.symbols))) ** 2)  # a landscape grows with that square
        self.searched = max(_FEWEST_ROWS, round(share * _SEARCHED_ROWS))
        self.checked = max(4 * self.searched, round(share * len(held_out[0])))
        self.asked = torch.tensor(held_out[0].astype(np.int64), device=model.device)
        self.labels, self.training = model.as_places(held_out[1]), training
        self._is_kept = np.ones(len(training[0]), bool)  # the rows that do not look mislabelled

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            setattr(self.model, name, getattr(self.model, name).new_tensor(value))

    def _cases(self, count: int) -> Cases:
        return zip(self.model.landscapes(self.asked[:count]), self.labels, strict=False)

    def _firm_cases(self) -> list[tuple[Landscape, Array]]:
        return list(zip(self.model.landscapes(self.asked[: self.searched], with_soft=False), self.labels, strict=False))

    def _ruled_out(self, without: Callable[[Landscape], Landscape]) -> float:
        cases = self._firm_cases()
        return _share_ruled_out(cases, (without(one) for one, _ in cases), self.random)

    def _drop_idle_balances(self) -> None:
        if len(self.model.balance_weights) and not self._ruled_out(_without_balances):
            self.model.balance_weights = self.model.balance_weights[:0]
            self.model.balance_predictor = self.model.balance_predictor[:0]

    def _settle(self, doubts: list[Doubt]) -> None:
        """Doubtful couplings stay only if they rule out other answers far more often than they may refuse labels."""
        for table, places, refused in (one for one in doubts if one.table[one.places].any()):
            cases, table[places] = self._firm_cases(), False
            without = (one for one, _ in self._firm_cases())
            table[places] = _share_ruled_out(cases, without, self.random, if_none=True) > min(4 * refused, _MOST)

    def _fit_exactly(self, is_kept: Array) -> tuple[list[Doubt], Array]:  # [B] -> the doubts, and [B]
        """The parts that none of these rows pays for. Also gives the rows again, less those that look mislabelled.

        Balances and windows slow the search, so they are kept only if they rule out what the rest allows.
        """
        model, sizes = self.model, (len(self.model.places), len(self.model.symbols))
        questions, answers = self.training[0][is_kept, : model.question_cells], self.training[1][is_kept]
        asked, labels = (self.asked.new_tensor(part.astype(np.int64)) for part in (questions, answers))
        (doubts, is_suspect), is_trusted = model.firm.fit(asked, model.held(labels)[1]), is_kept.copy()
        is_trusted[is_kept] = ~_unless_foretold(is_suspect.cpu().numpy(), questions)
        self._is_kept = is_kept
        self._set(mislabelled=(~is_kept).sum())
        self._set(pair_scale=0, window_weights=NO_WINDOWS, objective=np.zeros(model.objective.shape))
        if not model.has_couplings:
            return doubts, is_trusted
        is_whole = (model.as_places(answers) >= 0).all(1)
        questions, answers = questions[is_whole], model.as_places(answers[is_whole])
        (weights, predictor, loses_digits), is_off = fit_balances(questions, answers, *sizes)
        is_trusted[np.flatnonzero(is_kept)[is_whole]] &= ~_unless_foretold(is_off, questions)
        weights = np.pad(weights, ((0, 0), (0, len(model.prices) - model.cells), (0, 0)))
        self._set(balance_weights=weights, balance_predictor=predictor, loses_digits=loses_digits)
        self._drop_idle_balances()
        if model.around is not None:
            kinds, weights = fit_windows(model.plane(questions), answers, model.around, sizes, 1 - is_kept.mean())
            self._set(window_kinds=kinds, window_weights=weights)
            # A few would be no proof: a window may be new merely because it is rare.
            if self._ruled_out(partial(replace, windows=None)) < _MANY:
                self._set(window_weights=NO_WINDOWS)
            else:
                self._drop_idle_balances()
        return doubts, is_trusted

    def _fit_despite_wrong_labels(self) -> list[Doubt]:
        """Rows that look mislabelled are left out, if the rules then rule out far more answers than labels."""
        is_kept = everything = np.ones(len(self.training[0]), bool)
        doubts, is_trusted = self._fit_exactly(everything)
        if is_trusted.all() or is_trusted.mean() < 1 - _MANY:
            return doubts
        without = [one for one, _ in self._firm_cases()]
        for _ in range(_CLEANINGS):
            if is_kept.mean() > is_trusted.mean() >= 1 - _MANY:
                doubts, is_trusted = self._fit_exactly(is_kept := is_trusted)
        if _share_ruled_out(self._firm_cases(), without, self.random, if_none=True) <= 4 * (1 - is_kept.mean()):
            return self._fit_exactly(everything)[0]
        return doubts

    def _find_objective(self) -> bool:
        if accepted := [(one, label) for one, label in self._firm_cases() if not one.firm_energy(label)]:
            self._set(objective=_fit_objective(accepted, self.random))
        return bool(self.model.objective.any())

    def _learn_from_mistakes(self) -> None:
        """Unless the rules so far give an objective, which shows that they are enough."""
        model, labels = self.model, self.model.as_places(self.training[1])
        is_used = self._is_kept & (labels >= 0).all(1)
        is_small = model.prices.numel() <= _MOST_WEIGHTS and len(model.firm.clue) <= _MOST_ASKED
        if self._find_objective() or not is_used.any() or not is_small:
            return
        pairs = self.training[0][is_used, : model.question_cells], labels[is_used]
        search = partial(_firm_answers, random=self.random)
        contrast = Contrast(model, pairs, 1 - self._is_kept.mean(), search, self.random)
        has_objective = False
        for _ in range(model.contrast_rounds):
            if not contrast.has_rivals():
                break
            has_objective = has_objective or contrast.price()
            if not contrast.tighten():
                if not has_objective:
                    contrast.bound_counts()
                break
            has_objective = has_objective or self._find_objective()

    def fit_rules(self) -> bool:
        """Gives whether the objective leans."""
        self.model.forget_contrasts()  # those of the weights that the run started from
        model, doubts = self.model, self._fit_despite_wrong_labels()
        if not model.has_couplings:
            return False
        self._settle(doubts)
        self._learn_from_mistakes()
        if model.objective.any():
            if model.trial_updates:
                self._set(objective=_leaning(self._firm_cases(), model.question_encoder.columns, self.random))
            self._settle(doubts)  # some ruled out only what the objective now does
        model.mark_unseen(self.asked.new_tensor(self.training[0].astype(np.int64)))
        return bool(model.leans)

    def has_idle_soft(self) -> bool:
        """Whether the firm parts refuse other questions' labels, and the soft ones know no more of the labels."""
        cases = list(self._cases(2 * self.searched))
        is_caught = [one.firm_energy(label) > 0 for (one, _), (_, label) in pairwise(cases)]
        return bool(np.mean(is_caught or [False]) >= _MOST and _soft_edge(cases, self.random) <= _CLEAR_EDGE)

    def fit_pair_scale(self) -> bool:
        """Couplings that predict well can still make false minima, so they count only as far as they help."""
        merits = {}
        for scale in (0, 0.5, 1):
            self._set(pair_scale=scale)
            merits[scale] = _mean_merit(self._cases(2 * self.searched), self.random) - 0.04 * scale
        self._set(pair_scale=max(merits, key=merits.__getitem__))
        return True

    def fit_search(self) -> None:
        self._set(hyperparameters=_fit_hyperparameters(self._cases(self.searched), self.random))
        gains = [one.gains(label).max() for one, label in self._cases(self.checked) if not one.firm_energy(label)]
        self._set(fault_gain=1.5 * np.quantile(gains or [0], 0.99) + 1)
