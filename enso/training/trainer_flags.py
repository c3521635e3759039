"""Keys of the `trainer` section that Enso does not know go to Lightning's Trainer as they are."""

import inspect
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from lightning import Trainer

from enso.errors import ConfigError, require
from enso.parts.validation import suggest

_REFUSED = {
    "accumulate_grad_batches": "one batch is one update. Set data.batch_size and data.micro_batch_size",
    "gradient_clip_val": "the module clips its own gradients. Set optim.clip_norm",
    "gradient_clip_algorithm": "the module clips its own gradients, by their norm. Set optim.clip_norm",
    "callbacks": "they have a group of their own. Use +callbacks.NAME._target_=CLASS",
    "logger": "they have a group of their own. Use logger=NAME, or +logger.NAME._target_=CLASS",
    "plugins": "Enso's own make checkpoints atomic and find the cluster. Use enso.build with your own Trainer",
    "default_root_dir": "that is the run folder. Set hydra.run.dir",
    "enable_checkpointing": "a run is tested from its checkpoints. For none, use +trainer.fast_dev_run=true",
    "barebones": "it turns off the checkpoints and logs that a run folder needs. Use enso.build with your own Trainer",
    "use_distributed_sampler": "batches are dealt to the ranks already, with no puzzle counted twice",
    "check_val_every_n_epoch": "validation is counted in updates. Set trainer.val_check_interval",
    "model_registry": "checkpoints stay in the run folder. Use enso.build with your own Trainer",
}


def split_flags(section: Mapping[str, Any], settings: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that are fields of `settings`, and the Trainer's."""
    own = [field.name for field in fields(settings)]
    known = [name for name in inspect.signature(Trainer).parameters if name not in _REFUSED]
    flags = {key: value for key, value in section.items() if key not in own}
    for key in flags:
        if key in _REFUSED:
            raise ConfigError(f"trainer.{key} cannot be set: {_REFUSED[key]}.")
        require(key in known, f"There is no setting trainer.{key}.{suggest(key, own + known)}")
    for key, part in (("limit_train_batches", "training"), ("limit_test_batches", "the test")):
        require(flags.get(key) != 0, f"trainer.{key}=0 would skip {part}, which every run needs.")
    return {key: value for key, value in section.items() if key in own}, flags


def limited(batches: int, limit: float | None) -> int:
    """As Lightning reads `limit_train_batches` and `overfit_batches`: a count, or a share."""
    if not limit:
        return batches
    require(isinstance(limit, int | float) and limit > 0, f"A limit on batches is a count or a share, not {limit!r}.")
    return min(batches, limit) if isinstance(limit, int) else max(1, int(batches * min(limit, 1)))
