"""Which config a run gets: composed from overrides, fitted to its checkpoint and task, or continued from its folder."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf.errors import OmegaConfBaseException

from enso.cli.hydra_app import CONF, compose_unresolved, explain, tidy, to_plain
from enso.errors import ConfigError, require
from enso.runs.folder import RunFolder, flatten
from enso.system.registry import load_plugins
from enso.system.versions import earlier_defaults, with_task
from enso.tasks.base import TASKS
from enso.tasks.table import Table

if TYPE_CHECKING:
    from enso.data.module import EnsoData
    from enso.training.module import EnsoModule
_NEED_RULES = (("loss.lambda_ic", "loss.terms.constraint.weight"), ("solver.constraint_weight",))
# These cannot change a finished run's figures by more than rounding.
_HARMLESS = (
    *("logger.", "plugins", "data.cache_dir", "data.mnist_dir", "data.num_workers"),
    *("data.path", "data.val_path", "data.test_path"),  # the data's fingerprint is compared instead
    *("trainer.log_every_n_steps", "trainer.checkpoint_every_n_steps", "trainer.keep_best", "trainer.threads"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy", "trainer.compile"),
)
# These say where and for how long a run goes on, and not what it learns from.
_MAY_CHANGE = (*_HARMLESS, "trainer.", "callbacks.", "eval.", "data.micro_batch_size")
_FIXED = ("trainer.steps_per_epoch", "trainer.limit_train_batches", "trainer.overfit_batches")
_FOUND_OUT = ("model.base.", "task.")  # a run adds these, from its checkpoint and its data
_USERS_OWN = ("loss.terms.", "data.mix.", "callbacks.")  # a new key here is the user's, and not a later Enso's


def compose(overrides: Sequence[str], config_dir: str | Path | None = None, name: str = "train") -> dict[str, Any]:
    """It also imports the plugins that the overrides name."""
    try:
        config = to_plain(compose_unresolved(list(map(tidy, overrides)), config_dir, name))
    except OmegaConfBaseException as error:
        raise ConfigError(explain(error, name)) from None
    load_plugins(config["plugins"])
    return {key: value for key, value in config.items() if key != "sweep"}


def _inherited(config: dict[str, Any], trained: dict[str, Any], named: set[str]) -> dict[str, Any]:
    """The checkpoint's model and task stand in for those that were left at their defaults."""
    defaults = flatten(compose([]))
    for section in ("model", "task"):
        own = {key: value for key, value in config[section].items() if f"{section}.{key}" in named}
        is_default = all(
            key in own or value == defaults.get(f"{section}.{key}") for key, value in config[section].items()
        )
        if (is_default and section not in named) or (
            section == "task" and config["task"]["name"] == trained["task"]["name"] != "sudoku"
        ):
            config = config | {section: trained[section] | own}
    return config


def fitted_config(
    config: dict[str, Any], overrides: Sequence[str], config_dir: str | Path | None, folder: RunFolder | None = None
) -> dict[str, Any]:
    """Defaults give way to the checkpoint's architecture, and to a task with no rules. What a command names stays."""
    named = set(named_keys(overrides))
    if config["checkpoint"]:
        from enso.runs.trained import load_trained

        trained = folder.config() if folder and folder.has_work() else load_trained(config["checkpoint"]).config
        name, inherited = trained["model"]["name"], _inherited(config, trained, named)
        if inherited["model"]["name"] != config["model"]["name"]:  # its file also chooses the loss and the solver
            has_file = (CONF / f"model/{name}.yaml").exists()
            theirs = compose([f"model={name}", *overrides], config_dir) if has_file else trained
            for key in ("loss", "solver", "episode", "optim"):
                inherited[key] = (theirs if any(one.split(".")[0] == key for one in named) else trained)[key]
            inherited["data"] = (theirs if has_file else config)["data"]
        config = inherited
    if config["task"]["name"] != "sudoku" and issubclass(TASKS.find(config["task"]["name"], "task.name"), Table):
        config = copy.deepcopy(config)
        for keys in _NEED_RULES:
            for key in () if named & set(keys) else filter(flatten(config).get, keys):
                set_key(config, key, 0.0)
    return config


def build_pair(overrides: Sequence[str], config_dir: str | Path | None) -> "tuple[EnsoModule, EnsoData]":
    from enso.training.hardware import Hardware
    from enso.training.recipe import assemble, build_recipe

    config = compose(overrides, config_dir)
    require(config.pop("resume") is None, "To continue a run in your own Trainer, give `ckpt_path` to its `fit`.")
    recipe = build_recipe(fitted_config(config, overrides, config_dir))
    return assemble(recipe, Hardware(recipe.trainer, launches=False))


def named_keys(overrides: Sequence[str]) -> tuple[str, ...]:
    return tuple(override.partition("=")[0].lstrip("+~") for override in overrides)


def _is_later_key(key: str, old: dict[str, Any], named: tuple[str, ...]) -> bool:
    """The run began before the key existed, and nobody asks for it now."""
    return key not in old and not key.startswith(_USERS_OWN) and key not in named


def _differences(
    saved: dict[str, Any], wanted: dict[str, Any], overrides: Sequence[str], free: tuple[str, ...] = _MAY_CHANGE
) -> list[str]:
    old, new, named = flatten(saved), flatten(with_task(wanted)), named_keys(overrides)
    keys = [key for key in old | new if old.get(key) != new.get(key) and (key in new or not key.startswith(_FOUND_OUT))]
    held = [key for key in keys if (not key.startswith(free) or key in _FIXED) and not _is_later_key(key, old, named)]
    return [f"{key}={old.get(key)}, not {new.get(key)}" for key in held]


def set_key(config: dict[str, Any], key: str, value: object) -> None:
    *parents, last = key.split(".")
    for parent in parents:
        config = config.setdefault(parent, {})
    config[last] = value


def resumed_config(folder: RunFolder, composed: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """The saved config, with the keys that this command names. Repeating the first command's groups is harmless."""
    saved = folder.config()
    config, values = copy.deepcopy(saved), flatten(composed)
    for override, key in zip(overrides, named_keys(overrides), strict=True):
        if key in values:
            set_key(config, key, values[key])
        elif key == "trainer":
            config[key] |= {name: composed[key][name] for name in ("devices", "strategy")}
        elif key in ("logger", "callbacks"):
            config[key] = composed[key]
        elif key.startswith(("logger.", "callbacks.")) and not override.startswith("~"):
            for inner in filter(lambda inner: inner.startswith(f"{key}."), values):
                set_key(config, inner, values[inner])
        elif key != "resume" and not key.startswith(("hydra", "sweep.")):
            require(override in folder.record().get("overrides", []), f"{override} cannot be applied to a resumed run.")
    if changes := _differences(saved, config, overrides):
        raise ConfigError(f"A resumed run keeps its settings, and {folder.path} has {changes[0]}.")
    return config


def _as_begun(folder: RunFolder, composed: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The config with the defaults that the folder's run began with, in place of those that have changed since."""
    config, old, new = copy.deepcopy(composed), flatten(folder.config()), flatten(composed)
    named = set(named_keys([*overrides, *folder.record().get("overrides", [])]))
    for key in (key for keys in earlier_defaults(new, old) if not named & set(keys) for key in keys):
        if key in old or (key in new and key.startswith(_USERS_OWN)):
            set_key(config, key, old.get(key))
    return config


def why_another_run(folder: RunFolder, composed: dict[str, Any], overrides: Sequence[str], reuses: bool) -> str | None:
    """The first setting in which the folder's run differs. To be `reused`, a finished one must match in all."""
    if not folder.has_work():
        return None
    saved, is_finished, composed = folder.config(), folder.metrics.exists(), _as_begun(folder, composed, overrides)
    changes = _differences(saved, composed, overrides, _HARMLESS if reuses and is_finished else _MAY_CHANGE)
    if not changes and is_finished:
        lengths = [(key, saved["trainer"][key], composed["trainer"][key]) for key in ("max_steps", "max_epochs")]
        changes = [f"trainer.{key}={old}, not {new}" for key, old, new in lengths if old != new]
    return changes[0] if changes else None


def continued_config(folder: RunFolder, composed: dict[str, Any], overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The same command in the same folder goes on, as after a requeue. Another run is never overwritten."""
    if not folder.has_work():
        return composed
    if change := why_another_run(folder, composed, overrides, reuses=False):
        raise ConfigError(f"{folder.path} holds another run, with {change}. Choose another folder, or use resume=.")
    config = folder.config()  # a later key stays out, so the run keeps the behaviour that it began with
    for key, value in flatten(_as_begun(folder, composed, overrides)).items():
        if key.startswith(_MAY_CHANGE):
            set_key(config, key, value)
    return config | {key: composed[key] for key in ("trainer", "logger", "callbacks") if key in composed}
