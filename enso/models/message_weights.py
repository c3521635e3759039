"""The general model's parameters as plain arrays. It imports no torch, so that solving needs none."""

from dataclasses import dataclass

from enso.problems.layout import Floats
from enso.problems.problem import KINDS, Flags, Problem

# The columns of `MessageWeights.replies`. After `UNITS`, each hidden unit has (rival, own, bias, out).
RIVAL, OWN, BIAS, SHARPNESS, GAIN_BY_SHAPE, OWN_BY_SHAPE, BIAS_BY_SHAPE, UNITS = 0, 1, 2, 3, 4, 8, 12, 16
UNIT = 4
COUNTS = 3  # the energy tells apart none chosen, one, and more
LARGEST_POWER = 100.0  # of two, in a group's soft maximum: sums of such stay finite
MOST_UNITS = 256


@dataclass(frozen=True)
class MessageWeights:
    """The parameters of `enso.models.general.GeneralModel`."""

    replies: Floats  # [3, UNITS + 4 K]
    verdicts: Floats  # [3, COUNTS], the log-odds that such a group is a chain's and not a solution's

    def __post_init__(self) -> None:
        """The kernel checks no bounds, so a file's shapes must be right."""
        fits = self.replies.shape == (len(KINDS), UNITS + UNIT * self.units) and 0 < self.units <= MOST_UNITS
        if not fits or self.verdicts.shape != (len(KINDS), COUNTS):
            raise ValueError("the shapes of the weights do not fit together")

    @property
    def units(self) -> int:
        return (self.replies.shape[-1] - UNITS) // UNIT

    @property
    def energies(self) -> Floats:  # [3, COUNTS]
        """From 0 to 1. A state that solutions also show has log-odds near 0, which is why they count from 1."""
        return (self.verdicts - 1).clip(0, 1)

    def group_energies(self, problem: Problem, is_chosen: Flags) -> Floats:  # [N] -> [F]
        return self.energies[problem.kinds, (problem.counts(is_chosen) - problem.quotas + 1).clip(0, COUNTS - 1)]
