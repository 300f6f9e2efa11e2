"""One clique that holds every possible row. Under the log rule its score is the likelihood.

A function on the space is an array with an axis for each variable. Each sufficient statistic T
indicates a pattern of one or two states, and so does a product of statistics. If position 0 on an
axis is read as "any state", each pattern has a cell of its own in such an array. Running sums along
the axes then give all log-weights θ·T, or all moments of T, without the matrix of T being formed.
The statistics of an ordinal network are linear combinations of those indicators.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError
from propriety._base.threads import chunks
from propriety._base.types import Bools, Floats, Ints
from propriety.data.rows import Rows
from propriety.fitting.cliques import Totals
from propriety.models.fields.family import FieldBlock
from propriety.models.fields.network.layout import NetworkLayout
from propriety.rules.base import NOT_ASKED, Rule
from propriety.rules.categorical import Brier, Log, Spherical
from propriety.rules.simplex import softmax

MOST_POINTS = 2**20
MOST_TERMS = 2**23
"""Distinct rows times points, for a rule that must visit every point for each row."""
_STEP = 1e-5  # Central differences with this step are good to about its square.


def has_closed_form(rule: Rule) -> bool:
    """Whether the rule's score depends on the forecast only through p(x) and Σp²."""
    return isinstance(rule, Log | Brier | Spherical)


def require_summable(sizes: Ints, rule: Rule, rows: int) -> None:
    """Refuse a space that is too large to sum over, for so many rows under this rule."""
    points, advice = math.prod(sizes.tolist()), "Use --cliques pairs or sites (cliques=)."
    if points > MOST_POINTS:
        raise InputError(
            f"The clique 'all' holds every possible row, and may hold up to {MOST_POINTS:,}, as "
            f"with 20 binary variables. These {len(sizes):,} variables have about "
            f"10^{math.log10(points):.0f}. {advice}"
        )
    if not has_closed_form(rule) and min(rows, points) * points > MOST_TERMS:
        raise InputError(
            f"Under {rule.name}, the clique 'all' compares each row with all {points:,} possible "
            f"rows, which is too many for {rows:,} rows. The log, brier and spherical rules have "
            f"no such limit. {advice}"
        )


class Space:
    """Every possible row of a network, in the order of ``np.ravel_multi_index``."""

    def __init__(self, layout: NetworkLayout) -> None:
        self.layout, self.sizes, self.patterns = layout, layout.sizes, layout.indicators.patterns
        self.points = math.prod(layout.sizes.tolist())
        self.strides = self.points // np.cumprod(layout.sizes)
        self.cells = self.patterns @ self.strides

    @cached_property
    def _combinations(self) -> Any:
        """The sparse (patterns, parameters) matrix that gives T from the patterns' indicators."""
        from scipy import sparse

        layout, (feature, value) = self.layout, self.layout.loadings
        left, right = layout.indicators.pairs
        places = np.arange(len(left)), layout.index[1 + feature[left], feature[right]]
        couplings = sparse.csr_array((value[left] * value[right], places), (len(left), layout.size))
        return sparse.vstack([layout.field_basis, couplings], "csr")

    def _combined(self, values: Floats) -> Floats:
        """Values for the statistics from values for the patterns, along the last axis."""
        return np.asarray(values @ self._combinations) if self.layout.scores else values

    def _expanded(self, values: Floats) -> Floats:
        """Coefficients of the patterns from coefficients of the statistics, along the last axis."""
        return np.asarray(values @ self._combinations.T) if self.layout.scores else values

    @cached_property
    def _products(self) -> tuple[Ints, Bools]:
        """The cell of each product of two statistics, and whether it can be other than 0."""
        cells = np.zeros((len(self.cells),) * 2, np.intp)
        possible = np.ones(cells.shape, bool)
        for states, stride in zip(self.patterns.T, self.strides, strict=True):
            larger, smaller = np.maximum.outer(states, states), np.minimum.outer(states, states)
            cells += stride * larger
            possible &= (smaller == 0) | (smaller == larger)
        return cells, possible

    def _axes(self, values: Floats) -> Iterator[Floats]:
        """Views in which each variable in turn has the middle axis."""
        for size, stride in zip(self.sizes, self.strides, strict=True):
            yield values.reshape(-1, size, stride)

    def _polynomial(self, cells: Ints, coefficients: Floats) -> Floats:
        """At each point, the sum of the coefficients of the patterns that it matches."""
        values = np.asarray(np.bincount(cells, coefficients, self.points), float)
        for view in self._axes(values):
            view[:, 1:] += view[:, :1]
        return values

    def _by_pattern(self, values: Floats) -> Floats:
        """For each pattern, the sum of the values (along the last axis) at its matching points."""
        sums = np.array(values, order="C")
        for view in self._axes(sums):
            for state in range(1, view.shape[1]):
                view[:, 0] += view[:, state]
        return sums

    def statistics(self, points: Ints) -> Floats:
        """(points, parameters): T at some points."""
        states = points[:, None] // self.strides % self.sizes
        matched = np.ones((len(points), len(self.cells)), bool)
        for own, wanted in zip(states.T, self.patterns.T, strict=True):
            matched &= (wanted == 0) | (own[:, None] == wanted)
        return self._combined(matched.astype(float))

    def linear(self, theta: Floats) -> Floats:
        """θ·T at every point."""
        return self._polynomial(self.cells, self._expanded(theta))

    def quadratic(self, matrix: Floats) -> Floats:
        """TᵀMT at every point."""
        cells, possible = self._products
        return self._polynomial(cells[possible], self._expanded(self._expanded(matrix).T)[possible])

    def sums(self, values: Floats) -> Floats:
        """Σ v·T over the points, which run along the last axis."""
        return self._combined(self._by_pattern(values)[..., self.cells])

    def moments(self, values: Floats) -> tuple[Floats, Floats]:
        """Σ v·T and Σ v·TTᵀ."""
        sums, (cells, possible) = self._by_pattern(values), self._products
        products = self._combined(self._combined(sums[cells] * possible).T)
        return self._combined(sums[self.cells]), products

    def covariance(self, p: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of T under the distribution p."""
        mean, products = self.moments(p)
        return mean, products - np.outer(mean, mean)


class WholeSpaceBlock(FieldBlock):
    """Rows of states, each scored as one outcome among all possible rows."""

    def __init__(self, codes: Ints, rows: Rows, space: Space, rule: Rule) -> None:
        super().__init__(space.layout.family, codes, rows, rule, [range(codes.shape[1])])
        self.space, self.rule = space, rule
        self.points, self.index = np.unique(codes @ space.strides, return_inverse=True)
        self.mass = np.bincount(self.index, rows.mass)

    def _scored(self, theta: Floats, order: int) -> Iterator[tuple[slice, Floats, Floats]]:
        """Runs of distinct rows, their scores under any rule, and gradients in the log-weights."""
        log_weights = self.space.linear(theta)
        for part in chunks(len(self.points), max(1, 2**15 // len(log_weights))):
            own = self.points[part]
            shared = np.broadcast_to(log_weights, (len(own), len(log_weights)))
            yield part, *self.rule._from_log_weights(own, shared, order)[:2]

    def _in_general(self, theta: Floats, order: int) -> Totals:
        """The Hessian in the log-weights is too large to form, so gradients are differenced."""
        score, slopes = 0.0, np.zeros(self.space.points)
        for part, scores, gradients in self._scored(theta, 1):
            score += float(self.mass[part] @ scores)
            slopes += self.mass[part] @ gradients
        hessian = NOT_ASKED
        if order > 1:
            steps = _STEP * np.eye(len(theta))
            ahead, behind = (
                np.array([self._in_general(theta + step, 1).gradient for step in some])
                for some in (steps, -steps)
            )
            hessian = (ahead - behind + (ahead - behind).T) / (4 * _STEP)
        return Totals(score, self.space.sums(slopes), hessian)

    def _closed_form(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """p; its normalised square; and (6, distinct rows): S, S_a, S_b, S_aa, S_ab and S_bb.

        Here a = ln p(x) and b = ln Σp². The log score is -a, Brier's 1 - 2eᵃ + eᵇ, and the
        spherical score 1 - exp(a - b/2).
        """
        log_weights = self.space.linear(theta)
        p = softmax(log_weights)
        a = log_weights[self.points] - log_weights.max() + np.log(p.max())
        squares, one = float(p @ p), np.ones(len(a))
        if isinstance(self.rule, Log):
            terms = np.outer([0, -1, 0, 0, 0, 0], one)
            terms[0] = -a
        elif isinstance(self.rule, Brier):
            terms = np.outer([-2, -2, 0, -2, 0, 0], np.exp(a))
            terms += np.outer([1 + squares, 0, squares, 0, 0, squares], one)
        else:
            terms = np.outer([-1, -1, 0.5, -1, 0.5, -0.25], np.exp(a) / np.sqrt(squares))
            terms[0] += 1
        return p, p * p / squares, terms

    def totals(self, theta: Floats, order: int) -> Totals:
        """With μ, Σ the moments of T under p, and μ₂, Σ₂ those under its normalised square,

        ∇a = T(x) - μ, ∇b = 2(μ₂ - μ), ∇²a = -Σ and ∇²b = 4Σ₂ - 2Σ.
        """
        space = self.space
        with np.errstate(all="ignore"):  # Solvers step back from overflow.
            if not has_closed_form(self.rule):
                return self._in_general(theta, order)
            p, squared, terms = self._closed_form(theta)
            score, s_a, s_b, s_aa, s_ab, s_bb = (terms * self.mass).sum(axis=1)
            if order == 0:
                return Totals(float(score), NOT_ASKED, NOT_ASKED)

            def observed(term: int) -> Floats:
                return np.asarray(np.bincount(self.points, terms[term] * self.mass, space.points))

            mean, spread = space.covariance(p)
            gradient, hessian = space.sums(observed(1)) - s_a * mean, -s_a * spread
            if not isinstance(self.rule, Log):
                mean_2, spread_2 = space.covariance(squared)
                slope_b, (first, second) = 2 * (mean_2 - mean), space.moments(observed(3))
                gradient += s_b * slope_b
                cross = np.outer(space.sums(observed(4)) - s_ab * mean, slope_b)
                cross -= np.outer(first - s_aa * mean / 2, mean)
                hessian += second + cross + cross.T + s_bb * np.outer(slope_b, slope_b)
                hessian += s_b * (4 * spread_2 - 2 * spread)
        return Totals(float(score), gradient, hessian if order > 1 else NOT_ASKED)

    def row_scores(self, theta: Floats) -> Floats:
        if has_closed_form(self.rule):
            return np.asarray(self._closed_form(theta)[2][0, self.index])
        return np.concatenate([scores for _, scores, _ in self._scored(theta, 0)])[self.index]

    def row_gradients(self, theta: Floats) -> Floats:
        space = self.space
        if not has_closed_form(self.rule):
            each = [space.sums(gradients) for _, _, gradients in self._scored(theta, 1)]
            return np.concatenate(each)[self.index]
        p, squared, terms = self._closed_form(theta)
        mean, mean_2 = space.sums(np.stack([p, squared]))
        gradients = terms[1, :, None] * (space.statistics(self.points) - mean)
        return np.asarray((gradients + np.outer(terms[2], 2 * (mean_2 - mean)))[self.index])
