"""What the examples say of candidates and of sets of them, allowing for hidden cells and for wrong ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from enso.methods.relations.rows.rules import Count, Counts, Rows
from enso.methods.relations.significance import evidence_needed
from enso.tasks.problem import Array

MOST_NOISE = 0.15  # the largest share of wrong cells that is told from a weak tendency
LARGEST_SET = 64  # that the search for counts grows
LEAST_RATIO = 1e-5
_DISPERSION = 8.0  # the shape of a gamma: pairs that may stand together are still more or less likely to
_DEVIATIONS = 3.5


def clash_likelihood(seen: Array, expected: Array, ratio: float) -> Array:
    """A count's log-likelihood for a clash, which noise lets through at `ratio`, less that for another pair."""
    by_count = torch.lgamma(torch.arange(int(seen.max(initial=0)) + 1.0).double() + _DISPERSION).numpy()
    by_count = (by_count[0] - by_count + np.log(ratio * _DISPERSION) * np.arange(len(by_count))).astype(np.float32)
    return by_count[seen.astype(np.int32)] - ratio * expected + (seen + _DISPERSION) * np.log1p(expected / _DISPERSION)


def needed_by_size(candidates: int) -> Array:  # -> for each size from 1
    """The evidence that a set of so many of the candidates needs."""
    sizes = np.arange(1, LARGEST_SET + 1)
    return evidence_needed(((candidates + 1 - sizes) / sizes).clip(1).cumprod())


def tolerated(expected: Array) -> Array:
    """The most breaches that noise explains, where it would make `expected`."""
    return 1.3 * expected + _DEVIATIONS * np.sqrt(expected) + (expected > 0.02)


@dataclass(frozen=True)
class Evidence:
    rows: Rows  # [B, C]
    symbols: int

    @property
    def cells(self) -> int:
        return int(self.rows.shape[1])

    @cached_property
    def is_known(self) -> Array:  # [B, C], 1 or 0
        return (self.rows > 0).astype(np.float32)

    @cached_property
    def seen(self) -> Array:  # [C, V]
        return np.stack([np.bincount(column, minlength=self.symbols + 1)[1:] for column in self.rows.T])

    @cached_property
    def shares(self) -> Array:  # [C, V]
        return (self.seen / self.seen.sum(1, keepdims=True).clip(1)).astype(np.float32)

    def one_hot(self, rows: slice = slice(None)) -> Array:  # -> [B, C * V]
        flags = self.rows[rows, :, None] == np.arange(1, self.symbols + 1)
        return flags.reshape(-1, self.seen.size).astype(np.float32)

    def covariance(self) -> tuple[Array, Array]:  # -> [C * V, C * V] twice
        """Each pair's, over the rows that show both; and how many rows those are."""
        centred = (self.one_hot() - self.shares.ravel()) * self.is_known.repeat(self.symbols, 1)
        together = (self.is_known.T @ self.is_known).clip(1).repeat(self.symbols, 0).repeat(self.symbols, 1)
        return centred.T @ centred / together, together

    def divergence_from(self, others: "Evidence") -> float:
        """The chi-squared divergence between the shares of a cell's symbols, less what chance may explain."""
        ours, theirs = (one.seen.sum(1).clip(1) for one in (self, others))
        pooled, variance = (self.seen + others.seen) / (ours + theirs)[:, None], 1 / ours + 1 / theirs
        found = ((self.shares - others.shares) ** 2 / pooled.clip(1e-9)).sum()
        freedom = (np.count_nonzero(pooled, axis=1) - 1).clip(0)
        return float(found - freedom @ variance - _DEVIATIONS * np.sqrt(2 * freedom @ variance**2)) / self.cells

    def breaches(self, rules: Counts) -> tuple[Any, Any]:  # -> [2, F] twice, for the high bounds and the low
        """The rows that break each bound, and how many would if every cell had a chance of 1 of being wrong alone."""
        found = np.zeros((2, 2, len(rules)))
        cells = np.array([len(rule.cells(self.symbols)) for rule in rules], int)
        inside = rules.sizes / cells.clip(1)
        for block in np.array_split(self.rows, 1 + len(self.rows) * len(rules) // 2**23):
            held, hidden = rules.held_and_hidden(block)
            found[0] += (held > rules.high).sum(0), (held + hidden < rules.low).sum(0)
            found[1, 0] += ((held >= rules.high) * (cells - hidden - rules.high)).sum(0) * inside
            outside = self.symbols - inside
            found[1, 1] += ((held + hidden <= rules.low) * (rules.low - hidden).clip(0)).sum(0) * outside
        return found[0], found[1] / max(1, self.symbols - 1)

    def noise_under(self, rules: Counts) -> float:
        """The share of wrong cells that would explain the breaches."""
        broken, exposed = self.breaches(rules)
        return float(broken.sum() / max(1, exposed.sum()))

    def tightened(self, rules: list[Count], noise: float) -> list[Count]:
        """Makes exact each count whose mean lies on one of its bounds. Each size is tested whole too."""
        even = noise / max(1, self.symbols - 1)
        shares = (self.shares.ravel() - even) / (1 - even * self.symbols)
        variances = (self.shares * (1 - self.shares) / self.seen.sum(1, keepdims=True).clip(1)).ravel()
        means, errors = (np.array([part[list(rule.members)].sum() for rule in rules]) for part in (shares, variances))
        exact = [Count(rule.members, round(mean), round(mean)) for rule, mean in zip(rules, means, strict=True)]
        broken, exposed = self.breaches(counts := Counts.of(self.cells, self.symbols, exact))
        gaps = means - counts.high
        fits = (gaps**2 <= 4**2 * errors + 1e-9) & (errors < 0.03) & (broken <= tolerated(noise * exposed)).all(0)
        changes = zip(exact, rules, strict=True)
        fits &= np.array([one.high in rule[1:] and (one.high or not rule.high) for one, rule in changes], bool)
        for size in np.unique(counts.sizes):
            alike = fits & (counts.sizes == size)
            nearly = (~fits & (counts.sizes == size) & (abs(gaps) < 0.15)).sum()  # beside many of these, a fit is luck
            is_unbiased = gaps[alike].sum() ** 2 <= _DEVIATIONS**2 * errors[alike].sum() + 1e-9
            fits &= ~alike | (4 * nearly < alike.sum()) & is_unbiased
        return [one if is_exact else rule for one, rule, is_exact in zip(exact, rules, fits, strict=True)]
