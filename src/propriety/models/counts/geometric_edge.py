"""The COM-Poisson likelihood near ν = 0, where the counts are geometric and the family ends.

The score is finite on that edge and may still be falling, so Newton's steps would creep along it,
with ever longer sums. The score is convex, so the best fit on the edge settles the matter. If the
score rises with ν there, no estimate exists. If it falls, no lower score lies on the edge, and a
search from that point never returns to it.
"""

from __future__ import annotations

import numpy as np

from propriety._base.types import Floats
from propriety.fitting.cliques import Totals
from propriety.fitting.minimise import minimise
from propriety.fitting.objective import Objective
from propriety.fitting.solvers.newton import NoMinimumError, Solution
from propriety.models.counts import text


class _NearEdgeError(NoMinimumError):
    """A step from nearly geometric counts would cross the edge."""


class _Inside(Objective):
    """An objective whose last parameter is ν. A step out from below ``close`` stops the search."""

    def __init__(self, objective: Objective, close: float) -> None:
        self.objective, self.close = objective, close
        self.names, self.linear = objective.names, objective.linear
        self.start = self.last = objective.start if objective.near is None else objective.near

    def totals(self, theta: Floats, order: int) -> Totals:
        if theta[-1] < 0:
            if self.last[-1] < self.close:
                raise _NearEdgeError(text.dispersion_without_minimum(["nu"], False, True))
            return Totals(np.inf, np.zeros(len(theta)), np.eye(len(theta)))
        here = self.objective.totals(theta, order)
        if order == 2 and np.isfinite(here.score):
            self.last = theta
        return here


class _OnEdge(Objective):
    """The same objective at ν = 0."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.names, self.linear = objective, objective.names[:-1], objective.linear

    def totals(self, theta: Floats, order: int) -> Totals:
        here = self.objective.totals(np.append(theta, 0.0), 2)
        return Totals(here.score, here.gradient[:-1], here.hessian[:-1, :-1])


def minimise_with_nu(objective: Objective, mean: float, constant: Floats | None) -> Solution:
    """The minimum over ν > 0 of a likelihood whose last parameter is ν.

    Args:
        objective: Minus the log-likelihood.
        mean: The mean count. Counts are nearly geometric once ν times that is under 1.
        constant: Coefficients that make η positive in every row, to start a fit on the edge from.
            With None, a search that nears the edge is given up.

    Raises:
        NoMinimumError: The least score is on the edge.
    """
    inside = _Inside(objective, 1 / (1 + mean))
    try:
        return minimise(inside)
    except _NearEdgeError:
        if constant is None:
            raise
    edge, own = _OnEdge(objective), inside.last[len(constant) : -1]
    # Weights have a sum on the edge only if η < 0 in every row, whatever its exposure.
    starts = (np.append(-np.log1p(1 / mean) * 4**k * constant, own) for k in range(12))
    start = next((x for x in starts if np.isfinite(edge.totals(x, 0).score)), None)
    if start is not None:
        edge.start = start
        inside.start = np.append(minimise(edge).estimate, 0.0)
        if objective.totals(inside.start, 1).gradient[-1] >= 0:
            raise NoMinimumError(text.dispersion_without_minimum(["nu"], False, True), ["nu"])
    inside.close = 0.0
    return minimise(inside)
