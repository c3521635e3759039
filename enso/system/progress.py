"""Progress bars, on standard error and only on a terminal."""

from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import Progress


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


def _tracked(items: Iterable[Any], total: int, doing: str) -> Iterator[Any]:
    with progress_bar() as progress:
        yield from progress.track(items, total, description=doing)
