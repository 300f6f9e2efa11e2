"""Score tests of one shared rate: do units differ, and are there too many single captures?"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.types import Floats

if TYPE_CHECKING:
    from propriety.population.rates import Rates

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Heterogeneity:
    """A one-sided score test of the model in which units with the same covariates share a rate.

    Attributes:
        statistic: Standard normal if they do; large if not.
        p_value: Its upper tail.
    """

    statistic: float
    p_value: float

    @property
    def found(self) -> bool:
        """Whether the test rejects a shared rate at the 5% level."""
        return self.p_value < SIGNIFICANCE


def mixture_test(ml: Rates, effect: float) -> Heterogeneity | None:
    """The test against any small mixture of rates, or None if the data say nothing on the matter.

    Let η vary among units with variance v. Twice the slope of log p(y) at v = 0 is
    h = (y - μ)² - σ², for which E[h] = 0, E[h(y - μ)] = κ₃ and E[h²] = κ₄ + 2σ⁴. Moments among the
    counts that the fit reads follow by taking out the terms of the smaller counts.

    Each parameter that is fitted lowers the sum of h by about half its variance over the summed
    information. That matters among many small strata, so it is put back for all but the first.
    """
    law, eta, lowest = ml.units.law, ml.eta, ml.method.lowest
    mean, p = law.rate(eta), law.chance(eta)
    variance = mean * (1 - p)
    smaller = np.arange(lowest)[:, None] - mean
    shares = np.array([law.share(eta, count, lowest) for count in range(lowest)])
    h, scale = smaller**2 - variance, 1 + shares.sum(axis=0)
    expected = -(shares * h).sum(axis=0)
    square = scale * variance * (1 - 6 * p * (1 - p) + 2 * variance)
    product = scale * variance * (1 - 2 * p) - (shares * h * smaller).sum(axis=0)
    units = ml.units
    extra = max(len(units.strata) * units.own_rates, len(units.design.names)) - 1
    return _test(
        ml,
        (units.y - mean) ** 2 - variance - expected,
        square - (shares * h**2).sum(axis=0) - expected**2,
        product - expected * law.lift(eta, lowest),
        effect,
        extra / 2 / max(float(units.frequency @ ml.derivatives[1]), 1e-300),
    )


def singles_test(ml: Rates, effect: float) -> Heterogeneity | None:
    """The test of the number of single captures against that which the fit expects."""
    law = ml.units.law
    once, mean = law.share(ml.eta, 1, 1), law.rate(ml.eta) + law.lift(ml.eta, 1)
    once = np.maximum(once, 1e-100)  # A single capture among rates of thousands is still in excess.
    return _test(ml, (ml.units.y == 1) - once, once * (1 - once), once * (1 - mean), effect)


def _test(
    ml: Rates, values: Floats, variances: Floats, with_count: Floats, effect: float, bias: float = 0
) -> Heterogeneity | None:
    """The sum's variance loses the part that the fit explains, and gains the design effect."""
    f = ml.units.frequency * ml.used
    variance = f @ variances - ml.explained(f * with_count, f * with_count)
    if not variance > 1e-9 * (f @ variances) > 0:
        return None
    statistic = float((f @ values + bias * variance) / np.sqrt(variance * effect))
    return Heterogeneity(statistic, math.erfc(statistic / math.sqrt(2)) / 2)
