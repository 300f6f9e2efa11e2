"""Bands on differences of Murphy curves that hold at every threshold, and for every pair, at once.

Let ψ_g(q) be the design's independent terms for a difference of two curves at threshold q. The
band's half-width is c·se(q), where se² = Σ ψ_g² plus a small allowance for unseen disagreements. A
Gaussian multiplier bootstrap draws standard normal ξ_g, and takes the quantile of

    max |Σ ξ_g·ψ_g(q)| / se(q),   over all thresholds and pairs.

The critical value c is the point of Student's t, on the design's degrees of freedom, that has the
same tail probability as that quantile has under the normal distribution.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.threads import parallel_map
from propriety._base.types import Bools, Floats
from propriety.fitting.dependence import Dependence, Serial
from propriety.forecasts.curves.curve import MurphyCurve, thresholds

_DRAWS = 1000
# Units are merged down to this many, which leaves a standard error uncertain by about 2%.
_MOST_UNITS = 1024
_QUANTILES = 200
# Where the forecasters seldom disagree, a sample can hold none of the costly disagreements and so
# show no variance. The variance counts this many more, as a prior would.
_PSEUDO_DISAGREEMENTS = 2.0
# How far a random walk's maximum exceeds that of a grid, in standard deviations of one step:
# -ζ(1/2)/sqrt(2π).
_OVERSHOOT = 0.5826
# Leads are read at the thousandths and, for rare events, at two figures from 1e-8 to 0.01.
_READ_AT = np.union1d(
    np.arange(1000) / 1000, np.arange(10, 100) / 10.0 ** np.arange(4, 10)[:, None]
)


@dataclass(frozen=True, eq=False)
class Band:
    """Limits on the expected loss of one forecaster less that of another, as functions of q."""

    first: MurphyCurve
    second: MurphyCurve
    edges: Floats
    half_widths: Floats

    def difference(self, q: ArrayLike) -> Floats:
        """The first forecaster's mean loss less the second's."""
        return self.first(q) - self.second(q)

    def __call__(self, q: ArrayLike) -> tuple[Floats, Floats]:
        """The lower and upper limits. No loss, and so no difference, passes max(q, 1 - q)."""
        at, centre = thresholds(q), self.difference(q)
        half = self.half_widths[self.edges[:-1].searchsorted(at, "right") - 1]
        most = np.maximum(at, 1 - at)
        return np.maximum(centre - half, -most), np.minimum(centre + half, most)

    def below_zero(self, q: Floats) -> Bools:
        """Whether the first forecaster is clearly ahead."""
        return self(q)[1] < 0

    def reversed(self) -> Band:
        """The band on the second forecaster's loss less the first's."""
        return Band(self.second, self.first, self.edges, self.half_widths)


def runs(holds: Callable[[Floats], Bools], span: tuple[float, float]) -> list[tuple[float, float]]:
    """The runs of thresholds within this span at which something holds."""
    q = _READ_AT[(span[0] <= _READ_AT) & (span[1] >= _READ_AT)]
    turns = np.flatnonzero(np.diff(holds(q), prepend=False, append=False))
    return [(float(q[i]), float(q[j - 1])) for i, j in turns.reshape(-1, 2)]


def _grid(forecasts: Sequence[Floats], curves: Sequence[MurphyCurve]) -> Floats:
    """The hundredths, and the forecasts' own values: all of them, or else their quantiles."""
    if max(len(curve.knots) for curve in curves) > _QUANTILES:
        varied = (p for p, curve in zip(forecasts, curves, strict=True) if len(curve.knots) > 2)
        values = np.sort(np.concatenate([p[:: len(p) // 20_000 + 1] for p in varied]))
    else:
        values = np.unique(np.concatenate([curve.knots for curve in curves]))
    chosen = values[np.linspace(0, len(values) - 1, _QUANTILES).round().astype(int)]
    # Thresholds stop short of 1, where a forecast of 1 would cease to prompt action.
    return np.unique(np.minimum(np.append(chosen, np.arange(101) / 100), np.nextafter(1.0, 0.0)))


def _influences(event: Bools, p: Floats, share: Floats, design: Dependence, grid: Floats) -> Floats:
    """Each unit's influence (units, thresholds) on the mean of (y - q)·[p ≤ q].

    That is the loss at q, less a part that all forecasters share.
    """
    unit = np.arange(design.units) if design.unit is None else design.unit
    shape = (design.units, 2, len(grid) + 1)
    cell = (2 * unit + event) * shape[2] + grid.searchsorted(p)
    not_acting = np.bincount(cell, share, np.prod(shape)).reshape(shape).cumsum(axis=2)
    sums = (1 - grid) * not_acting[:, 1, :-1] - grid * not_acting[:, 0, :-1]
    centred: Floats = sums - np.outer(not_acting[:, :, -1].sum(axis=1), sums.sum(axis=0))
    return centred


def simultaneous_bands(
    event: Bools,
    forecasts: Sequence[Floats],
    curves: Sequence[MurphyCurve],
    pairs: Sequence[tuple[int, int]],
    share: Floats,
    design: Dependence,
    level: float,
    seed: int | None,
) -> list[Band]:
    """A band for each of these pairs of positions. All hold together with probability ``level``."""
    from scipy.special import ndtr

    rng = np.random.default_rng(seed)
    # Several ways of clustering add their variances here, which errs on the wide side.
    ways = sorted(design.ways, key=lambda way: isinstance(way, Serial))
    merged, grid = [way.merged(_MOST_UNITS, rng) for way in ways], _grid(forecasts, curves)
    coarse = min(merged, key=lambda way: way.df)
    terms = parallel_map(
        lambda p: np.vstack([x.terms(_influences(event, p, share, x, grid)) for x in merged]),
        forecasts,
    )
    count = int(np.clip(10 / (1 - level), _DRAWS, 10 * _DRAWS))  # Ten beyond the quantile.
    multipliers = rng.standard_normal((count, len(terms[0])), np.float32)
    draws = parallel_map(lambda one: multipliers @ one.astype(np.float32), terms)
    unseen = [
        c.knots.searchsorted(grid[1:]) > c.knots.searchsorted(grid[:-1], "right") for c in curves
    ]
    # A disagreement costs q or 1 - q, times the share of one case.
    one_case = np.maximum(grid[1:], 1 - grid[:-1]) * np.square(share).sum()
    brier = [share * np.square(p - event) for p in forecasts]

    def standardised_errors(pair: tuple[int, int]) -> tuple[Floats, Floats]:
        """The standard error in each cell of the grid, and each draw's largest error."""
        i, j = pair
        # The area between the curves stands for them all in judging how strong the dependence is.
        area = brier[i] - brier[j]
        area -= share * area.sum()
        alone = np.square(area).sum()
        cases_a_jump = max(design.variance(area) / alone, 1.0) if alone else 1.0
        # Only a series has gains, and its terms come last.
        between, gains = terms[i] - terms[j], merged[-1].gains(merged[-1].sums(area))
        if gains is None:
            errors = np.abs(draws[i] - draws[j])
        else:
            between[-len(gains) :] *= gains[:, None]
            errors = np.abs(multipliers @ between.astype(np.float32))
        variance = np.square(between).sum(axis=0)
        se = np.sqrt(
            np.maximum(variance[:-1], variance[1:])
            + _PSEUDO_DISAGREEMENTS * (cases_a_jump * one_case) ** 2
        )
        step = np.sqrt(np.square(np.diff(between, axis=1)).sum(axis=0))
        largest = np.maximum(errors[:, :-1], errors[:, 1:])
        largest += (_OVERSHOOT * step * (unseen[i] | unseen[j])).astype(np.float32)
        largest /= se.astype(np.float32)
        return se, largest.max(axis=1)

    ses, maxima = zip(*parallel_map(standardised_errors, pairs), strict=True)
    # A band is never narrower than the interval at one threshold.
    tail = min(ndtr(-float(np.quantile(np.max(maxima, axis=0), level))), (1 - level) / 2)
    critical = coarse.critical(tail)
    return [
        Band(curves[i], curves[j], grid, critical * se)
        for (i, j), se in zip(pairs, ses, strict=True)
    ]
