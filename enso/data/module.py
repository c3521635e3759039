"""The LightningDataModule."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from enso.data.batches import EvaluationBatches, Split, TrainingBatches
from enso.data.mnist import Handwriting, load_handwriting
from enso.data.sources import Source, VisualSource
from enso.errors import DataError
from enso.parts.bounds import BelowOne, Count, Seed, Whole
from enso.system.machine import default_cache_folder

SplitName = Literal["train", "val", "test", "all"]
Loader = DataLoader[dict[str, Tensor]]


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


@dataclass(frozen=True)
class EvaluationSettings:
    val_puzzles: Count | None = None
    test_puzzles: Count | None = None
    batch_size: Count = 128


class RemainingSteps(Sampler[int]):
    """The whole run is one stream of updates, so a resumed run starts where the last one stopped."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __len__(self) -> int:
        return self.trainer.max_steps

    def __iter__(self) -> Iterator[int]:
        yield from range(self.trainer.global_step, self.trainer.max_steps)


class SudokuData(LightningDataModule):
    trainer: Trainer

    def __init__(
        self, source: Source, settings: DataSettings, evaluation: EvaluationSettings, batch_size: int = 1, seed: int = 0
    ) -> None:
        super().__init__()
        self.source, self.settings, self.evaluation = source, settings, evaluation
        self.batch_size, self.seed = batch_size, seed
        self.cache = (settings.cache_dir or default_cache_folder()).expanduser()
        self.tested: SplitName = "test"

    @property
    def has_images(self) -> bool:
        return isinstance(self.source, VisualSource)

    @cached_property
    def everything(self) -> Split:
        store = self.source.open(self.cache)
        return Split(store, 0, len(store), None)

    @cached_property
    def handwriting(self) -> dict[str, Handwriting]:
        return load_handwriting(self.settings.mnist_dir, self.cache) if self.has_images else {}

    def split(self, name: SplitName) -> Split:
        if name == "all":
            return self.everything
        published = self.source.open_test_set(self.cache)
        if name == "test" and published is not None:
            return Split(published, 0, len(published), self.settings.split_seed)
        store = self.everything.store
        val = max(1, round(len(store) * self.settings.val_fraction))
        test = max(1, round(len(store) * self.settings.test_fraction)) if published is None else 0
        if val + test >= len(store):
            raise DataError(
                f"{len(store)} puzzles leave none for training after {val} for validation and {test} for the test."
            )
        start, size = {"test": (0, test), "val": (test, val), "train": (test + val, len(store) - test - val)}[name]
        return Split(store, start, size, self.settings.split_seed)

    def _loader(
        self, batches: Dataset[dict[str, Tensor]], sampler: Sampler[int] | None = None, workers: int = 0
    ) -> Loader:
        on_gpu = self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(batches, batch_size=None, sampler=sampler, num_workers=workers, pin_memory=on_gpu)

    def _evaluation_loader(self, name: SplitName, limit: int | None) -> Loader:
        split, ranks = self.split(name), (self.trainer.global_rank, self.trainer.world_size)
        pool = self.handwriting.get("val" if name == "val" else "test")
        return self._loader(
            EvaluationBatches(split, min(split.size, limit or split.size), self.evaluation.batch_size, pool, *ranks)
        )

    def train_dataloader(self) -> Loader:
        ranks, pool = (self.trainer.global_rank, self.trainer.world_size), self.handwriting.get("train")
        batches = TrainingBatches(self.split("train"), self.batch_size, self.seed, self.settings.augment, pool, *ranks)
        return self._loader(batches, RemainingSteps(self.trainer), self.settings.num_workers)

    def val_dataloader(self) -> Loader:
        return self._evaluation_loader("val", self.evaluation.val_puzzles)

    def test_dataloader(self) -> Loader:
        return self._evaluation_loader(self.tested, self.evaluation.test_puzzles)
