"""The local search: Morris's breakout method, with tabu moves, on the cells of a reduced problem. It learns nothing.

It picks a broken factor, and makes the change among its cells that lowers the weighted faults and the costs most.
A factor that no change helps gets heavier. Where there are costs, each solution is *fused* with the best one
(Lempitsky et al.): where the two differ in parts that no factor joins, each part is taken from the cheaper.

F counts the groups, and K the sums and tables. A small table is listed pattern by pattern, with a weight for each.
A large one is walked, and has a weight for each arc at which that can end.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from enso.samplers.simd import next_random
from enso.search.factors import Factors
from enso.search.layout import Reduced
from enso.system.compiled import compiled, linked_in, without_allocating
from enso.system.settings import Positive
from enso.tasks.factors import Array, Flags, Numbers, SoftCosts, listed_by, owners_of

WEIGHT, TO_LOSE, TO_GAIN = range(3)  # a group's weight, and what it costs to lose a chosen member and to gain one
BROKEN, FEWEST, INCREMENTS, HEAVY, IMPROVED_AT = range(5)
_LIGHT = 1.01  # a weight below this is 1 again
_TURN = 2**17  # moves in each tactic in the first round. Each round is longer by as much
_KEPT = 0.5  # the share of added weight that outlasts a solution
_WALK = 0.2  # the chance of a random change, in a sum that no change helps, or after a solution
_KICK = 6  # moves for which a change that no fault called for may stay
_MOST_PATTERNS = 512  # of a small table
_CELLS_FOR_A_MOVE = 8  # a fusion is charged as one move for each so many
_NO_LAYERS: Any = [np.zeros(size, np.int32) for size in (1, 0, 1, 1, 0)] + [np.zeros(0, np.int64)] * 3 + [np.zeros(0)]
_NO_FACTORS = Factors(*_NO_LAYERS)


@dataclass(frozen=True)
class Tactic:
    jitter: Positive = 0.3  # on each move's score
    tabu: Positive = 3.0  # moves for which a dropped candidate stays dropped
    increment: Positive = 1.0
    memory: Positive = 300.0  # increments after which added weight has halved
    uphill: Positive = 0.2  # the temperature at which a worse move is taken
    credit: Positive = 1.0  # for mending a group, where breaking one costs 1


JITTER, TABU, INCREMENT, MEMORY, UPHILL, CREDIT = range(6)
FOR_COSTS = Tactic(jitter=0.25, tabu=0.5, increment=8.0, memory=1e6, uphill=1e-3)  # chosen on training rows of mazes


class Wiring(NamedTuple):
    first_of_cell: Numbers  # [C + 1]
    cell_of: Numbers  # [N]
    first_member: Numbers  # [F + 1]
    members: Numbers
    first_group: Numbers  # [N + 1]
    groups: Numbers  # but for the cells, which are always met
    least: Numbers  # [F]
    most: Numbers  # [F]
    overlaps: Flags  # [C], whether some group holds two of the cell's candidates
    first_layer: Numbers  # [C + 1]
    layers: Numbers  # [L], cell after cell
    factor_of: Numbers  # [L]
    strides: Array  # [E], which add up to a sum's total or a small table's pattern
    first_pattern: Numbers  # [K + 1]
    refuses: Flags  # for each pattern
    costs: Array  # [N]
    first_pair: Numbers  # [N + 1]
    partners: Numbers
    of_pairs: Array
    has_costs: bool


class Walk(NamedTuple):
    choices: Numbers  # [C]
    best: Numbers  # [C]
    parents: Numbers  # [C], which join the cells of a part in a fusion
    barred_until: Numbers  # [N]
    counts: Numbers  # [F]
    broken: Numbers  # [F + K]
    place: Numbers  # [F + K], in `broken`, or -1
    slots: Numbers  # [K], where the weight of each one's fault is
    nodes: Numbers  # [L], that a table's walk has reached, or -1
    heavy: Numbers  # the slots whose weight is above 1
    tally: Array  # [5]
    totals: Array  # [K]
    faults: Array  # [K]
    prices: Array  # [N], with the pairs that each would make
    savings: Array  # [C], of each part
    weights: Array  # [3, F + K + patterns + A]
    random: Array  # [1]


@linked_in
def _uniform(walk: Walk) -> float:
    walk.random[0] = next_random(walk.random[0])
    return np.int64(walk.random[0] >> np.uint64(11)) * 2.0**-53


@linked_in
def _price(wiring: Wiring, walk: Walk, group: int, credit: float) -> None:
    count, least, most, weights = walk.counts[group], wiring.least[group], wiring.most[group], walk.weights
    weights[TO_LOSE, group] = weights[WEIGHT, group] * ((count <= least) - credit * (count > most))
    weights[TO_GAIN, group] = weights[WEIGHT, group] * ((count >= most) - credit * (count < least))


@linked_in
def _in_groups(wiring: Wiring, walk: Walk, row: int, candidate: int) -> float:
    total = 0.0
    for edge in range(np.uint32(wiring.first_group[candidate]), np.uint32(wiring.first_group[candidate + 1])):
        total += walk.weights[row, np.uint32(wiring.groups[edge])]
    return total


@linked_in
def _note(walk: Walk, factor: int, is_broken: bool) -> None:
    """Keeps the list of broken factors up to date."""
    broken, place, tally = walk.broken, walk.place, walk.tally
    if is_broken and place[factor] < 0:
        broken[tally[BROKEN]], place[factor] = factor, tally[BROKEN]
        tally[BROKEN] += 1
    elif not is_broken and place[factor] >= 0:
        tally[BROKEN] -= 1
        broken[place[factor]] = broken[tally[BROKEN]]
        place[broken[tally[BROKEN]]], place[factor] = place[factor], -1


@linked_in
def _shift(wiring: Wiring, walk: Walk, candidate: int, by: int, credit: float, is_final: bool) -> None:
    for edge in range(np.uint32(wiring.first_group[candidate]), np.uint32(wiring.first_group[candidate + 1])):
        group = np.uint32(wiring.groups[edge])
        walk.counts[group] += by
        _price(wiring, walk, group, credit)
        if is_final:
            _note(walk, group, not wiring.least[group] <= walk.counts[group] <= wiring.most[group])


@linked_in
def _fault(
    wiring: Wiring, factors: Factors, walk: Walk, layer: int, old: int, new: int, is_final: bool
) -> tuple[float, Any]:
    """How broken a layer's factor would be with the option `new` for `old`, and the slot of that fault's weight."""
    factor, first_edge = np.uint32(wiring.factor_of[np.uint32(layer)]), factors.first_edge
    edge, first = first_edge[np.uint32(layer)], wiring.first_pattern[factor]
    total = walk.totals[factor] + wiring.strides[np.uint32(edge + new)] - wiring.strides[np.uint32(edge + old)]
    if is_final:
        walk.totals[factor] = total
    if first < wiring.first_pattern[np.uint32(factor + 1)]:
        return 1.0 * wiring.refuses[np.uint32(first + total)], len(walk.place) + first + total
    if factor < len(factors.low):
        gap = max(factors.low[factor] - total, total - factors.high[factor], 0)
        return np.sqrt(gap / factors.scales[factor]), np.int64(len(walk.counts) + factor)
    node = np.int64(walk.nodes[layer])
    if node < 0:
        return 1.0, np.int64(walk.slots[factor])
    fault, arc = 0.0, 0
    for at in range(layer, factors.first_layer[factor + 1]):
        if is_final:
            walk.nodes[at] = node
        if node >= 0:
            option = new if at == layer else walk.choices[factors.cells[at]] - wiring.first_of_cell[factors.cells[at]]
            arc = factors.first_arc[at] + node * (first_edge[at + 1] - first_edge[at]) + option
            node = np.int64(factors.arcs[arc])
        if node < 0:
            fault = 1.0
            if not is_final:
                break
    return fault, np.int64(len(walk.place) + len(wiring.refuses) + arc)


@linked_in
def _in_factors(wiring: Wiring, factors: Factors, walk: Walk, old: int, new: int, is_final: bool) -> float:
    """What a change costs in sums and tables."""
    cell, change = np.uint32(wiring.cell_of[np.uint32(old)]), 0.0
    first, weights = wiring.first_of_cell[cell], walk.weights[WEIGHT]
    for at in range(np.uint32(wiring.first_layer[cell]), np.uint32(wiring.first_layer[np.uint32(cell + 1)])):
        factor = np.uint32(wiring.factor_of[np.uint32(wiring.layers[at])])
        fault, slot = _fault(wiring, factors, walk, wiring.layers[at], old - first, new - first, is_final)
        change += fault * weights[np.uint32(slot)] - walk.faults[factor] * weights[np.uint32(walk.slots[factor])]
        if is_final:
            walk.faults[factor], walk.slots[factor] = fault, slot
            _note(walk, len(walk.counts) + factor, fault > 0)
    return change


@linked_in
def _pay_pairs(wiring: Wiring, walk: Walk, candidate: int, by: int) -> None:
    for pair in range(wiring.first_pair[candidate], wiring.first_pair[candidate + 1]):
        walk.prices[wiring.partners[pair]] += by * wiring.of_pairs[pair]


@linked_in
def _take(wiring: Wiring, factors: Factors, walk: Walk, new: int, credit: float) -> None:
    old, walk.choices[wiring.cell_of[new]] = walk.choices[wiring.cell_of[new]], new
    for candidate, by in ((np.int64(old), -1), (np.int64(new), 1)):
        _shift(wiring, walk, candidate, by, credit, True)
        _pay_pairs(wiring, walk, candidate, by)
    if len(walk.faults):
        _in_factors(wiring, factors, walk, np.int64(old), np.int64(new), True)


@without_allocating
def _settle(wiring: Wiring, factors: Factors, walk: Walk, credit: float) -> None:
    """Works out all that follows from the choices. The weights stay."""
    walk.counts[:], walk.place[:], walk.barred_until[:], walk.tally[BROKEN] = 0, -1, 0, 0
    for candidate in range(len(walk.prices)):
        walk.prices[candidate] = wiring.costs[candidate]
    for choice in walk.choices:
        _shift(wiring, walk, choice, 1, credit, False)
        _pay_pairs(wiring, walk, choice, 1)
    for group in range(len(walk.choices), len(walk.counts)):
        _price(wiring, walk, group, credit)
        _note(walk, group, not wiring.least[group] <= walk.counts[group] <= wiring.most[group])
    for factor in range(len(walk.faults)):
        first, option, walk.totals[factor] = factors.first_layer[factor], 0, 0
        for layer in range(factors.first_layer[factor + 1] - 1, first - 1, -1):
            option = walk.choices[factors.cells[layer]] - wiring.first_of_cell[factors.cells[layer]]
            walk.totals[factor] += wiring.strides[factors.first_edge[layer] + option]
        walk.nodes[first] = 0
        walk.faults[factor], walk.slots[factor] = _fault(wiring, factors, walk, first, option, option, True)
        _note(walk, len(walk.counts) + factor, walk.faults[factor] > 0)


@linked_in
def _lighten(wiring: Wiring, walk: Walk, kept: float, credit: float) -> None:
    weights, tally = walk.weights, walk.tally
    listed, tally[INCREMENTS], tally[HEAVY] = tally[HEAVY], 0, 0
    for slot in walk.heavy[:listed]:
        weights[WEIGHT, slot] = 1 + (weights[WEIGHT, slot] - 1) * kept
        if weights[WEIGHT, slot] < _LIGHT:
            weights[WEIGHT, slot] = 1
        else:
            walk.heavy[tally[HEAVY]] = slot
            tally[HEAVY] += 1
        if slot < len(walk.counts):
            _price(wiring, walk, slot, credit)


@linked_in
def _make_heavier(tactic: Array, wiring: Wiring, walk: Walk, factor: int) -> None:
    slot, tally = factor if factor < len(walk.counts) else walk.slots[factor - len(walk.counts)], walk.tally
    if walk.weights[WEIGHT, slot] == 1:
        walk.heavy[tally[HEAVY]] = slot
        tally[HEAVY] += 1
    walk.weights[WEIGHT, slot] += max(tactic[INCREMENT], 1e-6)
    if slot < len(walk.counts):
        _price(wiring, walk, slot, tactic[CREDIT])
    tally[INCREMENTS] += 1
    if tally[INCREMENTS] > tactic[MEMORY] / 4:
        _lighten(wiring, walk, 0.84, tactic[CREDIT])


@linked_in
def _best_change(
    tactic: Array, wiring: Wiring, factors: Factors, walk: Walk, factor: int, now: int
) -> tuple[int, float]:
    """The candidate to take for a broken factor, or -1, and what that gains."""
    is_group, lowest, gain, taken = factor < len(walk.counts), np.inf, 0.0, -1
    if is_group:
        first, end = wiring.first_member[factor], wiring.first_member[factor + 1]
    else:
        first, end = factors.first_layer[factor - len(walk.counts)], factors.first_layer[factor - len(walk.counts) + 1]
    is_short = is_group and walk.counts[factor] < wiring.least[factor]
    for at in range(first, end):
        member = wiring.members[at] if is_group else walk.choices[factors.cells[at]]
        cell = wiring.cell_of[member]
        old = walk.choices[cell]
        if is_short == (member == old):
            continue
        leaving = _in_groups(wiring, walk, TO_LOSE, old) - walk.prices[old]
        if wiring.overlaps[cell]:
            _shift(wiring, walk, old, -1, tactic[CREDIT], False)
        start = member if is_short else wiring.first_of_cell[cell]
        for new in range(start, member + 1 if is_short else wiring.first_of_cell[cell + 1]):
            if new != old and not 0 < walk.barred_until[new] - now < 2**20:
                change = leaving + _in_groups(wiring, walk, TO_GAIN, new) + walk.prices[new]
                if len(walk.faults):
                    change += _in_factors(wiring, factors, walk, np.int64(old), np.int64(new), False)
                score = change + tactic[JITTER] * _uniform(walk)
                if score < lowest:
                    lowest, gain, taken = score, -change, new
        if wiring.overlaps[cell]:
            _shift(wiring, walk, old, 1, tactic[CREDIT], False)
    return taken, gain


@linked_in
def _root(parents: Numbers, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@linked_in
def _join(walk: Walk, cell: int, other: int) -> None:
    if walk.choices[other] != walk.best[other]:
        walk.parents[_root(walk.parents, np.int64(other))] = _root(walk.parents, cell)


@linked_in
def _join_if_needed(wiring: Wiring, walk: Walk, cell: int, group: int) -> None:
    """Joins a group's cells into one part, if some mix of the two solutions could break it."""
    members, in_either, in_both = wiring.members[wiring.first_member[group] : wiring.first_member[group + 1]], 0, 0
    for member in members:
        ours, theirs = walk.choices[wiring.cell_of[member]] == member, walk.best[wiring.cell_of[member]] == member
        in_either, in_both = in_either + (ours or theirs), in_both + (ours and theirs)
    for member in members[: len(members) * (in_either > wiring.most[group] or in_both < wiring.least[group])]:
        if member == walk.choices[wiring.cell_of[member]] or member == walk.best[wiring.cell_of[member]]:
            _join(walk, cell, wiring.cell_of[member])


@without_allocating
def fuse(wiring: Wiring, factors: Factors, walk: Walk) -> bool:
    """Takes each part from the cheaper of the two solutions, and gives whether the best one got cheaper."""
    choices, best, savings, is_cheaper = walk.choices, walk.best, walk.savings, False
    for cell in range(len(best)):
        walk.parents[cell], savings[cell] = cell, 0
    for is_adding in (False, True):
        for cell in range(len(best)):
            if choices[cell] == best[cell]:
                continue
            for sign, own, solution in ((-1, choices[cell], choices), (1, best[cell], best)):
                cost = wiring.costs[own]
                for pair in range(wiring.first_pair[own], wiring.first_pair[own + 1]):
                    other = wiring.cell_of[wiring.partners[pair]]
                    share = (solution[other] == wiring.partners[pair]) / (1 + (choices[other] != best[other]))
                    cost += share * wiring.of_pairs[pair]
                    _join(walk, cell, other)
                for edge in range(wiring.first_group[own], 0 if is_adding else wiring.first_group[own + 1]):
                    _join_if_needed(wiring, walk, cell, wiring.groups[edge])
                savings[_root(walk.parents, cell)] += sign * cost * is_adding
            for edge in range(wiring.first_layer[cell], 0 if is_adding else wiring.first_layer[cell + 1]):
                factor = wiring.factor_of[wiring.layers[edge]]
                for layer in range(factors.first_layer[factor], factors.first_layer[factor + 1]):
                    _join(walk, cell, factors.cells[layer])
    for cell in range(len(best)):
        if savings[_root(walk.parents, cell)] > 1e-9:
            best[cell], is_cheaper = choices[cell], True
    return is_cheaper


@linked_in
def _any_of(wiring: Wiring, walk: Walk, cell: int) -> int:
    first = wiring.first_of_cell[cell]
    return first + int((wiring.first_of_cell[cell + 1] - first) * _uniform(walk))


@linked_in
def _cheaper(wiring: Wiring, walk: Walk) -> int:
    """At random, a candidate that costs less than its cell's choice. Now and then, or with none, it is any."""
    start = int(len(walk.prices) * _uniform(walk))
    for at in range(start, start + len(walk.prices) * (_uniform(walk) > _WALK)):
        candidate = at - len(walk.prices) * (at >= len(walk.prices))
        if walk.prices[candidate] < walk.prices[walk.choices[wiring.cell_of[candidate]]]:
            return candidate
    return start


@without_allocating
def _move(tactic: Array, wiring: Wiring, factors: Factors, walk: Walk, clock: int, moves: int) -> int:
    """Makes up to so many moves, and gives their number. With no costs, it ends at the first solution."""
    tally, move = walk.tally, 0
    while True:
        if tally[BROKEN] < tally[FEWEST]:
            tally[FEWEST], tally[IMPROVED_AT] = tally[BROKEN], clock + move
            for cell in range(len(walk.best)):
                walk.best[cell] = walk.choices[cell]
        if move >= moves or not (tally[BROKEN] or wiring.has_costs):
            return move
        now, move = (clock + move) % 2**30, move + 1
        if tally[BROKEN]:
            factor = walk.broken[int(tally[BROKEN] * _uniform(walk))]
            taken, gain = _best_change(tactic, wiring, factors, walk, factor, now)
            if gain <= 1e-9:
                _make_heavier(tactic, wiring, walk, factor)
                own = factor - len(walk.counts)
                if 0 <= own < len(factors.low) and _uniform(walk) < _WALK:  # no weight gets a sum out of its own hollow
                    first, end = factors.first_layer[own], factors.first_layer[own + 1]
                    layer = first + int((end - first) * _uniform(walk))
                    taken, gain, now = _any_of(wiring, walk, factors.cells[layer]), 0.0, now + _KICK // 2
        else:
            if fuse(wiring, factors, walk):
                tally[IMPROVED_AT] = clock + move
            _lighten(wiring, walk, _KEPT, tactic[CREDIT])
            if len(wiring.partners) and _uniform(walk) < _WALK / 4:  # pairs make hollows that no one change leaves
                for _ in range(len(walk.best)):
                    _take(wiring, factors, walk, int(len(walk.prices) * _uniform(walk)), tactic[CREDIT])
            taken, gain, move = _cheaper(wiring, walk), 0.0, move + len(walk.best) // _CELLS_FOR_A_MOVE
            now += int(_KICK * _uniform(walk))
        if taken >= 0 and (gain >= 0 or _uniform(walk) < np.exp(gain / tactic[UPHILL])):
            walk.barred_until[walk.choices[wiring.cell_of[taken]]] = now + 1 + int(2 * tactic[TABU] * _uniform(walk))
            _take(wiring, factors, walk, taken, tactic[CREDIT])


@without_allocating
def _sample(tactic: Array, wiring: Wiring, factors: Factors, walk: Walk, moves: int, found: Numbers) -> int:
    """Fills `found` with solutions from fresh starts, and gives how many. It gives up once most starts fail.

    A solution lies at the edge of the others, where it was reached. So it then takes random changes that break nothing.
    """
    count, cells = 0, len(walk.choices)
    for start in range(len(found)):
        for cell in range(cells):
            walk.choices[cell] = _any_of(wiring, walk, cell)
        _lighten(wiring, walk, 0.0, tactic[CREDIT])
        _settle(wiring, factors, walk, tactic[CREDIT])
        walk.tally[FEWEST] = len(walk.place) + 1
        _move(tactic, wiring, factors, walk, 0, moves)
        if walk.tally[FEWEST]:
            if 8 * (count + 1) < start + 6:
                break
            continue
        for _ in range(0 if wiring.has_costs else 2 * cells):
            cell = int(cells * _uniform(walk))
            old = np.int64(walk.choices[cell])
            for candidate in (_any_of(wiring, walk, cell), old):
                _take(wiring, factors, walk, candidate, tactic[CREDIT])
                if not walk.tally[BROKEN]:
                    break
        for cell in range(cells):
            found[count, cell] = walk.best[cell] if wiring.has_costs else walk.choices[cell]
        count += 1
    return count


@compiled
def _patterns(factors: Factors) -> tuple[Array, Numbers, Flags]:
    """The strides, where each factor's patterns start, and which patterns are refused."""
    strides, first_pattern = np.zeros(factors.first_edge[-1], np.int64), np.zeros_like(factors.first_layer)
    strides[: len(factors.weights)], widths = factors.weights, np.diff(factors.first_edge)
    for factor in range(len(factors.low), len(first_pattern) - 1):
        count = 1
        for layer in range(factors.first_layer[factor], factors.first_layer[factor + 1]):
            for option in range(widths[layer]):
                strides[factors.first_edge[layer] + option] = option * count
            count = min(count * widths[layer], _MOST_PATTERNS + 1)
        first_pattern[factor + 1] = first_pattern[factor] + count * (count <= _MOST_PATTERNS)
    refuses = np.zeros(first_pattern[-1], np.bool_)
    for factor in range(len(first_pattern) - 1):
        for pattern in range(first_pattern[factor], first_pattern[factor + 1]):
            node, rest = 0, pattern - first_pattern[factor]
            for layer in range(factors.first_layer[factor], factors.first_layer[factor + 1]):
                if node >= 0:
                    node = factors.arcs[factors.first_arc[layer] + node * widths[layer] + rest % widths[layer]]
                rest //= widths[layer]
            refuses[pattern] = node < 0
    return strides, first_pattern, refuses


def _wiring(reduced: Reduced, factors: Factors) -> Wiring:
    problem, candidates, cells = reduced.problem, len(reduced.origin), max(1, reduced.cells)
    cell_of, groups = np.split(problem.group_of_member, [candidates])
    members, costs = problem.members[candidates:], reduced.costs or SoftCosts(np.zeros(candidates))
    pairs = np.sort(groups.astype(np.int64) * cells + cell_of[members])
    ends = costs.pairs.astype(np.int32)
    parts: Any = (
        *(reduced.first_of_cell, cell_of, problem.starts, problem.members),
        *(*listed_by(members, candidates, groups), *problem.bounds),
        np.bincount(pairs[1:][pairs[1:] == pairs[:-1]] % cells, minlength=cells) > 0,
        *listed_by(factors.cells, cells, np.arange(len(factors.cells), dtype=np.int32)),
        *(owners_of(factors.first_layer), *_patterns(factors), costs.own),
        *listed_by(ends.ravel(), candidates, ends[:, ::-1].ravel(), costs.of_pairs.astype(float).repeat(2)),
    )
    return Wiring(*parts, has_costs=reduced.costs is not None)  # type: ignore[misc]


class LocalSearch:
    """It races as a `ChainBatch` does, through its tactics in turn, and is done at a solution.

    A step is so many `moves`. It starts from the cheapest choices, or at random.
    """

    name = "repair"

    def __init__(
        self, reduced: Reduced, tactics: tuple[Tactic, ...], seed: list[int], first_tactic: int = 0, moves: int = 1
    ) -> None:
        random, self._factors, self.moves = np.random.default_rng(seed), reduced.factors or _NO_FACTORS, moves
        self._tactics = np.array([list(vars(one).values()) for one in tactics], float)
        self._restarts, self._first, self._restart_ends = 0, first_tactic, _TURN
        self._wiring = wiring = _wiring(reduced, self._factors)
        cells, groups, others = reduced.cells, len(wiring.least), len(self._factors.first_layer) - 1
        slots, candidates = groups + others + len(wiring.refuses) + len(self._factors.arcs), len(wiring.costs)
        sizes = *[cells] * 3, candidates, groups, *[groups + others] * 2, others, len(wiring.layers), slots
        numbers: Any = (np.zeros(size, np.int32) for size in sizes)
        sums = np.zeros(5, np.int64), np.zeros(others, np.int64), *map(np.zeros, (others, candidates, cells))
        self._walk = Walk(*numbers, *sums, np.ones((3, slots)), random.integers(2**63, size=1, dtype=np.uint64))  # type: ignore[call-arg]
        self.steps, self.is_done, self._clock = 0, False, 0
        self._tactic = self._tactics[first_tactic % len(tactics)].copy()
        self.go_to(np.lexsort((random.random(candidates), wiring.costs, wiring.cell_of))[wiring.first_of_cell[:-1]])

    def go_to(self, choices: Array) -> None:
        """Makes these choices the current and the best. The weights stay."""
        self._walk.choices[:] = self._walk.best[:] = choices
        _settle(self._wiring, self._factors, self._walk, self._tactic[CREDIT])
        self._walk.tally[[FEWEST, IMPROVED_AT]] = self._walk.tally[BROKEN], self._clock

    def advance(self, steps: int, check_every: int = 1) -> None:
        if self._clock >= self._restart_ends and len(self._tactics) > 1:
            self._restarts += 1
            self._restart_ends += _TURN * (1 + self._restarts // len(self._tactics))
            self._tactic[:] = self._tactics[(self._first + self._restarts) % len(self._tactics)]
            _settle(self._wiring, self._factors, self._walk, self._tactic[CREDIT])
        self._clock += _move(self._tactic, self._wiring, self._factors, self._walk, self._clock, steps * self.moves)
        self.steps, self.is_done = -(-self._clock // self.moves), not self.fewest_broken

    def sample(self, count: int, moves: int) -> Numbers:  # -> [at most count, C]
        """Solutions from random starts, each within so many moves."""
        found = np.empty((count, len(self.best_choices)), np.int32)
        return found[: _sample(self._tactic, self._wiring, self._factors, self._walk, moves, found)]

    @property
    def idle_steps(self) -> int:
        """The steps since the best assignment last changed."""
        return int(self._clock - self._walk.tally[IMPROVED_AT]) // self.moves

    @property
    def fewest_broken(self) -> float:
        return float(self._walk.tally[FEWEST])

    @property
    def best_choices(self) -> Numbers:  # [C]
        return self._walk.best
