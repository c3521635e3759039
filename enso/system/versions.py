"""The stored formats, their versions, and the steps from each version to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from enso.errors import CheckpointError, ConfigError, DataError, EnsoError

Facts = dict[str, Any]
CLASSIC_TASK = {"name": "sudoku", "box_height": 3, "box_width": 3}


def with_task(facts: Facts) -> Facts:
    """Version 1 knew only 9 x 9 Sudoku."""
    return facts if "task" in facts else facts | {"task": dict(CLASSIC_TASK)}


def _with_task_in_config(facts: Facts) -> Facts:
    return facts | {"config": with_task(facts["config"])}


@dataclass(frozen=True)
class Format:
    error: type[EnsoError]
    steps: Mapping[int, Callable[[Facts], Facts]]  # from that version to the next

    @property
    def version(self) -> int:
        return len(self.steps) + 1

    def upgraded(self, facts: Facts, version: object, path: Path) -> Facts:
        if str(version) not in map(str, range(1, self.version + 1)):
            raise self.error(f"{path} has format version {version}. Upgrade Enso to read it.")
        for old in range(int(str(version)), self.version):
            facts = self.steps[old](facts)
        return facts | {"version": self.version}


CHECKPOINTS = Format(CheckpointError, {1: _with_task_in_config})
WEIGHTS = Format(CheckpointError, {1: _with_task_in_config})
RUN_FOLDERS = Format(ConfigError, {1: lambda record: record})  # `config.yaml` gets its task when it is read
_FIRST_STORES = {"cells": 81, "cell_bytes": 1, "repeats": None}
STORES = Format(
    DataError, {1: lambda old: with_task(old) | _FIRST_STORES, 2: lambda old: old | {"header_bytes": 2**14}}
)
