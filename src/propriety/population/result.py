"""Estimates of a population's size, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats
from propriety.models.counts.plots import RATIO_CAPTION
from propriety.population import plots
from propriety.population.heterogeneity import Heterogeneity
from propriety.population.summary import summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BOUND = "one-inflated-chao"
_ROBUST = ("chao", "zelterman", BOUND)
_KEYS = ("method", "rate", "size", "se", "lower", "upper", "reason", "assumes")
_LIST_KEYS = ("deviance", "df", "aic", "p_value")


@dataclass(frozen=True)
class Size:
    """The units seen in one stratum, and its estimated size with standard error and interval."""

    observed: int
    size: float
    se: float
    lower: float
    upper: float


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """One method's estimate. If it has none, the figures are None and ``reason`` says why.

    Attributes:
        method: ``pair``, ``ml``, ``zelterman``, ``chao`` or ``catch``; ``one-inflated-`` and then
            ``poisson``, ``geometric``, ``binomial`` or ``chao``; or for lists ``equal``,
            ``independent`` or ``interactions``.
        assumes: What must hold for it to be right.
        rate: Expected captures of a unit, for each unit of exposure; None with covariates.
        size: The units seen and unseen.
        interval: ``"log-normal"``, ``"profile"`` or ``"bootstrap"``.
        deviance: For lists, the misfit of the histories, on ``df`` degrees of freedom.
        aic: For lists, Akaike's criterion. The model with the least leads.
        p_value: That of the deviance, unless the histories are too sparse for the test.
        coefficients: Each term's estimate and standard error, for the log of the rate. For
            ``zelterman`` and ``chao`` it is the log of half the rate: the log-odds of being caught
            twice and not once. With occasions or lists they are log-odds of capture.
        strata: The size of each stratum.
        sketch: Rates and frequencies of up to 1,000 rows, which stand for the data in plots.
            For lists, the fitted frequencies of the commonest histories.
    """

    method: str
    assumes: str
    reason: str | None = None
    rate: float | None = None
    size: float | None = None
    se: float | None = None
    lower: float | None = None
    upper: float | None = None
    interval: str | None = None
    deviance: float | None = None
    df: int | None = None
    aic: float | None = None
    p_value: float | None = None
    coefficients: dict[str, tuple[float, float]] = field(default_factory=dict, repr=False)
    strata: dict[str, Size] = field(default_factory=dict, repr=False)
    sketch: Floats | None = field(default=None, repr=False, compare=False)

    @property
    def robust(self) -> bool:
        """Whether the method allows units to differ in how easily they are caught."""
        return self.method in _ROBUST


@result
class Population(Result):
    """What ``population_size`` found. ``result["chao"]`` is one method's ``Estimate``.

    Attributes:
        observed: The units seen.
        dropped: The rows left out; the notes give the reasons.
        frequencies: (2, distinct): each count that occurs, and the units caught so often.
        estimates: One for each method.
        heterogeneity: The test of whether units differ, if it could be made.
        covariates: The variables in the formula.
        interval: ``"log-normal"``, ``"profile"`` or ``"bootstrap"``; each estimate has its own too.
        level: The intervals' coverage.
        variance: How the coefficients' covariance was found.
        singles: The test of whether too many units were caught once, if it could be made.
        occasions: Their number, if it was given.
        mistyped: Whether single captures were set aside, as perhaps no real units.
        lists: Their names, if the data were histories.
        histories: The commonest of those, with a column for each list and then the frequency.
        missing_interaction: A pair of lists that depend on each other beyond what the fullest model
            allows, with the p-value of that.
    """

    observed: int
    dropped: int
    frequencies: Floats
    estimates: tuple[Estimate, ...]
    heterogeneity: Heterogeneity | None
    covariates: tuple[str, ...]
    interval: str
    level: float
    variance: str = "sandwich"
    singles: Heterogeneity | None = None
    occasions: int | None = None
    mistyped: bool = False
    lists: tuple[str, ...] = ()
    histories: Floats | None = None
    missing_interaction: tuple[str, float] | None = None

    def __getitem__(self, method: str) -> Estimate:
        for estimate in self.estimates:
            if estimate.method == method:
                return estimate
        methods = listing(each.method for each in self.estimates)
        raise InputError(f"No method is called {method!r}: {methods} are.")

    @property
    def units_differ(self) -> bool:
        """Whether the test found differences in catchability that the covariates do not explain."""
        return self.heterogeneity is not None and self.heterogeneity.found

    @property
    def singles_in_excess(self) -> bool:
        """Whether single captures are too many for one rate, or may be why units seem to differ."""
        test = self.singles
        return test is not None and (test.found or (self.units_differ and test.statistic > 0))

    @property
    def at_least(self) -> float | None:
        """A lower confidence limit that holds even if single captures are inflated.

        It is None if they are not in excess. Without a bound from f2 and f3, it is the units seen.
        """
        if not (self.singles_in_excess or self.mistyped):
            return None
        counts, units = self.frequencies
        limits = [x.lower for x in self.estimates if x.method == BOUND and x.lower is not None]
        return float(np.nanmax([units[counts > self.mistyped].sum(), *limits]))

    def ranked(self) -> list[Estimate]:
        """The estimates, with the one to quote first."""
        first: tuple[str, ...] = ("ml", "pair", "chao", "zelterman")
        if self.units_differ or self.singles_in_excess:
            first = (BOUND,) if self.mistyped else ("chao", "zelterman", "ml")
        order = [*first, *(each.method for each in self.estimates)]
        return sorted(
            self.estimates, key=lambda x: (x.size is None, x.aic or 0, order.index(x.method))
        )

    @property
    def lead(self) -> Estimate:
        """The estimate to quote: ``ml``, or else Chao's bound; for lists, that of least AIC."""
        return self.ranked()[0]

    def summary(self) -> Sequence[str | Grid]:
        return summary(self)

    def records(self) -> Sequence[Record]:
        keys = _KEYS + _LIST_KEYS * bool(self.lists)
        return [{key: getattr(each, key) for key in keys} for each in self.estimates]

    def to_dict(self) -> dict[str, Any]:
        def details(estimate: Estimate) -> dict[str, Any]:
            return {
                "interval": estimate.interval,
                "coefficients": [
                    {"name": name, "estimate": value, "se": se}
                    for name, (value, se) in estimate.coefficients.items()
                ],
                "strata": [{"stratum": k, **vars(size)} for k, size in estimate.strata.items()],
            }

        test, singles, pair = self.heterogeneity, self.singles, self.missing_interaction
        return {
            "observed": self.observed,
            "dropped": self.dropped,
            "lead": self.lead.method,
            "heterogeneity": test and {**asdict(test), "found": test.found},
            "singles": singles and {**asdict(singles), "found": self.singles_in_excess},
            "at_least": self.at_least,
            "occasions": self.occasions,
            "mistyped": self.mistyped,
            "lists": list(self.lists),
            "missing_interaction": pair and {"lists": pair[0], "p_value": pair[1]},
            "interval": self.interval,
            "level": self.level,
            "variance": self.variance,
            "estimates": [
                {**record, **details(estimate)}
                for record, estimate in zip(self.records(), self.estimates, strict=True)
            ],
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """The estimates with their intervals."""
        return plots.estimates(self, ax)

    def plot_ratios(self, ax: Axes | None = None) -> Axes:
        """The ratios (y + 1)·f(y + 1)/f(y), which rise if units differ, with the fitted ones."""
        return plots.ratios(self, ax)

    def plot_frequencies(self, ax: Axes | None = None) -> Axes:
        """Observed against fitted frequencies: of each count, or of the commonest histories."""
        return (plots.histories if self.lists else plots.frequencies)(self, ax)

    def pictures(self) -> Sequence[Picture]:
        ratios = [] if self.lists or self.occasions else [Picture(RATIO_CAPTION, self.plot_ratios)]
        shown = "commonest histories" if self.lists else "units seen"
        return [
            Picture("The estimates and their intervals", self.plot),
            *ratios,
            Picture(f"Observed and fitted frequencies of the {shown}", self.plot_frequencies),
        ]
