"""How each search is tuned: the general model's, and its controls'."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from enso.inference.tuning import FINISHERS, Budget, Heat, Vector, fit
from enso.models import message_weights as net
from enso.models.message_weights import MessageWeights
from enso.problems.layout import Layout, lay_out
from enso.problems.reduction import Reduced
from enso.solvers.gibbs import GibbsChain
from enso.solvers.local_search import LocalSearchChain, Tactic
from enso.solvers.messages.kernel import CHAINS
from enso.solvers.messages.numbers import REPLIES, Regime, from_vector, shifted, spreads_of, to_vector
from enso.solvers.messages.search import ChainBatch, Search, SearchSettings
from enso.solvers.messages.spells import _length
from enso.solvers.race import race
from enso.tasks.sudoku.rules import Grids

Families = Sequence[Sequence[Reduced]]
_STEPS_IN_A_TURN, _MOVES_IN_A_TURN = 32, 4096
_TACTIC_SPREAD = 0.3  # of each number's logarithm
_TEMPERATURES = np.geomspace(0.22, 0.66, 16)
_GIBBS_STEPS, _GIBBS_CHAINS = 2**16, 2


def tune_model(
    weights: MessageWeights,
    settings: SearchSettings,
    families: Families,
    budget: Budget,
    random: np.random.Generator,
    keeps_replies: bool = False,
) -> tuple[MessageWeights, Regime]:
    """The regime and the replies together. The eight settings of a heat are the lanes of one batch."""
    search, start = Search(weights, replace(settings, stop="rules")), to_vector(weights, settings.regime)

    def run_heat(shifts: Vector, layout: Layout, seed: int) -> Heat:
        numbers, began = shifted(start, shifts), time.thread_time()
        shortest = search.shortest_spell(len(layout.members))
        spells = ((shortest * _length(spell, search._growth(shortest)), numbers) for spell in count(1))
        batch = ChainBatch(search, layout, [seed], enough=FINISHERS, spells=spells)
        while not batch.is_clash_free and (not batch.steps or time.thread_time() - began < budget.heat):
            batch.advance(_STEPS_IN_A_TURN)
        finished_at = np.where(batch.state.solved_at, batch.state.solved_at, np.inf)
        return Heat(finished_at, batch.fewest_faults, min(1, (time.thread_time() - began) / budget.heat))

    layouts, spreads = [list(map(lay_out, family)) for family in families], spreads_of(weights)
    spreads[REPLIES:] *= not keeps_replies
    return from_vector(shifted(start, fit(run_heat, spreads, layouts, budget, random)), weights)


def _as_belief_propagation(like: MessageWeights) -> MessageWeights:
    """Its three replies, -rival, -softplus(rival) and softplus(-rival), each from straight pieces."""
    replies = np.zeros((len(like.replies), net.UNITS + 2 * net.UNIT), np.float32)
    replies[0, net.RIVAL] = -1
    replies[1, net.UNITS :] = [1, 0, 2, -0.5, 1, 0, -2, -0.5]
    replies[2, net.UNITS :] = [-1, 0, 2, 0.5, -1, 0, -2, 0.5]
    return replace(like, replies=replies)


def tune_tactic(start: Tactic, families: Families, budget: Budget, random: np.random.Generator) -> Tactic:
    def moved(shift: Vector) -> Tactic:
        return Tactic(*(float(f"{value:.3g}") for value in astuple(start) * np.exp(shift)))

    def run_heat(shifts: Vector, reduced: Reduced, seed: int) -> Heat:
        chains = [LocalSearchChain(reduced, (moved(shift),), [seed, place]) for place, shift in enumerate(shifts)]
        used, is_done = np.zeros(CHAINS), np.zeros(CHAINS, bool)
        while is_done.sum() < FINISHERS and used[place := np.where(is_done, np.inf, used).argmin()] < budget.heat:
            began = time.thread_time()
            chains[place].advance(_MOVES_IN_A_TURN)
            used[place], is_done[place] = used[place] + time.thread_time() - began, chains[place].is_clash_free
        fewest = np.array([chain.fewest_broken for chain in chains])
        return Heat(np.where(is_done, used, np.inf), fewest, min(1, used.max() / budget.heat))

    return moved(fit(run_heat, np.full(len(astuple(start)), _TACTIC_SPREAD), families, budget, random))


def tune_gibbs(puzzles: Sequence[Grids], budget: Budget, random: np.random.Generator) -> float:
    """The temperature with the least total time, by successive halving. One number needs no evolution."""

    def seconds(puzzle: Grids, seed: int, temperature: float) -> float:
        began = time.thread_time()
        race([GibbsChain(puzzle, [seed, chain], temperature) for chain in range(_GIBBS_CHAINS)], _GIBBS_STEPS, 1, 256)
        return time.thread_time() - began

    seconds(puzzles[0], 0, 0.4)  # compiles
    temperatures, rounds = _TEMPERATURES, int(np.log2(len(_TEMPERATURES)))
    totals: Any = np.zeros(len(temperatures))
    with ThreadPoolExecutor(budget.threads) as pool:
        for _ in range(rounds):
            end = totals.sum() + budget.seconds / rounds
            while totals.sum() < end:
                trial = partial(seconds, puzzles[int(random.integers(len(puzzles)))], int(random.integers(2**32)))
                totals += list(pool.map(trial, temperatures))
            kept = totals.argsort()[: len(totals) // 2]
            temperatures, totals = temperatures[kept], totals[kept]
    return round(float(temperatures[0]), 3)
