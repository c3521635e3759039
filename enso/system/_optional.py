"""Work that must never cost a run its results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from enso.errors import Interrupted

log = logging.getLogger(__name__)


@contextmanager
def optional(action: str) -> Iterator[None]:
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        log.warning("Could not %s (%s: %s). The run's results are not affected.", action, type(error).__name__, error)
