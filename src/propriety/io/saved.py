"""Results, models and rules as files that hold data only.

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
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.files import PathLike, atomic_write, os_errors
from propriety._base.limits import require_memory
from propriety._base.types import Array
from propriety.data.table import Table
from propriety.io.migrations import FROM_FORMAT_1
from propriety.io.saved_classes import CLASSES, SHARED, TAGS

VERSION = 2
_HEADER = "propriety.json"
_ARRAY_KINDS = "biufUSMm"
_TIMES = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_COLLECTIONS = {"tuple": tuple, "mapping": dict, "set": set, "frozenset": frozenset}


def save(value: object, path: PathLike) -> None:
    """Write any result, accumulator, model or rule, replacing ``path`` only once it is whole.

    Raises:
        InputError: The value holds a function of yours, which only your own code can restore.

    Examples:
        >>> import propriety as pr
        >>> pr.save(pr.rules.beta(2, 3), "rule.propriety")
        >>> pr.load("rule.propriety") == pr.rules.beta(2, 3)
        True
    """
    if not _stands_alone(value):
        raise InputError(f"save takes a result, model or rule and then a path, not {value!r:.60}.")
    writer = _Writer()
    header = json.dumps({"version": VERSION, "value": writer.encoded(value)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for number, array in enumerate(writer.arrays):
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
                if not _stands_alone(value):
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


def _tag(value: object) -> str | None:
    return TAGS.get(f"{type(value).__module__}.{type(value).__qualname__}")


def _scipy_family(named: Any) -> Any:
    """SciPy's own discrete family of this name, or of this family's name; otherwise None."""
    from scipy import stats

    family = vars(stats).get(getattr(named, "name", named))
    return family if isinstance(family, stats.rv_discrete) else None


def _stands_alone(value: object) -> bool:
    """Whether this can be the whole of a file, and is not just a part such as an array."""
    return dataclasses.is_dataclass(value) or _tag(value) in ("Accumulator", "AdditiveRule")


def _fields(value: Any) -> dict[str, Any]:
    """What ``_built`` needs to make this again. Anything cached is left out."""
    if _tag(value) == "Probabilities":
        return {"p": value.p}
    if dataclasses.is_dataclass(value):
        return {x.name: getattr(value, x.name) for x in dataclasses.fields(value) if x.init}
    if isinstance(value, tuple):
        return dict(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    if isinstance(value, Table):
        rows = np.arange(len(value))
        # Text keeps its spelling, so that 1.1 and 1.10 stay two labels.
        columns = {
            x: [value.cell(x, row) for row in range(len(value))]
            if value.holds_text(x)
            else value[x]
            for x in value
        }
        known = {name: getattr(value, name) for name in ("unit", "source", "files")}
        return {"columns": columns, "rows": value.row_numbers(rows), **known}
    if _tag(value) == "Subsets":
        return {"subsets": value.subsets, "points": list(value._index)}
    if _tag(value) == "AdditiveRule":
        rule, weight = value._rule_of.given, value._weight_of.given
        return {"rule": rule, "neighbourhood": value.neighbourhood, "weight": weight}
    state = value.__getstate__()
    return {
        name: item
        for name, item in state.items()
        if not hasattr(getattr(type(value), name, None), "__get__")
    }


def _built(kind: Any, fields: dict[str, Any]) -> Any:
    """An instance of a listed class. A plain class is given its attributes, as in copying."""
    by_arguments = issubclass(kind, tuple) or kind.__name__ in ("Table", "Subsets", "AdditiveRule")
    if by_arguments or hasattr(kind, "__dataclass_fields__"):
        return kind(**fields)
    value = object.__new__(kind)
    getattr(value, "__setstate__", vars(value).update)(fields)
    return value


class _Writer:
    """Turns values into a tree for JSON, and collects their arrays."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.shared: dict[int, int] = {}

    def encoded(self, value: Any) -> Any:
        """JSON's own types stand for themselves, and any other is an object with a ``type``."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) in self.shared:
            return {"type": "same", "as": self.shared[id(value)]}
        if tag := _tag(value):
            fields = {name: self.encoded(item) for name, item in _fields(value).items()}
            if tag in SHARED:
                self.shared[id(value)] = len(self.shared)
            return {"type": tag, "fields": fields}
        if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
            self.arrays.append(np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
            member, dtype = str(len(self.arrays) - 1), self.arrays[-1].dtype.str
            return {"type": "array", "member": member, "dtype": dtype, "shape": value.shape}
        if isinstance(value, np.ndarray):
            return {"type": "objects", "items": self.encoded(value.tolist())}
        if isinstance(value, list):
            return [self.encoded(item) for item in value]
        # A named tuple with no tag is refused, since it would come back without its names.
        if (kind := type(value)) in (tuple, range, set, frozenset):
            name = "tuple" if kind is range else kind.__name__
            return {"type": name, "items": self.encoded(list(value))}
        if isinstance(value, Mapping):
            name = "counter" if kind is Counter else "mapping"
            return {"type": name, "items": self.encoded(list(map(list, value.items())))}
        if kind in _TIMES.values():
            return {"type": kind.__name__, "iso": value.isoformat()}
        if kind.__module__.startswith("scipy.stats") and kind is type(_scipy_family(value)):
            return {"type": "scipy", "name": value.name}
        raise InputError(
            f"A {kind.__name__} cannot be saved. Saved files hold built-in models and rules and "
            "their results, and hold no code. pr.io.write_result writes any result's figures."
        )


class _Reader:
    """Rebuilds the values in an archive. Each array can be used once, which bounds the memory."""

    def __init__(self, archive: zipfile.ZipFile, version: int) -> None:
        self.archive = archive
        self.unread = {member.filename: member for member in archive.infolist()}
        self.shared: list[Any] = []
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
            value = _built(kind, self.migrations.get(tag, dict)(fields))
            self.shared += [value] * (tag in SHARED)
            return value
        if tag == "same":
            return self.shared[node["as"]]
        if tag in _TIMES:
            return _TIMES[tag].fromisoformat(node["iso"])  # type: ignore[attr-defined]
        if tag == "scipy" and (family := _scipy_family(node["name"])):
            return family
        if tag == "array":
            return self._array(node)
        items = self.decoded(node["items"])
        if tag == "objects":
            return np.array(items, object)
        return Counter(dict(items)) if tag == "counter" else _COLLECTIONS[tag](items)

    def _array(self, node: dict[str, Any]) -> Array:
        member, dtype = self.unread.pop(node["member"]), np.dtype(str(node["dtype"]))
        shape = [int(length) for length in node["shape"]]
        if dtype.kind not in _ARRAY_KINDS or dtype.itemsize * math.prod(shape) != member.file_size:
            raise ValueError("The array does not match its member.")
        return np.frombuffer(bytearray(self.archive.read(member)), dtype).reshape(shape)
