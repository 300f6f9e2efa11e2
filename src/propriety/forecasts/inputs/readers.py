"""Each form of forecast, checked and made a ``Forecast``. The screen hears of each unfit row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Floats
from propriety.data.levels import Levels
from propriety.data.screening import Screen, within
from propriety.data.table import Table
from propriety.forecasts.inputs import cells, forms
from propriety.forecasts.inputs.forecast import Forecast
from propriety.forecasts.inputs.text import AS_AN_EVENT
from propriety.forecasts.inputs.unchecked import Source

LARGEST = 2.0**53
# What each scale gives to an outcome that cannot happen.
IMPOSSIBLE = {"logits": -np.inf, "log-probabilities": -np.inf, "odds": np.inf}


@dataclass(frozen=True)
class Reader:
    """Reads one forecaster after another against the same outcomes.

    Attributes:
        screen: Hears of the unfit rows.
        outcome: As in ``Cases``.
        levels: The outcomes' labels; none for counts.
        above: The number whose passing is the event, if forecasts are of numbers.
        percent: Whether probabilities are percentages.
        ragged: Whether a blank cell is an outcome that the case did not offer.
        chosen: Whether the columns were chosen for the user.
    """

    screen: cells.CaseScreen
    outcome: Array
    levels: Levels
    above: float | None = None
    percent: bool = False
    ragged: bool = False
    chosen: bool = False

    def read(self, owner: str, source: Source) -> Floats | Forecast:
        """One forecaster's distributions. The rows that the screen drops may hold anything."""
        with np.errstate(all="ignore"):
            if source.drawn or source.kind in forms.COUNTS:
                from propriety.forecasts.inputs import count_readers

                return count_readers.read(self, owner, source)
            if source.form or ((self.ragged or source.ragged) and len(source.columns) > 1):
                from propriety.forecasts.inputs import scale_readers

                return scale_readers.read(self, owner, source)
            return cells.probabilities(
                self.screen, source, self.outcome, owner, self.percent, self.chosen
            )

    def read_apart(
        self, found: dict[str, Source]
    ) -> tuple[dict[str, Any], dict[str, Bools], dict[str, int]]:
        """Forecasters who may skip cases: their forecasts, their answers, and the invalid ones.

        Only the rows that nobody answered are dropped.
        """
        forecasts, answered, unusable = {}, {}, {}
        unanswered = np.ones(len(self.outcome), bool)
        for name, source in found.items():
            own = self.screen.apart()
            forecasts[name] = replace(self, screen=own).read(name, source)
            answered[name] = ~own.gone
            unanswered &= own.gone
            if count := own.account().reasons.get(reason := f"invalid forecast from {name}"):
                unusable[reason] = count
        self.screen.drop(unanswered, "no forecast")
        return forecasts, answered, unusable

    def values(self, owner: str, source: Source, low: float, high: float, needed: str) -> Array:
        """The columns side by side, (n, K), of which each cell must lie in this range."""
        if source.matrix is not None and within(source.matrix, low, high):
            return source.matrix
        return np.stack([self.column(owner, x, low, high, needed) for x in source.columns], -1)

    def column(self, owner: str, column: Table, low: float, high: float, needed: str) -> Floats:
        """One column, of which each cell must lie in this range."""
        x = column.numbers(column.names[0], strict=False)
        if not within(x, low, high):
            self.screen.require(column, (x >= low) & (x <= high), f"forecast from {owner}", needed)
        return x

    def reject(self, owner: str, rows: Bools, fault: str, cause: str = "") -> None:
        """Refuse or drop these rows, on which the forecaster has this fault."""
        self.screen.reject(
            rows,
            f"invalid forecast from {owner}",
            lambda bad: f"On {self.screen.table.where(bad)}, {owner!r} {fault}.",
            cause,
        )


def of_numbers(truth: Source, found: dict[str, Source], named: bool, above: Any) -> bool:
    """Whether the outcomes are to be read as numbers, and not as labels.

    ``named`` says that the user gave labels or an event. Draws and outcomes that are all 0 or 1
    are those of an event.
    """
    counted = [name for name, one in found.items() if one.counted]
    drawn = [one for one in found.values() if one.kind == "samples"]
    listed = {n: one for n, one in found.items() if n not in counted and one.kind != "samples"}
    if above is not None:
        listed = {name: one for name, one in listed.items() if len(one.columns) > 1}
    if counted and (listed or named or len(truth.columns) > 1):
        other = f"{listing(map(repr, listed))} cannot" if listed else "labels and events do not"
        raise InputError(
            f"{counted[0]!r} forecasts the counts 0, 1, 2, ..., so {other} go with it. "
            + AS_AN_EVENT
        )
    if counted and not isinstance(above, float | None):
        raise InputError(
            f"--above (above=) must be a number for forecasts of counts, not {above!r}."
        )
    if counted or listed or named or len(truth.columns) > 1:
        return bool(counted)
    if (drawn or above is not None) and truth.columns[0].kind(truth.names[0]) in (
        "text",
        "boolean",
    ):
        return False
    if above is not None or not drawn:
        return isinstance(above, float)
    every = [truth.columns[0].numbers(truth.names[0], strict=False), *(x.numbers() for x in drawn)]
    return any(((x != 0) & (x != 1) & ~np.isnan(x)).any() for x in every)


def numeric_outcomes(screen: Screen, truth: Source, above: float | None) -> tuple[Array, Levels]:
    """The outcomes as counts, or as whether they are above a number."""
    (column,), (name,) = truth.columns, truth.names
    y = column[name]
    if above is None and y.dtype.kind in "iu" and within(y, 0, LARGEST):
        return y.astype(np.int64, copy=False), Levels(())
    y = y if y.dtype.kind == "f" and above is not None else column.numbers(name, strict=False)
    if above is not None:
        screen.require(column, ~np.isnan(y), "outcome", "numbers")
        return y > above, Levels((0, 1))
    good = (y >= 0) & (y <= LARGEST) & (y == np.floor(y))
    screen.require(column, good, "outcome", "counts (0, 1, 2, ...)", cause=AS_AN_EVENT)
    return np.where(good, y, 0).astype(np.int64), Levels(())
