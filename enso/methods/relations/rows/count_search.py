"""Finds rules over more than two cells: counts that the examples keep in bounds, and the search's own rows do not.

Members of such a set crowd each other out. So a set grows by the candidate that is most at odds with its members, and
each stage is tried on the examples and on the samples.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
from numba import typed, types

from enso.methods.relations.answers import counterexamples
from enso.methods.relations.rows.audit import is_a_clause, shuffled, told_apart
from enso.methods.relations.rows.evidence import (
    LARGEST_SET,
    MOST_NOISE,
    Evidence,
    evidence_needed,
    needed_by_size,
    tolerated,
)
from enso.methods.relations.rows.rules import Count, Counts
from enso.system.compiled import compiled, inlined
from enso.tasks.problem import Array

_tolerated = inlined(tolerated)
_PARTNERS, _LARGEST_PATTERN = 3, 5
_RIDGE = 0.1
FOR_A_FAMILIAR_SHAPE = 4.0  # of evidence
Shape = tuple[int, int, int]
_MOST_FOR_AN_INVERSE = 1500  # candidates
_ROUNDS, _SAMPLES, _MOST_PROPOSALS, _SUREST = 10, 3072, 8000, 9
_EFFORT = 4
_LOPSIDED = 0.25**2  # a usual candidate's share is off by a quarter
_LITTLE_NOISE = 0.003
_MANY = 10  # rules of one shape, which make it familiar
_FEW = 0.02  # of the samples' breaches: the odd wrong example may break a rule of a familiar shape as often


def shape_of(rule: Count) -> Shape:
    return len(rule.members), rule.low, rule.high


class Proposal(NamedTuple):
    rule: Count
    evidence: float  # the log-likelihood that examples and samples differ in how often they break it
    noise: float  # the share of wrong cells that its breaches in the examples imply


def affinities(examples: Evidence, samples: Evidence, with_inverse: bool) -> list[Array]:  # -> each [C * V, C * V]
    """How much more two candidates avoid each other in examples than in samples: outright, and given all others."""
    (ours, rows), (theirs, other_rows) = examples.covariance(), samples.covariance()
    spread = np.sqrt((ours.diagonal() + theirs.diagonal()) / 2 + 1e-4)
    ours, theirs = (part / spread / spread[:, None] for part in (ours, theirs))
    found = [(theirs - ours) / np.sqrt(1 / rows + 1 / other_rows)]
    if with_inverse:
        (values, vectors), (other_values, other_vectors) = np.linalg.eigh(ours), np.linalg.eigh(theirs)
        ridge = _RIDGE - min(0, values[0], other_values[0])  # hidden cells can make an estimate indefinite
        inverse = (vectors / (values + ridge)) @ vectors.T
        found.append(standardised(inverse - (other_vectors / (other_values + ridge)) @ other_vectors.T))
    return found


def standardised(affinity: Array) -> Array:
    return affinity / (1.48 * np.median(abs(affinity[:: 1 + len(affinity) // 256])) + 1e-6)


@compiled
def _least(values: Array, most: int) -> int:
    least = np.int16(most)
    for at in range(len(values)):  # numba's own `min` uses no vector instructions
        least = min(least, values[at])
    return int(least)


@compiled
def _tallies(held: Array, shown: Array, cells: int) -> Array:  # [B] twice -> [2, 2, cells + 1]
    """By the members that rows hold, and by their other shown cells: the rows, and their cells of the other kind."""
    width = cells + 1 - _least(shown, cells)
    table, tallies = np.zeros(4 * (cells + 1) * width, np.int32), np.zeros((2, 2, cells + 1))
    for row in range(len(held)):  # four counters for each, or one addition would wait for the last
        table[np.uint64(4 * (held[row] * width + cells - shown[row]) + (row & 3))] += 1
    for at in np.flatnonzero(table):
        ours, hidden = divmod(at // 4, width)
        for side, own, other in ((0, ours, cells - hidden - ours), (1, cells - hidden - ours, ours)):
            tallies[side, 0, own] += table[at]
            tallies[side, 1, own] += table[at] * other
    return tallies


@compiled
def _best_bound(
    of_examples: Array, theirs: Array, entering: float, noise: float, few: float
) -> tuple[int, float, float]:
    """From tallies, the upper bound with most evidence, that evidence, and its implied noise."""
    ours, exposed, cells, samples = of_examples[0], of_examples[1], len(theirs) - 1, theirs.sum()
    best, breaches, others, share = (cells, 0.0, 0.0), 0.0, 0.0, ours.sum() / (ours.sum() + samples)
    for bound in range(cells - 1, -1, -1):
        breaches, others = breaches + ours[bound + 1], others + theirs[bound + 1]
        expected, both = noise * entering * exposed[bound], breaches + others
        allowed = _tolerated(expected)
        allowed += few * others * share / (1 - share) * (others > 0.1 * samples)
        if breaches <= allowed and breaches < 0.7 * share * both:
            evidence = others * np.log(others / both / (1 - share))
            evidence += breaches * np.log(max(breaches, 1e-9) / both / share)
            # A rule is a cliff. Where the examples thin out gradually, few breaches were to be expected anyway.
            at_bound = (ours[bound] + 0.5) / (theirs[bound] + 0.5)
            before = (ours[bound - 1] + 0.5) / (theirs[bound - 1] + 0.5)
            foreseen = others * at_bound * (min(1, at_bound / before) if bound else 1)
            evidence = min(evidence, foreseen - breaches * (1 + np.log(max(1, foreseen / max(1, breaches)))))
            if evidence > best[1]:
                best = (bound, evidence, breaches / max(1e-9, entering * exposed[bound]))
    return best


@compiled
def _bounds(
    held: Array, shown: Array, examples: int, cells: int, inside: float, symbols: int, noise: float, few: float
) -> Any:
    """Low, high, their evidence and its noise, for a set with `inside` members in each cell. Examples come first."""
    ours = _tallies(held[:examples], shown[:examples], cells)
    theirs = _tallies(held[examples:], shown[examples:], cells)
    high, above, noise_above = _best_bound(ours[0], theirs[0, 0], inside / (symbols - 1), noise, few)
    rest, below, noise_below = _best_bound(ours[1], theirs[1, 0], (symbols - inside) / (symbols - 1), noise, few)
    return float(cells - rest), float(high), above + below, noise_above if above > below else noise_below


@compiled
def _grow(
    affinity: Any, columns: Any, examples: int, symbols: int, start: Any, noise: float, few: float, seen: Any
) -> Any:
    """The members as they joined, and for each stage: low, high, evidence and noise. `columns` is [C, B]."""
    members, stages = np.zeros(LARGEST_SET, np.int64), np.zeros((LARGEST_SET, 4))
    held, shown = np.zeros(columns.shape[1], np.int16), np.zeros(columns.shape[1], np.int16)
    totals, in_cell = np.zeros(len(affinity), np.float32), np.zeros(len(columns), np.int64)
    new, cells, inner, ties, key = start[0], 0, 0.0, 0, np.uint64(0)
    for size in range(1, LARGEST_SET + 1):
        cell, column, symbol = new // symbols, columns[new // symbols], np.int16(new % symbols + 1)
        for row in range(len(held)):
            held[row] += column[row] == symbol
        for row in range(0 if in_cell[cell] else len(held)):
            shown[row] += column[row] > 0
        members[size - 1], cells = new, cells + (in_cell[cell] == 0)
        inner, ties = inner + totals[new], ties + size - 1 - in_cell[cell]
        in_cell[cell] += 1
        totals += affinity[new]
        totals[new] = -np.inf
        if in_cell[cell] == symbols - 1:
            totals[cell * symbols : (cell + 1) * symbols] = -np.inf
        mixed = np.uint64(new + 1) * np.uint64(0x9E3779B97F4A7C15)
        key += (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
        if size >= len(start) and key in seen:  # from here on it grows as an earlier set did
            return members[: size - 1], stages[: size - 1]
        seen[key] = True
        if cells > 1:
            stages[size - 1] = _bounds(held, shown, examples, cells, size / cells, symbols, noise, few)
        new = start[size] if size < len(start) else totals.argmax()
        others = max(1, size - in_cell[new // symbols])
        if size >= len(start) and (totals[new] < 2 * np.sqrt(others) or totals[new] / others < 0.15 * inner / ties):
            return members[:size], stages[:size]
    return members, stages


def _plainest(rule: Count, symbols: int) -> Count:
    """The shorter of a count of some symbols in some cells, and the equal count of the other symbols there."""
    cells = sorted(rule.cells(symbols))
    others = tuple(sorted({cell * symbols + at for cell in cells for at in range(symbols)} - set(rule.members)))
    flipped = Count(others, len(cells) - rule.high, len(cells) - rule.low)
    return min(rule, flipped, key=lambda one: (len(one.members), -one.members[0]))


def _pairs(affinity: Array, symbols: int, partners: int) -> Array:  # -> [S, 2]
    """Each candidate with those of other cells that it avoids most."""
    cells = np.arange(len(affinity)) // symbols
    affinity[cells[:, None] == cells] = 0
    best = np.argpartition(-affinity, min(partners, len(affinity) - 1))[:, :partners]
    pairs = np.column_stack([np.arange(len(best)).repeat(best.shape[1]), best.ravel()])
    return pairs[affinity[tuple(pairs.T)] > 2]


def _rare_together(examples: Evidence, samples: Evidence, needed: Array) -> Iterator[Array]:  # -> each [S, members]
    """Grows pairs by the candidate that their rows most lack, since a forbidden three may not show in pairs."""
    covariance, rows = examples.covariance()
    spread, held = np.sqrt(covariance.diagonal() + 1e-4), [examples.one_hot(), samples.one_hot()]
    aversion = -covariance / spread / spread[:, None] * np.sqrt(rows)
    sets = np.unique(np.sort(_pairs(aversion, examples.symbols, 2 * _PARTNERS)), axis=0)
    for size in range(2, _LARGEST_PATTERN):
        if not len(sets) or len(held[0]) * examples.shares.max() * held[0].mean() ** size <= needed[size]:
            return
        ours, theirs = (part.T[sets].min(1) @ part for part in held)
        foreseen = theirs * (ours.max(1) / theirs.max(1).clip(1))[:, None]
        lack = np.sqrt(foreseen) - np.sqrt(ours)
        sets = np.column_stack([sets, lack.argmax(1)])[lack.max(1) > 1.5]
        yield sets


def _blocks(examples: Evidence) -> list[list[int]]:
    """The whole row, and each set of three or more columns that hold the same values."""
    kinds = np.unique(examples.shares > 0.2 * examples.shares.max(1, keepdims=True), axis=0, return_inverse=True)[1]
    alike = [np.flatnonzero(kinds == kind).tolist() for kind in np.unique(kinds)]
    return [list(range(examples.cells)), *(cells for cells in alike if 2 < len(cells) < examples.cells)]


def propose(
    examples: Evidence,
    samples: Evidence,
    guides: list[Array],
    noise: float,
    few: float,
    familiar: Collection[Shape] = (),
) -> list[Proposal]:
    """Gives the sets with more evidence than chance gives the best of so many, the most for their size first.

    Examples may break a rule as often as `noise` explains, and `few` times as often as the samples do besides.
    """
    symbols, found = examples.symbols, {}
    columns = np.ascontiguousarray(np.concatenate([examples.rows, samples.rows]).T, np.int16)
    needed = needed_by_size(examples.seen.size)
    is_familiar = np.isin(np.arange(1, len(needed) + 1), [size for size, *_ in familiar])
    least = np.where(is_familiar, FOR_A_FAMILIAR_SHAPE, needed)
    for guide in guides:
        affinity, seen = guide.astype(np.float32), typed.Dict.empty(types.uint64, types.boolean)
        starts = [_pairs(affinity, symbols, _PARTNERS)]
        starts += _rare_together(examples, samples, needed) if guide is guides[0] else ()
        for start in chain.from_iterable(starts):
            members, stages = _grow(affinity, columns, len(examples.rows), symbols, np.array(start), noise, few, seen)
            for at in np.flatnonzero((stages[:, 2] > least[: len(stages)]) & (stages[:, 0] <= stages[:, 1])):
                low, high, evidence, implied = stages[at]
                rule = _plainest(Count(tuple(sorted(members[: at + 1].tolist())), int(low), int(high)), symbols)
                if evidence > needed[at] or shape_of(rule) in familiar:
                    found[rule.members] = Proposal(rule, evidence, implied)
    for cells in _blocks(examples):  # these may be too large, or too faintly tied, to grow
        for symbol in range(symbols):
            counts = (columns[cells] == symbol + 1).sum(0, np.int16), (columns[cells] > 0).sum(0, np.int16)
            low, high, evidence, implied = _bounds(*counts, len(examples.rows), len(cells), 1.0, symbols, noise, few)
            if evidence > needed[-1] and low <= high:
                rule = _plainest(Count(tuple(cell * symbols + symbol for cell in cells), int(low), int(high)), symbols)
                found[rule.members] = Proposal(rule, evidence, implied)
    return sorted(found.values(), key=lambda one: -one.evidence / needed[: len(one.rule.members)].max())


def _is_even(rule: Count, symbols: int) -> bool:
    """Whether it counts the same symbols in all its cells."""
    cells, counted = (set(part) for part in np.divmod(rule.members, symbols))
    return len(cells) * len(counted) == len(rule.members)


def own_rows(
    rules: Counts, count: int, random: np.random.Generator, like: tuple[Evidence, float] | None
) -> Evidence | None:
    """Rows that obey the rules, unless they are too hard to come by. They are as hidden and as wrong as `like`."""
    symbols, rows = rules.symbols, counterexamples(rules.problem(), count, random, _EFFORT) + 1
    if len(rows) <= count // 16:
        return None
    if like:
        shifts = random.integers(1, symbols, rows.shape) * (random.random(rows.shape) < like[1])
        rows = ((rows - 1 + shifts) % symbols + 1) * (random.choice(like[0].rows, len(rows)) > 0)
    return Evidence(rows, symbols)


class CountSearch:
    def __init__(self, examples: Evidence, given: list[Count], noise: float, random: np.random.Generator) -> None:
        self.examples, self.given, self.noise, self.random = examples, given, noise, random
        self.found: list[Count] = []
        self._shuffled = shuffled(examples, random, 2 * _SAMPLES)
        self.is_small = examples.seen.size <= _MOST_FOR_AN_INVERSE

    def _counts(self, rules: list[Count]) -> Counts:
        return Counts.of(self.examples.cells, self.examples.symbols, rules)

    def _samples(self, found: list[Count], count: int, is_like_examples: bool = True) -> Evidence | None:
        like = (self.examples, self.noise) if is_like_examples else None
        return own_rows(self._counts([*self.given, *found]), count if self.is_small else count // 4, self.random, like)

    def _drop_the_nearly_implied(self) -> None:
        """Drops the clashes that exact rules make so rare that no example would hold them anyway."""
        exact, others = ([rule for rule in self.given if (rule.low == rule.high) is kind] for kind in (True, False))
        self.given = exact
        if exact and others and (samples := self._samples([], _SAMPLES // 2, is_like_examples=False)):
            independent = shuffled(samples, self.random, len(samples.rows))
            actual, by_chance = (one.breaches(self._counts(others))[0][0] for one in (samples, independent))
            is_usual = self._counts(others).sizes == np.median(self._counts(exact).sizes)
            others = list(compress(others, is_usual | (actual + 2 > 0.25 * by_chance)))
        self.given = [*exact, *others]

    def _evidence(self, rules: list[Count], others: Evidence) -> Array:  # -> [F]
        """How much more often the other rows break each rule than the examples do."""
        ours, theirs = (one.breaches(self._counts(rules))[0].sum(0) / len(one.rows) for one in (self.examples, others))
        return len(self.examples.rows) * (np.sqrt(theirs) - np.sqrt(ours)).clip(0) ** 2

    @property
    def _familiar_shapes(self) -> set[Shape]:
        return {shape for shape, count in Counter(map(shape_of, self.found)).items() if count > _MANY}

    def _needed_by(self, rules: list[Count]) -> Array:  # -> [F]
        familiar, needed = self._familiar_shapes, needed_by_size(self.examples.seen.size)
        is_familiar = [shape_of(rule) in familiar for rule in rules]
        return np.where(is_familiar, FOR_A_FAMILIAR_SHAPE, [needed[: len(rule.members)].max() for rule in rules])

    def _beyond_habit(self, rules: list[Count]) -> list[Count]:
        """Keeps the rules that shuffled examples break. A set of shunned candidates is seldom full, with no rule."""
        is_shown = self._evidence(rules, self._shuffled) > 0.8 * self._needed_by(rules)
        return list(compress(rules, is_shown))

    def _are_beyond_doubt(self, rules: list[Count]) -> Array:  # -> [F]
        """Flags the rules that count the same symbols in all cells, with far more evidence than is needed."""
        is_even = np.array([_is_even(rule, self.examples.symbols) for rule in rules], bool)
        return is_even & (self._evidence(rules, self._shuffled) > 3 * self._needed_by(rules))

    def _unexplained(self, proposals: list[Proposal], samples: Evidence) -> list[Count]:
        """Keeps the sets whose breaches the better sets on their cells do not explain. Others wait a round."""
        rules = self._beyond_habit([one.rule for one in proposals[:_MOST_PROPOSALS]])
        is_broken = np.ascontiguousarray(self._counts(rules).energies(samples.rows).T > 0)
        taken, taken_at = list[Count](), defaultdict[int, list[int]](list)
        for place, rule in enumerate(rules):
            cells = rule.cells(samples.symbols)
            shared = Counter(at for cell in cells for at in taken_at[cell])
            near = [other for other, count in shared.items() if count > 1]
            left = is_broken[place][~is_broken[near].any(0)]
            if left.sum() >= 8 and left.mean() > 0.4 * is_broken[place].mean():
                taken.append(rule)
                for cell in cells:
                    taken_at[cell].append(place)
        return taken

    def _extended(self, samples: Evidence) -> list[Count]:
        """Adds to each set a candidate that no example holds once the set is full. That needs little evidence."""
        counts, both = self._counts(self.found), (self.examples, samples)
        is_full = [(counts.held_and_hidden(one.rows)[0] == counts.high).T.astype(np.float32) for one in both]
        ours, theirs = (full @ one.one_hot() for full, one in zip(is_full, both, strict=True))
        scale = np.minimum(len(self.examples.rows) / len(samples.rows), is_full[0].sum(1) / is_full[1].sum(1).clip(1))
        foreseen = theirs * scale[:, None]
        through = self.noise * (2 + counts.high[:, None]) * foreseen
        is_lacking = ours <= np.minimum(tolerated(through), foreseen / 3)
        evidence = np.where(is_lacking, (np.sqrt(foreseen) - np.sqrt(ours)) ** 2, 0)
        evidence[counts.rule_of_member, counts.members] = 0
        needed = evidence_needed(float(self.examples.seen.size) ** 2.5)
        is_taken = (evidence.max(1) > needed) & (counts.low < counts.high)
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
        proposals = propose(examples, samples, guides, self.noise, few, self._familiar_shapes)
        if not before and not any(rule.high for rule in self.given):  # nothing has shown yet how much noise there is
            loose = propose(examples, samples, guides, MOST_NOISE / 2, 0.0)[:_SUREST]
            implied = [one.noise for one in loose if 2 * one.evidence > loose[0].evidence] or [0.0]
            if sum(one.evidence for one in loose) > 2 * sum(one.evidence for one in proposals[:_SUREST]):
                self.noise = float(np.median([one.noise for one in loose]))
            if not self.noise and np.mean(implied) < _LITTLE_NOISE:
                self.noise = float(np.mean(implied))
            proposals = propose(examples, samples, guides, self.noise, few) if self.noise else proposals
        if few and proposals:
            is_familiar = [shapes[shape_of(one.rule)] > 1 for one in proposals]
            proposals = list(compress(proposals, self._are_beyond_doubt([one.rule for one in proposals]) | is_familiar))
        merged: dict[tuple[int, ...], Count] = {}
        rules = [*self._extended(samples), *self._unexplained(proposals, samples)]
        for members, low, high in examples.tightened(rules, self.noise):
            old = merged.get(members, Count(members, low, high))
            both = Count(members, max(low, old.low), min(high, old.high))
            merged[members] = both if low <= old.high and old.low <= high else old
        self.found = list(merged.values())
        if self.noise and self.found:
            self.noise = examples.noise_under(self._counts([*self.given, *self.found]))
        return self.found != before

    def _keep_the_plainest(self) -> None:
        """Keeps, from exact counts and small sets up, the rules that rows which obey plainer ones still break."""
        sizes, kept = defaultdict[tuple[bool, int], list[Count]](list), list[Count]()
        for rule in self.found:
            sizes[rule.low < rule.high, len(rule.members)].append(rule)
        needed, samples = needed_by_size(self.examples.seen.size), None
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
        """Adds rules of familiar shapes that only shuffled rows break, since clumsier ones stood in for them."""
        others = Evidence(self._shuffled.rows[:_SAMPLES], self.examples.symbols)
        if familiar := self._familiar_shapes:
            proposals = propose(self.examples, others, affinities(self.examples, others, False), self.noise, 0.0)
            more = [one.rule for one in proposals if shape_of(one.rule) in familiar]
            self.found = list(dict.fromkeys([*self.found, *more]))

    def _confirm(self, apart: Evidence) -> None:
        """Drops doubtful rules of rare shapes, where rows kept `apart` break any, or the examples have habits.

        A habit of single cells can pass for a forbidden combination or a count, and one that ties cells for a count.
        The audit has a test of its own for pairs.
        """
        broken, exposed = apart.breaches(self._counts(self.found))
        is_false = (broken > tolerated(self.noise * exposed)).any(0)
        shapes = Counter(map(shape_of, compress(self.found, ~is_false)))
        is_sure = self._are_beyond_doubt(self.found) | [shapes[shape_of(rule)] > 4 for rule in self.found]
        if not is_false.any():
            is_sure |= [len(rule.cells(apart.symbols)) == 2 for rule in self.found]
            samples = self._samples(self.found, _SAMPLES // 2)
            if not samples or is_sure.all():
                return
            if self.examples.divergence_from(samples) < _LOPSIDED:
                is_sure |= [is_a_clause(rule, apart.symbols) for rule in self.found]
                is_sure |= told_apart(self.examples, samples, 0) == 0.5
        self.found = list(compress(self.found, is_sure & ~is_false))

    def run(self, coupling: Any) -> list[Count]:  # [C * V, C * V] or None: how much the JEPA holds pairs apart
        self._drop_the_nearly_implied()
        whole, (searched, apart) = self.examples, np.split(self.examples.rows, [1 + 3 * len(self.examples.rows) // 4])
        self.examples = Evidence(searched, whole.symbols)
        for at in range(_ROUNDS):
            if not self._add_some(None if at else coupling):
                break
        self._keep_the_plainest()
        if not self.found:
            return self.given
        self._confirm(Evidence(apart, whole.symbols))
        self.examples = whole
        for _ in range(_ROUNDS // 2):  # only for more of the same shapes, and sure rules that false ones stood in for
            if not self._add_some(few=_FEW):
                break
        self._complete_the_shapes()
        self._keep_the_plainest()
        return [*self.given, *self.found]
