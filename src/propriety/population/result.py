"""Estimates of a population's size, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from propriety._base.errors import InputError, listing
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats
from propriety.models.counts.plots import RATIO_CAPTION
from propriety.population import plots, text
from propriety.population.heterogeneity import Heterogeneity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROBUST = ("chao", "zelterman")
_KEYS = ("method", "rate", "size", "se", "lower", "upper", "reason", "assumes")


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
        method: ``pair``, ``ml``, ``zelterman``, ``chao`` or ``catch``.
        assumes: What must hold for it to be right.
        rate: Expected captures of a unit, for each unit of exposure; None with covariates.
        size: The units seen and unseen.
        coefficients: Each term's estimate and standard error, for the log of the rate. For
            ``zelterman`` and ``chao`` it is the log of half the rate: the log-odds of being caught
            twice and not once.
        strata: The size of each stratum.
        sketch: Rates and frequencies of up to 1,000 rows, which stand for the data in plots.
    """

    method: str
    assumes: str
    reason: str | None = None
    rate: float | None = None
    size: float | None = None
    se: float | None = None
    lower: float | None = None
    upper: float | None = None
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
        interval: ``"log-normal"`` or ``"bootstrap"``.
        level: The intervals' coverage.
        variance: How the coefficients' covariance was found.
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

    def ranked(self) -> list[Estimate]:
        """The estimates, with the one to quote first."""
        first = (*_ROBUST, "ml") if self.units_differ else ("ml", "pair", *_ROBUST)
        order = [*first, *(each.method for each in self.estimates)]
        return sorted(self.estimates, key=lambda x: (x.size is None, order.index(x.method)))

    @property
    def lead(self) -> Estimate:
        """The estimate to quote: Chao's lower bound if units differ, and otherwise ``ml``."""
        return self.ranked()[0]

    def summary(self) -> Sequence[str | Grid]:
        return text.summary(self)

    def records(self) -> Sequence[Record]:
        return [{key: getattr(each, key) for key in _KEYS} for each in self.estimates]

    def to_dict(self) -> dict[str, Any]:
        def details(estimate: Estimate) -> dict[str, Any]:
            return {
                "coefficients": [
                    {"name": name, "estimate": value, "se": se}
                    for name, (value, se) in estimate.coefficients.items()
                ],
                "strata": [{"stratum": k, **asdict(size)} for k, size in estimate.strata.items()],
            }

        test = self.heterogeneity
        return {
            "observed": self.observed,
            "dropped": self.dropped,
            "lead": self.lead.method,
            "heterogeneity": test and {**asdict(test), "found": test.found},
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
        """Observed against fitted frequencies."""
        return plots.frequencies(self, ax)

    def pictures(self) -> Sequence[Picture]:
        return [
            Picture("The estimates and their intervals", self.plot),
            Picture(RATIO_CAPTION, self.plot_ratios),
            Picture("Observed and fitted frequencies of the units seen", self.plot_frequencies),
        ]
