"""A reduced problem as clauses, for python-sat."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, combinations, groupby, product
from typing import Any

import numpy as np

from enso.search.layout import Reduced
from enso.system.compiled import compiled
from enso.tasks.diagrams import unrolled
from enso.tasks.factors import DEAD, Array, Diagram, Flags, diagram_clauses, owners_of

Clauses = Iterator[list[int]]
_LARGEST_PAIRWISE = 32  # a larger at-most-one group gets a counter
_MOST_ARCS = 30_000  # of a sum's diagram. A larger one gets adders, which are small and propagate little


def _dead_ends(diagram: Diagram, literals: Sequence[Sequence[int]], most: int) -> list[list[int]] | None:
    """A clause against each path that dies, or None if they are too many. A node that no option changes is passed."""
    clauses, paths = list[list[int]](), [(0, list[int]())]
    for arcs, options in zip(diagram, literals, strict=True):
        rows, before, paths = arcs.tolist(), paths, []
        for node, taken in before:
            if len(set(rows[node])) == 1:
                paths.append((rows[node][0], taken))
            else:
                paths += [(to, [*taken, -literal]) for to, literal in zip(rows[node], options, strict=True)]
        clauses += [taken for to, taken in paths if to < 0]
        if len(clauses) + len(paths := [path for path in paths if path[0] >= 0]) > 4 * most:
            return None
    return clauses if len(clauses) <= most else None


@lru_cache(2**12)
def _by_classes(
    layers: tuple[bytes, ...], widths: tuple[int, ...]
) -> tuple[list[tuple[int, tuple[int, ...]]], list[list[int]], int]:
    """A table's *classes*, the options of a layer that it does not tell apart, and its clauses and further variables.

    In the clauses, the classes count from 1.
    """
    classes, diagram, literals = list[tuple[int, tuple[int, ...]]](), list[Array](), list[range]()
    for layer, (held, width) in enumerate(zip(layers, widths, strict=True)):
        alike = defaultdict(list)
        for option, column in enumerate(np.frombuffer(held, np.int32).reshape(-1, width).T.tolist()):
            alike[tuple(column)].append(option)
        literals.append(range(len(classes) + 1, len(classes) + 1 + len(alike)))
        classes += [(layer, tuple(options)) for options in alike.values()]
        diagram.append(np.array(list(alike)).T)
    clauses, top = diagram_clauses(diagram, literals, len(classes))
    direct = _dead_ends(diagram, literals, len(clauses))
    return (classes, clauses, top - len(classes)) if direct is None else (classes, direct, 0)


@compiled
def _totals(before: Array, weights: Array, rest: int, low: int, high: int) -> Array:  # -> [nodes, options]
    """A sum's next states, with at most `rest` to come. Those that are sure to keep its bounds are one."""
    totals = np.empty((len(before), len(weights)), np.int64)
    for node, option in np.ndindex(totals.shape):
        least = before[node] + weights[option]
        is_lost, is_safe = least > high or least + rest < low, least >= low and least + rest <= high
        totals[node, option] = DEAD if is_lost else low if is_safe else least
    return totals


class Encoding:
    """Writes the clauses. A solver with counts of its own takes each "at most so many" through `natively`.

    Lists are made one at a time, since the garbage collector would take longer over all of them than a solver.
    """

    def __init__(self, reduced: Reduced, natively: Callable[[list[int], int], object] | None = None) -> None:
        problem, self._natively, self._factors = reduced.problem, natively, reduced.factors
        self.literals = np.arange(1, len(reduced.origin) + 1, dtype=np.int32)  # [N]. A cell of two is one variable
        is_pair, starts = (np.arange(len(problem.kinds)) < reduced.cells) & (problem.sizes == 2), problem.starts
        self.literals[starts[:-1][is_pair] + 1] = -self.literals[starts[:-1][is_pair]]
        self.spans = np.column_stack([starts[:-1], starts[1:], *problem.bounds])[~is_pair]  # [F, 4], in `_held`
        self._held, self._starts = self.literals[problem.members].tolist(), starts.tolist()
        self._top = len(self.literals)
        self._classes, self._definitions = dict[tuple[int, tuple[int, ...]], int](), list[list[int]]()
        cell_of = owners_of(reduced.first_of_cell)
        self._cell_of, self._of_members = cell_of.tolist(), dict[tuple[int, ...], int]()
        self._members, self._has_twins = problem.members, np.zeros(len(problem.members) + 1, bool)  # by a group's start
        if reduced.factors or reduced.cuts_of_whole:
            keys = np.sort(problem.group_of_member.astype(np.int64) * reduced.cells + cell_of[problem.members])
            groups = np.unique(keys[1:][keys[1:] == keys[:-1]] // reduced.cells)
            self._has_twins[starts[groups[groups >= reduced.cells]]] = True

    def _any_of(self, cell: int, options: tuple[int, ...]) -> int:
        """A literal that holds if the cell takes one of these. Factors share it, and so learn from each other."""
        if (key := (cell, options)) not in self._classes:
            own = self.of_cell(cell)
            others = tuple(at for at in range(len(own)) if at not in options)
            if len(options) == 1 or len(others) == 1:
                return self._classes.setdefault(key, own[options[0]] if len(options) == 1 else -own[others[0]])
            self._top = self._classes[key] = new = self._top + 1
            self._classes[cell, others] = -new
            for literal, some in ((new, options), (-new, others)):
                self._definitions += [[-literal, *(own[at] for at in some)], *([literal, -own[at]] for at in some)]
        return self._classes[key]

    def _merged(self, members: Array) -> list[int]:
        """A literal for each cell that has any of these candidates."""
        lots = (tuple(own) for _, own in groupby(sorted(members.tolist()), self._cell_of.__getitem__))
        return [self._of_members.get(own) or self._any_member(own) for own in lots]

    def _any_member(self, members: tuple[int, ...]) -> int:
        first = self._starts[cell := self._cell_of[members[0]]]
        return self._of_members.setdefault(members, self._any_of(cell, tuple(one - first for one in members)))

    def _defined(self) -> Clauses:
        while self._definitions:
            yield self._definitions.pop()

    def of_cuts(self, cuts: Sequence[Array]) -> Clauses:
        yield from map(self._merged, cuts)
        yield from self._defined()

    def _of_table(self, cells: list[int], diagram: Diagram) -> Clauses:
        layers = tuple(arcs.astype(np.int32, copy=False).tobytes() for arcs in diagram)
        classes, clauses, more = _by_classes(layers, tuple(arcs.shape[1] for arcs in diagram))
        literals = [self._any_of(cells[layer], options) for layer, options in classes]
        literals, self._top = [*literals, *range(self._top + 1, self._top + 1 + more)], self._top + more
        signed = [0, *literals, *(-one for one in reversed(literals))].__getitem__
        return (list(map(signed, clause)) for clause in clauses)

    def of_cell(self, cell: int) -> list[int]:
        return self._held[self._starts[cell] : self._starts[cell + 1]]

    def groups(self) -> Iterator[tuple[list[int], int, int]]:
        starts, ends, lows, highs = self.spans.T.tolist()
        return zip(map(self._held.__getitem__, map(slice, starts, ends)), lows, highs, strict=True)

    def exclusions(self) -> Clauses:
        """The pairs of each small at-most-one group. They repeat what a solver's own counts say."""
        for held, _, high in self.groups():
            if high == 1 and 2 < len(held) <= _LARGEST_PAIRWISE:
                yield from ([-one, -other] for one, other in combinations(held, 2))

    def sums(self) -> Iterator[tuple[list[int], list[Array], int, int]]:
        """Each one's cells, their weights and its bounds."""
        factors: Any = self._factors
        for at in range(len(factors.low) if factors else 0):
            layers = factors.layers_of(at)
            weights = list(map(factors.weights_of, layers))
            yield factors.cells[layers].tolist(), weights, factors.low[at], factors.high[at]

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
                higher = [place for place in range(at + 1, len(bits)) if bound >> place & 1 != wrong]
                yield [sign * bits[place] for place in (at, *higher)]

    def of_sum(self, cells: Sequence[int], weights: Sequence[Array], low: int, high: int) -> Clauses:
        """Encodes a sum as a count, or else a diagram, or else adders. Its weights are from 0 in each cell."""
        largest = [max(some.tolist()) for some in weights]
        order = sorted(filter(largest.__getitem__, range(len(cells))), key=lambda at: -largest[at])
        options, weights = [self.of_cell(cells[at]) for at in order], [weights[at] for at in order]
        weighed = zip(chain(*options), chain(*map(np.ndarray.tolist, weights)), strict=True)
        terms = [(literal, weight) for literal, weight in weighed if weight]
        low, high, rest = int(low), int(high), [0, *accumulate(largest[at] for at in reversed(order))][::-1]

        def step(states: Array, layer: int) -> Array:
            return _totals(states, weights[layer], rest[layer + 1], low, high)

        if len(units := {weight for _, weight in terms}) < 2 or low > high:
            unit = min(units, default=1)
            most = high // unit if low <= high else -1
            yield from self._count([literal for literal, _ in terms], -(-low // unit), most)
        elif diagram := unrolled(len(order), step, _MOST_ARCS):
            clauses, self._top = diagram_clauses(diagram, options, self._top)
            yield from clauses
        else:
            yield from self._added(terms, low, high)

    def clauses(self) -> Clauses:
        for (held, low, high), (start, end, *_) in zip(self.groups(), self.spans.tolist(), strict=True):
            if self._has_twins[start] and held:
                held = self._merged(self._members[start:end])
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
            yield from self._of_table(cells.tolist(), diagram)
        yield from self._defined()

    def flags(self, model: list[int]) -> Flags:  # -> [N]
        is_true = np.zeros(1 + max(len(model), len(self.literals)), bool)
        is_true[1 : 1 + len(model)] = np.array(model, int) > 0
        return np.asarray(is_true[abs(self.literals)] == (self.literals > 0))
