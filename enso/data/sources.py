"""Where puzzles come from. Each source ends as a packed store in the cache."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from enso.data.conversion import convert
from enso.data.download import download
from enso.data.kaggle_download import download_kaggle
from enso.data.store import PackedStore, cached_store
from enso.errors import DataError, require
from enso.parts.bounds import Count, Seed, Whole
from enso.system.progress import progress_bar
from enso.tasks.sudoku.generator import GENERATOR_VERSION, Difficulty, generate
from enso.tasks.sudoku.rules import Grids

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Source:
    limit: Count | None = None

    def open(self, cache: Path) -> PackedStore:
        raise NotImplementedError

    def open_test_set(self, cache: Path) -> PackedStore | None:
        """A published test set. Without one, a share of the rows is held out."""
        return None


@dataclass(frozen=True)
class Portion(Difficulty):
    count: Whole = 0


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
        plan = list(zip(self.mix.values(), self._counts(), strict=True))
        total = sum(count for _, count in plan)

        def make(_: dict[str, Any]) -> Iterator[tuple[Grids, Grids]]:
            log.info("Generating %d puzzles", total)
            with progress_bar() as progress:
                task = progress.add_task("Generating", total=total)
                for place, (portion, count) in enumerate(plan):
                    for made in generate(count, portion, self.seed + (place << 32)):
                        yield made.puzzle[None], made.solution[None]
                        progress.advance(task)

        mix = [asdict(portion) | {"count": count} for portion, count in plan]
        return cached_store(cache, {"generator": GENERATOR_VERSION, "seed": self.seed, "mix": mix}, [], make)


@dataclass(frozen=True, kw_only=True)
class FileSource(Source):
    path: Path | None = None
    offset: Whole = 0
    skip_bad_rows: bool = False

    def _fetch(self, cache: Path) -> Path:
        raise DataError("data=file needs data.path=FILE.")

    def _pack(self, path: Path, offset: int, cache: Path) -> PackedStore:
        path = path.expanduser().resolve()
        if not path.is_file():
            raise DataError(f"{path} is a folder, not a file." if path.is_dir() else f"The file {path} does not exist.")
        status = path.stat()
        identity = {"file": str(path), "offset": offset, "limit": self.limit, "skip_bad_rows": self.skip_bad_rows}
        # The change time catches an edit that kept the size and put the modification time back.
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        store = cached_store(
            cache, identity, stamp, lambda notes: convert(path, offset, self.limit, self.skip_bad_rows, notes)
        )
        if skipped := store.header["skipped_rows"]:
            log.warning("%s: bad rows skipped: %d", path, skipped)
        return store

    def open(self, cache: Path) -> PackedStore:
        return self._pack(self.path or self._fetch(cache), self.offset, cache)


@dataclass(frozen=True, kw_only=True)
class KaggleSource(FileSource):
    def _fetch(self, cache: Path) -> Path:
        return download_kaggle(cache)


@dataclass(frozen=True, kw_only=True)
class ExtremeSource(FileSource):
    test_path: Path | None = None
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


@dataclass(frozen=True, kw_only=True)
class VisualSource(FileSource, GeneratedSource):
    """The boards behind the images: a file's if there is a path, and otherwise generated."""

    def open(self, cache: Path) -> PackedStore:
        return FileSource.open(self, cache) if self.path else GeneratedSource.open(self, cache)


SOURCES: dict[str, type[Source]] = {
    "generated": GeneratedSource,
    "file": FileSource,
    "kaggle": KaggleSource,
    "extreme": ExtremeSource,
    "visual": VisualSource,
}
