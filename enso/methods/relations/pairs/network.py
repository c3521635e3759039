"""The JEPA of a pair model. Its prediction error, |z_i - target(a_i)|^2, gives the soft costs."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MOST_PLANES = 4
_READINGS, _MOST_FOR_READINGS = 4, 2**16  # the most is C * Q. A larger task has one


def both_ways(heads: Tensor) -> Tensor:  # [K, I, J] -> [2 K, I, J]
    """The heads, and then each as the other cell of a pair sees it."""
    return torch.cat([heads, heads.mT])


class QuestionEncoder(nn.Module):
    """A vector for each cell of the answer. In a grid, each round refines it from its 3 x 3 window.

    It reads the whole question through several embeddings, since with one it could not tell which cell held what.
    """

    def __init__(self, question_cells: int, symbols: int, cells: int, columns: int, width: int) -> None:
        super().__init__()
        planes = question_cells // cells if question_cells % cells == 0 else 0
        self.cells, self.columns = cells, columns
        self.readings = _READINGS if cells * question_cells <= _MOST_FOR_READINGS else 1
        self.position = nn.Parameter(torch.zeros(1, cells, width))
        self.embed = nn.Parameter(torch.randn(self.readings + planes * (planes <= _MOST_PLANES), symbols, width))
        self.reach = nn.Parameter(torch.zeros(1, cells, self.readings * question_cells))
        self.window = nn.Linear(9 * width if columns else width, width)
        self.update = nn.Linear(width, width)

    def _from_windows(self, state: Tensor) -> Tensor:  # [B, C, H] -> [B, C, H]
        if not self.columns:
            return self.window(state)
        kernel = self.window.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        grid = state.unflatten(1, (-1, self.columns)).permute(0, 3, 1, 2)
        return F.conv2d(grid, kernel, self.window.bias, padding=1).permute(0, 2, 3, 1).flatten(1, 2)

    def forward(self, questions: Tensor, state: Tensor, rounds: int) -> Tensor:  # [B, Q], [B, C, H] -> [B, C, H]
        read = torch.cat([F.embedding(questions, embed) for embed in self.embed[: self.readings]], 1)
        given = self.position + self.reach @ read / questions.shape[1] ** 0.5
        for plane, embed in zip(questions.split(self.cells, 1), self.embed[self.readings :], strict=False):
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
