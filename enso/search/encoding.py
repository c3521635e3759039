"""A reduced problem as clauses, for python-sat."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from enso.search.layout import Reduced
from enso.tasks.factors import DEAD, Array, Flags, diagram_clauses, unrolled

Clauses = Iterator[list[int]]
_LARGEST_PAIRWISE = 32  # a larger at-most-one group gets a counter
_MOST_ARCS = 30_000  # of a sum's diagram. A larger one gets adders, which are small and propagate little


class Encoding:
    """A solver with counts of its own takes each "at most so many" through `natively`.

    Lists are made one at a time, since the garbage collector would take longer over all of them than a solver.
    """

    def __init__(self, reduced: Reduced, natively: Callable[[list[int], int], object] | None = None) -> None:
        problem, self._natively, self._factors = reduced.problem, natively, reduced.factors
        self.literals = np.arange(1, len(reduced.origin) + 1, dtype=np.int32)  # [N]. A cell of two is one variable
        is_pair, starts = (np.arange(len(problem.kinds)) < reduced.cells) & (problem.sizes == 2), problem.starts
        self.literals[starts[:-1][is_pair] + 1] = -self.literals[starts[:-1][is_pair]]
        self.spans = np.column_stack([starts[:-1], starts[1:], *problem.bounds])[~is_pair]  # [F, 4], in `_held`
        self._held, self._top, self._starts = (
            self.literals[problem.members].tolist(),
            len(self.literals),
            starts.tolist(),
        )

    def of_cell(self, cell: int) -> list[int]:
        return self._held[self._starts[cell] : self._starts[cell + 1]]

    def groups(self) -> Iterator[tuple[list[int], int, int]]:
        starts, ends, lows, highs = self.spans.T.tolist()
        return zip(map(self._held.__getitem__, map(slice, starts, ends)), lows, highs, strict=True)

    def sums(self) -> Iterator[tuple[list[int], list[Array], int, int]]:
        """Each one's cells, their weights and its bounds."""
        factors: Any = self._factors
        for at in range(len(factors.low) if factors else 0):
            layers = factors.layers_of(at)
            yield (
                factors.cells[layers].tolist(),
                list(map(factors.weights_of, layers)),
                factors.low[at],
                factors.high[at],
            )

    def _at_most(self, held: list[int], most: int) -> Clauses:
        if most < 0:
            yield from ([1], [-1])
        elif most in (0, len(held) - 1) or (most == 1 and not self._natively and len(held) <= _LARGEST_PAIRWISE):
            yield from map(list, combinations([-literal for literal in held], most + 1))
        elif most < len(held) and self._natively:
            self._natively(held, most)
        elif most < len(held):
            from pysat.card import CardEnc, EncType

            counter = CardEnc.atmost(held, most, self._top, encoding=EncType.seqcounter)
            self._top = max(self._top, counter.nv)
            yield from counter.clauses

    def _count(self, held: list[int], low: int, high: int) -> Clauses:
        if low:
            yield from self._at_most([-literal for literal in held], len(held) - low)
        yield from self._at_most(held, high)

    def _added(self, terms: list[tuple[int, int]], low: int, high: int) -> Clauses:
        """Adds the weights of literals in binary, and compares the bits with the bounds'."""
        columns, bits, never = defaultdict[int, list[int]](list), list[int](), self._top + 1
        for literal, weight in terms:
            for place in range(weight.bit_length()):
                columns[place] += [literal] * (weight >> place & 1)
        self._top += 1
        yield [-never]
        while columns or len(bits) < max(low, high).bit_length():
            column = columns.pop(len(bits), [])
            while len(column) > 1:
                inputs, column, self._top = column[:3], [*column[3:], self._top + 1], self._top + 2
                columns[len(bits) + 1].append(self._top)
                for values in product((0, 1), repeat=len(inputs)):
                    unless = [-literal if value else literal for literal, value in zip(inputs, values, strict=True)]
                    yield [*unless, column[-1] if sum(values) % 2 else -column[-1]]
                    yield [*unless, self._top if sum(values) > 1 else -self._top]
            bits.append(column[0] if column else never)
        for bound, sign, wrong in ((high, -1, 0), (low, 1, 1)):
            for at in (at for at in range(len(bits)) if bound >> at & 1 == wrong):
                yield [
                    sign * bit
                    for place, bit in enumerate(bits)
                    if place == at or (place > at and bound >> place & 1 != wrong)
                ]

    def of_sum(self, cells: Sequence[int], weights: Sequence[Array], low: int, high: int) -> Clauses:
        """The weights are from 0 in each cell. It becomes a count, or else a diagram, or else adders."""
        order = sorted((at for at, some in enumerate(weights) if some.any()), key=lambda at: -weights[at].max())
        options, weights = [self.of_cell(cells[at]) for at in order], [weights[at] for at in order]
        terms = [
            term
            for own in zip(options, map(np.ndarray.tolist, weights), strict=True)
            for term in zip(*own, strict=True)
            if term[1]
        ]
        low, high, rest = int(low), int(high), np.cumsum([0, *(some.max() for some in reversed(weights))])[::-1]

        def step(states: Array, layer: int) -> Array:
            least = states[:, None] + weights[layer]
            most = least + rest[layer + 1]
            return np.where((least > high) | (most < low), DEAD, np.where((least >= low) & (most <= high), low, least))

        if len(units := {weight for _, weight in terms}) < 2 or low > high:
            unit = min(units, default=1)
            yield from self._count(
                [literal for literal, _ in terms], -(-low // unit), high // unit if low <= high else -1
            )
        elif diagram := unrolled(len(order), step, _MOST_ARCS):
            clauses, self._top = diagram_clauses(diagram, options, self._top)
            yield from clauses
        else:
            yield from self._added(terms, low, high)

    def clauses(self) -> Clauses:
        for held, low, high in self.groups():
            if low == 1 <= len(held):  # the common cases are written out, for speed
                yield held
            if low > 1 or not held:
                yield from self._count(held, low, high)
            elif high + 1 == len(held):
                yield [-literal for literal in held]
            elif self._natively and 0 < high < len(held):
                self._natively(held, high)
            elif high < len(held):
                yield from self._at_most(held, high)
        for parts in self.sums():
            yield from self.of_sum(*parts)
        for cells, diagram in self._factors.tables.diagrams(np.diff(self._starts)) if self._factors else ():
            clauses, self._top = diagram_clauses(diagram, list(map(self.of_cell, cells)), self._top)
            yield from clauses

    def flags(self, model: list[int]) -> Flags:  # -> [N]
        is_true = np.zeros(1 + max(len(model), len(self.literals)), bool)
        is_true[1 : 1 + len(model)] = np.array(model, int) > 0
        return np.asarray(is_true[abs(self.literals)] == (self.literals > 0))
