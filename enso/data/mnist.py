"""Handwritten clues from MNIST (LeCun, Cortes and Burges), read from IDX files."""

import gzip
import hashlib
import zlib
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from enso.data.download import download
from enso.errors import DataError
from enso.tasks.sudoku.rules import Grids

_LINEAR, _SHIFT = 0.11, 0.08  # standard deviations, in half image widths
MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
CHECKSUMS = {  # MD5 of the unpacked files, since mirrors compress them differently
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
IMAGE_SHAPE = (28, 28)
_DIGITS = 9  # of MNIST, without 0
_VALIDATION_SHARE = 20  # one training image in this many is kept for validation boards
_ADVICE = "Put MNIST's four IDX files in a folder and pass data.mnist_dir=FOLDER."


def distort(images: Tensor, random: np.random.Generator) -> Tensor:  # [clues, 28, 28], 0 to 255
    if not len(images):
        return images
    wobble = random.standard_normal((len(images), 2, 3)).clip(-2, 2) * [_LINEAR, _LINEAR, _SHIFT]
    affine = torch.from_numpy(np.eye(2, 3) + wobble).float()
    grid = F.affine_grid(affine, [len(images), 1, *images.shape[1:]], align_corners=False)
    return F.grid_sample(images[:, None].float(), grid, align_corners=False)[:, 0].round().byte()


def read_idx(path: Path, item_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        rank = 1 + len(item_shape)
        shape = tuple(np.frombuffer(content, ">u4", rank, 4).tolist())
        if content[:4] != bytes([0, 0, 8, rank]) or shape[1:] != item_shape:
            raise ValueError("the header is not MNIST's")
        return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"{path} is not a sound IDX file: {error}") from error


class Handwriting:
    """A pool of images for each digit."""

    def __init__(self, images: NDArray[np.uint8], labels: NDArray[np.uint8]) -> None:
        self._images, self._by_label = images, labels.argsort(kind="stable")
        self._counts = np.bincount(labels, minlength=_DIGITS + 1)
        self.starts = self._counts.cumsum() - self._counts
        if not self._counts[1 : _DIGITS + 1].all():
            raise DataError("The IDX files have too few images of some digit from 1 to 9.")

    def draw(self, puzzles: Grids, random: np.random.Generator) -> NDArray[np.uint8]:  # [B, C] -> [B, C, 28, 28]
        boards = np.zeros((*puzzles.shape, *IMAGE_SHAPE), np.uint8)
        digits = puzzles[puzzles > 0]
        boards[puzzles > 0] = self._images[self._by_label[self.starts[digits] + random.integers(self._counts[digits])]]
        return boards


def _has_checksum(path: Path, md5: str) -> bool:
    try:
        return hashlib.md5(gzip.decompress(path.read_bytes()), usedforsecurity=False).hexdigest() == md5
    except (OSError, EOFError, zlib.error):
        return False


def _locate(name: str, folder: Path | None, cache: Path) -> Path:
    if folder is None:
        path = download(f"{MNIST_URL}/{name}.gz", cache / "mnist" / f"{name}.gz", _ADVICE)
        if not _has_checksum(path, CHECKSUMS[name]):
            path.unlink(missing_ok=True)
            raise DataError(f"The downloaded {path.name} does not match MNIST's checksum. {_ADVICE}")
        return path
    for spelling in (f"{name}.gz", name, name.replace("-idx", ".idx")):
        if (path := folder.expanduser() / spelling).is_file():
            return path
    raise DataError(f"{folder} has no {name} or {name}.gz. {_ADVICE}")


def load_handwriting(folder: Path | None, cache: Path) -> dict[str, Handwriting]:
    """Pools for `train`, `val` and `test` that share no image."""

    def read(part: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        images = read_idx(_locate(f"{part}-images-idx3-ubyte", folder, cache), IMAGE_SHAPE)
        labels = read_idx(_locate(f"{part}-labels-idx1-ubyte", folder, cache), ())
        if len(images) != len(labels):
            raise DataError(f"MNIST's {part} files hold {len(images)} images but {len(labels)} labels.")
        return images, labels

    images, labels = read("train")
    held_out = np.zeros(len(labels), bool)
    held_out[labels.argsort(kind="stable")[::_VALIDATION_SHARE]] = True
    return {
        "train": Handwriting(images[~held_out], labels[~held_out]),
        "val": Handwriting(images[held_out], labels[held_out]),
        "test": Handwriting(*read("t10k")),
    }
