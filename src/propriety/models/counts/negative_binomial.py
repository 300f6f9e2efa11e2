"""The negative binomial family, and the search for its size."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.types import Floats
from propriety.fitting.cliques import Totals
from propriety.fitting.minimise import minimise
from propriety.fitting.objective import Objective
from propriety.fitting.solvers.newton import Solution
from propriety.models.counts import text
from propriety.models.counts.families import (
    Family,
    Geometric,
    Predictors,
    above_zero,
    factorial_excess,
)
from propriety.models.counts.moments import Moments
from propriety.rules.base import NOT_ASKED, Derivatives

_SMALLEST_SIZE = 1e-6
_MOST_TABLED = 2**16
_SERIES_FROM = 20.0  # From here, five terms of Stirling's series are exact to rounding.
_STIRLING = ((1, 1 / 12), (3, -1 / 360), (5, 1 / 1260), (7, -1 / 1680), (9, 1 / 1188))


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """t = log((y + k)/(y + 1)) + log(μ/(μ + k)), with mean μ = exp(η) and variance μ + μ²/k.

    All rows share the size k.
    """

    name = "Negative binomial"
    meaning = "the log of the mean"
    ratio = "Rate"
    linear = False
    has_size = True
    link = Geometric.link

    @property
    def extras(self) -> dict[str, float]:
        return {"size": 1.0}

    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        mean, size = np.exp(at.eta), at.values[:, 1]
        both, shifted = mean + size, y + size
        t = at.eta + np.log(shifted / both) - np.log1p(y)
        gradient = np.column_stack([size / both, (mean - y) / (shifted * both)])
        if order < 2:
            return Derivatives(t, gradient, NOT_ASKED)
        cross = mean / both**2
        hessian = [[-size * cross, cross], [cross, -gradient[:, 1] * (1 / shifted + 1 / both)]]
        return Derivatives(t, gradient, np.array(hessian).T)

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives | None:
        """With u = (y - μ)/(μ + k) and T(x) = log Γ(x) - x·log x + x, -log p(y) is

        y·log(y/(μ(1 + u))) - k·log(1 + u) + T(k) - T(y + k) + log y! - y·log y + y.

        The large terms of the gamma functions have cancelled, so it is smooth at any count or size.
        """
        if lowest:
            return above_zero(self, y, at, order) if lowest == 1 else None
        mean, size = np.exp(at.eta), float(at.values[0, 1])
        if (largest := y.max(initial=0)) < min(len(y), _MOST_TABLED):
            table = _gamma_table(size, 2 ** int(largest).bit_length())
            gammas = table.take(y.astype(np.intp), axis=1)
        else:
            gammas = _gamma_terms(size, y)
        gap, inverse, shifted = y - mean, 1 / (mean + size), y + size
        u, ratio = gap * inverse, shifted * inverse
        # The ratio is 1 + u. Adding back its rounding error keeps log(1 + u) accurate near u = 0.
        log_u = np.log(ratio) + (u - (ratio - 1)) / np.maximum(ratio, 1)
        # Where y = 0 the logarithm is -∞ and has no weight.
        log_y = np.log1p(np.maximum(size * gap / (mean * shifted), 1e-16 - 1))
        score = y * log_y - size * log_u + gammas[0]
        if order == 0:
            return Derivatives(score)
        share = mean * inverse
        gradient, cross = np.array([-size * u, u - log_u + gammas[1]]), -u * share
        hessian = [[size * share * ratio, cross], [cross, gammas[2] - u * u / shifted]]
        return Derivatives(score, gradient, np.array(hessian))

    def moments(self, y: Floats, at: Predictors) -> Moments:
        mean, size = np.exp(at.eta), at.values[:, 1]
        return Moments.of(mean, mean + mean**2 / size, -size * np.log1p(mean / size))

    def distribution(self, at: Predictors) -> Any:
        from scipy.stats import nbinom

        size = at.values[:, 1]
        return nbinom(size, size / (size + np.exp(at.eta)))

    def improper(self, at: Predictors) -> Any:
        return at.values[:, 1] <= 0

    def why_improper(self, at: Predictors) -> str:
        return "its size must be positive."


@lru_cache(maxsize=4)
def _gamma_table(size: float, counts: int) -> Floats:
    """The terms of the first so many counts, which all the blocks of a pass then share."""
    return _gamma_terms(size, np.arange(float(counts)))


def _gamma_terms(size: float, y: Floats) -> Floats:
    """(3, counts): the part of -log p(y) that is free of the mean, and its derivatives in k."""
    both = _log_gamma_excess(np.append(y + size, size))
    terms = both[:, -1:] - both[:, :-1]
    terms[0] += factorial_excess(y)
    return terms


def _log_gamma_excess(x: Floats) -> Floats:
    """(3, values): T(x) = log Γ(x) - x·log x + x, and its first two derivatives."""
    from scipy.special import digamma, gammaln, zeta

    found = np.array([np.log(2 * np.pi / x) / 2, -0.5 / x, 0.5 / x**2])
    for power, coefficient in _STIRLING:
        term = coefficient / x**power
        found += [term, -power * term / x, power * (power + 1) * term / x**2]
    z = x[small := x < _SERIES_FROM]
    found[:, small] = gammaln(z) - z * np.log(z) + z, digamma(z) - np.log(z), zeta(2, z) - 1 / z
    return found


class PoissonLimitError(EstimateError):
    """The score falls as the size goes to infinity, where the counts are Poisson."""


class _OnLogSize(Objective):
    """An objective whose last parameter, the size, is replaced by its logarithm."""

    linear = False

    def __init__(self, objective: Objective, largest: float) -> None:
        self.objective, self.largest = objective, largest
        self.names, self.convex = objective.names, objective.convex
        self.start = _logged(objective.start)
        self.near = None if objective.near is None else _logged(objective.near)

    def totals(self, theta: Floats, order: int) -> Totals:
        slopes = _slopes(theta)
        here = self.objective.totals(np.append(theta[:-1], slopes[-1]), order)
        if order < 2:
            return replace(here, gradient=here.gradient * slopes) if order else here
        gradient, hessian = here.gradient * slopes, here.hessian * np.outer(slopes, slopes)
        hessian[-1, -1] += gradient[-1]
        if slopes[-1] > self.largest and gradient[-1] < 0:
            raise PoissonLimitError(text.SIZE_IS_INFINITE)
        if slopes[-1] < _SMALLEST_SIZE and gradient[-1] > 0:
            raise EstimateError(text.SIZE_IS_ZERO)
        return Totals(here.score, gradient, hessian)

    def under_log(self) -> Objective | None:
        twin = self.objective.under_log()
        return twin and _OnLogSize(twin, self.largest)


def _logged(theta: Floats) -> Floats:
    return np.append(theta[:-1], np.log(theta[-1]))


def _slopes(theta: Floats) -> Floats:
    """The derivative of each parameter in its counterpart, which for the size is the size."""
    return np.append(np.ones(len(theta) - 1), np.exp(theta[-1]))


def minimise_with_size(objective: Objective, largest: float) -> Solution:
    """The minimum of an objective whose last parameter is a size, searched for by its logarithm.

    Raises:
        PoissonLimitError: The score still falls beyond the ``largest`` size.
    """
    found = minimise(_OnLogSize(objective, largest))
    assert found.hessian is not None
    slopes = _slopes(found.estimate)
    estimate = np.append(found.estimate[:-1], slopes[-1])
    return replace(found, estimate=estimate, hessian=found.hessian / np.outer(slopes, slopes))


def size_interval(size: float, reach: float, mean: float) -> tuple[float, float]:
    """The interval that is symmetric in log(1 + mean/size), from the ``reach`` of a plain one.

    That is the log of a typical count's variance over its mean, whose standard error hardly
    depends on its value. The upper end is infinite if the counts could be Poisson.
    """
    centre, half = np.log1p(mean / size), reach * mean / (size * (size + mean))
    with np.errstate(over="ignore", divide="ignore"):
        lower, upper = mean / np.expm1([centre + half, np.maximum(centre - half, 0.0)])
    return float(lower), float(upper)
