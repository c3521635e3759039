"""`metrics.csv` and Weights & Biases, without the losses and failures of Lightning's own loggers."""

import logging
import netrc
import os
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from lightning.pytorch import loggers
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from enso.errors import TrainingError, optional
from enso.runs.folder import read_curves
from enso.system.writing import write_csv
from enso.training.settings import LoggerSettings

_WRITE_EVERY_SECONDS = 5
log = logging.getLogger(__name__)
# The text of a W&B error can quote the key.
_never_fatal = partial(optional, subject="W&B could", is_secret=True)


class CurvesLogger(Logger):
    """Lightning's own CSV logger deletes a resumed run's history, and rewrites its file in place."""

    name, version = "csv", None

    def __init__(self, path: Path, resumed_step: int) -> None:
        self.path = path
        self._rows = {int(row["step"]): row for row in read_curves(path) if row["step"] <= resumed_step}
        self._written = time.monotonic()

    def log_hyperparams(self, *_: object, **__: object) -> None:
        """They are in `config.yaml`."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        # The test's figures are in `metrics.json`.
        if row := {name: value for name, value in metrics.items() if not name.startswith("test/")}:
            self._rows.setdefault(step or 0, {}).update(row)
        if time.monotonic() - self._written > _WRITE_EVERY_SECONDS:
            self.flush()

    def finalize(self, status: str) -> None:
        if status == "success":
            self.flush()

    @rank_zero_only
    def flush(self) -> None:
        names = sorted({name for row in self._rows.values() for name in row} - {"step"})
        ordered = sorted(self._rows.items())
        rows = ([step, *(f"{row[name]:.7g}" if name in row else "" for name in names)] for step, row in ordered)
        try:
            write_csv(self.path, [["step", *names], *rows])
        except OSError as error:
            raise TrainingError(
                f"Cannot write {self.path}: {error.strerror}. Earlier checkpoints are whole."
            ) from error
        self._written = time.monotonic()


def _has_login(address: str) -> bool:
    """`wandb login` files a key under the host with its port."""
    try:
        logins = netrc.netrc(os.environ.get("NETRC"))
    except (OSError, netrc.NetrcParseError):
        return bool(requests.utils.get_netrc_auth(address))
    return any(map(logins.authenticators, (urlsplit(address).netloc, urlsplit(address).hostname or "")))


def why_offline(timeout: float) -> str | None:
    """Asked before W&B is, since it would prompt for a key, or retry a dead server for minutes."""
    import wandb

    saved = wandb.Settings(settings_system=f"{os.environ.get('WANDB_CONFIG_DIR') or '~/.config/wandb'}/settings")
    with _never_fatal("read its settings"):
        saved.update_from_system_settings()  # where `wandb login --host` leaves a self-hosted server
    address = os.environ.get("WANDB_BASE_URL") or saved.base_url
    has_key = saved.api_key or os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE")
    if not has_key and not _has_login(address):
        return "there is no WANDB_API_KEY"
    try:
        requests.head(address, timeout=timeout)
    except requests.RequestException:
        return "its server cannot be reached"
    return None


class WandbLogger(loggers.WandbLogger):
    """Lightning's, which falls back to offline, and never raises."""

    def __init__(self, settings: LoggerSettings, folder: Path, run_id: str, config: dict[str, Any]) -> None:
        import wandb

        super().__init__(
            name="/".join(folder.parts[-2:]),
            save_dir=folder,
            id=run_id,
            project=settings.project or os.environ.get("WANDB_PROJECT") or "enso",
            entity=settings.entity or os.environ.get("WANDB_ENTITY") or None,
            group=settings.group,
            tags=settings.tags,
            config=config,
            settings=wandb.Settings(init_timeout=settings.timeout, finish_timeout=3 * settings.timeout, console="off"),
        )
        self.run: Any = None
        mode = "offline" if settings.offline else os.environ.get("WANDB_MODE", "online")
        if mode == "online" and (reason := why_offline(settings.timeout)):
            log.warning("W&B logs offline, because %s. Upload later with `wandb sync`.", reason)
            mode = "offline"
        for attempt in dict.fromkeys([mode, "offline"]):
            with _never_fatal(f"start {attempt}"):
                self._wandb_init |= {"mode": attempt, "resume": "allow" if attempt == "online" else None}
                self.run = self.experiment
                return
            with _never_fatal("reset"):
                wandb.teardown()
        self._experiment = wandb.init(mode="disabled")

    def log_hyperparams(self, *_: object, **__: object) -> None:
        """They are sent when the run starts."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        with _never_fatal("log"):
            super().log_metrics({**metrics, "step": step or 0}, step)

    def log_picture(self, name: str, path: Path, step: int) -> None:
        with _never_fatal("log a picture"):
            self.log_image(name, [str(path)], step)

    def log_checkpoint(self, path: Path) -> None:
        if self.run:
            with _never_fatal("store the checkpoint"):
                self.run.log_artifact(path, name=f"model-{self.run.id}", type="model", aliases=["best"])

    def close(self, succeeded: bool) -> None:
        if self.run:
            with _never_fatal("finish"):
                self.run.finish(exit_code=0 if succeeded else 1)
