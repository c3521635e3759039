"""Errors that entry points show as one message, with no traceback."""


class EnsoError(Exception):
    """Something that the user can put right. The message names the cause."""


class ConfigError(EnsoError, ValueError):
    """A setting is unknown, of the wrong type or out of range."""


class DataError(EnsoError, ValueError):
    """Puzzles or images could not be fetched or read."""


class CheckpointError(EnsoError):
    """A checkpoint or a weights file could not be read or written."""


class TrainingError(EnsoError):
    """Training could not go on."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ConfigError(message)
