"""A network's objective on the smallest cliques: each variable given the rest of its row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import getitem
from typing import cast

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import listing
from propriety._base.limits import require_memory
from propriety._base.partitions import Partitions
from propriety._base.types import Bools, Floats, Ints
from propriety.fitting.cliques import Block, Totals
from propriety.fitting.matrices import inverse, positive_definite
from propriety.fitting.objective import Descent, Objective, Search
from propriety.fitting.solvers.newton import SeparationError, Solution
from propriety.models.fields.network.block import Blocks, NetworkBlock, add_up, blocks_of
from propriety.models.fields.network.conditionals import (
    ConditionalGroup,
    conditional_groups,
    packed,
    with_reference,
)
from propriety.models.fields.network.leverage import leverage_gradient
from propriety.models.fields.network.objective import (
    EXACT,
    NetworkObjective,
    half_log_determinants,
)
from propriety.models.fields.network.preconditioner import gaussian, measured
from propriety.models.fields.network.text import SMALLER
from propriety.rules.base import NOT_ASKED
from propriety.rules.simplex import softmax

_NEWTON = 600  # Up to so many parameters, factorising a Hessian costs less than forming it.
_FIRST_STEPS = 8  # A fit that needs more repays the pass that measures its curvature.
_MOST_DOUBTS = 1000


class SiteObjective(NetworkObjective):
    """The sum over variables of the score of each one's conditional distribution."""

    @cached_property
    def groups(self) -> list[ConditionalGroup]:
        """The variables, in groups that one call of the kernel can score."""
        return conditional_groups(self.layout, self.rules)

    @cached_property
    def kernels(self) -> Blocks:
        """The blocks of rows."""
        return self.pieces.map(blocks_of, self.layout, self.rules)

    def make_blocks(self) -> Partitions[Sequence[Block]]:
        return cast("Partitions[Sequence[Block]]", self.kernels)

    def plain_search(self) -> Search | None:
        small = self.layout.size <= _NEWTON
        if small and self.tolerance == EXACT:
            return None
        return Search(
            self.tolerance,
            single=True,
            restarts=(_FIRST_STEPS if self.layout.only_indicators else 30, 150),
            newton_last=small,
            advice=f"An estimate may not exist. {SMALLER}",
        )

    def totals(self, theta: Floats, order: int, precision: type = np.float64) -> Totals:
        table = self.layout.table(theta).T
        score, slopes = 0.0, np.empty_like(table)
        for group in self.groups:
            own = table[group.features]
            sums = add_up(self.kernels, NetworkBlock.expansion, group, own, precision) * self.scale
            score += float(sums[:, 0].sum())
            slopes[group.features] = sums[:, 1:].reshape(own.shape)
        hessian = NOT_ASKED
        if order > 1:
            hessian = np.zeros((len(theta), len(theta)))
            for _, index, square in self.hessians(self.kernels, theta, np.array(True)):
                hessian[np.ix_(index, index)] += square
        with np.errstate(invalid="ignore"):
            return Totals(score, self.layout.gather(slopes.T), hessian)

    def _regressions(
        self, blocks: Blocks, table: Floats, wanted: Bools, expected: bool = False
    ) -> Iterator[tuple[ConditionalGroup, tuple[Ints, Bools], Floats]]:
        """Some variables at a time, their ``packed`` predictors, and their Hessians in those."""
        used = self.layout.index.T >= 0
        for whole in self.groups:
            whole = whole.take(np.broadcast_to(wanted, self.layout.sizes.shape)[whole.variables])
            widest = used[whole.features[:, 0]].sum(axis=1).max(initial=1)
            for group in map(whole.take, whole.batches(widest)):
                own, columns = table[group.features], packed(used[group.features[:, 0]])
                sums = add_up(blocks, NetworkBlock.curvature, group, own, columns, float, expected)
                yield group, columns, sums * self.scale

    def hessians(
        self, blocks: Blocks, theta: Floats, wanted: Bools
    ) -> Iterator[tuple[int, Ints, Floats]]:
        """Each variable, the parameters of its conditional, and its score's Hessian in them."""
        table, index = self.layout.table(theta).T, self.layout.index.T
        for group, (columns, _), squares in self._regressions(blocks, table, wanted):
            places = np.take_along_axis(index[group.features], columns[:, None], axis=2)
            for variable, place, square in zip(group.variables, places, squares, strict=True):
                used = place.ravel() >= 0
                yield variable, place.ravel()[used], square if used.all() else square[used][:, used]

    def informations(
        self, theta: Floats, ridge: float = 0.0
    ) -> Iterator[tuple[Floats, tuple[ConditionalGroup, Floats, Ints, Floats]]]:
        """Some variables at a time: their expected Hessians, and the arguments of a leverage."""
        table = self.layout.table(theta).T
        for group, (columns, used), squares in self._regressions(
            self.kernels, table, np.array(True), True
        ):
            used = np.tile(used, group.features.shape[1])
            real, unit = used[:, :, None] & used[:, None, :], np.eye(used.shape[1])
            squares = np.where(real, squares + ridge * unit * (1 + squares), unit)
            yield squares, (group, table[group.features], columns, np.linalg.inv(squares) * real)

    def half_log_determinant(self, theta: Floats) -> tuple[float, Floats]:
        value, slopes = 0.0, np.empty((self.layout.width, self.layout.height))
        for squares, given in self.informations(theta):
            value += half_log_determinants(squares)
            slopes[given[0].features] = add_up(self.kernels, leverage_gradient, *given)
        return value, self.layout.gather(slopes.T) * self.scale

    def model_covariance(self, theta: Floats) -> Floats:
        """2H⁻¹, less the inverse of H's block of fields and slopes.

        Each coupling is in two conditionals, which hold much the same information about it, so H
        counts that twice. Given the couplings, a field's information is counted only once. For two
        variables this gives exactly the variances of a two-way table.
        """
        hessian = self.totals(theta, 2).hessian
        own = np.ix_(*[np.delete(np.arange(len(theta)), self.layout.coupled)] * 2)
        matrix = 2 * inverse(hessian)
        matrix[own] -= inverse(hessian[own])
        return matrix

    def descent(self, near: Floats | None, single: bool, restarted: bool) -> Descent:
        if self.reduced and self.layout.size <= 5 * _NEWTON:  # Its steps are dear: take few.
            return super().descent(near, single, restarted)
        evaluate = Objective.descent(self, near, single, restarted).evaluate
        if single:
            evaluate = _SinglePrecision(self)
        if restarted and near is not None and not single and not self.reduced:
            self._finite_score(near, 10 * self._flat)  # So slow a descent may never end.
        if near is not None and self.bread is not None and not restarted:
            bread = self.bread
            return Descent(evaluate, near, lambda gradient: bread @ gradient / self.n)
        if not self.layout.only_indicators:
            return replace(super().descent(near, single, restarted), evaluate=evaluate)
        if restarted and near is not None:
            found = measured(self.kernels, self.groups, self.layout, near, self.scale)
            return Descent(evaluate, near, found)
        precondition, couplings = gaussian(self.tallies, self.layout, self.n)
        if near is None:  # The guess overshoots where couplings are strong.
            guess = self.with_fields(couplings)
            near = guess if evaluate(guess, guess.copy()) < self._independent else self.start
        return Descent(evaluate, near, precondition)

    def solve(self) -> Solution:
        found = super().solve()
        if self.reduced or found.hessian is not None:
            return found
        # On the way to infinity a step at best halves what is left, so few steps cannot end there.
        if self.bread is not None and found.iterations <= _FIRST_STEPS:
            return found
        return replace(found, objective=self._finite_score(found.estimate, self._flat))

    def inspect_pilot(self, pilot: Solution) -> None:
        if pilot.hessian is None:
            self.under_log()._finite_score(pilot.estimate, self.under_log()._flat)

    @cached_property
    def _independent(self) -> float:
        """The score with no couplings, from the counts of the states."""
        score = 0.0
        for group in self.groups:
            own = self.layout.indicators.starts[group.variables, None] + np.arange(group.odds)
            log_weights = with_reference(self.tallies.log_odds[own])
            shares = softmax(log_weights)
            for state, share in enumerate(shares.T):
                states = np.full(len(share), state)
                score += float(share @ group.rule._from_log_weights(states, log_weights, 0).score)
        return float(self.n * score)

    @property
    def _flat(self) -> float:
        """The slope that L-BFGS could overlook: the root of the error that it is allowed."""
        cells = self.n * len(self.layout.sizes)
        return float(
            min(10 * np.sqrt(self.tolerance * cells), 1e-2) * abs(self._independent) / cells
        )

    def _finite_score(self, theta: Floats, flat: float) -> float:
        """The score, once it is known not to be levelling off on its way to infinity.

        On that way some variables' cells lose their slope, and some direction its curvature. Each
        test is dearer than the last, and is put only to the variables that are still in doubt.
        """
        layout, table = self.layout, self.layout.table(theta)
        score, doubt = 0.0, np.zeros(len(layout.sizes), bool)
        for group in self.groups:
            own = table.T[group.features]
            sums = add_up(self.kernels, NetworkBlock.saturation, group, own, flat / self.scale)
            score, doubt[group.variables] = score + sums[:, 0].sum() * self.scale, sums[:, 1] > 0
        for few in (slice(1), slice(None)):
            if doubt.any():
                blocks = self.kernels.map(getitem, few)
                for variable, _, square in self.hessians(blocks, theta, doubt):
                    doubt[variable] = not _curved(square, flat)
        if not doubt.any():
            return float(score)
        # What is left is the couplings between those variables.
        among = layout.on_graph(layout.adjacent & np.outer(doubt, doubt))
        among = replace(among, fixed=np.where(among.index < 0, table, 0.0))
        part = SiteObjective(self.pieces, among, self.rules, self.tallies)
        size = part.layout.size
        require_memory(3 * 8.0 * size**2, "Checking that the estimate is finite", SMALLER)
        hessian = part.totals(part.layout.parameters(table), 2).hessian
        if not _curved(hessian, flat):
            if size > layout.field_count + _MOST_DOUBTS:
                names = np.array(list(self.tallies.states))[doubt].tolist()
                raise SeparationError(
                    f"The fit has no usable estimate: the other columns predict {listing(names)} "
                    f"almost perfectly in some rows (separation). {SMALLER}",
                    names,
                )
            part.search, part.convex = None, True  # Newton's method names the parameters.
            part.solve()
        return float(score)


class _SinglePrecision:
    """The objective in single precision, which halves the time of the matrix products.

    Its gradient is good to a millionth of a standard error. Its value is too coarse for the last
    steps, so small changes in it are integrated from the gradient by the trapezium rule.
    """

    def __init__(self, sites: SiteObjective) -> None:
        self.sites = sites
        self.last: tuple[Floats, Totals] | None = None

    def __call__(self, theta: Floats, gradient: Floats) -> float:
        if self.last is None or not np.array_equal(theta, self.last[0]):
            here = self.sites.totals(theta, 1, np.float32)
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
