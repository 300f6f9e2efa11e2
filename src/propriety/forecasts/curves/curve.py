"""The Murphy curve: a forecaster's mean loss in every decision that has one threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, plural
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats
from propriety.forecasts.curves.envelope import lowest_ranges, witness
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.keywords import (
    ReadingOptions,
    reads_forecasts,
)
from propriety.forecasts.inputs.request import Request
from propriety.forecasts.inputs.text import AS_AN_EVENT
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules import inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Scale: TypeAlias = Literal["loss", "net_benefit", "relative_value"]


def thresholds(q: ArrayLike) -> Floats:
    """Checked thresholds."""
    values = inputs.numbers(q, "A threshold")
    if (bad := ~((values >= 0) & (values <= 1))).any():
        raise InputError(f"A threshold must lie in [0, 1], not {listing(values[bad].tolist())}.")
    return values


def _ratio(top: Floats, bottom: Floats) -> Floats:
    ratio: Floats = np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)[()]
    return ratio


def _running_errors(ordered: Sorted) -> tuple[Floats, Floats, Floats]:
    """0 and each forecast, with the misses and false alarms up to it. The keys are overwritten."""
    keys, weight = ordered.keys, ordered.weight
    knots, misses = np.zeros(len(keys) + 1), np.zeros(len(keys) + 1)
    np.right_shift(keys, 1, out=knots[1:].view(np.uint64))
    happened = np.bitwise_and(keys, 1, out=keys).view(np.int64)
    if weight is None:  # One sum of integers gives both counts, and is the quickest there is.
        misses[1:] = np.cumsum(happened, out=happened)
        alarms = np.arange(len(keys) - misses[-1], -misses[-1] - 1, -1, dtype=float)
        alarms += misses
    else:  # False alarms are summed from the top, so that they fall to exactly 0.
        events, alarms = happened * weight, np.zeros(len(keys) + 1)
        np.cumsum(events, out=misses[1:])
        np.cumsum((weight - events)[::-1], out=alarms[-2::-1])
    return knots, misses, alarms


@result
class MurphyCurve(Result):
    """The mean loss of acting when the forecast is above q, as a function of q. See ``murphy``.

    From each knot up to the next the curve is the line ((1 - q)·misses + q·false_alarms)/total.

    Attributes:
        name: The forecaster.
        n: The number of cases.
        knots: 0 and the distinct forecasts, in increasing order.
        misses: At each knot, the weight of the events whose forecast is not above it.
        false_alarms: At each knot, the weight of the other cases whose forecast is above it.
        total: The weight of all cases.
        rounding: A bound on the relative error of those sums.
        dropped: The number of rows that were left out.
    """

    name: str
    n: int
    knots: Floats
    misses: Floats
    false_alarms: Floats
    total: float
    rounding: float
    dropped: int = 0

    @classmethod
    def of(cls, cases: Cases, name: str, code: int = 1, notes: tuple[str, ...] = ()) -> MurphyCurve:
        """One forecaster's curve, for the outcome ``cases.labels[code]`` against the rest."""
        ordered = Sorted.of(cases.happened(code), cases.chance(name, code), cases.weight)
        knots, misses, alarms = _running_errors(ordered)
        total = float(misses[-1] + alarms[0])
        if not (last := np.append(knots[1:] != knots[:-1], True)).all():
            knots, misses, alarms = knots[last], misses[last], alarms[last]
        additions = 0 if cases.weight is None else len(cases)  # Counts add up exactly.
        return cls(
            name=name,
            n=len(cases),
            knots=knots,
            misses=misses,
            false_alarms=alarms,
            total=total,
            rounding=(8 + additions) * float(np.finfo(float).eps),
            dropped=cases.left_out,
            notes=notes,
        )

    @property
    def base_rate(self) -> float:
        """The share of cases in which the event happened."""
        return float(self.misses[-1] / self.total)

    def errors(self, q: Floats) -> tuple[Floats, Floats]:
        """The weights of the misses and of the false alarms at checked thresholds."""
        piece = self.knots.searchsorted(q, "right") - 1
        return self.misses[piece], self.false_alarms[piece]

    def __call__(self, q: ArrayLike) -> Floats:
        """The mean loss: q for each false alarm and 1 - q for each miss."""
        at = thresholds(q)
        misses, alarms = self.errors(at)
        loss: Floats = ((1 - at) * misses + at * alarms) / self.total
        return loss

    def net_benefit(self, q: ArrayLike) -> Floats:
        """(Hits - false alarms·q/(1 - q))/cases, as in a decision curve. It is NaN at q = 1."""
        at = thresholds(q)
        misses, alarms = self.errors(at)
        benefit: Floats = (self.misses[-1] - misses - _ratio(at * alarms, 1 - at)) / self.total
        return benefit

    def treat_all(self, q: ArrayLike) -> Floats:
        """The net benefit of always acting. That of never acting is 0."""
        return self.constant(1.0).net_benefit(q)

    def without_forecast(self, q: ArrayLike) -> Floats:
        """The mean loss of the better of always acting and never acting."""
        at = thresholds(q)
        loss: Floats = np.minimum(at * (1 - self.base_rate), (1 - at) * self.base_rate)
        return loss

    def relative_value(self, q: ArrayLike) -> Floats:
        """The relative economic value at cost-loss ratio q: 1 - loss/loss without a forecast.

        It is 1 for a perfect forecast, and NaN where no forecast could help.
        """
        return 1 - _ratio(self(q), self.without_forecast(q))

    def beats_at(self, other: MurphyCurve) -> float | None:
        """A threshold at which this curve is below another of the same cases, if there is one.

        Every threshold is considered. Differences that rounding can explain are ties.
        """
        ours, theirs = ([curve.total, curve.misses[-1]] for curve in (self, other))
        if not np.allclose(ours, theirs, rtol=4 * max(self.rounding, other.rounding), atol=0):
            raise InputError(
                "Curves can be compared only on the same cases with the same weights, but these "
                f"have {self.n:,} and {other.n:,} cases, of base rates {self.base_rate:.6g} and "
                f"{other.base_rate:.6g}. pr.compare finds the cases that forecasters share."
            )
        return witness(self, other)

    def dominates(self, other: MurphyCurve) -> bool:
        """Whether this curve is nowhere above the other, and somewhere below it.

        Then no proper rule prefers the other forecaster on these cases.
        """
        return other.beats_at(self) is None and self.beats_at(other) is not None

    def at(self, q: ArrayLike) -> list[Record]:
        """The loss, net benefit and relative value, a mapping a threshold."""
        where = thresholds(q).ravel()
        columns = where, self(where), self.net_benefit(where), self.relative_value(where)
        keys = "q", "loss", "net_benefit", "relative_value"
        return [dict(zip(keys, row, strict=True)) for row in np.transpose(columns).tolist()]

    def to_dict(self) -> dict[str, Any]:
        return {"n": self.n, "dropped": self.dropped, **super().to_dict()}

    def records(self) -> Sequence[Record]:
        """The curve at each knot."""
        return self.at(self.knots)

    def summary(self) -> Sequence[str | Grid]:
        start, stop, best = lowest_ranges([self, self.constant(self.base_rate)])
        helps = (stop - start)[~best[1]].sum()
        return [
            f"On {plural(self.n, 'case')}, acting on {self.name} loses less than acting on the "
            f"base rate of {self.base_rate:.3g} at {helps:.0%} of thresholds.",
            Grid(self.at(np.arange(1, 10) / 10)),
        ]

    def constant(self, p: float, name: str = "constant") -> MurphyCurve:
        """The curve of forecasting p for all these cases. At 1 one always acts, and at 0 never."""
        events, pieces = self.misses[-1], slice(0 if p else 1, None)
        return MurphyCurve(
            name=name,
            n=self.n,
            knots=np.array([0.0, p])[pieces],
            misses=np.array([0.0, events])[pieces],
            false_alarms=np.array([self.total - events, 0.0])[pieces],
            total=self.total,
            rounding=self.rounding,
        )

    def plot(self, ax: Axes | None = None, *, scale: Scale = "loss") -> Axes:
        """Draw the curve as ``"loss"``, ``"net_benefit"`` or ``"relative_value"``."""
        from propriety.forecasts.curves.plots import draw_curves

        return draw_curves([self], ax, scale)

    def pictures(self) -> Sequence[Picture]:
        return [Picture("The mean loss at each decision threshold. Lower is better.", self.plot)]


@reads_forecasts
def murphy(
    outcome: Any,
    forecast: Any,
    weight: Any = None,
    *,
    data: Any = None,
    **reading: Unpack[ReadingOptions],
) -> MurphyCurve:
    """One forecaster's exact Murphy curve, from one sort and with no grid.

    At threshold q one acts when the forecast is above q. A false alarm costs q and a miss 1 - q,
    and the curve is the mean cost. A proper rule's mean score is the integral of this curve
    against the rule's measure: twice the area under it is the Brier score.

    The arguments are those of ``evaluate``. With three or more outcomes, ``event`` says which one
    is set against the rest.

    Examples:
        >>> curve = murphy([1, 0], [0.6, 0.3])
        >>> float(curve(0.2)), float(curve.net_benefit(0.2))
        (0.1, 0.375)
    """
    request, data = Request(outcome, forecast, weight, independent=True, **reading).flattened(data)
    cases = request.read(data)
    if len(cases.forecasts) > 1:
        raise InputError(
            f"murphy takes one forecaster, not {listing(map(repr, cases.forecasts))}. For "
            "several, use pr.compare(outcome, forecasts).curves."
        )
    if cases.counts:
        raise InputError(f"A Murphy curve is for one event. {AS_AN_EVENT}")
    if not cases.binary:
        raise InputError(
            f"A Murphy curve is for one event, and the outcomes are {listing(cases.labels)}. Say "
            "which is set against the rest with event=."
        )
    (name,) = cases.forecasts
    return MurphyCurve.of(cases, name, notes=cases.all_notes)
