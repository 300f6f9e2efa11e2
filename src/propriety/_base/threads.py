"""The machine's cores and memory.

Kernels release the GIL and run in a plain thread pool over chunks that do not depend on the
number of threads. Numba's ``prange`` is avoided: it kills forked children under OpenMP, aborts on
concurrent callers under workqueue, and makes sums depend on the thread count.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from propriety._base.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_POOL_NAME = "propriety-pool"
_blas_lock = threading.Lock()
_blas_holders: list[Any] = []  # The limit is the process's, so the last to leave lifts it.


def thread_count() -> int:
    """``PROPRIETY_THREADS`` if it is set, or else the cores that this process may use."""
    setting = os.environ.get("PROPRIETY_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _cores()
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"PROPRIETY_THREADS must be a positive whole number, not {setting!r}.")
    return int(setting)


def _cores() -> int:
    return os.cpu_count() or 1


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool a process, because a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=_POOL_NAME)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread. May be nested, and entered from several threads at once."""
    # threadpoolctl heeds only the thread that set a limit, so one thread sets and lifts them all.
    keeper = _pool(1, os.getpid())
    with _blas_lock:
        limit = _blas_holders[0] if _blas_holders else contextlib.ExitStack()
        if not _blas_holders:
            keeper.submit(lambda: limit.enter_context(_blas().limit(limits=1))).result()
        _blas_holders.append(limit)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders.pop()
            if not _blas_holders:
                keeper.submit(limit.close).result()


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply a function to each item on the shared pool; results keep the items' order.

    A call from inside the pool runs in place, so nested calls cannot deadlock. An interrupt
    cancels the items that have not started. BLAS's own threads would only fight the pool's.
    """
    work = list(items)
    threads = thread_count()
    if len(work) < 2 or threading.current_thread().name.startswith(_POOL_NAME):
        return [function(item) for item in work]
    with serial_blas():
        return list((map if threads == 1 else _pool(threads, os.getpid()).map)(function, work))


def chunks(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most ``size``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def require_memory(size: float, job: str, advice: str = "") -> None:
    """Refuse a job that would need more bytes than are free, before it allocates them."""
    if size < 2**27:  # Too little to be worth importing psutil for.
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise InputError(
            f"{job} would need about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free. {advice}".strip()
        )
