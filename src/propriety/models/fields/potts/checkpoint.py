"""The state of a long fit, kept on disk so that the same fit can resume from it."""

import contextlib
import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError
from propriety._base.files import PathLike, atomic_write, os_errors
from propriety._base.progress import announce
from propriety._base.types import Floats

_FORMAT = 1  # Raise it when the state changes its meaning.
_INTERVAL = 30.0  # The least seconds between reports, and between states in the cache.
_ABANDONED = 14 * 86400.0  # Seconds, after which a state in the cache is deleted.
_FIGURES = 3


class Checkpoint:
    """A vector and a few figures, in a folder named for a hash of all that the fit depends on.

    Leaving its ``with`` block normally deletes the folder.

    Args:
        parent: Where that folder goes. With None it goes in the user's cache, only a long fit
            writes to it, and a failure to write does not stop the fit.
        identity: Gives the arrays and settings that the fit depends on.
    """

    def __init__(self, parent: PathLike | None, identity: Callable[[], Sequence[Any]]) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        self.parent = cache / "propriety-checkpoints" if parent is None else Path(parent)
        self.chosen, self.identity = parent is not None, identity
        self.own_parent = not self.chosen or not os.path.exists(self.parent)
        self.next_report = time.monotonic() + _INTERVAL
        self.due = 0.0 if self.chosen else self.next_report

    @cached_property
    def folder(self) -> Path:
        """The folder of this fit and no other."""
        digest = hashlib.sha256(bytes([_FORMAT]))
        for part in self.identity():
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return self.parent / f"potts-{digest.hexdigest()[:32]}"

    def __enter__(self) -> Self:
        if self.chosen:
            with os_errors("keep checkpoints in", self.parent):
                self.folder.mkdir(parents=True, exist_ok=True)
        else:
            with contextlib.suppress(OSError):
                for other in self.parent.glob("potts-*"):
                    if other.stat().st_mtime < time.time() - _ABANDONED:
                        shutil.rmtree(other)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and os.path.exists(self.parent):
            shutil.rmtree(self.folder, ignore_errors=True)
            if self.own_parent:
                with contextlib.suppress(OSError):  # It may hold other fits' states.
                    self.parent.rmdir()

    def keep(self, vector: Floats, figures: Sequence[float], status: str) -> None:
        """Replace the state, and tell the user of it, whenever each is due."""
        if (began := time.monotonic()) >= self.due:
            try:
                self._write(vector, np.append(figures, np.zeros(_FIGURES - len(figures))))
                status += f" If it is stopped, the same fit resumes from {self.folder}."
            except InputError as error:
                if self.chosen:
                    raise
                status += f" {error} --checkpoint names another folder."
            if not self.chosen:  # At most a twentieth of the time goes on writing.
                self.due = began + max(_INTERVAL, 20 * (time.monotonic() - began))
        if began >= self.next_report:
            announce(status)
            self.next_report = began + _INTERVAL

    def _write(self, vector: Floats, figures: Floats) -> None:
        with os_errors("write", self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.folder / "state") as file:
            file.write(np.append(figures, zlib.crc32(vector.data, zlib.crc32(figures.data))).data)
            file.write(vector.data)

    def restore(self, vector: Floats) -> list[float] | None:
        """Fill a vector of zeros with the kept one and give its figures, if it is whole."""
        if not os.path.exists(self.parent):
            return None
        head = np.zeros(_FIGURES + 1)
        with contextlib.suppress(OSError), open(self.folder / "state", "rb") as file:
            size = file.readinto(head.data) + file.readinto(vector.data)
            summed = zlib.crc32(vector.data, zlib.crc32(head[:-1].data))
            if size == head.nbytes + vector.nbytes and summed == head[-1]:
                announce(f"Resuming from {self.folder}.")
                return list(head[:-1].tolist())
            vector[:] = 0
        return None
