"""Tests and intervals for a weighted mean of bounded values, such as differences of scores.

Student's t fails when the mean rests on rare, large values, as a sample that lacks them shows no
sign of them. But we know each value that a case could have had. The *bounded likelihood* of a mean
μ is the empirical likelihood of the cases, which may also put weight on the extremes lo and hi:

    W(μ) = 2N·max Σ shareᵢ·log(1 + λ(dᵢ - μ)),   over -1/(hi - μ) ≤ λ ≤ 1/(μ - lo).

N = Var(d)/se² is the effective number of cases, which carries the weights and the dependence, and
√W is referred to the design's Student's t. Without skew or unseen extremes it is the t statistic.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.types import Floats
from propriety.fitting.dependence import Clustered, Dependence, Independent, Serial

Bounds: TypeAlias = Callable[[], tuple[Floats, Floats]]

ROUNDING = 1e-12  # Values that agree to this relative accuracy differ only by rounding.
# If no case could move the mean by this many standard errors, skew shifts the t test's level by
# less than a fifth of a point, and the likelihood is not worth its time.
_NEGLIGIBLE = 0.02
_BINS = 512
# Flipping the signs of fewer clusters cannot give a p-value as low as 0.02.
_FEWEST_FLIPPED = 7
_MOST_FLIPPED = 256
_FLIPS = 19_999
# In a series of fewer effective times, whose variance rests on fewer effective cases, a surprise is
# taken to last as long as the forecasts persist, and a third more. All three were set by simulating
# rare events in an AR(1) series.
_FEW_TIMES, _FEW_SURPRISES, _LONGER = 55, 28, 4 / 3


class MeanTest(NamedTuple):
    """A mean with its interval, and the two-sided test that it is 0. NaN marks what is unknown.

    ``statistic`` is always ``mean / se``, and ``times`` is a series' effective number of times,
    if they are so few that the test has little power.
    """

    mean: float
    se: float
    lower: float
    upper: float
    statistic: float
    p_value: float
    times: float = math.nan

    def or_wider(self, other: MeanTest) -> MeanTest:
        """The more cautious of two tests of one mean, at each end."""
        if math.isnan(self.se) or math.isnan(other.se):
            return self if math.isnan(self.se) else other
        return (self if self.se >= other.se else other)._replace(
            lower=min(self.lower, other.lower),
            upper=max(self.upper, other.upper),
            p_value=max(self.p_value, other.p_value),
            times=float(np.fmin(self.times, other.times)),
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """Values as their mean and their distances from it.

    Attributes:
        mean: The weighted mean.
        unit: The largest distance from it, or 0 if the values do not vary.
        centred: The distances in that unit, which keeps squares from overflowing or vanishing.
        share: Each case's share of the weight, or None if they are equal.
    """

    mean: float
    unit: float
    centred: Floats
    share: Floats | None

    @classmethod
    def of(cls, values: Floats, share: Floats | None = None) -> Sample:
        """The sample of these finite values, which are overwritten."""
        mean = float(values.mean() if share is None else np.einsum("i,i", share, values))
        unit = max(float(values.max()) - mean, mean - float(values.min()))
        if unit <= ROUNDING * abs(mean):
            return cls(mean, 0.0, values, share)
        values -= mean
        values /= unit
        return cls(mean, unit, values, share)

    @cached_property
    def influence(self) -> Floats:
        """n times each case's influence on the mean, in the sample's unit."""
        return self.centred if self.share is None else self.centred * self.share * len(self.share)

    @cached_property
    def squares(self) -> float:
        """The sum of the squares of ``influence``."""
        return float(np.einsum("i,i", self.influence, self.influence))

    def test(
        self,
        design: Dependence,
        level: float,
        bounds: Bounds | None = None,
        *,
        span: float = math.inf,
        seed: int | None = 0,
    ) -> MeanTest:
        """The interval at this level, and the test of a mean of 0.

        Args:
            design: How the cases depend on one another.
            level: The interval's coverage.
            bounds: Gives the least and greatest value that each case could have had; those that
                are infinite are ignored. Without it this is Student's t test.
            span: The most that any two values can differ. In large samples it spares the bounds.
            seed: Fixes the sign flips for clusters of very unequal sizes.
        """
        n, mean, unit = len(self.centred), self.mean, self.unit
        plain = type(design) is Independent and design.unit is None
        error = (
            math.sqrt(self.squares if plain else design.variance(self.influence)) / n if unit else 0
        )
        if not error * n > ROUNDING:  # Every case or cluster has the same mean, or there is one.
            if abs(mean) <= ROUNDING * unit and not math.isnan(error):
                return MeanTest(0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
            return MeanTest(mean, *[math.nan] * 5)
        spread = self.squares
        if self.share is not None:
            spread = float(np.einsum("i,i", self.influence, self.centred))
        se, effective, tail = unit * error, spread / n / error**2, (1 - level) / 2
        uneven = bounds is not None and _very_unequal(design)
        reference = replace(design, df=design.units - 1, stretch=1.0) if uneven else design
        critical = reference.critical(tail)
        low, high, root = -critical * error, critical * error, mean / se
        heaviest, times = 1 / n if self.share is None else float(self.share.max()), math.nan
        if bounds is not None and span * max(1 / effective, heaviest) > _NEGLIGIBLE * se:
            rooms = [
                np.where(np.isfinite(bound), (bound - mean) * (sign / unit), 0.0)
                for sign, bound in zip((-1, 1), bounds(), strict=True)
            ]
            times, run = self._persistence(design, rooms[0] + rooms[1], effective)
            # A surprise with more than one effective case's weight moves the mean that much more.
            heavy = np.maximum(
                effective * run * (heaviest if self.share is None else self.share), 1
            )
            low, high, root = self._by_likelihood(rooms, heavy, effective, critical)
        ends = mean + unit * low, mean + unit * high
        found = MeanTest(mean, se, *ends, mean / se, reference.p_value(root), times)
        return found.or_wider(self._by_signs(found, design, tail, seed)) if uneven else found

    def _persistence(
        self, design: Dependence, stakes: Floats, effective: float
    ) -> tuple[float, float]:
        """A series' effective number of times, and for how many times a surprise may last.

        What is at stake in each case is known beforehand, so it shows how slowly the series moves
        even if no surprise has yet occurred: with autocorrelation ρ, for (1 + ρ)/(1 - ρ) times.
        Once many surprises have been seen (N over the kurtosis), the variance shows their length.
        """
        for way in design.ways:
            if isinstance(way, Serial):
                x = way.sums(stakes - stakes.mean())
                power = float(np.einsum("i,i", x, x))
                rho = max(float(np.einsum("i,i", x[1:], x[:-1])) / power, 0.0) if power else 0.0
                run = min((1 + rho) / (1 - rho), way.units / (way.cosines + 1))
                times, squares = way.units / run, np.square(self.influence)
                surprises = effective * squares.mean() ** 2 / np.square(squares).mean()
                doubt = min(_FEW_TIMES / times, _FEW_SURPRISES / float(surprises), 1.0) ** 4
                return times if doubt > 0.1 else math.nan, 1 + _LONGER * (run - 1) * doubt
        return math.nan, 1.0

    def _by_likelihood(
        self, rooms: list[Floats], heavy: Floats, effective: float, critical: float
    ) -> tuple[float, float, float]:
        """The interval's ends as distances from the mean in the sample's unit, and √W(0)."""
        x, weight = _summarised(self.centred, self.share)
        ends, root = [], 0.0
        for sign, room in zip((-1, 1), rooms, strict=True):
            seen = float((sign * x).max())
            side = _Side(sign * x, weight, max(float((room * heavy).max()), seen))
            reach = side.reach(critical**2 / (2 * effective))
            ends.append(sign * min(reach, max(float(room.max()), seen)))
            if sign * self.mean < 0:
                root = math.sqrt(2 * effective * side.divergence(abs(self.mean) / self.unit))
        return ends[0], ends[1], root

    def _by_signs(
        self, found: MeanTest, design: Dependence, tail: float, seed: int | None
    ) -> MeanTest:
        """The wild cluster bootstrap with the null imposed, and the interval that inverts it.

        Flipping the signs of some clusters' sums about μ raises their total exactly when those
        clusters' own mean is below μ. So the interval runs between quantiles of the means of random
        halves of the clusters. It is exact if the sums are symmetric, however unequal they are.
        """
        rng, n = np.random.default_rng(seed), len(self.centred)
        design = design.merged(_MOST_FLIPPED, rng)
        sums = design.sums(self.influence)
        sizes = design.sums(np.ones(n) if self.share is None else self.share * n)
        halves = rng.integers(2, size=(_FLIPS, design.units), dtype=np.uint8)
        total, size = np.einsum("bg,kg->kb", halves, np.array([sums, sizes]))
        means = np.sort(self.mean + self.unit * total[size > 0] / size[size > 0])
        # The empty half leaves the total as it is, and so counts against both ends.
        ties = 1 + _FLIPS - len(means)
        beyond = ties + min(np.count_nonzero(means <= 0), np.count_nonzero(means >= 0))
        place = max(math.ceil(tail * (_FLIPS + 1) - 1e-9) - ties - 1, 0)
        return found._replace(
            lower=float(means[place]),
            upper=float(means[-1 - place]),
            p_value=min(2 * int(beyond) / (_FLIPS + 1), 1.0),
        )


def _very_unequal(design: Dependence) -> bool:
    """Whether clusters' sizes leave under half of their degrees of freedom, and few."""
    enough = isinstance(design, Clustered) and design.units >= _FEWEST_FLIPPED
    return enough and design.df < min((design.units - 1) / 2, 20)


def _summarised(x: Floats, share: Floats | None) -> tuple[Floats, Floats]:
    """Values in [-1, 1] with their shares; many become two a bin, of the same mean and variance."""
    weight = np.full(len(x), 1 / len(x)) if share is None else share
    if len(x) <= 2 * _BINS:
        return x, weight
    bins = ((x + 1) * (_BINS / 2)).astype(np.intp)
    mass, first, second = (np.bincount(bins, w) for w in (weight, weight * x, weight * x * x))
    mass, first, second = mass[mass > 0], first[mass > 0], second[mass > 0]
    centre = first / mass
    spread = np.sqrt(np.maximum(second / mass - centre**2, 0.0))
    return np.append(centre - spread, centre + spread), np.tile(mass / 2, 2)


class _Side:
    """Raising the mean of centred values x, none of which could have passed ``limit``.

    The likeliest way multiplies each share by 1/(1 - λx), for λ from 0 up to 1/limit, and from
    there on moves weight to the limit itself. With F = Σ share·log(1 - λx), A = Σ share/(1 - λx)
    and B = Σ share/(1 - λx)², the mean is then (1 - 1/A)/λ, at a divergence W/2N = F + log A.
    """

    def __init__(self, x: Floats, share: Floats, limit: float) -> None:
        self.x, self.share, self.top = x, share, (1 - ROUNDING) / max(limit, ROUNDING)
        self.variance = float(share @ (x * x))

    def _sums(self, slope: float) -> tuple[float, float, float]:
        shrink = -slope * self.x
        tilt = 1 / (1 + shrink)
        tilted = self.share * tilt
        return float(self.share @ np.log1p(shrink)), float(tilted.sum()), float(tilted @ tilt)

    def _solve(
        self, excess: Callable[[float, float, float, float], tuple[float, float]], start: float
    ) -> tuple[float, float]:
        """λ and F where an increasing relative ``excess`` is 0, by Newton's method in a bracket."""
        low, high, tried_top = 0.0, self.top, False
        slope = min(start, 0.9 * high)
        for _ in range(60):
            sums = self._sums(slope)
            value, rate = excess(slope, *sums)
            low, high = (slope, high) if value < 0 else (low, slope)
            # The results are stationary in λ, so their error is the square of this.
            if abs(value) < 1e-4 or high - low < ROUNDING * high:
                break
            slope = slope - value / rate if rate > 0 else high
            if slope >= high == self.top and not tried_top:
                sums, tried_top = self._sums(high), True
                if excess(high, *sums)[0] <= 0:
                    return high, sums[0]
            slope = slope if low < slope < high else (low + high) / 2
        return slope, sums[0]

    def reach(self, divergence: float) -> float:
        """The highest mean within this divergence: the least of (1 - exp(F - divergence))/λ."""

        def excess(slope: float, f: float, a: float, b: float) -> tuple[float, float]:
            return (f + math.log(a)) / divergence - 1, (b - a * a) / (a * slope * divergence)

        slope, f = self._solve(excess, math.sqrt(2 * divergence / self.variance))
        return -math.expm1(f - divergence) / slope

    def divergence(self, mean: float) -> float:
        """The divergence that this mean needs: the greatest of F - log(1 - λ·mean)."""
        if mean * self.top >= 1:
            return math.inf
        if mean**2 < ROUNDING * self.variance:  # The sums above would be all rounding.
            return mean**2 / (2 * self.variance)

        def excess(slope: float, f: float, a: float, b: float) -> tuple[float, float]:
            return (1 - 1 / a) / (slope * mean) - 1, (b - a * a) / ((a * slope) ** 2 * mean)

        slope, f = self._solve(excess, mean / self.variance)
        return max(f - math.log1p(-slope * mean), 0.0)
