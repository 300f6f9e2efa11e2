"""Sums of Brier and log scores in one pass, which also checks the input."""

from typing import Any

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Array
from propriety.rules.inputs import SUM_TOLERANCE

# A product of this many probabilities seldom underflows, and one logarithm serves them all.
_BLOCK = 256
_SAFE_PRODUCT = 1e-290


@kernel
def _binary_terms(y: Array, p: Array, log: bool, terms: Array) -> bool:
    """Each case's Brier score, or for the log score the probability of what happened."""
    faults = 0
    for i in range(len(y)):
        chance, event = np.float64(p[i]), y[i] == 1
        faults += not ((chance >= 0) & (chance <= 1) & (event | (y[i] == 0)))
        term = chance if event == log else 1 - chance
        terms[i] = term if log else term * term
    return faults == 0


@kernel
def _categorical_terms(y: Array, p: Array, log: bool, terms: Array) -> bool:
    """The same for rows of probabilities, which are rescaled to sum to 1."""
    count = p.shape[1]
    factor = 0.5 if count == 2 else 1.0
    for i in range(len(y)):
        total, squares, inside = 0.0, 0.0, True
        for k in range(count):
            chance = np.float64(p[i, k])
            total += chance
            squares += chance * chance
            inside &= bool((chance >= 0) & (chance <= 1))
        code = np.float64(y[i])
        if not (inside and abs(total - 1) <= SUM_TOLERANCE and 0 <= code < count):
            return False
        if code != int(code):
            return False
        hit = p[i, int(code)] / total
        terms[i] = hit if log else factor * (squares / (total * total) - 2 * hit + 1)
    return True


@kernel
def _sum(terms: Array, log: bool) -> Any:
    total, product = 0.0, 1.0
    for i in range(len(terms)):
        total += terms[i]
        product *= terms[i]
    if not log:
        return total
    return -np.log(product) if product > _SAFE_PRODUCT else -np.log(terms).sum()


@kernel
def _weighted_sum(terms: Array, w: Array, log: bool) -> tuple[float, float]:
    if log:
        for i in range(len(terms)):
            terms[i] = -np.log(terms[i]) if w[i] > 0 else 0.0
    total, weight, faults = 0.0, 0.0, 0
    for i in range(len(terms)):
        total += w[i] * terms[i]
        weight += w[i]
        faults += not w[i] >= 0
    return np.nan if faults else total, weight


@kernel
def sums(y: Array, p: Array, w: Array | None, log: bool) -> tuple[float, float]:
    """The weighted sum of log or Brier scores, and of the weights; NaN if any input is invalid."""
    buffer = np.empty(_BLOCK)
    total, weight = 0.0, 0.0
    for start in range(0, len(y), _BLOCK):
        stop = min(start + _BLOCK, len(y))
        terms = buffer[: stop - start]
        if p.ndim == 1:
            valid = _binary_terms(y[start:stop], p[start:stop], log, terms)
        else:
            valid = _categorical_terms(y[start:stop], p[start:stop], log, terms)
        if not valid:
            return np.nan, np.nan
        if w is None:
            part, size = _sum(terms, log), float(len(terms))
        else:
            part, size = _weighted_sum(terms, w[start:stop], log)
        total += part
        weight += size
    return total, weight
