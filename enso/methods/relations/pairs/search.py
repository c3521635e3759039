"""Runs the kernel's chains on one question, with restarts, until the energy stops falling or the budget is spent."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from enso.methods.relations.pairs import kernel as at
from enso.methods.relations.pairs.landscape import FIRM_WEIGHT, ROUNDING, TOLERANCE, Graph, Landscape
from enso.samplers.race import Attempt, luby
from enso.samplers.simd import LANES, aligned_zeros, normal_table
from enso.system.settings import Count, Fraction, Weight

# The range of each hyperparameter, in the kernel's order. Chains draw theirs log-uniformly.
# The ranges were fitted on generated Sudokus and Star Battles, and on training rows of Kakurasu.
RANGES = np.array(
    [(7, 13), (4, 40), (0.2, 1.5), (1, 1.8), (0.75, 1), (0.25, 0.9), (2.5, 5), (9, 32), (0.04, 0.6), (0.3, 1.3)],
    np.float32,
)
_STRIDE = 256  # steps between looks at the clock
_TRIALS, _TRIAL_STEPS = 6, 64  # vectors of chains that the fit tries, and their budget


@dataclass(frozen=True)
class SearchSettings:
    steps: Count = 1024
    chains: Count = LANES
    patience: Count = 128  # steps with no lower energy that end a search, once no firm coupling is paid
    restart: Count = 256  # steps of the shortest run
    noise_scale: Weight = 1.0
    feedback_scale: Weight = 1.0  # of hold and fatigue
    variety: Fraction = 1.0  # how widely the loose chains draw from `RANGES`
    loose_share: Fraction = 0.5  # of the chains. They ignore the fit, since new questions may be harder than it saw

    @property
    def vectors(self) -> int:
        return self.chains // LANES


def draw_hyperparameters(count: int, random: np.random.Generator, variety: float = 1.0) -> Any:  # -> [P, R]
    low, high = np.log(RANGES).T[..., None]
    return np.exp(low + (high - low) * (0.5 + variety * (random.random((len(RANGES), count)) - 0.5))).astype(np.float32)


def for_a_restart(fitted: Any, settings: SearchSettings, random: np.random.Generator) -> Any:  # [P, R] -> [P, R]
    numbers, kept = draw_hyperparameters(LANES, random, settings.variety), round(LANES * (1 - settings.loose_share))
    numbers[at.SOFT_GAIN] = fitted[at.SOFT_GAIN] * (random.random(LANES) < 0.5)
    numbers[:, :kept] = fitted[:, random.permutation(LANES)[:kept]]
    numbers[at.NOISE] *= settings.noise_scale
    numbers[[at.HOLD, at.FATIGUE, at.BLAME]] *= settings.feedback_scale
    return numbers


class Chains:
    """One vector of chains. What they have met outlasts a restart."""

    def __init__(self, graph: Graph, random: np.random.Generator) -> None:
        size, balances = graph.balance_weights.shape
        rows = (size, size, size, size, balances, balances, 2, 2)
        self.graph, self.steps, self._sizes = graph, 0, np.diff(graph.first_of_cell)
        self.state = at.State(
            *(aligned_zeros(count, LANES) for count in rows),
            lowest_at=np.zeros(LANES, np.int64),
            best=aligned_zeros(size, LANES),
            random=random.integers(2**63, size=1, dtype=np.uint64),
        )
        self.state.lowest[:] = np.inf

    def restart(self, numbers: Any) -> None:  # [P, R]
        self.numbers, state = np.ascontiguousarray(numbers, np.float32), self.state
        state.logits[:] = state.tiredness[:] = state.multipliers[:] = 0
        state.beliefs[:] = (1 / self._sizes).repeat(self._sizes)[:, None]
        state.chosen[:] = state.beliefs == 1

    def advance(self, steps: int) -> None:
        at.advance(self.graph, self.numbers, self.state, normal_table(LANES), self.steps, steps)
        self.steps += steps

    @property
    def lowest(self) -> Any:  # [R]
        return FIRM_WEIGHT * self.state.lowest[0].astype(float) + self.state.lowest[1]

    @property
    def leader(self) -> int:
        """The chain that was first at the lowest energy."""
        return int(np.where(self.lowest <= self.lowest.min() + TOLERANCE, self.state.lowest_at, 2**62).argmin())

    def answer(self, lane: int) -> Any:  # -> [C], from 0
        return self.graph.symbols[self.state.best[:, lane] > 0]


def run_chains(
    chains: Chains, fitted: Any, settings: SearchSettings, random: np.random.Generator, detail: int = 0
) -> Iterator[None]:
    """Yields at each power of four, at each of the first `detail` steps, and at least every `_STRIDE`."""
    restarts = end = 0
    while chains.steps < settings.steps:
        if chains.steps == end:
            restarts += 1
            end += settings.restart * luby(restarts)
            chains.restart(for_a_restart(fitted, settings, random))
        leader, power = chains.leader, 4 ** max(1, (chains.steps.bit_length() + 1) // 2)
        last = settings.steps if chains.state.lowest[0, leader] else chains.state.lowest_at[leader] + settings.patience
        if last <= chains.steps:
            return
        ahead = chains.steps + (1 + chains.steps // detail if detail else _STRIDE)
        chains.advance(int(min(ahead, chains.steps + _STRIDE, power, end, last, settings.steps) - chains.steps))
        yield


def search(graph: Graph, fitted: Any, settings: SearchSettings, seed: list[int], stop: threading.Event) -> Attempt:
    """The lowest answer met, with symbols from 0, and the step at which it was. Vectors of chains take turns."""
    randoms = [np.random.default_rng([*seed, index]) for index in range(settings.vectors)]
    vectors, earlier = [Chains(graph, random) for random in randoms], {}
    for _ in zip(*(run_chains(one, fitted, settings, random) for one, random in zip(vectors, randoms)), strict=False):  # noqa: B905
        best = min(vectors, key=lambda one: one.lowest.min())
        if best.steps.bit_count() == 1:
            earlier[best.steps] = best.answer(best.leader)
        if stop.is_set():
            break
    leader = best.leader
    steps = best.steps if best.state.lowest[0, leader] else int(best.state.lowest_at[leader])
    return Attempt(best.answer(leader), steps, float(best.lowest[leader]), earlier=earlier)


def _trial(graph: Graph, numbers: Any, random: np.random.Generator) -> Chains:
    chains = Chains(graph, random)
    chains.restart(numbers)
    chains.advance(_TRIAL_STEPS)
    return chains


def needs_balances(landscapes: Sequence[Landscape], labels: Any, random: np.random.Generator) -> bool:
    """Whether the labels keep them, and answers that pay no firm coupling do not. Each balance slows the search."""
    kept, is_broken = [], []
    for landscape, label in zip(landscapes, labels, strict=False):
        kept.append(np.square(landscape.errors(label)).sum() <= ROUNDING)
        without = replace(landscape, balance_weights=landscape.balance_weights[:0], balance_targets=np.zeros(0))
        numbers = draw_hyperparameters(LANES, random)
        numbers[at.SOFT_GAIN] = 0
        chains = _trial(without.graph(), numbers, random)
        fitting = np.flatnonzero(chains.state.lowest[0] == 0)
        is_broken += [landscape.firm_energy(chains.answer(lane)) > 0 for lane in fitting]
    return bool(np.mean(kept) > 0.9 and any(is_broken))


def _merit(chains: Chains, label: Any) -> int:
    """A point for an answer that pays no firm coupling, and one for the label itself."""
    return int(chains.state.lowest[0].min() == 0) + int((chains.answer(chains.leader) == label)[label >= 0].all())


def merit(landscapes: Sequence[Landscape], labels: Any, random: np.random.Generator) -> float:
    trials = (_trial(one.graph(), draw_hyperparameters(LANES, random), random) for one in landscapes)
    return float(np.mean(list(map(_merit, trials, labels))))


def fit_hyperparameters(landscapes: Sequence[Landscape], labels: Any, random: np.random.Generator) -> Any:  # -> [P, R]
    """The draws that come soonest to the labels' energy. They follow the soft couplings only if that helps."""
    drawn, graphs = draw_hyperparameters(_TRIALS * LANES, random), [one.graph() for one in landscapes]
    outcomes = []
    for uses_soft in (False, True):
        numbers, lateness, points = drawn.copy(), np.zeros((_TRIALS, LANES)), []
        numbers[at.SOFT_GAIN] *= uses_soft
        for graph, landscape, label in zip(graphs, landscapes, labels, strict=False):
            goal = landscape.energy(label) + TOLERANCE if uses_soft else np.inf
            for trial, some in enumerate(np.hsplit(numbers, _TRIALS)):
                chains = _trial(graph, some, random)
                fits = chains.state.lowest[0] == 0
                lateness[trial] += np.where(fits & (chains.lowest <= goal), chains.state.lowest_at, 4 * _TRIAL_STEPS)
                points.append(_merit(chains, label))
        outcomes.append((np.mean(points), numbers[:, np.argsort(lateness.ravel(), kind="stable")[:LANES]]))
    (plain, without), (guided, following) = outcomes
    return following if guided > plain + 0.02 else without
