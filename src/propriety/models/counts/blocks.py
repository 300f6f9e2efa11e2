"""Rows of counts, as the edges that hold them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from propriety._core.types import Floats, Ints
from propriety.fitting.blocks import Block, Cliques
from propriety.fitting.rows import Rows
from propriety.local.additive_rule import AdditiveRule
from propriety.local.neighbourhood import Holding
from propriety.models.counts.families import Family
from propriety.models.counts.reading import Covariates
from propriety.rules.base import Rule


class CountBlock(Block):
    """Counts with their covariates, scored by a rule on the chain of integers."""

    def __init__(
        self, rule: AdditiveRule, family: Family, y: Floats, covariates: Covariates, rows: Rows
    ) -> None:
        super().__init__(rows)
        self.family, self.y, self.covariates = family, y, covariates
        self.edges: list[tuple[Rule, Holding]] = [
            (part, held.take(held.family < covariates.trials[held.rows]))
            for part, held in rule.terms(y.astype(np.int64))
        ]

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        with np.errstate(all="ignore"):
            at = self.covariates.predictors(theta)
            ratios = [
                self.family.log_ratio(held.family.astype(float), at.take(held.rows), order)
                for _, held in self.edges
            ]
        for (rule, held), (t, gradient, hessian) in zip(self.edges, ratios, strict=True):
            yield Cliques(
                rule,
                held.position,
                t,
                self._jacobian(held.rows, gradient) if order else None,
                rows=held.rows,
                weight=held.weight,
                curvature=None if self.family.linear else partial(self._bend, held.rows, hessian),
            )

    def _jacobian(self, rows: Ints, gradient: Floats) -> Floats:
        parts = zip(self.covariates.matrices, gradient.T, strict=True)
        return np.vstack([matrix.T.take(rows, axis=1) * slope for matrix, slope in parts]).T

    def _bend(self, rows: Ints, hessian: Floats, slopes: Floats) -> Floats:
        """The Hessian of Σ slopes·t in the parameters, from that of t in the predictors."""
        matrices = list(enumerate(self.covariates.matrices))

        def part(i: int, left: Floats, j: int, right: Floats) -> Floats:
            weight = np.bincount(rows, slopes * hessian[:, i, j], len(self.y))
            return np.asarray((left.T * weight) @ right)

        return np.block([[part(*left, *right) for right in matrices] for left in matrices])

    def least_squares(self) -> Floats:
        """Normal equations [X'WX | X'Wz] for starting values, from each count's own link."""
        x = self.covariates.matrices[0]
        z, precision = self.family.link(self.y, self.covariates.trials)
        weighted = x.T * (precision * self.rows.mass)
        return np.column_stack([weighted @ x, weighted @ (z - self.covariates.offset)])


def starting_values(equations: Floats) -> Floats:
    """Solve the summed ``least_squares``, whatever the units and even if columns are collinear."""
    scale = np.sqrt(np.diag(equations))
    scale[scale == 0] = 1.0
    scaled = equations / scale[:, None]
    return np.asarray(np.linalg.lstsq(scaled[:, :-1] / scale, scaled[:, -1], 1e-12)[0] / scale)
