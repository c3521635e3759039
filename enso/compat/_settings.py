"""Former names of `enso.solvers.settings`."""

from dataclasses import dataclass
from typing import Literal

from enso.parts.bounds import Weight, Whole
from enso.solvers.settings import FactorSettings


@dataclass(frozen=True)
class SolverSettings(FactorSettings):
    """The settings of Enso's first three samplers in one. Each takes its own from it, and ignores the others."""

    step_size: Weight = 0.01
    noise: Weight = 0.005
    latent_energy: Literal["consistency", "norm"] = "consistency"
    tp_iterations: Whole = 10
    decode: Literal["raw", "refined", "greedy"] = "greedy"
    start_scale: Weight = 1.0
    longest_step: Weight = 0.0
