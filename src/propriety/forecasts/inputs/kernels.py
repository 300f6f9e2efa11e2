"""Compiled sums over many count forecasts. ``Counts`` sums a few with NumPy.

Both give Σp² and the ranked score, as (n, 2), for distributions in which p(k + 1)/p(k) is
(a + bk)/(k + 1) with 0 ≤ b < 1. Both leave NaN for a case that needs more terms than they allow.
"""

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Floats

_BLOCK = 32


@kernel
def sums_from_zero(y: Floats, a: Floats, b: Floats, tolerance: float, most: int) -> Floats:
    """For small counts: a block of cases goes up from 0 in step, so that the loop vectorises.

    It stops when every case has all but ``tolerance`` of its mass, or after ``most`` counts.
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


@kernel
def sums_from_mode(y: Floats, a: Floats, b: Floats, tolerance: float, room: int) -> Floats:
    """For any counts, a case at a time.

    Weights are built outwards from 1 at the mode. If no later ratio exceeds r, the tail beyond a
    weight w adds at most w/(1 - r)² to the score, and the sum stops when that is within the
    tolerance. It may take ``room`` counts on either side.
    """
    found, w = np.full((len(y), 2), np.nan), np.empty(2 * room + 1)
    for i in range(len(y)):
        mode = max(np.floor((a[i] - b[i]) / (1 - b[i])), 0.0)
        start, step = a[i], b[i]
        low = high = room
        w[room] = total = squares = weight = 1.0
        k = mode
        while high < 2 * room:
            ratio = (start + step * k) / (k + 1)
            weight *= ratio
            if weight < tolerance and weight < tolerance * (1 - max(ratio, step)) ** 2:
                break
            high, k = high + 1, k + 1
            w[high], total, squares = weight, total + weight, squares + weight * weight
        weight, k = 1.0, mode
        while k > 0 and low > 0:
            ratio = k / (start + step * (k - 1))
            weight *= ratio
            if weight < tolerance and weight < tolerance * (1 - ratio) ** 2:
                break
            low, k = low - 1, k - 1
            w[low], total, squares = weight, total + weight, squares + weight * weight
        if low == 0 or high == 2 * room:
            continue
        place = y[i] - mode + room
        cut, below, score = int(min(max(place, low), high)), 0.0, 0.0
        for j in range(low, cut):
            below += w[j]
            score += below * below
        above = 0.0
        for j in range(high, cut, -1):
            above += w[j]
            score += above * above
        found[i, 0], found[i, 1] = squares / total**2, score / total**2 + abs(place - cut)
    return found
