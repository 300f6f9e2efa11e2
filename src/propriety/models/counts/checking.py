"""The check that every count fit makes of itself: its mean, zeros and dispersion against the data.

A fault must be both beyond chance and large enough to matter, so that neither a small sample nor a
huge one condemns a model that serves. The tests are set out in docs/methods/counts.md.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.partitions import Partitions
from propriety._base.types import Floats
from propriety.fitting.cliques import sum_blocks
from propriety.models.counts.blocks import CountBlock, Scoring, row_count
from propriety.models.counts.families import Family, Predictors
from propriety.models.counts.moments import Moments

TAILS = np.array([0.005, 0.025, 0.05, 0.1, 0.25])
_CRITICAL = 2.5  # Each of three tests then has a level of 1.2%.
_MOST_CELLS = 1e8  # Rows times the counts that are summed to allow for those left out.


@dataclass(frozen=True)
class CountCheck:
    """A fit against its own data, given the counts that it kept. What is unknown is None.

    Attributes:
        observed_mean: The mean count.
        observed_zeros: The number of zeros.
        fitted_mean: The mean of the rows' expected counts.
        fitted_zeros: The expected number of zeros.
        dispersion: Pearson's statistic over its degrees of freedom; 1 if the variance is right.
        faults: The departures that matter, of ``"mean"``, ``"more zeros"``, ``"fewer zeros"``,
            ``"more spread"`` and ``"less spread"``. Each says what the data have.
        slight: Those that are beyond chance but small.
        misses: (2, TAILS) For a fit with faults: the share of counts below each lower quantile, and
            above each upper one.
    """

    observed_mean: float
    observed_zeros: float
    fitted_mean: float | None = None
    fitted_zeros: float | None = None
    dispersion: float | None = None
    faults: tuple[str, ...] = ()
    slight: tuple[str, ...] = ()
    misses: Floats | None = None

    @property
    def adequate(self) -> bool | None:
        """Whether the fit passes; None if it could not be checked."""
        return None if self.dispersion is None else not self.faults

    def with_misses(self, family: Family, at: Predictors, y: Floats, mass: Floats) -> CountCheck:
        """With the misses of these rows' counts."""
        with np.errstate(all="ignore"):
            up_to, below = family.cdf(np.array([y, y - 1]), at)
        beyond = np.array([up_to < TAILS[:, None], below >= 1 - TAILS[:, None]])
        return replace(self, misses=beyond @ mass / mass.sum())

    def uncovered(self, shares: Floats, rows: int) -> tuple[float, float | None] | None:
        """The first of these quantiles that too many of ``rows`` counts pass, and how many do.

        Each is judged by the nearest of ``TAILS``, which it may exceed by half, and by chance.
        """
        for share in shares.ravel().tolist() if self.faults else ():
            if self.misses is None:
                return share, None
            place = int(np.abs(np.log(TAILS / min(share, 1 - share))).argmin())
            side, tail = int(share > 0.5), TAILS[place]
            if (missed := self.misses[side, place]) > 1.5 * tail + np.sqrt(tail / rows):
                return float(1 - tail if side else tail), float(missed)
        return None


def unchecked(observed: Floats) -> CountCheck:
    """What a tally of the counts in use says by itself."""
    counts, mass = observed
    return CountCheck(float(counts @ mass / mass.sum()), float(mass[counts == 0].sum()))


def checked(
    blocks: Partitions[Sequence[CountBlock]],
    scoring: Scoring,
    family: Family,
    theta: Floats,
    observed: Floats,
    scale: float,
) -> CountCheck:
    """Check a fit. ``observed`` tallies the counts in use, with weights that ``scale`` has met."""
    found, n = unchecked(observed), float(observed[1].sum())
    beyond = 2 * observed[0, -1] + 64
    counts = np.append(np.arange(min(beyond, 2**16)), beyond)
    held = scoring.holds(counts)
    listed = counts[held != held[-1]]  # Whichever are finitely many: those kept, or those left out.
    if listed.max(initial=0) * blocks.sum(row_count) > _MOST_CELLS or held[-1] != held[-2]:
        return found
    with np.errstate(all="ignore"):
        sums = blocks.sum(sum_blocks, _sums, 1, theta, listed, bool(held[-1]))
        totals, variances = scale * sums[:7], scale**2 * sums[7:]
        mean, zeros, pearson, squares, expected, residual, convexity = totals
        of_mean, of_squares, of_zeros, shared, information = variances
        if not np.isfinite(sums).all():
            return found
        found = replace(found, fitted_mean=float(mean / n), fitted_zeros=float(zeros))
        if (left := 1 - len(theta) / n) < 0.5 / n:
            return found

        gap = found.observed_mean * n - mean
        off = abs(gap) / (found.observed_mean * n)
        tests = [("mean", abs(gap) > _CRITICAL * np.sqrt(of_mean) or off > 0.5, off > 0.05)]

        # The error of the fitted mean is regressed out, which makes this a score test.
        gap = found.observed_zeros - zeros
        clear = np.sign(gap) * (gap + shared / information * residual) - 0.5
        clear -= (1 - left) * convexity / 2  # Estimated means make exp(-mean) too large.
        error = np.sqrt(max(of_zeros - shared**2 / information, 0.0))
        large = abs(gap) > min(0.2 * zeros, 0.2 * (n - zeros), 0.025 * n)
        real = clear > _CRITICAL * error and abs(gap) > 0.5
        tests.append(("more zeros" if gap > 0 else "fewer zeros", real, large))

        # Wilson and Hilferty's cube root makes a ratio of variances close to normal.
        ratio, ninth = squares / (expected * left), of_squares / (9 * expected**2 * left)
        real = ninth > 1e-12 and abs(np.cbrt(ratio) - 1 + ninth) > _CRITICAL * np.sqrt(ninth)
        # A family that fits its own spread is left to answer only for a few far counts.
        allowed = 1.5 if family.extras.keys() - {"zero"} else 1.1
        large = not 1 / allowed < ratio < allowed
        tests.append(("more spread" if ratio > 1 else "less spread", real, large))
    return replace(
        found,
        dispersion=float(pearson / (n * left)),
        faults=tuple(name for name, real, large in tests if real and large),
        slight=tuple(name for name, real, large in tests if real and not large),
    )


def _chances(
    family: Family, at: Predictors, moments: Moments, counts: Floats, sign: float
) -> Iterator[tuple[float, Floats]]:
    """Each of these counts with ``sign`` times its probability, from p(0) and the ratios."""
    logs, wanted = moments.log_zero, set(counts.tolist())
    for count in range(int(counts[-1]) + 1):
        if count:
            logs = logs + family.log_ratio(np.full(len(logs), count - 1.0), at, 0).score
        if count in wanted:
            yield count, sign * np.where(count <= at.trials, np.exp(logs), 0.0)


def _sums(block: CountBlock, theta: Floats, listed: Floats, left_out: bool) -> Floats:
    """Seven weighted totals, and five sums from which their variances follow."""
    at, rows = block.covariates.predictors(theta), block.rows
    with np.errstate(all="ignore"):
        moments = block.family.moments(block.y, at)
        if len(listed):
            masses = _chances(block.family, at, moments, listed, -1.0 if left_out else 1.0)
            moments = moments.mixed(float(left_out), masses)
        mean, variance, third, fourth, log_zero = moments
        precision, residual, zero = (
            1 / np.maximum(variance, 1e-100),
            block.y - mean,
            np.exp(log_zero),
        )
        # The squares are freed of their regression on the residual. Their weight keeps both the
        # largest means and the smallest from having all the say.
        weight, skew, slope = 1 / (1 + variance), third * precision, mean * precision
        totals = (
            mean,
            zero,
            residual**2 * precision,
            weight * residual * (residual - skew),
            weight * variance,
            slope * residual,
            zero * -np.maximum(log_zero, -700),
        )
        of_squares = weight**2 * np.maximum(fourth - variance**2 - third * skew, 0.0)
        variances = variance, of_squares, zero * (1 - zero), zero * mean * slope, mean * slope
        mass = rows.mass
        squared = mass * rows.weight
        return np.array([*(mass @ x for x in totals), *(squared @ x for x in variances)])
