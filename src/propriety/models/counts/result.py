"""A fitted count model: its probabilities, predictions and draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError
from propriety._base.limits import require_memory
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Array, Bools, Floats
from propriety.data.formula.expressions import column_of, tree
from propriety.data.table import Table
from propriety.fitting.problem import Rules
from propriety.fitting.result import Fit
from propriety.local.additive_rule import AdditiveRule
from propriety.models.counts import plots, text
from propriety.models.counts.blocks import Scoring, is_likelihood
from propriety.models.counts.checking import CountCheck
from propriety.models.counts.families import Predictors
from propriety.models.counts.frequencies import SKETCH_ROWS, Frequencies
from propriety.models.counts.negative_binomial import size_interval
from propriety.models.counts.reading import LARGEST_COUNT, CountLayout
from propriety.models.counts.whole import WholeClique
from propriety.rules.base import Rule
from propriety.rules.inputs import numbers, require_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.counts.model import Counts

_CHECK_KEYS = (
    "observed_mean",
    "fitted_mean",
    "observed_zeros",
    "fitted_zeros",
    "dispersion",
    "adequate",
    "faults",
)
_MOST_RATIOS = 2000  # Counts at which the fitted ratios are drawn.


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
        log_likelihood: Its maximum, for a fit by maximum likelihood.
        adequacy: The fitted mean, zeros and dispersion against the data's.
        at_limit: Whether this is the Poisson limit of the negative binomial that was asked for.
    """

    model: Counts
    rule: Rule
    layout: CountLayout
    observed: Floats
    sketch: Floats
    log_likelihood: float | None = None
    adequacy: CountCheck | None = None
    at_limit: bool = False

    def _predictors(self, data: Any) -> tuple[Predictors, Bools]:
        """The predictors of the complete rows, and which rows those are."""
        table = Table.of({"": [0]} if data is None else data)
        if data is None and not self.layout.constant:
            raise InputError("This model has covariates, exposure or trials: give it rows of data.")
        keep, family = self.layout.usable(table, counts=False), self.model.ratios
        if not keep.any():
            return Predictors(np.empty((0, len(self.layout.designs))), np.empty(0)), keep
        table = table.take(keep)
        at = self.layout.covariates(table, coded=True).predictors(self.estimate)
        with np.errstate(all="ignore"):
            if (bad := family.improper(at)).any():
                raise EstimateError(
                    f"The fit gives no distribution on {table.where(bad)}: "
                    f"{family.why_improper(at.take(np.flatnonzero(bad)))}"
                )
        return at, keep

    def _each(self, data: Any, shape: tuple[int, ...], find: Callable[[Any], Array]) -> Floats:
        """(rows, *shape): ``find(distribution)``, which gives (*shape, complete rows)."""
        at, keep = self._predictors(data)
        require_memory(32.0 * len(keep) * np.prod(shape, dtype=float), "These predictions")
        found = np.full((len(keep), *shape), np.nan)
        if keep.any():
            with np.errstate(all="ignore"):
                found[keep] = np.moveaxis(find(self.model.ratios.distribution(at)), -1, 0)
        return found

    def distribution(self, data: Any = None) -> Any:
        """Each row's distribution, with SciPy's methods. ``pr.evaluate`` takes it as a forecast."""
        at, keep = self._predictors(data)
        values, trials = np.full((len(keep), at.values.shape[1]), np.nan), np.ones(len(keep))
        values[keep], trials[keep] = at
        with np.errstate(all="ignore"):
            return self.model.ratios.distribution(Predictors(values, trials))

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

    def quantiles(
        self, data: Any = None, shares: ArrayLike = (0.025, 0.975), *, checked: bool = True
    ) -> Floats:
        """(rows, shares): quantiles of each row's count, taking the estimates as exact.

        Raises:
            EstimateError: The model does not fit, and too many of its own counts lie beyond these
                quantiles. ``checked=False`` gives them all the same.
        """
        q = numbers(shares, "shares")
        if not ((q > 0) & (q < 1)).all():
            raise InputError(f"shares must lie between 0 and 1, such as 0.975, not {q}.")
        if checked and self.adequacy and (lost := self.adequacy.uncovered(q, self._sampled)):
            raise EstimateError(text.uncovered(self, *lost))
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

    @property
    def _sampled(self) -> int:
        return min(self.n, SKETCH_ROWS)

    def _sketched(self) -> Any:
        return self.model.ratios.distribution(Predictors(self.sketch[:, :-2], self.sketch[:, -2]))

    def frequencies(self) -> Frequencies:
        """Observed and fitted frequencies. The fitted ones are exact for up to 1,000 rows."""
        scoring = self.model.scoring(self.rule)
        return Frequencies.of(self.observed, scoring, self._sketched(), self.sketch[:, -1])

    def rate_ratios(self, level: float = 0.95) -> Sequence[Record]:
        """The factor by which a unit of each covariate multiplies the rate, with its interval.

        For a binomial these are odds ratios. With a model of the zeros, they are the count part's.
        """
        if self.model.ratios.ratio is None:
            raise InputError(
                f"The coefficients of a {self.model.name} model are for "
                f"{self.model.ratios.meaning}, so they give no rate ratios. Compare predictions."
            )
        names = self.layout.designs[0].names
        ends = np.full((len(self.names), 2), np.nan) if self.se is None else self.interval(level)
        with np.errstate(over="ignore"):
            table = np.exp(np.column_stack([self.estimate, ends])).tolist()
        return [
            {"name": name, "ratio": ratio, "lower": lower, "upper": upper}
            for name, (ratio, lower, upper) in zip(names, table, strict=False)
            if name != "Intercept"
        ]

    def interval(self, level: float = 0.95) -> Floats:
        ends = super().interval(level)
        if self.model.ratios.has_size:
            size, mean = self.estimate[-1], np.average(self.observed[0], weights=self.observed[1])
            ends[-1] = size_interval(size, ends[-1, 1] - size, mean)
        return ends

    @property
    def cliques(self) -> str:
        """Whether the rule was placed on ``"pairs"`` of counts or on ``"all"`` at once."""
        return "all" if isinstance(self.model.scoring(self.rule), WholeClique) else "pairs"

    def scoring_under(self, rule: Rules) -> Scoring:
        """Another rule on this fit's cliques, or on its own edges if it has them."""
        own = isinstance(rule, AdditiveRule)
        return (self.model if own else self.model.on_cliques(self.cliques)).scoring(rule)

    def same_scale(self, other: Fit, rule: Rules | None) -> bool:
        if not isinstance(other, CountFit):
            return False
        one, two = (fit.scoring_under(rule or fit.rule) for fit in (self, other))
        return type(one) is type(two)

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
        elif self.model.ratios.has_size and "p_value" in last:
            last = {**last, "p_value": None}  # No distribution has size 0.
        return [*rest, last]

    def summary(self) -> Sequence[str | Grid]:
        heading, estimates, *_ = super().summary()  # Its criterion depends on the rule.
        parts = [heading, *([text.verdict(self, self.adequacy)] if self.adequacy else [])]
        if self._tests_nu:
            parts.append(text.dispersion(self.estimate[-1], *self.interval()[-1]))
        parts.append(estimates)
        if self.model.ratios.ratio and (ratios := self.rate_ratios()):
            parts.append(Grid(ratios, text.ratios_title(self)))
        if self.log_likelihood is not None:
            parts.append(text.criterion(self, self.log_likelihood))
        return parts

    def appendix(self) -> Result | str | None:
        found = super().appendix()
        passed = self.adequacy is not None and self.adequacy.adequate
        if passed and isinstance(found, Result) and getattr(found, "adequate", None) is False:
            return replace(found, notes=(*found.notes, text.CHECKS_DIFFER))
        return found

    def overview(self) -> dict[str, Any]:
        found, check = self.log_likelihood, None
        if self.adequacy is not None:
            check = {key: getattr(self.adequacy, key) for key in _CHECK_KEYS}
            check["verdict"] = text.verdict(self, self.adequacy)
        return {
            **super().overview(),
            "cliques": self.cliques,
            "log_likelihood": found,
            "aic": None if found is None else 2 * (len(self.names) - found),
            "check": check,
            "rate_ratios": list(self.rate_ratios()) if self.model.ratios.ratio else None,
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """A rootogram: observed against fitted frequencies, on a square-root scale."""
        table = self.frequencies()
        return plots.frequencies(table.counts, table.observed, {"fitted": table.fitted}, ax)

    def plot_ratios(self, ax: Axes | None = None) -> Axes:
        """The ratios (y + 1)·f(y + 1)/f(y), level for one Poisson rate, with the fit's."""
        first, *_, last = self.frequencies().counts
        first = max(first, self.observed[0, 0])
        counts = np.arange(first, min(last, first + _MOST_RATIOS) + 2)
        with np.errstate(all="ignore"):
            fitted = self._sketched().pmf(counts[:, None]) @ self.sketch[:, -1]
        return plots.ratios(self.observed, counts, {"fitted": fitted}, ax)

    def pictures(self) -> Sequence[Picture]:
        return [
            Picture("Rootogram: observed and fitted frequencies", self.plot),
            Picture(plots.RATIO_CAPTION, self.plot_ratios),
        ]
