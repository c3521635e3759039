"""What is fitted once the gradient steps are done: the balances, the soft pairs' weight, and the search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from enso.methods.relations.pairs import kernel as at
from enso.methods.relations.pairs.balances import fit_balances
from enso.methods.relations.pairs.landscape import ROUNDING, TOLERANCE, Graph, Landscape
from enso.methods.relations.pairs.search import Chains, draw_hyperparameters
from enso.samplers.answers import Array
from enso.samplers.simd import LANES

FITTED = ("balance_weights", "balance_predictor", "pair_scale", "hyperparameters", "fault_gain")
_TRIALS, _TRIAL_STEPS, _SEARCHED_ROWS = 6, 64, 48  # vectors of chains that are tried, their budget, and on how many


def _trial(graph: Graph, numbers: Array, random: np.random.Generator) -> Chains:
    chains = Chains(graph, random)
    chains.restart(numbers)
    chains.advance(_TRIAL_STEPS)
    return chains


def _needs_balances(landscapes: Sequence[Landscape], labels: Array, random: np.random.Generator) -> bool:
    """Whether the labels keep them, and answers that pay no firm coupling do not. Each balance slows the search."""
    kept, is_broken = [], []
    for landscape, label in zip(landscapes, labels, strict=False):
        kept.append(np.square(landscape.errors(label)).sum() <= ROUNDING)
        without = replace(landscape, balance_weights=landscape.balance_weights[:0], balance_targets=np.zeros(0))
        numbers = draw_hyperparameters(LANES, random)
        numbers[at.SOFT_GAIN] = 0
        chains = _trial(without.graph(), numbers, random)
        fitting = np.flatnonzero(chains.state.lowest[0] == 0).tolist()
        is_broken += [landscape.firm_energy(chains.answer(lane)) > 0 for lane in fitting]
    return bool(np.mean(kept) > 0.9 and any(is_broken))


def _merit(chains: Chains, label: Array) -> int:
    """A point for an answer that pays no firm coupling, and one for the label itself."""
    return int(chains.state.lowest[0].min() == 0) + int((chains.answer(chains.leader) == label)[label >= 0].all())


def _mean_merit(landscapes: Sequence[Landscape], labels: Array, random: np.random.Generator) -> float:
    trials = (_trial(one.graph(), draw_hyperparameters(LANES, random), random) for one in landscapes)
    return float(np.mean(list(map(_merit, trials, labels))))


def _fit_hyperparameters(
    landscapes: Sequence[Landscape], labels: Array, random: np.random.Generator
) -> Array:  # -> [P, R]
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


def calibrate(model: Any, training: Any, held_out: Any, seed: int) -> None:
    """Fits the balances to the training rows, and the rest of `FITTED` to the held-out ones."""
    random, asked = np.random.default_rng(seed), torch.tensor(held_out[0].astype(np.int64), device=model.device)
    questions, answers = training[0][:, : model.question_cells], model.as_places(training[1])
    labels, is_whole = model.as_places(held_out[1]), (answers >= 0).all(1) & model.has_couplings

    def landscapes_with(count: int, **values: Any) -> list[Landscape]:
        for name, value in values.items():
            setattr(model, name, torch.tensor(value, dtype=torch.float32, device=model.device))
        return list(model.landscapes(asked[:count]))

    weights, predictor = fit_balances(questions[is_whole], answers[is_whole], len(model.places), len(model.symbols))
    some = landscapes_with(_SEARCHED_ROWS, balance_weights=weights, balance_predictor=predictor, pair_scale=0)
    if not _needs_balances(some, labels, random):
        landscapes_with(1, balance_weights=weights[:0], balance_predictor=predictor[:0])
    # Couplings that predict well can still make false minima, so they count only as far as they help.
    merits = {
        scale: _mean_merit(landscapes_with(2 * _SEARCHED_ROWS, pair_scale=scale), labels, random) - 0.04 * scale
        for scale in (0, 0.5, 1)
    }
    landscapes = landscapes_with(len(asked), pair_scale=max(merits, key=merits.__getitem__))
    landscapes_with(1, hyperparameters=_fit_hyperparameters(landscapes[:_SEARCHED_ROWS], labels, random))
    gains = [
        one.gains(label).max() for one, label in zip(landscapes, labels, strict=True) if not one.firm_energy(label)
    ]
    model.fault_gain = model.hyperparameters.new_tensor(1.5 * np.quantile(gains or [0], 0.99) + 1)
