"""Checkpoints and weights files: their formats, and the model that each one rebuilds."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from enso.errors import CheckpointError, ConfigError
from enso.models.base import ReasoningModel, build_model
from enso.runs.folder import find_checkpoint
from enso.runs.weights import FUSED_PREFIX, MODEL_PREFIX, read_weights, with_prefix, write_weights
from enso.samplers.base import Sampler, build_sampler
from enso.system.versions import CHECKPOINTS
from enso.tasks.base import Task, build_task
from enso.wording import Verdict

CHECKPOINT_VERSION = CHECKPOINTS.version


@dataclass(frozen=True)
class Trained:
    model: ReasoningModel
    config: dict[str, Any]  # of the run that trained it
    data_fingerprint: str
    figures: dict[str, float] = field(default_factory=dict)  # of its test, once the run has finished

    @property
    def task(self) -> Task:
        return build_task(self.config.get("task"))

    @property
    def verdict(self) -> Verdict | None:
        return self.model.verdict(self.figures) if "test/puzzles" in self.figures else None

    @property
    def sampler(self) -> Sampler:
        return build_sampler(self.config["solver"], self.model, is_stored=True)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not check the CRCs that it writes
            if archive.testzip():
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        return checkpoint | {"enso": CHECKPOINTS.upgraded(checkpoint["enso"], checkpoint["enso"]["version"], path)}
    except CheckpointError:
        raise
    except PermissionError as error:
        raise CheckpointError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    except Exception:
        raise CheckpointError(f"{path} is damaged, or is not an Enso checkpoint.") from None


def load_trained(source: str | Path) -> Trained:
    """`source` is a checkpoint, a weights file, a run folder or the name of shipped weights."""
    path = find_checkpoint(source)
    try:
        if path.suffix == ".safetensors":
            arrays, about = read_weights(path)
            tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        else:
            checkpoint = read_checkpoint(path)
            tensors, about = checkpoint["state_dict"], checkpoint["enso"]
        model = build_model(about["config"]["model"], build_task(about["config"]["task"]))
        model.load_state_dict(with_prefix(tensors, MODEL_PREFIX))
        return Trained(model.eval(), about["config"], about["data_fingerprint"], about.get("figures", {}))
    except ConfigError as error:
        raise CheckpointError(f"{path} describes a model that this Enso cannot build: {error}") from None
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise CheckpointError(f"{path} is damaged: its weights do not fit its model.") from None


def fused_form(trained: Trained) -> tuple[str, dict[str, Any]] | None:
    """The name of an engine that needs no torch, and its arrays. A plugin's subclass of our samplers has none."""
    sampler = trained.sampler
    return sampler.fused(trained.model) if "fused" in vars(type(sampler)) else None


def export_weights(trained: Trained, path: Path) -> None:
    arrays = {MODEL_PREFIX + name: part.cpu().contiguous().numpy() for name, part in trained.model.state_dict().items()}
    engine, fused = fused_form(trained) or (None, None)
    arrays |= {FUSED_PREFIX + name: array for name, array in fused.items()} if fused else {}
    about = {"config": trained.config, "data_fingerprint": trained.data_fingerprint, "figures": trained.figures}
    write_weights(path, arrays, about | {"engine": engine, "verdict": trained.verdict})
