"""The incomplete beta integral, including the exponents at which it diverges at 1."""

import numpy as np
from scipy import special

from propriety._base.types import Floats
from propriety.rules.simplex import logistic, softplus

# The series below gains at least one bit a term.
_TERMS = 60


def incomplete_beta(s: float, b: float, t: Floats) -> Floats:
    """∫ u^(s-1)·(1 - u)^(b-1) du from 0 to the probability x with log-odds t; s > 0, b > -1.

    For b > 0 this is SciPy's regularised function times B(s, b). Otherwise it is x^s·(1 - x)^b/s ·
    ₂F₁(s + b, 1; s + 1; x), and near 1 the rest is integrated term by term from the binomial series
    of u^(s-1) in 1 - u.
    """
    b = b if abs(b) > 1e-100 else 0.0  # Nothing can tell it from 0, and 1/b could overflow.
    x, rest = logistic(t)
    value = np.empty_like(x)
    if b > 0:
        low = t <= 0
        value[low] = special.betainc(s, b, x[low])
        value[~low] = special.betaincc(b, s, rest[~low])
        value *= special.beta(s, b)
        return value

    def from_zero(x: Floats, rest: Floats) -> Floats:
        return np.asarray(x**s * rest**b / s * special.hyp2f1(s + b, 1, s + 1, x))

    # Within `edge` of 1, expand u^(s-1) in powers of 1 - u. That series alternates, and stays
    # free of cancellation only while (1 - u)·s is about 1 or less.
    edge = min(0.5, 1 / s)
    near = rest < edge
    value[~near] = from_zero(x[~near], rest[~near])
    log_ratio = -softplus(t[near]) - np.log(edge)
    lead = -log_ratio if b == 0 else -np.expm1(b * log_ratio) / b
    k = np.arange(1, _TERMS)
    terms = np.cumprod((k - s) / k * edge) / (b + k)
    # The first term has b + 1 near 0 when b is near -1, so it needs expm1 as well.
    second = -terms[0] * np.expm1((b + 1) * log_ratio)
    later = np.polynomial.polynomial.polyval(np.exp(log_ratio), terms[1:])
    tail = terms[1:].sum() - np.exp((b + 2) * log_ratio) * later
    value[near] = from_zero(np.array(1 - edge), np.array(edge)) + edge**b * (lead + second + tail)
    return value
