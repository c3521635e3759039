"""The general model's data: a weighted mixture of generated problems of several families, kept in the cache."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch.utils.data import Dataset

from enso.data.module import EnsoData, SplitName
from enso.data.sources import SOURCES, Source
from enso.data.store import building_in, cache_folder
from enso.errors import DataError, require
from enso.search.layout import reduce_problem
from enso.system.machine import progress_bar
from enso.system.settings import Count, Seed, Weight, Whole
from enso.system.writing import write_bytes
from enso.tasks.base import Instance, Task, build_task
from enso.tasks.grid import SUDOKU, Square
from enso.tasks.problem import Flags, Numbers, starts_of
from enso.tasks.sat import Formula

log = logging.getLogger(__name__)
_VERSION = 1  # part of the cache key: raise it when the layout changes, or a seed would give other problems
_ATTEMPTS = 100
Member = tuple[str, int]  # a family, and a place in its pool


@dataclass(frozen=True)
class Portion:
    """`sizes` and `densities` are the ranges of `Task.generate`'s arguments. With no `task`, it is the run's."""

    count: Count
    task: dict[str, Any] | None = None
    weight: Weight = 1.0
    sizes: tuple[Whole, Whole] = (0, 0)
    densities: tuple[Weight, Weight] = (0.0, 0.0)
    as_clauses: bool = False  # written as CNF, as a SAT solver would get it

    def __post_init__(self) -> None:
        require(self.sizes[0] <= self.sizes[1] and self.densities[0] <= self.densities[1], "a range runs backwards")

    def generate(self, task: Task, random: np.random.Generator) -> tuple[Instance, Flags]:
        size = int(random.integers(self.sizes[0], self.sizes[1] + 1))
        instance, solution = task.generate(random, size, float(random.uniform(*self.densities)))
        if not self.as_clauses:
            return instance, solution
        reduced = reduce_problem(instance.problem())
        truth = reduced.restrict(solution)
        return Formula.of(reduced.problem), np.column_stack([truth, ~truth]).ravel()


@dataclass(frozen=True)
class Pool:
    """One family's problems, as `Reduced.to_row` gives them, and a solution of each."""

    weight: float
    rows: list[Numbers]
    solutions: list[Flags]


def _make(family: Portion, task: Task, seed: list[int]) -> tuple[Numbers, Flags]:
    random = np.random.default_rng(seed)
    for _ in range(_ATTEMPTS):
        instance, solution = family.generate(task, random)
        problem = instance.problem()
        require(not problem.broken_groups(solution).any(), f"The generator of {task} gave a wrong solution.")
        if (reduced := reduce_problem(problem)).cells > 1:
            break
    advice = "Give larger sizes, or other densities."
    require(reduced.cells > 1, f"The problems of {task} leave nothing to choose. {advice}")
    return reduced.to_row(), reduced.restrict(solution)


@SOURCES.register("mixture")
@dataclass(frozen=True, kw_only=True)
class MixtureSource(Source):
    mix: dict[str, Portion | None]  # null drops a family
    seed: Seed = 0

    holds_problems = True

    @property
    def data_module(self) -> type[EnsoData]:
        return ProblemData

    def _task(self, family: Portion) -> Task:
        return build_task(family.task) if family.task else self.task

    def _identity(self, family: Portion) -> dict[str, Any]:
        return asdict(family) | {"task": self._task(family).spec, "count": None, "weight": None, "seed": self.seed}

    def _key(self, family: Portion) -> int:
        return int.from_bytes(hashlib.sha256(json.dumps(self._identity(family)).encode()).digest()[:4])

    def _pool(self, name: str, family: Portion, count: int, cache: Path) -> Pool:
        task, key, identity = self._task(family), self._key(family), self._identity(family)
        path = cache_folder(cache, identity | {"count": count, "problems": _VERSION}) / "problems.safetensors"

        def read() -> Pool | None:
            try:
                arrays = safetensors.numpy.load_file(path)
            except (OSError, SafetensorError):
                return None
            rows, solutions = (np.split(arrays[part], arrays[f"{part}_starts"][1:-1]) for part in ("rows", "solutions"))
            return Pool(family.weight, rows, solutions)

        if pool := read():
            return pool
        with building_in(path.parent), progress_bar() as progress:
            if pool := read():
                return pool
            log.info("Generating %d problems for %s", count, name)
            rows, solutions = zip(*(_make(family, task, [key, at]) for at in progress.track(range(count))), strict=True)
            arrays: dict[str, Any] = {}
            for part, items in (("rows", rows), ("solutions", solutions)):
                arrays |= {part: np.concatenate(items), f"{part}_starts": starts_of(np.array(list(map(len, items))))}
            write_bytes(path, safetensors.numpy.save(arrays))
        return Pool(family.weight, list(rows), list(solutions))

    def _counted(self) -> dict[str, tuple[Portion, int]]:
        """A limit shrinks every family alike, to no fewer than three."""
        families = {name: family for name, family in self.mix.items() if family}
        require(any(family.weight for family in families.values()), "data.mix has no family with a weight above 0.")
        total = sum(family.count for family in families.values())
        share = min(1, (self.limit or total) / total)
        return {name: (family, max(3, round(share * family.count))) for name, family in families.items()}

    def pools(self, cache: Path) -> dict[str, Pool]:
        return {name: self._pool(name, family, count, cache) for name, (family, count) in self._counted().items()}

    def classic_puzzles(self) -> list[Any]:
        """The clues of the mixture's 9 x 9 Sudokus, made anew, since a pool keeps only their groups."""
        made = [
            family.generate(SUDOKU, np.random.default_rng([self._key(family), at]))[0]
            for family, count in self._counted().values()
            if self._task(family) == SUDOKU and not family.as_clauses
            for at in range(count)
        ]
        require(made, "data.mix has no family of 9 x 9 Sudokus.")
        return [puzzle.clues for puzzle in made if isinstance(puzzle, Square)]


@dataclass(frozen=True)
class _Batcher:
    pools: dict[str, Pool]

    @cached_property
    def _widths(self) -> list[int]:
        """The same for every batch, so that any problem fits the row of any carried chain."""
        pools = self.pools.values()
        return [max(len(one) for pool in pools for one in getattr(pool, part)) for part in ("rows", "solutions")]

    def __call__(self, members: Sequence[Member]) -> dict[str, Any]:
        rows = np.zeros((len(members), self._widths[0]), np.int32)
        solutions = np.zeros((len(members), self._widths[1]), bool)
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
        rows = b"".join(row.tobytes() for pool in self.pools.values() for row in pool.rows)
        return hashlib.sha256(rows).hexdigest()[:16]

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
            spans = {"test": (0, test), "val": (test, test + val), "train": (test + val, None), "all": (0, None)}
            order = np.random.default_rng(self.settings.split_seed).permutation(len(numbers))
            wanted = set(order[slice(*spans[name])].tolist())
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
