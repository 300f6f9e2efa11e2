"""Lower bounds on the unseen from two neighbouring frequencies, whatever the mixture of rates.

If p(y) is a mixture of c(y)·θ^y, the ratios q(y + 1)/q(y) of q = f/c cannot fall, by the
Cauchy-Schwarz inequality. So for k < a, q(k) ≥ q(a)^(d + 1)/q(a + 1)^d, where d = a - k. With a = 1
this is Chao's f1²/2f2, and with a = 2 it is (2/9)·f2³/f3², which reads no single captures.
"""

from __future__ import annotations

import numpy as np

from propriety._base.types import Floats
from propriety.population.units import CapturedUnits


def bound(units: CapturedUnits, lowest: int, counted: int = 1) -> tuple[Floats, Floats]:
    """The units caught fewer than ``counted`` times, and the variance of that estimate's error.

    Both are for the whole, and then each stratum. The bound reads f(lowest) and f(lowest + 1).
    The corrected form takes falling powers of the first and rising powers of the second plus 1,
    which removes nearly all the bias. Chao's own takes it only where no unit was caught twice.
    """
    strata = slice(bool(units.strata), None)
    fewer, more = (units.totals(units.frequency * (units.y == lowest + i))[strata] for i in (0, 1))
    corrected, ways = (more == 0) | (lowest > 1), units.law.ways
    distances = lowest - np.arange(counted)
    each = []
    for d in distances.tolist():
        above = np.prod([np.maximum(fewer - i * corrected, 0) for i in range(d + 1)], axis=0)
        below = np.prod([more + (i + 1) * corrected for i in range(d)], axis=0)
        constant = ways(lowest - d) * ways(lowest + 1) ** d / ways(lowest) ** (d + 1)
        each.append(constant * above / below)
    # The delta method for Poisson frequencies, with the variance of the unseen themselves.
    unseen, slope = np.sum(each, axis=0), distances @ np.array(each)
    variance = unseen + (slope + unseen) ** 2 / np.maximum(fewer, 1) + slope**2 / (more + corrected)
    parts = 1 + len(units.strata)
    return np.append(unseen.sum(), unseen)[:parts], np.append(variance.sum(), variance)[:parts]
