"""The layers that several models are built from."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.errors import require
from enso.tasks.sudoku.rules import Rules


def hashed_draws(count: int) -> Tensor:
    """Uniform int32 from a keyed hash of the position. Compiled, it fuses into the loop that uses it."""
    offset, key = torch.randint(-(2**31), 2**31 - 1, (2,), dtype=torch.int32)
    bits = (torch.arange(count, dtype=torch.int32) + offset) * 0x2C1B3C6D
    bits = ((bits ^ (bits >> 16) & 0xFFFF) + key) * 0x297A2D39
    return (bits ^ (bits >> 15) & 0x1FFFF) * 0x7FEB352D


def _split_draws(count: int) -> Tensor:
    """Uniform int16, four from each number that the generator gives."""
    return torch.randint(-(2**63), 2**63 - 1, ((count + 3) // 4,)).view(torch.int16)[:count]


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0 or values.device.type != "cpu":
        return F.dropout(values, rate)
    draws = (hashed_draws if torch.compiler.is_compiling() else _split_draws)(values.numel()).view(values.shape)
    levels = 2 ** (8 * draws.element_size())
    dropped = min(round(rate * levels), levels - 1)
    return values * ((draws >= dropped - levels // 2).to(values.dtype) * (levels / (levels - dropped)))


class GroupEmbedding(nn.Module):
    """A cell's position is the sum of one learned vector for each of its groups. With no rules, it has its own."""

    groups_of_cell: Tensor

    def __init__(self, width: int, rules: Rules) -> None:
        super().__init__()
        self.table = nn.Embedding(len(rules.groups) if rules else rules.cells, width)
        groups = torch.tensor(rules.groups_of_cell) if rules else torch.arange(rules.cells)[:, None]
        self.register_buffer("groups_of_cell", groups, persistent=False)

    def forward(self) -> Tensor:  # [C, H]
        return self.table(self.groups_of_cell).sum(1)


class TransformerLayer(nn.Module):
    """The maths and start values of a pre-norm GELU `nn.TransformerEncoderLayer`, with less copying."""

    def __init__(self, width: int, heads: int, feed_forward: int, dropout_rate: float) -> None:
        super().__init__()
        require(width % heads == 0, f"a width of {width} cannot be split among {heads} heads")
        self.heads, self.dropout_rate = heads, dropout_rate
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.attention_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, feed_forward), nn.Linear(feed_forward, width)
        nn.init.xavier_uniform_(self.qkv.weight)
        nn.init.zeros_(self.qkv.bias)
        nn.init.zeros_(self.attention_out.bias)

    def forward(self, cells: Tensor) -> Tensor:  # [B, C, H] -> [B, C, H]
        rate = self.dropout_rate if self.training else 0.0
        query, key, value = (
            self.qkv(self.attention_norm(cells)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        if rate and cells.device.type == "cpu":  # the fused CPU kernel has no dropout
            attended = dropout((query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1), rate) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value, dropout_p=rate)
        cells = cells + dropout(self.attention_out(attended.transpose(1, 2).flatten(2)), rate)
        hidden = dropout(F.gelu(self.expand(self.feed_forward_norm(cells))), rate)
        return cells + dropout(self.contract(hidden), rate)


class CellTransformer(nn.Module):
    """A pre-norm Transformer over cells, whose only positions are the constraint groups."""

    def __init__(
        self, width: int, layers: int, heads: int, feed_forward: int, dropout_rate: float, rules: Rules
    ) -> None:
        super().__init__()
        self.positions = GroupEmbedding(width, rules)
        self.layers = nn.Sequential(
            *(TransformerLayer(width, heads, feed_forward, dropout_rate) for _ in range(layers))
        )

    def forward(self, cells: Tensor) -> Tensor:  # [B, C, H] -> [B, C, H]
        return self.layers(cells + self.positions())


def compile_layers(model: nn.Module) -> None:
    """Layer by layer, so that layers of one size share their compiled code."""
    for module in model.modules():
        if isinstance(module, TransformerLayer):
            module.compile()


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def has_ink(images: Tensor) -> Tensor:  # [B, C, 28, 28] -> [B, C]
    """A blank cell is an empty image."""
    return images.flatten(2).amax(-1) > 0


class DigitReader(nn.Module):
    """A CNN that reads one cell's image."""

    def __init__(self, channels: int, digits: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_convolution(1, channels, 5, 2),
            *_convolution(channels, 2 * channels, 3, 2),
            *_convolution(2 * channels, 2 * channels, 3, 1),
            *_convolution(2 * channels, 4 * channels, 3, 2),
            nn.Flatten(),
            nn.Linear(4 * channels * 4 * 4, 4 * channels),
            nn.ReLU(),
            nn.Linear(4 * channels, digits),
        )
        self.digits = digits

    def forward(self, images: Tensor) -> Tensor:  # [B, C, 28, 28], 0 to 255 -> [B, C, V], 0 in blank cells
        is_clue = has_ink(images)
        logits = self.layers(images[is_clue][:, None].float() / 255).float()
        return logits.new_zeros(*is_clue.shape, self.digits).index_put((is_clue,), logits)
