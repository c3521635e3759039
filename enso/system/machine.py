"""What this process may use: cores, memory, a cache folder and a terminal."""

import gc
import importlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_cache_folder() -> Path:
    if chosen := os.environ.get("ENSO_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "enso"


def peak_memory() -> int:
    """In bytes, or 0 where the system does not say."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def import_lightning() -> None:
    """It makes many objects and no garbage, so the collector would only slow the start and the exit."""
    if "lightning" in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module("lightning")
    finally:
        gc.freeze()
        gc.enable()


def progress_bar() -> "Progress":
    """On standard error, and only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


def tracked(items: Iterable[Item], total: int, doing: str) -> Iterator[Item]:
    with progress_bar() as progress:
        yield from progress.track(items, total, description=doing)
