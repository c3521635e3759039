"""Released import paths, which lead to where the code lives now. Only `enso/__init__.py` imports this."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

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


def _homes_of(name: str) -> list[str]:
    for old, homes in _HOMES.items():
        if f"{name}.".startswith(f"enso.{old}."):
            return [f"enso.{home}{name.removeprefix(f'enso.{old}')}" for home in homes]
    return []


class _OldPaths:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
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
