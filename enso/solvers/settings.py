"""How to solve, and what a solver gives back."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from enso.bounds import Count, Weight, Whole
from enso.sudoku.rules import Grids

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class SolverSettings:
    """`docs/config.md` says which models use which setting."""

    steps: Count = 1024
    chains: Count = 1
    select: Literal["energy", "vote", "learned"] = "energy"
    noise_scale: Weight = 1.0
    check_every: Count = 8
    backend: Literal["auto", "fused", "torch"] = "auto"
    consistency_weight: Weight = 0.0
    constraint_weight: Weight = 0.0
    step_size: Weight = 0.01
    noise: Weight = 0.005
    latent_energy: Literal["consistency", "norm"] = "consistency"
    tp_iterations: Whole = 10
    decode: Literal["raw", "refined", "greedy"] = "greedy"


@dataclass
class Chains:
    """Where each chain of each board ended."""

    logits: Floats  # [B, R, C, V]
    energies: Floats  # [B, R]
    steps: NDArray[np.int64]  # [B, R]
    latent_variance: Floats  # [B, R]
    cell_latents: Floats | None = None  # [B, R, C, D], of each cell's chosen candidate
    earlier: dict[int, Grids] = field(default_factory=dict)  # the answers, [B, C], at smaller step budgets

    @property
    def grids(self) -> Grids:  # [B, R, C]
        return np.asarray(self.logits.argmax(-1) + 1, np.uint8)


@dataclass
class Answers:
    grids: Grids  # [B, C]
    figures: dict[str, NDArray[np.floating | np.integer]]  # each [B]: steps, energy and so on
    alternatives: dict[str, Grids] = field(default_factory=dict)  # what other ways of choosing give
    options: Grids | None = None  # [B, R, C], when there was a choice
    earlier: dict[int, Grids] = field(default_factory=dict)


def smaller_budgets(steps: int) -> list[int]:
    """The budgets at which accuracy is also reported: powers of four, then the whole."""
    return [4**power for power in range(1, 16) if 4**power < steps] + [steps]
