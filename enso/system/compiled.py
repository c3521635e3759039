"""numba's `njit`, as all of Enso's kernels use it."""

import logging
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

log = logging.getLogger(__name__)


class _Notice(event.Listener):
    """numba says nothing while it compiles. It sends no event for code that it finds in its cache."""

    is_given = False

    def on_start(self, started: Any) -> None:
        if not self.is_given and started.data["dispatcher"].py_func.__module__.startswith("enso."):
            self.is_given = True
            log.info("Compiling the solver for this machine. That happens once, and can take half a minute.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Cached on disk if there is anywhere to write, and else compiled in each process."""
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy", **options)
    except RuntimeError:  # neither the install nor the home folder can be written
        return njit(function, nogil=True, error_model="numpy", **options)


def _without_allocating(function: Callable[..., Any]) -> Any:
    """For a kernel that makes no array. numba then counts no references, which in a tight loop is most of the work."""
    return compiled(function, _nrt=False)
