"""What Hydra calls for each training job."""

import inspect
import math
import os
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.types import RunMode
from hydra.utils import get_class, instantiate
from omegaconf import DictConfig

from enso.cli.compose import continued_config, fitted_config, resumed_config
from enso.cli.hydra_app import logging_to, to_plain
from enso.cli.sweep import IN_SWEEP, SweepSettings, run_sweep_job
from enso.errors import ConfigError, Interrupted, require
from enso.runs.comparison import measure_of
from enso.runs.folder import DATA_PATHS, RunFolder
from enso.runs.weights import stored_verdict
from enso.system import slurm
from enso.system.machine import import_lightning
from enso.system.registry import installed_plugins
from enso.system.settings import build
from enso.system.signals import WARNINGS, StopRequest
from enso.system.writing import refuse_to_overwrite

_LIGHTNINGS = ("lightning.pytorch.callbacks", "lightning.pytorch.loggers")


def _targets(value: object) -> Iterator[str]:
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


def _train_and_requeue(
    config: dict[str, Any], folder: RunFolder, stop: StopRequest, overrides: list[str] | None
) -> dict[str, float]:
    from lightning import Callback
    from lightning.pytorch.loggers import Logger

    from enso.training.ranks import is_first_rank
    from enso.training.recipe import build_recipe
    from enso.training.run import train

    recipe = build_recipe(config, has_own_weights=folder.has_work())
    callbacks = build_targets(config.get("callbacks"), "callbacks", Callback, folder.path)
    loggers = build_targets(config["logger"], "logger", Logger, folder.path)
    try:
        with folder.claimed() if is_first_rank() else nullcontext():
            if is_first_rank() and overrides is not None and not recipe.trainer_flags.get("fast_dev_run"):
                folder.note(overrides=overrides)
            return train(recipe, folder, stop, callbacks, loggers)
    except Interrupted:
        # A sweep's launcher requeues its own jobs. Ranks that Lightning or torchrun started are not SLURM's tasks.
        if stop.was_warned and IN_SWEEP not in os.environ and (is_first_rank() or slurm.is_task()):
            slurm.requeue(folder.path)
        raise


def train_here(
    config: dict[str, Any], folder: RunFolder, overrides: list[str], resumes: bool = False
) -> dict[str, float]:
    # Imported late, so that a sweep's own process and `--help` load no torch.
    import_lightning()
    from enso.cli.tables import print_closing_table
    from enso.training.ranks import is_first_rank, leave_process_group

    asked, is_first = config | {"plugins": config.get("plugins") or []}, is_first_rank()
    with logging_to(folder.path, "train.log", is_first), StopRequest() as stop:
        stop.listen(WARNINGS)
        config = resumed_config(folder, config, overrides) if resumes else continued_config(folder, config, overrides)
        if os.environ.get(IN_SWEEP) != str(folder.path):  # else the sweep has just written it, from the command
            check_targets(config, asked)
        figures = _train_and_requeue(config, folder, stop, None if resumes else overrides)
        leave_process_group()
    if is_first:
        kept = next(filter(Path.exists, (folder.best_checkpoint, folder.last_checkpoint)), None)
        is_trial = config["trainer"].get("fast_dev_run")
        files = (None, None) if is_trial else (kept, folder.metrics)
        verdict = stored_verdict(folder.weights)
        print_closing_table(figures, verdict, measure_of(config), f"{config['data']['name']} data, test split", *files)
    return figures


def run_job(composed: DictConfig) -> float:
    """Gives the figure that `sweep.objective` names, for sweepers that optimise."""
    hydra, config = HydraConfig.get(), to_plain(composed)
    folder, overrides = RunFolder(Path(hydra.runtime.output_dir)), list(hydra.overrides.task)
    resume, sweep = config.pop("resume"), build(SweepSettings, config.pop("sweep", {}), "sweep")
    refuse_to_overwrite(folder.files(), map(config["data"].get, DATA_PATHS))
    if resume is None:
        own_conf = [source.path for source in hydra.runtime.config_sources if source.provider == "command-line"]
        config = fitted_config(config, overrides, next(iter(own_conf), None), folder)
    if hydra.mode == RunMode.MULTIRUN:
        require(resume is None, "To continue a sweep, run its command again, with no resume=.")
        optimises = "BasicSweeper" not in hydra.sweeper._target_
        return run_sweep_job(config, folder, overrides, sweep, optimises)
    if resume is not None:
        same = Path(str(resume)).resolve() == folder.path.resolve()
        require(same, "A resumed run stays in its folder: drop hydra.run.dir. To branch off, copy the folder first.")
    return train_here(config, folder, overrides, resumes=resume is not None).get(sweep.objective, math.nan)
