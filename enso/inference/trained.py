"""Checkpoints and weights files: their formats, and the model that each one rebuilds."""

import json
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch

from enso.errors import CheckpointError, ConfigError
from enso.inference._weights_file import FUSED_PREFIX, WEIGHTS_FORMAT, WEIGHTS_VERSION, read_safetensors
from enso.models.base import ReasoningModel
from enso.models.registry import build_model
from enso.results.runs import find_checkpoint
from enso.solvers.sampler import Sampler, build_sampler
from enso.system.atomic import write_bytes
from enso.system.versions import CHECKPOINTS
from enso.tasks.base import Task, build_task

CHECKPOINT_VERSION = CHECKPOINTS.version
_MODEL_PREFIX = "model."


@dataclass(frozen=True)
class Trained:
    model: ReasoningModel
    config: dict[str, Any]  # of the run that trained it
    data_fingerprint: str

    @property
    def task(self) -> Task:
        return build_task(self.config.get("task"))

    @property
    def sampler(self) -> Sampler:
        return build_sampler(self.config["solver"], self.model)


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
            arrays, metadata = read_safetensors(path)
            tensors = {name: torch.tensor(array) for name, array in arrays.items()}
            about = json.loads(metadata["about"])
        else:
            checkpoint = read_checkpoint(path)
            tensors, about = checkpoint["state_dict"], checkpoint["enso"]
        model = build_model(about["config"]["model"], build_task(about["config"]["task"]))
        model.load_state_dict(
            {n.removeprefix(_MODEL_PREFIX): t for n, t in tensors.items() if n.startswith(_MODEL_PREFIX)}
        )
        return Trained(model.eval(), about["config"], about["data_fingerprint"])
    except ConfigError as error:
        raise CheckpointError(f"{path} describes a model that this Enso cannot build: {error}") from None
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise CheckpointError(f"{path} is damaged: its weights do not fit its model.") from None


def fused_form(trained: Trained) -> Any:
    """Only where the kernel does all that the run's own sampler does, so not under a subclass of ours."""
    sampler = trained.sampler
    return sampler.fused(trained.model) if "fused" in vars(type(sampler)) else None


def export_weights(trained: Trained, path: Path) -> None:
    """A factor or general model also gets its fused form, which `enso solve` runs without torch."""
    model = trained.model
    arrays = {_MODEL_PREFIX + name: tensor.cpu().contiguous().numpy() for name, tensor in model.state_dict().items()}
    if fused := fused_form(trained):
        arrays |= {FUSED_PREFIX + name: array for name, array in asdict(fused).items()}
    about = json.dumps({"config": trained.config, "data_fingerprint": trained.data_fingerprint})
    metadata = {"format": WEIGHTS_FORMAT, "version": str(WEIGHTS_VERSION), "about": about}
    write_bytes(path, safetensors.numpy.save(arrays, metadata))
