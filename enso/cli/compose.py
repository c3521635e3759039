"""The training config, composed without running Hydra's application."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf.errors import OmegaConfBaseException

from enso.cli.hydra_app import CONF, compose_unresolved, explain, tidy, to_plain
from enso.cli.resume import named_keys, set_key
from enso.errors import ConfigError, require
from enso.runs.folder import RunFolder, flatten
from enso.system.registry import load_plugins
from enso.tasks.base import TASKS
from enso.tasks.table import Table

if TYPE_CHECKING:
    from enso.data.module import EnsoData
    from enso.training.module import EnsoModule
_NEED_RULES = (("loss.lambda_ic", "loss.terms.constraint.weight"), ("solver.constraint_weight",))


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
