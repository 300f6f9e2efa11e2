"""Whether the order of a network's centralities survives the loss of cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats
from propriety.data.rows import Weighting
from propriety.fitting.problem import GivenRules
from propriety.fitting.resample import draws
from propriety.models.fields.network import text
from propriety.models.fields.network.edges import centralities
from propriety.models.fields.network.model import Ising
from propriety.models.fields.network.refits import Refits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEASURES = "strength", "expected_influence"
THRESHOLD = 0.7
_SHARES = np.linspace(0.05, 0.75, 10)


@result
class Stability(Result):
    """How centralities from subsamples correlate with those from all the cases.

    Attributes:
        shares: The shares of cases that were dropped.
        correlations: (subsamples, shares, 2): for strength and expected influence. It is 0 where
            a subsample has no estimate, or gives every node the same value.
        n: The observations used.
        dropped: The rows left out beforehand.
        remarks: The notes that are not those of the fit to all the rows.
    """

    shares: Floats
    correlations: Floats
    n: int
    dropped: int
    remarks: tuple[str, ...] = ()

    @property
    def _above(self) -> Floats:
        return np.asarray((self.correlations > THRESHOLD).mean(axis=0))

    def _coefficient(self, measure: int) -> float:
        return float(self.shares[self._above[:, measure] >= 0.95].max(initial=0))

    @property
    def strength(self) -> float:
        """The largest share that can be dropped while 95% of subsamples correlate above 0.7."""
        return self._coefficient(0)

    @property
    def expected_influence(self) -> float:
        """The same, for expected influence."""
        return self._coefficient(1)

    def records(self) -> Sequence[Record]:
        keys = "share_dropped", *MEASURES, *(f"{measure}_above" for measure in MEASURES)
        table = np.column_stack([self.shares, self.correlations.mean(axis=0), self._above])
        return [dict(zip(keys, row, strict=True)) for row in table.tolist()]

    def summary(self) -> Sequence[str | Grid]:
        return text.stability(self)

    def to_dict(self) -> dict[str, Any]:
        found = {key: getattr(self, key) for key in ("n", "dropped", *MEASURES)}
        return {**found, "subsamples": len(self.correlations), "levels": list(self.records())}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the mean correlations, with the middle 90% of the subsamples'."""
        from propriety.models.fields.network.plots import plot_stability

        return plot_stability(self, ax)

    def pictures(self) -> Sequence[Picture]:
        return [Picture(text.STABILITY_CAPTION, self.plot, (6.0, 3.4))]


def network_stability(
    model: Ising,
    data: Any,
    rule: GivenRules | None = None,
    *,
    subsamples: int = 100,
    weight: str | ArrayLike | None = None,
    frequency: str | ArrayLike | None = None,
    cluster: Any = None,
    seed: int | None = 0,
) -> Stability:
    """Refit a network with 5% to 75% of its rows, or of its clusters, dropped at random.

    ``subsamples`` are drawn at each of ten shares. The other arguments are those of ``pr.fit``.
    Where variables differ in scale, centralities are those of the standardised weights.
    """
    refits = Refits(model, data, rule, Weighting(weight, frequency, cluster), "Dropping cases")
    fit = refits.fit
    whole = _unit_length(centralities(fit.layout, fit.comparable))

    def correlations(rng: np.random.Generator) -> Floats:
        places, found = refits.piece.shuffled_units(rng), np.full((len(_SHARES), 2), np.nan)
        for level, kept in enumerate(places >= _SHARES[:, None]):
            try:
                theta = refits.estimate(kept)
            except EstimateError:
                continue
            if fit.one_scale:
                weights = fit.weights_at(theta)
            else:
                weights = replace(fit, estimate=theta, n=int(kept.sum())).standardised
            found[level] = np.vecdot(whole, _unit_length(centralities(fit.layout, weights)))
        return found

    found = draws(correlations, subsamples, seed, "A stability analysis").values
    remarks = text.failed_subsamples(int(np.isnan(found[..., 0]).sum()), found[..., 0].size)
    remarks += text.few_subsamples(subsamples)
    return Stability(
        shares=_SHARES,
        correlations=np.nan_to_num(found),
        n=fit.n,
        dropped=fit.dropped,
        remarks=remarks,
        notes=(*fit.notes, *remarks),
    )


def _unit_length(values: Floats) -> Floats:
    """Each row centred and scaled, so that products are correlations; 0 if it is constant."""
    centred = values - values.mean(axis=1, keepdims=True)
    length = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.asarray(centred / np.where(length > 1e-12, length, np.inf))
