"""`marks.json`: which of the tested puzzles were right, so that runs can be compared on the same ones."""

import hashlib
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from enso.system._optional import optional
from enso.system.atomic import write_json
from enso.training.cluster.ranks import from_all_ranks


class Marks(Callback):
    """A puzzle goes by a digest of its cells and its solution's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._marks: dict[str, bool] = {}

    def on_test_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, *_: Any, **__: Any) -> None:
        if outputs:
            puzzles, solutions = (batch[name].cpu().numpy() for name in ("puzzles", "solutions"))
            for puzzle, solution, is_right in zip(puzzles, solutions, outputs["solved"], strict=True):
                cells = puzzle.tobytes().rstrip(b"\0") + solution.tobytes().rstrip(b"\0")  # batches pad problems
                self._marks[hashlib.blake2b(cells, digest_size=6).hexdigest()] = bool(is_right)

    def on_test_end(self, trainer: Trainer, *_: Any) -> None:
        marks, self._marks = sorted(mark for share in from_all_ranks(self._marks) for mark in share.items()), {}
        if trainer.is_global_zero:
            with optional("record which puzzles were right"):
                right, wrong = (" ".join(name for name, mark in marks if mark == kind) for kind in (True, False))
                write_json(self.path, {"right": right, "wrong": wrong})
