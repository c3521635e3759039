"""The model's weights and the search's hyperparameters as plain arrays, and the one vector that holds them all."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from enso.methods.general.layout import SHAPES
from enso.samplers.answers import Floats
from enso.system.settings import Positive, Weight
from enso.tasks.problem import KINDS, Flags, Problem

# The columns of `MessageWeights.replies`. After `UNITS`, each hidden unit has (rival, own, bias, out).
RIVAL, OWN, BIAS, SHARPNESS, GAIN_BY_SHAPE, OWN_BY_SHAPE, BIAS_BY_SHAPE, UNITS = 0, 1, 2, 3, 4, 8, 12, 16
UNIT = 4
COUNTS = 3  # the energy tells apart none chosen, one, and more
LARGEST_POWER = 100.0  # of two, in a group's soft maximum: sums of such stay finite
MOST_UNITS = 256
# The places in the vector of `Hyperparameters`'s numbers, of the energies and of the replies.
NOISE, HOLD, GAIN, RECOIL, FOCUS, PENALTY, PRESS, PENALTY_TIME, LIMIT = 0, 2, 4, 6, 8, 10, 13, 14, 15
LASTING, LASTING_TIME, BOOST, ENERGIES = 16, 19, 20, 21
REPLIES = ENERGIES + len(KINDS) * COUNTS
MOST_BOOSTING = 20.0  # penalty beyond this boosts a reply no further
LEANS = (0.0, -1.0, 1.0)  # the way in which a lasting weight pushes each kind's members
# How far tuning and variety move a number. The regime's are spreads of logarithms.
_REGIME_SPREADS: tuple[float, ...] = (0.3, 0.3, 0.3, 0.3, 0.02, 0.02, 0.2, 0.2, 0.14, 0.14)  # up to PENALTY
_REGIME_SPREADS += (0.25, 0.25, 0.25, 0.25, 0.3, 0.2, 0.4, 0.4, 0.4, 0.4, 0.25)
_LINEAR_SPREADS = (0.014, 0.014, 0.14, 0.14) + (0.028,) * SHAPES + (0.02,) * SHAPES + (0.2,) * SHAPES
_UNIT_SPREADS = (0.017, 0.017, 0.2, 0.014)
Ramp = tuple[Weight, Weight]


@dataclass(frozen=True)
class MessageWeights:
    """The parameters of `enso.methods.general.model.GeneralModel`."""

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


@dataclass(frozen=True)
class Hyperparameters:
    """The search's numbers. A pair is the value at the start and at the end of a restart."""

    noise: Ramp = (0.07, 0.12)
    hold: Ramp = (1.5, 0.8)
    gain: Ramp = (0.87, 0.9)
    recoil: Ramp = (0.05, 0.05)
    focus: tuple[Positive, Positive] = (1.4, 0.8)
    strain: tuple[Weight, Weight, Weight] = (0.3, 0.2, 0.3)  # for each kind of group
    press: Weight = 1.5
    strain_time: Positive = 80.0
    limit: Positive = 60.0
    # A group's weight grows by its energy in each step, and outlasts restarts. Each unit of it adds
    # these shares to its limit and to its penalty's growth, and this much to its push.
    lasting: tuple[Weight, Weight, Weight] = (0.0, 0.0, 0.0)
    lasting_time: Positive = 1000.0
    boost: Weight = 0.0  # each unit of a group's lifting penalty adds this share to its replies

    @property
    def values(self) -> Floats:  # [ENERGIES]
        return np.hstack([getattr(self, field.name) for field in fields(self)]).astype(np.float32)

    @classmethod
    def of(cls, values: Floats) -> Self:
        rounded = [float(f"{value:.3g}") for value in values]
        parts: list[Any] = [tuple(rounded[at : at + 2]) for at in range(0, PENALTY, 2)]
        parts += [tuple(rounded[PENALTY:PRESS]), *rounded[PRESS:LASTING]]
        parts += [tuple(rounded[LASTING:LASTING_TIME]), *rounded[LASTING_TIME:ENERGIES]]
        return cls(*parts)


def to_vector(weights: MessageWeights, regime: Hyperparameters) -> Floats:  # [P]
    return np.concatenate([regime.values, weights.energies.ravel(), weights.replies.ravel()], dtype=np.float32)


def from_vector(vector: Floats, like: MessageWeights) -> tuple[MessageWeights, Hyperparameters]:
    return MessageWeights(vector[REPLIES:].reshape(like.replies.shape), like.verdicts), Hyperparameters.of(vector)


def spreads_of(weights: MessageWeights) -> Floats:  # [P]
    """The energies have none: they are learned from solutions alone."""
    of_a_kind = _LINEAR_SPREADS + _UNIT_SPREADS * weights.units
    return np.array(_REGIME_SPREADS + (0,) * (REPLIES - ENERGIES) + of_a_kind * len(KINDS), np.float32)


def shifted(vector: Floats, shifts: NDArray[np.floating]) -> Floats:  # [P], [..., P] -> [..., P]
    moved = (vector + shifts).astype(np.float32)
    moved[..., :ENERGIES] = vector[:ENERGIES] * np.exp(shifts[..., :ENERGIES])
    return moved
