"""How to solve, and what a solver gives back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from enso.parts.bounds import Count, Weight
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class FactorSettings:
    """The factor model's chains. They stand apart from its sampler, since the kernel runs without torch."""

    steps: Count = 1024
    chains: Count = 1
    select: Literal["energy", "vote", "learned"] = "energy"
    noise_scale: Weight = 1.0
    feedback_scale: Weight = 1.0
    hold: Weight = 0.0
    fatigue: tuple[tuple[Count, Weight], ...] = ()  # (steps remembered, strength)
    check_every: Count = 8
    backend: Literal["auto", "fused", "torch"] = "auto"
    consistency_weight: Weight = 0.0
    constraint_weight: Weight = 0.0

    @property
    def feedback_terms(self) -> Floats:  # [2, T]
        """Rates and strengths of the running averages of a chain's own choices, which push it along `u`.

        `hold` pulls towards the current choice, as training pulled towards the solution. Each
        `fatigue` pushes away from what has long been chosen and has led to no valid grid.
        """
        tiring = [(min(1.0, self.check_every / steps), -strength) for steps, strength in self.fatigue]
        terms = [(1.0, self.hold), *tiring]
        return np.ascontiguousarray((np.array(terms) * [1, self.feedback_scale]).T, np.float32)


@dataclass
class Chains:
    """Where each chain of each board ended."""

    logits: Floats  # [B, R, C, V]
    energies: Floats  # [B, R]
    steps: NDArray[np.int64]  # [B, R]
    latent_variance: Floats  # [B, R]
    cell_latents: Floats | None = None  # [B, R, C, D], of each cell's chosen candidate
    earlier: dict[int, Grids] = field(default_factory=dict)  # the answers, [B, C], at smaller step budgets
    rules: Rules = CLASSIC

    @cached_property
    def grids(self) -> Grids:  # [B, R, C]
        return np.asarray(self.logits.argmax(-1) + 1, np.min_scalar_type(self.logits.shape[-1]))


@dataclass
class Answers:
    grids: Grids  # [B, C]
    entropy: Floats  # [B, C]
    figures: dict[str, NDArray[np.floating | np.integer]]  # each [B]: steps, energy and so on
    alternatives: dict[str, Grids] = field(default_factory=dict)  # what other ways of choosing give
    options: Grids | None = None  # [B, R, C], when there was a choice
    earlier: dict[int, Grids] = field(default_factory=dict)
    readings: Grids | None = None  # [B, C], what the CNN read before any reasoning
    reasoned: Grids | None = None  # [B, C], the model's own output, if `grids` was decoded further
    has_beliefs: bool = True  # else the choices are hard, and `entropy` means nothing


def smaller_budgets(steps: int) -> list[int]:
    """The budgets at which accuracy is also reported: powers of four, then the whole."""
    return [4**power for power in range(1, 16) if 4**power < steps] + [steps]
