"""The COM-Poisson likelihood, compiled."""

import math
from typing import TypeAlias

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Floats

_TABLED = 2048
_LOGS = np.log(np.arange(1.0, _TABLED + 1))  # log(k + 1)
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(_TABLED)])
_NEGLIGIBLE = 1e-17
_DEGREE = 96  # Enough for Poisson means up to 30.

_Sums: TypeAlias = tuple[float, float, float, float, float, float]
"""Of w(k)/w(mode) times 1, d, f, d², d·f and f², where d = k - mode and f = log(k!/mode!)."""


@kernel
def _log_factorial(k: float) -> float:
    return float(_LOG_FACTORIALS[int(k)]) if k < _TABLED else math.lgamma(k + 1)


@kernel
def _plus(sums: _Sums, w: float, d: float, f: float) -> _Sums:
    s, sd, sf, sdd, sdf, sff = sums
    return s + w, sd + w * d, sf + w * f, sdd + w * d * d, sdf + w * d * f, sff + w * f * f


@kernel
def _polynomials(nu: float, lowest: int) -> tuple[Floats, Floats]:
    """The sums about ``lowest`` as polynomials in λ, and the largest η that each degree serves.

    Degree d serves if its term is under exp(-42) of an earlier one. The ratios that follow are
    then under 2/3, so the rest of the series is lost in rounding.
    """
    coefficients, reach = np.zeros((_DEGREE, 6)), np.full(_DEGREE, -np.inf)
    logs = _LOG_FACTORIALS[lowest : lowest + _DEGREE] - _LOG_FACTORIALS[lowest]
    for d in range(_DEGREE):
        reach[d] = reach[d - 1]
        if nu * logs[d] < 600:
            terms = _plus((0.0, 0.0, 0.0, 0.0, 0.0, 0.0), math.exp(-nu * logs[d]), 1.0 * d, logs[d])
            for j in range(6):
                coefficients[d, j] = terms[j]
            for j in range(d - 1):
                reach[d] = max(reach[d], (nu * (logs[d] - logs[j]) - 42) / (d - j))
    return coefficients, reach


@kernel
def _by_horner(rate: float, coefficients: Floats, degree: int) -> _Sums:
    s = sd = sf = sdd = sdf = sff = 0.0
    for d in range(degree, -1, -1):
        c = coefficients[d]
        s, sd, sf = s * rate + c[0], sd * rate + c[1], sf * rate + c[2]
        sdd, sdf, sff = sdd * rate + c[3], sdf * rate + c[4], sff * rate + c[5]
    return s, sd, sf, sdd, sdf, sff


@kernel
def _from_table(rate: float, powers: Floats, mode: int, lowest: int) -> _Sums:
    """The sums, by the ratios λ·(k + 1)^-ν; infinite if they run past the table."""
    sums, w, f = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0), 1.0, 0.0
    for k in range(mode - 1, lowest - 1, -1):
        w, f = w / (rate * powers[k]), f - _LOGS[k]
        sums = _plus(sums, w, k - mode, f)
    w, f = 1.0, 0.0
    for k in range(mode, _TABLED):
        ratio = rate * powers[k]
        w, f = w * ratio, f + _LOGS[k]
        sums = _plus(sums, w, k + 1 - mode, f)
        if w < _NEGLIGIBLE * (1 - ratio):
            return sums
    return _plus(sums, np.inf, 0.0, 0.0)


@kernel
def _term_by_term(eta: float, nu: float, mode: float, lowest: float, widest: float) -> _Sums:
    """The sums, for any distribution; infinite if they need more than ``widest`` terms.

    A wide bell is summed at three points to a standard deviation. By Poisson's summation formula,
    that errs by about exp(-18π²).
    """
    spread = math.sqrt(mode / nu) if mode > 100 and nu > 0 else 0.0
    stride = np.floor(spread / 3) if spread > 12 and mode - 12 * spread > lowest else 1.0
    sums, at_mode = (stride, 0.0, 0.0, 0.0, 0.0, 0.0), _log_factorial(mode)
    for step in (stride, -stride):
        d, w = step, 1.0
        while mode + d >= lowest:
            f = _log_factorial(mode + d) - at_mode
            before, w = w, math.exp(eta * d - nu * f)
            sums = _plus(sums, w * stride, d, f)
            if w < _NEGLIGIBLE * (1 - w / before):
                break
            if not d < widest * stride or (nu <= 0 and w >= before):
                return _plus(sums, np.inf, 0.0, 0.0)
            d += step
    return sums


@kernel
def com_poisson_likelihood(
    y: Floats, eta: Floats, nu: Floats, lowest: float, widest: float
) -> Floats:
    """(6, rows): -log p(y), its gradient in (η, ν), and the three entries of its Hessian.

    With weights w(k) = exp(ηk - ν·log k!) from ``lowest`` up, the gradient is the mean of
    (k, -log k!) less its observed value, and the Hessian is its covariance. The sums run outwards
    from the mode until a geometric series bounds the rest by 1e-17 of the mode's weight; short ones
    under a shared ν are polynomials in λ. If a row needs more than ``widest`` terms, every result
    is infinite.
    """
    found = np.empty((6, len(y)))
    shared = len(y) > 0 and 0 <= nu[0] < 50 and (nu == nu[0]).all()
    powers = np.exp(-nu[0] * _LOGS) if shared else _LOGS
    short = shared and nu[0] < 8 and lowest < 100
    coefficients, reach = _polynomials(nu[0] if short else 1.0, int(lowest) if short else 0)
    for i in range(len(y)):
        mode = lowest
        if short and eta[i] < reach[-1]:
            degree = 0
            for d in range(_DEGREE):  # Counting has no branch to mispredict, as a search would.
                degree += reach[d] <= eta[i]
            sums = _by_horner(math.exp(eta[i]), coefficients, degree)
        else:
            if eta[i] >= 0:
                mode = max(np.floor(math.exp(eta[i] / nu[i])), lowest) if nu[i] > 0 else np.inf
            sums = (np.inf, 0.0, 0.0, 0.0, 0.0, 0.0)
            if shared and mode < 200:
                sums = _from_table(math.exp(eta[i]), powers, int(mode), int(lowest))
            if sums[0] == np.inf and mode < 2.0**52:
                sums = _term_by_term(eta[i], nu[i], mode, lowest, widest)
        s, sd, sf, sdd, sdf, sff = sums
        if s == np.inf:
            return np.full_like(found, np.inf)
        mean_d, mean_f, gap = sd / s, sf / s, _log_factorial(mode) - _log_factorial(y[i])
        found[0, i] = math.log(s) + eta[i] * (mode - y[i]) - nu[i] * gap
        found[1, i] = mode - y[i] + mean_d
        found[2, i] = -(gap + mean_f)
        found[3, i] = sdd / s - mean_d * mean_d
        found[4, i] = mean_d * mean_f - sdf / s
        found[5, i] = sff / s - mean_f * mean_f
    return found
