"""Parts by name. Stored files hold names and plain values, and a name leads only to what is already registered."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from enso.errors import ConfigError, require

Part = TypeVar("Part")
Given = TypeVar("Given")
ENTRY_POINT_GROUP = "enso.plugins"


class MissingPartError(ConfigError):
    """Nothing is registered under a name."""


def load_plugins(modules: Iterable[str]) -> None:
    """Import modules that the user named. They may lie in the working folder."""
    for name in modules:
        require(
            all(map(str.isidentifier, name.split("."))), f"The plugin {name!r} is not a module's name, such as my_lab."
        )
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        importlib.invalidate_caches()
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise ConfigError(
                f"The plugin {name} cannot be imported: {error}. Install it, or run in the folder that holds it."
            ) from None


@cache
def installed_plugins() -> tuple[str, ...]:
    """Imports the modules that are installed under the entry-point group, and names them."""
    from importlib.metadata import entry_points

    modules = tuple(point.module for point in entry_points(group=ENTRY_POINT_GROUP))
    load_plugins(modules)
    return modules


class Registry(dict[str, Part]):
    """Enso's own parts register from any module of its packages, so a new one needs no edit elsewhere."""

    def __init__(self, kind: str, package: str, *others: str) -> None:
        super().__init__()
        self.kind, self.package, self._others = kind, package, others

    def register(self, name: str) -> Callable[[Given], Given]:
        def add(part: Any) -> Any:
            if not part.__module__.startswith("enso."):
                self._import_own_parts()  # so that a plugin cannot take one of their names
            holder = getattr(self.get(name, part), "__module__", None)
            require(holder == part.__module__, f"The {self.kind} {name!r} is already registered, by {holder}.")
            self[name] = part
            return part

        return add

    def _import_own_parts(self) -> None:
        for package in (self.package, *self._others):
            for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
                importlib.import_module(f"{package}.{module.name}")

    def everything(self) -> "Registry[Part]":
        self._import_own_parts()
        installed_plugins()
        return self

    def find(self, name: object, key: str, others: Iterable[str] = ()) -> Part:
        """For the message, `key` is where the name stood, and `others` are further choices."""
        if isinstance(name, str) and (name in self or name in self.everything()):
            return self[name]
        raise MissingPartError(
            f"{key}={name!r} is not a {self.kind}. Choose from: {', '.join(sorted([*self.everything(), *others]))}. "
            "If a plugin has it, add plugins=[MODULE] to train, evaluate or load, or else --plugin MODULE."
        )
