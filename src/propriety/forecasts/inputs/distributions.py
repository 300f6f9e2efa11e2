"""Distributions on the counts 0, 1, 2, ..., with parameters for each case."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from propriety._base.types import Array, Floats

# Integrals over an angle t use the trapezoid rule in ln u, with u = tan(t/2). The integrands are
# then analytic near the real line and fall exponentially, so this step gives about 14 digits.
_STEP = 0.15
_U = np.exp(_STEP * np.arange(-460, 220))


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
class PoissonForecasts:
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

    def take(self, rows: Any) -> PoissonForecasts:
        return PoissonForecasts(self.mu[rows])

    def ratios(self) -> tuple[Floats, Floats]:
        """a and b in p(k + 1)/p(k) = (a + bk)/(k + 1)."""
        return self.mu, np.zeros(len(self.mu))

    def draw(self, rng: np.random.Generator) -> Array:
        """A count for each case."""
        return rng.poisson(self.mu)

    def squares(self) -> Floats:
        """Σp² = exp(-2μ)·I₀(2μ)."""
        from scipy import special

        return np.asarray(special.i0e(2 * self.mu))

    def half_gap(self) -> Floats:
        """½E|X - X'| for two draws, which is μ·exp(-2μ)(I₀(2μ) + I₁(2μ))."""
        from scipy import special

        return np.asarray(self.mu * (special.i0e(2 * self.mu) + special.i1e(2 * self.mu)))


@dataclass(frozen=True, eq=False)
class NegativeBinomialForecasts:
    """Negative binomial distributions of mean μ and variance μ + μ²/size."""

    mu: Floats
    size: Floats

    @property
    def _share(self) -> Floats:
        """μ/(μ + size), which keeps its digits as the distribution nears the Poisson."""
        return self.mu / (self.mu + self.size)

    def logpmf(self, k: Array) -> Floats:
        """A binomial term times size/(size + k), as a ratio of Poisson terms that do not cancel."""
        size, total = self.size + 0.0 * k, self.size + k
        misses = PoissonForecasts(total * (size / (self.mu + size))).logpmf(size)
        binomial = (
            misses
            - PoissonForecasts(total).logpmf(total)
            + PoissonForecasts(total * self._share).logpmf(k)
        )
        return np.asarray(binomial - np.log1p(k / size))

    def cdf(self, k: Array) -> Floats:
        from scipy import special

        # Whichever of the share and its complement is the smaller is known the more exactly.
        k, mu, size = np.broadcast_arrays(k, self.mu, self.size)
        found, near, far = np.zeros(k.shape), (k >= 0) & (mu < size), (k >= 0) & (mu >= size)
        found[near] = special.betaincc(k[near] + 1, size[near], (mu / (mu + size))[near])
        found[far] = special.betainc(size[far], k[far] + 1, (size / (mu + size))[far])
        return found

    def sf(self, k: Array) -> Floats:
        from scipy import special

        return np.where(k < 0, 1.0, special.betainc(k + 1, self.size, self._share))

    def mean(self) -> Floats:
        return self.mu

    def var(self) -> Floats:
        return self.mu + self.mu**2 / self.size

    def take(self, rows: Any) -> NegativeBinomialForecasts:
        return NegativeBinomialForecasts(self.mu[rows], self.size[rows])

    def ratios(self) -> tuple[Floats, Floats]:
        """a and b in p(k + 1)/p(k) = (a + bk)/(k + 1)."""
        return self.size * self._share, self._share

    def draw(self, rng: np.random.Generator) -> Array:
        """A count for each case."""
        return rng.poisson(rng.gamma(self.size, self.mu / self.size))

    def _log_modulus(self) -> Floats:
        """ln |φ(t)|² at each node, (n, nodes), where φ is the characteristic function.

        |φ|² = (1 + 4·sin²(t/2)·variance/size)^(-size).
        """
        spread = np.multiply.outer(4 * self.var() / self.size, _U**2 / (1 + _U**2))
        return np.asarray(-self.size[:, None] * np.log1p(spread))

    def squares(self) -> Floats:
        """Σp² = ∫ |φ|² dt / π, over t from 0 to π."""
        return np.asarray(np.exp(self._log_modulus()) @ (2 * _STEP / np.pi * _U / (1 + _U**2)))

    def half_gap(self) -> Floats:
        """½E|X - X'| for two draws, which is ∫ (1 - |φ|²)/(1 - cos t) dt / 2π."""
        return np.asarray(-np.expm1(self._log_modulus()) @ (_STEP / (2 * np.pi) / _U))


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
