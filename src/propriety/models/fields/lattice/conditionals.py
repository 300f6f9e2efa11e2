"""A site's log-weights given its neighbours, under each coding."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from propriety._base.limits import require_memory
from propriety._base.threads import chunks
from propriety._base.types import Floats, Ints
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques, Totals
from propriety.models.fields.lattice.terms import CliqueTerms, Surroundings
from propriety.rules.base import Rule
from propriety.rules.simplex import logistic

_STRIP, _FEW = 2**15, 8


def potentials(coding: str, states: int) -> tuple[Floats, Floats]:
    """The multiple of each field that a state gets, and of a coupling that two states get."""
    if coding == "potts":
        return np.eye(states)[:, 1:], np.eye(states)
    values = np.array([0.0, 1.0] if coding == "01" else [-1.0, 1.0])
    return values[:, None], np.outer(values, values)


class Prediction(NamedTuple):
    """Sites' log-weights (n, states) or log-odds (n,), with derivatives as in ``Cliques``."""

    log_weights: Floats
    jacobian: Floats
    curvature: Callable[[Floats], Floats] | None = None


class Predictor:
    """What the fields and the given neighbours add to each state of a site.

    The parameters are the fields, and then the couplings.
    """

    def __init__(self, given: Surroundings, coding: str, centred: bool) -> None:
        n, couplings, states = given.neighbours.shape
        self.given, self.centred = given, centred
        single, pair = potentials(coding, states)
        self.pair, fields = pair, given.covariates.shape[1] * single.shape[1]
        width = 1 if states == 2 else states
        require_memory(32.0 * n * width * (fields + couplings + width), f"Fitting {n:,} sites")
        if states == 2:  # Log-odds are enough.
            single, pair = np.diff(single, axis=0), np.diff(pair, axis=0)
        # With two states, a few long columns are far quicker to work on than many short rows.
        design = np.empty((n, width, fields + couplings), order="F" if states == 2 else "C")
        for j, (column, effect) in enumerate(itertools.product(given.covariates.T, single.T)):
            np.multiply(column[:, None], effect, out=design[..., j])
        for j in range(couplings):
            design[..., fields + j] = given.neighbours[:, j] @ pair.T
        self.design = design[:, 0] if states == 2 else design

    def at(self, theta: Floats) -> Prediction:
        """The log-weights at these parameters."""
        return (
            self._centred(theta) if self.centred else Prediction(self.design @ theta, self.design)
        )

    def _centred(self, theta: Floats) -> Prediction:
        """Log-odds xᵀβ + Σ_c θ_c Σ_j (z_j - μ_j), with μ_j = logistic(x_jᵀβ)."""
        sources, reach = self.given.sources, self.given.reach
        fields = sources.shape[1]
        couplings = theta[fields:]
        p, q = logistic(sources @ theta[:fields])
        slopes = sources * (p * q)[:, None]
        jacobian = self.design.copy()
        jacobian[:, fields:] -= np.column_stack([matrix @ p for matrix in reach])
        log_odds = jacobian @ theta
        for coupling, matrix in zip(couplings, reach, strict=True):
            jacobian[:, :fields] -= coupling * (matrix @ slopes)

        def curvature(coefficients: Floats) -> Floats:
            by_source = np.column_stack([matrix.T @ coefficients for matrix in reach])
            own = (slopes.T * (by_source @ couplings) * (q - p)) @ sources
            cross = slopes.T @ by_source
            return -np.block([[own, cross], [cross.T, np.zeros((len(reach), len(reach)))]])

        return Prediction(log_odds, jacobian, curvature)


class Conditionals(Block):
    """The full conditionals of single sites."""

    def __init__(self, terms: CliqueTerms, rule: Rule, predictor: Predictor) -> None:
        super().__init__(Rows(np.ones(len(terms.count)), terms.count))
        self.terms, self.rule, self.predictor = terms, rule, predictor
        shared = len(terms.blanket) > len(terms.given.neighbours)
        self._blanket = terms.blanket if shared else slice(None)

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        log_weights, jacobian, curvature = self.predictor.at(theta)

        def of_terms(coefficients: Floats) -> Floats:
            assert curvature is not None
            by_blanket = np.bincount(self.terms.blanket, coefficients, len(log_weights))
            return curvature(np.asarray(by_blanket, float))

        yield Cliques(
            self.rule,
            self.terms.outcome,
            log_weights[self._blanket],
            jacobian[self._blanket],
            curvature=curvature and of_terms,
        )

    def strips(self, step: int = 1) -> list[Block]:
        """Every so many of the sites, in runs that fit the cache; or all of them as one."""
        if (
            self.predictor.centred
            or not isinstance(self._blanket, slice)
            or len(self.rows) <= _STRIP
        ):
            return [self]
        design, outcome = self.predictor.design, self.terms.outcome
        if step > 1:  # A copy of the sample is quicker to read many times.
            design, outcome = np.copy(design[::step]), outcome[::step].copy()
        rows = self.rows.take(slice(None, None, step))
        runs = chunks(len(rows), _STRIP)
        return [_Strip(rows.take(at), self.rule, outcome[at], design[at]) for at in runs]


class _Strip(Block):
    """Sites whose log-weights are linear in the parameters."""

    def __init__(self, rows: Rows, rule: Rule, outcome: Ints, design: Floats) -> None:
        super().__init__(rows)
        self.rule, self.outcome, self.design = rule, outcome, design

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        yield Cliques(self.rule, self.outcome, self.design @ theta, self.design)

    def totals(self, theta: Floats, order: int) -> Totals:
        if self.design.ndim > 2 or order < 2 or len(theta) > _FEW:
            return super().totals(theta, order)
        # With so few parameters, dot products of columns are quicker than a product of matrices.
        scored, columns = next(self.cliques(theta, 2)).scored(2), self.design.T
        count = self.rows.frequency
        with np.errstate(all="ignore"):
            hessian = np.vecdot((count * scored.hessian * columns)[:, None], columns)
            gradient = np.vecdot(columns, count * scored.gradient)
            return Totals(float(count @ scored.score), gradient, (hessian + hessian.T) / 2)

    def row_gradients(self, theta: Floats) -> Floats:
        if self.design.ndim > 2:
            return super().row_gradients(theta)
        return next(self.cliques(theta, 1)).scored(1).gradient[:, None] * self.design
