"""Forecasts of counts, which have no last outcome and so no table of probabilities."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError
from propriety._base.threads import chunks
from propriety._base.types import Array, Floats
from propriety.forecasts.inputs.distributions import (
    Distribution,
    NegativeBinomialForecasts,
    PoissonForecasts,
)
from propriety.forecasts.inputs.forecast import Forecast, Probabilities
from propriety.forecasts.inputs.text import AS_AN_EVENT
from propriety.local.additive_rule import AdditiveRule, clique_scores
from propriety.local.spaces.unlisted import Chain
from propriety.rules.base import Rule, Sum
from propriety.rules.categorical import Brier, Log, RankedProbability, Spherical

# What the counts that are left out of a sum may add to a score.
TOLERANCE = 1e-11
MOST_TERMS = 2**24
# Up to this many counts, it is quicker to sum many forecasts from 0 than to use their formulas.
_SMALL = 1000
# Fewer cases than this are not worth loading Numba for.
COMPILE_FROM = 5000


def require_count_rule(rule: Rule) -> None:
    """Refuse a rule that needs a finite list of outcomes."""
    for part in rule.parts if isinstance(rule, Sum) else [rule]:
        local = isinstance(part, AdditiveRule) and isinstance(part.neighbourhood, Chain)
        if not (local or isinstance(part, Log | Brier | Spherical | RankedProbability)):
            raise InputError(
                f"{part.name} cannot score forecasts of counts. Use log, brier, spherical or rps. "
                f"{AS_AN_EVENT}"
            )


class CountForecast(Forecast):
    """A distribution on 0, 1, 2, ... for each case. The rules follow from a few sums."""

    @property
    def outcomes(self) -> None:
        return None

    def probabilities(self) -> Floats:
        raise InputError(
            f"This needs a fixed list of outcomes, and these are counts. {AS_AN_EVENT}"
        )

    def every_loss(self, rule: Rule) -> Floats:
        return self.probabilities()

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """Each case's mean and variance."""

    @abstractmethod
    def _log_mass(self, k: Array) -> Floats:
        """ln p(k), for a count a case."""

    @abstractmethod
    def _ranked(self, y: Array) -> Floats:
        """Σ (F(k) - [y ≤ k])² over all k."""

    @abstractmethod
    def _brier(self, y: Array) -> Floats:
        """Σp² - 2p(y) + 1."""

    @abstractmethod
    def _spherical(self, y: Array) -> Floats:
        """1 - p(y)/√Σp²."""

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        require_count_rule(rule)
        if isinstance(rule, Sum):
            return rule._total(self.losses(part, outcome) for part in rule.parts)
        if isinstance(rule, AdditiveRule):
            near = [self._log_mass(np.maximum(outcome + step, 0)) for step in (-1, 0, 1)]
            return pair_losses(rule, outcome, np.stack(near, axis=-1))
        if isinstance(rule, Log):
            return 0.0 - self._log_mass(outcome)
        if isinstance(rule, RankedProbability):
            return self._ranked(outcome)
        return self._brier(outcome) if isinstance(rule, Brier) else self._spherical(outcome)

    def _centre_and_reach(self) -> tuple[Floats, Floats]:
        """The mean, and 1 more than four standard deviations. A heavy tail may have neither."""
        mean, variance = self.moments()
        centre = np.where(np.isfinite(mean), mean, 0.0)
        return centre, 4 * np.sqrt(np.where(np.isfinite(variance), variance, 1e4).clip(0)) + 1

    def _plausible(self) -> list[Array]:
        """A low, a central and a high count for each case."""
        centre, reach = self._centre_and_reach()
        return [(centre + side * reach).clip(0).astype(np.int64) for side in (-1, 0, 1)]

    def bounds(self, rule: Rule) -> tuple[Floats, Floats]:
        none = np.zeros(len(self))
        if isinstance(rule, RankedProbability):
            # The score is below E|X - y|, whose square is below variance + (y - mean)².
            return none, self._centre_and_reach()[1] * (17 / 16) ** 0.5
        if isinstance(rule, Brier | Spherical):
            return none, none + (2 if isinstance(rule, Brier) else 1)
        return _finite_extremes([self.losses(rule, y) for y in self._plausible()])

    def gap_bounds(self, other: Forecast, rule: Rule) -> tuple[Floats, Floats]:
        if not isinstance(other, CountForecast):
            least, most = other.gap_bounds(self, rule)
            return -most, -least
        ours, theirs = self._plausible(), other._plausible()
        counts = np.minimum(ours[0], theirs[0]), ours[1], theirs[1], np.maximum(ours[2], theirs[2])
        with np.errstate(invalid="ignore"):
            return _finite_extremes([self.losses(rule, y) - other.losses(rule, y) for y in counts])


def _finite_extremes(losses: list[Floats]) -> tuple[Floats, Floats]:
    """Each case's least and greatest. An infinite loss marks a count that cannot happen."""
    finite = np.where(np.isfinite(losses), losses, np.nan)
    return np.nan_to_num(np.fmin.reduce(finite)), np.nan_to_num(np.fmax.reduce(finite))


def pair_losses(rule: AdditiveRule, y: Array, near: Floats) -> Floats:
    """A pair rule's losses, from the log-weights (n, 3) of y - 1, y and y + 1."""
    total = np.zeros(len(y))
    for part, held in rule.terms(y):
        rows = held.rows[:, None]
        # A weight of 0 is held as a very small one, so that the edge beside it scores 0.
        ends = np.maximum(near[rows, held.points - y[rows] + 1], -1e300)
        scores = clique_scores(part, held.position, ends)
        total += np.bincount(held.rows, held.weight * scores, len(y))
    return np.where(near[:, 1] == -np.inf, np.inf, total)


@dataclass(frozen=True, eq=False)
class ParametricCounts(CountForecast):
    """Forecasts that are given as a ``Distribution``."""

    distribution: Distribution

    def __len__(self) -> int:
        return len(self._moments[0])

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):  # SciPy warns of the moments that a heavy tail lacks.
            return self.distribution.mean(), self.distribution.var()

    def take(self, rows: Any) -> ParametricCounts:
        return ParametricCounts(self.distribution.take(rows))

    def moments(self) -> tuple[Floats, Floats]:
        return self._moments

    def chance(self, code: int = 1) -> Floats:
        return np.exp(self._log_mass(np.full(len(self), code)))

    def more_than(self, code: int) -> Forecast:
        k = np.full(len(self), code)
        return Probabilities(np.stack([self.distribution.cdf(k), self.distribution.sf(k)], -1))

    def pit(self, outcome: Array) -> tuple[Floats, Floats]:
        return self.distribution.cdf(outcome - 1), np.exp(self._log_mass(outcome))

    def draw(self, rng: np.random.Generator) -> Array:
        if isinstance(self.distribution, PoissonForecasts | NegativeBinomialForecasts):
            return self.distribution.draw(rng)
        # The least count whose F reaches a uniform number, by bisection.
        u, cdf = rng.random(len(self)), self.distribution.cdf
        low, high = np.full(len(self), -1), self._plausible()[2]
        while (short := (cdf(high) < u) & (high < 2**52)).any():
            high = np.where(short, 2 * high + 1, high)
        while (high - low > 1).any():
            middle = (low + high + 1) // 2
            reached = cdf(middle) >= u
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return high

    def _log_mass(self, k: Array) -> Floats:
        return self.distribution.logpmf(k)

    def _brier(self, y: Array) -> Floats:
        return np.asarray(self._sum(y, False) - 2 * np.exp(self._log_mass(y)) + 1)

    def _spherical(self, y: Array) -> Floats:
        return np.asarray(1 - np.exp(self._log_mass(y)) / np.sqrt(self._sum(y, False)))

    def _ranked(self, y: Array) -> Floats:
        return self._sum(y, True)

    def _sum(self, y: Array, ranked: bool) -> Floats:
        """The ranked score, or else Σp²."""
        if not isinstance(self.distribution, PoissonForecasts | NegativeBinomialForecasts):
            return self._sums_in_windows(y)[:, int(ranked)]
        if len(y) < COMPILE_FROM:
            return self._by_formula(y, ranked)
        from propriety.forecasts.inputs.kernels import sums_from_zero

        def sums(part: Any, at: slice) -> Floats:
            # Copies, so that Numba meets arrays of one type.
            k, a, b = (np.array(x, float) for x in (y[at], *part.distribution.ratios()))
            centre, reach = part._centre_and_reach()
            large = (centre > 200) | (centre + 6 * reach > _SMALL)
            a[large] = b[large] = 0  # The loop then spends no time on them.
            found = sums_from_zero(k, a, b, TOLERANCE / 10, _SMALL)[:, int(ranked)]
            if len(rest := np.flatnonzero(large | np.isnan(found))):
                found[rest] = part.take(rest)._by_formula(k[rest], ranked)
            return found

        return self._in_chunks(sums)

    def _by_formula(self, y: Array, ranked: bool) -> Floats:
        """The ranked score is E|X - y| - ½E|X - X'|.

        E|X - y| = (y - μ)(2F(y) - 1) + 2μ·p(y)(1 + y/size), where a Poisson's size is infinite.
        """
        own = self.distribution
        assert isinstance(own, PoissonForecasts | NegativeBinomialForecasts)
        nodes = 1 if isinstance(own, PoissonForecasts) else 512
        if not ranked:
            return self._in_chunks(lambda part, _: part.distribution.squares(), nodes)
        half_gap = self._in_chunks(lambda part, _: part.distribution.half_gap(), nodes)
        growth = 1 + y / own.size if isinstance(own, NegativeBinomialForecasts) else 1.0
        distance = (y - own.mu) * (2 * own.cdf(y) - 1) + 2 * own.mu * growth * np.exp(own.logpmf(y))
        return np.asarray(np.maximum(distance - half_gap, 0.0))

    def _windows(self, y: Array) -> tuple[Array, Array]:
        """The first count and the number of counts to sum for each case: a power of 2.

        A window is doubled until the mass t outside it, times its width, is within the tolerance.
        If it holds the outcome, the terms left out are squares, and t² takes the place of t.
        """
        centre, reach = self._centre_and_reach()
        width = 2 ** np.ceil(np.log2(3 * reach)).clip(3, 40).astype(np.int64)
        first, rows = np.zeros(len(y), np.int64), np.arange(len(y))
        while len(rows):
            if width[rows].max() > MOST_TERMS:
                raise InputError(
                    f"A forecast is spread over more than {MOST_TERMS:,} counts, too many to sum. "
                    f"The log rule needs no sum. {AS_AN_EVENT}"
                )
            own, size = self.distribution.take(rows), width[rows]
            first[rows] = start = (centre[rows] - size // 2).clip(0).astype(np.int64)
            outside = own.cdf(start - 1) + own.sf(start + size - 1)
            holds = (y[rows] >= start) & (y[rows] < start + size)
            error = outside * size * np.where(holds, outside, 1.0)
            rows = rows[(error > TOLERANCE) & (outside > 1e-14)]  # Less than that is rounding.
            width[rows] *= 2
        return first, width

    def _sums_in_windows(self, y: Array) -> Floats:
        first, width = self._windows(y)
        found = np.empty((len(y), 2))
        for size in np.unique(width).tolist():
            alike = np.flatnonzero(width == size)
            for rows in (alike[at] for at in chunks(len(alike), max(1, 2**17 // size))):
                own, k = self.distribution.take(rows), first[rows] + np.arange(size)[:, None]
                p, before = np.exp(own.logpmf(k)), own.cdf(k[0] - 1)
                p *= (own.cdf(k[-1]) - before) / p.sum(axis=0)  # Removes a shared rounding error.
                errors = before + p.cumsum(axis=0) - (y[rows] <= k)
                beyond = np.maximum(k[0] - y[rows], 0) + np.maximum(y[rows] - k[-1] - 1, 0)
                found[rows, 0], found[rows, 1] = (p * p).sum(0), (errors * errors).sum(0) + beyond
        return found


@dataclass(frozen=True, eq=False)
class LocalWeights(Forecast):
    """Unnormalised forecasts of counts, known only at the outcomes and beside them.

    Attributes:
        y: The outcomes.
        near: The log-weights (n, 3) of y - 1, y and y + 1.
    """

    y: Array
    near: Floats

    def __len__(self) -> int:
        return len(self.y)

    @property
    def outcomes(self) -> None:
        return None

    def take(self, rows: Any) -> LocalWeights:
        return LocalWeights(self.y[rows], self.near[rows])

    def probabilities(self) -> Floats:
        raise InputError(
            "Log-weights give no probabilities until they are summed over every count. They can "
            "be scored and compared by a pair rule, which needs no sum: rule=pr.local.pair()."
        )

    def pit(self, outcome: Array) -> tuple[Floats, Floats]:
        return self.probabilities(), self.probabilities()

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        if isinstance(rule, AdditiveRule) and np.array_equal(outcome, self.y):
            return pair_losses(rule, self.y, self.near)
        return self.probabilities()

    def bounds(self, rule: Rule) -> tuple[Floats, Floats]:
        """Only the outcome's own loss is known."""
        losses = self.losses(rule, self.y)
        return losses, losses

    def gap_bounds(self, other: Forecast, rule: Rule) -> tuple[Floats, Floats]:
        gaps = self.losses(rule, self.y) - other.losses(rule, self.y)
        return gaps, gaps
