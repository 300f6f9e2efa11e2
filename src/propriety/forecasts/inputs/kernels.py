"""The compiled sum over many forecasts of small counts."""

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Floats

_BLOCK = 32


@kernel
def sums_from_zero(y: Floats, a: Floats, b: Floats, tolerance: float, most: int) -> Floats:
    """Σp² and the ranked score, as (n, 2), where p(k + 1)/p(k) = (a + bk)/(k + 1) and 0 ≤ b < 1.

    A block of cases goes up from 0 in step, so that the loop vectorises. It stops when every case
    has all but ``tolerance`` of its mass. One that has not after ``most`` counts is left as NaN.
    """
    found, work = np.full((len(y), 2), np.nan), np.empty((7, _BLOCK))
    p, below, squares, score, own, start, step = (
        work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    )  # fmt: skip
    for first in range(0, len(y), _BLOCK):
        size = min(_BLOCK, len(y) - first)
        for j in range(size):
            own[j], start[j], step[j] = y[first + j], a[first + j], b[first + j]
            p[j] = np.exp(start[j] * np.log1p(-step[j]) / step[j] if step[j] else -start[j])
            below[j] = squares[j] = score[j] = 0.0
        k, unfinished = 0.0, size
        while unfinished and k < most:
            unfinished = 0
            for j in range(size):
                mass, total, square, errors = p[j], below[j], squares[j], score[j]
                for more in range(8):
                    total += mass
                    error = total - 1.0 if own[j] <= k + more else total
                    square, errors = square + mass * mass, errors + error * error
                    mass *= (start[j] + step[j] * (k + more)) * (1 / (k + more + 1))
                p[j], below[j], squares[j], score[j] = mass, total, square, errors
                unfinished += total < 1 - tolerance
            k += 8
        for j in range(size):
            if below[j] >= 1 - tolerance:
                found[first + j, 0], found[first + j, 1] = squares[j], score[j] + max(own[j] - k, 0)
    return found
