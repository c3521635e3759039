"""Which checkpoint a run goes on from."""

import logging
from pathlib import Path

from enso.errors import CheckpointError, DataError, require
from enso.inference.trained import read_checkpoint
from enso.results.runs import RunFolder, read_curves

log = logging.getLogger(__name__)


def _newest_checkpoint(folder: RunFolder) -> Path | None:
    """`last.ckpt` is saved just after the others, so it is still the one if it is one update behind."""
    last, numbered = folder.last_checkpoint, folder.numbered_checkpoints()
    steps = {
        path: read_checkpoint(path)["global_step"] + (path == last)
        for path in (last, folder.best_checkpoint)
        if path.exists()
    }
    steps |= {path: step for step, path in numbered.items()}
    return max(steps, key=steps.__getitem__, default=None)


def find_start(folder: RunFolder, fingerprint: str, total_steps: int) -> tuple[Path | None, int]:
    """The checkpoint, if there is one, and its update."""
    if not (path := _newest_checkpoint(folder)):
        if folder.has_work() or any("val/puzzle_acc" in row for row in read_curves(folder.curves)):
            raise CheckpointError(
                f"{folder.path} has results but no checkpoint, so it cannot go on. Start a run in another folder, "
                "with checkpoint=WEIGHTS if you have them."
            )
        return None, 0
    checkpoint = read_checkpoint(path)
    if checkpoint["enso"]["data_fingerprint"] != fingerprint:
        raise DataError(
            f"The data has changed since {folder.path} was trained. To go on from its weights, use checkpoint=."
        )
    step = int(checkpoint["global_step"])
    require(
        step <= total_steps, f"{folder.path} has already run {step} updates, more than the {total_steps} asked for."
    )
    log.info("Continuing from update %d%s", step, "" if path == folder.last_checkpoint else f", in {path.name}")
    return path, step
