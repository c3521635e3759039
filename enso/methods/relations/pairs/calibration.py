"""Fits a pair model's rules. Short searches on held-out rows decide which parts stay, and what the objective is."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from enso.methods.relations.answering import AnswerSettings, as_found
from enso.methods.relations.answers import as_flags, breaches, counterexamples, is_only_answer
from enso.methods.relations.pairs.contrast import Contrast
from enso.methods.relations.pairs.couplings import Doubt
from enso.methods.relations.pairs.sums import fit_equalities, in_simplest_form, one_hot, plainest_predictor
from enso.methods.relations.pairs.windows import NO_WINDOWS, cells_around, fit_windows
from enso.tasks.problem import Array, Problem

_EACH, _SEARCHED_ROWS = 16, 48  # counterexamples for a question, and questions
_SMALL, _FEWEST_ROWS = 1024, 16  # with more candidates, fewer rows are searched
_FEW, _MANY, _MOST = 0.03, 0.1, 0.7  # shares of the held-out questions
_CLEAR_EDGE = 0.2  # chance gives about 0.06
_FEWEST_WORSE = 10  # questions with a worse answer. With no objective, a few may all fall that way by luck
_LEAN = 0.01  # from one side to the other, so that it seldom outweighs a whole cell
_CLEANINGS = 3  # a rule may show only once the plainest wrong labels are gone
_MOST_WEIGHTS, _MOST_ASKED = 2500, 8192  # of a bound, and the question's cells times symbols. A larger task has none
_PROBED_ROWS, _RIDGE = 4096, 30.0
_BRIEF = AnswerSettings(steps=256, patience=32, fallback="none")
Cases = Sequence[tuple[Problem, Array]]  # each with its label


def _excess(costs: Array, answers: Array, label: Array) -> Array:  # [C, V], [R, C], [C] -> [R]
    """Of the answers' costs over the label's, in the cells that the label holds."""
    cells = np.flatnonzero(label >= 0)
    return (costs[cells, answers[:, cells]] - costs[cells, label[cells]]).sum(1).round(5)


def _differ(answers: Array, label: Array) -> Array:  # [R, C], [C] -> [R]
    return (answers != label)[:, label >= 0].any(1)


def _unless_predictable(is_suspect: Array, questions: Array) -> Array:  # [B], [B, Q] -> [B]
    """Clears all suspicion if some cell of the question predicts it: those rows then follow an exception."""
    for column in questions.T if is_suspect.any() else ():
        expected = np.bincount(column) * is_suspect.mean()
        if (np.bincount(column, is_suspect) > 1.5 * expected + 6 * np.sqrt(expected) + 5).any():
            return np.zeros_like(is_suspect)
    return is_suspect


class Calibrator:
    """Sets the model's buffers. It fits rules to the training rows, and makes its choices on the held-out ones."""

    def __init__(self, model: Any, training: Sequence[Array], held_out: Sequence[Array], seed: int) -> None:
        self.model, self.random = model, np.random.default_rng(seed)
        share = min(1, (_SMALL / (model.cells * len(model.symbols))) ** 2)  # a problem may grow with that square
        self.searched = max(_FEWEST_ROWS, round(share * _SEARCHED_ROWS))
        self.checked = max(4 * self.searched, round(share * len(held_out[0])))
        self.asked, self.labels, self.training = held_out[0], model.as_places(held_out[1]), training
        self._is_kept = np.ones(len(training[0]), bool)  # the rows that do not look mislabelled

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            setattr(self.model, name, getattr(self.model, name).new_tensor(value))

    def _cases(self, count: int = 0, has_network: bool = False, **changes: Any) -> Cases:
        energy = self.model.learned_energy(has_network=has_network, **changes)
        return list(zip(energy.problems(self.asked[: count or self.searched]), self.labels, strict=False))

    def _counterexamples(self, problem: Problem, label: Array) -> Array:  # -> [R, C]
        """Finds answers that fit, and are as good as the label by the objective."""
        found = counterexamples(problem.but(soft=None), _EACH, self.random)
        if problem.objective is None:
            return found
        return found[_excess(problem.objective.reshape(len(label), -1), found, label) <= 0]

    def _ruled_out(self, without: Cases, if_none: bool = False) -> float:
        """By a part of the energy, the share of the answers found `without` it. It is 0 if labels break that part."""
        kept, is_broken = [], list[bool]()
        for (problem, label), (lesser, _) in zip(self._cases(), without, strict=True):
            kept.append(not breaches(problem, label) or breaches(lesser, label) > 0)
            if kept[-1]:
                found = self._counterexamples(lesser, label)
                if not len(found) and lesser.objective is not None:  # so short a search may reach none that is as cheap
                    (found,) = self._best([(lesser, label)])
                is_broken += [breaches(problem, one) > 0 for one in found]
        return float(np.mean(is_broken or [if_none]) * (np.mean(kept) > 0.9))

    def _drop_idle_equalities(self) -> None:
        none = {name: getattr(self.model, name)[:0].cpu().numpy() for name in ("balance_weights", "balance_predictor")}
        if len(self.model.balance_weights) and not self._ruled_out(self._cases(**none)):
            self._set(**none)

    def _settle(self, doubts: list[Doubt]) -> None:
        """Drops doubtful couplings, unless they rule out other answers far more often than they may refuse labels."""
        for table, places, refused in (one for one in doubts if one.table[one.places].any()):
            table[places] = False
            without, table[places] = self._cases(), True
            table[places] = self._ruled_out(without, if_none=True) > min(4 * refused, _MOST)

    def _fit_exactly(self, is_kept: Array) -> tuple[list[Doubt], Array]:  # [B] -> the doubts, and [B]
        """The rules that none of these rows breaks. Also gives the rows again, less those that look mislabelled.

        Equalities and windows slow the search, so they are kept only if they rule out what the rest allows.
        """
        model, sizes = self.model, (len(self.model.places), len(self.model.symbols))
        questions, answers = self.training[0][is_kept, : model.question_cells], self.training[1][is_kept]
        asked, labels = (model.symbols.new_tensor(part.astype(np.int64)) for part in (questions, answers))
        (doubts, is_suspect), is_trusted = model.firm.fit(asked, model.held(labels)[1]), is_kept.copy()
        is_trusted[is_kept] = ~_unless_predictable(is_suspect.cpu().numpy(), questions)
        self._is_kept = is_kept
        self._set(mislabelled=(~is_kept).sum(), pair_scale=0, window_weights=NO_WINDOWS)
        model.objective.zero_()
        if not model.has_couplings:
            return doubts, is_trusted
        is_whole = (model.as_places(answers) >= 0).all(1)
        questions, answers = questions[is_whole], model.as_places(answers[is_whole])
        (weights, predictor, loses_digits), is_off = fit_equalities(questions, answers, *sizes)
        is_trusted[np.flatnonzero(is_kept)[is_whole]] &= ~_unless_predictable(is_off, questions)
        weights, predictor = in_simplest_form(weights, predictor)
        weights = np.pad(weights, ((0, 0), (0, len(model.prices) - model.cells), (0, 0)))
        self._set(balance_weights=weights, balance_predictor=predictor, loses_digits=loses_digits)
        self._drop_idle_equalities()
        if model.columns:
            plane = questions[:, : model.cells] if model.question_cells >= model.cells else 0 * answers
            around = cells_around(model.cells, model.columns)
            kinds, weights = fit_windows(plane, answers, around, sizes, 1 - is_kept.mean())
            without = self._cases()
            self._set(window_kinds=kinds, window_weights=weights)
            # A few would be no proof: a window may be new merely because it is rare.
            if not len(weights) or self._ruled_out(without) < _MANY:
                self._set(window_weights=NO_WINDOWS)
            else:
                self._drop_idle_equalities()
        if len(model.balance_weights):
            self._set(balance_predictor=plainest_predictor(predictor, questions))
        return doubts, is_trusted

    def _fit_despite_wrong_labels(self) -> list[Doubt]:
        """Fits without the rows that look mislabelled, if the rules then rule out far more answers than labels."""
        is_kept = everything = np.ones(len(self.training[0]), bool)
        doubts, is_trusted = self._fit_exactly(everything)
        if is_trusted.all() or is_trusted.mean() < 1 - _MANY:
            return doubts
        without = self._cases()
        for _ in range(_CLEANINGS):
            if is_kept.mean() > is_trusted.mean() >= 1 - _MANY:
                doubts, is_trusted = self._fit_exactly(is_kept := is_trusted)
        is_worth_it = self._ruled_out(without, if_none=True) > 4 * (1 - is_kept.mean())
        return doubts if is_worth_it else self._fit_exactly(everything)[0]

    def _find_objective(self) -> bool:
        """Seeks a symbol's count that other answers often have worse than labels do, and never better."""
        cases, (cells, symbols) = [case for case in self._cases() if not breaches(*case)], self.model.objective.shape

        def below_and_above(costs: Array, found: Iterable[Array]) -> Array:
            excess = [_excess(costs, some, label) for some, (_, label) in zip(found, cases, strict=True)]
            return np.mean([((one < 0).any(), (one > 0).any()) for one in excess], 0)

        found = [counterexamples(problem, _EACH, self.random) for problem, _ in cases]
        counted = np.eye(symbols, dtype=int)
        for flags in (*counted, *(1 - counted)) if cases else ():
            below, above = below_and_above(costs := np.tile(flags, (cells, 1)), found)
            if below < _FEW and above >= min(_FEWEST_WORSE / len(cases), _MOST):
                striving = (one.but(objective=costs.ravel(), objective_unit=1.0) for one, _ in cases)
                if below_and_above(costs, (counterexamples(one, _EACH, self.random) for one in striving))[0] < _FEW:
                    self._set(objective=costs)
                    break
        return bool(self.model.objective.any())

    def _learn_from_counterexamples(self) -> None:
        """Runs the rounds of contrast, unless the rules so far give an objective, and so are enough."""
        model, labels = self.model, self.model.as_places(self.training[1])
        is_used = self._is_kept & (labels >= 0).all(1)
        is_small = model.prices.numel() <= _MOST_WEIGHTS and len(model.firm.clue) <= _MOST_ASKED
        if self._find_objective() or not is_used.any() or not is_small:
            return
        pairs = self.training[0][is_used, : model.question_cells], labels[is_used]
        contrast, has_objective = Contrast(model, pairs, 1 - self._is_kept.mean(), self.random), False
        for _ in range(model.contrast_rounds):
            if not contrast.has_counterexamples():
                break
            has_objective = has_objective or contrast.price()
            if not contrast.tighten():
                if not has_objective:
                    contrast.bound_counts()
                break
            has_objective = has_objective or self._find_objective()

    def _best(self, cases: Cases) -> list[Array]:  # -> each [1, C], or [0, C] if none fits
        found = (as_found(_BRIEF.finder([int(self.random.integers(2**32))])(problem)).answer for problem, _ in cases)
        answers = zip(found, cases, strict=True)
        return [answer[None][: not breaches(problem, answer)] for answer, (problem, _) in answers]

    def _lean(self) -> bool:
        """Makes the objective rise a little towards one side, if the labels break its ties that way.

        Labels that a program made often do. Under a third as many of them must then be upset by a search.
        """

        def upsets(objective: Array, found: Sequence[Array] = ()) -> int:
            pairs = zip(found or self._best(self._cases(objective=objective)), self.labels, strict=False)
            return sum(any(_differ(some, label) & (_excess(objective, some, label) <= 0)) for some, label in pairs)

        level, cases = self.model.objective.cpu().numpy(), self._cases()
        found = [
            np.vstack([best, self._counterexamples(*case)]) for best, case in zip(self._best(cases), cases, strict=True)
        ]
        if (blind := upsets(level, found)) <= _MANY * len(cases):
            return False
        rows_and_columns = np.divmod(np.arange(len(level))[:, None], self.model.columns or 1)
        slopes = [part / part.max() for part in rows_and_columns if part.any()]
        tried = [level * (1 + _LEAN * one) for slope in slopes for one in (slope, 1 - slope)]
        counts = [(upsets(one), one) for one in tried if upsets(one, found) < blind / 3]  # the rest have failed already
        count, best = min(counts, key=itemgetter(0), default=(blind, level))
        self._set(objective=best if count < blind / 3 else level)
        return bool(count < blind / 3)

    def _edge(self, cases: Cases, costs: Iterable[Any]) -> float:
        """How much more often some soft costs put a label below another answer that fits, than above it."""
        edges = []
        for (problem, label), paid in zip(cases, costs, strict=True):
            others = [np.where(label < 0, -1, one) for one in self._counterexamples(problem, label)]
            own, *theirs = (paid(as_flags(problem, one)[0]) for one in (label, *others))
            edges += [np.sign(np.subtract(theirs, own)).mean()] if theirs else []
        return float(np.mean(edges or [0]))

    def _refuses_other_labels(self, cases: Cases) -> bool:
        return bool(np.mean([breaches(one, label) > 0 for (one, _), (_, label) in pairwise(cases)] or [False]) >= _MOST)

    def _needs_no_network(self) -> bool:
        """Whether the rules leave one answer; or tell questions apart, and leave a linear probe nothing to predict."""
        model, cases = self.model, self._cases(2 * self.searched)
        if np.mean([is_only_answer(*case) for case in cases[: self.searched]]) >= 1 - _MANY:
            return True
        if not self._refuses_other_labels(cases) or model.unique:
            return False
        questions, labels = (part[:_PROBED_ROWS] for part in self.training)
        asked, new = (
            one_hot(part[:, : model.question_cells], len(model.places)).astype(np.float32)
            for part in (questions, self.asked)
        )
        is_used, held = asked.any(0), one_hot(model.as_places(labels), len(model.symbols)).astype(np.float32)
        asked, new = (part[:, is_used] - asked[:, is_used].mean(0) for part in (asked, new[: len(cases)]))
        gram = asked.T @ asked + _RIDGE * np.eye(is_used.sum(), dtype=np.float32)
        scores = new @ np.linalg.solve(gram, asked.T @ held)
        return self._edge(cases, (costs.dot for costs in -scores)) <= _CLEAR_EDGE

    def fit_rules(self) -> bool:
        """Fits all the rules, and gives whether they leave the network nothing to add."""
        self.model.forget_contrasts()  # those of the weights that the run started from
        model, doubts, is_final = self.model, self._fit_despite_wrong_labels(), False
        if model.has_couplings:
            self._settle(doubts)
            self._learn_from_counterexamples()
            if model.objective.any():
                is_final = bool(model.trial_updates) and self._lean()
                self._settle(doubts)  # some ruled out only what the objective now does
            model.mark_unseen(model.symbols.new_tensor(self.training[0].astype(np.int64)))
            is_final = is_final or (bool(model.trial_updates) and self._needs_no_network())
        self._set(has_network=not is_final, fault_gain=np.inf)
        return is_final

    def held_out_loss(self) -> float:
        """The network's cross-entropy, from the question alone."""
        losses = []
        for problem, label in self._cases(self.checked, has_network=True):
            costs = np.asarray(problem.soft and problem.soft.own).reshape(len(label), -1)
            losses.append((costs[np.arange(len(label)), label] + np.log(np.exp(-costs).sum(1))).sum(where=label >= 0))
        return float(np.mean(losses))

    def drop_idle_network(self) -> bool:
        """Drops it if the rules refuse other questions' labels, and it knows no more. Gives whether it did."""
        cases = self._cases(2 * self.searched, has_network=True)
        costs = (problem.soft.paid for problem, _ in cases if problem.soft)
        self._set(has_network=not (self._refuses_other_labels(cases) and self._edge(cases, costs) <= _CLEAR_EDGE))
        return not self.model.has_network

    def fit_network(self) -> bool:
        """Scales the soft couplings by how far they help the search, since they can make false minima."""
        merits = {}
        for scale in (0, 0.5, 1):
            self._set(pair_scale=scale)
            found = zip(self._best(self._cases(2 * self.searched, has_network=True)), self.labels, strict=False)
            merits[scale] = np.mean([len(best) + (~_differ(best, label)).sum() for best, label in found]) - 0.04 * scale
        self._set(pair_scale=max(merits, key=merits.__getitem__))
        energy, cases = self.model.learned_energy(), self._cases(self.checked, has_network=True)
        gains = [energy.gains(*case).max() for case in cases if not breaches(*case)]
        self._set(fault_gain=1.5 * np.quantile(gains or [0], 0.99) + 1)
        return True
