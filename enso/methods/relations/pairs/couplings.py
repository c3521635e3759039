"""The networks that turn a question into couplings: the firm tables, and the JEPA's encoder and predictor.

Right answers never pay for a firm coupling. Each lies between 0 and 1, so all right answers have the same energy.

    bias[i, a]                cell i does not hold a
    clue[c, q_c, i, a]        nor does it, if question cell c holds q_c
    local[q_i, a]             nor does any cell at which a plane of the question holds q_i
    fixed[i, a, j, b]         two cells, whatever the question
    alike[q_i, a, q_j, b]     two cells, by what a plane of the question holds at them
    tie[c, q_c, a, b]         the two cells that question cell c bears on most

A plane is a stretch of the question that is as long as the answer. Training lowers the cost of true pairs, and raises
that of mismatched ones. Q counts the question's cells, and S its symbols with the hidden one.

The soft couplings are the JEPA's prediction error, |z_i - target(a_i)|^2.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector

from enso.system.compiled import compiled, count_bits
from enso.tasks.problem import Array

Costs = tuple[Tensor, Tensor]  # the mean over true pairs, and over mismatched ones
_PACE = 12.0  # couplings move faster than the encoder's weights, at one learning rate
_MOST_PLANES, _TIES = 4, 3  # the ties are for each question cell
_ROWS_FOR_A_TIE, _MOST_WORK_FOR_TIES = 512, 2**31  # the work is Q * S * (C * V)^2. A larger task has no ties
_ALL_BUT = 20  # a combination is left out if it was expected so many times as often
_COUNTED_TOGETHER = 1024
_FEWEST_EXPECTED, _PLAINLY_EXPECTED = 12, 100  # times that chance would have broken a coupling
_FEWEST_FOR_A_TIE = 19  # more, since its cells were chosen for what they lack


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
    """If just one row refutes a coupling, those of its table that were tested about as hard may hold by luck."""

    table: Tensor
    is_doubtful: Tensor
    refused: float  # the share of new true pairs that may pay for them, by Good and Turing's estimate


class FirmCouplings(nn.Module):
    """The tables have a leading axis, since Muon would take a matrix for a layer."""

    ends: Tensor  # [2, ties, Q], the cells of each tie

    def __init__(self, question_cells: int, question_symbols: int, cells: int, symbols: int) -> None:
        super().__init__()
        self.cells, self.symbols, self.question_symbols = cells, symbols, question_symbols
        self.planes = min(question_cells // cells, _MOST_PLANES)
        marked, features = question_symbols * symbols, question_cells * question_symbols
        ties = _TIES * (features * (cells * symbols) ** 2 <= _MOST_WORK_FOR_TIES)
        self.amounts = nn.ParameterDict(
            {
                "bias": torch.zeros(cells * symbols),
                "clue": torch.zeros(1, features, cells * symbols),
                "local": torch.zeros(self.planes, 1, marked),
                "fixed": torch.zeros(1, cells * symbols, cells * symbols),
                "alike": torch.zeros(self.planes, marked, marked),
                "tie": torch.zeros(ties, features, symbols, symbols),
            }
        )
        self.register_buffer("ends", torch.zeros(2, ties, question_cells, dtype=torch.long))

    @torch.no_grad()
    def choose_ends(self, questions: Tensor, held: Tensor) -> None:  # [B, Q], [B, C, V]
        """For each question cell, the pairs of cells in which it most surely leaves combinations out.

        What it says of each cell alone is allowed for. Gradient descent settles for that, and misses the pair.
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

    @torch.no_grad()
    def project(self) -> None:
        """Puts the couplings back between 0 and 1, after an update."""
        for amount in self.amounts.values():
            amount.clamp_(0, 1 / _PACE)
        self.amounts["fixed"].view(self.cells, self.symbols, self.cells, -1).diagonal(0, 0, 2).zero_()

    def _tied(self, questions: Tensor, held: Tensor) -> Tensor:  # [B, Q], [B, C, V] -> the mean cost
        (is_known, answers), (first, second), tie = held.max(-1), self.ends, self.amounts["tie"]
        tables = torch.arange(first.numel(), device=held.device).view(first.shape) * self.question_symbols
        places = ((tables + questions[:, None]) * self.symbols + answers[:, first]) * self.symbols + answers[:, second]
        costs = tie.flatten().index_select(0, places.flatten()).view(places.shape)
        return (is_known[:, first] * is_known[:, second] * costs).sum() / len(held)

    def _tied_by_chance(self, asked: Tensor, held: Tensor) -> Tensor:  # [B, Q, S], [B, C, V] -> the mean cost
        first, second = (held.permute(1, 2, 0)[cells] for cells in self.ends)
        chances = asked.mean(0)[..., None, None] * (first @ second.mT)[:, :, None] / len(held)
        return (self.amounts["tie"] * chances.flatten(1, 2)).sum()

    def _by_planes(self, asked: Tensor, held: Tensor) -> Tensor:  # [B, Q, S], [B, C, V] -> the mean cost
        planes = asked[:, : self.planes * self.cells].unflatten(1, (self.planes, self.cells)).transpose(0, 1)
        totals = (planes.mT @ held).flatten(2)
        alone, pairs = totals.sum(1, keepdim=True), totals.mT @ totals - totals.sum(1).diag_embed()
        return ((self.amounts["local"] * alone).sum() + (self.amounts["alike"] * pairs).sum()) / len(held)

    def costs(self, questions: Tensor, held: Tensor) -> Costs:  # [B, Q], [B, C, V]
        """Each kind of coupling gets the mismatch that only it can tell.

        That is a symbol at random, cells of different answers, or the answer to another question.
        """
        asked, flat, amounts = F.one_hot(questions, self.question_symbols).float(), held.flatten(1), self.amounts
        given, usual = asked.flatten(1), flat.mean(0)
        fields = torch.cat([given, given.mean(0, keepdim=True)]) @ amounts["clue"].squeeze(0)
        fields = fields + torch.cat([flat, usual[None]]) @ amounts["fixed"].squeeze(0)
        paid = usual @ amounts["bias"] + (fields[:-1] * flat).sum() / len(flat) + self._by_planes(asked, held)
        mismatched = amounts["bias"].sum() / self.symbols + fields[-1] @ usual + self._by_planes(asked.roll(1, 0), held)
        return _PACE * (paid + self._tied(questions, held)), _PACE * (mismatched + self._tied_by_chance(asked, held))

    def prune(self, questions: Tensor, held: Tensor) -> list[Doubt]:  # [B, Q], [B, C, V]
        """Switches off the couplings that these pairs pay for, or that chance would break in too few of them.

        A batch seldom holds the rare pair that refutes a coupling. But if over a tenth of the plain couplings are paid
        for, some labels are wrong, and each coupling is excused about as often.
        """
        amounts = list(self.amounts.values())
        paid, expected = counts = amounts[0].new_zeros(2, sum(part.numel() for part in amounts))
        for some in zip(questions.split(_COUNTED_TOGETHER), held.split(_COUNTED_TOGETHER), strict=True):
            with torch.enable_grad():
                costs = self.costs(*some)
            for count, cost in zip(counts, costs, strict=True):
                slopes = torch.autograd.grad(cost, amounts, retain_graph=True)
                count.add_(parameters_to_vector(slopes), alpha=len(some[0]) / _PACE)
        is_clear = (_PACE * parameters_to_vector(amounts) > 0.5) & (expected > _PLAINLY_EXPECTED)
        shares = (paid / expected)[is_clear].sort().values
        excused = expected * shares[9 * len(shares) // 10] if len(shares) else 0 * expected
        sizes, doubts = [part.numel() for part in amounts], []
        limits = 0.5 + 2 * excused + 3 * excused.sqrt()
        parts = zip(self.amounts.items(), *(one.split(sizes) for one in (paid, limits, expected)), strict=True)
        for (name, part), times, limit, chances in parts:
            is_tested = chances >= (_FEWEST_FOR_A_TIE if name == "tie" else _FEWEST_EXPECTED)
            part.data.mul_((is_tested & (times < limit)).view_as(part))
            if len(barely := chances[is_tested & (times.round() == 1)]):
                is_doubtful = (_PACE * part > 0.5) & (chances <= 2 * barely.max()).view_as(part)
                doubts.append(Doubt(part.data, is_doubtful, len(barely) / len(held)))
        return doubts

    def rounded(self) -> dict[str, Tensor]:
        """Each coupling as on or off, and the ties' cells."""
        return {name: _PACE * part > 0.5 for name, part in self.amounts.items()} | {"ends": self.ends}


def firm_couplings(rounded: dict[str, Tensor], question: Tensor, with_pairs: bool) -> tuple[Tensor, ...]:
    """Which candidates pay, given this question, and which pairs of the others, as the fields of `Couplings`.

    Pairs with a candidate that pays anyway are left out. They are most, and would blame cells that are right.
    """
    _, rows, symbols, _ = rounded["tie"].shape
    features = rows // len(question) * torch.arange(len(question), device=question.device) + question
    own = (rounded["bias"] | rounded["clue"][0, features].any(0)).view(-1, symbols)
    for plane, local in zip(question.split(len(own)), rounded["local"], strict=False):
        own |= local.view(-1, symbols)[plane]
    is_open = (~own | own.all(1, keepdim=True)) & with_pairs
    (cell, symbol), place = is_open.nonzero().T, is_open.flatten().cumsum(0).view(own.shape) - 1

    def among_the_open(table: Tensor, kinds: Tensor) -> Tensor:  # -> [N, N]
        return table.index_select(0, kinds * symbols + symbol).index_select(1, kinds * symbols + symbol)

    pairs = among_the_open(rounded["fixed"][0], cell)
    for plane, alike in zip(question.split(len(own)), rounded["alike"], strict=False):
        pairs |= among_the_open(alike, plane[cell])
    first, second = rounded["ends"].flatten(1)
    is_tied = rounded["tie"][:, features].flatten(0, 1) & is_open[first, :, None] & is_open[second, None]
    tie, ours, theirs = is_tied.nonzero().T
    pairs[place[first[tie], ours], place[second[tie], theirs]] = True
    one, other = ((pairs | pairs.T) & (cell[:, None] != cell)).nonzero().T
    edges, edge = (cell[one] * len(own) + cell[other]).unique(return_inverse=True)
    tables = own.new_zeros(len(edges), symbols, symbols)
    tables[edge, symbol[one], symbol[other]] = True
    return own, edges // len(own), edges % len(own), tables


def both_ways(heads: Tensor) -> Tensor:  # [K, I, J] -> [2 K, I, J]
    """The heads, and then each as the other cell of a pair sees it."""
    return torch.cat([heads, heads.mT])


class QuestionEncoder(nn.Module):
    """A vector for each cell of the answer. In a grid, each round refines it from its 3 x 3 window."""

    def __init__(self, question_cells: int, symbols: int, cells: int, columns: int, width: int) -> None:
        super().__init__()
        planes = question_cells // cells if question_cells % cells == 0 else 0
        self.cells, self.columns = cells, columns
        self.position = nn.Parameter(torch.zeros(1, cells, width))
        self.embed = nn.Parameter(torch.randn(1 + planes * (planes <= _MOST_PLANES), symbols, width))
        self.reach = nn.Parameter(torch.zeros(1, cells, question_cells))
        self.window = nn.Linear(9 * width if columns else width, width)
        self.update = nn.Linear(width, width)

    def _from_windows(self, state: Tensor) -> Tensor:  # [B, C, H] -> [B, C, H]
        if not self.columns:
            return self.window(state)
        kernel = self.window.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        grid = state.unflatten(1, (-1, self.columns)).permute(0, 3, 1, 2)
        return F.conv2d(grid, kernel, self.window.bias, padding=1).permute(0, 2, 3, 1).flatten(1, 2)

    def forward(self, questions: Tensor, state: Tensor, rounds: int) -> Tensor:  # [B, Q], [B, C, H] -> [B, C, H]
        given = self.position + self.reach @ F.embedding(questions, self.embed[0]) / questions.shape[1] ** 0.5
        for plane, embed in zip(questions.split(self.cells, 1), self.embed[1:], strict=False):
            given = given + F.embedding(plane, embed)
        for _ in range(rounds):
            state = F.layer_norm(state + self.update(F.relu(self._from_windows(state) + given)), state.shape[-1:])
        return state


class Predictor(nn.Module):
    """z_i = own(x_i) + sum over heads and cells j of hears(x_i) mixing[i, j] speaks(x_j) values @ context(a_j).

    Of a_j it takes only what x_j did not expect.
    """

    def __init__(self, cells: int, width: int, heads: int) -> None:
        super().__init__()
        self.own, self.gains = nn.Linear(width, width), nn.Linear(width, 2 * max(1, heads))
        self.raw_mixing = nn.Parameter(0.001 * torch.randn(max(1, heads), cells, cells))
        self.values = nn.Parameter(torch.randn(max(1, heads), width, width) / width)
        self._pace = 4.0 if heads else 0.0

    @property
    def mixing(self) -> Tensor:  # [heads, C, C]
        return self._pace * self.raw_mixing * (1 - torch.eye(self.raw_mixing.shape[1], device=self.raw_mixing.device))

    def forward(self, x: Tensor, context: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each symbol's own logit, [B, C, V]; how much cells hear and speak, [2 heads, C, B]; and [heads, V, V].

        The relations have a fixed size, or they would grow to dodge the penalty on `mixing`.
        """
        relations = targets @ self.values @ context.T
        relations = relations / relations.norm(dim=(1, 2), keepdim=True) * len(targets) ** 0.5
        return 2 * self.own(x) @ targets.T, torch.sigmoid(self.gains(x)).permute(2, 1, 0), relations

    def heard(self, surprise: Tensor, gains: Tensor, relations: Tensor) -> Tensor:  # [B, C, V] -> [B, C, V]
        spoken = gains.roll(len(relations), 0)[..., None] * surprise.transpose(0, 1)
        heard = gains[..., None] * (both_ways(self.mixing) @ spoken.flatten(2)).view(spoken.shape)
        return torch.einsum("kibv,kuv->biu", heard, both_ways(relations))
