"""The compiled sum over many count forecasts. ``Counts`` sums a few with NumPy."""

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Floats


@kernel
def panjer_sums(y: Floats, a: Floats, b: Floats, tolerance: float, room: int) -> Floats:
    """Σp² and the ranked score, where p(k + 1)/p(k) = (a + bk)/(k + 1) with 0 ≤ b < 1.

    Weights are built outwards from 1 at the mode. If no later ratio exceeds r, the tail beyond a
    weight w adds at most w/(1 - r)² to the score, and the sum stops when that is within the
    tolerance. A case that needs more than ``room`` counts on either side is left as NaN.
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
