"""Locks between processes, which a killed holder never leaves behind."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease

_LEASE_SECONDS = 30.0


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """Holds the lock. Raises `TimeoutError` if a living process has it for longer than `timeout` seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path, timeout, fallback_to_soft=False))
        except TimeoutError:
            raise
        except (OSError, NotImplementedError):  # some clusters' file systems have no `flock`
            patience = timeout + _LEASE_SECONDS * (timeout >= 0)
            held.enter_context(SoftFileLease(f"{path}.held", lease_duration=_LEASE_SECONDS, timeout=patience))
        yield
