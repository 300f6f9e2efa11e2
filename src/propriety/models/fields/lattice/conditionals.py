"""A site's log-weights given its neighbours, under each coding."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from propriety._base.threads import require_memory
from propriety._base.types import Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques
from propriety.models.fields.lattice.terms import Surroundings, Terms
from propriety.rules.base import Rule
from propriety.rules.simplex import logistic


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
        own = np.einsum("nc,kr->nkcr", given.covariates, single).reshape(n, width, fields)
        coupled = (given.neighbours.reshape(-1, states) @ pair.T).reshape(n, couplings, width)
        design = np.concatenate([own, coupled.swapaxes(1, 2)], axis=2)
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

    def __init__(self, terms: Terms, rule: Rule, predictor: Predictor) -> None:
        super().__init__(Rows(np.ones(len(terms.count)), terms.count))
        self.terms, self.rule, self.predictor = terms, rule, predictor
        shared = len(terms.rim) > len(terms.given.neighbours)
        self._rim = terms.rim if shared else slice(None)

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        log_weights, jacobian, curvature = self.predictor.at(theta)

        def of_terms(coefficients: Floats) -> Floats:
            assert curvature is not None
            by_rim = np.bincount(self.terms.rim, coefficients, len(log_weights))
            return curvature(np.asarray(by_rim, float))

        yield Cliques(
            self.rule,
            self.terms.outcome,
            log_weights[self._rim],
            jacobian[self._rim],
            curvature=curvature and of_terms,
        )
