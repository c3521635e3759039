"""A local search that runs beside the Langevin chains. It works only where something firm is paid for.

A sweep moves the loose end of a long path by one cell, and spends nearly all its time on cells that are right.
This is Morris's breakout method: it mends a nogood that holds, or else raises that nogood's weight. Each answer that
pays nothing is *fused* with the best one (Lempitsky et al.): where they differ in parts that no nogood joins, each
part is taken from the answer in which it costs less.
"""

import math
from typing import NamedTuple

import numpy as np

from enso.methods.relations.pairs.landscape import OBJECTIVE_WEIGHT, Graph, Nogoods, padded_together
from enso.samplers.simd import next_random
from enso.system.compiled import inlined, without_allocating
from enso.tasks.problem import Array

# In units of the objective. They were chosen on training rows of Maze-Hard.
_RAISE, _JITTER, _KEPT = 6.0, 0.25, 0.5  # _KEPT is the share of a raise that outlasts an answer
_LOWER, _SMALL = 1e-6, 256
_CELLS_FOR_A_MOVE = 8  # a fusion is charged as one move for each so many


class Walk(NamedTuple):
    """Choices are candidates. G counts the nogoods."""

    first_of_cell: Array  # [C + 1]
    cell_of: Array  # [N]
    costs: Array  # [N]
    prices: Array  # [N + 1], with the weights of the nogoods that hold if it is chosen. The last is the padding's
    choices: Array  # [C]
    best: Array  # [C], at -1 until an answer pays nothing firm
    weights: Array  # [G]
    missing: Array  # [G], the members that are not chosen
    lacking: Array  # [G], their sum, which names the member if there is just one
    holding: Array  # [G + 1], the nogoods with none missing. The last is their number
    place: Array  # [G], in `holding`
    parents: Array  # [C], which join the cells of a part in a fusion
    savings: Array  # [C], of each part
    random: Array  # [1]


@inlined
def _uniform(walk: Walk) -> float:
    walk.random[0] = next_random(walk.random[0])
    return np.int64(walk.random[0] >> np.uint64(11)) * 2.0**-53


@inlined
def _charge(nogoods: Nogoods, walk: Walk, one: int, weight: float) -> None:
    for at in range(nogoods.members.shape[1]):
        walk.prices[nogoods.members[one, at]] += weight


@inlined
def _charge_the_last(walk: Walk, one: int, weight: float) -> None:
    """If just one member is missing. It has no branch, which the processor could not foresee."""
    walk.prices[np.uint64(walk.lacking[one] * (walk.missing[one] == 1))] += weight * (walk.missing[one] == 1)


@inlined
def _choose(nogoods: Nogoods, walk: Walk, new: int) -> None:
    holding, old = walk.holding, walk.choices[walk.cell_of[new]]
    walk.choices[walk.cell_of[new]], kept = new, (walk.prices[old], walk.prices[new])
    for at in range(nogoods.starts[old], nogoods.starts[old + 1]):
        one = nogoods.sets[at]
        _charge_the_last(walk, one, -walk.weights[one])
        if walk.missing[one] == 0:
            _charge(nogoods, walk, one, -walk.weights[one])
            holding[-1] -= 1
            holding[walk.place[one]] = last = holding[holding[-1]]
            walk.place[last] = walk.place[one]
        walk.missing[one] += 1
        walk.lacking[one] += old
    for at in range(nogoods.starts[new], nogoods.starts[new + 1]):
        one = nogoods.sets[at]
        walk.missing[one] -= 1
        walk.lacking[one] -= new
        _charge_the_last(walk, one, walk.weights[one])
        if walk.missing[one] == 0:
            _charge(nogoods, walk, one, walk.weights[one])
            holding[holding[-1]], walk.place[one] = one, holding[-1]
            holding[-1] += 1
    walk.prices[old], walk.prices[new] = kept


@without_allocating
def _price(nogoods: Nogoods, walk: Walk) -> None:
    for candidate in range(len(walk.costs)):
        walk.prices[candidate] = walk.costs[candidate]
    for one in range(len(walk.weights)):
        _charge_the_last(walk, one, walk.weights[one])
    for at in range(walk.holding[-1]):
        _charge(nogoods, walk, walk.holding[at], walk.weights[walk.holding[at]])


@inlined
def _mend(nogoods: Nogoods, walk: Walk, one: int) -> int:
    """The candidate that ends this nogood and saves most. With none, it gives -1 and raises the weight."""
    lowest, taken = 0.0, -1
    for at in range(nogoods.members.shape[1]):
        old = nogoods.members[one, at]
        if old < 0:
            break
        for place in range(walk.first_of_cell[walk.cell_of[old]], walk.first_of_cell[walk.cell_of[old] + 1] - 1):
            new = place + (place >= old)  # all but the old one
            change = walk.prices[new] - walk.prices[old] + _JITTER * _uniform(walk)
            lowest, taken = min(change, lowest), new if change < lowest else taken
    if taken < 0:
        walk.weights[one] += _RAISE
        _charge(nogoods, walk, one, _RAISE)
    return taken


@inlined
def _root(parents: Array, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@inlined
def _could_hold(nogoods: Nogoods, walk: Walk, one: int) -> bool:
    """In some mix of the choices and the best answer."""
    for at in range(nogoods.members.shape[1]):
        member = nogoods.members[one, at]
        if member >= 0 and member != walk.choices[walk.cell_of[member]] and member != walk.best[walk.cell_of[member]]:
            return False
    return True


@without_allocating
def _fuse(nogoods: Nogoods, walk: Walk) -> None:
    choices, best, parents, savings = walk.choices, walk.best, walk.parents, walk.savings
    for cell in range(len(best)):
        parents[cell], savings[cell] = cell, 0
    for cell in range(len(best)):
        if choices[cell] != best[cell]:
            # Neither answer holds a nogood, so one that a mix holds has a member that is only among the choices.
            for at in range(nogoods.starts[choices[cell]], nogoods.starts[choices[cell] + 1]):
                if _could_hold(nogoods, walk, nogoods.sets[at]):
                    for place in range(nogoods.members.shape[1]):
                        member = nogoods.members[nogoods.sets[at], place]
                        if member >= 0 and choices[walk.cell_of[member]] != best[walk.cell_of[member]]:
                            parents[_root(parents, walk.cell_of[member])] = _root(parents, cell)
    for cell in range(len(best)):
        savings[_root(parents, cell)] += walk.costs[best[cell]] - walk.costs[choices[cell]]
    for cell in range(len(best)):
        if savings[_root(parents, cell)] > _LOWER or best[cell] < 0:
            best[cell] = choices[cell]


@inlined
def _cheaper(walk: Walk) -> int:
    """A candidate that costs less than its cell's choice, at random, or -1."""
    taken, count = -1, 0
    for candidate in range(len(walk.costs)):
        if walk.costs[candidate] < walk.costs[walk.choices[walk.cell_of[candidate]]]:
            count += 1
            taken = candidate if count * _uniform(walk) < 1 else taken
    return taken


@without_allocating
def _move(nogoods: Nogoods, walk: Walk, moves: int) -> None:
    while moves > 0:
        if walk.holding[-1]:
            new = _mend(nogoods, walk, walk.holding[int(walk.holding[-1] * _uniform(walk))])
        else:
            _fuse(nogoods, walk)
            for one in range(len(walk.weights)):
                walk.weights[one] = 1 + _KEPT * (walk.weights[one] - 1)
            _price(nogoods, walk)
            new, moves = _cheaper(walk), moves - len(walk.best) // _CELLS_FOR_A_MOVE
        if new >= 0:
            _choose(nogoods, walk, new)
        moves -= 1


def _all_nogoods(graph: Graph) -> Nogoods:
    """The graph's own, and each firm coupling as one."""
    firm = graph.firm
    pairs = np.column_stack([firm.heads, firm.neighbours])[firm.heads < firm.neighbours]
    parts = (graph.nogoods.members, pairs, np.flatnonzero(firm.own)[:, None])
    members, starts, sets = Nogoods.of(padded_together(parts), len(firm.own))
    # numba checks a signed index for being negative.
    return Nogoods(members[:, (members >= 0).any(0)].copy(), starts.astype(np.uint32), sets.astype(np.uint32))


class Repair:
    """It lowers the objective and the soft cost of each candidate. It sees no balance, and no soft pair."""

    def __init__(self, graph: Graph, random: np.random.Generator) -> None:
        self._nogoods, first = _all_nogoods(graph), graph.first_of_cell
        cell_of, members = graph.cell_of, self._nogoods.members
        costs = graph.objective + graph.soft.own.astype(float) / OBJECTIVE_WEIGHT
        choices = np.lexsort((costs, cell_of))[first[:-1]]
        is_missing = (members >= 0) & (choices[cell_of[members]] != members)
        missing = is_missing.sum(1)
        holding = np.append(np.argsort(missing, kind="stable"), (missing == 0).sum())
        self._walk = Walk(
            first,
            cell_of,
            costs,
            np.zeros(len(costs) + 1),
            choices,
            best=np.full_like(choices, -1),
            weights=np.ones(len(members)),
            missing=missing,
            lacking=members.sum(1, where=is_missing),
            holding=holding,
            place=holding[:-1].argsort(),
            parents=np.zeros_like(choices),
            savings=np.zeros(len(choices)),
            random=random.integers(2**63, size=1, dtype=np.uint64),
        )
        _price(self._nogoods, self._walk)

    def advance(self, moves: int) -> Array | None:  # -> [C]
        """Makes so many for each candidate, or fewer in a small graph. Gives the best answer's candidates, if any."""
        size = len(self._walk.costs)
        _move(self._nogoods, self._walk, math.ceil(moves * size * min(1, size / _SMALL)))
        return self._walk.best.copy() if self._walk.best[0] >= 0 else None
