"""Sums over the answer that no label takes past a limit: "at most three in a room", or "enough people on each day".

A product of soft half-spaces learns to tell labels from the search's own answers. Each half-space is then rounded to
whole weights, and is a *bound* if many labels reach its limit and none passes it. A habit thins out instead.

A candidate's weight depends on its cell, and on what a plane of the question holds there, such as an item's size.
The limit is a sum over the question. K counts the bounds, and P the planes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.tasks.problem import Array

# These were chosen on generated rosters, packings and Binairos.
_HALF_SPACES, _UPDATES, _BATCH, _RATE = 48, 400, 64, 0.1
_SPARSITY, _FIRST_COST = 3e-4, 0.01  # the cost is that of a label outside a half-space, which grows to 1
_LARGEST = (1, 1.3, 2, 2.5, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 24, 32)  # weights that rounding tries
_AT_THE_LIMIT, _NEAR = 30, 0.25  # so many labels, within this share of their spread
_FEWEST_EXPECTED = 20  # labels that would pass the limit, if they were like the search's answers
_NO_LIMIT = 2.0**20


class Bounds(NamedTuple):
    weights: Tensor  # [K, C, V]
    by_plane: Tensor  # [K, P, S, V]
    limits: Tensor  # [K, Q, S]

    def given(self, question: Tensor) -> tuple[Tensor, Tensor]:  # [Q] -> [K, C, V], [K]
        weights = self.weights
        for at, plane in zip(range(self.by_plane.shape[1]), question.split(weights.shape[1]), strict=False):
            weights = weights + self.by_plane[:, at, plane]
        return weights, self.limits[:, torch.arange(len(question)), question].sum(1)


def _counted(features: Tensor, count: int) -> Tensor:  # [..., L] -> [..., count]
    return torch.zeros(*features.shape[:-1], count).scatter_add_(-1, features, torch.ones(features.shape))


def _totals(features: Tensor, weights: Tensor) -> Array:  # [..., L], [T, D] -> [T, ...]
    totals = F.embedding_bag(features.flatten(0, -2), weights.T.contiguous(), mode="sum")
    return totals.T.contiguous().unflatten(1, features.shape[:-1]).numpy()


def _limit(totals: Array, noise: float, fewest: int = _AT_THE_LIMIT) -> float:  # [B]
    """The highest total, after a share `noise` of them. It is infinite unless they end abruptly there."""
    totals = np.sort(totals)[: len(totals) - int(noise * len(totals))]
    is_abrupt = len(totals) >= fewest and totals[-1] - totals[-fewest] <= _NEAR * totals.std()
    return float(totals[-1]) if is_abrupt else np.inf


class BoundFitter:
    """Holds the training pairs, each as a list of features. A share `noise` of their labels may be wrong."""

    def __init__(self, questions: Array, labels: Array, like: Bounds, noise: float) -> None:  # [B, Q], [B, C]
        self._shapes, self._noise = [part.shape[1:] for part in like], noise
        self._questions = torch.tensor(questions.astype(np.int64))
        self._asked = self._questions + like.limits.shape[2] * torch.arange(questions.shape[1])
        self._held = self._features(self._questions, torch.tensor(labels))
        self._usual_held, self._usual_asked = (
            features.flatten().bincount(minlength=sum(map(torch.Size.numel, shapes))) / len(labels)
            for features, shapes in ((self._held, self._shapes[:2]), (self._asked, self._shapes[2:]))
        )

    def _features(self, questions: Tensor, answers: Tensor) -> Tensor:  # [..., Q], [..., C] -> [..., (1 + P) * C]
        cells, (planes, alphabet, symbols) = answers.shape[-1], self._shapes[1]
        kinds = [cells + at * alphabet + questions[..., at * cells : (at + 1) * cells] for at in range(planes)]
        return torch.cat([kind * symbols + answers for kind in (torch.arange(cells), *kinds)], -1)

    @torch.enable_grad()
    def _half_spaces(self, rows: Tensor, rivals: Tensor, seed: int) -> tuple[Tensor, Tensor]:  # [M], [M, R, L]
        """Each one's weights, of the answer and of the question. The label has to win among its question's rivals."""
        random, sizes = torch.Generator().manual_seed(seed), (len(self._usual_held), len(self._usual_asked))
        contests = torch.cat([self._held[rows, None], rivals], 1)
        of_answer = 0.1 * torch.randn(sizes[0], _HALF_SPACES, generator=random)
        of_answer[self._shapes[0].numel() :] = 0
        of_question, offsets = torch.zeros(sizes[1], _HALF_SPACES), -torch.ones(_HALF_SPACES)
        optimizer = torch.optim.Adam([one.requires_grad_() for one in (of_answer, of_question, offsets)], betas=(0.9, 0.95))

        def energy(some: Tensor, held: Tensor) -> Tensor:  # [B], [B, R, L] -> [B, R]
            asked = (_counted(self._asked[some], sizes[1]) - self._usual_asked) @ of_question + offsets
            return F.softplus((_counted(held, sizes[0]) - self._usual_held) @ of_answer + asked[:, None]).sum(-1)

        for done in np.arange(_UPDATES) / _UPDATES:
            some = torch.randint(len(rows), (_BATCH,), generator=random)
            others = torch.randint(len(self._held), (4 * _BATCH,), generator=random)
            loss = -(-energy(rows[some], contests[some])).log_softmax(1)[:, 0].mean()
            loss = loss + _FIRST_COST ** (1 - done) * energy(others, self._held[others, None]).mean()
            optimizer.param_groups[0]["lr"] = _RATE * min(1, 4 * (1.02 - done))
            optimizer.zero_grad()
            (loss + _SPARSITY * (of_answer.abs().sum() + 2 * of_question.abs().sum())).backward()
            optimizer.step()
        return of_answer.detach().T * (self._usual_held > 0), of_question.detach().T

    def _roundings(self, held: Tensor, asked: Tensor, rows: Tensor, rivals: Tensor) -> Iterator[tuple[Tensor, Tensor, Array]]:
        """The bounds near one half-space: their weights, their limits, and which rivals pass them, [M, R]."""
        own, is_seen = held[: self._shapes[0].numel()].view(self._shapes[0]), self._usual_asked.view(self._shapes[2])
        own -= own.median(1, keepdim=True).values
        if (largest := held.abs().max()) < 1:
            return
        asked = asked.view(is_seen.shape)
        asked = (asked.gather(1, is_seen.argmax(1, keepdim=True)) - asked) * (is_seen > 0)
        cell = int((is_seen * (asked - (is_seen * asked).sum(1, keepdim=True)).square()).sum(1).argmax())
        scales = torch.tensor(_LARGEST)[:, None] / largest
        weights, limits = (scales * held).round(), (scales * asked.flatten()).round()
        limits.view(len(limits), *asked.shape)[:, cell] = 0
        wanted, column = _totals(self._asked, limits), self._questions[:, cell].numpy()
        groups = [np.flatnonzero(column == symbol) for symbol in range(asked.shape[1])]
        parts = _totals(self._held, weights) - wanted, _totals(rivals, weights) - wanted[:, rows, None]
        for weight, limit, ours, theirs in zip(weights, limits, *parts, strict=True):
            # The cell that matters most has its limits counted, since gradients seldom reach a rare symbol.
            tables = [np.full(len(groups), _limit(ours, self._noise))]
            fewest = (min(_AT_THE_LIMIT, 1 + len(some) // 10) for some in groups)
            tables.append(np.array([_limit(ours[some], self._noise, few) for some, few in zip(groups, fewest)]))
            for table in tables:
                whole = limit.view(asked.shape).clone()
                whole[cell] = torch.tensor(table.clip(max=_NO_LIMIT))
                yield weight, whole, theirs > table[column[rows], None]

    def fit(self, rows: Array, answers: Array, seed: int) -> Bounds:  # [M], [M, R, C]
        """The bounds that rule out these other answers to these questions, scaled so that a change costs about 1."""
        at = torch.tensor(rows)
        rivals = self._features(self._questions[at, None], torch.tensor(answers))
        found = []
        for held, asked in zip(*self._half_spaces(at, rivals, seed), strict=True):
            tried = list(self._roundings(held, asked, at, rivals))
            most = max((one[2].sum() for one in tried), default=0)
            found += [one for one in tried if one[2].sum() >= 0.95 * most][:1]  # the simplest
        is_left, kept = np.ones(answers.shape[:2], bool), []
        for weight, limit, passes in sorted(found, key=lambda one: -one[2].sum()):
            if (passes & is_left).mean() > 4 * self._noise + _FEWEST_EXPECTED / len(self._held):
                is_left &= ~passes
                scale = 2 ** weight[weight != 0].abs().mean().log2().round()
                kept.append(torch.cat([weight, limit.flatten()]) / scale)
        sizes = [shape.numel() for shape in self._shapes]
        parts = (torch.stack(kept) if kept else torch.zeros(0, sum(sizes))).split(sizes, 1)
        return Bounds(*(part.view(len(kept), *shape) for part, shape in zip(parts, self._shapes, strict=True)))
