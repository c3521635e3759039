"""Langevin chains on any problem, with restarts whose length and hyperparameters vary."""

import math
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from enso.errors import require
from enso.samplers.answers import Floats
from enso.samplers.race import Attempt, luby, race
from enso.samplers.simd import aligned_zeros, normal_table
from enso.search.kernel import CHAINS, State, advance, restart
from enso.search.layout import Layout, Reduced, lay_out
from enso.search.local_search import LocalSearch, Tactic
from enso.search.messages import MANNER, silent
from enso.search.weights import (
    ENERGIES,
    GAIN,
    HOLD,
    LASTING,
    NOISE,
    PENALTY,
    PRESS,
    Hyperparameters,
    MessageWeights,
    Specialist,
    form_of,
    shifted,
    specialist_for,
    spreads_of,
    to_vector,
)
from enso.system.settings import Count, Weight
from enso.tasks.problem import Array, Numbers

# It yields a restart's steps and hyperparameters, [R, P], and is sent each chain's fewest faults in it, [R].
Restarts = Generator[tuple[int, Floats], Any, None]
_LEADERS = 2
_FEWEST_EXPLORERS = 4
_DRIFT_KEPT = 0.95
_MEMBERS_IN_A_TURN = 40_000  # stepped between two looks at the clock: a third of a millisecond
_FEWEST_STEPS = 16
_MEMBERS_FOR_A_MOVE = 48  # a step over so many costs about as much as one move of the repair
_MOST_MEMBERS = 100_000_000  # in all batches together, which is some 4 GB
COST_GAINS = np.geomspace(0.25, 4, CHAINS, dtype=np.float32)  # the bits by which a usual cost lowers a belief
MANNER_SPREADS = np.array([0.3, 0.3, 0.3, 0.8, 0.0], np.float32)  # of the logarithms


def stride_on(reduced: Reduced) -> int:
    return -(-_MEMBERS_IN_A_TURN // (1 + reduced.size))


def moves_in_a_step(reduced: Reduced) -> int:
    """The local search's moves that cost as much as a step. A move reads each table of its cell."""
    dearer = 0
    if (factors := reduced.factors) and not reduced.costs:
        arcs = np.diff(factors.first_arc[factors.first_layer]).astype(np.int64)
        dearer = int(arcs @ np.diff(factors.first_layer)) // (4 * reduced.cells)
    return 1 + reduced.size // (_MEMBERS_FOR_A_MOVE + dearer)


def draw_manner(chains: int, random: np.random.Generator) -> Floats:  # -> [5, R]
    """How each chain heeds sums and tables, for one restart."""
    return MANNER[:, None] * np.exp(MANNER_SPREADS[:, None] * random.standard_normal((len(MANNER), chains), np.float32))


def _grown(restart: int, growth: int) -> int:
    return min(restart**2, growth)


def restart_length(restart: int, growth: int) -> int:
    """How many times as long as the shortest this restart is."""
    return max(luby(restart), _grown(restart, growth))


def _normals(random: np.random.Generator, shape: tuple[int, int], kind: Any = np.float64) -> Array:
    """Draws shifts. The lasting weights and the boost share the penalty's, so at 0 they change no draw."""
    added = ENERGIES - LASTING
    drawn = random.standard_normal((shape[0], shape[1] - added), kind)
    return np.concatenate([drawn[:, :LASTING], drawn[:, PENALTY : PENALTY + added], drawn[:, LASTING:]], 1)


def _of_leaders(faults: Floats) -> float:  # [R]
    return float(np.sort(faults)[:_LEADERS].sum())


def restarts(
    centre: Floats,
    spreads: Floats,
    reach: Floats,
    shortest: int,
    chains: int,
    random: np.random.Generator,
    growth: int = 1,
) -> Restarts:
    """Draws restarts near `centre`. Every second explores, by `reach` around a point that follows the best chains.

    So the search fits itself to a problem unlike any that it was tuned on.
    Restarts grow to at least `growth` times the `shortest`, and draw as many times nearer: a long one is too dear to
    spend on worse hyperparameters. Exploring ones grow only while they come nearer a solution.
    """
    drift, count, explorers_lead = np.zeros(ENERGIES), 0, False
    while True:
        count += 1
        steps, shape = shortest * luby(count), (chains, len(centre))
        grown, times = shortest * restart_length(count, growth), _grown(count, growth)
        to_beat = yield grown, shifted(centre, spreads / times * _normals(random, shape, np.float32))
        if chains >= _FEWEST_EXPLORERS and reach.any():
            shifts = spreads * _normals(random, shape)
            shifts[:, :ENERGIES] = drift + reach * _normals(random, (chains, ENERGIES))
            faults = yield grown if explorers_lead else steps, shifted(centre, shifts)
            explorers_lead = to_beat is not None and _of_leaders(faults) < _of_leaders(to_beat)
            drift = _DRIFT_KEPT * shifts[faults.argsort(kind="stable")[:_LEADERS], :ENERGIES].mean(0)


@dataclass(frozen=True)
class SearchSettings:
    steps: Count = 4096
    chains: Count = CHAINS
    stop: Literal["rules", "energy"] = "rules"
    noise_scale: Weight = 1.0
    feedback_scale: Weight = 1.0  # of the hold and the penalty
    variety: Weight = 0.5  # among the chains' hyperparameters, in the spreads that tuning uses
    exploration: Weight = 3.0  # likewise
    spell: Count = 256  # steps in the shortest restart, on a large problem
    members_per_step: Count = 48  # on a small one, it has a step for each so many group members
    regime: Hyperparameters = field(default_factory=Hyperparameters)
    _: KW_ONLY
    growth: Count = 8  # while a large problem stays unsolved, its restarts grow to so many times `spell`
    specialists: tuple[Specialist, ...] = ()
    repair: Tactic | None = None  # of the local search that follows each restart, where a problem is solved for a user
    repair_share: Weight = 2.0  # its time, over the restart's

    def _as_for(self, specialist: Specialist) -> "SearchSettings":
        return replace(
            self,
            **specialist.own_settings,
            spell=self.spell * specialist.stretch,
            members_per_step=max(1, self.members_per_step // specialist.stretch),
            repair=specialist.repair,
            repair_share=self.repair_share / specialist.stretch,
            specialists=(),
        )


class Search:
    def __init__(self, weights: MessageWeights, settings: SearchSettings) -> None:
        self.weights, self.settings, self._by_form = weights, settings, dict[str | None, Search]()
        self.centre, self._spreads = to_vector(weights, settings.regime), spreads_of(weights)
        self.centre[NOISE:HOLD] *= settings.noise_scale
        self.centre[HOLD:GAIN] *= settings.feedback_scale
        self.centre[PENALTY:PRESS] *= settings.feedback_scale

    def of_form(self, form: str | None) -> "Search":
        if not (one := specialist_for(form, self.settings.specialists)):
            return self
        usual = self.weights.replies
        replies = np.array(usual if one.replies is None else one.replies, np.float32)
        require(replies.size == usual.size, "solver.specialists do not fit this model.")
        return Search(replace(self.weights, replies=replies.reshape(usual.shape)), self.settings._as_for(one))

    def suited_to(self, reduced: Reduced) -> "Search":
        if (form := form_of(reduced.problem) if self.settings.specialists else None) not in self._by_form:
            self._by_form[form] = self.of_form(form)
        return self._by_form[form]

    @property
    def has_lasting_weights(self) -> bool:
        return any(self.settings.regime.lasting)

    def shortest_restart(self, members: int) -> int:
        return min(self.settings.spell, max(_FEWEST_STEPS, members // self.settings.members_per_step))

    def growth_for(self, shortest: int) -> int:
        settings = self.settings
        growth = min(settings.growth, shortest // _FEWEST_STEPS) ** 2  # a small problem keeps its many restarts
        return max(1, min(growth, settings.growth * settings.spell // shortest))

    def restarts(self, members: int, chains: int, random: np.random.Generator) -> Restarts:
        settings, spreads = self.settings, self._spreads
        reach, shortest = settings.exploration * spreads[:ENERGIES], self.shortest_restart(members)
        variety = settings.variety * spreads
        return restarts(self.centre, variety, reach, shortest, chains, random, self.growth_for(shortest))

    def run(
        self, reduced: Reduced, seed: list[int], side_by_side: bool = False, cancelled: threading.Event | None = None
    ) -> Attempt:
        """The first assignment with no fault or, once out of steps or `cancelled`, the best one seen."""
        batches = self.make_batches(reduced, seed)
        with ThreadPoolExecutor(max(1, len(batches) - 1)) as pool:
            race(batches, self.settings.steps, 1, stride_on(reduced), pool if side_by_side else None, cancelled)
        return Attempt(reduced.expand((best := best_of(batches)).best_choices), best.steps)

    def make_batches(self, reduced: Reduced, seed: list[int], repairs: bool = False) -> "list[ChainBatch]":
        search, chains, layout = self.suited_to(reduced), self.settings.chains, lay_out(reduced)
        firsts = range(0, chains, CHAINS)[: max(1, _MOST_MEMBERS // (1 + len(layout.members)))]
        settings = search.settings
        repairs = repairs and bool(settings.repair and settings.repair_share) and settings.stop == "rules"
        batch = partial(_RepairedBatch if repairs else ChainBatch, search, layout, of=reduced)
        return [batch([*seed, first], min(CHAINS, chains - first)) for first in firsts]


def best_of(runners: list[Any]) -> Any:
    return min(runners, key=lambda runner: (runner.fewest_broken, runner.steps))


class ChainBatch:
    """Up to eight chains that step together. It is done when `enough` of them have reached a state with no fault.

    It heeds the sums, tables and costs `of` a reduced problem, if it is given one.
    """

    name = "langevin"

    def __init__(
        self,
        search: Search,
        layout: Layout,
        seed: list[int],
        chains: int = CHAINS,
        enough: int = 1,
        restarts: Restarts | None = None,
        of: Reduced | None = None,
    ) -> None:
        self._reduced, self._factors = of, of and of.factors
        self.talk = silent(self._factors) if self._factors else None
        self._search, self._layout, self._chains, self._enough = search, layout, chains, enough
        self._random, candidates = np.random.default_rng(seed), int(layout.first_of_cell[-1])
        self.state = State(
            params=aligned_zeros(len(search.centre), CHAINS),
            outer=aligned_zeros(2 * candidates, CHAINS),
            inner=aligned_zeros(2 * candidates, CHAINS),
            messages=aligned_zeros(len(layout.members), CHAINS),
            penalty=aligned_zeros(len(layout.layers), CHAINS),
            scratch=aligned_zeros(3 * int(np.diff(layout.first_member).max(initial=0)), 2 * CHAINS),
            tally=aligned_zeros(3, CHAINS),
            solved_at=np.zeros(CHAINS, np.int64),
            best_choices=layout.first_of_cell[:-1].copy(),
            random_state=self._random.integers(2**63, size=1, dtype=np.uint64),
            weights=aligned_zeros(len(layout.layers) * search.has_lasting_weights, CHAINS),
        )
        self.state.tally[1] = np.inf
        self.steps, self.is_done = 0, False
        self._restarts = restarts or search.restarts(len(layout.members), chains, self._random)
        self._begin_restart(*next(self._restarts))

    def _begin_restart(self, steps: int, params: Floats) -> None:
        state, self._restart_starts, self._restart_ends = self.state, self.steps, self.steps + steps
        restart(state, params, self._random.random((len(state.outer) // 2, CHAINS), np.float32))
        if self._reduced and self._reduced.costs:
            state.outer[::2] -= self._reduced.costs.own[:, None] * COST_GAINS
        if self.talk:
            self.talk.manner[:] = draw_manner(CHAINS, self._random)
            self.talk.messages[:] = self.talk.tiredness[:] = 0

    def advance(self, steps: int, check_every: int = 1) -> None:
        end, search = self.steps + steps, self._search
        while self.steps < end and not self.is_done:
            if self.steps == self._restart_ends:
                self._begin_restart(*self._restarts.send(self.state.tally[2, : self._chains]))
            clock = (self.steps, self._restart_starts, self._restart_ends)
            left = min(end, self._restart_ends) - self.steps
            units, ending = (0,) * search.weights.units, (self._chains, self._enough, search.settings.stop == "energy")
            ran, self.is_done = advance(
                self._layout, self.state, units, normal_table(CHAINS), clock, left, *ending, self._factors, self.talk
            )
            self.steps += ran

    def run_again(self, steps: int) -> None:
        """Runs from a new start, with the same hyperparameters. What it had found is forgotten."""
        self.state.tally[1], self.is_done = np.inf, False
        self._begin_restart(self._restart_ends - self._restart_starts, self.state.params.T.copy())
        self.advance(steps)

    @property
    def fewest_faults(self) -> Floats:  # [R]
        return self.state.tally[1, : self._chains]

    @property
    def fewest_broken(self) -> float:
        return float(self.fewest_faults.min())

    @property
    def best_choices(self) -> Numbers:  # [C]
        return self.state.best_choices

    @property
    def beliefs(self) -> Floats:  # [N, R], on which the latest choices were made
        return self.state.inner[1::2, : self._chains]

    def choices(self, chain: int = 0) -> Numbers:  # [C]
        cells = np.arange(len(self.best_choices)).repeat(np.diff(self._layout.first_of_cell))
        return np.lexsort((-self.beliefs[:, chain], cells))[self._layout.first_of_cell[:-1]].astype(np.int32)


class _RepairedBatch(ChainBatch):
    """After each restart, a local search goes on from the best assignment so far. Its moves count as steps too."""

    _reduced: Reduced

    @cached_property
    def _repair(self) -> LocalSearch:
        tactics: Any = (self._search.settings.repair,)
        seed = [int(self._random.integers(2**32))]
        return LocalSearch(self._reduced, tactics, seed, moves=moves_in_a_step(self._reduced))

    def _repair_until(self, end: int) -> None:
        repair, fewest = self._repair, self.fewest_broken
        if fewest < repair.fewest_broken:
            repair.go_to(self.best_choices)
        repair.advance(end - self.steps)
        self.steps, self.is_done, self.name = end, repair.is_done, repair.name if repair.is_done else self.name
        if repair.fewest_broken < fewest:
            self.best_choices[:], self.fewest_faults[0] = repair.best_choices, repair.fewest_broken

    def advance(self, steps: int, check_every: int = 1) -> None:
        end, share = self.steps + steps, self._search.settings.repair_share
        while self.steps < end and not self.is_done:
            repair_ends = self._restart_ends + math.ceil(share * (self._restart_ends - self._restart_starts))
            if self.steps < self._restart_ends:
                super().advance(min(end, self._restart_ends) - self.steps)
            elif self.steps < repair_ends:
                self._repair_until(min(end, repair_ends))
            else:
                self._begin_restart(*self._restarts.send(self.state.tally[2, : self._chains]))
