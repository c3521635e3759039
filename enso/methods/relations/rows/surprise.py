"""How surprising each cell of a row is, given the others. It serves tables whose rules are not all counts.

Small networks predict each cell from the rest of its row. Each leaves a fold of the examples out, and there
they show how much each column should trust each network, and how surprising a true row may be.
N counts the networks, and W the values of the widest column.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from enso.tasks.problem import Array, Flags

_FOLDS, _DECAYS = 5, (0.1, 1.5)  # a network for each pair. Exact rules want little weight decay, and habits much
_WIDTH, _UPDATES, _BATCH, _RATE, _MOST_HIDDEN = 32, 800, 64, 0.03, 0.4
_MOST_CELLS, _MOST_CANDIDATES, _MOST_ROWS = 64, 2048, 4096
_FALSE_ALARMS, _MOST_ALARMS = 0.002, 0.005  # of new rows, as estimated; and of the examples themselves
_LEAST_THRESHOLD = 2.0  # in nats, so another value must be seven times as likely
_NEVER = -1e4


def _relu(values: Any) -> Any:
    return values.clip(0) if isinstance(values, np.ndarray) else values.relu_()


def _logits(held: Any, embed: Any, bias: Any, mix: Any, read: Any, prior: Any) -> Any:  # [N, C, B, W] -> the same
    """In numpy or in torch. A cell's own part is taken off the row's sum, so no cell sees itself."""
    parts = held @ embed
    hidden = parts.sum(1)[:, None] - parts
    hidden += bias
    hidden = _relu(hidden)
    hidden = hidden + _relu(hidden.reshape(len(mix), -1, _WIDTH) @ mix).reshape(hidden.shape)
    return hidden @ read + prior


@dataclass(frozen=True, eq=False)
class Surprise:
    values: Array  # [C, W], each column's symbols from 1, padded with -1
    embed: Array  # [N, C, W, H]
    bias: Array  # [N, C, 1, H]
    mix: Array  # [N, H, H]
    read: Array  # [N, C, H, W]
    prior: Array  # [N, C, 1, W]
    trust: Array  # [N, C, 1, 1]
    limits: Array  # the threshold, and the fewest known cells with which a row is judged

    def check(self, cells: int, symbols: int) -> None:
        nets, widest = len(self.mix), self.values.shape[-1]
        ends = [(widest, _WIDTH), (1, _WIDTH), (_WIDTH, widest), (1, widest), (1, 1)]
        embed, bias, *others = ((nets, cells, *end) for end in ends)
        wanted = [(cells, widest), embed, bias, (nets, _WIDTH, _WIDTH), *others, (2,)]
        if [part.shape for part in vars(self).values()] != wanted or self.values.max() > symbols:
            raise ValueError("the networks do not fit the rules")

    def held(self, rows: Array) -> Flags:  # [B, C] -> [C, B, W]
        return np.asarray(rows.T[..., None] == self.values[:, None])

    def votes(self, rows: Array) -> Array:  # [B, C] -> [N, C, B, W]
        return _logits(self.held(rows)[None].astype(np.float32), self.embed, self.bias, self.mix, self.read, self.prior)

    def energies(self, rows: Array, votes: Array | None = None) -> Array:  # [B, C] -> [C, B, W]
        """Of each value in each cell, above the likeliest's."""
        logits = (self.trust * (self.votes(rows) if votes is None else votes)).sum(0)
        logits = np.where(self.values[:, None] > 0, logits, _NEVER)
        return logits.max(-1, keepdims=True) - logits

    def of_cells(self, rows: Array, votes: Array | None = None) -> Array:  # [B, C] -> [B, C]
        return (self.energies(rows, votes) * self.held(rows)).sum(-1).T

    def excess(self, rows: Array) -> Array:  # [B, C] -> [B, C]
        """Over the threshold. A row with too many hidden cells has none."""
        threshold, fewest_known = self.limits
        return (self.of_cells(rows) - threshold).clip(0) * ((rows > 0).sum(1, keepdims=True) >= fewest_known)

    def mended(self, rows: Array, free: Array) -> Array:  # [B, C], cells -> [B, C]
        """In each row, the most surprising of the `free` cells takes its likeliest value."""
        energies, each, rows = self.energies(rows), np.arange(len(rows)), rows.copy()
        worst = free[(energies * self.held(rows)).sum(-1)[free].argmax(0)]
        rows[each, worst] = np.maximum(0, self.values[worst, energies[worst, each].argmin(-1)])
        return rows


STORED = [f"surprise_{field.name}" for field in fields(Surprise)]


def _partly_hidden(rows: Array, random: np.random.Generator) -> Array:
    """Hides a random share of each row's cells. Half of the rows stay whole."""
    return rows * (random.random(rows.shape) > random.uniform(-_MOST_HIDDEN, _MOST_HIDDEN, (*rows.shape[:-1], 1)))


def _mean_loss(logits: Any, held: Any, values: Array) -> Any:  # torch: [..., C, B, W] twice
    logits = logits + logits.new_tensor(_NEVER * (values[:, None] < 0))
    return -(logits.mT.log_softmax(-2) * held.mT).sum(-2).mean()


def _trained(rows: Array, values: Array, folds: Array, random: np.random.Generator) -> list[Array]:
    """The networks' weights. Network n leaves out the rows of fold n modulo `_FOLDS`."""
    import torch

    nets, (cells, widest) = _FOLDS * len(_DECAYS), values.shape
    starts = (
        random.normal(0, cells**-0.5, (nets, cells, widest, _WIDTH)),
        np.zeros((nets, cells, 1, _WIDTH)),
        random.normal(0, _WIDTH**-0.5, (nets, _WIDTH, _WIDTH)),
        np.zeros((nets, cells, _WIDTH, widest)),
        np.zeros((nets, cells, 1, widest)),
    )
    weights = [torch.tensor(part, dtype=torch.float32, requires_grad=True) for part in starts]
    optimiser, decays = torch.optim.Adam(weights, fused=True), torch.tensor(_DECAYS).repeat_interleave(_FOLDS)
    own = [np.flatnonzero(folds != net % _FOLDS) for net in range(nets)]
    batches = np.stack([random.choice(some, (_UPDATES, _BATCH)) for some in own], 1)
    for batch, left in zip(batches, np.linspace(2, 0, _UPDATES), strict=True):
        rate = optimiser.param_groups[0]["lr"] = _RATE * min(1, left)
        shown, held = (
            torch.from_numpy(part.swapaxes(1, 2)[..., None] == values[:, None]).float().contiguous()
            for part in (_partly_hidden(rows[batch], random), rows[batch])
        )
        optimiser.zero_grad()
        _mean_loss(_logits(shown, *weights), held, values).backward()
        optimiser.step()
        for part in weights[:-1]:
            part.data.view(nets, -1).mul_(1 - rate * decays[:, None])
    return [part.detach().numpy() for part in weights]


def _fitted_trust(votes: Array, held: Flags, values: Array) -> Array:  # [G, C, B, W], [C, B, W] -> [G, C, 1, 1]
    import torch

    trust = torch.full((*votes.shape[:2], 1, 1), 1 / len(votes), requires_grad=True)
    optimiser, given, labels = torch.optim.Adam([trust], 0.05), torch.tensor(votes), torch.tensor(held)
    for _ in range(60):
        optimiser.zero_grad()
        _mean_loss((trust * given).sum(0), labels, values).backward()
        optimiser.step()
        trust.data.clamp_(min=0)
    return trust.detach().numpy()


def _out_of_fold(surprise: Surprise, rows: Array, folds: Array) -> Array:  # [B, C], [B] -> [G, C, B, W]
    """For each weight decay, the votes of the network that did not see the row."""
    votes = np.zeros((len(_DECAYS), *surprise.held(rows).shape), np.float32)
    for fold in np.unique(folds):
        votes[:, :, folds == fold] = surprise.votes(rows[folds == fold])[fold::_FOLDS]
    return votes


def _threshold(surprises: Array) -> float:
    """Extrapolates an exponential tail through the highest twentieth, since the very highest vary with the seed.

    It is a prediction bound, which allows for the error in the tail's scale. Taking that as known gives more alarms.
    """
    start, *tail = np.sort(surprises)[-1 - max(8, len(surprises) // 20) :]
    past_start = (len(tail) + 1) / (len(surprises) + 1)
    bound = start + np.sum(tail - start) * ((past_start / _FALSE_ALARMS) ** (1 / len(tail)) - 1)
    return float(max(_LEAST_THRESHOLD, bound, np.quantile(surprises, 1 - _MOST_ALARMS)))


def fit_surprise(rows: Array, is_seen: Flags, random: np.random.Generator) -> Surprise | None:  # [B, C], [C, V]
    """Trains the networks and sets their threshold, unless the table is too wide or has few different rows."""
    import torch

    rows, symbols = rows[:_MOST_ROWS], np.arange(1, is_seen.shape[1] + 1)
    values = np.sort(np.where(is_seen, symbols, -1))[:, -is_seen.sum(1).max() :]
    _, copy_of = np.unique(rows, axis=0, return_inverse=True)
    folds = random.permutation(copy_of.max() + 1)[copy_of] % _FOLDS  # copies share a fold, or they would never surprise
    if len(values) > _MOST_CELLS or values.size > _MOST_CANDIDATES or copy_of.max() < 4 * _FOLDS:
        return None
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        surprise = Surprise(values, *_trained(rows, values, folds, random), np.ones(1), np.ones(2))  # type: ignore[call-arg]
        some = np.tile(np.arange(min(len(rows), 1024)), 2)
        votes = _out_of_fold(surprise, _partly_hidden(rows[some], random), folds[some])
        trust = _fitted_trust(votes, surprise.held(rows[some]), values)
    threshold = _threshold(replace(surprise, trust=trust).of_cells(rows, _out_of_fold(surprise, rows, folds)).max(1))
    limits = np.array([threshold, np.quantile((rows > 0).sum(1), 0.05, method="lower")])
    return replace(surprise, trust=trust.repeat(_FOLDS, 0) / _FOLDS, limits=limits)
