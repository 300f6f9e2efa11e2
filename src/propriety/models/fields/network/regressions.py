"""Each variable's penalised regression on the others, with many variables advancing together.

The solver works in standardised coordinates z. There the predictors are centred, and a neighbour's
Euclidean norm is the standard deviation of its contribution to the centred log-weights, which
favours no reference state. Fields and covariates are not penalised.
"""

from __future__ import annotations

import numpy as np

from propriety._base.types import Bools, Floats, Ints
from propriety.models.fields.network.block import Blocks, NetworkBlock, add_up
from propriety.models.fields.network.conditionals import ConditionalGroup, packed
from propriety.models.fields.network.layout import NetworkLayout


class Standardised:
    """The design in standardised coordinates.

    Attributes:
        across: The matrix B such that X @ B is that design.
        products: Its mean products.
    """

    def __init__(self, blocks: Blocks, layout: NetworkLayout) -> None:
        self.layout, sums = layout, add_up(blocks, _products)
        second = sums / sums[0, 0]
        spread, self.across = second - np.outer(second[0], second[0]), np.eye(layout.height)
        starts, widths = 1 + layout.starts, np.append(layout.widths, len(layout.covariates))
        for width in np.unique(widths[widths > 0]):
            own = starts[widths == width, None] + np.arange(width)
            squares = own[:, :, None], own[:, None, :]
            values, vectors = np.linalg.eigh(spread[squares])
            real = values > 1e-13 * second[squares].max(axis=(1, 2))[:, None]
            self.across[squares] = vectors / np.sqrt(np.where(real, values, np.inf))[:, None]
        self.across[0, 1:] = -second[0, 1:] @ self.across[1:, 1:]
        self.products = self.across.T @ second @ self.across


def _products(block: NetworkBlock) -> Floats:
    design = block.design * np.sqrt(block.rows.mass)
    return np.asarray(design @ design.T)


class LassoRegressions:
    """The regressions of a group of variables. Arrays have a row for each; ``who`` picks some.

    Attributes:
        n: Each variable's observed cells.
        trial: The solution as the last step predicts it, in z.
        penalty: Each one's λ. At first it is so large that no neighbour enters.
        noise: The error of a gradient in single precision.
        violation: That of the KKT conditions before the last step.
        margin: How far the gradient is from changing which neighbours are in.
        predicted: The mean score at ``trial``.
        neighbours: How many are in at ``trial``.
    """

    def __init__(self, blocks: Blocks, responses: ConditionalGroup, design: Standardised) -> None:
        self.blocks, self.responses, self.across = blocks, responses, design.across
        layout, (g, r) = design.layout, responses.features.shape
        margins = add_up(blocks, NetworkBlock.margins, responses)
        self.n, self.mass = margins[:, 0], margins[:, 1:].sum(axis=1)
        self.allowed: Bools = layout.index.T[responses.features[:, 0]] >= 0
        self.starts, self.weights = _groups(layout, self.allowed, r)
        counts = np.maximum(
            margins[:, 1:], (self.mass / self.n)[:, None] / 2 * (margins[:, 1:] == 0)
        )
        start, log_odds = np.zeros((g, r, layout.height)), np.log(counts[:, 1:] / counts[:, :1])
        own = np.arange(layout.height) == 0
        if responses.scores is None:
            start[..., 0] = log_odds
        else:
            start[:, 0, responses.fields] = log_odds @ np.linalg.pinv(responses.basis).T
            own[responses.fields] = True
        # With no neighbours every row has the same curvature V, so the Hessian is V times moments.
        columns = packed(np.broadcast_to(own, self.allowed.shape))
        given = responses, start, columns, float, True
        null = add_up(blocks, NetworkBlock.curvature, *given) / self.mass[:, None, None]
        root = np.linalg.inv(np.linalg.cholesky(2 * (np.eye(r) - 1 / (r + 1)))).T
        values, vectors = np.linalg.eigh(root.T @ null[:, :r, :r] @ root)
        self.within = root @ vectors
        size = r * layout.height
        hessian = np.einsum("cd,gb,ab->gcadb", design.products, values, np.eye(r), order="C")
        self.hessian = hessian.reshape(g, size, size)
        if responses.scores is not None:
            self.hessian[:, responses.fields, responses.fields] = null[:, 1:, 1:]
        self.trial = np.linalg.solve(self.within, start).swapaxes(1, 2).reshape(g, size).copy()
        self.at, self.gradient = self.trial.copy(), np.zeros((g, size))
        self.score, self.penalty = np.full(g, np.inf), np.full(g, 1e100)
        self.noise, self.age, self._found = 4e-6 * values[:, -1], np.zeros(g, int), np.zeros((3, g))
        self.violation, (self.margin, self.predicted, self.neighbours) = np.zeros(g), self._found
        self.state = self.at, self.score, self.gradient, self.hessian, self.trial
        self.gauges = self.penalty, self.noise, self.violation, self._found, self.age

    def coefficients(self, who: Ints, z: Floats) -> Floats:
        """(g, r, height): the variables' columns of W."""
        columns = z.reshape(len(z), len(self.across), -1).swapaxes(1, 2)
        return np.asarray(self.within[who] @ columns @ self.across.T)

    def norms(self, values: Floats) -> Floats:
        """The norm of each group of coefficients."""
        return np.sqrt(np.add.reduceat(values**2, self.starts[:-1], axis=1))

    def refresh(self, who: Ints) -> None:
        """Measure the Hessians that have failed to finish a point in a few steps."""
        from propriety.models.fields.network.lasso_steps import STALE

        if len(stale := who[self.age[who] >= STALE]):
            self.measure(stale)

    def step(self, who: Ints, exact: bool = False) -> None:
        """One pass over the data, and one step. Single precision serves unless it is ``exact``."""
        from propriety.models.fields.network.lasso_steps import SLACK, accept_steps

        self.refresh(who)
        at, precision = self.coefficients(who, self.trial[who]), np.float64 if exact else np.float32
        sums = add_up(self.blocks, NetworkBlock.expansion, self.responses.take(who), at, precision)
        sums /= self.mass[who, None]
        with np.errstate(invalid="ignore"):  # The step is halved if it has overflowed.
            slopes = (sums[:, 1:].reshape(at.shape) @ self.across).swapaxes(1, 2) @ self.within[who]
        noise, slack = (1e-7 * self.noise, 1e-13) if exact else (self.noise, SLACK)
        given = who, sums[:, 0].copy(), slopes.reshape(len(who), -1), self.state, self.starts
        accept_steps(*given, self._penalties(who), noise, slack, self.violation)
        moved = who[self.violation[who] < np.inf]
        age = self.age[moved] + 1
        self.propose_steps(moved)
        self.age[moved] = age

    def _penalties(self, who: Ints) -> Floats:
        return np.asarray(self.weights[who] * np.maximum(self.penalty[who, None], 1e-300))

    def propose_steps(self, who: Ints) -> None:
        """Predict the solutions, as is needed after any change of penalty or Hessian."""
        from propriety.models.fields.network.lasso_steps import propose_steps

        self.age[who] = 0
        propose_steps(who, self.state, self.starts, self._penalties(who), self._found)

    def measure(self, who: Ints) -> None:
        """Compute the Hessian among the groups that are in, or at least halfway to entering.

        The others keep only their diagonal. Any negative curvature is taken as none.
        """
        weights, r = self.weights[who], self.within.shape[1]
        near = self.norms(self.gradient[who]) / np.where(weights > 0, weights, 1.0)
        near = (near >= self.penalty[who, None] / 2) | (self.norms(self.at[who]) > 0)
        working = np.repeat(near | (weights == 0), np.diff(self.starts), axis=1)[:, ::r]
        working &= self.allowed[who]
        working[:, 0] = True  # Centring needs the intercept's column.
        places, used = columns = packed(working)
        given = self.responses.take(who), self.coefficients(who, self.at[who]), columns
        sums = add_up(self.blocks, NetworkBlock.curvature, *given, np.float32)
        across = self.across[places[:, :, None], places[:, None]] * (
            used[:, :, None] & used[:, None]
        )
        change = np.einsum("gab,gcd->gacdb", self.within[who], across).reshape(sums.shape)
        squares = change.swapaxes(1, 2) @ sums @ change / self.mass[who, None, None]
        if not self.responses.rule.convex:
            values, vectors = np.linalg.eigh(squares)
            squares = (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2)
        for v, square, own in zip(who, squares, np.repeat(working, r, axis=1), strict=True):
            square, diagonal = square[: own.sum(), : own.sum()], np.diag(self.hessian[v])
            self.hessian[v] = np.diag(diagonal * square.trace() / diagonal[own].sum())
            # A ridge just above the rounding of single precision keeps it positive.
            ridge = 1e-6 * np.diag(square) + 1e-6 * self.noise[v]
            self.hessian[v][np.ix_(own, own)] = square + np.diag(ridge)
        self.propose_steps(who)

    def freedom(self, variable: int) -> float:
        """tr (H + C)⁻¹H over the penalised coefficients, where C is the penalty's curvature.

        A norm is curved across its direction, so a shrunken group has less freedom than its size.
        """
        z, sizes = self.trial[variable], np.diff(self.starts)
        radius = np.repeat(self.norms(z[None])[0], sizes)
        weight, group = (np.repeat(x, sizes) for x in (self.weights[variable], range(len(sizes))))
        own = np.flatnonzero((radius > 0) | (weight == 0))
        radius, hessian = np.maximum(radius[own], 1e-300), self.hessian[variable][np.ix_(own, own)]
        unit = z[own] / radius
        curved = np.eye(len(own)) - np.equal.outer(group[own], group[own]) * np.outer(unit, unit)
        curved *= (self.penalty[variable] * weight[own] / radius)[:, None]
        curved += 1e-3 * self.noise[variable] * np.eye(len(own))  # Collinear neighbours share.
        return float(np.vdot(np.linalg.inv(hessian + curved), hessian) - (weight == 0).sum())


def _groups(layout: NetworkLayout, allowed: Bools, r: int) -> tuple[Ints, Floats]:
    """Where each group starts in z, and its weight in each variable's penalty.

    A neighbour with more features has more to gain by chance, so its weight is larger. Each
    coefficient that is not penalised is a group of its own.
    """
    features = r * (1 + layout.starts)
    starts = np.r_[:r, features[:-1], features[-1] : r * layout.height + 1]
    weights = np.zeros(len(starts) - 1)
    weights[r : r + len(layout.sizes)] = np.sqrt(layout.widths)
    return starts, np.ascontiguousarray(np.where(allowed[:, starts[:-1] // r], weights, np.inf))
