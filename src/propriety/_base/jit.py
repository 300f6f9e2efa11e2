"""The one way to compile a kernel.

Importing this module imports Numba, so modules of kernels are imported where they are first
needed. Numba's disk cache misses edits to a callee in another file and ignores functions passed
as arguments: keep a kernel and its callees in one file.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, compiler_lock, event
from numba.core.runtime import nrt

from propriety._base.forks import hold_across_fork
from propriety._base.progress import announce

F = TypeVar("F", bound=Callable[..., Any])


hold_across_fork(compiler_lock.global_compiler_lock)


class _ExpendableCache(caching.FunctionCache):
    """Numba's disk cache, except that a damaged file or a full disk costs only a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports all that its compiler needs, SciPy's linear algebra
        # included. Compiled code needs only the allocator, so long as it hashes no text.
        try:
            cast(Any, nrt).rtsys.initialize(context)
            return cast(Any, self)._load_overload(signature, context)
        except Exception:  # A damaged pickle can fail in any way.
            with contextlib.suppress(OSError):
                cast(Any, self).flush()
            return None

    def save_overload(self, *given: Any, **named: Any) -> None:
        with contextlib.suppress(Exception):
            cast(Any, super()).save_overload(*given, **named)


def kernel(function: F) -> F:
    """Compile on first call, without the GIL, and cache the result on disk."""
    # These two flags vectorise sums; full fastmath would also break isnan and isinf.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    compiled = cast(Any, numba).njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # Nowhere is writable: compile in each process.
        compiled._cache = cast(Any, _ExpendableCache)(function)
    return cast(F, compiled)


class _FirstCompilation(event.Listener):
    announced = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__ or ""
        if ours.startswith("propriety.") and not self.announced:
            self.announced = True
            announce("Compiling for this machine, which takes a few seconds the first time.")

    def on_end(self, ended: Any) -> None:
        """Numba requires both methods."""


event.register("numba:compile", _FirstCompilation())
