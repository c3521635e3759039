"""The general model's search: chains on any problem, in spells that each start afresh."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from enso.errors import require
from enso.models.message_weights import MessageWeights
from enso.parts.bounds import Count, Weight
from enso.problems._forms import form_of
from enso.problems.layout import Layout, lay_out
from enso.problems.problem import Flags, Numbers
from enso.problems.reduction import Reduced
from enso.solvers.fused.chain import normal_table
from enso.solvers.fused.kernel import aligned_zeros
from enso.solvers.local_search import LocalSearchChain, Tactic
from enso.solvers.messages._specialists import Specialist, specialist_for
from enso.solvers.messages.kernel import CHAINS, State, _restart, advance
from enso.solvers.messages.numbers import ENERGIES, GAIN, HOLD, NOISE, PRESS, STRAIN, Regime, spreads_of, to_vector
from enso.solvers.messages.spells import Spells, spells
from enso.solvers.race import race
from enso.solvers.settings import Floats

_MEMBERS_IN_A_TURN = 40_000  # stepped between two looks at the clock: a third of a millisecond
_FEWEST_STEPS = 16
_MEMBERS_FOR_A_MOVE = 48  # a step over so many costs about as much as one move of the repair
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
    _: KW_ONLY
    growth: Count = 8  # while a large problem stays unsolved, its spells grow to so many times `spell`
    specialists: tuple[Specialist, ...] = ()
    repair: Tactic | None = None  # of the local search that follows each spell, where a problem is solved for a user
    repair_share: Weight = 2.0  # its time, over the spell's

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

    def _of_form(self, form: str | None) -> "Search":
        if not (one := specialist_for(form, self.settings.specialists)):
            return self
        usual = self.weights.replies
        replies = np.array(usual if one.replies is None else one.replies, np.float32)
        require(replies.size == usual.size, "solver.specialists do not fit this model.")
        return Search(replace(self.weights, replies=replies.reshape(usual.shape)), self.settings._as_for(one))

    def _suited_to(self, reduced: Reduced) -> "Search":
        return self._of_form(form_of(reduced.problem)) if self.settings.specialists else self

    @property
    def _has_lasting_weights(self) -> bool:
        return any(self.settings.regime.lasting)

    def shortest_spell(self, members: int) -> int:
        return min(self.settings.spell, max(_FEWEST_STEPS, members // self.settings.members_per_step))

    def _growth(self, shortest: int) -> int:
        settings = self.settings
        growth = min(settings.growth, shortest // _FEWEST_STEPS) ** 2  # a small problem keeps its many restarts
        return max(1, min(growth, settings.growth * settings.spell // shortest))

    def spells(self, members: int, chains: int, random: np.random.Generator) -> Spells:
        settings, spreads = self.settings, self._spreads
        reach, shortest = settings.exploration * spreads[:ENERGIES], self.shortest_spell(members)
        return spells(self.centre, settings.variety * spreads, reach, shortest, chains, random, self._growth(shortest))

    def run(
        self, reduced: Reduced, seed: list[int], side_by_side: bool = False, cancelled: threading.Event | None = None
    ) -> Found:
        """The first assignment with no fault or, once out of steps or `cancelled`, the best one seen."""
        return self._finish(reduced, self._batches(reduced, seed), side_by_side, cancelled)

    def _batches(self, reduced: Reduced, seed: list[int], repairs: bool = False) -> "list[ChainBatch]":
        search, chains, layout = self._suited_to(reduced), self.settings.chains, lay_out(reduced)
        firsts = range(0, chains, CHAINS)[: max(1, _MOST_MEMBERS // (1 + len(layout.members)))]
        settings = search.settings
        repairs = repairs and bool(settings.repair and settings.repair_share) and settings.stop == "rules"
        batch = partial(_RepairedBatch, reduced) if repairs else ChainBatch
        return [batch(search, layout, [*seed, first], min(CHAINS, chains - first)) for first in firsts]

    def _finish(
        self, reduced: Reduced, batches: "list[ChainBatch]", side_by_side: bool, cancelled: threading.Event | None
    ) -> Found:
        stride = -(-_MEMBERS_IN_A_TURN // (1 + len(reduced.problem.members)))
        with ThreadPoolExecutor(max(1, len(batches) - 1)) as pool:
            race(batches, self.settings.steps, 1, stride, pool if side_by_side else None, cancelled)
        best = _leader(batches)
        return Found(reduced.expand(best.best_choices), best.steps)


def _leader(batches: "list[ChainBatch]") -> "ChainBatch":
    return min(batches, key=lambda batch: (batch.fewest_faults.min(), batch.steps))


class ChainBatch:
    """Up to eight chains that step together. It is done when `enough` of them have reached a state with no fault."""

    is_repaired = False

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
            scratch=aligned_zeros(3 * int(np.diff(layout.first_member).max(initial=0)), 2 * CHAINS),
            tally=aligned_zeros(3, CHAINS),
            solved_at=np.zeros(CHAINS, np.int64),
            best_choices=layout.first_of_cell[:-1].copy(),
            random_state=self._random.integers(2**63, size=1, dtype=np.uint64),
            weights=aligned_zeros(len(layout.layers) * search._has_lasting_weights, CHAINS),
        )
        self.state.tally[1] = np.inf
        self.steps, self.is_clash_free = 0, False
        self._spells = spells or search.spells(len(layout.members), chains, self._random)
        self._begin_spell(*next(self._spells))

    def _begin_spell(self, steps: int, numbers: Floats) -> None:
        state, self._spell_starts, self._spell_ends = self.state, self.steps, self.steps + steps
        _restart(state, numbers, self._random.random((len(state.outer) // 2, CHAINS), np.float32))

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


class _RepairedBatch(ChainBatch):
    """After each spell, a local search goes on from the best assignment so far. Its moves count as steps too."""

    def __init__(self, reduced: Reduced, *given: Any) -> None:
        super().__init__(*given)
        self._reduced, self._moves = reduced, 1 + len(self._layout.members) // _MEMBERS_FOR_A_MOVE

    @cached_property
    def _repair(self) -> LocalSearchChain:
        tactics: Any = (self._search.settings.repair,)
        return LocalSearchChain(self._reduced, tactics, [int(self._random.integers(2**32))])

    def _repair_until(self, end: int) -> None:
        repair, fewest = self._repair, self.fewest_faults.min()
        if fewest < repair.fewest_broken:
            repair._go_to(self.best_choices)
        repair.advance((end - self.steps) * self._moves)
        self.steps, self.is_clash_free, self.is_repaired = end, repair.is_clash_free, repair.is_clash_free
        if repair.fewest_broken < fewest:
            self.best_choices[:], self.fewest_faults[0] = repair.best_choices, repair.fewest_broken

    def advance(self, steps: int, check_every: int = 1) -> None:
        end, share = self.steps + steps, self._search.settings.repair_share
        while self.steps < end and not self.is_clash_free:
            repair_ends = self._spell_ends + math.ceil(share * (self._spell_ends - self._spell_starts))
            if self.steps < self._spell_ends:
                super().advance(min(end, self._spell_ends) - self.steps)
            elif self.steps < repair_ends:
                self._repair_until(min(end, repair_ends))
            else:
                self._begin_spell(*self._spells.send(self.state.tally[2, : self._chains]))
