"""Hard constraints on one or two candidates, which are found by counting. Each is on or off.

    bias[i, a]                cell i does not hold a
    clue[c, q_c, i, a]        nor does it, if question cell c holds q_c
    local[q_i, a]             nor does any cell at which a plane of the question holds q_i
    fixed[i, a, j, b]         two cells, whatever the question
    alike[q_i, a, q_j, b]     two cells, by what a plane of the question holds at them
    tie[c, q_c, a, b]         the two cells that question cell c bears on most

A plane is a stretch of the question that is as long as the answer. Q counts the question's cells, and S its symbols
with the hidden one.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from enso.methods.relations.significance import evidence_needed
from enso.system.compiled import compiled, count_bits
from enso.tasks.problem import Array

Counts = Iterable[tuple[Tensor, Tensor]]
_MOST_PLANES, _TIES = 4, 3  # the ties are for each question cell
_ROWS_FOR_A_TIE, _MOST_WORK_FOR_TIES = 512, 2**31  # the work is Q * S * (C * V)^2. A larger task has no ties
_ALL_BUT = 20  # a combination is left out if it was expected so many times as often
_COUNTED_TOGETHER = 2**24  # rows times Q * S
_PLAINLY_EXPECTED = 100  # times that chance would have broken a coupling
_SELDOM = 0.25  # of those times. A coupling that is broken more often is never kept


@compiled
def _add_missing(missing: Array, bits: Array, shares: Array, lift: Array, rows: int) -> None:
    """Adds to [C, C] how often combinations were expected that these rows all but leave out.

    `bits`, [words, N], says which rows hold each candidate, and `shares` what share of them.
    """
    symbols = len(shares) // len(missing)
    for cell in range(len(missing)):
        later = (cell + 1) * symbols
        lacking, others = np.zeros(len(shares) - later, np.float32), shares[later:]
        for one in range(later - symbols, later):
            together, lifts = np.zeros(len(lacking), np.int64), lift[one, later:]
            for word in range(len(bits)):
                ours, theirs = bits[word, one], bits[word, later:]
                for at in range(len(lacking)):
                    together[at] += count_bits(ours & theirs[at])
            for at in range(len(lacking)):
                expected = rows * shares[one] * others[at] * lifts[at]
                lacking[at] += max(expected - 1, 0) * (_ALL_BUT * together[at] <= expected)
        for at in range(len(lacking)):
            missing[cell, (later + at) // symbols] += lacking[at]


class Doubt(NamedTuple):
    """Couplings that may hold by luck: those with little evidence, or no more than one that a lone row refutes."""

    table: Tensor  # a flat view
    places: Tensor
    refused: float  # the share of new true pairs that may pay for them, by Good and Turing's estimate


def _shows_wrong_labels(paid: Tensor, expected: Tensor) -> bool:
    """They break a table's rules now and then, and leave a gap between those and the rest, which habits would fill.

    They also spread: they break a rule twice only once they break many.
    """
    paid, expected = (part[expected > _PLAINLY_EXPECTED] for part in (paid, expected))
    rules = paid[_ALL_BUT * paid < expected]
    broken, habits = rules[rules > 0], (paid > _SELDOM / 2 * expected).sum()
    return bool(len(broken) > 2 * habits and (broken.median() == 1 or 10 * len(broken) > len(rules)))


def _added(counts: Counts, more: Counts) -> Counts:
    return [(paid + one, expected + other) for (paid, expected), (one, other) in zip(counts, more, strict=True)]


class Couplings(nn.Module):
    bias: Tensor
    clue: Tensor
    local: Tensor
    fixed: Tensor
    alike: Tensor
    tie: Tensor
    ends: Tensor  # [2, ties, Q], the cells of each tie

    def __init__(self, question_cells: int, question_symbols: int, cells: int, symbols: int) -> None:
        super().__init__()
        self.cells, self.symbols, self.question_symbols = cells, symbols, question_symbols
        planes, candidates = min(question_cells // cells, _MOST_PLANES), cells * symbols
        marked, features = question_symbols * symbols, question_cells * question_symbols
        ties = _TIES * (features * candidates**2 <= _MOST_WORK_FOR_TIES)
        for name, shape in {
            "bias": (candidates,),
            "clue": (features, candidates),
            "local": (planes, question_symbols, symbols),
            "fixed": (candidates, candidates),
            "alike": (planes, marked, marked),
            "tie": (ties, features, symbols, symbols),
        }.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.bool))
        self.register_buffer("ends", torch.zeros(2, ties, question_cells, dtype=torch.long))

    def _choose_ends(self, questions: Tensor, held: Tensor) -> None:  # [B, Q], [B, C, V]
        """For each question cell, the pairs of cells in which it most surely leaves combinations out.

        What it says of each cell alone is allowed for.
        """
        if not self.ends.numel():
            return
        flat = held.flatten(1).cpu().numpy()
        usual = flat.T @ flat / len(flat)
        lift = usual / np.outer(usual.diagonal(), usual.diagonal()).clip(1e-9)
        for cell, column in enumerate(questions.T.cpu().numpy()):
            missing = np.triu(np.ones((self.cells, self.cells)), 1)
            for symbol in np.unique(column):
                rows = flat[np.flatnonzero(column == symbol)[:_ROWS_FOR_A_TIE]]
                flags = np.zeros((flat.shape[1], _ROWS_FOR_A_TIE), bool)
                flags[:, : len(rows)] = rows.T
                _add_missing(missing, np.packbits(flags, 1).view(np.int64).T.copy(), rows.mean(0), lift, len(rows))
            best = np.argsort(-missing, axis=None, kind="stable")[np.arange(_TIES) % missing.size]
            self.ends[:, :, cell] = self.ends.new_tensor(np.array(np.divmod(best, self.cells)))

    def _ties(self, questions: Tensor, held: Tensor) -> Iterator[tuple[Tensor, Tensor]]:  # -> each [B, Q] twice
        """For each tie, the place of each pair's combination in its flat table, and 1 where both cells are known."""
        features = self.question_symbols * torch.arange(questions.shape[-1], device=questions.device) + questions
        is_known, answers = held.max(-1)
        for first, second in zip(*self.ends, strict=True):
            places = (features * self.symbols + answers[:, first]) * self.symbols + answers[:, second]
            yield places, is_known[:, first] * is_known[:, second]

    def _totals(self, asked: Tensor, held: Tensor) -> Tensor:  # [B, Q, S], [B, C, V] -> [planes, B, S * V]
        planes = asked[:, : len(self.local) * self.cells].unflatten(1, (len(self.local), self.cells)).transpose(0, 1)
        return (planes.mT @ held).flatten(2)

    def _by_planes(self, asked: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:  # [B, Q, S], [B, C, V]
        totals = self._totals(asked, held)
        return totals.sum(1), totals.mT @ totals - totals.sum(1).diag_embed()

    def _counts(self, questions: Tensor, held: Tensor) -> Counts:  # [B, Q], [B, C, V]
        """For each table, how often true pairs would pay for its couplings, and how often mismatched ones would.

        The mismatch is the one that only this table can tell: a symbol at random, cells of different answers, or the
        answer to another question.
        """
        asked, flat = torch.eye(self.question_symbols, device=held.device)[questions], held.flatten(1)
        times, usual = flat.sum(0), flat.mean(0)
        yield times, torch.full_like(times, len(held) / self.symbols)
        yield asked.flatten(1).T @ flat, asked.sum(0).flatten().outer(usual)
        apart = times.outer(times).div_(len(held))
        apart.view(self.cells, self.symbols, self.cells, -1).diagonal(0, 0, 2).zero_()
        yield flat.T @ flat, apart
        yield from zip(self._by_planes(asked, held), self._by_planes(asked.roll(1, 0), held), strict=True)
        paid = held.new_zeros(*self.ends.shape[1:], self.question_symbols, self.symbols**2)
        for own, (places, is_held) in zip(paid, self._ties(questions, held), strict=True):
            own.view(-1).index_add_(0, places.flatten(), is_held.flatten())
        yield paid, asked.mean(0)[..., None] * paid.sum(2, keepdim=True)

    def _pay(self, tables: list[Tensor], questions: Tensor, held: Tensor) -> Tensor:  # [B, Q], [B, C, V] -> [B]
        """Which pairs pay for these couplings, which are laid out as the tables after the bias."""
        clue, fixed, local, alike, tie = tables
        asked, flat = torch.eye(self.question_symbols, device=held.device)[questions], held.flatten(1)
        paid = ((asked.flatten(1) @ clue.float() + flat @ fixed.float()) * flat).sum(1)
        totals, alike = self._totals(asked, held), alike.float()
        paid += ((totals @ alike + (local.flatten(1).float() - alike.diagonal(0, 1, 2))[:, None]) * totals).sum((0, 2))
        for table, (places, is_held) in zip(tie, self._ties(questions, held), strict=True):
            paid += (table.take(places) * is_held).sum(1)
        return paid > 0

    def _pooled(self, table: Tensor, paid: Tensor, expected: Tensor) -> Tensor:
        """The evidence for each coupling from those that differ only in their cells, if no row breaks any of them.

        Those are an order of two symbols among all cells, and each question cell's first tie. A rare place then
        shares the evidence of the common ones.
        """
        pooled = torch.zeros_like(expected)
        if table is self.fixed:
            shape = (self.cells, self.symbols) * 2
            is_later = torch.ones(self.cells, self.cells, device=paid.device).triu(1)[:, None, :, None]
            in_order = (paid.view(shape) * is_later).amax((0, 2), keepdim=True)
            # If order meant nothing, as many rows would hold the two symbols the other way round.
            pooled = (is_later * in_order.transpose(1, 3) * (in_order == 0)).reshape(expected.shape)
            return pooled + pooled.T
        if table is self.tie and len(table):
            pooled[0] = expected[0].sum(0) * (paid[0].sum(0) == 0) * (expected[0] > 0)
        return pooled

    def fit(self, questions: Tensor, held: Tensor) -> tuple[list[Doubt], Tensor]:  # [B, Q], [B, C, V]
        """Switches on the couplings that chance would often break, and these pairs never do.

        Also gives which pairs look mislabelled, [B]: they break couplings that nearly all the others keep.
        """
        self._choose_ends(questions, held)
        count = 1 + len(held) * len(self.clue) // _COUNTED_TOGETHER
        parts = questions.tensor_split(count), held.tensor_split(count)
        tables, doubts, nearly = (self.bias, self.clue, self.fixed, self.local, self.alike, self.tie), [], []
        counts = list(reduce(_added, map(self._counts, *parts)))
        *tried, ties = (int(expected.count_nonzero()) for _, expected in counts)
        needed = evidence_needed(sum(tried) + ties * self.cells**2)  # a tie chose its cells
        for table, (paid, expected) in zip(tables, counts, strict=True):
            expected = expected.maximum(self._pooled(table, paid, expected))
            places = ((expected >= needed) & (paid < _SELDOM * expected)).flatten().nonzero()[:, 0]
            paid, expected, flat = paid.take(places), expected.take(places), table.zero_().view(-1)
            nearly.append(torch.zeros_like(table))
            if _shows_wrong_labels(paid, expected):
                nearly[-1].view(-1)[places] = (paid > 0) & (_ALL_BUT * (paid - 1) < expected)
            flat[places] = paid == 0
            barely = expected[paid == 1]
            # The bias's chance is only a guess, so it may always be that a symbol is merely rare.
            is_doubtful = (expected <= 2 * max(needed, barely.max() if len(barely) else 0)) | (table is self.bias)
            doubts.append(Doubt(flat, places[(paid == 0) & is_doubtful], max(1, len(barely)) / len(held)))
        if not any(table.any() for table in nearly[1:]):  # the bias shows only that a symbol is rare
            return doubts, held.new_zeros(len(held), dtype=torch.bool)
        return doubts, torch.cat([self._pay(nearly[1:], *some) for some in zip(*parts, strict=True)])
