"""The training config, composed without running Hydra's application."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from enso.cli.hydra_app import CONF, explain, to_plain
from enso.cli.overrides import quoted, tidy
from enso.errors import ConfigError, require
from enso.parts.registry import load_plugins

if TYPE_CHECKING:
    from enso.data.module import EnsoData
    from enso.training.module import EnsoModule


def compose(overrides: Sequence[str], config_dir: str | Path | None = None, name: str = "train") -> dict[str, Any]:
    """It also imports the plugins that the overrides name, and leaves a caller's own Hydra as it was."""
    search = [f"hydra.searchpath=[{quoted(f'file://{Path(config_dir).expanduser().resolve()}')}]"] if config_dir else []
    theirs, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = to_plain(hydra.compose(name, [*search, *map(tidy, overrides)]))
    except (HydraException, OmegaConfBaseException) as error:
        raise ConfigError(explain(error, name)) from None
    finally:
        GlobalHydra.instance().hydra = theirs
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
