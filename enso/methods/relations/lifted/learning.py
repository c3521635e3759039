"""Learns lifted rules: searches the examples' questions for other answers, and adds the simplest rules that refuse them."""

import logging
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enso.methods.relations.evidence import evidence_needed
from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.grammar import at_fixed_places, classes_of, conditions_of, features_of
from enso.methods.relations.lifted.layout import Layout, Question
from enso.methods.relations.lifted.mining import APPLIES, BROKEN, CONDITION, HOLDER, MOST_BOARDS, MOST_BROKEN, REACHED, REFUSED, TARGET, Sample
from enso.methods.relations.lifted.rules import OWN, REACH, VALUES, ZERO, Feature, Rule, Symbols, broken_at
from enso.methods.relations.lifted.writing import TooLargeError, Writer
from enso.search.exact import Exact
from enso.search.layout import reduce_problem
from enso.search.simplify import simplify
from enso.tasks.problem import Array

log = logging.getLogger(__name__)
_ROUNDS, _WANTED, _MOST_SEARCHED, _STEPS = 30, 12, 48, 1500  # counterexamples for a round, and questions tried for them
_MOST_PLACES, _MOST_CHECKED = 12_000, 100_000  # of the boards that are counted, and that a chosen rule is tried on
_FOR_A_COST, _FOR_A_BREACH, _FOR_SLACK = 0.035, 3.0, 0.3  # taken off the share of the counterexamples that a rule refuses
_LEAST_SCORE, _FEWEST_REFUSED, _TRIED = 0.15, 2, 12
_PLAIN = 3.0  # the cost up to which a rule that no example breaks is kept, though the others may imply it


class Example(NamedTuple):
    question: Question
    answer: Array  # [H, W], from 0


class Proposal(NamedTuple):
    score: float
    cost: float
    rule: Rule
    refused: int  # the counterexamples, as bits


def _ones(words: Array) -> Array:
    return np.bitwise_count(words.view(np.uint64)).astype(float)


class RuleSearch:
    """With `is_unique`, every counterexample is wrong. Otherwise most may be right, and a rule needs more evidence."""

    def __init__(self, layout: Layout, examples: Sequence[Example], is_unique: bool, seed: int) -> None:
        self.layout, self.is_unique, self.random = layout, is_unique, np.random.default_rng(seed)
        self.examples = sorted((examples[at] for at in self.random.permutation(len(examples))), key=lambda one: one.answer.size)
        sizes = np.array([one.answer.size for one in self.examples])
        self.examples = self.examples[: max(MOST_BOARDS // 4, int((sizes.cumsum() <= _MOST_CHECKED).sum()))]
        self.count = max(1 + max(int(one.answer.max()) for one in self.examples), len(layout.words), 2)
        self._all = Boards(layout, [one.question for one in self.examples])
        self._labels, self.is_wrong = self._all.filled([one.answer for one in self.examples]), np.zeros(len(self.examples), bool)
        spread = np.unique(np.linspace(0, len(self.examples) - 1, MOST_BOARDS).round().astype(int))
        while len(spread) > MOST_BOARDS // 4 and sizes[spread].sum() > _MOST_PLACES:
            spread = np.unique((spread * 0.9).astype(int))
        self._counted, boards = spread, Boards(layout, [self.examples[at].question for at in spread])
        labels = boards.filled([self.examples[at].answer for at in spread])
        self.conditions = conditions_of(boards)
        self.features = features_of(boards, list(self.conditions), self.count)
        for feature, condition in at_fixed_places(boards, labels, self.count):
            if condition.value[2:]:
                self.features.setdefault(feature, 1.0)
                self.conditions[condition] = 3.0
        self.holders: dict[Symbols, float] = {"all": 0.0} | {one: 1 + cost for one, cost in classes_of(layout, self.count).items() if cost < 2}
        self._sample = Sample(boards, labels, self.count, list(self.conditions), list(self.holders))
        self._patterns = {one: self._sample.patterns(one) for one in self.features if one.fold == folds.PATTERN}
        found = ((one, self._sample.candidates(one)) for one in self.features if one.fold != folds.PATTERN)
        self._candidates = {feature: rows for feature, rows in found if len(rows)}
        self._needed = evidence_needed(sum(map(len, self._candidates.values())) * 64)
        self._writers, self._settled, self._rejected = dict[int, Writer](), set[int](), set[Rule]()
        self.rules = dict[Rule, float]()  # with their costs

    def _writer(self, at: int) -> Writer:
        if at not in self._writers:
            self._writers[at] = Writer(self.layout, self.examples[at].question)
        return self._writers[at]

    def _other_answer(self, at: int, rules: Sequence[Rule], is_near: bool = False) -> Array | bool | None:
        """One that fits the rules and is not the label; or False if there is none, and None if that is not known."""
        writer, label = self._writer(at), self.examples[at].answer.ravel()
        is_label, one = (label[:, None] == np.arange(len(writer.symbols))).ravel(), np.ones(1, int)
        problem = writer.problem(rules).with_counts(one * is_label.sum(), np.flatnonzero(is_label), 0 * one, one * len(label) - 1)
        if (simplified := simplify(problem, keeps_all=True)).impossible is not None or not (reduced := reduce_problem(simplified.problem)).cells:
            return False
        exact = Exact(reduced, threading.Event(), [int(self.random.integers(2**32))])
        if is_near or (is_found := exact.decide(_STEPS // 3)) is None:
            exact.start_from(np.flatnonzero(reduced.restrict(is_label)))
            is_found = exact.decide(_STEPS)
        return reduced.expand(exact.best_choices).reshape(len(label), -1).argmax(1).reshape(writer.shape) if is_found else is_found

    def _searched(self) -> list[int]:
        """The smallest examples, mixed, and then larger ones."""
        usable = np.flatnonzero(~self.is_wrong)
        first = self.random.permutation(usable[: 2 * _WANTED])
        return [*first.tolist(), *self.random.permutation(usable[2 * _WANTED : 2 * _MOST_SEARCHED]).tolist()]

    def _counterexamples(self) -> tuple[list[int], list[Array]]:
        places, answers, tried = list[int](), list[Array](), 0
        for at in (at for at in self._searched() if at not in self._settled):
            if isinstance(answer := self._other_answer(at, list(self.rules)), np.ndarray):
                places.append(at)
                answers.append(answer)
            elif answer is False:
                self._settled.add(at)
            if len(places) >= _WANTED * (1 if self.is_unique else 3) or (tried := tried + 1 + 3 * (answer is None)) >= _MOST_SEARCHED:
                break
        return places, answers

    def _score(self, refused: Array, left: int, broken: Array, applies: Array, costs: Array) -> Array:
        """Below 0, if it has too little evidence."""
        wrong = np.int64(np.packbits(np.pad(self.is_wrong[self._counted], (0, 64 - len(self._counted))), bitorder="little").view(np.int64)[0])
        shares, boards = _ones(refused & left) / left.bit_count(), _ones(applies)
        scores = shares - _FOR_A_COST * costs - _FOR_A_BREACH * _ones(broken & ~wrong) / boards
        expected = shares * boards * len(self.examples) / len(self._counted)
        is_shown = _ones(refused & left) >= _FEWEST_REFUSED if self.is_unique else expected >= self._needed
        return np.where(is_shown, scores, -1)

    def _bound_proposals(self, feature: Feature, refused: Array, left: int) -> Iterator[Proposal]:
        rows, conditions, holders = self._candidates[feature], list(self.conditions), list(self.holders)
        costs = self.features[feature] + np.array(list(self.conditions.values()))[rows[:, CONDITION]]
        costs += np.array(list(self.holders.values()))[rows[:, HOLDER]] + (rows[:, TARGET] >= OWN) * 0.7
        sides = (rows[:, REFUSED] & 1) + (rows[:, REFUSED] >> 2 * REACH - 1)
        edges = rows[:, REFUSED] ^ rows[:, REFUSED] >> 1
        is_round = edges & 3 << REACH - 1 > 0
        costs += 0.7 * ~is_round + 0.2 * (2 - sides) + _FOR_SLACK / _FOR_A_COST * (1 - rows[:, REACHED] / _ones(rows[:, APPLIES].copy()))
        scores = self._score(refused, left, rows[:, BROKEN].copy(), rows[:, APPLIES].copy(), costs)
        for at in np.argsort(-scores, kind="stable")[:3]:
            condition, holder, target, bits = rows[at, : REFUSED + 1].tolist()
            differences = tuple(one - REACH for one in range(2 * REACH) if bits >> one & 1)
            yield Proposal(scores[at], costs[at], Rule(feature, conditions[condition], holders[holder], target, differences), int(refused[at]))

    def _pattern_proposals(self, feature: Feature, theirs: Sequence[Array], left: int) -> Iterator[Proposal]:
        """A pattern is refused if the examples would often have held it, were they like the counterexamples."""
        (keys, boards, times), (known, holders, seen) = theirs, self._patterns[feature]
        for at, (condition, cost) in enumerate(self.conditions.items()):
            is_own, is_ours = keys >> 32 == at, known >> 32 == at
            if not is_own.any() or not is_ours.any() or (condition.kind == "places" and feature.scope.shape != "cell"):
                continue
            own, places = keys[is_own], known.searchsorted(keys[is_own]).clip(max=len(known) - 1)
            broken = np.where(known[places] == own, holders[places], 0)
            expected, applies = times[is_own] / times[is_own].sum() * seen[is_ours].sum(), np.bitwise_or.reduce(holders[is_ours], keepdims=True)
            is_refused = (expected >= evidence_needed(len(keys)) + 12 * _ones(broken)) & (_ones(broken) <= MOST_BROKEN / 3 * _ones(applies))
            if is_refused.any():
                refused, broken = (np.bitwise_or.reduce(part[is_refused], keepdims=True) for part in (boards[is_own], broken))
                cost += self.features[feature] + np.log(is_refused.sum()) * (feature.scope.shape != "cell") / 2
                rule = Rule(feature, condition, "all", ZERO, tuple((own[is_refused] & 2**32 - 1).tolist()))
                yield Proposal(self._score(refused, left, broken, applies, np.array(cost))[0], cost, rule, int(refused[0]))

    def _adopt(self, proposal: Proposal, places: Sequence[int]) -> bool:
        """Unless too many of all the examples break it, or it cannot be written."""
        rule = proposal.rule
        is_broken = np.bincount(self._all.board[broken_at(self._all, rule, self._labels, self.count)], minlength=len(self.examples)) > 0
        share = (is_broken & ~self.is_wrong).mean()
        try:
            if (is_broken | self.is_wrong).mean() <= 1.5 * MOST_BROKEN and proposal.score - _FOR_A_BREACH * share / 2 >= _LEAST_SCORE:
                self._writer(max(places)).factors(rule)
                self.rules[rule], self.is_wrong = proposal.cost, self.is_wrong | is_broken
                return True
        except TooLargeError:
            pass
        self._rejected.add(rule)
        return False

    def _add_rules(self, places: Sequence[int], answers: Sequence[Array]) -> bool:
        """A greedy cover of the counterexamples. What a single cell may hold comes first."""
        boards = Boards(self.layout, [self.examples[at].question for at in places])
        symbols = boards.filled(answers)
        sample = Sample(boards, symbols, max(self.count, symbols.max() + 1), list(self.conditions), list(self.holders))
        refusals = {feature: sample.refusing(feature, rows) for feature, rows in self._candidates.items()}
        patterns, everything, before = {feature: sample.patterns(feature) for feature in self._patterns}, 2 ** len(places) - 1, len(self.rules)
        left = everything
        while left.bit_count() >= max(_FEWEST_REFUSED, len(places) / 2):
            proposals = [one for feature, refused in refusals.items() if (refused & left).any() for one in self._bound_proposals(feature, refused, left)]
            proposals += [one for feature, theirs in patterns.items() for one in self._pattern_proposals(feature, theirs, left)]
            proposals = sorted((one for one in proposals if one.score >= _LEAST_SCORE and one.rule not in self._rejected), key=lambda one: -one.score)
            if not (best := next((one for one in proposals[:_TRIED] if self._adopt(one, places)), None)):
                break
            log.debug("%d/%d %.2f %.1f %s", (best.refused & left).bit_count(), left.bit_count(), best.score, best.cost, best.rule)
            left &= ~best.refused
        return len(self.rules) > before

    def _matters(self, rule: Rule) -> bool | None:
        """Whether some question has an answer that only this rule refuses."""
        others, doubts = [one for one in self.rules if one != rule and not one.is_implied], 0
        for at in self._searched()[: 2 * _WANTED]:
            answer, boards = self._other_answer(at, others, is_near=at in self._settled), self._writer(at).boards
            if isinstance(answer, np.ndarray) and len(broken_at(boards, rule, boards.filled([answer]), len(self._writer(at).symbols))):
                return True
            if (doubts := doubts + (answer is None)) > 2:
                return None
        return False

    def _prune(self) -> None:
        """A plain rule that the others imply stays for the search, and is not printed."""
        for rule, cost in sorted(self.rules.items(), key=lambda item: -item[1]):
            if (matters := self._matters(rule)) is False:
                del self.rules[rule]
                is_plain = cost <= _PLAIN and not len(broken_at(self._all, rule, self._labels, self.count))
                self.rules |= {rule._replace(is_implied=True): cost} if is_plain else {}
            log.debug("%s: %s", matters, rule)

    def run(self) -> list[Rule]:
        for _ in range(_ROUNDS):
            places, answers = self._counterexamples()
            if len(places) < _FEWEST_REFUSED or not self._add_rules(places, answers):
                break
        self._prune()
        return list(self.rules)
