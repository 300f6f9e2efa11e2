"""Learning the graph: a lasso path for each variable, cut where the extended BIC is lowest.

For binary variables under the log score this is eLasso, with glmnet's standardisation, penalties
and stopping rule. A neighbour with several states enters as a group, whose norm is the standard
deviation of its contribution to the centred log-weights; no reference state is favoured by that.
The paths of many variables advance together, each by Newton steps on its non-zero groups.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.progress import progress
from propriety._base.types import Bools, Floats, Ints
from propriety.models.fields.network.block import (
    Blocks,
    ConditionalGroup,
    NetworkBlock,
    add_up,
    conditional_groups,
    packed,
)
from propriety.models.fields.network.layout import NetworkLayout
from propriety.rules.base import Rule
from propriety.rules.categorical import log

_PENALTIES = 100
_TOLERANCE = 1e-4  # On the optimality conditions, relative to the penalty; glmnet's is looser.
_RIDGE = 1e-6  # Relative, and just above the rounding of single precision.
_PATIENCE = 200  # Steps at one penalty.


@dataclass(frozen=True)
class Selection:
    """Each variable's own regression on the others, at its chosen penalty, in the 0/1 coding.

    Attributes:
        intercepts: One a feature: IsingFit's thresholds. They belong to no joint model.
        slopes: (features, features), with a row for each response.
        penalty: Each variable's λ, on the scale of its mean score, as in glmnet.
        unfinished: The variables whose path ended early, at a penalty where it did not converge.
    """

    intercepts: Floats
    slopes: Floats
    penalty: Floats
    unfinished: Bools

    def couplings(self, layout: NetworkLayout, combine: str) -> Floats:
        """The mean of each pair's two slopes, where both (``"and"``) or either is not zero."""
        chosen = layout.block_sums(np.abs(self.slopes)) > 0
        edges = chosen & chosen.T if combine == "and" else chosen | chosen.T
        return np.asarray(
            (self.slopes + self.slopes.T) / 2 * edges[np.ix_(layout.owner, layout.owner)]
        )


def select(blocks: Blocks, layout: NetworkLayout, rules: Sequence[Rule], gamma: float) -> Selection:
    """Choose each variable's neighbours among those that the layout allows."""
    count, width = len(layout.sizes), layout.width
    table, penalty = np.zeros((width, width + 1)), np.zeros(count)
    unfinished, done = np.zeros(count, bool), 0
    moments = add_up(blocks, _moments)
    with progress("Learning the graph") as advance:
        for whole in conditional_groups(layout, rules):
            for responses in map(whole.take, whole.batches((width + 2) // 2)):
                paths = _Paths(blocks, responses, _Norm(layout, moments, responses), gamma)
                paths.follow()
                table[responses.features] = paths.chosen
                penalty[responses.variables] = paths.chosen_penalty
                unfinished[responses.variables] = paths.unfinished
                done += len(responses.variables)
                advance(done / count)
    return Selection(table[:, 0], table[:, 1:], penalty, unfinished)


def _moments(block: NetworkBlock) -> Floats:
    return np.asarray((block.design * block.rows.mass) @ block.design.T)


def _margins(block: NetworkBlock, responses: ConditionalGroup) -> Floats:
    """For each variable, its observed cells and then the mass of each state."""
    states, mass = block.states[responses.variables], block.mass(responses)
    cells = np.broadcast_to(mass > 0, states.shape) @ block.rows.frequency
    each = [((states == x) * mass).sum(axis=1) for x in range(responses.features.shape[1] + 1)]
    return np.column_stack([cells, *each])


class _Norm:
    """The norms of groups of coefficients. Every column of the design shows its group's value."""

    def __init__(self, layout: NetworkLayout, moments: Floats, responses: ConditionalGroup) -> None:
        k = responses.features.shape[1]
        self.layout, self.means = layout, moments[0] / moments[0, 0]
        self.group = np.concatenate([[0], layout.owner + 1])
        self.starts = np.concatenate([[0], layout.starts[:-1] + 1])
        self.scalar = layout.width == len(layout.sizes)
        # A group with more states has more to gain by chance, so its penalty is larger.
        self.weight = np.concatenate([[0.0], np.sqrt(layout.sizes - 1)[layout.owner]])
        spread = moments / moments[0, 0] - np.outer(self.means, self.means)
        self.across = spread * np.equal.outer(self.group, self.group)
        self.across[0, 0] = 1.0
        self.within = 2 * (np.eye(k) - 1 / (k + 1))  # 1 for the log-odds of two states.
        self.inverses = np.linalg.inv(self.within), np.linalg.inv(self.across)

    def inner(self, left: Floats, right: Floats) -> Floats:
        products = (left * right).sum(axis=1)
        if self.scalar:
            return np.asarray(products)
        return np.add.reduceat(products, self.starts, axis=1)[:, self.group]

    def _times(self, within: Floats, values: Floats, across: Floats) -> Floats:
        return values * np.diag(across) if self.scalar else within @ values @ across

    def of(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The norms, and their gradients where they are not zero."""
        weighted = self._times(self.within, coefficients, self.across)
        norms = np.sqrt(self.inner(coefficients, weighted))
        return norms, weighted / np.where(norms > 0, norms, 1.0)[:, None]

    def dual(self, gradient: Floats) -> Floats:
        """Dual norms. By the KKT conditions, a group stays at zero while λ is at least its own."""
        solved = self._times(self.inverses[0], gradient, self.inverses[1])
        return np.sqrt(self.inner(gradient, solved))

    def centred(self, gradient: Floats) -> Floats:
        """The gradient as it would be if the predictors had mean 0."""
        centred = gradient - gradient[..., :1] * self.means
        centred[..., 0] = gradient[..., 0]
        return np.asarray(centred)

    def total(self, coefficients: Floats) -> Floats:
        return np.asarray(self.of(coefficients)[0][:, self.starts] @ self.weight[self.starts])


class _Paths:
    """The paths of a group of variables. Arrays have a row for each; ``who`` picks some."""

    def __init__(
        self, blocks: Blocks, responses: ConditionalGroup, norm: _Norm, gamma: float
    ) -> None:
        self.blocks, self.responses, self.norm = blocks, responses, norm
        layout, (g, k), everyone = norm.layout, responses.features.shape, slice(None)
        self.allowed = np.ones((g, layout.width + 1), bool)
        self.allowed[:, 1:] = layout.adjacent[responses.variables][:, layout.owner]
        margins = add_up(blocks, _margins, responses)
        self.n, self.mass = margins[:, 0], margins[:, 1:].sum(axis=1)
        self.at = np.zeros((g, k, layout.width + 1))
        self.at[..., 0] = np.log(margins[:, 2:] / margins[:, 1:2])
        self.score, self.gradient = self._expand(everyone, self.at)
        dual = norm.dual(norm.centred(self.gradient))[:, 1:] / norm.weight[1:]
        self.penalty = (dual * self.allowed[:, 1:]).max(axis=1)
        shortest = np.where(self.n < self.allowed.sum(axis=1) - 1, 1e-2, 1e-4)
        self.shrink = shortest ** (1 / (_PENALTIES - 1))
        rivals = np.maximum(layout.adjacent[responses.variables].sum(axis=1), 1)
        self.cost, self.search_cost = np.log(self.n), 2 * gamma * np.log(rivals)
        self.null = self._deviance(everyone)
        self.deviance, self.best, self.floor = self.null.copy(), self.null.copy(), self._floor()
        self.chosen, self.chosen_penalty = self.at.copy(), self.penalty.copy()
        self.live, self.unfinished = self.penalty > 1e-12, np.zeros(g, bool)
        self.passed, self.tries = np.ones(g, int), np.zeros(g, int)
        self.penalty, self.freedom = self.penalty * self.shrink, np.zeros(g)

    def _expand(
        self, who: Ints | slice, at: Floats, rule: Rule | None = None
    ) -> tuple[Floats, Floats]:
        """Mean scores and their gradients."""
        responses = replace(self.responses.take(who), rule=rule or self.responses.rule)
        sums = add_up(self.blocks, NetworkBlock.expansion, responses, at) / self.mass[who, None]
        return sums[:, 0], sums[:, 1:].reshape(at.shape)

    def _hessian(
        self,
        who: Ints,
        at: Floats,
        columns: tuple[Ints, Bools],
        rule: Rule,
        curved: Floats | int = 0,
    ) -> Floats:
        """A Hessian that is positive definite once the penalty's ``curved`` is added.

        It only sets the direction of a step, so single precision is enough. Steps with the expected
        curvature converge slowly, so it is used only where the observed one is not positive.
        """
        responses, method = replace(self.responses.take(who), rule=rule), NetworkBlock.curvature
        sums = add_up(self.blocks, method, responses, at, columns, np.float32)
        mass = self.mass[who, None, None]
        if not rule.convex:
            whole = _masked(sums / mass + curved, np.tile(columns[1], at.shape[1]))
            values = np.linalg.eigvalsh(whole)
            if (bad := values[:, 0] <= 0).any():
                own = columns[0][bad], columns[1][bad]
                sums[bad] = add_up(
                    self.blocks, method, responses.take(bad), at[bad], own, float, True
                )
        return np.asarray(sums / mass)

    def _deviance(self, who: Ints | slice) -> Floats:
        """EBIC is calibrated for the likelihood, so that judges the path of any rule."""
        own = self.responses.rule == log
        return (
            2 * self.n[who] * (self.score[who] if own else self._expand(who, self.at[who], log)[0])
        )

    def _floor(self) -> Floats:
        """A deviance that no path goes below: that with no penalty, or 0 if it is hard to reach."""
        floor, k = np.zeros(len(self.n)), self.at.shape[1]
        who = np.flatnonzero(self.n > 10 * k * self.allowed.sum(axis=1))
        at = self.at[who]
        for _ in range(8):
            if not len(who):
                break
            score, gradient = self._expand(who, at, log)
            columns, used = packed(self.allowed[who])
            slope = _flat(gradient, columns)
            step = _solve(self._hessian(who, at, (columns, used), log), slope, np.tile(used, k))
            fall, deviance = self.n[who] * (slope * step).sum(axis=1), 2 * self.n[who] * score
            near = fall < 2  # Newton's estimate of what is left is then well within a factor of 3.
            floor[who[near]] = (deviance - 3 * fall)[near]
            going = ~near & (deviance <= self.null[who] * (1 + 1e-9))
            who, at = who[going], (at - _spread(step, columns, at.shape))[going]
        return floor

    def follow(self) -> None:
        """Take every path to its end."""
        while self.live.any():
            who = np.flatnonzero(self.live)
            self._descend(who, self._direction(who))
            self.tries[who] += 1
            self._record(who[self._conditions(who)[2] <= _TOLERANCE * self.penalty[who]])
            self.unfinished |= self.tries > _PATIENCE
            self.live &= ~self.unfinished

    def _conditions(self, who: Ints) -> tuple[Floats, Floats, Floats]:
        """The groups' norms; the subgradient of each that is in or entering; the worst residual."""
        norm, gradient = self.norm, self.norm.centred(self.gradient[who])
        bar = self.penalty[who, None] * norm.weight
        (norms, units), dual = norm.of(self.at[who]), norm.dual(gradient)
        entering = (norms == 0) & (dual > bar) & self.allowed[who]
        units -= gradient * (entering / np.where(entering, dual, 1.0))[:, None]
        units[..., 0] = 0.0
        counted = entering | (norms > 0) | (norm.group == 0)
        return norms, units, (norm.dual(gradient + bar[:, None] * units) * counted).max(axis=1)

    def _direction(self, who: Ints) -> Floats:
        """Newton's step with each group kept on its side of zero: one that gets there stays."""
        norm, at, k = self.norm, self.at[who], self.at.shape[1]
        norms, units, _ = self._conditions(who)
        columns, used = packed(units.any(axis=1) | (norm.group == 0))
        each, free = np.tile(columns, k), np.tile(used, k)
        bar, group = self.penalty[who, None] * norm.weight[each], norm.group[each]
        radius, unit = np.take_along_axis(norms, each, axis=1), _flat(units, columns)
        same = group[:, :, None] == group[:, None, :]
        curved: Floats | int = 0
        if not norm.scalar:  # A group's norm is curved across its direction, though not along it.
            across = norm.across[each[:, :, None], each[:, None, :]]
            metric = across * np.kron(norm.within, np.ones((columns.shape[1],) * 2))
            curved = metric - same * unit[:, :, None] * unit[:, None, :]
            curved *= (bar / np.maximum(radius, 1e-4))[:, :, None]
        hessian = plain = self._hessian(who, at, (columns, used), self.responses.rule, curved)
        if not norm.scalar:
            hessian = plain + curved
        slope, start = _flat(self.gradient[who], columns) + bar * unit, _flat(at, columns)
        step, open_ = np.zeros_like(slope), np.arange(len(who))
        while len(open_):
            h, here, moving = hessian[open_], step[open_], free[open_]
            move = -_solve(h, slope[open_] + (h @ here[..., None])[..., 0], moving)
            radial = np.stack([here, move], axis=-1) * unit[open_, :, None]
            if not norm.scalar:
                radial = same[open_] @ radial
            room, inward = np.maximum(radius[open_] + radial[..., 0], 0), -radial[..., 1]
            crosses = moving & (inward > room)
            share = np.where(crosses, room / np.where(crosses, inward, 1.0), 1.0)
            first = share.min(axis=1, keepdims=True)
            stopped = crosses & (share <= first * (1 + 1e-9))
            step[open_] = np.where(stopped, -start[open_], here + first * move)
            free[open_] &= ~stopped
            open_ = open_[crosses.any(axis=1)]
        if not norm.scalar:
            if not self.responses.rule.convex:  # Directions of negative curvature add no freedom.
                values, vectors = np.linalg.eigh(_masked(plain, free))
                plain = (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2)
            shares = np.linalg.solve(_masked(plain + curved, free), _masked(plain, free))
            self.freedom[who] = (np.einsum("gii->gi", shares) * free).sum(axis=1) - k
        return _spread(step, columns, at.shape)

    def _descend(self, who: Ints, step: Floats) -> None:
        """Halve each step until it lowers the penalised score, give or take rounding."""
        bar = self.score[who] + self.penalty[who] * self.norm.total(self.at[who])
        for _ in range(30):
            at = self.at[who] + step
            score, gradient = self._expand(who, at)
            good = score + self.penalty[who] * self.norm.total(at) <= bar + 1e-13 * np.abs(bar)
            moved = who[good]
            self.at[moved], self.score[moved] = at[good], score[good]
            self.gradient[moved] = gradient[good]
            who, step, bar = who[~good], step[~good] / 2, bar[~good]
            if not len(who):
                return
        self.unfinished[who] = True

    def _record(self, who: Ints) -> None:
        """Judge solutions, and move on to the next penalty unless the path ends here."""
        if not len(who):
            return
        groups = (self.norm.of(self.at[who])[0][:, self.norm.starts[1:]] > 0).sum(axis=1)
        # A group that the penalty has shrunk has less freedom than its number of coefficients.
        freedom = groups if self.norm.scalar else np.maximum(self.freedom[who], groups)
        price = freedom * self.cost[who] + groups * self.search_cost[who]
        deviance = self._deviance(who)
        better = who[deviance + price < self.best[who]]
        self.chosen[better], self.chosen_penalty[better] = self.at[better], self.penalty[better]
        self.best[who] = np.minimum(self.best[who], deviance + price)
        self.passed[who] += 1
        gain = np.abs(self.deviance[who] - deviance) / self.null[who]
        level = (self.passed[who] >= 5) & ((gain < 1e-5) | (deviance < 1e-3 * self.null[who]))
        # No later point can win, even if it has lost two groups and a tenth of the rest.
        beaten = self.floor[who] + price * (0.9 - 2 / np.maximum(groups, 1)) > self.best[who]
        self.live[who] = ~(level | beaten) & (self.passed[who] < _PENALTIES)
        self.deviance[who], self.tries[who] = deviance, 0
        self.penalty[who] *= self.shrink[who]


def _flat(values: Floats, columns: Ints) -> Floats:
    """(g, k·m): each variable's own columns of a (g, k, features + 1) array."""
    return np.take_along_axis(values, columns[:, None], axis=2).reshape(len(values), -1)


def _spread(flat: Floats, columns: Ints, shape: tuple[int, ...]) -> Floats:
    values = np.zeros(shape)
    np.put_along_axis(values, columns[:, None], flat.reshape(*shape[:2], -1), axis=2)
    return values


def _masked(hessians: Floats, free: Bools) -> Floats:
    """The identity outside the free entries. A slight ridge lets collinear neighbours share."""
    matrices = hessians * (free[:, :, None] & free[:, None, :])
    diagonal = np.einsum("gii->gi", matrices)
    diagonal += np.where(free, _RIDGE * diagonal + 1e-16, 1.0)
    return np.asarray(matrices)


def _solve(hessians: Floats, gradients: Floats, free: Bools) -> Floats:
    return np.linalg.solve(_masked(hessians, free), (gradients * free)[..., None])[..., 0]
