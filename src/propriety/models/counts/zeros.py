"""Hurdles and zero inflation: any family, with a predictor ζ of its own for the chance of 0.

ζ is the second predictor, between the base family's η and its others. Only the ratio p(1)/p(0)
differs from the base's, so these families can be fitted under any rule.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.types import Array, Bools, Floats
from propriety.forecasts.inputs.distributions import ZeroModified
from propriety.models.counts.families import Family, Predictors
from propriety.models.counts.moments import Moments
from propriety.models.counts.whole import WholeClique
from propriety.rules.base import Derivatives
from propriety.rules.categorical import log
from propriety.rules.simplex import logistic, softplus


def _of_base(at: Predictors) -> Predictors:
    return Predictors(np.delete(at.values.T, 1, axis=0).T, at.trials)


def _with_zeta(found: Derivatives, order: int) -> Derivatives:
    """Derivatives (E, rows) and (E, E, rows) in the base's predictors, with zeros put in for ζ."""
    if order == 0:
        return found
    gradient = np.insert(found.gradient, 1, 0.0, axis=0)
    if order == 1 or not found.hessian.size:
        return Derivatives(found.score, gradient, np.zeros((len(gradient), *gradient.shape)))
    return Derivatives(found.score, gradient, np.insert(np.insert(found.hessian, 1, 0, 0), 1, 0, 1))


@dataclass(frozen=True, eq=False)
class _Distribution(ZeroModified):
    """The distributions of a ``family`` at some rows, with the methods that a fit asks for."""

    base: Any
    family: Family
    at: Predictors

    def take(self, rows: Any) -> Any:
        return self.family.distribution(self.at.take(np.arange(len(self.zero))[rows]))

    def pmf(self, counts: Array) -> Floats:
        return np.exp(self.logpmf(counts))

    def ppf(self, shares: Floats) -> Floats:
        positive = shares > self.zero
        beyond = np.where(positive, (1 - shares) / np.maximum(self._scale, 1e-300), 0.5)
        return np.where(positive, self.base.ppf(1 - beyond.clip(1e-15, 1 - 1e-15)).clip(1), 0.0)

    def rvs(self, size: Any, random_state: np.random.Generator) -> Floats:
        return self.ppf(random_state.random(size))


@dataclass(frozen=True)
class OwnZeros(Family):
    """Counts that are 0 with a chance of their own, and otherwise those of the ``base`` above 0."""

    base: Family
    linear = False

    @property
    def meaning(self) -> str:
        return f"{self.base.meaning} of the count part"

    @property
    def ratio(self) -> str | None:  # type: ignore[override]
        return self.base.ratio

    @property
    def has_size(self) -> bool:  # type: ignore[override]
        return self.base.has_size

    @abstractmethod
    def _first_ratio(self, t: Derivatives, at: Predictors, order: int) -> Derivatives:
        """log p(1)/p(0), given the base's. Rows run along the last axis of the derivatives."""

    @abstractmethod
    def _chances(self, at: Predictors, log_zero: Floats) -> tuple[Floats, Floats]:
        """The chance of 0, and the multiplier of the base's other chances, given its log p(0)."""

    def _base_scores(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives:
        found = WholeClique(log, lowest).scores(self.base, y, _of_base(at), order)
        return _with_zeta(found, order)

    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        t, gradient, hessian = self.base.log_ratio(y, _of_base(at), order)
        found = _with_zeta(Derivatives(t, gradient.T, hessian.T), order)[: order + 1]
        if (rows := np.flatnonzero((y == 0) & (at.trials > 0))).size:
            given = Derivatives(*(part[..., rows] for part in found))
            first = self._first_ratio(given, at.take(rows), order)
            for part, new in zip(found, first, strict=False):
                part[..., rows] = new
        return Derivatives(*(part.T for part in found))

    def link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        eta, precision = self.base.link(y, trials)
        return eta, precision * (y > 0)

    def moments(self, y: Floats, at: Predictors) -> Moments:
        base = self.base.moments(y, _of_base(at))
        zero, share = self._chances(at, base.log_zero)
        return base.mixed(share, [(0.0, zero - share * np.exp(base.log_zero))])

    def distribution(self, at: Predictors) -> Any:
        base = self.base.distribution(_of_base(at))
        return _Distribution(base, self._chances(at, base.logpmf(0))[0], self, at)

    def improper(self, at: Predictors) -> Bools:
        return self.base.improper(_of_base(at))

    def why_improper(self, at: Predictors) -> str:
        return self.base.why_improper(_of_base(at))


class Hurdle(OwnZeros):
    """ζ is the log-odds of a positive count."""

    zero_meaning = "the log-odds of a positive count"

    @property
    def name(self) -> str:
        return f"{self.base.name} hurdle"

    @property
    def extras(self) -> dict[str, float]:
        return {"zero": 0.0, **self.base.extras}

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives:
        # The two parts add: a logistic regression, and the base truncated at 0.
        zeta, rows, size = at.values[:, 1], np.flatnonzero(y), at.values.shape[1]
        possible, (p, q) = at.trials > 0, logistic(zeta)
        score = possible * softplus(np.where(y > 0, -zeta, zeta))
        found = Derivatives(score, np.zeros((size, len(y))), np.zeros((size, size, len(y))))
        found.gradient[1], found.hessian[1, 1] = possible * np.where(y > 0, -q, p), possible * p * q
        if rows.size:
            positive = self._base_scores(y[rows], at.take(rows), 1, order)
            for part, own in zip(found[: order + 1], positive, strict=False):
                part[..., rows] += own
        return found

    def _first_ratio(self, t: Derivatives, at: Predictors, order: int) -> Derivatives:
        # ζ + log p(1 | above 0)
        one = self._base_scores(np.ones(len(at.trials)), at, 1, order)
        gradient = -one.gradient
        if order:
            gradient[1] = 1.0
        return Derivatives(at.values[:, 1] - one.score, gradient, -one.hessian)

    def _chances(self, at: Predictors, log_zero: Floats) -> tuple[Floats, Floats]:
        (p, q), possible = logistic(at.values[:, 1]), at.trials > 0
        with np.errstate(divide="ignore"):
            return np.where(possible, q, 1.0), np.where(possible, p / -np.expm1(log_zero), 1.0)


class Inflated(OwnZeros):
    """ζ is the log-odds of a structural zero, which comes on top of the base's own zeros."""

    zero_meaning = "the log-odds of a structural zero"

    @property
    def name(self) -> str:
        return f"{self.base.name} zero-inflated"

    @property
    def extras(self) -> dict[str, float]:
        return {"zero": -1.0, **self.base.extras}

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives:
        # With s the base's score, -log p(y) is softplus(ζ) + s(y), less softplus(ζ + s(0)) at 0.
        zeta, own = at.values[:, 1], self._base_scores(y, at, 0, order)
        score = softplus(zeta) + np.where(y > 0, own.score, -np.logaddexp(zeta, -own.score))
        if order == 0:
            return Derivatives(score)
        _, gradient, hessian = _less_softplus(own, np.where(y > 0, -np.inf, zeta), own)
        p, q = logistic(zeta)
        gradient[1] += p
        hessian[1, 1] += p * q
        return Derivatives(score, gradient, hessian)

    def _first_ratio(self, t: Derivatives, at: Predictors, order: int) -> Derivatives:
        zero = self._base_scores(np.zeros(len(at.trials)), at, 0, order)
        if order == 0:
            return Derivatives(t.score - softplus(at.values[:, 1] + zero.score))
        given = t if order > 1 else t._replace(hessian=zero.hessian)  # That one is not read.
        return _less_softplus(given, at.values[:, 1], zero)

    def _chances(self, at: Predictors, log_zero: Floats) -> tuple[Floats, Floats]:
        p, q = logistic(at.values[:, 1])
        return p + q * np.exp(log_zero), q


def _less_softplus(given: Derivatives, zeta: Floats, zero: Derivatives) -> Derivatives:
    """``given`` less softplus(ζ + s), where s is the base's score of ``zero``."""
    odds, slopes = zeta + zero.score, zero.gradient.copy()
    slopes[1] = 1.0
    p, q = logistic(odds)
    hessian = given.hessian - p * zero.hessian - p * q * slopes * slopes[:, None]
    return Derivatives(given.score - softplus(odds), given.gradient - p * slopes, hessian)


ZEROS: dict[str, type[Hurdle | Inflated]] = {"hurdle": Hurdle, "inflated": Inflated}
