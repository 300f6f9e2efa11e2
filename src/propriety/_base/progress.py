"""Telling the user, on standard error, that work is under way."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_showing: ContextVar[bool] = ContextVar("showing", default=False)


def announce(message: str) -> None:
    """Say something now. ``logging.getLogger("propriety")`` silences or redirects it."""
    logging.getLogger("propriety").warning(message)


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal; yields a function that takes the share done, from 0 to 1.

    Only the outermost bar is shown, so a bootstrap does not draw one for each fit.
    """
    if _showing.get() or sys.stderr is None or not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    token = _showing.set(True)
    try:
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=1.0)
            yield lambda share: bar.update(task, completed=share)
    finally:
        _showing.reset(token)
