"""The thread pool.

Kernels release the GIL and run in a plain thread pool over chunks that do not depend on the
number of threads. Numba's ``prange`` is avoided: it kills forked children under OpenMP, aborts on
concurrent callers under workqueue, and makes sums depend on the thread count.
"""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from propriety._base.forks import hold_across_fork
from propriety._base.limits import thread_count

T = TypeVar("T")
R = TypeVar("R")

_POOL_NAME = "propriety-pool"
_blas_lock = threading.Lock()
_blas_holders: list[Any] = []  # The limit is the process's, so the last to leave lifts it.
hold_across_fork(_blas_lock)


class _Pool:
    """Threads that run calls. Python's own pool takes no work once the main thread has ended."""

    def __init__(self, threads: int) -> None:
        self.calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self.started = False
        with contextlib.suppress(RuntimeError):  # The system may allow fewer threads, or none.
            for _ in range(threads):
                threading.Thread(target=self._work, name=_POOL_NAME, daemon=True).start()
                self.started = True

    def _work(self) -> None:
        while True:
            self._run(*self.calls.get())

    @staticmethod
    def _run(future: Future[R], call: Callable[[], R]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    def submit(self, call: Callable[[], R]) -> Future[R]:
        future: Future[R] = Future()
        if self.started:
            self.calls.put((future, call))
        else:
            self._run(future, call)
        return future


@functools.cache
def _pool(threads: int, process: int) -> _Pool:
    """One pool a process, because a forked child inherits a pool without its threads."""
    return _Pool(threads)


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

    A call from inside the pool runs in place, so nested calls cannot deadlock. An error or an
    interrupt cancels the items that have not started. BLAS's own threads would fight the pool's.
    """
    work = list(items)
    if len(work) < 2 or threading.current_thread().name == _POOL_NAME:
        return [function(item) for item in work]
    with serial_blas():
        if (threads := thread_count()) == 1:
            return [function(item) for item in work]
        pool, futures = _pool(threads, os.getpid()), list[Future[R]]()
        try:
            futures.extend(pool.submit(functools.partial(function, item)) for item in work)
            return [future.result() for future in futures]
        except BaseException:
            for running in [future for future in futures if not future.cancel()]:
                running.exception()
            raise


def chunks(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most ``size``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
