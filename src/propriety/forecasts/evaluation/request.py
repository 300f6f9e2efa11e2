"""Reading cases to be scored: with a baseline's columns, and from grids and multi-label tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from propriety._base.errors import InputError
from propriety.data.table import Table
from propriety.forecasts.evaluation.baseline import CLIMATOLOGY, strata_of
from propriety.forecasts.inputs import grids, sources
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.request import Request


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoreRequest(Request):
    """A request with the further fields that ``evaluate`` describes.

    Its cases carry a climatology's columns under that name, beside those of ``by``.
    """

    baseline: str | None = None

    def against(self, baseline: Any) -> ScoreRequest:
        """With this baseline. One that is given as forecasts becomes the forecaster "baseline"."""
        if baseline is self.baseline:
            return self
        if baseline is None or isinstance(baseline, str):
            return replace(self, baseline=baseline)
        if self.forecast is None or self.forecaster is not None or "baseline" in self._named():
            raise InputError(
                "Put the baseline among the forecasts, and give its name as baseline=."
            )
        forecast = {**self._named(), "baseline": baseline}
        return replace(self, forecast=forecast, baseline="baseline")

    def _named(self) -> dict[Any, Any]:
        """The forecasts as a mapping from names."""
        if isinstance(forecast := self.forecast, Mapping):
            return dict(forecast)
        if isinstance(forecast, list | tuple) and all(isinstance(one, str) for one in forecast):
            return {name: name for name in forecast}
        name = forecast if isinstance(forecast, str) else sources.series_name(forecast, "forecast")
        return {name: forecast}

    def flattened(self, data: Any, mask: Any = None, also: Sequence[str] = ()) -> tuple[Self, Any]:
        """As for any request, with the baseline's variable or coordinates too."""
        own, name = self, self.baseline
        if (
            data is not None
            and self.forecast is not None
            and name in getattr(data, "data_vars", ())
        ):
            own = replace(self, forecast={name: name} | self._named())
        return Request.flattened(own, data, mask, [*also, *strata_of(name)])

    def _with_baseline(self, table: Table) -> ScoreRequest:
        """With the baseline's column among the forecasts, if it is not there already."""
        name, forecast = self.baseline, self.forecast
        if name is None or name not in table or forecast is None or self.forecaster is not None:
            return self
        name = table.resolve(name)
        if {name, self.baseline} & sources.forecasters(table, forecast, False).keys():
            return self
        texts = [forecast] if isinstance(forecast, str) else forecast
        if isinstance(texts, list | tuple) and all(isinstance(one, str) for one in texts):
            return replace(self, forecast=[*texts, name])
        return replace(self, forecast={**self._named(), name: name})

    def _read(self, data: Any, chosen: Sequence[str] | None, whole: bool) -> Cases:
        table = sources.base_table(data, self.outcome)
        data = None if data is None else table
        own, strata = self._with_baseline(table), strata_of(self.baseline)
        if columns := grids.label_columns(own, table, self.multilabel):
            own, data = grids.on_labels(own, table, *columns, self.independent)
            # The labels' rates differ, so one rate for them all would be too easy to beat.
            table, strata = data, [*strata, grids.LABEL] if strata or not self.baseline else []
        if not strata:
            return Request._read(own, data, chosen, whole)
        similar = table.select(dict.fromkeys(map(table.resolve, strata)))
        shown = table.select([]) if own.by is None else sources.columns(table, own.by, "by")
        own = replace(own, by=shown.beside(similar))
        cases = Request._read(own, data, chosen, whole)
        every = cases.carried["by"]
        carried = {"by": every.select(shown.names), CLIMATOLOGY: every.select(similar.names)}
        return replace(cases, carried=carried)
