"""Reading and writing whole files, with the operating system's errors worded for users."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

from propriety._base.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


# The files that a command is going to write, by identity, each with the words that asked for it.
_planned: dict[object, str] = {}


def _identity(path: PathLike) -> object:
    """What two names of one file share, through symbolic and hard links."""
    try:
        status = os.fstat(0) if path == "-" else os.stat(path)
    except (OSError, ValueError):
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def planned_outputs(outputs: Mapping[str, PathLike]) -> Iterator[None]:
    """Within the block, refuse to read a file that one of these options is going to replace.

    Every reader calls ``check_not_an_output``, most of them through ``os_errors``, so this also
    covers a file that only another names.
    """
    try:
        for option, path in outputs.items():
            if _is_stream(path):
                continue
            if other := _planned.get(file := _identity(path)):
                raise InputError(f"{option} {path} would overwrite {other}. Choose another name.")
            _planned[file] = f"{option} {path}"
        yield
    finally:
        _planned.clear()


def check_not_an_output(path: PathLike) -> None:
    """Refuse an input that is among the planned outputs."""
    if _planned and (output := _planned.get(_identity(path))):
        raise InputError(f"{output} would overwrite the input {path}. Choose another name.")


@contextlib.contextmanager
def os_errors(action: str, path: PathLike) -> Iterator[None]:
    """Turn an ``OSError`` into ``Cannot <action> <path>: <reason>.``"""
    if action == "read":
        check_not_an_output(path)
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
        if _is_stream(path) or _open_descriptor(path):
            return
        if not all(os.access(place, os.W_OK) for place in [target.parent, *needed]):
            raise InputError(f"Cannot write {path}: permission denied.")


def _is_stream(path: PathLike) -> bool:
    """A pipe or device, such as /dev/null, which must be written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _open_descriptor(path: PathLike) -> int | None:
    """The descriptor through which the shell has opened this file for us, if it has.

    With ``>> log``, /dev/stdout is a plain file, and replacing it would lose what the log held.
    """
    name = os.path.basename(path)
    numbered = [int(name)] if name.isdecimal() and "fd" in Path(path).parts else []  # /dev/fd/3
    for descriptor in (1, 2, *numbered):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
    return None


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of ``path`` only when the block ends normally.

    After an error or an interrupt, whatever was at ``path`` is untouched. A symbolic link is
    followed, and a file that is replaced keeps its permissions.
    """
    check_writable(path)
    with os_errors("write", path):
        if (descriptor := _open_descriptor(path)) or _is_stream(path):
            with open(os.dup(descriptor) if descriptor else path, "wb") as stream:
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
