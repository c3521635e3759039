"""Which pairs of candidates never stand together.

One pair is seen too seldom to tell, so its count is weighed with the JEPA's coupling, and with the counts of all pairs
that share a relation. Each band of couplings gets the share of clashes that best explains its pairs' counts.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from enso.learning._evidence import LEAST_RATIO, MOST_NOISE, Evidence, clash_likelihood
from enso.learning._relations import find_relations

SCALE = 4  # of log-odds, as they are kept in a byte
_BANDS, _ROUNDS, _SAMPLED_PAIRS, _BLOCK = 48, 40, 300_000, 2**22
_LEAST_SHARE = 1e-3
_SELDOM = 5  # times that a pair is expected, below which its own count says little


class Clashes(NamedTuple):
    """Each is [C * V, C * V], times `SCALE`, and 0 within a cell."""

    odds: Any  # the log-odds of a clash
    likelihood: Any  # of a clash, by the pair's own count
    support: Any  # the log-likelihood of the best relation that holds the pair, by all its counts between the two cells


class _Pairs(NamedTuple):
    cells: slice
    seen: Any  # [cells, V, C, V]
    expected: Any  # were the cells independent
    coupling: Any


def _blocks(examples: Evidence, couplings: tuple[Any, Any], cells: Any) -> Iterator[_Pairs]:
    shares = ((examples.seen + 0.2) / (examples.seen + 0.2).sum(1, keepdims=True)).astype(np.float32)
    symbols, together = examples.symbols, examples.is_known.T @ examples.is_known
    held = torch.from_numpy(examples.one_hot())
    for first in cells:
        some = slice(first, first + _cells_in_a_block(examples))
        seen = (
            (held[:, some.start * symbols : some.stop * symbols].T @ held).numpy().reshape(-1, symbols, *shares.shape)
        )
        expected = shares[some, :, None, None] * (together[some, None, :, None] * shares)
        own = np.arange(len(seen)), slice(None), first + np.arange(len(seen))
        seen[own] = expected[own] = 0
        coupling = torch.einsum("hij,hab->iajb", torch.tensor(couplings[0][:, some]), torch.tensor(couplings[1]))
        yield _Pairs(some, seen, expected, coupling.numpy())


def _cells_in_a_block(examples: Evidence) -> int:
    return max(1, _BLOCK // (examples.seen.size * examples.symbols))


def _fit(seen: Any, expected: Any, bands: Any, ratio: float) -> tuple[float, Any, float]:
    """By expectation maximisation: the fit's log-likelihood, each band's log-odds of a clash, and the ratio."""
    sizes, shares = np.bincount(bands, minlength=_BANDS), np.full(_BANDS, 0.1)
    for _ in range(_ROUNDS):
        prior, likelihood = np.log(shares / (1 - shares)).astype(np.float32), clash_likelihood(seen, expected, ratio)
        chances = torch.sigmoid(torch.from_numpy(prior[bands] + likelihood)).numpy()
        shares = ((np.bincount(bands, chances, _BANDS) + 0.05) / (sizes + 0.1)).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        ratio = float(np.clip(chances @ seen / max(1e-9, chances @ expected), LEAST_RATIO, 2 * MOST_NOISE))
    return float((np.logaddexp(0, prior[bands] + likelihood) + np.log1p(-shares)[bands]).sum()), prior, ratio


def _pooled(likelihood: Any, prior: Any, relations: Any) -> tuple[Any, Any]:  # each but `relations` [cells, V, C, V]
    """Each clash's log-odds, and its relation's support. Between two cells, a relation holds whole or not at all."""
    support = np.full(likelihood.shape, -np.inf, np.float32)
    for relation, odds in relations:
        pooled = np.einsum("iajb,ab->ij", likelihood, relation)[:, None, :, None] + odds
        np.maximum(support, pooled, out=support, where=relation[:, None] > 0)
    alone = likelihood + np.where(np.isfinite(support) & (support < 0), np.minimum(prior, support.clip(-8)), prior)
    return np.where(likelihood > -8, np.maximum(alone, support), alone), support


def find_clashes(
    examples: Evidence, couplings: tuple[Any, Any], random: np.random.Generator, is_clean: bool = False
) -> Clashes:
    firsts = np.arange(0, examples.cells, _cells_in_a_block(examples))
    parts = []
    for block in _blocks(examples, couplings, some := random.permutation(firsts)[:4]):
        possible = np.flatnonzero(block.expected > 0)
        kept = random.choice(possible, min(len(possible), _SAMPLED_PAIRS // len(some)), replace=False)
        parts.append([part.ravel()[kept] for part in block[1:]])
    seen, expected, coupling = map(np.concatenate, zip(*parts, strict=True))
    step = max(1e-6, -coupling.min(initial=0)) / _BANDS

    def band_of(coupling: Any) -> Any:
        return (-coupling / step).clip(0, _BANDS - 1).astype(np.int32)

    # Weak tendencies fit a high ratio too, so the rules count as exact unless that explains far less.
    exact, noisy = (_fit(seen, expected, band_of(coupling), start) for start in (LEAST_RATIO, 0.1))
    _, prior, ratio = exact if exact[0] > max(50, 0.3 * noisy[0]) or noisy[2] >= 2 * MOST_NOISE else noisy
    block = next(_blocks(examples, couplings, some))
    is_scarce = bool(np.median(expected) < _SELDOM)
    relations, ratio = find_relations(
        couplings, block.seen, block.expected, 0.1 if is_scarce else ratio, is_scarce
    ) or ([], ratio)
    found = np.zeros((3, *examples.seen.shape, *examples.seen.shape), np.int8)
    for block in _blocks(examples, couplings, firsts):
        likelihood = clash_likelihood(block.seen, block.expected, ratio) * (block.expected > 0)
        likelihood[is_clean & (block.seen > 0)] = -1e4
        # Where a pair is seldom expected, its coupling mostly repeats its count, and so may add little to it.
        belief, support = _pooled(
            likelihood, np.minimum(prior[band_of(block.coupling)], block.expected - _SELDOM), relations
        )
        for whole, part in zip(found, (belief.clip(max=4), likelihood, support), strict=True):
            whole[block.cells] = (SCALE * part.clip(-30, 30)).round() * (block.expected > 0)
    return Clashes(*found.reshape(3, examples.seen.size, -1))
