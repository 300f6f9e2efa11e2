"""Intervals for a population's size: log-normal, by profile likelihood, or by resampling."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats
from propriety.fitting.resample import fewest_resamples, resample
from propriety.fitting.student import critical_value
from propriety.fitting.units import require_units
from propriety.population.result import Size
from propriety.population.units import CapturedUnits

_MOST_RESAMPLED = 10**15
_FARTHEST = 16.0  # A profile is followed until the unseen are exp(16) times their estimate.


def log_normal(
    seen: Floats, unseen: Floats, variance: Floats, df: Floats | None, level: float
) -> list[Size]:
    """Sizes whose unseen units have log-normal intervals, which never fall below those seen."""
    se, some = np.sqrt(np.maximum(variance, 0.0)), unseen > 1e-12 * seen
    spread = np.sqrt(np.log1p((se / np.where(some, unseen, np.inf)) ** 2))
    factor = np.exp(critical_value(level, df) * spread)
    se = np.where(np.isnan(factor), np.nan, se)
    figures = np.array([seen + unseen, se, seen + unseen / factor, seen + unseen * factor]).T
    return [Size(round(n), *each) for n, each in zip(seen.tolist(), figures.tolist(), strict=True)]


def profile(size: Size, complete: Callable[[float], float], critical: float) -> Size:
    """The sizes whose profile log-likelihood is within critical²/2 of its maximum.

    With n units seen and u unseen that is log((n + u)!/u!) + ``complete(u)``, the greatest
    log-likelihood of all n + u capture histories. The search runs over t = log(1 + u).
    """
    from scipy.optimize import brentq, minimize_scalar
    from scipy.special import betaln

    def loss(t: float) -> float:
        return float(betaln(math.exp(t), size.observed)) - complete(math.expm1(t))

    start = math.log1p(size.size - size.observed)
    # The full likelihood peaks a little below the estimate that is conditional on those seen.
    best = minimize_scalar(loss, bounds=(0, start + 1), options={"xatol": 1e-6})
    bar = min(best.fun, loss(0)) + critical**2 / 2

    def end(outer: float) -> float:
        t = outer if loss(outer) <= bar else brentq(lambda t: loss(t) - bar, best.x, outer)
        return size.observed + math.expm1(t)

    beyond = (start + step for step in (1, 2, 4, 8, _FARTHEST))
    upper = next((end(t) for t in beyond if loss(t) > bar), math.inf)
    return replace(size, lower=min(end(0), size.size), upper=max(upper, size.size))


def require_resamples(units: CapturedUnits, resamples: int, level: float) -> None:
    """Refuse a bootstrap that could give no interval."""
    if units.clustered:
        raise InputError(
            "The bootstrap draws unseen units, whose clusters are unknown. Leave out --bootstrap "
            "(bootstrap=): the default intervals allow for clusters."
        )
    require_units(units.rows)
    if resamples < (needed := fewest_resamples(level)):
        raise InputError(
            f"A {100 * level:g}% interval needs {needed:,} or more resamples, not {resamples}. "
            "Give --bootstrap 1000 (bootstrap=1000), or leave it out for log-normal intervals."
        )


def resampled(
    unseen: Callable[[CapturedUnits], Floats],
    units: CapturedUnits,
    sizes: list[Size],
    resamples: int,
    level: float,
    seed: int | None,
) -> tuple[list[Size], tuple[str, ...]]:
    """Draw each stratum's estimated population, unseen units included, and refit to those seen.

    Resampling only the units seen would fix their number, which is much of the variance.
    """
    order = np.argsort(units.stratum, kind="stable")
    rows = np.split(order, np.cumsum(np.bincount(units.stratum))[:-1])
    strata, real = list(zip(rows, sizes[bool(units.strata) :], strict=True)), units.real
    if sizes[0].size > _MOST_RESAMPLED:
        raise InputError(f"A population of {sizes[0].size:.3g} is too large to resample.")

    def refit(rng: np.random.Generator) -> Floats:
        frequency = np.zeros(len(units.y))
        for part, size in strata:
            shares = np.append(real[part], max(size.size - size.observed, 1e-300))
            frequency[part] = rng.multinomial(round(size.size), shares / shares.sum())[:-1]
        drawn = replace(units, rows=replace(units.rows, frequency=frequency))
        return units.totals(frequency) + unseen(drawn)

    whole = np.array([size.size for size in sizes])
    drawn = resample(refit, ["all", *units.strata], whole, resamples, seed)
    ends = np.maximum(drawn.interval(level), [[size.observed, size.size] for size in sizes])
    figures = zip(sizes, drawn.se.tolist(), ends.tolist(), strict=True)
    return [Size(size.observed, size.size, se, *each) for size, se, each in figures], drawn.notes
