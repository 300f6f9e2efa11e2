"""The estimators. Each fits capture rates, from which every unit seen stands for some unseen."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.partitions import InMemory
from propriety._base.types import Bools, Floats
from propriety.data.rows import Rows
from propriety.fitting.matrices import inverse
from propriety.fitting.minimise import minimise
from propriety.fitting.problem import Problem
from propriety.fitting.result import Fit
from propriety.fitting.solvers.newton import NoMinimumError, Solution
from propriety.local.pair_rule import pair
from propriety.models.counts.blocks import (
    CountBlock,
    PairCliques,
    Scoring,
    count_block,
    starting_values,
)
from propriety.models.counts.covariates import Covariates
from propriety.models.counts.families import Poisson
from propriety.models.counts.groups import ends, stuck
from propriety.models.counts.whole import WholeClique
from propriety.population import text
from propriety.population.units import Units
from propriety.rules.binary import power
from propriety.rules.categorical import log


class NoRateError(EstimateError):
    """A method has no estimate of the capture rates, for this ``reason``."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


def _horvitz_thompson(y: Floats, rate: Floats) -> tuple[Floats, Floats]:
    unseen = 1 / np.expm1(rate)
    return unseen, -rate * unseen * (1 + unseen)


def _chao(y: Floats, rate: Floats) -> tuple[Floats, Floats]:
    unseen = np.where(y <= 2, 1 / (rate + rate**2 / 2), 0.0)
    return unseen, -unseen * (2 - 2 / (2 + rate))


def _per_catch(y: Floats, rate: Floats) -> tuple[Floats, Floats]:
    return y / rate - 1, -y / rate


@dataclass(frozen=True)
class Method:
    """One estimator.

    Attributes:
        scoring: The rule that fits the rates, and its cliques.
        unseen: From counts and rates: the unseen units that each stands for, and their slope in
            the log of the rate.
        shift: The log of the rate, less the linear predictor.
        likelihood: The score is minus a log-likelihood, so its Hessian is an information.
        reads_counts: Among the units that fit the rate, ``unseen`` varies with the count.
    """

    scoring: Scoring
    unseen: Callable[[Floats, Floats], tuple[Floats, Floats]] = _horvitz_thompson
    shift: float = 0.0
    likelihood: bool = True
    reads_counts: bool = False


_RECAPTURES = PairCliques(pair(power(1), lowest=1))
# With weight 1 on the one edge, this is logistic regression of "twice" against "once".
_ONCE_OR_TWICE = PairCliques(pair(a=0, edges=[1]))
METHODS = {
    "pair": Method(_RECAPTURES, likelihood=False),
    "ml": Method(WholeClique(log, lowest=1)),
    "zelterman": Method(_ONCE_OR_TWICE, shift=math.log(2)),
    "chao": Method(_ONCE_OR_TWICE, _chao, shift=math.log(2)),
    "catch": Method(_RECAPTURES, _per_catch, likelihood=False, reads_counts=True),
}


class RateProblem(Problem[Fit]):
    """The score of the units that a method uses, which are those that ``used`` marks."""

    def __init__(self, names: Sequence[str], block: CountBlock, used: Bools) -> None:
        super().__init__(names, starting_values(block.least_squares()), InMemory([[block]]))
        self.block, self.used = block, used

    def result(self, **fields: Any) -> Fit:
        return Fit(**fields)


@dataclass(frozen=True)
class Rates:
    """A method's fit to some units.

    Attributes:
        rate: Each row's expected captures; infinite where Chao's estimate is a limit.
        unseen: The unseen units that one unit of each row stands for.
        slopes: (rows, P) The gradient of ``unseen`` in the coefficients.
        fitted: The objective and its minimum, unless every rate is infinite.
        coefficients: The estimates, unless some are infinite.
    """

    rate: Floats
    unseen: Floats
    slopes: Floats
    fitted: tuple[RateProblem, Solution] | None
    coefficients: Floats | None

    @cached_property
    def bread(self) -> Floats:
        """The inverse of the summed score's Hessian."""
        if self.fitted is None:
            return np.eye(0)
        problem, solution = self.fitted
        return inverse(problem.totals(solution.estimate, 2).hessian)

    def gradients(self) -> Floats:
        """(rows, P): the gradient of one unit's score."""
        gradients = np.zeros(self.slopes.shape)
        if self.fitted is not None:
            problem, solution = self.fitted
            gradients[problem.used] = problem.block.row_gradients(solution.estimate)
        return gradients


def fit_rates(method: Method, units: Units, frequency: Floats) -> Rates:
    """Fit the units, with these frequencies; raises ``NoRateError`` if there is no estimate."""
    used = (frequency > 0) & method.scoring.holds(units.y)
    with np.errstate(all="ignore"):
        try:
            return _fit(method, units, frequency, used, units.covariates)
        except NoMinimumError as error:
            failure = error
        if method.unseen is _chao:
            try:
                return _chao_in_the_limit(method, units, frequency, used)
            except NoMinimumError:
                pass
    if reason := _reason(method, units, frequency):
        raise NoRateError(f"No estimate exists. {reason}", reason)
    raise NoRateError(str(failure), str(failure))


def _fit(method: Method, units: Units, frequency: Floats, used: Bools, given: Covariates) -> Rates:
    if not used.any():
        raise NoMinimumError("No unit has a count that this method uses.")
    covariates = replace(given, offset=given.offset + method.shift)
    x, rows = covariates.matrices[0], Rows(np.ones(used.sum()), frequency[used])
    block = count_block(method.scoring, Poisson(), units.y[used], covariates.take(used), rows)
    problem = RateProblem(units.design.names[: x.shape[1]], block, used)
    solution = minimise(problem)
    theta = solution.estimate
    rate = np.exp(covariates.predictors(theta).eta)
    unseen, slope = method.unseen(units.y, rate)
    if not (np.abs(unseen) < 1e100).all():
        raise NoMinimumError("The fit gives some units no chance of being caught.")
    return Rates(rate, unseen, np.nan_to_num(slope)[:, None] * x, (problem, solution), theta)


def _chao_in_the_limit(method: Method, units: Units, frequency: Floats, used: Bools) -> Rates:
    """A group with its own parameter and no unit caught once has rate ∞, and so none unseen."""
    from scipy.linalg import orth

    x, finite = units.covariates.matrices[0], used.copy()
    x = x / np.maximum(np.abs(x).max(axis=0), 1e-300)
    span, once = orth(x[used]) if used.any() else x[used], used & (units.y == 1)
    for codes, _ in units.design.groups(units.table):
        for group in np.setdiff1d(codes[used], codes[once]):
            members = (codes[used] == group).astype(float)
            if np.allclose(span @ (span.T @ members), members):
                finite &= codes != group
    if not finite.any():
        return Rates(np.full(len(x), np.inf), np.zeros(len(x)), np.empty((len(x), 0)), None, None)
    basis = orth(x[finite].T)
    if basis.shape[1] == x.shape[1] or np.linalg.matrix_rank(x) < x.shape[1]:
        raise NoMinimumError("The fault lies elsewhere.")
    rates = _fit(method, units, frequency, finite, replace(units.covariates, matrices=[x @ basis]))
    rate, unseen = np.where(finite, rates.rate, np.inf), rates.unseen * finite
    slopes = rates.slopes * finite[:, None]
    return replace(rates, rate=rate, unseen=unseen, slopes=slopes, coefficients=None)


def _reason(method: Method, units: Units, frequency: Floats) -> str | None:
    """Which groups lack the counts that a method needs, if any do."""
    marks = ends(
        units.design, method.scoring, units.table, units.y, units.covariates.trials, frequency
    )
    groups = stuck([marks])
    if method.unseen is _chao:
        groups = [group for group in groups if group.lower]
    return text.no_rate(groups, method.scoring is _ONCE_OR_TWICE) if groups else None
