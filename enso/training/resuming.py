"""Which checkpoint a run goes on from."""

from pathlib import Path
from typing import Any

from enso.errors import CheckpointError, DataError, require
from enso.inference.trained import read_checkpoint
from enso.results.runs import RunFolder, read_curves


def _newest_checkpoint(folder: RunFolder) -> Path | None:
    """`last.ckpt` is saved just after the others, so it is still the one if it is one update behind."""
    last, numbered = folder.last_checkpoint, folder.numbered_checkpoints()
    named = filter(Path.exists, (last, folder.best_checkpoint))
    steps = {path: read_checkpoint(path)["global_step"] + (path == last) for path in named}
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
    return path, step


def _stopping_rule(config: dict[str, Any]) -> dict[str, Any]:
    lengths = {key: config["trainer"].get(key) for key in ("max_steps", "max_epochs", "max_time", "min_steps")}
    return lengths | {"callbacks": config.get("callbacks") or {}}


def _has_stopped_early(folder: RunFolder, config: dict[str, Any]) -> bool:
    """And under the rule that still holds. Before `stopped_early` was recorded, only the results show it."""
    rule = folder.record().get("stopped_early") or (folder.metrics.exists() and _stopping_rule(folder.config()))
    return rule == _stopping_rule(config)
