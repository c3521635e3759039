"""The general model's search: chains on any problem, in spells that each start afresh."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from enso.models.message_weights import MessageWeights
from enso.parts.bounds import Count, Weight
from enso.problems.layout import Layout, lay_out
from enso.problems.problem import Flags, Numbers
from enso.problems.reduction import Reduced
from enso.solvers.fused.chain import normal_table
from enso.solvers.fused.kernel import aligned_zeros
from enso.solvers.messages.kernel import CHAINS, State, advance
from enso.solvers.messages.numbers import ENERGIES, GAIN, HOLD, NOISE, PRESS, STRAIN, Regime, spreads_of, to_vector
from enso.solvers.messages.spells import Spells, spells
from enso.solvers.race import race
from enso.solvers.settings import Floats

_MEMBERS_IN_A_TURN = 40_000  # stepped between two looks at the clock: a third of a millisecond
_FEWEST_STEPS = 16
_MOST_MEMBERS = 100_000_000  # in all batches together, which is some 4 GB


@dataclass(frozen=True)
class SearchSettings:
    steps: Count = 4096
    chains: Count = CHAINS
    stop: Literal["rules", "energy"] = "rules"
    noise_scale: Weight = 1.0
    feedback_scale: Weight = 1.0  # of the hold and the strain
    variety: Weight = 0.5  # among the chains' numbers, in the spreads that tuning uses
    exploration: Weight = 3.0  # likewise
    spell: Count = 256  # steps in the shortest, on a large problem
    members_per_step: Count = 48  # on a small one, it has a step for each so many group members
    regime: Regime = field(default_factory=Regime)


class Found(NamedTuple):
    is_chosen: Flags  # for each candidate of the whole problem; not yet checked
    steps: int


class Search:
    def __init__(self, weights: MessageWeights, settings: SearchSettings) -> None:
        self.weights, self.settings = weights, settings
        self.centre, self._spreads = to_vector(weights, settings.regime), spreads_of(weights)
        self.centre[NOISE:HOLD] *= settings.noise_scale
        self.centre[HOLD:GAIN] *= settings.feedback_scale
        self.centre[STRAIN:PRESS] *= settings.feedback_scale

    def shortest_spell(self, members: int) -> int:
        return min(self.settings.spell, max(_FEWEST_STEPS, members // self.settings.members_per_step))

    def spells(self, members: int, chains: int, random: np.random.Generator) -> Spells:
        settings, spreads = self.settings, self._spreads
        reach = settings.exploration * spreads[:ENERGIES]
        return spells(self.centre, settings.variety * spreads, reach, self.shortest_spell(members), chains, random)

    def run(
        self, reduced: Reduced, seed: list[int], side_by_side: bool = False, cancelled: threading.Event | None = None
    ) -> Found:
        """The first assignment with no fault or, once out of steps or `cancelled`, the best one seen."""
        settings, layout = self.settings, lay_out(reduced)
        size = 1 + len(layout.members)
        firsts = range(0, settings.chains, CHAINS)[: max(1, _MOST_MEMBERS // size)]
        batches = [ChainBatch(self, layout, [*seed, first], min(CHAINS, settings.chains - first)) for first in firsts]
        with ThreadPoolExecutor(max(1, len(batches) - 1)) as pool:
            race(batches, settings.steps, 1, -(-_MEMBERS_IN_A_TURN // size), pool if side_by_side else None, cancelled)
        best = min(batches, key=lambda batch: (batch.fewest_faults.min(), batch.steps))
        return Found(reduced.expand(best.best_choices), best.steps)


class ChainBatch:
    """Up to eight chains that step together. It is done when `enough` of them have reached a state with no fault."""

    def __init__(
        self,
        search: Search,
        layout: Layout,
        seed: list[int],
        chains: int = CHAINS,
        enough: int = 1,
        spells: Spells | None = None,
    ) -> None:
        self._search, self._layout, self._chains, self._enough = search, layout, chains, enough
        self._random, candidates = np.random.default_rng(seed), int(layout.first_of_cell[-1])
        self.state = State(
            numbers=aligned_zeros(len(search.centre), CHAINS),
            outer=aligned_zeros(2 * candidates, CHAINS),
            inner=aligned_zeros(2 * candidates, CHAINS),
            messages=aligned_zeros(len(layout.members), CHAINS),
            strain=aligned_zeros(len(layout.layers), CHAINS),
            scratch=aligned_zeros(3 * int(np.diff(layout.first_member).max(initial=0)), CHAINS),
            tally=aligned_zeros(3, CHAINS),
            solved_at=np.zeros(CHAINS, np.int64),
            best_choices=layout.first_of_cell[:-1].copy(),
            random_state=self._random.integers(2**63, size=1, dtype=np.uint64),
        )
        self.state.tally[1] = np.inf
        self.steps, self.is_clash_free = 0, False
        self._spells = spells or search.spells(len(layout.members), chains, self._random)
        self._begin_spell(*next(self._spells))

    def _begin_spell(self, steps: int, numbers: Floats) -> None:
        state, self._spell_starts, self._spell_ends = self.state, self.steps, self.steps + steps
        state.numbers[:] = np.resize(numbers, (CHAINS, numbers.shape[1])).T  # spare lanes run, and are not read
        state.messages[:], state.strain[:], state.tally[2] = 0, 0, np.inf
        start = self._random.random((len(state.outer) // 2, CHAINS), np.float32)
        state.outer[::2], state.inner[::2], state.inner[1::2] = start, start, start

    def advance(self, steps: int, check_every: int = 1) -> None:
        end, search = self.steps + steps, self._search
        while self.steps < end and not self.is_clash_free:
            if self.steps == self._spell_ends:
                self._begin_spell(*self._spells.send(self.state.tally[2, : self._chains]))
            clock, left = (self.steps, self._spell_starts, self._spell_ends), min(end, self._spell_ends) - self.steps
            units, ending = (0,) * search.weights.units, (self._chains, self._enough, search.settings.stop == "energy")
            ran, self.is_clash_free = advance(
                self._layout, self.state, units, normal_table(CHAINS), clock, left, *ending
            )
            self.steps += ran

    @property
    def fewest_faults(self) -> Floats:  # [R]
        return self.state.tally[1, : self._chains]

    @property
    def best_choices(self) -> Numbers:  # [C]
        return self.state.best_choices

    @property
    def beliefs(self) -> Floats:  # [N, R], on which the latest choices were made
        return self.state.inner[1::2, : self._chains]

    def choices(self, chain: int = 0) -> Numbers:  # [C]
        cells = np.arange(len(self.best_choices)).repeat(np.diff(self._layout.first_of_cell))
        return np.lexsort((-self.beliefs[:, chain], cells))[self._layout.first_of_cell[:-1]].astype(np.int32)
