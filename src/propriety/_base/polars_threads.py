"""Polars' threads do not survive a fork, and a child that needs them waits for ever."""

import functools
import os

from propriety._base.errors import InputError


@functools.cache
def _first_user() -> int:
    return os.getpid()


def require_polars_threads() -> None:
    """Call before Polars works on text or a file, so that such a child fails and does not hang."""
    if _first_user() != os.getpid():
        raise InputError(
            "Files and columns of text are handled by Polars, which cannot run in a process forked "
            "from one that has used it. Start the processes with "
            "multiprocessing.get_context('spawn') or joblib, use threads, or give only numbers."
        )
