"""Inputs that carry labels for their rows or columns are matched by those labels, or refused."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety.data.frames import from_tensor
from propriety.data.levels import Levels

_STEM_AND_TAIL = re.compile(r"(.*?)[\W_]*(\d+|[^\W\d_]+)\W*", re.S)


def index_of(data: Any) -> Any:
    """The pandas index of the rows of a series, frame, xarray or table; or else None."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series | pandas.DataFrame):
        return data.index
    if _is_xarray(data) and data.ndim:
        return data.indexes.get(data.dims[0])
    return getattr(data, "_index", None) if hasattr(data, "row_numbers") else None


def leaves(*nests: Any) -> list[Any]:
    """These objects, with the values of each mapping, however nested, in its place."""
    return [
        x for one in nests for x in (leaves(*one.values()) if isinstance(one, Mapping) else [one])
    ]


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """The same nested mappings, with a function of each of their ``leaves``."""
    if isinstance(nest, Mapping):
        return {key: mapped(function, item) for key, item in nest.items()}
    return function(nest)


def check_indexes(*objects: object) -> None:
    """Refuse pandas objects whose indexes disagree, since rows are matched by position.

    Mappings are searched for such values. Everything else is ignored.
    """
    indexes = [index for x in leaves(*objects) if (index := index_of(x)) is not None]
    for index in indexes[1:]:
        if not index.equals(indexes[0]):
            raise InputError(
                "Rows are matched by position, so pandas objects given together need the same "
                f"index, but one has {listing(indexes[0], 4)} and another {listing(index, 4)}. "
                "Line them up with .reindex() or .loc[], or pass .to_numpy() to match by position."
            )


def has_columns(value: object) -> bool:
    """Whether this is a data frame. A Dask series has ``columns`` too, but is none."""
    return hasattr(value, "columns") and getattr(value, "ndim", 2) != 1


def headings(frame: Any) -> list[Any]:
    """The names along the last axis of a data frame or an xarray; none for an array."""
    if _is_xarray(frame):
        return list(frame.indexes.get(frame.dims[-1], ())) if frame.ndim else []
    return list(getattr(frame, "column_names", frame.columns if has_columns(frame) else ()))


def stem_and_tail(name: object) -> tuple[str, str]:
    """A name without its last word or number, and that: ``p0`` is ``p`` and ``0``."""
    parts = _STEM_AND_TAIL.fullmatch(str(name))
    return (parts[1], parts[2]) if parts else ("", str(name))


def tails_of(names: Sequence[Any]) -> list[str]:
    """What tells apart names such as ``p_home`` and ``p_away``; nothing if they are not alike."""
    parts = [stem_and_tail(name) for name in names]
    alike = len({stem for stem, _ in parts}) == 1 and len(set(parts)) == len(parts)
    return [tail for _, tail in parts] if alike else []


def by_name(names: Sequence[Any], wanted: Sequence[Any], what: str) -> list[int] | None:
    """Where each of ``wanted`` stands among ``names``; None if they can go by position.

    Names that share a stem also match by what follows it: ``p_home`` matches ``home`` and
    ``y_home``. They cannot go by position if only some are shared, and one is out of place.
    """
    if not len(names):
        return None
    levels = Levels(tuple(wanted))
    if order := levels.arrange(names):
        return order
    if order := Levels(tuple(tails_of(wanted) or wanted)).arrange(tails_of(names) or names):
        return order
    places, positions = levels.match(names), [str(k) for k in range(len(names))]
    unnamed = positions in ([*map(str, names)], [*map(str, wanted)])
    if not unnamed and ((places >= 0) & (places != np.arange(len(names)))).any():
        raise InputError(
            f"{what} are named {listing(map(repr, names))}, which match only some of "
            f"{listing(map(repr, wanted))}. Rename them, or pass .to_numpy() to match by position."
        )
    return None


def _is_xarray(value: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.DataArray)


def on_dimensions(objects: Sequence[Any]) -> list[Any]:
    """These objects, with each xarray on the dimensions and coordinates of the first.

    A dimension that the first lacks, such as that of the outcomes, goes last. Mappings are
    searched, and everything else is returned as it is.
    """
    first = next((x for x in leaves(*objects) if _is_xarray(x)), None)
    if first is None:
        return list(objects)

    def lined_up(x: Any) -> Any:
        if not _is_xarray(x) or x is first:
            return x
        if set(x.dims) - set(first.dims) and set(first.dims) - set(x.dims) and first.ndim:
            raise InputError(
                f"xarrays are matched by the names of their dimensions, but one has "
                f"{listing(first.dims)} and another {listing(x.dims)}. Rename them, broadcast "
                "them, or pass .to_numpy() to match by position."
            )
        for dim in (dim for dim in first.dims if dim in x.dims):
            own, wanted = x.get_index(dim), first.get_index(dim)
            labelled = dim in x.indexes and dim in first.indexes
            if len(own) == len(wanted) and (not labelled or own.equals(wanted)):
                continue
            places = own.get_indexer(wanted) if own.is_unique and wanted.is_unique else [-1]
            if len(own) != len(wanted) or min(places) < 0:
                raise InputError(
                    f"xarrays given together need the same coordinates, but along {dim!r} one has "
                    f"{listing(wanted, 4)} and another {listing(own, 4)}. Use xarray.align."
                )
            x = x.isel({dim: places})
        absent = {dim: size for dim, size in first.sizes.items() if dim not in x.dims}
        return x.expand_dims(absent).transpose(*first.dims, ...)

    return [mapped(lined_up, x) for x in objects]


def aligned(outcome: Any, *others: Any) -> list[Any]:
    """Outcomes of any shape, and the forecasts or weights that go with them, cell by cell.

    xarrays are matched by dimension and coordinate, and frames by column. Beside a frame of
    outcomes, a series runs along the axis whose labels it has.
    """
    if all(x is None or type(x) is np.ndarray for x in (outcome, *others)):
        return [outcome, *others]
    outcome, *rest = on_dimensions([from_tensor(x) for x in (outcome, *others)])
    columns = [] if _is_xarray(outcome) else headings(outcome)

    def lined_up(x: Any) -> Any:
        index = index_of(x)
        series = bool(columns) and index is not None and x.ndim == 1
        if series and not index.equals(index_of(outcome)):
            order = Levels(tuple(columns)).arrange(list(index))
            if order:
                return np.asarray(x)[order]
        check_indexes(outcome, x)
        if series:
            return np.asarray(x)[:, None]
        if columns and len(own := headings(x)) == len(columns):
            order = by_name(own, columns, "The columns of one frame")
            return x if order is None else np.asarray(x)[..., order]
        return x

    rest = [lined_up(x) for x in rest]
    check_indexes(*rest)
    return [outcome, *rest]
