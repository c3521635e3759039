"""Generated formulas with structure, each with a model: circuits, multipliers, counters, plans and matchings."""

from collections.abc import Callable, Container, Iterable, Iterator
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

Random = np.random.Generator
_TABLE = -1


class Writer:
    """Clauses, and the value that each variable has in one model."""

    def __init__(self) -> None:
        self.clauses: list[list[int]] = []
        self.truth: list[bool] = []

    def new(self, value: object) -> int:
        self.truth.append(bool(value))
        return len(self.truth)

    def named(self, names: Iterable[Any], true: Container[Any]) -> dict[Any, int]:
        return {name: self.new(name in true) for name in names}

    def holds(self, literal: int) -> bool:
        return self.truth[abs(literal) - 1] == (literal > 0)

    def fix(self, literals: Iterable[int]) -> None:
        self.clauses += [[literal if self.holds(literal) else -literal] for literal in literals]

    def both(self, one: int, other: int) -> int:
        out = self.new(self.holds(one) and self.holds(other))
        self.clauses += [[-out, one], [-out, other], [out, -one, -other]]
        return out

    def either(self, one: int, other: int) -> int:
        return -self.both(-one, -other)

    def differ(self, one: int, other: int) -> int:
        out = self.new(self.holds(one) != self.holds(other))
        self.clauses += [[-out, one, other], [-out, -one, -other], [out, -one, other], [out, one, -other]]
        return out

    def at_most_one(self, literals: Iterable[int]) -> None:
        self.clauses += [[-one, -other] for one, other in combinations(literals, 2)]

    def exactly_one(self, literals: list[int]) -> None:
        self.clauses.append(literals)
        self.at_most_one(literals)

    def at_most(self, literals: list[int], most: int) -> None:
        """Sinz's sequential counter."""
        before, total = list[int](), 0
        for literal in literals:
            total += self.holds(literal)
            sums = [self.new(total > count) for count in range(min(most, len(before) + 1))]
            self.clauses += [[-old, new] for old, new in zip(before, sums, strict=False)]
            self.clauses += [[-literal, sums[0]]] if sums else [[-literal]]
            self.clauses += [[-literal, -old, new] for old, new in zip(before, sums[1:], strict=False)]
            self.clauses += [[-literal, -before[-1]]] if 0 < most == len(before) else []
            before = sums

    def product(self, left: list[int], right: list[int]) -> list[int]:
        """Bits, the lowest first."""
        columns: list[list[int]] = [[] for _ in range(len(left) + len(right) + 1)]
        for (low, one), (high, other) in product(enumerate(left), enumerate(right)):
            columns[low + high].append(self.both(one, other))
        for place, column in enumerate(columns[:-1]):
            while len(column) > 1:
                one, other = column.pop(0), column.pop(0)
                total, carry = self.differ(one, other), self.both(one, other)
                if column:
                    third = column.pop(0)
                    total, carry = self.differ(total, third), self.either(carry, self.both(total, third))
                column.append(total)
                columns[place + 1].append(carry)
        return [column[0] for column in columns if column]


def circuit(out: Writer, random: Random, size: int, density: float) -> None:
    """A random machine of `size` gates, run for 8 ticks from a fixed state. A share `density` of its last is given."""
    latches, inputs = max(2, size // 5), max(2, size // 12)
    wiring = [
        (
            random.choice(3, p=[0.45, 0.45, 0.1]),
            random.choice(latches + inputs + gate, 2, False),
            random.choice([-1, 1], 2),
        )
        for gate in range(max(size, latches))
    ]
    state, kept = [out.new(random.integers(2)) for _ in range(latches)], random.choice(len(wiring), latches, False)
    out.fix(state)
    for _ in range(8):
        wires = state + [out.new(random.integers(2)) for _ in range(inputs)]
        for kind, (one, other), signs in wiring:
            gate = (out.both, out.either, out.differ)[kind]
            wires.append(gate(int(signs[0]) * wires[one], int(signs[1]) * wires[other]))
        state = [wires[latches + inputs + gate] for gate in kept]
    out.fix(literal for literal in state if random.random() < density)


def multiplier(out: Writer, random: Random, size: int, density: float) -> None:
    """The factors of a product of two numbers of `size` bits, of which a share `density` are given."""
    left, right = ([out.new(random.integers(2)) for _ in range(size)] for _ in range(2))
    out.fix(out.product(left, right))
    out.fix(bit for bit in left + right if random.random() < density)


def counter(out: Writer, random: Random, size: int, density: float) -> None:
    """A tenth of `size` variables, by two sequential counters, that meets `density` short clauses for each."""
    wanted = max(1, size // 10)
    chosen = [out.new(place < wanted) for place in random.permutation(size)]
    out.at_most(chosen, wanted)
    if random.integers(2):
        out.at_most([-literal for literal in chosen], size - wanted)
    for _ in range(round(density * size)):
        if any(map(out.holds, clause := [int(one) for one in random.choice(chosen, min(size, 6), False)])):
            out.clauses.append(clause)


def _stacks(random: Random, size: int) -> dict[int, int]:
    """What each block stands on."""
    order = random.permutation(size).tolist()
    return {
        block: base if random.random() < 0.75 else _TABLE for block, base in zip(order, [_TABLE, *order], strict=False)
    }


def _plan(below: dict[int, int], goal: dict[int, int], at_once: int) -> Iterator[dict[int, int]]:
    """Each turn's moves. A block goes to its place if it can, and else to the table, which is seldom far from best."""

    def is_settled(block: int) -> bool:
        return block == _TABLE or (below[block] == goal[block] and is_settled(below[block]))

    while below != goal:
        free = [block for block in below if block not in below.values()]
        waiting = [block for block in free if not is_settled(block)]
        ready = {one: goal[one] for one in waiting if goal[one] in (_TABLE, *free) and is_settled(goal[one])}
        aside = {one: _TABLE for one in waiting if one not in ready and below[one] != _TABLE}
        yield (moves := dict(list((ready | aside).items())[:at_once]))
        below = below | moves


def planning(out: Writer, random: Random, size: int, density: float) -> None:
    """Blocks, `size` of them, to restack in few turns. At a `density` of 1 or more, one moves at a time."""
    blocks, below, is_serial = range(size), _stacks(random, size), density >= 1
    facts = [(block, base) for block in blocks for base in (_TABLE, *blocks) if base != block]
    now = out.named(facts, set(below.items()))
    out.fix(now.values())
    for made in _plan(below, _stacks(random, size), 1 if is_serial else size):
        moves, after = out.named(facts, set(made.items())), out.named(facts, set((below := below | made).items()))
        lifted = out.named(blocks, made)
        out.at_most_one(lifted.values() if is_serial else ())
        for block in blocks:
            out.at_most_one(after[fact] for fact in facts if fact[0] == block)
            out.at_most_one(after[fact] for fact in facts if fact[1] == block)
            out.at_most_one(moves[fact] for fact in facts if block in fact)
        for fact in facts:
            move, old, new = moves[fact], now[fact], after[fact]
            out.clauses += [
                [-move, new],
                [-move, -old],
                [-move, lifted[fact[0]]],
                [-new, old, move],
                [-old, new, lifted[fact[0]]],
            ]
            out.clauses += [[-move, -now[other]] for other in facts if other[1] != _TABLE and other[1] in fact]
        out.clauses += [[-lifted[block], *(moves[fact] for fact in facts if fact[0] == block)] for block in blocks]
        now = after
    out.fix(now.values())


def labelling(out: Writer, random: Random, size: int, density: float) -> None:
    """A graph of `size` edges, whose vertices need labels such that every edge has another difference."""
    edges = [(low := int(random.integers(size - gap + 1)), low + gap) for gap in range(1, size + 1)]
    vertices, labels = sorted({end for edge in edges for end in edge}), range(size + 1)
    label = out.named(product(vertices, labels), {(vertex, vertex) for vertex in vertices})
    gap = out.named(product(edges, labels[1:]), {(edge, edge[1] - edge[0]) for edge in edges})
    for vertex in vertices:
        out.exactly_one([label[vertex, value] for value in labels])
    for value in labels:
        out.at_most_one(label[vertex, value] for vertex in vertices)
        out.at_most_one(gap[edge, value] for edge in edges if value)
    for edge in edges:
        out.exactly_one([gap[edge, value] for value in labels[1:]])
        for one, other in permutations(labels, 2):
            out.clauses.append([-label[edge[0], one], -label[edge[1], other], gap[edge, abs(one - other)]])
    out.fix(label[vertex, vertex] for vertex in vertices if random.random() < density)


def delivery(out: Writer, random: Random, size: int, density: float) -> None:
    """Parcels, `size` of them, that three vans carry round a ring of five towns in `density * 10` turns."""
    towns, vans = range(5), range(5, 8)  # a parcel is in a town or in a van
    where = {("van", van): int(random.integers(5)) for van in vans} | {
        ("parcel", one): int(random.integers(5)) for one in range(size)
    }
    facts = [(thing, place) for thing in where for place in (*towns, *vans[: 3 * (thing[0] == "parcel")])]
    now = out.named(facts, set(where.items()))
    out.fix(now.values())
    for turn in range(max(1, round(10 * density))):
        staying = {van for van in vans if (turn + van) % 2}
        for thing, place in list(where.items()):
            here = [van for van in staying if where["van", van] == place]
            if thing[0] == "van":
                where[thing] = (place + (thing[1] not in staying) * (1 if thing[1] % 2 else -1)) % 5
            elif place in staying and random.random() < 0.3:
                where[thing] = where["van", place]
            elif here and random.random() < 0.8:
                where[thing] = here[0]
        after = out.named(facts, set(where.items()))
        for thing in where:
            out.at_most_one(after[fact] for fact in facts if fact[0] == thing)
        for thing, place in facts:
            if thing[0] == "van":
                out.clauses.append([-after[thing, place], *(now[thing, (place + way) % 5] for way in (-1, 0, 1))])
                continue
            ways = []
            for van, town in product(vans, towns):
                if place in (van, town):
                    needs = [now[thing, van + town - place], now[("van", van), town], after[("van", van), town]]
                    ways.append(out.new(all(map(out.holds, [*needs, after[thing, place]]))))
                    out.clauses += [[-ways[-1], need] for need in (*needs, after[thing, place])]
            out.clauses.append([-after[thing, place], now[thing, place], *ways])
        now = after
    out.fix(literal for (thing, _), literal in now.items() if thing[0] == "parcel" and out.holds(literal))


def isotopy(out: Writer, random: Random, size: int, density: float) -> None:
    """Two orders of `size` things that carry one random relation, of this `density`, onto another."""
    relation, orders = random.random((size, size)) < density, [random.permutation(size) for _ in range(2)]
    image = np.empty_like(relation)
    image[np.ix_(*orders)] = relation
    rows, columns = (out.named(product(range(size), repeat=2), set(enumerate(order.tolist()))) for order in orders)
    for table, one in product((rows, columns), range(size)):
        out.exactly_one([table[one, other] for other in range(size)])
        out.exactly_one([table[other, one] for other in range(size)])
    for (row, onto), column in product(rows, range(size)):
        fitting = np.flatnonzero(image[onto] == relation[row, column]).tolist()
        out.clauses.append([-rows[row, onto], *(columns[column, other] for other in fitting)])


STRUCTURES: dict[str, Callable[[Writer, Random, int, float], None]] = {
    one.__name__: one for one in (circuit, multiplier, counter, planning, delivery, labelling, isotopy)
}
