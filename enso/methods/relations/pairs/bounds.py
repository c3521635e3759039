"""Weighted sums over the answer that labels keep low: bounds and prices.

A *bound* is a sum that no label takes past a limit: "at most three in a room", or "enough people on each day". A
product of soft half-spaces learns to tell labels from their rivals. Each half-space is then moved onto a face of the
labels' convex hull. It is a bound if many labels lie on that face, since a habit thins out instead.

*Prices* make a sum in which no rival is lower than its label, such as the value that a knapsack leaves behind.

A candidate's weight depends on its cell, and on what a plane of the question holds there, such as an item's size. So
a table of weights has W rows: one for each cell, and then one for each symbol of each plane. A limit is a sum over the
question. D counts the features: the weights, and then the question's Q * S.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.tasks.problem import Array

# These were chosen on generated rosters, packings and Binairos.
_HALF_SPACES, _UPDATES, _BATCH, _RATE = 48, 400, 64, 0.1
_SPARSITY = (3e-4, 9e-4, 6e-4)  # of the cells, the planes and the question
_FIRST_COST = 0.01  # of a label outside a half-space. It grows to 1
_UNSEEN = 0.25  # of the questions. They judge the half-spaces, which learn the other rivals by heart
_OUTSIDE = 0.002  # of the labels, may lie outside a half-space
_FAINT = 0.1  # beside the cell that matters most. One that matters less is left out
_MOST_WEIGHTS, _NEAREST, _WIDENINGS, _MISSES = 400, 512, 8, 3
_ON_THE_FACE, _FOR_EACH_WEIGHT = 30, 4  # labels
_FEWEST_EXPECTED = 20  # labels that would pass the limit, if they were like their rivals
_ROUGHLY = 0.1  # of the rivals, may be cheaper than their labels by a least-squares guess at the prices
_MOST_FEATURES, _CHANGED = 2500, 0.25
_EXACT = 1e-5


def weights_for(table: Tensor, question: Tensor, cells: int, alphabet: int) -> Tensor:  # [..., W, V] -> [..., C, V]
    weights = table[..., :cells, :]
    for first, plane in zip(range(cells, table.shape[-2], alphabet), question.split(cells), strict=False):
        weights = weights + table[..., first + plane, :]
    return weights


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


def _face(points: Array, scores: Array, ray: Array, spare: int) -> Array | None:  # [B, D], [B], [D] -> [D + 1]
    """Its weights and offset, with at most `spare` points beyond it. Those with high `scores` are tried first."""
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
            return face * (abs(face) > _EXACT)
    return None


def _usual_size(weights: Tensor) -> Tensor:
    return weights[weights != 0].square().mean().sqrt()


class LinearFitter:
    """Holds the training pairs, [B, Q] and [B, C], as lists of L features. A share `noise` of them may be wrong."""

    def __init__(self, questions: Array, labels: Array, planes: torch.Size, noise: float) -> None:  # [P, S, V]
        self._shapes = torch.Size([labels.shape[1], planes[2]]), planes, torch.Size([questions.shape[1], planes[1]])
        self._sizes, self._noise = [shape.numel() for shape in self._shapes], noise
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

    def _bound(self, weights: Tensor, scores: Tensor, rivals: Tensor, owners: Tensor) -> Tensor | None:  # -> [D]
        """The face between these rivals, [M, L], and the labels of their rows. No label's features sum to over 0."""
        matters = self._mattering(weights)
        if not 0 < (size := int(matters.sum())) <= min(_MOST_WEIGHTS, _UNSEEN * len(rivals)):
            return None
        place = torch.where(matters, matters.cumsum(0) - 1, size)
        points, outside = (
            _counted(place[part], size + 1)[:, :size].double().numpy() for part in (self._labels, rivals)
        )
        origin = points[owners.numpy()].mean(0)
        face = _face(points - origin, scores.numpy(), outside.mean(0) - origin, int(self._noise * len(points)))
        if face is None:
            return None
        bound = torch.zeros(len(weights), dtype=torch.double).masked_scatter(matters, torch.tensor(face))
        bound[-self._shapes[2][1] :] += face[-1] - origin @ face[:-1]  # each pair has one of the last cell's features
        on_the_face = (bound[self._labels].sum(1).abs() < 10 * _EXACT).sum()
        return bound if on_the_face >= _ON_THE_FACE + _FOR_EACH_WEIGHT * np.count_nonzero(face) else None

    def _rivals(self, rows: Array, answers: Array) -> tuple[Tensor, Tensor]:  # [M], [M, R, C] -> [M * R], [M * R, L]
        owners = torch.tensor(rows).repeat_interleave(answers.shape[1])
        return owners, self._features(self._questions[owners], torch.tensor(answers).flatten(0, 1))

    @cached_property
    def _fixed_sums(self) -> Tensor:  # -> [D, K]
        """Those that are 0 for all labels. Without planes they are the balances, which are known already."""
        is_seen = self._usual > 0
        size, place = int(is_seen.sum()), is_seen.cumsum(0) - 1
        if not self._sizes[1] or size > min(_MOST_FEATURES, len(self._labels) / 2):
            return torch.zeros(len(is_seen), 0, dtype=torch.double)
        parts = (_counted(place[some], size) for some in self._labels.split(4096))
        squares, axes = torch.linalg.eigh(sum((part.T @ part).double() for part in parts))
        return axes[:, squares < _EXACT][place] * is_seen[:, None]

    def _as_tables(self, sums: Tensor) -> tuple[Tensor, Tensor]:  # [K, D] -> weights, [K, W, V]; limits, [K, Q, S]
        weights, asked = sums.tensor_split([self._first_asked], 1)
        return weights.unflatten(1, (-1, self._shapes[0][1])), -asked.unflatten(1, self._shapes[2])

    def balances(self, rows: Array, answers: Array) -> tuple[Tensor, Tensor]:  # [M], [M, R, C]
        """The fixed sums that many of these rivals change, scaled so that changing a cell costs about 1."""
        sums, rivals = self._fixed_sums, self._rivals(rows, answers)[1]
        if sums.numel():
            errors = F.embedding_bag(rivals[(self._usual[rivals] > 0).all(1)], sums, mode="sum")
            squares, mixes = torch.linalg.eigh(errors.T @ errors / len(rivals))
            is_changed = ((errors @ mixes).abs() > 100 * _EXACT).sum(0) > _CHANGED * len(rivals)
            changes = (rivals != self._labels[rows.repeat(answers.shape[1])])[:, : answers.shape[2]].sum() / len(rivals)
            sums = sums @ mixes[:, is_changed] * (changes / is_changed.sum() / squares[is_changed]).sqrt()
        return self._as_tables(sums.T)

    def bounds(self, rows: Array, answers: Array, seed: int) -> tuple[Tensor, Tensor, Array]:  # [M], [M, R, C]
        """Those that rule out these rivals, scaled as balances are. Also which rivals are left, [M * R]."""
        labels, (owners, rivals), unseen = self._labels, self._rivals(rows, answers), int(_UNSEEN * len(rows))
        contests = torch.cat([labels[rows, None], rivals.unflatten(0, answers.shape[:2])], 1)
        spaces = self._half_spaces(contests[unseen:], seed)
        scores, theirs = (F.embedding_bag(part, spaces.T.contiguous(), mode="sum").T for part in (labels, rivals))
        is_past = theirs > scores.quantile(1 - _OUTSIDE - self._noise, 1, keepdim=True)
        fewest, unseen = 4 * self._noise + _FEWEST_EXPECTED / len(labels), 1 + unseen * answers.shape[1]
        is_left, kept, misses = torch.ones(len(rivals), dtype=torch.bool), spaces[:0], 0
        for at in is_past[:, :unseen].sum(1).argsort(descending=True, stable=True):
            if misses == _MISSES or (is_past[at] & is_left)[:unseen].float().mean() < fewest + 2 * _OUTSIDE:
                continue
            bound = self._bound(spaces[at], scores[at], rivals[is_past[at]], owners[is_past[at]])
            misses = misses + 1 if bound is None else 0
            if bound is not None and (is_out := is_left & (bound[rivals].sum(1) > 10 * _EXACT)).float().mean() > fewest:
                kept, is_left = torch.vstack([kept, bound / _usual_size(bound[: self._first_asked])]), is_left & ~is_out
        return *self._as_tables(kept), is_left.numpy()

    def _savings(self, rows: Array, answers: Array) -> Tensor:  # [M], [M, R, C] -> [M * R, W * V]
        """How much more often each label has a feature than its rival."""
        (owners, rivals), cells = self._rivals(rows, answers), self._questions.shape[1]
        return torch.sub(*(_counted(part[:, :-cells], self._first_asked) for part in (self._labels[owners], rivals)))

    def share_undercut(self, prices: Tensor, rows: Array, answers: Array) -> float:
        """Of these rows, those with a rival that is cheaper than the label."""
        saved = self._savings(rows, answers) @ prices.flatten().float()
        return float((saved.view(answers.shape[:2]) > 100 * _EXACT).any(1).float().mean())

    def prices(self, rows: Array, answers: Array) -> Tensor | None:  # [M], [M, R, C] -> [W, V]
        """The simplest by which none of these rivals is cheaper than its label, and most are dearer."""
        savings = self._savings(rows, answers)
        is_used = savings.any(0)
        points = savings[savings.any(1)][:, is_used].double().numpy()
        if not 0 < points.shape[1] <= _MOST_WEIGHTS:
            return None
        scores = points @ np.linalg.solve(points.T @ points + np.eye(points.shape[1]), -points.sum(0))
        if (scores > 0).mean() > _ROUGHLY:
            return None
        face = _face(points, scores, -points.mean(0), int(self._noise * len(points)))
        if face is None or face[-1] or (points @ face[:-1] < -10 * _EXACT).mean() < 0.5:
            return None
        prices = torch.zeros(len(is_used), dtype=torch.double).masked_scatter(is_used, torch.tensor(face))
        return (prices / _usual_size(prices)).view(-1, self._shapes[0][1])
