"""Finds the pairs of candidates that never stand together, and gathers them into at-most-one sets.

The JEPA's couplings suggest them. The counts sharpen each, and keep those that explain more than they cost to describe.

One pair is seen too seldom to tell, so its count is weighed with the JEPA's coupling, and with the counts of all pairs
that share a relation. Each band of couplings gets the share of clashes that best explains its pairs' counts.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from enso.methods.relations.rows.evidence import LEAST_RATIO, MOST_NOISE, Evidence, clash_likelihood, needed_by_size
from enso.methods.relations.rows.rules import Count
from enso.system.compiled import compiled
from enso.tasks.problem import Array

_MOST_SUGGESTED, _LIKENESS, _SHARPENING_ROUNDS = 12, 0.85, 4
_SHARES = np.array([0.002, 0.01, 0.03, 0.1, 0.25, 0.5, 0.9])  # of the pairs of cells, between which a relation may hold
SCALE = 4  # of log-odds, as they are kept in a byte
_BANDS, _ROUNDS, _SAMPLED_PAIRS, _BLOCK = 48, 40, 300_000, 2**22
_LEAST_SHARE = 1e-3
_SELDOM = 5  # times that a pair is expected, below which its own count says little
_REFUTED = -10 * SCALE
_MOST_SETS = 200_000


class Relation(NamedTuple):
    pattern: Any  # [V, V], 1 where two symbols clash
    odds: float  # the log-odds that it holds between two cells


def _suggested(couplings: tuple[Array, Array]) -> Iterator[Array]:  # -> each [V * V]
    """The mean coupling; then that of the strongest pair of cells with all that resemble it, and so on."""
    (heads, cells, _), symbols = couplings[0].shape, couplings[1].shape[1]
    patterns, weights = couplings[1].reshape(heads, symbols**2), couplings[0].reshape(heads, cells**2).T
    gram = patterns @ patterns.T
    strengths = np.sqrt(((weights @ gram) * weights).sum(1).clip(0))
    is_left, centre = strengths > 0.1 * strengths.max(), weights.sum(0)
    for _ in range(_MOST_SUGGESTED):
        if not is_left.any():
            return
        yield ((pattern := centre @ patterns) < pattern.min() / 2).astype(np.float32)
        centre = weights[(strengths * is_left).argmax()]
        for _ in range(2):
            is_like = is_left & (weights @ (gram @ centre) > _LIKENESS * strengths * np.sqrt(centre @ gram @ centre))
            centre = weights[is_like].sum(0)
        is_left &= ~is_like


class _Fit(NamedTuple):
    gain: float
    pattern: Any  # [V * V]
    odds: float
    chances: Any  # [pairs of cells], that it holds
    explained: Any  # [pairs of cells], the log-likelihood with it


def _fit_relation(
    pattern: Array, likelihood: Array, explained: Array, rounds: int = _SHARPENING_ROUNDS
) -> _Fit:  # [pairs of cells, V * V]
    """Fits a relation by expectation maximisation, beside those that have `explained` so much already."""
    pooled = likelihood @ pattern
    mixtures = np.logaddexp(explained + np.log1p(-_SHARES[:, None]), pooled + np.log(_SHARES[:, None]))
    share, mixture = _SHARES[best := mixtures.sum(1).argmax()], mixtures[best]
    chances = np.exp(pooled + np.log(share) - mixture).astype(np.float32)
    if rounds and ((sharper := chances @ likelihood > 0) != pattern).any():
        return _fit_relation(sharper.astype(np.float32), likelihood, explained, rounds - 1)
    cost = 10 + pattern.sum() * (1 + np.log(len(pattern) / pattern.sum().clip(1)))
    gain = (mixture - explained).sum() / 2 - cost  # a pair of cells is there twice
    return _Fit(gain, pattern, float(np.log(share / (1 - share)).clip(max=0)), chances, mixture)


def find_relations(
    couplings: tuple[Array, Array], seen: Array, expected: Array, ratio: float, fits_ratio: bool
) -> tuple[list[Relation], float] | None:
    """Finds patterns of clashes in counts, [cells, V, C, V]. Noise lets one through at `ratio`, which it may fit."""
    symbols, patterns, fits = seen.shape[1], list(_suggested(couplings)), list[_Fit]()
    seen, expected = (part.swapaxes(1, 2).reshape(-1, symbols**2) for part in (seen, expected))
    for _ in range(2 * _SHARPENING_ROUNDS if fits_ratio else 1):
        likelihood, fits = clash_likelihood(seen, expected, ratio) * (expected > 0), []
        while patterns and len(fits) < len(patterns):
            explained = fits[-1].explained if fits else np.zeros(len(seen))
            best = max((_fit_relation(one, likelihood, explained) for one in patterns), key=lambda fit: fit.gain)
            if best.gain <= 0:
                break
            fits.append(best)
        if not (patterns := [fit.pattern for fit in fits]):
            return None
        if fits_ratio:
            through, possible = (sum(fit.chances @ part @ fit.pattern for fit in fits) for part in (seen, expected))
            ratio = float(np.clip(through / possible, LEAST_RATIO, 2 * MOST_NOISE))
    return [Relation(fit.pattern.reshape(symbols, symbols), fit.odds) for fit in fits], ratio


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


def _blocks(examples: Evidence, couplings: tuple[Array, Array], cells: Array) -> Iterator[_Pairs]:
    shares = ((examples.seen + 0.2) / (examples.seen + 0.2).sum(1, keepdims=True)).astype(np.float32)
    symbols, together = examples.symbols, examples.is_known.T @ examples.is_known
    held = torch.from_numpy(examples.one_hot())
    for first in cells:
        some = slice(first, first + _cells_in_a_block(examples))
        products = held[:, some.start * symbols : some.stop * symbols].T @ held
        seen = products.numpy().reshape(-1, symbols, *shares.shape)
        expected = shares[some, :, None, None] * (together[some, None, :, None] * shares)
        own = np.arange(len(seen)), slice(None), first + np.arange(len(seen))
        seen[own] = expected[own] = 0
        coupling = torch.einsum("hij,hab->iajb", torch.tensor(couplings[0][:, some]), torch.tensor(couplings[1]))
        yield _Pairs(some, seen, expected, coupling.numpy())


def _cells_in_a_block(examples: Evidence) -> int:
    return max(1, _BLOCK // (examples.seen.size * examples.symbols))


def _fit(seen: Array, expected: Array, bands: Array, ratio: float) -> tuple[float, Array, float]:
    """By expectation maximisation: the fit's log-likelihood, each band's log-odds of a clash, and the ratio."""
    sizes, shares = np.bincount(bands, minlength=_BANDS), np.full(_BANDS, 0.1)
    for _ in range(_ROUNDS):
        prior, likelihood = np.log(shares / (1 - shares)).astype(np.float32), clash_likelihood(seen, expected, ratio)
        chances = torch.sigmoid(torch.from_numpy(prior[bands] + likelihood)).numpy()
        shares = ((np.bincount(bands, chances, _BANDS) + 0.05) / (sizes + 0.1)).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        ratio = float(np.clip(chances @ seen / max(1e-9, chances @ expected), LEAST_RATIO, 2 * MOST_NOISE))
    return float((np.logaddexp(0, prior[bands] + likelihood) + np.log1p(-shares)[bands]).sum()), prior, ratio


def _pooled(likelihood: Any, prior: Any, relations: list[Relation]) -> tuple[Array, Array]:  # arrays: [cells, V, C, V]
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

    def band_of(coupling: Array) -> Array:
        return (-coupling / step).clip(0, _BANDS - 1).astype(np.int32)

    # Weak tendencies fit a high ratio too, so the rules count as exact unless that explains far less.
    exact, noisy = (_fit(seen, expected, band_of(coupling), start) for start in (LEAST_RATIO, 0.1))
    _, prior, ratio = exact if exact[0] > max(50, 0.3 * noisy[0]) or noisy[2] >= 2 * MOST_NOISE else noisy
    block = next(_blocks(examples, couplings, some))
    is_scarce = bool(np.median(expected) < _SELDOM)
    fitted = find_relations(couplings, block.seen, block.expected, 0.1 if is_scarce else ratio, is_scarce)
    relations, ratio = fitted or ([], ratio)
    found = np.zeros((3, *examples.seen.shape, *examples.seen.shape), np.int8)
    for block in _blocks(examples, couplings, firsts):
        likelihood = clash_likelihood(block.seen, block.expected, ratio) * (block.expected > 0)
        likelihood[is_clean & (block.seen > 0)] = -1e4
        # Where a pair is seldom expected, its coupling mostly repeats its count, and so may add little to it.
        bounded = np.minimum(prior[band_of(block.coupling)], block.expected - _SELDOM)
        belief, support = _pooled(likelihood, bounded, relations)
        for whole, part in zip(found, (belief.clip(max=4), likelihood, support), strict=True):
            whole[block.cells] = (SCALE * part.clip(-30, 30)).round() * (block.expected > 0)
    return Clashes(*found.reshape(3, examples.seen.size, -1))


@compiled
def _grow(odds: Array, is_covered: Array, first: int, second: int) -> Array:
    """Grows a set by the candidate that brings most new clashes, of those that on balance clash with all of it."""
    members, totals = [first], odds[first].astype(np.int32)
    gains, is_barred = (odds[first] > 0) * (1 - is_covered[first].astype(np.int32)), odds[first] < _REFUTED
    is_barred[first], new = True, second
    while new >= 0:
        members.append(new)
        is_barred[new], row, covered, best, new = True, odds[new], is_covered[new], 0, -1
        for other in range(len(odds)):
            totals[other] += row[other]
            gains[other] += row[other] > 0 and not covered[other]
            is_barred[other] |= row[other] < _REFUTED
            if not is_barred[other] and totals[other] > 0 and totals[other] + gains[other] > best:
                best, new = totals[other] + gains[other], other
    return np.sort(np.array(members))


@compiled
def _cover(odds: Array) -> Any:
    is_covered, sets = np.zeros(odds.shape, np.bool_), [np.zeros(0, np.int64)]
    for least in (3 * SCALE, 1):  # the surest clashes start sets first
        for first in range(len(odds)):
            for second in range(first + 1, len(odds)):
                if odds[first, second] >= least and not is_covered[first, second] and len(sets) < _MOST_SETS:
                    sets.append(_grow(odds, is_covered, first, second))
                    for member in sets[-1]:
                        is_covered[member][sets[-1]] = True
    return sets[1:]


def _trimmed(sets: list[Array], odds: Array) -> Iterator[Array]:
    """Drops a member that joined for clashes which other sets explain, if its remaining pairs speak against it."""
    times_tied = np.zeros(odds.shape, np.int16)
    for members in sets:
        times_tied[np.ix_(members, members)] += 1
    for members in sets:
        block = np.ix_(members, members)
        stays = ((times_tied[block] == 1) * odds[block]).sum(1)
        yield np.delete(members, stays.argmin()) if stays.min() < 0 and len(members) > 2 else members


def gather(clashes: Clashes, symbols: int) -> tuple[list[Count], int]:
    """The sets, and how many were left out for want of evidence.

    From the surest down, the pairs that a set newly ties must have more evidence than chance would give some set.
    """
    of_candidates, of_cells = needed_by_size(len(clashes.odds)), needed_by_size(len(clashes.odds) // symbols)
    is_tied = np.zeros(clashes.odds.shape, bool)
    sets, doubtful = [], 0
    for members in sorted(_cover(clashes.odds), key=lambda one: -int(clashes.odds[np.ix_(one, one)].sum())):
        block, cells = np.ix_(members, members), members // symbols
        new = tuple(members[side] for side in np.nonzero(~is_tied[block] & (cells[:, None] < cells)))
        cell_pairs = np.unique(new[0] // symbols * len(is_tied) + new[1] // symbols, return_inverse=True)[1]
        own = np.bincount(cell_pairs, clashes.likelihood[new])
        pooled = np.bincount(cell_pairs, clashes.support[new]) / np.bincount(cell_pairs)
        is_shown = np.maximum(own, pooled).sum() > SCALE * of_candidates[: len(np.unique(new))].max(initial=1)
        if is_shown or pooled.sum() > SCALE * of_cells[: len(np.unique(np.array(new) // symbols))].max(initial=1):
            sets.append(members)
            is_tied[block] = True
        else:
            doubtful += bool(len(own))
    return [Count(tuple(members.tolist()), 0, 1) for members in _trimmed(sets, clashes.odds)], doubtful
