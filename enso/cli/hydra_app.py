"""Runs a Hydra entry point on overrides as people type them, and gives one message for what a user can put right."""

import argparse
import hashlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, wraps
from itertools import product
from pathlib import Path
from typing import Any, cast
from unittest import mock

import hydra
from dotenv import load_dotenv
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from enso.errors import ConfigError, EnsoError, Interrupted, TrainingError, TrialFailedError, describe, require
from enso.runs.folder import RunFolder, flatten
from enso.system import slurm
from enso.system.registry import load_plugins
from enso.system.settings import suggest
from enso.system.signals import STOPPED_STATUS

_OVERRIDE = re.compile(r"(\+{0,2}[\w.]+)=(.+)", re.DOTALL)
_PATH_KEY = re.compile(r"(.*[._+])?(path|dir|dirpath|resume|checkpoint|out)")
_LISTS_OF_COLUMNS = ("data.question", "data.answer", "data.columns")
_NO_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|Unable to allocate|bad_alloc", re.I)
_LOST_RANK = re.compile(
    r"Connection (closed|reset) by peer|Broken pipe|remote process exited|NCCL (error|communicator)"
)
_PACKAGE = Path(__file__).parents[1]
# The checkout's comes first, since an editable install keeps a stale copy.
CONF = next(
    folder for folder in (_PACKAGE.parent / "conf", _PACKAGE / "conf") if (folder / "data/trained.yaml").exists()
)
_ADVICE_THAT_DOES_NOT_APPLY = (
    r".*does not have many workers",  # a batch is one read of a mapped file
    r"Found \d+ module\(s\) in eval mode",  # target encoders and frozen models
    r"The number of training batches .* is smaller than the logging interval",  # rows are counted across epochs
    r"The `srun` command is available",
    r"Using `DistributedSampler` with the dataloaders",  # ours pads nothing
    r".*isinstance\(treespec, LeafSpec\)",  # between Lightning and torch
    r"find_unused_parameters=True was specified",
)


def quoted(text: str | Path) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


@cache
def _parses(argument: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([argument])
    except HydraException:
        return False
    return True


def _run_folder_of(value: str) -> str:
    """`resume=` may name the checkpoint that the run would go on from."""
    path = Path(value)
    if path.suffix != ".ckpt" or path.is_dir():
        require(
            not path.is_file(), f"resume= takes a run folder. To start from the weights in {path}, use checkpoint=."
        )
        return value
    folder = RunFolder(path.absolute().parents[1])
    require(folder.config_file.exists(), f"{path} is not in a run folder. To start from its weights, use checkpoint=.")
    require(
        path.name == folder.last_checkpoint.name or not folder.last_checkpoint.exists(),
        f"A run goes on from its newest checkpoint: resume={folder.path}. To start from {path.name}, use checkpoint=.",
    )
    return str(folder.path)


def _as_path(key: str, value: str) -> str:
    path = os.path.expanduser(value)
    return quoted(_run_folder_of(path) if key == "resume" else path)


def tidy(argument: str, in_sweep: bool = False) -> str:
    if not (found := _OVERRIDE.fullmatch(argument)):
        return argument
    key, value = found.groups()
    is_path, parses = _PATH_KEY.fullmatch(key) and value != "null" and "${" not in value, _parses(argument)
    if key.lstrip("+") in _LISTS_OF_COLUMNS and not in_sweep and "," in value and value[0] not in "['\"":
        return f"{key}={quoted(value)}"
    if not is_path:
        if parses or value[0] in "[{'\"":
            return argument
        return f"{key}=" + ",".join(map(quoted, value.split(",") if in_sweep else [value]))
    if parses and (value[0] in "'\"" or (in_sweep and re.match(r"(choice|glob)\(", value))):
        parsed = OverridesParser.create().parse_overrides([argument])[0]
        return argument if parsed.is_sweep_override() else f"{key}={_as_path(key, str(parsed.value()))}"
    is_list = in_sweep and not key.startswith("hydra") and not os.path.exists(value)
    return f"{key}=" + ",".join(_as_path(key, part) for part in (value.split(",") if is_list else [value]))


def explain_failure(error: Exception) -> str | None:
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return (
            "There is not enough memory. Lower data.micro_batch_size, which leaves the update the same, or for "
            "validation and testing, eval.batch_size. Saved checkpoints are whole."
        )
    if _LOST_RANK.search(str(error)):
        return (
            "Another rank has died or cannot be reached. Its own output says why; with none, it may have been killed "
            "for lack of memory. Saved checkpoints are whole, so the run can be resumed."
        )
    if re.search(r"DataLoader worker.*(killed|exited)", str(error)):
        return "A loader's worker was killed, perhaps for lack of memory. Resume with a lower data.num_workers."
    return None


OmegaConf.register_new_resolver(
    "enso_first", lambda *values: next(str(v) for v in values if v is not None), replace=True
)


def _default_folder(dated: str) -> str:
    """A requeued job runs its command again, and must find its folder."""
    job = slurm.job_name()
    return f"outputs/slurm/{job}-{os.environ.get('ENSO_SWEEP_ID', '')}" if job and not slurm.is_interactive() else dated


OmegaConf.register_new_resolver("enso_folder", _default_folder, replace=True)
OmegaConf.register_new_resolver(
    "enso_count", lambda *values: next((value for value in values if isinstance(value, int)), 1), replace=True
)


def to_plain(config: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


@contextmanager
def logging_to(folder: Path, name: str, speaks: bool) -> Iterator[None]:
    """Enso's messages go to standard error, and to a file that appears with the first of them."""
    import lightning  # noqa: F401 (importing it sets its loggers' levels)

    for library in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    logging.getLogger("lightning.pytorch.profilers").setLevel(logging.INFO)
    for message in _ADVICE_THAT_DOES_NOT_APPLY:
        warnings.filterwarnings("ignore", message)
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


@contextmanager
def _config_loader(config_dir: str | Path | None, config_path: str | None = None) -> Iterator[Any]:
    """Sets Hydra up as `--config-dir` and `--config-path` would. It leaves a caller's own Hydra as it was."""
    theirs, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with hydra.initialize_config_dir(str(_PACKAGE / (config_path or CONF)), version_base="1.3"):
            loader: Any = GlobalHydra.instance().config_loader()
            if config_dir:
                folder = f"file://{Path(config_dir).expanduser().resolve()}"
                loader.get_search_path().prepend("command-line", folder, SearchPathQuery(provider="schema"))
                loader.repository.initialize_sources(loader.get_search_path())
            yield loader
    finally:
        GlobalHydra.instance().hydra = theirs


def compose_unresolved(
    overrides: Sequence[str], config_dir: str | Path | None, name: str, config_path: str | None = None
) -> DictConfig:
    try:
        with _config_loader(config_dir, config_path):
            return hydra.compose(name, list(overrides))
    except (HydraException, OmegaConfBaseException) as error:
        raise ConfigError(explain(error, name, overrides, config_dir)) from None


def explain(
    error: Exception, config_name: str, overrides: Sequence[str] = (), config_dir: str | Path | None = None
) -> str:
    if unknown := re.match(r"Could not override '([^']+)'\.\s+To append", str(error)):
        is_open = unknown[1].startswith(("trainer.", "callbacks.", "logger."))
        plus = f" A key of Lightning's is added with a plus sign: +{unknown[1]}=" if is_open else ""
        groups = [one for one in overrides if (CONF / one.lstrip("+").partition("=")[0]).is_dir()]
        known = [
            key for key in flatten(to_plain(compose_unresolved(groups, config_dir, config_name))) if key != unknown[1]
        ]
        return f"There is no setting {unknown[1]} in this config.{suggest(unknown[1], known)}{plus}"
    if str(error).startswith("Could not override 'experiment"):
        return "An experiment is added with a plus sign: +experiment=NAME"
    return re.split(r"\n\s*(Config search path|full_key|See https)", str(error))[0].strip() or type(error).__name__


def _fail(message: str, status: int, is_shared: bool = False) -> None:
    ranks = sys.modules.get("enso.training.ranks")
    if is_shared and ranks and ranks.is_spawned_by_lightning():
        sys.exit(0)  # the first rank reports it, and Lightning would kill that rank for a failed child
    print(message, file=sys.stderr)
    sys.exit(status)


@contextmanager
def _as_one_message(config_name: str, in_job: bool = False) -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        _fail(str(stop), STOPPED_STATUS, is_shared=True)
    except KeyboardInterrupt:
        _fail("Stopped.", 130)
    except TrialFailedError:
        if in_job:
            raise  # for the sweeper, which counts its failures
        _fail(f"Error: {sys.exception()}", 1)
    except EnsoError as error:
        _fail(f"Error: {error}", 1, is_shared=isinstance(error, TrainingError))
    except (HydraException, OmegaConfBaseException) as error:
        _fail(f"Error: {explain(error, config_name)}", 2)
    except OSError as error:
        if not error.strerror:
            raise
        _fail(f"Error: {describe(error)}", 1)
    except (RuntimeError, MemoryError) as error:
        if not (message := explain_failure(error)):
            raise
        _fail(f"Error: {message}", 1)


def _checked_job_by_job(arguments: list[str], config_name: str) -> list[str]:
    """Hydra first composes a sweep without its swept groups, where a key that only they bring must be forced in."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--config-path", "-cp")
    parser.add_argument("--config-name", "-cn", default=config_name)
    flags, given = parser.parse_known_args(arguments)
    with _config_loader(flags.config_dir, flags.config_path) as loader:
        overrides = OverridesParser.create(loader).parse_overrides(
            [one for one in given if re.match(r"~|[^-].*=", one)]
        )
        is_group = [loader.repository.group_exists(one.key_or_group) for one in overrides]
    if not any(group and one.is_discrete_sweep() for one, group in zip(overrides, is_group, strict=True)):
        return arguments
    choices, forced = [], set()
    for one, group in zip(overrides, is_group, strict=True):
        key, line = one.get_key_element(), str(one.input_line)
        values = list(one.sweep_string_iterator()) if one.is_discrete_sweep() else [0]
        choices.append(
            [f"{key}={value}" for value in values[: None if group else 1]] if one.is_sweep_override() else [line]
        )
        if not group and not line.startswith(("+", "~", "hydra")):
            forced.add(line)
    for job in product(*choices):
        try:
            compose_unresolved(job, flags.config_dir, flags.config_name, flags.config_path)
        except ConfigError as error:
            raise ConfigError(f"In the job {' '.join(one for one in job if one not in arguments)}: {error}") from None
    return [f"++{argument}" if argument in forced else argument for argument in arguments]


def run_hydra(config_name: str, job: Callable[[DictConfig], Any], afterwards: Callable[[], None] | None = None) -> None:
    load_dotenv(Path.cwd() / ".env")
    overrides = sorted(argument for argument in sys.argv[1:] if not argument.startswith(("-", "sweep.redo=")))
    os.environ["ENSO_SWEEP_ID"] = hashlib.sha256("\0".join(overrides).encode()).hexdigest()[:10]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, where it would print a traceback and exit
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # DDP's advice, which users cannot act on

    @wraps(job)
    def guarded_job(config: DictConfig) -> Any:
        with _as_one_message(config_name, in_job=True):  # or Hydra adds a line of its own
            load_plugins(config.get("plugins") or [])
            return job(config)

    with _as_one_message(config_name):
        in_sweep = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(sys.argv))
        sys.argv[1:] = [tidy(argument, in_sweep) for argument in sys.argv[1:]]
        if in_sweep:
            sys.argv[1:] = _checked_job_by_job(sys.argv[1:], config_name)
        # From Python 3.14, argparse refuses the lazy help text of Hydra's parser (hydra issue 3121).
        with mock.patch.object(argparse.ArgumentParser, "_check_help", lambda *_: None, create=True):
            hydra.main(str(CONF), config_name, version_base="1.3")(guarded_job)()
        if afterwards:
            afterwards()
