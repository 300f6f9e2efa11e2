"""The one way to compile a kernel.

Importing this module imports Numba, so modules of kernels are imported where they are first
needed. Numba's disk cache misses edits to a callee in another file and ignores functions passed
as arguments: keep a kernel and its callees in one file.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from propriety._base.progress import announce

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first call, without the GIL, and cache the result on disk."""
    # These two flags vectorise sums; full fastmath would also break isnan and isinf.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    compiled = cast(Any, numba).njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # Nowhere is writable: compile in each process.
        compiled.enable_caching()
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
