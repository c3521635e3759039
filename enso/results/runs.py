"""The run folder: what it holds, and how it is read. Nothing here imports torch."""

import csv
import json
import platform
import subprocess
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from enso.errors import CheckpointError, ConfigError
from enso.system.atomic import remove_partial_files, write_json, write_text

RUN_FOLDER_VERSION = 1
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights" / "hard.safetensors"
_PACKAGES = ("enso", "torch", "lightning", "hydra-core", "omegaconf", "torchmetrics", "numpy", "numba", "wandb")


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def read_curves(path: Path) -> list[dict[str, float]]:
    """A cell or a row that is cut short is left out."""
    if not path.exists():
        return []
    rows = []
    with path.open(newline="", errors="replace") as stream, suppress(csv.Error):
        for cells in csv.DictReader(stream):
            row = {}
            for name, cell in cells.items():
                with suppress(TypeError, ValueError):
                    row[name] = float(cell)
            if row.get("step", 0.5).is_integer():
                rows.append(row)
    return rows


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise ConfigError(f"{path} is damaged.") from None


def _provenance() -> dict[str, Any]:
    commit, versions = None, {"python": platform.python_version()}
    root = Path(__file__).parents[2]
    if (root / ".git").exists():
        with suppress(OSError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            commit = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False).stdout.strip()
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    with suppress(metadata.PackageNotFoundError, KeyError):
        origin = json.loads(metadata.distribution("enso").read_text("direct_url.json") or "{}")
        commit = commit or origin["vcs_info"]["commit_id"]
    return {"commit": commit or None, "versions": versions}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def curves(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def best_checkpoint(self) -> Path:
        return self.checkpoints / "best.ckpt"

    @property
    def last_checkpoint(self) -> Path:
        return self.checkpoints / "last.ckpt"

    def config(self) -> dict[str, Any]:
        import yaml

        try:
            return dict(yaml.safe_load(self.config_file.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            raise ConfigError(f"{self.path} is not a run folder: it has no config.yaml.") from None
        except (yaml.YAMLError, TypeError, ValueError):
            raise ConfigError(f"{self.config_file} is damaged.") from None

    def write_config(self, config: dict[str, Any]) -> None:
        import yaml

        write_text(self.config_file, yaml.safe_dump(config, sort_keys=False))

    def figures(self) -> dict[str, Any]:
        """Empty until the run has finished."""
        return _read_json(self.metrics)

    def record(self) -> dict[str, Any]:
        record = _read_json(self.path / "run.json")
        if record.get("version", RUN_FOLDER_VERSION) != RUN_FOLDER_VERSION:
            raise ConfigError(f"{self.path} has format version {record['version']}. Upgrade Enso to read it.")
        return record

    def note(self, **facts: Any) -> None:
        first = {"version": RUN_FOLDER_VERSION, "id": uuid.uuid4().hex[:12]}
        write_json(self.path / "run.json", first | self.record() | facts)

    def begin(self, config: dict[str, Any], facts: dict[str, Any]) -> None:
        for folder in (self.path, self.checkpoints):
            remove_partial_files(folder)
        self.write_config(config)
        self.note(**facts, **_provenance())
        self.metrics.unlink(missing_ok=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=5)
        except Timeout:
            raise ConfigError(f"Another process is training in {self.path}.") from None
        except NotImplementedError:
            pass  # some cluster file systems have no locks
        try:
            yield
        finally:
            lock.release()


def find_checkpoint(source: str | Path) -> Path:
    """`source` is a file, a run folder, or "shipped" for the weights in the package."""
    if str(source) == "shipped":
        return SHIPPED_WEIGHTS
    path = Path(source).expanduser()
    if path.is_dir():
        folder = RunFolder(path)
        finished = [folder.weights] if folder.metrics.exists() else []
        for file in (*finished, folder.best_checkpoint, folder.last_checkpoint):
            if file.is_file():
                return file
        raise CheckpointError(f"The folder {path} holds no checkpoint.")
    if not path.is_file():
        raise CheckpointError(f"The checkpoint {path} does not exist.")
    return path
