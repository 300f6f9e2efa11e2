"""Draws from a user's own model: exact on a small space, and otherwise by Gibbs sampling."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.types import Array, Floats, Ints
from propriety.local.spaces.neighbourhood import MOST_LISTED, Holding, Neighbourhood
from propriety.models.custom import text
from propriety.models.custom.reach import ConditionedPoints
from propriety.rules.simplex import softmax

if TYPE_CHECKING:
    from propriety.models.custom.base import CustomModel

_PILOT_PAIRS = 128  # A correlation across this many pairs has a standard error of 0.09.
_MOST_STEPS = 2**17  # Calls of the model in a pilot run.
_MOST_COORDINATES = 64


def draw_positions(p: Floats, rng: np.random.Generator) -> Ints:
    """A position in each row of probabilities."""
    return np.asarray((p.T[:-1].cumsum(axis=0) < rng.random(len(p))).sum(axis=0))


def is_listable(space: Neighbourhood, distributions: int = 1) -> bool:
    """Whether so many distributions on a space are best drawn from by listing its points."""
    small = space.size is not None and space.size * distributions <= MOST_LISTED
    return small and space.connects(space.families())


class Sampler:
    """Independent draws at fixed parameters, each from a chain of its own.

    If the cliques do not join the whole space, a draw stays in the part where it starts.
    """

    def __init__(
        self, model: CustomModel, space: Neighbourhood, theta: Floats, rng: np.random.Generator
    ) -> None:
        self.model, self.space, self.theta, self.rng = model, space, theta, rng
        self._steps = 0

    def draw(self, start: ConditionedPoints, sweeps: int | None = None) -> Array:
        """A draw for each case, given its covariates."""
        covariates, group = np.unique(start.covariates, axis=0, return_inverse=True)
        if is_listable(self.space, len(covariates)):
            return self._exactly(covariates, group.ravel())
        return self._run(start, self._sweeps_needed(start) if sweeps is None else sweeps).points

    def _exactly(self, covariates: Floats, group: Ints) -> Array:
        points, drawn = self.space.points(), np.empty(len(group), np.intp)
        for g, row in enumerate(covariates):
            p = softmax(
                self.model.checked_log_weights(ConditionedPoints.of(points, row), self.theta)
            )
            drawn[group == g] = self.rng.choice(len(p), np.count_nonzero(group == g), p=p)
        return points[drawn]

    def _run(self, start: ConditionedPoints, sweeps: int) -> ConditionedPoints:
        chains = ConditionedPoints(start.points.copy(), start.covariates)

        def choose(held: Holding) -> Array:
            self._steps += 1
            members = chains.around(held.rows, held.points)
            values = self.model.checked_log_weights(members, self.theta)
            chosen = draw_positions(softmax(values.reshape(held.points.shape[:2])), self.rng)
            return np.asarray(held.points[np.arange(len(chosen)), chosen])

        for _ in range(sweeps):
            self.space.sweep(chains.points, choose, self.rng)
        return chains

    def _sweeps_needed(self, start: ConditionedPoints) -> int:
        """Double a pilot run until its second half forgets its first, and allow three times that.

        The chains run in pairs with the same covariates, which cancel in each pair's difference.
        The run is long enough once no summary of a point drifts, and no difference keeps a
        correlation above 0.35. If correlations decay geometrically, 0.35⁶ = 0.002 is then left.
        """
        picked = self.rng.integers(len(start), size=2 * _PILOT_PAIRS)
        covariates = np.tile(start.covariates[picked[:_PILOT_PAIRS]], (2, 1))
        chains, sweeps = self._run(ConditionedPoints(start.points[picked], covariates), 2), 2
        after = self._summaries(chains)
        while 2 * self._steps <= _MOST_STEPS:
            chains, sweeps = self._run(chains, sweeps), 2 * sweeps
            before, after = after, self._summaries(chains)
            a, b = (each[:_PILOT_PAIRS] - each[_PILOT_PAIRS:] for each in (before, after))
            moved, rounding = after - before, 1e-9 * np.abs(after).max(axis=0)
            drifts = (
                np.abs(moved.mean(axis=0)) > 4 * moved.std(axis=0) / len(moved) ** 0.5 + rounding
            )
            remembers = (a * b).mean(axis=0) > 0.35 * (a**2 + b**2).mean(axis=0) / 2 + rounding**2
            if not (drifts | remembers).any():
                return 3 * sweeps
        raise EstimateError(text.NOT_MIXING)

    def _summaries(self, chains: ConditionedPoints) -> Floats:
        points, columns = chains.points, [self.model.checked_log_weights(chains, self.theta)]
        columns.append(self.model.gradients(points, self.theta, chains.covariates))
        if points.dtype.kind in "iuf":
            columns.append(points.reshape(len(points), -1)[:, :_MOST_COORDINATES])
        return np.column_stack(columns)
