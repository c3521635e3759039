"""Weights files, read and written without torch. A model that has a kernel also stores the arrays that it runs on."""

import json
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from enso.errors import CheckpointError
from enso.system.versions import WEIGHTS
from enso.system.writing import write_bytes
from enso.wording import Verdict

Arrays = dict[str, NDArray[Any]]
MODEL_PREFIX, FUSED_PREFIX = "model.", "fused."
_FORMAT = "enso-weights"


def read_weights(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """The arrays, and what the file says of them: the run's `config`, its `figures`, and the `engine` to run them."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not iterable)
    except (OSError, SafetensorError, TypeError) as error:
        raise CheckpointError(f"Cannot read the weights {path}: {error}") from error
    if metadata.get("format") != _FORMAT:
        raise CheckpointError(f"{path} does not hold Enso weights.")
    try:
        about = json.loads(metadata.get("about", "{}")) | {"arrays": list(arrays)}
        return arrays, WEIGHTS.upgraded(about, metadata.get("version"), path)
    except (TypeError, ValueError, LookupError, AttributeError):
        raise CheckpointError(f"The weights {path} are damaged: they do not describe their model.") from None


def write_weights(path: Path, arrays: Arrays, about: dict[str, Any]) -> None:
    metadata = {"format": _FORMAT, "version": str(WEIGHTS.version), "about": json.dumps(about)}
    write_bytes(path, safetensors.numpy.save(arrays, metadata))


def with_prefix(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Those whose names have the prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def stored_verdict(path: Path) -> Verdict | None:
    stored = read_weights(path)[1].get("verdict") if path.is_file() else None
    return Verdict(*stored) if stored else None
