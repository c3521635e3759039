"""Parts by name. Stored files hold names and plain values, and a name leads only to what is already registered."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from enso.errors import ConfigError, require

Part = TypeVar("Part")
Given = TypeVar("Given")
_DECORATOR = re.compile(r'\n@([\w.]+)\("(\w+)"\)')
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


@cache
def _own_parts() -> list[tuple[str, str, str]]:
    """Each decorator in Enso's source, with the name that it registers and its module. Nothing is imported for it."""
    root, found = Path(__file__).parents[2], []
    for path in sorted((root / "enso").rglob("*.py")):
        module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        found += [(decorator, name, module) for decorator, name in _DECORATOR.findall(path.read_text("utf-8"))]
    return found


class Registry(dict[str, Part]):
    """Parts of one kind, by name. Enso's own may stand in any of its modules, which is imported when one is needed."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    @cached_property
    def _homes(self) -> dict[str, str]:
        word = self.kind.replace(" ", "_")
        decorators = (f"{word.upper()}S.register", f"plugins.{word}")
        return {name: module for decorator, name, module in _own_parts() if decorator in decorators}

    def register(self, name: str) -> Callable[[Given], Given]:
        def add(part: Any) -> Any:
            holder = self[name].__module__ if name in self else part.__module__
            holder = holder if part.__module__.startswith("enso.") else self._homes.get(name, holder)
            require(holder == part.__module__, f"The {self.kind} {name!r} is already registered, by {holder}.")
            self[name] = part
            return part

        return add

    def everything(self) -> "Registry[Part]":
        for module in self._homes.values():
            importlib.import_module(module)
        installed_plugins()
        return self

    def find(self, name: object, key: str, others: Iterable[str] = ()) -> Part:
        """For the message, `key` is where the name stood, and `others` are further choices."""
        if isinstance(name, str) and name not in self and name in self._homes:
            importlib.import_module(self._homes[name])
        if isinstance(name, str) and (name in self or name in self.everything()):
            return self[name]
        raise MissingPartError(
            f"{key}={name!r} is not a {self.kind}. Choose from: {', '.join(sorted([*self.everything(), *others]))}. "
            "If a plugin has it, add plugins=[MODULE] to train, evaluate or load, or else --plugin MODULE."
        )


TUNERS: Registry[Callable[[dict[str, Any]], None]] = Registry("tuner")  # each runs a config of `python -m enso.tune`
