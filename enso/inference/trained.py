"""Checkpoints and weights files: their formats, and the model that each one rebuilds."""

import json
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch

from enso.errors import CheckpointError, ConfigError
from enso.models.base import ReasoningModel
from enso.models.factor import FactorModel
from enso.models.registry import build_model
from enso.parts.validation import build
from enso.results.runs import find_checkpoint
from enso.solvers.factor_langevin import check_backend, fuse
from enso.solvers.fused.weights import FUSED_PREFIX, WEIGHTS_FORMAT, WEIGHTS_VERSION, read_safetensors
from enso.solvers.settings import SolverSettings
from enso.system.atomic import write_bytes

CHECKPOINT_VERSION = 1
_MODEL_PREFIX = "model."


@dataclass(frozen=True)
class Trained:
    model: ReasoningModel
    config: dict[str, Any]  # of the run that trained it
    data_fingerprint: str

    @property
    def solver(self) -> SolverSettings:
        return build(SolverSettings, self.config["solver"], "solver")


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not check the CRCs that it writes
            if archive.testzip():
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["enso"]["version"]
    except PermissionError as error:
        raise CheckpointError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    except Exception:
        raise CheckpointError(f"{path} is damaged, or is not an Enso checkpoint.") from None
    if version != CHECKPOINT_VERSION:
        raise CheckpointError(f"{path} has format version {version}. Upgrade Enso to read it.")
    return checkpoint


def load_trained(source: str | Path) -> Trained:
    """`source` is a checkpoint, a weights file, a run folder or "shipped"."""
    path = find_checkpoint(source)
    try:
        if path.suffix == ".safetensors":
            arrays, metadata = read_safetensors(path)
            tensors, about = (
                {name: torch.tensor(array) for name, array in arrays.items()},
                json.loads(metadata["about"]),
            )
        else:
            checkpoint = read_checkpoint(path)
            tensors, about = checkpoint["state_dict"], checkpoint["enso"]
        model = build_model(about["config"]["model"])
        model.load_state_dict(
            {n.removeprefix(_MODEL_PREFIX): t for n, t in tensors.items() if n.startswith(_MODEL_PREFIX)}
        )
        return Trained(model.eval(), about["config"], about["data_fingerprint"])
    except ConfigError as error:
        raise CheckpointError(f"{path} describes a model that this Enso cannot build: {error}") from None
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise CheckpointError(f"{path} is damaged: its weights do not fit its model.") from None


def export_weights(trained: Trained, path: Path) -> None:
    """A plain factor model also gets its fused form, which `enso solve` runs without torch."""
    model = trained.model
    arrays = {_MODEL_PREFIX + name: tensor.cpu().contiguous().numpy() for name, tensor in model.state_dict().items()}
    if isinstance(model, FactorModel) and not model.reads_images and check_backend(model, trained.solver):
        arrays |= {FUSED_PREFIX + name: array for name, array in asdict(fuse(model)).items()}
    about = json.dumps({"config": trained.config, "data_fingerprint": trained.data_fingerprint})
    metadata = {"format": WEIGHTS_FORMAT, "version": str(WEIGHTS_VERSION), "about": about}
    write_bytes(path, safetensors.numpy.save(arrays, metadata))
