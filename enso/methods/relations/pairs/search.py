"""Runs the kernel's chains on one question, with restarts, until the energy stops falling or the budget is spent."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from enso.methods.relations.pairs import kernel as at
from enso.methods.relations.pairs.landscape import FIRM_WEIGHT, OBJECTIVE_WEIGHT, TOLERANCE, Graph
from enso.methods.relations.pairs.repair import Repair
from enso.samplers.race import Attempt, luby
from enso.samplers.simd import LANES, aligned_zeros, normal_table
from enso.system.settings import Count, Fraction, Weight, Whole
from enso.tasks.problem import Array

# Chains draw their hyperparameters log-uniformly. The ranges were fitted on generated Sudokus and Star Battles, and on
# training rows of Kakurasu and of mazes.
_RANGE_OF = {
    at.GAIN: (7, 13),
    at.BALANCE_GAIN: (4, 40),
    at.SOFT_GAIN: (0.2, 1.5),
    at.NOISE: (1, 1.8),
    at.RATE: (0.75, 1),
    at.HOLD: (0.25, 0.9),
    at.FATIGUE: (2.5, 5),
    at.BLAME: (9, 32),
    at.FATIGUE_RATE: (0.04, 0.6),
    at.MULTIPLIER_RATE: (0.3, 1.3),
    at.OBJECTIVE_GAIN: (0.6, 1.8),
}
RANGES = np.array([_RANGE_OF[row] for row in sorted(_RANGE_OF)], np.float32)
_STRIDE, _STRIDE_WITH_REPAIR = 256, 32  # steps between looks at the clock
_CANDIDATES_FOR_PATIENCE = 512  # on training rows of Maze-Hard, a longer wait found no more, and half of it less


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
    repair: Whole = 2  # its moves in a step, for each candidate. 0 leaves the Langevin chains alone

    @property
    def vectors(self) -> int:
        return self.chains // LANES

    def repairs(self, graph: Graph) -> bool:
        """It sees no balance, and the chains do better on couplings alone."""
        is_useful = graph.objective.any() or len(graph.nogoods.members)
        return bool(self.repair and is_useful and not graph.balance_targets.size)

    def patience_on(self, graph: Graph) -> int:
        """A lower objective may lie far from the first answer that fits."""
        times = 1 + len(graph.symbols) // _CANDIDATES_FOR_PATIENCE if self.repairs(graph) else 4
        return self.patience * (times if graph.objective.any() else 1)


def draw_hyperparameters(count: int, random: np.random.Generator, variety: float = 1.0) -> Array:  # -> [P, R]
    low, high = np.log(RANGES).T[..., None]
    return np.exp(low + (high - low) * (0.5 + variety * (random.random((len(RANGES), count)) - 0.5))).astype(np.float32)


def for_a_restart(fitted: Array, settings: SearchSettings, random: np.random.Generator) -> Array:  # [P, R] -> [P, R]
    params, kept = draw_hyperparameters(LANES, random, settings.variety), round(LANES * (1 - settings.loose_share))
    params[at.SOFT_GAIN] = fitted[at.SOFT_GAIN] * random.uniform(-0.3, 0.6, LANES).clip(0)
    params[:, :kept] = fitted[:, random.permutation(LANES)[:kept]]
    params[at.NOISE] *= settings.noise_scale
    params[[at.HOLD, at.FATIGUE, at.BLAME]] *= settings.feedback_scale
    return params


class Chains:
    """One vector of chains. What they have met outlasts a restart."""

    def __init__(self, graph: Graph, random: np.random.Generator) -> None:
        size, balances = graph.balance_weights.shape
        rows = dict.fromkeys(("logits", "beliefs", "tiredness", "chosen", "best"), size)
        rows |= {"errors": balances, "multipliers": balances, "energies": 2, "lowest": 2}
        self.graph, self.steps, self._sizes = graph, 0, np.diff(graph.first_of_cell)
        self.state = at.State(
            **{name: aligned_zeros(count, LANES) for name, count in rows.items()},
            lowest_at=np.zeros(LANES, np.int64),
            random=random.integers(2**63, size=1, dtype=np.uint64),
        )
        self.state.lowest[:] = np.inf

    def restart(self, params: Array) -> None:  # [P, R]
        self.params, state = np.ascontiguousarray(params, np.float32), self.state
        state.logits[:] = state.tiredness[:] = state.multipliers[:] = 0
        state.beliefs[:] = (1 / self._sizes).repeat(self._sizes)[:, None]
        state.chosen[:] = state.beliefs == 1

    def advance(self, steps: int) -> None:
        at.advance(self.graph, self.params, self.state, normal_table(LANES), self.steps, steps)
        self.steps += steps

    def offer(self, candidates: Array) -> None:  # [C]
        """An answer that pays nothing firm. It counts as the last chain's, if no chain has met one as low."""
        graph, state = self.graph, self.state
        is_chosen = np.bincount(candidates, minlength=len(graph.symbols)) > 0
        energy = np.float32(OBJECTIVE_WEIGHT * graph.objective[candidates].sum() + graph.soft.paid(is_chosen))
        if energy < self.lowest.min() - TOLERANCE:
            state.lowest[:, -1], state.lowest_at[-1], state.best[:, -1] = (0, energy), self.steps, is_chosen

    @property
    def lowest(self) -> Array:  # [R]
        return FIRM_WEIGHT * self.state.lowest[0].astype(float) + self.state.lowest[1]

    @property
    def leader(self) -> int:
        """The chain that was first at the lowest energy."""
        return int(np.where(self.lowest <= self.lowest.min() + TOLERANCE, self.state.lowest_at, 2**62).argmin())

    def answer(self, lane: int) -> Array:  # -> [C], from 0
        return self.graph.symbols[self.state.best[:, lane] > 0]


def run_chains(
    chains: Chains, fitted: Array, settings: SearchSettings, random: np.random.Generator, detail: int = 0
) -> Iterator[None]:
    """Yields at each power of four, at each of the first `detail` steps, and at least every `_STRIDE`."""
    restarts, end, patience = 0, 0, settings.patience_on(chains.graph)
    repair = Repair(chains.graph, random) if settings.repairs(chains.graph) else None
    stride = _STRIDE_WITH_REPAIR if repair else _STRIDE
    while chains.steps < settings.steps:
        if chains.steps == end:
            restarts += 1
            end += settings.restart * luby(restarts)
            chains.restart(for_a_restart(fitted, settings, random))
        leader, power = chains.leader, 4 ** max(1, (chains.steps.bit_length() + 1) // 2)
        last = settings.steps if chains.state.lowest[0, leader] else chains.state.lowest_at[leader] + patience
        if last <= chains.steps:
            return
        ahead = min(stride, 1 + chains.steps // detail) if detail else stride
        steps = int(min(chains.steps + ahead, power, end, last, settings.steps) - chains.steps)
        chains.advance(steps)
        if repair and (found := repair.advance(settings.repair * steps)) is not None:
            chains.offer(found)
        yield


def search(graph: Graph, fitted: Array, settings: SearchSettings, seed: list[int], stop: threading.Event) -> Attempt:
    """The lowest answer met, with symbols from 0, and the step at which it was. Vectors of chains take turns."""
    randoms = [np.random.default_rng([*seed, index]) for index in range(settings.vectors)]
    vectors, earlier = [Chains(graph, random) for random in randoms], {}
    runs = [run_chains(one, fitted, settings, random) for one, random in zip(vectors, randoms, strict=True)]
    for _ in zip(*runs, strict=False):
        best = min(vectors, key=lambda one: one.lowest.min())
        if best.steps.bit_count() == 1:
            earlier[best.steps] = best.answer(best.leader)
        if stop.is_set():
            break
    leader = best.leader
    steps = best.steps if best.state.lowest[0, leader] else int(best.state.lowest_at[leader])
    return Attempt(best.answer(leader), steps, float(best.lowest[leader]), earlier=earlier)
