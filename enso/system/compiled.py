"""numba's `njit`, as all of Enso's kernels use it, with a cache that never runs stale code."""

import hashlib
import logging
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import intrinsic

log = logging.getLogger(__name__)
inlined = njit(inline="always", error_model="numpy")
# The same by LLVM, which takes any code, where numba's own inlining fails on branches within expressions.
linked_in = njit(forceinline=True, error_model="numpy", _nrt=False)


class _Notice(event.Listener):
    """numba says nothing while it compiles. It sends no event for code that it finds in its cache."""

    is_given = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""  # a jitclass's constructor has none
        if not self.is_given and module.startswith("enso."):
            self.is_given = True
            log.info("Compiling the solver for this machine. That happens once, and can take a minute.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Notice())


@cache
def _imports_and_digest(module: str) -> tuple[list[str], bytes]:
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    found = re.findall(r"(?m)^from (enso[\w.]*) import (\w*)", source.decode())
    names = [name for home, first in found for name in (home, f"{home}.{first}")]
    return [name for name in names if name in sys.modules], hashlib.sha256(source).digest()


def _source_digest(module: str) -> str:
    """Of a module and of all of Enso's that it imports, since their functions and constants are compiled in."""
    reached = [module]
    for name in reached:
        reached += [other for other in dict.fromkeys(_imports_and_digest(name)[0]) if other not in reached]
    return hashlib.sha256(b"".join(_imports_and_digest(name)[1] for name in reached)).hexdigest()


class _SignedFile(IndexDataCacheFile):
    """Stores with the code what it was compiled from.

    numba writes its index first and reuses the data's file, so after a failed write the index points at old code.
    """

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # the code is compiled, and will only be compiled again
            super().save(key, ((self._version, self._source_stamp, key), data))

    def load(self, key: Any) -> Any:
        origin, data, *_ = super().load(key) or (None, None)
        return data if origin == (self._version, self._source_stamp, key) else None


class _Cache(FunctionCache):
    """numba's own looks only at the function's file, and fails for good on a file that was cut short."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _SignedFile(self._cache_path, self._impl.filename_base, _source_digest(function.__module__))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError, ImportError, AttributeError):  # or it names a type that has moved
            self.flush()
            return None


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Cached on disk if there is anywhere to write, and else compiled in each process."""
    kernel = njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # neither the install nor the home folder can be written
        kernel._cache = _Cache(function)
    return kernel


def without_allocating(function: Callable[..., Any]) -> Any:
    """For a kernel that makes no array. numba then counts no references, which in a tight loop is most of the work."""
    return compiled(function, _nrt=False)


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(*args)
