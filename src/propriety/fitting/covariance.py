"""The covariance of an estimate: the jackknife or the sandwich, under any declared dependence.

Let H be the Hessian of the total score and J the variance of its gradient. The sandwich is H⁻¹JH⁻¹,
where J = Σ U_g·U_gᵀ for the gradients U_g of independent units; ``dependence`` gives J otherwise.
The jackknife replaces H⁻¹U_g by the step (H - H_g)⁻¹U_g, as ``jackknife`` explains. The optimism,
by which the fitted score understates that of new data, is the trace of H⁻¹J.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.threads import parallel_map
from propriety._base.types import Floats
from propriety.fitting import text
from propriety.fitting.cliques import Block, sum_blocks
from propriety.fitting.dependence import several_ways
from propriety.fitting.jackknife import (
    RowCurvatures,
    RowSums,
    conditional_shares,
    conditional_sums,
    deleted_steps,
    effective_df,
    exact_sums,
    unsupported,
)
from propriety.fitting.matrices import diagonal_scale, inverse
from propriety.fitting.single import scaled_variability, single_sandwich
from propriety.fitting.solvers.newton import Solution
from propriety.fitting.units import Grouping, Units, UnitSums

if TYPE_CHECKING:
    from propriety.fitting.problem import Problem

Variance: TypeAlias = Literal["jackknife", "sandwich"]
Leverage: TypeAlias = Literal["exact", "conditional", "even"]

# The exact jackknife passes over rows x conditionals x parameters numbers about ten times. Up to
# this many, that takes some hundredths of a second.
_CHEAP = 4e6
# A unit that a term sets apart supplies most of that term's variance. Under this share, none does.
_DOMINANT = 0.4


@dataclass(frozen=True)
class Covariance:
    """The sampling covariance of an estimate.

    Attributes:
        matrix: (P, P).
        optimism: The trace of H⁻¹J, if it is known.
        df: Each parameter's degrees of freedom for Student's t, or None for normal intervals.
            NaN marks a parameter whose variance the clusters cannot show.
        method: ``"jackknife"``, ``"sandwich"``, or a model's own word, such as ``"model"``.
        rank: The most restrictions that it can test together: one less than the independent rows
            or clusters that it rests on. If that is not known, the largest of ``df`` stands in.
    """

    matrix: Floats
    optimism: float | None
    df: Floats | None = None
    method: str = "sandwich"
    rank: float | None = None

    def recoded(self, recoding: Any) -> Covariance:
        """The covariance of ``recoding @ estimate``, for a dense or sparse array."""
        df = None if self.df is None else combined_df(recoding, self.matrix, self.df)
        return replace(self, matrix=recoding @ (recoding @ self.matrix).T, df=df)


def combined_df(contrasts: Any, matrix: Floats, df: Floats) -> Floats:
    """The degrees of freedom of each row's linear combination of the parameters.

    This is the harmonic mean of the parameters' own, weighted by the variance that each brings.
    The same rows bear on all of them, so combining parameters adds no degrees of freedom.
    """
    squares, variances = contrasts**2, np.maximum(np.diag(matrix), 1e-300)
    combined = (squares @ variances) / (squares @ (variances / np.nan_to_num(df, nan=1.0)))
    return np.where(squares @ (1.0 * np.isnan(df)) > 0, np.nan, combined)


def covariance(
    problem: Problem[Any],
    solution: Solution,
    variance: Variance = "jackknife",
    *,
    middle: Floats | None = None,
    df: Floats | float = math.inf,
    single: bool = False,
) -> Covariance:
    """The covariance of a problem's solution. Remarks are added to the problem's notes.

    Args:
        problem: The blocks, whose rows declare any clusters or times.
        solution: Its minimum.
        variance: The one-step jackknife with Student's t, or H⁻¹JH⁻¹ with normal intervals.
        middle: J, the variance of the total gradient, from a model whose rows depend on each other
            in its own way. The jackknife then widens each error as it would for independent rows.
        df: The degrees of freedom of that J, if they are few.
        single: Whether the sandwich of independent rows may be formed in single precision.

    Raises:
        InputError: The clusters are too few to show the variance of some parameter.
    """
    theta, hessian = solution.estimate, solution.hessian
    try:
        bread = inverse(problem.penalised(theta, 2).hessian if hessian is None else hessian)
    except np.linalg.LinAlgError:
        raise EstimateError("No standard errors exist: the Hessian is singular.") from None
    grouping = Grouping.of(problem.blocks) if problem.dependent else Grouping()
    job = _Covariances(problem, theta, bread, variance == "jackknife")
    if not grouping.ways:
        found = job.over_rows(middle, df, single)
        return replace(found, rank=problem.n - 1 if middle is None else None)
    rank = min(units.dependence.df if units.timed else len(units) - 1 for units in grouping.ways)
    ways = [replace(job.over_units(units), rank=rank) for units in grouping.ways]
    problem.notes += text.dependence_notes(grouping.ways, variance, problem.cluster)
    for units, found in zip(grouping.ways, ways, strict=True):
        if not units.timed and len(units) <= len(theta):
            job.require_variation(units, found)
    df = np.min([way.df for way in ways if way.df is not None], axis=0) if job.jackknife else df
    if lost := np.flatnonzero(np.isnan(df)).tolist():
        problem.notes.append(text.rest_on_one_unit([problem.names[i] for i in lost]))
    if len(ways) == 1:
        return ways[0]
    both = job.over_rows() if grouping.overlap is None else job.over_units(grouping.overlap)
    *each, overlap = (cast(float, one.optimism) for one in (*ways, both))  # Known on this path.
    return Covariance(
        several_ways([way.matrix for way in ways], both.matrix),
        several_ways(each, overlap).item(),
        np.asarray(df) if job.jackknife else None,
        variance,
        rank,
    )


class _Covariances:
    """The covariances of one solution, under one assumption after another."""

    def __init__(
        self, problem: Problem[Any], theta: Floats, bread: Floats, jackknife: bool
    ) -> None:
        self.problem, self.theta, self.bread, self.jackknife = problem, theta, bread, jackknife
        self.leverage, self.sharing = problem.leverage or "exact", 1.0
        # The relative error of each step. Even the largest is far below its sampling error.
        self.tolerance = float(np.clip(1e-10 * problem.n * len(theta), 1e-7, 1e-3))
        if jackknife and self.leverage != "even" and len(theta) > 20:
            rows = problem.blocks.sum(_row_count)
            widths = max(problem.blocks.collect(_widths, theta), key=len)
            self.sharing = sum(widths) / len(theta)
            narrow = 4 * np.mean(widths) <= len(theta)
            if problem.leverage is None and narrow and rows * len(widths) * len(theta) > _CHEAP:
                self.leverage = "conditional"

    def _sum(self, function: Any, *args: Any) -> Any:
        return self.problem.blocks.sum(sum_blocks, function, len(self.theta), self.theta, *args)

    def _row_sums(self) -> RowSums:
        given = self.bread, self.problem.scale
        if self.leverage == "conditional":
            return cast("RowSums", self._sum(conditional_sums, *given, self.sharing))
        if self.leverage == "exact":
            return cast("RowSums", self._sum(exact_sums, *given, self.tolerance))
        ones, weights = np.ones(len(self.theta)), self._sum(_weight_moments)
        count = max(weights[0] ** 2 / weights[1], 2)  # Every row has leverage 1/count.
        return RowSums(ones * (count / (count - 1)) ** 2, ones, np.outer(weights, ones))

    def over_rows(
        self, middle: Floats | None = None, df: Floats | float = math.inf, single: bool = False
    ) -> Covariance:
        """For independent rows, or for a model's own J."""
        if self.jackknife:
            sums = self._row_sums()
            df = np.minimum(sums.df(self.problem.n), df)
            if middle is None and self.leverage == "exact":
                return Covariance(sums.jackknife, sums.optimism, df, "jackknife")
        found = self._sandwich(middle, single)
        return _widened(found, sums.inflation, df) if self.jackknife else found

    def _sandwich(self, middle: Floats | None, single: bool) -> Covariance:
        if middle is None and single:
            scale = diagonal_scale(self.bread) * self.problem.scale
            scaled = self.problem.blocks.sum(scaled_variability, self.theta, scale)
            if found := single_sandwich(self.bread, scaled):
                return Covariance(*found)
            del scaled
        if middle is None:
            middle = self.problem.variability(self.theta)
        matrix = self.bread @ middle @ self.bread
        return Covariance((matrix + matrix.T) / 2, float(np.vdot(self.bread, middle)))

    def over_units(self, units: Units) -> Covariance:
        """For clusters, or for a series of times."""
        dependence, count = units.dependence, len(units)
        gradients = self._table(self._sum(_unit_gradients, units), units)
        plain = gradients @ self.bread
        optimism = dependence.product(plain, gradients)
        if self.jackknife and self.leverage == "exact":
            steps, df = self._deleted(units, gradients)
            if units.timed:
                matrix, df = (
                    dependence.covariance(steps - steps.mean(axis=0)),
                    df.clip(max=dependence.df),
                )
            else:  # The jackknife needs no factor G/(G - 1).
                matrix = steps.T @ steps
            return Covariance(matrix, optimism, df, "jackknife")
        found = Covariance(dependence.covariance(plain), optimism)
        if not self.jackknife:
            return found
        # To first order, a unit's leverage is its rows' own plus its share of the whole.
        sums = self._row_sums()
        df = np.minimum(sums.df(self.problem.n), dependence.df)
        if self.leverage == "conditional":
            shares = self._table(self._sum(_conditional_shares, units, self.bread), units)
            if (shares > _DOMINANT * shares.sum(axis=0)).any():
                times = self._hessians(units)[1]
                df[unsupported(shares, self.bread, times, self.tolerance)] = np.nan
        return _widened(found, sums.inflation * dependence.stretch**2 * count / (count - 1), df)

    def _table(self, sums: UnitSums, units: Units) -> Floats:
        return sums.table(len(units)) * self.problem.scale

    def _hessians(self, units: Units) -> tuple[Callable[..., Floats], Callable[[Floats], Floats]]:
        """What sums a function of the rows' Hessians by unit, and what multiplies row g by H_g."""
        held = self.problem.blocks.map(_curvatures, self.theta)

        def over_units(function: Any, argument: Floats) -> Floats:
            return self._table(held.sum(sum_blocks, function, 1, units, argument), units)

        return over_units, lambda vectors: over_units(_unit_products, vectors)

    def _deleted(self, units: Units, gradients: Floats) -> tuple[Floats, Floats]:
        """Each unit's step, and each parameter's degrees of freedom."""
        over_units, times = self._hessians(units)
        steps = deleted_steps(gradients, self.bread, times, self.tolerance)
        shares = over_units(_unit_shares, self.bread) * units.weight[:, None]
        df = effective_df(shares.sum(axis=0), (shares**2).sum(axis=0), len(units))
        return steps, np.where(unsupported(shares, self.bread, times, self.tolerance), np.nan, df)

    def require_variation(self, units: Units, found: Covariance) -> None:
        """As many parameters as clusters can fit whole clusters, and leave them no residual."""
        middle = self.problem.variability(self.theta)
        plain = np.vecdot(self.bread @ middle, self.bread)
        small = np.diag(found.matrix) < plain / 9
        if found.df is not None and not np.isnan(found.df).all():
            small &= ~np.isnan(found.df)  # These get no errors, and the rest are still of use.
        if lost := np.flatnonzero(small).tolist():
            names = self.problem.names
            raise InputError(text.too_few_clusters(len(units), names, [names[i] for i in lost]))


def _widened(sandwich: Covariance, inflation: Floats, df: Floats | float) -> Covariance:
    """The sandwich's correlations, with the jackknife's variances."""
    root, matrix = np.sqrt(inflation), sandwich.matrix
    matrix *= root
    matrix *= root[:, None]
    return Covariance(matrix, sandwich.optimism, np.asarray(df), "jackknife")


def _row_count(blocks: Sequence[Block]) -> int:
    return sum(len(block.rows) for block in blocks)


def _widths(blocks: Sequence[Block], theta: Floats) -> list[int]:
    """The number of parameters in each batch of the first block's cliques."""
    return [term.design.shape[2] for block in blocks[:1] for term in block.curvatures(theta)]


def _weight_moments(block: Block, theta: Floats) -> Floats:
    rows = block.rows
    square = np.square(rows.weight)
    return np.array([rows.frequency @ square, np.einsum("i,i,i", rows.frequency, square, square)])


def _curvatures(blocks: Sequence[Block], theta: Floats) -> list[RowCurvatures]:
    return parallel_map(lambda block: RowCurvatures(block, theta), blocks)


def _unit_gradients(block: Block, theta: Floats, units: Units) -> UnitSums:
    return units.sums(block.rows, block.row_gradients(theta))


def _unit_products(held: RowCurvatures, units: Units, vectors: Floats) -> UnitSums:
    return units.sums(held.rows, held.times(vectors[units.of(held.rows)]))


def _unit_shares(held: RowCurvatures, units: Units, bread: Floats) -> UnitSums:
    return units.sums(held.rows, held.shares(bread))


def _conditional_shares(block: Block, theta: Floats, units: Units, bread: Floats) -> UnitSums:
    return units.sums(block.rows, conditional_shares(block, theta, bread))
