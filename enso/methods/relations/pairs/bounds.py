"""Sums over the answer that no label takes past a limit: "at most three in a room", or "enough people on each day".

A product of soft half-spaces learns to tell labels from the search's own answers, which are their *rivals*. Each
half-space is then moved onto a face of the labels' convex hull. It is a *bound* if many labels lie on that face, since
a habit thins out instead.

A candidate's weight depends on its cell, and on what a plane of the question holds there, such as an item's size.
The limit is a sum over the question. K counts the bounds, P the planes, and D the features that have a weight.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.tasks.problem import Array

# These were chosen on generated rosters, packings and Binairos.
_HALF_SPACES, _UPDATES, _BATCH, _RATE = 48, 400, 64, 0.1
_SPARSITY = (3e-4, 9e-4, 6e-4)  # for the three fields of `Bounds`
_FIRST_COST = 0.01  # of a label outside a half-space. It grows to 1
_UNSEEN = 0.25  # of the questions. They judge the half-spaces, which learn the other rivals by heart
_OUTSIDE = 0.002  # of the labels, may lie outside a half-space
_FAINT = 0.1  # beside the cell that matters most. One that matters less is left out
_MOST_WEIGHTS, _NEAREST, _WIDENINGS, _MISSES = 400, 512, 8, 3
_ON_THE_FACE, _FOR_EACH_WEIGHT = 30, 4  # labels
_FEWEST_EXPECTED = 20  # labels that would pass the limit, if they were like their rivals
_EXACT = 1e-5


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


def _crossing(points: Array, shares: Array, ray: Array) -> Array | None:  # [B, D], [B], [D] -> [D + 1]
    """The face at which the ray from 0 leaves the mixes of the points, with at most these shares of each."""
    from scipy.optimize import linprog

    size = len(ray)
    reached = linprog(
        np.r_[np.zeros(len(points) + size), -1],
        A_eq=np.block([[points.T, np.eye(size), -ray[:, None]], [np.ones(len(points)), np.zeros(size + 1)]]),
        b_eq=np.r_[np.zeros(size), 1],
        # The play in each feature is a penalty on the weights, so the face comes in its simplest form.
        bounds=[*((0, share) for share in shares), *[(-1e-4, 1e-4)] * size, (None, None)],
        options={"presolve": False},
    )
    return reached.eqlin.marginals if reached.success else None


def _crowded_face(points: Array, scores: Array, ray: Array, spare: int) -> Array | None:  # [B, D], [B], [D] -> [D + 1]
    """Its weights and offset, if many points lie on it and at most `spare` beyond. High `scores` are likely near."""
    keys = points @ np.random.default_rng(0).random(len(ray))
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    points, scores, is_used = points[firsts], scores[firsts], np.zeros(len(firsts), bool)
    for _ in range(_WIDENINGS):
        is_used[np.argsort(np.where(is_used, np.inf, -scores))[: _NEAREST + spare]] = True
        # The ray's start is a point too, or the nearest few might all miss the ray.
        face = _crossing(np.vstack([points[is_used], 0 * ray]), np.append(counts[is_used] / (1 + spare), 1), ray)
        if face is None:
            break
        scores = points @ face[:-1] + face[-1]
        if not (scores[~is_used] > _EXACT).any():
            fewest = _ON_THE_FACE + _FOR_EACH_WEIGHT * (abs(face) > _EXACT).sum()
            return face if counts[abs(scores) < _EXACT].sum() >= fewest else None
    return None


class BoundFitter:
    """Holds the training pairs, each as a list of L features. A share `noise` of their labels may be wrong."""

    def __init__(self, questions: Array, labels: Array, like: Bounds, noise: float) -> None:  # [B, Q], [B, C]
        self._shapes, self._noise = [part.shape[1:] for part in like], noise
        self._sizes = [shape.numel() for shape in self._shapes]
        self._questions, self._first_asked = torch.tensor(questions.astype(np.int64)), sum(self._sizes[:2])
        self._labels = self._features(self._questions, torch.tensor(labels))
        self._usual = self._labels.flatten().bincount(minlength=sum(self._sizes)) / len(labels)

    def _features(self, questions: Tensor, answers: Tensor) -> Tensor:  # [B, Q], [B, C] -> [B, L]
        cells, (planes, alphabet, symbols) = answers.shape[1], self._shapes[1]
        kinds = [cells + at * alphabet + questions[:, at * cells : (at + 1) * cells] for at in range(planes)]
        asked = self._first_asked + alphabet * torch.arange(questions.shape[1]) + questions
        return torch.cat([*(kind * symbols + answers for kind in (torch.arange(cells), *kinds)), asked], 1)

    @torch.enable_grad()
    def _half_spaces(self, contests: Tensor, seed: int) -> Tensor:  # [M, 1 + R, L] -> [H, D]
        """The label comes first in its contest, and has to win it."""
        random, first, cells = torch.Generator().manual_seed(seed), self._first_asked, self._questions.shape[1]
        weights, offsets = torch.zeros(len(self._usual), _HALF_SPACES), -torch.ones(_HALF_SPACES)
        weights[: self._sizes[0]].normal_(std=0.1, generator=random)
        optimizer = torch.optim.Adam([weights.requires_grad_(), offsets.requires_grad_()], betas=(0.9, 0.95))
        costs = torch.tensor(_SPARSITY).repeat_interleave(torch.tensor(self._sizes))

        def energy(pairs: Tensor) -> Tensor:  # [B, R, L], with one question in a row -> [B, R]
            asked = _counted(pairs[:, :1, -cells:] - first, self._sizes[2]) @ weights[first:]
            held = _counted(pairs[..., :-cells], first) @ weights[:first]
            return F.softplus(held + (asked + offsets - self._usual @ weights)).sum(-1)

        for done in np.arange(_UPDATES) / _UPDATES:
            some = contests[torch.randint(len(contests), (_BATCH,), generator=random)]
            labels = self._labels[torch.randint(len(self._labels), (4 * _BATCH, 1), generator=random)]
            loss = _FIRST_COST ** (1 - done) * energy(labels).mean() - (-energy(some)).log_softmax(1)[:, 0].mean()
            optimizer.param_groups[0]["lr"] = _RATE * min(1, 4 * (1.02 - done))
            optimizer.zero_grad()
            (loss + costs @ weights.abs().sum(1)).backward()
            optimizer.step()
        return weights.detach().T

    def _mattering(self, weights: Tensor) -> Tensor:  # [D] -> [D]
        """Flags the features of the cells and planes that matter, but for the likeliest of each, which stays at 0."""
        sizes = [shape[1:].numel() for shape in self._shapes for _ in range(shape[0])]
        groups = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
        shares = self._usual / groups.bincount(self._usual)[groups]
        spreads = groups.bincount(shares * (weights - groups.bincount(shares * weights)[groups]).square()).sqrt()
        is_likeliest = torch.cat([torch.arange(len(part)) == part.argmax() for part in shares.split(sizes)])
        return (spreads > _FAINT * spreads[: self._shapes[0][0]].max())[groups] & (shares > 0) & ~is_likeliest

    def _bound(self, weights: Tensor, scores: Tensor, rivals: Tensor, owners: Tensor) -> Tensor | None:
        """The face between these rivals, [M, L], and the labels of their rows. No label's features sum to over 0."""
        matters = self._mattering(weights)
        if not 0 < (size := int(matters.sum())) <= _MOST_WEIGHTS:
            return None
        place = torch.where(matters, matters.cumsum(0) - 1, size)
        points, outside = (_counted(place[part], size + 1)[:, :size].double() for part in (self._labels, rivals))
        origin, spare = points[owners].mean(0), int(self._noise * len(points))
        face = _crowded_face((points - origin).numpy(), scores.numpy(), (outside.mean(0) - origin).numpy(), spare)
        if face is None:
            return None
        bound, face = torch.zeros(len(weights), dtype=torch.double), torch.tensor(face * (abs(face) > _EXACT))
        bound[matters] = face[:-1]
        bound[-self._shapes[2][1] :] += face[-1] - origin @ face[:-1]  # every question has one of its last cell's
        return bound

    def fit(self, rows: Array, answers: Array, seed: int) -> tuple[Bounds, Array]:  # [M], [M, R, C]
        """Bounds that rule out these rivals, scaled so that a change costs about 1. Also which are left, [M * R]."""
        labels, owners = self._labels, torch.tensor(rows).repeat_interleave(answers.shape[1])
        rivals = self._features(self._questions[owners], torch.tensor(answers).flatten(0, 1))
        contests = torch.cat([labels[rows, None], rivals.unflatten(0, answers.shape[:2])], 1)
        spaces = self._half_spaces(contests[int(_UNSEEN * len(rows)) :], seed)
        scores, theirs = (F.embedding_bag(part, spaces.T.contiguous(), mode="sum").T for part in (labels, rivals))
        is_past = theirs > scores.quantile(1 - _OUTSIDE - self._noise, 1, keepdim=True)
        fewest, unseen = 4 * self._noise + _FEWEST_EXPECTED / len(labels), 1 + int(_UNSEEN * len(rivals))
        is_left, kept, misses = torch.ones(len(rivals), dtype=torch.bool), [], 0
        for at in is_past[:, :unseen].sum(1).argsort(descending=True, stable=True):
            if misses == _MISSES or (is_past[at] & is_left)[:unseen].float().mean() < fewest + 2 * _OUTSIDE:
                continue
            bound = self._bound(spaces[at], scores[at], rivals[is_past[at]], owners[is_past[at]])
            misses = misses + 1 if bound is None else 0
            if bound is not None and (is_out := is_left & (bound[rivals].sum(1) > 10 * _EXACT)).float().mean() > fewest:
                changes = bound[: self._first_asked]
                kept.append(bound / changes[changes != 0].square().mean().sqrt())
                is_left &= ~is_out
        parts = (torch.stack(kept).float() if kept else torch.zeros(0, len(self._usual))).split(self._sizes, 1)
        weights, by_plane, asked = (part.view(len(kept), *shape) for part, shape in zip(parts, self._shapes, strict=True))
        return Bounds(weights, by_plane, -asked), is_left.numpy()
