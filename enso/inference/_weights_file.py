"""Weights files, read without torch. A model that has a kernel also stores the plain arrays that it runs on."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from enso.errors import CheckpointError
from enso.models.message_weights import MessageWeights
from enso.problems._counts import Counts
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.settings import Floats
from enso.system.versions import WEIGHTS

WEIGHTS_FORMAT = "enso-weights"
WEIGHTS_VERSION = WEIGHTS.version
FUSED_PREFIX = "fused."


def read_safetensors(path: Path) -> tuple[dict[str, Floats], dict[str, str]]:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not iterable)
    except (OSError, SafetensorError, TypeError) as error:
        raise CheckpointError(f"Cannot read the weights {path}: {error}") from error
    if metadata.get("format") != WEIGHTS_FORMAT:
        raise CheckpointError(f"{path} does not hold Enso weights.")
    try:
        about = WEIGHTS.upgraded(json.loads(metadata.get("about", "{}")), metadata.get("version"), path)
    except (TypeError, ValueError, LookupError):
        raise CheckpointError(f"The weights {path} are damaged: they do not describe their model.") from None
    return arrays, metadata | {"about": json.dumps(about)}


def load_fused_form(path: Path) -> tuple[Any, dict[str, Any]] | None:
    """The weights and their run's config, or None if the file's model has no fused form."""
    arrays, metadata = read_safetensors(path)
    names = [name for name in arrays if name.startswith(FUSED_PREFIX)]
    fused = {name.removeprefix(FUSED_PREFIX): arrays[name].astype(np.float32) for name in names}
    try:
        config = json.loads(metadata["about"])["config"]
        kind: Any = MessageWeights if "replies" in fused else Counts.from_arrays if "members" in fused else FusedWeights
        return (kind(**fused), config | {"solver": dict(config["solver"])}) if fused else None
    except (TypeError, ValueError, LookupError) as error:
        raise CheckpointError(f"The weights {path} are damaged: {error}") from error
