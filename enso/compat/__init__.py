"""Released import paths, which lead to where the code lives now. Only `enso/__init__.py` imports this."""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Below `enso.`. An old module with several homes gets the names of them all.
_HOMES = {
    "atomic": ("system.atomic",),
    "benchmark": ("inference.benchmark",),
    "bounds": ("parts.bounds",),
    "cli.recipe": ("training.recipe",),
    "data.symmetry": ("tasks.sudoku.symmetry",),
    "engines": ("inference.engines",),
    "intervals": ("results.intervals",),
    "machine": ("system.machine",),
    "progress": ("system.progress",),
    "runs": ("results.runs",),
    "signals": ("system.signals",),
    "spreadsheets": ("results.spreadsheets",),
    "sudoku": ("tasks.sudoku",),
    "sweeps": ("results.sweeps",),
    "training.carried_chains": ("training.rollouts.carried_chains",),
    "training.checkpoint_files": ("inference.trained", "training.checkpoint_io"),
    "training.checkpointing": ("training.callbacks.checkpointing",),
    "training.csv_logger": ("training.loggers.csv",),
    "training.curves": ("training.callbacks.curves",),
    "training.ema": ("training.callbacks.ema",),
    "training.hardware": ("training.cluster.hardware",),
    "training.misreading": ("models.misreading",),
    "training.progress_bar": ("training.callbacks.progress_bar",),
    "training.ranks": ("training.cluster.ranks",),
    "training.rollout": ("training.rollouts.forward",),
    "training.selector_rollout": ("training.rollouts.selector",),
    "training.wandb_logger": ("training.loggers.wandb",),
    "validation": ("parts.validation",),
}
# Modules that are still there, but have lost names: where those are kept, and any attributes that classes have lost.
_FORMER = {
    "training.metrics": ("_metrics",),
}


class _Late:
    """Looks a name up in an adapter when it is first used, so that no adapter is imported for nothing."""

    def __init__(self, adapter: str, name: str = "") -> None:
        self.adapter, self.name = f"{__name__}.{adapter}", name

    def __call__(self, name: str) -> Any:
        if name.startswith("_") or name not in vars(adapter := importlib.import_module(self.adapter)):
            raise AttributeError(name)
        return vars(adapter)[name]

    def __get__(self, instance: object, owner: type) -> Any:
        value = self(self.name)
        return value.__get__(instance, owner) if hasattr(value, "__get__") else value


def _with_former_names(name: str, path: Any) -> ModuleSpec | None:
    spec: Any = PathFinder.find_spec(name, path)
    (adapter, *attributes), run = _FORMER[name.removeprefix("enso.")], spec.loader.exec_module

    def exec_module(module: ModuleType) -> None:
        run(module)
        vars(module)["__getattr__"] = _Late(adapter)
        for owner, attribute in (dotted.split(".") for dotted in attributes):
            setattr(getattr(module, owner), attribute, _Late(adapter, attribute))

    spec.loader.exec_module = exec_module
    return spec


def _homes_of(name: str) -> list[str]:
    for old, homes in _HOMES.items():
        if f"{name}.".startswith(f"enso.{old}."):
            return [f"enso.{home}{name.removeprefix(f'enso.{old}')}" for home in homes]
    return []


class _OldPaths:
    def find_spec(self, name: str, path: Any = None, *_: object) -> ModuleSpec | None:
        if name.startswith("enso.") and name.removeprefix("enso.") in _FORMER:
            return _with_former_names(name, path)
        return ModuleSpec(name, self) if name.startswith("enso.") and _homes_of(name) else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        homes = [importlib.import_module(home) for home in _homes_of(module.__name__)]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]  # the very module, so that patching it still works
            return
        for home in homes:
            vars(module).update({name: value for name, value in vars(home).items() if not name.startswith("__")})


sys.meta_path.insert(0, _OldPaths())
