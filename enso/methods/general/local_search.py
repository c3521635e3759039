"""Local search with tabu moves and lasting group weights, on the general model's cells. It learns nothing.

From a random start it is the model's control. From the model's best assignment it is the repair of a near miss.

It picks a broken group, and makes the change among its members' cells that lowers the weighted count most. A group that
no change helps gets heavier, as in Morris's breakout method.

The other searches are not variants of this one. The Gibbs control in `factor/peers.py` must stay as it was published,
and the rule learner's chains move soft beliefs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from enso.methods.general.layout import Reduced
from enso.system.compiled import inlined, without_allocating
from enso.system.settings import Positive
from enso.tasks.problem import Flags, Numbers, starts_of

Arrays = tuple[Numbers, ...]
Weights = NDArray[np.float64]
_LIGHT = 1.01  # a weight below this is 1 again
_TURN = 2**17  # moves in each tactic in the first round. Each round is longer by as much


@dataclass(frozen=True)
class Tactic:
    jitter: Positive = 0.3  # on each move's score
    tabu: Positive = 3.0  # moves for which a dropped candidate stays dropped
    increment: Positive = 1.0
    memory: Positive = 300.0  # increments after which added weight has halved
    uphill: Positive = 0.2  # the temperature at which a worse move is taken
    credit: Positive = 1.0  # for mending a group, where breaking one costs 1


@inlined
def _price(tables: Arrays, counts: Numbers, costs: Weights, group: int, credit: float) -> None:
    """A group's `costs` are its weight, and what it costs to lose a chosen member and to gain one."""
    count, least, most = counts[group], tables[6][group], tables[7][group]
    costs[1, group] = costs[0, group] * ((count <= least) - credit * (count > most))
    costs[2, group] = costs[0, group] * ((count >= most) - credit * (count < least))


@inlined
def _cost(first_group: Numbers, groups: Numbers, costs: Weights, row: int, candidate: int) -> float:
    total = 0.0
    for edge in range(np.uint32(first_group[candidate]), np.uint32(first_group[candidate + 1])):
        total += costs[row, np.uint32(groups[edge])]
    return total


@inlined
def _shift(
    tables: Arrays, state: Arrays, costs: Weights, candidate: int, by: int, credit: float, is_final: bool
) -> None:
    """A final change also keeps the list of broken groups up to date."""
    first_group, groups, least, most = tables[4:]
    _, counts, _, broken, place, _, _, tally = state
    for edge in range(np.uint32(first_group[candidate]), np.uint32(first_group[candidate + 1])):
        group = np.uint32(groups[edge])
        counts[group] += by
        _price(tables, counts, costs, group, credit)
        if is_final and (least[group] <= counts[group] <= most[group]) == (place[group] >= 0):
            if place[group] < 0:
                broken[tally[0]], place[group] = group, tally[0]
                tally[0] += 1
            else:
                tally[0] -= 1
                broken[place[group]] = broken[tally[0]]
                place[broken[tally[0]]], place[group] = place[group], -1


@inlined
def _make_heavier(tactic: Weights, tables: Arrays, state: Arrays, costs: Weights, group: int) -> None:
    _, counts, _, _, _, _, heavy, tally = state
    if costs[0, group] == 1:
        heavy[tally[3]] = group
        tally[3] += 1
    costs[0, group] += max(tactic[2], 1e-6)
    _price(tables, counts, costs, group, tactic[5])
    tally[2] += 1
    if tally[2] > tactic[3] / 4:
        listed, tally[2], tally[3] = tally[3], 0, 0
        for other in heavy[:listed]:
            costs[0, other] = 1 + (costs[0, other] - 1) * 0.84
            if costs[0, other] < _LIGHT:
                costs[0, other] = 1
            else:
                heavy[tally[3]] = other
                tally[3] += 1
            _price(tables, counts, costs, other, tactic[5])


@without_allocating
def _price_all(tables: Arrays, counts: Numbers, costs: Weights, credit: float) -> None:
    for group in range(len(counts)):
        _price(tables, counts, costs, group, credit)


@without_allocating
def _move(
    tactic: Weights, tables: Arrays, state: Arrays, costs: Weights, overlaps: Flags, seed: int, clock: int, moves: int
) -> int:
    """`overlaps` flags the cells of which some group holds two candidates."""
    first_of_cell, cell_of, first_member, members, first_group, groups, least, _ = tables
    choices, counts, barred_until, broken, _, best, _, tally = state  # tally: broken now, fewest, increments, heavy
    jitter, tabu, uphill, credit = tactic[0], tactic[1], tactic[4], tactic[5]
    np.random.seed(seed)

    for move in range(moves):
        if tally[0] == 0:
            return move
        now, group = (clock + move) % 2**30, broken[int(tally[0] * np.random.random())]
        is_short, lowest, gain, taken = counts[group] < least[group], np.inf, 0.0, -1
        for edge in range(first_member[group], first_member[group + 1]):
            member = members[edge]
            cell = cell_of[member]
            old = choices[cell]
            if is_short == (member == old):
                continue
            leaving = _cost(first_group, groups, costs, 1, old)
            if overlaps[cell]:
                _shift(tables, state, costs, old, -1, credit, False)
            for new in range(
                member if is_short else first_of_cell[cell], member + 1 if is_short else first_of_cell[cell + 1]
            ):
                if new != old and not 0 < barred_until[new] - now < 2**20:
                    change = leaving + _cost(first_group, groups, costs, 2, new)
                    score = change + jitter * np.random.random()
                    if score < lowest:
                        lowest, gain, taken = score, -change, new
            if overlaps[cell]:
                _shift(tables, state, costs, old, 1, credit, False)
        if gain <= 1e-9:
            _make_heavier(tactic, tables, state, costs, group)
        if taken >= 0 and (gain >= 0 or np.random.random() < np.exp(gain / uphill)):
            old, choices[cell_of[taken]] = choices[cell_of[taken]], taken
            barred_until[old] = now + 1 + int(2 * tabu * np.random.random())
            _shift(tables, state, costs, old, -1, credit, True)
            _shift(tables, state, costs, taken, 1, credit, True)
            if tally[0] < tally[1]:
                tally[1] = tally[0]
                for cell in range(len(best)):
                    best[cell] = choices[cell]
    return moves


class LocalSearchChain:
    """A step is one move. It races as a `ChainBatch` does, through its tactics in turn."""

    def __init__(self, reduced: Reduced, tactics: tuple[Tactic, ...], seed: list[int], first_tactic: int = 0) -> None:
        problem, self._random, first_of_cell = reduced.problem, np.random.default_rng(seed), reduced.first_of_cell
        self._tactics, self._restarts, self._first, self._restart_ends = tactics, 0, first_tactic, _TURN
        candidates = len(reduced.origin)
        members, groups = problem.members[candidates:], problem.group_of_member[candidates:]  # cells are always met
        tables = (
            *(first_of_cell, problem.group_of_member[:candidates], starts_of(problem.sizes), problem.members),
            *(starts_of(np.bincount(members, minlength=candidates)), groups[members.argsort(kind="stable")]),
            *problem.bounds,
        )
        self._problem, self._tables = problem, tuple(np.array(part, np.int32) for part in tables)
        pairs = np.sort(groups.astype(np.int64) * reduced.cells + self._tables[1][members])
        self._overlaps = (
            np.bincount(pairs[1:][pairs[1:] == pairs[:-1]] % max(1, reduced.cells), minlength=reduced.cells) > 0
        )
        self._costs, self._heavy, self._priced_at = np.ones((3, len(problem.kinds))), np.zeros_like(problem.kinds), 0.0
        self.steps, self.is_done = 0, False
        self._state: Arrays = (np.zeros(4, np.int32),)
        self.go_to(first_of_cell[:-1] + self._random.integers(np.diff(first_of_cell)))

    def go_to(self, choices: Numbers) -> None:
        """The weights stay."""
        problem, candidates = self._problem, len(self._tables[1])
        is_chosen = np.bincount(choices, minlength=candidates) > 0
        is_broken = problem.broken_groups(is_chosen)
        state = (
            *(choices, problem.counts(is_chosen), np.zeros(candidates), np.argsort(~is_broken, kind="stable")),
            *(np.where(is_broken, is_broken.cumsum() - 1, -1), choices),
        )
        tally = np.array([is_broken.sum(), is_broken.sum(), *self._state[-1][2:]], np.int32)
        self._state, self._priced_at = (*(np.array(part, np.int32) for part in state), self._heavy, tally), 0.0

    def advance(self, steps: int, check_every: int = 1) -> None:
        if self.steps >= self._restart_ends:
            self._restarts += 1
            self._restart_ends += _TURN * (1 + self._restarts // len(self._tactics))
        tactic = self._tactics[(self._first + self._restarts) % len(self._tactics)]
        if self._priced_at != tactic.credit:
            _price_all(self._tables, self._state[1], self._costs, float(tactic.credit))
            self._priced_at = tactic.credit
        params, seed = np.array(list(vars(tactic).values()), float), int(self._random.integers(2**32))
        self.steps += _move(params, self._tables, self._state, self._costs, self._overlaps, seed, self.steps, steps)
        self.is_done = not self.fewest_broken

    @property
    def fewest_broken(self) -> float:
        return float(self._state[-1][1])

    @property
    def best_choices(self) -> Numbers:  # [C]
        return self._state[5]
