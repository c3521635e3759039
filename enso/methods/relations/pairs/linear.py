"""Weighted sums over a pair, and those that its labels fix exactly or keep lowest.

A candidate's weight depends on its cell, and on what a plane of the question holds there, such as an item's size. So a
table of weights has W rows: one for each cell, and then one for each symbol of each plane. A target or a limit is a
sum over the question. D counts the features, which are the weights and then the question's Q * S. A pair is a list of
L of them. M counts questions, and R the counterexamples of each.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from enso.methods.relations.pairs.sums import can_eliminate
from enso.tasks.problem import Array

EXACT = 1e-5
_NEAREST, _WIDENINGS = 512, 8  # points that a linear program takes at first, and adds each time
_MOST_PRICES = 400  # the work grows with their cube
_CHANGED = 0.25  # of the counterexamples. A sum that fewer change may be fixed only because its features are rare
_ROUGHLY = 0.1  # of the counterexamples, may be cheaper than their labels by a least-squares guess at the prices


def counted(features: Tensor, count: int) -> Tensor:  # [..., L] -> [..., count]
    return torch.zeros(*features.shape[:-1], count).scatter_add_(-1, features, torch.ones(features.shape))


def usual_size(weights: Tensor) -> Tensor:
    return weights[weights != 0].square().mean().sqrt()


def _crossing(points: Array, shares: Array, start: Array, ray: Array) -> Array | None:  # [B, D], [B], [D] twice
    """The face, [D + 1], at which the ray leaves the mixes of the points, with at most these shares of each."""
    from scipy.optimize import linprog  # here, since only training needs it and it is slow to import

    size = len(ray)
    reached = linprog(
        np.r_[np.zeros(len(points) + size), -1],
        A_eq=np.block([[points.T, np.eye(size), -ray[:, None]], [np.ones(len(points)), np.zeros(size + 1)]]),
        b_eq=np.r_[start, 1],  # moving the points to the start would make them dense, and the solver twice as slow
        # The play in each feature is a penalty on the weights, so the face comes in its simplest form.
        bounds=[*((0, share) for share in shares), *[(-1e-4, 1e-4)] * size, (None, None)],
        options={"presolve": False},
    )
    return reached.eqlin.marginals if reached.success else None


def hull_face(points: Array, scores: Array, start: Array, ray: Array, spare: int) -> Array | None:  # as in `_crossing`
    """Where the ray leaves the hull of all but `spare` points: the face's weights, and its offset.

    Points with high `scores` are tried first.
    """
    keys = points @ np.random.default_rng(0).random(len(ray))
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    points, scores, is_used = points[firsts], scores[firsts], np.zeros(len(firsts), bool)
    # These surround the ray's start, or the few points that are tried might all miss the ray.
    is_high = points > points.mean(0)
    means = start + np.vstack([0 * ray, is_high.T @ (points - start) / is_high.sum(0).clip(1)[:, None]])
    for _ in range(_WIDENINGS):
        is_used[np.argsort(np.where(is_used, np.inf, -scores))[: _NEAREST + spare]] = True
        shares = np.append(counts[is_used] / (1 + spare), np.ones(len(means)))
        if (face := _crossing(np.vstack([points[is_used], means]), shares, start, ray)) is None:
            break
        scores = points @ face[:-1] + face[-1]
        if not (scores[~is_used] > EXACT).any():
            return face * (abs(face) > EXACT)
    return None


class Examples:
    """The training pairs, [B, Q] and [B, C], as features. A share `noise` of their labels may be wrong."""

    def __init__(self, questions: Array, labels: Array, planes: torch.Size, noise: float) -> None:  # [P, S, V]
        self.cells, self.noise, self._questions = labels.shape[1], noise, torch.tensor(questions.astype(np.int64))
        self.shapes = torch.Size([self.cells, planes[2]]), planes, torch.Size([questions.shape[1], planes[1]])
        self.sizes = [shape.numel() for shape in self.shapes]
        self.first_asked = sum(self.sizes[:2])
        self.labels = self.pairs(np.arange(len(labels)), labels[:, None])[:, 0]
        self.usual = self.labels.flatten().bincount(minlength=sum(self.sizes)) / len(labels)

    def pairs(self, rows: Array, answers: Array) -> Tensor:  # [M], [M, R, C] -> [M, R, L]
        questions, cells, (planes, alphabet, symbols) = self._questions[rows, None], self.cells, self.shapes[1]
        kinds = [cells + at * alphabet + questions[..., at * cells : (at + 1) * cells] for at in range(planes)]
        held = [kind * symbols + torch.tensor(answers) for kind in (torch.arange(cells), *kinds)]
        asked = self.first_asked + alphabet * torch.arange(questions.shape[-1]) + questions
        return torch.cat([*held, asked.expand(*answers.shape[:2], -1)], -1)

    def by_feature(self, pairs: Tensor) -> Any:  # [N, L] -> [N, D]
        """Counts the pairs' features in a sparse matrix, from which a sum over a few of them is quick to read."""
        from scipy.sparse import csr_array

        starts = pairs.shape[1] * np.arange(len(pairs) + 1, dtype=np.int32)
        parts = np.ones(pairs.numel(), np.float32), pairs.int().numpy().ravel(), starts
        return csr_array(parts, (len(pairs), len(self.usual))).tocsc()

    @cached_property
    def label_counts(self) -> Any:  # [B, D]
        return self.by_feature(self.labels)

    def _counted(self, pairs: Tensor) -> Iterator[Tensor]:  # [N, L] -> each [some rows, D']
        """Counts the features that labels have, in pairs that have no others."""
        place = (self.usual > 0).cumsum(0) - 1
        return (counted(place[some], int(place[-1]) + 1) for some in pairs.split(4096))

    def as_tables(self, sums: Tensor) -> tuple[Tensor, Tensor]:  # [K, D] -> weights, [K, W, V]; targets, [K, Q, S]
        weights, asked = sums.tensor_split([self.first_asked], 1)
        return weights.unflatten(1, (-1, self.shapes[0][1])), -asked.unflatten(1, self.shapes[2])

    @cached_property
    def moments(self) -> Tensor | None:  # -> [D', D']
        """Of the features that labels have, unless those are too many."""
        if not can_eliminate(int(self.usual.count_nonzero()), len(self.labels)):
            return None
        return torch.as_tensor(sum((part.T @ part).double() for part in self._counted(self.labels))) / len(self.labels)

    def with_unseen(self, sums: Tensor) -> Tensor:  # [D', K] -> [D, K]
        return sums.new_zeros(len(self.usual), sums.shape[1]).index_put((self.usual > 0,), sums)

    @cached_property
    def _fixed_sums(self) -> Tensor:  # -> [D, K]
        """Those that are 0 for all labels. With no planes, `fit_equalities` has found them already."""
        if not self.sizes[1] or self.moments is None:
            return torch.zeros(len(self.usual), 0)
        squares, axes = torch.linalg.eigh(self.moments)
        return self.with_unseen(axes[:, squares < EXACT / len(self.labels)])

    def equalities(self, rows: Array, answers: Array) -> tuple[Tensor, Tensor]:  # [M], [M, R, C]
        """The fixed sums that many of these counterexamples change, scaled so that changing a cell costs about 1."""
        sums, others, count = self._fixed_sums, self.pairs(rows, answers), answers[..., 0].size
        if sums.numel():
            known, seen = others[(self.usual[others] > 0).all(-1)], sums[self.usual > 0]
            errors = torch.cat([part.double() @ seen for part in self._counted(known)])
            squares, mixes = torch.linalg.eigh(errors.T @ errors / count)
            is_changed = ((errors @ mixes).abs() > 100 * EXACT).sum(0) > _CHANGED * count
            changes = (others != self.labels[rows, None])[..., : self.cells].sum() / count
            sums = sums @ mixes[:, is_changed] * (changes / is_changed.sum() / squares[is_changed]).sqrt()
        return self.as_tables(sums.T)

    def _surplus(self, rows: Array, answers: Array) -> Tensor:  # [M], [M, R, C] -> [M, R, W * V]
        """How much more often a label has each of the answer's features than its counterexample has."""
        pairs = self.labels[rows, None], self.pairs(rows, answers)
        return torch.sub(*(counted(part[..., : -self.shapes[2][0]], self.first_asked) for part in pairs))

    def share_undercut(self, prices: Tensor, rows: Array, answers: Array) -> float:  # [W, V], [M], [M, R, C]
        """Of these rows, those with a counterexample that is cheaper than the label."""
        return float((self._surplus(rows, answers) @ prices.flatten().float() > 100 * EXACT).any(1).float().mean())

    def prices(self, rows: Array, answers: Array) -> Tensor | None:  # [M], [M, R, C] -> [W, V]
        """The simplest weights by which none of these answers is cheaper than its label, and most are dearer."""
        surplus = self._surplus(rows, answers).flatten(0, 1)
        is_used = surplus.any(0)
        points = surplus[surplus.any(1)][:, is_used].double().numpy()
        if not 0 < points.shape[1] <= _MOST_PRICES:
            return None
        scores = points @ np.linalg.solve(points.T @ points + np.eye(points.shape[1]), -points.sum(0))
        if (scores > 0).mean() > _ROUGHLY:
            return None
        face = hull_face(points, scores, np.zeros(points.shape[1]), -points.mean(0), int(self.noise * len(points)))
        if face is None or face[-1] or (points @ face[:-1] < -10 * EXACT).mean() < 0.5:
            return None
        prices = torch.zeros(len(is_used), dtype=torch.double).masked_scatter(is_used, torch.tensor(face))
        return (prices / usual_size(prices)).view(-1, self.shapes[0][1])
