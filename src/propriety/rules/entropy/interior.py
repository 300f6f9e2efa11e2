"""Rules given by a formula at positive probabilities; limits and differences do the rest."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats, Ints
from propriety.rules.base import NOT_ASKED, Derivatives, Rule, observed
from propriety.rules.simplex import normalised, softmax

# Two stand-ins for a probability of 0, and the growth between them, as a share of the rule's
# range, that marks an infinite limit. The second pair serves formulas that compute 1 - p.
_APPROACHES = ((1e-75, 1e-150, 1e-6), (2.0**-26, 2.0**-50, 1e-2))

# Central differences of sixth order. At this step their truncation and rounding errors are both
# near 1e-13 in the slope, and below 1e-11 in the curvature.
_STEP = 0.015
_SLOPE = np.array([45, -9, 1]) / 60
_CURVATURE = np.array([270, -27, 2]) / 180


def differences(along: Callable[[float], Floats], middle: Floats) -> tuple[Floats, Floats]:
    """The first two derivatives at 0 of a function f that varies on a scale of 1.

    With step h they are Σ a_k·(f(kh) - f(-kh))/h and Σ b_k·(f(kh) - 2f(0) + f(-kh))/h², over k = 1,
    2, 3. The weights a and b are ``_SLOPE`` and ``_CURVATURE``.
    """
    up = np.stack([along(k * _STEP) - middle for k in (1, 2, 3)], axis=-1)
    down = np.stack([along(-k * _STEP) - middle for k in (1, 2, 3)], axis=-1)
    return (up - down) @ _SLOPE / _STEP, (up + down) @ _CURVATURE / _STEP**2


class InteriorRule(Rule):
    """A subclass gives ``_interior``. The score at a probability of 0 is its limit."""

    @abstractmethod
    def _interior(self, p: Floats) -> Floats:
        """S(x, p) for rows (n, K) of positive probabilities; NaN where the formula fails."""

    def _rows(self, p: Floats) -> Floats:
        """``_interior``, and its limit for rows that hold a zero or are too near one for it."""
        with np.errstate(all="ignore"):
            positive = (p > 0).all(axis=1)
            losses = np.full(p.shape, np.nan)
            losses[positive] = self._interior(p[positive])
            for near, nearer, growth in _APPROACHES:
                left = np.isnan(losses).any(axis=1) & (p < nearer).any(axis=1)
                if not left.any():
                    continue
                first, before, last = (
                    self._interior(normalised(np.where(p[left] < nearer, small, p[left])))
                    for small in (near**0.5, near, nearer)
                )
                lopsided = normalised(1 + 9 * np.eye(1, p.shape[1]))
                large = growth * np.ptp(self._interior(lopsided))
                rising = (last - before > large) & (p[left] < nearer)
                # Only an entropy that is not regular has a score whose fall does not slow down.
                falling = before - last > np.maximum(large, first - before)
                losses[left] = np.select([rising, falling], [np.inf, -np.inf], last)
        return losses

    def _losses(self, p: Floats) -> Floats:
        rows = p.reshape(-1, p.shape[-1])
        losses = self._rows(rows)
        if (bad := np.isnan(losses).any(axis=1)).any():
            raise InputError(f"The rule {self.name} gives NaN at p = {rows[bad][0].tolist()}.")
        return losses.reshape(p.shape)

    def _score_or_nan(self, outcome: Ints, p: Floats) -> Floats:
        """Scores for a solver, which steps back from NaN."""
        return observed(self._rows(p.reshape(-1, p.shape[-1])).reshape(p.shape), outcome)

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        if order > 0 and not self.differentiable:
            raise self.no_derivative()
        score = self._score_or_nan(outcome, softmax(log_weights))
        if order == 0:
            return Derivatives(score)

        def along(*states: int) -> tuple[Floats, Floats]:
            direction = np.isin(np.arange(size), states)
            return differences(
                lambda t: self._score_or_nan(outcome, softmax(log_weights + t * direction)), score
            )

        # A shift of all log-weights changes nothing, which gives the derivatives in state 0.
        size = log_weights.shape[-1]
        gradient = np.zeros(log_weights.shape)
        hessian = np.zeros((*log_weights.shape, size))
        for i in range(1, size):
            gradient[..., i], hessian[..., i, i] = along(i)
            for j in range(1, i if order > 1 else 0):
                cross = (along(i, j)[1] - hessian[..., i, i] - hessian[..., j, j]) / 2
                hessian[..., i, j] = hessian[..., j, i] = cross
        gradient[..., 0] = -gradient.sum(axis=-1)
        hessian[..., 0, :] = -hessian.sum(axis=-2)
        hessian[..., :, 0] = -hessian.sum(axis=-1)
        return Derivatives(score, gradient, hessian if order > 1 else NOT_ASKED)
