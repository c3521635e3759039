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
    "cli.benchmark": ("cli.commands._benchmark", "compat._benchmarks"),
    "cli.checkup": ("cli.commands._checkup",),
    "cli.compose": ("cli.jobs._compose",),
    "cli.doctor": ("cli.commands._doctor",),
    "cli.eval_job": ("cli.jobs._eval",),
    "cli.explain": ("cli.commands._explain",),
    "cli.failures": ("cli.jobs._failures",),
    "cli.flags": ("cli.commands._flags", "compat._commands"),
    "cli.generate": ("cli.commands._generate",),
    "cli.hydra_app": ("cli.jobs._hydra_app",),
    "cli.overrides": ("cli.jobs._overrides",),
    "cli.problem_benchmark": ("compat._benchmarks",),
    "cli.recipe": ("training.recipe",),
    "cli.report": ("cli.commands._report",),
    "cli.resume": ("cli.jobs._resume",),
    "cli.serve": ("cli.commands._serve",),
    "cli.solve": ("cli.commands._solve", "compat._commands"),
    "cli.staleness": ("cli.jobs._staleness",),
    "cli.sweep": ("cli.jobs._sweep",),
    "cli.targets": ("cli.jobs._targets",),
    "cli.train_job": ("cli.jobs._train",),
    "cli.tune_job": ("cli.jobs._tune",),
    "data.symmetry": ("tasks.sudoku.symmetry",),
    "engines": ("inference.engines",),
    "inference.benchmark": ("compat._benchmarks",),
    "inference.peers": ("benchmarking._complete_solvers",),
    "inference.problem_benchmark": ("compat._benchmarks",),
    "inference.problem_engine": ("compat._engines",),
    "intervals": ("results.intervals",),
    "machine": ("system.machine",),
    "progress": ("system.progress",),
    "report.validation_picture": ("training.callbacks._picture",),
    "runs": ("results.runs",),
    "signals": ("system.signals",),
    "solvers.dispatch": ("compat._dispatch",),
    "solvers.model_trace": ("compat._dispatch",),
    "spreadsheets": ("results.spreadsheets",),
    "sudoku": ("tasks.sudoku",),
    "sweeps": ("results.sweeps",),
    "tasks.json_values": ("files._json_values",),
    "tasks.lines": ("files._lines",),
    "tasks.sudoku.reader.containers": ("files._containers",),
    "tasks.sudoku.reader.decoding": ("files._decoding",),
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
    "api": ("_engines", "Solver.solve_entries"),
    "data.sources": ("_sources", "GeneratedSource.__signature__", "FileSource.__signature__"),
    "solvers.fused.chain": ("_engines", "Board.energy"),
    "tasks.sudoku.mining": ("_sudoku",),
    "tasks.sudoku.reader": ("_sudoku",),
    "tasks.sudoku.reader.cells": ("_sudoku",),
    "training.cluster.ranks": ("_training",),
    "solvers.settings": ("_settings",),
    "tasks.grid": ("_commands",),
    "data.module": ("_training",),
    "inference.engines": ("_engines", "_Engine.model", "_Engine.search", "_Engine.watch", "_Engine.attempt_one"),
    "inference.problem_files": ("_commands",),
    "inference.trained": ("_training", "Trained.solver"),
    "models.base": ("_models", "ReasoningModel.rules"),
    "models.general": ("_models",),
    "report.trajectory": ("_pictures",),
    "solvers.fused.weights": ("_engines",),
    "solvers.jepa_langevin": ("_training",),
    "solvers.messages.search": ("_engines",),
    "tasks.sudoku.exact": ("_sudoku",),
    "training.assembly": ("_training",),
    "training.metrics": ("_metrics", "Scoreboard.add_problem"),
    "web.frames": ("_pictures",),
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
        value = vars(importlib.import_module(self.adapter))[self.name]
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
