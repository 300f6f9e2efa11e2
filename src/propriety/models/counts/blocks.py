"""Rows of counts, as the edges that hold them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from propriety._base.types import Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques, Totals
from propriety.fitting.matrices import (
    diagonal_scale,
)
from propriety.local.additive_rule import AdditiveRule
from propriety.local.spaces.unlisted import ChainEdges
from propriety.models.counts.families import Family
from propriety.models.counts.reading import Covariates
from propriety.rules.base import NOT_ASKED, Derivatives, Rule


class CountBlock(Block):
    """Counts with their covariates, scored by a rule on the chain of integers."""

    def __init__(
        self, rule: AdditiveRule, family: Family, y: Floats, covariates: Covariates, rows: Rows
    ) -> None:
        super().__init__(rows)
        self.family, self.y, self.covariates = family, y, covariates
        self.edges: list[tuple[Rule, ChainEdges]] = []
        for part, held in rule.terms(y.astype(np.int64)):
            possible = held.family < covariates.trials[held.rows]
            held = held if possible.all() else held.take(possible)
            # Narrow types, since these would otherwise take as much memory as the design.
            lower = held.family.astype(np.min_scalar_type(held.family.max(initial=0)))
            edges = ChainEdges(held.rows.astype(np.int32), lower, held.position == 1, held.weight)
            self.edges.append((part, edges))

    def _batches(self, theta: Floats, order: int) -> Iterator[tuple[Cliques, Derivatives]]:
        """The edges, each with its log ratio's derivatives in the row's predictors."""
        at = self.covariates.predictors(theta)
        for rule, (rows, lower, event, weight) in self.edges:
            index = rows.astype(np.intp)
            with np.errstate(all="ignore"):
                t = self.family.log_ratio(lower.astype(float), at.take(index), order)
            yield Cliques(rule, event, t.score, rows=index, weight=weight), t

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        """The edges, to first order; ``totals`` has the second."""
        for batch, t in self._batches(theta, order):
            parts = zip(self.covariates.matrices, t.gradient.T, strict=True) if order else ()
            columns = [matrix[batch.rows] * slope[:, None] for matrix, slope in parts]
            yield replace(batch, jacobian=np.hstack(columns) if order else None)

    def by_row(self, theta: Floats, order: int) -> Derivatives:
        """Each row's score, with derivatives (E, rows) and (E, E, rows) in its E predictors.

        Summing a row's edges before touching the design halves the work, and needs no Jacobian.
        """
        size, count = len(self.covariates.matrices), len(self.y)
        score, slope, bend = (np.zeros((*[size] * k, count)) for k in range(3))
        for batch, t in self._batches(theta, order):
            assert batch.rows is not None
            rows, own = batch.rows, batch.scored(order)
            score += np.bincount(rows, batch.weight * own.score, count)
            for i in range(size if order else 0):
                along = batch.weight * t.gradient[:, i]
                slope[i] += np.bincount(rows, along * own.gradient, count)
                for j in range(i + 1 if order > 1 else 0):
                    second = along * own.hessian * t.gradient[:, j]
                    if not self.family.linear:
                        second += batch.weight * own.gradient * t.hessian[:, i, j]
                    bend[i, j] = bend[j, i] = bend[i, j] + np.bincount(rows, second, count)
        return Derivatives(score, slope, bend)

    def totals(self, theta: Floats, order: int) -> Totals:
        matrices, mass = list(enumerate(self.covariates.matrices)), self.rows.mass
        gradient = hessian = NOT_ASKED
        with np.errstate(all="ignore"):
            score, slope, bend = self.by_row(theta, order)
            if order > 0:
                gradient = np.concatenate([(mass * slope[i]) @ x for i, x in matrices])
            if order > 1:
                hessian = np.block(
                    [[_inner(x, mass * bend[i, j], z) for j, z in matrices] for i, x in matrices]
                )
            return Totals(float(mass @ score), gradient, hessian)

    def row_gradients(self, theta: Floats) -> Floats:
        parts = zip(self.covariates.matrices, self.by_row(theta, 1).gradient, strict=True)
        return np.vstack([matrix.T * slope for matrix, slope in parts]).T

    def least_squares(self) -> Floats:
        """Normal equations [X'WX | X'Wz] for starting values, from each count's own link."""
        x = self.covariates.matrices[0]
        z, precision = self.family.link(self.y, self.covariates.trials)
        weighted = x.T * (precision * self.rows.mass)
        return np.column_stack([weighted @ x, weighted @ (z - self.covariates.offset)])


def _inner(left: Floats, weight: Floats, right: Floats) -> Floats:
    """left' diag(weight) right, weighting the narrower of the two."""
    if left.shape[1] > right.shape[1]:
        return _inner(right, weight, left).T
    return np.asarray((left.T * weight) @ right)


def starting_values(equations: Floats) -> Floats:
    """Solve the summed ``least_squares``, whatever the units and even if columns are collinear."""
    scale = diagonal_scale(equations)
    scaled = equations / scale[:, None]
    return np.asarray(np.linalg.lstsq(scaled[:, :-1] / scale, scaled[:, -1], 1e-12)[0] / scale)
