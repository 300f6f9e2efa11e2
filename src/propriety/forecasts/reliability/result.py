"""The result of assessing calibration."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.plot import axes
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety.data.levels import Order, label_text
from propriety.forecasts.reliability import plots, text
from propriety.forecasts.reliability.curve import Reliability
from propriety.forecasts.reliability.maps import Map

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PICTURED = 12


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """One forecaster's calibration. A figure is None if it does not apply, or has no estimate.

    Each of ``slope``, ``intercept``, ``observed_over_expected`` and ``auc`` also has its standard
    error and limits, as in ``slope_se``, ``slope_lower`` and ``slope_upper``.

    Attributes:
        name: The forecaster.
        group: The group's label in each column, or None for all cases.
        n: The number of cases.
        score: The mean score, which is miscalibration - discrimination + uncertainty.
        miscalibration: What recalibration on these same cases would take off the score.
        by_chance: The miscalibration that a calibrated forecaster would show on average.
        p_value: How often a calibrated forecaster would look as bad.
        discrimination: How much better than the base rate the recalibrated forecasts are.
        uncertainty: The score of the base rate.
        method: The recalibration behind the split: ``"isotonic"`` or ``"offsets"``.
        temperature: What the log-probabilities are best divided by. Above 1 is too confident.
        slope: b in logit P = a + b·logit p. Below 1, forecasts are too extreme.
        intercept: a, when b is held at 1. Below 0, forecasts are too high.
        observed_over_expected: The events over the sum of their probabilities.
        auc: The chance that an event had a higher forecast than a non-event.
        accuracy: With three or more outcomes, how often the likeliest one happened.
        confidence: The mean probability of the likeliest outcome.
        observed: The frequency of each outcome.
        expected: The mean probability of each.
        pit: For ordered outcomes and counts, the share of cases in each tenth of the PIT.
        pit_p_value: The p-value of the PIT's being flat in its mean and spread.
        pit_fault: The way in which the PIT is least flat, such as ``"too narrow"``.
        certain: The number of forecasts of 0 or 1, which have no log-odds.
        sampled: Whether the forecasts are samples. ``p_value`` is then the PIT's.
        reliability: The curve of the event or, with more outcomes, of the likeliest (top-label).
        by_outcome: With three or more outcomes, the curve of each against the rest.
    """

    name: str
    group: tuple[Any, ...] | None
    n: int
    score: float
    miscalibration: float
    by_chance: float | None
    p_value: float | None
    discrimination: float | None
    uncertainty: float
    method: str
    temperature: float | None = None
    slope: float | None = None
    slope_se: float | None = None
    slope_lower: float | None = None
    slope_upper: float | None = None
    intercept: float | None = None
    intercept_se: float | None = None
    intercept_lower: float | None = None
    intercept_upper: float | None = None
    observed_over_expected: float | None = None
    observed_over_expected_se: float | None = None
    observed_over_expected_lower: float | None = None
    observed_over_expected_upper: float | None = None
    auc: float | None = None
    auc_se: float | None = None
    auc_lower: float | None = None
    auc_upper: float | None = None
    accuracy: float | None = None
    confidence: float | None = None
    observed: tuple[float, ...] | None = None
    expected: tuple[float, ...] | None = None
    pit: tuple[float, ...] | None = None
    pit_p_value: float | None = None
    pit_fault: str | None = None
    certain: int = 0
    sampled: bool = False
    reliability: Reliability | None = field(default=None, repr=False, compare=False)
    by_outcome: Mapping[Any, Reliability] = field(default_factory=dict, repr=False, compare=False)

    def figures(self) -> dict[str, Any]:
        """Every field but the group and the curves."""
        return {x.name: getattr(self, x.name) for x in fields(self) if x.repr and x.name != "group"}


@result
class Calibration(Result):
    """Whether forecasters are calibrated.

    ``result["NOAA"]`` is an ``Assessment``, and ``result["NOAA", 2016]`` that of a group. With one
    forecaster, its fields are the result's too: ``.miscalibration``, ``.slope`` and so on.

    Attributes:
        rule: The name of the rule whose score is split.
        n: The number of cases.
        dropped: The number of rows that were left out.
        labels: The outcomes' names, or none for counts. With two, the second is the event.
        by: The columns that make the groups.
        level: The coverage of the intervals.
        forecasters: Each one's assessment over all cases.
        groups: Each one's in each group.
        assumption: What the tests and intervals assume of the cases.
        ordered: Whether the outcomes are known to be ordered, so that the PIT is shown.
        chosen: The columns that were taken as forecasts, if none were named.
        order: Who ordered the outcomes, if the rule depends on that.
        recalibration: The fitted map, if a method was asked for.
        held_out_score: The mean score after that method, by five-fold cross-validation.
    """

    rule: str
    n: int
    dropped: int
    labels: tuple[Any, ...]
    by: tuple[str, ...]
    level: float
    forecasters: tuple[Assessment, ...]
    groups: tuple[Assessment, ...]
    assumption: str
    ordered: bool
    chosen: tuple[str, ...] = ()
    order: Order | None = None
    recalibration: Map | None = None
    held_out_score: float | None = None

    def __getitem__(self, key: Any) -> Assessment:
        name, *group = key if isinstance(key, tuple) else [key]
        group = list(group[0]) if group and isinstance(group[0], tuple) else group
        for one in (*self.forecasters, *self.groups):
            same_group = [*map(label_text, one.group or ())] == [*map(label_text, group)]
            if one.name == str(name) and same_group:
                return one
        names = listing(one.name for one in self.forecasters)
        raise KeyError(f"Nothing was assessed for {key!r}. The forecasters are {names}.")

    def __getattr__(self, name: str) -> Any:
        if name not in Assessment.__dataclass_fields__:
            raise AttributeError(f"'Calibration' object has no attribute {name!r}")
        if len(self.forecasters) > 1:
            raise InputError(
                "There are several forecasters. Choose one, as in "
                f"result[{self.forecasters[0].name!r}].{name}."
            )
        return getattr(self.forecasters[0], name)

    def summary(self) -> Sequence[str | Grid]:
        return text.summary(self)

    def records(self) -> Sequence[Record]:
        rows = [(one.group or [None] * len(self.by), one.figures()) for one in self._every()]
        used = [key for key in rows[0][1] if any(row[key] is not None for _, row in rows)]
        keys = [f"by_{column}" if column in used else column for column in self.by]
        return [dict(zip(keys, x, strict=True)) | {k: row[k] for k in used} for x, row in rows]

    def _every(self) -> tuple[Assessment, ...]:
        return (*self.forecasters, *self.groups)

    def to_dict(self) -> dict[str, Any]:
        keys = ("rule", "n", "dropped", "labels", "by", "level", "assumption", "held_out_score")
        return {key: getattr(self, key) for key in keys} | {
            "forecasters": [one.figures() for one in self.forecasters],
            "groups": [
                {"group": dict(zip(self.by, one.group or (), strict=True)), **one.figures()}
                for one in self.groups
            ],
            "recalibration": self.recalibration and self.recalibration.to_dict(),
        }

    def to_save(self) -> object:
        return self.recalibration

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each forecaster's reliability diagram or, for ordered outcomes, its PIT."""
        ax = axes(ax)
        drawn: Axes = self.pictures()[0].draw(ax)  # type: ignore[assignment]
        return drawn

    def pictures(self) -> Sequence[Picture]:
        pictures = []

        def add(caption: str, draws: Sequence[Any]) -> None:
            if shown := draws[:_MOST_PICTURED]:
                more = f" These are the first {len(shown)}." if len(shown) < len(draws) else ""
                draw = functools.partial(plots.panels, shown)
                pictures.append(Picture(caption + more, draw, plots.panels_size(len(shown))))

        for some in self.forecasters, self.groups:
            named = [(text.title(one, len(self.forecasters)), one) for one in some]
            start = "" if some is self.forecasters else f"By {listing(self.by)}. "
            if self.ordered:
                add(
                    start + text.PIT,
                    [functools.partial(plots.pit, x, y.pit) for x, y in named if y.pit],
                )
            curves = [replace(y.reliability, name=x).plot for x, y in named if y.reliability]
            add(start + (text.RELIABILITY if len(self.labels) == 2 else text.TOP_LABEL), curves)
        for one in self.forecasters[:4]:
            if one.observed and one.expected:
                worst = text.by_discrepancy(np.array(one.observed), np.array(one.expected))
                curves = [one.by_outcome[self.labels[k]].plot for k in sorted(worst[:12])]
                add(text.each_outcome(one.name, len(self.labels) > 12), curves)
        return [*pictures, *(self.recalibration.pictures() if self.recalibration else ())]
