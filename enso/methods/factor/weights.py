"""The factor model as plain arrays: its search's settings, its weights, and its energy in numpy for pictures."""

from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from enso.methods.factor.kernel import Coefficients, Graph
from enso.samplers.answers import Floats
from enso.samplers.simd import LANES
from enso.system.settings import Count, Weight

KNEE = 3.0  # beyond it, the activation is exactly a ReLU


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


def _in_vectors(array: Floats, *axes: int) -> Floats:
    """Zero-pad to whole vectors, starting on a cache line. Zeros change no result."""
    shape = [size + -size % LANES if axis in axes else size for axis, size in enumerate(array.shape)]
    buffer = np.zeros(np.prod(shape) + LANES, np.float32)
    skip = -buffer.ctypes.data % (4 * LANES) // 4
    padded = buffer[skip : skip + np.prod(shape)].reshape(shape)
    padded[tuple(map(slice, array.shape))] = array
    return padded


@dataclass(frozen=True)
class FusedWeights:
    """See `enso.methods.factor.dynamics.StepWeights`."""

    lift: Floats  # [D, H]
    own: Floats  # [H]
    factor_in: Floats  # [S, H, K]
    factor_bias: Floats  # [S, K]
    factor_out: Floats  # [S, K]
    descend: Floats  # [H, D]
    blank_context: Floats  # [H]
    noise: Floats  # [D]
    kick: Floats  # [D]
    readout: Floats  # [D]

    def __post_init__(self) -> None:
        """The kernel checks no bounds, so a file's shapes must be right."""
        sets, (d, h), k = len(self.factor_in), self.lift.shape, self.factor_in.shape[-1]
        shapes = [(d, h), (h,), (sets, h, k), (sets, k), (sets, k), (h, d), (h,), (d,), (d,), (d,)]
        if [getattr(self, field.name).shape for field in fields(self)] != shapes or not 0 < min(d, h, k) <= max(
            d, h, k
        ) <= 4096:
            raise ValueError("the shapes of the weights do not fit together")

    def scaled_context(self, context: Floats) -> Floats:  # [N, H]
        return _in_vectors(context / KNEE, 1)

    def coefficients(self, settings: FactorSettings) -> Coefficients:
        # The kernel works on x / knee, and its activation comes out divided by the knee too,
        # so `factor_in` needs no rescaling.
        sets, hidden, factor = self.factor_in.shape
        latent = len(self.readout)
        return Coefficients(
            lift=_in_vectors(self.lift / KNEE, 0, 1),
            own_pull=_in_vectors(self.own, 0),
            factor_in=_in_vectors(self.factor_in, 1, 2),
            factor_bias=_in_vectors(self.factor_bias / KNEE, 1),
            factor_back=_in_vectors((self.factor_in * self.factor_out[:, None]).swapaxes(1, 2), 1, 2),
            descend=_in_vectors(-self.descend, 0, 1),
            noise=_in_vectors(settings.noise_scale * self.noise, 0),
            kick=_in_vectors(self.kick, 0),
            readout=_in_vectors(self.readout, 0),
            feedback=settings.feedback_terms,
            noise_scale=float(settings.noise_scale),
            latent_width=float(latent),
            sizes=((0,) * sets, *((0,) * -(-width // LANES) for width in (latent, hidden, factor))),
        )


def _activation(x: Floats) -> Floats:
    t = (x / KNEE).clip(-1, 1)
    return np.asarray(x * (0.5 + t * (0.75 - 0.25 * t * t)))


def _slope(x: Floats) -> Floats:
    t = (x / KNEE).clip(-1, 1)
    return np.asarray(0.5 + t * (1.5 - t * t))


class Landscape:
    def __init__(self, weights: FusedWeights, graph: Graph, context: Floats) -> None:
        """`context` is [N, H], or [H]."""
        self.weights, self.context = weights, context
        sets, rows = len(weights.factor_in), np.arange(len(graph.constraints))
        is_real = graph.constraints.ravel() < sets * graph.per_set
        self._members, self._groups = rows.repeat(sets)[is_real], graph.constraints.ravel()[is_real]
        self._set_of_group = np.arange(sets).repeat(graph.per_set)

    def _factor_inputs(self, hidden: Floats) -> Floats:  # [N, H] -> [F, K]
        sums = np.zeros((len(self._set_of_group), hidden.shape[1]), np.float32)
        np.add.at(sums, self._groups, hidden[self._members])
        in_every_set = sums @ self.weights.factor_in + self.weights.factor_bias[:, None]
        return np.asarray(in_every_set[self._set_of_group, np.arange(len(sums))])

    def shares(self, latents: Floats) -> Floats:  # [N, D] -> [N]
        """Each candidate's own term, and an even share of each of its groups'. They add up to the energy."""
        hidden = _activation(latents @ self.weights.lift + self.context)
        of_group = (_activation(self._factor_inputs(hidden)) * self.weights.factor_out[self._set_of_group]).sum(1)
        shared = of_group[self._groups] / np.bincount(self._groups)[self._groups]
        return np.asarray(hidden @ self.weights.own + np.bincount(self._members, shared, len(latents)), np.float32)

    def gradient(self, latents: Floats) -> Floats:  # [N, D] -> [N, D]
        weights, lifted = self.weights, latents @ self.weights.lift + self.context
        gates = _slope(self._factor_inputs(_activation(lifted))) * weights.factor_out[self._set_of_group]
        replies = np.einsum("fk,fhk->fh", gates, weights.factor_in[self._set_of_group])
        pulls = np.tile(weights.own, (len(latents), 1))
        np.add.at(pulls, self._members, replies[self._groups])
        return np.asarray((pulls * _slope(lifted)) @ weights.lift.T)
