"""A population's size with its interval, from one method's capture rates."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Bools, Floats
from propriety.data.rows import Rows
from propriety.fitting.covariance import Covariance, combined_df, covariance
from propriety.fitting.resample import fewest_resamples, resample
from propriety.fitting.result import critical_value
from propriety.fitting.units import require_units
from propriety.population.methods import Method, Rates, fit_rates
from propriety.population.result import Size
from propriety.population.units import Units

Variance: TypeAlias = Literal["jackknife", "sandwich", "likelihood"]

_MOST_RESAMPLED = 10**15


def rate_covariance(method: Method, rates: Rates, variance: Variance) -> Covariance:
    """That of the coefficients. A method with no likelihood takes the sandwich in its place."""
    if rates.fitted is None or (variance == "likelihood" and method.likelihood):
        return Covariance(rates.bread, None, method="likelihood")
    return covariance(*rates.fitted, "sandwich" if variance == "likelihood" else variance)


def log_normal(
    method: Method, rates: Rates, spread: Covariance, units: Units, part: Bools, level: float
) -> Size:
    """The size of part of the population, with a log-normal interval for its unseen units.

    If a unit seen stands for r unseen, the variance is g'Vg + Σ r(1 + r), where g is the size's
    gradient in the coefficients. Only the first term has few degrees of freedom, so by
    Satterthwaite's formula the whole has more, by the square of its ratio to that term.
    """
    f, r = units.frequency * part, rates.unseen
    seen, unseen, slope = float(f.sum()), float(f @ r), f @ rates.slopes
    fitted = float(slope @ spread.matrix @ slope)
    variance = fitted + float(f @ (r * (1 + r)))
    if method.reads_counts:  # Then r is correlated with the gradients that fit the rate.
        variance -= 2 * float((f * r) @ rates.gradients() @ rates.bread @ slope)
    se, factor, df = math.sqrt(max(variance, 0.0)), 1.0, None
    if unseen > 1e-12 * seen:
        if spread.df is not None and fitted > 1e-12 * variance:
            df = combined_df(slope, spread.matrix, spread.df) * max(variance / fitted, 1) ** 2
        factor = math.exp(critical_value(level, df) * math.sqrt(math.log1p((se / unseen) ** 2)))
    return Size(round(seen), seen + unseen, se, seen + unseen / factor, seen + unseen * factor)


def require_resamples(units: Units, resamples: int, level: float) -> None:
    """Refuse a bootstrap that could give no interval."""
    require_units(Rows(np.ones(len(units.y)), units.frequency))
    if resamples < (needed := fewest_resamples(level)):
        raise InputError(
            f"A {100 * level:g}% interval needs {needed:,} or more resamples, not {resamples}. "
            "Give --bootstrap 1000 (bootstrap=1000), or leave it out for log-normal intervals."
        )


def resampled(
    method: Method, units: Units, sizes: list[Size], resamples: int, level: float, seed: int | None
) -> tuple[list[Size], tuple[str, ...]]:
    """Draw each stratum's estimated population, unseen units included, and refit to those seen.

    Resampling only the units seen would fix their number, which is much of the variance.
    """
    parts = units.parts()
    strata = list(zip(parts, sizes, strict=True))[bool(units.strata) :]
    if sizes[0].size > _MOST_RESAMPLED:
        raise InputError(f"A population of {sizes[0].size:.3g} is too large to resample.")

    def refit(rng: np.random.Generator) -> Floats:
        frequency = np.zeros(len(units.y))
        for part, size in strata:
            shares = np.append(units.frequency[part], max(size.size - size.observed, 0))
            frequency[part] = rng.multinomial(round(size.size), shares / shares.sum())[:-1]
        stands_for = frequency * (1 + fit_rates(method, units, frequency).unseen)
        return np.array([stands_for[part].sum() for part in parts])

    whole = np.array([size.size for size in sizes])
    drawn = resample(refit, ["all", *units.strata], whole, resamples, seed)
    ends = np.maximum(drawn.interval(level), [[size.observed, size.size] for size in sizes])
    figures = zip(sizes, drawn.se.tolist(), ends.tolist(), strict=True)
    return [Size(size.observed, size.size, se, *each) for size, se, each in figures], drawn.notes
