"""The minimum of the summed score over fields and symmetric couplings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from propriety._core.errors import listing
from propriety._core.machine import chunks, require_memory
from propriety._core.partitions import Partitions
from propriety._core.progress import progress
from propriety._core.types import Floats, Ints
from propriety.fitting.blocks import Totals
from propriety.fitting.lbfgs import ConvergenceError, lbfgs
from propriety.fitting.newton import SeparationError, Solution, newton
from propriety.fitting.problem import Problem
from propriety.fitting.result import Fit
from propriety.models.networks.block import (
    Family,
    NetworkBlock,
    add_up,
    blocks_of,
    families,
    packed,
)
from propriety.models.networks.data import Coded
from propriety.models.networks.layout import Layout
from propriety.models.networks.tallies import Tallies
from propriety.models.networks.threads import serial_blas
from propriety.rules.base import NOT_ASKED, Rule
from propriety.rules.categorical import log

_NEWTON = 600  # Up to so many parameters, factorising a Hessian costs less than forming it.
_EXACT = 1e-14
SMALLER = (
    "Learn a sparse graph with --select ebic (select='ebic'), or give one with --edges (graph=)."
)


class Joint(Problem[Fit]):
    """One network on rows with no gaps. ``tallies`` are those of the observed cells."""

    def __init__(
        self, pieces: Partitions[Coded], layout: Layout, rules: Sequence[Rule], tallies: Tallies
    ) -> None:
        self.pieces, self.layout, self.tallies = pieces, layout, tallies
        self.families = families(layout, rules)
        self.rows = pieces.map(blocks_of, layout, rules)
        blocks: Any = self.rows
        start = self._with_fields(np.zeros((layout.width, layout.width)))
        super().__init__((), start, blocks)

    @cached_property
    def _names(self) -> list[str]:
        return self.layout.names(self.tallies.states)

    def _with_fields(self, couplings: Floats) -> Floats:
        """These couplings, with the fields that give each state its share at the mean row."""
        layout, tallies = self.layout, self.tallies
        theta = layout.parameters(np.vstack([np.zeros(layout.width), couplings]))
        theta[: layout.width] = tallies.log_odds - tallies.means @ layout.table(theta)[1:]
        return theta

    def totals(self, theta: Floats, order: int) -> Totals:
        table = self.layout.table(theta).T
        score, slopes = 0.0, np.empty_like(table)
        for family in self.families:
            coefficients = table[family.features]
            sums = add_up(self.rows, NetworkBlock.expansion, family, coefficients) * self.scale
            score += float(sums[:, 0].sum())
            slopes[family.features] = sums[:, 1:].reshape(coefficients.shape)
        hessian = NOT_ASKED
        if order > 1:
            hessian = np.zeros((len(theta), len(theta)))
            for index, square in self._hessians(theta, self.families):
                hessian[np.ix_(index, index)] += square
        with np.errstate(invalid="ignore"):
            return Totals(score, self.layout.gather(slopes.T), hessian)

    def _hessians(self, theta: Floats, groups: Sequence[Family]) -> Iterator[tuple[Ints, Floats]]:
        """For each variable, the parameters of its conditional and its score's Hessian in them."""
        table, index = self.layout.table(theta).T, self.layout.index.T
        for whole in groups:
            widest = (index[whole.features[:, 0]] >= 0).sum(axis=1).max(initial=1)
            for family in map(whole.take, whole.batches(widest)):
                columns = packed(index[family.features[:, 0]] >= 0)[0]
                own = table[family.features]
                sums = add_up(self.rows, NetworkBlock.curvature, family, own, columns) * self.scale
                places = np.take_along_axis(index[family.features], columns[:, None], axis=2)
                for place, square in zip(places.reshape(len(sums), -1), sums, strict=True):
                    used = place >= 0
                    yield place[used], square if used.all() else square[used][:, used]

    def solve(self) -> Solution:
        return self.minimum()

    def minimum(self, near: Floats | None = None, tolerance: float = _EXACT) -> Solution:
        """The minimum, from a point ``near`` it if one is known, or an ``EstimateError``."""
        small, start = self.layout.size <= _NEWTON, self.start
        if near is None and not all(family.rule.convex for family in self.families):
            # Start in the basin of the pseudo-likelihood estimate.
            pilot = Joint(self.pieces, self.layout, [log] * len(self.layout.sizes), self.tallies)
            start = near = pilot.minimum(tolerance=1e-8).estimate
        with serial_blas():
            if not (small and (tolerance == _EXACT or not len(self.layout.pairs[0]))):
                try:
                    return self._without_hessian(near, tolerance)
                except ConvergenceError:
                    if not small:
                        raise
            return newton(self.totals, start, self._names)

    def _without_hessian(self, near: Floats | None, tolerance: float) -> Solution:
        def objective(theta: Floats, gradient: Floats) -> float:
            here = self.totals(theta, 1)
            gradient[:] = here.gradient
            return here.score

        precondition, guess = self._gaussian()
        if near is None:
            scores = [self.totals(theta, 0).score for theta in (guess, self.start)]
            near = guess if scores[0] < scores[1] else self.start
        advice = f"An estimate may not exist. {SMALLER}"
        try:
            found = lbfgs(objective, near, precondition, tolerance=tolerance, advice=advice)
        except ConvergenceError as error:
            if error.estimate is not None and np.isfinite(error.estimate).all():
                self._require_curvature(error.estimate, 1e-6)
            raise
        self._require_curvature(found.estimate, 100 * tolerance * max(abs(found.objective), self.n))
        return found

    def _gaussian(self) -> tuple[Callable[[Floats], Floats], Floats]:
        """A preconditioner and a first guess, from a normal model with the features' covariance C.

        With centred features the Hessian takes couplings J to about n·(CJV + VJC), where V is each
        variable's covariance given the rest. One generalised eigenproblem inverts that map.
        """
        layout, means = self.layout, self.tallies.means
        values, vectors = np.linalg.eigh(self.tallies.covariance())
        precision = (vectors / np.maximum(values, 1e-4 * np.median(np.abs(values)))) @ vectors.T
        inverse_v = precision * np.equal.outer(layout.owner, layout.owner)
        root = np.linalg.cholesky(inverse_v)
        values, vectors = np.linalg.eigh(root.T @ np.linalg.solve(precision, root))
        basis, divisor = root @ vectors, np.add.outer(values, values)
        (left, right), width = layout.pairs, layout.width

        def precondition(gradient: Floats) -> Floats:
            square = np.zeros((width, width))
            centred = gradient[width:] - means[left] * gradient[right]
            square[left, right] = square[right, left] = centred - means[right] * gradient[left]
            step = (basis @ (basis.T @ square @ basis / divisor) @ basis.T)[left, right]
            square[left, right] = square[right, left] = step
            return np.concatenate([inverse_v @ gradient[:width] - square @ means, step]) / self.n

        return precondition, self._with_fields(-precision)

    def _require_curvature(self, theta: Floats, flat: float) -> None:
        """Tell a minimum from a score that has levelled off on its way to infinity.

        On that way some cells lose their slope, and some direction its curvature. Each test below
        is dearer than the last, and is reached only if those before it leave a doubt.
        """
        table, doubtful = self.layout.table(theta).T, []
        for family in self.families:
            own, least = table[family.features], flat / self.scale
            cells = add_up(self.rows, NetworkBlock.saturated, family, own, least)
            doubtful.append(family.take(cells > 0))
        # Any flat direction changes only saturated cells, so the other variables rule out the rest.
        free = np.ones(len(theta), bool)
        for family, doubt in zip(self.families, doubtful, strict=True):
            firm = self.layout.index[:, np.setdiff1d(family.features, doubt.features)]
            free[firm[firm >= 0]] = False
        squares = []
        for index, square in self._hessians(theta, doubtful):
            if np.linalg.eigvalsh(square)[0] > flat:
                free[index] = False
            else:
                squares.append((index, square))
        if not (size := int(free.sum())):
            return
        require_memory(4 * 8.0 * size**2, "Checking that the estimate is finite", SMALLER)
        hessian, place = np.zeros((size, size)), free.cumsum() - 1
        for index, square in squares:
            kept = free[index]
            hessian[np.ix_(place[index[kept]], place[index[kept]])] += square[kept][:, kept]
        values, vectors = np.linalg.eigh(hessian)
        if values[0] <= flat:
            share = np.linalg.norm(vectors[:, values <= flat], axis=1)
            names = [self._names[i] for i in np.flatnonzero(free)[share > 0.1 * share.max()]]
            raise SeparationError(
                "No estimate exists: part of the data is predicted perfectly (separation), and the "
                f"score keeps falling as {listing(names)} go to infinity. {SMALLER}",
                names,
            )

    def sandwich(self, solution: Solution) -> tuple[Floats, float]:
        if self.layout.size <= _NEWTON:
            with serial_blas():
                return cast("tuple[Floats, float]", super().sandwich(solution))
        # In steps that are short enough to interrupt.
        with progress("Standard errors") as advance:
            bread = _inverse(self.totals(solution.estimate, 2).hessian)
            advance(0.3)
            with serial_blas():
                middle = self.variability(solution.estimate)
            trace, parts = float(np.vdot(bread, middle)), chunks(len(bread), _step(len(bread)))
            covariance = np.empty_like(bread)
            for done, part in enumerate(parts):
                advance(0.7 + 0.3 * done / len(parts))
                covariance[part, : part.stop] = bread[part] @ middle @ bread[: part.stop].T
                covariance[: part.start, part] = covariance[part, : part.start].T
        return covariance, trace

    def result(self, **fields: Any) -> Fit:
        return Fit(**fields)


def _step(size: int) -> int:
    """The rows whose product with a square matrix takes about 10¹⁰ operations."""
    return int(np.clip(5e9 // size**2, 32, 512))


def _inverse(matrix: Floats) -> Floats:
    """Invert a positive definite matrix in place, by sweeping out a block of pivots at a time."""
    for part in chunks(len(matrix), _step(len(matrix))):
        pivot, rows = np.linalg.inv(matrix[part, part]), matrix[part].copy()
        solved = pivot @ rows
        for some in chunks(len(matrix), 1024):
            matrix[some] -= rows[:, some].T @ solved
        matrix[part], matrix[:, part] = solved, solved.T
        matrix[part, part] = -pivot
    return np.negative(matrix, out=matrix)
