"""Distributions on the counts 0, 1, 2, ..., with parameters for each case."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from propriety._base.types import Array, Floats


class Distribution(Protocol):
    """What scoring needs of a count distribution; all but ``take`` are as in SciPy.

    Counts ``k`` have shape (n) or (J, n), so that they broadcast against each case's parameters.
    """

    def logpmf(self, k: Array) -> Floats:
        """ln P(X = k)."""

    def cdf(self, k: Array) -> Floats:
        """P(X ≤ k), for k from -1."""

    def sf(self, k: Array) -> Floats:
        """P(X > k), for k from -1."""

    def mean(self) -> Floats:
        """Each case's mean."""

    def var(self) -> Floats:
        """Each case's variance."""

    def take(self, rows: Any) -> Distribution:
        """The cases at these positions, or in this slice."""


@dataclass(frozen=True, eq=False)
class Poisson:
    """Poisson distributions with these means."""

    mu: Floats

    def logpmf(self, k: Array) -> Floats:
        """k·ln μ - μ - ln k!, whose terms cancel when k is large.

        From k = 100, Stirling's series gives k - μ - k·ln(k/μ) - ½ ln(2πk) - 1/(12k) + 1/(360k³).
        """
        from scipy import special

        found = special.xlogy(k, self.mu) - self.mu - special.gammaln(k + 1)
        if (large := (k >= 100) & (self.mu > k / 2) & (self.mu < 2 * k)).any():
            x, mu = (np.broadcast_to(one, large.shape)[large] * 1.0 for one in (k, self.mu))
            series = np.log(2 * np.pi * x) / 2 + 1 / (12 * x) - 1 / (360 * x**3)
            found[large] = x - mu - x * np.log1p((x - mu) / mu) - series
        return np.asarray(found)

    def cdf(self, k: Array) -> Floats:
        from scipy import special

        return np.where(k < 0, 0.0, special.gammaincc(k + 1, self.mu))

    def sf(self, k: Array) -> Floats:
        from scipy import special

        return np.where(k < 0, 1.0, special.gammainc(k + 1, self.mu))

    def mean(self) -> Floats:
        return self.mu

    var = mean

    def take(self, rows: Any) -> Poisson:
        return Poisson(self.mu[rows])

    def ratios(self) -> tuple[Floats, Floats]:
        """a and b in p(k + 1)/p(k) = (a + bk)/(k + 1)."""
        return self.mu, np.zeros(len(self.mu))

    def draw(self, rng: np.random.Generator) -> Array:
        """A count for each case."""
        return rng.poisson(self.mu)

    def ranked_score(self, y: Array) -> Floats:
        """E|X - y| - ½E|X - X'| = (y - μ)(2F(y) - 1) + 2μ·p(y) - μ·exp(-2μ)(I₀(2μ) + I₁(2μ))."""
        from scipy import special

        mu = self.mu
        distance = (y - mu) * (2 * self.cdf(y) - 1) + 2 * mu * np.exp(self.logpmf(y))
        return np.asarray(distance - mu * (special.i0e(2 * mu) + special.i1e(2 * mu)))


@dataclass(frozen=True, eq=False)
class NegativeBinomial:
    """Negative binomial distributions of mean μ and variance μ + μ²/size."""

    mu: Floats
    size: Floats

    @property
    def _share(self) -> Floats:
        """μ/(μ + size), which keeps its digits as the distribution nears the Poisson."""
        return self.mu / (self.mu + self.size)

    def logpmf(self, k: Array) -> Floats:
        from scipy import special

        ways = -special.betaln(self.size, k + 1) - np.log(self.size + k)
        powers = special.xlogy(k, self._share) - self.size * np.log1p(self.mu / self.size)
        return np.asarray(ways + powers)

    def cdf(self, k: Array) -> Floats:
        from scipy import special

        return np.where(k < 0, 0.0, special.betaincc(k + 1, self.size, self._share))

    def sf(self, k: Array) -> Floats:
        from scipy import special

        return np.where(k < 0, 1.0, special.betainc(k + 1, self.size, self._share))

    def mean(self) -> Floats:
        return self.mu

    def var(self) -> Floats:
        return self.mu + self.mu**2 / self.size

    def take(self, rows: Any) -> NegativeBinomial:
        return NegativeBinomial(self.mu[rows], self.size[rows])

    def ratios(self) -> tuple[Floats, Floats]:
        """a and b in p(k + 1)/p(k) = (a + bk)/(k + 1)."""
        return self.size * self._share, self._share

    def draw(self, rng: np.random.Generator) -> Array:
        """A count for each case."""
        return rng.poisson(rng.gamma(self.size, self.mu / self.size))


@dataclass(frozen=True, eq=False)
class Frozen:
    """Any discrete family of SciPy's, with its shapes and ``loc`` for each case."""

    family: Any
    parameters: dict[str, Array]

    def logpmf(self, k: Array) -> Floats:
        return np.asarray(self.family.logpmf(k, **self.parameters))

    def cdf(self, k: Array) -> Floats:
        return np.asarray(self.family.cdf(k, **self.parameters))

    def sf(self, k: Array) -> Floats:
        return np.asarray(self.family.sf(k, **self.parameters))

    def mean(self) -> Floats:
        return np.asarray(self.family.mean(**self.parameters))

    def var(self) -> Floats:
        return np.asarray(self.family.var(**self.parameters))

    def take(self, rows: Any) -> Frozen:
        return Frozen(self.family, {name: x[rows] for name, x in self.parameters.items()})


@dataclass(frozen=True, eq=False)
class ZeroModified:
    """A hurdle or zero-inflated distribution: P(0) is ``zero``, and ``base`` shares the rest."""

    base: Distribution
    zero: Floats

    @property
    def _scale(self) -> Floats:
        positive = self.base.sf(np.zeros(len(self.zero)))
        return np.divide(1 - self.zero, positive, out=np.zeros(len(positive)), where=positive != 0)

    def logpmf(self, k: Array) -> Floats:
        with np.errstate(divide="ignore"):
            return np.where(k == 0, np.log(self.zero), np.log(self._scale) + self.base.logpmf(k))

    def cdf(self, k: Array) -> Floats:
        return np.where(k == 0, self.zero, 1 - self.sf(k))

    def sf(self, k: Array) -> Floats:
        return np.where(k < 0, 1.0, self._scale * self.base.sf(k))

    def mean(self) -> Floats:
        return self._scale * self.base.mean()

    def var(self) -> Floats:
        return self._scale * (self.base.var() + self.base.mean() ** 2) - self.mean() ** 2

    def take(self, rows: Any) -> ZeroModified:
        return ZeroModified(self.base.take(rows), self.zero[rows])
