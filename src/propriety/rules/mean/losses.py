"""Any rule's scores on many cases: by the compiled loop if they are enough, or else by NumPy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats
from propriety.rules import inputs
from propriety.rules.protocol import RuleProtocol, observed

# This many probabilities, a batch of a file at most, are not worth loading Numba for.
COMPILE_FROM = 2**21
FORMULAS = ("brier", "log", "spherical", "rps", "tabulated")
NUMPY_CHUNK = 2**16
KERNEL_CHUNK = 2**19
# NumPy's quick formulas err by about 1e-16 a case, however small its score. Below this mean, that
# would show.
_LEAST_QUICK_MEAN = 1e-5
_OCTAVES, _STEPS, _DEGREE = 30, 32, 7
_NO_TABLE, _NO_OUTPUT = np.empty((0,) * 5), np.empty(0)


def pieces(p: Array, size: int) -> list[slice]:
    """Runs of cases that each hold about ``size`` probabilities."""
    return chunks(len(p), max(size * len(p) // max(p.size, 1), 1))


def tabulate(rule: RuleProtocol) -> Floats:
    """A proper binary rule as polynomials in x, the smaller of the two probabilities.

    Each halving of x is cut into equal steps, so that a number's bits give its step. On each, the
    score is interpolated at every other one of Chebyshev's extrema and checked at the rest. A
    proper rule's scores are monotone, so no jump can hide between those points. A step that fails
    the check gets NaN, as does the last octave, which stands for all smaller x.

    Returns:
        Coefficients by outcome, by whether that was the likelier one, by octave, step and power.
    """
    nodes = -np.cos(np.linspace(0, np.pi, 2 * _DEGREE + 1))
    steps = 1 + (np.arange(_STEPS)[:, None] + (nodes + 1) / 2) / _STEPS
    x = 2.0 ** -np.arange(1, _OCTAVES + 1)[:, None, None] * steps
    x[0] = 0.5  # No larger value of the first octave can be the smaller probability.
    hit, miss = np.stack([x, 1 - x]), np.stack([1 - x, x])

    @np.errstate(all="ignore")
    def scores(event: bool) -> Floats:
        p, q = (hit, miss) if event else (miss, hit)
        return rule._binary_score(np.full(p.shape, event), p, q)

    exact = np.stack(parallel_map(scores, [False, True]))
    with np.errstate(all="ignore"):
        rise, powers = exact - exact[..., :1], np.vander(nodes, _DEGREE + 1, increasing=True)
        table: Floats = rise[..., ::2] @ np.linalg.inv(powers[::2]).T
        close = (np.abs(table @ powers.T - rise) <= 1e-13 * exact).all(axis=-1)
    table[..., 0] += exact[..., 0]
    table[~close], table[:, :, -1] = np.nan, np.nan
    return table


def rescaled(p: Array) -> Floats:
    """Checked probabilities as float64, with rows that sum to 1."""
    p = p.astype(float, copy=False)
    return p if p.ndim == 1 else p / inputs.divisor(np.einsum("ij->i", p))[:, None]


def _is_native(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype in (np.float32, np.float64))


@dataclass(frozen=True, eq=False)
class Loop:
    """A rule that is ready to score cases a piece at a time.

    Outcomes are codes (n), and probabilities are of the event (n) or of each outcome (n, K).

    Attributes:
        rule: The rule.
        formula: Its place in ``FORMULAS``, or None if NumPy does the work.
        table: What ``tabulate`` gave, if the rule has no formula of its own.
    """

    rule: RuleProtocol
    formula: int | None
    table: Floats

    @classmethod
    def of(cls, rule: RuleProtocol, y: Array, p: Array, w: Array | None = None) -> Loop:
        """The loop for all of these cases."""
        if p.size > COMPILE_FROM and all(_is_native(x.dtype) for x in (y, p, w) if x is not None):
            if rule._formula:
                return cls(rule, FORMULAS.index(rule._formula), _NO_TABLE)
            if p.ndim == 1 and rule.proper:
                return cls(rule, FORMULAS.index("tabulated"), tabulate(rule))
        return cls(rule, None, _NO_TABLE)

    def fill(self, y: Array, p: Array, out: Floats) -> bool:
        """Write the compiled loop's scores of unchecked cases, and say whether all were valid."""
        from propriety.rules.mean.kernels import run

        assert self.formula is not None
        valid, total, _ = run(self.formula, self.table, y, p, None, out)
        if valid and np.isnan(total):
            gaps = np.flatnonzero(np.isnan(out))
            out[gaps] = self.rule._score(y[gaps], p[gaps].astype(float))
        return valid

    def sums(self, y: Array, p: Array, w: Array | None) -> tuple[float, float]:
        """The compiled loop's sums of scores and of weights; NaN if any input is invalid."""
        from propriety.rules.mean.kernels import run

        assert self.formula is not None
        if not self.table.size:
            return run(self.formula, self.table, y, p, w, _NO_OUTPUT)[1:]
        out = np.empty(len(y))
        valid = self.fill(y, p, out) and (w is None or (w >= 0).all())
        return weighted_sums(out, w) if valid else (np.nan, np.nan)

    def __call__(self, y: Array, p: Array) -> Floats:
        """The scores of a piece of checked cases. Rows need sum to 1 only to within tolerance."""
        if self.formula is not None and self.fill(y, p, out := np.empty(len(y))):
            return out
        p = rescaled(p)
        if self.rule._formula in ("brier", "log"):
            scores = _quick_scores(self.rule._formula == "brier", y, p)
            if scores.sum() >= _LEAST_QUICK_MEAN * len(y):
                return scores
        return self.rule._score(y, p)


@dataclass(frozen=True, eq=False)
class Digest:
    """Rows of probabilities, each reduced to the three numbers that the usual rules need.

    Checking long rows takes one reading of them, and with this their scores take no other.

    Attributes:
        outcome: The codes that the numbers were found for.
        numbers: (3, n), as described in ``kernels``.
    """

    outcome: Array
    numbers: Floats

    @classmethod
    def of(cls, y: Array, p: Array) -> Digest | None:
        """None if the cases are too few for the compiled loop, or if it cannot vouch for them."""
        if p.size <= COMPILE_FROM or not (_is_native(y.dtype) and _is_native(p.dtype)):
            return None
        from propriety.rules.mean.kernels import read_rows

        numbers = np.empty((3, len(y)))
        valid = parallel_map(
            lambda at: read_rows(y[at], p[at], False, *numbers[:, at]), pieces(p, 4 * KERNEL_CHUNK)
        )
        return cls(y, numbers) if all(valid) else None

    def scores(self, rule: RuleProtocol, outcome: Array) -> Floats | None:
        """The scores of three or more outcomes; None if the rule or outcomes need the rows."""
        from propriety.rules.mean.kernels import apply

        if outcome is not self.outcome or rule._formula not in FORMULAS[:3]:
            return None
        hit, miss, squares = self.numbers
        apply(FORMULAS.index(rule._formula), False, hit, miss, squares, out := np.empty(len(hit)))
        return out


def _quick_scores(brier: bool, y: Array, p: Floats) -> Floats:
    """Brier or log scores, without the branches that keep tiny scores exact."""
    scores: Floats
    if p.ndim == 1:
        scores = p - (y if brier else y == 0)
        (np.square if brier else np.abs)(scores, out=scores)
    else:
        scores = observed(p, y.astype(np.intp))
        if brier:
            squares = np.einsum("ij,ij->i", p, p) - 2 * scores + 1
            scores = (0.5 if p.shape[1] == 2 else 1.0) * np.maximum(squares, 0)
    if not brier:
        with np.errstate(divide="ignore"):
            np.subtract(0, np.log(scores, out=scores), out=scores)
    return scores


def case_scores(rule: RuleProtocol, y: Array, p: Array) -> Floats:
    """The score of each of any number of checked cases, on all threads."""
    loop, scores = Loop.of(rule, y, p), np.empty(len(y))

    def fill(at: slice) -> None:
        if loop.formula is None or not loop.fill(y[at], p[at], scores[at]):
            scores[at] = rule._score(y[at], rescaled(p[at]))

    parallel_map(fill, pieces(p, NUMPY_CHUNK if loop.formula is None else KERNEL_CHUNK))
    return scores


def weighted_sums(scores: Floats, w: Array | None) -> tuple[float, float]:
    """The sums of scores and of weights. A weight of 0 leaves out even an infinite score."""
    if w is None:
        return float(scores.sum()), scores.size
    with np.errstate(over="ignore", invalid="ignore"):
        return float((np.where(w > 0, scores, 0.0) * w).sum()), float(w.sum(dtype=float))


def power_sums(x: Floats, factor: Floats | None, cell: Array, size: int, compiled: bool) -> Floats:
    """(size, 4): Σ factor·x^i for i from 0 to 3, over the cases in each of ``size`` cells."""
    if compiled:
        from propriety.rules.mean import kernels

        return kernels.power_sums(x, factor, cell, size)
    with np.errstate(over="ignore", invalid="ignore"):
        if size == 2 and factor is None:  # Products with an indicator are quicker than counting.
            square, own = x * x, cell.astype(float)
            every = [len(x), x.sum(), square.sum(), np.einsum("i,i", x, square)]
            own *= x
            second = [
                np.count_nonzero(cell),
                own.sum(),
                *(np.einsum("i,i", own, z) for z in (x, square)),
            ]
            sums = np.array([np.subtract(every, second), second])
            if np.isfinite(sums).all():
                return sums
        cell, term = cell.astype(np.intp, copy=False), factor
        columns = [np.bincount(cell, term, size)]
        for _ in range(3):
            term = x if term is None else term * x
            columns.append(np.bincount(cell, term, size))
    return np.stack(columns, axis=-1).astype(float, copy=False)
