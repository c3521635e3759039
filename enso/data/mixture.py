"""A weighted mixture of generated problems of several families, reduced and kept in the cache."""

import hashlib
import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from enso.data.sources import SOURCES, Source
from enso.data.store import building_in, cache_folder
from enso.errors import require
from enso.parts.bounds import Count, Seed, Weight, Whole
from enso.problems.problem import Flags, Numbers, starts_of
from enso.problems.reduction import reduce_problem
from enso.system.atomic import write_bytes
from enso.system.progress import progress_bar
from enso.tasks.base import Instance, Task, build_task
from enso.tasks.sat import Formula
from enso.tasks.squares import Square
from enso.tasks.sudoku_boards import SUDOKU

log = logging.getLogger(__name__)
_VERSION = 1  # part of the cache key: raise it when the layout changes, or a seed would give other problems
_ATTEMPTS = 100


@dataclass(frozen=True)
class Family:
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


def _make(family: Family, task: Task, seed: list[int]) -> tuple[Numbers, Flags]:
    random = np.random.default_rng(seed)
    for _ in range(_ATTEMPTS):
        instance, solution = family.generate(task, random)
        problem = instance.problem()
        require(not problem.broken_groups(solution).any(), f"The generator of {task} gave a wrong solution.")
        if (reduced := reduce_problem(problem)).cells > 1:
            break
    require(
        reduced.cells > 1, f"The problems of {task} leave nothing to choose. Give larger sizes, or other densities."
    )
    return reduced.to_row(), reduced.restrict(solution)


@SOURCES.register("mixture")
@dataclass(frozen=True, kw_only=True)
class MixtureSource(Source):
    mix: dict[str, Family | None]  # null drops a family
    seed: Seed = 0

    holds_problems = True

    def _task(self, family: Family) -> Task:
        return build_task(family.task) if family.task else self.task

    def _identity(self, family: Family) -> dict[str, Any]:
        return asdict(family) | {"task": self._task(family).spec, "count": None, "weight": None, "seed": self.seed}

    def _key(self, family: Family) -> int:
        return int.from_bytes(hashlib.sha256(json.dumps(self._identity(family)).encode()).digest()[:4])

    def _pool(self, name: str, family: Family, count: int, cache: Path) -> Pool:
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

    def _counted(self) -> dict[str, tuple[Family, int]]:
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
