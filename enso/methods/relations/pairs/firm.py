"""Couplings that right answers never pay for. Each lies between 0 and 1, so all right answers have the same energy.

    bias[i, a]                cell i does not hold a
    clue[c, q_c, i, a]        nor does it, if question cell c holds q_c
    fixed[i, a, j, b]         two cells, whatever the question
    alike[q_i, a, q_j, b]     two cells, by what a plane of the question holds at them
    tie[c, q_c, a, b]         the two cells that question cell c bears on most

A plane is a stretch of the question that is as long as the answer. Training lowers the cost of true pairs, and raises
that of mismatched ones. Q counts the question's cells, and S its symbols with the hidden one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Costs = tuple[Tensor, Tensor]  # the mean over true pairs, and over mismatched ones
_PACE = 12.0  # couplings move faster than the encoder's weights, at one learning rate
_MOST_PLANES, _TIES = 4, 3  # the ties are for each question cell
_ROWS_FOR_A_TIE, _MOST_WORK_FOR_TIES = 512, 2**31  # the work is Q * S * (C * V)^2. A larger task has no ties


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
        flat, shape = held.flatten(1), (*held.shape[1:], *held.shape[1:])
        usual, is_ordered = flat.T @ flat / len(flat), torch.ones(self.cells, self.cells, device=flat.device).triu(1)
        lift = usual / torch.outer(usual.diagonal(), usual.diagonal()).clamp(min=1e-9)
        for cell, column in enumerate(questions.T if self.ends.numel() else ()):
            scores = is_ordered.clone()
            for symbol in column.unique():
                rows = flat[column == symbol][:_ROWS_FOR_A_TIE]
                expected = lift * torch.outer(rows.sum(0), rows.mean(0))
                missing = (expected - 1).relu() * (rows.T @ rows <= 0.05 * expected)
                scores += is_ordered * missing.view(shape).sum((1, 3))
            best = scores.flatten().argsort(descending=True, stable=True)[torch.arange(_TIES) % scores.numel()]
            self.ends[:, :, cell] = torch.stack([best // self.cells, best % self.cells])

    @torch.no_grad()
    def project(self) -> None:
        """Puts the couplings back between 0 and 1, after an update."""
        for amount in self.amounts.values():
            amount.clamp_(0, 1 / _PACE)
        self.amounts["fixed"].view(self.cells, self.symbols, self.cells, -1).diagonal(0, 0, 2).zero_()

    def size(self) -> Tensor:
        """How many couplings are on."""
        return _PACE * torch.stack([amount.sum() for amount in self.amounts.values()]).sum()

    def _tied(self, questions: Tensor, held: Tensor) -> Tensor:  # [B, Q], [B, C, V] -> the mean cost
        (is_known, answers), (first, second), tie = held.max(-1), self.ends, self.amounts["tie"]
        tables = torch.arange(first.numel(), device=held.device).view(first.shape) * self.question_symbols
        places = ((tables + questions[:, None]) * self.symbols + answers[:, first]) * self.symbols + answers[:, second]
        costs = tie.flatten().index_select(0, places.flatten()).view(places.shape)
        return (is_known[:, first] * is_known[:, second] * costs).sum() / len(held)

    def _alike(self, asked: Tensor, held: Tensor) -> Tensor:  # [B, Q, S], [B, C, V] -> the mean cost
        planes = asked[:, : self.planes * self.cells].unflatten(1, (self.planes, self.cells)).transpose(0, 1)
        totals = (planes.mT @ held).flatten(2)
        return (self.amounts["alike"] * (totals.mT @ totals - totals.sum(1).diag_embed())).sum() / len(held)

    def costs(self, questions: Tensor, held: Tensor) -> Costs:  # [B, Q], [B, C, V]
        """Each kind of coupling gets the mismatch that only it can tell.

        That is a symbol at random, cells of different answers, or the answer to another question.
        """
        asked, flat, amounts = F.one_hot(questions, self.question_symbols).float(), held.flatten(1), self.amounts
        given, usual = asked.flatten(1), flat.mean(0)
        fields = torch.cat([given, given.mean(0, keepdim=True)]) @ amounts["clue"].squeeze(0)
        fields = fields + torch.cat([flat, usual[None]]) @ amounts["fixed"].squeeze(0)
        paid = usual @ amounts["bias"] + (fields[:-1] * flat).sum() / len(flat) + self._alike(asked, held)
        mismatched = amounts["bias"].sum() / self.symbols + fields[-1] @ usual + self._alike(asked.roll(1, 0), held)
        return _PACE * (paid + self._tied(questions, held)), _PACE * (
            mismatched + self._tied(questions.roll(1, 0), held)
        )

    def rounded(self) -> dict[str, Tensor]:
        """Each coupling as on or off, and the ties' cells."""
        return {name: _PACE * part > 0.5 for name, part in self.amounts.items()} | {"ends": self.ends}


def firm_couplings(rounded: dict[str, Tensor], question: Tensor) -> tuple[Tensor, Tensor]:  # -> [C, V], [C, C, V, V]
    """Which candidates pay, given this question, and which pairs of them."""
    _, rows, symbols, _ = rounded["tie"].shape
    question_symbols = rows // len(question)
    features = question_symbols * torch.arange(len(question), device=question.device) + question
    own = (rounded["bias"] | rounded["clue"][0, features].any(0)).view(-1, symbols)
    pairs = rounded["fixed"].view(*own.shape, *own.shape).transpose(1, 2).clone(memory_format=torch.contiguous_format)
    for plane, alike in zip(question.split(len(own)), rounded["alike"], strict=False):
        pairs |= alike.view(question_symbols, symbols, -1, symbols).transpose(1, 2)[plane[:, None], plane]
    pairs.index_put_(tuple(rounded["ends"]), rounded["tie"][:, features], accumulate=True)
    pairs = pairs | pairs.permute(1, 0, 3, 2)
    pairs.diagonal().zero_()
    return own, pairs
