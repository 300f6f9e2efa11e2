"""Dependence between neighbours on a graph, and the jackknife's analogue for it.

If each term of a sum is correlated only with those in its neighbourhood, the sum's variance is
estimated by Σ u_i u_jᵀ over ordered pairs of neighbours, with i = j. Clusters are the case in
which the neighbourhoods partition the terms, and each formula here then becomes the usual one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from propriety._base.errors import InputError
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Floats
from propriety.fitting.cliques import Block
from propriety.fitting.dependence import Dependence
from propriety.fitting.jackknife import RowCurvatures, effective_df

AMPLE = 2000  # With so many degrees of freedom, the jackknife is within 0.1% of the sandwich.


@dataclass(frozen=True, kw_only=True)
class Neighbours(Dependence):
    """Units that depend only on their neighbours. A row of values may stand for many alike.

    Attributes:
        products: Takes (rows, P) values, and gives Σ v_i v_jᵀ over the pairs of units.
        width: The most units in a neighbourhood, with the unit itself.
    """

    noun = "site"
    products: Callable[[Floats], Floats]
    width: float

    @classmethod
    def of(cls, products: Callable[[Floats], Floats], units: int, width: float) -> Neighbours:
        """With the degrees of freedom of units that all count alike."""
        return cls(None, units, max(units / width, 1.0), products=products, width=width)

    @property
    def assumption(self) -> str:
        return "Standard errors allow for dependence between neighbours."

    def terms(self, sums: Floats) -> Floats:
        raise InputError("Bands need independent terms, which neighbourhoods that overlap lack.")

    def covariance(self, sums: Floats) -> Floats:
        total = self.products(sums)
        return np.asarray((total + total.T) / 2)

    def variance(self, influence: Floats) -> float:
        return float(self.products(influence[:, None])[0, 0])

    def product(self, left: Floats, right: Floats) -> float:
        return float(np.trace(self.covariance(np.hstack([left, right])), left.shape[1]))

    def least_df(self, gradients: Floats, bread: Floats, frequency: Floats) -> Floats:
        """A cheap, low figure for each parameter's degrees of freedom, from gradients u and H⁻¹.

        Squared influences H⁻¹u stand in for the shares a, and by Cauchy's inequality the sum of
        a_i a_j over neighbours is at most ``width`` times Σa².
        """

        def sums(at: slice) -> tuple[Floats, Floats]:
            squares = np.square(bread.T @ gradients[at].T)
            return squares @ frequency[at], np.square(squares) @ frequency[at]

        total, square = np.sum(parallel_map(sums, chunks(len(gradients), 2**15)), axis=0)
        return effective_df(total, self.width * square, self.units)

    def leverage(self, block: Block, theta: Floats, bread: Floats) -> tuple[Floats, Floats]:
        """What leaving out a unit's neighbours adds to each variance, as a factor; and the df.

        Unit i supplies a_i = (H⁻¹H_iH⁻¹)_jj of the variance of parameter j. That variance rests on
        df = (Σa)² / Σ a_i a_j neighbourhoods, so one of them has leverage 1/df on average. The
        jackknife over single units allows for Σa²/(Σa)² of that. The rest, h, gives 1/(1 - h)².
        """
        shares, frequency = RowCurvatures(block, theta).shares(bread), block.rows.frequency
        total = frequency @ shares
        df = effective_df(total, np.diag(self.products(shares)), self.units)
        rest = 1 / df - 1 / effective_df(total, frequency @ shares**2, self.units)
        return 1 / (1 - rest.clip(0, 0.5)) ** 2, df
