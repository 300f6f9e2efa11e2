"""The kernel: rows of a network, scored on each variable's distribution given the rest.

Arrays here run over rows along their last axis, so that each variable's values are contiguous.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from propriety._base.limits import thread_count
from propriety._base.partitions import Partitions
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Bools, Floats, Ints
from propriety.fitting.cliques import Block, Cliques, Curvature
from propriety.models.fields.family import FieldBlock
from propriety.models.fields.network.conditionals import (
    ConditionalGroup,
    conditional_groups,
    information,
    scored,
    scored_in_place,
    with_reference,
)
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout
from propriety.rules.base import Derivatives, Rule
from propriety.rules.categorical import Log
from propriety.rules.simplex import softmax

CELLS = 2**17  # In single precision, a block's log-odds then stay in a core's cache.


class NetworkBlock(Block):
    """Complete rows of states. Imputed cells condition their neighbours, and are not scored."""

    def __init__(self, piece: Coded, layout: NetworkLayout, rules: Sequence[Rule]) -> None:
        super().__init__(rows := piece.rows)
        self.layout, self.rules, self.covariates = layout, rules, piece.covariates
        self.states = np.ascontiguousarray(piece.codes.T)
        self.observed = None if piece.observed is None else np.ascontiguousarray(piece.observed.T)
        self.design = layout.design(self.states, piece.covariates)
        self.plain = piece.observed is None and bool((rows.mass == 1).all())
        # Single precision serves where no weight can overflow it, and no covariate cancels in it.
        counted = (rows.weight == 1).all() and rows.frequency.max(initial=0) < 2**10
        self.single = np.float32 if counted and not layout.covariates else np.float64

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        family = self.layout.family
        general = FieldBlock(family, self.states.T, self.rows, self.rules, None, self.covariates)
        for variable, batch in enumerate(general.cliques(theta, order)):
            weight = 1.0 if self.observed is None else self.observed[variable].astype(float)
            yield replace(batch, weight=weight)

    def curvatures(self, theta: Floats) -> Iterator[Curvature]:
        layout, design = self.layout, np.ascontiguousarray(self.design.T, float)
        table, index = layout.table(theta).T, layout.index.T
        for group in conditional_groups(layout, self.rules):
            log_odds = group.log_odds(table[group.features], design.T)
            _, slopes, second = scored(group.rule, self.states[group.variables], log_odds, 2)
            if self.observed is not None:
                known = self.observed[group.variables, None]
                slopes, second = slopes * known, second * known[:, None]
            for member, own in enumerate(index[group.features]):
                used = own[0] >= 0
                # Products of small matrices are far quicker if each is contiguous.
                slope, curved = (np.ascontiguousarray(x[member].T) for x in (slopes, second))
                yield Curvature(group.jacobian(design, used), slope, curved, own[:, used].ravel())

    def mass(self, group: ConditionalGroup) -> Floats:
        """(g or 1, rows): the multiplier of each cell's score."""
        mass = self.rows.mass[None]
        return mass if self.observed is None else mass * self.observed[group.variables]

    def margins(self, group: ConditionalGroup) -> Floats:
        """For each variable, its observed cells and then the mass of each state."""
        states, mass = self.states[group.variables], self.mass(group)
        cells = np.broadcast_to(mass > 0, states.shape) @ self.rows.frequency
        each = [np.vecdot(states == x, mass) for x in range(group.odds + 1)]
        return np.column_stack([cells, *each])

    def _slopes(self, group: ConditionalGroup, coefficients: Floats, design: Floats) -> Derivatives:
        given = group.rule, self.states[group.variables], group.log_odds(coefficients, design)
        return scored_in_place(*given) if group.quick else scored(*given, 1)

    def expansion(
        self, group: ConditionalGroup, coefficients: Floats, precision: type = np.float64
    ) -> Floats:
        """For each variable, its total score and then its flattened gradient.

        A lower ``precision`` is used only where it saves time and is safe.
        """
        kind = self.single if precision is np.float32 and group.quick else np.float64
        design: Floats = self.design.astype(kind, copy=False)
        score, slopes, _ = self._slopes(group, coefficients, design)
        if not self.plain:
            mass: Floats = self.mass(group).astype(kind)
            score, slopes = score * mass, slopes * mass[:, None]
        sums = np.empty((len(score), 1 + coefficients[0].size))
        sums[:, 0] = score.sum(axis=1, dtype=float)
        sums[:, 1:] = group.gradient(slopes, design).reshape(len(score), -1)
        return sums

    def saturation(self, group: ConditionalGroup, coefficients: Floats, slope: float) -> Floats:
        """For each variable, its total score and whether a cell has a state with less slope."""
        design, mass, sums = self.design.astype(float), self.mass(group), []
        mass = np.broadcast_to(mass, (len(coefficients), len(self.rows)))
        for some in chunks(len(coefficients), 32):  # Keeps the temporaries in cache.
            score, slopes, _ = self._slopes(group.take(some), coefficients[some], design)
            least = np.abs(slopes[:, 0])
            if slopes.shape[1] > 1:
                least = np.minimum(np.abs(slopes).min(axis=1), np.abs(slopes.sum(axis=1)))
            flat = (least * mass[some] < slope) & (mass[some] > 0)
            sums.append(np.column_stack([np.vecdot(score, mass[some]), flat.any(axis=1)]))
        return np.concatenate(sums)

    def second_derivatives(
        self, group: ConditionalGroup, coefficients: Floats, design: Floats, expected: bool
    ) -> Floats:
        """(g, k, k, rows): each cell's curvature in its log-odds, times its mass."""
        rule, states, k = group.rule, self.states[group.variables], group.odds
        log_odds = group.log_odds(coefficients, design)
        if isinstance(rule, Log):
            second = information(log_odds)
        elif expected:
            p = softmax(with_reference(log_odds.swapaxes(1, 2)))[:, None, None]
            each = (scored(rule, np.full_like(states, x), log_odds, 2) for x in range(k + 1))
            second = sum((p[..., x] * one.hessian for x, one in enumerate(each)), np.zeros(1))
        else:
            second = scored(rule, states, log_odds, 2).hessian
        if not self.plain:
            second = second * self.mass(group).astype(design.dtype)[:, None, None]
        return np.asarray(second, design.dtype)

    def moments(self, groups: Sequence[ConditionalGroup], table: Floats) -> Floats:
        """Three squares of the design's width, with cells weighted by their expected curvature.

        They hold the Hessian in the fields; a row of weighted sums of the design for each variable;
        and the design's products, with each row weighted by the total over its variables.
        """
        design: Floats = self.design.astype(self.single)
        sums = np.zeros((3, len(design), len(design)))
        total = np.zeros(len(self.rows), design.dtype)
        for group in groups:
            second, own = (
                self.second_derivatives(group, table.T[group.features], design, True),
                group.features,
            )
            sums[0, own[:, :, None], own[:, None, :]] = second.sum(axis=3)
            weights = np.trace(second, axis1=1, axis2=2)
            sums[1, group.variables] = weights @ design.T
            total += weights.sum(axis=0)
        sums[2] = (design * total) @ design.T
        return sums

    def curvature(
        self,
        group: ConditionalGroup,
        coefficients: Floats,
        columns: tuple[Ints, Bools],
        precision: type = np.float64,
        expected: bool = False,
    ) -> Floats:
        """(g, r·m, r·m): each variable's Hessian in its own ``packed`` columns of the design.

        With ``expected``, each cell's curvature is averaged over its fitted distribution. A proper
        rule then gives a positive semi-definite matrix, even if it is not convex.
        """
        design: Floats = self.design.astype(self.single if precision is np.float32 else float)
        second = self.second_derivatives(group, coefficients, design, expected)
        (g, k, _, rows), (places, used) = second.shape, columns
        r, m = group.features.shape[1], places.shape[1]
        hessian: Floats = np.zeros((g, r, m, r, m))
        if group.scores is not None:
            mixed = group.in_local_fields(second.reshape(g, k, -1)).reshape(g, k, rows)
            border = np.zeros((g, group.basis.shape[1], len(design)))
            border[:] = group.basis.T @ (mixed @ design.T)
            border[..., group.fields] = group.basis.T @ second.sum(axis=3) @ group.basis / 2
            picks = places[:, :, None] == np.arange(len(design))[group.fields]
            half = picks @ np.take_along_axis(border, places[:, None], axis=2)
            hessian[:, 0, :, 0] = half + half.swapaxes(1, 2)
            second = group.in_local_fields(mixed)[:, None]
        counts = used.sum(axis=1)
        order = np.argsort(counts)  # Variables with like numbers of columns waste least padding.
        for part in chunks(g, max(1, 2 * CELLS // (m * rows))):
            some = order[part]
            own = slice(counts[some[-1]])
            picked = design[places[some, own]]
            for a in range(r):
                for b in range(a + 1):
                    square = (picked * second[some, a, b, None]) @ picked.swapaxes(1, 2)
                    hessian[some, a, own, b, own] += square
                    if a != b:
                        hessian[some, b, own, a, own] = square
        return hessian.reshape(g, r * m, r * m)

    def row_gradients(self, theta: Floats) -> Floats:
        layout, design = self.layout, self.design.astype(float)
        table, local = layout.table(theta).T, np.empty((layout.width, len(self.rows)))
        fields = np.empty((layout.field_count, len(self.rows)))
        for group in conditional_groups(layout, self.rules):
            slopes = self._slopes(group, table[group.features], design).gradient
            if self.observed is not None:
                slopes = slopes * self.observed[group.variables, None]
            local[group.features] = group.in_local_fields(slopes)
            own = slopes if group.scores is None else group.basis.T @ slopes
            fields[np.isin(layout.field_owner, group.variables)] = own.reshape(-1, len(self.rows))
        (predictor, feature), (left, right) = layout.places, layout.pairs
        gradients = np.empty((len(feature), len(self.rows)))
        step = max(1, 2**15 // max(len(self.rows), 1))  # Each step's products stay in the cache.
        for part in chunks(len(feature), step):
            np.multiply(local[feature[part]], design[predictor[part]], out=gradients[part])
        gradients[: len(fields)] = fields
        coupled = np.arange(len(feature))[layout.coupled]
        for part in chunks(len(coupled), step):
            gradients[coupled[part]] += local[left[part]] * design[1 + right[part]]
        return np.asarray(gradients.T)


Blocks: TypeAlias = Partitions[Sequence[NetworkBlock]]


def blocks_of(piece: Coded, layout: NetworkLayout, rules: Sequence[Rule]) -> Sequence[NetworkBlock]:
    """Cut rows into blocks of equal size, which does not depend on the number of threads."""
    rows, odds = len(piece.codes), layout.indicators.width
    count = math.ceil(rows / max(256, CELLS // odds))
    if 2 * rows * odds > CELLS:
        count += count % 2  # Two cores then finish together.
    parts = chunks(rows, math.ceil(rows / count) if rows else 1)
    return [NetworkBlock(piece.take(part), layout, rules) for part in parts]


def add_up(blocks: Blocks, method: Callable[..., Floats], *args: Any) -> Floats:
    """The sum of a method's results over all blocks, in their order."""
    return np.asarray(blocks.sum(_add_up, method, args))


def _add_up(blocks: Sequence[NetworkBlock], method: Callable[..., Floats], args: Any) -> Any:
    def one(block: NetworkBlock) -> Floats:
        with np.errstate(all="ignore"):  # Solvers step back from overflow.
            return method(block, *args)

    total: Any = 0.0
    with np.errstate(all="ignore"):
        for wave in chunks(len(blocks), 8 * thread_count()):
            total = sum(parallel_map(one, blocks[wave]), total)
    return total
