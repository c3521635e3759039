"""Sums over the answer that no label takes past a limit: "at most three in a room", or "enough people on each day".

Half-spaces that tell labels from counterexamples are the first guesses. Each is then moved onto a face of the
labels' convex hull. That is a *bound* if many labels lie on it, since a habit thins out instead.
Shapes are as in `linear`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.methods.relations.pairs.half_spaces import fit_half_spaces
from enso.methods.relations.pairs.linear import EXACT, Examples, counted, hull_face, usual_size
from enso.methods.relations.significance import evidence_needed
from enso.tasks.problem import Array

# These were chosen on generated rosters, seatings, packings and Binairos.
_STEADY = 0.5  # a sum's variance in labels, beside that in counterexamples
_UNSEEN = 0.25  # of the questions. They judge the half-spaces, which learn the other counterexamples by heart
_OUTSIDE = 0.002  # of the labels, may lie outside a guess
_FAINT, _MOST_WEIGHTS = 0.05, 256  # a weight that is fainter, beside the largest, is left out
_MOST_WASTE = 3 * _MOST_WEIGHTS**2  # the summed squares of the sizes of guesses that fail. Small ones are always tried
_ON_THE_FACE, _FOR_EACH_WEIGHT = 30, 4  # labels
_GUESSES = 2**30  # that gradients are taken to try
_WORTH = 30  # counterexamples that a bound rules out, for each new label that it may refuse


def _steady_sums(examples: Examples, others: Tensor) -> Tensor:  # [M, R, L] -> [H, D]
    """Simple sums, with each sign, that the question predicts far better in labels than in counterexamples.

    They show the bounds of a large answer, where those are so unlike labels that gradients stop at a mere count.
    """
    if (moments := examples.moments) is None:
        return torch.zeros(0, len(examples.usual))
    is_own = examples.usual[: examples.sizes[0]] > 0
    own, first = int(is_own.sum()), int((examples.usual[: examples.first_asked] > 0).sum())
    predictor = torch.linalg.pinv(moments[first:, first:], 1e-9, hermitian=True) @ moments[first:, :own]
    held = counted(others[..., : examples.cells], examples.sizes[0])[..., is_own]
    held = (held - held.mean(1, keepdim=True)).flatten(0, 1)
    variances, axes = torch.linalg.eigh((held.T @ held).double() / len(held))
    whitening = axes[:, variances > 1e-3] / variances[variances > 1e-3].sqrt()
    errors = moments[:own, :own] - moments[:own, first:] @ predictor
    shares, mixes = torch.linalg.eigh(whitening.T @ errors @ whitening)
    sums = torch.linalg.qr(whitening @ mixes[:, shares < _STEADY]).Q
    for _ in range(100):  # the quartimax rotation
        left, _, right = torch.linalg.svd(sums.T @ sums**3)
        sums = sums @ left @ right
    sums = sums * (sums.abs() > 0.25 * sums.abs().amax(0))
    sums = examples.with_unseen(torch.vstack([sums, sums.new_zeros(first - own, sums.shape[1]), -predictor @ sums]))
    return torch.vstack([sums.T, -sums.T]).float()


def _mattering(examples: Examples, guess: Tensor) -> Tensor:  # [D] -> [D]
    """Flags the candidates that stand out in their cell, and the planes and cells of the question that matter.

    Those come whole, since gradients seldom reach a rare symbol. Only the likeliest feature stays at 0.
    """
    parts = zip(guess.split(examples.sizes), examples.usual.split(examples.sizes), examples.shapes, strict=True)
    (own, usual), *rest = ((part.view(shape).flatten(1), seen.view(shape).flatten(1)) for part, seen, shape in parts)
    own = (own - own.where(usual > 0, torch.nan).nanmedian(1, keepdim=True).values).abs()
    sizes = [own.maximum(own.amax(1, keepdim=True) / 3)]
    for part, seen in rest:
        shares = seen / seen.sum(1, keepdim=True)
        spreads = (shares * (part - (shares * part).sum(1, keepdim=True)).square()).sum(1, keepdim=True).sqrt()
        sizes.append((spreads / 2).expand(part.shape).scatter(1, seen.argmax(1, keepdim=True), 0))
    size = torch.cat([part.flatten() for part in sizes]) * (examples.usual > 0)
    crowded_out = size.sort(descending=True).values[_MOST_WEIGHTS:][:1].sum()
    return size > max(_FAINT * size[: examples.first_asked].max(), crowded_out)


def _face(examples: Examples, matters: Tensor, scores: Tensor, outside: Array, owners: Array) -> Tensor | None:
    """The weights, [D], of the face between the labels of the `owners` and a point `outside`.

    That point has only the features that matter. No label's sum is over 0.
    """
    points = examples.label_counts[:, matters.numpy()].toarray("C").astype(float)
    start, spare = points[owners].mean(0), int(examples.noise * len(points))
    if (face := hull_face(points, scores.numpy(), start, outside - start, spare)) is None:
        return None
    bound = torch.zeros(len(matters), dtype=torch.double).masked_scatter(matters, torch.tensor(face))
    bound[-examples.shapes[2][1] :] += face[-1]  # each pair has one of the last cell's features
    return bound


def _totals(bound: Tensor, counts: Any) -> Tensor:  # [D], [N, D] -> [N]
    used = np.flatnonzero(bound)
    return torch.from_numpy(counts[:, used] @ bound.numpy()[used])


def _are_on_the_face(bound: Tensor, counts: Any) -> Tensor:  # [D], [N, D] -> [N]
    return _totals(bound, counts).abs() < 10 * EXACT


def _is_a_rule(examples: Examples, bound: Tensor, matters: Tensor, ruled_out: float) -> bool:
    """Whether many labels lie on the face, and few limits rest on one, which they would have refused as new."""
    is_on_the_face = _are_on_the_face(bound, examples.label_counts).numpy()
    limits = examples.first_asked + np.flatnonzero(matters[examples.first_asked :])
    lonely = (is_on_the_face @ examples.label_counts[:, limits] == 1).sum()
    is_crowded = is_on_the_face.sum() >= _ON_THE_FACE + _FOR_EACH_WEIGHT * int(bound[matters].count_nonzero())
    return bool(is_crowded and ruled_out > _WORTH * lonely / len(examples.labels))


def _new_share(passes: Tensor, is_out: Tensor) -> float:  # [M], [K, M]
    """Of the counterexamples, those that a bound rules out beside the known ones.

    If those leave too few to tell by, it is enough that the bound is unlike each of them.
    """
    if is_out.any(0).float().mean() < 0.95:
        return float((passes & ~is_out.any(0)).float().mean())
    return float((passes & ~is_out).float().mean(1).min() - 0.2 * passes.float().mean())


def _reach(bound: Tensor, labels: Any, others: Any) -> float:  # [D], [B, D], [M, D]
    """How often labels lie on the face, beside counterexamples, up to 1. A habit has thinned them out already."""
    ours, theirs = (_are_on_the_face(bound, part).float().mean() for part in (labels, others))
    return float(ours / max(ours, theirs))


def fit_bounds(examples: Examples, rows: Array, answers: Array, seed: int) -> tuple[Tensor, Array]:  # [M], [M, R, C]
    """Finds bounds that rule out these counterexamples, [K, D], and flags those that are left, [M * R]."""
    labels, others, unseen = examples.labels, examples.pairs(rows, answers), int(_UNSEEN * len(rows))
    learned = fit_half_spaces(examples, torch.cat([labels[rows, None], others], 1)[unseen:], seed)
    guesses, owners = torch.vstack([learned, _steady_sums(examples, others)]), rows.repeat(answers.shape[1])
    others, unseen = others.flatten(0, 1), 1 + unseen * answers.shape[1]
    scores, theirs = (F.embedding_bag(part, guesses.T.contiguous(), mode="sum").T for part in (labels, others))
    is_past = theirs > scores.quantile(1 - _OUTSIDE - examples.noise, 1, keepdim=True)
    fewest = 4 * examples.noise + evidence_needed(_GUESSES) / len(labels)
    counts, kept, is_out, wasted = examples.by_feature(others), guesses[:0], is_past[:0], 0
    # The steady sums come last, since one may mix two bounds.
    for at in sorted(range(len(guesses)), key=lambda at: (at >= len(learned), -int(is_past[at, :unseen].sum()))):
        size, past = int((matters := _mattering(examples, guesses[at])).sum()), is_past[at]
        is_affordable = size <= _MOST_WEIGHTS / 4 or wasted + size**2 <= _MOST_WASTE
        is_promising = _new_share(past[:unseen], is_out[:, :unseen]) > fewest + 2 * _OUTSIDE
        if not (is_affordable and is_promising and 0 < size <= _UNSEEN * past.sum()):
            continue
        outside = past.double().numpy() @ counts[:, matters.numpy()] / int(past.sum())
        bound = _face(examples, matters, scores[at], outside, owners[past.numpy()])
        if bound is None or not _is_a_rule(examples, bound, matters, float(past.float().mean())):
            wasted += size**2
            continue
        passes = _totals(bound, counts) > 10 * EXACT
        if _new_share(passes, is_out) * _reach(bound, examples.label_counts, counts) > fewest:
            kept = torch.vstack([kept, bound / usual_size(bound[: examples.first_asked])])
            is_out = torch.vstack([is_out, passes])
    return kept, ~is_out.any(0).numpy()


def fit_counts(labels: Array, others: Array, symbols: int) -> list[tuple[int, int, int]]:  # [B, C], [M, C]
    """Bounds on how often a symbol occurs, each as the symbol, a sign, and the limit of its count times that sign.

    Symbols that share a limit pool their evidence, so "at most three of any" is found where each alone is rare.
    """
    ours, theirs = ((rows[..., None] == np.arange(symbols)).sum(1) for rows in (labels, others))
    found, needed = [], evidence_needed(2 * symbols * labels.size)
    for sign in (1, -1):
        limits = (sign * ours).max(0)
        for limit in np.unique(limits).tolist():
            is_alike = limits == limit
            on_the_face = (sign * ours[:, is_alike] == limit).any(1).sum()
            expected = (sign * theirs[:, is_alike] > limit).any(1).mean() * len(labels)
            if on_the_face >= _ON_THE_FACE + _FOR_EACH_WEIGHT * labels.shape[1] and expected >= needed:
                found += [(symbol, sign, limit) for symbol in np.flatnonzero(is_alike).tolist()]
    return found
