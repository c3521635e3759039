"""Proposes the rules that the examples keep and the counterexamples break, the best first."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.boards import Boards
from enso.methods.relations.lifted.estimates import at_fixed_places, weighted_sums
from enso.methods.relations.lifted.grammar import classes_of, conditions_of, features_of
from enso.methods.relations.lifted.mining import (
    APPLIES,
    BROKEN,
    CONDITION,
    HOLDER,
    MOST_BROKEN,
    REACHED,
    REFUSED,
    TARGET,
    Sample,
)
from enso.methods.relations.lifted.readers import Symbols
from enso.methods.relations.lifted.rules import OWN, REACH, ZERO, Condition, Feature, Rule
from enso.methods.relations.significance import evidence_needed
from enso.tasks.factors import Array, Flags, Numbers

# A rule's score is the share of the counterexamples that it refuses, changed by so much:
_FOR_A_COST, FOR_A_BREACH, _FOR_FAULTS, _FOR_ONE_CELL = -0.035, -3.0, 0.03, 0.25
_FOR_SLACK = 6.0  # as a cost, if no example reaches its bound
_RULES_FOR_A_COST = 3.5  # so many times more can be said for each unit


class Proposal(NamedTuple):
    score: float
    cost: float
    rule: Rule
    refused: int  # the counterexamples, as bits


def _ones(words: Any) -> Array:
    return np.bitwise_count(np.ascontiguousarray(words, np.int64).view(np.uint64)).astype(float)


def _as_bits(flags: Flags) -> int:
    return int(np.packbits(np.pad(flags, (0, 64 - len(flags))), bitorder="little").view(np.int64)[0])


def is_shown(refused: Any, tried: int, examples: Any, costs: Any, are_wrong: bool) -> Any:
    """Whether so many examples would hardly have kept a rule by luck, if it refuses so many of the answers tried.

    If those answers `are_wrong`, some rule is known to be missing, and a third of the evidence will do.
    """
    evidence = -examples * np.log1p(-np.maximum(0, refused - 0.5) / (tried + 1))
    return (refused > 1) & (evidence * (3 if are_wrong else 1) >= evidence_needed(_RULES_FOR_A_COST ** (1 + costs)))


class Proposer:
    """`boards` are a sample of the `examples`, the smallest first."""

    def __init__(self, boards: Boards, labels: Numbers, count: int, examples: int, are_wrong: bool) -> None:
        self.count, self._scale, self._are_wrong = count, examples / len(boards.shapes), are_wrong
        self.conditions = conditions_of(boards)
        self.features = features_of(boards, list(self.conditions), count)
        self.features |= dict.fromkeys(weighted_sums(boards, list(self.conditions), labels, count), 3.0)
        for feature, condition in at_fixed_places(boards, labels, count):
            if condition.value[2:]:
                self.features.setdefault(feature, 2.0 * boards.layout.is_flat - 0.5)
                self.conditions[condition] = 1.0 + boards.layout.is_flat
        classes = classes_of(boards.layout, count).items()
        self.holders: dict[Symbols, float] = {"all": 0.0} | {one: 1 + cost for one, cost in classes if cost < 1}
        sample = self._sample(boards, labels)
        self._patterns = {one: sample.patterns(one) for one in self.features if one.fold == folds.PATTERN}
        found = {one: self._suited(one, sample.candidates(one)) for one in self.features if one.fold != folds.PATTERN}
        found = {feature: rows for feature, rows in found.items() if len(rows)}
        self._bounded, self._rows = found, np.vstack([np.zeros((0, REACHED + 1), np.int64), *found.values()])
        self._owners = [feature for feature, rows in found.items() for _ in rows]
        self._is_of_each = np.array([one.reader.symbols == "each" for one in self._owners], bool)
        self._costs = self._costs_of(self._rows) + np.array([self.features[one] for one in self._owners])

    def _sample(self, boards: Boards, symbols: Numbers) -> Sample:
        return Sample(boards, symbols, max(self.count, symbols.max() + 1), list(self.conditions), list(self.holders))

    @staticmethod
    def _suits(feature: Feature, condition: Condition) -> bool:
        """Places go with tiles and with small scopes, and a tile only with places."""
        if feature.scope.shape == "tile" or condition.kind == "places":
            shapes = ("pair",) if condition.kind == "places" and condition.value[0] < 0 else ("tile", "cell")
            return condition.kind == "places" and feature.scope.shape in shapes
        return condition.kind != "rim" or feature.scope.shape in (
            ("cell", "pair") if condition.value is None else ("ray",)
        )

    def _suited(self, feature: Feature, rows: Array) -> Array:
        return rows[np.array([self._suits(feature, one) for one in self.conditions])[rows[:, CONDITION]]]

    def _costs_of(self, rows: Array) -> Array:
        conditions, holders = (np.array(list(one.values())) for one in (self.conditions, self.holders))
        costs = conditions[rows[:, CONDITION]] + holders[rows[:, HOLDER]] + 0.7 * (rows[:, TARGET] >= OWN)
        refused = rows[:, REFUSED]
        ends, is_round = (refused & 1) + (refused >> 2 * REACH - 1), (refused ^ refused >> 1) & 3 << REACH - 1 > 0
        is_odd = ~is_round * np.where(rows[:, TARGET] == ZERO, 0.7, 1.5)
        return np.asarray(costs + is_odd + 0.5 * (ends == 0) + _FOR_SLACK * (1 - rows[:, REACHED] / 64))

    def face(self, boards: Boards, counterexamples: Numbers) -> None:
        """Takes the counterexamples that the next proposals are about."""
        sample = self._sample(boards, counterexamples)
        refusals = [sample.refusing(feature, rows) for feature, rows in self._bounded.items()]
        self._refused, faults = np.hstack([np.zeros((2, 0), np.int64), *refusals])
        # In cells: a tile has one anchor, and a rule about each symbol is broken many times over.
        self._faults = (
            faults
            * np.array([max(1, len(one.scope.steps)) for one in self._owners], int)
            // np.where(self._is_of_each, self.count // 2, 1).clip(1)
        )
        self._of_patterns = [one for feature in self._patterns for one in self._forbidden(feature, sample)]

    def _forbidden(self, feature: Feature, theirs: Sample) -> Iterator[tuple[Rule, list[float], list[int]]]:
        """A pattern is refused if the examples would often have held it, were they like the counterexamples."""
        (keys, boards, times), (known, holders, seen) = theirs.patterns(feature), self._patterns[feature]
        for at, (condition, cost) in enumerate(self.conditions.items()):
            is_own, is_ours = keys >> 32 == at, known >> 32 == at
            if not is_own.any() or not is_ours.any() or not self._suits(feature, condition):
                continue
            own, places = keys[is_own], known.searchsorted(keys[is_own]).clip(max=len(known) - 1)
            broken, applies = np.where(known[places] == own, holders[places], 0), np.bitwise_or.reduce(holders[is_ours])
            expected = times[is_own] / times[is_own].sum() * seen[is_ours].sum()
            is_refused = expected >= evidence_needed(is_own.sum()) / (1 + (feature.scope.shape == "tile")) + 12 * _ones(
                broken
            )
            if (is_refused := is_refused & (_ones(broken) <= MOST_BROKEN / 3 * _ones(applies))).any():
                bits = [np.bitwise_or.reduce(part[is_refused]) for part in (boards[is_own], broken)]
                cost += self.features[feature] + np.log(is_refused.sum()) * (feature.scope.shape != "cell")
                rule = Rule(feature, condition, "all", ZERO, tuple((own[is_refused] & 2**32 - 1).tolist()))
                yield rule, [cost], [*bits, applies, times[is_own][is_refused].sum()]

    def _rule(self, at: int) -> Rule:
        if at >= len(self._rows):
            return self._of_patterns[at - len(self._rows)][0]
        condition, holder, target, bits = self._rows[at, : REFUSED + 1].tolist()
        differences = tuple(one - REACH for one in range(2 * REACH) if bits >> one & 1)
        return Rule(self._owners[at], list(self.conditions)[condition], list(self.holders)[holder], target, differences)

    def proposals(self, left: int, is_wrong: Flags, least: float) -> Iterator[Proposal]:
        """For the counterexamples that are `left`, as bits. `is_wrong` flags the boards that no longer count."""
        columns: Sequence[Array] = self._refused, self._rows[:, BROKEN], self._rows[:, APPLIES], self._faults
        more = np.array([one[2] for one in self._of_patterns], np.int64).reshape(-1, 4).T
        refused, broken, applies, faults = map(np.append, columns, more)
        costs, caught = np.append(self._costs, [one[1] for one in self._of_patterns]), _ones(refused & left)
        scores = caught / left.bit_count() + _FOR_A_COST * costs * self._are_wrong  # else evidence alone decides
        scores += FOR_A_BREACH * _ones(broken & ~_as_bits(is_wrong)) / _ones(applies)
        is_kept = (scores >= least) & is_shown(
            caught, left.bit_count(), _ones(applies) * self._scale, costs, self._are_wrong
        )
        features = [*self._owners, *(one[0].feature for one in self._of_patterns)]
        is_of_one = np.array([one.scope.shape == "cell" for one in features], bool)
        merits = (
            scores
            + _FOR_FAULTS * np.log1p(faults / _ones(refused).clip(1))
            + _FOR_ONE_CELL * is_of_one * (scores > 0.5)
        )
        merits += _FOR_A_COST * costs * (not self._are_wrong)
        for at in np.flatnonzero(is_kept)[np.argsort(-merits[is_kept], kind="stable")].tolist():
            yield Proposal(scores[at], costs[at], self._rule(at), int(refused[at]))
