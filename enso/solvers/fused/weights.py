"""The factor model's dynamics as plain arrays."""

from dataclasses import dataclass, fields

import numpy as np

from enso.solvers.fused.kernel import Coefficients, Floats
from enso.solvers.fused.simd import LANES
from enso.solvers.settings import FactorSettings

KNEE = 3.0  # `enso.models.dynamics.KNEE`, which cannot be imported without torch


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
    """See `enso.models.dynamics.StepWeights`."""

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
