"""Runs a Hydra entry point, and turns what the user can put right into one message."""

import hashlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, cast

import hydra
from dotenv import load_dotenv
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from enso.errors import EnsoError, Interrupted, TrainingError, describe
from enso.parts.validation import suggest
from enso.results.runs import flatten
from enso.system.signals import STOPPED_STATUS

_PACKAGE = Path(__file__).parents[1]
# The checkout's comes first, since an editable install keeps a stale copy.
CONF = next(
    folder for folder in (_PACKAGE.parent / "conf", _PACKAGE / "conf") if (folder / "data/trained.yaml").exists()
)

OmegaConf.register_new_resolver(
    "enso_first", lambda *values: next(str(v) for v in values if v is not None), replace=True
)


def to_plain(config: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


@contextmanager
def logging_to(folder: Path, name: str, speaks: bool) -> Iterator[None]:
    """Enso's messages go to standard error, and to a file that appears with the first of them."""
    for library in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module=r"lightning\.|torch\.|torchmetrics\.")
    logger = logging.getLogger("enso")
    handlers: list[logging.Handler] = [logging.NullHandler()]
    if speaks:
        handlers = [_LiveStderr(), _QuietFile(folder / name, delay=True)]
        handlers[1].setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.setLevel(logging.INFO)
    logger.handlers += handlers
    try:
        yield
    except EnsoError as error:
        if speaks and (folder / name).exists():
            handlers[1].handle(logging.makeLogRecord({"msg": str(error), "levelname": "ERROR"}))
        raise
    finally:
        for handler in handlers:
            logger.removeHandler(handler)
            with suppress(OSError):
                handler.close()
        with suppress(OSError):
            folder.rmdir()  # if Hydra made it and nothing was written


class _LiveStderr(logging.Handler):
    """Looks standard error up each time, so that messages pass above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


class _QuietFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802 (the base class's name)
        """A full disk is reported once, by the next save."""


def _explain(error: Exception, config_name: str) -> str:
    if unknown := re.match(r"Could not override '([^']+)'\.\s+To append", str(error)):
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            known = [key for key in flatten(to_plain(hydra.compose(config_name))) if key != unknown[1]]
        return f"There is no setting {unknown[1]} in this config.{suggest(unknown[1], known)}"
    if str(error).startswith("Could not override 'experiment"):
        return "An experiment is added with a plus sign: +experiment=NAME"
    return re.split(r"\n\s*(Config search path|full_key|See https)", str(error))[0].strip() or type(error).__name__


def _fail(message: str, status: int, is_shared: bool = False) -> None:
    ranks = sys.modules.get("enso.training.cluster.ranks")
    if is_shared and ranks and ranks.is_spawned_by_lightning():
        sys.exit(0)  # the first rank reports it, and Lightning would kill that rank for a failed child
    print(message, file=sys.stderr)
    sys.exit(status)


@contextmanager
def _as_one_message(config_name: str) -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        _fail(str(stop), STOPPED_STATUS, is_shared=True)
    except KeyboardInterrupt:
        _fail("Stopped.", 130)
    except EnsoError as error:
        _fail(f"Error: {error}", 1, is_shared=isinstance(error, TrainingError))
    except (HydraException, OmegaConfBaseException) as error:
        _fail(f"Error: {_explain(error, config_name)}", 2)
    except OSError as error:
        if not error.strerror:
            raise
        _fail(f"Error: {describe(error)}", 1)


def run_hydra(config_name: str, job: Callable[[DictConfig], Any], afterwards: Callable[[], None] | None = None) -> None:
    load_dotenv(Path.cwd() / ".env")
    overrides = sorted(argument for argument in sys.argv[1:] if not argument.startswith("-"))
    os.environ["ENSO_SWEEP_ID"] = hashlib.sha256("\0".join(overrides).encode()).hexdigest()[:10]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, where it would print a traceback and exit
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # DDP's advice, which users cannot act on

    @wraps(job)
    def guarded_job(config: DictConfig) -> Any:
        with _as_one_message(config_name):  # or Hydra adds a line of its own
            return job(config)

    with _as_one_message(config_name):
        hydra.main(str(CONF), config_name, version_base="1.3")(guarded_job)()
        if afterwards:
            afterwards()
