"""Fits and rules as files that hold data only.

A file is an uncompressed zip archive. Its member ``propriety.json`` holds the format's version
and a tree of values, and each numeric array is a member of raw little-endian bytes. Loading builds
only the classes that ``saved_classes`` lists, so a file cannot run code.
"""

import dataclasses
import datetime
import importlib
import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.files import PathLike, atomic_write, os_errors
from propriety._base.threads import require_memory
from propriety._base.types import Array
from propriety.io.migrations import FROM_FORMAT_1
from propriety.io.saved_classes import CLASSES, TAGS

VERSION = 2
_HEADER = "propriety.json"
_ARRAY_KINDS = "biufUSMm"
_TIMES = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


def save(value: object, path: PathLike) -> None:
    """Write a fit, a model, a rule or a recalibration, replacing ``path`` only once it is whole.

    Raises:
        InputError: The value holds a function of yours, which only your own code can restore.

    Examples:
        >>> import propriety as pr
        >>> pr.save(pr.rules.beta(2, 3), "rule.propriety")
        >>> pr.load("rule.propriety") == pr.rules.beta(2, 3)
        True
    """
    if isinstance(value, str | os.PathLike) or not dataclasses.is_dataclass(value):
        raise InputError(f"save takes a fit, model or rule and then a path, not {value!r:.60}.")
    arrays: list[Array] = []
    header = json.dumps({"version": VERSION, "value": _encoded(value, arrays)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(str(number)), "w", force_zip64=True) as member:
                member.write(array.reshape(-1).view(np.uint8).data)


def load(path: PathLike) -> Any:
    """Read what ``save`` or ``--save`` wrote, with this or any earlier version of propriety."""
    with os_errors("read", path), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        require_memory(2.0 * size, f"Loading {path}")
        try:
            archive = zipfile.ZipFile(file)
            members = archive.infolist()
            # Members that are stored whole and apart cannot unpack to more than the file's size.
            if any(m.compress_type for m in members) or sum(m.file_size for m in members) > size:
                raise ValueError("compressed")
            header = json.loads(archive.read(_HEADER))
            if (version := header["version"]) in (1, VERSION):
                value = _Reader(archive, version).decoded(header["value"])
                if not dataclasses.is_dataclass(value):
                    raise TypeError(type(value))
                return value
        except Exception as error:  # A damaged archive or tree can fail in any way.
            raise InputError(
                f"{path} is not a whole file from pr.save or --save: it is cut short, damaged, or "
                "from another program."
            ) from error
    raise InputError(
        f"{path} is in format {version!r:.20}, and this propriety reads formats up to "
        f"{VERSION}. Upgrade propriety."
    )


def _encoded(value: Any, arrays: list[Array]) -> Any:
    """JSON's own types stand for themselves, and any other is an object with a ``type``."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    kind = type(value)
    if tag := TAGS.get(f"{kind.__module__}.{kind.__qualname__}"):
        given = (field.name for field in dataclasses.fields(value) if field.init)
        fields = {name: _encoded(getattr(value, name), arrays) for name in given}
        return {"type": tag, "fields": fields}
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        arrays.append(np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
        member, dtype = str(len(arrays) - 1), arrays[-1].dtype.str
        return {"type": "array", "member": member, "dtype": dtype, "shape": value.shape}
    if isinstance(value, np.ndarray):
        return {"type": "objects", "items": _encoded(value.tolist(), arrays)}
    if isinstance(value, list):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, tuple | range):
        return {"type": "tuple", "items": _encoded(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"type": "mapping", "items": _encoded(list(map(list, value.items())), arrays)}
    if kind in _TIMES.values():
        return {"type": kind.__name__, "iso": value.isoformat()}
    raise InputError(
        f"A {kind.__name__} cannot be saved. Saved files hold built-in models and rules, their "
        "fits and recalibrations, and hold no code. pr.io.write_result writes any result's figures."
    )


class _Reader:
    """Rebuilds the values in an archive. Each array can be used once, which bounds the memory."""

    def __init__(self, archive: zipfile.ZipFile, version: int) -> None:
        self.archive = archive
        self.unread = {member.filename: member for member in archive.infolist()}
        self.migrations = FROM_FORMAT_1 if version == 1 else {}

    def decoded(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decoded(item) for item in node]
        if not isinstance(node, dict):
            return node
        tag = node["type"]
        if tag in CLASSES:
            fields = {name: self.decoded(item) for name, item in node["fields"].items()}
            module, _, name = CLASSES[tag].rpartition(".")
            kind = getattr(importlib.import_module(f"propriety.{module}"), name)
            return kind(**self.migrations.get(tag, dict)(fields))
        if tag in _TIMES:
            return _TIMES[tag].fromisoformat(node["iso"])  # type: ignore[attr-defined]
        if tag == "array":
            return self._array(node)
        items = self.decoded(node["items"])
        if tag == "objects":
            return np.array(items, object)
        return {"tuple": tuple, "mapping": dict}[tag](items)

    def _array(self, node: dict[str, Any]) -> Array:
        member, dtype = self.unread.pop(node["member"]), np.dtype(str(node["dtype"]))
        shape = [int(length) for length in node["shape"]]
        if dtype.kind not in _ARRAY_KINDS or dtype.itemsize * math.prod(shape) != member.file_size:
            raise ValueError("The array does not match its member.")
        return np.frombuffer(bytearray(self.archive.read(member)), dtype).reshape(shape)
