"""The kernel: rows of a network, scored on each variable's distribution given the rest.

Arrays here run over rows along their last axis, so that each variable's values are contiguous.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from propriety._base.partitions import Partitions
from propriety._base.threads import chunks, parallel_map, thread_count
from propriety._base.types import Bools, Floats, Ints
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques, Curvature
from propriety.models.fields.family import FieldBlock
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout
from propriety.rules.base import NOT_ASKED, Derivatives, Rule
from propriety.rules.categorical import Brier, Log
from propriety.rules.simplex import softmax

_CELLS = 2**17  # In single precision, a block's log-odds then stay in a core's cache.


@dataclass(frozen=True, eq=False)
class ConditionalGroup:
    """g variables with the same rule and k + 1 states, which one call can score.

    Their coefficients are a (g, k, features + 1) array: the columns of W that give their log-odds.

    Attributes:
        features: (g, k): the features of each.
    """

    rule: Rule
    variables: Ints
    features: Ints

    def take(self, members: Any) -> ConditionalGroup:
        """Some of the variables."""
        return replace(self, variables=self.variables[members], features=self.features[members])

    def batches(self, columns: int) -> list[slice]:
        """Runs of variables whose Hessians in so many columns take a few megabytes together."""
        g, k = self.features.shape
        return chunks(g, max(1, 2**20 // (k * columns) ** 2))


def conditional_groups(layout: NetworkLayout, rules: Sequence[Rule]) -> list[ConditionalGroup]:
    """Group the variables, given the rule of each."""
    members: dict[tuple[int, int], list[int]] = {}
    for variable, rule in enumerate(rules):
        members.setdefault((id(rule), layout.sizes[variable]), []).append(variable)
    return [
        ConditionalGroup(
            rules[group[0]], np.array(group), layout.starts[group, None] + np.arange(size - 1)
        )
        for (_, size), group in members.items()
    ]


def packed(used: Bools) -> tuple[Ints, Bools]:
    """The true columns of each row, padded to one length, and which entries are not padding."""
    columns = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max()]
    return columns, np.take_along_axis(used, columns, axis=1)


def with_reference(log_odds: Floats) -> Floats:
    """Log-weights of all states, from log-odds against the first along the last axis."""
    return np.concatenate([np.zeros((*log_odds.shape[:-1], 1)), log_odds], axis=-1)


def _scored(rule: Rule, states: Ints, log_odds: Floats, order: int) -> Derivatives:
    """Scores (g, rows), slopes (g, k, rows) and curvatures (g, k, k, rows) in the log-odds."""
    log_odds = log_odds.astype(float, copy=False)
    if log_odds.shape[1] == 1:
        score, slope, second = rule._from_log_odds(states == 1, log_odds[:, 0], order)
        return Derivatives(
            score,
            slope[:, None] if order > 0 else NOT_ASKED,
            second[:, None, None] if order > 1 else NOT_ASKED,
        )
    log_weights = with_reference(log_odds.swapaxes(1, 2))
    score, slope, second = rule._from_log_weights(states.astype(np.intp), log_weights, order)
    return Derivatives(
        score,
        slope[..., 1:].swapaxes(1, 2) if order > 0 else NOT_ASKED,
        np.moveaxis(second[..., 1:, 1:], 1, 3) if order > 1 else NOT_ASKED,
    )


def _is_quick(group: ConditionalGroup) -> bool:
    return group.features.shape[1] == 1 and isinstance(group.rule, Log | Brier)


def _scored_in_place(rule: Rule, states: Ints, log_odds: Floats) -> Derivatives:
    """``_scored`` to order 1 for binary variables, with one exponential and no branches."""
    sign = (1 - 2 * states).astype(log_odds.dtype)
    miss = log_odds[:, 0]
    miss *= sign
    np.exp(miss, out=miss)  # The odds against what happened.
    total = miss + 1
    miss /= total
    sign *= miss
    if isinstance(rule, Log):
        return Derivatives(np.log(total, out=total), sign[:, None])
    sign *= miss
    sign /= total
    sign *= 2
    return Derivatives(np.square(miss, out=miss), sign[:, None])


class NetworkBlock(Block):
    """Complete rows of states.

    Args:
        observed: Which cells are data. The others were imputed: they condition their neighbours,
            and are not scored themselves.
    """

    def __init__(
        self,
        codes: Ints,
        rows: Rows,
        layout: NetworkLayout,
        rules: Sequence[Rule],
        observed: Bools | None = None,
    ) -> None:
        super().__init__(rows)
        self.layout, self.rules = layout, rules
        self.states = np.ascontiguousarray(codes.T)
        self.observed = None if observed is None else np.ascontiguousarray(observed.T)
        self.design = layout.design(self.states)
        self.plain = observed is None and bool((rows.mass == 1).all())

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        general = FieldBlock(self.layout.family, self.states.T, self.rows, self.rules)
        for variable, batch in enumerate(general.cliques(theta, order)):
            scored = 1.0 if self.observed is None else self.observed[variable].astype(float)
            yield replace(batch, weight=scored)

    def curvatures(self, theta: Floats) -> Iterator[Curvature]:
        layout, design = self.layout, np.ascontiguousarray(self.design.T, float)
        table, index = layout.table(theta).T, layout.index.T
        for group in conditional_groups(layout, self.rules):
            log_odds = self._log_odds(table[group.features], design.T)
            _, slopes, second = _scored(group.rule, self.states[group.variables], log_odds, 2)
            if self.observed is not None:
                scored = self.observed[group.variables, None]
                slopes, second = slopes * scored, second * scored[:, None]
            picks = np.eye(group.features.shape[1])[:, :, None]
            for member, own in enumerate(index[group.features]):
                used = own[0] >= 0
                jacobian = design.compress(used, axis=1)[:, None]
                if len(picks) > 1:
                    jacobian = (picks * jacobian[:, None]).reshape(len(design), len(picks), -1)
                yield Curvature(jacobian, slopes[member].T, second[member].T, own[:, used].ravel())

    def mass(self, group: ConditionalGroup) -> Floats:
        """(g or 1, rows): the multiplier of each cell's score."""
        mass = self.rows.mass[None]
        return mass if self.observed is None else mass * self.observed[group.variables]

    def _log_odds(self, coefficients: Floats, design: Floats) -> Floats:
        g, k, width = coefficients.shape
        return (coefficients.reshape(g * k, width) @ design).reshape(g, k, -1)

    def _slopes(self, group: ConditionalGroup, coefficients: Floats, design: Floats) -> Derivatives:
        rule, states = group.rule, self.states[group.variables]
        log_odds = self._log_odds(coefficients, design)
        if _is_quick(group):
            return _scored_in_place(rule, states, log_odds)
        return _scored(rule, states, log_odds, 1)

    def expansion(
        self, group: ConditionalGroup, coefficients: Floats, precision: type = np.float64
    ) -> Floats:
        """For each variable, its total score and then its flattened gradient.

        A lower ``precision`` is used only where it saves time and weights cannot overflow it.
        """
        g, k, _ = coefficients.shape
        kind = precision if self.plain and _is_quick(group) else np.float64
        design: Floats = self.design.astype(kind)
        score, slopes, _ = self._slopes(group, coefficients.astype(kind), design)
        if not self.plain:
            mass = self.mass(group)
            score, slopes = score * mass, slopes * mass[:, None]
        sums = np.empty((g, 1 + coefficients[0].size))
        sums[:, 0] = score.sum(axis=1)
        sums[:, 1:] = (slopes.reshape(g * k, -1) @ design.T).reshape(g, -1)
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

    def _second_derivatives(
        self, group: ConditionalGroup, coefficients: Floats, design: Floats, expected: bool
    ) -> Floats:
        rule, states, k = group.rule, self.states[group.variables], coefficients.shape[1]
        log_odds = self._log_odds(coefficients.astype(design.dtype), design)
        if isinstance(rule, Log) and k == 1:
            odds = np.exp(-np.abs(log_odds, out=log_odds), out=log_odds)[:, None]
            second = odds / np.square(odds + 1)
        elif expected and not isinstance(rule, Log):
            p = softmax(with_reference(log_odds.swapaxes(1, 2)))[:, None, None]
            each = (_scored(rule, np.full_like(states, x), log_odds, 2) for x in range(k + 1))
            second = sum((p[..., x] * one.hessian for x, one in enumerate(each)), np.zeros(1))
        else:
            second = _scored(rule, states, log_odds, 2).hessian
        if not self.plain:
            second = second * self.mass(group)[:, None, None]
        return np.asarray(second, design.dtype)

    def moments(self, groups: Sequence[ConditionalGroup], table: Floats) -> Floats:
        """Three squares of the design's width, with cells weighted by their expected curvature.

        They hold the Hessian in the fields; a row of weighted sums of the design for each variable;
        and the design's products, with each row weighted by the total over its variables.
        """
        design: Floats = self.design.astype(np.float32 if self.plain else float)
        sums = np.zeros((3, len(design), len(design)))
        total = np.zeros(len(self.rows), design.dtype)
        for group in groups:
            second, own = (
                self._second_derivatives(group, table.T[group.features], design, True),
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
        """(g, k·m, k·m): each variable's Hessian in its own ``packed`` columns of the design.

        With ``expected``, each cell's curvature is averaged over its fitted distribution. A proper
        rule then gives a positive semi-definite matrix, even if it is not convex.
        """
        design: Floats = self.design.astype(precision)
        second, (places, used) = (
            self._second_derivatives(group, coefficients, design, expected),
            columns,
        )
        (g, k, _, rows), m = second.shape, places.shape[1]
        hessian: Floats = np.zeros((g, k, m, k, m), precision)
        counts = used.sum(axis=1)
        order = np.argsort(counts)  # Variables with like numbers of columns waste least padding.
        for part in chunks(g, max(1, 2 * _CELLS // (m * rows))):
            some = order[part]
            own = slice(counts[some[-1]])
            picked = design[places[some, own]]
            for a in range(k):
                for b in range(a + 1):
                    square = (picked * second[some, a, b, None]) @ picked.swapaxes(1, 2)
                    hessian[some, a, own, b, own] = hessian[some, b, own, a, own] = square
        return hessian.reshape(g, k * m, k * m)

    def leverage_gradient(
        self, group: ConditionalGroup, coefficients: Floats, places: Ints, inverses: Floats
    ) -> Floats:
        """The gradient of ½ ln det I in each variable's coefficients, where I is its information.

        ``inverses`` holds each I⁻¹, shaped as ``curvature`` gives I for the columns ``places``. A
        row with design Z, probabilities p and V = diag(p) - ppᵀ has L = Z I⁻¹Zᵀ, and adds
        ½ V(diag L - 2Lp) to the slopes of its log-odds. For two states that is h(½ - p), where
        h = VL is the row's leverage.
        """
        design, (g, k, _), m = self.design.astype(float), coefficients.shape, places.shape[1]
        log_odds = self._log_odds(coefficients, design)
        p = softmax(with_reference(log_odds.swapaxes(1, 2)))[..., 1:].swapaxes(1, 2)
        inverses, terms = inverses.reshape(g, k, m, k, m), np.zeros_like(log_odds)
        for some in chunks(g, max(1, 2 * _CELLS // (m * len(self.rows)))):
            picked = design[places[some]]
            for a in range(k):
                for b in range(a + 1):
                    entry = np.einsum("gmr,gmr->gr", inverses[some, a, :, b] @ picked, picked)
                    terms[some, a] += entry * ((a == b) - 2 * p[some, b])
                    if a != b:
                        terms[some, b] -= 2 * entry * p[some, a]
        slopes = p * (terms - (p * terms).sum(axis=1, keepdims=True)) * self.mass(group)[:, None]
        return np.asarray(slopes @ design.T / 2)

    def row_gradients(self, theta: Floats) -> Floats:
        layout, design = self.layout, self.design.astype(float)
        table, slopes = layout.table(theta).T, np.empty((layout.width, len(self.rows)))
        for group in conditional_groups(layout, self.rules):
            slopes[group.features] = self._slopes(group, table[group.features], design).gradient
        if self.observed is not None:
            slopes *= self.observed[layout.owner]
        left, right = layout.pairs
        gradients = slopes[np.concatenate([np.arange(layout.width), left])]
        gradients[layout.width :] *= self.design[1 + right]
        gradients[layout.width :] += slopes[right] * self.design[1 + left]
        return np.asarray(gradients.T)


Blocks: TypeAlias = Partitions[Sequence[NetworkBlock]]


def blocks_of(piece: Coded, layout: NetworkLayout, rules: Sequence[Rule]) -> Sequence[NetworkBlock]:
    """Cut rows into blocks of equal size, which does not depend on the number of threads."""
    rows = len(piece.codes)
    count = math.ceil(rows / max(256, _CELLS // layout.width))
    if 4 * rows * layout.width > _CELLS:
        count += count % 2  # Two cores then finish together.
    parts = (piece.take(part) for part in chunks(rows, math.ceil(rows / count) if rows else 1))
    return [NetworkBlock(part.codes, part.rows, layout, rules, part.observed) for part in parts]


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
