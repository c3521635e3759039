"""The LightningDataModule for a mixture of problems."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from enso.data.mixture import MixtureSource, Pool
from enso.data.module import EnsoData, SplitName
from enso.errors import DataError

Member = tuple[str, int]  # a family, and a place in its pool


@dataclass(frozen=True)
class _Batcher:
    pools: dict[str, Pool]

    @cached_property
    def _widths(self) -> list[int]:
        """The same for every batch, so that any problem fits the row of any carried chain."""
        pools = self.pools.values()
        return [max(len(one) for pool in pools for one in getattr(pool, part)) for part in ("rows", "solutions")]

    def __call__(self, members: Sequence[Member]) -> dict[str, Any]:
        rows, solutions = (
            np.zeros((len(members), width), kind) for width, kind in zip(self._widths, (np.int32, bool), strict=True)
        )
        for at, (name, place) in enumerate(members):
            row, solution = self.pools[name].rows[place], self.pools[name].solutions[place]
            rows[at, : len(row)], solutions[at, : len(solution)] = row, solution
        families = [name for name, _ in members]
        return {"puzzles": torch.from_numpy(rows), "solutions": torch.from_numpy(solutions), "families": families}


@dataclass
class _Draws(Dataset[dict[str, Any]]):
    batcher: _Batcher
    members: list[Member]
    chances: NDArray[np.float64]
    batch_size: int
    seed: int
    rank: int
    ranks: int

    def __getitem__(self, step: int) -> dict[str, Any]:
        drawn = np.random.default_rng([self.seed, step]).choice(len(self.members), self.batch_size, p=self.chances)
        return self.batcher([self.members[at] for at in np.split(drawn, self.ranks)[self.rank]])


@dataclass
class _InTurn(Dataset[dict[str, Any]]):
    """As `EvaluationBatches`."""

    batcher: _Batcher
    members: list[Member]
    batch_size: int
    rank: int
    ranks: int

    def __len__(self) -> int:
        return -(-len(self.members) // (self.batch_size * self.ranks))

    def __getitem__(self, index: int) -> dict[str, Any]:
        number = index * self.ranks + self.rank
        members = self.members[number * self.batch_size :][: self.batch_size]
        rows = number * self.batch_size + torch.arange(len(members))
        return self.batcher(members) | {"number": torch.tensor(number), "rows": rows}


class ProblemData(EnsoData):
    source: MixtureSource

    @cached_property
    def pools(self) -> dict[str, Pool]:
        return self.source.pools(self.cache)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(row.tobytes() for pool in self.pools.values() for row in pool.rows)).hexdigest()[
            :16
        ]

    def members(self, name: SplitName) -> list[Member]:
        """The families take turns, so that a limit keeps some of each. Copies of a problem share a split."""
        by_family = []
        for family, pool in self.pools.items():
            numbers: dict[bytes, int] = {}
            distinct = [numbers.setdefault(row.tobytes(), len(numbers)) for row in pool.rows]
            shares = self.settings.test_fraction, self.settings.val_fraction
            test, val = (max(1, round(len(numbers) * share)) for share in shares)
            if name != "all" and test + val >= len(numbers):
                raise DataError(f"The {len(numbers)} different problems of {family} leave none for training.")
            start, end = {"test": (0, test), "val": (test, test + val), "train": (test + val, None), "all": (0, None)}[
                name
            ]
            wanted = set(np.random.default_rng(self.settings.split_seed).permutation(len(numbers))[start:end].tolist())
            by_family.append([(family, place) for place, number in enumerate(distinct) if number in wanted])
        return [member for turn in zip_longest(*by_family) for member in turn if member]

    def size(self, name: SplitName) -> int:
        return len(self.members(name))

    def training_batches(self, batch_size: int, rank: int = 0, ranks: int = 1) -> Dataset[Any]:
        members = self.members("train")
        counts = Counter(name for name, _ in members)
        weights = np.array([self.pools[name].weight / counts[name] for name, _ in members])
        return _Draws(_Batcher(self.pools), members, weights / weights.sum(), batch_size, self.seed, rank, ranks)

    def evaluation_batches(self, name: SplitName, count: int, rank: int, ranks: int) -> Dataset[Any]:
        return _InTurn(_Batcher(self.pools), self.members(name)[:count], self.evaluation.batch_size, rank, ranks)
