"""Reliability curves, and recalibration that applies to new forecasts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, plural
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats
from propriety.forecasts.inputs.request import Request
from propriety.forecasts.reliability.isotonic import Isotonic
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules import inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An isotonic fit of n cases has about n^(1/3) steps, so these bins are far finer than its steps.
_BINS = 2000


@dataclass(frozen=True, eq=False)
class Reliability:
    """How often the event happened at each forecast, by the isotonic (CORP) fit.

    Attributes:
        name: The forecaster.
        fit: The fitted steps.
        values: The forecasts that were made, thinned to at most 2,000.
        share: The share of the weight at or around each.
        size: The number of cases or, with weights, Kish's effective number.
    """

    name: str
    fit: Isotonic
    values: Floats
    share: Floats
    size: float

    @classmethod
    def of(cls, name: str, cases: Sorted, fit: Isotonic, size: float) -> Reliability:
        """Keep what a diagram needs of the cases, which may be many."""
        starts = cases.cuts(math.ceil(len(cases) / _BINS))
        middles = (starts + np.append(starts[1:], len(cases)) - 1) // 2
        weight = cases.sizes(starts)
        return cls(name, fit, cases.forecasts(middles), weight / weight.sum(), size)

    def band(
        self, level: float = 0.9, *, resamples: int = 400, seed: int | None = 0
    ) -> tuple[Floats, Floats]:
        """Where the curve would lie, at each of ``values``, if the forecaster were calibrated.

        Outcomes are drawn independently from the forecasts themselves, and fitted again. The band
        holds at each forecast apart, not at all at once.

        Returns:
            The lower and upper limits.
        """
        if not 0 < level < 1 or resamples < 1:
            raise InputError(
                f"level must lie in (0, 1) and resamples be positive, not {level} and {resamples}."
            )
        from scipy.optimize import isotonic_regression

        counts = np.diff(np.rint(self.share.cumsum() * max(self.size, 1)), prepend=0).astype(int)
        x, counts = self.values[counts > 0], counts[counts > 0]
        rates = np.random.default_rng(seed).binomial(counts, x, (resamples, len(x))) / counts
        fits = [isotonic_regression(row, weights=counts).x for row in rates]
        lower, upper = np.quantile(fits, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return np.interp(self.values, x, lower), np.interp(self.values, x, upper)

    def plot(self, ax: Axes | None = None, *, level: float = 0.9, seed: int | None = 0) -> Axes:
        """Draw the curve, its consistency band and a histogram of the forecasts."""
        from propriety.forecasts import plots

        return plots.reliability(self, ax, level, seed)


@result
class Recalibration(Result):
    """A rising map from a forecaster's probabilities to the event's frequency. Call it on new ones.

    It is linear between its knots and flat beyond them.

    Attributes:
        forecast: The knots, increasing.
        probability: The value at each.
        n: The number of cases that it was fitted to.
        prior: The weight, in cases, of the pseudo-observation at each end.
        dropped: The number of rows that were left out.
    """

    forecast: Floats
    probability: Floats
    n: int
    prior: float
    dropped: int = 0

    def __call__(self, forecast: ArrayLike) -> Floats:
        """The recalibrated probabilities of the event, in the shape of the forecasts."""
        p = inputs.probabilities(forecast, "forecast")
        if (
            p.ndim == 2
            and p.shape[1] > 1
            and (abs(p.sum(axis=1) - 1) <= inputs.SUM_TOLERANCE).all()
        ):
            raise InputError(
                "A recalibration takes the event's probability alone, but each of these rows sums "
                "to 1, as if it had a column for each outcome. Give one column, such as p[:, 1]."
            )
        # Scaling by a power of two is exact, and keeps slopes between subnormal knots finite.
        mapped: Floats = np.interp(p * 2.0**100, self.forecast * 2.0**100, self.probability)
        return mapped

    def summary(self) -> Sequence[str | Grid]:
        return [
            f"Fitted to {plural(self.n, 'case')}, this recalibration turns forecasts into "
            f"probabilities from {self.probability[0]:.3g} to {self.probability[-1]:.3g}.",
            Grid(self.records()),
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"n": self.n, "dropped": self.dropped, **super().to_dict()}

    def records(self) -> Sequence[Record]:
        knots = zip(self.forecast.tolist(), self.probability.tolist(), strict=True)
        return [{"forecast": x, "probability": y} for x, y in knots]

    def pictures(self) -> Sequence[Picture]:
        return [Picture("The probability that replaces each forecast.", self.plot, (4.6, 4.4))]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the map against the diagonal."""
        from propriety.forecasts import plots

        return plots.recalibration(self, ax)


def recalibrate(
    outcome: Any,
    forecast: Any,
    weight: Any = None,
    *,
    data: Any = None,
    labels: Sequence[Any] | None = None,
    event: Any = None,
    prior: float = 0.5,
    invalid: Literal["refuse", "drop"] = "refuse",
) -> Recalibration:
    """Fit the isotonic recalibration of one forecaster of one event.

    Plain isotonic regression is the best rising map on these cases under every proper rule, but it
    mostly ends in exactly 0 and 1, where one miss on new data makes the log score infinite. So
    ``prior`` of an event is first added at the lowest forecast, and as much of a non-event at the
    highest. That moves the end steps by about ``prior`` over their number of cases.

    Args:
        outcome: What happened. It and the other inputs are as in ``evaluate``.
        forecast: One forecaster's probabilities.
        weight: Each case's importance.
        data: A table, if the inputs name its columns.
        labels: The outcomes' names.
        event: The outcome whose probability is recalibrated.
        prior: Each pseudo-observation's weight, in cases of mean weight; 0 for the plain fit.
        invalid: ``"drop"`` drops and counts the rows that would be refused.

    Examples:
        >>> fitted = recalibrate([0, 0, 1, 0, 1, 1], [0.1, 0.1, 0.5, 0.6, 0.9, 0.9])
        >>> fitted([0.0, 0.55, 1.0])
        array([0.2, 0.5, 0.8])
    """
    if not 0 <= prior <= 1e15:
        raise InputError(f"prior must be a number of cases, 0 or more, not {prior}.")
    cases = Request(outcome, forecast, weight, labels, event, invalid=invalid).read(data)
    if len(cases.forecasts) > 1:
        raise InputError(f"Recalibrate one forecaster at a time, not {listing(cases.forecasts)}.")
    if not cases.binary:
        raise InputError(
            f"Recalibration is for one event, and these forecasts have {len(cases.labels)} "
            "outcomes. Choose one against the rest with event=."
        )
    record = cases.sorted(*cases.forecasts)
    if pseudo := prior * (1.0 if cases.weight is None else cases.weight.mean()):
        ends = Sorted.of(np.array([True, False]), record.forecasts([0, -1]), np.full(2, pseudo))
        record = Sorted.merge([record, ends])
    x, y = Isotonic.of(record).knots()
    return Recalibration(
        forecast=x,
        probability=y,
        n=len(cases),
        prior=prior,
        dropped=cases.left_out,
        notes=cases.all_notes,
    )
