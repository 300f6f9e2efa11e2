"""Critical values and p-values from Student's t, or without degrees of freedom from the normal."""

import math
from statistics import NormalDist

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats


def tail(level: float) -> float:
    """The probability on each side of an interval of this level."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    return (1 - level) / 2


def critical_value(level: float, df: Floats | float | None = None) -> Floats:
    """The standard errors from an estimate to each end of its interval: Student's t, or normal."""
    if df is None:
        return np.asarray(-NormalDist().inv_cdf(tail(level)))
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(df, tail(level)))


def p_value(statistic: Floats, df: Floats | float | None = None) -> Floats:
    """Two-sided p-values of estimates over their standard errors: Student's t, or normal."""
    if df is None:
        return np.asarray(np.vectorize(math.erfc, [float])(np.abs(statistic) / math.sqrt(2)))
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(df, -np.abs(statistic)))
