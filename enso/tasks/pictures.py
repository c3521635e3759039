"""What a picture of an answer shows. `enso.report` and the page draw it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sketch:
    """Labelled places: a grid of `columns`, or with no columns, a ring. An empty list means none."""

    columns: int
    labels: Sequence[str]
    is_given: Sequence[bool] = ()
    is_faulty: Sequence[bool] = ()
    regions: Sequence[int] | None = None  # a heavy line parts places of different regions
    cages: Sequence[int] = ()  # a light line surrounds each cage; 0 is none
    notes: dict[int, str] = field(default_factory=dict)  # small, in a place's corner
    hues: Sequence[int] = ()  # 0 is none
    edges: Sequence[tuple[int, int]] = ()
    place_of_candidate: NDArray[np.int64] | None = None  # for the first candidates, if each has one place
