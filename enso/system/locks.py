"""Locks between processes, which a killed holder never leaves behind."""

import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

_LOOK_EVERY = 0.05  # seconds
_BEAT_EVERY = 2.0
_DEAD_AFTER = 30.0


def _tries(timeout: float | None) -> Iterator[None]:
    start = time.monotonic()
    for attempt in count():
        if attempt:
            if timeout is not None and time.monotonic() - start > timeout:
                raise TimeoutError
            time.sleep(_LOOK_EVERY)
        yield


def _flock(descriptor: int, timeout: float | None) -> bool:
    """False if the file system has no such locks, as on some clusters."""
    if sys.platform == "win32":
        return False
    import fcntl

    for _ in _tries(timeout):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            continue
        except OSError:
            return False
    return True


def _is_gone(holder: str) -> bool:
    host, _, process = holder.rpartition(" ")
    if host != socket.gethostname() or not process.isdigit() or os.name != "posix":
        return False
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@contextmanager
def _heartbeat_lock(path: Path, timeout: float | None) -> Iterator[None]:
    """The holder keeps touching the file. A waiter times the beats on its own clock, since hosts' clocks differ."""
    beat, since = None, 0.0
    for _ in _tries(timeout and timeout + _DEAD_AFTER):
        with suppress(FileExistsError), path.open("x") as stream:
            stream.write(f"{socket.gethostname()} {os.getpid()}")
            break
        with suppress(FileNotFoundError):
            if (latest := (path.read_text(), path.stat().st_mtime_ns)) != beat:
                beat, since = latest, time.monotonic()
            if _is_gone(latest[0]) or time.monotonic() - since > _DEAD_AFTER:
                path.unlink()
    released = threading.Event()

    def keep_beating() -> None:
        while not released.wait(_BEAT_EVERY):
            with suppress(OSError):
                os.utime(path)

    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        path.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, timeout: float | None = None) -> Iterator[None]:
    """Raises `TimeoutError` if a living process holds it for longer than `timeout` seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as stream:
        has_flock = _flock(stream.fileno(), timeout)
        with nullcontext() if has_flock else _heartbeat_lock(path.with_name(f"{path.name}.held"), timeout):
            yield
