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
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from propriety._base.errors import InputError, plural
from propriety._base.types import Array, Floats, Ints

if TYPE_CHECKING:
    from propriety.data.rows import Rows

# Prewhitening divides by (1 - ρ)², so ρ is kept from 1.
_LARGEST_CORRELATION = 0.97
_FEW_LAGS = 10  # Up to here, a product for each lag is quicker than running sums.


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

    @property
    def ways(self) -> tuple[Dependence, ...]:
        """The simple assumptions that make up this one. Each has ``terms``."""
        return (self,)

    @property
    def partition(self) -> Ints | None:
        """Each case's group, among groups that are nearly independent; None for single cases."""
        return self.unit

    @abstractmethod
    def terms(self, sums: Floats) -> Floats:
        """The terms, from the units' summed influences along the first axis."""

    def gains(self, sums: Floats) -> Floats | None:
        """A factor for each term, if the estimator adapts to the series."""
        return None

    def sums(self, influence: Floats) -> Floats:
        """Each unit's total, of (cases,) or (cases, P) influences."""
        if self.unit is None:
            return influence
        if influence.ndim == 2:
            return np.column_stack([self.sums(column) for column in influence.T])
        return np.asarray(np.bincount(self.unit, influence, self.units), float)

    def variance(self, influence: Floats) -> float:
        """The variance of a mean, from each case's share times its distance from that mean."""
        terms = self._adjusted(self.sums(influence))
        return float(np.einsum("i,i", terms, terms))

    def covariance_of(self, influence: Floats) -> Floats:
        """(P, P): the covariance of several means, from (cases, P) influences."""
        return self.covariance(self.sums(influence))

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

    def _runs(self, count: int) -> Ints:
        """Each case's place among ``count`` runs of consecutive units."""
        return (np.arange(self.units) if self.unit is None else self.unit) * count // self.units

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

    @classmethod
    def alike(cls, count: int) -> Self:
        """Cases of equal weight, which get the paired t test's critical values."""
        df = max(count - 1, 1)
        return cls(None, count, df, math.sqrt(count / df))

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
        return sums * (math.sqrt(self.units / (self.units - 1)) if self.units > 1 else math.nan)


@dataclass(frozen=True, kw_only=True)
class Crossed(Dependence):
    """Clusters in several ways at once, or clusters and time, combined by ``several_ways``.

    The units and degrees of freedom are those of the way that has fewest. ``overlap`` clusters the
    cases by all the ways together, with time cut into runs.
    """

    noun = "cluster"
    parts: tuple[Dependence, ...]
    overlap: Dependence

    @classmethod
    def of(cls, share: Floats, parts: Sequence[Dependence]) -> Crossed:
        """The design that allows for all of these."""
        cells = np.zeros(len(share), np.intp)
        for part in parts:
            groups = part.partition
            assert groups is not None
            cells = np.unique(cells * (groups.max() + 1) + groups, return_inverse=True)[1]
        least, overlap = min(parts, key=lambda way: way.df), design_of(share, cluster=cells)
        return cls(
            least.unit, least.units, least.df, least.stretch, parts=tuple(parts), overlap=overlap
        )

    @property
    def ways(self) -> tuple[Dependence, ...]:
        return self.parts

    @property
    def assumption(self) -> str:
        sizes = [f"{way.units:,}" for way in self.parts if isinstance(way, Clustered)]
        which = f" in any of {len(sizes)} ways" if sizes[1:] else ""
        times = [plural(way.units, "time") for way in self.parts if not isinstance(way, Clustered)]
        serial = f", and serial dependence across {times[0]}" if times else ""
        return (
            f"Tests and bands allow any dependence between cases that share a cluster{which} "
            f"({' by '.join(sizes)} clusters){serial}."
        )

    def terms(self, sums: Floats) -> Floats:
        raise NotImplementedError("Each of the ways has terms of its own.")

    def variance(self, influence: Floats) -> float:
        *each, overlap = (way.variance(influence) for way in (*self.parts, self.overlap))
        return float(several_ways(each, overlap).item())

    def covariance_of(self, influence: Floats) -> Floats:
        *each, overlap = (way.covariance_of(influence) for way in (*self.parts, self.overlap))
        return several_ways(each, overlap)


@dataclass(frozen=True, kw_only=True)
class Serial(Dependence):
    """A time series: the mean square of its slowest cosine components, prewhitened.

    The components are nearly independent and normal, so the statistic is referred to Student's t.
    Each is rescaled by the fall of a fitted AR(1) spectrum between frequency 0 and its own.

    For T times with summed influences u_t, the variance is (T/B)·Σ (g_j·c_j)² over j = 1..B. Here
    c_j is the jth coefficient of the orthonormal cosine transform of u, and the gain is g_j² = 1 +
    2ρ(1 - cos(πj/T))/(1 - ρ)² for the autocorrelation ρ.
    """

    cosines: int

    @property
    def assumption(self) -> str:
        return (
            f"Tests and bands allow for serial dependence across {plural(self.units, 'time')} "
            f"(prewhitened cosine estimator, {plural(self.cosines, 'component')})."
        )

    @property
    def partition(self) -> Ints:
        return self._runs(self.cosines + 1)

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
    """A time series: triangular weights 1 - k/(lags + 1), with normal critical values.

    The variance is γ₀ + 2·Σ (1 - k/(lags + 1))·γ_k, where γ_k = Σ u_t·u_(t+k) for the times' summed
    influences u. This is the Newey-West estimator.
    """

    lags: int

    @property
    def assumption(self) -> str:
        return (
            f"Tests and bands allow for serial dependence up to lag {self.lags} (Bartlett "
            "weights, with no small-sample correction)."
        )

    @property
    def partition(self) -> Ints:
        return self._runs(max(self.units // (self.lags + 1), 2))

    def variance(self, influence: Floats) -> float:
        if self.lags > min(_FEW_LAGS, self.units):
            return super().variance(influence)
        sums, window = self.sums(influence), self.lags + 1
        products = [np.einsum("i,i", sums[k:], sums[: len(sums) - k]) for k in range(window)]
        return float(sum(2 * (1 - k / window) * x for k, x in enumerate(products)) - products[0])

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

    With V the estimated variance, Satterthwaite's degrees of freedom are 2·E[V]²/Var(V).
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
        return Clustered(unit, units, df, math.sqrt(max(units - 1, 1) / units / mean))
    return Independent(None, units, df, math.sqrt(1 / mean))


def dependence_of(
    rows: Rows | None, share: Floats, lags: int | None = None, *, part: bool = False
) -> Dependence:
    """The dependence that was declared for these rows: clusters in any ways, time, or both.

    Args:
        rows: The cases' clusters and times; None if they have neither.
        share: Each case's share of the weight. The shares sum to 1.
        lags: Use Bartlett's weights up to this lag for the times, or for the order of the rows.
        part: Whether these are one group of the cases, which is never refused. A way that has
            only one cluster or time in the group is left out, and if no other remains then every
            variance is NaN.
    """
    time, clusters = (None, []) if rows is None else (rows.time, rows.ways)
    ways = [design_of(share, cluster=cluster) for cluster in clusters]
    if time is not None or lags is not None:
        ways.append(design_of(share, time=time, lags=lags))
    if not part:
        for way in ways:
            _require_usable(way, len(share) if rows is None else round(rows.frequency.sum()))
    return combined(share, ways)


def combined(share: Floats, ways: Sequence[Dependence]) -> Dependence:
    """The design that allows for each of these ways that has two or more units."""
    usable = [way for way in ways if way.units > 1]
    if ways and not usable:
        return Clustered(np.zeros(len(share), np.intp), 1, 1.0)
    return Crossed.of(share, usable) if usable[1:] else usable[0] if usable else design_of(share)


def _require_usable(way: Dependence, cases: int) -> None:
    if isinstance(way, Bartlett) and way.lags >= way.units:
        raise InputError(
            f"--lags (lags=) must be below the number of times, {way.units:,}, not {way.lags:,}."
        )
    if way.units == 1:
        raise InputError(
            f"--{way.noun} ({way.noun}=) needs two or more different values, but all the cases "
            "have the same."
        )
    if isinstance(way, Clustered) and way.units == cases:
        raise InputError(
            f"--cluster (cluster=) puts each of the {cases:,} cases in a cluster of its own, which "
            "allows for no dependence. Name a column that dependent cases share. --cluster A,B "
            "joins cases that agree in both columns; for those that agree in either, write "
            '--cluster A --cluster B (cluster=[["A"], ["B"]]).'
        )


def several_ways(ways: Sequence[Floats | float], overlap: Floats | float) -> Floats:
    """The covariance of a total whose cases are grouped in several ways at once.

    For two ways each variance is max(V1 + V2 - V12, V1, V2), where V12 is the covariance under
    the groups that both ways have in common. The correlations are those of V1 + V2 - V12, with any
    negative eigenvalues set to 0.
    """
    each = [np.atleast_2d(way) for way in ways]
    total = sum(each) - (len(each) - 1) * np.atleast_2d(overlap)
    variances = np.max([np.diag(matrix) for matrix in (total, *each)], axis=0)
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
