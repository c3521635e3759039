"""The model's weights and the search's hyperparameters, as plain arrays: the usual ones, and each form's specialist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from enso.samplers.answers import Floats
from enso.search.layout import SHAPES
from enso.search.local_search import Tactic
from enso.system.settings import Count, Positive, Weight
from enso.tasks.problem import AT_LEAST_ONE, AT_MOST_ONE, EXACTLY_ONE, KINDS, Flags, Problem

# The columns of `MessageWeights.replies`. After `UNITS`, each hidden unit has (rival, own, bias, out).
RIVAL, OWN, BIAS, SHARPNESS, GAIN_BY_SHAPE, OWN_BY_SHAPE, BIAS_BY_SHAPE, UNITS = 0, 1, 2, 3, 4, 8, 12, 16
UNIT = 4
COUNTS = 3  # the energy tells apart none chosen, one, and more
LARGEST_POWER = 100.0  # of two, in a group's soft maximum: sums of such stay finite
MOST_UNITS = 256
# The places in the vector of the `Hyperparameters`, of the energies and of the replies.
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
Form = Literal["uniform", "large", "structured", "latin", "graph"]
_FEWEST_IN_CLAUSES, _MOST_OF_ONE_SIZE = 0.05, 0.85
_LARGEST_SMALL = 500  # variables. About here, the specialist for large formulas overtakes the uniform one
_GROUPS_IN_A_SQUARE = 3  # that hold a candidate: its cell, its row and its column
_LOOSEST_SQUARE = 7.5  # in candidates for each cell. Past it, the usual settings are faster
_SHARED_KEYS = ("regime", "exploration", "growth")  # with the search's settings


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
    """Of the search. A pair is the value at the start and at the end of a restart."""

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
    """How far tuning and variety move each number. The energies stay: they are learned from solutions alone."""
    of_a_kind = _LINEAR_SPREADS + _UNIT_SPREADS * weights.units
    return np.array(_REGIME_SPREADS + (0,) * (REPLIES - ENERGIES) + of_a_kind * len(KINDS), np.float32)


def shifted(vector: Floats, shifts: NDArray[np.floating]) -> Floats:  # [P], [..., P] -> [..., P]
    moved = (vector + shifts).astype(np.float32)
    moved[..., :ENERGIES] = vector[:ENERGIES] * np.exp(shifts[..., :ENERGIES])
    return moved


def _is_latin(problem: Problem) -> bool:
    """Each candidate is in three small groups that choose exactly one, and no two groups share two candidates."""
    if len(problem.members) != _GROUPS_IN_A_SQUARE * len(problem.names) or problem.sizes.mean() > _LOOSEST_SQUARE:
        return False
    is_exact = (problem.kinds == EXACTLY_ONE) & (problem.quotas == 1)
    if not (is_exact.all() and (np.bincount(problem.members) == _GROUPS_IN_A_SQUARE).all()):
        return False
    by_candidate = problem.group_of_member[problem.members.argsort(kind="stable")]
    first, second, third = by_candidate.astype(np.int64).reshape(-1, _GROUPS_IN_A_SQUARE).T
    pairs = np.concatenate([first, first, second]) * len(problem.kinds) + np.concatenate([second, third, third])
    return bool(np.diff(np.sort(pairs)).all())


def _is_graph(problem: Problem) -> bool:
    """Most members are in groups that allow at most one, and no group counts further."""
    in_conflicts = problem.sizes[problem.kinds == AT_MOST_ONE].sum()
    return bool(2 * in_conflicts > len(problem.members) and (problem.quotas == 1).all())


def form_of(problem: Problem) -> Form | None:
    """A reduced problem's form. A formula has many clauses. It is uniform with only those, mostly of one size.

    A large one is uniform, with clauses of three. Its specialist is slow on wider clauses.
    """
    if not len(problem.kinds):
        return None
    if _is_latin(problem):
        return "latin"
    if problem.kinds[-1] != AT_LEAST_ONE:
        return "graph" if _is_graph(problem) else None
    is_clause = (problem.kinds == AT_LEAST_ONE) & (problem.quotas == 1)
    sizes, others = problem.sizes[is_clause], len(problem.members) - len(problem.names)
    if sizes.sum() <= _FEWEST_IN_CLAUSES * others:
        return None
    width = (of_size := np.bincount(sizes)).argmax()
    if sizes.sum() != others or width < 3 or of_size[width] < _MOST_OF_ONE_SIZE * len(sizes):
        return "structured"
    return "large" if width == 3 and len(problem.names) > 2 * _LARGEST_SMALL else "uniform"


@dataclass(frozen=True)
class Specialist:
    """Settings for one form of problem. One that is None leaves the usual one, but for `repair`."""

    form: Form
    regime: Hyperparameters | None = None
    replies: tuple[float, ...] | None = None  # flattened
    exploration: Weight | None = None
    repair: Tactic | None = None
    stretch: Count = 1  # its restarts are so many times as long, and the repairs between them are not
    growth: Count | None = 1

    @property
    def own_settings(self) -> dict[str, Any]:
        return {key: value for key in _SHARED_KEYS if (value := getattr(self, key)) is not None}


def specialist_for(form: str | None, among: Sequence[Specialist]) -> Specialist | None:
    """The one for this form, if any. A large formula is a uniform one too."""
    by_form: dict[str | None, Specialist] = {one.form: one for one in reversed(among)}
    return by_form.get(form) or (by_form.get("uniform") if form == "large" else None)


def with_changes(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**saved, **given}
    if all(isinstance(part.get("regime"), Mapping) for part in (saved, given)):
        merged["regime"] = {**saved["regime"], **given["regime"]}
    return merged


def changed_for_every_form(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's `solver` section with a user's keys, which no specialist then overrides."""

    def own(specialist: Mapping[str, Any]) -> dict[str, Any]:
        keys = (key for key in _SHARED_KEYS if specialist.get(key, getattr(Specialist, key)) is not None)
        return with_changes(specialist, {key: given[key] for key in keys if key in given})

    return with_changes({**saved, "specialists": list(map(own, saved.get("specialists", ())))}, given)
