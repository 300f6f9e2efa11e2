"""Fitting a method's capture rates: by regression on covariates, or one rate for each stratum."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import EstimateError
from propriety._base.partitions import InMemory
from propriety._base.types import Bools, Floats
from propriety.data.formula.design import EVERY
from propriety.data.rows import Rows
from propriety.fitting.covariance import Covariance, combined_df, covariance
from propriety.fitting.matrices import inverse
from propriety.fitting.minimise import minimise
from propriety.fitting.problem import Problem
from propriety.fitting.result import Fit
from propriety.fitting.solvers.newton import NoMinimumError, Solution
from propriety.models.counts.blocks import CountBlock, count_block, starting_values
from propriety.models.counts.covariates import Covariates
from propriety.models.counts.groups import Stuck, ends, stuck
from propriety.population import text
from propriety.population.methods import Chao, Method
from propriety.population.units import CapturedUnits

Variance: TypeAlias = Literal["jackknife", "sandwich", "likelihood"]


class NoRateError(EstimateError):
    """A method has no estimate of the capture rates, for this ``reason``."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class SizeErrors:
    """What the fit's uncertainty brings to the size of the whole, and then of each stratum.

    Attributes:
        variance: g'Vg, were the units independent.
        df: Its degrees of freedom, or None for normal intervals.
        effect: The design effect: how many times larger clusters make it, and at least 1.
        coefficients: Each term's estimate and standard error, unless some are infinite.
    """

    variance: Floats
    df: Floats | None
    effect: Floats | float = 1.0
    coefficients: dict[str, tuple[float, float]] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Rates(ABC):
    """A method's fit: each row's η, which is infinite where Chao's estimate is a limit."""

    method: Method
    units: CapturedUnits
    used: Bools
    eta: Floats

    @cached_property
    def unseen(self) -> tuple[Floats, Floats]:
        """The uncounted units that one unit of each row stands for, and their slope in η."""
        with np.errstate(all="ignore"):
            return self.method.unseen(self.units.y, self.eta)

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The slope and curvature in η of one unit's score, for each row."""
        at = replace(_intercept(self.units), offset=self.eta)
        _, slope, curvature = _block(self.method, self.units, self.used, at).by_row(np.zeros(1), 2)
        both = np.zeros((2, len(self.eta)))
        both[:, self.used] = slope[0], curvature[0, 0]
        return both[0], both[1]

    @abstractmethod
    def explained(self, left: Floats, right: Floats) -> float:
        """left'X·H⁻¹·X'right, for two totals' slopes in each row's η."""

    @abstractmethod
    def errors(self, variance: Variance) -> SizeErrors:
        """The errors of the sizes and coefficients."""


def _intercept(units: CapturedUnits) -> Covariates:
    return replace(units.covariates, matrices=[np.ones((len(units.y), 1))])


def _block(method: Method, units: CapturedUnits, used: Bools, covariates: Covariates) -> CountBlock:
    rows = Rows(np.ones(used.sum()), units.frequency[used])
    return count_block(method.scoring, method.law, units.y[used], covariates.take(used), rows)


def _terms(names: Sequence[str], theta: Floats, variance: Floats) -> dict[str, tuple[float, float]]:
    pairs = zip(theta.tolist(), np.sqrt(np.maximum(variance, 0.0)).tolist(), strict=True)
    return dict(zip(names, pairs, strict=True))


class RateProblem(Problem[Fit]):
    """The score of the units that a method uses."""

    def __init__(self, names: Sequence[str], block: CountBlock) -> None:
        super().__init__(names, starting_values(block.least_squares()), InMemory([[block]]))
        self.block = block

    def result(self, **fields: Any) -> Fit:
        return Fit(**fields)


@dataclass(frozen=True)
class RegressionRates(Rates):
    """η is linear in the columns of ``x``."""

    x: Floats
    problem: RateProblem
    solution: Solution

    @classmethod
    def of(cls, method: Method, units: CapturedUnits, used: Bools, x: Floats) -> RegressionRates:
        """Fit the rows that are ``used``."""
        if not used.any():
            raise NoMinimumError("No unit has a count that this method uses.")
        given = replace(
            units.covariates, matrices=[x], offset=units.covariates.offset + method.shift
        )
        problem = RateProblem(units.design.names[: x.shape[1]], _block(method, units, used, given))
        solution = minimise(problem)
        eta = x @ solution.estimate + given.offset
        return cls(method, units, used, eta, x, problem, solution)

    @cached_property
    def bread(self) -> Floats:
        """The inverse of the summed score's Hessian."""
        return inverse(self.problem.totals(self.solution.estimate, 2).hessian)

    def explained(self, left: Floats, right: Floats) -> float:
        return float(left @ self.x @ self.bread @ (right @ self.x))

    def errors(self, variance: Variance) -> SizeErrors:
        units, notes = self.units, list[str]()
        robust: Literal["jackknife", "sandwich"] = (
            "sandwich" if variance != "jackknife" else variance
        )
        if variance == "likelihood" and self.method.likelihood:
            plain = spread = Covariance(self.bread, None, method="likelihood")
        else:
            plain = spread = covariance(self.problem, self.solution, robust)
        if units.clustered:
            own, rows = self.problem.block, units.rows.take(self.used)
            block = count_block(self.method.scoring, own.family, own.y, own.covariates, rows)
            problem = RateProblem(self.problem.names, block)
            spread, notes = covariance(problem, self.solution, robust), problem.notes
        weight = units.frequency * self.unseen[1]
        slopes = np.array([units.totals(weight * column) for column in self.x.T]).T
        fitted, wider = (np.vecdot(slopes @ each.matrix, slopes) for each in (plain, spread))
        largest = np.abs(slopes).max(axis=1, keepdims=True)  # It is 0 where none are unseen.
        along = np.divide(slopes, largest, out=np.ones_like(slopes), where=largest > 0)
        df = None if spread.df is None else combined_df(along, spread.matrix, spread.df)
        terms = {}
        if self.x.shape[1] == len(units.design.names):
            known = 1.0 if spread.df is None else np.where(np.isnan(spread.df), np.nan, 1.0)
            terms = _terms(
                self.problem.names, self.solution.estimate, np.diag(spread.matrix) * known
            )
        return SizeErrors(
            fitted, df, np.fmax(wider / np.maximum(fitted, 1e-300), 1.0), terms, notes
        )


@dataclass(frozen=True)
class OwnRates(Rates):
    """Each stratum has one parameter, so the Hessian is diagonal and the work grows as the rows."""

    theta: Floats

    @classmethod
    def of(cls, method: Method, units: CapturedUnits, used: Bools) -> OwnRates:
        """Newton's method in every stratum at once. Each must be known to have a minimum.

        The log of each score's curvature has a slope of about 1 at most, so steps no longer than 1
        cannot overshoot for ever.
        """
        offset = units.covariates.offset + method.shift
        block = _block(method, units, used, replace(_intercept(units), offset=offset))
        given, stratum = block.covariates, units.stratum[used]

        def sums(values: Floats) -> Floats:
            return np.asarray(np.bincount(stratum, block.rows.frequency * values), float)

        link, precision = method.law.link(block.y, given.trials)
        theta = sums(precision * (link - given.offset)) / sums(precision)
        for _ in range(500):
            block.covariates = replace(given, offset=given.offset + theta[stratum])
            _, slope, curvature = block.by_row(np.zeros(1), 2)
            step = np.clip(sums(slope[0]) / sums(curvature[0, 0]), -1, 1)
            theta = theta - step
            if np.abs(step).max() < 1e-6:  # The error that is left is about the square of this.
                return cls(method, units, used, theta[units.stratum] + offset, theta)
        raise NoMinimumError("The fit of the capture rates did not converge.")

    def _sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.units.stratum, values), float)

    def explained(self, left: Floats, right: Floats) -> float:
        information = self._sums(self.units.frequency * self.derivatives[1])
        return float(self._sums(left) / information @ self._sums(right))

    def errors(self, variance: Variance) -> SizeErrors:
        """The formulas of ``fitting.jackknife``, in which each matrix is now a number."""
        units, f, (slope, curvature) = self.units, self.units.frequency, self.derivatives
        information = self._sums(f * curvature)
        left = whole = information[units.stratum]
        if (
            variance == "jackknife"
        ):  # A unit that has a stratum to itself keeps the sandwich's step.
            left = np.where(whole - curvature > 1e-6 * whole, whole - curvature, whole)
        own = self._sums(f * (slope / left) ** 2)
        if variance == "likelihood" and self.method.likelihood:
            own = 1 / information
        fitted, df = self._sums(f * self.unseen[1]) ** 2 * own, None
        every = slice(None if units.strata else 1)
        if variance == "jackknife":
            most = np.maximum(self._sums(f * self.used) - 1, 1)
            df = np.clip(information**2 / self._sums(f * curvature**2), 1, most)
            weight = np.maximum(fitted, 1e-300)
            df = np.append(weight.sum() / (weight / df).sum(), df)[every]
        # As under a formula, the first stratum is the intercept and the rest are contrasts.
        names = ["Intercept", *(f"{units.by}[T.{label}]" for label in units.strata[1:])]
        later = np.arange(len(own)) > 0
        terms = _terms(names, self.theta - later * self.theta[0], own + later * own[0])
        return SizeErrors(np.append(fitted.sum(), fitted)[every], df, coefficients=terms)


def fit_rates(method: Method, units: CapturedUnits) -> Rates:
    """Fit the units; raises ``NoRateError`` if there is no estimate."""
    used = (units.frequency > 0) & method.scoring.holds(units.y)
    x, groups = units.covariates.matrices[0], _stuck(method, units)
    attempts: list[Callable[[Method, CapturedUnits, Bools], Rates]] = [
        partial(RegressionRates.of, x=x)
    ]
    attempts += [_chao_in_the_limit] * isinstance(method, Chao)
    if units.own_rates:
        attempts = [] if groups else [OwnRates.of]
    failures = []
    for attempt in attempts:
        try:
            with np.errstate(all="ignore"):
                rates = attempt(method, units, used)
            if (np.abs(rates.unseen[0]) < 1e100).all():
                return rates
            failures.append("The fit gives some units no chance of being caught.")
        except NoMinimumError as error:
            failures.append(str(error))
    if groups:
        reason = text.no_rate(groups, method.lowest, method.highest)
        raise NoRateError(f"No estimate exists. {reason}", reason)
    raise NoRateError(failures[0], failures[0])


def _chao_in_the_limit(method: Method, units: CapturedUnits, used: Bools) -> Rates:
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
    basis = orth(x[finite].T) if finite.any() else np.eye(x.shape[1])
    if basis.shape[1] == x.shape[1] or np.linalg.matrix_rank(x) < x.shape[1]:
        raise NoMinimumError("The fault lies elsewhere.")
    rates = RegressionRates.of(method, units, finite, x @ basis)
    return replace(rates, eta=np.where(finite, rates.eta, np.inf))


def _stuck(method: Method, units: CapturedUnits) -> list[Stuck]:
    """The groups that lack the counts that a method needs."""
    y, trials, f = units.y, units.covariates.trials, units.frequency
    if not units.own_rates:
        return stuck([ends(units.design, method.scoring, units.table, y, trials, f)])
    marks = [f, *(f * method.scoring.neighbours(y, trials))]
    size, lower, upper = (units.totals(each) for each in marks)
    lacking = np.flatnonzero(lower * upper == 0).tolist()
    names = [EVERY, *(f"{units.by} = {label}" for label in units.strata)]
    shown = lacking[:1] if 0 in lacking else lacking
    return [Stuck(names[i], size[i], bool(lower[i]), bool(upper[i])) for i in shown]
