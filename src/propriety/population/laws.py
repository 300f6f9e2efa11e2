"""How often one unit is caught: count families that also give the odds of its being missed."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from propriety._base.types import Floats
from propriety.models.counts.families import Binomial, Family, Geometric, Poisson, Predictors
from propriety.rules.base import Derivatives
from propriety.rules.simplex import logistic, softplus


class Law(Family):
    """The family of a unit's captures, with linear predictor η."""

    def rate(self, eta: Floats) -> Floats:
        """The expected captures."""
        return np.exp(eta)

    @abstractmethod
    def missed(self, eta: Floats, lowest: int) -> tuple[Floats, Floats]:
        """The odds against being caught ``lowest`` times or more, and their slope in η."""


class GeometricLaw(Law, Geometric):
    """Poisson captures at exponentially distributed rates: P(y ≥ k) = σ(η)^k."""

    def missed(self, eta: Floats, lowest: int) -> tuple[Floats, Floats]:
        odds = np.expm1(lowest * softplus(-eta))
        return odds, -lowest * (1 + odds) * logistic(eta)[1]


class NaturalLaw(Law):
    """p(y) = c(y)·exp(yη)/Z(η). Mixtures of these obey Chao's inequality."""

    @abstractmethod
    def ways(self, count: int) -> float:
        """c(y)."""

    @abstractmethod
    def log_total(self, eta: Floats) -> Floats:
        """log Z(η)."""

    @abstractmethod
    def chance(self, eta: Floats) -> Floats:
        """The chance of capture on one occasion."""

    @abstractmethod
    def reaching(self, eta: Floats, lowest: int) -> Floats:
        """P(y ≥ lowest)."""

    def share(self, eta: Floats, count: int, lowest: int) -> Floats:
        """p(count)/P(y ≥ lowest)."""
        chance = self.ways(count) * np.exp(count * eta - self.log_total(eta))
        return np.asarray(chance / self.reaching(eta, lowest))

    def lift(self, eta: Floats, lowest: int) -> Floats:
        """E[y | y ≥ lowest] - E[y], which is also the slope of log P(y ≥ lowest) in η."""
        return np.asarray(lowest * self.share(eta, lowest, lowest) * (1 - self.chance(eta)))

    def missed(self, eta: Floats, lowest: int) -> tuple[Floats, Floats]:
        odds = np.sum([self.share(eta, count, lowest) for count in range(lowest)], axis=0)
        return odds, -(1 + odds) * self.lift(eta, lowest)

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives | None:
        """The truncated likelihood in closed form, less the constant log c(y)."""
        eta = at.eta
        rate, p, lift = self.rate(eta), self.chance(eta), self.lift(eta, lowest)
        score = self.log_total(eta) + np.log(self.reaching(eta, lowest)) - y * eta
        variance = rate * (1 - p) - lift * (rate + lift - lowest + p)
        return Derivatives(score, (rate + lift - y)[None], variance[None, None])


class PoissonLaw(NaturalLaw, Poisson):
    """Captures at any moment, at the rate exp(η)."""

    def ways(self, count: int) -> float:
        return 1 / math.factorial(count)

    def log_total(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def chance(self, eta: Floats) -> Floats:
        return np.zeros_like(eta)

    def reaching(self, eta: Floats, lowest: int) -> Floats:
        from scipy.special import gammainc

        rate = np.exp(eta)
        return np.asarray(-np.expm1(-rate) if lowest == 1 else gammainc(lowest, rate))

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives | None:
        # The family's own form, where it has one, keeps its precision at the smallest rates.
        own = Poisson.likelihood(self, y, at, lowest, order)
        return own or super().likelihood(y, at, lowest, order)


@dataclass(frozen=True)
class BinomialLaw(NaturalLaw, Binomial):
    """At most one capture on each of some occasions, with log-odds η."""

    occasions: int

    def rate(self, eta: Floats) -> Floats:
        return self.occasions * self.chance(eta)

    def ways(self, count: int) -> float:
        return float(math.comb(self.occasions, count))

    def log_total(self, eta: Floats) -> Floats:
        return self.occasions * softplus(eta)

    def chance(self, eta: Floats) -> Floats:
        return logistic(eta)[0]

    def reaching(self, eta: Floats, lowest: int) -> Floats:
        from scipy.special import betainc

        return np.asarray(betainc(lowest, self.occasions - lowest + 1, self.chance(eta)))
