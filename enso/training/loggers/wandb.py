"""Weights & Biases. Whatever goes wrong with it, training goes on."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests
from lightning.pytorch.loggers import Logger

from enso.training.settings import LoggerSettings

log = logging.getLogger(__name__)


@contextmanager
def _never_fatal(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only the type: the text of a W&B error can quote the key.
        log.warning(
            "W&B could not %s (%s). Training goes on, and metrics.csv is complete.", action, type(error).__name__
        )


def _why_offline(timeout: float) -> str | None:
    """Asked before W&B is, since it would prompt for a key, or retry a dead server for minutes."""
    address = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    has_key = os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE")
    if not has_key and not requests.utils.get_netrc_auth(address):
        return "there is no WANDB_API_KEY"
    try:
        requests.head(address, timeout=timeout)
    except requests.RequestException:
        return "its server cannot be reached"
    return None


class WandbLogger(Logger):
    name, version = "wandb", None

    def __init__(self, settings: LoggerSettings, folder: Path, run_id: str, config: dict[str, Any]) -> None:
        import wandb

        self.run: Any = None
        mode = "offline" if settings.offline else os.environ.get("WANDB_MODE", "online")
        if mode == "online" and (reason := _why_offline(settings.timeout)):
            log.warning("W&B logs offline, because %s. Upload later with `wandb sync`.", reason)
            mode = "offline"
        for attempt in dict.fromkeys([mode, "offline"]):
            with _never_fatal(f"start {attempt}"):
                options: dict[str, Any] = {"mode": attempt, "resume": "allow" if attempt == "online" else None}
                self.run = wandb.init(
                    project=settings.project or os.environ.get("WANDB_PROJECT") or "enso",
                    entity=settings.entity or os.environ.get("WANDB_ENTITY") or None,
                    group=settings.group,
                    tags=settings.tags,
                    id=run_id,
                    name="/".join(folder.parts[-2:]),
                    dir=folder,
                    config=config,
                    settings=wandb.Settings(
                        init_timeout=settings.timeout, finish_timeout=3 * settings.timeout, console="off"
                    ),
                    **options,
                )
                # W&B's own step may not go back, and a resumed run's does.
                self.run.define_metric("*", step_metric="step")
                return
            with _never_fatal("reset"):
                wandb.teardown()

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """They are sent when the run starts."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if self.run:
            with _never_fatal("log"):
                self.run.log({**metrics, "step": step})

    def log_picture(self, name: str, path: Path, step: int) -> None:
        import wandb

        with _never_fatal("log a picture"):
            self.log_metrics({name: wandb.Image(str(path))}, step)

    def log_checkpoint(self, path: Path) -> None:
        if self.run:
            with _never_fatal("store the checkpoint"):
                self.run.log_artifact(path, name=f"model-{self.run.id}", type="model", aliases=["best"])

    def close(self, succeeded: bool) -> None:
        if self.run:
            with _never_fatal("finish"):
                self.run.finish(exit_code=0 if succeeded else 1)
