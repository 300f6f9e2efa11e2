"""Families of counts, each given by its log ratio t(y) = log p(y+1)/p(y)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.types import Bools, Floats, Ints
from propriety.models.counts.moments import Moments
from propriety.models.counts.summed import Summed, widest_sum
from propriety.rules.base import NOT_ASKED, Derivatives, Rule
from propriety.rules.binary import power
from propriety.rules.categorical import log
from propriety.rules.inputs import common_shape, numbers
from propriety.rules.simplex import logistic, softplus


class Predictors(NamedTuple):
    """What a family is given for each row.

    Attributes:
        values: (rows, 1 + E): the linear predictor η with its offset, then the family's own E.
        trials: (rows,) The largest count possible, which may be infinite.
    """

    values: Floats
    trials: Floats

    @property
    def eta(self) -> Floats:
        """The linear predictor."""
        return self.values[:, 0]

    def take(self, rows: Ints) -> Predictors:
        """The rows at these positions, with each predictor still contiguous."""
        return Predictors(self.values.T.take(rows, axis=1).T, self.trials[rows])


class Family(ABC):
    """Distributions on 0, 1, 2, ... that are known through the ratios of their probabilities.

    Attributes:
        linear: The log ratio is linear in the predictors.
        has_size: The last parameter is a negative binomial's size.
        ratio: What the exponential of a coefficient is a ratio of, if of anything plain.
    """

    linear: bool = True
    has_size: bool = False
    ratio: str | None = None

    @property
    @abstractmethod
    def name(self) -> str:
        """What results call this family."""

    @property
    @abstractmethod
    def meaning(self) -> str:
        """What the linear predictor is."""

    @property
    def default_rule(self) -> Rule:
        """The binary rule for a fit on pairs, unless another is named."""
        return log

    @property
    def extras(self) -> dict[str, float]:
        """The predictors after η, with their starting values."""
        return {}

    @abstractmethod
    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        """t (rows,), its gradient (rows, 1 + E) and, unless it is linear, its Hessian."""

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives | None:
        """-log p(y) among the counts from ``lowest`` up, if there is a quicker way than summing.

        Its derivatives in the predictors have shapes (1 + E, rows) and (1 + E, 1 + E, rows).
        """
        return None

    def moments(self, y: Floats, at: Predictors) -> Moments:
        """The moments of each row's count. Its observed count ``y`` only bounds the work."""
        rows = self.distribution(at)
        return Moments.of(rows.mean(), rows.var(), rows.logpmf(0))

    def first_count(self, at: Predictors) -> Floats:
        """For each row, a count below which the probabilities are negligible."""
        return np.zeros(len(at.trials))

    def link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """A rough value of η from each count alone, and its precision. Fits start from these."""
        return np.log(y + 0.5), y + 0.5

    @abstractmethod
    def distribution(self, at: Predictors) -> Any:
        """The normalised distribution of each row, with the methods of a SciPy distribution."""

    def cdf(self, y: Floats, at: Predictors) -> Floats:
        """The probability of a count no greater than y."""
        return np.asarray(self.distribution(at).cdf(y))

    def improper(self, at: Predictors) -> Bools:
        """The rows whose ratios are those of no distribution."""
        return np.zeros(len(at.trials), bool)

    def why_improper(self, at: Predictors) -> str:
        """The reason, given some of those rows."""
        return "its weights do not have a finite sum."


@dataclass(frozen=True)
class Poisson(Family):
    """t = η - log(y + 1), with mean exp(η)."""

    name = "Poisson"
    meaning = "the log of the mean"
    default_rule = power(1)
    ratio = "Rate"

    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        return Derivatives(at.eta - np.log1p(y), np.ones((len(y), 1)))

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives | None:
        if lowest > 1:
            return None
        rate = np.exp(at.eta)
        if lowest == 1:
            excess, variance = truncated_moments(rate)
            score = rate - np.log1p(excess) - (y - 1) * at.eta + _log_factorial(y)
            return Derivatives(score, (excess - (y - 1))[None], variance[None, None])
        # μ - yη + log y!, with the large parts cancelled first, so that it is smooth in η.
        log_y, excess = tabulated(_poisson_terms, y)
        score = (rate - y) - y * (at.eta - log_y) + excess
        return Derivatives(score, (rate - y)[None], rate[None, None])

    def moments(self, y: Floats, at: Predictors) -> Moments:
        rate = np.exp(at.eta)
        return Moments(rate, rate, rate, rate * (1 + 3 * rate), -rate)

    def first_count(self, at: Predictors) -> Floats:
        return _below_the_mode(np.exp(at.eta), 1.0)

    def distribution(self, at: Predictors) -> Any:
        from scipy.stats import poisson

        return poisson(np.exp(at.eta))

    def cdf(self, y: Floats, at: Predictors) -> Floats:
        from scipy.special import pdtr  # Importing scipy.stats takes longer than most fits.

        return np.where(y < 0, 0.0, pdtr(y, np.exp(at.eta)))


@dataclass(frozen=True)
class Geometric(Family):
    """t = log(μ/(1 + μ)), with mean μ = exp(η)."""

    name = "Geometric"
    meaning = "the log of the mean"
    ratio = "Rate"
    linear = False

    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        p, q = logistic(at.eta)
        return Derivatives(-softplus(-at.eta), q[:, None], -(p * q)[:, None, None])

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives:
        return _of_trials(y - lowest, 1.0, at.eta)

    def moments(self, y: Floats, at: Predictors) -> Moments:
        mean = np.exp(at.eta)
        return Moments.of(mean, mean * (1 + mean), -np.log1p(mean))

    def link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        return np.log(y + 0.5), (y + 0.5) / (y + 1.5)

    def distribution(self, at: Predictors) -> Any:
        from scipy.stats import nbinom

        return nbinom(1, logistic(at.eta)[1])


@dataclass(frozen=True)
class Binomial(Family):
    """t = η + log((n - y)/(y + 1)), with log-odds η in each of n trials."""

    name = "Binomial"
    meaning = "the log-odds of a success"
    ratio = "Odds"

    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        return Derivatives(at.eta + np.log((at.trials - y) / (y + 1)), np.ones((len(y), 1)))

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives | None:
        if lowest:
            return above_zero(self, y, at, order) if lowest == 1 else None
        n, (score, *derivatives) = at.trials, _of_trials(y, at.trials - y, at.eta)
        orders = _log_factorial(n) - _log_factorial(y) - _log_factorial(n - y)
        return Derivatives(score - orders, *derivatives)

    def moments(self, y: Floats, at: Predictors) -> Moments:
        p, q = logistic(at.eta)
        return Moments.of(at.trials * p, at.trials * p * q, -at.trials * softplus(at.eta))

    def link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        hits, misses = y + 0.5, trials - y + 0.5
        return np.log(hits / misses), hits * misses / (trials + 1)

    def distribution(self, at: Predictors) -> Any:
        from scipy.stats import binom

        return binom(at.trials.astype(np.int64), logistic(at.eta)[0])


@dataclass(frozen=True)
class ComPoisson(Family):
    """t = η - ν·log(y + 1): Conway and Maxwell's weights λ^y / y!^ν, with λ = exp(η)."""

    name = "COM-Poisson"
    meaning = "log(lambda)"

    @property
    def extras(self) -> dict[str, float]:
        return {"nu": 1.0}

    def nu(self, at: Predictors) -> Floats:
        """The dispersion of each row."""
        return at.values[:, 1]

    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        gradient = np.ones((2, len(y)))
        gradient[1] = -np.log1p(y)
        return Derivatives(at.eta + self.nu(at) * gradient[1], gradient.T)

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives:
        from propriety.models.counts.kernels import com_poisson_likelihood

        y, eta, nu = (np.require(part, float, ["C", "W"]) for part in (y, at.eta, self.nu(at)))
        found = com_poisson_likelihood(y, eta, nu, float(lowest), widest_sum(y))
        return Derivatives(found[0], found[1:3], found[[[3, 4], [4, 5]]])

    def moments(self, y: Floats, at: Predictors) -> Moments:
        # The score's derivatives in η are the mean less y, and the variance.
        score, gradient, hessian = self.likelihood(y, at, 0, 2)
        log_weight = at.eta * y - self.nu(at) * tabulated(_log_factorial, y)
        return Moments.of(y + gradient[0], hessian[0, 0], np.minimum(-score - log_weight, 0.0))

    def first_count(self, at: Predictors) -> Floats:
        with np.errstate(all="ignore"):
            mode = np.where(at.eta > 0, np.exp(at.eta / self.nu(at)), 0.0)
        return _below_the_mode(mode, self.nu(at))

    def distribution(self, at: Predictors) -> Summed:
        eta, nu = at.eta, self.nu(at)
        return Summed(
            lambda y, rows: eta[rows] - nu[rows] * np.log1p(y),
            lambda y, rows: eta[rows] * y - nu[rows] * _log_factorial(y),
            np.where(np.isnan(eta), np.nan, self.first_count(at)),
        )

    def improper(self, at: Predictors) -> Bools:
        return np.asarray((self.nu(at) < 0) | ((self.nu(at) == 0) & (at.eta >= 0)))

    def why_improper(self, at: Predictors) -> str:
        return (
            f"it has nu = {self.nu(at).min():.6g}, and unless nu is positive the weights "
            "lambda^y / y!^nu have no finite sum. The counts are more dispersed than any "
            "COM-Poisson distribution, as with excess zeros, outliers or a missing covariate. Use "
            "--family negative-binomial (family='negative-binomial'), or fit the mean alone with "
            "--family poisson, whose standard errors allow for this."
        )


class LogComPoisson(ComPoisson):
    """COM-Poisson whose second predictor is log ν, so that covariates keep ν positive."""

    linear = False

    @property
    def extras(self) -> dict[str, float]:
        return {"log(nu)": 0.0}

    def nu(self, at: Predictors) -> Floats:
        return np.exp(at.values[:, 1])

    def log_ratio(self, y: Floats, at: Predictors, order: int) -> Derivatives:
        t, gradient, _ = super().log_ratio(y, at, order)
        gradient[:, 1] *= self.nu(at)
        if order < 2:
            return Derivatives(t, gradient, NOT_ASKED)
        hessian = np.zeros((len(y), 2, 2))
        hessian[:, 1, 1] = gradient[:, 1]
        return Derivatives(t, gradient, hessian)

    def likelihood(self, y: Floats, at: Predictors, lowest: int, order: int) -> Derivatives:
        score, gradient, hessian = super().likelihood(y, at, lowest, order)
        slopes = np.array([np.ones(len(y)), self.nu(at)])  # Of (η, ν) in (η, log ν).
        gradient, hessian = gradient * slopes, hessian * slopes * slopes[:, None]
        hessian[1, 1] += gradient[1]
        return Derivatives(score, gradient, hessian)


def truncated_moments(rate: Floats) -> tuple[Floats, Floats]:
    """The mean less 1, and the variance, of Poisson counts that are known to be positive."""
    # Below 1e-4 the series is the more exact, since the closed form subtracts 1 from nearly 1.
    excess = np.where(rate < 1e-4, rate / 2 + rate**2 / 12, rate / -np.expm1(-rate) - 1)
    return excess, (1 + excess) * (rate - excess)


def above_zero(family: Family, y: Floats, at: Predictors, order: int) -> Derivatives:
    """The likelihood of counts known to be positive: s(y) + log(1 - exp(-s(0))), for s = -log p."""
    own, zero = (family.likelihood(x, at, 0, 2) for x in (y, np.zeros(len(y))))
    assert own is not None
    assert zero is not None
    odds = 1 / np.expm1(zero.score)
    slopes = odds * zero.gradient
    return Derivatives(
        own.score - np.log1p(odds),
        own.gradient + slopes,
        own.hessian + odds * zero.hessian - (slopes + zero.gradient) * slopes[:, None],
    )


def tabulated(function: Callable[[Floats], Floats], y: Floats) -> Floats:
    """A costly function of counts along its last axis, worked out once for each value."""
    if (largest := y.max(initial=0)) >= len(y):
        return function(y)
    return function(np.arange(largest + 1)).take(y.astype(np.intp), axis=-1)


def factorial_excess(y: Floats) -> Floats:
    """log y! - y·log y + y."""
    return np.asarray(_log_factorial(y) + y - y * np.log(np.maximum(y, 1)))


def _poisson_terms(y: Floats) -> Floats:
    return np.array([np.log(np.maximum(y, 1)), factorial_excess(y)])


def _of_trials(successes: Floats, failures: Floats | float, eta: Floats) -> Derivatives:
    """Minus the log probability of one run of trials with log-odds η, and its derivatives."""
    p, q = logistic(eta)
    score = successes * softplus(-eta) + failures * softplus(eta)
    slope, curvature = failures * p - successes * q, (successes + failures) * p * q
    return Derivatives(score, slope[None], curvature[None, None])


def _below_the_mode(mode: Floats, nu: Floats | float) -> Floats:
    """Where the log-weights are down by 50, given that their curvature is at least ν/mode."""
    with np.errstate(all="ignore"):
        first = np.floor(np.fmax(mode - 10 * np.sqrt(mode / nu) - 10, 0.0))
    return np.where(np.isfinite(mode), first, np.inf)


def _log_factorial(y: Floats) -> Floats:
    from scipy.special import gammaln

    return np.asarray(gammaln(y + 1))


def com_poisson(log_rate: ArrayLike, nu: ArrayLike) -> Summed:
    """Conway-Maxwell-Poisson distributions, p(y) = λ^y / (y!^ν · Z), one for each pair of values.

    Z is summed in logarithms over the counts that matter to it, so nothing overflows.

    Examples:
        >>> import propriety as pr
        >>> counts = pr.models.com_poisson(5.25, 0.4)
        >>> counts.log_normaliser().round(4), counts.mean().round(2)
        (array([200532.9673]), array([501320.8]))
    """
    eta, shape = numbers(log_rate, "log_rate"), numbers(nu, "nu")
    common_shape(log_rate=eta.shape, nu=shape.shape)
    values = np.column_stack([part.ravel() for part in np.broadcast_arrays(eta, shape)])
    at = Predictors(values, np.full(len(values), np.inf))
    if not np.isfinite(values).all() or ComPoisson().improper(at).any():
        raise InputError(
            "A COM-Poisson distribution needs a finite log_rate and nu > 0, or nu = 0 with "
            "log_rate < 0."
        )
    return ComPoisson().distribution(at)
