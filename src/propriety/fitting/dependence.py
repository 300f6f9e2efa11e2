"""The sampling variance of a weighted mean, under each assumption about the cases.

Every assumption reduces the cases' influences on the mean to *terms*: nearly independent numbers
of mean zero whose squares sum to the variance. A test needs only that sum. A band draws on the
terms themselves, so both rest on the same estimate.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from propriety._base.errors import plural
from propriety._base.types import Array, Floats, Ints

# Prewhitening divides by (1 - ρ)², so ρ is kept from 1.
_LARGEST_CORRELATION = 0.97


@dataclass(frozen=True)
class Dependence(ABC):
    """How the cases depend on one another.

    Attributes:
        unit: Each case's cluster or time, counted from 0; None if each case is its own.
        units: How many of those there are.
        df: The degrees of freedom of the variance.
        stretch: What the critical values of Student's t are multiplied by.
        noun: What messages call a unit.
    """

    noun: ClassVar[str] = "time"
    unit: Ints | None
    units: int
    df: float
    stretch: float = 1.0

    @property
    @abstractmethod
    def assumption(self) -> str:
        """A sentence for the output."""

    @abstractmethod
    def terms(self, sums: Floats) -> Floats:
        """The terms, from the units' summed influences along the first axis."""

    def gains(self, sums: Floats) -> Floats | None:
        """A factor for each term, if the estimator adapts to the series."""
        return None

    def sums(self, influence: Floats) -> Floats:
        """Each unit's total."""
        if self.unit is None:
            return influence
        return np.asarray(np.bincount(self.unit, influence, self.units), float)

    def variance(self, influence: Floats) -> float:
        """The variance of a mean, from each case's share times its distance from that mean."""
        return float(np.square(self._adjusted(self.sums(influence))).sum())

    def _adjusted(self, sums: Floats) -> Floats:
        terms, gains = self.terms(sums), self.gains(sums)
        return terms if gains is None else terms * gains

    def covariance(self, sums: Floats) -> Floats:
        """(P, P): the covariance of a total, from (units, P) summed influences."""
        terms = self._adjusted(sums)
        return np.asarray(terms.T @ terms)

    def product(self, left: Floats, right: Floats) -> float:
        """The summed covariances of two totals' matching entries."""
        return float(np.vdot(self._adjusted(left), self._adjusted(right)))

    def merged(self, most: int, rng: np.random.Generator) -> Self:
        """The same assumption on at most ``most`` larger units, each a run of consecutive ones."""
        if self.units <= most:
            return self
        return self._relabel(np.arange(self.units) * most // self.units, most)

    def _relabel(self, labels: Ints, units: int) -> Self:
        return replace(self, unit=labels if self.unit is None else labels[self.unit], units=units)

    def p_value(self, statistic: float) -> float:
        """The two-sided p-value."""
        from scipy.special import stdtr

        return float(2 * stdtr(self.df, -abs(statistic) / self.stretch))

    def critical(self, tail: float) -> float:
        """The statistic that is exceeded, in one direction, with probability ``tail``."""
        from scipy.special import stdtrit

        return -float(stdtrit(self.df, tail)) * self.stretch


@dataclass(frozen=True)
class Independent(Dependence):
    """Independent cases: the plain sandwich."""

    noun = "case"

    @property
    def assumption(self) -> str:
        return "Tests and bands assume that the cases are independent."

    def terms(self, sums: Floats) -> Floats:
        return sums

    def merged(self, most: int, rng: np.random.Generator) -> Self:
        # At random, because neighbours in a sorted file are alike and would inflate the variance.
        if self.units <= most:
            return self
        return self._relabel(rng.permutation(self.units) % most, most)


@dataclass(frozen=True)
class Clustered(Independent):
    """Independent clusters: the sandwich of their sums, times G/(G - 1)."""

    noun = "cluster"

    @property
    def assumption(self) -> str:
        return (
            f"Tests and bands assume that the {plural(self.units, 'cluster')} are independent, "
            "and allow any dependence within each."
        )

    def terms(self, sums: Floats) -> Floats:
        return sums * math.sqrt(self.units / (self.units - 1))


@dataclass(frozen=True, kw_only=True)
class Crossed(Clustered):
    """Clusters in several ways at once, combined by ``several_ways``.

    The units and degrees of freedom are those of the way that has fewest.
    """

    ways: tuple[Dependence, ...]
    overlap: Dependence

    @classmethod
    def of(cls, share: Floats, clusters: Sequence[Ints], intersection: Ints) -> Crossed:
        """The design for each case's cluster in each way, and in all of them together."""
        ways = tuple(design_of(share, cluster=cluster) for cluster in clusters)
        least, overlap = min(ways, key=lambda way: way.df), design_of(share, cluster=intersection)
        return cls(least.unit, least.units, least.df, least.stretch, ways=ways, overlap=overlap)

    @property
    def assumption(self) -> str:
        sizes = " by ".join(f"{way.units:,}" for way in self.ways)
        return (
            f"Tests and bands allow any dependence between cases that share a cluster in any of "
            f"{len(self.ways)} ways ({sizes} clusters)."
        )

    def variance(self, influence: Floats) -> float:
        *each, overlap = (np.array([[x.variance(influence)]]) for x in (*self.ways, self.overlap))
        return float(several_ways(each, overlap).item())


@dataclass(frozen=True, kw_only=True)
class Serial(Dependence):
    """A time series: the mean square of its slowest cosine components, prewhitened.

    The components are nearly independent and normal, so the statistic is referred to Student's t.
    Each is rescaled by the fall of a fitted AR(1) spectrum between frequency 0 and its own.
    """

    cosines: int

    @property
    def assumption(self) -> str:
        return (
            f"Tests and bands allow for serial dependence across {plural(self.units, 'time')} "
            f"(prewhitened cosine estimator, {plural(self.cosines, 'component')})."
        )

    def terms(self, sums: Floats) -> Floats:
        from scipy.fft import dct

        slowest: Floats = dct(sums, axis=0, norm="ortho")[1 : self.cosines + 1]
        return slowest * math.sqrt(self.units / self.cosines)

    def gains(self, sums: Floats) -> Floats:
        power = np.square(sums).sum(axis=0)
        rho = (sums[1:] * sums[:-1]).sum(axis=0) / np.where(power, power, 1.0)
        rho += (1 + 4 * rho) / self.units  # The first-order bias of a sample autocorrelation.
        rho = np.minimum(np.maximum(rho, 0.0), min(_LARGEST_CORRELATION, 1 - 3 / (self.units + 1)))
        frequency = np.pi * np.arange(1, self.cosines + 1) / self.units
        frequency = frequency.reshape(-1, *[1] * (sums.ndim - 1))
        gains: Floats = np.sqrt(1 + 2 * rho * (1 - np.cos(frequency)) / (1 - rho) ** 2)
        return gains

    def merged(self, most: int, rng: np.random.Generator) -> Self:
        if self.units <= most:
            return self
        cosines = min(self.cosines, most // 4)  # Faster components would blur with the runs.
        return replace(super().merged(most, rng), cosines=cosines, df=min(self.df, cosines))


@dataclass(frozen=True, kw_only=True)
class Bartlett(Dependence):
    """A time series: triangular weights 1 - k/(lags + 1), with normal critical values."""

    lags: int

    @property
    def assumption(self) -> str:
        return (
            f"Tests and bands allow for serial dependence up to lag {self.lags} (Bartlett "
            "weights, with no small-sample correction)."
        )

    def terms(self, sums: Floats) -> Floats:
        # Two units k apart share lags + 1 - k windows, which is Bartlett's weight.
        window = self.lags + 1
        padded = np.pad(sums, [(window, window - 1)] + [(0, 0)] * (sums.ndim - 1))
        running: Floats = padded.cumsum(axis=0)
        return (running[window:] - running[:-window]) / math.sqrt(window)

    def merged(self, most: int, rng: np.random.Generator) -> Self:
        if self.units <= most:
            return self
        return replace(super().merged(most, rng), lags=math.ceil(self.lags * most / self.units))


def _satterthwaite(share: Floats) -> tuple[float, float]:
    """The sandwich's degrees of freedom and relative mean, were the units' means alike in spread.

    G equal shares give G - 1 and (G - 1)/G. Unequal shares give less of both.
    """
    squares = share * share
    s2, s3 = squares.sum(), (squares * share).sum()
    s4, s5 = (squares * squares).sum(), (squares * squares * share).sum()
    mean = s2 - 2 * s3 + s2**2
    spread = s4 + 4 * s2 * s4 - 4 * s5 + s2**4 - 4 * s2**2 * s3 + 2 * s3**2
    if mean < 1e-6 * s2:  # One unit has nearly all the weight, and the sums above cancel.
        return 1.0, 1e-6
    return float(np.clip(mean**2 / spread, 1, len(share) - 1)), float(mean / s2)


def design_of(
    share: Floats,
    *,
    time: Array | None = None,
    lags: int | None = None,
    cluster: Ints | None = None,
) -> Dependence:
    """The design for cases with these shares of the weight, which sum to 1.

    Cases that share a time or a cluster form one unit. With ``lags`` and no ``time``, the cases
    are in time order already.
    """
    labels = time if cluster is None else cluster
    unit = None if labels is None else np.unique(labels, return_inverse=True)[1]
    shares = share if unit is None else np.asarray(np.bincount(unit, share), float)
    units = len(shares)
    if lags is not None:
        return Bartlett(unit, units, math.inf, lags=lags)
    df, mean = _satterthwaite(shares)
    if time is not None:
        # More components would add bias, and fewer noise. A very short series still gets three.
        cosines = min(max(int(0.4 * units ** (2 / 3) + 1e-9), 3), units - 1)
        return Serial(unit, units, min(df, cosines), cosines=cosines)
    if cluster is not None:
        return Clustered(unit, units, df, math.sqrt((units - 1) / units / mean))
    return Independent(None, units, df, math.sqrt(1 / mean))


def several_ways(ways: Sequence[Floats], overlap: Floats) -> Floats:
    """The covariance of a total whose cases are grouped in several ways at once.

    For two ways each variance is max(V1 + V2 - V12, V1, V2), where V12 is the covariance under
    the groups that both ways have in common. The correlations are those of V1 + V2 - V12, with any
    negative eigenvalues set to 0.
    """
    total = sum(ways) - (len(ways) - 1) * overlap
    variances = np.max([np.diag(matrix) for matrix in (total, *ways)], axis=0)
    root = np.sqrt(np.where(variances > 0, variances, 1.0))
    values, vectors = np.linalg.eigh(total / np.outer(root, root))
    correlations = (vectors * values.clip(min=0)) @ vectors.T
    np.fill_diagonal(correlations, np.maximum(np.diag(correlations), 1.0))
    scale = np.sqrt(variances / np.diag(correlations))
    return np.asarray(correlations * np.outer(scale, scale))


def holm(p_values: Floats) -> Floats:
    """Holm's adjusted p-values, valid under any dependence between the tests. NaN is no test."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    steps = np.arange(len(order), 0, -1) * p_values[order]
    adjusted[order] = np.minimum(np.maximum.accumulate(steps), 1.0)
    return adjusted
