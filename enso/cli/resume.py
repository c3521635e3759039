"""Which config a run in an existing folder goes on with."""

import copy
from typing import Any

from enso.errors import ConfigError, require
from enso.results.runs import RunFolder, flatten

# These say where and for how long a run goes on, and not what it learns from.
_MAY_CHANGE = (
    "trainer.",
    "logger.",
    "eval.test_puzzles",
    "data.cache_dir",
    "data.mnist_dir",
    "data.path",
    "data.test_path",
    "data.micro_batch_size",
    "data.num_workers",
)
_FIXED = ("trainer.steps_per_epoch",)


def _differences(saved: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    old, new = flatten(saved), flatten(wanted)
    keys = [key for key in old | new if not key.startswith("model.base.") and old.get(key) != new.get(key)]
    return [
        f"{key}={old.get(key)}, not {new.get(key)}" for key in keys if not key.startswith(_MAY_CHANGE) or key in _FIXED
    ]


def resumed_config(folder: RunFolder, composed: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """The saved config, with the keys that this command names. Repeating the first command's groups is harmless."""
    saved = folder.config()
    config, named = copy.deepcopy(saved), flatten(composed)
    for override in overrides:
        key = override.partition("=")[0].lstrip("+~")
        if key in named:
            *parents, last = key.split(".")
            section = config
            for parent in parents:
                section = section.setdefault(parent, {})
            section[last] = named[key]
        elif key in ("logger", "trainer"):
            changed = (
                composed[key] if key == "logger" else {name: composed[key][name] for name in ("devices", "strategy")}
            )
            config[key] = config[key] | changed
        elif key != "resume" and not key.startswith("hydra"):
            require(override in folder.record().get("overrides", []), f"{override} cannot be applied to a resumed run.")
    if changes := _differences(saved, config):
        raise ConfigError(f"A resumed run keeps its settings, and {folder.path} has {changes[0]}.")
    return config


def continued_config(folder: RunFolder, composed: dict[str, Any]) -> dict[str, Any]:
    """The same command in the same folder goes on, as after a requeue. Another run is never overwritten."""
    if not folder.last_checkpoint.exists() and not folder.metrics.exists():
        return composed
    saved = folder.config()
    changes = _differences(saved, composed)
    if not changes and folder.metrics.exists():
        lengths = [(key, saved["trainer"][key], composed["trainer"][key]) for key in ("max_steps", "max_epochs")]
        changes = [f"trainer.{key}={old}, not {new}" for key, old, new in lengths if old != new]
    if changes:
        raise ConfigError(f"{folder.path} holds another run, with {changes[0]}. Choose another folder, or use resume=.")
    return composed | {"model": saved["model"]}
