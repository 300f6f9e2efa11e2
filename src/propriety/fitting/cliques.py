"""The general path: a model's log-weights on cliques, scored by any rule.

A model describes each clique that holds an observation. The chain rule then turns the rule's
derivatives in the log-weights into derivatives in the parameters.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from propriety._base.types import Array, Floats, Ints
from propriety.data.rows import Rows
from propriety.rules.base import NOT_ASKED, Derivatives, Rule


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
                mass = row_mass[batch._row_index()] * batch.weight
                scored = batch.scored(order)
                score += float(mass @ scored.score)
                if order == 0:
                    continue
                design, columns = batch._design(), batch._columns(size)
                m, k, p = design.shape
                flat = design.reshape(m * k, p)
                slopes = mass[:, None] * scored.gradient.reshape(m, k)
                gradient[columns] += slopes.ravel() @ flat
                if order == 1:
                    continue
                bends = mass[:, None, None] * scored.hessian.reshape(m, k, k)
                second = flat.T @ (bends * design if k == 1 else bends @ design).reshape(m * k, p)
                if batch.curvature is not None:
                    second += batch.curvature(slopes.reshape(batch.log_weights.shape))
                hessian[np.ix_(columns, columns)] += second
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

    def variability(self, theta: Floats) -> Floats:
        """This block's share of the sandwich's middle, for independent rows."""
        scaled = self.row_gradients(theta)
        scaled *= (self.rows.weight * np.sqrt(self.rows.frequency))[:, None]
        return scaled.T @ scaled

    def cluster_gradients(self, theta: Floats) -> tuple[Array, Floats]:
        """The names of this block's clusters, and the summed gradient of each."""
        rows = self.rows
        assert rows.cluster is not None
        assert rows.cluster_names is not None
        present, index = np.unique(rows.cluster, return_inverse=True)
        sums = sum_by(index, self.row_gradients(theta) * rows.mass[:, None], len(present))
        return rows.cluster_names[present], sums


def sum_by(groups: Ints, values: Floats, count: int) -> Floats:
    """Add up the rows of ``values`` within each of ``count`` groups."""
    from scipy import sparse

    members = (np.ones(len(groups)), (groups, np.arange(len(groups))))
    return np.asarray(sparse.csr_array(members, shape=(count, len(groups))) @ values)
