"""How much evidence a rule needs, and the held-out figures of a verdict."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

LEVEL, _INDEPENDENCE = 0.05, 0.8
FOLDS = "folds/"  # what the figures of cross-validation start with


def evidence_needed(candidates: Any) -> Any:
    """The one test of evidence: a rule must be so many nats likelier than luck, if it is the best of so many.

    A rule that no example breaks has a nat for each example that chance would have had break it. The level is
    corrected as by Bonferroni, but candidates overlap, and so count for less than their number.
    """
    return -np.log(LEVEL) + _INDEPENDENCE * np.log(np.maximum(1.0, candidates))


def held_out_shares(figures: dict[str, float], own: Collection[str] = ()) -> defaultdict[str, float]:
    """A test's figures by their short names. With cross-validation, its rows count too, but for the model's `own`."""
    shares = defaultdict(float, {name.removeprefix("test/"): value for name, value in figures.items()})
    tested, more = shares["puzzles"], shares[f"{FOLDS}puzzles"]
    for name in [name for name in shares if FOLDS + name in shares and name not in own]:
        shares[name] = (tested * shares[name] + more * shares[FOLDS + name]) / (tested + more)
    shares["puzzles"] = tested + more
    return shares
