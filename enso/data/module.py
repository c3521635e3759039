"""The LightningDataModules."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from enso.data.batches import BatchLoader, Epoch, EvaluationBatches, Steps, TrainingBatches
from enso.data.mnist import Handwriting, load_handwriting
from enso.data.sources import Source, VisualSource
from enso.data.splits import FEWEST_HELD_OUT, Split, make_splits
from enso.data.store import PackedStore
from enso.errors import ConfigError, DataError, require
from enso.system.machine import default_cache_folder
from enso.system.settings import BelowOne, Count, Seed, Whole
from enso.tasks.table import Table, TableTask

SplitName = Literal["train", "val", "test", "all"]
Loader = DataLoader[dict[str, Tensor]]
_FEWEST_RECORDS = 3


@dataclass(frozen=True)
class DataSettings:
    batch_size: Count | Literal["auto"] = "auto"
    micro_batch_size: Count | Literal["auto"] = "auto"
    val_fraction: BelowOne = 1 / 18
    test_fraction: BelowOne = 1 / 18
    split_seed: Seed = 0
    augment: bool = True
    num_workers: Whole = 0
    cache_dir: Path | None = None
    mnist_dir: Path | None = None
    group_repeats: bool = False  # the configs turn it on; a run that began without it keeps its split


@dataclass(frozen=True)
class EvaluationSettings:
    val_puzzles: Count | None = None
    test_puzzles: Count | None = None
    batch_size: Count = 128
    oracle_puzzles: Count | None = None
    write_answers: bool = False
    controls: bool | Literal["test"] = True


class EnsoData(LightningDataModule):
    """A batch is a function of the seed and the update's number, so a resumed run needs no state."""

    has_images = False

    def __init__(
        self, source: Any, settings: DataSettings, evaluation: EvaluationSettings, batch_size: int = 1, seed: int = 0
    ) -> None:
        super().__init__()
        self.source, self.settings, self.evaluation = source, settings, evaluation
        self.batch_size, self.seed = batch_size, seed
        self.cache = (settings.cache_dir or default_cache_folder()).expanduser()
        self.tested: SplitName = "test"
        self.steps_per_epoch: int | None = None  # None: one pass

    @property
    def fingerprint(self) -> str:
        raise NotImplementedError

    def size(self, name: SplitName) -> int:
        raise NotImplementedError

    def training_batches(self, batch_size: int, rank: int = 0, ranks: int = 1) -> Dataset[Any]:
        raise NotImplementedError

    def evaluation_batches(self, name: SplitName, count: int, rank: int, ranks: int) -> Any:
        raise NotImplementedError

    @property
    def epoch_length(self) -> int:
        return self.steps_per_epoch or max(1, self.size("train") // self.batch_size)

    @property
    def _place(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _loader(self, batches: Dataset[Any], sampler: Steps, workers: int = 0) -> Loader:
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        return BatchLoader(batches, batch_size=None, sampler=sampler, num_workers=workers, pin_memory=on_gpu)

    def _evaluation_loader(self, name: SplitName, limit: int | None) -> Loader:
        batches = self.evaluation_batches(name, min(self.size(name), limit or self.size(name)), *self._place)
        return self._loader(batches, Steps(len(batches)))

    def train_dataloader(self) -> Loader:
        check_batch_size(self.batch_size, self._place[1])
        length, trainer = self.epoch_length, self.trainer
        is_fitting = trainer is not None and trainer.state.fn == "fit" and not trainer.state.finished
        first = (lambda: trainer.global_step) if trainer and is_fitting else count(0, length).__next__
        batches = Epoch(self.training_batches(self.batch_size, *self._place), length)
        return self._loader(batches, Steps(length, first), self.settings.num_workers)

    def val_dataloader(self) -> Loader:
        return self._evaluation_loader("val", self.evaluation.val_puzzles)

    def test_dataloader(self) -> Loader:
        return self._evaluation_loader(self.tested, self.evaluation.test_puzzles)

    def predict_dataloader(self) -> Loader:
        return self.test_dataloader()


def check_batch_size(batch_size: int, ranks: int) -> None:
    if batch_size % ranks:
        raise ConfigError(
            f"data.batch_size={batch_size} is the total over all ranks, so it must be a multiple of {ranks}."
        )


class RowData(EnsoData):
    """The rows of one table task, with rules or without."""

    source: Source

    @property
    def has_images(self) -> bool:  # type: ignore[override]
        return isinstance(self.source, VisualSource)

    @cached_property
    def everything(self) -> Split:
        store = self.source.open(self.cache)
        puzzles = store.gather(np.linspace(0, len(store) - 1, min(len(store), 4096), dtype=np.int64))[0]
        if self.source.rules and not self.has_images and puzzles.all():
            raise DataError(
                "The puzzles have no blanks to fill. To learn the rules from solved grids, use `enso learn`."
            )
        return Split(store, 0, len(store), None)

    @cached_property
    def own_stores(self) -> dict[str, PackedStore]:
        stores = {"test": self.source.open_test_set(self.cache), "val": self.source.open_validation_set(self.cache)}
        return {name: store for name, store in stores.items() if store is not None}

    @property
    def fingerprint(self) -> str:
        """With `group_repeats`, held-out files decide which rows are trained on, so they count."""
        others = self.own_stores.values() if self.settings.group_repeats else ()
        return "+".join(store.fingerprint for store in (self.everything.store, *others))

    @cached_property
    def handwriting(self) -> dict[str, Handwriting]:
        if not self.has_images:
            return {}
        require(self.source.rules.digits <= 9, "MNIST has no digits above 9, so visual boards are at most 9 x 9.")
        return load_handwriting(self.settings.mnist_dir, self.cache)

    def split(self, name: SplitName) -> Split:
        if name == "all":
            return self.everything
        if getattr(self, "_split_from", None) is not self.everything:
            settings, store = self.settings, self.everything.store
            fractions = {"test": settings.test_fraction, "val": settings.val_fraction}
            self._splits = make_splits(
                store,
                self.own_stores,
                fractions,
                settings.split_seed,
                settings.group_repeats,
                not isinstance(self.source.task, Table),
            )
            self._split_from = self.everything
        return self._splits[name]

    def size(self, name: SplitName) -> int:
        return self.split(name).size

    def training_batches(self, batch_size: int, rank: int = 0, ranks: int = 1) -> TrainingBatches:
        pool, task = self.handwriting.get("train"), cast(TableTask, self.source.task)
        return TrainingBatches(
            self.split("train"), batch_size, self.seed, self.settings.augment, pool, rank, ranks, task
        )

    def evaluation_batches(self, name: SplitName, count: int, rank: int, ranks: int) -> EvaluationBatches:
        pool, size = self.handwriting.get("val" if name == "val" else "test"), self.evaluation.batch_size
        for_oracle = min(self.size(name), self.evaluation.oracle_puzzles or 0) if name == "val" else 0
        to_solve = count if for_oracle > count else None
        return EvaluationBatches(self.split(name), max(count, for_oracle), size, pool, rank, ranks, to_solve)


class RecordData(RowData):
    """Records are few, so where a test of `FEWEST_HELD_OUT` would take over a quarter of them, training has them all.

    The model must then answer each held-out question by what it learned without that record.
    """

    @cached_property
    def _orders(self) -> dict[str, Split]:
        store: Any = self.everything.store
        own: dict[str, Any] = self.own_stores
        held_out, firsts = {text for other in own.values() for text in other.texts}, dict[Any, int]()
        for at, text in enumerate(store.texts):
            firsts.setdefault(text, at)
        order = np.random.default_rng(self.settings.split_seed).permutation(
            [at for text, at in firsts.items() if text not in held_out]
        )
        if len(order) < _FEWEST_RECORDS:
            raise DataError(f"Learning needs {_FEWEST_RECORDS} different records, and there are only {len(order)}.")
        test = 0 if "test" in own else max(FEWEST_HELD_OUT, round(len(order) * self.settings.test_fraction))
        val = 0 if "val" in own else max(1, round(len(order) * self.settings.val_fraction))
        rows = {
            "test": order[:test],
            "val": order[: test + val][-val:],
            "train": order[(test + val) * (len(order) >= 4 * test) :],
        }
        splits = {name: Split(store, 0, len(some), None, copies=some) for name, some in rows.items()}
        return splits | {name: Split(other, 0, len(other), None) for name, other in own.items()}

    def split(self, name: SplitName) -> Split:
        return self.everything if name == "all" else self._orders[name]
