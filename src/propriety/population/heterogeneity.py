"""The score test of whether units differ in how easily they are caught."""

import math
from dataclasses import dataclass

import numpy as np

from propriety.population.methods import Rates
from propriety.population.units import Units

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Heterogeneity:
    """A one-sided test of the truncated Poisson model against any small mixture of rates.

    Attributes:
        statistic: Standard normal if units with the same covariates share a rate; large if not.
        p_value: Its upper tail.
    """

    statistic: float
    p_value: float

    @property
    def found(self) -> bool:
        """Whether the test rejects a shared rate at the 5% level."""
        return self.p_value < SIGNIFICANCE


def score_test(units: Units, ml: Rates) -> Heterogeneity | None:
    """The test at the maximum-likelihood fit, or None if the data say nothing on the matter.

    Let each rate λ be multiplied by a factor of mean 1 and variance v. Twice the slope of a unit's
    log-likelihood at v = 0 is (y - λ)² - y + λ²·r, where r is the odds against being caught. Its
    variance loses the part that the coefficients' scores explain.
    """
    y, f, rate, odds = units.y, units.frequency, ml.rate, ml.unseen
    slope = f @ ((y - rate) ** 2 - y + rate**2 * odds)
    own = f @ (rate**2 * (1 + odds) * (2 - rate**2 * odds))
    shared = (f * rate**3 * odds * (1 + odds)) @ units.covariates.matrices[0]
    variance = own - shared @ ml.bread @ shared
    if not variance > 1e-12 * own:
        return None
    statistic = float(slope / np.sqrt(variance))
    return Heterogeneity(statistic, math.erfc(statistic / math.sqrt(2)) / 2)
