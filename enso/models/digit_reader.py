"""The CNN that reads one cell's image, shared by both visual models."""

from torch import Tensor, nn


def _block(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def has_ink(images: Tensor) -> Tensor:  # [B, C, 28, 28] -> [B, C]
    """A blank cell is an empty image."""
    return images.flatten(2).amax(-1) > 0


class DigitReader(nn.Module):
    def __init__(self, channels: int, digits: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_block(1, channels, 5, 2),
            *_block(channels, 2 * channels, 3, 2),
            *_block(2 * channels, 2 * channels, 3, 1),
            *_block(2 * channels, 4 * channels, 3, 2),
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
