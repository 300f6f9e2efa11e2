"""Sums that have mean zero if a model is right, and the test that they do.

Given that an observation lies in a clique, it is at point k with the model's probability p_k. So
Σ_k φ_k·(p_k - y_k) has mean zero for any function φ of the clique, where y marks the observed
point. Three kinds of φ are used:

- the derivatives of the log-weights, which give the log rule's gradient;
- functions of the probabilities, which ask whether those are calibrated;
- the derivatives of the probabilities, which give Brier's gradient. It is near zero at the log
  rule's estimate just when the two rules agree on the parameters.

The first kind is regressed out of the others, so an error in the estimate has no effect on them
to first order, whichever rule gave it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.types import Floats, Ints
from propriety.fitting.cliques import Block, Cliques, sum_blocks, sum_by
from propriety.fitting.matrices import diagonal_scale, inverse
from propriety.fitting.problem import Problem
from propriety.fitting.units import GroupedSums, Grouping
from propriety.rules.simplex import logistic, softmax

_POOLED = 5  # The functions of the probabilities that all cliques share.
_MOST_COMPARED = 400  # In a larger model, the rules are compared on evenly spaced parameters.
_SPANNED = 1e-7  # A function with this share of its variance left is one of the model's own.


@dataclass(frozen=True)
class MomentTest:
    """A test whose statistic is close to chi-squared on ``df`` degrees of freedom."""

    statistic: float
    df: float
    p_value: float


@dataclass(frozen=True)
class _ColumnLayout:
    """Where each function φ stands. The P parameters' own come first, and the pooled ones next.

    Attributes:
        conditional: For each parameter, the column of the cliques whose first parameter it is.
        compared: For each parameter, the column of Brier's gradient, or -1.
    """

    conditional: Ints
    compared: Ints

    @classmethod
    def of(cls, size: int, firsts: Sequence[int]) -> _ColumnLayout:
        conditional, compared = np.full((2, size), -1)
        conditional[list(firsts)] = size + _POOLED + np.arange(len(firsts))
        chosen = np.unique(np.linspace(0, size - 1, min(size, _MOST_COMPARED)).astype(int))
        compared[chosen] = size + _POOLED + len(firsts) + np.arange(len(chosen))
        return cls(conditional, compared)

    def __len__(self) -> int:
        return int(self.compared.max()) + 1


@dataclass(frozen=True)
class _Functions:
    """A batch's functions φ (m, k, columns), with its probabilities and residuals p - y."""

    batch: Cliques
    columns: Ints
    values: Floats
    variance: Floats
    residuals: Floats


def probabilities(batch: Cliques) -> tuple[Floats, Floats]:
    """(m, k): the probability of each point, and 1 where it was observed; k is 1 for log-odds."""
    if batch.log_weights.ndim == 1:
        return logistic(batch.log_weights)[0][:, None], 1.0 * (batch.outcome == 1)[:, None]
    p = softmax(batch.log_weights)
    return p, 1.0 * (batch.outcome[:, None] == np.arange(p.shape[1]))


def _functions(block: Block, theta: Floats, layout: _ColumnLayout) -> Iterator[_Functions]:
    for batch in block.cliques(theta, 1):
        (p, y), design, own = probabilities(batch), batch._design(), batch._columns(len(theta))
        log_p = np.log(np.maximum(p, 1e-300))
        if p.shape[1] == 2:  # Two points are their log-odds, however the model wrote them.
            p, y, design, log_p = p[:, 1:], y[:, 1:], np.diff(design, axis=1), np.diff(log_p)
        elif p.shape[1] == 1:
            log_p = batch.log_weights[:, None]
        log_p = log_p.clip(-30, 30)  # An impossible point has no residual, and must add no NaN.
        if p.shape[1] == 1:
            variance: Floats = p * (1 - p)
            curve: Floats = np.logaddexp(0, log_p)
        else:
            variance, curve = p, p
        shapes = np.stack([np.ones_like(p), log_p, p, p**2, p**3, curve], axis=2)
        values = np.concatenate([design, shapes], axis=2)
        if p.shape[1] > 1:
            values -= p[:, None] @ values
        compared = np.flatnonzero(layout.compared[own] >= 0)
        brier = variance[..., None] * values[..., compared]
        if p.shape[1] > 1:
            brier -= p[:, None] @ brier
        shared = len(theta) + np.arange(_POOLED)
        columns = [own, shared, layout.conditional[own[:1]], layout.compared[own[compared]]]
        values = np.concatenate([values, brier], axis=2)
        yield _Functions(batch, np.concatenate(columns), values, variance, p - y)


def _firsts(blocks: Sequence[Block], theta: Floats) -> list[int]:
    batches = (batch for block in blocks for batch in block.cliques(theta, 1))
    return sorted({int(batch._columns(len(theta))[0]) for batch in batches})


def _information(block: Block, theta: Floats, layout: _ColumnLayout) -> Floats:
    """The sum over cliques of the covariance of φ under the model."""
    total = np.zeros((len(layout), len(layout)))
    for each in _functions(block, theta, layout):
        mass = block.rows.mass[each.batch._row_index()] * each.batch.weight
        scaled = each.values * np.sqrt(mass[:, None] * each.variance)[..., None]
        scaled = scaled.reshape(-1, len(each.columns))
        total[np.ix_(each.columns, each.columns)] += scaled.T @ scaled
    return total


def _moments(
    block: Block, theta: Floats, layout: _ColumnLayout, basis: Floats, grouping: Grouping
) -> GroupedSums:
    """The total of the rows' moments in this basis, and what its variance is made from."""
    moments = np.zeros((len(block.rows), len(layout)))
    for each in _functions(block, theta, layout):
        weighted = each.residuals * np.reshape(each.batch.weight, (-1, 1))
        own, rows = np.einsum("mk,mkq->mq", weighted, each.values), each.batch.rows
        moments[:, each.columns] += own if rows is None else sum_by(rows, own, len(moments))
    moments = moments @ basis
    return grouping.sums(block.rows, moments, block.spread(moments))


def _drawn(problem: Problem[Any], theta: Floats, layout: _ColumnLayout) -> tuple[Floats, Floats]:
    """The information, and the variance of the columns' totals, in draws from the model."""
    information, variance = np.zeros((2, len(layout), len(layout)))
    for block in problem.replicates(theta):
        information += _information(block, theta, layout)
        variance += _moments(block, theta, layout, np.eye(len(layout)), Grouping()).ungrouped
    return information, variance


def _bases(information: Floats, size: int, split: int) -> list[Floats]:
    """Combinations of the columns for calibration and for agreement, free of the parameters' own.

    Under the model, each set is uncorrelated and of equal variance within a clique.
    """
    slopes = inverse(information[:size, :size]) @ information[:size, size:]
    left = information[size:, size:] - information[size:, :size] @ slopes
    free, bases = np.vstack([-slopes, np.eye(len(left))]), []
    for part in (slice(split - size), slice(split - size, None)):
        scale = diagonal_scale(information[size:, size:][part, part])
        values, vectors = np.linalg.eigh(left[part, part] / np.outer(scale, scale))
        kept = values > _SPANNED
        bases.append(free[:, part] / scale @ (vectors[:, kept] / np.sqrt(values[kept])))
    return bases


def _test(total: Floats, variance: Floats) -> MomentTest | None:
    """The test of |total|², which is a weighted sum of chi-squares, by its first three moments."""
    square = variance @ variance
    first, second, third = np.trace(variance), np.trace(square), np.vdot(square, variance)
    if not min(first, third) > 0:
        return None
    from scipy.special import chdtrc

    df = float(second**3 / third**2)
    statistic = max(float(df + (total @ total - first) * math.sqrt(df / second)), 0.0)
    return MomentTest(statistic, df, float(chdtrc(df, statistic)))


def moment_tests(
    problem: Problem[Any], theta: Floats, grouping: Grouping
) -> tuple[MomentTest | None, MomentTest | None, MomentTest | None]:
    """The tests of calibration, of agreement between rules, and of both at once.

    A test is None if the model is free to fit everything that it looks at.
    """
    blocks, size = problem.blocks, len(theta)
    layout = _ColumnLayout.of(size, sorted(set(blocks.sum(_firsts, theta))))
    drawn = _drawn(problem, theta, layout) if problem.simulated else None
    if drawn and problem.n == 1:
        # Scaled by its own information, one observation would look tamer than the draws do.
        information = drawn[0]
    else:
        information = blocks.sum(sum_blocks, _information, len(layout), theta, layout)
    bases = _bases(information, size, int(layout.conditional.max()) + 1)
    basis, split = np.hstack(bases), bases[0].shape[1]
    sums = blocks.sum(sum_blocks, _moments, len(layout), theta, layout, basis, grouping)
    variance: Floats
    if drawn:
        total, variance = sums.total * problem.scale, basis.T @ drawn[1] @ basis
    else:
        total, variance = sums.total, grouping.covariance(sums)
    # Where a model is saturated, the residuals of a row's cliques cancel and leave only rounding.
    live = np.diag(variance) * problem.scale > _SPANNED
    total, variance, split = total[live], variance[np.ix_(live, live)], int(live[:split].sum())
    parts = slice(split), slice(split, None)
    calibration, agreement = (_test(total[part], variance[part, part]) for part in parts)
    # In the joint test the two statistics are given equal standard deviations.
    weight = np.zeros(len(total))
    for part in parts:
        weight[part] = (np.linalg.norm(variance[part, part]) or np.inf) ** -0.5
    return calibration, agreement, _test(total * weight, variance * np.outer(weight, weight))
