"""Whole batches, each a function of the seed and its number alone, and the loaders that serve them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from enso.data.mnist import Handwriting, distort
from enso.data.splits import Split, shuffled
from enso.system.signals import STOPPING
from enso.tasks.grid import SUDOKU
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import TableTask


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


class Epoch(Dataset[Any]):
    """Gives a stream of batches the length of one epoch. Its items go on past that."""

    def __init__(self, batches: Dataset[Any], steps: int) -> None:
        self.batches, self.steps = batches, steps

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> Any:
        return self.batches[step]


class Steps(DistributedSampler[int]):
    """`count` numbers from `first()` on. Its base class tells Lightning that ranks have their own batches."""

    def __init__(self, count: int, first: Callable[[], int] = int) -> None:
        self.count, self.first, self.shuffle = count, first, False

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        first = self.first()
        yield from range(first, first + self.count)


def _leave_signals_to_the_run(_: int) -> None:
    """A scheduler signals every process, and a worker that died of it would fail the run before it saves."""

    parent = getattr(multiprocessing.parent_process(), "pid", None)  # under forkserver, not the system's parent

    def obey_only_the_parent() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
            pass
        os._exit(0)

    if hasattr(signal, "sigwaitinfo"):
        signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING)
        threading.Thread(target=obey_only_the_parent, daemon=True).start()


class BatchLoader(DataLoader[Any]):
    def __iter__(self) -> Any:
        if not self.num_workers or not hasattr(signal, "sigwaitinfo"):
            return super().__iter__()
        self.worker_init_fn = _leave_signals_to_the_run
        if multiprocessing.get_start_method() != "fork":
            resource_tracker.ensure_running()  # its start would unblock the signals
        earlier = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING)  # workers inherit it, and so have no gap
        try:
            return super().__iter__()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier)

    def state_dict(self) -> dict[str, Any]:
        """Its place follows from the step, so it resumes with no state. Having this tells Lightning so."""
        return {}

    def load_state_dict(self, _: dict[str, Any]) -> None:
        pass
