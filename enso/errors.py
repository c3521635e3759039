"""Errors that entry points show as one message, and a guard for work whose failure must not end a run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


class EnsoError(Exception):
    """Something that the user can put right. The message names the cause."""


class ConfigError(EnsoError, ValueError):
    """A setting is unknown, of the wrong type or out of range."""


class NoRulesError(ConfigError):
    """A model, loss or sampler asked for the rules of a task that has none."""


class DataError(EnsoError, ValueError):
    """Puzzles or images could not be fetched or read."""


class CheckpointError(EnsoError):
    """A checkpoint or a weights file could not be read or written."""


class TrainingError(EnsoError):
    """Training could not go on. The first rank always raises it too."""


class TrialFailedError(EnsoError):
    """A job of an optimising sweep has no value to give."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ConfigError(message)


class Interrupted(EnsoError):  # noqa: N818 (nothing went wrong)
    """A signal asked the run to stop, and it did."""


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error)


@contextmanager
def optional(action: str, subject: str = "Could", is_secret: bool = False) -> Iterator[None]:
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        cause = type(error).__name__ + f": {error}" * (not is_secret)
        log.warning("%s not %s (%s). The run's results are not affected.", subject, action, cause)
