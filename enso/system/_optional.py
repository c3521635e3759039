"""Work that must never cost a run its results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from enso.errors import Interrupted

log = logging.getLogger(__name__)


@contextmanager
def optional(action: str, subject: str = "Could", is_secret: bool = False) -> Iterator[None]:
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        cause = type(error).__name__ + f": {error}" * (not is_secret)
        log.warning("%s not %s (%s). The run's results are not affected.", subject, action, cause)
