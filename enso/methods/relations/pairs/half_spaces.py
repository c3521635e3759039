"""Fits soft half-spaces that hold the labels, and leave counterexamples outside. Shapes are as in `linear`.

A pair's energy is the sum, over the H half-spaces, of the softplus of how far outside each it lies.
"""

import numpy as np
import torch
from torch import Tensor

from enso.methods.relations.pairs.linear import Examples
from enso.samplers.simd import aligned_zeros, makers, store
from enso.system.compiled import without_allocating
from enso.tasks.problem import Array

# These were chosen on generated rosters, seatings, packings and Binairos.
_HALF_SPACES, _UPDATES, _BATCH, _RATE = 48, 400, 64, 0.1
_SPARSITY = (3e-4, 9e-4, 6e-4)  # of the cells, the planes and the question
_FIRST_COST = 0.01  # of a label outside a half-space. It grows to 1
_load = makers(_HALF_SPACES)[0]


@without_allocating
def _gather(weights: Array, pairs: Array, sums: Array, is_transposed: bool) -> None:  # [D, H], [N, L], [N, H]
    """Adds each pair's rows of `weights` to its row of `sums`, or the other way round."""
    for row in range(len(pairs)):
        total = _load(sums, row * _HALF_SPACES)
        for at in pairs[row]:
            if is_transposed:
                store(weights, at * _HALF_SPACES, _load(weights, at * _HALF_SPACES) + total)
            else:
                total = total + _load(weights, at * _HALF_SPACES)
        store(sums, row * _HALF_SPACES, total)


def gradient_of(weights: Array, usual: Array, contests: Array, labels: Array, cost: float) -> Array:
    """Of `cost` times the labels' mean energy, [B, L], and the cross-entropy of winning the contests, [M, 1 + R, L].

    By hand, since a pair has few of the D features, and autograd would go through them all.
    """
    pairs, gradient = np.vstack([labels, contests.reshape(-1, labels.shape[1])]), aligned_zeros(*weights.shape)
    _gather(weights, pairs, outside := np.tile(-usual @ weights, (len(pairs), 1)), False)
    odds = np.exp(outside.clip(-30, 30))
    energies = np.einsum("nh->n", np.maximum(np.log(1 + odds), outside))
    chances = np.exp((rivals := energies[len(labels) :].reshape(len(contests), -1)).min(1, keepdims=True) - rivals)
    blame = (np.arange(contests.shape[1]) == 0) - chances / chances.sum(1, keepdims=True)
    shares = np.append(np.full(len(labels), cost / len(labels)), blame / len(contests)).astype(np.float32)
    _gather(gradient, pairs, slopes := odds / (1 + odds) * shares[:, None], True)
    return gradient - np.outer(usual, np.einsum("nh->h", slopes))


def fit_half_spaces(examples: Examples, contests: Tensor, seed: int) -> Tensor:  # [M, 1 + R, L] -> [H, D]
    """Those by which the label, which comes first, wins its contest."""
    random, labels, contested = np.random.default_rng(seed), examples.labels.int().numpy(), contests.int().numpy()
    usual = np.append(examples.usual.numpy(), np.float32(-1))  # the last row of the weights holds the offsets
    costs = np.repeat(np.array([*_SPARSITY, 0], np.float32), [*examples.sizes, 1])[:, None]
    weights = aligned_zeros(len(usual), _HALF_SPACES)
    weights[: examples.sizes[0]], weights[-1] = random.normal(0, 0.1, (examples.sizes[0], _HALF_SPACES)), -1
    optimizer = torch.optim.Adam([trained := torch.from_numpy(weights)], betas=(0.9, 0.95), fused=True)
    for done in np.arange(_UPDATES) / _UPDATES:
        batch = random.choice(contested, _BATCH), random.choice(labels, 4 * _BATCH)
        gradient = gradient_of(weights, usual, *batch, _FIRST_COST ** (1 - done)) + costs * np.sign(weights)
        optimizer.param_groups[0]["lr"] = _RATE * min(1, 4 * (1.02 - done))
        trained.grad = torch.from_numpy(gradient)
        optimizer.step()
    return trained[:-1].T
