"""Small random turns, shears, zooms and shifts of handwritten clues."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_LINEAR, _SHIFT = 0.11, 0.08  # standard deviations, in half image widths


def distort(images: Tensor, random: np.random.Generator) -> Tensor:  # [clues, 28, 28], 0 to 255
    if not len(images):
        return images
    wobble = random.standard_normal((len(images), 2, 3)).clip(-2, 2) * [_LINEAR, _LINEAR, _SHIFT]
    affine = torch.from_numpy(np.eye(2, 3) + wobble).float()
    grid = F.affine_grid(affine, [len(images), 1, *images.shape[1:]], align_corners=False)
    return F.grid_sample(images[:, None].float(), grid, align_corners=False)[:, 0].round().byte()
