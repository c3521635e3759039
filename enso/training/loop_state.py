"""Where Lightning's loops go on from.

Its counters depend on the hook that saved them, and version 1 checkpoints count the whole run as one epoch.
All that matters follows from the number of updates, so they are set from that.
"""

from typing import Any


def _all_at(count: int) -> dict[str, int]:
    return dict.fromkeys(("ready", "started", "processed", "completed"), count)


def place_loops(checkpoint: dict[str, Any], steps_per_epoch: int) -> None:
    step, loop = checkpoint["global_step"], checkpoint["loops"]["fit_loop"]
    checkpoint["epoch"], batch = divmod(step, steps_per_epoch)
    epochs = _all_at(checkpoint["epoch"]) | dict.fromkeys(("ready", "started"), checkpoint["epoch"] + bool(batch))
    loop["epoch_progress"] = {"total": epochs, "current": dict(epochs)}
    loop["epoch_loop.state_dict"] = {"_batches_that_stepped": step}
    for name, total, current in (("batch_progress", step, batch), ("val_loop.batch_progress", 0, 0)):
        loop[f"epoch_loop.{name}"] = {"total": _all_at(total), "current": _all_at(current), "is_last_batch": False}
