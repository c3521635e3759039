"""The run folder: what it holds, and how it is read. Nothing here imports torch."""

import csv
import hashlib
import json
import logging
import platform
import subprocess
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from enso.errors import CheckpointError, ConfigError
from enso.system.versions import RUN_FOLDERS, upgraded_config
from enso.system.writing import locked, remove_partial_files, write_json, write_text

RUN_FOLDER_VERSION = RUN_FOLDERS.version
MARKS = "marks.json"
DATA_PATHS = ("path", "val_path", "test_path")  # the keys of `data` that name files
log = logging.getLogger(__name__)
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights" / "hard.safetensors"
SHIPPED = {"shipped": SHIPPED_WEIGHTS} | {
    name: SHIPPED_WEIGHTS.with_stem(name) for name in ("general", "general9", "learned")
}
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


def _source_in(folder: Path) -> bytes:
    return b"".join(file.read_bytes() for file in sorted(folder.rglob("*.py")))


@cache
def _own_digest() -> Any:
    """Once, since a process goes on running the code that it imported."""
    return hashlib.sha256(_source_in(Path(__file__).parents[1]))


def code_fingerprint(plugins: list[str]) -> str:
    """Of Enso's source, and of those plugins that are imported."""
    digest = _own_digest().copy()
    for name in sorted(plugins):
        if file := getattr(sys.modules.get(name), "__file__", None):
            digest.update(_source_in(Path(file).parent) if Path(file).stem == "__init__" else Path(file).read_bytes())
    return str(digest.hexdigest()[:16])


@cache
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


def _inside(name: str) -> Any:
    return property(lambda folder: folder.path / name)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    config_file, curves, metrics = _inside("config.yaml"), _inside("metrics.csv"), _inside("metrics.json")
    weights, answers, checkpoints = _inside("weights.safetensors"), _inside("answers.csv"), _inside("checkpoints")
    couplings = _inside("bearings.json")  # of a model that learns from examples
    examples = _inside("examples.json")  # a few tested questions, with their answers
    best_checkpoint, last_checkpoint = _inside("checkpoints/best.ckpt"), _inside("checkpoints/last.ckpt")

    def numbered_checkpoints(self) -> dict[int, Path]:
        numbers = {path.stem.removeprefix("step-"): path for path in self.checkpoints.glob("step-*.ckpt")}
        return {int(number): path for number, path in numbers.items() if number.isdecimal()}

    def files(self) -> list[Path]:
        """Those that a run or an evaluation writes."""
        names = ("run.json", MARKS, "train.log", "eval.log", "trajectory.png")
        own = (self.config_file, self.curves, self.metrics, self.weights, self.answers, self.couplings, self.examples)
        return [*own, *(self.path / name for name in names), *self.checkpoints.glob("*.ckpt")]

    def has_work(self) -> bool:
        return any(self.checkpoints.glob("*.ckpt")) or self.metrics.exists() or self.weights.exists()

    def config(self) -> dict[str, Any]:
        import yaml

        try:
            return upgraded_config(dict(yaml.safe_load(self.config_file.read_bytes())))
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

    def read_couplings(self) -> dict[str, Any]:
        return _read_json(self.couplings)

    def marks_by_puzzle(self) -> dict[str, bool]:
        """Whether each tested puzzle was right. Empty in the folders of versions that kept none."""
        marks = _read_json(self.path / MARKS)
        return {name: kind == "right" for kind in ("right", "wrong") for name in str(marks.get(kind, "")).split()}

    def record(self) -> dict[str, Any]:
        record = _read_json(self.path / "run.json")
        return record and RUN_FOLDERS.upgraded(record, record.get("version", 1), self.path)

    def note(self, **facts: object) -> None:
        first = {"version": RUN_FOLDER_VERSION, "id": uuid.uuid4().hex[:12]}
        write_json(self.path / "run.json", first | self.record() | facts)

    def begin(self, config: dict[str, Any], facts: dict[str, Any]) -> None:
        for folder in (self.path, self.checkpoints):
            remove_partial_files(folder)
        self.write_config(config)
        code = code_fingerprint(config.get("plugins") or [])
        if self.record().get("code", code) != code:
            log.warning("Enso's code, or a plugin's, has changed since this run began.")
        self.note(**facts, **_provenance(), code=code)
        self.metrics.unlink(missing_ok=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with ExitStack() as held:
            try:
                held.enter_context(locked(self.path / ".lock", timeout=5))
            except TimeoutError:
                raise ConfigError(f"Another process is training in {self.path}.") from None
            yield


def find_checkpoint(source: str | Path) -> Path:
    """`source` is a file, a run folder, or a name in `SHIPPED` for the weights in the package."""
    if str(source) == "shipped" or (str(source) in SHIPPED and not RunFolder(Path(source)).has_work()):
        return SHIPPED[str(source)]
    path = Path(source).expanduser()
    if path.is_dir():
        folder = RunFolder(path)
        finished = [folder.weights] if folder.metrics.exists() else []
        newest = [path for _, path in sorted(folder.numbered_checkpoints().items())[-1:]]
        for file in (*finished, folder.best_checkpoint, folder.last_checkpoint, *newest):
            if file.is_file():
                return file
        raise CheckpointError(f"The folder {path} holds no checkpoint.")
    if not path.is_file():
        raise CheckpointError(f"The checkpoint {path} does not exist.")
    return path


def files_of_model(source: str | Path | None) -> list[Path]:
    """What a checkpoint's name stands for. Of a run folder, that is all that the run stored."""
    return [find_checkpoint(source), *RunFolder(Path(source).expanduser()).files()] if source else []
