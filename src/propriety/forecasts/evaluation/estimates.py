"""Mean scores, skills and their intervals, for all groups at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from propriety._base.progress import progress
from propriety._base.types import Floats, Ints
from propriety.data.rows import Rows
from propriety.fitting.dependence import Dependence, dependence_of
from propriety.forecasts.evaluation import intervals, reference
from propriety.forecasts.evaluation.cells import Cells
from propriety.forecasts.evaluation.intervals import Cumulants
from propriety.forecasts.evaluation.tallies import rows_by_code
from propriety.rules.base import Rule


class Influence(NamedTuple):
    """A case's influence on an estimate, w·(constant + own·s + rival·b), by cell.

    Here s is its score and b the baseline's. None is a coefficient of 0.
    """

    constant: Floats
    own: Floats | None = None
    rival: Floats | None = None

    def power_sum(self, cells: Cells, name: str, rule: int, k: int, of_w: int) -> Any:
        """Each cell's Σ w^of_w·(constant + own·s + rival·b)^k, by the multinomial theorem."""
        total: Any = 0
        for j in range(1 if self.rival is None else k + 1):
            for i in range(1 if self.own is None else k - j + 1):
                factors: list[Any] = [self.constant] * (k - i - j) + [self.own] * i
                factors += [self.rival] * j
                term = math.comb(k, j) * math.comb(k - j, i) * cells.sums[name, rule, of_w, j][:, i]
                total += math.prod(factors, start=term)
        return total

    def plus(self, other: Influence) -> Influence:
        """The influence on the sum of two estimates."""
        pairs = zip(self, other, strict=True)
        both: list[Any] = [a if b is None else b if a is None else a + b for a, b in pairs]
        return Influence(*both)


class Groups:
    """Cells gathered into groups, with what the intervals of all forecasters and rules share.

    Attributes:
        weight: Each group's weight.
        critical: The multiple of a standard error that its intervals rest on.
        size: Its number of cases or, with weights, their effective number.
        designs: Its cells and their dependence, if the cases have clusters or times.
    """

    def __init__(self, cells: Cells, group: Ints, level: float) -> None:
        self.cells, self.group, tail = cells, group, (1 - level) / 2
        self.weight = self.total(cells.weights())
        self.count = self.size = self.total(cells.count)
        self.designs: list[tuple[Ints, Dependence]] = list(self._designs())
        if cells.dependent:
            self.critical = np.array([design.critical(tail) for _, design in self.designs])
            return
        # As Independent does, with degrees of freedom that need only the weights' cubes.
        s2, s3 = (self.total(cells.weights(k)) / self.weight**k for k in (2, 3))
        shrinkage = np.maximum((s2 - 2 * s3 + s2 * s2) / s2, 1e-6)
        self.size, df = 1 / s2, np.maximum(s2**3 / s3**2 - 1, 1)
        self._skew_kept = s3 / s2**1.5  # The share of a case's skewness that a mean keeps.
        critical = intervals.student(df, tail) / np.sqrt(shrinkage)
        self.critical = np.where(self.count > 1, critical, np.nan)

    def total(self, values: Floats) -> Floats:
        """Each group's sum of a value a cell."""
        return np.asarray(np.bincount(self.group, values), float)

    def _designs(self) -> Iterator[tuple[Ints, Dependence]]:
        if not self.cells.dependent:
            return
        weight, roles = self.cells.weights(), self.cells.roles
        ways = [] if "cluster" not in roles else Rows(weight, weight, *roles["cluster"]).ways
        time = roles["time"].codes if "time" in roles else None
        for at in rows_by_code(self.group):
            units: Any = _Units(None if time is None else time[at], [way[at] for way in ways])
            yield at, dependence_of(units, weight[at] / weight[at].sum(), part=True)

    def moments(
        self, name: str, rule: int, mean: Influence, ratio: Influence, base: Influence
    ) -> tuple[Cumulants, Cumulants, Floats, Floats]:
        """The moments of the mean and of the ratio, and the rest of what Fieller's limits need."""
        every = [mean, ratio, base, ratio.plus(base)]

        def summed(influence: Influence, k: int, of_w: int = 1) -> Any:
            return influence.power_sum(self.cells, name, rule, k, of_w)

        def skewness(influence: Influence) -> Floats:
            """That of the estimate, were the cases alike in shape whatever their weights.

            The influences' own cubes would leave it to the luck of the few heaviest cases.
            """
            second, third = (self.total(summed(influence, k)) / self.weight for k in (2, 3))
            return np.nan_to_num(self._skew_kept * third / (second * np.sqrt(second)))

        if self.cells.dependent:
            variances, thirds = self._dependent_moments([summed(x, 1) for x in every])
        else:
            variances = np.maximum([self.total(summed(x, 2, 2)) for x in every], 0)
            thirds = np.array([skewness(mean), skewness(ratio)]) * variances[:2] ** 1.5
        own, of_ratio, noise, both = variances
        limit = np.sqrt(of_ratio * noise)
        covariance = np.clip((both - of_ratio - noise) / 2, -limit, limit)
        return Cumulants(own, thirds[0]), Cumulants(of_ratio, thirds[1]), covariance, noise

    def _dependent_moments(self, influences: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Variances by the design, and the units' third moments, inflated as those were."""
        table = np.stack(influences, axis=-1)
        unknown = self.total(1.0 * ~np.isfinite(table[:, 0])) > 0
        table[~np.isfinite(table)] = 0
        variances, thirds = np.full((2, len(influences), len(self.designs)), np.nan)
        with progress("Intervals for each group") as advance:
            for index, (at, design) in enumerate(self.designs):
                if design.units > 1 and not unknown[index]:
                    part = table.take(at, axis=0)
                    own, units = np.diag(design.covariance_of(part)), design.sums(part)
                    inflation = own / np.einsum("ij,ij->j", units, units)
                    cubes = np.einsum("ij,ij,ij->j", units, units, units)
                    variances[:, index] = own
                    thirds[:, index] = np.nan_to_num(cubes * inflation**2)
                advance(index / len(self.designs))
        return variances, thirds


class _Units(NamedTuple):
    """The times and clusters of some cells, as ``dependence_of`` reads them from rows."""

    time: Ints | None
    ways: list[Ints]


def estimates(
    groups: Groups,
    forecasters: Sequence[str],
    index: int,
    rule: Rule,
    rates: Floats | None,
    baseline: str | Floats | None,
) -> Iterator[dict[str, Floats]]:
    """For each forecaster under one rule, the fields of ``Score`` with a value for each group.

    Args:
        groups: The cells.
        forecasters: Their names.
        index: The rule's position among those of the cells.
        rule: The rule.
        rates: The outcomes' frequencies, or None for counts.
        baseline: A forecaster, a score for each cell, or None for each group's base rates.
    """
    cells, group, weight = groups.cells, groups.group, groups.weight

    def mean_of(name: str) -> Floats:
        mean = groups.total(cells.sums[name, index, 1, 0][:, 1]) / weight
        return np.where(np.isnan(mean), np.inf, mean)  # Infinite, even if its weight underflows.

    pooled = reference.base_rate_scores(cells, group, rule, rates is None)
    uncertainty = groups.total(pooled * cells.weights()) / weight
    least, most = reference.score_range(rule, 0 if rates is None else len(rates))
    surprises = None if rates is None else reference.surprises(rule, rates, groups.size)
    fixed: Floats
    if isinstance(baseline, str):
        base, fixed = mean_of(baseline), np.zeros(len(cells))
    else:
        fixed = pooled if baseline is None else baseline
        base = groups.total(fixed * cells.weights()) / weight
    known = (base > 0) & np.isfinite(base)
    share, unit = 1 / weight[group], 1 / (weight * base)[group]
    named = isinstance(baseline, str)
    on_base = Influence((fixed - base[group]) * unit, None, unit if named else None)
    for name in forecasters:
        mean = mean_of(name)
        ratio = np.where(known, mean / base, np.nan)
        scaled = ratio[group] * unit
        on_mean = Influence(-mean[group] * share, share)
        on_ratio = Influence(-scaled * fixed, unit, -scaled if named else None)
        own, of_ratio, covariance, noise = groups.moments(name, index, on_mean, on_ratio, on_base)
        best, worst = surprises or (mean, mean)
        below, above = np.minimum(best - mean, 0), np.maximum(worst - mean, 0)
        t, size = groups.critical, groups.size
        lower, upper = intervals.mean_limits(mean, own, t, below / size, above / size)
        lower, upper = _within(lower, least, mean), _within(upper, mean, most)
        low, high = intervals.ratio_limits(ratio, of_ratio, t, covariance, noise)
        # A record that shows no noise at all, as a perfect one does, takes its score's limits.
        steady = (mean == least) | ((of_ratio.variance * size < 1e-12 * ratio**2) & (not named))
        high = np.where(steady, np.maximum(high, upper / base), high)
        low = np.where(steady, np.minimum(low, lower / base), low)
        low = _within(low, 0 if least >= 0 else -np.inf, ratio)
        finite = np.isfinite(mean) & ~np.isnan(t) & ~np.isnan(own.variance)
        tested = finite & known & (not named or name != baseline)
        of_score = {"se": np.sqrt(own.variance), "lower": lower, "upper": upper}
        of_skill = {"se": np.sqrt(of_ratio.variance), "lower": 1 - high, "upper": 1 - low}
        yield {
            "score": mean,
            "reference": base,
            "skill": 1 - ratio,
            "uncertainty": uncertainty,
            **{key: np.where(finite, x, np.nan) for key, x in of_score.items()},
            **{f"skill_{key}": np.where(tested, x, np.nan) for key, x in of_skill.items()},
        }


def _within(values: Floats, low: Any, high: Any) -> Floats:
    return np.asarray(np.clip(values, np.minimum(low, high), np.maximum(low, high)))
