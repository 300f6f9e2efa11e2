"""Every estimate from capture counts, and the tests that choose among them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.types import Floats
from propriety.fitting.student import critical_value
from propriety.models.counts.frequencies import sketch, tally
from propriety.population import text
from propriety.population.bounds import bound
from propriety.population.heterogeneity import Heterogeneity, mixture_test, singles_test
from propriety.population.intervals import log_normal, profile, require_resamples, resampled
from propriety.population.methods import Method, PerCatch, methods
from propriety.population.rates import NoRateError, Rates, SizeErrors, Variance, fit_rates
from propriety.population.result import BOUND, Estimate, Population, Size
from propriety.population.units import CapturedUnits

_UNDERDISPERSED = -2.33  # The lower 1% point of the test's statistic.


@dataclass
class CountSizing:
    """The sizes of one set of units, with the settings of ``population_size``."""

    units: CapturedUnits
    per_catch: bool = False
    variance: Variance = "jackknife"
    bootstrap: int | None = None
    level: float = 0.95
    seed: int | None = 0
    notes: list[str] = field(default_factory=list)

    def population(self) -> Population:
        """The result; raises ``EstimateError`` if no method can fit a capture rate."""
        units = self.units
        if self.bootstrap is not None:
            require_resamples(units, self.bootstrap, self.level)
        every = methods(units.law, mistyped=units.mistyped, per_catch=self.per_catch)
        # The likelihood of all real units serves the tests, and lends the bounds its design effect.
        main = next(iter(every)) if units.mistyped else "ml"
        fits, failures, estimates = {}, {}, {}
        for name, method in every.items():
            try:
                rates = fit_rates(method, units)
                fits[name] = rates, rates.errors(self.variance)
            except NoRateError as error:
                failures[name] = error
                estimates[name] = self._estimate(name, reason=error.reason)
            except InputError as error:  # The units that this method reads lie in too few clusters.
                if name == main:
                    raise
                estimates[name] = self._estimate(name, reason=str(error))
            else:
                estimates[name] = self._fitted(name, *fits[name])
        if not fits:
            raise next(iter(failures.values()))

        ml, errors = fits.get(main) or next(iter(fits.values()))
        if "chao" in every and "chao" not in fits:
            estimates["chao"] = self._bound("chao", 1, errors)
            once, twice = (units.totals(units.frequency * (units.y == y)) for y in (1, 2))
            corrected = bool(((once > 0) & (twice == 0)).any())
            self.notes += text.chao_from_frequencies(units, corrected=corrected)
        if units.law.ways(3):
            estimates[BOUND] = self._bound(BOUND, 2, errors)
        mixture = singles = None
        if main in fits:
            effect = float(np.ravel(errors.effect)[0])
            mixture = mixture_test(ml, effect)
            singles = None if units.mistyped else singles_test(ml, effect)
            self.notes += [*errors.notes, *_extrapolation(ml, main)]
        if mixture is not None and mixture.statistic < _UNDERDISPERSED:
            self.notes.append(text.underdispersed(units.occasions))
        return Population(
            observed=round(units.frequency.sum()),
            dropped=units.dropped,
            frequencies=tally(units.y, units.frequency),
            estimates=tuple(estimates.values()),
            heterogeneity=mixture,
            singles=singles,
            covariates=units.factors,
            interval=next((x.interval for x in estimates.values() if x.interval), "log-normal"),
            level=self.level,
            variance=self.variance,
            occasions=units.occasions,
            mistyped=units.mistyped,
            notes=tuple(dict.fromkeys([*units.notes, *self.notes])),
        )

    def heterogeneity(self) -> Heterogeneity | None:
        """The test of whether units differ, with no estimate."""
        try:
            ml = fit_rates(methods(self.units.law)["ml"], self.units)
        except NoRateError:
            return None
        return mixture_test(ml, float(np.ravel(ml.errors(self.variance).effect)[0]))

    def _fitted(self, name: str, rates: Rates, errors: SizeErrors) -> Estimate:
        """If a unit stands for r unseen, the variance is (g'Vg + Σ r(1 + r))·design effect.

        Among independent units only the first term has few degrees of freedom, so by
        Satterthwaite's formula the whole has more, by the square of its ratio to that term.
        """
        units, method, (r, slope), f = self.units, rates.method, rates.unseen, self.units.frequency
        unseen, variance = units.totals(f * r), errors.variance + units.totals(f * r * (1 + r))
        if isinstance(method, PerCatch):  # Then r is correlated with the scores that fit the rate.
            variance -= 2 * rates.explained(f * r * rates.derivatives[0], f * slope)
        df = errors.df
        if df is not None and not units.clustered:
            df = (
                df
                * np.maximum(variance / np.maximum(errors.variance, 1e-12 * variance + 1e-300), 1)
                ** 2
            )
        seen, interval = units.totals(units.real), "log-normal"
        sizes = log_normal(seen, unseen, variance * errors.effect, df, self.level)
        # A size is convex in its rate, and so too high by up to g'Vg/unseen. Over many strata these
        # biases add up faster than the standard errors do.
        bias = float(np.sum(errors.variance[1:] / np.maximum(unseen[1:], 1e-300)))
        if units.own_rates and len(units.strata) > 1 and bias > sizes[0].se / 2 > 0:
            sizes[0] = replace(sizes[0], lower=max(sizes[0].lower - bias, sizes[0].observed))
            self.notes += [text.SMALL_STRATA] * (method.lowest == method.counted)
        if name == "ml" and units.occasions and units.layout.constant and not units.strata:
            critical = critical_value(self.level, errors.df if units.clustered else None)
            widened = float(np.ravel(critical * np.sqrt(errors.effect))[0])
            sizes, interval = [profile(sizes[0], partial(_binomial, units), widened)], "profile"
        rate = None
        if errors.coefficients and not units.factors:
            intercept = next(iter(errors.coefficients.values()))[0]
            rate = float(method.law.rate(np.array([intercept + method.shift]))[0])
        rows = np.column_stack([method.law.rate(rates.eta), f])[units.y >= method.lowest]
        details = {"rate": rate, "coefficients": errors.coefficients, "sketch": sketch(rows)}
        return self._sized(name, sizes, interval, partial(_refit, method), **details)

    def _bound(self, name: str, lowest: int, errors: SizeErrors) -> Estimate:
        units, counted = self.units, 1 + self.units.mistyped
        unseen, variance = bound(units, lowest, counted)
        if lowest > 1 and not unseen[0]:
            return self._estimate(name, reason=text.no_bound(bool(units.strata)))
        df = errors.df if units.clustered else None
        sizes = log_normal(
            units.totals(units.real), unseen, variance * errors.effect, df, self.level
        )
        return self._sized(name, sizes, "log-normal", lambda x: bound(x, lowest, counted)[0])

    def _sized(
        self,
        name: str,
        sizes: list[Size],
        interval: str,
        refit: Callable[[CapturedUnits], Floats],
        **details: Any,
    ) -> Estimate:
        if self.bootstrap is not None:
            interval, given = "bootstrap", (self.bootstrap, self.level, self.seed)
            try:
                sizes, remarks = resampled(refit, self.units, sizes, *given)
            except EstimateError as error:
                remarks = (str(error),)
                sizes = [Size(x.observed, x.size, math.nan, math.nan, math.nan) for x in sizes]
            self.notes += [f"{name}: {remark}" for remark in remarks]
        whole = {key: getattr(sizes[0], key) for key in ("size", "se", "lower", "upper")}
        strata = dict(zip(self.units.strata, sizes[1:], strict=True))
        return self._estimate(name, interval=interval, strata=strata, **whole, **details)

    def _estimate(self, name: str, **fields: Any) -> Estimate:
        return Estimate(method=name, assumes=text.assumes(name, self.units), **fields)


def _refit(method: Method, units: CapturedUnits) -> Floats:
    return units.totals(units.frequency * fit_rates(method, units).unseen[0])


def _binomial(units: CapturedUnits, unseen: float) -> float:
    """The greatest log-likelihood of the captures, among so many chances of one."""
    captures = float(units.frequency @ units.y)
    chances = (units.frequency.sum() + unseen) * float(units.covariates.trials[0])
    p = captures / chances
    return float(captures * math.log(p) + (chances - captures) * math.log1p(-p))


def _extrapolation(rates: Rates, name: str) -> list[str]:
    units, unseen = rates.units, rates.unseen[0]
    row = int(unseen.argmax())
    if unseen[row] < max(0.2 * units.frequency @ unseen, 100):
        return []
    return [text.leans_on_one(units.table.where([row]), name, unseen[row])]
