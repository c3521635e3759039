"""Lightning's checkpoints, written atomically and read with no unpickling of code."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import CheckpointIO

from enso.inference.trained import CHECKPOINT_VERSION, read_checkpoint
from enso.system.atomic import write_bytes


class AtomicCheckpointIO(CheckpointIO):
    """A failed write is kept in `failure`, so that all ranks can stop together."""

    def __init__(self, about: dict[str, Any]) -> None:
        self.about = about
        self.failure: str | None = None

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch would turn a full disk into a RuntimeError with no cause
        torch.save(checkpoint | {"enso": {"version": CHECKPOINT_VERSION, **self.about}}, content)
        try:
            write_bytes(Path(path), content.getvalue())
        except OSError as error:
            self.failure = f"Cannot write {path}: {error.strerror}. Earlier checkpoints are whole."

    def load_checkpoint(
        self, path: str | Path, map_location: Callable[..., Any] | None = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return read_checkpoint(Path(path))

    def remove_checkpoint(self, path: str | Path) -> None:
        Path(path).unlink(missing_ok=True)
