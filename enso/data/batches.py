"""Whole batches, each a function of the seed and its number alone."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from enso.data.distortion import distort
from enso.data.mnist import Handwriting
from enso.data.shuffle import shuffled
from enso.data.store import PackedStore
from enso.tasks.sudoku.rules import Grids
from enso.tasks.sudoku_boards import SUDOKU
from enso.tasks.table import TableTask

_NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Split:
    """A stretch of a seeded permutation of the store's rows, or of the rows in order.

    `left_out` rows take no part in the permutation. `copies` follow the stretch, and count towards `size`.
    """

    store: PackedStore
    start: int
    size: int
    seed: int | None
    left_out: NDArray[np.int64] = field(default_factory=_NO_ROWS.copy, compare=False)
    copies: NDArray[np.int64] = field(default_factory=_NO_ROWS.copy, compare=False)

    @cached_property
    def _kept_before(self) -> NDArray[np.int64]:  # for each row that is left out
        return self.left_out - np.arange(len(self.left_out))

    def rows(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        stretch = self.size - len(self.copies)
        rows, is_copy = self.start + positions, positions >= stretch
        if self.seed is not None:
            rows[~is_copy] = shuffled(rows[~is_copy], len(self.store) - len(self.left_out), [self.seed])
        rows += np.searchsorted(self._kept_before, rows, "right")
        rows[is_copy] = self.copies[positions[is_copy] - stretch]
        return rows

    def gather(self, positions: NDArray[np.int64]) -> tuple[Grids, Grids]:
        return self.store.gather(self.rows(positions))


def _as_batch(puzzles: Grids, solutions: Grids) -> dict[str, Tensor]:
    return {"puzzles": torch.from_numpy(puzzles).long(), "solutions": torch.from_numpy(solutions).long()}


@dataclass
class TrainingBatches(Dataset[dict[str, Tensor]]):
    """Item `step` is this rank's share of that update's batch. Each pass over the split is shuffled anew."""

    split: Split
    batch_size: int
    seed: int
    augment: bool
    handwriting: Handwriting | None = None
    rank: int = 0
    ranks: int = 1
    task: TableTask = SUDOKU

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        share = self.batch_size // self.ranks
        passes, positions = np.divmod(step * self.batch_size + self.rank * share + np.arange(share), self.split.size)
        for number in np.unique(passes):
            positions[passes == number] = shuffled(positions[passes == number], self.split.size, [self.seed, number, 1])
        puzzles, solutions = self.split.gather(positions)
        random = np.random.default_rng([self.seed, step, self.rank])
        if self.augment:
            puzzles, solutions = self.task.augment(puzzles, solutions, random)
        batch = _as_batch(puzzles, solutions)
        if self.handwriting:
            images, is_clue = torch.from_numpy(self.handwriting.draw(puzzles, random)), batch["puzzles"] > 0
            if self.augment:
                images[is_clue] = distort(images[is_clue], random)
            batch["images"] = images
        return batch


@dataclass
class EvaluationBatches(Dataset[dict[str, Tensor]]):
    """Fixed batches, dealt out whole, so that no puzzle is repeated and any number of ranks agrees."""

    split: Split
    count: int
    batch_size: int
    handwriting: Handwriting | None = None
    rank: int = 0
    ranks: int = 1
    to_solve: int | None = None  # puzzles that the solver is run on, if the others are only for the oracle

    def __len__(self) -> int:
        return -(-self.count // (self.batch_size * self.ranks))

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        """A rank with nothing left gets an empty batch."""
        number = index * self.ranks + self.rank
        positions = np.arange(number * self.batch_size, min(self.count, (number + 1) * self.batch_size))
        puzzles, solutions = self.split.gather(positions)
        batch = _as_batch(puzzles, solutions) | {"number": torch.tensor(number)}
        batch["rows"] = torch.from_numpy(self.split.rows(positions))
        if self.to_solve is not None:
            batch["to_solve"] = torch.from_numpy(positions < self.to_solve)
        if self.handwriting:
            batch["images"] = torch.from_numpy(self.handwriting.draw(puzzles, np.random.default_rng(number)))
        return batch
