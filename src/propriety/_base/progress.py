"""Telling the user, on standard error, that work is under way."""

import contextlib
import logging
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_MOMENT = 0.5  # Seconds.
_showing: ContextVar[bool] = ContextVar("showing", default=False)


def announce(message: str) -> None:
    """Say something now. ``logging.getLogger("propriety")`` silences or redirects it."""
    logging.getLogger("propriety").warning(message)


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal; yields a function that takes the share done, from 0 to 1.

    The bar appears once the work has taken a moment, and pulses until it is told of a share. Only
    the main thread's outermost bar is shown, so a bootstrap does not draw one for each fit.
    """
    main = threading.current_thread() is threading.main_thread()
    if not main or _showing.get() or sys.stderr is None or not sys.stderr.isatty():
        yield lambda share: None
        return
    shares, finished = deque[float](maxlen=1), threading.Event()
    drawing = threading.Thread(target=_draw, args=(description, shares, finished), daemon=True)
    token = _showing.set(True)
    try:
        with contextlib.suppress(RuntimeError):  # The system may allow no further thread.
            drawing.start()
        yield shares.append
    finally:
        _showing.reset(token)
        finished.set()
        if drawing.is_alive():
            drawing.join()


def _draw(description: str, shares: deque[float], finished: threading.Event) -> None:
    if finished.wait(_MOMENT):
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        while not finished.wait(0.1):
            if shares:
                bar.update(task, total=1.0, completed=shares[0])
