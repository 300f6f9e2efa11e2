"""The COM-Poisson likelihood, compiled."""

import math

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Floats

_TABLED = 2048
_LOGS = np.log(np.arange(1.0, _TABLED + 1))  # log(k + 1)
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(_TABLED)])
_NEGLIGIBLE = 1e-17


@kernel
def _log_factorial(k: float) -> float:
    return float(_LOG_FACTORIALS[int(k)]) if k < _TABLED else math.lgamma(k + 1)


@kernel
def com_poisson_likelihood(
    y: Floats, eta: Floats, nu: Floats, lowest: float, widest: float
) -> Floats:
    """(6, rows): -log p(y), its gradient in (η, ν), and the three entries of its Hessian.

    With weights w(k) = exp(ηk - ν·log k!) from ``lowest`` up, the gradient is the mean of
    (k, -log k!) less its observed value, and the Hessian is its covariance. The sums run outwards
    from the mode until a geometric series bounds the rest by 1e-17 of the mode's weight. A wide
    bell is summed at three points to a standard deviation: by Poisson's summation formula that
    errs by about exp(-18π²). If a row needs more than ``widest`` terms, every result is infinite.
    """
    found = np.empty((6, len(y)))
    shared = len(y) > 0 and 0 < nu[0] < 50 and (nu == nu[0]).all()
    powers = np.exp(-nu[0] * _LOGS) if shared else _LOGS  # (k + 1)^-ν spares an exp a term.
    for i in range(len(y)):
        rate, tabled = math.exp(eta[i]), _TABLED if shared and abs(eta[i]) < 500 else 0
        mode = lowest
        if eta[i] >= 0:
            mode = max(np.floor(math.exp(eta[i] / nu[i])), lowest) if nu[i] > 0 else np.inf
        if not mode < 2.0**52:
            return np.full_like(found, np.inf)
        spread = math.sqrt(mode / nu[i]) if mode > 100 else 0.0
        stride = np.floor(spread / 3) if spread > 12 and mode - 12 * spread > lowest else 1.0
        at_mode = _log_factorial(mode)
        # Sums of w times 1, d, f, d², d·f and f², where d = k - mode and f = log(k!/mode!).
        s, sd, sf, sdd, sdf, sff = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for step in (stride, -stride):
            d, f, w = 0.0, 0.0, 1.0
            while mode + d + step >= lowest:
                edge = int(mode + min(d, d + step))
                d += step
                if stride == 1 and edge < tabled:
                    f += step * _LOGS[edge]
                    ratio = rate * powers[edge] if step > 0 else 1 / (rate * powers[edge])
                else:
                    f = _log_factorial(mode + d) - at_mode
                    ratio = math.exp(eta[i] * d - nu[i] * f) / w
                w *= ratio
                s, sd, sf = s + w, sd + w * d, sf + w * f
                sdd, sdf, sff = sdd + w * d * d, sdf + w * d * f, sff + w * f * f
                if w < _NEGLIGIBLE * (1 - ratio):
                    break
                if not d < widest * stride or (nu[i] <= 0 and ratio >= 1):
                    return np.full_like(found, np.inf)
        mean_d, mean_f, gap = sd / s, sf / s, at_mode - _log_factorial(y[i])
        found[0, i] = math.log(s * stride) + eta[i] * (mode - y[i]) - nu[i] * gap
        found[1, i] = mode - y[i] + mean_d
        found[2, i] = -(gap + mean_f)
        found[3, i] = sdd / s - mean_d * mean_d
        found[4, i] = mean_d * mean_f - sdf / s
        found[5, i] = sff / s - mean_f * mean_f
    return found
