"""From a hub, a row a category or outcomes kept apart, to a table with a row a forecast."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Bools, Ints
from propriety.data.levels import Levels
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.forecasts.inputs import categories, forms, truth
from propriety.forecasts.inputs.categories import ForecastRows
from propriety.forecasts.inputs.cells import CaseScreen
from propriety.forecasts.inputs.choice import Survey
from propriety.forecasts.inputs.hub_files import OUTCOME, TYPE
from propriety.forecasts.inputs.hubs import Hub
from propriety.forecasts.inputs.readers import IMPOSSIBLE

if TYPE_CHECKING:
    from propriety.forecasts.inputs.request import Request


def arranged(request: Request, data: Any, whole: bool = False) -> tuple[Request, Any]:
    """The same cases, in a table that has each forecast on one row beside its outcome.

    ``whole`` says that these are all the data, so that it is a fault if none has an outcome.
    """
    if isinstance(data, Hub):
        request, data = _for_hub(request, data), data.plain()
    if request.outcome is None and request.truth is None:
        raise InputError("Name the column that says what happened, with --outcome COL (outcome=).")
    if request.category is None and request.truth is None:
        return request, data
    if data is None:
        raise InputError("category= and truth= need the table of forecasts, as data=.")
    table = Table.of(data)
    case = _names(request.case, "case")
    category = next(iter(_names(request.category, "category")), None)
    if category is not None and not case:
        raise InputError("--category (category=) needs --case A,B (case=), to gather its rows.")
    outcome = next(iter(_names(request.outcome, "outcome")), None)
    known = None if request.truth is None else truth.truth_table(request.truth)
    if known is not None:
        roles = category, request.forecaster, request.made, forms.bare(request.forecast)
        each = (x for one in roles for x in (one if isinstance(one, list | tuple) else [one]))
        apart = [name for name in each if isinstance(name, str)]
        keys, outcome = truth.matching_columns(table, known, case, outcome, apart)
    else:
        keys, outcome = case, table.resolve(str(outcome))
    screen = CaseScreen(table, invalid=request.invalid)
    if known is not None:
        screen.remarks += [f"{known.source or 'The truth'}: {note}" for note in known.notes]
        screen.remarks.append(f"Forecasts were matched to outcomes by {listing(map(repr, keys))}.")
    screen.present(keys)
    # The forecasts' own column of that name may hold their categories, or the forecasts themselves.
    named = f"{outcome} (outcome)" if known is not None and outcome in table else outcome
    marked = None if _are_draws(request.forecast) else category
    table, resolved = truth.with_outcomes(screen, known, keys, outcome, marked, named)
    if known is not None and whole and len(table) and not resolved.any():
        raise truth.unmatched(table, known, keys)
    request, table = replace(request, outcome=named), table.unlisted([outcome] * (named != outcome))
    if category is not None:
        request, table, rows = _gathered(request, table, screen, resolved, category)
    else:
        rows = np.flatnonzero(~screen.gone)
        table = table.take(rows).unlisted(keys)  # An id is no forecaster.
    account, resolved = screen.account(), resolved[rows]
    table.notes, table.left_out = account.remarks, dict(account.reasons)
    table = table.without(~resolved, truth.UNRESOLVED)
    case_if_long = None if request.forecaster is None else request.case
    return replace(request, truth=None, category=None, case=case_if_long), table


def _names(spec: Any, role: str) -> list[str]:
    names = [] if spec is None else list(spec) if isinstance(spec, list | tuple) else [spec]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"With category= or truth=, {role} must be given by its column's name.")
    return names


def _for_hub(request: Request, hub: Hub) -> Request:
    """The request with what the hub settles. The user may still give the order, or the truth."""
    settled = ("forecast", "forecaster", "case", "category")
    if given := [f"--{name}" for name in settled if getattr(request, name) is not None]:
        raise InputError(
            f"A hub's layout settles {listing(given)}, so leave that out. To choose models, use "
            "--where model_id=NAME (where= in read_hub)."
        )
    own = {name: x for name, x in hub.reading.items() if getattr(request, name) is None}
    if request.truth is not None:
        known = own["truth"] = truth.truth_table(request.truth)
        if OUTCOME in known and TYPE in known and request.outcome in (None, OUTCOME):
            own["truth"] = hub.outcomes([known])
        else:
            own.pop("outcome", None)
    return replace(request, **own, order=hub.labels_order if "labels" in own else "given")


def _used(request: Request, table: Table) -> list[str]:
    """The columns that describe a whole forecast, such as its weight and group."""
    specs = [*_names(request.by, "by"), *_names(request.closed, "closed")]
    return [table.resolve(name) for name in specs] + request._weighting(table).columns(table)


def _are_draws(forecast: Any) -> bool:
    if isinstance(forecast, Mapping | list | tuple):
        return any(
            map(_are_draws, forecast.values() if isinstance(forecast, Mapping) else forecast)
        )
    if isinstance(forecast, str):
        forecast = (forms.written(forecast) or (None, None))[1]
    return isinstance(forecast, forms.Form) and forecast.kind == "samples"


def _value_columns(request: Request, table: Table, used: list[str]) -> dict[str, Any]:
    """By forecaster, the column of its values, or a form that holds that column's name."""
    given = request.forecast
    if given is None:
        return {name: name for name in Survey.of(table, used, request._scale_name).chosen()}
    found: dict[str, Any] = {}
    for name, spec in given.items() if isinstance(given, Mapping) else [(None, given)]:
        for one in spec if isinstance(spec, list | tuple) else [spec]:
            if isinstance(one, str) and one not in table and (said := forms.written(one)):
                found[name or said[0] or said[1].values] = said[1]
            elif isinstance(one, str) and one not in table:
                found |= {table.resolve(x): x for x in one.split(",")}
            else:
                (column,) = _names(forms.bare(one), "forecast")
                found[name or table.resolve(column)] = one
    return found


def _gathered(
    request: Request, table: Table, screen: Screen, resolved: Bools, category: str
) -> tuple[Request, Table, Ints]:
    """A column for each category or draw, and the first of each forecast's rows."""
    case = _names(request.case, "case")
    keys = [*case, *_names(request.forecaster, "forecaster"), *_names(request.made, "made")]
    rows = ForecastRows.of(screen, keys, category)
    rows.require_constant(table, used := _used(request, table))
    used += map(table.resolve, [*keys, category, request.outcome])
    specs = _value_columns(request, table, used)
    columns = forms.bare(specs)
    values = {x: categories.numbers_of(rows, table, x, request.percent) for x in columns.values()}
    if drawn := _are_draws(specs):
        place = rows.positions()
        levels = Levels(tuple(range(place[~screen.gone].max(initial=0) + 1)))
    else:
        place, levels = rows.levels(request.labels)
        free = request.labels is None and request.event is None
        if request.labels is None:
            request = replace(request, labels=levels.labels, order=levels.order)
        cases = table.groups(case)
        if free and not levels.ordered and rows.most_options(cases, place) < len(levels):
            # No case has every category, so each has its own options, as a tournament's do.
            outcome = levels.encode(table, request.outcome)
            place, outcome = categories.own_options(rows, cases, place, outcome)
            rows.require(table, request.outcome, (outcome >= 0) | ~resolved, "one of its options")
            levels = Levels(tuple(range(place[~screen.gone].max(initial=1) + 1)))
            table = table.beside(Table({request.outcome: outcome}))
            request = replace(request, labels=levels.labels, order="listed", ragged=True)
    spread: dict[str, Any] = {}
    forecast: dict[str, Any] = {}
    for name, column in columns.items():
        form = forms.form_of(specs[name]) or request._scale
        absent = np.nan if drawn or request.ragged else IMPOSSIBLE.get(form.kind if form else "", 0)
        heads, matrix = rows.spread(values[column], place, len(levels), absent)
        headings = [f"{column} of {label}" for label in levels]
        spread |= dict(zip(headings, matrix, strict=True))
        forecast[name] = headings if drawn else dict(zip(levels, headings, strict=True))
    request = replace(request, forecast=forms.refilled(specs, forecast))
    return request, table.take(heads).unlisted([category, *values]).beside(Table(spread)), heads
