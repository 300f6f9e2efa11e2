"""Outcomes of several dimensions as a row a case: xarray grids and multi-label tables."""

from __future__ import annotations

import functools
import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.threads import parallel_map
from propriety._base.types import Array, Ints
from propriety.data.alignment import by_name, on_dimensions, tails_of
from propriety.data.table import Table
from propriety.forecasts.inputs import forms, sources
from propriety.forecasts.inputs.unchecked import Source
from propriety.rules.inputs import SUM_TOLERANCE

if TYPE_CHECKING:
    from propriety.forecasts.inputs.request import Request

R = TypeVar("R", bound="Request")
LABEL = "label"
_DESCRIBING = ("weight", "frequency", "by", "time", "cluster")


def _is(value: object, kind: str) -> bool:
    return "xarray" in sys.modules and isinstance(value, getattr(sys.modules["xarray"], kind))


def _mapped(function: Any, spec: Any) -> Any:
    """A function of each array or name in nested lists, mappings and forms of forecast."""
    if isinstance(spec, Mapping):
        return {key: _mapped(function, item) for key, item in spec.items()}
    if isinstance(spec, list | tuple):
        return [_mapped(function, item) for item in spec]
    if hasattr(spec, "dist") and hasattr(spec, "kwds"):  # A frozen SciPy distribution.
        return spec.dist(*_mapped(function, spec.args), **_mapped(function, spec.kwds))
    if isinstance(spec, forms.Form):
        return replace(spec, values=_mapped(function, spec.values))
    return function(spec)


def _leaves(spec: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(lambda leaf: found.append(leaf) or leaf, spec)  # type: ignore[func-returns-value]
    return found


def _sum_to_one(values: Array) -> Array:
    return np.asarray(np.abs(values.sum(axis=-1) - 1) <= SUM_TOLERANCE)


def is_grid(request: Request, data: Any, mask: Any) -> bool:
    """Whether the outcomes are an xarray that cannot be read as one column, or as one-hot rows."""
    outcome = request.outcome
    if not _is(outcome, "DataArray"):
        if mask is not None and not _is(data, "Dataset"):
            raise InputError("mask= goes with xarray grids. In a table, give such rows weight 0.")
        return _is(data, "Dataset")
    named = any(isinstance(getattr(request, role), str | list) for role in _DESCRIBING)
    if outcome.ndim == 2 and mask is None and not named:
        alike = [x for x in _leaves(request.forecast) if getattr(x, "dims", ()) == outcome.dims]
        return not (alike and all(_sum_to_one(x.values).all() for x in (outcome, *alike)))
    return outcome.ndim > 1 or mask is not None or (named and data is None)


def on_grid(
    request: R, data: Any, mask: Any, strata: list[str], independent: bool
) -> tuple[R, Table]:
    """The request for a grid's points as cases, and a table of the coordinates that it names.

    Neighbouring points are seldom independent. So unless told otherwise, a grid's dimension of time
    is declared as ``time``, which allows any dependence between the points of one time too.
    """

    def variable(spec: Any) -> Any:
        return data[spec] if isinstance(spec, str) and data is not None and spec in data else spec

    grid, forecast = variable(request.outcome), request.forecast
    if forecast is None or not _is(grid, "DataArray"):
        raise InputError("Name the Dataset's variables of outcomes and of forecasts.")
    if isinstance(forecast, str | list | tuple):
        forecast = {name: name for name in _leaves(forecast)}
    elif not isinstance(forecast, Mapping):
        forecast = {sources.series_name(forecast, "forecast"): forecast}
    forecast = _mapped(variable, forecast)
    described = {role: getattr(request, role) for role in _DESCRIBING}
    names = [x for x in _leaves([*described.values(), strata]) if isinstance(x, str)]
    for one in _leaves(forecast):  # Forecasts at several leads, say, share their outcomes.
        extra = [dim for dim in getattr(one, "dims", ()) if dim in names and dim not in grid.dims]
        grid = grid.expand_dims({dim: one[dim].values for dim in extra})
    times = [
        x for x in grid.dims if (x == "time" or grid[x].dtype.kind == "M") and grid[x].size > 1
    ]
    undeclared = request.time is None and request.cluster is None and not independent
    if times and grid.ndim > 1 and undeclared:
        described["time"] = times[0]
        names.append(times[0])

    def flat(spec: Any, rows: Any = slice(None)) -> Any:
        if not _is(spec, "DataArray"):
            if not hasattr(spec, "shape") or not spec.shape:
                return spec
            if spec.shape[: grid.ndim] != grid.shape:
                raise InputError(
                    f"An array of shape {spec.shape} cannot be matched to the grid {grid.shape}. "
                    "Give it as a DataArray, with the names of its dimensions."
                )
            return np.reshape(spec, (grid.size, *spec.shape[grid.ndim :]))[rows]
        own = on_dimensions([grid, spec])[1]
        extra = own.dims[grid.ndim :]
        if extra[1:]:
            raise InputError(
                f"A forecast may have one dimension of outcomes or members beyond the grid's, but "
                f"has {listing(extra)}. Name any other in by=."
            )
        values = own.values.reshape(grid.size, *own.shape[grid.ndim :])[rows]
        coords = {dim: own[dim].values for dim in extra if dim in own.coords}
        return type(grid)(values, coords, ("case", *extra)) if coords else values

    kept = np.arange(grid.size)
    if mask is not None:
        inside = flat(variable(mask))
        if np.shape(inside) != kept.shape or not np.isin(inside[inside == inside], (0, 1)).all():
            raise InputError("mask= must be True or False at each point, on the grid's dimensions.")
        kept = np.flatnonzero(inside == 1)
    rows = slice(None) if mask is None else kept

    def column(name: str, spec: Any) -> Table:
        if isinstance(spec := variable(spec), str):
            try:
                spec = grid[spec]
            except (KeyError, AttributeError):
                known = listing(map(repr, dict.fromkeys([*grid.dims, *grid.coords])))
                raise InputError(f"The grid has no coordinate {spec!r}, only {known}.") from None
        if not _is(spec, "DataArray"):
            return Table({name: flat(spec, rows)})
        if stray := set(spec.dims) - set(grid.dims):
            raise InputError(f"{name} lies along {listing(stray)}, which the grid does not have.")
        values = spec.values.ravel()
        if values.dtype.kind == "m":  # Lead times, which a table cannot hold.
            values = values / np.timedelta64(1, "h")
        elif values.dtype == object and name == described["time"]:  # Such as a 360-day calendar.
            values = np.unique(values, return_inverse=True)[1]
        places = spec.copy(data=np.arange(spec.size).reshape(spec.shape))
        return Table({name: values}).take(flat(places, rows))

    columns = [column(name, name) for name in dict.fromkeys(names)]

    def as_name(spec: Any, role: str) -> Any:
        if spec is None or isinstance(spec, str):
            return spec
        name, taken = sources.series_name(spec, role), [one.names[0] for one in columns]
        columns.append(column(f"{role} {len(taken)}" if name in taken else name, spec))
        return columns[-1].names[0]

    named = {role: _mapped(lambda x, r=role: as_name(x, r), x) for role, x in described.items()}
    left_out = {"outside the mask": grid.size - len(kept)} if len(kept) < grid.size else {}
    table = functools.reduce(Table.beside, columns, Table({}, rows=kept, left_out=left_out))
    forecast = _mapped(lambda spec: flat(spec, rows), forecast)
    return replace(request, outcome=flat(grid, rows), forecast=forecast, **named), table


def _values(source: Source) -> Array:
    """A source's columns side by side as numbers, with NaN for any other cell."""
    return np.stack([x.numbers(x.names[0], strict=False) for x in source.columns], axis=-1)


def label_columns(
    request: Request, table: Table, multilabel: bool | None
) -> tuple[Source, dict[str, Source]] | None:
    """The columns of outcomes and of each forecaster, if each column is an event of its own.

    Unless the user says, they are so if neither the outcomes nor most forecasts sum to 1.
    """
    outcome = request.outcome
    listed = isinstance(outcome, list | tuple) and len(outcome) and np.ndim(outcome[0])
    several = isinstance(outcome, Mapping) or getattr(outcome, "ndim", 1) == 2 or listed
    several = several or sources.is_frame(outcome) or sources.is_names(table, outcome)
    several = several or (isinstance(outcome, str) and "=" in outcome)
    if multilabel is not False and several and request.forecast is not None:
        truth = sources.source(table, outcome, "outcome")
        found = sources.forecasters(table, request.forecast, True)
        if all(len(x.columns) == len(truth.columns) > 1 and not x.drawn for x in found.values()):
            if multilabel:
                return truth, found
            marks = _values(truth)
            marks = marks[np.isfinite(marks).all(axis=1)].sum(axis=1)
            if np.count_nonzero(marks != 1) <= len(marks) / 20:  # One-hot, but for a few slips.
                return None
            p = np.concatenate([*map(_values, found.values())]) / (100 if request.percent else 1)
            summing = _sum_to_one(p[np.isfinite(p).all(axis=1)])
            return (truth, found) if summing.sum() < len(summing) / 2 else None
    if multilabel:
        raise InputError(
            "With --multilabel (multilabel=True), the outcome and each forecaster need a column "
            "for every label, as in --outcome cat=COL,dog=COL --forecast cat=COL,dog=COL."
        )
    return None


def on_labels(
    request: R, table: Table, truth: Source, found: dict[str, Source], independent: bool
) -> tuple[R, Table]:
    """The request for each row and label as a case, grouped by label and clustered by row."""
    heads = truth.labels or truth.hints
    names = list(request.labels or truth.labels or tails_of(heads or ()) or heads or ())
    names = names or list(range(len(truth.columns)))
    if len(names) != len(truth.columns):
        raise InputError(f"labels= must name the {len(truth.columns)} columns of the outcome.")
    rows: Ints = np.tile(np.arange(len(table)), len(names))

    def stacked(source: Source, owner: str) -> Array:
        own = source.labels or source.hints
        order = by_name(own, heads or names, f"The columns of {owner}") if own else None
        columns = source.take(order).columns
        return np.concatenate(parallel_map(lambda x: x[x.names[0]], columns))

    def repeated(spec: Any) -> Any:
        return spec if spec is None or isinstance(spec, str) else np.asarray(spec)[rows]

    def ways() -> Iterator[list[Any]]:
        yield from ([*map(repeated, way)] for way in request._weighting(table).ways(table))
        if request.cluster is None and request.time is None and not independent:
            # The mark keeps these rows apart from those of other batches.
            marks = (_values(source).tobytes() for source in (truth, *found.values()))
            yield [rows, np.full(len(rows), zlib.crc32(b"".join(marks)))]

    by = Table({LABEL: names}).take(np.arange(len(names)).repeat(len(table)))
    if request.by is not None:
        by = sources.columns(table, request.by, "by").take(rows).beside(by)
    specs = {role: repeated(getattr(request, role)) for role in ("weight", "frequency", "time")}
    specs["forecast"] = {
        name: replace(x.form, values=stacked(x, repr(name))) if x.form else stacked(x, repr(name))
        for name, x in found.items()
    }
    specs |= {"outcome": stacked(truth, "the outcome"), "cluster": [*ways()] or None}
    specs |= {"labels": None, "multilabel": False}
    return replace(request, by=list(by), **specs), table.take(rows).beside(by)
