"""numba's `njit`, as all of Enso's kernels use it."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any]) -> Any:
    """Cached on disk if there is anywhere to write, and else compiled in each process."""
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # neither the install nor the home folder can be written
        return njit(function, nogil=True, error_model="numpy")
