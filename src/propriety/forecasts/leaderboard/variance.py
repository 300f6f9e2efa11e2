"""The covariance of adjusted scores, from the cases' influences in any number of partitions."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.types import Floats, Ints
from propriety.data.rows import Rows
from propriety.fitting.dependence import Dependence, Independent, dependence_of
from propriety.forecasts.leaderboard.adjustment import Adjustment, SumsOfSquares
from propriety.forecasts.leaderboard.losses import Losses, Sums


@dataclass(frozen=True)
class Uncertainty:
    """What the data say of the noise in adjusted scores.

    Attributes:
        dependence: The assumption, and its degrees of freedom.
        variances: Those of the scores.
        covariance: A matrix from which the variance of any difference between scores follows.
        units: The effective number of cases, clusters or times that each forecaster answered.
        all_units: The same for all the cases.
        spread: The sums of squares of the fit.
    """

    dependence: Dependence
    variances: Floats
    covariance: Floats
    units: Floats
    all_units: float
    spread: SumsOfSquares


@dataclass(frozen=True)
class CaseSums(Sums):
    """For independent cases: Σ ψψᵀ of the influences ψ, and Σw and Σw² of each one's answers.

    The last entries of ``shares`` and ``squares`` are for all the cases.
    """

    products: Floats
    shares: Floats
    squares: Floats
    cases: int
    spread: SumsOfSquares

    @classmethod
    def of(cls, block: Losses, fit: Adjustment) -> CaseSums:
        found = fit.residuals(block)
        answered, share = found.answered, found.share
        return cls(
            found.influence @ found.influence.T,
            np.append(answered.sum(axis=1), share.sum()),
            np.append(answered @ share, share @ share),
            len(share),
            found.spread,
        )

    def uncertainty(self, fit: Adjustment, lags: int | None, part: bool) -> Uncertainty:
        """With G effective cases, Student's t has G - 1 degrees of freedom."""
        *units, every = self.shares**2 / np.maximum(self.squares, 1e-300)
        df = max(every - 1, 1.0)
        design = Independent(None, self.cases, df, math.sqrt(1 + 1 / df))
        variances = np.diag(self.products)
        return Uncertainty(design, variances, self.products, np.array(units), every, self.spread)


@dataclass(frozen=True)
class DependentSums:
    """For dependent cases: the influences and the answers' weights, summed by cluster and time.

    Attributes:
        parts: Units' rows, whose frequencies count their cases, beside their sums (units, 2P).
    """

    parts: tuple[tuple[Rows, Floats], ...]
    spread: SumsOfSquares

    @classmethod
    def of(cls, block: Losses, fit: Adjustment) -> DependentSums:
        found = fit.residuals(block)
        sums = np.concatenate([found.influence, found.answered]).T
        return cls(((replace(block.rows, weight=found.share), sums),), found.spread)._merged()

    def __add__(self, other: DependentSums) -> DependentSums:
        both = DependentSums(self.parts + other.parts, self.spread + other.spread)
        # Merging only when the rows have doubled keeps its total cost linear.
        sizes = [len(rows) for rows, _ in both.parts]
        return both._merged() if sum(sizes) > 2 * sizes[0] else both

    def _merged(self) -> DependentSums:
        rows = Rows.concatenate([rows for rows, _ in self.parts])
        sums = np.concatenate([sums for _, sums in self.parts])
        if rows.cluster is not None or rows.time is not None:
            key: Any = 0 if rows.time is None else np.unique(rows.time, return_inverse=True)[1]
            key = key + len(rows) * (0 if rows.cluster is None else rows.cluster)
            _, first, unit = np.unique(key, return_index=True, return_inverse=True)
            weight, cases = _by(unit, rows.weight), _by(unit, rows.frequency)
            rows, sums = replace(rows.take(first), weight=weight, frequency=cases), _by(unit, sums)
        return DependentSums(((rows, sums),), self.spread)

    def uncertainty(self, fit: Adjustment, lags: int | None, part: bool) -> Uncertainty:
        """``part`` says that these are the cases of one group, as in ``dependence_of``."""
        ((rows, sums),) = self._merged().parts
        influence, answered = np.hsplit(sums, 2)
        design = dependence_of(rows, rows.weight / rows.weight.sum(), lags, part=part)
        variances = np.array([design.variance(own) for own in influence.T])
        # The cases' difficulty cancels from a difference. It is taken out first, because the
        # estimators that adapt to a series would otherwise adapt to it.
        common = _by(fit.component, (influence * fit.centre).T)[fit.component].T
        covariance = design.covariance_of(influence - common)
        weights = np.column_stack([answered, rows.weight])
        if design.unit is not None:
            weights = _by(design.unit, weights)
        *units, every = weights.sum(axis=0) ** 2 / np.maximum((weights**2).sum(axis=0), 1e-300)
        return Uncertainty(design, variances, covariance, np.array(units), every, self.spread)


def _by(unit: Ints, values: Floats) -> Floats:
    """The sum of the rows of each unit."""
    from scipy.sparse import csr_array

    return np.asarray(csr_array((np.ones(len(unit)), (unit, np.arange(len(unit))))) @ values)
