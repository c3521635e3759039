"""How much evidence a rule needs."""

from typing import Any

import numpy as np

LEVEL, _INDEPENDENCE = 0.05, 0.8


def evidence_needed(candidates: Any) -> Any:
    """The one test of evidence: a rule must be so many nats likelier than luck, if it is the best of so many.

    A rule that no example breaks has a nat for each example that chance would have had break it. The level is
    corrected as by Bonferroni, but candidates overlap, and so count for less than their number.
    """
    return -np.log(LEVEL) + _INDEPENDENCE * np.log(np.maximum(1.0, candidates))
