"""One long chain on a large product, for a model that gives the change in its statistics.

A Gibbs step for each of thousands of variables in turn would call the user's function too often.
So a step proposes a set S of them at once, each from its own conditional given the present point x:
q(y | x) = Π over i in S of p(y_i | x without i). Metropolis and Hastings' correction, which accepts
y with probability min(1, p(y)·q(x | y) / (p(x)·q(y | x))), makes that exact. A set of one is always
accepted, and is a Gibbs step.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.types import Array, Bools, Floats
from propriety.local.spaces.product import Moves, Product
from propriety.models.custom import text
from propriety.models.custom.reach import ConditionedPoints
from propriety.models.custom.sampling import draw_positions
from propriety.rules.base import observed

if TYPE_CHECKING:
    from propriety.models.custom.log_linear import LogLinear

_TUNING_STEPS = 60
_ACCEPTED = 0.5  # The share of proposals to accept; near it the most variables move in a step.
_FIRST_PASSES, _MOST_PASSES = 100, 3200
_LEAST_EFFECTIVE = 10  # A shorter run cannot show its own autocorrelation.


def autocorrelations(series: Floats) -> Floats:
    """(lags from 1, columns), with zeros from each column's first that is not positive."""
    centred = series - series.mean(axis=0)
    power = np.abs(np.fft.rfft(centred, 2 * len(series), axis=0)) ** 2
    sums = np.fft.irfft(power, axis=0)[: len(series)]
    varies = np.ptp(series, axis=0) > 1e-12 * np.abs(series).max(axis=0)
    found = np.divide(sums[1:], sums[0], out=np.zeros_like(sums[1:]), where=varies)
    return np.asarray(found * np.logical_and.accumulate(found > 0, axis=0))


class LongChain:
    """The chain, from one start. A pass proposes every variable once, in a random order."""

    def __init__(
        self,
        model: LogLinear,
        space: Product,
        theta: Floats,
        start: ConditionedPoints,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.space, self.rng = model, space, rng
        self._coefficients = np.append(theta, 1.0)  # The base is a statistic with coefficient 1.
        self._state, self._values = start, model.terms(start)[0]
        count = len(space.blocks)
        size = count**0.5
        for step in range(_TUNING_STEPS):  # The size is then fixed, as exactness needs.
            chance = self._step(rng.permutation(count) < size)
            size = min(max(size * np.exp(2 * (chance - _ACCEPTED) / (1 + step / 10)), 1), count)
        self._steps = round(count / size)

    def _log_probabilities(self, state: ConditionedPoints, moves: Moves) -> Floats:
        values = self.model.changes(state, moves).reshape(-1, len(self._coefficients))
        # NumPy is slow to reduce along a short last axis, so the states come first.
        values = (values @ self._coefficients).reshape(len(moves.rows), -1).T.copy()
        values -= values.max(axis=0)
        return np.asarray(values - np.log(np.exp(values).sum(axis=0))).T

    def _step(self, used: Bools) -> float:
        """Propose new values for these variables, and give the chance of their acceptance."""
        here, back, log_ratio = self._state, [], 0.0
        there = ConditionedPoints(here.points.copy(), here.covariates)
        for moves in self.space.random_moves(here.points, used, self.rng):
            forward = self._log_probabilities(here, moves)
            chosen = draw_positions(np.exp(forward), self.rng)
            there.points[0, moves.variables] = moves.points[np.arange(len(chosen)), chosen]
            log_ratio -= observed(forward, chosen).sum()
            back.append((replace(moves, position=chosen), moves.position))
        for moves, former in back:
            log_ratio += observed(self._log_probabilities(there, moves), former).sum()
        values = self.model.terms(there)[0]
        chance = np.exp(min(log_ratio + (values - self._values) @ self._coefficients, 0.0))
        if self.rng.random() < chance:
            self._state, self._values = there, values
        return float(chance)

    def after(self, passes: int) -> Array:
        """The point after so many more passes."""
        for _ in range(passes):
            turn = self.rng.permutation(len(self.space.blocks)) % self._steps
            for step in range(self._steps):
                self._step(turn == step)
        return np.asarray(self._state.points[0])

    def settled(self) -> tuple[Array, float]:
        """Successive points once the chain has settled, and the passes that make one fresh draw.

        The latter is 1 + 2·Σ autocorrelations, for the statistic in which it is greatest.
        """
        points: list[Array] = []
        values = []
        while len(points) < _MOST_PASSES:
            for _ in range(len(points) or _FIRST_PASSES):
                points.append(self.after(1))
                values.append(self._values)
            burnt = len(points) // 10
            memory = 1 + 2 * autocorrelations(np.array(values[burnt:])).sum(axis=0).max()
            if len(points) >= _LEAST_EFFECTIVE * memory:
                return np.array(points[burnt:]), float(memory)
        raise EstimateError(text.NOT_MIXING)

    def draw(self, count: int, sweeps: int | None) -> Array:
        """Points far enough apart to be nearly independent: e⁻⁴ of a correlation is left."""
        passes = int(np.ceil(2 * self.settled()[1])) if sweeps is None else sweeps
        return np.array([self.after(passes) for _ in range(count)])
