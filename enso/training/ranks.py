"""Talking between ranks. With one process, each of these does nothing."""

import os
from typing import Any, TypeVar

from torch import Tensor, distributed

from enso.system import slurm

Value = TypeVar("Value")


def _is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def from_all_ranks(value: Value) -> list[Value]:
    if not _is_distributed():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def mean_over_ranks(values: Tensor) -> Tensor:
    if _is_distributed():
        distributed.all_reduce(values)
        values /= distributed.get_world_size()
    return values


def copy_from_first_rank(values: Tensor) -> None:
    if _is_distributed():
        distributed.broadcast(values, 0)


def leave_process_group() -> None:
    if _is_distributed():
        distributed.destroy_process_group()


def is_torchrun_worker() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_spawned_by_lightning() -> bool:
    return os.environ.get("LOCAL_RANK", "0") != "0" and not is_torchrun_worker() and not slurm.is_task()


def is_first_rank() -> bool:
    """Known from the environment, before the ranks have met."""
    names = ("SLURM_PROCID",) if slurm.is_task() else ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK")
    return all(os.environ.get(name, "0") == "0" for name in names)
