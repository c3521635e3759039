"""Loaders of whole batches, which a Trainer can drive or anyone can iterate."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from multiprocessing import resource_tracker
from typing import Any

from torch.utils.data import DataLoader, Dataset, DistributedSampler

from enso.system.signals import STOPPING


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
