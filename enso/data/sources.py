"""Where puzzles come from. Each source ends as a packed store in the cache."""

import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from enso.data.conversion import convert, hold_questions, survey
from enso.data.download import download, download_kaggle
from enso.data.records import RecordStore, checked
from enso.data.store import Blocks, PackedStore, building_in, cache_folder, cached_store
from enso.errors import ConfigError, DataError, require
from enso.files.streams import MAX_STREAM_BYTES, files_behind, open_puzzle_file
from enso.files.tables import Reading, TableReader
from enso.system.machine import tracked
from enso.system.registry import Registry
from enso.system.settings import Count, Seed, Whole
from enso.system.writing import write_json
from enso.tasks.base import Task, build_task
from enso.tasks.grid import SUDOKU
from enso.tasks.records import Records
from enso.tasks.sudoku.generator import GENERATOR_VERSION, Difficulty, generate
from enso.tasks.sudoku.rules import Grids, Rules
from enso.tasks.table import Table, TableTask

log = logging.getLogger(__name__)
_GENERATED_BLOCK = 32
_READER_VERSION = 3  # part of the cache key of tables and arrays: raise it when a file would give other rows
_STAMP = ("st_size", "st_mtime_ns", "st_ctime_ns")
_Columns = tuple[str | int, ...] | str | int | None
_Part = Literal["train", "test"]


@dataclass(frozen=True, kw_only=True)
class Source:
    limit: Count | None = None
    task: Task = field(default=SUDOKU, repr=False)

    holds_problems = False  # of any shape, in place of boards

    @property
    def data_module(self) -> Any:
        """The class of its DataModule, if it does not give rows of one size."""
        return None

    @property
    def rules(self) -> Rules:
        if not isinstance(self.task, TableTask):
            raise ConfigError(f"task={self.task.spec['name']} has no fixed board, so it needs model=general.")
        return self.task.rules

    def identity(self, **facts: object) -> dict[str, Any]:
        """What names a store in the cache."""
        return facts if self.task == SUDOKU else facts | {"task": self.task.spec}

    def pack(self, cache: Path, make: Callable[[], Blocks]) -> PackedStore:
        """For a source of your own: `make` gives puzzles and solutions, once for each value of the fields."""
        settings = {field.name: str(getattr(self, field.name)) for field in fields(self) if field.name != "task"}
        identity = self.identity(kind=f"{type(self).__module__}.{type(self).__name__}", **settings)

        rules = self.rules

        def valid(_: dict[str, Any]) -> Blocks:
            for block in make():
                puzzles, solutions = (np.asarray(grids).reshape(-1, rules.cells) for grids in block)
                if not all(
                    ((low <= one) & (one <= rules.digits)).all() for low, one in enumerate((puzzles, solutions))
                ):
                    raise DataError(f"{type(self).__name__} gave a symbol that is not among 1 to {rules.digits}.")
                if rules and not rules.is_solution(solutions, puzzles).all():
                    raise DataError(f"{type(self).__name__} gave a solution that breaks the rules or its clues.")
                yield puzzles, solutions

        return cached_store(cache, identity, [], valid, rules.digits)

    def fitted(self, cache: Path, task: Any) -> Any:
        """The task, with the sizes and the alphabet that the data has."""
        raise ConfigError(f"task={task.spec['name']} takes its rows from a file: data=file data.path=FILE.")

    def open(self, cache: Path) -> PackedStore:
        raise NotImplementedError

    def open_test_set(self, cache: Path) -> PackedStore | None:
        """A published test set. Without one, a share of the rows is held out."""
        return None

    def open_validation_set(self, cache: Path) -> PackedStore | None:
        return None


SOURCES: Registry[type[Source]] = Registry("source")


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
        require(self.rules, "This task has no rules to generate puzzles by. Pass data=file data.path=FILE.")
        portions = [portion.scaled_to(self.rules) for portion in self.mix.values()]
        plan = list(zip(portions, self._counts(), strict=True))
        total = sum(count for _, count in plan)

        def make(_: dict[str, Any]) -> Iterator[tuple[Grids, Grids]]:
            log.info("Generating %d puzzles", total)
            lots = (
                generate(count, portion, self.seed + (at << 32), self.rules) for at, (portion, count) in enumerate(plan)
            )
            made = tracked(chain.from_iterable(lots), total, "Generating")
            while block := list(islice(made, _GENERATED_BLOCK)):
                yield np.stack([one.puzzle for one in block]), np.stack([one.solution for one in block])

        mix = [asdict(portion) | {"count": count} for portion, count in plan]
        return cached_store(
            cache, self.identity(generator=GENERATOR_VERSION, seed=self.seed, mix=mix), [], make, self.rules.digits
        )


@SOURCES.register("file")
@dataclass(frozen=True, kw_only=True)
class FileSource(Source):
    path: Path | None = None
    offset: Whole = 0
    skip_bad_rows: bool = False
    test_path: Path | None = None
    val_path: Path | None = None
    blank: str | int | None = None
    header: bool | None = None
    columns: _Columns = None
    question: _Columns = None
    answer: _Columns = None
    encoding: str | None = None
    part: _Part = "train"  # of a table's file that holds both

    @property
    def _reading(self) -> Reading:
        return cast(Reading, {key: getattr(self, key) for key in Reading.__annotations__})

    def _fetch(self, cache: Path) -> Path:
        raise DataError("data=file needs data.path=FILE.")

    def _split_of(self, name: str) -> Path | None:
        """HRM's folders hold `train` and `test`."""
        folder = self.path and self.path.expanduser()
        return folder / name if folder and (folder / "train").is_dir() and (folder / name).is_dir() else None

    def _own_path(self, cache: Path) -> Path:
        return self._split_of("train") or self.path or self._fetch(cache)

    def _stamped(self, path: Path, offset: int, part: _Part) -> tuple[Path, dict[str, Any], list[int]]:
        if not (path := path.expanduser().resolve()).exists():
            raise DataError(f"The file {path} does not exist.")
        identity = self.identity(file=str(path), offset=offset, limit=self.limit, skip_bad_rows=self.skip_bad_rows)
        if isinstance(self.task, Table) or path.is_dir() or path.suffix in (".npy", ".xlsx") or self.encoding:
            identity |= {"reader": _READER_VERSION, "part": part, **self._reading}
        # The change time catches an edit that kept the size and put the modification time back.
        return path, identity, [number for file in files_behind(path) for number in attrgetter(*_STAMP)(file.stat())]

    def _reader(self, task: Table, part: _Part) -> TableReader:
        return replace(task.reader(is_answering=False, **self._reading), split=part)

    def holds_questions(self, cache: Path) -> bool:
        """Whether a table's rows are pairs whose questions say more than some of their answers' cells."""
        with open_puzzle_file(self._own_path(cache).expanduser(), MAX_STREAM_BYTES) as stream:
            rows = TableReader(**self._reading).read_stream(stream, MAX_STREAM_BYTES)
            return hold_questions(rows, None if self.blank is None else str(self.blank))

    def _records(self, path: Path, offset: int, part: _Part) -> Any:
        reader = cast(Records, self.task).reader(part, **self._reading)
        try:
            rows = checked(islice(reader.read(path), offset, self.limit and offset + self.limit), self.skip_bad_rows)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
        log.info("%s: %s", path.name, reader.account())
        return RecordStore(rows, reader.account())

    def fitted(self, cache: Path, task: Any) -> Any:
        if isinstance(task, Records):
            return task.fitted(self._stamped(self._own_path(cache), 0, self.part)[0], self.part, **self._reading)
        path, identity, stamp = self._stamped(self._own_path(cache), self.offset, self.part)
        file = cache_folder(cache, identity | {"stamp": stamp}) / "table.json"
        if not file.exists():
            with building_in(file.parent):
                if not file.exists():
                    write_json(file, survey(path, self.offset, self.limit, task, self._reader(task, self.part)).spec)
        return cast(Table, build_task(json.loads(file.read_bytes())))

    def _pack(self, path: Path, offset: int, cache: Path, part: _Part = "test") -> PackedStore:
        path, identity, stamp = self._stamped(path, offset, part)
        if isinstance(self.task, Records):
            return self._records(path, offset, part)
        table = self.task if isinstance(self.task, Table) else None
        make = partial(
            convert,
            path,
            offset,
            self.limit,
            self.skip_bad_rows,
            rules=self.rules,
            table=table,
            reader=self._reader(table, part) if table else None,
            encoding=self.encoding,
        )
        store = cached_store(cache, identity, stamp, make, self.rules.digits)
        if account := store.header.get("account"):
            log.info("%s: %s", path.name, account)
        if skipped := store.header["skipped_rows"]:
            log.warning("%s: bad rows skipped: %d", path, skipped)
        if (repeats := store.header.get("copies", store.repeats.shape[1])) and (
            not table or table.has_questions
        ):  # whose halves may be alike
            log.warning("%s: rows that repeat an earlier puzzle: %d", path, repeats)
        if ambiguous := store.header.get("ambiguous_rows"):
            log.warning("%s: rows with several solutions: %d. Any of them counts as right.", path, ambiguous)
        return store

    def open(self, cache: Path) -> PackedStore:
        return self._pack(self._own_path(cache), self.offset, cache, self.part)

    def open_test_set(self, cache: Path) -> PackedStore | None:
        return self._pack(path, 0, cache) if (path := self.test_path or self._split_of("test")) else None

    def open_validation_set(self, cache: Path) -> PackedStore | None:
        return self._pack(path, 0, cache) if (path := self.val_path or self._split_of("val")) else None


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
        if self.path or self.test_path:
            return super().open_test_set(cache)
        return self._pack(self._download("test.csv", cache), 0, cache)


@SOURCES.register("visual")
@dataclass(frozen=True, kw_only=True)
class VisualSource(FileSource, GeneratedSource):
    """The boards behind the images: a file's if there is a path, and otherwise generated."""

    def open(self, cache: Path) -> PackedStore:
        return FileSource.open(self, cache) if self.path else GeneratedSource.open(self, cache)
