"""Evidence that stays valid however often one looks, for a sum of differences in [-1, 1].

S is the sum, and V the sum of the squared distances of the differences from the mean of those known
beforehand. With c = 2 and ψ(λ) = (-log(1 - cλ) - cλ)/c², exp(λS - ψ(λ)V) is a supermartingale when
the expected differences sum to at most 0. The e-value is its gamma mixture over λ (Choe and
Ramdas's comparison of sequential forecasters), and by Ville's inequality it ever reaches 1/α with
probability at most α.

Forecasts made h steps ahead form h interleaved series that do not overlap. The geometric mean of
their supermartingales is that of S/h and V/h, and is at most the largest of them, which ever
reaches h/α with probability at most α. So the e-value is E(S/h, V/h)/h.
"""

from __future__ import annotations

import math

import numpy as np

from propriety._base.types import Floats

_RANGE = 2.0
_TIGHTEST_AT = 10.0  # The V at which the interval is narrowest. It must be fixed beforehand.


def log_e_value(total: Floats, spread: Floats, alpha: float, horizon: int) -> Floats:
    """ln E, for the evidence against a mean of 0 on the side of the sum S.

    With r = ρ/c², a = (V + ρ)/c², z = a + |S|/c and P the regularised lower incomplete gamma
    function, it is g(a, z) - g(r, r), where g(a, z) = ln Γ(a) + ln P(a, z) - a·ln z + z.
    """
    from scipy.special import gammainc, gammaln

    def g(a: Floats | float, z: Floats | float) -> Floats:
        return np.asarray(gammaln(a) + np.log(gammainc(a, z)) - a * np.log(z) + z)

    odds = 2 * math.log(1 / alpha)
    r = _TIGHTEST_AT / (odds + math.log1p(odds)) / _RANGE**2
    a = np.maximum(spread / horizon, 1.0) / _RANGE**2 + r
    return g(a, a + np.abs(total) / horizon / _RANGE) - g(r, r) - math.log(horizon)


def margin(spread: Floats, alpha: float, horizon: int) -> Floats:
    """The sum at which E reaches 2/α, by bisection. S ± it holds the expected sum at all times."""
    target = math.log(2 / alpha)
    low, high = np.zeros_like(spread), 20 * (np.sqrt(horizon * spread) + 5 * horizon)
    for _ in range(48):
        middle = (low + high) / 2
        short = log_e_value(middle, spread, alpha, horizon) < target
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.asarray(high)
