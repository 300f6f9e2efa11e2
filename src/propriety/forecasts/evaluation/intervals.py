"""Intervals for a mean score and for a ratio of two, from moments that add up over batches.

Scores are skewed, so a sample whose mean is too low also looks too steady. As Wilson's interval
for a proportion does, these use the variance that the mean would have at each value tested. Tilting
the cases to move their mean by δ changes its variance from V to about V + δ·M/V, where M is its
third cumulant. docs/methods/scoring.md has the simulations.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from propriety._base.types import Floats

# Wilson's interval takes all of the change in variance, and a Cornish-Fisher expansion about 3/4.
_TILT = 0.9
# The skewness counts this fraction of a case at the rule's extreme, in case none has been seen.
# Both constants were chosen by simulation.
_UNSEEN = 0.06


class Cumulants(NamedTuple):
    """The variance and third cumulant of an estimate, for each group."""

    variance: Floats
    third: Floats

    def slope(self, unseen: Floats | float = 0.0) -> Floats:
        """How fast the variance grows with the mean. ``unseen`` is an extreme case's influence."""
        limit = self.variance * np.sqrt(self.variance)  # Only rounding can exceed this.
        square = _UNSEEN * unseen * unseen
        third = np.clip(self.third, -limit, limit) + square * unseen
        return np.nan_to_num(_TILT * third / (self.variance + square), posinf=0, neginf=0)


def student(df: Floats, tail: float) -> Floats:
    """The value that Student's t exceeds with probability ``tail``.

    From 50 degrees of freedom, Fisher's series in 1/df is good to about 1e-6 or better, which
    spares a small job the time that SciPy takes to import.
    """
    z = -NormalDist().inv_cdf(tail)
    terms = [
        1,
        np.polyval([1, 1], z * z) / 4,
        np.polyval([5, 16, 3], z * z) / 96,
        np.polyval([3, 19, 17, -15], z * z) / 384,
        np.polyval([79, 776, 1482, -1920, -945], z * z) / 92160,
    ]
    critical: Floats = z * np.polyval(np.array(terms[::-1], float), 1 / df)
    if (few := df < 50).any():
        from scipy.special import stdtrit

        critical[few] = -stdtrit(df[few], tail)
    return critical


def mean_limits(
    mean: Floats, moments: Cumulants, critical: Floats, below: Floats, above: Floats
) -> tuple[Floats, Floats]:
    """The roots of δ² = t²(V + δ·slope), as limits for the mean.

    ``below`` and ``above`` are the influences of one case with the best and the worst score.
    """
    square = critical * critical
    down, up = (square * moments.slope(unseen) / 2 for unseen in (below, above))
    spread = square * moments.variance
    return mean + down - np.sqrt(down * down + spread), mean + up + np.sqrt(up * up + spread)


def ratio_limits(
    ratio: Floats, moments: Cumulants, critical: Floats, covariance: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """Fieller's limits: the roots of δ² = t²(V + δ·slope - 2δ·covariance + δ²·noise).

    ``noise`` is the variance of the denominator over its square, and ``covariance`` that of the
    ratio with it. If the denominator cannot be told from 0, the ratio could be anything.
    """
    square = critical * critical
    lead, half = 1 - square * noise, square * (moments.slope() / 2 - covariance)
    root = np.sqrt(half * half + lead * square * moments.variance)
    lower, upper = ratio + (half - root) / lead, ratio + (half + root) / lead
    return np.where(lead <= 0, -np.inf, lower), np.where(lead <= 0, np.inf, upper)
