"""Learns lifted rules: searches the examples' questions for other answers, and adds the best rules that refuse them."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.answers import as_answer, as_flags, counterexamples
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.folds import PATTERN
from enso.methods.relations.lifted.grammar import objectives_of
from enso.methods.relations.lifted.layout import Layout, Question
from enso.methods.relations.lifted.mining import MOST_BOARDS, MOST_BROKEN
from enso.methods.relations.lifted.proposals import FOR_A_BREACH, Proposal, Proposer, is_shown
from enso.methods.relations.lifted.readers import Reader
from enso.methods.relations.lifted.rules import REACH, ZERO, Condition, Feature, Objective, Rule, broken_at, costs_of
from enso.methods.relations.lifted.scopes import Scope
from enso.methods.relations.lifted.templates import TooLargeError
from enso.methods.relations.lifted.writing import Writer
from enso.search.exact import Exact
from enso.search.layout import reduce_problem
from enso.search.simplify import simplify
from enso.tasks.factors import Array, Flags

log = logging.getLogger(__name__)
_ROUNDS, _TRIED, _LEAST_SCORE = 30, 12, 0.08
_WANTED, _MOST_SEARCHED, _STEPS = 12, 40, 1000  # counterexamples for a round, and questions and steps for them
_MOST_PLACES, _MOST_CHECKED = 10_000, 100_000  # of the boards that are counted, and that a chosen rule is tried on
_PLAIN = 3.0  # the cost up to which a rule is kept on less evidence
_MOST_WORK, _WORK_FOR_A_MEMBER = 10**8, 4  # in propagations, after which nothing more is searched
# It is what makes symbols joins. Other rules may imply it, but a search needs it.
_JOINS_MEET = Rule(Feature(Scope("edge"), Reader("joins")), Condition("anywhere"), "all", ZERO, (1,))


class Example(NamedTuple):
    question: Question
    answer: Array  # [H, W], from 0
    source: Any = None  # the question as its record has it


def _merged(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """Rules that differ only in what they refuse are one."""
    refused = defaultdict[Rule, set[int]](set)
    for rule in rules:
        refused[rule._replace(refused=())].update(rule.refused)
    return tuple(rule._replace(refused=tuple(sorted(own))) for rule, own in refused.items())


class RuleSearch:
    """With `is_unique`, or a checker, each counterexample is wrong. Else most may be right, and a rule needs more."""

    def __init__(
        self,
        layout: Layout,
        examples: Sequence[Example],
        seed: int,
        is_unique: bool = False,
        is_right: Callable[[Example, Array], bool] | None = None,
    ) -> None:
        self.layout, self.random, self._is_right = layout, np.random.default_rng(seed), is_right
        self._is_unique, self._are_wrong = is_unique, is_unique or is_right is not None
        self._least = _LEAST_SCORE * self._are_wrong
        mixed = [examples[at] for at in self.random.permutation(len(examples))]
        kept = max(MOST_BOARDS // 2, int((np.cumsum([one.answer.size for one in mixed]) <= _MOST_CHECKED).sum()))
        self.examples = sorted(mixed[:kept], key=lambda one: one.answer.size)
        self._all, self._labels = self._laid(range(len(self.examples)))
        self.count, self.is_wrong = int(self._all.counts.max()), np.zeros(len(self.examples), bool)
        spread = np.unique(np.linspace(0, len(self.examples) - 1, MOST_BOARDS).round().astype(int))
        while len(spread) > MOST_BOARDS // 3 and self._all.shapes[spread].prod(1).sum() > _MOST_PLACES:
            spread = np.unique((spread * 0.9).astype(int))
        self._counted, (boards, labels) = spread, self._laid(spread.tolist())
        self._proposer = Proposer(boards, labels, self.count, len(self.examples), self._are_wrong)
        self._objectives = [] if is_unique else objectives_of(boards, self.count)
        self._writers, self._settled, self._rejected = dict[int, Writer](), set[int](), set[Rule]()
        self._breakers, self._work = dict[Rule, Flags](), 0
        self.rules = dict[Rule, float]()  # with their costs
        self.objective: Objective | None = None

    def _laid(self, places: Sequence[int], answers: Sequence[Array] | None = None) -> tuple[Boards, Array]:
        boards = Boards(self.layout, [self.examples[at].question for at in places])
        return boards, boards.filled(answers or [self.examples[at].answer for at in places])

    def _writer(self, at: int) -> Writer:
        if at not in self._writers:
            self._writers[at] = Writer(self.layout, self.examples[at].question)
        return self._writers[at]

    def _other_answer(
        self, at: int, rules: Sequence[Rule], objective: Objective | None, margin: int = 0, is_near: bool = False
    ) -> Array | bool | None:
        """One that fits, and is cheaper than the label by the margin. False if there is none, and None if unknown."""
        writer, label = self._writer(at), self.examples[at].answer
        if self._work > _MOST_WORK:
            return None
        try:
            problem = writer.problem(rules, objective)
        except TooLargeError:
            return None
        if not (self._are_wrong or objective or problem.parts):  # the local search draws about evenly, as labels are
            for drawn in counterexamples(problem, 1, self.random)[:, : label.size].reshape(-1, *label.shape):
                if (drawn != label).any():
                    self._work += _WORK_FOR_A_MEMBER * len(problem.members)
                    return np.asarray(drawn)
        is_label = as_flags(problem, writer.whole(label.ravel()))[0]
        if (simplified := simplify(problem, keeps_all=True)).impossible is not None:
            return False
        if not (reduced := reduce_problem(simplified.problem)).cells:
            return False
        exact = Exact(reduced, threading.Event(), [int(self.random.integers(2**32))])
        exact.keep_below(own := np.flatnonzero(reduced.restrict(is_label)), margin)
        exact.refuse(own, is_near)
        for _ in range(4 if self._is_right else 1):
            if (is_found := exact.decide(_STEPS // 3)) is None:
                exact.start_from(own)
                is_found = exact.decide(_STEPS)
            self._work += exact.work + _WORK_FOR_A_MEMBER * reduced.size
            if not is_found:
                return is_found
            answer = as_answer(problem, reduced.expand(exact.best_choices))[: label.size].reshape(label.shape)
            if not (self._is_right and self._is_right(self.examples[at], answer)):
                return answer
            exact.refuse(exact.best_choices, False)
        return False

    def _searched(self) -> list[int]:
        """With one answer each, the smallest come first, as they are quick. Else they stand for all, with repeats."""
        usable = np.flatnonzero(~self.is_wrong)
        if not self._is_unique:
            return np.resize(self.random.permutation(usable), 10 * _WANTED).tolist()
        lots = usable[: 2 * _WANTED], usable[2 * _WANTED : 3 * _MOST_SEARCHED]
        return [at for lot in lots for at in self.random.permutation(lot).tolist()] * (1 + _WANTED // len(usable))

    def _counterexamples(self, rules: Sequence[Rule], most: int) -> tuple[list[int], list[Array]]:
        places, answers, tried = list[int](), list[Array](), 0
        for at in (at for at in self._searched() if at not in self._settled):
            if isinstance(answer := self._other_answer(at, rules, self.objective), np.ndarray):
                places.append(at)
                answers.append(answer)
            elif answer is False:
                self._settled.add(at)
            if len(places) >= most or (tried := tried + (answer is False) + 6 * (answer is None)) >= _MOST_SEARCHED:
                break
        return places, answers

    def _broken(self, rule: Rule, boards: Boards, symbols: Array) -> Flags:
        anchors = broken_at(boards, rule, symbols, self.count)
        return np.bincount(boards.board[anchors], minlength=len(boards.shapes)) > 0

    def _adopt(self, proposal: Proposal, places: Sequence[int]) -> bool:
        """Unless too many of all the examples break it, or it cannot be written."""
        is_broken = self._broken(rule := proposal.rule, self._all, self._labels)
        share, most = (is_broken & ~self.is_wrong).mean(), max(1.2 * MOST_BROKEN, 1.5 / max(10, len(is_broken)))
        try:
            if (is_broken | self.is_wrong).mean() <= most and proposal.score + FOR_A_BREACH * share >= self._least:
                for at in (max(places), len(self.examples) - 1):
                    self._writer(at).factors(rule)
                self.rules[rule], self._breakers[rule] = proposal.cost, is_broken
                self.is_wrong = self.is_wrong | is_broken
                return True
        except TooLargeError:
            pass
        self._rejected.add(rule)
        return False

    def _is_best(self, places: Sequence[int], objective: Objective) -> bool:
        """Whether hardly a label has a cheaper answer that fits. Labels that pay nothing keep a rule in disguise."""
        found = (self._other_answer(at, list(self.rules), objective, 1) for at in places)
        if len(list(islice((one for one in found if one is not False), 3))) == 3:
            return False
        paid = []
        for at in places:
            prices = (writer := self._writer(at)).prices(objective).reshape(-1, len(writer.symbols))
            paid.append(
                (prices[np.arange(len(prices)), writer.whole(self.examples[at].answer.ravel())] > prices.min(1)).any()
            )
        return bool(np.mean(paid) > 0.25)

    def _adopt_objective(self, places: Sequence[int], boards: Boards, symbols: Array) -> bool:
        """The one by which most answers that fit are dearer than their labels, if that is many."""
        labels, read, dearer = self._laid(places)[1], {rule.feature.reader.symbols for rule in self.rules}, {}
        for objective in self._objectives if self.objective is None else ():
            theirs, ours = (costs_of(boards, objective, one, self.count) for one in (symbols, labels))
            count = (theirs > ours).sum()
            if (
                is_shown(count, len(places), len(self.examples), 4, False)
                and (theirs < ours).mean() <= MOST_BROKEN / 1.5
            ):
                dearer[objective] = count - (theirs < ours).sum(), objective.feature.reader.symbols in read
        for objective in sorted(dearer, key=dearer.__getitem__, reverse=True):
            if self._is_best(places[: 2 * _WANTED], objective):
                self.objective = objective
                return True
        return False

    def _add_rules(self, places: Sequence[int], answers: Sequence[Array]) -> bool:
        """A greedy cover of the counterexamples."""
        boards, symbols = self._laid(places, answers)
        if self._adopt_objective(places, boards, symbols):
            return True
        self._proposer.face(boards, symbols)
        left, before = 2 ** len(places) - 1, len(self.rules)
        while left.bit_count() >= max(2, len(places) / 2):
            proposals = self._proposer.proposals(left, self.is_wrong[self._counted], self._least)
            new = (one for one in proposals if one.rule not in self._rejected)
            if not (best := next((one for one in islice(new, _TRIED) if self._adopt(one, places)), None)):
                break
            log.debug("%d/%d %.2f %.1f %s", (best.refused & left).bit_count(), left.bit_count(), *best[:3])
            left &= ~best.refused
        return len(self.rules) > before

    def _trials(self, rule: Rule) -> Iterator[bool | None]:
        """For question after question, whether the other rules allow an answer that this one refuses."""
        others = [one for one in self.rules if one != rule]
        for at in self._searched():
            answer = self._other_answer(at, others, self.objective, is_near=at in self._settled)
            if isinstance(answer, np.ndarray):
                boards = self._writer(at).boards
                answer = bool(len(broken_at(boards, rule, boards.filled([answer]), boards.counts[0])))
            yield answer

    def _matters(self, rule: Rule) -> bool:
        """If other answers may be right, fresh ones must bear the rule out, beyond their own noise."""
        refused = doubts = 0
        examples = len(self.examples) / (1 + self._breakers[rule].sum())
        for tried, outcome in enumerate(islice(self._trials(rule), _WANTED * (1 if self._is_unique else 10)), 1):
            refused, doubts = refused + bool(outcome), doubts + (outcome is None)
            surely = refused - refused**0.5 * (self.rules[rule] > _PLAIN)
            is_borne_out = is_shown(surely, max(tried, _WANTED), examples, self.rules[rule], False)
            if (refused and self._are_wrong) or doubts > 1 or is_borne_out:
                return True
        return False

    def _regroup(self) -> None:
        """A lower and an upper bound must each matter. A rule's patterns stand or fall together."""
        for rule in _merged(own := [rule for rule in self.rules if rule.feature.fold == PATTERN]):
            cost = min(self.rules.pop(one) for one in own if one[:-1] == rule[:-1])
            self.rules[rule], self._breakers[rule] = cost, self._broken(rule, self._all, self._labels)
        for rule in [rule for rule in self.rules if (bounds := rule.bounds) and -REACH < bounds[0] < bounds[1] < REACH]:
            cost, low = self.rules.pop(rule), min(set(range(-REACH, REACH)) - set(rule.refused))
            for is_below in (True, False):
                half = rule._replace(refused=tuple(one for one in rule.refused if (one < low) == is_below))
                self._breakers[half] = self._broken(half, self._all, self._labels)
                self.rules[half] = cost + _PLAIN * self._breakers[half].any()

    def _recount_wrong(self) -> None:
        self.is_wrong = np.any([0 * self.is_wrong, *(self._breakers[rule] for rule in self.rules)], 0)

    def _prune(self, rules: Sequence[Rule]) -> None:
        """Drops those that do not matter, the dearest first."""
        for rule in sorted(rules, key=lambda one: -self.rules[one]):
            if not (matters := rule == _JOINS_MEET or self._matters(rule)):
                del self.rules[rule]
                self._recount_wrong()
            log.debug("%s: %s", matters, rule)

    def _rounds(self) -> float:
        """Gives the share of the questions tried that still have another answer."""
        wanted, idle = _WANTED if self._is_unique else MOST_BOARDS - 1, 0
        for _ in range(_ROUNDS):
            places, answers = self._counterexamples(list(self.rules), wanted)
            idle = 0 if len(places) > 1 and self._add_rules(places, answers) else idle + 1
            if idle > (0 if self._is_unique else 2):  # a rule that few answers break may show in another sample
                break
        return len(places) / (len(places) + len(self._settled) or 1)

    def run(self) -> tuple[tuple[Rule, ...], Objective | None]:
        if self.layout.joins:
            self._adopt(Proposal(1.0, 0.0, _JOINS_MEET, 0), [0])
        self._rounds()
        self._regroup()
        self._prune(list(self.rules))
        kept, self._settled = set(self.rules), set()
        if self._rounds() > 0.5 and self._is_unique:  # a rule is out of reach, so a broken one only stands in for it
            self.rules = {
                one: cost for one, cost in self.rules.items() if cost <= _PLAIN or self._breakers[one].mean() < 0.02
            }
            self._recount_wrong()
        if not self._are_wrong:  # more patterns for a rule that stands need no trial of their own
            forms = {rule._replace(refused=()) for rule in kept if rule.feature.fold == PATTERN}
            self._regroup()
            self._prune([rule for rule in self.rules if rule not in kept and rule._replace(refused=()) not in forms])
        return _merged(list(self.rules)), self.objective
