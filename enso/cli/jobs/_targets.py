"""Callbacks and loggers, built from the `_target_` entries of a config."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_class, instantiate

from enso.errors import ConfigError, require
from enso.parts.registry import installed_plugins

_LIGHTNINGS = ("lightning.pytorch.callbacks", "lightning.pytorch.loggers")


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and "_target_" in value:
        yield str(value["_target_"])
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _targets(inner)


def check_targets(saved: dict[str, Any], asked: dict[str, Any]) -> None:
    """A run folder is a file like any other: it may name Lightning's own classes, and what this command names."""
    named, modules = set(_targets(asked)), (*_LIGHTNINGS, *asked["plugins"], *installed_plugins())
    for target in set(_targets([saved.get("callbacks"), saved.get("logger")])) - named:
        module = target.rpartition(".")[0]
        require(
            any(f"{module}.".startswith(f"{trusted}.") for trusted in modules) and _is_callback_or_logger(target),
            f"The run's config names {target}, and Enso runs no code that only a file names. If you trust it, "
            f"add plugins=[{module}], or the override that brought it.",
        )


def _is_callback_or_logger(target: str) -> bool:
    from lightning import Callback
    from lightning.pytorch.loggers import Logger

    try:
        return issubclass(get_class(target), Callback | Logger)
    except (ImportError, ValueError):
        return False


def build_targets(section: dict[str, Any] | None, name: str, kind: type, folder: Path) -> list[Any]:
    """A logger's `save_dir` is the run folder, unless its entry says."""
    built = []
    for key, entry in (section or {}).items():
        if entry is None or (name == "logger" and not isinstance(entry, dict)):
            continue
        require(isinstance(entry, dict) and "_target_" in entry, f"{name}.{key} needs a _target_: the class to build.")
        try:
            try:
                takes_folder = "save_dir" in inspect.signature(get_class(entry["_target_"])).parameters
            except ValueError:  # a function
                takes_folder = False
            built.append(instantiate(({"save_dir": str(folder)} if takes_folder else {}) | entry, _convert_="all"))
        except (ImportError, InstantiationException) as error:
            raise ConfigError(
                f"{name}.{key} cannot be built from {entry['_target_']}: {error.__cause__ or error}"
            ) from None
        require(isinstance(built[-1], kind), f"{name}.{key} is no {kind.__name__} of `lightning.pytorch`.")
    return built
