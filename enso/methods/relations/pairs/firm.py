"""Couplings that right answers never pay for. Each lies between 0 and 1, so all right answers have the same energy.

    bias[i, a]                                    cell i does not hold a
    clue[c, q_c, i, a]                            nor does it, if question cell c holds q_c
    fixed[i, a, j, b]                             two cells, whatever the question
    alike[q_i, a, q_j, b]                         two cells, by what a plane of the question holds at them
    switch[c] pointer[c, i, j] tie[q_c, a, b]     question cell c ties two cells, at which it learns to point

A plane is a stretch of the question that is as long as the answer. Training lowers the cost of true pairs, and raises
that of mismatched ones. Q counts the question's cells, and S its symbols with the hidden one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Costs = tuple[Tensor, Tensor]  # the mean over true pairs, and over mismatched ones
_PACE, _POINTING_PACE = 12.0, 30.0  # these move faster than the encoder's weights, at one learning rate
_MOST_PLANES = 4
_MOST_POINTER_WORK = 2**24  # Q * S * C * C. A larger task has no ties


class FirmCouplings(nn.Module):
    """The tables have a leading axis, since Muon would take a matrix for a layer."""

    def __init__(self, question_cells: int, question_symbols: int, cells: int, symbols: int) -> None:
        super().__init__()
        self.cells, self.symbols, self.question_symbols = cells, symbols, question_symbols
        self.planes = min(question_cells // cells, _MOST_PLANES)
        self.is_pointing = True  # later, each tie keeps to its likeliest pair
        marked = question_symbols * symbols
        tying = question_cells if question_cells * question_symbols * cells**2 <= _MOST_POINTER_WORK else 0
        tie = torch.rand(question_symbols, symbols, symbols)
        self.amounts = nn.ParameterDict(
            {
                "bias": torch.zeros(cells * symbols),
                "clue": torch.zeros(1, question_cells * question_symbols, cells * symbols),
                "fixed": torch.zeros(1, cells * symbols, cells * symbols),
                "alike": torch.zeros(self.planes, marked, marked),
                "switch": torch.ones(2, tying, 1) / _PACE,
                "tie": torch.stack([tie, 1 - tie]) / _PACE,  # a head learns only if it starts on the right side
            }
        )
        self.pointers = nn.Parameter(torch.zeros(2, tying, cells * cells))
        self._ends: Tensor | None = None

    @torch.no_grad()
    def project(self) -> None:
        """Puts the couplings back between 0 and 1, after an update."""
        for amount in self.amounts.values():
            amount.clamp_(0, 1 / _PACE)
        self.amounts["fixed"].view(self.cells, self.symbols, self.cells, -1).diagonal(0, 0, 2).zero_()

    def point(self, is_pointing: bool) -> None:
        if is_pointing or self.is_pointing:
            self.is_pointing, self._ends = is_pointing, None

    def size(self) -> Tensor:
        """How many couplings are on. Ties count only once they have found their cells."""
        names = ["bias", "clue", "fixed", "alike", *["tie", "switch"] * (not self.is_pointing)]
        return _PACE * torch.stack([self.amounts[name].sum() for name in names]).sum()

    def _pointing_ties(self, asked: Tensor, held: Tensor) -> Costs:  # [B, Q, S], [B, C, V]
        itself = 1e4 * torch.eye(self.cells, device=held.device).flatten()
        pointed, tie = (_POINTING_PACE * self.pointers - itself).softmax(-1), _PACE * self.amounts["tie"]
        gates = (asked.mT.flatten(0, 1) @ pointed).view(2, len(held), -1, self.cells)
        beside = (gates @ held).unflatten(2, (-1, self.cells))  # [2, B, S, C, V]
        paid = torch.einsum("biu,kbsiv->ksuv", held, beside) * tie
        together = torch.einsum("biu,bjv->uvij", held, held).flatten(2).flatten(0, 1)
        mismatched = (asked.mean(0).T @ pointed) * (tie.flatten(2) @ together)
        return paid.sum() / len(held), mismatched.sum() / len(held)

    def _settled_ties(self, asked: Tensor, held: Tensor) -> Costs:  # [B, Q, S], [B, C, V]
        if self._ends is None:
            self._ends = self.pointers.argmax(-1)
        (is_known, answers), questions = held.max(-1), asked.argmax(-1)
        first, second = self._ends // self.cells, self._ends % self.cells
        is_on = is_known[:, first] * is_known[:, second] * self.amounts["switch"][..., 0]  # [B, 2, Q]
        heads = self.question_symbols * torch.arange(2, device=held.device)[:, None]
        rows = torch.stack([questions, questions.roll(1, 0)])[:, :, None] + heads
        places = (rows * self.symbols + answers[:, first]) * self.symbols + answers[:, second]
        costs = is_on * self.amounts["tie"].flatten().index_select(0, places.flatten()).view(places.shape)
        paid, mismatched = _PACE**2 * costs.flatten(1).sum(1) / len(held)
        return paid, mismatched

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
        if not self.pointers.numel():
            return _PACE * paid, _PACE * mismatched
        tied = (self._pointing_ties if self.is_pointing else self._settled_ties)(asked, held)
        return _PACE * paid + tied[0], _PACE * mismatched + tied[1]

    def rounded(self) -> dict[str, Tensor]:
        """Each coupling as on or off, and the pairs that the ties point at."""
        return {name: _PACE * part > 0.5 for name, part in self.amounts.items()} | {"ends": self.pointers.argmax(-1)}


def firm_couplings(rounded: dict[str, Tensor], question: Tensor) -> tuple[Tensor, Tensor]:  # -> [C, V], [C, C, V, V]
    """Which candidates pay, given this question, and which pairs of them."""
    _, question_symbols, symbols, _ = rounded["tie"].shape
    features = question_symbols * torch.arange(len(question), device=question.device) + question
    own = (rounded["bias"] | rounded["clue"][0, features].any(0)).view(-1, symbols)
    pairs = rounded["fixed"].view(*own.shape, *own.shape).transpose(1, 2).clone(memory_format=torch.contiguous_format)
    for plane, alike in zip(question.split(len(own)), rounded["alike"], strict=False):
        pairs |= alike.view(question_symbols, symbols, -1, symbols).transpose(1, 2)[plane[:, None], plane]
    heads, cells, _ = rounded["switch"].nonzero().T
    pairs.flatten(0, 1).index_put_((rounded["ends"][heads, cells],), rounded["tie"][heads, question[cells]], True)
    pairs = pairs | pairs.permute(1, 0, 3, 2)
    pairs.diagonal().zero_()
    return own, pairs
