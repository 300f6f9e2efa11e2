"""What skill is measured against, and the columns that must be read for it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from propriety._base.errors import InputError, listing
from propriety.data.table import Table
from propriety.forecasts.inputs import sources
from propriety.forecasts.inputs.request import Request

CLIMATOLOGY = "climatology"


@dataclass(frozen=True)
class Baseline:
    """A forecaster, a climatology, or by default the base rates of the cases that are scored.

    Attributes:
        name: What the user called it.
        strata: For a climatology, the positions among the grouping columns of those within which
            it quotes the outcomes' frequencies. None means all of them.
        added: How many of the grouping columns, at their end, are there only for the climatology.
        forecaster: Whether it is one of the forecasters.
    """

    name: str | None = None
    strata: tuple[int, ...] | None = None
    added: int = 0
    forecaster: bool = False

    def among(self, forecasters: Collection[str]) -> str | None:
        """The forecaster that is the baseline, if one is."""
        if self.forecaster and self.name not in forecasters:
            raise InputError(
                f"--baseline (baseline=) must be one of the forecasters "
                f"{listing(map(repr, forecasters))}, a column of forecasts, or climatology:COL for "
                f"the base rates within each value of a column, but it is {self.name!r}."
            )
        return self.name if self.forecaster else None


def strata_of(baseline: Any) -> list[str]:
    """The columns in ``climatology:A,B``; none for any other baseline."""
    word, _, names = baseline.partition(":") if isinstance(baseline, str) else ("", "", "")
    return [name.strip() for name in names.split(",") if name and word == CLIMATOLOGY]


def with_forecasts(request: Request, baseline: Any) -> tuple[Request, str | None]:
    """The request and the baseline's name, with one that was given as forecasts among them."""
    if baseline is None or isinstance(baseline, str):
        return request, baseline
    forecast = request.forecast
    if forecast is None or request.forecaster is not None:
        raise InputError("With a baseline that is not a name, name the forecasts in forecast=.")
    if isinstance(forecast, list | tuple) and all(isinstance(one, str) for one in forecast):
        forecast = {name: name for name in forecast}
    elif not isinstance(forecast, Mapping):
        name = forecast if isinstance(forecast, str) else sources.series_name(forecast, "forecast")
        forecast = {name: forecast}
    if "baseline" in forecast:
        raise InputError("A forecaster is called 'baseline' already. Say baseline='baseline'.")
    return replace(request, forecast={**forecast, "baseline": baseline}), "baseline"


def with_columns(request: Request, name: str | None, table: Table) -> tuple[Request, Baseline]:
    """The request for all that this baseline needs of a table, and the baseline."""
    if name is None:
        return request, Baseline()
    forecast, by = request.forecast, request.by
    if strata := [*map(table.resolve, strata_of(name))]:
        if not (by is None or isinstance(by, str) or sources.is_names(table, by)):
            raise InputError(f"With the baseline {name!r}, by= must name columns too.")
        groups = [*map(table.resolve, [by] if isinstance(by, str) else by or ())]
        every = list(dict.fromkeys([*groups, *strata]))
        found = Baseline(name, tuple(map(every.index, strata)), len(every) - len(set(groups)))
        return replace(request, by=every), found
    if isinstance(forecast, Mapping):
        listed = name in forecast
    else:
        forecast = [forecast] if isinstance(forecast, str) else forecast
        texts = forecast if isinstance(forecast, list | tuple) else ()
        listed = any(isinstance(x, str) and x.startswith(f"{name}:") for x in texts)
    if not listed and name in table and request.forecaster is None:
        name = table.resolve(name)
        if isinstance(forecast, Mapping):
            request = replace(request, forecast={**forecast, name: name})
        elif forecast is not None and name not in sources.forecasters(table, forecast, False):
            request = replace(request, forecast=[*forecast, name])
    elif not listed and name == CLIMATOLOGY:
        if by is not None:
            return request, Baseline(name)
        if request.forecaster is None:
            raise InputError(
                "A climatology quotes the base rates among similar cases. Say which are similar "
                "with --baseline climatology:COL or with --by COL (baseline=, by=)."
            )
    return request, Baseline(name, forecaster=True)
