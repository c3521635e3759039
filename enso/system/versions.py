"""The stored formats, their versions, and the steps from each version to the next."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from enso.errors import CheckpointError, ConfigError, DataError, EnsoError

Facts = dict[str, Any]
CLASSIC_TASK = {"name": "sudoku", "box_height": 3, "box_width": 3}
_FIRST_STORES = {"cells": 81, "cell_bytes": 1, "repeats": None}
_ONCE_IGNORED = {"select", "noise_scale", "feedback_scale", "hold", "fatigue", "check_every", "backend", "step_size"}
_ONCE_IGNORED |= {
    "consistency_weight",
    "constraint_weight",
    "noise",
    "latent_energy",
    "start_scale",
    "tp_iterations",
    "decode",
}
_OF_FORMER_CHAINS = ("feedback_scale", "variety", "restart", "loose_share", "tight", "loose")  # up to version 3
_CHANGED_FOR_THE_JEPA = ["model.target_dropout", "model.copy_layers", "model.oracle_noise"]
_CHANGED_FOR_THE_JEPA += [
    "data.augment",
    "loss.terms.vicreg.file",
    "eval.val_puzzles",
    "eval.oracle_puzzles",
    "eval.controls",
]


def with_task(facts: Facts) -> Facts:
    """Version 1 knew only 9 x 9 Sudoku."""
    return facts if "task" in facts else facts | {"task": dict(CLASSIC_TASK)}


def upgraded_config(config: Facts) -> Facts:
    """A run's `config.yaml` has no version of its own, so each step here leaves a current config as it is."""
    plugins = [name for name in config.get("plugins") or [] if name != "enso.baselines.recursive"]  # it is built in
    if (config.get("model") or {}).get("name") in ("relations", "pair_relations") and "solver" in config:
        config = config | {
            "solver": {key: value for key, value in config["solver"].items() if key not in _OF_FORMER_CHAINS}
        }
    return with_task(config) | ({"plugins": plugins} if "plugins" in config else {})


def without_ignored_keys(solver: Facts, used: Collection[str]) -> Facts:
    """Up to version 2, a sampler ignored the keys of the first three samplers, so a stored section may hold them."""
    return {key: value for key, value in solver.items() if key in used or key not in _ONCE_IGNORED}


def earlier_defaults(composed: Facts, saved: Facts) -> list[tuple[str, ...]]:
    """The keys whose defaults have changed since a run began, in groups that go together. Both configs are flat."""
    groups: list[tuple[str, ...]] = []
    if (saved.get("loss.lambda_energy"), composed.get("loss.lambda_energy")) == (1, 0):  # version 1's factor model
        groups.append(("loss.lambda_energy", "loss.terms.energy.weight", "loss.terms.energy.reduction"))
    if saved.get("model.name") in ("relations", "pair_relations") and "solver.fallback" not in saved:
        groups += [(f"solver.{key}",) for key in ("steps", "chains", "patience", "repair")]
    if saved.get("model.name") == "jepa" and "model.fixed_target_inputs" not in saved:
        groups += [(key,) for key in _CHANGED_FOR_THE_JEPA]
    return groups


def _with_upgraded_config(facts: Facts) -> Facts:
    return facts | {"config": upgraded_config(facts["config"])}


def _with_engine(facts: Facts) -> Facts:
    """Up to version 2, only the names of a file's arrays said which engine runs them."""
    engines = {"fused.lift": "factor", "fused.replies": "general", "fused.members": "rules"}
    return _with_upgraded_config(facts) | {"engine": next((engines[n] for n in facts["arrays"] if n in engines), None)}


@dataclass(frozen=True)
class Format:
    error: type[EnsoError]
    steps: Mapping[int, Callable[[Facts], Facts]]  # from that version to the next

    @property
    def version(self) -> int:
        return len(self.steps) + 1

    def upgraded(self, facts: Facts, version: object, path: Path) -> Facts:
        if str(version) not in map(str, range(1, self.version + 1)):
            raise self.error(f"{path} has format version {version}. Upgrade Enso to read it.")
        for old in range(int(str(version)), self.version):
            facts = self.steps[old](facts)
        return facts | {"version": self.version}


CHECKPOINTS = Format(CheckpointError, {1: dict, 2: _with_upgraded_config, 3: _with_upgraded_config})
WEIGHTS = Format(CheckpointError, {1: dict, 2: _with_engine, 3: _with_upgraded_config})
RUN_FOLDERS = Format(ConfigError, {1: dict})
STORES = Format(
    DataError, {1: lambda old: with_task(old) | _FIRST_STORES, 2: lambda old: old | {"header_bytes": 2**14}}
)
