"""Recalibrations: fitted maps that apply to new forecasts."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.threads import parallel_map
from propriety._base.types import Array, Floats
from propriety.data.levels import label_number
from propriety.data.table import Table
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.forecast import Forecast, Probabilities
from propriety.forecasts.inputs.forms import COUNTS, bare, form_of, frozen_parameters
from propriety.forecasts.inputs.keywords import ReadingOptions
from propriety.forecasts.inputs.request import Request
from propriety.forecasts.inputs.sources import is_frame
from propriety.forecasts.reliability import plots
from propriety.forecasts.reliability.objectives import Coefficients, row_chunks
from propriety.rules import inputs
from propriety.rules.simplex import normalised, softmax

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def only_forecaster(cases: Cases) -> str:
    """The name of the one forecaster that a map is for."""
    if len(cases.forecasts) > 1:
        raise InputError(
            f"Recalibrate one forecaster at a time, not {listing(cases.forecasts)}. Name it with "
            "--forecast COL (forecast=)."
        )
    return next(iter(cases.forecasts))


@result
class Recalibrated(Result):
    """A table with recalibrated probabilities after its own columns.

    Attributes:
        columns: Every column, by name.
        added: The names of the new ones.
        n: The number of rows that were recalibrated.
        dropped: The number that had no usable forecast. They are kept, with empty cells.
        recalibration: The map that was applied.
    """

    columns: Mapping[str, Array]
    added: tuple[str, ...]
    n: int
    dropped: int
    recalibration: Map

    def pictures(self) -> Sequence[Picture]:
        return self.recalibration.pictures()

    def summary(self) -> Sequence[str | Grid]:
        shown = [*[*self.columns][: -len(self.added)][:4], *self.added[:6]]
        rows = range(min(self.n + self.dropped, 5))
        return [
            f"Recalibrated {plural(self.n, 'row')}, in {listing(self.added)}. --output OUT writes "
            "them all, after the table's own columns.",
            Grid([{name: self.columns[name][row] for name in shown} for row in rows], "First rows"),
        ]

    def to_columns(self) -> dict[str, list[Any]]:
        return {name: cells.tolist() for name, cells in self.columns.items()}

    def records(self) -> Sequence[Record]:
        rows = zip(*self.to_columns().values(), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def to_dict(self) -> dict[str, Any]:
        return {"n": self.n, "dropped": self.dropped, "added": self.added, **super().to_dict()}


@result
class Map(Result):
    """A fitted recalibration. Call it on new forecasts, or ``apply`` it to a table.

    Attributes:
        n: The number of cases that it was fitted to.
        dropped: The number of rows that were left out.
        labels: The outcomes, in the order of the columns that it returns.
        columns: The forecaster's columns in the table that it was fitted to, if they had names.
        reading: The keywords with which those were read, and with which new ones will be.
    """

    n: int
    dropped: int = 0
    labels: tuple[Any, ...] = (0, 1)
    columns: Any = None
    reading: Mapping[str, Any] = field(default_factory=dict)

    @abstractmethod
    def mapped(self, forecast: Forecast) -> Floats:
        """New probabilities, of the event (n) or of each outcome (n, K), for checked forecasts."""

    @abstractmethod
    def describe(self) -> str:
        """What the map does, in a clause."""

    def __call__(self, forecast: Any, **reading: Unpack[ReadingOptions]) -> Floats:
        """The recalibrated probabilities, with a column for each of ``labels`` or for the event.

        Forecasts may be in any form that ``evaluate`` takes.
        """
        form = form_of(forecast)
        plain = not (reading or self.reading.keys() - {"event", "labels"})
        if len(self.labels) == 2 and plain and form is None:
            return self._of_event(inputs.probabilities(forecast, "forecast"))
        values = bare(forecast)
        if form is not None and form.kind in COUNTS:  # The longest parameter has a value a case.
            parameters = [*form.values.values(), *frozen_parameters(form)]
            values = np.empty(max(map(np.size, parameters), default=1))
        if (
            not hasattr(values, "__len__")
            or isinstance(values, str | Mapping)
            or (
                len(self.labels) > 2
                and not is_frame(values)
                and np.isscalar(next(iter(values), ()))
            )
        ):
            raise InputError(
                "A recalibration takes an array or frame with a row for each case. To name the "
                "columns of a table, use its method apply(data, forecast)."
            )
        return self._read(Table({}, rows=range(len(values))), forecast, reading)[0]

    def _of_event(self, p: Floats) -> Floats:
        if p.ndim == 2 and p.shape[1] > 1 and (abs(p.sum(1) - 1) <= inputs.SUM_TOLERANCE).all():
            raise InputError(
                "A recalibration takes the event's probability alone, but each of these rows sums "
                "to 1, as if it had a column for each outcome. Give one column, such as p[:, 1]."
            )
        return self.mapped(Probabilities(p.ravel())).reshape(p.shape)[()]

    def _read(self, table: Table, forecast: Any, reading: ReadingOptions) -> tuple[Floats, Cases]:
        """Every row's new probabilities, with NaN where it has no forecast."""
        keywords: dict[str, Any] = {**self.reading, **reading}
        if "event" not in keywords and "above" not in keywords:
            keywords.setdefault("labels", self.labels)
        # New forecasts have no outcomes yet, so one stands in for them. Each row keeps its place.
        # Rows of different lengths all offer the first outcome.
        offered = self.labels[0 if len(self.labels) > 2 else -1]
        stand_in = keywords.get("above", keywords.get("event", offered))
        if "above" in keywords and "labels" not in keywords and label_number(stand_in) is not None:
            stand_in = 0
        places = np.arange(len(table))
        cases = Request(np.full(len(table), stand_in), forecast, by=places, **keywords).read(table)
        found = cases.forecast(only_forecaster(cases))
        if found.outcomes != len(self.labels):
            raise InputError(
                f"This recalibration is for the outcomes {listing(self.labels)}, and these "
                f"forecasts have {found.outcomes} outcomes."
            )
        new = self.mapped(found)
        if len(cases) == len(table):
            return new, cases
        every = np.full((len(table), *new.shape[1:]), np.nan)
        every[cases.carried["by"]["by"]] = new
        return every, cases

    def apply(
        self, data: Any, forecast: Any = None, **reading: Unpack[ReadingOptions]
    ) -> Recalibrated:
        """A table's own columns, and after them its recalibrated forecasts.

        Those are probabilities, or percentages if the originals were read with ``percent``.

        Args:
            data: A table, which need not have outcomes.
            forecast: The forecaster's columns, as in ``evaluate``. By default they are those that
                the map was fitted to.
            reading: How to read them, where that differs from how those were read.
        """
        table, forecast = Table.of(data), self.columns if forecast is None else forecast
        if forecast is None:
            raise InputError("Name the forecaster's columns with --forecast (forecast=).")
        new, cases = self._read(table, forecast, reading)
        notes = list(cases.notes)
        if {**self.reading, **reading}.get("percent"):
            new = 100 * new
            notes.append("The recalibrated forecasts are percentages, as the originals are.")
        names = [f"recalibrated_{x}" for x in self.labels] if new.ndim == 2 else ["recalibrated"]
        if taken := [name for name in names if name in table.names]:
            raise InputError(f"The table already has {listing(map(repr, taken))}. Rename that.")
        columns = {}
        for name in (*table.index_names, *table.names):
            codes, cells = table.categories(name)  # These keep a spelling such as 007.
            if {type(cell) for cell in cells} == {int, float}:
                cells = [float(cell) for cell in cells]
            columns[name] = np.array([*cells, None], object)[codes]
        cells = np.where(np.isnan(new), None, new).reshape(len(table), -1).T  # type: ignore[call-overload]
        empty = len(table) - len(cases)
        note = f"{plural(empty, 'row')} had no usable forecast, and got empty cells."
        return Recalibrated(
            columns=columns | dict(zip(names, cells, strict=True)),
            added=tuple(names),
            n=len(cases),
            dropped=empty,
            recalibration=self,
            notes=(*notes, *([note] if empty else [])),
        )

    def summary(self) -> Sequence[str | Grid]:
        rows = self.records()
        verdict = f"Fitted to {plural(self.n, 'case')}, this recalibration {self.describe()}."
        return [verdict, *([Grid(rows)] if len(rows) * len(rows[0]) <= 400 else [])]

    def to_dict(self) -> dict[str, Any]:
        return {"n": self.n, "dropped": self.dropped, **super().to_dict()}

    def pictures(self) -> Sequence[Picture]:
        caption = "The probability that replaces each forecast"
        if len(self.labels) > 2:
            caption += " of an outcome, when the other outcomes share the rest equally"
        return [Picture(f"{caption}.", self.plot, (4.6, 4.4))]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the map against the diagonal. With several outcomes, up to 12 have a line each."""
        x, count = np.linspace(0, 1, 1001)[1:-1], len(self.labels)
        if count == 2:
            return plots.recalibration(x, self.mapped(Probabilities(x)), ax)
        rest = ((1 - x) / (count - 1))[:, None]
        lines = [
            self.mapped(Probabilities(np.where(np.arange(count) == k, x[:, None], rest)))[:, k]
            for k in range(min(count, 12))
        ]
        return plots.recalibration(x, np.transpose(lines), ax)


@result
class Recalibration(Map):
    """A rising map from a forecaster's probabilities to the event's frequency. Call it on new ones.

    It is linear between its knots and flat beyond them.

    Attributes:
        forecast: The knots, increasing.
        probability: The value at each.
        prior: The weight, in cases, of the pseudo-observation at each end.
    """

    forecast: Floats
    probability: Floats
    prior: float

    def mapped(self, forecast: Forecast) -> Floats:
        # Scaling by a power of two is exact, and keeps slopes between subnormal knots finite.
        p, knots = forecast.chance() * 2.0**100, self.forecast * 2.0**100
        return np.asarray(np.interp(p, knots, self.probability))

    def plot(self, ax: Axes | None = None) -> Axes:
        x = np.concatenate([[0], self.forecast, [1]])
        return plots.recalibration(x, self(x), ax)

    def describe(self) -> str:
        low, high = self.probability[[0, -1]]
        return f"turns forecasts into probabilities from {low:.3g} to {high:.3g}"

    def records(self) -> Sequence[Record]:
        knots = zip(self.forecast.tolist(), self.probability.tolist(), strict=True)
        return [{"forecast": x, "probability": y} for x, y in knots]


@result
class OutcomeRecalibration(Map):
    """An isotonic map for each outcome against the rest, with the results rescaled to sum to 1."""

    maps: tuple[Recalibration, ...]

    def mapped(self, forecast: Forecast) -> Floats:
        columns = zip(self.maps, forecast.probabilities().T, strict=True)
        new = np.stack([one.mapped(Probabilities(p)) for one, p in columns], axis=-1)
        return normalised(np.where(new.any(axis=1, keepdims=True), new, 1.0))

    def describe(self) -> str:
        return f"gives each of {len(self.maps):,} outcomes a rising map of its own"

    def records(self) -> Sequence[Record]:
        each = zip(self.labels, self.maps, strict=True)
        return [{"outcome": label, **row} for label, one in each for row in one.records()]


@result
class Scaling(Map):
    """A map of log-probabilities z to softmax(matrix·z/temperature + offsets).

    Attributes:
        method: ``"temperature"``, ``"offsets"`` or ``"matrix"``.
        rule: The name of the rule that it minimises.
        temperature: Above 1, the forecasts were too confident.
        offsets: A number for each outcome, if the method has them.
        matrix: A row for each outcome, if the method has one.
        floor: The least log-probability that the matrix is given.
    """

    method: str
    rule: str
    temperature: float
    offsets: Floats | None = None
    matrix: Floats | None = None
    floor: float = -np.inf

    def mapped(self, forecast: Forecast) -> Floats:
        z = forecast.log_weights()
        change = Coefficients(1 / self.temperature, self.offsets, self.matrix, self.floor)
        new = np.empty(z.shape)

        def fill(at: slice) -> None:
            new[at] = softmax(change(z[at]))

        parallel_map(fill, row_chunks(z))
        return new[:, 1] if len(self.labels) == 2 else new

    def _of_event(self, p: Floats) -> Floats:
        if p.shape[1:] == (2,) and (abs(p.sum(axis=1) - 1) <= inputs.SUM_TOLERANCE).all():
            new = self.mapped(Probabilities(p))
            return np.stack([1 - new, new], axis=-1)
        return super()._of_event(p)

    def describe(self) -> str:
        more = {"offsets": ", and adds offsets", "matrix": ", mixes them, and adds offsets"}
        return (
            f"divides log-probabilities by a temperature of {self.temperature:.6g}"
            f"{more.get(self.method, '')}"
        )

    def records(self) -> Sequence[Record]:
        if self.offsets is None:
            return [{"temperature": self.temperature}]
        pairs = zip(self.labels, self.offsets.tolist(), strict=True)
        return [{"outcome": x, "offset": v, "temperature": self.temperature} for x, v in pairs]

    def to_dict(self) -> dict[str, Any]:
        keys = ("method", "rule", "temperature", "offsets", "matrix")
        return {key: getattr(self, key) for key in keys} | super().to_dict()
