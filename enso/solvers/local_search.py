"""A control that learns nothing: local search with tabu moves and group weights, on the general model's cells.

It picks a broken group, and makes the change among its members' cells that lowers the weighted count most. A group that
no change helps gets heavier, as in Morris's breakout method.
"""

from dataclasses import astuple, dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from enso.parts.bounds import Positive
from enso.problems.problem import Numbers, starts_of
from enso.problems.reduction import Reduced
from enso.system.compiled import compiled

Arrays = tuple[Numbers, ...]
Weights = NDArray[np.float64]
_inline = njit(inline="always")
_SPELL = 2**17  # moves in each tactic in the first round. Each round is longer by as much


@dataclass(frozen=True)
class Tactic:
    jitter: Positive = 0.3  # on each move's score
    tabu: Positive = 3.0  # moves for which a dropped candidate stays dropped
    increment: Positive = 1.0
    memory: Positive = 300.0  # increments after which added weight has halved
    uphill: Positive = 0.2  # the temperature at which a worse move is taken


@_inline
def _shift(tables: Arrays, counts: Numbers, weights: Weights, candidate: int, by: int) -> float:
    """Gives the change in weighted violation."""
    first_group, groups, least, most = tables[4:]
    change = 0.0
    for edge in range(first_group[candidate], first_group[candidate + 1]):
        group = groups[edge]
        count = counts[group]
        change += weights[group] * by * ((count + (by > 0) > most[group]) - (count - (by < 0) < least[group]))
        counts[group] = count + by
    return change


@_inline
def _refile(tables: Arrays, state: Arrays, candidate: int) -> None:
    """Keeps the list of broken groups up to date."""
    first_group, groups, least, most = tables[4:]
    _, counts, _, broken, place, _, tally = state
    for edge in range(first_group[candidate], first_group[candidate + 1]):
        group = groups[edge]
        is_broken = not least[group] <= counts[group] <= most[group]
        if is_broken and place[group] < 0:
            broken[tally[0]], place[group] = group, tally[0]
            tally[0] += 1
        elif not is_broken and place[group] >= 0:
            tally[0] -= 1
            broken[place[group]] = broken[tally[0]]
            place[broken[tally[0]]], place[group] = place[group], -1


@compiled
def _move(tactic: Weights, tables: Arrays, state: Arrays, weights: Weights, seed: int, clock: int, moves: int) -> int:
    first_of_cell, cell_of, first_member, members, first_group, groups, least, most = tables
    choices, counts, barred_until, broken, _, best, tally = state  # tally: broken now, fewest, increments
    jitter, tabu, increment, memory, uphill = tactic[0], tactic[1], tactic[2], tactic[3], tactic[4]
    np.random.seed(seed)

    for move in range(moves):
        if tally[0] == 0:
            return move
        now, group = (clock + move) % 2**30, broken[np.random.randint(tally[0])]
        is_short, lowest, gain, taken = counts[group] < least[group], np.inf, 0.0, -1
        for edge in range(first_member[group], first_member[group + 1]):
            member = members[edge]
            cell = cell_of[member]
            old = choices[cell]
            if is_short == (member == old):
                continue
            leaving = _shift(tables, counts, weights, old, -1)
            for new in range(
                member if is_short else first_of_cell[cell], member + 1 if is_short else first_of_cell[cell + 1]
            ):
                if new != old and not 0 < barred_until[new] - now < 2**20:
                    change = leaving
                    for at in range(first_group[new], first_group[new + 1]):
                        other = groups[at]
                        change += weights[other] * ((counts[other] >= most[other]) - (counts[other] < least[other]))
                    score = change + jitter * np.random.random()
                    if score < lowest:
                        lowest, gain, taken = score, -change, new
            _shift(tables, counts, weights, old, 1)
        if gain <= 1e-9:
            weights[group] += increment
            tally[2] += 1
            if tally[2] > memory / 4:
                tally[2] = 0
                for other in range(len(weights)):
                    weights[other] = 1 + (weights[other] - 1) * 0.84
        if taken >= 0 and np.random.random() < np.exp(min(0.0, gain / uphill)):
            old, choices[cell_of[taken]] = choices[cell_of[taken]], taken
            barred_until[old] = now + 1 + int(2 * tabu * np.random.random())
            _shift(tables, counts, weights, old, -1)
            _shift(tables, counts, weights, taken, 1)
            _refile(tables, state, old)
            _refile(tables, state, taken)
            if tally[0] < tally[1]:
                tally[1] = tally[0]
                best[:] = choices
    return moves


class LocalSearchChain:
    """A step is one move. It races as a `ProblemChain` does, through its tactics in turn."""

    def __init__(self, reduced: Reduced, tactics: tuple[Tactic, ...], seed: list[int], first_tactic: int = 0) -> None:
        problem, self._random, first_of_cell = reduced.problem, np.random.default_rng(seed), reduced.first_of_cell
        self._tactics, self._spells, self._first, self._spell_ends = tactics, 0, first_tactic, _SPELL
        candidates = len(reduced.origin)
        members, groups = problem.members[candidates:], problem.group_of_member[candidates:]  # cells are always met
        tables = (
            *(first_of_cell, problem.group_of_member[:candidates], starts_of(problem.sizes), problem.members),
            *(starts_of(np.bincount(members, minlength=candidates)), groups[members.argsort(kind="stable")]),
            *problem._bounds,
        )
        choices = first_of_cell[:-1] + self._random.integers(np.diff(first_of_cell))
        is_chosen = np.bincount(choices, minlength=candidates) > 0
        is_broken = problem.broken_groups(is_chosen)
        state = (
            *(choices, problem.counts(is_chosen), np.zeros(candidates), np.argsort(~is_broken, kind="stable")),
            *(np.where(is_broken, is_broken.cumsum() - 1, -1), choices, [is_broken.sum(), is_broken.sum(), 0]),
        )
        self._tables, self._state = (tuple(np.array(part, np.int32) for part in parts) for parts in (tables, state))
        self._weights = np.ones(len(problem.kinds))
        self.steps, self.is_clash_free = 0, False

    def advance(self, steps: int, check_every: int = 1) -> None:
        if self.steps >= self._spell_ends:
            self._spells += 1
            self._spell_ends += _SPELL * (1 + self._spells // len(self._tactics))
        tactic = np.array(astuple(self._tactics[(self._first + self._spells) % len(self._tactics)]), float)
        seed = int(self._random.integers(2**32))
        self.steps += _move(tactic, self._tables, self._state, self._weights, seed, self.steps, steps)
        self.is_clash_free = not self.fewest_broken

    @property
    def fewest_broken(self) -> float:
        return float(self._state[-1][1])

    @property
    def best_choices(self) -> Numbers:  # [C]
        return self._state[-2]
