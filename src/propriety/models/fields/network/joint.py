"""The minimum of the summed score over fields and symmetric couplings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from operator import getitem
from typing import Any, cast

import numpy as np

from propriety._base.errors import listing
from propriety._base.partitions import Partitions
from propriety._base.progress import progress
from propriety._base.threads import chunks, require_memory, serial_blas
from propriety._base.types import Bools, Floats, Ints
from propriety.fitting.cliques import Totals
from propriety.fitting.matrices import (
    positive_definite,
)
from propriety.fitting.objective import Problem
from propriety.fitting.result import Fit
from propriety.fitting.solvers.lbfgs import ConvergenceError, lbfgs
from propriety.fitting.solvers.newton import SeparationError, Solution, newton
from propriety.models.fields.network.block import (
    Blocks,
    NetworkBlock,
    add_up,
    blocks_of,
    families,
    packed,
    with_reference,
)
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.preconditioner import gaussian, measured
from propriety.models.fields.network.tallies import Tallies
from propriety.rules.base import NOT_ASKED, Rule
from propriety.rules.categorical import log
from propriety.rules.simplex import softmax

_NEWTON = 600  # Up to so many parameters, factorising a Hessian costs less than forming it.
_FIRST_STEPS = 8  # A fit that needs more repays the pass that measures its curvature.
_MOST_DOUBTS = 1000
_EXACT = 1e-14
SMALLER = (
    "Learn a sparse graph with --select ebic (select='ebic'), or give one with --edges (graph=)."
)


class Joint(Problem[Fit]):
    """One network on rows with no gaps. ``tallies`` are those of the observed cells."""

    def __init__(
        self,
        pieces: Partitions[Coded],
        layout: NetworkLayout,
        rules: Sequence[Rule],
        tallies: Tallies,
    ) -> None:
        self.pieces, self.layout, self.tallies = pieces, layout, tallies
        self.rules, self.families = rules, families(layout, rules)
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

    def totals(self, theta: Floats, order: int, precision: type = np.float64) -> Totals:
        table = self.layout.table(theta).T
        score, slopes = 0.0, np.empty_like(table)
        for family in self.families:
            own = table[family.features]
            sums = add_up(self.rows, NetworkBlock.expansion, family, own, precision) * self.scale
            score += float(sums[:, 0].sum())
            slopes[family.features] = sums[:, 1:].reshape(own.shape)
        hessian = NOT_ASKED
        if order > 1:
            hessian = np.zeros((len(theta), len(theta)))
            for _, index, square in self._hessians(self.rows, theta, np.array(True)):
                hessian[np.ix_(index, index)] += square
        with np.errstate(invalid="ignore"):
            return Totals(score, self.layout.gather(slopes.T), hessian)

    def _hessians(
        self, blocks: Blocks, theta: Floats, wanted: Bools
    ) -> Iterator[tuple[int, Ints, Floats]]:
        """Each variable, the parameters of its conditional, and its score's Hessian in them."""
        table, index = self.layout.table(theta).T, self.layout.index.T
        for whole in self.families:
            whole = whole.take(np.broadcast_to(wanted, self.layout.sizes.shape)[whole.variables])
            widest = (index[whole.features[:, 0]] >= 0).sum(axis=1).max(initial=1)
            for family in map(whole.take, whole.batches(widest)):
                own, columns = table[family.features], packed(index[family.features[:, 0]] >= 0)
                sums = add_up(blocks, NetworkBlock.curvature, family, own, columns) * self.scale
                places = np.take_along_axis(index[family.features], columns[0][:, None], axis=2)
                for variable, place, square in zip(family.variables, places, sums, strict=True):
                    used = place.ravel() >= 0
                    yield (
                        variable,
                        place.ravel()[used],
                        square if used.all() else square[used][:, used],
                    )

    def solve(self) -> Solution:
        return self.minimum()

    def minimum(
        self, near: Floats | None = None, tolerance: float = _EXACT, by_newton: bool = False
    ) -> Solution:
        """The minimum, from a point ``near`` it if one is known, or an ``EstimateError``."""
        small, start = by_newton or self.layout.size <= _NEWTON, self.start
        if near is None and not all(family.rule.convex for family in self.families):
            # Start in the basin of the pseudo-likelihood estimate.
            pilot = Joint(self.pieces, self.layout, [log] * len(self.layout.sizes), self.tallies)
            start = near = pilot.minimum(tolerance=1e-8).estimate
        if not (small and tolerance == _EXACT):
            try:
                return self._without_hessian(near, tolerance)
            except ConvergenceError:
                if not small:
                    raise
        return newton(self.totals, start, self._names)

    def _without_hessian(self, near: Floats | None, tolerance: float) -> Solution:
        precondition, couplings = gaussian(self.tallies, self.layout, self.n)
        single, null = _Single(self), self._independent()
        if near is None:  # The guess overshoots where couplings are strong.
            guess = self._with_fields(couplings)
            near = guess if single(guess, guess.copy()) < null else self.start

        def double(theta: Floats, gradient: Floats) -> float:
            here = self.totals(theta, 1)
            gradient[:] = here.gradient
            return here.score

        # The solver could overlook a direction whose slope is the root of the error allowed.
        cells = self.n * len(self.layout.sizes)
        flat = min(10 * np.sqrt(tolerance * cells), 1e-2) * abs(null) / cells
        advice, steps = f"An estimate may not exist. {SMALLER}", 0
        for objective, most in ((single, _FIRST_STEPS), (single, 150), (double, 1000)):
            try:
                found = lbfgs(
                    objective,
                    near,
                    precondition,
                    tolerance=tolerance,
                    max_iterations=most,
                    advice=advice,
                )
                break
            except ConvergenceError as stopped:
                if objective is double or stopped.estimate is None:
                    raise
                near, steps = stopped.estimate, steps + most
            if most > _FIRST_STEPS:
                self._checked(near, 10 * flat)
            precondition = measured(self.rows, self.families, self.layout, near, self.scale)
        return Solution(
            found.estimate, self._checked(found.estimate, flat), steps + found.iterations
        )

    def _independent(self) -> float:
        """The score with no couplings, from the counts of the states."""
        score = 0.0
        for family in self.families:
            log_weights = with_reference(self.tallies.log_odds[family.features])
            shares = softmax(log_weights)
            for state, share in enumerate(shares.T):
                states = np.full(len(share), state)
                score += float(share @ family.rule._from_log_weights(states, log_weights, 0).score)
        return float(self.n * score)

    def _checked(self, theta: Floats, flat: float) -> float:
        """The score, once it is known not to be levelling off on its way to infinity.

        On that way some variables' cells lose their slope, and some direction its curvature. Each
        test is dearer than the last, and is put only to the variables that are still in doubt.
        """
        layout, table = self.layout, self.layout.table(theta)
        score, doubt = 0.0, np.zeros(len(layout.sizes), bool)
        for family in self.families:
            own = table.T[family.features]
            sums = add_up(self.rows, NetworkBlock.saturation, family, own, flat / self.scale)
            score, doubt[family.variables] = score + sums[:, 0].sum() * self.scale, sums[:, 1] > 0
        for few in (slice(1), slice(None)):
            if doubt.any():
                for variable, _, square in self._hessians(
                    self.rows.map(getitem, few), theta, doubt
                ):
                    doubt[variable] = not _curved(square, flat)
        if not doubt.any():
            return float(score)
        # What is left is the couplings between those variables.
        among, fixed = layout.adjacent & np.outer(doubt, doubt), table.copy()
        fixed[0] = fixed[1:][among[np.ix_(layout.owner, layout.owner)]] = 0.0
        part = Joint(
            self.pieces, NetworkLayout(layout.sizes, among, fixed), self.rules, self.tallies
        )
        size = part.layout.size
        require_memory(3 * 8.0 * size**2, "Checking that the estimate is finite", SMALLER)
        hessian = part.totals(part.layout.parameters(table), 2).hessian
        if not _curved(hessian, flat):
            if size > layout.width + _MOST_DOUBTS:
                names = np.array(list(self.tallies.states))[doubt].tolist()
                raise SeparationError(
                    f"The fit has no usable estimate: the other columns predict {listing(names)} "
                    f"almost perfectly in some rows (separation). {SMALLER}",
                    names,
                )
            part.minimum(by_newton=True)
        return float(score)

    def sandwich(self, solution: Solution) -> tuple[Floats, float]:
        if self.layout.size <= _NEWTON:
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


class _Single:
    """The objective in single precision, which halves the time of the matrix products.

    Its gradient is good to a millionth of a standard error. Its value is too coarse for the last
    steps, so small changes in it are integrated from the gradient by the trapezium rule.
    """

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        self.last: tuple[Floats, Totals] | None = None

    def __call__(self, theta: Floats, gradient: Floats) -> float:
        if self.last is None or not np.array_equal(theta, self.last[0]):
            here = self.joint.totals(theta, 1, np.float32)
            if not np.isfinite(here.gradient).all():
                return np.inf
            if self.last is not None:
                before, there = self.last
                change = (theta - before) @ (here.gradient + there.gradient) / 2
                if abs(here.score - there.score) + abs(change) < 1e-6 * abs(here.score):
                    here = replace(here, score=there.score + float(change))
            self.last = theta.copy(), here
        gradient[:] = self.last[1].gradient
        return self.last[1].score


def _curved(hessian: Floats, least: float) -> bool:
    """Whether every eigenvalue is above ``least``. The matrix is overwritten."""
    hessian[np.diag_indices(len(hessian))] -= least
    return positive_definite(hessian)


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
