"""The moments of each row's count, which a fit is checked against."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from propriety._base.types import Floats

_LEAST_KEPT = 1e-9  # With less probability left than this, subtraction has lost the moments.


class Moments(NamedTuple):
    """For each row: the mean, the central moments of orders 2 to 4, and log p(0)."""

    mean: Floats
    variance: Floats
    third: Floats
    fourth: Floats
    log_zero: Floats

    @classmethod
    def of(cls, mean: Floats, variance: Floats, log_zero: Floats) -> Moments:
        """With the higher moments of a family whose variance is V(μ) = μ + cμ².

        Its cumulants are V·V' and V·(V'² + V·V''). That is exact for Poisson, binomial, geometric
        and negative binomial counts. For others it serves to judge the chance error of a variance.
        """
        ratio = variance / np.maximum(mean, 1e-300)
        slope = 2 * ratio - 1
        fourth = variance * (slope**2 + 2 * ratio * (ratio - 1) + 3 * variance)
        return cls(mean, variance, variance * slope, fourth, log_zero)

    def mixed(self, share: Floats | float, masses: Iterable[tuple[float, Floats]]) -> Moments:
        """Those of ``share`` times this distribution plus a mass at each count, normalised.

        A negative mass takes a count out, so this both truncates and changes the chance of 0.
        """
        about_mean = [np.ones(len(self.mean)), np.zeros(len(self.mean)), *self[1:4]]
        sums, zero = share * np.array(about_mean), share * np.exp(self.log_zero)
        for count, mass in masses:
            zero = zero + mass * (count == 0)
            for row in sums:
                row += mass
                mass = mass * (count - self.mean)
        total = np.where(sums[0] > _LEAST_KEPT * share, sums[0], np.nan)
        a, b, c, d = sums[1:] / total
        square = a * a
        third, fourth = c - a * (3 * b - 2 * square), d - 4 * a * c + square * (6 * b - 3 * square)
        log_zero = np.log(np.maximum(zero, 0.0) / total)
        return Moments(self.mean + a, np.maximum(b - square, 0.0), third, fourth, log_zero)
