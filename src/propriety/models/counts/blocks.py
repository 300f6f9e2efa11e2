"""Rows of counts, scored on the pairs of counts that hold them or on all counts at once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Bools, Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Cliques, Curvature, Totals
from propriety.fitting.jackknife import Regression, RegressionBlock
from propriety.fitting.matrices import diagonal_scale
from propriety.local.additive_rule import AdditiveRule
from propriety.local.pair_rule import PairRule, in_use, pair
from propriety.local.spaces.unlisted import Chain, ChainEdges
from propriety.models.counts.covariates import Covariates, weighted_product
from propriety.models.counts.families import Family, Poisson
from propriety.models.counts.whole import WholeClique
from propriety.rules.base import NOT_ASKED, Derivatives, Rule
from propriety.rules.binary import power
from propriety.rules.categorical import log


@dataclass(frozen=True)
class PairCliques:
    """A rule on the edges {y, y + 1}."""

    rule: AdditiveRule

    @classmethod
    def of(cls, rule: Rule) -> PairCliques:
        """A binary rule on every edge, or a rule that has its own edges."""
        if not isinstance(rule, AdditiveRule):
            return cls(pair(rule))
        if not isinstance(rule.neighbourhood, Chain) or rule.neighbourhood.low is None:
            raise InputError(f"Counts take a binary rule or pr.local.pair(...), not {rule.name}.")
        return cls(rule)

    @property
    def name(self) -> str:
        """The rule, with its edges."""
        return self.rule.name

    def under_log(self) -> PairCliques:
        """The log rule on the same edges, with the same weights."""
        assert isinstance(self.rule.neighbourhood, Chain)
        return PairCliques(PairRule(log, 0.0, weight=self.rule.neighbourhood.weight))

    def holds(self, counts: Floats) -> Bools:
        """Which of these counts lie on an edge in use."""
        distinct = np.unique(counts)
        return ~np.isin(counts, distinct[~in_use(self.rule, distinct.astype(np.int64))])

    def neighbours(self, y: Floats, trials: Floats) -> Bools:
        """(2, rows): whether each count shares a clique with a larger one, and with a smaller."""
        found = np.zeros((2, len(y)), bool)
        for _, held in self.rule.terms(y.astype(np.int64)):
            edge = held.take(held.family < trials[held.rows])
            found[edge.position, edge.rows] = True
        return found


Scoring: TypeAlias = PairCliques | WholeClique
"""A rule, and the cliques of counts that it is placed on."""


class CountBlock(RegressionBlock):
    """Counts with their covariates. A row's score depends on θ only through its few predictors."""

    def __init__(
        self, scoring: Scoring, family: Family, y: Floats, covariates: Covariates, rows: Rows
    ) -> None:
        super().__init__(rows)
        self.scoring, self.family, self.y, self.covariates = scoring, family, y, covariates

    def expanded(self, part: slice) -> CountBlock:
        """Some of the rows, with any factor's columns written out."""
        given = self.covariates.take(part).expanded()
        return count_block(self.scoring, self.family, self.y[part], given, self.rows.take(part))

    @abstractmethod
    def by_row(self, theta: Floats, order: int) -> Derivatives:
        """Each row's score, with derivatives (E, rows) and (E, E, rows) in its E predictors."""

    def totals(self, theta: Floats, order: int) -> Totals:
        mass = self.rows.mass
        with np.errstate(all="ignore"):
            score, gradient, hessian = self.by_row(theta, order)
            return Totals(
                float(mass @ score),
                self.covariates.gradient(mass * gradient) if order > 0 else NOT_ASKED,
                self.covariates.hessian(mass * hessian) if order > 1 else NOT_ASKED,
            )

    def row_scores(self, theta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.by_row(theta, 0).score

    def row_gradients(self, theta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.covariates.jacobian(self.by_row(theta, 1).gradient.T)

    def regression(self, theta: Floats) -> Regression:
        with np.errstate(all="ignore"):
            _, gradient, hessian = self.by_row(theta, 2)
        if self.family.has_size:
            # The jackknife then steps in 1/size, in which the score is nearly quadratic.
            hessian[-1, -1] += 2 * gradient[-1] / theta[-1]
        return Regression(self.covariates.matrices, self.covariates.columns, gradient, hessian)

    def curvatures(self, theta: Floats) -> Iterator[Curvature]:
        found = self.regression(theta)
        yield Curvature(self.covariates.design(), found.slopes.T, found.second.T)

    def least_squares(self) -> Floats:
        """Normal equations [X'WX | X'Wz] for starting values, from each count's own link."""
        x = self.covariates.matrices[0]
        z, precision = self.family.link(self.y, self.covariates.trials)
        weight = precision * self.rows.mass
        right = (weight * (z - self.covariates.offset)) @ x
        return np.column_stack([weighted_product(x, weight, x), right])

    def _in_parameters(self, batch: Cliques, log_weights: Derivatives, order: int) -> Cliques:
        """Cliques whose log-weights have these derivatives in the predictors of their rows."""
        if order == 0:
            return batch
        covariates = self.covariates.take(batch.rows)
        linear = order < 2 or self.family.linear
        curvature = None if linear else partial(_curvature, covariates, log_weights.hessian)
        return replace(
            batch, jacobian=covariates.jacobian(log_weights.gradient), curvature=curvature
        )


def _curvature(covariates: Covariates, second: Floats, coefficients: Floats) -> Floats:
    by_row = (coefficients[..., None, None] * second).reshape(len(second), -1, *second.shape[-2:])
    return covariates.hessian(np.moveaxis(by_row.sum(axis=1), 0, -1))


class PairBlock(CountBlock):
    """Each count is scored on its edges to the counts on either side."""

    def __init__(
        self, rule: AdditiveRule, family: Family, y: Floats, covariates: Covariates, rows: Rows
    ) -> None:
        super().__init__(PairCliques(rule), family, y, covariates, rows)
        self.edges: list[tuple[Rule, ChainEdges]] = []
        for part, held in rule.terms(y.astype(np.int64)):
            possible = held.family < covariates.trials[held.rows]
            held = held if possible.all() else held.take(possible)
            # Narrow types, since these would otherwise take as much memory as the design.
            lower = held.family.astype(np.min_scalar_type(held.family.max(initial=0)))
            edges = ChainEdges(held.rows.astype(np.int32), lower, held.position == 1, held.weight)
            self.edges.append((part, edges))

    def scattered(self, theta: Floats, scale: float) -> CountBlock:
        """Each row shared among the counts that a few of Metropolis's steps could take it to.

        The steps follow the edges in use and leave the model's distribution unchanged. So if the
        model is right, a sum over this block has the same mean as over the data, but less noise.
        """
        # Larger counts spread more widely, and a random walk needs more steps to cross them.
        steps = min(3 + int(np.average(self.y, weights=self.rows.mass) / 4), 60)
        counts = self.y[:, None] + np.arange(-steps, steps + 1)
        rows, flat = np.repeat(np.arange(len(counts)), counts.shape[1]), counts.ravel().clip(0)
        at = self.covariates.predictors(theta).take(rows)
        edge = self.scoring.neighbours(flat, at.trials)[0] & (counts.ravel() >= 0)
        t = np.full(len(flat), np.nan)
        t[edge] = self.family.log_ratio(flat[edge], at.take(np.flatnonzero(edge)), 0).score
        t = t.reshape(counts.shape)[:, :-1]
        up, down = (np.nan_to_num(np.exp(np.minimum(side * t, 0)) / 2) for side in (1, -1))
        chances = 1.0 * (counts == self.y[:, None])
        for _ in range(steps):
            flow = chances[:, :-1] * up - chances[:, 1:] * down
            chances[:, :-1] -= flow
            chances[:, 1:] += flow
        kept = chances.ravel() > 1e-9
        rows = rows[kept]
        shared = Rows(
            scale * self.rows.weight[rows], self.rows.frequency[rows] * chances.ravel()[kept]
        )
        return count_block(
            self.scoring, self.family, flat[kept], self.covariates.take(rows), shared
        )

    def _batches(self, theta: Floats, order: int) -> Iterator[tuple[Cliques, Derivatives]]:
        """The edges, each with its log ratio's derivatives in the row's predictors."""
        at = self.covariates.predictors(theta)
        for rule, (rows, lower, event, weight) in self.edges:
            index = rows.astype(np.intp)
            with np.errstate(all="ignore"):
                t = self.family.log_ratio(lower.astype(float), at.take(index), order)
            yield Cliques(rule, event, t.score, rows=index, weight=weight), t

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        for batch, t in self._batches(theta, order):
            yield self._in_parameters(batch, t, order)

    def by_row(self, theta: Floats, order: int) -> Derivatives:
        # Summing a row's edges before touching the design halves the work.
        size, count = len(self.covariates.matrices), len(self.y)
        score, gradient, hessian = (np.zeros((*[size] * k, count)) for k in range(3))
        for batch, t in self._batches(theta, order):
            assert batch.rows is not None
            rows, own = batch.rows, batch.scored(order)
            score += np.bincount(rows, batch.weight * own.score, count)
            for i in range(size if order else 0):
                along = batch.weight * t.gradient[:, i]
                gradient[i] += np.bincount(rows, along * own.gradient, count)
                for j in range(i + 1 if order > 1 else 0):
                    second = along * own.hessian * t.gradient[:, j]
                    if not self.family.linear:
                        second += batch.weight * own.gradient * t.hessian[:, i, j]
                    hessian[i, j] = hessian[j, i] = hessian[i, j] + np.bincount(rows, second, count)
        return Derivatives(score, gradient, hessian)


class WholeBlock(CountBlock):
    """Each count is scored against its row's whole distribution."""

    def __init__(
        self, clique: WholeClique, family: Family, y: Floats, covariates: Covariates, rows: Rows
    ) -> None:
        super().__init__(clique, family, y, covariates, rows)
        self.clique = clique

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        at = self.covariates.predictors(theta)
        for rows, outcome, log_weights, _ in self.clique.windows(self.family, self.y, at, order):
            batch = Cliques(self.clique.rule, outcome, log_weights.score, rows=rows)
            yield self._in_parameters(batch, log_weights, order)

    def by_row(self, theta: Floats, order: int) -> Derivatives:
        return self.clique.scores(self.family, self.y, self.covariates.predictors(theta), order)


def count_block(
    scoring: Scoring, family: Family, y: Floats, covariates: Covariates, rows: Rows
) -> CountBlock:
    """The block that scores these counts, all of which the ``scoring`` holds."""
    if isinstance(scoring, PairCliques):
        return PairBlock(scoring.rule, family, y, covariates, rows)
    return WholeBlock(scoring, family, y, covariates, rows)


def is_likelihood(family: Family, scoring: Scoring) -> bool:
    """Whether the score is minus the log-likelihood, apart from a constant."""
    if isinstance(scoring, WholeClique):
        return scoring.rule == log
    return family == Poisson() and scoring.name == pair(power(1)).name


def row_count(blocks: Sequence[CountBlock]) -> int:
    """The rows in a partition's blocks, whatever their frequencies."""
    return sum(len(block.y) for block in blocks)


def starting_values(equations: Floats) -> Floats:
    """Solve the summed ``least_squares``, whatever the units and even if columns are collinear."""
    scale = diagonal_scale(equations)
    scaled = equations / scale[:, None]
    return np.asarray(np.linalg.lstsq(scaled[:, :-1] / scale, scaled[:, -1], 1e-12)[0] / scale)
