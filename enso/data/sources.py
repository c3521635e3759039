"""Where puzzles come from. Each source ends as a packed store in the cache."""

import inspect
import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, fields
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from enso.data.conversion import convert
from enso.data.download import download
from enso.data.kaggle_download import download_kaggle
from enso.data.store import Blocks, PackedStore, cached_store
from enso.errors import ConfigError, DataError, require
from enso.parts.bounds import Count, Seed, Whole
from enso.parts.registry import Registry
from enso.system.progress import progress_bar
from enso.tasks.base import Task
from enso.tasks.grid import GridTask
from enso.tasks.sudoku.generator import GENERATOR_VERSION, Difficulty, generate
from enso.tasks.sudoku.reader import files_behind
from enso.tasks.sudoku.rules import Grids, Rules
from enso.tasks.sudoku_boards import SUDOKU

log = logging.getLogger(__name__)
_GENERATED_BLOCK = 32
_STAMP = ("st_size", "st_mtime_ns", "st_ctime_ns")


@dataclass(frozen=True, kw_only=True)
class Source:
    limit: Count | None = None
    task: Task = field(default=SUDOKU, repr=False)

    holds_problems = False  # of any shape, in place of boards

    @property
    def rules(self) -> Rules:
        if not isinstance(self.task, GridTask):
            raise ConfigError(f"task={self.task.spec['name']} has no fixed board, so it needs model=general.")
        return self.task.rules

    def identity(self, **facts: Any) -> dict[str, Any]:
        """What names a store in the cache."""
        return facts if self.task == SUDOKU else facts | {"task": self.task.spec}

    def pack(self, cache: Path, make: Callable[[], Blocks]) -> PackedStore:
        """For a source of your own: `make` gives puzzles and solutions, once for each value of the fields."""
        settings = {field.name: str(getattr(self, field.name)) for field in fields(self) if field.name != "task"}
        identity = self.identity(kind=f"{type(self).__module__}.{type(self).__name__}", **settings)

        def checked(_: dict[str, Any]) -> Blocks:
            for block in make():
                puzzles, solutions = (np.asarray(grids, np.uint8).reshape(-1, self.rules.cells) for grids in block)
                if not self.rules.is_solution(solutions, puzzles).all():
                    raise DataError(f"{type(self).__name__} gave a solution that breaks the rules or its clues.")
                yield puzzles, solutions

        return cached_store(cache, identity, [], checked)

    def open(self, cache: Path) -> PackedStore:
        raise NotImplementedError

    def open_test_set(self, cache: Path) -> PackedStore | None:
        """A published test set. Without one, a share of the rows is held out."""
        return None

    def open_validation_set(self, cache: Path) -> PackedStore | None:
        return None


SOURCES: Registry[type[Source]] = Registry("source", "enso.data")


@dataclass(frozen=True)
class Portion(Difficulty):
    count: Whole = 0


@SOURCES.register("generated")
@dataclass(frozen=True, kw_only=True)
class GeneratedSource(Source):
    mix: dict[str, Portion]
    seed: Seed = 0

    def _counts(self) -> list[int]:
        """A limit shrinks every portion alike."""
        ends = np.cumsum([portion.count for portion in self.mix.values()])
        require(len(ends) and ends[-1], "data.mix asks for no puzzles.")
        ends = -(-ends * min(self.limit or ends[-1], ends[-1]) // ends[-1])
        return list(map(int, np.diff(ends, prepend=0)))

    def open(self, cache: Path) -> PackedStore:
        portions = [portion.scaled_to(self.rules) for portion in self.mix.values()]
        plan = list(zip(portions, self._counts(), strict=True))
        total = sum(count for _, count in plan)

        def make(_: dict[str, Any]) -> Iterator[tuple[Grids, Grids]]:
            log.info("Generating %d puzzles", total)
            with progress_bar() as progress:
                task = progress.add_task("Generating", total=total)
                for place, (portion, count) in enumerate(plan):
                    made = generate(count, portion, self.seed + (place << 32), self.rules)
                    while block := list(islice(made, _GENERATED_BLOCK)):
                        yield np.stack([one.puzzle for one in block]), np.stack([one.solution for one in block])
                        progress.advance(task, len(block))

        mix = [asdict(portion) | {"count": count} for portion, count in plan]
        return cached_store(cache, self.identity(generator=GENERATOR_VERSION, seed=self.seed, mix=mix), [], make)


@SOURCES.register("file")
@dataclass(frozen=True, kw_only=True)
class FileSource(Source):
    path: Path | None = None
    offset: Whole = 0
    skip_bad_rows: bool = False
    test_path: Path | None = None
    val_path: Path | None = None

    def _fetch(self, cache: Path) -> Path:
        raise DataError("data=file needs data.path=FILE.")

    def _pack(self, path: Path, offset: int, cache: Path) -> PackedStore:
        path = path.expanduser().resolve()
        if not path.exists():
            raise DataError(f"The file {path} does not exist.")
        identity = self.identity(file=str(path), offset=offset, limit=self.limit, skip_bad_rows=self.skip_bad_rows)
        # The change time catches an edit that kept the size and put the modification time back.
        stamp = [number for file in files_behind(path) for number in attrgetter(*_STAMP)(file.stat())]
        store = cached_store(
            cache,
            identity,
            stamp,
            lambda notes: convert(path, offset, self.limit, self.skip_bad_rows, notes, self.rules),
        )
        if skipped := store.header["skipped_rows"]:
            log.warning("%s: bad rows skipped: %d", path, skipped)
        if repeats := store.repeats.shape[1]:
            log.warning("%s: rows that repeat an earlier puzzle: %d", path, repeats)
        if ambiguous := store.header.get("ambiguous_rows"):
            log.warning("%s: rows with several solutions: %d. Any of them counts as right.", path, ambiguous)
        return store

    def open(self, cache: Path) -> PackedStore:
        return self._pack(self.path or self._fetch(cache), self.offset, cache)

    def open_test_set(self, cache: Path) -> PackedStore | None:
        return self._pack(self.test_path, 0, cache) if self.test_path else None

    def open_validation_set(self, cache: Path) -> PackedStore | None:
        return self._pack(self.val_path, 0, cache) if self.val_path else None


@SOURCES.register("kaggle")
@dataclass(frozen=True, kw_only=True)
class KaggleSource(FileSource):
    def _fetch(self, cache: Path) -> Path:
        return download_kaggle(cache)


@SOURCES.register("extreme")
@dataclass(frozen=True, kw_only=True)
class ExtremeSource(FileSource):
    url: str = "https://huggingface.co/datasets/sapientinc/sudoku-extreme/resolve/main"

    def _download(self, name: str, cache: Path) -> Path:
        advice = (
            "Download train.csv and test.csv yourself and pass data.path= and data.test_path=, or use data=generated."
        )
        return download(f"{self.url}/{name}", cache / "sudoku-extreme" / name, advice)

    def _fetch(self, cache: Path) -> Path:
        return self._download("train.csv", cache)

    def open_test_set(self, cache: Path) -> PackedStore | None:
        if self.path and not self.test_path:
            return None
        return self._pack(self.test_path or self._download("test.csv", cache), 0, cache)


@SOURCES.register("visual")
@dataclass(frozen=True, kw_only=True)
class VisualSource(FileSource, GeneratedSource):
    """The boards behind the images: a file's if there is a path, and otherwise generated."""

    def open(self, cache: Path) -> PackedStore:
        return FileSource.open(self, cache) if self.path else GeneratedSource.open(self, cache)


def _list_newer_keywords_last(source: type[Source]) -> None:
    """Inheritance puts them first. All are keyword-only, so this changes only how the signature reads."""
    signature = inspect.signature(source.__init__)
    ordered = sorted(signature.parameters.values(), key=lambda keyword: keyword.name in ("task", "val_path"))
    source.__init__.__signature__ = signature.replace(parameters=ordered)  # type: ignore[attr-defined]


for _released in (GeneratedSource, FileSource, KaggleSource, ExtremeSource, VisualSource):
    _list_newer_keywords_last(_released)
