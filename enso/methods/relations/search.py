"""Chains that complete a row. They stop, and are chosen among, by the learned energy alone."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from enso.methods.relations import kernel
from enso.methods.relations.rules import Counts, Habits, Rows
from enso.samplers.answers import RULED_OUT, Floats, Moment, thinning_steps
from enso.samplers.race import Deadline, luby, race
from enso.samplers.simd import LANES, normal_table
from enso.system.settings import Count, Fraction, Positive, Weight

_EDGES_IN_A_TURN = 200_000  # stepped between two looks at the other chains: about half a millisecond
_STEPS_TO_CHOOSE = 4096  # the chain that is shown
SPREADS = np.array([0.15, 0.1, 0.1, 0.25, 0.25, 0.25, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3], np.float32)  # of the logarithms


@dataclass(frozen=True)
class Dynamics:
    """In the kernel's order. `benchmarks/tune_langevin.py` fits them, on generated families."""

    rate: Positive
    push: Weight
    pull: Weight
    room_floor: Positive
    need_floor: Positive
    noise: Weight
    hold: Weight
    fatigue: Weight
    fatigue_rate: Weight
    press: Weight
    lift: Weight
    strain_rate: Weight


# Soft beliefs home in on a lone solution, but hover between many. There it takes noise and hold to commit to one.
TIGHT = Dynamics(0.979, 0.997, 0.565, 0.0838, 3.02, 0.225, 0.0935, 0.0523, 0.0167, 1.3, 1.49, 0.00225)
LOOSE = Dynamics(0.91, 15.7, 4.76, 0.0316, 0.033, 6.08, 1.81, 0.206, 0.0363, 26.5, 27.5, 0.107)


@dataclass(frozen=True)
class LangevinSettings:
    steps: Count = 4096
    chains: Count = LANES
    noise_scale: Weight = 1.0
    feedback_scale: Weight = 1.0  # of the hold, the fatigue and the penalty
    variety: Weight = 1.0  # among the chains' hyperparameters, in `SPREADS`
    restart: Count = 256  # steps before the first; later runs follow Luby's lengths
    loose_share: Fraction = 0.25  # of the chains; the others are tight
    tight: Dynamics = TIGHT
    loose: Dynamics = LOOSE

    def draw_params(self, chains: int, random: np.random.Generator) -> Floats:  # [PARAMS, R]
        is_loose = np.diff(np.floor(self.loose_share * np.arange(chains + 1))) > 0
        centre = np.where(is_loose, *(np.array(list(vars(one).values()))[:, None] for one in (self.loose, self.tight)))
        centre[kernel.NOISE] *= self.noise_scale
        centre[[kernel.HOLD, kernel.FATIGUE, kernel.PRESS, kernel.LIFT]] *= self.feedback_scale
        shifts = self.variety * SPREADS[:, None] * random.standard_normal((kernel.PARAMS, chains), np.float32)
        return np.asarray(centre * np.exp(shifts), np.float32)


def open_graph(rules: Counts, row: Rows) -> kernel.Graph:
    if row.shape != (rules.cells,) or row.max() > rules.symbols:
        raise ValueError("the row does not fit the learned rules")
    return kernel.open_graph(row.astype(np.int32), rules.symbols, rules.starts, rules.members, rules.low, rules.high)


class Chains:
    """Up to sixteen that step together. They are done when `enough` of them have reached an energy of 0."""

    def __init__(
        self, graph: kernel.Graph, settings: LangevinSettings, seed: list[int], chains: int = LANES, enough: int = 1
    ) -> None:
        self.graph, self._settings, self._chains, self._enough = graph, settings, chains, enough
        self._random = np.random.default_rng(seed)
        self.state = kernel.new_state(graph, self._random.integers(2**63))
        self.steps = self._runs = self._run_ends = 0
        self.is_done = False
        self._restart()

    def _params(self) -> Floats:
        return self._settings.draw_params(LANES, self._random)

    def _restart(self) -> None:
        self._runs += 1
        self._run_ends += self._settings.restart * luby(self._runs)
        self.state.params[:], self.state.of_rules[:] = self._params(), 0
        self._of_candidates[:, : kernel.BEST] = 0

    def start_evenly(self) -> None:
        """From even beliefs and in a random order, so that no cell is favoured."""
        graph, sizes = self.graph, np.diff(self.graph.first_of_cell)
        beliefs = np.repeat(1 / sizes, sizes)
        counts = np.bincount(graph.rules, beliefs.repeat(np.diff(graph.first_rule)), len(graph.bounds))
        self._of_candidates[:, kernel.BELIEF] = beliefs[:, None]
        self.state.of_rules.reshape(-1, 3, LANES)[:, kernel.SOFT] = counts[:, None]
        self._random.shuffle(self.state.order)

    @property
    def _of_candidates(self) -> Floats:  # [N, 5, R]
        return self.state.of_candidates.reshape(-1, 5, LANES)

    def advance(self, steps: int, check_every: int = 1) -> None:
        end = self.steps + steps
        while self.steps < end and not self.is_done:
            if self.steps == self._run_ends:
                self._restart()
            clock = self.steps, min(end, self._run_ends) - self.steps
            ran, self.is_done = kernel.advance(
                self.graph, self.state, normal_table(LANES), *clock, self._chains, self._enough
            )
            self.steps += ran

    @property
    def lowest_energies(self) -> Floats:  # [R]
        return self.state.energies[1, : self._chains]

    def best_rows(self, row: Rows, symbols: int) -> Rows:  # [C] -> [R, C], each chain's at its lowest energy
        chains, chosen = self._of_candidates[:, kernel.BEST, : self._chains].T.nonzero()
        cells, digits = np.divmod(self.graph.candidates[chosen], symbols)
        rows = np.tile(row, (self._chains, 1))
        rows[chains, cells] = digits + 1
        return rows

    def latents(self, lane: int = 0) -> Floats:  # [N, 1], a chain's logits, in bits
        return self._of_candidates[:, kernel.LOGIT, lane : lane + 1].copy()

    def logits(self, row: Rows, symbols: int, lane: int = 0) -> Floats:  # [C] -> [C, V]
        logits = np.where(row[:, None] == np.arange(1, symbols + 1), 0, RULED_OUT).astype(np.float32)
        logits.ravel()[self.graph.candidates] = np.log(2) * self.latents(lane)[:, 0]
        return logits


def complete(
    rules: Counts,
    row: Rows,
    settings: LangevinSettings,
    seed: list[int],
    pool: Executor | None = None,
    seconds: float | None = None,
) -> tuple[Rows, int, float]:
    """The row at the lowest energy that any chain reached, the steps used, and that energy."""
    graph = open_graph(rules, row)
    firsts = range(0, settings.chains, LANES)
    batches = [Chains(graph, settings, [*seed, first], min(LANES, settings.chains - first)) for first in firsts]
    for batch in batches:  # so that each has an answer, and compiling is not on the clock
        batch.advance(1)
    if not graph.fixed_energy and len(graph.candidates) and not any(batch.is_done for batch in batches):
        race(batches, settings.steps, 1, 1 + _EDGES_IN_A_TURN // (64 + len(graph.rules)), pool, Deadline(seconds))
    best = min(batches, key=lambda batch: (batch.lowest_energies.min(), batch.steps))
    chain = best.lowest_energies.argmin()
    return best.best_rows(row, rules.symbols)[chain], best.steps, float(best.lowest_energies[chain])


def complete_row(
    rules: Counts, habits: Habits, row: Rows, settings: LangevinSettings, seed: list[int], *budget: Any
) -> tuple[Rows, int, float]:
    """The likeliest completion that it finds. `budget` is as for `complete`.

    Rules that the shown cells break are set aside. Columns that are often empty stay so, if nothing fits them.
    """
    whole, is_broken = rules, rules.energies(row[None])[0] > 0
    if is_broken.any():
        rules = Counts.of(rules.cells, rules.symbols, compress(rules, ~is_broken))
    optional = np.flatnonzero(habits.is_optional & (row == 0))
    first = replace(settings, steps=min(settings.steps, 4 * settings.restart)) if len(optional) else settings
    found, steps, energy = complete(rules, row, first, seed, *budget)
    if energy and len(optional):
        found, more, energy = complete(rules.apart_from(optional), row, settings, seed, *budget)
        found[optional], steps = 0, steps + more
        filled, _, left = complete(rules, found, first, seed, *budget)
        found = found if left else filled
    if not energy:
        found = habits.likeliest(rules, row, found, np.random.default_rng(seed))
    return found, steps, float(whole.energies(found[None]).sum())


def sample(rules: Counts, count: int, settings: LangevinSettings, seed: list[int]) -> Rows:  # -> [at most count, C]
    """Whole rows that obey the rules, from a blank one. It gives up if they are too hard to come by."""
    blank, found = np.zeros(rules.cells, np.int32), list[Any]()
    graph = open_graph(rules, blank)
    for at in range(-(-count // LANES)):
        chains = Chains(graph, settings, [*seed, at], enough=3 * LANES // 4)
        chains.start_evenly()
        chains.advance(settings.steps)
        found.append(chains.best_rows(blank, rules.symbols)[chains.lowest_energies == 0])
        if sum(map(len, found)) < 2 * (at - 2):
            break
    return np.concatenate(found)


def watch(
    rules: Counts, row: Rows, settings: LangevinSettings, seed: int, detail: int, internals: bool
) -> Iterator[Moment]:
    """Of the chains that `complete` runs, the one that does best."""
    graph, winner = open_graph(rules, row), (np.inf, 0, 0, 0)
    for first in range(0, settings.chains, LANES):
        chains = Chains(graph, settings, [seed, 0, first], min(LANES, settings.chains - first))
        chains.advance(1 if graph.fixed_energy else min(settings.steps, _STEPS_TO_CHOOSE))
        winner = min(winner, (chains.lowest_energies.min(), chains.steps, first, int(chains.lowest_energies.argmin())))
    *_, first, lane = winner
    chains = Chains(graph, settings, [seed, 0, first], min(LANES, settings.chains - first))
    for step in thinning_steps(settings.steps, detail):
        chains.advance(step - chains.steps)
        lane = int(chains.lowest_energies.argmin()) if chains.is_done else lane
        logits = chains.logits(row, rules.symbols, lane)
        (energies,), blame = rules.energies((grid := logits.argmax(1) + 1)[None]), rules.blame(grid).astype(np.float32)
        parts = chains.latents(lane) if internals else None, None, blame, energies.astype(np.float32), graph.candidates
        yield Moment(chains.steps, logits, float(energies.sum()), {}, *parts)
        if chains.is_done or graph.fixed_energy:
            return
