"""Reading and writing whole files, with the operating system's errors worded for users."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from propriety._base.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def os_errors(action: str, path: PathLike) -> Iterator[None]:
    """Turn an ``OSError`` into ``Cannot <action> <path>: <reason>.``"""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot {action} {path}: {error.strerror or error}.") from error


def check_writable(path: PathLike) -> None:
    """Refuse a path that ``atomic_write`` could not write, before any work is done for it."""
    with os_errors("write", path):
        target = Path(os.path.realpath(path))
        if target.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
        needed = [target] if os.path.exists(path) else []
        if _is_stream(path):
            return
        if not all(os.access(place, os.W_OK) for place in [target.parent, *needed]):
            raise InputError(f"Cannot write {path}: permission denied.")


def _is_stream(path: PathLike) -> bool:
    """A pipe or device, such as /dev/null, which must be written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of ``path`` only when the block ends normally.

    After an error or an interrupt, whatever was at ``path`` is untouched. A symbolic link is
    followed, and a file that is replaced keeps its permissions.
    """
    check_writable(path)
    with os_errors("write", path):
        if _is_stream(path):
            with open(path, "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".propriety-{os.urandom(6).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
