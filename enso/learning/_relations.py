"""Relations: patterns of clashing symbols, such as "the same", that hold between many pairs of cells.

The JEPA's couplings suggest them. The counts sharpen each, and keep those that explain more than they cost to describe.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from enso.learning._evidence import LEAST_RATIO, MOST_NOISE, clash_likelihood

_MOST_SUGGESTED, _LIKENESS, _ROUNDS = 12, 0.85, 4
_SHARES = np.array([0.002, 0.01, 0.03, 0.1, 0.25, 0.5, 0.9])  # of the pairs of cells, between which a relation may hold


class Relation(NamedTuple):
    pattern: Any  # [V, V], 1 where two symbols clash
    odds: float  # the log-odds that it holds between two cells


def _suggested(couplings: tuple[Any, Any]) -> Iterator[Any]:  # -> each [V * V]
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


def _fit(pattern: Any, likelihood: Any, explained: Any, rounds: int = _ROUNDS) -> _Fit:  # [pairs of cells, V * V]
    """By expectation maximisation, beside the relations that have `explained` so much already."""
    pooled = likelihood @ pattern
    mixtures = np.logaddexp(explained + np.log1p(-_SHARES[:, None]), pooled + np.log(_SHARES[:, None]))
    share, mixture = _SHARES[best := mixtures.sum(1).argmax()], mixtures[best]
    chances = np.exp(pooled + np.log(share) - mixture).astype(np.float32)
    if rounds and ((sharper := chances @ likelihood > 0) != pattern).any():
        return _fit(sharper.astype(np.float32), likelihood, explained, rounds - 1)
    cost = 10 + pattern.sum() * (1 + np.log(len(pattern) / pattern.sum().clip(1)))
    gain = (mixture - explained).sum() / 2 - cost  # a pair of cells is there twice
    return _Fit(gain, pattern, float(np.log(share / (1 - share)).clip(max=0)), chances, mixture)


def find_relations(
    couplings: tuple[Any, Any], seen: Any, expected: Any, ratio: float, fits_ratio: bool
) -> tuple[list[Relation], float] | None:
    """`seen` and `expected` are [cells, V, C, V]. Noise lets a clash through at `ratio`, which may be fitted too."""
    symbols, patterns, fits = seen.shape[1], list(_suggested(couplings)), list[_Fit]()
    seen, expected = (part.swapaxes(1, 2).reshape(-1, symbols**2) for part in (seen, expected))
    for _ in range(2 * _ROUNDS if fits_ratio else 1):
        likelihood, fits = clash_likelihood(seen, expected, ratio) * (expected > 0), []
        while patterns and len(fits) < len(patterns):
            explained = fits[-1].explained if fits else np.zeros(len(seen))
            if (
                best := max((_fit(one, likelihood, explained) for one in patterns), key=lambda fit: fit.gain)
            ).gain <= 0:
                break
            fits.append(best)
        if not (patterns := [fit.pattern for fit in fits]):
            return None
        if fits_ratio:
            through, possible = (sum(fit.chances @ part @ fit.pattern for fit in fits) for part in (seen, expected))
            ratio = float(np.clip(through / possible, LEAST_RATIO, 2 * MOST_NOISE))
    return [Relation(fit.pattern.reshape(symbols, symbols), fit.odds) for fit in fits], ratio
