"""The general path: a model's log-weights on cliques, scored by any rule.

A model describes each clique that holds an observation. The chain rule then turns the rule's
derivatives in the log-weights into derivatives in the parameters.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.threads import parallel_map
from propriety._base.types import Array, Floats, Ints
from propriety.data.rows import Rows
from propriety.rules.base import NOT_ASKED, Derivatives, Rule
from propriety.rules.categorical import Log, log
from propriety.rules.simplex import softmax

_DENSE = 32  # Beyond so many points, a clique's K x K curvature is not formed.


@dataclass(frozen=True)
class Totals:
    """A summed score with its derivatives in the parameters; those not asked for are empty."""

    score: float
    gradient: Floats
    hessian: Floats

    def __add__(self, other: object) -> Totals:
        if not isinstance(other, Totals):
            return NotImplemented
        return Totals(
            self.score + other.score, self.gradient + other.gradient, self.hessian + other.hessian
        )


@dataclass(frozen=True)
class Curvature:
    """m terms of rows' scores, each with gradient Zᵀs and Hessian ZᵀCZ of rank k or less.

    Attributes:
        design: (m, k, p): Z, the derivatives of k predictors in p parameters.
        slopes: (m, k): s, the derivatives of the term in its predictors.
        second: (m, k, k): C, the second derivatives; or a function that multiplies (m, k, q) by C.
        parameters: Which p parameters those are, without repeats; by default all.
        rows: (m,) The row that each term belongs to; by default row i for term i.
    """

    design: Floats
    slopes: Floats
    second: Floats | Callable[[Floats], Floats]
    parameters: Ints | None = None
    rows: Ints | None = None

    @property
    def columns(self) -> Ints | slice:
        """An index of the terms' parameters."""
        return slice(None) if self.parameters is None else self.parameters

    def times(self, values: Floats) -> Floats:
        """C times an (m, k, q) array."""
        if callable(self.second):
            return self.second(values)
        return self.second * values if values.shape[1] == 1 else self.second @ values

    def project(self, matrix: Floats) -> Floats:
        """Z times a (p, q) matrix."""
        m, k, p = self.design.shape
        return (self.design.reshape(m * k, p) @ matrix).reshape(m, k, matrix.shape[1])

    def by_row(self, values: Floats, rows: int) -> Floats:
        """Add up the terms' values within each row."""
        return values if self.rows is None else sum_by(self.rows, values, rows)


@dataclass(frozen=True)
class Cliques:
    """m cliques of K points each, at one value of the parameters.

    Attributes:
        rule: The rule placed on them.
        outcome: (m,) The observed point's position in its clique.
        log_weights: (m, K), or (m,) log-odds of position 1 for cliques of two.
        jacobian: (m, K, P) or (m, P): derivatives of the log-weights; needed from order 1.
        parameters: Which P parameters those are, without repeats; by default all.
        rows: (m,) The row of the block that each clique holds; by default row i for clique i.
        weight: The multiple of the rule on each clique.
        curvature: For log-weights that are not linear in the parameters: takes coefficients c
            shaped like them, and returns the (P, P) Hessian of Σ c·log_weights.
    """

    rule: Rule
    outcome: Array
    log_weights: Floats
    jacobian: Floats | None = None
    parameters: Ints | None = None
    rows: Ints | None = None
    weight: Floats | float = 1.0
    curvature: Callable[[Floats], Floats] | None = None

    def scored(self, order: int) -> Derivatives:
        """The rule's derivatives. Solvers step back from overflow, so it is silent."""
        with np.errstate(all="ignore"):
            if self.log_weights.ndim == 1:
                return self.rule._from_log_odds(self.outcome == 1, self.log_weights, order)
            return self.rule._from_log_weights(self.outcome, self.log_weights, order)

    def expanded(self) -> tuple[Floats, Curvature]:
        """Each clique's weighted score, and its derivatives apart from any ``curvature``."""
        design, weight = self._design(), np.reshape(self.weight, (-1, 1, 1))
        m, k, _ = design.shape
        scored = self.scored(2 if k <= _DENSE else 1)
        second = weight * scored.hessian.reshape(m, k, k) if k <= _DENSE else self._times
        slopes = weight[:, 0] * scored.gradient.reshape(m, k)
        return weight[:, 0, 0] * scored.score, Curvature(
            design, slopes, second, self.parameters, self.rows
        )

    def _times(self, values: Floats) -> Floats:
        """The weighted score's Hessian in the log-weights, times (m, K, q), in O(K) a column."""
        weight, p = np.reshape(self.weight, (-1, 1, 1)), softmax(self.log_weights)[..., None]
        centred = values - p.swapaxes(1, 2) @ values
        if isinstance(self.rule, Log):
            return np.asarray(weight * p * centred)
        # Central differences of exact slopes. A step of 1e-5 leaves errors of about 1e-10.
        products = np.empty_like(centred)
        for column, change in enumerate(np.moveaxis(centred, 2, 0)):
            step = 1e-5 / np.maximum(np.abs(change).max(axis=1, keepdims=True), 1e-300)
            ahead, behind = (
                replace(self, log_weights=self.log_weights + sign * step * change)
                .scored(1)
                .gradient
                for sign in (1, -1)
            )
            products[..., column] = (ahead - behind) / (2 * step)
        return np.asarray(weight * products)

    def _design(self) -> Floats:
        """The Jacobian as (m, K, P), with K = 1 for log-odds."""
        assert self.jacobian is not None, "derivatives need the Jacobian"
        return self.jacobian if self.jacobian.ndim == 3 else self.jacobian[:, None, :]

    def _columns(self, size: int) -> Ints:
        return np.arange(size) if self.parameters is None else self.parameters

    def _row_index(self) -> Ints | slice:
        return slice(None) if self.rows is None else self.rows


class Block(ABC):
    """Rows that are scored together: few enough that their cliques fit easily in memory.

    A kernel overrides ``totals``, and its tests compare it with ``Block.totals``.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @abstractmethod
    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        """Every clique that holds one of the rows, in batches."""

    def totals(self, theta: Floats, order: int) -> Totals:
        """The weighted sum of the rows' scores, with derivatives up to ``order``."""
        size, row_mass = len(theta), self.rows.mass
        score = 0.0
        gradient = np.zeros(size) if order > 0 else NOT_ASKED
        hessian = np.zeros((size, size)) if order > 1 else NOT_ASKED
        with np.errstate(all="ignore"):
            for batch in self.cliques(theta, order):
                mass, columns = row_mass[batch._row_index()], batch._columns(size)
                if order < 2:
                    scored, mass = batch.scored(order), mass * batch.weight
                    scores, slopes = scored.score, scored.gradient
                else:
                    scores, term = batch.expanded()
                    slopes = term.slopes
                score += float(mass @ scores)
                if order == 0:
                    continue
                design = batch._design()
                m, k, p = design.shape
                flat, slopes = design.reshape(m * k, p), mass[:, None] * slopes.reshape(m, k)
                gradient[columns] += slopes.ravel() @ flat
                if order == 1:
                    continue
                second = flat.T @ term.times(mass[:, None, None] * design).reshape(m * k, p)
                if batch.curvature is not None:
                    second += batch.curvature(slopes.reshape(batch.log_weights.shape))
                hessian[np.ix_(columns, columns)] += (second + second.T) / 2
        return Totals(score, gradient, hessian)

    def row_scores(self, theta: Floats) -> Floats:
        """The score of one observation of each row."""
        scores = np.zeros(len(self.rows))
        for batch in self.cliques(theta, 0):
            each = batch.weight * batch.scored(0).score
            scores += each if batch.rows is None else np.bincount(batch.rows, each, len(scores))
        return scores

    def row_gradients(self, theta: Floats) -> Floats:
        """(rows, parameters): the gradient of ``row_scores``."""
        gradients = np.zeros((len(self.rows), len(theta)))
        for batch in self.cliques(theta, 1):
            design = batch._design()
            slopes = batch.scored(1).gradient.reshape(design.shape[:2])
            each = np.einsum("mk,mkp->mp", slopes * np.reshape(batch.weight, (-1, 1)), design)
            if batch.rows is not None:
                each = sum_by(batch.rows, each, len(self.rows))
            gradients[:, slice(None) if batch.parameters is None else batch.parameters] += each
        return gradients

    def curvatures(self, theta: Floats) -> Iterator[Curvature]:
        """Each row's gradient and Hessian in low-rank form, for the jackknife.

        The curvature of log-weights that are not linear has mean zero, and is left out.
        """
        return (batch.expanded()[1] for batch in self.cliques(theta, 1))

    def spread(self, values: Floats) -> Floats:
        """The variance of the weighted sum of (rows, Q) values that have mean zero under the model.

        Rows are independent, unless a block whose rows are sites of one field overrides this.
        """
        return spread(self.rows, values)

    def variability(self, theta: Floats) -> Floats:
        """This block's share of J, the variance of the total gradient."""
        return self.spread(self.row_gradients(theta))


def spread(rows: Rows, values: Floats) -> Floats:
    """(Q, Q): the variance of the weighted sum of independent rows' values, of mean zero."""
    scaled = values * (rows.weight * np.sqrt(rows.frequency))[:, None]
    return np.asarray(scaled.T @ scaled)


class UnderRule(Block):
    """A block's cliques, under another rule in place of their own."""

    def __init__(self, block: Block, rule: Rule = log) -> None:
        super().__init__(block.rows)
        self.block, self.rule = block, rule

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        return (replace(batch, rule=self.rule) for batch in self.block.cliques(theta, order))


class _Nothing:
    """The sum over a partition that has no rows."""

    __array_ufunc__ = None  # Makes an array defer to __radd__.

    def __add__(self, other: Any) -> Any:
        return other

    __radd__ = __add__


def sum_blocks(blocks: Sequence[Any], function: Callable[..., Any], size: int, *args: Any) -> Any:
    """Add up ``function(block, *args)`` on the pool. Results may be matrices of this ``size``."""
    # Blocks are summed a few at a time, so that their matrices are never all held at once.
    group = max(2, 2**24 // size**2)
    total: Any = _Nothing()
    for start in range(0, len(blocks), group):
        for part in parallel_map(
            lambda block: function(block, *args), blocks[start : start + group]
        ):
            total = total + part
    return total


def sum_by(groups: Ints, values: Floats, count: int) -> Floats:
    """Add up the rows of ``values`` within each of ``count`` groups."""
    from scipy import sparse

    members = (np.ones(len(groups)), (groups, np.arange(len(groups))))
    return np.asarray(sparse.csr_array(members, shape=(count, len(groups))) @ values)
