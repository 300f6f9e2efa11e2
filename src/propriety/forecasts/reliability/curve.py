"""The reliability curve of a forecaster of one event, and its consistency band."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats
from propriety.forecasts.reliability.isotonic import Isotonic
from propriety.forecasts.reliability.tally import Sorted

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
        from propriety.forecasts.reliability import plots

        return plots.reliability(self, ax, level, seed)
