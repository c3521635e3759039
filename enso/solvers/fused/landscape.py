"""The factor model's energy and its gradient in plain numpy, for pictures and study."""

import numpy as np

from enso.solvers.fused.graph import Floats, Graph
from enso.solvers.fused.weights import KNEE, FusedWeights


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
