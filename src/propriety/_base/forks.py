"""Forking safely. A child has none of its parent's other threads, and must not wait for one.

The package imports this at once, so that it sees every later fork. It loads ``concurrent`` and
with it ``logging``, whose own handlers would break if they were registered during a fork.
"""

import concurrent.futures.thread  # noqa: F401
import contextlib
import os
import re
import sys
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Any

from propriety._base.errors import InputError

_locks: list[Any] = []
_held = threading.local()
_polars = {"started": False, "dead": False}


def hold_across_fork(lock: Any) -> None:
    """Make a fork wait for this lock, so that no child inherits it from a thread that is gone."""
    _locks.append(lock)


def require_polars_threads() -> None:
    """Call before Polars works, so that a child whose pool has died fails and does not hang."""
    if _polars["dead"]:
        raise InputError(
            "Files, Polars frames, and numbers or dates held as text are handled by Polars, which "
            "cannot run in a process forked from one that has used it. Start the processes with "
            "multiprocessing.get_context('spawn') or joblib, use threads, or give arrays or lists."
        )
    _polars["started"] = True


def _polars_has_threads() -> bool:
    """Whether anyone's code has started Polars' pool. Only Linux lists threads by name."""
    for name in Path("/proc/self/task").glob("*/comm") if "polars" in sys.modules else ():
        with contextlib.suppress(OSError):  # The thread has just ended.
            if re.match(r"polars-\d|async-executor", name.read_text()):
                return True
    return False


def _importing_for_us(frame: FrameType | None) -> bool:
    """Whether a thread is inside an import that our code began, and so holds a module's lock."""
    modules = set()
    while frame:
        modules.add(str(frame.f_globals.get("__name__")).partition(".")[0])
        frame = frame.f_back
    return "importlib" in modules and bool(modules & {"propriety", "lazy_loader"})


def _before() -> None:
    # Modules load on first use, and a child that needed a half-loaded one would wait for ever.
    deadline, me = time.monotonic() + 60, threading.get_ident()
    while time.monotonic() < deadline:
        _held.locks = [lock for lock in _locks if lock.acquire() is not False]
        _polars["started"] |= _polars_has_threads()
        others = [frame for thread, frame in sys._current_frames().items() if thread != me]
        if not any(map(_importing_for_us, others)):
            return
        _release()
        time.sleep(0.01)


def _release() -> None:
    while _held.locks:
        _held.locks.pop().release()


def _in_child() -> None:
    _release()
    _polars["dead"] = _polars["started"]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
