"""The training config, composed without running Hydra's application."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf.errors import OmegaConfBaseException

from enso.cli.hydra_app import _compose, explain, to_plain
from enso.cli.overrides import tidy
from enso.errors import ConfigError, require
from enso.parts.registry import load_plugins

if TYPE_CHECKING:
    from enso.data.module import EnsoData
    from enso.training.module import EnsoModule


def compose(overrides: Sequence[str], config_dir: str | Path | None = None, name: str = "train") -> dict[str, Any]:
    """It also imports the plugins that the overrides name."""
    try:
        config = to_plain(_compose(list(map(tidy, overrides)), config_dir, name))
    except OmegaConfBaseException as error:
        raise ConfigError(explain(error, name)) from None
    load_plugins(config["plugins"])
    return {key: value for key, value in config.items() if key != "sweep"}


def build_pair(overrides: Sequence[str], config_dir: str | Path | None) -> "tuple[EnsoModule, EnsoData]":
    from enso.training.assembly import assemble
    from enso.training.cluster.hardware import Hardware
    from enso.training.recipe import build_recipe

    config = compose(overrides, config_dir)
    require(config.pop("resume") is None, "To continue a run in your own Trainer, give `ckpt_path` to its `fit`.")
    recipe = build_recipe(config)
    return assemble(recipe, Hardware(recipe.trainer, launches=False))
