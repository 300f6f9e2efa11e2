"""Who could be best: a set that holds any best forecaster with the stated probability.

Forecaster i is ruled out if its largest standardised deficit, max_k (a_i - a_k)/se_ik, exceeds the
quantile of that maximum when all are equally good. The quantile comes from normal draws with the
covariance of the adjusted scores, which is the Gaussian multiplier bootstrap.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.fitting.student import critical_value
from propriety.forecasts.leaderboard.adjustment import Adjustment
from propriety.forecasts.leaderboard.variance import Uncertainty

# A few lucky answers can have almost no spread. So a variance gains this many further answers,
# each with the spread of the whole field; their part vanishes as the true answers grow.
_PRIOR_ANSWERS = 5
# Skewed losses make errors a little commoner than normal draws do, so only this share of the
# allowed chance of error is spent.
_SPENT = 0.75
# A rival who is behind by this many standard errors cannot supply a best forecaster's maximum.
_CLEARLY_BEHIND = 3.0
# Drawing stops once this many maxima exceed the one seen, out of 50/(chance of error) draws.
_EXCEEDANCES = 50
_ROUNDING = 1e-10


def _small_sample(units: Floats, noise: Uncertainty) -> tuple[Floats, Floats]:
    """The factor on a variance, and its degrees of freedom, when it rests on only some units.

    The ``Dependence`` allows for G units. With g of them, its G/(G - 1) becomes g/(g - 1), and its
    freedom shrinks as g - 1. Fewer than two units show no spread, and give NaN.
    """
    g = np.minimum(units, noise.all_units)
    spare = np.where(g > 1.5, g - 1, np.nan) / max(noise.all_units - 1, _ROUNDING)
    return g / noise.all_units / spare, np.maximum(min(noise.dependence.df, 1e9) * spare, 1.0)


@dataclass(frozen=True)
class ScoreErrors:
    """The standard errors of adjusted scores and of their differences.

    The inverse matrix of the fit gives the effective resistance R between forecasters. A pair who
    share n cases and nothing else have R = 2/n, so 2/R counts the cases that link any pair,
    however indirectly. No error is taken to rest on more cases than that.

    Attributes:
        mean_share: The mean weight of each forecaster's cases.
    """

    fit: Adjustment
    noise: Uncertainty
    mean_share: Floats

    def of_scores(self) -> tuple[Floats, Floats]:
        """Each score's standard error, and its degrees of freedom."""
        resistance = np.maximum(np.diag(self.fit.inverse) - 1 / self.fit.reach, _ROUNDING)
        units = np.minimum(self.noise.units, 1 / (self.mean_share * resistance))
        factor, df = _small_sample(units, self.noise)
        return np.sqrt(self.noise.variances * factor), df

    def against(self, rows: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """For these forecasters less each one: the difference, its plain sd, its se and its df."""
        fit, noise, cases = self.fit, self.noise, 1 / self.mean_share
        with np.errstate(divide="ignore"):
            linking = (cases[rows, None] + cases) / _between(fit.inverse, rows)
        units = np.minimum(linking, np.minimum(noise.units[rows, None], noise.units))
        factor, df = _small_sample(units, noise)
        variance = _between(noise.covariance, rows)
        residual = noise.spread.squares / max(noise.spread.freedom, 1e-300)
        se = np.sqrt(variance * factor + 4 * _PRIOR_ANSWERS * residual / linking**2)
        steady = se <= _ROUNDING * np.abs(fit.scores).max()
        se[steady | (fit.component[rows, None] != fit.component)] = np.nan
        return fit.scores[rows, None] - fit.scores, np.sqrt(variance), se, df

    def critical(self, df: Floats, level: float) -> Floats:
        """The half-widths of intervals, in standard errors."""
        return self.noise.dependence.stretch * critical_value(level, df)


def _between(matrix: Floats, rows: Ints) -> Floats:
    """The quadratic form of e_i - e_k, for i in ``rows`` and every k."""
    diagonal = np.diag(matrix)
    return np.asarray(np.maximum(diagonal[rows, None] + diagonal - 2 * matrix[rows], 0.0))


def could_be_best(found: ScoreErrors, shared_loss: Floats, level: float, seed: int | None) -> Bools:
    """Which forecasters no rival rules out.

    A rival who did worse on the very cases that the two share rules nobody out, since such a
    lead comes wholly from the adjustment.
    """
    from scipy.special import ndtri

    count, alpha = len(shared_loss), _SPENT * (1 - level)
    draws = _draws(np.nan_to_num(found.noise.covariance), math.ceil(_EXCEEDANCES / alpha), seed)

    def kept(part: slice) -> Bools:
        rows = np.arange(count)[part]
        deficit, sd, se, df = found.against(rows)
        # Wallace's normal score of Student's t puts pairs with few and many cases on one scale.
        t = deficit / (se * found.noise.dependence.stretch)
        z = np.copysign(np.sqrt(df * np.log1p(t * t / df)) * (8 * df + 1) / (8 * df + 3), t)
        rivals = (z > -_CLEARLY_BEHIND) & (sd > 0)
        counted = (z > 0) & (shared_loss[part] >= shared_loss[:, part].T)
        largest = np.where(counted, z, 0.0).max(axis=1)
        # The quantile lies between that of one comparison and Bonferroni's.
        keep = largest <= -ndtri(alpha)
        in_doubt = ~keep & (largest < -ndtri(alpha / np.maximum(rivals.sum(axis=1), 1)))
        for i in np.flatnonzero(in_doubt):
            keep[i] = _often_exceeded(
                draws, rows[i], np.where(rivals[i], largest[i] * sd[i], np.inf)
            )
        return np.asarray(keep)

    return np.concatenate(parallel_map(kept, chunks(count, max(1, 2**15 // count))))


def _draws(covariance: Floats, number: int, seed: int | None) -> Array:
    """Normal draws (number, P) with this covariance."""
    from scipy.linalg import lapack

    # Pivoted Cholesky stops at the rank, which is at most the number of cases.
    factor, order, rank, _ = lapack.dpstrf(covariance)
    root = np.triu(factor[:rank])[:, np.argsort(order)]
    return np.asarray(np.random.default_rng(seed).standard_normal((number, rank)) @ root)


def _often_exceeded(draws: Array, own: int, margins: Floats) -> bool:
    """Whether, in enough draws, this forecaster is behind some rival by more than its margin."""
    count = 0
    for rows in chunks(len(draws), max(_EXCEEDANCES, 2**16 // len(margins))):
        count += int(((draws[rows] + margins).min(axis=1) < draws[rows, own]).sum())
        if count >= _EXCEEDANCES:
            return True
    return False
