"""Rules that tie more than two cells: whatever the chains' own rows break, and the examples do not."""

from collections import Counter, defaultdict
from itertools import compress
from typing import Any

import numpy as np

from enso.methods.relations.evidence import MOST_NOISE, Evidence, evidence_needed, tolerated
from enso.methods.relations.proposals import FOR_A_FAMILIAR_SHAPE, Proposal, affinities, propose, shape_of, standardised
from enso.methods.relations.rules import Count, Counts
from enso.methods.relations.search import Dynamics, LangevinSettings, sample

_MOST_FOR_AN_INVERSE = 1500  # candidates
_ROUNDS, _SAMPLES, _MOST_PROPOSALS, _SUREST = 10, 3072, 8000, 9
_LITTLE_NOISE = 0.003
_MANY = 10  # rules of one shape, which make it familiar
_FEW = 0.02  # of the samples' breaches: the odd wrong example may break a rule of a familiar shape as often
# Gentler than the numbers that solve fastest, whose rows are so lopsided that they would suggest false rules.
_EVEN_HANDED = Dynamics(0.9, 1.5, 1.2, 0.094, 0.5, 0.8, 1.0, 0.3, 0.03, 0.6, 0.6, 0.05)
_SAMPLING = LangevinSettings(steps=1024, loose_share=1.0, loose=_EVEN_HANDED)
_FORCEFUL = LangevinSettings(steps=128, loose_share=1.0)  # for long permutations, on which the gentle ones hover


def _is_even(rule: Count, symbols: int) -> bool:
    """Whether it counts the same symbols in all its cells."""
    cells, counted = (set(part) for part in np.divmod(rule.members, symbols))
    return len(cells) * len(counted) == len(rule.members)


def own_rows(
    rules: Counts, count: int, random: np.random.Generator, like: tuple[Evidence, float] | None
) -> Evidence | None:
    """Rows that obey the rules, unless they are too hard to come by. They are as hidden and as wrong as `like`."""
    symbols, seed = rules.symbols, [int(random.integers(2**32))]
    for settings in (_SAMPLING, _FORCEFUL):
        if len(rows := sample(rules, count, settings, seed)) > count // 16:
            break
    else:
        return None
    if like:
        shifts = random.integers(1, symbols, rows.shape) * (random.random(rows.shape) < like[1])
        rows = ((rows - 1 + shifts) % symbols + 1) * (random.choice(like[0].rows, len(rows)) > 0)
    return Evidence(rows, symbols)


class CountSearch:
    def __init__(self, examples: Evidence, given: list[Count], noise: float, random: np.random.Generator) -> None:
        self.examples, self.given, self.noise, self.random = examples, given, noise, random
        self.found: list[Count] = []
        self._shuffled = Evidence(
            random.permuted(np.resize(examples.rows, (2 * _SAMPLES, examples.cells)), axis=0), examples.symbols
        )
        self.is_small = examples.seen.size <= _MOST_FOR_AN_INVERSE

    def _counts(self, rules: list[Count]) -> Counts:
        return Counts.of(self.examples.cells, self.examples.symbols, rules)

    def _samples(self, found: list[Count], count: int, is_like_examples: bool = True) -> Evidence | None:
        like = (self.examples, self.noise) if is_like_examples else None
        return own_rows(self._counts([*self.given, *found]), count if self.is_small else count // 4, self.random, like)

    def _drop_the_nearly_implied(self) -> None:
        """Exact rules can make a pair so rare that no example holds it. That needs no rule of its own."""
        exact, others = ([rule for rule in self.given if (rule.low == rule.high) is kind] for kind in (True, False))
        self.given = exact
        if exact and others and (samples := self._samples([], _SAMPLES // 2, is_like_examples=False)):
            independent = Evidence(self.random.permuted(samples.rows, axis=0), samples.symbols)
            actual, by_chance = (one.breaches(self._counts(others))[0][0] for one in (samples, independent))
            is_usual = self._counts(others).sizes == np.median(self._counts(exact).sizes)
            others = list(compress(others, is_usual | (actual + 2 > 0.25 * by_chance)))
        self.given = [*exact, *others]

    def _evidence(self, rules: list[Count], others: Evidence) -> Any:  # -> [F]
        """How much more often the other rows break each rule than the examples do."""
        ours, theirs = (one.breaches(self._counts(rules))[0].sum(0) / len(one.rows) for one in (self.examples, others))
        return len(self.examples.rows) * (np.sqrt(theirs) - np.sqrt(ours)).clip(0) ** 2

    def _needed_by(self, rules: list[Count]) -> Any:  # -> [F]
        shapes, needed = Counter(map(shape_of, self.found)), evidence_needed(self.examples.seen.size)
        is_familiar = [shapes[shape_of(rule)] > _MANY for rule in rules]
        return np.where(is_familiar, FOR_A_FAMILIAR_SHAPE, [needed[: len(rule.members)].max() for rule in rules])

    def _beyond_habit(self, rules: list[Count]) -> list[Count]:
        """Whoever made the examples may shun some candidates. A set of those is seldom full, though no rule says so."""
        is_shown = self._evidence(rules, self._shuffled) > 0.8 * self._needed_by(rules)
        return list(compress(rules, is_shown))

    def _unexplained(self, proposals: list[Proposal], samples: Evidence) -> list[Count]:
        """A set waits for new samples if the better sets on its cells account for most of its breaches."""
        rules = self._beyond_habit([one.rule for one in proposals[:_MOST_PROPOSALS]])
        is_broken = np.ascontiguousarray(self._counts(rules).energies(samples.rows).T > 0)
        taken, taken_at = list[Count](), defaultdict[int, list[int]](list)
        for place, rule in enumerate(rules):
            cells = {member // samples.symbols for member in rule.members}
            near = [
                other for other, shared in Counter(at for cell in cells for at in taken_at[cell]).items() if shared > 1
            ]
            left = is_broken[place][~is_broken[near].any(0)]
            if left.sum() >= 8 and left.mean() > 0.4 * is_broken[place].mean():
                taken.append(rule)
                for cell in cells:
                    taken_at[cell].append(place)
        return taken

    def _extended(self, samples: Evidence) -> list[Count]:
        """A set takes in a candidate that no example holds once the set is full. That needs little evidence."""
        counts, both = self._counts(self.found), (self.examples, samples)
        is_full = [(counts.held_and_hidden(one.rows)[0] == counts.high).T.astype(np.float32) for one in both]
        ours, theirs = (full @ one.one_hot() for full, one in zip(is_full, both, strict=True))
        scale = np.minimum(len(self.examples.rows) / len(samples.rows), is_full[0].sum(1) / is_full[1].sum(1).clip(1))
        foreseen = theirs * scale[:, None]
        through = self.noise * (2 + counts.high[:, None]) * foreseen
        evidence = np.where(
            ours <= np.minimum(tolerated(through), foreseen / 3), (np.sqrt(foreseen) - np.sqrt(ours)) ** 2, 0
        )
        evidence[counts.rule_of_member, counts.members] = 0
        is_taken = (evidence.max(1) > 2 * np.log(self.examples.seen.size) + 4) & (counts.low < counts.high)
        return [
            rule._replace(members=tuple(sorted({*rule.members, int(new)}))) if takes else rule
            for rule, new, takes in zip(self.found, evidence.argmax(1), is_taken, strict=True)
        ]

    def _add_some(self, coupling: Any = None, few: float = 0.0) -> bool:
        if not (samples := self._samples(self.found, _SAMPLES)):
            return False
        examples, before = self.examples, self.found
        guides = affinities(examples, samples, self.is_small) + ([] if coupling is None else [standardised(coupling)])
        shapes = Counter(map(shape_of, before))
        proposals = propose(
            examples, samples, guides, self.noise, few, [shape for shape in shapes if shapes[shape] > _MANY]
        )
        if not before and not any(rule.high for rule in self.given):  # nothing has shown yet how much noise there is
            loose = propose(examples, samples, guides, MOST_NOISE / 2, 0.0)[:_SUREST]
            implied = [one.noise for one in loose if 2 * one.evidence > loose[0].evidence] or [0.0]
            if sum(one.evidence for one in loose) > 2 * sum(one.evidence for one in proposals[:_SUREST]):
                self.noise = float(np.median([one.noise for one in loose]))
            if not self.noise and np.mean(implied) < _LITTLE_NOISE:
                self.noise = float(np.mean(implied))
            proposals = propose(examples, samples, guides, self.noise, few) if self.noise else proposals
        proposals = [one for one in proposals if not few or shapes[shape_of(one.rule)] > 1]
        merged: dict[tuple[int, ...], Count] = {}
        for members, low, high in examples.tightened(
            [*self._extended(samples), *self._unexplained(proposals, samples)], self.noise
        ):
            old = merged.get(members, Count(members, low, high))
            merged[members] = (
                Count(members, max(low, old.low), min(high, old.high)) if low <= old.high and old.low <= high else old
            )
        self.found = list(merged.values())
        if self.noise and self.found:
            self.noise = examples.noise_under(self._counts([*self.given, *self.found]))
        return self.found != before

    def _keep_the_plainest(self) -> None:
        """From exact counts and small sets up, a rule stays if rows that obey the plainer ones still break it."""
        sizes, kept = defaultdict[tuple[bool, int], list[Count]](list), list[Count]()
        for rule in self.found:
            sizes[rule.low < rule.high, len(rule.members)].append(rule)
        needed, samples = evidence_needed(self.examples.seen.size), None
        for _, rules in sorted(sizes.items()):
            if not (samples := samples or self._samples(kept, _SAMPLES // 2)):
                kept += rules
                continue
            evidence = np.minimum(self._evidence(rules, samples), self._evidence(rules, self._shuffled) / 0.8)
            is_kept = evidence > needed[min(len(needed), len(rules[0].members)) - 1]
            shapes = Counter(shape_of(rule) for rule, stays in zip(rules, is_kept, strict=True) if stays)
            is_kept |= (evidence > FOR_A_FAMILIAR_SHAPE) & [shapes[shape_of(rule)] > 3 for rule in rules]
            kept += [rule for rule, stays in zip(rules, is_kept, strict=True) if stays]
            samples = None if is_kept.any() else samples
        self.found = kept

    def _complete_the_shapes(self) -> None:
        """Clumsier rules may stand in for one of a familiar shape, so that only shuffled rows break it."""
        shapes = Counter(map(shape_of, self.found))
        others = Evidence(self._shuffled.rows[:_SAMPLES], self.examples.symbols)
        if familiar := {shape for shape in shapes if shapes[shape] > _MANY}:
            proposals = propose(self.examples, others, affinities(self.examples, others, False), self.noise, 0.0)
            self.found = list(
                dict.fromkeys([*self.found, *(one.rule for one in proposals if shape_of(one.rule) in familiar)])
            )

    def _are_lopsided(self) -> bool:
        """Whether the examples favour some candidates far more than the rules explain."""
        if not (samples := self._samples(self.found, _SAMPLES // 2)):
            return False
        return bool(
            abs(self.examples.shares - samples.shares).sum(1).mean() / 2
            > 0.1 + np.sqrt(samples.symbols / self.examples.seen.sum(1).mean()) / 2
        )

    def _confirm(self, apart: Evidence) -> None:
        """Where the examples are lopsided, or those that the search never saw break a rule, a rare shape needs more."""
        broken, exposed = apart.breaches(self._counts(self.found))
        is_false = (broken > tolerated(self.noise * exposed)).any(0)
        if self.found and (is_false.any() or self._are_lopsided()):
            shapes = Counter(map(shape_of, compress(self.found, ~is_false)))
            is_sure = self._evidence(self.found, self._shuffled) > 3 * self._needed_by(self.found)
            is_sure &= [_is_even(rule, apart.symbols) for rule in self.found]
            self.found = list(
                compress(self.found, ~is_false & (is_sure | [shapes[shape_of(rule)] > 4 for rule in self.found]))
            )

    def run(self, coupling: Any) -> list[Count]:  # [C * V, C * V] or None: how much the JEPA holds pairs apart
        self._drop_the_nearly_implied()
        whole, (searched, apart) = self.examples, np.split(self.examples.rows, [1 + 3 * len(self.examples.rows) // 4])
        self.examples = Evidence(searched, whole.symbols)
        for at in range(_ROUNDS):
            if not self._add_some(None if at else coupling):
                break
        self._keep_the_plainest()
        self._confirm(Evidence(apart, whole.symbols))
        self.examples = whole
        for _ in range(_ROUNDS // 2):  # only for more of the same shapes
            if not (self.found and self._add_some(few=_FEW)):
                break
        self._complete_the_shapes()
        self._keep_the_plainest()
        return [*self.given, *self.found]
