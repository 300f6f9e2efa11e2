"""The one compiled loop over cases. It checks them, scores them and sums their scores.

Cases go through in blocks that stay in the cache. A first stage reduces each case to three
numbers: the probability of what happened, that of all other outcomes, and the sum of the others'
squares. A second applies the rule's formula to those. Neither subtracts nearly equal numbers, so
a tiny score keeps its relative accuracy.
"""

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Array
from propriety.rules.inputs import SUM_TOLERANCE

# The formulas, numbered as in ``losses.FORMULAS``.
_BRIER, _LOG, _SPHERICAL, _RANKED, _TABULATED = range(5)
_BLOCK = 1024
_FACTORS = 256
_WIDE = 64
_MANTISSA = 52


@kernel
def _read_events(y: Array, p: Array, hit: Array, miss: Array, squares: Array) -> bool:
    faults = False
    for i in range(len(y)):
        chance, event = np.float64(p[i]), y[i] == 1
        faults |= not ((chance >= 0) & (chance <= 1) & (event | (y[i] == 0)))
        wrong = 1 - chance if event else chance
        if len(squares):  # An empty array stands for a number that is not needed.
            squares[i] = wrong * wrong
        if len(hit):
            hit[i] = chance if event else 1 - chance
        if len(miss):
            miss[i] = wrong
    return not faults


@kernel
def _sums(values: Array) -> tuple[float, float, int]:
    """Their sum, that of their squares, and whether any is negative."""
    total, square, negative = 0.0, 0.0, False
    for k in range(len(values)):
        value = np.float64(values[k])
        total += value
        square += value * value
        negative |= bool(value < 0)
    return total, square, int(negative)


@kernel
def read_rows(y: Array, p: Array, ranked: bool, hit: Array, miss: Array, squares: Array) -> bool:
    """Rows are rescaled to sum to 1. If ``ranked``, the squares are those of cumulative errors."""
    count = p.shape[1]
    for i in range(len(y)):
        if not (0 <= np.float64(y[i]) < count and y[i] == int(y[i])):
            return False
        code, rest, square, faults = int(y[i]), 0.0, 0.0, 0
        if count < _WIDE:
            for k in range(count):
                chance = 0.0 if k == code else np.float64(p[i, k])
                rest += chance
                square += chance * chance
                faults += int(chance < 0)
        else:  # Two plain loops are quicker on a long row than one that skips an entry.
            left, right = _sums(p[i, :code]), _sums(p[i, code + 1 :])
            rest, square, faults = left[0] + right[0], left[1] + right[1], left[2] + right[2]
        # An entry above 1 shows in the squares. A valid row that trips this is left to NumPy.
        faults += (square > 1) | (p[i, code] < 0) | (p[i, code] > 1)
        if ranked:
            square, below, above = 0.0, 0.0, 0.0
            for k in range(count - 1):
                below += p[i, k]
                above += p[i, count - 1 - k]
                square += below * below * (k < code) + above * above * (count - 1 - k > code)
        if faults or not abs(rest + p[i, code] - 1) <= SUM_TOLERANCE:  # NaN fails too.
            return False
        hit[i], miss[i], squares[i] = p[i, code], rest, square
    for i in range(len(y)):
        scale = 1 / (hit[i] + miss[i])
        hit[i], miss[i], squares[i] = hit[i] * scale, miss[i] * scale, squares[i] * scale * scale
    return True


@kernel
def _minus_log(hit: Array, miss: Array, out: Array) -> None:
    """-ln x, written out because the compiler cannot vectorise calls to the C library.

    With x = 2^e·(1 + f) and 1 + f within a factor √2 of 1, ln x = e·ln 2 + 2·artanh(f/(2 + f)).
    Ten terms of artanh's series reach double precision. Where e = 0, f is known exactly as -miss.
    """
    for i in range(len(out)):
        tiny = hit[i] < 1e-300  # Subnormal numbers have no exponent of their own.
        bits = np.float64(hit[i] * 2.0**64 if tiny else hit[i]).view(np.int64)
        e = (bits - 0x3FE6A09E667F3BCD) >> _MANTISSA  # The bits of 1/√2.
        f = -miss[i] if e == 0 else np.int64(bits - (e << _MANTISSA)).view(np.float64) - 1
        s = f / (2 + f)
        z, series = s * s, 1 / 19
        for odd in range(17, 0, -2):
            series = series * z + 1 / odd
        value = np.float64(np.int32(64 * tiny - e)) * np.log(2.0) - 2 * s * series
        out[i] = value if hit[i] > 0 else np.inf


@kernel
def _summed_minus_log(hit: Array) -> float:
    """-Σ ln x = -ln Πx, which takes one logarithm for each run of cases.

    NaN if a product nears underflow, or is so near 1 that its rounding would show in the sum.
    """
    total = 0.0
    for start in range(0, len(hit), _FACTORS):
        factors, product = hit[start : start + _FACTORS], 1.0
        for i in range(len(factors)):
            product *= factors[i]
        if not 1e-290 < product < 0.5:
            return np.nan
        total -= np.log(product)
    return total


@kernel
def _look_up(table: Array, y: Array, hit: Array, miss: Array, out: Array) -> None:
    """Evaluate the polynomials of ``losses.tabulate``; NaN where there is none."""
    (octaves, steps), flat = table.shape[2:4], table.ravel()
    for i in range(len(out)):
        bits = np.float64(min(hit[i], miss[i])).view(np.int64)
        octave = min((1022 - (bits >> _MANTISSA)) & 2047, octaves - 1)
        place = (bits & (2**_MANTISSA - 1)) * (steps / 2**_MANTISSA)
        event, side, step = int(y[i] == 1), int(miss[i] < hit[i]), int(place)
        x, value = 2 * (place - step) - 1, 0.0
        first = np.uintp(8 * (((2 * event + side) * octaves + octave) * steps + step))
        for power in range(7, -1, -1):  # An unsigned index needs no test for a negative one.
            value = value * x + flat[first + np.uintp(power)]
        out[i] = value


@kernel
def apply(formula: int, halved: bool, hit: Array, miss: Array, squares: Array, out: Array) -> None:
    """The Brier, log or spherical score of each case, from its three numbers."""
    if formula == _BRIER:
        for i in range(len(out)):
            out[i] = (0.5 if halved else 1.0) * (miss[i] * miss[i] + squares[i])
    elif formula == _LOG:
        _minus_log(hit, miss, out)
    else:
        for i in range(len(out)):
            square = hit[i] * hit[i] + squares[i]
            out[i] = squares[i] / (square + hit[i] * np.sqrt(square))


@kernel
def run(
    formula: int, table: Array, y: Array, p: Array, w: Array | None, out: Array
) -> tuple[bool, float, float]:
    """Whether the input is valid, the weighted sum of the scores, and the sum of the weights.

    Each case's score is written to ``out``, unless that is empty.
    """
    hits, misses, all_squares = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    spare, total, weight = np.empty(_BLOCK), 0.0, 0.0
    # Under these formulas the squares are the scores already.
    direct = formula == _RANKED or (formula == _BRIER and p.ndim == 1)
    for start in range(0, len(y), _BLOCK):
        stop = min(start + _BLOCK, len(y))
        size = stop - start
        kept = 0 if direct and p.ndim == 1 else size
        scores = out[start:stop] if len(out) else spare[:size]
        hit, miss, squares = hits[:kept], misses[:kept], scores if direct else all_squares[:size]
        by_product = formula == _LOG and w is None and not len(out)
        if p.ndim == 1:
            wanted = 0 if by_product else size
            valid = _read_events(y[start:stop], p[start:stop], hit, miss[:wanted], squares[:wanted])
        else:
            valid = read_rows(y[start:stop], p[start:stop], formula == _RANKED, hit, miss, squares)
        if not valid:
            return False, np.nan, np.nan
        if by_product:
            summed = _summed_minus_log(hit)
            if not np.isnan(summed):
                total, weight = total + summed, weight + size
                continue
            if p.ndim == 1:
                _read_events(y[start:stop], p[start:stop], hit, miss, squares)
        if formula == _TABULATED:
            _look_up(table, y[start:stop], hit, miss, scores)
        elif not direct:
            apply(formula, p.shape[-1] == 2, hit, miss, squares, scores)
        part, mass = 0.0, float(size)
        if w is None:
            for i in range(size):
                part += scores[i]
        else:
            own, mass = w[start:stop], 0.0
            for i in range(size):
                part += own[i] * scores[i] if own[i] > 0 else 0.0
                mass += own[i] if own[i] >= 0 else np.nan
        total += part
        weight += mass
    return True, total, weight


@kernel
def power_sums(x: Array, factor: Array | None, cell: Array, size: int) -> Array:
    """See ``losses.power_sums``."""
    sums = np.zeros((size, 4))
    if size > 2:
        for i in range(len(x)):
            f, at = 1.0 if factor is None else factor[i], np.uintp(cell[i])
            sums[at, 0] += f
            sums[at, 1] += f * x[i]
            sums[at, 2] += f * x[i] * x[i]
            sums[at, 3] += f * x[i] * x[i] * x[i]
        return sums
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
    for i in range(len(x)):  # Choosing between two sets of sums vectorises, and scattering cannot.
        f, second = 1.0 if factor is None else factor[i], cell[i] != 0
        a, u, b, v = (0.0, 0.0, f, x[i]) if second else (f, x[i], 0.0, 0.0)
        a0, a1, a2, a3 = a0 + a, a1 + a * u, a2 + a * u * u, a3 + a * u * u * u
        b0, b1, b2, b3 = b0 + b, b1 + b * v, b2 + b * v * v, b3 + b * v * v * v
    sums[-1, 0], sums[-1, 1], sums[-1, 2], sums[-1, 3] = b0, b1, b2, b3
    sums[0, 0], sums[0, 1], sums[0, 2], sums[0, 3] = a0, a1, a2, a3
    return sums
