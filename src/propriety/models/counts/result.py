"""A fitted count model: its probabilities, predictions and draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError
from propriety._base.result import Grid, Picture, Record, result
from propriety._base.threads import require_memory
from propriety._base.types import Array, Floats
from propriety.data.formula.expressions import column_of, tree
from propriety.data.table import Table
from propriety.fitting.result import Fit
from propriety.models.counts import plots, text
from propriety.models.counts.blocks import is_likelihood
from propriety.models.counts.families import Predictors
from propriety.models.counts.frequencies import Frequencies
from propriety.models.counts.reading import LARGEST_COUNT, CountLayout
from propriety.rules.base import Rule
from propriety.rules.inputs import numbers, require_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.counts.model import Counts


@result
class CountFit(Fit):
    """A count regression. Its methods normalise the distribution of each row that they are given.

    ``data`` holds the formula's columns and the rows' own exposure or trials; it can be left out if
    there are none. An incomplete row gives NaN. Distributions run over all counts, even if the rule
    left some out.

    Attributes:
        layout: What the formulas learned from the data.
        observed: (2, distinct): each count in the data, and its frequency.
        sketch: Predictors, trials and mass of up to 1,000 rows that stand for the data in plots.
    """

    model: Counts
    rule: Rule
    layout: CountLayout
    observed: Floats
    sketch: Floats

    def _each(self, data: Any, shape: tuple[int, ...], find: Callable[[Any], Array]) -> Floats:
        """(rows, *shape): ``find(distribution)``, which gives (*shape, complete rows)."""
        table = Table.of({"": [0]} if data is None else data)
        require_memory(32.0 * len(table) * np.prod(shape, dtype=float), "These predictions")
        if data is None and not self.layout.constant:
            raise InputError("This model has covariates, exposure or trials: give it rows of data.")
        keep = self.layout.usable(table, counts=False)
        found = np.full((len(table), *shape), np.nan)
        if keep.any():
            table, family = table.take(keep), self.model.ratios
            at = self.layout.covariates(table).predictors(self.estimate)
            with np.errstate(all="ignore"):
                if (bad := family.improper(at)).any():
                    raise EstimateError(
                        f"The fit gives no distribution on {table.where(bad)}: "
                        f"{family.why_improper(at.take(np.flatnonzero(bad)))}"
                    )
                found[keep] = np.moveaxis(find(family.distribution(at)), -1, 0)
        return found

    def predict(self, data: Any = None) -> Floats:
        """The mean count of each row."""
        return self._each(data, (), lambda rows: rows.mean())

    def variance(self, data: Any = None) -> Floats:
        """The variance of each row's count."""
        return self._each(data, (), lambda rows: rows.var())

    def probabilities(self, data: Any = None, counts: ArrayLike | None = None) -> Floats:
        """(rows, counts): the chance of each count, by default from 0 to the largest observed."""
        if counts is None:
            require_memory(32.0 * self.observed[0, -1], "A column for every count")
            counts = np.arange(self.observed[0, -1] + 1)
        y = numbers(counts, "counts")
        return self._each(data, y.shape, lambda rows: rows.pmf(y[..., None]))

    def quantiles(self, data: Any = None, shares: ArrayLike = (0.025, 0.975)) -> Floats:
        """(rows, shares): quantiles of each row's count, taking the estimates as exact."""
        q = numbers(shares, "shares")
        if not ((q > 0) & (q < 1)).all():
            raise InputError(f"shares must lie between 0 and 1, such as 0.975, not {q}.")
        return self._each(data, q.shape, lambda rows: rows.ppf(q[..., None]))

    def sample(
        self, data: Any = None, *, draws: int | None = None, seed: int | None = None
    ) -> Floats:
        """Independent counts from the fit: one for each row, or (rows, draws)."""
        if draws is not None:
            require_whole(draws, "draws", 1)
        shape, rng = () if draws is None else (draws,), np.random.default_rng(seed)

        def draw(rows: Any) -> Array:
            means = rows.mean()
            if not (means <= LARGEST_COUNT).all():
                raise InputError(f"Draws need a mean of at most 10^12, not {means.max():.3g}.")
            return np.asarray(rows.rvs(size=(*shape, len(means)), random_state=rng))

        return self._each(data, shape, draw)

    def frequencies(self) -> Frequencies:
        """Observed and fitted frequencies. The fitted ones are exact for up to 1,000 rows."""
        rows = self.model.ratios.distribution(Predictors(self.sketch[:, :-2], self.sketch[:, -2]))
        return Frequencies.of(
            self.observed, self.model.scoring(self.rule), rows, self.sketch[:, -1]
        )

    @property
    def responses(self) -> Sequence[str]:
        return (column_of(tree(self.layout.count)) or self.layout.count,)

    @property
    def rule_name(self) -> str:
        return self.model.scoring(self.rule).name

    @property
    def is_likelihood(self) -> bool:
        """Whether the estimate is that of maximum likelihood."""
        return is_likelihood(self.model.ratios, self.model.scoring(self.rule))

    def heading(self) -> str:
        return text.heading(self)

    @property
    def _tests_nu(self) -> bool:
        one = self.model.family == "com-poisson" and self.model.dispersion is None
        return one and self.covariance is not None

    def records(self) -> Sequence[Record]:
        *rest, last = super().records()
        if self._tests_nu and last["p_value"] is not None:
            # No distribution has ν = 0; the question is whether it is the Poisson's 1.
            last = {**last, "p_value": float(self.p_values(1.0)[-1])}
        return [*rest, last]

    def summary(self) -> Sequence[str | Grid]:
        heading, *rest = super().summary()
        if self._tests_nu:
            rest.insert(0, text.dispersion(self.estimate[-1], *self.interval()[-1]))
        return [heading, *rest]

    def overview(self) -> dict[str, Any]:
        return {**super().overview(), "cliques": self.model.cliques}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Observed against fitted frequencies."""
        table = self.frequencies()
        return plots.frequencies(table.counts, table.observed, {"fitted": table.fitted}, ax)

    def plot_ratios(self, ax: Axes | None = None) -> Axes:
        """The ratios (y + 1)·f(y + 1)/f(y), level for one Poisson rate, with the fit's."""
        table = self.frequencies()
        return plots.ratios(self.observed, table.counts, {"fitted": table.fitted}, ax)

    def pictures(self) -> Sequence[Picture]:
        return [
            Picture("Observed and fitted frequencies", self.plot),
            Picture(plots.RATIO_CAPTION, self.plot_ratios),
        ]
