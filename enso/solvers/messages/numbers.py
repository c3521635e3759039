"""All the numbers of a chain, the model's and the search's, and the one vector that holds them."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from enso.models.message_weights import COUNTS, MessageWeights
from enso.parts.bounds import Positive, Weight
from enso.problems.layout import SHAPES
from enso.problems.problem import KINDS
from enso.solvers.settings import Floats

# The places in the vector of `Regime`'s numbers, of the energies and of the replies.
NOISE, HOLD, GAIN, RECOIL, FOCUS, STRAIN, PRESS, STRAIN_TIME, LIMIT = 0, 2, 4, 6, 8, 10, 13, 14, 15
_LASTING, _LASTING_TIME, _BOOST, ENERGIES = 16, 19, 20, 21
REPLIES = ENERGIES + len(KINDS) * COUNTS
_MOST_BOOSTING = 20.0  # strain beyond this boosts a reply no further
_LEANS = (0.0, -1.0, 1.0)  # the way in which a lasting weight pushes each kind's members
# How far tuning and variety move a number. The regime's are spreads of logarithms.
_REGIME_SPREADS: tuple[float, ...] = (0.3, 0.3, 0.3, 0.3, 0.02, 0.02, 0.2, 0.2, 0.14, 0.14)  # up to STRAIN
_REGIME_SPREADS += (0.25, 0.25, 0.25, 0.25, 0.3, 0.2, 0.4, 0.4, 0.4, 0.4, 0.25)
_LINEAR_SPREADS = (0.014, 0.014, 0.14, 0.14) + (0.028,) * SHAPES + (0.02,) * SHAPES + (0.2,) * SHAPES
_UNIT_SPREADS = (0.017, 0.017, 0.2, 0.014)

Ramp = tuple[Weight, Weight]


@dataclass(frozen=True)
class Regime:
    """The search's numbers. A pair is the value at the start and at the end of a spell."""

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
    # these shares to its limit and to its strain's growth, and this much to its push.
    lasting: tuple[Weight, Weight, Weight] = (0.0, 0.0, 0.0)
    lasting_time: Positive = 1000.0
    boost: Weight = 0.0  # each unit of a group's lifting strain adds this share to its replies

    @property
    def values(self) -> Floats:  # [ENERGIES]
        return np.hstack([getattr(self, field.name) for field in fields(self)]).astype(np.float32)

    @classmethod
    def of(cls, values: Floats) -> Self:
        rounded = [float(f"{value:.3g}") for value in values]
        parts: list[Any] = [tuple(rounded[at : at + 2]) for at in range(0, STRAIN, 2)]
        parts += [tuple(rounded[STRAIN:PRESS]), *rounded[PRESS:_LASTING]]
        parts += [tuple(rounded[_LASTING:_LASTING_TIME]), *rounded[_LASTING_TIME:ENERGIES]]
        return cls(*parts)


def to_vector(weights: MessageWeights, regime: Regime) -> Floats:  # [P]
    return np.concatenate([regime.values, weights.energies.ravel(), weights.replies.ravel()], dtype=np.float32)


def from_vector(vector: Floats, like: MessageWeights) -> tuple[MessageWeights, Regime]:
    return MessageWeights(vector[REPLIES:].reshape(like.replies.shape), like.verdicts), Regime.of(vector)


def spreads_of(weights: MessageWeights) -> Floats:  # [P]
    """The energies have none: they are learned from solutions alone."""
    of_a_kind = _LINEAR_SPREADS + _UNIT_SPREADS * weights.units
    return np.array(_REGIME_SPREADS + (0,) * (REPLIES - ENERGIES) + of_a_kind * len(KINDS), np.float32)


def shifted(vector: Floats, shifts: NDArray[np.floating]) -> Floats:  # [P], [..., P] -> [..., P]
    moved = (vector + shifts).astype(np.float32)
    moved[..., :ENERGIES] = vector[:ENERGIES] * np.exp(shifts[..., :ENERGIES])
    return moved
