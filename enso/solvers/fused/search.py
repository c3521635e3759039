"""The general model's search: regulated chains on any problem, which take turns through a few regimes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from enso.errors import require
from enso.parts.bounds import Count, Positive, Weight
from enso.problems.problem import Flags
from enso.problems.reduction import Reduced
from enso.solvers.fused.chain import GraphChain
from enso.solvers.fused.graph import Graph, Ints, lay_out
from enso.solvers.fused.regulation import FEWEST_BROKEN, HOLD, PHASE, Regulator
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.race import race
from enso.solvers.settings import FactorSettings

_ROWS_IN_A_TURN = 100_000  # candidates and groups stepped between two looks at the clock: some milliseconds
_USUAL_CELLS = 100


@dataclass(frozen=True)
class Regime:
    """One way to search. Times are in steps, and strengths in units of the model's kick."""

    noise: Weight = 0.6
    changes: Positive = 3.0  # cells that should change between checks, of 100
    growth: Weight = 0.3  # the power of the number of cells that this grows with
    swing: Positive = 2.0
    period: Positive = 1000.0
    gain: Weight = 0.005
    fatigue: Weight = 0.4
    fatigue_time: Positive = 20.0
    slow_fatigue: Weight = 0.3
    slow_fatigue_time: Positive = 1000.0
    crowded: Weight = 0.01
    short: Weight = 0.01
    unmet: Weight = 0.01
    strain_time: Positive = 100.0


@dataclass(frozen=True)
class SearchSettings:
    steps: Count = 4096
    chains: Count = 1
    check_every: Count = 4
    noise_scale: Weight = 1.0
    spell: Count = 2048  # steps in each regime in the first round. Each round is longer by as much
    regimes: tuple[Regime, ...] = (Regime(),)

    def __post_init__(self) -> None:
        require(self.regimes, "solver.regimes needs at least one regime.")


class Found(NamedTuple):
    is_chosen: Flags  # for each candidate of the whole problem; not yet checked
    steps: int


class ProblemChain(GraphChain):
    def __init__(self, search: "Search", reduced: Reduced, graph: Graph, seed: list[int], first_regime: int) -> None:
        super().__init__(search.coefficients[0], graph, len(reduced.origin), seed)
        self.settings, self._all_coefficients = search.settings, search.coefficients
        self._first_regime, self._spells, self._spell_ends = first_regime, 0, 0
        self._state = np.zeros(3, np.float32)
        self._state[FEWEST_BROKEN] = np.inf
        self._strain = np.zeros(graph.allowed.shape[1] + 1, np.float32)
        self._best_choices = self._choices.copy()

    def _begin_spell(self) -> None:
        regimes, every = self.settings.regimes, self.settings.check_every
        place = (self._first_regime + self._spells) % len(regimes)
        regime, self.coefficients = regimes[place], self._all_coefficients[place]
        self._spell_ends += self.settings.spell * (1 + self._spells // len(regimes))
        if self._spells:  # a chain that has come near a solution tends to come back to the same place
            self._draw_latents()
            self._memory[:], self._strain[:], self._state[[HOLD, PHASE]] = 0, 0, 0
        self._spells += 1
        self._regulator = Regulator(
            regime.changes * (max(1, len(self._choices)) / _USUAL_CELLS) ** regime.growth,
            float(regime.swing),
            every / regime.period,
            float(regime.gain),
            max(0.0, 1 - every / regime.strain_time),
            float(regime.crowded),
            float(regime.short),
            float(regime.unmet),
            self._state,
            self._strain,
            self._best_choices,
        )

    def advance(self, steps: int, check_every: int) -> None:
        end = self.steps + steps
        while self.steps < end and not self.is_clash_free:
            if self.steps >= self._spell_ends:
                self._begin_spell()
            super().advance(min(end, self._spell_ends) - self.steps, check_every)

    @property
    def choices(self) -> Ints:  # [C]
        return self._choices

    @property
    def fewest_broken(self) -> float:
        return 0.0 if self.is_clash_free else float(self._state[FEWEST_BROKEN])

    @property
    def best_choices(self) -> Ints:  # [C]
        return self._best_choices if 0 < self.fewest_broken < np.inf else self._choices


class Search:
    def __init__(self, weights: FusedWeights, settings: SearchSettings) -> None:
        self.weights, self.settings = weights, settings
        self.coefficients = [weights.coefficients(self._feedback(regime)) for regime in settings.regimes]

    def _feedback(self, regime: Regime) -> FactorSettings:
        fatigue = ((regime.fatigue_time, regime.fatigue), (regime.slow_fatigue_time, regime.slow_fatigue))
        return FactorSettings(
            noise_scale=self.settings.noise_scale * regime.noise,
            fatigue=tuple((max(1, round(time)), strength) for time, strength in fatigue),
            check_every=self.settings.check_every,
        )

    def chains(self, reduced: Reduced, count: int, seed: list[int]) -> list[ProblemChain]:
        """They start in different regimes."""
        graph = lay_out(reduced, self.weights.scaled_context(self.weights.blank_context[None]))
        return [ProblemChain(self, reduced, graph, [*seed, index], index) for index in range(count)]

    def run(
        self, reduced: Reduced, seed: list[int], side_by_side: bool = False, cancelled: threading.Event | None = None
    ) -> Found:
        """The first assignment that breaks no group or, once out of steps or `cancelled`, the best one seen."""
        settings = self.settings
        chains = self.chains(reduced, settings.chains, seed)
        stride = max(
            1, _ROWS_IN_A_TURN // (settings.check_every * (1 + len(reduced.origin) + len(reduced.problem.kinds)))
        )
        with ThreadPoolExecutor(max(1, len(chains) - 1)) as pool:
            race(chains, settings.steps, settings.check_every, stride, pool if side_by_side else None, cancelled)
        best = min(chains, key=lambda chain: (chain.fewest_broken, chain.steps))
        return Found(reduced.expand(best.best_choices), best.steps)
